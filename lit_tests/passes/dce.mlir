// RUN: mlc-opt %s -p dce | filecheck %s

// %n only steers the loop, %a only feeds %b, and %dead feeds nothing but itself.
// CHECK-LABEL: @dead_carry
// CHECK: ctl.while carry(%n = %start : tensor<i32>, %a = %x : tensor<2xf64>, %b = %x : tensor<2xf64>) {
// CHECK-NOT: ten.exp
// CHECK: ctl.yield {{.*}} : tensor<i32>, tensor<2xf64>, tensor<2xf64>
func.func @dead_carry(%start: tensor<i32>, %x: tensor<2xf64>, %y: tensor<3xf16>) -> tensor<2xf64> {
  %one = ten.constant dense<1> : tensor<i32>
  %r:4 = ctl.while carry(%n = %start : tensor<i32>, %dead = %y : tensor<3xf16>, %a = %x : tensor<2xf64>, %b = %x : tensor<2xf64>) {
    %more = ten.gt %n, %one : tensor<i32>
    %go = ten.extract %more[] : tensor<i1> -> i1
    ctl.condition %go
  } do(%n2, %dead2, %a2, %b2) {
    %n3 = ten.sub %n2, %one : tensor<i32>
    %dead3 = ten.exp %dead2 : tensor<3xf16>
    %a3 = ten.add %a2, %a2 : tensor<2xf64>
    %b3 = ten.add %b2, %a2 : tensor<2xf64>
    ctl.yield %n3, %dead3, %a3, %b3 : tensor<i32>, tensor<3xf16>, tensor<2xf64>, tensor<2xf64>
  }
  func.return %r#3 : tensor<2xf64>
}

// CHECK-LABEL: @dead_result
// CHECK: ctl.if %go -> tensor<i8> {
// CHECK-NEXT: ctl.yield %b : tensor<i8>
func.func @dead_result(%flag: tensor<i1>, %a: tensor<5xf32>, %b: tensor<i8>, %c: tensor<i8>) -> tensor<i8> {
  %go = ten.extract %flag[] : tensor<i1> -> i1
  %unused, %used = ctl.if %go -> tensor<5xf32>, tensor<i8> {
    %e = ten.exp %a : tensor<5xf32>
    ctl.yield %e, %b : tensor<5xf32>, tensor<i8>
  } else {
    ctl.yield %a, %c : tensor<5xf32>, tensor<i8>
  }
  func.return %used : tensor<i8>
}

// CHECK-LABEL: @checks_outlive_a_dead_carry
// CHECK: ctl.check %n == 3
// CHECK-NEXT: ctl.for %i = 0 to %n {
// CHECK-NEXT: ctl.check %i
// CHECK-NOT: ten.exp
func.func @checks_outlive_a_dead_carry(%x: tensor<?xf32>) -> tensor<?xf32> {
  %n = ten.dim %x axis 0 : tensor<?xf32>
  ctl.check %n == 3 shape "expected 3, found {0}"
  %unused = ctl.for %i = 0 to %n carry(%v = %x : tensor<?xf32>) {
    ctl.check %i in [0, 1] bounds "too far"
    %next = ten.exp %v : tensor<?xf32>
    ctl.yield %next : tensor<?xf32>
  }
  func.return %x : tensor<?xf32>
}
