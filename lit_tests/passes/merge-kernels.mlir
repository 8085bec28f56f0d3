// RUN: mlc-opt %s -p merge-kernels | filecheck %s

// CHECK-LABEL: @main
// CHECK-NEXT: loop.call @[[MERGED:.*]](%a, %b, %b, %c)
// CHECK-NEXT: loop.call @shift(%c, %a)
// CHECK-NOT: @negate
// CHECK: func.func private @[[MERGED]]
// CHECK: loop.load
// CHECK-NOT: loop.load
// CHECK-COUNT-2: loop.store
func.func @main(%a: !loop.buffer<f32>, %b: !loop.buffer<f32>, %c: !loop.buffer<f32>) attributes {mlc.inputs = [], mlc.outputs = []} {
  loop.call @negate(%a, %b) : (!loop.buffer<f32>, !loop.buffer<f32>) -> ()
  loop.call @negate(%b, %c) : (!loop.buffer<f32>, !loop.buffer<f32>) -> ()
  loop.call @shift(%c, %a) : (!loop.buffer<f32>, !loop.buffer<f32>) -> ()
  func.return
}

func.func private @negate(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>) {
  loop.parallel %i = 0 to 99 {
    %value = loop.load %x[%i] : !loop.buffer<f32> -> f32
    %negated = arith.negf %value : f32
    loop.store %negated, %y[%i] : f32, !loop.buffer<f32>
  }
  func.return
}

func.func private @shift(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>) {
  loop.parallel %i = 0 to 99 {
    %value = loop.load %x[%i + 1] : !loop.buffer<f32> -> f32
    loop.store %value, %y[%i] : f32, !loop.buffer<f32>
  }
  func.return
}
