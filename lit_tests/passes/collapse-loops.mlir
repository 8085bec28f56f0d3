// RUN: mlc-opt %s -p collapse-loops | filecheck %s

// CHECK-LABEL: @contiguous
// CHECK-NEXT: loop.parallel %i = 0 to %n * 3 {
// CHECK-NEXT: loop.load %x[%i]
// CHECK-NEXT: loop.store %v, %y[%i]
func.func private @contiguous(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>, %n: index) {
  loop.parallel %i = 0 to %n {
    loop.parallel %j = 0 to 3 {
      %v = loop.load %x[%i * 3 + %j] : !loop.buffer<f32> -> f32
      loop.store %v, %y[%i * 3 + %j] : f32, !loop.buffer<f32>
    }
  }
  func.return
}

// CHECK-LABEL: @one_row_for_all
// CHECK-NEXT: loop.parallel %i = 0 to 8
// CHECK-NEXT: loop.parallel %j = 0 to 3
func.func private @one_row_for_all(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>) {
  loop.parallel %i = 0 to 8 {
    loop.parallel %j = 0 to 3 {
      %v = loop.load %x[%j] : !loop.buffer<f32> -> f32
      loop.store %v, %y[%i * 3 + %j] : f32, !loop.buffer<f32>
    }
  }
  func.return
}

// CHECK-LABEL: @whole_sum
// CHECK-NEXT: loop.reduce add %i = 0 to 24 -> f32 {
// CHECK-NEXT: loop.load %x[%i]
func.func private @whole_sum(%x: !loop.buffer<f32>) {
  %sum = loop.reduce add %i = 0 to 8 -> f32 {
    %row = loop.reduce add %j = 0 to 3 -> f32 {
      %v = loop.load %x[%i * 3 + %j] : !loop.buffer<f32> -> f32
      ctl.yield %v : f32
    }
    ctl.yield %row : f32
  }
  loop.store %sum, %x[0] : f32, !loop.buffer<f32>
  func.return
}
