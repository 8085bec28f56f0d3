// A while loop with a branch in it and a carry that grows: the Collatz sequence from n.
// RUN: mlc-run %s --input n=6 | filecheck %s
// RUN: mlc-opt %s --print-op-generic | mlc-run --input n=1 | filecheck %s --check-prefix=NO-TRIPS

// CHECK: path: int64[9] = [6, 3, 10, 5, 16, 8, 4, 2, 1]
// NO-TRIPS: path: int64[1] = [1]
func.func @main(%n: tensor<i64>) -> (tensor<?xi64> {mlc.name = "path"}) {
  %one = ten.constant dense<1> : tensor<i64>
  %three = ten.constant dense<3> : tensor<i64>
  %start = ten.reshape %n to [1] : tensor<i64> -> tensor<?xi64>
  %last, %path = ctl.while carry(%k = %n : tensor<i64>, %seen = %start : tensor<?xi64>) {
    %above = ten.gt %k, %one : tensor<i64>
    %go_on = ten.extract %above[] : tensor<i1> -> i1
    ctl.condition %go_on
  } do(%k, %seen) {
    %low = ten.and %k, %one : tensor<i64>
    %set = ten.cast %low : tensor<i64> -> tensor<i1>
    %odd = ten.extract %set[] : tensor<i1> -> i1
    %next = ctl.if %odd -> tensor<i64> {
      %tripled = ten.mul %k, %three : tensor<i64>
      %up = ten.add %tripled, %one : tensor<i64>
      ctl.yield %up : tensor<i64>
    } else {
      %down = ten.shr %k, %one : tensor<i64>
      ctl.yield %down : tensor<i64>
    }
    %item = ten.reshape %next to [1] : tensor<i64> -> tensor<1xi64>
    %longer = ten.concat %seen, %item axis 0 : tensor<?xi64>, tensor<1xi64> -> tensor<?xi64>
    ctl.yield %next, %longer : tensor<i64>, tensor<?xi64>
  }
  func.return %path : tensor<?xi64>
}
