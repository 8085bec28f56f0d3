"""Reductions, scans and sorts that also take complex numbers, which the `ten` dialect can only add up.

Complex numbers are ordered by their real parts, and then by their imaginary ones.
"""

import math
from collections.abc import Sequence

from mlc.base.algebra import INT_MAX, Expr
from mlc.base.dtypes import U8, is_complex
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.frontend.control.loops import fori_loop
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer


def reduce(z: Tracer, axes: Sequence[int], kind: Combiner, *, or_identity: bool = False) -> Tracer:
    """Reduce along axes. For complex numbers, a product, a minimum or a maximum is a loop over the elements."""
    if not is_complex(z.dtype) or kind == Combiner.ADD:
        return ops.reduce(z, axes, kind, or_identity=or_identity)
    rows = ops.as_rows(z, axes)
    if kind.finds_position:
        return _position(rows, Combiner.MIN if kind == Combiner.ARGMIN else Combiner.MAX)
    if kind != Combiner.MUL and not or_identity:
        check(ctl.Requirement(rows.sizes[0], 1, INT_MAX, "shape", f"cannot take the {kind.value} of no elements"))

    def take_row(i: Tracer, total: Tracer) -> Tracer:
        return ops.apply(kind.value, total, rows[i])

    return fori_loop(0, rows.shape[0], take_row, ops.full(rows.sizes[1:], identity(kind), z.dtype))


def identity(kind: Combiner) -> complex:
    far = complex(math.inf, math.inf)
    return {Combiner.MUL: 1, Combiner.MIN: far, Combiner.MAX: -far}.get(kind, 0)


def _position(rows: Tracer, kind: Combiner) -> Tracer:
    """The row of the first extreme in each column, or that of its first NaN."""
    is_tied = rows.real == ops.reduce(rows.real, [0], kind)
    heights = ops.where(is_tied, rows.imag, ops.scalar(identity(kind).real, rows.imag.dtype))
    is_extreme = is_tied & (heights == ops.reduce(heights, [0], kind))
    is_nan = rows != rows
    return ops.reduce(ops.where(is_nan.any(0), is_nan, is_extreme), [0], Combiner.ARGMAX)


def scan(z: Tracer, axis: int, kind: Combiner) -> Tracer:
    """The running totals along an axis. For complex numbers, any but a sum is a loop over the elements."""
    if not is_complex(z.dtype) or kind == Combiner.ADD:
        return ops.scan(z, axis, kind)

    def take_row(i: Tracer, totals: Tracer) -> Tracer:
        return totals.at[i].set(ops.apply(kind.value, totals[i - 1], totals[i]))

    rows = ops.move_axes(z, [axis], [0])
    return ops.move_axes(fori_loop(1, rows.shape[0], take_row, rows), [0], [axis])


def nan_class(z: Tracer) -> Tracer:
    """The first key of NumPy's order: no NaN, then one in the imaginary part, in the real part, and in both."""
    return ops.cast(z.real != z.real, U8) * 2 + ops.cast(z.imag != z.imag, U8)


def argsort(z: Tracer, axis: int, descending: bool, count: Expr) -> Tracer:
    """An argsort that also takes complex numbers, by one stable sort for each key. The last key decides first."""
    if not is_complex(z.dtype):
        return ops.argsort(z, axis, descending, count)
    order = ops.argsort(z.imag, axis, descending, z.sizes[axis])
    for key, is_descending in ((z.real, descending), (nan_class(z), False)):
        order = _permuted(order, ops.argsort(_permuted(key, order, axis), axis, is_descending, z.sizes[axis]), axis)
    return ops.narrow(order, axis, 0, count)


def sort(z: Tracer, axis: int, descending: bool) -> Tracer:
    if not is_complex(z.dtype):
        return ops.sort(z, axis, descending)
    return _permuted(z, argsort(z, axis, descending, z.sizes[axis]), axis)


def _permuted(x: Tracer, order: Tracer, axis: int) -> Tracer:
    indices = [order if other == axis else ops.iota(x.sizes, other) for other in range(x.ndim)]
    return ops.gather(x, indices, range(x.ndim))
