// RUN: mlc-opt %s -p fuse,outline,bufferize,time-kernels | mlc-opt -p time-kernels | filecheck %s
// RUN: mlc-opt %s -p fuse,outline,bufferize,time-kernels,lower-to-llvm -t llvm | filecheck %s --check-prefix=LLVM

// Each call of a shared kernel has a description and a number of its own.
// CHECK: loop.call{{.*}}kernel0{{.*}}name = "kernel0", ops = ["dot"], results = [tensor<32x32xf32>], place = loc("{{.*}}":14:3)
// CHECK: loop.call{{.*}}kernel0{{.*}}name = "kernel0", ops = ["dot"], results = [tensor<32x32xf32>], place = loc("{{.*}}":15:3)
// LLVM: ; mlc.tick 1
// LLVM-NEXT: call i32 @kernel0
// LLVM: ; mlc.tick 0
// LLVM: ; mlc.tick 2
// LLVM-NEXT: call i32 @kernel0
// LLVM: ; mlc.tick 0
func.func @main(%x: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %square = ten.dot %x, %x : tensor<32x32xf32>, tensor<32x32xf32> -> tensor<32x32xf32>
  %fourth = ten.dot %square, %square : tensor<32x32xf32>, tensor<32x32xf32> -> tensor<32x32xf32>
  func.return %fourth : tensor<32x32xf32>
}
