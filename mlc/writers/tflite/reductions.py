"""Reductions, running sums and products. Those over sliding windows are layers, which `layers.py` recognises."""

from mlc.base import algebra
from mlc.base.dtypes import BOOL, I32, I64
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.writers.tflite import layers, views
from mlc.writers.tflite.builder import Builder
from mlc.writers.tflite.elementwise import widened
from mlc.writers.tflite.model import Tensor
from mlc.writers.tflite.translator import Translator, writes
from mlc.writers.tflite.views import View

_ON_NUMBERS = {Combiner.ADD: "SUM", Combiner.MUL: "REDUCE_PROD", Combiner.MIN: "REDUCE_MIN", Combiner.MAX: "REDUCE_MAX"}
_ON_BOOLS = {
    Combiner.OR: "REDUCE_ANY",
    Combiner.MAX: "REDUCE_ANY",
    Combiner.AND: "REDUCE_ALL",
    Combiner.MIN: "REDUCE_ALL",
}


@writes(ten.ReduceOp)
def _reduce(translator: Translator, op: ten.ReduceOp) -> View | Tensor:
    """The reduced axes are kept in the tensor, where most results are broadcast against it again."""
    if op.kind.finds_position:
        return _position(translator, op)
    if (layer := layers.pool(translator, op) or layers.summed_convolution(translator, op)) is not None:
        return layer
    builder = translator.builder
    view = translator.views[op.input]
    if any(view.axes[axis] is None and view.shape[axis] != 1 for axis in op.axes.data):
        view = View.of(views.whole(builder, view, view.layout), view.layout)
    reduced = sorted(stored for axis in op.axes.data if (stored := view.axes[axis]) is not None)
    kept = view.transposed([axis for axis in range(len(view.shape)) if axis not in op.axes.data])
    if not reduced:
        return kept
    kind = (_ON_BOOLS if op.dtype == BOOL else _ON_NUMBERS).get(op.kind)
    if kind is None:
        return builder.refused("it has no such operator", [], kept.shape, op.dtype)
    x = view.tensor if op.dtype == BOOL else widened(builder, view.tensor)
    shape = tuple(algebra.ONE if axis in reduced else size for axis, size in enumerate(x.shape))
    result = builder.emit(kind, [x, builder.integers(reduced)], shape, keepDims=True)
    if not kept.shape:
        result = builder.reshape(result, ())
    return View(builder.cast(result, op.dtype), kept.axes, kept.shape)


def _position(translator: Translator, op: ten.ReduceOp) -> Tensor:
    builder = translator.builder
    shape = translator.shape(op.result)
    axis = op.axes.data[0]
    x = translator.tensor(op.input)
    if len(op.axes.data) > 1:
        axis = len(shape)
        x = translator.tensor(op.input, [*(k for k in range(x.rank) if k not in op.axes.data), *op.axes.data])
        x = builder.reshape(x, (*shape, algebra.product(x.shape[axis:])))
    if x.dtype == I64:  # which no kernel takes, so the extreme is found first
        extreme = "REDUCE_MAX" if op.kind == Combiner.ARGMAX else "REDUCE_MIN"
        kept_shape = (*x.shape[:axis], algebra.ONE, *x.shape[axis + 1 :])
        x = builder.elementwise(
            "EQUAL", x, builder.emit(extreme, [x, builder.integers([axis])], kept_shape, keepDims=True)
        )
        return _first("ARG_MAX", builder, x, axis)
    return _first("ARG_MAX" if op.kind == Combiner.ARGMAX else "ARG_MIN", builder, x, axis)


def _first(kind: str, builder: Builder, x: Tensor, axis: int) -> Tensor:
    operands = [x if x.dtype == BOOL else widened(builder, x), builder.constant(axis, I32)]
    return builder.cast(builder.emit(kind, operands, (*x.shape[:axis], *x.shape[axis + 1 :]), I32, outputType=I32), I64)


@writes(ten.ScanOp)
def _scan(translator: Translator, op: ten.ScanOp) -> View | Tensor:
    builder = translator.builder
    if op.kind != Combiner.ADD:
        return builder.refused("its only running total is a sum", [], translator.shape(op.result), op.dtype)
    order = translator.views[op.input].layout
    x = widened(builder, translator.tensor(op.input, order))
    sums = builder.emit("CUMSUM", [x, builder.constant(order.index(op.axis.data), I32)], x.shape, exclusive=False)
    return View.of(builder.cast(sums, op.dtype), order)


@writes(ten.DotOp)
def _dot(translator: Translator, op: ten.DotOp) -> View | Tensor:
    return layers.convolution(translator, op) or layers.dense(translator, op) or _matrix_product(translator, op)


def _matrix_product(translator: Translator, op: ten.DotOp) -> Tensor:
    """An operand that lies transposed is read so."""
    builder = translator.builder
    shape = translator.shape(op.result)
    *batch, rows, columns = range(len(shape))
    operands: list[Tensor] = []
    adjoints: list[bool] = []
    for side in (op.lhs, op.rhs):
        view = translator.views[side]
        adjoints.append(view.tensor.data is None and view.stored_axes[-2:] == [columns, rows])
        order = [*batch, columns, rows] if adjoints[-1] else [*batch, rows, columns]
        operands.append(widened(builder, translator.tensor(side, order)))
    product = builder.emit("BATCH_MATMUL", operands, shape, adjointLhs=adjoints[0], adjointRhs=adjoints[1])
    return builder.cast(product, op.dtype)
