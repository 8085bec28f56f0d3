// RUN: mlc-opt %s -p check-overflow | filecheck %s

// CHECK-LABEL: @a_product_may_wrap
// CHECK: ctl.check {{.*}} range "an index expression does not fit in 64 bits"
// CHECK-NEXT: ten.extract %x[min(
// CHECK-NOT: ctl.check
// CHECK: func.return
func.func @a_product_may_wrap(%x: tensor<4xf32>, %k: tensor<ui64>) -> tensor<2xf32> {
  %i = ten.extract %k[] : tensor<ui64> -> index
  %first = ten.extract %x[min(%i * 1000, 3)] : tensor<4xf32> -> f32
  %again = ten.extract %x[min(%i * 1000, 2)] : tensor<4xf32> -> f32
  %both = ten.from_elements %first, %again : (f32, f32) -> tensor<2xf32>
  func.return %both : tensor<2xf32>
}

// CHECK-LABEL: @a_multiple_of_a_size_fits
// CHECK-NOT: ctl.check
// CHECK: func.return
func.func @a_multiple_of_a_size_fits(%x: tensor<?x3xf32>) -> tensor<?xf32> {
  %n = ten.dim %x axis 0 : tensor<?x3xf32>
  %flat = ten.reshape %x to [%n * 3] : tensor<?x3xf32> -> tensor<?xf32>
  func.return %flat : tensor<?xf32>
}
