// RUN: mlc-opt %s -p hoist | filecheck %s

// CHECK-LABEL: @costly_and_cheap
// CHECK-NEXT: ten.neg %y
// CHECK-NEXT: ten.exp
// CHECK-NEXT: ctl.for
// CHECK-NEXT: ten.abs %y
func.func @costly_and_cheap(%x: tensor<64xf32>, %y: tensor<64xf32>) -> tensor<64xf32> {
  %r = ctl.for %i = 0 to 10 carry(%v = %x : tensor<64xf32>) {
    %cheap = ten.abs %y : tensor<64xf32>
    %needed = ten.neg %y : tensor<64xf32>
    %costly = ten.exp %needed : tensor<64xf32>
    %scaled = ten.mul %v, %costly : tensor<64xf32>
    %next = ten.add %scaled, %cheap : tensor<64xf32>
    ctl.yield %next : tensor<64xf32>
  }
  func.return %r : tensor<64xf32>
}

// CHECK-LABEL: @may_raise
// CHECK: ctl.for
// CHECK: ten.gather
// CHECK-NEXT: ten.exp
func.func @may_raise(%x: tensor<64xf32>, %at: tensor<64xi64>, %trips: tensor<i64>) -> tensor<64xf32> {
  %n = ten.extract %trips[] : tensor<i64> -> index
  %r = ctl.for %i = 0 to %n carry(%v = %x : tensor<64xf32>) {
    %found = ten.gather %x[%at] axes [0] : tensor<64xf32>, tensor<64xi64> -> tensor<64xf32>
    %costly = ten.exp %found : tensor<64xf32>
    %next = ten.mul %v, %costly : tensor<64xf32>
    ctl.yield %next : tensor<64xf32>
  }
  func.return %r : tensor<64xf32>
}
