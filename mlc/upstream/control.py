"""Calls, the `scf` dialect, and those of mlc's own ops that have regions, in which upstream ops may stand."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from xdsl.ir import Block, Operation

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.dtypes import I64
from mlc.base.errors import IRError
from mlc.dialects import control as ctl
from mlc.frontend import functions as fn
from mlc.frontend.control import branches, loops
from mlc.frontend.control.mapping import vmap
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, number
from mlc.upstream.interpreter import Interpreter, dtype_of, rule, size


@rule("func.call")
def _call(interpreter: Interpreter, op: Any, *operands: Tracer) -> list[Tracer]:
    callee = interpreter.functions[op.callee.string_value()]
    if callee.is_declaration:
        raise IRError(f"@{callee.sym_name.data} has no body")
    return interpreter.run(callee.body.block, operands)


def _arms(interpreter: Interpreter, op: Operation) -> list[Callable[[], list[Tracer]]]:
    """A function that traces each region of an op. One for a region that has been left out does nothing."""
    return [partial(interpreter.run, region.block, []) if region.blocks else list for region in op.regions]


@rule("scf.execute_region")
def _execute_region(interpreter: Interpreter, op: Operation) -> list[Tracer]:
    return _arms(interpreter, op)[0]()


@rule("scf.if", "ctl.if")
def _if(interpreter: Interpreter, op: Operation, flag: Tracer) -> list[Tracer]:
    return branches.cond(flag, *_arms(interpreter, op))


@rule("ctl.switch")
def _switch(interpreter: Interpreter, op: Operation, index: Tracer) -> list[Tracer]:
    return branches.switch(index, _arms(interpreter, op))


@rule("scf.index_switch")
def _index_switch(interpreter: Interpreter, op: Any, index: Tracer) -> list[Tracer]:
    """The first region is the default."""
    chosen = ops.scalar(0, I64)
    for position, case in enumerate(op.cases.get_values(), 1):
        chosen = fn.where(index == case, position, chosen)
    return branches.switch(chosen, _arms(interpreter, op))


def _counted(
    interpreter: Interpreter, body: Block, start: Expr, stop: Expr, step: Expr, inits: Sequence[Tracer]
) -> Any:
    arguments.require_at_least(step, algebra.ONE, "the step of a loop must be positive, not {0}")
    trip_count = algebra.maximum(algebra.ceildiv(stop - start, algebra.maximum(step, 1)), 0)

    def iteration(done: Tracer, carries: list[Tracer]) -> list[Tracer]:
        counter = ops.from_expr(start + size(done) * step, dtype_of(body.args[0].type))
        return interpreter.run(body, [counter, *carries])

    return loops.fori_loop(0, number(current().scope, trip_count), iteration, list(inits))


@rule("scf.for")
def _for(interpreter: Interpreter, op: Operation, start: Tracer, stop: Tracer, step: Tracer, *inits: Tracer) -> Any:
    return _counted(interpreter, op.regions[0].block, size(start), size(stop), size(step), inits)


def _exprs(interpreter: Interpreter, op: ctl.CountedOp) -> Sequence[Sequence[Expr]]:
    return op.read(lambda value: size(interpreter.values[value]))


@rule("ctl.for")
def _own_for(interpreter: Interpreter, op: ctl.ForOp, *operands: Tracer) -> Any:
    start, stop = _exprs(interpreter, op)[0]
    return _counted(interpreter, op.body.block, start, stop, algebra.expr(op.step.data), operands[: len(op.results)])


@rule("ten.map")
def _map(interpreter: Interpreter, op: ctl.CountedOp, *symbols: Tracer) -> list[Tracer]:
    (_, count), *row_shapes = _exprs(interpreter, op)

    def rows(index: Tracer) -> list[Tracer]:
        found = interpreter.run(op.body.block, [index])
        return [ops.as_shape(row, tuple(shape)) for row, shape in zip(found, row_shapes, strict=True)]

    return vmap(rows)(ops.iota((count,)))


@rule("scf.while", "ctl.while")
def _while(interpreter: Interpreter, op: Operation, *inits: Tracer) -> list[Tracer]:
    """The first region of an `scf.while` also gives the second its arguments, and the loop its results."""
    before, after = (partial(interpreter.run, region.block) for region in op.regions)
    test = op.regions[0].block
    if isinstance(op, ctl.WhileOp) or tuple(ctl.terminator(test).operands[1:]) == tuple(test.args):
        return loops.while_loop(lambda carries: before(carries)[0], after, list(inits))
    return loops.while_loop(lambda state: state[0], lambda state: before(after(state[1:])), before(inits))[1:]
