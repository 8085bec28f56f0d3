// RUN: mlc-opt %s -p simplify,dce | filecheck %s

// CHECK-LABEL: @constants
// CHECK-NEXT: ten.constant dense<[1, 4, 9]>
// CHECK-NEXT: func.return
func.func @constants() -> tensor<3xi32> {
  %c = ten.constant dense<[1, 2, 3]> : tensor<3xi32>
  %squares = ten.mul %c, %c : tensor<3xi32>
  func.return %squares : tensor<3xi32>
}

// CHECK-LABEL: @an_error_is_left_for_run_time
// CHECK: ten.gather
func.func @an_error_is_left_for_run_time() -> tensor<1xi32> {
  %c = ten.constant dense<[1, 2, 3]> : tensor<3xi32>
  %i = ten.constant dense<[7]> : tensor<1xi32>
  %r = ten.gather %c[%i] axes [0] : tensor<3xi32>, tensor<1xi32> -> tensor<1xi32>
  func.return %r : tensor<1xi32>
}

// CHECK-LABEL: @movements_cancel
// CHECK-NEXT: func.return %x
func.func @movements_cancel(%x: tensor<2x6xf32>) -> tensor<2x6xf32> {
  %t = ten.transpose %x axes [1, 0] : tensor<2x6xf32> -> tensor<6x2xf32>
  %u = ten.transpose %t axes [1, 0] : tensor<6x2xf32> -> tensor<2x6xf32>
  %flat = ten.reshape %u to [12] : tensor<2x6xf32> -> tensor<12xf32>
  %back = ten.reshape %flat to [2, 6] : tensor<12xf32> -> tensor<2x6xf32>
  %all = ten.slice %back from [0, 0] size [2, 6] step [1, 1] : tensor<2x6xf32> -> tensor<2x6xf32>
  func.return %all : tensor<2x6xf32>
}

// CHECK-LABEL: @compute_then_broadcast
// CHECK-NEXT: %[[E:.*]] = ten.exp %x : tensor<3xf32>
// CHECK-NEXT: ten.broadcast %[[E]] to [100, 3]
func.func @compute_then_broadcast(%x: tensor<3xf32>) -> tensor<100x3xf32> {
  %wide = ten.broadcast %x to [100, 3] : tensor<3xf32> -> tensor<100x3xf32>
  %e = ten.exp %wide : tensor<100x3xf32>
  func.return %e : tensor<100x3xf32>
}

// CHECK-LABEL: @float_identities_do_not_hold
// CHECK: ten.sub %x, %x
// CHECK: ten.cast {{.*}} -> tensor<4xi1>
// CHECK: ten.cast {{.*}} -> tensor<4xf32>
func.func @float_identities_do_not_hold(%x: tensor<4xf32>) -> tensor<4xf32> {
  %nothing = ten.sub %x, %x : tensor<4xf32>
  %flag = ten.cast %nothing : tensor<4xf32> -> tensor<4xi1>
  %back = ten.cast %flag : tensor<4xi1> -> tensor<4xf32>
  func.return %back : tensor<4xf32>
}

// CHECK-LABEL: @sizes_come_from_inputs
// CHECK: %[[N:.*]] = ten.dim %x axis 0
// CHECK-NOT: ten.concat
// CHECK: ten.iota [%[[N]] * 2]
func.func @sizes_come_from_inputs(%x: tensor<?xf32>) -> tensor<?xi64> {
  %twice = ten.concat %x, %x axis 0 : tensor<?xf32>, tensor<?xf32> -> tensor<?xf32>
  %n = ten.dim %twice axis 0 : tensor<?xf32>
  %r = ten.iota [%n] axis 0 : tensor<?xi64>
  func.return %r : tensor<?xi64>
}

// CHECK-LABEL: @known_branch_and_unchanged_carry
// CHECK-NEXT: ctl.for {{.*}} carry(%sum = %x : tensor<4xf32>) {
// CHECK-NEXT: ten.add %sum, %y
// CHECK-NEXT: ctl.yield
func.func @known_branch_and_unchanged_carry(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %yes = ten.constant dense<true> : tensor<i1>
  %go = ten.extract %yes[] : tensor<i1> -> i1
  %r, %same = ctl.for %i = 0 to 5 carry(%sum = %x : tensor<4xf32>, %step = %y : tensor<4xf32>) {
    %next = ctl.if %go -> tensor<4xf32> {
      %more = ten.add %sum, %step : tensor<4xf32>
      ctl.yield %more : tensor<4xf32>
    } else {
      ctl.yield %sum : tensor<4xf32>
    }
    ctl.yield %next, %step : tensor<4xf32>, tensor<4xf32>
  }
  func.return %r : tensor<4xf32>
}

// CHECK-LABEL: @nothing_to_compute
// CHECK-NEXT: ten.empty [0, 3]
func.func @nothing_to_compute(%x: tensor<0x3xf32>) -> tensor<0x3xf32> {
  %e = ten.exp %x : tensor<0x3xf32>
  func.return %e : tensor<0x3xf32>
}
