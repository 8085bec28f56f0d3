// An index wraps once. Past that it is an error at the op's position, which --print-debuginfo carries down a pipe.
// RUN: mlc-run %s --input 'i=[0, -1, 2]' | filecheck %s
// RUN: mlc-opt %s --print-debuginfo | not mlc-run --input 'i=[0, 3]' 2>&1 | filecheck %s --check-prefix=ERROR

// CHECK: found: float64[3] = [0.5, 2.5, 2.5]
// CHECK-NEXT: sums: float64[3] = [1.0, 1.5, 7.5]
func.func @main(%i: tensor<?xi32>) -> (tensor<?xf64> {mlc.name = "found"}, tensor<3xf64> {mlc.name = "sums"}) {
  %table = ten.constant dense<[0.5, 1.5, 2.5]> : tensor<3xf64>
  // ERROR: lookup.mlir:[[# @LINE + 1]]:3: error: index 3 is out of range
  %found = ten.gather %table[%i] axes [0] : tensor<3xf64>, tensor<?xi32> -> tensor<?xf64>
  %sums = ten.scatter add %found into %table[%i] axes [0] : tensor<?xf64>, tensor<3xf64>, tensor<?xi32> -> tensor<3xf64>
  func.return %found, %sums : tensor<?xf64>, tensor<3xf64>
}
