"""Keep tiny tensors in registers, through loops and branches too.

    %next = ten.add %i, %one : tensor<i32>   =>   %next = arith.addi %i, %one : i32

Each tiny op is computed at every index, by the rules that kernels use, and becomes a `ten.from_elements`. Its tiny
users look through that to the scalars, so it survives only where a large op or the function's result needs it.
"""

import itertools
import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.dialects import arith, func
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.constants import Constant
from mlc.base.dtypes import BOOL, widened
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.walking import walk
from mlc.lowering.analysis.access import Elementwise, Index, Movement, interleave, is_free, window_index
from mlc.lowering.analysis.dependence import versions
from mlc.lowering.analysis.updates import outliving_views
from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.dsl.values import index_value
from mlc.lowering.kernels.elements import Elements, unrolled
from mlc.lowering.rewriting import TensorPass, ancestors, blocks, rewrite, take_regions
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.legalize import missing_rewrite

TINY = 9  # elements: a 3 x 3 matrix
FEW_SELECTS = 4  # which cost less than a store and the loads after it
_MAX_VIEWS = 8  # how many to look through on the way to an element


def is_tiny(value: SSAValue) -> bool:
    if not types.is_tensor(value):
        return False
    shape = types.static_shape(value)
    return None not in shape and 0 < math.prod(cast(tuple[int, ...], shape)) <= TINY


def can_scalarize(op: ten.TensorOp) -> bool:
    if not is_tiny(op.result) or missing_rewrite(op):
        return False
    if isinstance(op, ten.ReduceOp | ten.DotOp | ten.ConcatOp | ten.UpdateSliceOp):
        return all(map(is_tiny, op.tensors))
    return isinstance(op, Elementwise | Movement | ten.GatherOp | ten.IotaOp)


def _tiny_shape(value: SSAValue) -> tuple[int, ...]:
    return cast(tuple[int, ...], types.static_shape(value))


def _indices(value: SSAValue) -> list[Index]:
    return [tuple(map(algebra.expr, index)) for index in np.ndindex(_tiny_shape(value))]


class Registers(Elements):
    """Builds the elements of tiny tensors as scalars. Every index is a constant, and every loop is unrolled."""

    _views = 0
    opaque: Container[Operation | Block] = ()  # the views that must not be looked through

    def move_before(self, op: Operation) -> None:
        assert op.parent is not None
        self.k.scopes[1:] = []
        self.k.enter(op.parent, op, guarded=True)
        self.k.location = op.location

    def at(self, value: SSAValue, index: Index) -> Val:
        op = value.owner
        dtype = types.dtype_of(value)
        if 0 in types.static_shape(value):  # a check has failed before this point
            return self.k.const(0, dtype)
        if isinstance(op, ten.ConstantOp) and op.value.data.stored is not None and _within(index, value):
            return self.rule(op, index)
        is_view = isinstance(op, Movement | ten.GatherOp | ten.IotaOp) and is_free(op) and self._views < _MAX_VIEWS
        if (is_view and op not in self.opaque) or isinstance(op, ten.FromElementsOp):
            self._views += 1
            element = self.rule(op, index)
            self._views -= 1
            return element
        inside = [
            algebra.ZERO if i.value is not None and not _within((i,), value, axis) else i
            for axis, i in enumerate(index)
        ]
        return Val(self.k, dtype, self.k.pure("extract", lambda: ten.ExtractOp(value, inside), [value], inside))

    def wrapped(self, position: Expr, size: Expr) -> Expr:
        return ctl.wrapped(position, size)

    def scalars(self, value: SSAValue) -> list[SSAValue]:
        return [self.at(value, index).ssa for index in _indices(value)]

    def reduce(self, kind: Combiner, start: Expr, stop: Expr, body: Callable[[Expr], Sequence[Val]]) -> list[Val]:
        return unrolled(kind, start, stop, body)

    def product_in_order(self, op: ten.ReduceOp, index: Index, extents: algebra.Shape) -> Val:
        def factor(position: Expr) -> list[Val]:
            element = interleave(index, op.axes.data, algebra.delinearize(position, extents))
            return [self.at(op.input, element).astype(widened(op.dtype))]

        return self.reduce(Combiner.MUL, algebra.ZERO, algebra.product(extents), factor)[0]

    def _updated(self, op: ten.UpdateSliceOp, index: Index) -> Val:
        """An element after an update: a select among the old one and each new one that might land there."""
        element = self.at(op.input, index)
        starts = self.sizes.read(op)[0]
        for source in _indices(op.update):
            axes = zip(starts, source, op.steps.data, index, strict=True)
            distances = [start + j * step - i for start, j, step, i in axes]
            if all(distance.bounds[0] <= 0 <= distance.bounds[1] for distance in distances):
                lands_here = self.k.const(1, BOOL)
                for distance in distances:
                    if distance != 0:
                        lands_here &= Val.of_index(self.k, distance).eq(0)
                element = lands_here.select(self.at(op.update, source), element)
        return element

    def compute(self, op: ten.TensorOp, index: Index) -> Val:
        """Like `rule`, and also for the ops that kernels compute only as a whole."""
        match op:
            case ten.ConcatOp():
                axis = op.axis.data
                position = cast(int, index[op.axis.data].value)
                pieces = iter(op.inputs)
                while position >= (length := _tiny_shape(piece := next(pieces))[axis]):
                    position -= length
                return self.at(piece, (*index[:axis], algebra.expr(position), *index[axis + 1 :]))
            case ten.UpdateSliceOp():
                return self._updated(op, index)
            case ten.DotOp():

                def term(i: Expr) -> list[Val]:
                    a = self.at(op.lhs, (*index[:-1], i))
                    b = self.at(op.rhs, (*index[:-2], i, index[-1]))
                    return [a.astype(widened(op.dtype)) * b.astype(widened(op.dtype))]

                return self.reduce(Combiner.ADD, algebra.ZERO, self.sizes.shape(op.lhs)[-1], term)[0].astype(op.dtype)
            case _:
                return self.rule(op, index)


def _within(index: Index, value: SSAValue, first_axis: int = 0) -> bool:
    """Whether the index is constant, and not known to be outside the tensor."""
    sizes = types.static_shape(value)[first_axis:]
    return all(
        i.value is not None and i.value >= 0 and (n is None or i.value < n) for i, n in zip(index, sizes, strict=False)
    )


@dataclass
class ScalarPattern(RewritePattern):
    registers: Registers
    in_memory: set[SSAValue]  # the tensors that stay tensors, however tiny
    split: dict[Block, list[bool]]  # which of the values that a block yields are to become scalars

    def expand(self, values: Sequence[SSAValue], chosen: Sequence[bool]) -> list[SSAValue]:
        pairs = itertools.zip_longest(values, chosen[: len(values)])
        return [
            scalar for value, is_split in pairs for scalar in (self.registers.scalars(value) if is_split else [value])
        ]


class ScalarizeOp(ScalarPattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.TensorOp, rewriter: PatternRewriter) -> None:
        if op.result in self.in_memory or not can_scalarize(op):
            return
        self.registers.move_before(op)
        elements = [self.registers.compute(op, index) for index in _indices(op.result)]
        # An element that is an index expression stays one, so that a gather with it can be proved in range.
        k = self.registers.k
        scalars = [index_value(k, e.expr) if e.expr is not None and e.number is None else e.ssa for e in elements]
        rewriter.replace(op, ten.FromElementsOp(scalars, _tiny_shape(op.result), op.dtype))


class StoreElements(ScalarPattern):
    """A tiny update of a large tensor is a few stores, and needs no kernel."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.UpdateSliceOp, rewriter: PatternRewriter) -> None:
        if op.result in self.in_memory or not is_tiny(op.update) or op.result.type != op.input.type:
            return
        self.registers.move_before(op)
        sizes = self.registers.sizes
        tensor = op.input
        for index, element in zip(_indices(op.update), self.registers.scalars(op.update), strict=True):
            shape = sizes.shape(tensor)
            tensor = rewriter.insert(ten.InsertOp(tensor, element, window_index(op, index, sizes))).result
            sizes.shapes[tensor] = shape
        rewriter.replace(op, [], [tensor])


class ForwardElement(ScalarPattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.ExtractOp, rewriter: PatternRewriter) -> None:
        if isinstance(op.input.owner, ten.FromElementsOp | ten.ConstantOp):
            self.registers.move_before(op)
            element = self.registers.at(op.input, self.registers.sizes.read(op)[0])
            k = self.registers.k
            rewriter.replace(op, [], [index_value(k, element.as_index()) if types.is_index(op.result) else element.ssa])


class ScalarizeControl(ScalarPattern):
    """Give each tiny carry or result one scalar for each element. `ScalarizeYield` then does the same inside."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ctl.LoopOp | ctl.BranchOp, rewriter: PatternRewriter) -> None:
        chosen = [is_tiny(result) and result not in self.in_memory for result in op.results]
        if not any(chosen):
            return
        self.registers.move_before(op)
        operands = self.expand(op.operands[:], chosen if isinstance(op, ctl.LoopOp) else [])
        for block in blocks(op):
            self.split[block] = chosen
            for argument, is_split in zip(block.args[::-1], chosen[::-1], strict=False):
                if is_split:
                    self.split_argument(argument, op)
        parts_types = [
            _scalar_types(old) if is_split else [old.type] for old, is_split in zip(op.results, chosen, strict=True)
        ]
        result_types = [part for parts in parts_types for part in parts]
        new = type(op).create(
            operands=operands, result_types=result_types, properties=op.properties, regions=take_regions(op)
        )
        new.attributes = op.attributes
        rewriter.insert(new)
        remaining = iter(new.results)
        results: list[SSAValue] = []
        for old, is_split, wanted in zip(op.results, chosen, parts_types, strict=True):
            parts = [next(remaining) for _ in wanted]
            results.append(rewriter.insert(_join(parts, old)).result if is_split else parts[0])
        rewriter.replace(op, [], results)

    def split_argument(self, argument: BlockArgument, op: Operation) -> None:
        block = argument.block
        parts = [block.insert_arg(scalar_type, argument.index) for scalar_type in _scalar_types(argument)]
        joined = _join(parts, argument)
        joined.location = op.location
        block.insert_op_before(joined, cast(Operation, block.first_op))
        argument.replace_all_uses_with(joined.result)
        block.erase_arg(argument)


def _scalar_types(value: SSAValue) -> list[Attribute]:
    return [types.scalar_type(types.dtype_of(value))] * math.prod(_tiny_shape(value))


def _join(parts: Sequence[SSAValue], like: SSAValue) -> ten.FromElementsOp:
    for part in parts:
        part.name_hint = like.name_hint
    return ten.FromElementsOp(parts, _tiny_shape(like), types.dtype_of(like))


class ScalarizeYield(ScalarPattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ctl.YieldOp, rewriter: PatternRewriter) -> None:
        if op.parent is not None and op.parent in self.split:
            self.registers.move_before(op)
            op.operands = self.expand(op.operands[:], self.split[op.parent])
            rewriter.notify_op_modified(op)


class AvoidStores(RewritePattern):
    """Replace a `ten.from_elements` that a kernel reads by a broadcast or a constant, where that saves its stores."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.FromElementsOp, rewriter: PatternRewriter) -> None:
        if len(op.elements) == 1 or not any(isinstance(use.operation, ten.TensorOp) for use in op.result.uses):
            return
        k = KernelBuilder.before(op)
        shape = _tiny_shape(op.result)
        if len(set(op.elements)) == 1:
            one = ten.FromElementsOp(op.elements[:1], (), op.dtype)
            rewriter.replace(op, [one, ten.BroadcastOp(one.result, shape)])
        elif op.elements and all(map(_is_number, op.elements)):
            numbers = [k.wrap(element, op.dtype).number for element in op.elements]
            rewriter.replace(op, ten.ConstantOp(Constant.of(np.array(numbers, op.dtype).reshape(shape))))


def _is_number(scalar: SSAValue) -> bool:
    return isinstance(scalar.owner, arith.ConstantOp) and not types.is_index(scalar)


def _indexed_at_run_time(function: func.FuncOp) -> set[SSAValue]:
    """The tiny carries that a loop stores into at run-time indices, in all their versions.

    In registers such a store is a select for each element. That pays only for very few, or across the lanes of a map.
    """
    found: set[SSAValue] = set()
    for op in walk(function):
        if not isinstance(op, ctl.LoopOp) or any(isinstance(outer, ten.MapOp) for outer in ancestors(op)):
            continue
        for position, carry in enumerate(op.carries):
            if is_tiny(carry) and carry not in found and math.prod(_tiny_shape(carry)) > FEW_SELECTS:
                uses = list(versions(carry, op))
                updates = (user for _, user, operand in uses if isinstance(user, ten.UpdateSliceOp) and operand == 0)
                if any(update.symbol_count for update in updates):
                    found.update([op.results[position], *(value for value, _, _ in uses)])
    return found


@dataclass(frozen=True)
class Scalarize(TensorPass):
    """Turn tensors of a few elements into scalars, loop carries included."""

    name = "scalarize"

    def prepare(self, function: func.FuncOp) -> set[SSAValue]:
        """Get the function ready, and return the tensors that must stay in memory."""
        return set()

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        if any(isinstance(op, ten.FusionOp | ten.CallOp) for op in walk(function)):
            return
        in_memory = self.prepare(function)
        split = dict[Block, list[bool]]()
        indexed = _indexed_at_run_time(function) - in_memory
        sizes = ten.Sizes()
        body = function.body.block
        # Constants go before an anchor of their own, since any other op may be replaced.
        body.insert_op_before(anchor := ten.SizeOp(0), cast(Operation, body.first_op))
        registers = Registers(KernelBuilder.before(anchor, sizes), sizes)
        registers.opaque = outliving_views(function)
        patterns = (ScalarizeOp, StoreElements, ForwardElement, ScalarizeControl, ScalarizeYield)
        kept = {pattern: in_memory if pattern is StoreElements else in_memory | indexed for pattern in patterns}
        rewrite(function, *(pattern(registers, kept[pattern], split) for pattern in patterns))
        body.erase_op(anchor)
        rewrite(function, AvoidStores())
