// All three operands of a where broadcast, and special floats pass through it as they are.
// RUN: mlc-run %s --input 'keep=[[true], [false]]' --input 'x=[nan, -0.0, 1e-45]' --input other=-inf | filecheck %s

// CHECK{LITERAL}: output0: float32[2, 3] = [[nan, -0.0, 1e-45], [-inf, -inf, -inf]]
func.func @main(%keep: tensor<2x1xi1>, %x: tensor<3xf32>, %other: tensor<f32>) -> tensor<2x3xf32> {
  %y = ten.where %keep, %x, %other : tensor<2x1xi1>, tensor<3xf32>, tensor<f32> -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}
