// RUN: mlc-opt %s -p bool-reduce-to-or | filecheck %s

// CHECK-LABEL: @sum_of_bools
// CHECK: ten.reduce or %mask axes [0, 1]
// CHECK: ten.reduce or %mask axes [1]
func.func @sum_of_bools(%mask: tensor<2x2xi1>) -> (tensor<i1>, tensor<2xi1>) {
  %some = ten.reduce add %mask axes [0, 1] : tensor<2x2xi1> -> tensor<i1>
  %rows = ten.reduce add %mask axes [1] : tensor<2x2xi1> -> tensor<2xi1>
  func.return %some, %rows : tensor<i1>, tensor<2xi1>
}

// CHECK-LABEL: @product_of_bools
// CHECK: ten.reduce and
func.func @product_of_bools(%mask: tensor<?xi1>) -> tensor<i1> {
  %all = ten.reduce mul %mask axes [0] : tensor<?xi1> -> tensor<i1>
  func.return %all : tensor<i1>
}

// CHECK-LABEL: @scan_inside_a_loop
// CHECK: ctl.for
// CHECK-NEXT: ten.scan or
func.func @scan_inside_a_loop(%mask: tensor<8xi1>) -> tensor<8xi1> {
  %seen = ctl.for %i = 0 to 3 carry(%m = %mask : tensor<8xi1>) {
    %next = ten.scan add %m axis 0 : tensor<8xi1> -> tensor<8xi1>
    ctl.yield %next : tensor<8xi1>
  }
  func.return %seen : tensor<8xi1>
}

// CHECK-LABEL: @a_count_stays_a_sum
// CHECK: ten.reduce add
func.func @a_count_stays_a_sum(%mask: tensor<4xi1>) -> tensor<i64> {
  %ones = ten.cast %mask : tensor<4xi1> -> tensor<4xi64>
  %count = ten.reduce add %ones axes [0] : tensor<4xi64> -> tensor<i64>
  func.return %count : tensor<i64>
}
