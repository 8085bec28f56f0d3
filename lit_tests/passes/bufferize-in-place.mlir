// RUN: mlc-opt %s -p 'bufferize{in_place=true}' | filecheck %s

// Two written arguments trade their values, so neither can be copied straight over the other.
// CHECK: loop.copy %b to [[OLD_B:%[0-9]+]] count [4]
// CHECK: loop.copy %a to [[OLD_A:%[0-9]+]] count [4]
// CHECK-NEXT: loop.copy [[OLD_B]] to %a count [4]
// CHECK-NEXT: loop.copy [[OLD_A]] to %b count [4]
func.func @main(%a: tensor<4xf32> {mlc.name = "a"}, %b: tensor<4xf32> {mlc.name = "b"})
    -> (tensor<4xf32> {mlc.name = "a", mlc.writes = "a"}, tensor<4xf32> {mlc.name = "b", mlc.writes = "b"}) {
  func.return %b, %a : tensor<4xf32>, tensor<4xf32>
}
