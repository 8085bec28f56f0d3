// Halves a vector until its sum is at most 1. docs/architecture.md follows it through the compiler.
func.func @main(%x: tensor<256xf32>) -> tensor<256xf32> {
  %one = ten.constant dense<1.0> : tensor<f32>
  %half = ten.constant dense<0.5> : tensor<f32>
  %small = ctl.while carry(%v = %x : tensor<256xf32>) {
    %sum = ten.reduce add %v axes [0] : tensor<256xf32> -> tensor<f32>
    %large = ten.gt %sum, %one : tensor<f32>
    %go_on = ten.extract %large[] : tensor<i1> -> i1
    ctl.condition %go_on
  } do(%w) {
    %halves = ten.broadcast %half to [256] : tensor<f32> -> tensor<256xf32>
    %next = ten.mul %w, %halves : tensor<256xf32>
    ctl.yield %next : tensor<256xf32>
  }
  func.return %small : tensor<256xf32>
}
