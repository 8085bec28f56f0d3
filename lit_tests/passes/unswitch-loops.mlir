// RUN: mlc-opt %s -p unswitch-loops | filecheck %s

// CHECK-LABEL: @the_condition_is_tested_once
// CHECK: %flag = ten.extract
// CHECK: ctl.if %flag
// CHECK: ctl.for
// CHECK-NOT: ctl.if
// CHECK: } else {
// CHECK: ctl.for
// CHECK-NOT: ctl.if
func.func @the_condition_is_tested_once(%x: tensor<100xf32>, %which: tensor<i1>) -> tensor<100xf32> {
  %one = arith.constant 1.0 : f32
  %result = ctl.for %i = 0 to 50 carry(%a = %x : tensor<100xf32>) {
    %flag = ten.extract %which[] : tensor<i1> -> i1
    %next = ctl.if %flag -> tensor<100xf32> {
      %b = ten.insert %one into %a[%i] : f32, tensor<100xf32> -> tensor<100xf32>
      ctl.yield %b : tensor<100xf32>
    } else {
      %c = ten.insert %one into %a[%i + 50] : f32, tensor<100xf32> -> tensor<100xf32>
      ctl.yield %c : tensor<100xf32>
    }
    ctl.yield %next : tensor<100xf32>
  }
  func.return %result : tensor<100xf32>
}
