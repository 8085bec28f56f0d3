"""TensorFlow and LiteRT raise an error for a range that steps away from its limit, where NumPy's is empty."""

from mlc.base import algebra
from mlc.base.dtypes import is_float
from mlc.frontend.tracing import arguments
from mlc.importers.values import Value, expressions, tensor

_WRONG_WAY = "the delta of a range must lead from its start towards its limit"


def require_direction(start: Value, limit: Value, delta: Value) -> None:
    if is_float(start.dtype):
        first, last, step = map(tensor, (start, limit, delta))
        arguments.require(((step > 0) & (first <= last)) | ((step < 0) & (first >= last)), _WRONG_WAY)
        return
    low, high, stride = (expressions(bound).item() for bound in (start, limit, delta))
    wrong_ways = algebra.less(0, stride) * algebra.less(high, low) + algebra.less(stride, 0) * algebra.less(low, high)
    arguments.require_equal(wrong_ways, algebra.ZERO, _WRONG_WAY)
