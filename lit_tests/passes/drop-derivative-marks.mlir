// RUN: mlc-opt %s -p drop-derivative-marks | filecheck %s

// CHECK: func.func {{.*}} attributes {mlc.tape}
// CHECK-NOT: mlc.
// CHECK-NOT: ten.with_rule
// CHECK: func.return %x,
func.func @main(%x: tensor<4xf64>) -> (tensor<4xf64>, tensor<4xf64>) {
  %i = ten.size 0
  %y = ten.with_rule "stop_gradient" (%x) : (tensor<4xf64>) -> tensor<4xf64>
  %r = "ctl.switch"(%i) ({
    %t = ten.empty [4] {mlc.tape} : tensor<4xf64>
    ctl.yield %t : tensor<4xf64>
  }) {mlc.checkpoint} : (index) -> tensor<4xf64>
  func.return %y, %r : tensor<4xf64>, tensor<4xf64>
}
