"""NumPy's functions and methods that change an array in place."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import ONE
from mlc.base.dtypes import I64, is_complex, is_integer
from mlc.base.errors import ArgumentError, BoundsError, DomainError, UnsupportedError
from mlc.base.functions import Combiner
from mlc.frontend import functions
from mlc.frontend.arrays import access, indexing
from mlc.frontend.arrays.array import TracedArray, frozen
from mlc.frontend.arrays.dispatch import DEFINITIONS, definition, on_arrays
from mlc.frontend.control.loops import fori_loop
from mlc.frontend.functions.lookups import checked_indices
from mlc.frontend.tracing import arguments, ops, promotion
from mlc.frontend.tracing.promotion import ArrayLike, array, truth
from mlc.frontend.tracing.trace import library_code
from mlc.frontend.tracing.tracer import Tracer

WRITERS: dict[str, Callable[..., None]] = {}
"""The functions that write an array, by their names in `DEFINITIONS`."""

_COMBINERS = {
    "add": Combiner.ADD,
    "multiply": Combiner.MUL,
    "minimum": Combiner.MIN,
    "maximum": Combiner.MAX,
    "bitwise_or": Combiner.OR,
    "bitwise_and": Combiner.AND,
}


def _writes(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A decorator that registers a function as NumPy's in-place function of this name.

    The function gets its target as a mutable array, and the present elements of any other array.
    """

    def register(function: Callable[..., None]) -> Callable[..., None]:
        @on_arrays
        @functools.wraps(function)
        def call(*args: Any, **options: Any) -> None:
            position = 1 if name == "ufunc.at" else 0
            target = args[position] if len(args) > position else options.pop(function.__code__.co_varnames[position])
            if not isinstance(target, TracedArray):
                refusal = UnsupportedError if isinstance(target, np.ndarray) else ArgumentError
                raise refusal(f"{name} needs a traced array to write", hint="Make it with mlc.zeros or mlc.asarray.")
            target.require_writeable()
            rest = frozen(args[position + 1 :])
            named = frozen(options)
            with library_code():
                function(*args[:position], target, *rest, **named)

        DEFINITIONS[name] = WRITERS[name] = call
        return call

    return register


def _update(x: TracedArray, index: Any, update: Tracer, kind: Combiner = Combiner.SET) -> None:
    x.change(lambda base, window: indexing.updated(base, window, index, update, kind))


def _coordinates(x: TracedArray, offsets: Tracer) -> tuple[Tracer, ...]:
    """The index of the elements at row-major offsets, which are checked and may be negative."""
    if x.ndim == 1:
        return (offsets,)
    inside = ops.gather(ops.iota((algebra.product(x.sizes),)), [offsets], [0])
    return tuple(functions.unravel_index(inside, x.shape))


def _cycled(values: Tracer, positions: Tracer) -> Tracer:
    """The values at these positions, starting again from the first when they run out."""
    flat = ops.flatten(values)
    return ops.gather(flat, [positions % ops.from_expr(algebra.maximum(flat.sizes[0], 1))], [0])


@_writes("ndarray.fill")
def fill(a: TracedArray, value: ArrayLike) -> None:
    a.write(ops.broadcast(arguments.scalar(access.stored(value, a.dtype), "the value to fill with"), a.sizes))


@_writes("ndarray.sort")
def sort(a: TracedArray, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
    a.write(functions.sort(a.read(), arguments.static_int(axis, "an axis"), kind, stable=stable))


@_writes("ndarray.partition")
def partition(a: TracedArray, kth: Any, axis: int = -1, kind: str = "introselect") -> None:
    a.write(functions.partition(a.read(), kth, arguments.static_int(axis, "an axis"), kind))


@_writes("copyto")
def copyto(dst: TracedArray, src: ArrayLike, casting: Any = "same_kind", where: ArrayLike = True) -> None:
    source = promotion.operand(src)
    dtype = promotion.result_type([dst.read(), source]) if promotion.is_weak(source) else promotion.dtype_of(source)
    if not np.can_cast(dtype, dst.dtype, casting):
        raise ArgumentError(f"cannot cast {dtype} to {dst.dtype} under the rule {casting!r}")
    new = indexing.stretched(promotion.convert(source, dst.dtype), dst.sizes)
    dst.write(new if where is True else ops.where(ops.broadcast(truth(where), dst.sizes), new, dst.read()))


@_writes("put")
def put(a: TracedArray, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    offsets = ops.flatten(checked_indices(ind, algebra.product(a.sizes), mode))
    values = array(v, a.dtype)
    offsets = ops.narrow(offsets, 0, 0, offsets.sizes[0] * algebra.minimum(algebra.product(values.sizes), 1))
    _update(a, _coordinates(a, offsets), _cycled(values, ops.iota(offsets.sizes)))


@_writes("putmask")
def putmask(a: TracedArray, mask: ArrayLike, values: ArrayLike) -> None:
    offsets = ops.reshape(ops.iota((algebra.product(a.sizes),)), a.sizes)
    a.write(ops.where(ops.reshape(truth(mask), a.sizes), _cycled(array(values, a.dtype), offsets), a.read()))


@_writes("place")
def place(arr: TracedArray, mask: ArrayLike, vals: ArrayLike) -> None:
    chosen = ops.reshape(truth(mask), arr.sizes)
    values = array(vals, arr.dtype)
    if 0 in values.sizes:
        arguments.require(~chosen, "cannot insert from an empty array")
        return
    rank = ops.reshape(ops.scan(ops.flatten(ops.cast(chosen, I64)), 0, Combiner.ADD) - 1, arr.sizes)
    arr.write(ops.where(chosen, _cycled(values, rank), arr.read()))


@_writes("fill_diagonal")
def fill_diagonal(a: TracedArray, val: ArrayLike, wrap: bool = False) -> None:
    if a.ndim < 2:
        raise DomainError("fill_diagonal needs an array of rank at least 2")
    if a.ndim > 2:
        arguments.common_size(a.sizes, "fill_diagonal needs axes of equal size, not {0} and {1}")
    if wrap and a.ndim == 2:
        stride = a.sizes[1] + 1
        steps = ops.iota((algebra.ceildiv(algebra.product(a.sizes), stride),))
        index = _coordinates(a, steps * ops.from_expr(stride))
    else:
        steps = ops.iota((algebra.minimum(*a.sizes),))
        index = (steps,) * a.ndim
    _update(a, index, _cycled(array(val, a.dtype), steps))


@_writes("put_along_axis")
def put_along_axis(arr: TracedArray, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    positions = array(indices)
    if not is_integer(positions.dtype):
        raise BoundsError(f"put_along_axis needs integer indices, not {positions.dtype}")
    if positions.ndim != (1 if axis is None else arr.ndim):
        raise DomainError("put_along_axis needs indices of the same rank as the array")
    if axis is None:
        index = _coordinates(arr, positions)
    else:
        along = arguments.axis(axis, arr.ndim)
        units = (ONE,) * arr.ndim
        index = tuple(
            positions if k == along else ops.iota(ops.resized(units, k, n), k) for k, n in enumerate(arr.sizes)
        )
    _update(arr, index, array(values, arr.dtype))


@_writes("ndarray.flat.__setitem__")
def assign_flat(a: TracedArray, index: Any, value: ArrayLike) -> None:
    offsets = indexing.getitem(ops.iota((algebra.product(a.sizes),)), index)
    values = access.stored(value, a.dtype, is_strict=not offsets.ndim)
    flat = ops.flatten(offsets)
    _update(a, _coordinates(a, flat), _cycled(values, ops.iota(flat.sizes)))


@_writes("ufunc.at")
def ufunc_at(ufunc: np.ufunc, a: TracedArray, indices: Any, b: ArrayLike = None) -> None:
    """`ufunc.at(a, indices, b)`, in which every occurrence of a repeated index counts."""
    if (b is None) != (ufunc.nin == 1):
        raise DomainError(f"{ufunc.__name__}.at takes {ufunc.nin} operands")
    name = ufunc.__name__
    others = [] if b is None else [array(b) if isinstance(b, list | tuple) else b]
    function = definition(name)
    dtype = function(ops.scalar(0, a.dtype), *others).dtype
    has_combiner = name in ("add", "subtract") or (name in _COMBINERS and not is_complex(dtype))
    if dtype == a.dtype and has_combiner:
        update = array(others[0], a.dtype)
        _update(a, indices, -update if name == "subtract" else update, _COMBINERS.get(name, Combiner.ADD))
        return
    offsets = indexing.getitem(ops.reshape(ops.iota((algebra.product(a.sizes),)), a.sizes), indices)
    columns = [ops.flatten(ops.broadcast(array(x), offsets.sizes)) for x in (offsets, *others)]

    def apply_once(i: Tracer, flat: Tracer) -> Tracer:
        offset, *operands = (column[i] for column in columns)
        return flat.at[offset].set(ops.cast(function(flat[offset], *operands), a.dtype))

    a.write(ops.reshape(fori_loop(0, columns[0].size, apply_once, ops.flatten(a.read())), a.sizes))
