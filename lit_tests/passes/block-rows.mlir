// RUN: mlc-opt %s -p block-rows,dce | filecheck %s

// CHECK-LABEL: @shrinks
// CHECK: ten.keep
// CHECK: ten.map %[[BLOCK:[0-9]+]] to 64 rows [64]
// CHECK: ten.slice %a from [%[[BLOCK]] * 64, 0] size [64, 32]
// CHECK: ten.dot {{.*}} -> tensor<64x1024xf32>
// CHECK-NEXT: ten.exp
// CHECK-NEXT: ten.reduce add
func.func @shrinks(%a: tensor<4096x32xf32>, %b: tensor<32x1024xf32>) -> tensor<4096xf32> {
  %c = ten.dot %a, %b : tensor<4096x32xf32>, tensor<32x1024xf32> -> tensor<4096x1024xf32>
  %e = ten.exp %c : tensor<4096x1024xf32>
  %r = ten.reduce add %e axes [1] : tensor<4096x1024xf32> -> tensor<4096xf32>
  func.return %r : tensor<4096xf32>
}

// CHECK-LABEL: @mixes_rows
// CHECK-NOT: ten.map
func.func @mixes_rows(%a: tensor<4096x32xf32>, %b: tensor<32x1024xf32>) -> tensor<1024xf32> {
  %c = ten.dot %a, %b : tensor<4096x32xf32>, tensor<32x1024xf32> -> tensor<4096x1024xf32>
  %r = ten.reduce add %c axes [0] : tensor<4096x1024xf32> -> tensor<1024xf32>
  func.return %r : tensor<1024xf32>
}
