// RUN: mlc-opt %s -p scalarize,dce | filecheck %s

// CHECK-LABEL: @counter
// CHECK: ctl.while carry(%{{.*}} : i32) {
// CHECK-NOT: ten.from_elements
// CHECK: arith.cmpi ult
// CHECK-NEXT: ctl.condition
// CHECK: do(%[[I:.*]]) {
// CHECK-NEXT: %[[NEXT:.*]] = arith.addi %[[I]]
// CHECK-NEXT: ctl.yield %[[NEXT]] : i32
// CHECK: ten.from_elements {{.*}} : (i32) -> tensor<ui32>
func.func @counter(%limit: tensor<ui32>) -> tensor<ui32> {
  %one = ten.constant dense<1> : tensor<ui32>
  %r = ctl.while carry(%i = %one : tensor<ui32>) {
    %below = ten.lt %i, %limit : tensor<ui32>
    %go = ten.extract %below[] : tensor<i1> -> i1
    ctl.condition %go
  } do(%j) {
    %next = ten.add %j, %one : tensor<ui32>
    ctl.yield %next : tensor<ui32>
  }
  func.return %r : tensor<ui32>
}

// CHECK-LABEL: @tiny_and_large_carries
// CHECK: ctl.for {{.*}} carry(%[[A:.*]] = %{{.*}} : f32, %[[B:.*]] = %{{.*}} : f32, %big = %y : tensor<100xf32>) {
// CHECK: ctl.yield %[[B]], %[[A]], %{{.*}} : f32, f32, tensor<100xf32>
func.func @tiny_and_large_carries(%x: tensor<2xf32>, %y: tensor<100xf32>) -> (tensor<2xf32>, tensor<100xf32>) {
  %r:2 = ctl.for %i = 0 to 7 carry(%pair = %x : tensor<2xf32>, %big = %y : tensor<100xf32>) {
    %swapped = ten.slice %pair from [1] size [2] step [-1] : tensor<2xf32> -> tensor<2xf32>
    %next = ten.neg %big : tensor<100xf32>
    ctl.yield %swapped, %next : tensor<2xf32>, tensor<100xf32>
  }
  func.return %r#0, %r#1 : tensor<2xf32>, tensor<100xf32>
}

// CHECK-LABEL: @a_counter_in_range_needs_no_check
// CHECK-NOT: ctl.check
// CHECK: ten.extract %table[%i]
func.func @a_counter_in_range_needs_no_check(%table: tensor<100xf32>, %zero: tensor<f32>) -> tensor<f32> {
  %r = ctl.for %i = 0 to 100 carry(%sum = %zero : tensor<f32>) {
    %at = ten.from_elements %i : (index) -> tensor<i64>
    %x = ten.gather %table[%at] axes [0] : tensor<100xf32>, tensor<i64> -> tensor<f32>
    %next = ten.add %sum, %x : tensor<f32>
    ctl.yield %next : tensor<f32>
  }
  func.return %r : tensor<f32>
}

// CHECK-LABEL: @cast_to_bool_means_not_zero
// CHECK: arith.cmpf une
func.func @cast_to_bool_means_not_zero(%x: tensor<f32>) -> tensor<i1> {
  %r = ten.cast %x : tensor<f32> -> tensor<i1>
  func.return %r : tensor<i1>
}

// CHECK-LABEL: @a_tiny_update_is_a_few_stores
// CHECK: %[[FIRST:.*]] = ten.insert %{{.*}} into %x[5]
// CHECK-NEXT: ten.insert %{{.*}} into %[[FIRST]][8]
// CHECK-NOT: ten.update_slice
func.func @a_tiny_update_is_a_few_stores(%x: tensor<100xf32>, %pair: tensor<2xf32>) -> tensor<100xf32> {
  %r = ten.update_slice %x, %pair from [5] step [3] : tensor<100xf32>, tensor<2xf32> -> tensor<100xf32>
  func.return %r : tensor<100xf32>
}
