"""The one instruction that a product repeats."""

from mlc.base.dtypes import I8, I16, is_float
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.dsl import Val


def multiply_add(op: ten.ProductOp, a: Val, b: Val, total: Val) -> Val:
    """`a * b + total`. For narrow integers, each lane of a and of b is a word that holds several terms."""
    if not isinstance(op, ten.IntegerDotOp):
        return a.fma(b, total) if is_float(total.dtype) else a * b + total
    unsigned = "dot.u8s8" if op.small is None else "dot.u8s7"
    return total.intrinsic({I8: "dot.s8s8", I16: "dot.s16s16"}.get(types.dtype_of(op.lhs), unsigned), a, b)
