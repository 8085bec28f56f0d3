// RUN: mlc-opt %s --split-input-file -p fuse,outline,bufferize,convert-tensor-to-loops,peel-borders,peel-borders | filecheck %s

// CHECK-LABEL: @shifted
// CHECK: loop.parallel %[[BULK:.*]] = 1 to 100 {
// CHECK-NEXT: loop.load %x[%[[BULK]] - 1]
// CHECK-NOT: ctl.if
// CHECK: }
// CHECK: ctl.if
// CHECK-NOT: loop.parallel
// CHECK: func.return
func.func @shifted(%x: tensor<99xf32>, %first: tensor<1xf32>) -> tensor<100xf32> {
  %joined = ten.concat %first, %x axis 0 : tensor<1xf32>, tensor<99xf32> -> tensor<100xf32>
  %r = ten.neg %joined : tensor<100xf32>
  func.return %r : tensor<100xf32>
}

// -----

// CHECK-LABEL: @sum_of_a_pad
// CHECK: loop.reduce add %{{.*}} = 0 to 2 ->
// CHECK: loop.reduce add %[[BULK:.*]] = 2 to 98 ->
// CHECK-NEXT: loop.load %x[%[[BULK]] - 2]
// CHECK: loop.reduce add %{{.*}} = 98 to 100 ->
func.func @sum_of_a_pad(%x: tensor<96xf32>) -> tensor<f32> {
  %ones = ten.constant dense<1.0> : tensor<100xf32>
  %padded = ten.update_slice %ones, %x from [2] step [1] : tensor<100xf32>, tensor<96xf32> -> tensor<100xf32>
  %r = ten.reduce add %padded axes [0] : tensor<100xf32> -> tensor<f32>
  func.return %r : tensor<f32>
}
