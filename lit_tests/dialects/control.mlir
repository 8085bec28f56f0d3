// The ops of ctl print as they are written, and survive the generic form.
// RUN: mlc-opt %s | filecheck %s
// RUN: mlc-opt %s --print-op-generic --print-debuginfo | mlc-opt | filecheck %s

// CHECK-LABEL: func.func private @branches(
func.func private @branches(%p: i1, %i: index, %a: tensor<2xf32>, %b: f32) {
  // CHECK: %r, %s = ctl.if %p -> tensor<2xf32>, f32 {
  %r, %s = ctl.if %p -> tensor<2xf32>, f32 {
    // CHECK: ctl.yield %a, %b : tensor<2xf32>, f32
    ctl.yield %a, %b : tensor<2xf32>, f32
  // CHECK: } else {
  } else {
    // CHECK: %negated = ten.neg %a : tensor<2xf32>
    %negated = ten.neg %a : tensor<2xf32>
    // CHECK: ctl.yield %negated, %b : tensor<2xf32>, f32
    ctl.yield %negated, %b : tensor<2xf32>, f32
  }
  // CHECK: ctl.if %p {
  ctl.if %p {
    // CHECK: ctl.send %i
    ctl.send %i
    // CHECK: ctl.check %i == 0 domain "only when the branch is taken"
    ctl.check %i == 0 domain "only when the branch is taken"
  }
  // CHECK: %t = ctl.switch %i -> f32 case {
  %t = ctl.switch %i -> f32 case {
    // CHECK: ctl.yield %b : f32
    ctl.yield %b : f32
  // CHECK: } case {
  } case {
    // CHECK: ctl.yield %s : f32
    ctl.yield %s : f32
  }
  func.return
}

// CHECK-LABEL: func.func private @loops(
func.func private @loops(%n: index, %x: tensor<?xf32>, %p: i1) {
  // CHECK: %r, %count = ctl.for %i = 1 to %n + 1 step 2 carry(%a = %x : tensor<?xf32>, %k = %n : index) {
  %r, %count = ctl.for %i = 1 to %n + 1 step 2 carry(%a = %x : tensor<?xf32>, %k = %n : index) {
    // CHECK: ctl.for %j = 0 to %i {
    ctl.for %j = 0 to %i {
      // CHECK: ctl.check %j in [0, %n - 1] bounds "index {0} of {1}" [%n]
      ctl.check %j in [0, %n - 1] bounds "index {0} of {1}" [%n]
    }
    // CHECK: ctl.yield %a, %i : tensor<?xf32>, index
    ctl.yield %a, %i : tensor<?xf32>, index
  }
  // CHECK: %last, %done = ctl.while carry(%v = %x : tensor<?xf32>, %more = %p : i1) {
  %last, %done = ctl.while carry(%v = %x : tensor<?xf32>, %more = %p : i1) {
    // CHECK: ctl.condition %more
    ctl.condition %more
  // CHECK: } do(%w, %again) {
  } do(%w, %again) {
    // CHECK: %longer = ten.concat %w, %x axis 0 : tensor<?xf32>, tensor<?xf32> -> tensor<?xf32>
    %longer = ten.concat %w, %x axis 0 : tensor<?xf32>, tensor<?xf32> -> tensor<?xf32>
    // CHECK: ctl.yield %longer, %again : tensor<?xf32>, i1
    ctl.yield %longer, %again : tensor<?xf32>, i1
  }
  func.return
}

// An op whose syntax has no place for attributes is printed in the generic form when it has some.
// CHECK-LABEL: func.func private @attributes(
func.func private @attributes(%n: index) {
  // CHECK: ctl.for %{{.*}} = 0 to %n {
  // CHECK-NEXT: } {mlc.prange}
  ctl.for %j = 0 to %n {
  } {mlc.prange}
  // CHECK: "loop.parallel"(%n) <{exprs = #ten.exprs<[0, s0]>}> ({
  "loop.parallel"(%n) <{exprs = #ten.exprs<[0, s0]>}> ({
  ^bb0(%i: index):
    // CHECK: ctl.check %i == 0 shape "größe \22{0}\22\0A"
    ctl.check %i == 0 shape "größe \22{0}\22\0A"
    ctl.yield
  // CHECK: }) {note = #ten.word<kept>} : (index) -> ()
  }) {note = #ten.word<kept>} : (index) -> ()
  func.return
}
