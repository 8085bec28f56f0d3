// RUN: mlc-opt %s -p block-sums,block-sums | filecheck %s

// CHECK-LABEL: @long
// CHECK-NEXT: loop.reduce add %{{.*}} -> f64 {
// CHECK-NEXT: %[[PART:.*]] = loop.reduce add %{{.*}} = 0 to min({{.*}}, 2048) -> f32 {
// CHECK: arith.extf %[[PART]]
// CHECK: arith.truncf
func.func private @long(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>, %n: index) {
  %r = loop.reduce add %i = 0 to %n -> f32 {
    %v = loop.load %x[%i] : !loop.buffer<f32> -> f32
    ctl.yield %v : f32
  }
  loop.store %r, %y[0] : f32, !loop.buffer<f32>
  func.return
}

// CHECK-LABEL: @short
// CHECK-NOT: f64
// CHECK: func.return
func.func private @short(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>, %n: index) {
  %r = loop.reduce add %i = 0 to 1000 -> f32 {
    %v = loop.load %x[%i] : !loop.buffer<f32> -> f32
    ctl.yield %v : f32
  }
  loop.store %r, %y[0] : f32, !loop.buffer<f32>
  func.return
}

// CHECK-LABEL: @exact_anyway
// CHECK-NOT: f64
func.func private @exact_anyway(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>, %n: index) {
  %r = loop.reduce max %i = 0 to %n -> f32 {
    %v = loop.load %x[%i] : !loop.buffer<f32> -> f32
    ctl.yield %v : f32
  }
  loop.store %r, %y[0] : f32, !loop.buffer<f32>
  func.return
}
