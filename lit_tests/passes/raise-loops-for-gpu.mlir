// RUN: mlc-opt %s -p raise-loops-for-gpu | filecheck %s

// CHECK-LABEL: @a_promised_sum_gets_partial_results
// CHECK: ctl.for
// CHECK: ctl.for
// CHECK: ten.insert
// CHECK: } {mlc.independent}
// CHECK: ten.reduce add
func.func @a_promised_sum_gets_partial_results(%x: tensor<1000000xf32>) -> tensor<f32> {
  %zero = arith.constant 0.0 : f32
  %total = ctl.for %i = 0 to 1000000 carry(%sum = %zero : f32) {
    %element = ten.extract %x[%i] : tensor<1000000xf32> -> f32
    %next = arith.addf %sum, %element : f32
    ctl.yield %next : f32
  } {mlc.prange}
  %result = ten.from_elements %total : (f32) -> tensor<f32>
  func.return %result : tensor<f32>
}
