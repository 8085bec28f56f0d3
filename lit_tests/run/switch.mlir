// Cases may give different sizes, and a check in a case that is not reached raises nothing.
// RUN: mlc-run %s --input case=0 --input 'x=[1, 2, 3]' | filecheck %s
// RUN: not mlc-run %s --input case=-1 --input 'x=[1, 2, 3]' 2>&1 | filecheck %s --check-prefix=ERROR

// CHECK: output0: int16[2] = [3, 1]
func.func @main(%case: tensor<i64>, %x: tensor<?xi16>) -> tensor<?xi16> {
  %which = ten.extract %case[] : tensor<i64> -> index
  %n = ten.dim %x axis 0 : tensor<?xi16>
  %y = ctl.switch %which -> tensor<?xi16> case {
    %alternate = ten.slice %x from [%n - 1] size [(%n + 1) floordiv 2] step [-2] : tensor<?xi16> -> tensor<?xi16>
    ctl.yield %alternate : tensor<?xi16>
  } case {
    // ERROR: switch.mlir:[[# @LINE + 1]]:5: error: cannot pair 3 elements
    ctl.check %n mod 2 == 0 shape "cannot pair {1} elements" [%n]
    ctl.yield %x : tensor<?xi16>
  }
  func.return %y : tensor<?xi16>
}
