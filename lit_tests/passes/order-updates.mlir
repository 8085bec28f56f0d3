// RUN: mlc-opt %s -p order-updates | filecheck %s

// CHECK-LABEL: @a_read_of_the_old_tensor_comes_first
// CHECK: ten.slice %a
// CHECK-NEXT: ten.update_slice %a
func.func @a_read_of_the_old_tensor_comes_first(%x: tensor<99xf32>, %v: tensor<1xf32>) -> tensor<1xf32> {
  %last, %old = ctl.for %i = 0 to 99 carry(%a = %x : tensor<99xf32>, %new = %v : tensor<1xf32>) {
    %b = ten.update_slice %a, %new from [%i] step [1] : tensor<99xf32>, tensor<1xf32> -> tensor<99xf32>
    %read = ten.slice %a from [98 - %i] size [1] step [1] : tensor<99xf32> -> tensor<1xf32>
    ctl.yield %b, %read : tensor<99xf32>, tensor<1xf32>
  }
  func.return %old : tensor<1xf32>
}

// CHECK-LABEL: @a_choice_is_made_among_the_elements
// CHECK: %[[CHOSEN:.*]] = ten.where {{.*}} -> tensor<1xf32>
// CHECK-NEXT: %[[B:.*]] = ten.update_slice %a, %[[CHOSEN]]
// CHECK-NEXT: ctl.yield %[[B]]
func.func @a_choice_is_made_among_the_elements(%x: tensor<99xf32>, %v: tensor<1xf32>, %p: tensor<i1>) -> tensor<99xf32> {
  %last = ctl.for %i = 0 to 99 carry(%a = %x : tensor<99xf32>) {
    %b = ten.update_slice %a, %v from [%i] step [1] : tensor<99xf32>, tensor<1xf32> -> tensor<99xf32>
    %all = ten.broadcast %p to [99] : tensor<i1> -> tensor<99xi1>
    %c = ten.where %all, %b, %a : tensor<99xi1>, tensor<99xf32>, tensor<99xf32> -> tensor<99xf32>
    ctl.yield %c : tensor<99xf32>
  }
  func.return %last : tensor<99xf32>
}
