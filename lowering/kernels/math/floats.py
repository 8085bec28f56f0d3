"""The layout of a float, and the steps that every family of functions takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mlc.base.dtypes import F32, F64, I32, I64, U32, U64, DType
from mlc.lowering.dsl import Operand, Val


@dataclass(frozen=True)
class Format:
    signed: DType  # the integers of the same width
    unsigned: DType
    width: int
    fraction: int  # the bits below the exponent
    bias: int

    @property
    def tiny(self) -> float:
        """The least normal number."""
        return 2.0 ** (1 - self.bias)

    @property
    def negligible(self) -> float:
        """Below this, x + x^2 rounds to x."""
        return 2.0 ** -(self.fraction + 2)

    @property
    def sign(self) -> int:
        return 1 << self.width - 1

    @property
    def magic(self) -> float:
        """Adding this rounds a small number to an integer, and leaves that in the low bits of the sum."""
        return 1.5 * 2.0**self.fraction


FORMATS = {F32: Format(I32, U32, 32, 23, 127), F64: Format(I64, U64, 64, 52, 1023)}
_LONGEST_CHAIN = 8


def bits(x: Val) -> Val:
    return x.view(FORMATS[x.dtype].unsigned)


def clamp(x: Val, low: float, high: float) -> Val:
    """Limit x to a range. A NaN stays a NaN."""
    return x.like(high).min(x.like(low).max(x))


def sign_bit(x: Val) -> Val:
    return x.view(FORMATS[x.dtype].signed) < 0


def with_sign(magnitude: Val, x: Val) -> Val:
    """The magnitude, negated where x's sign bit is set."""
    return (bits(magnitude) ^ (bits(x) & FORMATS[x.dtype].sign)).view(x.dtype)


def nearest(x: Val, factor: Operand, offset: int = 0) -> tuple[Val, Val]:
    """The integer n nearest to x * factor: as a float, and as an integer whose low bits are those of n + offset."""
    magic = FORMATS[x.dtype].magic + offset
    shifted = x.fma(factor, magic)
    return shifted - magic, bits(shifted)


def from_exponent(biased: Val, dtype: DType) -> Val:
    """The power of two that has these low bits as its exponent field."""
    return (biased << FORMATS[dtype].fraction).view(dtype)


def polynomial(x: Val, table: Mapping[DType, Sequence[float]]) -> Val:
    """Evaluate the polynomial for x's dtype, whose coefficients start with the constant.

    A long one is split into its even and odd terms, whose chains of dependent steps run side by side.
    """
    coefficients = table[x.dtype]
    if len(coefficients) <= _LONGEST_CHAIN:
        return horner(x, coefficients)
    return horner(x * x, coefficients[1::2]).fma(x, horner(x * x, coefficients[::2]))


def horner(x: Val, coefficients: Sequence[float]) -> Val:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


def two_sum(a: Val, b: Val) -> tuple[Val, Val]:
    """The rounded sum, and exactly what rounding dropped."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def two_product(a: Val, b: Operand) -> tuple[Val, Val]:
    """The rounded product, and exactly what rounding dropped."""
    product = a * b
    return product, a.fma(b, -product)
