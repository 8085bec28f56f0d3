// RUN: mlc-opt %s -p raise-loops,fuse,outline,bufferize | filecheck %s

// CHECK-LABEL: @each_iteration_has_its_own_element
// CHECK: loop.parallel
func.func @each_iteration_has_its_own_element(%x: tensor<100xf32>) -> tensor<100xf32> {
  %doubled = ctl.for %i = 0 to 100 carry(%a = %x : tensor<100xf32>) {
    %element = ten.extract %a[%i] : tensor<100xf32> -> f32
    %twice = arith.addf %element, %element : f32
    %b = ten.insert %twice into %a[%i] : f32, tensor<100xf32> -> tensor<100xf32>
    ctl.yield %b : tensor<100xf32>
  }
  func.return %doubled : tensor<100xf32>
}

// CHECK-LABEL: @each_iteration_reads_what_the_last_one_wrote
// CHECK-NOT: loop.parallel
// CHECK: ctl.for
func.func @each_iteration_reads_what_the_last_one_wrote(%x: tensor<100xf32>) -> tensor<100xf32> {
  %spread = ctl.for %i = 1 to 100 carry(%a = %x : tensor<100xf32>) {
    %element = ten.extract %a[%i - 1] : tensor<100xf32> -> f32
    %b = ten.insert %element into %a[%i] : f32, tensor<100xf32> -> tensor<100xf32>
    ctl.yield %b : tensor<100xf32>
  }
  func.return %spread : tensor<100xf32>
}
