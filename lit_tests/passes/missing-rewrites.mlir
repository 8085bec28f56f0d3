// The conversion to loops refuses an op whose rewrite was left out, also when the op is tiny or constant.

// RUN: not mlc-opt %s -p broadcast-where,simplify,scalarize,fuse,outline,bufferize,convert-tensor-to-loops 2>&1 | filecheck %s --check-prefix=SUM
// RUN: not mlc-opt %s -p bool-reduce-to-or,simplify,scalarize,fuse,outline,bufferize,convert-tensor-to-loops 2>&1 | filecheck %s --check-prefix=WHERE
// RUN: not mlc-opt %s -p bool-reduce-to-or,broadcast-where,convert-tensor-to-loops 2>&1 | filecheck %s --check-prefix=EARLY
// RUN: not mlc-opt %s -p bufferize 2>&1 | filecheck %s --check-prefix=UNFUSED
// RUN: not mlc-opt %s -p convert-loops-to-llvm 2>&1 | filecheck %s --check-prefix=LLVM

// LLVM: :10:1: error: the program must be lowered to loops before it can become LLVM
func.func @main(%mask: tensor<2x2xi1>, %x: tensor<f32>) -> (tensor<i1>, tensor<2x2xf32>) {
  // SUM: :14:3: error: ten.reduce: cannot lower 'add' on i1: run bool-reduce-to-or first
  // EARLY: :14:3: error: ten.reduce: has no buffer yet: run fuse, outline and bufferize first
  // UNFUSED: :14:3: error: ten.reduce is not part of a kernel: run fuse and outline before bufferize
  %some = ten.reduce add %mask axes [0, 1] : tensor<2x2xi1> -> tensor<i1>
  // WHERE: :16:3: error: ten.where: cannot lower operands of different shapes: run broadcast-where first
  %r = ten.where %mask, %x, %x : tensor<2x2xi1>, tensor<f32>, tensor<f32> -> tensor<2x2xf32>
  func.return %some, %r : tensor<i1>, tensor<2x2xf32>
}
