// RUN: mlc-opt %s -p check-sizes | filecheck %s

// CHECK-LABEL: @checked_once
// CHECK-DAG: %[[N:.*]] = ten.dim %a axis 0
// CHECK-DAG: %[[M:.*]] = ten.dim %b axis 0
// CHECK: ctl.check %[[N]] == %[[M]] shape "the operands of add differ
// CHECK-NEXT: ten.add
// CHECK-NEXT: ten.mul
func.func @checked_once(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %sum = ten.add %a, %b : tensor<?xf32>
  %product = ten.mul %sum, %b : tensor<?xf32>
  func.return %product : tensor<?xf32>
}

// CHECK-LABEL: @equal_names_need_no_check
// CHECK-NOT: ctl.check
// CHECK: func.return
func.func @equal_names_need_no_check(%a: tensor<?xf32> {mlc.shape = ["n"]}, %b: tensor<?xf32> {mlc.shape = ["n"]}) -> tensor<?xf32> {
  %n = ten.dim %a axis 0 : tensor<?xf32>
  %head = ten.slice %a from [0] size [max(%n - 1, 0)] step [1] : tensor<?xf32> -> tensor<?xf32>
  %tail = ten.slice %b from [min(%n, 1)] size [max(%n - 1, 0)] step [1] : tensor<?xf32> -> tensor<?xf32>
  %step = ten.sub %tail, %head : tensor<?xf32>
  func.return %step : tensor<?xf32>
}

// CHECK-LABEL: @a_branch_teaches_nothing_to_what_follows
// CHECK: ctl.if
// CHECK-NEXT: ctl.check {{.*}} "cannot take the max of no elements
// CHECK: else
// CHECK: ctl.check {{.*}} "cannot take the min of no elements
func.func @a_branch_teaches_nothing_to_what_follows(%x: tensor<?xf32>, %flag: tensor<i1>, %zero: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %go = ten.extract %flag[] : tensor<i1> -> i1
  %top = ctl.if %go -> tensor<f32> {
    %max = ten.reduce max %x axes [0] : tensor<?xf32> -> tensor<f32>
    ctl.yield %max : tensor<f32>
  } else {
    ctl.yield %zero : tensor<f32>
  }
  %bottom = ten.reduce min %x axes [0] : tensor<?xf32> -> tensor<f32>
  func.return %top, %bottom : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @a_carry_that_keeps_its_size_needs_no_check
// CHECK-NOT: ctl.check
// CHECK: func.return
func.func @a_carry_that_keeps_its_size_needs_no_check(%x: tensor<?xf32>) -> tensor<?xf32> {
  %n = ten.dim %x axis 0 : tensor<?xf32>
  %r = ctl.for %i = 0 to 9 carry(%v = %x : tensor<?xf32>) {
    %same = ten.as_shape %v to [%n] : tensor<?xf32> -> tensor<?xf32>
    %next = ten.add %same, %x : tensor<?xf32>
    ctl.yield %next : tensor<?xf32>
  }
  func.return %r : tensor<?xf32>
}

// CHECK-LABEL: @a_carry_that_grows_is_checked
// CHECK: ctl.for
// CHECK: ctl.check %{{.*}} == %n
func.func @a_carry_that_grows_is_checked(%x: tensor<?xf32>) -> tensor<?xf32> {
  %n = ten.dim %x axis 0 : tensor<?xf32>
  %r = ctl.for %i = 0 to 9 carry(%v = %x : tensor<?xf32>) {
    %same = ten.as_shape %v to [%n] : tensor<?xf32> -> tensor<?xf32>
    %next = ten.concat %same, %x axis 0 : tensor<?xf32>, tensor<?xf32> -> tensor<?xf32>
    ctl.yield %next : tensor<?xf32>
  }
  func.return %r : tensor<?xf32>
}
