// RUN: mlc-opt %s -p outline | filecheck %s

// CHECK-LABEL: @main
// CHECK: %[[N:.*]] = ten.dim %x
// CHECK: %a = ten.call @kernel0(%x, %[[N]]) [%[[N]]]
// CHECK: %b = ten.call @kernel0(%a, %[[N]]) [%[[N]]]
// CHECK: ten.call @kernel1(%b, %[[N]])
// CHECK: func.func private @kernel0(%x: tensor<?xf32>, %[[SIZE:.*]]: index
// CHECK-NEXT: ten.as_shape %x to [%[[SIZE]]]
// CHECK-NEXT: ten.exp
// CHECK: func.func private @kernel1
// CHECK-NOT: func.func
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %a = ten.fusion -> tensor<?xf32> {
    %e = ten.exp %x : tensor<?xf32>
    ctl.yield %e : tensor<?xf32>
  }
  %b = ten.fusion -> tensor<?xf32> {
    %e = ten.exp %a : tensor<?xf32>
    ctl.yield %e : tensor<?xf32>
  }
  %c = ten.fusion -> tensor<?xf32> {
    %e = ten.log %b : tensor<?xf32>
    ctl.yield %e : tensor<?xf32>
  }
  func.return %c : tensor<?xf32>
}
