// RUN: mlc-opt %s -p fuse,outline,bufferize,time-kernels | mlc-opt -p time-kernels | filecheck %s
// RUN: mlc-opt %s -p time-kernels --verify-diagnostics | filecheck %s --check-prefix=EARLY

// Each call of a shared kernel has a number and a place of its own.
// CHECK: mlc.timed = [{name = "kernel0", ops = ["dot"], results = [tensor<32x32xf32>], place = loc("{{.*}}":21:3)},
// CHECK-SAME: {name = "kernel0", ops = ["dot"], results = [tensor<32x32xf32>], place = loc("{{.*}}":22:3)}]
// CHECK: func.func @main({{.*}}, %timer: !loop.buffer<i64>)
// CHECK-SAME: mlc.name = "mlc.timer"
// CHECK: %[[TIMER:.*]] = loop.load %timer[0]
// CHECK-DAG: %[[ZERO:.*]] = arith.constant 0 : i64
// CHECK-DAG: %[[ONE:.*]] = arith.constant 1 : i64
// CHECK-DAG: %[[TWO:.*]] = arith.constant 2 : i64
// CHECK: loop.call @mlc_tick(%[[TIMER]], %[[ONE]])
// CHECK-NEXT: loop.call @kernel0
// CHECK-NEXT: loop.call @mlc_tick(%[[TIMER]], %[[ZERO]])
// CHECK: loop.call @mlc_tick(%[[TIMER]], %[[TWO]])
// CHECK-NEXT: loop.call @kernel0
// CHECK-NEXT: loop.call @mlc_tick(%[[TIMER]], %[[ZERO]])
// EARLY: there are no kernels to time yet
func.func @main(%x: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %square = ten.dot %x, %x : tensor<32x32xf32>, tensor<32x32xf32> -> tensor<32x32xf32>
  %fourth = ten.dot %square, %square : tensor<32x32xf32>, tensor<32x32xf32> -> tensor<32x32xf32>
  func.return %fourth : tensor<32x32xf32>
}
