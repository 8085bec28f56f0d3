// The ops of llx print as they are written, and survive the generic form.
// RUN: mlc-opt %s | filecheck %s
// RUN: mlc-opt %s --print-op-generic --print-debuginfo | mlc-opt | filecheck %s

// CHECK-LABEL: llvm.func @vectors(
llvm.func @vectors(%a: vector<4xf32>, %s: f32, %i: i32) {
  // CHECK: llx.tick 3
  llx.tick 3
  // CHECK: %b = llx.splat %s : f32 -> vector<4xf32>
  %b = llx.splat %s : f32 -> vector<4xf32>
  // CHECK: %less = llx.cmp olt %a, %b : vector<4xf32>, vector<4xf32> -> vector<4xi1>
  %less = llx.cmp olt %a, %b : vector<4xf32>, vector<4xf32> -> vector<4xi1>
  // CHECK: %least = llx.select %less, %a, %b : vector<4xi1>, vector<4xf32>, vector<4xf32> -> vector<4xf32>
  %least = llx.select %less, %a, %b : vector<4xi1>, vector<4xf32>, vector<4xf32> -> vector<4xf32>
  // CHECK: %firsts = llx.shuffle %a, %b lanes [0, 4] : vector<4xf32>, vector<4xf32> -> vector<2xf32>
  %firsts = llx.shuffle %a, %b lanes [0, 4] : vector<4xf32>, vector<4xf32> -> vector<2xf32>
  // CHECK: %one = llx.lane %least[%i] : vector<4xf32>, i32 -> f32
  %one = llx.lane %least[%i] : vector<4xf32>, i32 -> f32
  // CHECK: %lanes = llx.step : vector<4xi32>
  %lanes = llx.step : vector<4xi32>
  // CHECK: %wide = llx.cast sext %lanes : vector<4xi32> -> vector<4xi64>
  %wide = llx.cast sext %lanes : vector<4xi32> -> vector<4xi64>
  // CHECK: %whole = llx.intrinsic "fptosi.sat"(%s) : (f32) -> i32
  %whole = llx.intrinsic "fptosi.sat"(%s) : (f32) -> i32
  llvm.return
}

// CHECK-LABEL: llvm.func @addresses(
llvm.func @addresses(%p: !llvm.ptr, %i: i64) {
  // CHECK: %q = llx.offset %p[%i] of i64 : i64 -> !llvm.ptr
  %q = llx.offset %p[%i] of i64 : i64 -> !llvm.ptr
  // CHECK: %old = llx.atomic xchg %q, %i
  %old = llx.atomic xchg %q, %i
  // CHECK: %status = llx.call %old(%p) : (!llvm.ptr) -> i32
  %status = llx.call %old(%p) : (!llvm.ptr) -> i32
  // CHECK: llx.fail bounds "index {0}" in %p(%i)
  llx.fail bounds "index {0}" in %p(%i)
  llvm.return
}
