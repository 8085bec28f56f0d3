"""The tangent of each `ten` op that is not simply linear in its operands."""

from functools import singledispatch
from typing import Any

from xdsl.ir import Operation

from mlc.base import algebra
from mlc.base.errors import UnsupportedError
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.frontend import functions as fn
from mlc.frontend.control.loops import fori_loop
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.gradients.functions import PARTIALS
from mlc.gradients.sites import Site, total

ALWAYS_LINEAR = (
    *(ten.CastOp, ten.WhereOp, ten.ComplexOp, ten.PartOp, ten.DftOp, ten.GatherOp, ten.CompressOp),
    *(ten.ResizeOp, ten.TransposeOp, ten.SliceOp, ten.UpdateSliceOp, ten.WindowOp, ten.ConcatOp),
)
CONSTANT = (ten.ConstantOp, ten.EmptyOp, ten.IotaOp, ten.DimOp, ten.SizeOp, ten.BitcastOp, ten.ArgsortOp, ten.NmsOp)
"""The ops that pass on no change: they have no operand of floats or no such result, or only reinterpret bits."""


def is_linear(op: Operation) -> bool:
    """Whether its tangent is the same op, on the tangents of its operands."""
    if isinstance(op, ten.ReduceOp | ten.ScanOp | ten.ScatterOp):
        return op.kind in (Combiner.ADD, Combiner.SET)
    return isinstance(op, ALWAYS_LINEAR)


@singledispatch
def tangent_of(op: Operation, site: Site) -> Tracer | None:
    """The tangent of an op's result, in ops that are linear in its operands' tangents. None is zero."""
    raise UnsupportedError(f"{op.name} has no derivative rule")


@tangent_of.register
def function(op: ten.FunctionOp, site: Site) -> Tracer | None:
    [y] = site.results
    operands = [ops.as_shape(x, y.sizes) for x in site.operands]
    pairs = zip(PARTIALS[op.FUNCTION.name], site.tangents, strict=False)
    return total(partial(ops.as_shape(d, y.sizes), y, *operands) for partial, d in pairs if partial and d is not None)


@tangent_of.register
def dot(op: ten.DotOp, site: Site) -> Tracer | None:
    a, b = site.operands
    da, db = site.tangents
    terms = [None if da is None else ops.dot(da, b), None if db is None else ops.dot(a, db)]
    return total(None if term is None else ops.as_shape(term, site.results[0].sizes) for term in terms)


def _product_of_earlier(x: Tracer, axis: int) -> Tracer:
    """For each element, the product of those before it along the axis."""
    padded = ops.concat([ops.full(ops.resized(x.sizes, axis, 1), 1, x.dtype), x], axis)
    return ops.scan(ops.narrow(padded, axis, 0, x.sizes[axis]), axis, Combiner.MUL)


@tangent_of.register
def reduce(op: ten.ReduceOp, site: Site) -> Tracer:
    """The tangent of a product or an extreme.

    The slope of a factor is the product of the others, which is found without dividing. Elements that tie for an
    extreme share its derivative evenly.
    """
    [x] = site.operands
    [y] = site.results
    axes = op.axes.data
    if op.kind == Combiner.MUL:
        rows = ops.as_rows(x, axes)
        others = _product_of_earlier(rows, 0) * fn.flip(_product_of_earlier(fn.flip(rows, 0), 0), 0)
        unmerged = ops.reshape(others, (*(x.sizes[axis] for axis in axes), *y.sizes))
        slopes = ops.move_axes(unmerged, range(len(axes)), axes)
        return ops.reduce(site.tangent(0) * slopes, axes, Combiner.ADD)
    hits = ops.cast(x == ops.expand(y, axes), x.dtype)
    count = fn.maximum(ops.reduce(hits, axes, Combiner.ADD), 1)
    return ops.reduce(site.tangent(0) * hits, axes, Combiner.ADD) / count


@tangent_of.register
def scan(op: ten.ScanOp, site: Site) -> Tracer:
    """A running product or extreme is a recurrence, and so is its tangent."""
    x, y, d = (ops.move_axes(each, [op.axis.data], [0]) for each in (*site.operands, *site.results, site.tangent(0)))
    of_total, of_element = PARTIALS[op.kind.value]
    assert of_total and of_element

    def step(i: Tracer, tangents: Tracer) -> Tracer:
        at = current().expr(i)
        previous = ops.narrow(y, 0, at - 1, 1)
        change = ops.narrow(tangents, 0, at - 1, 1)
        result, element, own = (ops.narrow(each, 0, at, 1) for each in (y, x, tangents))
        row = of_total(change, result, previous, element) + of_element(own, result, previous, element)
        return ops.update_window(tangents, row, [at, *[0] * (x.ndim - 1)], [1] * x.ndim)

    return ops.move_axes(fori_loop(1, x.shape[0], step, d), [0], [op.axis.data])


@tangent_of.register
def sort(op: ten.SortOp, site: Site) -> Tracer:
    """The tangents are put in the order of their elements."""
    [x] = site.operands
    axis = op.axis.data
    order = ops.argsort(x, axis, op.is_descending, x.sizes[axis])
    return fn.take_along_axis(site.tangent(0), order, axis)


@tangent_of.register
def scatter(op: ten.ScatterOp, site: Site) -> Tracer:
    """The tangent of a scatter, which is a reduction in which each element of the result has terms of its own."""
    x, update, *indices = site.operands
    [y] = site.results
    axes = op.axes.data

    def combined(first: Tracer, others: Tracer, kind: Combiner = Combiner.ADD) -> Tracer:
        return ops.scatter(first, indices, axes, others, kind)

    def picked(whole: Tracer) -> Tracer:
        return ops.as_shape(ops.gather(whole, indices, axes), update.sizes)

    if op.kind == Combiner.MUL:
        zeros = combined(ops.cast(x == 0, x.dtype), ops.cast(update == 0, x.dtype))
        product = combined(fn.where(x == 0, 1, x), fn.where(update == 0, 1, update), Combiner.MUL)
        slopes = _other_factors(x, product, zeros), _other_factors(update, picked(product), picked(zeros))
        return combined(site.tangent(0) * slopes[0], site.tangent(1) * slopes[1])
    hits = ops.cast(x == y, x.dtype), ops.cast(update == picked(y), x.dtype)
    return combined(site.tangent(0) * hits[0], site.tangent(1) * hits[1]) / fn.maximum(combined(*hits), 1)


def _other_factors(factor: Tracer, product: Tracer, zeros: Tracer) -> Any:
    """The product of all but one factor, given that of those which are not zero, and how many are."""
    return fn.where(zeros > (factor == 0), 0, product / fn.where(factor == 0, 1, factor))


# Scalars outside tensors occur only in IR that is written by hand. The tangent of one is a tensor of rank 0.


@tangent_of.register
def extract(op: ten.ExtractOp, site: Site) -> Tracer:
    (position,) = current().sizes.read(op)
    return ops.reshape(ops.window(site.tangent(0), position, (algebra.ONE,) * len(position), [1] * len(position)), ())


@tangent_of.register
def insert(op: ten.InsertOp, site: Site) -> Tracer:
    (position,) = current().sizes.read(op)
    element = ops.reshape(site.tangent(1), [1] * len(position))
    return ops.update_window(site.tangent(0), element, position, [1] * len(position))


@tangent_of.register
def from_elements(op: ten.FromElementsOp, site: Site) -> Tracer:
    elements = [ops.reshape(ops.cast(site.tangent(k), op.dtype), [1]) for k in range(len(op.elements))]
    return ops.reshape(ops.concat(elements, 0), site.results[0].sizes)
