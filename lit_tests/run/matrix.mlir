// Movement, a product, a scan and an argmax, on sizes that are known only at run time.
// RUN: mlc-run %s --input 'x=[[1, 2], [3, -4], [0, 5]]' | filecheck %s

// CHECK{LITERAL}: gram: float32[2, 2] = [[10.0, -10.0], [-10.0, 45.0]]
// CHECK-NEXT: running: float32[6] = [1.0, 3.0, 6.0, 2.0, 2.0, 7.0]
// CHECK-NEXT: best: int64[3] = [1, 0, 1]
func.func @main(%x: tensor<?x?xf32>)
    -> (tensor<?x?xf32> {mlc.name = "gram"}, tensor<?xf32> {mlc.name = "running"}, tensor<?xi64> {mlc.name = "best"}) {
  %rows = ten.dim %x axis 0 : tensor<?x?xf32>
  %columns = ten.dim %x axis 1 : tensor<?x?xf32>
  %turned = ten.transpose %x axes [1, 0] : tensor<?x?xf32> -> tensor<?x?xf32>
  %gram = ten.dot %turned, %x : tensor<?x?xf32>, tensor<?x?xf32> -> tensor<?x?xf32>
  %flat = ten.reshape %x to [%rows * %columns] : tensor<?x?xf32> -> tensor<?xf32>
  %running = ten.scan add %flat axis 0 : tensor<?xf32> -> tensor<?xf32>
  %best = ten.reduce argmax %x axes [1] : tensor<?x?xf32> -> tensor<?xi64>
  func.return %gram, %running, %best : tensor<?x?xf32>, tensor<?xf32>, tensor<?xi64>
}
