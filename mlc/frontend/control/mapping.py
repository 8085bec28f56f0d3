"""vmap. The function is traced on one element, and becomes the body of a ten.map.

That op is told the shape of its results before it runs. Where the function itself decides a size, it runs once more
beforehand, on the first element, and every other element must then give the same size.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from mlc.base import algebra
from mlc.base.algebra import MAX_SIZE, ZERO, Expr, Shape
from mlc.base.errors import ArgumentError, AxisError, ShapeError, UnsupportedError
from mlc.base.limits import MAX_RANK
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.tensor.base import addressable
from mlc.frontend.arrays import masks
from mlc.frontend.arrays.dispatch import calls_back, traced
from mlc.frontend.control.branches import cond, require_callable, traced_if_array
from mlc.frontend.tracing import arguments, ops, trees
from mlc.frontend.tracing.places import placing
from mlc.frontend.tracing.promotion import array
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.frontend.tracing.variables import Journal
from mlc.reference.ops import enforce


def vmap(f: Callable[..., Any], in_axes: Any = 0, *, out_axes: Any = 0) -> Callable[..., Any]:
    """`lambda *xs: stack([f(*(x[i] for x in xs)) for i in range(n)])`, with the calls in any order or all at once.

    `in_axes` is the axis to map over, or None for an argument that every call gets whole. It is one for all, or a nest
    that follows the positional arguments to any depth. Keyword arguments are mapped over axis 0. `out_axes` says in the
    same way where the new axis goes in the results.
    """
    with placing():
        require_callable(f, "what vmap maps")

    @functools.wraps(f, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        return _map(f, in_axes, out_axes, args, kwargs)

    return mapped


@calls_back("f")
@traced
def _map(f: Callable[..., Any], in_axes: Any, out_axes: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Trace f on one element as the body of a `ten.map`, and give the stacked results."""
    trace = current()
    elements = _Elements(in_axes, args, kwargs)
    body = Scope(trace, [types.index])
    body.in_map = True
    with trace.discarding_on_error(body):
        with trace.inside(body):
            leaves, structure = trees.flatten(elements.call(f, body.counter(ZERO, elements.count)))
            rows = [array(leaf) for leaf in leaves]
            trace.add(ctl.YieldOp([trace.value(row) for row in rows]))
        given = trees.spread(out_axes, structure, functools.partial(_complaint, "out_axes", "the result"))
        axes = [arguments.axis(axis, row.ndim + 1) for axis, row in zip(given, rows, strict=True)]
        shapes = _row_shapes(f, elements, body, rows)
        for shape in shapes:
            _require_possible((elements.count, *shape))
    if not rows:
        body.block.drop_all_references()
        return structure.build([])
    results = map(trace.tensor, trace.add(ten.MapOp(elements.count, shapes, body.block)).results)
    return structure.build([ops.move_axes(y, [0], [axis]) for y, axis in zip(results, axes, strict=True)])


def _require_possible(shape: Shape) -> None:
    if len(shape) > MAX_RANK:
        raise ShapeError(f"an array has at most {MAX_RANK} axes, not {len(shape)}")
    for required in addressable(shape):
        enforce(required)


def _complaint(option: str, subject: str, path: trees.Path, expected: str, found: str) -> str:
    return f"vmap's {trees.subscripted(option, path)} is {found}, but stands for {expected} in {subject}"


class _Elements:
    """The arguments of a mapped function, and the axis of each that is mapped."""

    def __init__(self, in_axes: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        leaves, self.structure = trees.flatten((args, kwargs))
        given = trees.spread(
            in_axes, self.structure.children[0], functools.partial(_complaint, "in_axes", "the arguments")
        )
        given += [0] * (len(leaves) - len(given))
        self.leaves = [traced_if_array(x) if axis is None else array(x) for x, axis in zip(leaves, given, strict=True)]
        self.axes = {k: self._axis(k, axis) for k, axis in enumerate(given) if axis is not None}
        if not self.axes:
            raise ArgumentError("vmap needs at least one array to map over")
        lengths = [self.leaves[k].sizes[axis] for k, axis in self.axes.items()]
        self.count = arguments.common_size(lengths, "the mapped axes of vmap's arguments differ in size: {0} and {1}")
        for k, axis in self.axes.items():  # One size for all proves that the index is in range for each.
            self.leaves[k] = ops.as_shape(self.leaves[k], ops.resized(self.leaves[k].sizes, axis, self.count))

    def _axis(self, position: int, given: Any) -> int:
        rank = self.leaves[position].ndim
        axis = arguments.static_int(given, "each of vmap's in_axes")
        if not -rank <= axis < rank:
            is_keyword, *path = self.structure.paths()[position]
            name = trees.subscripted("kwargs" if is_keyword else "args", tuple(path))
            hint = "An argument that is not to be mapped needs None in in_axes."
            raise AxisError(f"vmap cannot map over axis {axis} of {name}, which has rank {rank}", hint=hint)
        return axis % rank

    def call(self, f: Callable[..., Any], index: Expr) -> Any:
        """The function's result for one element."""
        rows = {k: ops.gather(self.leaves[k], [ops.from_expr(index)], [axis]) for k, axis in self.axes.items()}
        args, kwargs = self.structure.build([rows.get(k, whole) for k, whole in enumerate(self.leaves)])
        with (journal := Journal()).opened():
            result = f(*args, **kwargs)
        for variable in journal.changes:
            message = f"the calls of a vmap are independent, so cannot change {variable.name or 'an array'} outside it"
            raise UnsupportedError(message, hint="Return the values instead.")
        return result


def _row_shapes(f: Callable[..., Any], elements: _Elements, body: Scope, rows: Sequence[Tracer]) -> list[Shape]:
    """The shapes of the body's results, in terms of values outside it. Without elements, the sizes it decides are 0."""
    decided = {n: (k, axis) for k, row in enumerate(rows) for axis, n in enumerate(row.sizes) if body.defines(n)}
    if not decided:
        return [row.sizes for row in rows]

    def measure() -> list[Tracer]:
        current().scope.in_map = True
        first = trees.flatten(elements.call(f, ZERO))[0]
        return [ops.from_expr(array(first[k]).sizes[axis]) for k, axis in decided.values()]

    measured = cond(ops.from_expr(elements.count), measure, lambda: [0] * len(decided))
    outside = {n: masks.as_size(m, algebra.expr(MAX_SIZE)) for n, m in zip(decided, measured, strict=True)}
    return [tuple(outside.get(n, n) for n in row.sizes) for row in rows]
