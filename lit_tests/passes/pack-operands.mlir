// RUN: mlc-opt %s -p pack-operands,dce | filecheck %s

// CHECK-LABEL: @constant_weights
// CHECK-NEXT: ten.constant {{.*}} : tensor<1x2x{{[0-9]+}}xf32>
// CHECK-NOT: ten.keep
// CHECK: ten.slice {{.*}} -> tensor<2x3xf32>
// CHECK-NEXT: ten.dot
func.func @constant_weights(%x: tensor<50x2xf32>) -> tensor<50x3xf32> {
  %w = ten.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %y = ten.dot %x, %w : tensor<50x2xf32>, tensor<2x3xf32> -> tensor<50x3xf32>
  func.return %y : tensor<50x3xf32>
}

// CHECK-LABEL: @in_a_loop
// CHECK: ten.keep {{.*}} -> tensor<{{[0-9]+}}x128x{{[0-9]+}}xf32>
// CHECK: ten.dot
func.func @in_a_loop(%x: tensor<8x128xf32>, %w: tensor<128x128xf32>) -> tensor<8x128xf32> {
  %r = ctl.for %i = 0 to 10 carry(%h = %x : tensor<8x128xf32>) {
    %next = ten.dot %h, %w : tensor<8x128xf32>, tensor<128x128xf32> -> tensor<8x128xf32>
    ctl.yield %next : tensor<8x128xf32>
  }
  func.return %r : tensor<8x128xf32>
}

// CHECK-LABEL: @used_once
// CHECK-NEXT: ten.dot %x, %w
func.func @used_once(%x: tensor<8x128xf32>, %w: tensor<128x128xf32>) -> tensor<8x128xf32> {
  %y = ten.dot %x, %w : tensor<8x128xf32>, tensor<128x128xf32> -> tensor<8x128xf32>
  func.return %y : tensor<8x128xf32>
}
