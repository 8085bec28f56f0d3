// RUN: mlc-opt %s -p privatize-arrays | filecheck %s

// CHECK-LABEL: @each_iteration_fills_the_scratch
// CHECK: ctl.for %{{.*}} = 0 to 100 carry(%{{[a-z]*}} = %x : tensor<100xf32>) {
// CHECK-NEXT: ten.empty [20]
func.func @each_iteration_fills_the_scratch(%x: tensor<100xf32>, %scratch: tensor<20xf32>) -> tensor<100xf32> {
  %result, %left = ctl.for %i = 0 to 100 carry(%a = %x : tensor<100xf32>, %w = %scratch : tensor<20xf32>) {
    %element = ten.extract %a[%i] : tensor<100xf32> -> f32
    %filled = ctl.for %j = 0 to 20 carry(%v = %w : tensor<20xf32>) {
      %next = ten.insert %element into %v[%j] : f32, tensor<20xf32> -> tensor<20xf32>
      ctl.yield %next : tensor<20xf32>
    }
    %picked = ten.extract %filled[%i mod 20] : tensor<20xf32> -> f32
    %b = ten.insert %picked into %a[%i] : f32, tensor<100xf32> -> tensor<100xf32>
    ctl.yield %b, %filled : tensor<100xf32>, tensor<20xf32>
  }
  func.return %result : tensor<100xf32>
}
