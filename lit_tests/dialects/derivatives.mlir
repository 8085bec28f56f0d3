// RUN: mlc-opt %s | mlc-opt | filecheck %s
// RUN: mlc-opt %s --print-op-generic | mlc-opt | filecheck %s

// CHECK: ten.with_rule "expit" (%y, %x) : (tensor<4xf64>, tensor<4xf64>) -> tensor<4xf64>
// CHECK: }) {mlc.checkpoint}
func.func @main(%x: tensor<4xf64>, %y: tensor<4xf64>) -> tensor<4xf64> {
  %z = ten.with_rule "expit" (%y, %x) : (tensor<4xf64>, tensor<4xf64>) -> tensor<4xf64>
  %first = ten.size 0
  %r = "ctl.switch"(%first) ({
    ctl.yield %z : tensor<4xf64>
  }) {mlc.checkpoint} : (index) -> tensor<4xf64>
  func.return %r : tensor<4xf64>
}
