// RUN: mlc-opt %s -p window-carries,simplify,cse,dce | filecheck %s

// CHECK-LABEL: @a_pop_changes_only_numbers
// CHECK: ctl.for {{.*}} carry({{[^<]*}}) {
// CHECK-NOT: ten.slice
// CHECK: ctl.yield
// CHECK: ten.slice %x
func.func @a_pop_changes_only_numbers(%x: tensor<?xf32>) -> tensor<?xf32> {
  %rest = ctl.for %i = 0 to 100 carry(%a = %x : tensor<?xf32>) {
    %n = ten.dim %a axis 0 : tensor<?xf32>
    %shorter = ten.slice %a from [0] size [max(%n - 1, 0)] step [1] : tensor<?xf32> -> tensor<?xf32>
    ctl.yield %shorter : tensor<?xf32>
  }
  func.return %rest : tensor<?xf32>
}

// CHECK-LABEL: @an_append_writes_into_spare_room
// CHECK: ctl.for
// CHECK: ctl.if
// CHECK: ten.empty
// CHECK: else
// CHECK: ten.update_slice %{{.*}}, %row
// CHECK-NOT: ten.concat
// CHECK: func.return
func.func @an_append_writes_into_spare_room(%x: tensor<?xf32>, %row: tensor<2xf32>) -> tensor<?xf32> {
  %all = ctl.for %i = 0 to 100 carry(%a = %x : tensor<?xf32>) {
    %longer = ten.concat %a, %row axis 0 : tensor<?xf32>, tensor<2xf32> -> tensor<?xf32>
    ctl.yield %longer : tensor<?xf32>
  }
  func.return %all : tensor<?xf32>
}
