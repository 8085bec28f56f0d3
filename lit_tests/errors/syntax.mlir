// Text that cannot be read as IR.
// RUN: mlc-opt %s --split-input-file --parsing-diagnostics | filecheck %s

func.func private @f(%x: tensor<2xf32>) {
  // CHECK: [[# @LINE + 1]]:8: error: unknown op 'ten.mult'
  %y = ten.mult %x, %x : tensor<2xf32>
  // CHECK-NEXT: Did you mean ten.mul?
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:4: error: unknown op 'other.op'
  "other.op"() : () -> ()
  func.return
}

// -----

// CHECK: [[# @LINE + 1]]:1: error: expected an op
)

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: expected an op or '}'
  = 3
  func.return
}

// -----

func.func private @f(%x: tensor<2xf32>) {
  // CHECK: [[# @LINE + 1]]:16: error: unexpected character '‘' (U+2018)
  %y = ten.neg ‘x : tensor<2xf32>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:17: error: unexpected character '²' (U+00B2)
  %y = ten.size ²
  func.return
}

// -----

func.func private @f(%n: index) {
  // CHECK: [[# @LINE + 1]]:27: error: this string is not closed
  ctl.check %n == 0 shape "a message that is rather long and has no end to it at all
  func.return
}

// -----

func.func private @f(%n: index) {
  // CHECK: [[# @LINE + 1]]:27: error: this string is not UTF-8
  ctl.check %n == 0 shape "\FF"
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: %x is not defined here
  %y = ten.neg %x : tensor<2xf32>
  func.return
}

// -----

func.func private @f(%n: index) {
  // CHECK: [[# @LINE + 1]]:3: error: %n-1 is not defined here
  %y = ten.size %n-1
  // CHECK-NEXT: A name can contain '-', so a subtraction needs spaces.
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:6: error: unexpected character 'ö' (U+00F6)
  %größe = ten.size 1
  func.return
}

// -----

func.func private @f(%n: index) {
  // CHECK: [[# @LINE + 1]]:17: error: this index expression does not fit in 64 bits
  %y = ten.size %n floordiv 4294967296 floordiv 4294967296
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:33: error: write an infinity or a NaN as its bits
  %c = ten.constant dense<[0.0, -inf]> : tensor<2xf32>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:23: error: only ten.constant and loop.constant take a dense_resource
  %c = arith.constant dense_resource<table> : vector<2xf32>
  func.return
}

// -----

// CHECK: [[# @LINE + 1]]:30: error: the resource section must start on a line of its own
func.func private @f() -> () {-# #-}

// -----

func.func private @f(%p: i1) {
  ctl.if %p {
    %inner = ten.size 1
  }
  // CHECK: [[# @LINE + 1]]:3: error: %inner is not defined here
  %outer = ten.size %inner
  func.return
}

// -----

func.func private @f(%n: index) {
  %m = ten.size %n
  // CHECK: [[# @LINE + 1]]:3: error: SSA value %m is already defined
  %m = ten.size %n
  func.return
}

// -----

func.func private @f(%x: tensor<2xf32>) {
  // CHECK: [[# @LINE + 1]]:16: error: operand is used with type tensor<3xf32>, but has been previously used or defined with type tensor<2xf32>
  %y = ten.neg %x : tensor<3xf32>
  func.return
}

// -----

func.func private @f(%x: tensor<2xf32>) {
  // CHECK: [[# @LINE + 1]]:3: error: operation has 1 results, but was given 2 to bind
  %y, %z = ten.neg %x : tensor<2xf32>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:27: error: the parameters of this type or attribute are missing or wrong
  %y = loop.scratch [4] : !loop.buffer<f32, f32>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:38: error: 'loop.bufer' is not registered
  %y = loop.scratch [4] : !loop.bufer<f32>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:32: error: expected 'x' in shape delimiter
  %y = ten.empty [2] : tensor<2f32>
  func.return
}

// -----

func.func private @f(%x: f32) {
  // CHECK: [[# @LINE + 1]]:21: error: expected a tensor type, found f32
  %y = ten.neg %x : f32
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:27: error: an integer type has at most 128 bits
  %y = arith.constant 0 : i99999999999
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: integer value 300 is out of range
  %y = arith.constant 300 : i8
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:34: error: an attribute of type tensor<100000000000xi8> is too large: use ten.constant
  %y = arith.constant dense<0> : tensor<100000000000xi8>
  func.return
}

// -----

func.func private @f(%x: tensor<2xf32>) {
  // CHECK: [[# @LINE + 1]]:24: error: this integer does not fit in 64 bits
  %y = ten.dim %x axis 9223372036854775808 : tensor<2xf32>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:17: error: this index expression does not fit in 64 bits
  %y = ten.size 4294967296 * 4294967296
  func.return
}

// -----

func.func private @f(%n: index) {
  // CHECK: [[# @LINE + 1]]:29: error: the divisor of floordiv must be positive
  %y = ten.size %n floordiv 0
  func.return
}

// -----

func.func private @f(%n: index) {
  // CHECK: [[# @LINE + 1]]:17: error: min does not take 1 arguments
  %y = ten.size min(%n)
  func.return
}

// -----

func.func private @f(%n: index) {
  // CHECK: [[# @LINE + 1]]:22: error: expected an integer or an index value
  %y = ten.size %n + x
  func.return
}

// -----

func.func private @f(%n: index) {
  // CHECK: [[# @LINE + 1]]:17: error: this index expression is too long
  %y = ten.size (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1) * (%n + 1)
  func.return
}

// -----

func.func private @f(%n: index) {
  // CHECK: [[# @LINE + 1]]:45: error: expected a symbol such as s0
  %y = "ten.size"(%n) <{exprs = #ten.exprs<[n]>}> : (index) -> index
  func.return
}

// -----

func.func private @f(%n: index) {
  // CHECK: [[# @LINE + 1]]:16: error: expected '=' in '==', or 'in [low, high]'
  ctl.check %n < 3 shape "no"
  func.return
}

// -----

func.func private @f(%p: i1) {
  %r = ctl.while carry(%a = %p : i1) {
    ctl.condition %a
  // CHECK: [[# @LINE + 1]]:7: error: the body needs a name for each of the 1 carries
  } do() {
    ctl.yield %p : i1
  }
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:21: error: a constant needs a tensor type with static sizes, not tensor<?xf32>
  %c = ten.constant dense<1.0> : tensor<?xf32>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:21: error: tensor<4294967296x4294967296xf32> is too large
  %c = ten.constant dense<1.0> : tensor<4294967296x4294967296xf32>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: f80 is not an element type
  %c = ten.constant dense<1.0> : tensor<f80>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:21: error: too many levels of brackets in a constant of type tensor<1xi8>
  %c = ten.constant dense<[[1]]> : tensor<1xi8>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:21: error: expected a list of 3 items in a constant of type tensor<3xi8>
  %c = ten.constant dense<[1, 2]> : tensor<3xi8>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:21: error: no elements in a constant of type tensor<3xi8>
  %c = ten.constant dense<> : tensor<3xi8>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:21: error: 128 is not an integer from -128 to 127
  %c = ten.constant dense<128> : tensor<i8>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:21: error: 1.5 is not an integer from 0 to 255
  %c = ten.constant dense<1.5> : tensor<ui8>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:21: error: 70000.0 is out of range in a constant of type tensor<f16>
  %c = ten.constant dense<70000.0> : tensor<f16>
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:21: error: resource table has 2 bytes, not 3
  %c = ten.constant dense_resource<table> : tensor<3xi8>
  func.return
}
{-# dialect_resources: { builtin: { table: "0x400000000102" } } #-}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:21: error: resource sha_00 is damaged: its bytes do not match its hash
  %c = ten.constant dense_resource<sha_00> : tensor<2xi8>
  func.return
}
{-# dialect_resources: { builtin: { sha_00: "0x400000000102" } } #-}

// -----

// CHECK: [[# @LINE + 1]]:1: error: the resource section is malformed or cut short
{-# dialect_resources: { builtin: { table: "0x4000000001

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:14: error: the text ends too soon
  func.return

// -----

func.func private @f(%row: tensor<3xf32>) {
  // CHECK: [[# @LINE + 1]]:24: error: expected 'rows'
  %y = ten.map %i to 2 -> tensor<2x3xf32> {
    ctl.yield %row : tensor<3xf32>
  }
  func.return
}

// -----

func.func private @f(%x: tensor<9xf32>) {
  // CHECK: [[# @LINE + 1]]:41: error: expected 'first'
  %y = ten.argsort descending %x axis 0 [3] : tensor<9xf32> -> tensor<3xi64>
  func.return
}

// -----

func.func private @f() {
  // CHECK: ctl.for uses a value that only its own region defines
  ctl.for %i = 0 to %i {}
  func.return
}
