// RUN: mlc-opt %s -p broadcast-where | filecheck %s

// CHECK-LABEL: @scalar_choices
// CHECK: %[[A:.*]] = ten.broadcast %a to [2, 3]
// CHECK: %[[B:.*]] = ten.broadcast %b to [2, 3]
// CHECK: ten.where %c, %[[A]], %[[B]] : tensor<2x3xi1>, tensor<2x3xf32>, tensor<2x3xf32>
func.func @scalar_choices(%c: tensor<2x3xi1>, %a: tensor<f32>, %b: tensor<f32>) -> tensor<2x3xf32> {
  %r = ten.where %c, %a, %b : tensor<2x3xi1>, tensor<f32>, tensor<f32> -> tensor<2x3xf32>
  func.return %r : tensor<2x3xf32>
}

// CHECK-LABEL: @no_operand_has_the_result_shape
// CHECK: ten.broadcast %c to [2, 4] : tensor<i1>
// CHECK: ten.broadcast %a to [2, 4] : tensor<4xi32>
// CHECK: ten.broadcast %b to [2, 4] : tensor<2x1xi32>
func.func @no_operand_has_the_result_shape(%c: tensor<i1>, %a: tensor<4xi32>, %b: tensor<2x1xi32>) -> tensor<2x4xi32> {
  %r = ten.where %c, %a, %b : tensor<i1>, tensor<4xi32>, tensor<2x1xi32> -> tensor<2x4xi32>
  func.return %r : tensor<2x4xi32>
}

// CHECK-LABEL: @dynamic
// CHECK: %[[N:.*]] = ten.dim %a axis 0
// CHECK: ten.broadcast %c to [%[[N]], 3]
// CHECK: ten.broadcast %b to [%[[N]], 3]
func.func @dynamic(%c: tensor<3xi1>, %a: tensor<?x3xf32>, %b: tensor<f32>) -> tensor<?x3xf32> {
  %r = ten.where %c, %a, %b : tensor<3xi1>, tensor<?x3xf32>, tensor<f32> -> tensor<?x3xf32>
  func.return %r : tensor<?x3xf32>
}

// CHECK-LABEL: @equal_shapes
// CHECK-NEXT: ten.where %c, %a, %a
func.func @equal_shapes(%c: tensor<3xi1>, %a: tensor<3xf32>) -> tensor<3xf32> {
  %r = ten.where %c, %a, %a : tensor<3xi1>, tensor<3xf32>, tensor<3xf32> -> tensor<3xf32>
  func.return %r : tensor<3xf32>
}
