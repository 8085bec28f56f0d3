"""Loops, branches and checks. Every loop becomes a WHILE, and every branch an IF."""

from collections.abc import Callable, Sequence

from xdsl.ir import Block, Operation

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, INT_MIN, ONE, ZERO, Expr, Shape
from mlc.base.dtypes import I32, I64, DType
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.writers.tflite.builder import Builder
from mlc.writers.tflite.model import Operator, Subgraph, Tensor
from mlc.writers.tflite.signs import checked_indices
from mlc.writers.tflite.translator import Translator, writes

_Type = tuple[Shape, DType]
_Body = Callable[[list[Tensor]], Sequence[Tensor]]


def _subgraph(builder: Builder, input_types: Sequence[_Type], body: _Body) -> Subgraph:
    inputs = [Tensor(shape, dtype) for shape, dtype in input_types]
    with builder.subgraph(inputs) as graph:
        graph.outputs = list(body(inputs))
    return graph


def _results(translator: Translator, block: Block, arguments: Sequence[Tensor] = ()) -> list[Tensor]:
    return [translator.tensor(value) for value in translator.run(block, arguments)]


def _branch(builder: Builder, flag: Tensor, if_true: _Body, if_false: _Body, types: Sequence[_Type]) -> list[Tensor]:
    arms = {"thenSubgraphIndex": _subgraph(builder, [], if_true), "elseSubgraphIndex": _subgraph(builder, [], if_false)}
    return builder.add(Operator("IF", [flag], options=arms), types)


def _loop(
    builder: Builder, inits: Sequence[Tensor], test: Subgraph, body: Subgraph, types: Sequence[_Type]
) -> list[Tensor]:
    return builder.add(
        Operator("WHILE", list(inits), options={"condSubgraphIndex": test, "bodySubgraphIndex": body}), types
    )


@writes(ctl.IfOp)
def _if(translator: Translator, op: ctl.IfOp) -> list[Tensor]:
    return _branch(
        translator.builder,
        translator.views[op.selector].tensor,
        lambda _: _results(translator, op.then_region.block),
        lambda _: _results(translator, op.else_region.block),
        [translator.type_of(result) for result in op.results],
    )


@writes(ctl.SwitchOp)
def _switch(translator: Translator, op: ctl.SwitchOp) -> list[Tensor]:
    """A binary search among the cases."""
    builder = translator.builder
    selector = translator.sizes(op.selector)
    _require(builder, ctl.index_in_range(selector, len(op.cases), "a switch"))
    position = builder.index(ctl.wrapped(selector, len(op.cases)), I32)
    types = [translator.type_of(result) for result in op.results]

    def among(start: int, stop: int) -> list[Tensor]:
        if stop - start == 1:
            return _results(translator, op.cases[start].block)
        middle = (start + stop) // 2
        is_early = builder.elementwise("LESS", position, middle)
        return _branch(builder, is_early, lambda _: among(start, middle), lambda _: among(middle, stop), types)

    return among(0, len(op.cases))


@writes(ctl.WhileOp)
def _while(translator: Translator, op: ctl.WhileOp) -> list[Tensor]:
    def subgraph(block: Block) -> Subgraph:
        types = [translator.type_of(argument) for argument in block.args]
        return _subgraph(translator.builder, types, lambda carries: _results(translator, block, carries))

    inits = [translator.tensor(init) for init in op.inits]
    types = [translator.type_of(result) for result in op.results]
    return _loop(translator.builder, inits, subgraph(op.test.block), subgraph(op.body.block), types)


def _counted(
    builder: Builder,
    bounds: Sequence[Expr],
    step: int,
    inits: Sequence[Tensor],
    carried: Sequence[_Type],
    body: _Body,
    types: Sequence[_Type],
) -> list[Tensor]:
    """A loop whose body takes the counter and the carries, and gives the next carries."""
    dtype = I32 if all(map(builder.is_of_int32, bounds)) and step == 1 else I64
    start, stop = (builder.index(bound, dtype) for bound in bounds)
    counter: _Type = ((), dtype)
    test = _subgraph(builder, [counter, *carried], lambda state: [builder.elementwise("LESS", state[0], stop)])
    step_graph = _subgraph(
        builder, [counter, *carried], lambda state: [builder.elementwise("ADD", state[0], step), *body(state)]
    )
    return _loop(builder, [start, *inits], test, step_graph, [counter, *types])[1:]


@writes(ctl.ForOp)
def _for(translator: Translator, op: ctl.ForOp) -> list[Tensor]:
    return _counted(
        translator.builder,
        translator.sizes.read(op)[0],
        op.step.data,
        [translator.tensor(init) for init in op.inits],
        [translator.type_of(carry) for carry in op.carries],
        lambda state: _results(translator, op.body.block, state),
        [translator.type_of(result) for result in op.results],
    )


@writes(ten.MapOp)
def _map(translator: Translator, op: ten.MapOp) -> list[Tensor]:
    """A loop that fills in one row of each result at a time."""
    builder = translator.builder
    types = [translator.type_of(result) for result in op.results]

    def fill_row(state: list[Tensor]) -> list[Tensor]:
        counter, *stacks = state
        rows = [builder.reshape(row, (ONE, *row.shape)) for row in _results(translator, op.body.block, [counter])]
        corners = [builder.integers([translator.sizes(op.counter), *[ZERO] * (row.rank - 1)]) for row in rows]
        return [
            builder.emit("DYNAMIC_UPDATE_SLICE", each, each[0].shape)
            for each in zip(stacks, rows, corners, strict=True)
        ]

    blanks = [builder.broadcast(builder.constant(0, dtype), shape) for shape, dtype in types]
    return _counted(builder, translator.sizes.read(op)[0], 1, blanks, types, fill_row, types)


@writes(ctl.CheckOp)
def _check(translator: Translator, op: ctl.CheckOp) -> list[Tensor]:
    """LiteRT's operators check shapes themselves, as its gathers do the sign of an index."""
    required = op.requirement(translator.sizes.read(op))
    is_left_out = required.error in ("shape", "memory") or checked_indices(op) is not None
    if not is_left_out and required not in _checked_by_next_operator(translator, op):
        _require(translator.builder, required)
    return []


def _checked_by_next_operator(translator: Translator, check: Operation) -> list[ctl.Requirement]:
    """SLICE and PAD fail by themselves if a window does not fit."""
    op = check.next_op
    while isinstance(op, ctl.CheckOp):
        op = op.next_op
    is_pad = isinstance(op, ten.UpdateSliceOp) and not translator.views[op.input].stored_axes
    if isinstance(op, ten.SliceOp | ten.UpdateSliceOp) and (is_pad or isinstance(op, ten.SliceOp)):
        return translator.sizes.requirements(op) if set(op.steps.data) == {1} else []
    return []


def _require(builder: Builder, required: ctl.Requirement) -> None:
    low, high = algebra.expr(required.low), algebra.expr(required.high)
    sides = [(low, required.value)] if low != INT_MIN else []
    sides += [(required.value, high)] if high != INT_MAX else []
    unproved = [pair for pair in sides if not algebra.proves_le(*pair)]
    tests = [builder.elementwise("LESS_EQUAL", builder.index(a, I64), builder.index(b, I64)) for a, b in unproved]
    if tests:
        builder.require(builder.folded("LOGICAL_AND", tests))
