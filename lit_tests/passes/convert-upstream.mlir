// RUN: mlc-opt %s -p convert-upstream,dce | filecheck %s
// RUN: mlc-opt %s | mlc-opt | filecheck %s --check-prefix=KEPT

// KEPT: linalg.matmul
// KEPT: scf.for

func.func @layer(%x: tensor<?x4xf32>, %w: tensor<4x4xf32>) -> tensor<?x4xf32> {
  %y = linalg.matmul ins(%x, %w : tensor<?x4xf32>, tensor<4x4xf32>) outs(%x : tensor<?x4xf32>) -> tensor<?x4xf32>
  %z = math.tanh %y : tensor<?x4xf32>
  func.return %z : tensor<?x4xf32>
}

// The function that no other calls is the program, and its scalars become tensors.
// CHECK-NOT: @layer
// CHECK-LABEL: func.func @network
// CHECK-SAME: tensor<i64> {mlc.name = "depth"}
// CHECK: ctl.for
// CHECK: ten.dot
// CHECK-NEXT: ten.add
// CHECK-NEXT: ten.tanh
func.func @network(%x: tensor<?x4xf32>, %w: tensor<4x4xf32>, %depth: index) -> tensor<?x4xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %y = scf.for %i = %zero to %depth step %one iter_args(%h = %x) -> (tensor<?x4xf32>) {
    %next = func.call @layer(%h, %w) : (tensor<?x4xf32>, tensor<4x4xf32>) -> tensor<?x4xf32>
    scf.yield %next : tensor<?x4xf32>
  }
  func.return %y : tensor<?x4xf32>
}
