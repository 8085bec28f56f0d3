// RUN: mlc-opt %s -p prefetch-rows | filecheck %s

// The pass that computes most fetches the next row of the input, and this row of the result.
// CHECK: ctl.for
// CHECK-NOT: loop.prefetch
// CHECK: math.exp
// CHECK-DAG: loop.prefetch %x[{{.*}} + 1024]
// CHECK-DAG: loop.prefetch %y[%i * 1024 + %j_1 * 16]
// CHECK: ctl.for
// CHECK-NOT: loop.prefetch
func.func private @passes(%x: !loop.buffer<f32>, %y: !loop.buffer<f32>) {
  loop.parallel %i = 0 to 100 {
    %row = loop.scratch [1024] : !loop.buffer<f32>
    ctl.for %j = 0 to 64 {
      %v = loop.load %x[%i * 1024 + %j * 16] : !loop.buffer<f32> -> vector<16xf32>
      loop.store %v, %row[%j * 16] : vector<16xf32>, !loop.buffer<f32>
    }
    ctl.for %j = 0 to 64 {
      %v = loop.load %row[%j * 16] : !loop.buffer<f32> -> vector<16xf32>
      %e = math.exp %v : vector<16xf32>
      loop.store %e, %row[%j * 16] : vector<16xf32>, !loop.buffer<f32>
    }
    ctl.for %j = 0 to 64 {
      %v = loop.load %row[%j * 16] : !loop.buffer<f32> -> vector<16xf32>
      loop.store %v, %y[%i * 1024 + %j * 16] : vector<16xf32>, !loop.buffer<f32>
    }
  }
  func.return
}
