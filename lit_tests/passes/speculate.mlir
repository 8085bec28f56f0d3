// RUN: mlc-opt %s -p speculate | filecheck %s

// CHECK-LABEL: @a_second_condition_is_tested_at_once
// CHECK-NOT: ctl.if
// CHECK: %[[SECOND:.*]] = ten.extract %flags[1]
// CHECK-NEXT: arith.select %first, %[[SECOND]], %first
func.func @a_second_condition_is_tested_at_once(%flags: tensor<2xi1>) -> tensor<i1> {
  %first = ten.extract %flags[0] : tensor<2xi1> -> i1
  %both = ctl.if %first -> i1 {
    %second = ten.extract %flags[1] : tensor<2xi1> -> i1
    ctl.yield %second : i1
  } else {
    ctl.yield %first : i1
  }
  %r = ten.from_elements %both : (i1) -> tensor<i1>
  func.return %r : tensor<i1>
}

// CHECK-LABEL: @an_element_that_may_not_exist_keeps_its_branch
// CHECK: ctl.if
// CHECK-NEXT: ctl.check
func.func @an_element_that_may_not_exist_keeps_its_branch(%flags: tensor<?xi1>) -> tensor<i1> {
  %first = ten.extract %flags[0] : tensor<?xi1> -> i1
  %both = ctl.if %first -> i1 {
    %second = ten.extract %flags[1] : tensor<?xi1> -> i1
    ctl.yield %second : i1
  } else {
    ctl.yield %first : i1
  }
  %r = ten.from_elements %both : (i1) -> tensor<i1>
  func.return %r : tensor<i1>
}
