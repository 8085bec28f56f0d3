// Functions, their signatures, calls, types and the order of ops.
// RUN: mlc-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: [[# @LINE + 1]]:1: error: ten.size: only functions can stand at the top of a module
%n = ten.size 1

// -----

// CHECK: [[# @LINE + 1]]:1: error: builtin.module: must be one block, without arguments
"builtin.module"() ({
^bb0(%n: index):
}) : () -> ()

// -----

func.func private @f() -> ()
// CHECK: [[# @LINE + 1]]:1: error: func.func: @f is defined twice
func.func private @f() -> ()

// -----

// CHECK: [[# @LINE + 1]]:1: error: func.func: a public function needs a body
func.func @main() -> ()

// -----

// CHECK: [[# @LINE + 1]]:1: error: func.func: a function is public or private, not 'nested'
func.func nested @f() -> ()

// -----

// CHECK: [[# @LINE + 1]]:1: error: func.func: the body must be one block that ends with func.return
func.func @main() {
  %n = ten.size 1
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: llvm.func: every block must end with a terminator
llvm.func @f() {
  %n = arith.constant 1 : i64
}

// -----

llvm.func @f() {
  // CHECK: [[# @LINE + 1]]:3: error: ctl.yield: cannot end a function
  ctl.yield
}

// -----

func.func @main() {
  // CHECK: [[# @LINE + 1]]:3: error: func.return: must be the last op of its block
  func.return loc(unknown)
  %n = ten.size 1
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xi64> {
  // CHECK: [[# @LINE + 1]]:3: error: func.return: expected arguments to have the same types as the function output types
  func.return %x : tensor<2xf32>
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: func.func: the function has attributes for more or fewer values than it has
"func.func"() <{sym_name = "f", sym_visibility = "private", function_type = () -> (), arg_attrs = [{}]}> ({}) : () -> ()

// -----

// CHECK: [[# @LINE + 1]]:1: error: a program takes and returns tensors, but 'n' is index
func.func @main(%n: index) {
  %m = ten.size %n
  func.return
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: mlc.name must be a string, not 3 : i64
func.func @main(%x: tensor<2xf32> {mlc.name = 3}) {
  func.return
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: the name 'x' is used twice
func.func @main(%x: tensor<2xf32>, %y: tensor<2xf32> {mlc.name = "x"}) {
  func.return
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: mlc.shape must be a list of sizes and names, not "n"
func.func @main(%x: tensor<2xf32> {mlc.shape = "n"}) {
  func.return
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: mlc.shape = ["n"] does not fit tensor<2xf32>: give a name for each '?'
func.func @main(%x: tensor<2xf32> {mlc.shape = ["n"]}) {
  func.return
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: mlc.inputs must be a list of dictionaries, each with a type and an mlc.name
func.func @main() attributes {mlc.inputs = [1]} {
  func.return
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: func.func: si32 is not an element type
func.func @main(%x: tensor<2xsi32>) {
  func.return
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: func.func: tensor<*xf32> is not supported: use a tensor of known rank
func.func @main(%x: tensor<*xf32>) {
  func.return
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: func.func: tensor<281474976710657xi8> is too large
func.func @main(%x: tensor<281474976710657xi8>) {
  func.return
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: func.func: tensor<2xf32, "sparse"> has an encoding, which mlc does not support
func.func @main(%x: tensor<2xf32, "sparse">) {
  func.return
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: func.func: vector<2x2xf32> is not supported: a vector has from 1 to 256 lanes
func.func private @f(%x: vector<2x2xf32>) {
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: arith.constant: the value does not fit in 64 bits
  %n = arith.constant 99999999999999999999 : index
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: arith.constant: i7 is not supported
  %n = arith.constant 1 : i7
  func.return
}

// -----

func.func private @f(%x: tensor<2xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: llx.cast: does not work on tensors: use an op of the ten dialect
  %y = llx.cast fpext %x : tensor<2xf32> -> tensor<2xf64>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: func.call: '@g' could not be found in symbol table
  func.call @g() : () -> ()
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: func.func: cannot stand inside a function
  func.func private @inner() -> ()
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: ten.size: %b is used before its definition, or outside its region
  %a = ten.size %b
  %b = ten.size 1
  func.return
}

// -----

func.func private @f(%x: tensor<2xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.add: %y is used before its definition, or outside its region
  %y = ten.add %x, %y : tensor<2xf32>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: ten.size: %a is used before its definition
  %a = ten.size %a loc("model.py":70:1)
  func.return
}

// -----

func.func private @f(%x: f32) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.dim: operand 'input' at position 0 does not verify: f32
  %n = "ten.dim"(%x) <{axis = #ten.number<0>}> : (f32) -> index
  func.return
}

// -----

func.func private @f(%x: tensor<2xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: ten.dim: property 'axis' expected
  %n = "ten.dim"(%x) : (tensor<2xf32>) -> index
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: loop.call: there is no function @missing
  loop.call @missing() : () -> ()
  func.return
}

// -----

func.func private @f(%n: index) {
  // CHECK: [[# @LINE + 1]]:3: error: loop.call: the call does not match @f, which is (index) -> ()
  loop.call @f() : () -> ()
  func.return
}

// -----

func.func @main() {
  // CHECK: [[# @LINE + 1]]:3: error: loop.call: @main must be a private function with a body
  loop.call @main() : () -> ()
  func.return
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: @f calls itself, and recursion is not supported
func.func private @f() {
  loop.call @f() : () -> ()
  func.return
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: llvm.func: visibility and unnamed_addr are not supported
llvm.func hidden @f()
