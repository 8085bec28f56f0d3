"""Scatter on a GPU: a thread for each element of the updates, and atomics where they may meet."""

from collections.abc import Callable

from mlc.base import algebra, dtypes
from mlc.base.algebra import Expr, Shape, ceildiv, less
from mlc.base.dtypes import BOOL, F32, I32, I64, is_float, is_signed, widened
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.gpx import ACCESS_BYTES
from mlc.lowering.analysis.access import Index, interleave
from mlc.lowering.dsl import Buffer, Val, combining
from mlc.lowering.dsl.threads import Threads, each
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.gpu import vectors
from mlc.lowering.kernels.gpu.vectors import Run

FEW_INDICES = 8  # which each thread can compare with its own
# The atomic add of float32 takes subnormals for zeros. A term this large absorbs them anyway, and cannot leave one.
_ABSORBING = 2.0**-100


def scatter(elements: Elements, op: ten.ScatterOp, out: Buffer, in_place: bool) -> None:
    """Copy the operand unless it is updated in place, and then apply the updates."""
    k = elements.k
    shape = elements.sizes.shape(op.result)
    extents = elements.sizes.shape(op.update)
    if not in_place and 0 not in shape:
        _copy(elements, op, out)
    if 0 in extents:
        return
    rank = types.rank(op.indices[0])
    index_shape = extents[:rank]
    width = algebra.product(extents[rank:])
    if op.kind == Combiner.MUL and is_float(op.dtype):
        _multiply_in_order(elements, op, out)
        return
    is_last = _last_update_test(elements, op, index_shape) if op.kind == Combiner.SET else None
    with each(k, algebra.product(extents)) as (t, item):
        number = k.let(item // width)
        counters = algebra.delinearize(number, index_shape)
        rest = algebra.delinearize(item % width, extents[rank:])
        positions = elements.checked_positions(op, counters)
        offset = k.let(algebra.linearize(interleave(rest, op.axes.data, positions), shape))
        update = elements.at(op.update, (*counters, *rest))
        if is_last is None:
            _combine(t, op.kind, out, offset, update)
        else:
            with k.when(is_last(number, positions)):
                out[offset] = update


def _multiply_in_order(elements: Elements, op: ten.ScatterOp, out: Buffer) -> None:
    """One thread takes all the updates of a column in turn, because a product of floats may not be regrouped."""
    k = elements.k
    rank = types.rank(op.indices[0])
    extents = elements.sizes.shape(op.update)
    index_shape = extents[:rank]
    columns = extents[rank:]
    with each(k, algebra.product(columns)) as (_, column), k.range(0, algebra.product(index_shape)) as number:
        counters = algebra.delinearize(number, index_shape)
        rest = algebra.delinearize(column, columns)
        index = interleave(rest, op.axes.data, elements.checked_positions(op, counters))
        offset = k.let(algebra.linearize(index, elements.sizes.shape(op.result)))
        factor = elements.at(op.update, (*counters, *rest)).astype(widened(op.dtype))
        out[offset] = (out[offset].astype(factor.dtype) * factor).astype(op.dtype)


def _copy(elements: Elements, op: ten.ScatterOp, out: Buffer) -> None:
    """Copy the scatter's operand to `out`."""
    k = elements.k
    shape = elements.sizes.shape(op.input)
    count = algebra.product(shape)
    lanes = min(ACCESS_BYTES // op.dtype.itemsize, 8)
    with each(k, ceildiv(count, lanes)) as (_, item):
        first = k.let(item) * lanes
        run = Run(lanes, count - first)
        zero = k.const(0, op.dtype)
        values = vectors.read(elements, run, op.input, lambda lane: algebra.delinearize(first + lane, shape), zero)
        vectors.write(k, run, out, first, values)


def _last_update_test(elements: Elements, op: ten.ScatterOp, index_shape: Shape) -> Callable[[Expr, Index], Val]:
    """A test of whether an update is the last one to its positions, which is the one that `set` keeps.

    A few updates are compared with each other. Many first put their numbers in a table, where the highest wins.
    """
    k = elements.k
    count = algebra.product(index_shape)
    sizes = [elements.sizes.shape(op.input)[axis] for axis in op.axes.data]

    def offset_of(number: Expr) -> Expr:
        return algebra.linearize(elements.checked_positions(op, algebra.delinearize(number, index_shape)), sizes)

    def differs_from_later(number: Expr, positions: Index) -> Val:
        is_last = k.var(k.const(1, BOOL))
        own = Val.of_index(k, algebra.linearize(positions, sizes))
        if count != 1:
            with k.range(1, count) as other, k.provided(less(number, other)):
                is_last.value &= Val.of_index(k, offset_of(other)).ne(own)
        return is_last.value

    if count.bounds[1] <= FEW_INDICES:
        return differs_from_later
    dtype = I32 if count.bounds[1] <= dtypes.limits(I32)[1] else I64
    wanted = count * less(0, algebra.product(elements.sizes.shape(op.update)))
    winners = k.scratch(algebra.product(sizes), dtype)
    for kind in ("xchg", "max"):  # the first clears only what is used, however large the table
        with each(k, wanted) as (t, number):
            t.atomic(kind, winners, offset_of(number), Val.of_index(k, number, dtype))
    return lambda number, positions: winners[algebra.linearize(positions, sizes)].eq(Val.of_index(k, number, dtype))


def _combine(t: Threads, kind: Combiner, out: Buffer, offset: Expr, update: Val) -> None:
    """Combine an update into an element that other threads may update at the same time."""
    k = t.k
    dtype = update.dtype
    is_native = kind in (Combiner.ADD, Combiner.OR, Combiner.AND) or (kind != Combiner.MUL and is_signed(dtype))
    if dtype == BOOL:  # only one of the two values has any effect, so all who write agree
        decisive = kind in (Combiner.ADD, Combiner.OR, Combiner.MAX)
        with k.when(update if decisive else ~update):
            out[offset] = decisive
    elif kind == Combiner.ADD and dtype == F32:
        with k.when(~(is_tiny := abs(update) < _ABSORBING)):
            t.atomic("add", out, offset, update)
        with k.when(is_tiny):
            _compare_and_swap(t, kind, out, offset, update)
    elif is_native and dtype.itemsize >= 4:
        t.atomic(kind.value, out, offset, update)
    else:
        _compare_and_swap(t, kind, out, offset, update)


def _compare_and_swap(t: Threads, kind: Combiner, out: Buffer, offset: Expr, update: Val) -> None:
    """Update an element by retrying until no other thread has come between.

    It compares bits, because a NaN equals nothing. An update that changes nothing takes no atomic.
    """
    k = t.k
    dtype = update.dtype
    word = dtypes.sized("i", update.dtype.itemsize)
    seen = k.var(out[offset].view(word))
    is_pending = k.var(k.const(1, BOOL))
    with k.while_(lambda: is_pending.value):
        old = seen.value
        wide = widened(dtype)
        new = combining.merge(kind, old.view(dtype).astype(wide), update.astype(wide)).astype(dtype).view(word)
        with k.when(new.ne(old)):
            seen.value = t.atomic("cas", out, offset, old, new)
        is_pending.value = seen.value.ne(old)
