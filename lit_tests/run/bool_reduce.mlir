// A sum of bools is OR, for an even count of true as for an odd one, and a product is AND.
// RUN: mlc-run %s --input 'x=[[1, 1, 0], [0, 0, 0], [-2, 256, 7]]' | filecheck %s

// CHECK: some: bool[3] = [true, false, true]
// CHECK-NEXT: every: bool[3] = [false, false, true]
func.func @main(%x: tensor<?x3xi32>) -> (tensor<?xi1> {mlc.name = "some"}, tensor<?xi1> {mlc.name = "every"}) {
  %mask = ten.cast %x : tensor<?x3xi32> -> tensor<?x3xi1>
  %some = ten.reduce add %mask axes [1] : tensor<?x3xi1> -> tensor<?xi1>
  %every = ten.reduce mul %mask axes [1] : tensor<?x3xi1> -> tensor<?xi1>
  func.return %some, %every : tensor<?xi1>, tensor<?xi1>
}
