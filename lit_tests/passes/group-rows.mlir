// RUN: mlc-opt %s -p group-rows | filecheck %s

// CHECK-LABEL: @large
// CHECK: loop.parallel %{{.*}} = 0 to 251
// CHECK: loop.reduce add %{{.*}} = 0 to 1024 -> f32, f32, f32, f32
// CHECK: ctl.for
// CHECK: loop.store %{{.*}}, %y
func.func private @large(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>) {
  loop.parallel %i = 0 to 1001 {
    %sum = loop.reduce add %j = 0 to 1024 -> f32 {
      %v = loop.load %x[%i * 1024 + %j] : !loop.buffer<f32> -> f32
      ctl.yield %v : f32
    }
    loop.store %sum, %y[%i] : f32, !loop.buffer<f32>
  }
  func.return
}

// Columns are for the vectoriser to take side by side.
// CHECK-LABEL: @columns
// CHECK: loop.parallel %i = 0 to 1001
func.func private @columns(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>) {
  loop.parallel %i = 0 to 1001 {
    %sum = loop.reduce add %j = 0 to 1024 -> f32 {
      %v = loop.load %x[%j * 1001 + %i] : !loop.buffer<f32> -> f32
      ctl.yield %v : f32
    }
    loop.store %sum, %y[%i] : f32, !loop.buffer<f32>
  }
  func.return
}
