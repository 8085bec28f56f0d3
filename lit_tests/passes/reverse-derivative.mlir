// RUN: mlc-opt %s --split-input-file -p reverse-derivative,simplify,dce | filecheck %s

// The loop records what the reverse loop reads: here the result of `exp`, which is its own slope.
// CHECK: %[[TAPE:.*]] = ten.empty [100, 4] {mlc.tape}
// CHECK: ctl.for {{.*}} = %[[TAPE]]
// CHECK: ten.exp
// CHECK: ten.update_slice
// CHECK: ctl.for {{.*}} = %output0_cotangent
// CHECK-NOT: ten.exp
// CHECK: ten.slice
// CHECK: ten.mul
func.func @main(%x: tensor<4xf64>) -> tensor<4xf64> {
  %r = ctl.for %i = 0 to 100 carry(%y = %x : tensor<4xf64>) {
    %next = ten.exp %y : tensor<4xf64>
    ctl.yield %next : tensor<4xf64>
  }
  func.return %r : tensor<4xf64>
}

// -----

// A linear loop records nothing.
// CHECK: func.func
// CHECK-NOT: mlc.tape
// CHECK: func.return
func.func @main(%x: tensor<4xf64>) -> tensor<4xf64> {
  %r = ctl.for %i = 0 to 100 carry(%y = %x : tensor<4xf64>) {
    %next = ten.add %y, %x : tensor<4xf64>
    ctl.yield %next : tensor<4xf64>
  }
  func.return %r : tensor<4xf64>
}

// -----

// The transpose of a gather adds into place.
// CHECK: func.func
// CHECK: ten.scatter add
func.func @main(%x: tensor<100xf64>, %at: tensor<3xi64>) -> tensor<3xf64> {
  %r = ten.gather %x[%at] axes [0] : tensor<100xf64>, tensor<3xi64> -> tensor<3xf64>
  func.return %r : tensor<3xf64>
}
