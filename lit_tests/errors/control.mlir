// The verifiers of the ctl dialect.
// RUN: mlc-opt %s --split-input-file --verify-diagnostics | filecheck %s

func.func private @f(%p: i1, %a: f32) {
  // CHECK: [[# @LINE + 1]]:3: error: ctl.if: the region yields (), expected (f32)
  %r = ctl.if %p -> f32 {
    ctl.yield %a : f32
  }
  func.return
}

// -----

func.func private @f(%p: i1) {
  // CHECK: [[# @LINE + 1]]:3: error: ctl.if: the region must end with ctl.yield
  ctl.if %p {
    ctl.condition %p
  }
  func.return
}

// -----

func.func private @f(%p: i1) {
  ctl.if %p {
    // CHECK: [[# @LINE + 1]]:5: error: ctl.yield: must be the last op of its block
    ctl.yield
    ctl.yield
  }
  func.return
}

// -----

func.func private @f(%p: i1) {
  ctl.if %p {
    // CHECK: [[# @LINE + 1]]:5: error: func.return: 'func.return' expects parent op 'func.func'
    func.return
  }
  func.return
}

// -----

func.func private @f(%i: index) {
  // CHECK: [[# @LINE + 1]]:3: error: ctl.switch: expected at least one case
  ctl.switch %i
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: ctl.for: the step must be positive, not -1
  ctl.for %i = 0 to 4 step -1 {}
  func.return
}

// -----

func.func private @f(%x: tensor<2xf32>, %i: tensor<2xi64>) {
  // CHECK: [[# @LINE + 1]]:3: error: ctl.for: the region yields (tensor<2xi64>), expected (tensor<2xf32>)
  %r = ctl.for %k = 0 to 4 carry(%a = %x : tensor<2xf32>) {
    ctl.yield %i : tensor<2xi64>
  }
  func.return
}

// -----

func.func private @f(%a: f32) {
  // CHECK: [[# @LINE + 1]]:3: error: ctl.for: the results must have the types of the carries
  "ctl.for"(%a) <{exprs = #ten.exprs<[0, 1]>, step = #ten.number<1>}> ({
    ctl.yield
  }) : (f32) -> ()
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: ctl.for: the region takes (), expected (index)
  "ctl.for"() <{exprs = #ten.exprs<[0, 1]>, step = #ten.number<1>}> ({
    ctl.yield
  }) : () -> ()
  func.return
}

// -----

func.func private @f() {
  // CHECK: [[# @LINE + 1]]:3: error: ctl.while: the first region must end with ctl.condition
  ctl.while carry() {} do() {}
  func.return
}

// -----

func.func private @f(%p: i1) {
  // CHECK: [[# @LINE + 1]]:3: error: ctl.while: the results and the condition's arguments must have the types of the carries
  "ctl.while"(%p) ({
    ctl.condition %p
  }, {
    ctl.yield
  }) : (i1) -> ()
  func.return
}

// -----

func.func private @f(%n: index) {
  // CHECK: [[# @LINE + 1]]:3: error: ctl.check: unknown error 'oops': choose from shape, bounds, domain, range, memory
  ctl.check %n == 0 oops "no"
  func.return
}

// -----

func.func private @f(%n: index) {
  // CHECK: [[# @LINE + 1]]:3: error: ctl.check: expected 3 index expressions, found 2
  ctl.check %n in [0] shape "no"
  func.return
}

// -----

func.func private @f(%n: index) {
  // CHECK: [[# @LINE + 1]]:3: error: ctl.check: a message can show at most 6 values
  ctl.check %n == 0 shape "no" [1, 2, 3, 4, 5, 6]
  func.return
}
