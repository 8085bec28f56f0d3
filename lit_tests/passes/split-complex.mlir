// RUN: mlc-opt %s -p split-complex | mlc-opt | filecheck %s

// Inputs and results keep NumPy's layout, and say that their callers see complex numbers.
// CHECK-LABEL: @square(
// CHECK-SAME: tensor<?x2xf32> {mlc.interleaved}) -> (tensor<?x2xf32> {mlc.interleaved})
// CHECK-COUNT-2: ten.slice
// CHECK: ten.sub
// CHECK: ten.add
// CHECK: ten.concat {{.*}} axis 1
// CHECK-NOT: complex<
func.func @square(%z: tensor<?xcomplex<f32>>) -> tensor<?xcomplex<f32>> {
  %w = ten.mul %z, %z : tensor<?xcomplex<f32>>
  func.return %w : tensor<?xcomplex<f32>>
}

// A loop carries the two parts, and a transform takes both.
// CHECK-LABEL: @carry(
// CHECK: ctl.for {{.*}} carry(%[[X:.*]] = %x : tensor<4xf64>, %[[Y:.*]] = %x : tensor<4xf64>)
// CHECK: ten.butterflies %[[X]], %[[Y]] axis 0
// CHECK-NOT: complex<
func.func @carry(%x: tensor<4xf64>) -> tensor<4xf64> {
  %z = ten.complex %x, %x : tensor<4xf64>, tensor<4xf64> -> tensor<4xcomplex<f64>>
  %w = ctl.for %i = 0 to 3 carry(%v = %z : tensor<4xcomplex<f64>>) {
    %f = ten.dft %v axis 0 : tensor<4xcomplex<f64>> -> tensor<4xcomplex<f64>>
    ctl.yield %f : tensor<4xcomplex<f64>>
  }
  %y = ten.imag %w : tensor<4xcomplex<f64>> -> tensor<4xf64>
  func.return %y : tensor<4xf64>
}
