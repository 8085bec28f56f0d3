"""Functions of neural networks, which NumPy lacks."""

from mlc.base.dtypes import is_complex
from mlc.base.functions import Combiner
from mlc.frontend.arrays.dispatch import traced
from mlc.frontend.functions.reductions import reduce
from mlc.frontend.functions.ufuncs import converted
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import Axes
from mlc.frontend.tracing.promotion import ArrayLike, array, at_least_float32
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["erf", "sigmoid", "softmax"]


def _floating(x: ArrayLike) -> Tracer:
    """The array in the float dtype that `exp` would give for it."""
    return converted("exp", [array(x)], None)[0]


@traced
def erf(x: ArrayLike, /) -> Tracer:
    """The error function."""
    return ops.apply("erf", _floating(x))


@traced
def sigmoid(x: ArrayLike, /) -> Tracer:
    """1 / (1 + exp(-x)), computed so that neither tail overflows or loses its relative accuracy."""
    given = _floating(x)
    if is_complex(given.dtype):
        return 1 / (1 + ops.apply("exp", -given))
    z = at_least_float32(given)
    decay = ops.apply("exp", -abs(z))
    return ops.cast(ops.where(z < 0, decay, ops.scalar(1, z.dtype)) / (1 + decay), given.dtype)


@traced
def softmax(x: ArrayLike, /, axis: Axes = -1) -> Tracer:
    """exp(x) / sum(exp(x)) along the axes, computed without overflow."""
    given = _floating(x)
    z = at_least_float32(given)
    axes = arguments.axes(axis, given.ndim)
    if any(z.sizes[k] == 0 for k in axes):
        return given
    weights = ops.apply("exp", z - reduce(z, Combiner.MAX, axes, True))
    return ops.cast(weights / reduce(weights, Combiner.ADD, axes, True), given.dtype)
