// RUN: mlc-opt %s -p cse | filecheck %s

// CHECK-LABEL: @equal_ops
// CHECK-NEXT: %a = ten.exp %x
// CHECK-NEXT: ctl.for
// CHECK-NEXT: ten.add %sum, %a
func.func @equal_ops(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = ten.exp %x : tensor<4xf32>
  %r = ctl.for %i = 0 to 3 carry(%sum = %a : tensor<4xf32>) {
    %b = ten.exp %x : tensor<4xf32>
    %next = ten.add %sum, %b : tensor<4xf32>
    ctl.yield %next : tensor<4xf32>
  }
  func.return %r : tensor<4xf32>
}

// CHECK-LABEL: @result_types_and_signs_of_zero_count
// CHECK: func.return %narrow, %wide, %plus, %minus
func.func @result_types_and_signs_of_zero_count(%x: tensor<i64>) -> (tensor<i8>, tensor<i32>, tensor<f32>, tensor<f32>) {
  %narrow = ten.cast %x : tensor<i64> -> tensor<i8>
  %wide = ten.cast %x : tensor<i64> -> tensor<i32>
  %plus = ten.constant dense<0.0> : tensor<f32>
  %minus = ten.constant dense<-0.0> : tensor<f32>
  func.return %narrow, %wide, %plus, %minus : tensor<i8>, tensor<i32>, tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @not_across_branches
// CHECK: ten.neg
// CHECK: else
// CHECK-NEXT: ten.neg
func.func @not_across_branches(%x: tensor<f32>, %flag: tensor<i1>) -> tensor<f32> {
  %go = ten.extract %flag[] : tensor<i1> -> i1
  %r = ctl.if %go -> tensor<f32> {
    %a = ten.neg %x : tensor<f32>
    ctl.yield %a : tensor<f32>
  } else {
    %b = ten.neg %x : tensor<f32>
    ctl.yield %b : tensor<f32>
  }
  func.return %r : tensor<f32>
}
