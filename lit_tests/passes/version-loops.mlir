// RUN: mlc-opt %s -p version-loops | filecheck %s

// CHECK-LABEL: @one_test_before_the_loop
// CHECK: ctl.for
// CHECK-NEXT: ten.extract
// CHECK: ctl.for
// CHECK: ctl.check
// CHECK: mlc.rare
func.func @one_test_before_the_loop(%x: tensor<?xf32>) -> tensor<f32> {
  %zero = arith.constant 0.0 : f32
  %total = ctl.for %i = 0 to 100 carry(%sum = %zero : f32) {
    %element = ten.extract %x[%i] : tensor<?xf32> -> f32
    %next = arith.addf %sum, %element : f32
    ctl.yield %next : f32
  }
  %result = ten.from_elements %total : (f32) -> tensor<f32>
  func.return %result : tensor<f32>
}
