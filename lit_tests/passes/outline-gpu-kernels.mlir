// RUN: mlc-opt %s -p lower-to-gpu | mlc-opt -p lower-to-gpu | filecheck %s
// RUN: mlc-opt %s -p lower-to-loops | mlc-opt -p lower-to-gpu | filecheck %s --check-prefix=LATE
// RUN: mlc-opt %s -p lower-to-gpu,lower-to-llvm | mlc-opt -t ptx --arch sm_90 | filecheck %s --check-prefix=PTX

// A trip of the loop that depends on the data is two launches and one read-back.
// CHECK-LABEL: @main
// CHECK: ctl.while carry() {
// CHECK-NOT: gpx.read
// CHECK: gpu.launch_func{{.*}}@kernels::@kernel0
// CHECK-NEXT: gpx.read {{.*}} -> i1
// CHECK-NEXT: ctl.condition
// CHECK-NOT: gpx.read
// CHECK: gpu.launch_func{{.*}}@kernels::@kernel1
// CHECK-NEXT: }

// A trip of the counted loop is one launch, of the same kernel, and no read-back. Its bound is on the host.
// CHECK-NEXT: loop.load %n[0]
// CHECK: ctl.for
// CHECK-NOT: gpx.read
// CHECK: gpu.launch_func{{.*}}@kernels::@kernel1
// CHECK-NEXT: }
// CHECK-NEXT: func.return

// CHECK: "gpu.module"
// CHECK-COUNT-2: "gpu.func"
// CHECK: gpu.thread_id
// CHECK-NOT: "gpu.func"

// LATE: gpx.read {{.*}} -> f32
// LATE: "gpu.module"

// PTX: .target sm_90
// PTX: .entry kernel0
// PTX: shfl.sync
// PTX: bar.sync
// PTX: .entry kernel1
// PTX: ld.global.v{{4.b32|2.b64|4.f32}}
// PTX: mul.rn.f32
func.func @main(%x: tensor<4064xf32>, %n: tensor<i32>) -> tensor<4064xf32> {
  %one = ten.constant dense<1.0> : tensor<f32>
  %half = ten.constant dense<0.5> : tensor<4064xf32>
  %small = ctl.while carry(%v = %x : tensor<4064xf32>) {
    %most = ten.reduce max %v axes [0] : tensor<4064xf32> -> tensor<f32>
    %large = ten.gt %most, %one : tensor<f32>
    %go_on = ten.extract %large[] : tensor<i1> -> i1
    ctl.condition %go_on
  } do(%v) {
    %next = ten.mul %v, %half : tensor<4064xf32>
    ctl.yield %next : tensor<4064xf32>
  }
  %trips = ten.extract %n[] : tensor<i32> -> index
  %smaller = ctl.for %i = 0 to %trips carry(%v = %small : tensor<4064xf32>) {
    %next = ten.mul %v, %half : tensor<4064xf32>
    ctl.yield %next : tensor<4064xf32>
  }
  func.return %smaller : tensor<4064xf32>
}
