"""Binary search, and what is built on it."""

from collections.abc import Callable

from mlc.base.algebra import INT_MAX
from mlc.base.dtypes import F64, I64, is_complex, is_float, is_integer
from mlc.base.errors import ArgumentError
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.control.loops import fori_loop
from mlc.frontend.control.mapping import vmap
from mlc.frontend.functions import complexes
from mlc.frontend.functions.floats import frexp
from mlc.frontend.functions.ordering import argsort
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import ArrayLike, array, result_type
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["digitize", "interp", "searchsorted"]


@array_function
def searchsorted(a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike = None) -> Tracer:
    """Every query takes the same number of steps and no branch, so that many run side by side."""
    table = arguments.require_rank(array(a), "searchsorted", 1, 1)
    queries = array(v)
    is_left = arguments.choice(side, "side", ("left", "right")) == "left"
    order = None if sorter is None else arguments.with_shape(array(sorter), table.sizes, "the array and its sorter")
    if order is not None and not is_integer(order.dtype):
        raise ArgumentError(f"a sorter must hold integers, not {order.dtype}")
    queries = ops.cast(queries, result_type([table, queries]))
    (n,) = table.sizes
    steps = frexp(ops.from_expr(n, F64))[1] if n.value is None else n.value.bit_length()

    def search(query: Tracer) -> Tracer:
        def halve(step: Tracer, first: Tracer) -> Tracer:
            """The answer is one of the (n >> step) + 1 positions that start at `first`."""
            middle = first + (((ops.from_expr(n) >> step) + 1) >> 1)
            entry = ops.cast(table[middle - 1 if order is None else order[middle - 1]], query.dtype)
            return ops.where(_precedes(entry, query) if is_left else ~_precedes(query, entry), middle, first)

        return fori_loop(0, steps, halve, ops.scalar(0, I64))

    return ops.reshape(vmap(search)(ops.flatten(queries)), queries.sizes) if queries.ndim else search(queries)


def _precedes(a: Tracer, b: Tracer) -> Tracer:
    """a < b in the order of a sort, where NaN is last."""
    if is_complex(a.dtype):
        a_class, b_class = complexes.nan_class(a), complexes.nan_class(b)
        is_tied = ~_precedes(b.real, a.real)
        is_before = _precedes(a.real, b.real) | (is_tied & _precedes(a.imag, b.imag))
        return (a_class < b_class) | ((a_class == b_class) & is_before)
    return ~(a >= b) & (a == a) if is_float(a.dtype) else a < b


@array_function
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Tracer:
    arguments.require_real(array(x), "digitize")
    edges = arguments.require_rank(arguments.require_real(array(bins), "digitize"), "digitize", 1, 1)
    rises = (edges[:-1] < edges[1:]).any()
    falls = (edges[:-1] > edges[1:]).any()
    arguments.require(~(rises & falls), "digitize's bins must be in increasing or decreasing order")
    found = searchsorted(ops.where(falls, edges[::-1], edges), x, "left" if right else "right")
    return ops.where(falls, edges.size - found, found)


@array_function
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike = None,
    right: ArrayLike = None,
    period: ArrayLike = None,
) -> Tracer:
    if is_complex(array(fp).dtype):

        def of_part(part: Callable[[Tracer], Tracer]) -> Tracer:
            values, before, after = (None if y is None else part(array(y)) for y in (fp, left, right))
            return interp(x, xp, values, before, after, period)

        return ops.complex_(of_part(ops.real), of_part(ops.imag))
    at, xs = (ops.cast(arguments.require_real(array(points), "interp's x"), F64) for points in (x, xp))
    arguments.require_rank(xs, "interp", 1, 1)
    ys = arguments.with_shape(array(fp, F64), xs.sizes, "interp's xp and fp")
    check(ctl.Requirement(xs.sizes[0], 1, INT_MAX, "shape", "interp needs at least one point"))
    if period is None:
        ends = [
            ys[k] if end is None else arguments.scalar(end, "left or right", F64) for k, end in ((0, left), (-1, right))
        ]
        return ops.where(at < xs[0], ends[0], ops.where(at > xs[-1], ends[1], _between(at, xs, ys)))
    length = abs(arguments.scalar(period, "interp's period", F64))
    arguments.require(length != 0, "interp's period cannot be zero")
    order = argsort(xs := xs % length)
    xs, ys = xs[order], ys[order]
    xs = ops.concat([xs[-1:] - length, xs, xs[:1] + length], 0)
    ys = ops.concat([ys[-1:], ys, ys[:1]], 0)
    return _between(at % length, xs, ys)


def _between(at: Tracer, xs: Tracer, ys: Tracer) -> Tracer:
    """Interpolate at `at`, on the line through the points on either side.

    The line is drawn from its left end, or from its right end where that gives NaN, as an infinity can.
    """
    after = searchsorted(xs, at, "right")
    low = (after - 1).clip(0)
    high = after.clip(None, xs.size - 1)
    x0 = xs[low]
    x1 = xs[high]
    y0 = ys[low]
    y1 = ys[high]
    slope = (y1 - y0) / (x1 - x0)
    forwards = slope * (at - x0) + y0
    backwards = slope * (at - x1) + y1
    backwards = ops.where((backwards != backwards) & (y0 == y1) & (at == at), y0, backwards)
    return ops.where(at == x0, y0, ops.where(forwards == forwards, forwards, backwards))
