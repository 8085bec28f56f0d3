// The ops of loop print as they are written, and survive the generic form.
// RUN: mlc-opt %s | filecheck %s
// RUN: mlc-opt %s --print-op-generic --print-debuginfo | mlc-opt | filecheck %s

// CHECK-LABEL: func.func private @iteration(
func.func private @iteration(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>, %n: index) {
  // CHECK: loop.parallel %i = 0 to %n {
  loop.parallel %i = 0 to %n {
    // CHECK: %row = loop.index %i * 8
    %row = loop.index %i * 8
    // CHECK: %few = loop.let min(%n, 64)
    %few = loop.let min(%n, 64)
    // CHECK: %place = loop.position [%few] of [%n]
    %place = loop.position [%few] of [%n]
    // CHECK: %sum = loop.reduce add %j = 0 to 8 -> f32 {
    %sum = loop.reduce add %j = 0 to 8 -> f32 {
      // CHECK: %term = loop.load %x[%row + %j] : !loop.buffer<f32> -> f32
      %term = loop.load %x[%row + %j] : !loop.buffer<f32> -> f32
      // CHECK: ctl.yield %term : f32
      ctl.yield %term : f32
    }
    // CHECK: loop.store %sum, %y[%i] : f32, !loop.buffer<f32>
    loop.store %sum, %y[%i] : f32, !loop.buffer<f32>
  }
  // CHECK: %bytes = loop.constant dense<[1, 200]> : tensor<2xui8>
  %bytes = loop.constant dense<[1, 200]> : tensor<2xui8>
  // CHECK: %most, %at = loop.reduce argmax unsigned %k = 0 to 2 -> i8, index {
  %most, %at = loop.reduce argmax unsigned %k = 0 to 2 -> i8, index {
    // CHECK: %byte = loop.load %bytes[%k] : !loop.buffer<i8> -> i8
    %byte = loop.load %bytes[%k] : !loop.buffer<i8> -> i8
    // CHECK: ctl.yield %byte, %k : i8, index
    ctl.yield %byte, %k : i8, index
  }
  func.return
}

// CHECK-LABEL: func.func private @vectors(
func.func private @vectors(%x: !loop.buffer<f32>, %i: index, %on: vector<8xi1>, %at: vector<8xi64>) {
  // CHECK: %whole = loop.load %x[%i] : !loop.buffer<f32> -> vector<8xf32>
  %whole = loop.load %x[%i] : !loop.buffer<f32> -> vector<8xf32>
  // CHECK: %part = loop.masked_load %x[%i + 8] if %on : !loop.buffer<f32>, vector<8xi1> -> vector<8xf32>
  %part = loop.masked_load %x[%i + 8] if %on : !loop.buffer<f32>, vector<8xi1> -> vector<8xf32>
  // CHECK: loop.masked_store %part, %x[%i] if %on : vector<8xf32>, !loop.buffer<f32>, vector<8xi1>
  loop.masked_store %part, %x[%i] if %on : vector<8xf32>, !loop.buffer<f32>, vector<8xi1>
  // CHECK: %picked = loop.gather %x[%i] + %at if %on : !loop.buffer<f32>, vector<8xi64>, vector<8xi1> -> vector<8xf32>
  %picked = loop.gather %x[%i] + %at if %on : !loop.buffer<f32>, vector<8xi64>, vector<8xi1> -> vector<8xf32>
  // CHECK: loop.scatter %picked, %x[0] + %at if %on : vector<8xf32>, !loop.buffer<f32>, vector<8xi64>, vector<8xi1>
  loop.scatter %picked, %x[0] + %at if %on : vector<8xf32>, !loop.buffer<f32>, vector<8xi64>, vector<8xi1>
  func.return
}

// CHECK-LABEL: func.func private @memory(
func.func private @memory(%n: index, %one: i64) {
  // CHECK: %front = loop.slot
  %front = loop.slot
  // CHECK: %back = loop.slot
  %back = loop.slot
  // CHECK: %grown = loop.reserve %front[%n * 3] : !loop.buffer<i64>
  %grown = loop.reserve %front[%n * 3] : !loop.buffer<i64>
  // CHECK: loop.swap %front, %back
  loop.swap %front, %back
  // CHECK: %held = loop.data %back : !loop.buffer<i64>
  %held = loop.data %back : !loop.buffer<i64>
  // CHECK: %local = loop.scratch [%n] : !loop.buffer<i64>
  %local = loop.scratch [%n] : !loop.buffer<i64>
  // CHECK: loop.copy %held to %local count [%n] : !loop.buffer<i64>, !loop.buffer<i64>
  loop.copy %held to %local count [%n] : !loop.buffer<i64>, !loop.buffer<i64>
  // CHECK: loop.prefetch %local[64] : !loop.buffer<i64>
  loop.prefetch %local[64] : !loop.buffer<i64>
  // CHECK: %old = loop.atomic add %local[0], %one : !loop.buffer<i64>
  %old = loop.atomic add %local[0], %one : !loop.buffer<i64>
  func.return
}

// CHECK-LABEL: func.func private @task(
func.func private @task(%start: index, %stop: index, %x: !loop.buffer<f32>) {
  func.return
}

// CHECK-LABEL: func.func private @calls(
func.func private @calls(%x: !loop.buffer<f32>, %n: index) {
  // CHECK: loop.call @task(%n, %n, %x) : (index, index, !loop.buffer<f32>) -> ()
  loop.call @task(%n, %n, %x) : (index, index, !loop.buffer<f32>) -> ()
  // CHECK: loop.launch @task(%x) [%n, %n * 20] : (!loop.buffer<f32>) -> ()
  loop.launch @task(%x) [%n, %n * 20] : (!loop.buffer<f32>) -> ()
  func.return
}
