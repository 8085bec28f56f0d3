// RUN: mlc-opt %s -p expand-math | filecheck %s

// One function serves every use of a width, and an odd width is padded to it.
// CHECK-LABEL: @uses
// CHECK: loop.call @[[EXP:exp_8xfloat32_0]](%x)
// CHECK: math.sqrt
// CHECK: llx.shuffle %odd
// CHECK-NEXT: loop.call @[[EXP]]
// CHECK-NEXT: llx.shuffle {{.*}} -> vector<5xf32>
// CHECK: func.func private @[[EXP]]
// CHECK: math.fma
// CHECK-NOT: func.func
func.func private @uses(%x: vector<8xf32>, %odd: vector<5xf32>) {
  %a = math.exp %x : vector<8xf32>
  %b = math.sqrt %a : vector<8xf32>
  %c = math.exp %odd : vector<5xf32>
  func.return
}
