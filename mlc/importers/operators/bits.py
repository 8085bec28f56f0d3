"""The bitcast of TensorFlow and TFLite."""

from mlc.base import algebra
from mlc.base.dtypes import DType
from mlc.frontend.arrays.reinterpreting import reinterpret
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer


def reinterpreted(x: Tracer, dtype: DType) -> Tracer:
    """The bytes of x as another dtype.

    A narrower dtype adds a last axis, and a wider one takes it away. The low bytes come first.
    """
    if dtype.itemsize > x.dtype.itemsize:
        count = algebra.expr(dtype.itemsize // x.dtype.itemsize)
        last = arguments.require_rank(x, "Bitcast", 1).sizes[-1]
        arguments.require_equal(last, count, "the last axis has size {0}, not {1}")
        return reinterpret(ops.as_shape(x, (*x.sizes[:-1], count)), x.dtype, dtype)[..., 0]
    return reinterpret(x if dtype.itemsize == x.dtype.itemsize else x[..., None], x.dtype, dtype)
