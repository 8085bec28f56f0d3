// RUN: mlc-opt %s -p narrow-products | filecheck %s

// The bytes are multiplied as they are, and the zero point is corrected for after the product.
// CHECK-LABEL: @quantised
// CHECK-NOT: ten.dot
// CHECK: ten.integer_dot {{.*}} tensor<256x64xi8> -> tensor<32x64xi32>
// CHECK-NOT: ten.dot
func.func @quantised(%a: tensor<32x256xui8>, %b: tensor<256x64xi8>) -> tensor<32x64xi32> {
  %zero = ten.constant dense<3> : tensor<32x256xi32>
  %wide_a = ten.cast %a : tensor<32x256xui8> -> tensor<32x256xi32>
  %centred = ten.sub %wide_a, %zero : tensor<32x256xi32>
  %wide_b = ten.cast %b : tensor<256x64xi8> -> tensor<256x64xi32>
  %c = ten.dot %centred, %wide_b : tensor<32x256xi32>, tensor<256x64xi32> -> tensor<32x64xi32>
  func.return %c : tensor<32x64xi32>
}

// One side needs all of its 32 bits.
// CHECK-LABEL: @wide
// CHECK: ten.dot
func.func @wide(%a: tensor<32x256xi32>, %b: tensor<256x64xi8>) -> tensor<32x64xi32> {
  %wide_b = ten.cast %b : tensor<256x64xi8> -> tensor<256x64xi32>
  %c = ten.dot %a, %wide_b : tensor<32x256xi32>, tensor<256x64xi32> -> tensor<32x64xi32>
  func.return %c : tensor<32x64xi32>
}
