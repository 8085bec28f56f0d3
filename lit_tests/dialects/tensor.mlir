// The other ops of ten print as they are written, and survive the generic form.
// RUN: mlc-opt %s | filecheck %s
// RUN: mlc-opt %s --print-op-generic --print-debuginfo | mlc-opt | filecheck %s

// CHECK-LABEL: @main(%x: tensor<?x3xf32> {mlc.name = "größe", mlc.shape = ["n", 3 : i64]}) -> (tensor<?x3xf32> {mlc.name = "y:0"})
func.func @main(%x: tensor<?x3xf32> {mlc.name = "größe", mlc.shape = ["n", 3]}) -> (tensor<?x3xf32> {mlc.name = "y:0"}) {
  func.return %x : tensor<?x3xf32>
}

// CHECK-LABEL: func.func private @constants(
func.func private @constants() {
  // CHECK{LITERAL}: %matrix = ten.constant dense<[[1, -2], [3, 4]]> : tensor<2x2xi8>
  %matrix = ten.constant dense<[[1, -2], [3, 4]]> : tensor<2x2xi8>
  // CHECK: %flags = ten.constant dense<[true, false]> : tensor<2xi1>
  %flags = ten.constant dense<[true, false]> : tensor<2xi1>
  // CHECK: %widest = ten.constant dense<18446744073709551615> : tensor<ui64>
  %widest = ten.constant dense<18446744073709551615> : tensor<ui64>
  // CHECK: %special = ten.constant dense<[-0.0, 0x7F800000, 0xFF800000, 0x7FC00001, 1.0e-45]> : tensor<5xf32>
  %special = ten.constant dense<[-0.0, 0x7F800000, 0xFF800000, 0x7FC00001, 1.0e-45]> : tensor<5xf32>
  // CHECK: %short = ten.constant dense<[0.001, 2.0, 0.1]> : tensor<3xf16>
  %short = ten.constant dense<[1e-3, 2, 0.1]> : tensor<3xf16>
  // CHECK: %uniform = ten.constant dense<7> : tensor<3xi32>
  %uniform = ten.constant dense<[7, 7, 7]> : tensor<3xi32>
  // CHECK: %vast = ten.constant dense<0.0> : tensor<1000000x1000000xf64>
  %vast = ten.constant dense<0.0> : tensor<1000000x1000000xf64>
  // CHECK: %none = ten.constant dense<> : tensor<0x3xf32>
  %none = ten.constant dense<> : tensor<0x3xf32>
  func.return
}

// CHECK-LABEL: func.func private @sizes(
func.func private @sizes(%x: tensor<?x?xf32>) {
  // CHECK: %n = ten.dim %x axis 0 : tensor<?x?xf32>
  %n = ten.dim %x axis 0 : tensor<?x?xf32>
  // CHECK: %m = ten.dim %x axis 1 : tensor<?x?xf32>
  %m = ten.dim %x axis 1 : tensor<?x?xf32>
  // CHECK: %half = ten.size (%n + 1) floordiv 2
  %half = ten.size (%n + 1) floordiv 2
  // CHECK: %calls = ten.size broadcast(%n, %m) + lt(%n, %m) + max(%n, 4) - min(%m, 4) + %n mod 3
  %calls = ten.size broadcast(%n, %m) + lt(%n, %m) + max(%n, 4) - min(%m, 4) + %n mod 3
  // CHECK: %expanded = ten.size %n * 2 + %n * %m * 2
  %expanded = ten.size (%m + 1) * %n * 2
  // CHECK: %ordered = ten.size %n + %m
  %ordered = ten.size %m + %n
  // CHECK: %cancelled = ten.size %n{{$}}
  %cancelled = ten.size %n + %m - %m
  func.return
}

// CHECK-LABEL: func.func private @sources(
func.func private @sources(%x: tensor<4x2xui32>, %n: index, %s: f32) {
  // CHECK: %empty = ten.empty [%n, 3] : tensor<?x3xf32>
  %empty = ten.empty [%n, 3] : tensor<?x3xf32>
  // CHECK: %iota = ten.iota [%n, 3] axis 1 : tensor<?x3xi64>
  %iota = ten.iota [%n, 3] axis 1 : tensor<?x3xi64>
  // CHECK: %pair = ten.from_elements %s, %n : (f32, index) -> tensor<2xf32>
  %pair = ten.from_elements %s, %n : (f32, index) -> tensor<2xf32>
  // CHECK: %element = ten.extract %x[%n - 1, 0] : tensor<4x2xui32> -> i32
  %element = ten.extract %x[%n - 1, 0] : tensor<4x2xui32> -> i32
  // CHECK: %replaced = ten.insert %element into %x[0, %n - 1] : i32, tensor<4x2xui32> -> tensor<4x2xui32>
  %replaced = ten.insert %element into %x[0, %n - 1] : i32, tensor<4x2xui32> -> tensor<4x2xui32>
  // CHECK: %position = ten.extract %x[3, 1] : tensor<4x2xui32> -> index
  %position = ten.extract %x[3, 1] : tensor<4x2xui32> -> index
  func.return
}

// CHECK-LABEL: func.func private @movement(
func.func private @movement(%x: tensor<?x3xf32>, %row: tensor<1x3xf32>, %n: index) {
  // CHECK: %wide = ten.broadcast %row to [2, %n, 3] : tensor<1x3xf32> -> tensor<2x?x3xf32>
  %wide = ten.broadcast %row to [2, %n, 3] : tensor<1x3xf32> -> tensor<2x?x3xf32>
  // CHECK: %flat = ten.reshape %x to [%n * 3] : tensor<?x3xf32> -> tensor<?xf32>
  %flat = ten.reshape %x to [%n * 3] : tensor<?x3xf32> -> tensor<?xf32>
  // CHECK: %known = ten.as_shape %x to [4, 3] : tensor<?x3xf32> -> tensor<4x3xf32>
  %known = ten.as_shape %x to [4, 3] : tensor<?x3xf32> -> tensor<4x3xf32>
  // CHECK: %turned = ten.transpose %x axes [1, 0] : tensor<?x3xf32> -> tensor<3x?xf32>
  %turned = ten.transpose %x axes [1, 0] : tensor<?x3xf32> -> tensor<3x?xf32>
  // CHECK: %back = ten.slice %x from [%n - 1, 0] size [%n, 2] step [-1, 2] : tensor<?x3xf32> -> tensor<?x2xf32>
  %back = ten.slice %x from [%n - 1, 0] size [%n, 2] step [-1, 2] : tensor<?x3xf32> -> tensor<?x2xf32>
  // CHECK: %new = ten.update_slice %x, %row from [%n, 0] step [1, 1] : tensor<?x3xf32>, tensor<1x3xf32> -> tensor<?x3xf32>
  %new = ten.update_slice %x, %row from [%n, 0] step [1, 1] : tensor<?x3xf32>, tensor<1x3xf32> -> tensor<?x3xf32>
  // CHECK: %windows = ten.window %x axes [0, 1] size [%n, 2] step [2, 1] dilation [1, 2] : tensor<?x3xf32> -> tensor<?x1x?x2xf32>
  %windows = ten.window %x axes [0, 1] size [%n, 2] step [2, 1] dilation [1, 2] : tensor<?x3xf32> -> tensor<?x1x?x2xf32>
  // CHECK: %both = ten.concat %x, %row axis 0 : tensor<?x3xf32>, tensor<1x3xf32> -> tensor<?x3xf32>
  %both = ten.concat %x, %row axis 0 : tensor<?x3xf32>, tensor<1x3xf32> -> tensor<?x3xf32>
  func.return
}

// CHECK-LABEL: func.func private @indexed(
func.func private @indexed(%x: tensor<9x4xf32>, %i: tensor<2xi64>, %j: tensor<2xui8>) {
  // CHECK: %rows = ten.gather %x[%i] axes [0] : tensor<9x4xf32>, tensor<2xi64> -> tensor<2x4xf32>
  %rows = ten.gather %x[%i] axes [0] : tensor<9x4xf32>, tensor<2xi64> -> tensor<2x4xf32>
  // CHECK: %cells = ten.gather %x[%i, %j] axes [0, 1] : tensor<9x4xf32>, tensor<2xi64>, tensor<2xui8> -> tensor<2xf32>
  %cells = ten.gather %x[%i, %j] axes [0, 1] : tensor<9x4xf32>, tensor<2xi64>, tensor<2xui8> -> tensor<2xf32>
  // CHECK: %sums = ten.scatter add %rows into %x[%i] axes [0] : tensor<2x4xf32>, tensor<9x4xf32>, tensor<2xi64> -> tensor<9x4xf32>
  %sums = ten.scatter add %rows into %x[%i] axes [0] : tensor<2x4xf32>, tensor<9x4xf32>, tensor<2xi64> -> tensor<9x4xf32>
  func.return
}

// CHECK-LABEL: func.func private @collective(
func.func private @collective(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) {
  // CHECK: %total = ten.reduce add %a axes [0, 1] : tensor<2x3xf32> -> tensor<f32>
  %total = ten.reduce add %a axes [0, 1] : tensor<2x3xf32> -> tensor<f32>
  // CHECK: %best = ten.reduce argmax %a axes [1] : tensor<2x3xf32> -> tensor<2xi64>
  %best = ten.reduce argmax %a axes [1] : tensor<2x3xf32> -> tensor<2xi64>
  // CHECK: %running = ten.scan max %a axis 1 : tensor<2x3xf32> -> tensor<2x3xf32>
  %running = ten.scan max %a axis 1 : tensor<2x3xf32> -> tensor<2x3xf32>
  // CHECK: %product = ten.dot %a, %b : tensor<2x3xf32>, tensor<3x4xf32> -> tensor<2x4xf32>
  %product = ten.dot %a, %b : tensor<2x3xf32>, tensor<3x4xf32> -> tensor<2x4xf32>
  // CHECK: %parts = ten.partial_reduce add %a axis 1 block 2 : tensor<2x3xf32> -> tensor<2x2xf32>
  %parts = ten.partial_reduce add %a axis 1 block 2 : tensor<2x3xf32> -> tensor<2x2xf32>
  // CHECK: %blocks = ten.partial_dot %a, %b block 2 : tensor<2x3xf32>, tensor<3x4xf32> -> tensor<2x2x4xf32>
  %blocks = ten.partial_dot %a, %b block 2 : tensor<2x3xf32>, tensor<3x4xf32> -> tensor<2x2x4xf32>
  func.return
}

// CHECK-LABEL: func.func private @kernel(
func.func private @kernel(%x: tensor<?xf32>) -> tensor<?xf32> {
  // CHECK: %fused = ten.fusion -> tensor<?xf32> {
  %fused = ten.fusion -> tensor<?xf32> {
    // CHECK: %kept = ten.keep %x : tensor<?xf32> -> tensor<?xf32>
    %kept = ten.keep %x : tensor<?xf32> -> tensor<?xf32>
    // CHECK: %row = ten.keep_row %x : tensor<?xf32> -> tensor<?xf32>
    %row = ten.keep_row %x : tensor<?xf32> -> tensor<?xf32>
    // CHECK: %y = ten.neg %row : tensor<?xf32>
    %y = ten.neg %row : tensor<?xf32>
    // CHECK: ctl.yield %y : tensor<?xf32>
    ctl.yield %y : tensor<?xf32>
  }
  func.return %fused : tensor<?xf32>
}

// CHECK-LABEL: func.func private @buffers(
func.func private @buffers(%buffer: !loop.buffer<f32>, %n: index) {
  // CHECK: %x = ten.view %buffer as [%n] : !loop.buffer<f32> -> tensor<?xf32>
  %x = ten.view %buffer as [%n] : !loop.buffer<f32> -> tensor<?xf32>
  // CHECK: %y = ten.call @kernel(%x) [%n] : (tensor<?xf32>) -> tensor<?xf32>
  %y = ten.call @kernel(%x) [%n] : (tensor<?xf32>) -> tensor<?xf32>
  // CHECK: ten.write %y to %buffer : tensor<?xf32>, !loop.buffer<f32>
  ten.write %y to %buffer : tensor<?xf32>, !loop.buffer<f32>
  // CHECK: ten.write %y to %buffer in_place : tensor<?xf32>, !loop.buffer<f32>
  ten.write %y to %buffer in_place : tensor<?xf32>, !loop.buffer<f32>
  func.return
}

// CHECK-LABEL: @bytes(
func.func private @bytes(%a: tensor<2x64xui8>, %b: tensor<64x4xi8>) {
  // CHECK: %c = ten.integer_dot %a, %b small : tensor<2x64xui8>, tensor<64x4xi8> -> tensor<2x4xi32>
  %c = ten.integer_dot %a, %b small : tensor<2x64xui8>, tensor<64x4xi8> -> tensor<2x4xi32>
  func.return
}
