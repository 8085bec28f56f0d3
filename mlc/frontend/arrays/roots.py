"""Where NumPy's power of one half is a square root, and where it is C's `pow`. The two differ for -inf and -0.0."""

import math
from typing import Any

from mlc.base.dtypes import F16, is_bfloat16, is_float
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import convert, operand
from mlc.frontend.tracing.trace import library_code
from mlc.frontend.tracing.tracer import Tracer


def as_ufunc(result: Tracer, base: Any, exponent: Any) -> Tracer:
    """The result of `np.power`, which takes a root if there is only one exponent, but never in float16."""
    if result.dtype == F16:
        return _corrected(result, base, exponent, is_root=False)
    is_one_exponent = not isinstance(given := operand(exponent), Tracer) or all(size == 1 for size in given.sizes)
    return _corrected(result, base, exponent, is_root=True) if is_one_exponent else result


def as_scalar_operator(result: Tracer, base: Any, exponent: Any) -> Tracer:
    """The result of `**` between NumPy's scalars, which never takes a root."""
    return _corrected(result, base, exponent, is_root=False)


def _corrected(result: Tracer, base: Any, exponent: Any, *, is_root: bool) -> Tracer:
    """A power with its values at 0 and -inf, for an exponent of 0.5, set to those of a root or else those of `pow`.

    If the exponent is the Python number 0.5, `result` is a root already.
    """
    given = operand(exponent)
    is_constant = not isinstance(given, Tracer)
    if not is_float(result.dtype) or (is_constant and (given != 0.5 or is_root)):
        return result
    if is_bfloat16(result.dtype) or (not is_constant and not is_float(given.dtype)):
        return result
    with library_code():
        x = convert(operand(base), result.dtype)
        is_half = convert(given, result.dtype) == 0.5
        of_zero = x if is_root else ops.scalar(0, x.dtype)
        of_infinity = ops.scalar(math.nan if is_root else math.inf, x.dtype)
        return ops.where(is_half & (x == 0), of_zero, ops.where(is_half & (x == -math.inf), of_infinity, result))
