// RUN: mlc-opt %s -p forward-derivative,simplify,dce | filecheck %s

// A loop carries the tangent beside its value.
// CHECK: func.func @main(%x: {{.*}}, %x_tangent:
// CHECK: ctl.for {{.*}} carry(%[[Y:.*]] = %x : tensor<4xf64>, %[[DY:.*]] = %x_tangent : tensor<4xf64>)
// CHECK-NEXT: %[[NEXT:.*]] = ten.sin %[[Y]]
// CHECK-NEXT: %[[SLOPE:.*]] = ten.cos %[[Y]]
// CHECK-NEXT: %[[DNEXT:.*]] = ten.mul %[[DY]], %[[SLOPE]]
// CHECK-NEXT: ctl.yield %[[NEXT]], %[[DNEXT]]
func.func @main(%x: tensor<4xf64>) -> tensor<4xf64> {
  %r = ctl.for %i = 0 to 100 carry(%y = %x : tensor<4xf64>) {
    %next = ten.sin %y : tensor<4xf64>
    ctl.yield %next : tensor<4xf64>
  }
  func.return %r : tensor<4xf64>
}
