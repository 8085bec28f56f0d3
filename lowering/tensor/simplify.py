"""Fold constants, and remove or merge ops that do nothing new.

    transpose(transpose(x))             =>      x
    broadcast(a) + broadcast(b)         =>      broadcast(a + b)
    argsort(x)[:k]                      =>      argsort(x) first [k]

Each rewrite holds for every input. None assumes of floats what is true of real numbers only.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.utils.exceptions import VerifyException

from mlc import reference
from mlc.base import algebra, limits
from mlc.base.constants import Constant
from mlc.base.dtypes import Array
from mlc.base.errors import Error
from mlc.dialects import control as ctl
from mlc.dialects import signature, types
from mlc.dialects import tensor as ten
from mlc.dialects.index import MAX_WEIGHT, IndexedOp
from mlc.lowering.analysis.access import is_free
from mlc.lowering.analysis.weights import Derivation
from mlc.lowering.rewriting import TensorPass, blocks, rewrite, take_branch
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.legalize import missing_rewrite
from mlc.lowering.tensor.masked_updates import ChooseInPlaceOfScattering

MAX_FOLDED = 4096  # elements in a folded constant, unless an operand is as large
MAX_FIELDS = 4  # elements that may be unpacked from one of a constant


@dataclass
class SizedPattern(RewritePattern):
    """A pattern that knows the function's sizes. It must not erase an op that defines an index, which they refer to."""

    sizes: ten.Sizes

    def replace(self, op: ten.TensorOp, value: SSAValue, rewriter: PatternRewriter) -> None:
        """Replace the op by an equal value, whose type may know more or less of the shape."""
        if value.type != op.result.type:
            retyped = ten.AsShapeOp(value, self.sizes.shape(op.result), types.static_shape(op.result))
            value = rewriter.insert(retyped).result
        rewriter.replace(op, [], [value])


def _constant(value: SSAValue) -> Array | None:
    op = value.owner
    return op.value.data.array if isinstance(op, ten.ConstantOp) and op.value.data.stored is not None else None


def _try_edit(op: Operation, edit: Callable[[], None], rewriter: PatternRewriter) -> None:
    """Edit an op, and undo that if it is then bound to fail. Such a failure is for its check to report at run time."""
    operands = op.operands[:]
    properties = dict(op.properties)
    edit()
    try:
        if isinstance(op, ten.TensorOp):
            op.verify_()
    except VerifyException:
        op.operands = operands
        op.properties = properties
    else:
        rewriter.notify_op_modified(op)


class ResolveSizes(SizedPattern):
    """Write each index expression in terms of the few values that all sizes follow from."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: IndexedOp, rewriter: PatternRewriter) -> None:
        resolved = self.sizes.read(op)
        if isinstance(op, ctl.CheckOp) and op.requirement(resolved).is_proved:
            rewriter.erase(op)
            return
        symbols = op.symbol_values
        if all(isinstance(var := self.sizes(s).atom, algebra.Var) and var.payload is s for s in symbols):
            return
        if max(e.weight for group in resolved for e in group) <= MAX_WEIGHT:
            _try_edit(op, lambda: op.rebind(resolved), rewriter)


@dataclass
class FoldConstants(SizedPattern):
    """Compute an op whose operands are constant.

    Each result stays in memory until the pass ends, so the large ones have a limit in all. Weights that would grow are
    not folded, unless an op then makes something else of them: see `analysis.weights`.
    """

    folded_bytes: int = 0
    held: dict[str, int] = field(default_factory=dict[str, int])  # the bytes of the program's own constants, by digest

    def _may_keep(self, op: ten.TensorOp, sources: list[Derivation], count: int) -> bool:
        """Count a large result against the limit, and say whether it is within that."""
        for source in (step for derivation in sources for step in derivation.ops):
            if isinstance(source, ten.ConstantOp) and (stored := source.value.data.stored) is not None:
                self.held.setdefault(source.value.data.digest, stored.nbytes)
        self.folded_bytes += count * op.dtype.itemsize
        return self.folded_bytes <= limits.max_unpacked(sum(self.held.values()))

    def _is_worth_folding(self, op: ten.TensorOp, sources: list[Derivation], count: int) -> bool:
        stored = max((array.size for derivation in sources for array in derivation.arrays), default=0)
        largest = max(count, *(math.prod(size or 0 for size in types.static_shape(x)) for x in op.operands))
        if not stored and any(isinstance(step, ten.IotaOp) for derivation in sources for step in derivation.ops):
            return False  # as ops, they take no memory and have a known range
        if any(len(derivation.ops) > 1 for derivation in sources):
            if is_free(op) or not stored or largest > MAX_FIELDS * stored:
                return False
        elif largest > max(MAX_FOLDED, stored) or (is_free(op) and stored > MAX_FOLDED):
            return False
        whole = Derivation.of(op.result)
        return whole is None or not whole.is_widened

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.TensorOp, rewriter: PatternRewriter) -> None:
        shape = types.static_shape(op.result)
        if None in shape or not op.operands or isinstance(op, ten.BroadcastOp):
            return
        sources = list(itertools.takewhile(bool, map(Derivation.of, op.operands)))
        if len(sources) < len(op.operands) or missing_rewrite(op):
            return
        if isinstance(op.parent_op(), ten.FusionOp):  # a kernel gets its constants as operands
            return
        known = cast(list[Derivation], sources)
        count = math.prod(cast(tuple[int, ...], shape))
        if not self._is_worth_folding(op, known, count):
            return
        if count > MAX_FOLDED and not self._may_keep(op, known, count):
            return
        try:
            arrays = [derivation.evaluated() for derivation in known]
            folded = reference.compute(op, arrays, [tuple(e.value or 0 for e in g) for g in self.sizes.exprs(op)])
        except Error:
            return  # it raises at run time, if it is reached
        self.held.setdefault((constant := Constant.of(folded)).digest, 0)
        rewriter.replace(op, ten.ConstantOp(constant))


class FoldScalars(SizedPattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.ExtractOp, rewriter: PatternRewriter) -> None:
        if op.result.first_use is None or types.rank(op.input):
            return
        source = op.input.owner
        if types.is_index(op.result) and (array := _constant(op.input)) is not None:
            number = rewriter.insert(ten.SizeOp(min(int(array), algebra.INT_MAX)))
            rewriter.replace_all_uses_with(op.result, number.result)
        elif isinstance(source, ten.FromElementsOp) and source.elements[0].type == op.result.type:
            is_lossless = not types.is_index(op.result) or source.dtype == np.int64  # a narrower one has wrapped
            if is_lossless:
                rewriter.replace_all_uses_with(op.result, source.elements[0])


class ForwardEmpty(SizedPattern):
    """A tensor with no elements need not be computed."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.TensorOp, rewriter: PatternRewriter) -> None:
        if op.tensors and 0 in types.static_shape(op.result) and not missing_rewrite(op):
            if isinstance(op, ten.AsShapeOp) and isinstance(op.input.owner, ten.EmptyOp):
                return
            self.replace(op, rewriter.insert(ten.EmptyOp(self.sizes.shape(op.result), op.dtype)).result, rewriter)


@dataclass
class RemoveIdentities(SizedPattern):
    keeps_updates: bool = False  # whether an update of a whole tensor stays, since it marks a write to an input

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.TensorOp, rewriter: PatternRewriter) -> None:
        if (source := self.unchanged_operand(op)) is not None and source.type == op.result.type:
            rewriter.replace(op, [], [source])

    def unchanged_operand(self, op: ten.TensorOp) -> SSAValue | None:
        def same_shape(value: SSAValue) -> SSAValue | None:
            return value if self.sizes.shape(value) == self.sizes.shape(op.result) else None

        match op:
            case ten.CastOp() | ten.BitcastOp():
                return op.input
            case ten.ResizeOp():
                return same_shape(op.input)
            case ten.TransposeOp() if op.axes.data == tuple(range(len(op.axes.data))):
                return op.input
            case ten.SliceOp() if set(op.steps.data) <= {1}:
                return same_shape(op.input)
            case ten.UpdateSliceOp() if set(op.steps.data) <= {1} and not self.keeps_updates:
                return same_shape(op.update)
            case ten.ConcatOp() if len(op.inputs) == 1:
                return op.inputs[0]
            case _:
                return None


class MergeMovements(SizedPattern):
    """Two transposes, reshapes or broadcasts in a row are one."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.ResizeOp | ten.TransposeOp, rewriter: PatternRewriter) -> None:
        first = op.input.owner
        if isinstance(op, ten.TransposeOp) and isinstance(first, ten.TransposeOp):
            merged = ten.TransposeOp(first.input, [first.axes.data[axis] for axis in op.axes.data])
            self.replace(op, rewriter.insert(merged).result, rewriter)
        elif isinstance(first, ten.ResizeOp) and type(first) is type(op):
            _try_edit(op, lambda: op.operands.__setitem__(0, first.input), rewriter)


class ComputeBeforeBroadcasting(SizedPattern):
    """f(broadcast(a), broadcast(b)) is broadcast(f(a, b)), which has fewer elements to compute."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.FunctionOp | ten.CastOp, rewriter: PatternRewriter) -> None:
        sources = [source.input for operand in op.operands if isinstance(source := operand.owner, ten.BroadcastOp)]
        if len(sources) < len(op.operands) or (isinstance(op, ten.FunctionOp) and op.FUNCTION.name == "pow"):
            return  # pow can raise, and the result may have no elements
        largest = max(sources, key=types.rank)
        shape = self.sizes.shape(largest)
        like = types.static_shape(largest)
        if any(types.rank(s) and (self.sizes.shape(s) != shape or s.type != largest.type) for s in sources):
            return
        operands = [
            s if types.rank(s) == len(shape) else rewriter.insert(ten.BroadcastOp(s, shape, like)).result
            for s in sources
        ]
        small = rewriter.insert(type(op).create(operands=operands, result_types=[types.tensor_type(like, op.dtype)]))
        rewriter.replace(op, ten.BroadcastOp(small.result, self.sizes.shape(op.result), types.static_shape(op.result)))


class RankOnlyWhatIsRead(SizedPattern):
    """argsort(x)[:k] is a top-k."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.SliceOp, rewriter: PatternRewriter) -> None:
        if not isinstance(ranking := op.input.owner, ten.ArgsortOp) or not op.input.has_one_use():
            return
        axis = ranking.axis.data
        starts, extents = self.sizes.read(op)
        count = starts[axis] + extents[axis]
        ranked = self.sizes.shape(op.input)[axis]
        is_fewer = count != ranked and algebra.proves_le(0, count) and algebra.proves_le(count, ranked)
        if is_fewer and op.steps.data[axis] == 1:
            fewer = rewriter.insert(ten.ArgsortOp(ranking.input, axis, ranking.is_descending, count))
            _try_edit(op, lambda: op.operands.__setitem__(0, fewer.result), rewriter)


class TakeKnownBranch(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ctl.IfOp, rewriter: PatternRewriter) -> None:
        if any(map(types.is_index, op.results)):
            return
        test = op.selector.owner
        if isinstance(test, ten.ExtractOp) and (array := _constant(test.input)) is not None and array.ndim == 0:
            take_branch(op, 0 if array else 1, rewriter)


class ForwardUnchangedValues(SizedPattern):
    """A carry that the body passes on is its initial value, and a result that both branches agree on is that value.

    A switch is left alone, because its result also depends on its index being in range.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ctl.LoopOp | ctl.IfOp, rewriter: PatternRewriter) -> None:
        yields = [ctl.yielded(block) for block in blocks(op)]
        for position, result in enumerate(op.results):
            if isinstance(op, ctl.IfOp):
                if len({values[position] for values in yields}) == 1 and not op.is_ancestor(yields[0][position].owner):
                    rewriter.replace_all_uses_with(result, yields[0][position])
                continue
            passed = yields[-1][position]
            while isinstance(view := passed.owner, ten.AsShapeOp):
                passed = view.input
            if passed is op.carries[position]:
                for value in (result, *ctl.carry_arguments(op, position)):
                    rewriter.replace_all_uses_with(value, op.inits[position])


@dataclass(frozen=True)
class Simplify(TensorPass):
    """Fold constants, sizes and branches; remove and merge ops that only move data."""

    name = "simplify"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        sizes = ten.Sizes()
        first = [pattern(sizes) for pattern in (ResolveSizes, FoldConstants, FoldScalars, ForwardEmpty)]
        identities = RemoveIdentities(sizes, keeps_updates=signature.has_writes(function))
        later = (MergeMovements, ComputeBeforeBroadcasting, RankOnlyWhatIsRead, ForwardUnchangedValues)
        later += (ChooseInPlaceOfScattering,)
        rewrite(function, *first, identities, *(pattern(sizes) for pattern in later), TakeKnownBranch(), repeat=True)
