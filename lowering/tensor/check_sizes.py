"""Make explicit what tensor ops require of dynamic sizes, so that later passes may assume it.

    %sum = ten.add %a, %b : tensor<?xf32>       ctl.check %n == %m shape "the operands of add differ ..."
                                            =>  %sum = ten.add %a, %b : tensor<?xf32>

What the algebra proves, and what has been checked on every path to the op, costs nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation

from mlc.base.algebra import Expr, proves_le
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.signature import SIZES_CHECKED
from mlc.dialects.tensor.base import addressable
from mlc.lowering.rewriting import TensorPass, blocks, insert_before


def check_sizes(function: func.FuncOp) -> None:
    """Insert the checks, unless the function has them already. So each pass that relies on them can call this."""
    if SIZES_CHECKED not in function.attributes:
        function.attributes[SIZES_CHECKED] = UnitAttr()
        sizes = ten.Sizes()
        given = [required for argument in function.args for required in addressable(sizes.shape(argument))]
        _check_block(function.body.block, sizes, {margin for required in given for margin in _margins(required)})


def _margins(required: ctl.Requirement) -> list[Expr]:
    """The requirement's margins that are not yet proved."""
    return [margin for margin in required.margins if not proves_le(0, margin)]


def _unchanging_sizes(op: Operation, sizes: ten.Sizes) -> Iterator[tuple[Expr, Expr]]:
    """Each dynamic size of a carry or a result that is the same on every path there, paired with that value."""
    if not isinstance(op, ctl.LoopOp | ctl.BranchOp):
        return
    for position, result in enumerate(op.results):
        if not types.is_tensor(result) or None not in types.static_shape(result):
            continue
        if isinstance(op, ctl.LoopOp):
            incoming = [op.inits[position], ctl.yielded(op.body.block)[position]]
            joined = [result, *(block.args[position - len(op.results)] for block in blocks(op))]
        else:
            incoming = [ctl.yielded(block)[position] for block in blocks(op)]
            joined = [result]
        for axis, (first, *others) in enumerate(zip(*map(sizes.shape, incoming), strict=True)):
            if others and all(other == first for other in others):
                yield from ((sizes.shape(value)[axis], first) for value in joined)


def _check_block(block: Block, sizes: ten.Sizes, facts: set[Expr]) -> None:
    """Insert the checks of one block. `facts` are the margins that are known not to be negative on entry."""
    learned: set[Expr] = set()

    def is_new(required: ctl.Requirement) -> bool:
        new = set(_margins(required)) - facts
        facts.update(new)
        learned.update(new)
        return bool(new)

    for op in list(block.ops):
        for size, known_size in _unchanging_sizes(op, sizes):
            facts.update([size - known_size, known_size - size])
        if isinstance(op, ctl.CheckOp):
            is_new(required := op.requirement(sizes.read(op)))
            if required.error == "bounds" and required.is_on_an_index:  # the index is used wrapped
                is_new(required._replace(value=ctl.wrapped(required.value, required.high + 1), low=0))
        else:
            for required in filter(is_new, sizes.requirements(op)):
                insert_before(ctl.CheckOp(required), op)
        for inner in blocks(op):
            _check_block(inner, sizes, facts)
    facts -= learned


@dataclass(frozen=True)
class CheckSizes(TensorPass):
    """Insert a run-time check for each requirement on sizes that cannot be proved."""

    name = "check-sizes"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
