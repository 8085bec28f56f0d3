"""Give each element a loop of its own, where a loop over whole arrays treats every element apart.

    while any(on):                              for each element, in parallel:
        z = where(on, f(z), z)          =>          while on:
        on = g(z)                                       z = where(on, f(z), z); on = g(z)

The carries then stay in registers, and an element that is done costs nothing more. The body must be elementwise, apart
from code on scalars that all elements share and that nothing uses after the loop. It may hold one vote, which asks
whether any element is still on, if `analysis/settling.py` proves that an element which is done need not wait for the
others. A loop with no vote, which all elements run in lockstep, is rewritten too if it may have many elements.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base import algebra
from mlc.base.algebra import Expr, Shape, Var
from mlc.base.constants import Constant
from mlc.base.dtypes import BOOL
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.analysis.access import Elementwise, is_free
from mlc.lowering.analysis.settling import Settling, mask_of
from mlc.lowering.analysis.terms import overwrites_all
from mlc.lowering.rewriting import TensorPass, blocks, rewrite
from mlc.lowering.tensor.check_sizes import check_sizes

FEWEST_ELEMENTS = 16  # that repay the rewrite, if the elements stop at different times
FEWEST_IN_LOCKSTEP = 4096  # that repay it otherwise. Fewer stay in the nearest cache, and hide one another's latency

_TESTS_FOR_ZERO = ("ten.eq", "ten.ne", "ten.gt")


def _is_vote(op: ten.ReduceOp) -> bool:
    """Whether the reduction is a vote: all that the program learns from it is whether any element is on, or off."""
    if types.rank(op.result) or types.dtype_of(mask_of(op)) != BOOL:
        return False
    if op.kind != Combiner.ADD:
        return op.kind in (Combiner.OR, Combiner.AND)

    def tests_for_zero(user: Operation) -> bool:
        other = user.operands[1].owner if user.name in _TESTS_FOR_ZERO else None
        if not isinstance(other, ten.ConstantOp):
            return False
        has_data = other.value.data.stored is not None
        return has_data and bool(other.value.data.array == 0)

    cannot_wrap_to_zero = op.dtype.itemsize == 8
    return cannot_wrap_to_zero and all(tests_for_zero(use.operation) for use in op.result.uses)


def _is_used(value: SSAValue) -> bool:
    return any(not isinstance(use.operation, ten.DimOp) for use in value.uses)


class _Analysis:
    def __init__(self, loop: ctl.LoopOp) -> None:
        self.loop = loop
        self.sizes = sizes = ten.Sizes()
        self.shapes = [sizes.shape(init) for init in loop.inits]
        self.shape: Shape = max(self.shapes, key=len)
        self.used = [result.index for result in loop.results if _is_used(result)]
        self.votes: list[ten.ReduceOp] = []
        self.checks: set[Operation] = set()  # that may fail
        self.invariants: list[Operation] = []

    def can_be_mapped(self) -> bool:
        if not self.shape or not self.used or any(self.shapes[position] != self.shape for position in self.used):
            return False
        if not set(self.shapes) <= {(), self.shape} or not self._is_elementwise():
            return False
        most = algebra.product(self.shape).bounds[1]
        if not self.votes:
            return most >= FEWEST_IN_LOCKSTEP
        if len(self.votes) > 1 or most < FEWEST_ELEMENTS or not isinstance(self.loop, ctl.WhileOp):
            return False
        return Settling(self.loop, self.votes[0], self.used, self.checks).holds()

    def _is_elementwise(self) -> bool:
        for position, shape in enumerate(self.shapes):  # supposing that the carries keep their sizes
            self.sizes.shapes.update(dict.fromkeys(ctl.carry_arguments(self.loop, position), shape))
        if not all(self._has_rule(op) for block in blocks(self.loop) for op in list(block.ops)):
            return False
        return list(map(self.sizes.shape, ctl.yielded(self.loop.body.block))) == self.shapes

    def _has_rule(self, op: Operation) -> bool:
        """Whether the op can run for one element alone. It also collects the votes, the checks and the invariants."""
        if isinstance(op, ten.DimOp | ctl.YieldOp | ctl.ConditionOp):
            return True
        if isinstance(op, ctl.IfOp):
            return all(self._has_rule(inner) for arm in blocks(op) for inner in list(arm.ops)) and self._joins_alike(op)
        if isinstance(op, ctl.CheckOp):
            if op.requirement(self.sizes.read(op)).is_proved:
                return True
            self.checks.add(op)  # it moves into each element's loop, so an empty array would skip it
            return algebra.proves_le(1, algebra.product(self.shape)) and not self._reads_a_size(op)
        if self.sizes.requirements(op):
            return False
        if isinstance(op, ten.ExtractOp | ten.SizeOp | ten.FromElementsOp):
            tensors = filter(types.is_tensor, (*op.operands, *op.results))
            return not any(map(types.rank, tensors)) and not self._reads_a_size(op)
        if isinstance(op, ten.ReduceOp):
            self.votes.append(op)
            return _is_vote(op) and self.sizes.shape(op.input) == self.shape
        is_view = is_free(op) and not isinstance(op, ten.GatherOp)
        if (is_view or isinstance(op, ten.ConstantOp)) and all(map(self._is_outside, op.operands)):
            self.invariants.append(op)
            return True
        if isinstance(op, ten.FunctionOp) and op.checks_elements:
            return False  # which may raise for an element that is off
        if isinstance(op, ten.UpdateSliceOp):
            return overwrites_all(op) and self.sizes.shape(op.result) == self.shape
        is_elementwise = isinstance(op, Elementwise | ten.BroadcastOp | ten.AsShapeOp | ten.EmptyOp)
        return is_elementwise and self.sizes.shape(op.results[0]) in ((), self.shape)

    def _joins_alike(self, op: ctl.IfOp) -> bool:
        """Whether both arms give tensors of one shape, which is then that of the result."""
        for result, *yielded in zip(op.results, *map(ctl.yielded, blocks(op)), strict=True):
            if not types.is_tensor(result) or len(shapes := set(map(self.sizes.shape, yielded))) > 1:
                return False
            self.sizes.shapes[result] = shapes.pop()
        return all(self.sizes.shape(result) in ((), self.shape) for result in op.results)

    def _reads_a_size(self, op: Operation) -> bool:
        """Whether the op needs the size of a tensor inside the loop, where there will be only single elements."""
        return any(isinstance(value.owner, ten.DimOp) and not self._is_outside(value) for value in op.operands)

    def _is_outside(self, value: SSAValue) -> bool:
        return not self.loop.is_ancestor(value.owner) or value.owner in self.invariants


class _Mapper:
    """Builds the loop for one element."""

    def __init__(self, analysis: _Analysis, rewriter: PatternRewriter) -> None:
        self.analysis = analysis
        self.rewriter = rewriter
        self.count = algebra.product(analysis.shape)
        self.body = Block(arg_types=[types.index])
        self.counter: Expr = Var.counter(self.body.args[0], algebra.ZERO, self.count).expr
        self.elements: dict[SSAValue, SSAValue] = {}

    def add(self, op: Operation, block: Block, like: Operation | None = None) -> Operation:
        op.location = (like or self.analysis.loop).location
        block.add_op(op)
        return op

    def element(self, value: SSAValue) -> SSAValue:
        if value in self.elements or not types.is_tensor(value) or not types.rank(value):
            return self.elements.get(value, value)
        if isinstance(spread := value.owner, ten.BroadcastOp) and not types.rank(spread.input):
            return spread.input
        whole = self.rewriter.insert(ten.BroadcastOp(value, self.analysis.shape)).result
        flat = self.rewriter.insert(ten.ReshapeOp(whole, [self.count])).result
        scalar = self.add(ten.ExtractOp(flat, [self.counter]), self.body).results
        self.elements[value] = self.add(ten.FromElementsOp(scalar, (), types.dtype_of(value)), self.body).results[0]
        return self.elements[value]

    def region(self, old: Block) -> Region:
        new = Block(arg_types=map(_element_type, old.args))
        self.elements.update(zip(old.args, new.args, strict=True))
        for op in old.ops:
            is_proved = isinstance(op, ctl.CheckOp) and op not in self.analysis.checks
            if isinstance(op, ten.ResizeOp | ten.ReduceOp):  # for one element, a broadcast or a vote is its operand
                self.elements[op.result] = self.element(op.input)
            elif isinstance(op, ten.UpdateSliceOp):
                self.elements[op.result] = self.element(op.update)
            elif isinstance(op, ten.EmptyOp):
                zero = ten.ConstantOp(Constant.of(np.zeros((), op.dtype)))
                self.elements[op.result] = self.add(zero, new, op).results[0]
            elif not isinstance(op, ten.DimOp) and not is_proved:
                self.copy(op, new)
        return Region(new)

    def copy(self, op: Operation, block: Block) -> Operation:
        copy = type(op).create(
            operands=list(map(self.element, op.operands)),
            result_types=list(map(_element_type, op.results)),
            properties=op.properties,
            regions=list(map(self.region, blocks(op))),
        )
        self.elements.update(zip(op.results, copy.results, strict=True))
        return self.add(copy, block, op)

    def results(self) -> list[SSAValue]:
        """The values that replace the loop's results. An unused one becomes its initial value, which has its shape."""
        loop = self.analysis.loop
        shape = self.analysis.shape
        used = self.analysis.used
        own = self.copy(loop, self.body)
        self.add(ctl.YieldOp([own.results[position] for position in used]), self.body)
        mapped = self.rewriter.insert(ten.MapOp(self.count, [()] * len(used), self.body))
        values = list(loop.inits)
        for position, flat in zip(used, mapped.results, strict=True):
            shaped = ten.ReshapeOp(flat, shape, types.static_shape(values[position]))
            values[position] = self.rewriter.insert(shaped).result
        return values


def _element_type(value: SSAValue) -> Attribute:
    return types.tensor_type((), types.dtype_of(value)) if types.is_tensor(value) else value.type


class MapMaskedLoop(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ctl.WhileOp | ctl.ForOp, rewriter: PatternRewriter) -> None:
        if not op.inits or not all(map(types.is_tensor, op.inits)):
            return
        if (analysis := _Analysis(op)).can_be_mapped():
            for invariant in analysis.invariants:
                invariant.detach()
                rewriter.insert(invariant)
            rewriter.replace(op, [], _Mapper(analysis, rewriter).results())


@dataclass(frozen=True)
class MapMaskedLoops(TensorPass):
    """Turn an elementwise loop over arrays into a loop for each element, where that provably gives the same."""

    name = "map-masked-loops"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        rewrite(function, MapMaskedLoop())
