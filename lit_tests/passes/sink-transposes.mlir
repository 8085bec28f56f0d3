// RUN: mlc-opt %s -p sink-transposes,dce | filecheck %s

// CHECK-LABEL: @between_two_products
// CHECK-NOT: ten.transpose
// CHECK: ten.add {{.*}} : tensor<20x8xf32>
// CHECK-NOT: ten.transpose
// CHECK: ten.dot
func.func @between_two_products(%x: tensor<20x8xf32>, %w: tensor<8x8xf32>, %bias: tensor<f32>) -> tensor<20x8xf32> {
  %y = ten.dot %x, %w : tensor<20x8xf32>, tensor<8x8xf32> -> tensor<20x8xf32>
  %first = ten.transpose %y axes [1, 0] : tensor<20x8xf32> -> tensor<8x20xf32>
  %biases = ten.broadcast %bias to [8, 20] : tensor<f32> -> tensor<8x20xf32>
  %z = ten.add %first, %biases : tensor<8x20xf32>
  %last = ten.transpose %z axes [1, 0] : tensor<8x20xf32> -> tensor<20x8xf32>
  %r = ten.dot %last, %w : tensor<20x8xf32>, tensor<8x8xf32> -> tensor<20x8xf32>
  func.return %r : tensor<20x8xf32>
}

// CHECK-LABEL: @pool
// CHECK: ten.window %y axes [0]
// CHECK: ten.reduce max {{.*}} axes [1] : tensor<10x2x8xf32> -> tensor<10x8xf32>
// CHECK-NEXT: ten.transpose
func.func @pool(%x: tensor<20x8xf32>, %w: tensor<8x8xf32>) -> tensor<8x10xf32> {
  %y = ten.dot %x, %w : tensor<20x8xf32>, tensor<8x8xf32> -> tensor<20x8xf32>
  %first = ten.transpose %y axes [1, 0] : tensor<20x8xf32> -> tensor<8x20xf32>
  %pairs = ten.window %first axes [1] size [2] step [2] dilation [1] : tensor<8x20xf32> -> tensor<8x10x2xf32>
  %r = ten.reduce max %pairs axes [2] : tensor<8x10x2xf32> -> tensor<8x10xf32>
  func.return %r : tensor<8x10xf32>
}

// CHECK-LABEL: @not_from_a_product
// CHECK-NEXT: ten.transpose
// CHECK-NEXT: ten.exp
func.func @not_from_a_product(%x: tensor<20x8xf32>) -> tensor<8x20xf32> {
  %t = ten.transpose %x axes [1, 0] : tensor<20x8xf32> -> tensor<8x20xf32>
  %r = ten.exp %t : tensor<8x20xf32>
  func.return %r : tensor<8x20xf32>
}
