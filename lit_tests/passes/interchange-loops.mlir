// RUN: mlc-opt %s -p interchange-loops | filecheck %s

// CHECK-LABEL: @rows_go_outside
// CHECK: ctl.for %[[ROW:.*]] = 0 to 30
// CHECK: ctl.for %[[COLUMN:.*]] = 1 to 40
// CHECK: ten.extract %{{.*}}[%[[ROW]], %[[COLUMN]] - 1]
func.func @rows_go_outside(%x: tensor<30x40xf32>) -> tensor<30x40xf32> {
  %result = ctl.for %j = 1 to 40 carry(%a = %x : tensor<30x40xf32>) {
    %column = ctl.for %i = 0 to 30 carry(%b = %a : tensor<30x40xf32>) {
      %left = ten.extract %b[%i, %j - 1] : tensor<30x40xf32> -> f32
      %c = ten.insert %left into %b[%i, %j] : f32, tensor<30x40xf32> -> tensor<30x40xf32>
      ctl.yield %c : tensor<30x40xf32>
    }
    ctl.yield %column : tensor<30x40xf32>
  }
  func.return %result : tensor<30x40xf32>
}

// CHECK-LABEL: @a_row_reads_the_next_one
// CHECK: ctl.for %{{.*}} = 1 to 40
// CHECK: ctl.for %{{.*}} = 0 to 29
func.func @a_row_reads_the_next_one(%x: tensor<30x40xf32>) -> tensor<30x40xf32> {
  %result = ctl.for %j = 1 to 40 carry(%a = %x : tensor<30x40xf32>) {
    %column = ctl.for %i = 0 to 29 carry(%b = %a : tensor<30x40xf32>) {
      %left = ten.extract %b[%i + 1, %j - 1] : tensor<30x40xf32> -> f32
      %c = ten.insert %left into %b[%i, %j] : f32, tensor<30x40xf32> -> tensor<30x40xf32>
      ctl.yield %c : tensor<30x40xf32>
    }
    ctl.yield %column : tensor<30x40xf32>
  }
  func.return %result : tensor<30x40xf32>
}
