// RUN: mlc-opt %s -p tile-transposes | filecheck %s

// CHECK-LABEL: @transpose
// CHECK: %[[TILE:.*]] = loop.scratch
// CHECK: loop.load %x{{.*}} -> vector<
// CHECK: llx.shuffle
// CHECK: loop.store %{{.*}}, %[[TILE]]
// CHECK: loop.parallel
// CHECK: loop.load %[[TILE]]
// CHECK: loop.store %{{.*}}, %y
func.func private @transpose(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>) {
  loop.parallel %i = 0 to 512 {
    loop.parallel %j = 0 to 1024 {
      %v = loop.load %x[%j * 512 + %i] : !loop.buffer<f32> -> f32
      loop.store %v, %y[%i * 1024 + %j] : f32, !loop.buffer<f32>
    }
  }
  func.return
}

// CHECK-LABEL: @window
// CHECK-NOT: loop.scratch
func.func private @window(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>) {
  loop.parallel %i = 0 to 512 {
    loop.parallel %j = 0 to 1024 {
      %v = loop.load %x[%i * 2048 + %j] : !loop.buffer<f32> -> f32
      loop.store %v, %y[%i * 1024 + %j] : f32, !loop.buffer<f32>
    }
  }
  func.return
}
