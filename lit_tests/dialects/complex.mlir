// RUN: mlc-opt %s | mlc-opt | filecheck %s
// RUN: mlc-opt %s --print-op-generic | mlc-opt | filecheck %s

// CHECK: ten.constant dense<[(1.0, -0.0), (0x7F800000, 2.5)]> : tensor<2xcomplex<f32>>
// CHECK: ten.complex %x, %x : tensor<2xf32>, tensor<2xf32> -> tensor<2xcomplex<f32>>
// CHECK: ten.dft %w axis 0 : tensor<2xcomplex<f32>> -> tensor<2xcomplex<f32>>
// CHECK: ten.real %f : tensor<2xcomplex<f32>> -> tensor<2xf32>
// CHECK: ten.imag %f : tensor<2xcomplex<f32>> -> tensor<2xf32>
// CHECK: ten.butterflies %a, %b axis 0 : tensor<2xf32>, tensor<2xf32> -> tensor<2x2xf32>
func.func @main(%x: tensor<2xf32>) -> tensor<2x2xf32> {
  %c = ten.constant dense<[(1.0, -0.0), (0x7F800000, 2.5)]> : tensor<2xcomplex<f32>>
  %z = ten.complex %x, %x : tensor<2xf32>, tensor<2xf32> -> tensor<2xcomplex<f32>>
  %w = ten.mul %z, %c : tensor<2xcomplex<f32>>
  %f = ten.dft %w axis 0 : tensor<2xcomplex<f32>> -> tensor<2xcomplex<f32>>
  %a = ten.real %f : tensor<2xcomplex<f32>> -> tensor<2xf32>
  %b = ten.imag %f : tensor<2xcomplex<f32>> -> tensor<2xf32>
  %both = ten.butterflies %a, %b axis 0 : tensor<2xf32>, tensor<2xf32> -> tensor<2x2xf32>
  func.return %both : tensor<2x2xf32>
}
