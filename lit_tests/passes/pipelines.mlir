// RUN: mlc-opt %s -p lower-to-loops --print-debuginfo | filecheck %s --check-prefix=LOOPS
// RUN: mlc-opt %s -p lower-to-loops | mlc-opt -p lower-to-llvm | mlc-opt -t llvm | filecheck %s --check-prefix=LLVM

// Locations survive rewriting.
// LOOPS: loop.parallel
// LOOPS: math.sqrt {{.*}} loc("model.py":7:0)
// LOOPS: arith.negf {{.*}} loc("{{.*}}pipelines.mlir":14:3)

// LLVM: define i32 @mlc_main(ptr
// LLVM: call <{{[0-9]+}} x float> @llvm.sqrt

func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %root = ten.sqrt %x : tensor<?xf32> loc("model.py":7:0)
  %r = ten.neg %root : tensor<?xf32>
  func.return %r : tensor<?xf32>
}
