// The elementwise ops of ten print as they are written, and survive the generic form.
// RUN: mlc-opt %s | filecheck %s
// RUN: mlc-opt %s --print-op-generic --print-debuginfo | mlc-opt | filecheck %s

// CHECK-LABEL: func.func private @floats(
func.func private @floats(%a: tensor<?xf32>, %b: tensor<?xf32>) {
  // CHECK: %add = ten.add %a, %b : tensor<?xf32>
  %add = ten.add %a, %b : tensor<?xf32>
  // CHECK: %sub = ten.sub %a, %b : tensor<?xf32>
  %sub = ten.sub %a, %b : tensor<?xf32>
  // CHECK: %mul = ten.mul %a, %b : tensor<?xf32>
  %mul = ten.mul %a, %b : tensor<?xf32>
  // CHECK: %div = ten.div %a, %b : tensor<?xf32>
  %div = ten.div %a, %b : tensor<?xf32>
  // CHECK: %floordiv = ten.floordiv %a, %b : tensor<?xf32>
  %floordiv = ten.floordiv %a, %b : tensor<?xf32>
  // CHECK: %mod = ten.mod %a, %b : tensor<?xf32>
  %mod = ten.mod %a, %b : tensor<?xf32>
  // CHECK: %fmod = ten.fmod %a, %b : tensor<?xf32>
  %fmod = ten.fmod %a, %b : tensor<?xf32>
  // CHECK: %pow = ten.pow %a, %b : tensor<?xf32>
  %pow = ten.pow %a, %b : tensor<?xf32>
  // CHECK: %min = ten.min %a, %b : tensor<?xf32>
  %min = ten.min %a, %b : tensor<?xf32>
  // CHECK: %max = ten.max %a, %b : tensor<?xf32>
  %max = ten.max %a, %b : tensor<?xf32>
  // CHECK: %eq = ten.eq %a, %b : tensor<?xf32>
  %eq = ten.eq %a, %b : tensor<?xf32>
  // CHECK: %ne = ten.ne %a, %b : tensor<?xf32>
  %ne = ten.ne %a, %b : tensor<?xf32>
  // CHECK: %lt = ten.lt %a, %b : tensor<?xf32>
  %lt = ten.lt %a, %b : tensor<?xf32>
  // CHECK: %le = ten.le %a, %b : tensor<?xf32>
  %le = ten.le %a, %b : tensor<?xf32>
  // CHECK: %gt = ten.gt %a, %b : tensor<?xf32>
  %gt = ten.gt %a, %b : tensor<?xf32>
  // CHECK: %ge = ten.ge %a, %b : tensor<?xf32>
  %ge = ten.ge %a, %b : tensor<?xf32>
  // CHECK: %copysign = ten.copysign %a, %b : tensor<?xf32>
  %copysign = ten.copysign %a, %b : tensor<?xf32>
  // CHECK: %hypot = ten.hypot %a, %b : tensor<?xf32>
  %hypot = ten.hypot %a, %b : tensor<?xf32>
  // CHECK: %atan2 = ten.atan2 %a, %b : tensor<?xf32>
  %atan2 = ten.atan2 %a, %b : tensor<?xf32>
  // CHECK: %neg = ten.neg %a : tensor<?xf32>
  %neg = ten.neg %a : tensor<?xf32>
  // CHECK: %abs = ten.abs %a : tensor<?xf32>
  %abs = ten.abs %a : tensor<?xf32>
  // CHECK: %sign = ten.sign %a : tensor<?xf32>
  %sign = ten.sign %a : tensor<?xf32>
  // CHECK: %sqrt = ten.sqrt %a : tensor<?xf32>
  %sqrt = ten.sqrt %a : tensor<?xf32>
  // CHECK: %erf = ten.erf %a : tensor<?xf32>
  %erf = ten.erf %a : tensor<?xf32>
  // CHECK: %floor = ten.floor %a : tensor<?xf32>
  %floor = ten.floor %a : tensor<?xf32>
  // CHECK: %ceil = ten.ceil %a : tensor<?xf32>
  %ceil = ten.ceil %a : tensor<?xf32>
  // CHECK: %trunc = ten.trunc %a : tensor<?xf32>
  %trunc = ten.trunc %a : tensor<?xf32>
  // CHECK: %rint = ten.rint %a : tensor<?xf32>
  %rint = ten.rint %a : tensor<?xf32>
  // CHECK: %exp = ten.exp %a : tensor<?xf32>
  %exp = ten.exp %a : tensor<?xf32>
  // CHECK: %exp2 = ten.exp2 %a : tensor<?xf32>
  %exp2 = ten.exp2 %a : tensor<?xf32>
  // CHECK: %expm1 = ten.expm1 %a : tensor<?xf32>
  %expm1 = ten.expm1 %a : tensor<?xf32>
  // CHECK: %log = ten.log %a : tensor<?xf32>
  %log = ten.log %a : tensor<?xf32>
  // CHECK: %log2 = ten.log2 %a : tensor<?xf32>
  %log2 = ten.log2 %a : tensor<?xf32>
  // CHECK: %log10 = ten.log10 %a : tensor<?xf32>
  %log10 = ten.log10 %a : tensor<?xf32>
  // CHECK: %log1p = ten.log1p %a : tensor<?xf32>
  %log1p = ten.log1p %a : tensor<?xf32>
  // CHECK: %sin = ten.sin %a : tensor<?xf32>
  %sin = ten.sin %a : tensor<?xf32>
  // CHECK: %cos = ten.cos %a : tensor<?xf32>
  %cos = ten.cos %a : tensor<?xf32>
  // CHECK: %tan = ten.tan %a : tensor<?xf32>
  %tan = ten.tan %a : tensor<?xf32>
  // CHECK: %sinh = ten.sinh %a : tensor<?xf32>
  %sinh = ten.sinh %a : tensor<?xf32>
  // CHECK: %cosh = ten.cosh %a : tensor<?xf32>
  %cosh = ten.cosh %a : tensor<?xf32>
  // CHECK: %tanh = ten.tanh %a : tensor<?xf32>
  %tanh = ten.tanh %a : tensor<?xf32>
  // CHECK: %cbrt = ten.cbrt %a : tensor<?xf32>
  %cbrt = ten.cbrt %a : tensor<?xf32>
  // CHECK: %asin = ten.asin %a : tensor<?xf32>
  %asin = ten.asin %a : tensor<?xf32>
  // CHECK: %acos = ten.acos %a : tensor<?xf32>
  %acos = ten.acos %a : tensor<?xf32>
  // CHECK: %atan = ten.atan %a : tensor<?xf32>
  %atan = ten.atan %a : tensor<?xf32>
  // CHECK: %asinh = ten.asinh %a : tensor<?xf32>
  %asinh = ten.asinh %a : tensor<?xf32>
  // CHECK: %acosh = ten.acosh %a : tensor<?xf32>
  %acosh = ten.acosh %a : tensor<?xf32>
  // CHECK: %atanh = ten.atanh %a : tensor<?xf32>
  %atanh = ten.atanh %a : tensor<?xf32>
  func.return
}

// CHECK-LABEL: func.func private @bits(
func.func private @bits(%a: tensor<2x3xui8>, %b: tensor<2x3xui8>) {
  // CHECK: %and = ten.and %a, %b : tensor<2x3xui8>
  %and = ten.and %a, %b : tensor<2x3xui8>
  // CHECK: %or = ten.or %a, %b : tensor<2x3xui8>
  %or = ten.or %a, %b : tensor<2x3xui8>
  // CHECK: %xor = ten.xor %a, %b : tensor<2x3xui8>
  %xor = ten.xor %a, %b : tensor<2x3xui8>
  // CHECK: %shl = ten.shl %a, %b : tensor<2x3xui8>
  %shl = ten.shl %a, %b : tensor<2x3xui8>
  // CHECK: %shr = ten.shr %a, %b : tensor<2x3xui8>
  %shr = ten.shr %a, %b : tensor<2x3xui8>
  // CHECK: %not = ten.not %a : tensor<2x3xui8>
  %not = ten.not %a : tensor<2x3xui8>
  func.return
}

// CHECK-LABEL: func.func private @conversions(
func.func private @conversions(%x: tensor<4xf32>, %c: tensor<2x1xi1>, %s: tensor<f32>) {
  // CHECK: %mask = ten.cast %x : tensor<4xf32> -> tensor<4xi1>
  %mask = ten.cast %x : tensor<4xf32> -> tensor<4xi1>
  // CHECK: %bits = ten.bitcast %x : tensor<4xf32> -> tensor<4xui32>
  %bits = ten.bitcast %x : tensor<4xf32> -> tensor<4xui32>
  // CHECK: %chosen = ten.where %c, %x, %s : tensor<2x1xi1>, tensor<4xf32>, tensor<f32> -> tensor<2x4xf32>
  %chosen = ten.where %c, %x, %s : tensor<2x1xi1>, tensor<4xf32>, tensor<f32> -> tensor<2x4xf32>
  func.return
}
