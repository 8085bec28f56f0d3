// RUN: mlc-opt %s -p fuse | filecheck %s
// RUN: mlc-opt %s -p 'fuse{merge=false}' | filecheck %s --check-prefix=APART

// CHECK-LABEL: @softmax
// CHECK-NEXT: ten.fusion
// CHECK-NOT: ten.fusion
// CHECK: %[[E:.*]] = ten.exp
// CHECK-NEXT: ten.keep_row %[[E]]
// CHECK-NOT: ten.fusion
// CHECK: func.return
// APART-LABEL: @softmax
// APART-COUNT-5: ten.fusion
// APART-NOT: ten.fusion
// APART: func.return
func.func @softmax(%x: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %max = ten.reduce max %x axes [1] : tensor<8x64xf32> -> tensor<8xf32>
  %max1 = ten.reshape %max to [8, 1] : tensor<8xf32> -> tensor<8x1xf32>
  %maxes = ten.broadcast %max1 to [8, 64] : tensor<8x1xf32> -> tensor<8x64xf32>
  %shifted = ten.sub %x, %maxes : tensor<8x64xf32>
  %e = ten.exp %shifted : tensor<8x64xf32>
  %sum = ten.reduce add %e axes [1] : tensor<8x64xf32> -> tensor<8xf32>
  %sum1 = ten.reshape %sum to [8, 1] : tensor<8xf32> -> tensor<8x1xf32>
  %sums = ten.broadcast %sum1 to [8, 64] : tensor<8x1xf32> -> tensor<8x64xf32>
  %r = ten.div %e, %sums : tensor<8x64xf32>
  func.return %r : tensor<8x64xf32>
}

// CHECK-LABEL: @results_of_one_shape_share_a_kernel
// CHECK-NEXT: ten.fusion -> tensor<64xf32>, tensor<64xi1> {
func.func @results_of_one_shape_share_a_kernel(%x: tensor<64xf32>) -> (tensor<64xf32>, tensor<64xi1>) {
  %e = ten.exp %x : tensor<64xf32>
  %above = ten.gt %e, %x : tensor<64xf32>
  func.return %e, %above : tensor<64xf32>, tensor<64xi1>
}

// CHECK-LABEL: @costly_work_is_not_repeated_for_each_row
// CHECK-NEXT: ten.fusion -> tensor<64xf32> {
// CHECK-NEXT: ten.exp
// CHECK: ten.fusion -> tensor<8x64xf32> {
// CHECK-NEXT: ten.broadcast
func.func @costly_work_is_not_repeated_for_each_row(%x: tensor<8x64xf32>, %b: tensor<64xf32>) -> tensor<8x64xf32> {
  %e = ten.exp %b : tensor<64xf32>
  %rows = ten.broadcast %e to [8, 64] : tensor<64xf32> -> tensor<8x64xf32>
  %r = ten.add %x, %rows : tensor<8x64xf32>
  func.return %r : tensor<8x64xf32>
}

// CHECK-LABEL: @a_view_enters_a_loop_but_work_does_not
// CHECK: ten.exp
// CHECK: ctl.for
// CHECK-NEXT: ten.fusion
// CHECK-NEXT: ten.transpose
// CHECK-NEXT: ten.add
func.func @a_view_enters_a_loop_but_work_does_not(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %e = ten.exp %x : tensor<8x8xf32>
  %t = ten.transpose %e axes [1, 0] : tensor<8x8xf32> -> tensor<8x8xf32>
  %r = ctl.for %i = 0 to 9 carry(%sum = %x : tensor<8x8xf32>) {
    %next = ten.add %sum, %t : tensor<8x8xf32>
    ctl.yield %next : tensor<8x8xf32>
  }
  func.return %r : tensor<8x8xf32>
}

// CHECK-LABEL: @a_row_is_stored_before_a_column_of_its_matrix_is_updated
// CHECK: ten.fusion -> tensor<64x1xf32> {
// CHECK-NEXT: ten.slice
// CHECK: ten.fusion -> tensor<64x64xf32> {
// CHECK-NEXT: ten.update_slice
func.func @a_row_is_stored_before_a_column_of_its_matrix_is_updated(%a: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %x = ten.sort ascending %a axis 1 : tensor<64x64xf32> -> tensor<64x64xf32>
  %row = ten.slice %x from [3, 0] size [1, 64] step [1, 1] : tensor<64x64xf32> -> tensor<1x64xf32>
  %column = ten.transpose %row axes [1, 0] : tensor<1x64xf32> -> tensor<64x1xf32>
  %r = ten.update_slice %x, %column from [0, 4] step [1, 1] : tensor<64x64xf32>, tensor<64x1xf32> -> tensor<64x64xf32>
  func.return %r : tensor<64x64xf32>
}

// CHECK-LABEL: @a_row_that_is_not_written_is_read_in_place
// CHECK: ten.fusion -> tensor<64x64xf32> {
// CHECK: ten.fusion -> tensor<64x64xf32> {
// CHECK-NEXT: ten.slice
// CHECK-NEXT: ten.update_slice
func.func @a_row_that_is_not_written_is_read_in_place(%a: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %x = ten.sort ascending %a axis 1 : tensor<64x64xf32> -> tensor<64x64xf32>
  %row = ten.slice %x from [3, 0] size [1, 64] step [1, 1] : tensor<64x64xf32> -> tensor<1x64xf32>
  %r = ten.update_slice %x, %row from [4, 0] step [1, 1] : tensor<64x64xf32>, tensor<1x64xf32> -> tensor<64x64xf32>
  func.return %r : tensor<64x64xf32>
}

// Windows are read in place, from a padded image that is stored.
// CHECK-LABEL: @windows_are_never_stored
// CHECK: ten.update_slice
// CHECK-NEXT: ctl.yield
// CHECK: ten.window
// CHECK-NEXT: ten.reduce
func.func @windows_are_never_stored(%x: tensor<64xf32>) -> tensor<64xf32> {
  %zeros = ten.constant dense<0.0> : tensor<66xf32>
  %padded = ten.update_slice %zeros, %x from [1] step [1] : tensor<66xf32>, tensor<64xf32> -> tensor<66xf32>
  %windows = ten.window %padded axes [0] size [3] step [1] dilation [1] : tensor<66xf32> -> tensor<64x3xf32>
  %y = ten.reduce max %windows axes [1] : tensor<64x3xf32> -> tensor<64xf32>
  func.return %y : tensor<64xf32>
}

// CHECK-LABEL: @epilogue
// CHECK-NEXT: ten.fusion
// CHECK-NEXT: ten.dot
// CHECK-NEXT: ten.tanh
// CHECK-NEXT: ten.mul
// CHECK-NEXT: ctl.yield
func.func @epilogue(%a: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %product = ten.dot %a, %a : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  %gate = ten.tanh %product : tensor<64x64xf32>
  %r = ten.mul %product, %gate : tensor<64x64xf32>
  func.return %r : tensor<64x64xf32>
}
