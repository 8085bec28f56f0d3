"""Conversions between float16 and float32, for an x86 CPU that has no instruction for them.

LLVM calls these two functions there. They belong to a C compiler's runtime library, which a Python process lacks.
"""

from mlc.base.target import Target

_DEFINITIONS = """
@llvm.compiler.used = appending global [2 x ptr] [ptr @__extendhfsf2, ptr @__truncsfhf2], section "llvm.metadata"

define internal float @__extendhfsf2(half %x) nounwind {
  %short = bitcast half %x to i16
  %bits = sext i16 %short to i32
  %sign = and i32 %bits, u0x80000000
  %magnitude = and i32 %bits, u0x7FFF
  %shifted = shl i32 %magnitude, 13

  ; The exponents' biases differ by 112. A multiplication mends that, and normalises a subnormal too.
  %unscaled = bitcast i32 %shifted to float
  %scaled = fmul float %unscaled, 0x46F0000000000000
  %finite = bitcast float %scaled to i32

  %special = or i32 %shifted, u0x7F800000
  %is_finite = icmp ult i32 %magnitude, u0x7C00
  %unsigned = select i1 %is_finite, i32 %finite, i32 %special
  %signed = or i32 %unsigned, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}

define internal half @__truncsfhf2(float %x) nounwind {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %sign = and i32 %high, u0x8000
  %magnitude = and i32 %bits, u0x7FFFFFFF
  %kept = lshr i32 %magnitude, 13

  ; A normal result: round the 13 dropped bits to even, and take 112 from the exponent. Too large a one is infinite.
  %odd = and i32 %kept, 1
  %half_step = add i32 %odd, u0xFFF
  %rounded = add i32 %magnitude, %half_step
  %narrowed = lshr i32 %rounded, 13
  %rebiased = sub i32 %narrowed, u0x1C000
  %normal = call i32 @llvm.umin.i32(i32 %rebiased, i32 u0x7C00)

  ; A subnormal result: adding 0.5 rounds to a multiple of 2 ** -24, which the low bits then count.
  %absolute = bitcast i32 %magnitude to float
  %aligned = fadd float %absolute, 0.5
  %aligned_bits = bitcast float %aligned to i32
  %subnormal = sub i32 %aligned_bits, u0x3F000000

  %payload = and i32 %kept, u0x3FF
  %nan = or i32 %payload, u0x7E00
  %is_subnormal = icmp ult i32 %magnitude, u0x38800000
  %is_nan = icmp ugt i32 %magnitude, u0x7F800000
  %number = select i1 %is_subnormal, i32 %subnormal, i32 %normal
  %unsigned = select i1 %is_nan, i32 %nan, i32 %number
  %signed = or i32 %unsigned, %sign
  %short = trunc i32 %signed to i16
  %result = bitcast i16 %short to half
  ret half %result
}
"""


def conversions(target: Target) -> str:
    """The LLVM IR that a module with float16 values needs on this CPU."""
    return _DEFINITIONS if target.is_x86 and not target.has_feature("f16c") else ""
