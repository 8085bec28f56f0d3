"""Padding that may also crop an axis, or spread its elements apart."""

from collections.abc import Sequence

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer


def padded(
    x: Tracer,
    fill: Tracer,
    lows: Sequence[Expr | int],
    highs: Sequence[Expr | int],
    steps: Sequence[int] | None = None,
) -> Tracer:
    """The array with fills before and after each axis, and its elements `steps` apart. A negative width crops."""
    steps = steps or [1] * x.ndim
    spans = [algebra.maximum((size - 1) * step + 1, 0) for size, step in zip(x.sizes, steps, strict=True)]
    axes = list(zip(lows, spans, highs, strict=True))
    grown = tuple(algebra.maximum(low, 0) + span + algebra.maximum(high, 0) for low, span, high in axes)
    if grown != x.sizes:
        x = ops.update_window(ops.broadcast(fill, grown), x, [algebra.maximum(low, 0) for low in lows], steps)
    cropped = tuple(low + span + high for low, span, high in axes)
    return ops.window(x, [algebra.maximum(-low, 0) for low in lows], cropped, [1] * x.ndim)
