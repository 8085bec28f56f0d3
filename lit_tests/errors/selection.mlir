// The verifiers of the ops that order, choose and map.
// RUN: mlc-opt %s --split-input-file --verify-diagnostics | filecheck %s

func.func private @f(%x: tensor<2x9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.sort: unknown order 'upward': choose from ascending, descending
  %y = ten.sort upward %x axis 1 : tensor<2x9xf32> -> tensor<2x9xf32>
  func.return
}

// -----

func.func private @f(%x: tensor<2x9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.sort: axes [2] are out of range for rank 2
  %y = ten.sort ascending %x axis 2 : tensor<2x9xf32> -> tensor<2x9xf32>
  func.return
}

// -----

func.func private @f(%x: tensor<f32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.sort: axes [0] are out of range for rank 0
  %y = ten.sort ascending %x axis 0 : tensor<f32> -> tensor<f32>
  func.return
}

// -----

func.func private @f(%x: tensor<2x9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.sort: expected elements of type f64, found tensor<2x9xf32>
  %y = ten.sort ascending %x axis 1 : tensor<2x9xf32> -> tensor<2x9xf64>
  func.return
}

// -----

func.func private @f(%x: tensor<2x9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.sort: the result is tensor<2x9xf32>, not tensor<9x2xf32>
  %y = ten.sort ascending %x axis 1 : tensor<2x9xf32> -> tensor<9x2xf32>
  func.return
}

// -----

func.func private @f(%x: tensor<2x9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.sort: expected 1 operand, but got 2
  %y = "ten.sort"(%x, %x) <{order = #ten.word<ascending>, axis = #ten.number<1>}> : (tensor<2x9xf32>, tensor<2x9xf32>) -> tensor<2x9xf32>
  func.return
}

// -----

func.func private @f(%x: tensor<2x9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.sort: property 'order' expected in operation 'ten.sort'
  %y = "ten.sort"(%x) <{axis = #ten.number<1>}> : (tensor<2x9xf32>) -> tensor<2x9xf32>
  func.return
}

// -----

func.func private @f(%x: tensor<2x9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.argsort: axes [-1] are out of range for rank 2
  %y = ten.argsort descending %x axis -1 first [3] : tensor<2x9xf32> -> tensor<2x3xi64>
  func.return
}

// -----

func.func private @f(%x: tensor<2x9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.argsort: cannot take the top 10 of 9 elements
  %y = ten.argsort descending %x axis 1 first [10] : tensor<2x9xf32> -> tensor<2x10xi64>
  func.return
}

// -----

func.func private @f(%x: tensor<2x9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.argsort: cannot take the top -1 of 9 elements
  %y = ten.argsort descending %x axis 1 first [-1] : tensor<2x9xf32> -> tensor<2x?xi64>
  func.return
}

// -----

func.func private @f(%x: tensor<2x9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.argsort: expected 1 index expressions, found 2
  %y = ten.argsort descending %x axis 1 first [2, 3] : tensor<2x9xf32> -> tensor<2x3xi64>
  func.return
}

// -----

func.func private @f(%x: tensor<2x9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.argsort: expected elements of type i64, found tensor<2x3xi32>
  %y = ten.argsort descending %x axis 1 first [3] : tensor<2x9xf32> -> tensor<2x3xi32>
  func.return
}

// -----

func.func private @f(%x: tensor<2x9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.argsort: the result is tensor<2x3xi64>, not tensor<2x9xi64>
  %y = ten.argsort descending %x axis 1 first [3] : tensor<2x9xf32> -> tensor<2x9xi64>
  func.return
}

// -----

func.func private @f(%x: tensor<4294967296xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.argsort: cannot rank 4294967296 elements along one axis: the limit is 4294967295
  %y = ten.argsort descending %x axis 0 first [3] : tensor<4294967296xf32> -> tensor<3xi64>
  func.return
}

// -----

func.func private @f(%x: tensor<2x9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.argsort: each symbol in an index expression needs an operand of type index
  %y = "ten.argsort"(%x) <{order = #ten.word<ascending>, axis = #ten.number<1>, exprs = #ten.exprs<[s0]>}> : (tensor<2x9xf32>) -> tensor<2x?xi64>
  func.return
}

// -----

func.func private @f(%x: tensor<9xf32>, %keep: tensor<8xi1>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.compress: the array and its mask differ in size on axis 0: 9 and 8
  %y = ten.compress %x if %keep size [3] : tensor<9xf32>, tensor<8xi1> -> tensor<3xf32>
  func.return
}

// -----

func.func private @f(%x: tensor<2x9xf32>, %keep: tensor<9xi1>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.compress: expected a tensor of rank 2, found tensor<9xi1>
  %y = ten.compress %x if %keep size [3] : tensor<2x9xf32>, tensor<9xi1> -> tensor<2x3xf32>
  func.return
}

// -----

func.func private @f(%x: tensor<f32>, %keep: tensor<i1>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.compress: expected a tensor of rank 1, found tensor<f32>
  %y = ten.compress %x if %keep size [1] : tensor<f32>, tensor<i1> -> tensor<1xf32>
  func.return
}

// -----

func.func private @f(%x: tensor<9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.compress: expected elements of type i1, found tensor<9xf32>
  %y = ten.compress %x if %x size [3] : tensor<9xf32>, tensor<9xf32> -> tensor<3xf32>
  func.return
}

// -----

func.func private @f(%x: tensor<9xf32>, %keep: tensor<9xi1>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.compress: expected elements of type i64, found tensor<9xf32>
  %y = ten.compress %x if %keep size [3] : tensor<9xf32>, tensor<9xi1> -> tensor<3xi64>
  func.return
}

// -----

func.func private @f(%x: tensor<9xf32>, %keep: tensor<9xi1>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.compress: a size cannot be negative: -3
  %y = ten.compress %x if %keep size [-3] : tensor<9xf32>, tensor<9xi1> -> tensor<?xf32>
  func.return
}

// -----

func.func private @f(%x: tensor<9xf32>, %keep: tensor<9xi1>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.compress: expected 1 index expressions, found 0
  %y = ten.compress %x if %keep size [] : tensor<9xf32>, tensor<9xi1> -> tensor<?xf32>
  func.return
}

// -----

func.func private @f(%x: tensor<9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.compress: expected at least 2 operands, but got 1
  %y = "ten.compress"(%x) <{exprs = #ten.exprs<[3]>}> : (tensor<9xf32>) -> tensor<3xf32>
  func.return
}

// -----

func.func private @f(%boxes: tensor<9x5xf32>, %t: tensor<f32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.nms: a box has 4 coordinates, not 5
  %y = ten.nms %boxes above %t limit [9] : tensor<9x5xf32>, tensor<f32> -> tensor<9xi1>
  func.return
}

// -----

func.func private @f(%boxes: tensor<4xf32>, %t: tensor<f32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.nms: expected a tensor of rank 2, found tensor<4xf32>
  %y = ten.nms %boxes above %t limit [9] : tensor<4xf32>, tensor<f32> -> tensor<i1>
  func.return
}

// -----

func.func private @f(%boxes: tensor<9x4xf16>, %t: tensor<f16>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.nms: boxes must be f32 or f64, found tensor<9x4xf16>
  %y = ten.nms %boxes above %t limit [9] : tensor<9x4xf16>, tensor<f16> -> tensor<9xi1>
  func.return
}

// -----

func.func private @f(%boxes: tensor<9x4xf32>, %t: tensor<f64>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.nms: expected elements of type f32, found tensor<f64>
  %y = ten.nms %boxes above %t limit [9] : tensor<9x4xf32>, tensor<f64> -> tensor<9xi1>
  func.return
}

// -----

func.func private @f(%boxes: tensor<9x4xf32>, %t: tensor<9xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.nms: expected a tensor of rank 0, found tensor<9xf32>
  %y = ten.nms %boxes above %t limit [9] : tensor<9x4xf32>, tensor<9xf32> -> tensor<9xi1>
  func.return
}

// -----

func.func private @f(%boxes: tensor<9x4xf32>, %t: tensor<f32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.nms: expected elements of type i1, found tensor<9xi64>
  %y = ten.nms %boxes above %t limit [9] : tensor<9x4xf32>, tensor<f32> -> tensor<9xi64>
  func.return
}

// -----

func.func private @f(%boxes: tensor<9x4xf32>, %t: tensor<f32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.nms: the result is tensor<9xi1>, not tensor<3xi1>
  %y = ten.nms %boxes above %t limit [3] : tensor<9x4xf32>, tensor<f32> -> tensor<3xi1>
  func.return
}

// -----

func.func private @f(%boxes: tensor<9x4xf32>, %t: tensor<f32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.nms: expected 1 lists of index expressions, found 0
  %y = "ten.nms"(%boxes, %t) <{exprs = #ten.exprs<>}> : (tensor<9x4xf32>, tensor<f32>) -> tensor<9xi1>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: expected at least one result, each a tensor with an axis to map over
  "ten.map"() <{exprs = #ten.exprs<[0, 2]>}> ({
  ^bb0(%i: index):
    ctl.yield
  }) : () -> ()
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: expected at least one result, each a tensor with an axis to map over
  %y = ten.map %i to 2 rows [] -> tensor<f32> {
    ctl.yield %row : tensor<3xf32>
  }
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: result 'outputs' at position 0 does not verify: f32
  %y = ten.map %i to 2 rows [3] -> f32 {
    ctl.yield %row : tensor<3xf32>
  }
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: expected 2 lists of index expressions, found 3
  %y = ten.map %i to 2 rows [3], [3] -> tensor<2x3xf32> {
    ctl.yield %row : tensor<3xf32>
  }
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: expected 1 index expressions, found 0
  %y = ten.map %i to 2 rows [] -> tensor<2x3xf32> {
    ctl.yield %row : tensor<3xf32>
  }
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: the index must start at 0
  %y = "ten.map"() <{exprs = #ten.exprs<[1, 2], [3]>}> ({
  ^bb0(%i: index):
    ctl.yield %row : tensor<3xf32>
  }) : () -> tensor<2x3xf32>
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: each symbol in an index expression needs an operand of type index
  %y = "ten.map"() <{exprs = #ten.exprs<[0, s0], [3]>}> ({
  ^bb0(%i: index):
    ctl.yield %row : tensor<3xf32>
  }) : () -> tensor<?x3xf32>
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: the region takes (i64), expected (index)
  %y = "ten.map"() <{exprs = #ten.exprs<[0, 2], [3]>}> ({
  ^bb0(%i: i64):
    ctl.yield %row : tensor<3xf32>
  }) : () -> tensor<2x3xf32>
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: the region takes (), expected (index)
  %y = "ten.map"() <{exprs = #ten.exprs<[0, 2], [3]>}> ({
  ^bb0():
    ctl.yield %row : tensor<3xf32>
  }) : () -> tensor<2x3xf32>
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: the region must end with ctl.yield
  %y = "ten.map"() <{exprs = #ten.exprs<[0, 2], [3]>}> ({
  ^bb0(%i: index):
  }) : () -> tensor<2x3xf32>
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: region 'body' at position 0 expected a single block, but got 0 blocks
  %y = "ten.map"() <{exprs = #ten.exprs<[0, 2], [3]>}> ({}) : () -> tensor<2x3xf32>
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: the region must end with ctl.yield
  %y = "ten.map"() <{exprs = #ten.exprs<[0, 2], [3]>}> ({
  ^bb0(%i: index):
    %z = ten.neg %row : tensor<3xf32>
  }) : () -> tensor<2x3xf32>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: the region yields 0 rows for 1 results
  %y = ten.map %i to 2 rows [3] -> tensor<2x3xf32> {}
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: the result is tensor<2x3xf32>, not tensor<5x3xf32>
  %y = ten.map %i to 2 rows [3] -> tensor<5x3xf32> {
    ctl.yield %row : tensor<3xf32>
  }
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>, %n: index) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: the result is tensor<?x3xf32>, not tensor<2x3xf32>
  %y = ten.map %i to %n rows [3] -> tensor<2x3xf32> {
    ctl.yield %row : tensor<3xf32>
  }
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: tensor<3xf32> is not a row of tensor<2x3xf64>
  %y = ten.map %i to 2 rows [3] -> tensor<2x3xf64> {
    ctl.yield %row : tensor<3xf32>
  }
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: tensor<3xf32> is not a row of tensor<2x4xf32>
  %y = ten.map %i to 2 rows [4] -> tensor<2x4xf32> {
    ctl.yield %row : tensor<3xf32>
  }
  func.return
}

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: tensor<3xf32> is not a row of tensor<2xf32>
  %y = ten.map %i to 2 rows [] -> tensor<2xf32> {
    ctl.yield %row : tensor<3xf32>
  }
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: ten.map: index is not a row of tensor<2xi64>
  %y = ten.map %i to 2 rows [] -> tensor<2xi64> {
    ctl.yield %i : index
  }
  func.return
}
