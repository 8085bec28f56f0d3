// RUN: mlc-opt %s --split-input-file -p fuse,outline,bufferize,convert-tensor-to-loops | filecheck %s
// RUN: mlc-opt %s --split-input-file -p lower-to-loops | filecheck %s --check-prefix=GONE

// GONE-NOT: {{ ten\.}}

// A reduction stands in the outermost loop that knows its index.
// CHECK-LABEL: @centre_rows
// CHECK: loop.parallel %[[I:.*]] = 0 to 8 {
// CHECK-NEXT: %[[MAX:.*]] = loop.reduce max unsigned %[[K:.*]] = 0 to 64 -> i8 {
// CHECK-NEXT: loop.load %x[%[[I]] * 64 + %[[K]]]
// CHECK: loop.parallel %[[J:.*]] = 0 to 64 {
// CHECK-NEXT: %[[X:.*]] = loop.load %x[%[[I]] * 64 + %[[J]]]
// CHECK-NEXT: arith.subi %[[X]], %[[MAX]]
func.func @centre_rows(%x: tensor<8x64xui8>) -> tensor<8x64xui8> {
  %max = ten.reduce max %x axes [1] : tensor<8x64xui8> -> tensor<8xui8>
  %column = ten.reshape %max to [8, 1] : tensor<8xui8> -> tensor<8x1xui8>
  %maxes = ten.broadcast %column to [8, 64] : tensor<8x1xui8> -> tensor<8x64xui8>
  %r = ten.sub %x, %maxes : tensor<8x64xui8>
  func.return %r : tensor<8x64xui8>
}

// -----

// CHECK-LABEL: @lookup
// CHECK: %[[AT:.*]] = arith.index_cast
// CHECK-NEXT: ctl.check %[[AT]] in [-50, 49] bounds
// CHECK-NEXT: %[[WRAPPED:.*]] = loop.position [%[[AT]]] of [50]
// CHECK-NEXT: loop.load %table[%[[WRAPPED]]]
func.func @lookup(%table: tensor<50xf32>, %at: tensor<20xi32>) -> tensor<20xf32> {
  %r = ten.gather %table[%at] axes [0] : tensor<50xf32>, tensor<20xi32> -> tensor<20xf32>
  func.return %r : tensor<20xf32>
}

// -----

// A reshape of a buffer costs no division.
// CHECK-LABEL: @reshaped
// CHECK: loop.load %x[%{{[0-9]+}} * 10 + %{{[0-9]+}}]
func.func @reshaped(%x: tensor<4x3x5xf32>) -> tensor<6x10xf32> {
  %other = ten.reshape %x to [6, 10] : tensor<4x3x5xf32> -> tensor<6x10xf32>
  %r = ten.neg %other : tensor<6x10xf32>
  func.return %r : tensor<6x10xf32>
}

// -----

// Indices may repeat, so a scatter goes in order, after a copy.
// CHECK-LABEL: @histogram
// CHECK: loop.parallel %{{.*}} = 0 to 50
// CHECK: ctl.for %{{.*}} = 0 to 20
// CHECK: loop.load %out
// CHECK: arith.addf
func.func @histogram(%bins: tensor<50xf32>, %at: tensor<20xi32>, %w: tensor<20xf32>) -> tensor<50xf32> {
  %r = ten.scatter add %w into %bins[%at] axes [0] : tensor<20xf32>, tensor<50xf32>, tensor<20xi32> -> tensor<50xf32>
  func.return %r : tensor<50xf32>
}

// -----

// CHECK-LABEL: @product
// CHECK: loop.scratch
// CHECK: ctl.for %{{.*}} = 0 to 64 carry(
// CHECK-COUNT-12: math.fma
func.func @product(%a: tensor<96x64xf32>, %b: tensor<64x64xf32>) -> tensor<96x64xf32> {
  %r = ten.dot %a, %b : tensor<96x64xf32>, tensor<64x64xf32> -> tensor<96x64xf32>
  func.return %r : tensor<96x64xf32>
}
