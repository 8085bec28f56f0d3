// RUN: mlc-opt %s -p split-reductions | filecheck %s

// CHECK-LABEL: @matrix_times_vector
// CHECK-NOT: ten.dot
// CHECK: ten.mul {{.*}} : tensor<64x32x1xf32>
// CHECK: ten.reduce add {{.*}} axes [1]
func.func @matrix_times_vector(%a: tensor<64x32xf32>, %v: tensor<32x1xf32>) -> tensor<64x1xf32> {
  %r = ten.dot %a, %v : tensor<64x32xf32>, tensor<32x1xf32> -> tensor<64x1xf32>
  func.return %r : tensor<64x1xf32>
}

// CHECK-LABEL: @square
// CHECK-NEXT: ten.dot
func.func @square(%a: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %r = ten.dot %a, %a : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  func.return %r : tensor<64x64xf32>
}

// CHECK-LABEL: @deep
// CHECK-NEXT: %[[PARTS:.*]] = ten.partial_dot %a, %b block
// CHECK-NEXT: ten.reduce add %[[PARTS]] axes [0]
func.func @deep(%a: tensor<8x10000xf32>, %b: tensor<10000x8xf32>) -> tensor<8x8xf32> {
  %r = ten.dot %a, %b : tensor<8x10000xf32>, tensor<10000x8xf32> -> tensor<8x8xf32>
  func.return %r : tensor<8x8xf32>
}

// CHECK-LABEL: @columns_and_rows
// CHECK: ten.partial_reduce max %x axis 0 block
// CHECK: ten.reduce max %{{[0-9]+}} axes [0]
// CHECK-NEXT: ten.reduce max %x axes [1]
func.func @columns_and_rows(%x: tensor<1000x1000xf32>) -> (tensor<1000xf32>, tensor<1000xf32>) {
  %columns = ten.reduce max %x axes [0] : tensor<1000x1000xf32> -> tensor<1000xf32>
  %rows = ten.reduce max %x axes [1] : tensor<1000x1000xf32> -> tensor<1000xf32>
  func.return %columns, %rows : tensor<1000xf32>, tensor<1000xf32>
}
