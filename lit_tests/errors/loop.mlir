// The verifiers of the loop and llx dialects.
// RUN: mlc-opt %s --split-input-file --verify-diagnostics | filecheck %s

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: loop.reduce: unknown combiner 'set'
  loop.reduce set %i = 0 to 4 {}
  func.return
}

// -----

func.func private @f(%a: f32) {
  // CHECK: [[# @LINE + 1]]:3: error: loop.reduce: argmax gives a value and a position
  %r = loop.reduce argmax %i = 0 to 4 -> f32 {
    ctl.yield %a : f32
  }
  func.return
}

// -----

func.func private @f(%a: f32) {
  // CHECK: [[# @LINE + 1]]:3: error: loop.parallel: the region yields (f32), expected ()
  loop.parallel %i = 0 to 4 {
    ctl.yield %a : f32
  }
  func.return
}

// -----

func.func private @f(%x: !loop.buffer<f32>) {
  // CHECK: [[# @LINE + 1]]:3: error: loop.load: i32 does not match the elements of !loop.buffer<f32>
  %y = loop.load %x[0] : !loop.buffer<f32> -> i32
  func.return
}

// -----

func.func private @f(%x: !loop.buffer<f32>, %on: vector<8xi1>) {
  // CHECK: [[# @LINE + 1]]:3: error: loop.masked_load: the mask must have one i1 for each lane of vector<4xf32>
  %y = loop.masked_load %x[0] if %on : !loop.buffer<f32>, vector<8xi1> -> vector<4xf32>
  func.return
}

// -----

func.func private @f(%x: !loop.buffer<f32>, %at: vector<4xf32>, %on: vector<4xi1>) {
  // CHECK: [[# @LINE + 1]]:3: error: loop.gather: expected one integer offset for each lane of vector<4xf32>
  %y = loop.gather %x[0] + %at if %on : !loop.buffer<f32>, vector<4xf32>, vector<4xi1> -> vector<4xf32>
  func.return
}

// -----

func.func private @f(%x: !loop.buffer<i64>, %one: i64) {
  // CHECK: [[# @LINE + 1]]:3: error: loop.atomic: unknown kind 'sub': choose from add, xchg, load
  %y = loop.atomic sub %x[0], %one : !loop.buffer<i64>
  func.return
}

// -----

func.func private @f(%x: !loop.buffer<f32>, %y: !loop.buffer<i8>) {
  // CHECK: [[# @LINE + 1]]:3: error: loop.copy: the buffers must have the same type
  loop.copy %x to %y count [1] : !loop.buffer<f32>, !loop.buffer<i8>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: loop.constant: the value does not match the elements of !loop.buffer<f32>
  %y = "loop.constant"() <{value = #ten.data<dense<1> : tensor<2xi64>>}> : () -> !loop.buffer<f32>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: loop.scratch: index is not an element type
  %y = loop.scratch [4] : !loop.buffer<index>
  func.return
}

// -----

llvm.func @f(%a: vector<4xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: llx.cmp: unknown 'slt': choose from false, oeq
  %y = llx.cmp slt %a, %a : vector<4xf32>, vector<4xf32> -> vector<4xi1>
  llvm.return
}

// -----

llvm.func @f(%a: i32) {
  // CHECK: [[# @LINE + 1]]:3: error: llx.cast: unknown 'widen': choose from trunc
  %y = llx.cast widen %a : i32 -> i64
  llvm.return
}

// -----

llvm.func @f() {
  // CHECK: [[# @LINE + 1]]:3: error: llx.intrinsic: unknown 'trap': choose from
  llx.intrinsic "trap"() : () -> ()
  llvm.return
}

// -----

llvm.func @f(%p: !llvm.ptr, %a: i64) {
  // CHECK: [[# @LINE + 1]]:3: error: llx.fail: a message can show at most 6 values
  llx.fail shape "no" in %p(%a, %a, %a, %a, %a, %a, %a)
  llvm.return
}

// -----

llvm.func @f(%p: !llvm.ptr, %a: i64) {
  // CHECK: [[# @LINE + 1]]:3: error: llx.atomic: unknown 'sub': choose from add, xchg, load
  %y = llx.atomic sub %p, %a
  llvm.return
}
