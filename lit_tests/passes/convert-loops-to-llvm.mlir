// RUN: mlc-opt %s -p convert-loops-to-llvm | filecheck %s
// RUN: mlc-opt %s -p convert-loops-to-llvm | filecheck %s --check-prefix=GONE

// GONE-NOT: {{(ctl|loop)\.}}

// CHECK-LABEL: llvm.func @count_flags(%{{.*}}: !llvm.ptr, %flags: !llvm.ptr, %out: !llvm.ptr, %n: i64) -> i32
// CHECK: llvm.br ^[[HEADER:bb[0-9]+]](%{{.*}}, %{{.*}} : i64, i32)
// CHECK: ^[[HEADER]](%i: i64, %sum: i32):
// CHECK: arith.cmpi slt, %i, %n
// CHECK: llx.fail bounds "{0} is too far"
// CHECK-NEXT: llvm.return
// CHECK: %[[BYTE:.*]] = llvm.load {{.*}} -> i8
// CHECK-NEXT: arith.cmpi ne, %[[BYTE]]
// CHECK: llvm.br ^[[HEADER]]
// CHECK: llvm.store %sum, %out
func.func private @count_flags(%flags: !loop.buffer<i1>, %out: !loop.buffer<i32>, %n: index) {
  %zero = arith.constant 0 : i32
  %count = ctl.for %i = 0 to %n carry(%sum = %zero : i32) {
    ctl.check %i in [0, 99] bounds "{0} is too far"
    %flag = loop.load %flags[%i] : !loop.buffer<i1> -> i1
    %one = arith.extui %flag : i1 to i32
    %next = arith.addi %sum, %one : i32
    ctl.yield %next : i32
  }
  loop.store %count, %out[0] : i32, !loop.buffer<i32>
  func.return
}
