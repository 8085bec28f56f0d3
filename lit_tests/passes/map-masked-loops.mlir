// RUN: mlc-opt %s -p map-masked-loops | filecheck %s

// CHECK-LABEL: @masked
// CHECK: ten.map %{{.*}} to 100
// CHECK: ctl.while carry(%{{.*}} : tensor<f32>)
// CHECK-NOT: ten.reduce
func.func @masked(%x: tensor<100xf32>, %limit: tensor<100xf32>) -> tensor<100xf32> {
  %r = ctl.while carry(%v = %x : tensor<100xf32>) {
    %large = ten.gt %v, %limit : tensor<100xf32>
    %any = ten.reduce or %large axes [0] : tensor<100xi1> -> tensor<i1>
    %go_on = ten.extract %any[] : tensor<i1> -> i1
    ctl.condition %go_on
  } do(%w) {
    %on = ten.gt %w, %limit : tensor<100xf32>
    %root = ten.sqrt %w : tensor<100xf32>
    %next = ten.where %on, %root, %w : tensor<100xi1>, tensor<100xf32>, tensor<100xf32> -> tensor<100xf32>
    ctl.yield %next : tensor<100xf32>
  }
  func.return %r : tensor<100xf32>
}

// CHECK-LABEL: @every_element_goes_on
// CHECK-NOT: ten.map
// CHECK: ten.reduce or
func.func @every_element_goes_on(%x: tensor<100xf32>, %limit: tensor<100xf32>) -> tensor<100xf32> {
  %r = ctl.while carry(%v = %x : tensor<100xf32>) {
    %large = ten.gt %v, %limit : tensor<100xf32>
    %any = ten.reduce or %large axes [0] : tensor<100xi1> -> tensor<i1>
    %go_on = ten.extract %any[] : tensor<i1> -> i1
    ctl.condition %go_on
  } do(%w) {
    %next = ten.sqrt %w : tensor<100xf32>
    ctl.yield %next : tensor<100xf32>
  }
  func.return %r : tensor<100xf32>
}
