// RUN: mlc-opt %s -p parallelize,parallelize | filecheck %s

// CHECK-LABEL: @large
// CHECK: loop.launch @task0(%x, %y)
func.func private @large(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>, %n: index) {
  loop.parallel %i = 0 to 1048576 {
    %v = loop.load %x[%i] : !loop.buffer<f32> -> f32
    %r = arith.addf %v, %v : f32
    loop.store %r, %y[%i] : f32, !loop.buffer<f32>
  }
  func.return
}

// CHECK-LABEL: @small
// CHECK-NEXT: loop.parallel
func.func private @small(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>, %n: index) {
  loop.parallel %i = 0 to 100 {
    %v = loop.load %x[%i] : !loop.buffer<f32> -> f32
    %r = arith.addf %v, %v : f32
    loop.store %r, %y[%i] : f32, !loop.buffer<f32>
  }
  func.return
}

// The chunks depend on the length alone, and are merged in order.
// CHECK-LABEL: @reduction
// CHECK: %[[PARTS:.*]] = loop.scratch [64]
// CHECK: loop.launch @task1
// CHECK: ctl.for %[[CHUNK:.*]] = 0 to 64 carry
// CHECK-NEXT: loop.load %[[PARTS]][%[[CHUNK]]]
func.func private @reduction(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>, %n: index) {
  %r = loop.reduce max %i = 0 to 1048576 -> f32 {
    %v = loop.load %x[%i] : !loop.buffer<f32> -> f32
    ctl.yield %v : f32
  }
  loop.store %r, %y[0] : f32, !loop.buffer<f32>
  func.return
}

// CHECK: func.func private @task0(%[[BEGIN:[a-z_0-9]+]]: index{{.*}}, %[[END:[a-z_0-9]+]]: index
// CHECK-NEXT: loop.parallel %{{.*}} = %[[BEGIN]] * [[LANES:[0-9]+]] to %[[END]] * [[LANES]] {
// CHECK: func.func private @task1
// CHECK-NOT: @task2
