// RUN: mlc-opt %s -t asm --cpu x86-64-v4 | filecheck %s

// The tail's load keeps its mask, though the conversion after it has the same one.

func.func @main(%x: tensor<2x?xi64>) -> tensor<2xi64> {
  %0 = ten.cast %x : tensor<2x?xi64> -> tensor<2x?xf32>
  %1 = ten.reduce argmax %0 axes [1] : tensor<2x?xf32> -> tensor<2xi64>
  func.return %1 : tensor<2xi64>
}

// CHECK: vmov{{.*}}(%r{{.*}}), %zmm{{.*}}%k{{[1-7]}}
