// A counted loop whose carries change places, filling a table as it goes.
// RUN: mlc-run %s --input count=8 | filecheck %s

// CHECK: table: int32[8] = [0, 1, 1, 2, 3, 5, 8, 13]
// CHECK-NEXT: next: int32[1] = [21]
func.func @main(%count: tensor<ui8>) -> (tensor<?xi32> {mlc.name = "table"}, tensor<1xi32> {mlc.name = "next"}) {
  %n = ten.extract %count[] : tensor<ui8> -> index
  %zero = ten.constant dense<0> : tensor<1xi32>
  %one = ten.constant dense<1> : tensor<1xi32>
  %blank = ten.empty [%n] : tensor<?xi32>
  %r:3 = ctl.for %i = 0 to %n carry(%t = %blank : tensor<?xi32>, %a = %zero : tensor<1xi32>, %b = %one : tensor<1xi32>) {
    %filled = ten.update_slice %t, %a from [%i] step [1] : tensor<?xi32>, tensor<1xi32> -> tensor<?xi32>
    %sum = ten.add %a, %b : tensor<1xi32>
    ctl.yield %filled, %b, %sum : tensor<?xi32>, tensor<1xi32>, tensor<1xi32>
  }
  func.return %r#0, %r#1 : tensor<?xi32>, tensor<1xi32>
}
