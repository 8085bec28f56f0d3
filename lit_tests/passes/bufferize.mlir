// RUN: mlc-opt %s --split-input-file -p fuse,outline,bufferize | filecheck %s

// The input is copied once, before the loop, and then updated in place.
// CHECK-LABEL: @in_place
// CHECK: loop.copy %x to
// CHECK-NEXT: ctl.for %i = 0 to 9 {
// CHECK-NEXT: loop.data %slot
// CHECK-NEXT: loop.data %slot
// CHECK-NEXT: loop.call @kernel0
// CHECK-NEXT: }
// CHECK: func.return %slot
// CHECK: ten.view
// CHECK: ten.write {{.*}} to %out
func.func @in_place(%x: tensor<64xf32>) -> tensor<64xf32> {
  %r = ctl.for %i = 0 to 9 carry(%v = %x : tensor<64xf32>) {
    %next = ten.exp %v : tensor<64xf32>
    ctl.yield %next : tensor<64xf32>
  }
  func.return %r : tensor<64xf32>
}

// -----

// CHECK-LABEL: @read_elsewhere
// CHECK: ctl.for
// CHECK: loop.reserve %[[SPARE:slot_1]][64]
// CHECK-NEXT: loop.call
// CHECK-NEXT: loop.swap %slot, %[[SPARE]]
func.func @read_elsewhere(%x: tensor<64xf32>) -> tensor<64xf32> {
  %r = ctl.for %i = 0 to 9 carry(%v = %x : tensor<64xf32>) {
    %next = ten.slice %v from [63] size [64] step [-1] : tensor<64xf32> -> tensor<64xf32>
    ctl.yield %next : tensor<64xf32>
  }
  func.return %r : tensor<64xf32>
}

// -----

// CHECK-LABEL: @carries_trade_places
// CHECK: ctl.for
// CHECK-NOT: loop.copy
// CHECK: loop.swap
// CHECK-NEXT: }
func.func @carries_trade_places(%x: tensor<64xf32>, %y: tensor<64xf32>) -> (tensor<64xf32>, tensor<64xf32>) {
  %r:2 = ctl.for %i = 0 to 9 carry(%a = %x : tensor<64xf32>, %b = %y : tensor<64xf32>) {
    ctl.yield %b, %a : tensor<64xf32>, tensor<64xf32>
  }
  func.return %r#0, %r#1 : tensor<64xf32>, tensor<64xf32>
}

// -----

// CHECK-LABEL: @growing
// CHECK: ctl.for %i = 0 to 9 carry(%[[N:.*]] = %{{.*}} : index) {
// CHECK: loop.reserve %{{.*}}[%[[N]] * 2]
// CHECK: loop.swap
func.func @growing(%x: tensor<?xf32>) -> tensor<?xf32> {
  %r = ctl.for %i = 0 to 9 carry(%v = %x : tensor<?xf32>) {
    %next = ten.concat %v, %v axis 0 : tensor<?xf32>, tensor<?xf32> -> tensor<?xf32>
    ctl.yield %next : tensor<?xf32>
  }
  func.return %r : tensor<?xf32>
}

// -----

// CHECK-LABEL: @update_inside_a_branch
// CHECK: ctl.if
// CHECK-NOT: loop.copy
// CHECK: func.return
// CHECK: ten.write {{.*}} in_place
func.func @update_inside_a_branch(%x: tensor<64xf32>, %one: tensor<1xf32>, %flag: tensor<i1>) -> tensor<64xf32> {
  %e = ten.exp %x : tensor<64xf32>
  %go = ten.extract %flag[] : tensor<i1> -> i1
  %r = ctl.if %go -> tensor<64xf32> {
    %u = ten.update_slice %e, %one from [5] step [1] : tensor<64xf32>, tensor<1xf32> -> tensor<64xf32>
    ctl.yield %u : tensor<64xf32>
  } else {
    ctl.yield %e : tensor<64xf32>
  }
  func.return %r : tensor<64xf32>
}

// -----

// CHECK-LABEL: @results_share_nothing
// CHECK-COUNT-2: loop.copy
// CHECK: func.return %slot, %slot_1
func.func @results_share_nothing(%x: tensor<64xf32>) -> (tensor<64xf32>, tensor<8x8xf32>) {
  %square = ten.reshape %x to [8, 8] : tensor<64xf32> -> tensor<8x8xf32>
  func.return %x, %square : tensor<64xf32>, tensor<8x8xf32>
}

// -----

// A chain of updates stays in one buffer, through a loop and a branch. Only the borrowed input is copied.
// CHECK-LABEL: @a_chain_of_stores
// CHECK: loop.copy %x to %[[OWN:[0-9a-z_]+]]
// CHECK-NOT: loop.swap
// CHECK: loop.store %v, %[[OWN]][%i]
// CHECK-NOT: loop.swap
// CHECK: func.return
func.func @a_chain_of_stores(%x: tensor<64xi1>) -> tensor<64xi1> {
  %r = ctl.for %i = 1 to 64 carry(%a = %x : tensor<64xi1>) {
    %v = ten.extract %a[%i - 1] : tensor<64xi1> -> i1
    %next = ctl.if %v -> tensor<64xi1> {
      %b = ten.insert %v into %a[%i] : i1, tensor<64xi1> -> tensor<64xi1>
      ctl.yield %b : tensor<64xi1>
    } else {
      ctl.yield %a : tensor<64xi1>
    }
    ctl.yield %next : tensor<64xi1>
  }
  func.return %r : tensor<64xi1>
}
