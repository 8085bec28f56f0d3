"""What an importer knows of a tensor. The more it knows, the less reaches the IR.

A model computes its shapes with ordinary operators: Shape, Gather, Concat, then Reshape. Run on a `Symbolic`, such a
chain leaves no op behind, and the reshape gets sizes that the algebra can compare.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.dtypes import I64, Array, DType, is_integer
from mlc.base.errors import ArgumentError, Error, ShapeError, UnsupportedError
from mlc.base.limits import MAX_LISTED, MAX_OPS, is_widening
from mlc.frontend.arrays.dispatch import run_alone
from mlc.frontend.tracing import ops, promotion, trees
from mlc.frontend.tracing.provenance import inputs_behind
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, number
from mlc.importers import budget

MAX_SYMBOLIC = 64  # elements
_MAX_FOLDED_GROWTH = 1024  # elements that a folded result may have beyond those of its operands
_MAX_TEMPORARY = 1 << 20  # elements that a value on the way to it may have
_MAX_TEMPORARY_GROWTH = 16  # such a value may also be this many times as large as the result may be
_MAX_FOLDING_STEPS = 20_000


@dataclass(frozen=True, eq=False)
class Symbolic:
    """A small integer tensor whose elements are expressions of the algebra, not all of them constant."""

    exprs: Array  # of dtype object
    dtype: DType

    @property
    def shape(self) -> tuple[int, ...]:
        return self.exprs.shape

    @property
    def ndim(self) -> int:
        return self.exprs.ndim

    @property
    def size(self) -> int:
        return self.exprs.size


Value: TypeAlias = Array | Symbolic | Tracer
"""Known, known in terms of sizes, or known only at run time. Each has `shape`, `ndim`, `size` and `dtype`."""


class NotConstantError(UnsupportedError):
    """A rank or an axis depends on sizes, or on the elements of the inputs at the positions `inputs`."""

    inputs: frozenset[int] = frozenset()


def is_known(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic)


def tensor(value: Any) -> Tracer:
    """Any value as a tracer, which is never a weak Python scalar."""
    if not isinstance(value, Symbolic):
        return promotion.array(value)
    items = [ops.reshape(ops.from_expr(e), [1]) for e in value.exprs.flat]
    joined = ops.concat(items, 0) if value.ndim else ops.from_expr(value.exprs.item())
    return ops.cast(ops.reshape(joined, value.shape), value.dtype)


def known(value: Any, what: str) -> Array:
    """The elements of a value that must be a constant, because it decides a rank, an axis or the like."""
    if not is_known(value):
        error = NotConstantError(f"{what} must be a constant, but is known only when the model runs")
        error.inputs = inputs_behind(tensor(value))
        raise error
    return np.asarray(value)


def symbolic(items: Any, dtype: DType = I64) -> Array | Symbolic:
    """An integer tensor of these items, which is a NumPy array if all of them are constant.

    An item is an int, an expression or a traced scalar. `items` is one of them, a flat list, or an array of objects.
    """
    if isinstance(items, np.ndarray):
        shape = cast(Array, items).shape
        flat = list(cast(Array, items).flat)
    elif isinstance(items, list | tuple):
        shape = (-1,)
        flat = list(cast(Any, items))
    else:
        shape = ()
        flat = [items]
    exprs = [_expr(item) for item in flat]
    if all(e.value is not None for e in exprs):
        return np.array([e.value for e in exprs], I64).astype(dtype).reshape(shape)
    return Symbolic(_objects(exprs).reshape(shape), dtype)


def shape_of(value: Value, dtype: DType = I64) -> Array | Symbolic:
    return symbolic(value.sizes if isinstance(value, Tracer) else value.shape, dtype)


def expressions(value: Value) -> Array:
    """The elements of an integer tensor of static shape, as an array of `Expr`."""
    if isinstance(value, Symbolic):
        return value.exprs
    if not is_integer(value.dtype):
        raise ArgumentError(f"sizes, axes and bounds must be integers, not {value.dtype}")
    most = MAX_LISTED if isinstance(value, Tracer) else MAX_OPS
    if isinstance(value.size, int) and value.size > most:
        raise ShapeError(f"a list of sizes, axes or bounds has at most {most:,} elements, not {value.size:,}")
    if not isinstance(value, Tracer):
        return _objects([algebra.expr(int(item)) for item in np.ravel(value)]).reshape(value.shape)
    if any(size.value is None for size in value.sizes):
        raise NotConstantError("the length of a list of sizes decides a rank, but is known only when the model runs")
    return _objects([_expr(item) for item in (ops.flatten(value) if value.ndim else [value])]).reshape(value.shape)


def integers(value: Value) -> list[Any]:
    """The elements of an integer tensor of static shape, flat, as the front end takes sizes: ints, traced or not."""
    if is_known(value) and is_integer(value.dtype):
        return np.ravel(cast(Array, value)).tolist()
    return [number(current().scope, e) for e in expressions(value).flat]


def is_symbolic(values: Sequence[Any]) -> bool:
    """Whether an operator on these can stay in the algebra: one is symbolic, and the rest are small known integers."""
    others = [value for value in values if not isinstance(value, Symbolic)]
    return len(others) < len(values) and all(
        is_known(value) and is_integer(value.dtype) and value.size <= MAX_SYMBOLIC for value in others
    )


def moved(function: Callable[..., Any], *values: Value) -> Array | Symbolic:
    """Apply a NumPy function that only moves elements, such as take, to values that are `is_symbolic`."""
    return symbolic(function(*map(expressions, values)), values[0].dtype)


def mapped(function: Callable[..., Expr | int], *values: Value, dtype: DType | None = None) -> Array | Symbolic:
    """Apply a function of expressions, element by element, to values that are `is_symbolic` and that broadcast."""
    operands = np.broadcast_arrays(*map(expressions, values))
    results = [function(*items) for items in zip(*(operand.flat for operand in operands), strict=True)]
    return symbolic(_objects(results).reshape(operands[0].shape), values[0].dtype if dtype is None else dtype)


def folded(rule: Callable[[], Any], operands: Sequence[Any]) -> Any:
    """What a rule returns, with arrays in place of tracers if all of its operands are known or None.

    It is traced as usual if its results are much larger than its operands, as widened weights are, if computing them
    would take too much memory or time, or if it fails where it may never run.
    """
    if not all(operand is None or is_known(operand) for operand in operands):
        return rule()
    limit = sum(operand.size for operand in operands if operand is not None) + _MAX_FOLDED_GROWTH
    held = sum(operand.nbytes for operand in operands if operand is not None)
    steps = itertools.count()

    def watch(elements: int) -> None:
        if elements > max(_MAX_TEMPORARY_GROWTH * limit, _MAX_TEMPORARY) or next(steps) > _MAX_FOLDING_STEPS:
            raise _TooLarge

    def bounded() -> Any:
        results = rule()
        tracers = [leaf for leaf in trees.flatten(results)[0] if isinstance(leaf, Tracer)]
        counts = [(algebra.product(x.sizes).value, x.dtype.itemsize) for x in tracers]
        if any((count or 0) > limit or is_widening(held, (count or 0) * width) for count, width in counts):
            raise _TooLarge
        large = sum((limit if n is None else n) * width for n, width in counts if n is None or n > MAX_SYMBOLIC)
        if large and not budget.current().may_fold(large):
            raise _TooLarge
        return results

    try:
        return run_alone(bounded, watch)
    except _TooLarge:
        pass
    except Error:
        if not current().is_nested:
            raise
    return rule()


class _TooLarge(Exception):
    """Folding would store what a few ops can compute."""


def _expr(item: Any) -> Expr:
    if isinstance(item, Tracer):
        return current().expr(item)
    return item if isinstance(item, Expr) else algebra.expr(int(item))


def _objects(items: Sequence[Any]) -> Array:
    return np.fromiter(items, object, len(items))
