"""Replace a map of straight-line code by the same ops on tensors with one more leading axis.

    %y = ten.map %i to 64 rows [3] {
      %j = ten.from_elements %i
      %row = ten.gather %x[%j] axes [0]         =>      %y = ten.exp %x : tensor<64x3xf32>
      %e = ten.exp %row : tensor<3xf32>
      ctl.yield %e
    }

Products then become real matrix products, and the rest fuses with the code around it. The price is memory: a map holds
its temporaries for one index at a time, and a batch holds them for all.

A value is varying if it depends on the index, and invariant otherwise. Invariant ops stay as they are, behind a test
for an empty batch if they can raise. Only tensors may vary, so a map is left alone if the index reaches a size, a
slice's start, a check, a branch's condition or a loop.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base import algebra
from mlc.base.algebra import Expr, Shape, Var
from mlc.base.dtypes import BOOL, I64
from mlc.base.limits import MAX_RANK
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.attributes import NumberAttr
from mlc.dialects.signature import SIZES_CHECKED
from mlc.dialects.tensor.base import addressable
from mlc.lowering.analysis.access import Elementwise, Movement, is_root
from mlc.lowering.rewriting import TensorPass, blocks, captured, erase, insert_before

# A temporary may be this many times the map's inputs and results, as a network's hidden layer is. Far beyond that it is
# a table of all pairs, which the map never needs to hold.
MAX_GROWTH = 256
SMALL_TEMPORARY = 1 << 22  # elements, which are stored whatever the growth
LARGE_SIZE = 1 << 20  # what a dynamic size may turn out to be

_Op = TypeVar("_Op", bound=Operation)
_HAS_RULE = (
    *(ten.FunctionOp, ten.CastOp, ten.BitcastOp, ten.WhereOp),
    *(ten.ResizeOp, ten.TransposeOp, ten.SliceOp, ten.UpdateSliceOp, ten.WindowOp, ten.ConcatOp, ten.GatherScatterOp),
    *(ten.ReduceOp, ten.ScanOp, ten.DotOp, ten.OrderingOp, ten.CompressOp),
    *(ten.ComplexOp, ten.PartOp, ten.DftOp),
)


class _Analysis:
    """Finds what varies in a map's body, and whether the map should be batched."""

    def __init__(self, op: ten.MapOp, sizes: ten.Sizes) -> None:
        self.map = op
        self.sizes = sizes
        self.count = sizes.read(op)[0][1]
        self.varying: set[SSAValue] = {op.counter}
        self.ops: list[Operation] = []  # the varying ones
        self.is_worthwhile = self._visit(op.body.block) and self._is_well_formed() and not self._stores_too_much()

    def _visit(self, block: Block) -> bool:
        """Find the varying ops. False if one of them has no rule."""
        for op in block.ops:
            if not isinstance(op, ten.DimOp | ctl.YieldOp) and not self.varying.isdisjoint(captured(op)):
                if not self._has_rule(op):
                    return False
                self.varying.update(op.results)
                self.ops.append(op)
        return True

    def _has_rule(self, op: Operation) -> bool:
        if isinstance(op, ten.FromElementsOp):
            return len(op.elements) == 1
        if any(not types.is_tensor(value) for value in op.operands if value in self.varying):
            return False
        if isinstance(op, ctl.IfOp):  # such as the guard of an inner map
            return all(map(types.is_tensor, op.results)) and all(map(self._visit, blocks(op)))
        return op.threshold not in self.varying if isinstance(op, ten.NmsOp) else isinstance(op, _HAS_RULE)

    def shape(self, value: SSAValue) -> Shape:
        """The shape of a value's batch, which has the map's count as one more leading axis."""
        return (self.count, *self.sizes.shape(value))

    def _is_well_formed(self) -> bool:
        """Whether the batched ops would verify. One that is bound to fail would not, once its sizes are written out."""
        shapes = [self.shape(result) for op in self.ops for result in op.results]
        needed = [required for shape in set(shapes) for required in addressable(shape)]
        for op in (self.map, *self.ops, ctl.terminator(self.map.body.block)):
            needed += self.sizes.requirements(op)
        return all(len(shape) <= MAX_RANK for shape in shapes) and not any(required.is_broken for required in needed)

    def _stores_too_much(self) -> bool:
        """Whether a batched temporary would be far larger than the map's own inputs and results."""
        ends = filter(types.is_tensor, (*captured(self.map), *self.map.results))
        held = algebra.total(algebra.product(self.sizes.shape(value)) for value in ends)
        stored = {_unmoved(result) for op in self.ops for result in op.results if _may_be_stored(result)}
        counts = {algebra.product(self.shape(value)) for value in stored if value in self.varying}
        return any(_outgrows(count, held) for count in counts)

    def needs_guard(self) -> bool:
        """Whether the batch may be empty, and its ops could then raise what the map does not."""
        return self.count.bounds[0] < 1 and any(map(self._may_fail_without_rows, list(self.map.body.block.ops)))

    def _may_fail_without_rows(self, op: Operation) -> bool:
        """Whether the batched op could raise for an empty batch, as by checking an invariant index before its loop."""
        if op.regions or isinstance(op, ctl.CheckOp) or self.checks(op):
            return True
        if isinstance(op, ten.GatherScatterOp):
            return not self.varying.issuperset(op.index_tensors)
        return isinstance(op, ten.FunctionOp) and op.checks_elements and op.operands[1] not in self.varying

    def checks(self, op: Operation) -> list[ctl.Requirement]:
        """What the op needs of sizes, apart from room, which is checked for the whole batch."""
        return [required for required in self.sizes.requirements(op) if required.error != "memory"]


def _may_be_stored(value: SSAValue) -> bool:
    """Whether fusion might store the value. It surely does not if one op reads it once, an element at a time."""
    users = {use.operation for use in value.uses if not isinstance(use.operation, ten.DimOp)}
    needs_memory = any(is_root(user) or isinstance(user, ten.BroadcastOp | ctl.YieldOp) for user in users)
    return needs_memory or len(users) > 1 or (isinstance(op := value.owner, Operation) and is_root(op))


def _unmoved(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, Movement):
        value = op.input
    return value


def _outgrows(temporary: Expr, held: Expr) -> bool:
    """Whether the temporary is too large in the worst case, where shared dynamic sizes are large and others are 1."""

    def worst(var: Var) -> Expr:
        size = LARGE_SIZE if var in temporary.vars and var in held.vars else 1
        return algebra.expr(min(max(size, var.bounds[0]), var.bounds[1]))

    needed, given = (count.substitute(worst).value or 0 for count in (temporary, held))
    return needed > max(SMALL_TEMPORARY, MAX_GROWTH * given)


class _Batcher:
    def __init__(self, analysis: _Analysis) -> None:
        self.analysis = analysis
        self.map = analysis.map
        self.sizes = analysis.sizes
        self.count = analysis.count
        self.varying_ops = set(analysis.ops)
        self.batches: dict[SSAValue, SSAValue] = {}  # of each varying value
        self.current: Operation = self.map  # new ops go before it, and take its location

    def run(self) -> None:
        op = self.map
        body = self.map.body.block
        is_guarded = self.analysis.needs_guard()
        self.check(op)
        self.block(body)
        end = self.current = ctl.terminator(body)
        end.operands = [self.as_result(value, result) for value, result in zip(end.operands, op.results, strict=True)]
        for old in reversed(self.analysis.ops):
            erase(old)
        body.erase_arg(op.counter)
        op.body.detach_block(body)
        self.current = op
        Rewriter.replace_op(op, [], self.guarded(body) if is_guarded else self.inlined(body))

    def inlined(self, body: Block) -> Sequence[SSAValue]:
        results = ctl.yielded(body)
        erase(ctl.terminator(body))
        Rewriter.inline_block(body, InsertPoint.before(self.map))
        return results

    def guarded(self, body: Block) -> Sequence[SSAValue]:
        """Run the body only if there are rows."""
        results = self.map.results
        flag = self.tensor(ten.FromElementsOp([self.add(ten.SizeOp(self.count)).result], (), BOOL))
        empties = [self.tensor(ten.EmptyOp(self.sizes.shape(result), types.dtype_of(result))) for result in results]
        otherwise = Block([ctl.YieldOp(list(map(self.as_result, empties, results)))])
        branch = self.add(ctl.IfOp(self.add(ten.ExtractOp(flag)).result, [body, otherwise]))
        return list(map(self.as_result, branch.results, results))

    def block(self, block: Block) -> None:
        for op in list(block.ops):
            self.current = op
            if isinstance(op, ten.DimOp) and op.input in self.batches:
                op.operands[0], op.axis = self.batches[op.input], NumberAttr(op.axis.data + 1)
            elif isinstance(op, ctl.YieldOp):
                self.check(op)
                op.operands = list(map(self.batch, op.operands))
            elif op in self.varying_ops:
                self.check(op)
                results = [self.rule(op)] if isinstance(op, ten.TensorOp) else self.branch(op)
                self.batches.update(zip(op.results, map(self.as_batch, results, op.results), strict=True))

    def branch(self, op: Operation) -> Sequence[SSAValue]:
        branches = [region.detach_block(0) for region in op.regions]
        for block in branches:
            self.block(block)
        self.current = op
        return self.add(ctl.IfOp(op.operands[0], branches)).results

    def rule(self, op: ten.TensorOp) -> SSAValue:
        """The op for every index at once."""
        count = self.count
        batch = self.batch
        shape = self.analysis.shape(op.result)
        match op:
            case ten.FromElementsOp():
                positions = self.tensor(ten.IotaOp(shape, 0, I64))
                return positions if op.dtype == I64 else self.tensor(ten.CastOp(positions, op.dtype))
            case ten.GatherOp():
                return self.gather(op)
            case ten.DotOp():
                return self.dot(op)
            case ten.WhereOp():
                batched = ten.WhereOp(*(self.aligned(operand, len(shape)) for operand in op.operands))
            case ten.BroadcastOp():
                batched = ten.BroadcastOp(self.aligned(op.input, len(shape)), shape)
            case ten.ResizeOp():
                batched = type(op)(batch(op.input), shape)
            case ten.TransposeOp():
                batched = ten.TransposeOp(batch(op.input), [0, *_shifted(op.axes.data)])
            case ten.SliceOp():
                starts, extents = self.sizes.read(op)
                batched = ten.SliceOp(batch(op.input), [0, *starts], [count, *extents], [1, *op.steps.data])
            case ten.UpdateSliceOp():
                (starts,) = self.sizes.read(op)
                batched = ten.UpdateSliceOp(batch(op.input), batch(op.update), [0, *starts], [1, *op.steps.data])
            case ten.WindowOp():
                axes = _shifted(op.axes.data)
                (extents,) = self.sizes.read(op)
                batched = ten.WindowOp(batch(op.input), axes, extents, op.steps.data, op.dilations.data)
            case ten.ConcatOp():
                batched = ten.ConcatOp(list(map(batch, op.inputs)), op.axis.data + 1)
            case ten.ScatterOp():
                batched = ten.ScatterOp(batch(op.input), *self.own_row_indices(op), batch(op.update), op.kind)
            case ten.ReduceOp():
                batched = op.applied_to(batch(op.input), _shifted(op.axes.data))
            case ten.ScanOp():
                batched = ten.ScanOp(batch(op.input), op.axis.data + 1, op.kind)
            case ten.DftOp():
                batched = ten.DftOp(batch(op.input), op.axis.data + 1)
            case ten.SortOp():
                batched = ten.SortOp(batch(op.input), op.axis.data + 1, op.is_descending)
            case ten.ArgsortOp():
                batched = ten.ArgsortOp(batch(op.input), op.axis.data + 1, op.is_descending, self.sizes.read(op)[0][0])
            case ten.CompressOp():
                batched = ten.CompressOp(batch(op.input), batch(op.keep), self.sizes.read(op)[0][0])
            case ten.NmsOp():
                batched = ten.NmsOp(batch(op.boxes), op.threshold, self.sizes.read(op)[0][0])
            case _:
                assert isinstance(op, Elementwise | ten.ComplexOp | ten.PartOp), op.name
                result = types.tensor_type(self.static_shape(op.result), op.dtype)
                batched = type(op).create(operands=list(map(batch, op.operands)), result_types=[result])
        return self.tensor(batched)

    def gather(self, op: ten.GatherOp) -> SSAValue:
        if op.input not in self.batches:
            if self.reads_own_row(op):
                return self.moved(op.input, op.axes.data[0], 0)
            return self.tensor(ten.GatherOp(op.input, list(map(self.batch, op.indices)), op.axes.data))
        if any(index in self.batches for index in op.indices):
            return self.tensor(ten.GatherOp(self.batch(op.input), *self.own_row_indices(op)))
        found = self.tensor(ten.GatherOp(self.batch(op.input), op.indices, _shifted(op.axes.data)))
        return self.moved(found, types.rank(op.indices[0]), 0)

    def reads_own_row(self, op: ten.GatherOp) -> bool:
        """Whether the gather is x[i], on an axis as long as the map's count. All rows together are then x itself."""
        index, *others = op.indices
        is_counter = isinstance(index.owner, ten.FromElementsOp) and index.type == types.tensor_type((), I64)
        return is_counter and not others and self.sizes.shape(op.input)[op.axes.data[0]] == self.count

    def own_row_indices(self, op: ten.GatherScatterOp) -> tuple[list[SSAValue], list[int]]:
        """Indices and axes with which each index of the map stays in its own row of a batch."""
        rows = self.tensor(ten.IotaOp(self.analysis.shape(op.index_tensors[0]), 0, I64))
        return [rows, *map(self.batch, op.index_tensors)], [0, *_shifted(op.axes.data)]

    def dot(self, op: ten.DotOp) -> SSAValue:
        """The batched product. If one side is invariant, the batch becomes more rows of a single product."""
        if op.rhs not in self.batches:
            return self.stacked_product(self.batch(op.lhs), op.rhs)
        if op.lhs not in self.batches:
            return self.flipped(self.stacked_product(self.flipped(self.batch(op.rhs)), self.flipped(op.lhs)))
        return self.tensor(ten.DotOp(self.batch(op.lhs), self.batch(op.rhs)))

    def stacked_product(self, batch: SSAValue, matrix: SSAValue) -> SSAValue:
        count, *outer, m, depth = self.sizes.shape(batch)
        n = self.sizes.shape(matrix)[-1]
        rows = self.tensor(ten.ReshapeOp(self.moved(batch, 0, len(outer)), [*outer, count * m, depth]))
        product = self.tensor(ten.DotOp(rows, matrix))
        return self.moved(self.tensor(ten.ReshapeOp(product, [*outer, count, m, n])), len(outer), 0)

    def flipped(self, value: SSAValue) -> SSAValue:
        return self.moved(value, types.rank(value) - 1, types.rank(value) - 2)

    def moved(self, value: SSAValue, source: int, destination: int) -> SSAValue:
        """NumPy's moveaxis. It is a reshape, which needs no copy, if the elements keep their order."""
        shape = self.sizes.shape(value)
        axes = [axis for axis in range(len(shape)) if axis != source]
        axes.insert(destination, source)
        if (long := [axis for axis in axes if shape[axis] != 1]) != sorted(long):
            return self.tensor(ten.TransposeOp(value, axes))
        return value if source == destination else self.tensor(ten.ReshapeOp(value, [shape[axis] for axis in axes]))

    def batch(self, value: SSAValue) -> SSAValue:
        """The value for every index."""
        if value in self.batches:
            return self.batches[value]
        return self.tensor(ten.BroadcastOp(value, self.analysis.shape(value), self.static_shape(value)))

    def aligned(self, value: SSAValue, rank: int) -> SSAValue:
        """A value's batch at this rank. The axes of size 1 that broadcasting adds go after the batch axis."""
        batch = self.batch(value)
        missing = rank - 1 - types.rank(value)
        shape = [self.count, *[1] * missing, *self.sizes.shape(value)]
        return self.tensor(ten.ReshapeOp(batch, shape)) if missing else batch

    def static_shape(self, value: SSAValue) -> types.StaticShape:
        """The static shape of a value's batch. It follows from the value's type, so equal types stay equal."""
        return (self.count.value, *types.static_shape(value))

    def as_batch(self, batch: SSAValue, value: SSAValue) -> SSAValue:
        if types.static_shape(batch) != self.static_shape(value):
            batch = self.tensor(ten.AsShapeOp(batch, self.analysis.shape(value), self.static_shape(value)))
        self.sizes.shapes[batch] = self.analysis.shape(value)
        return batch

    def as_result(self, batch: SSAValue, result: SSAValue) -> SSAValue:
        shape = self.sizes.shape(result)
        if batch.type == result.type and self.sizes.shape(batch) == shape:
            return batch
        return self.tensor(ten.AsShapeOp(batch, shape, types.static_shape(result)))

    def check(self, op: Operation) -> None:
        """Check sizes before the op is batched, so that an error speaks of one row."""
        for required in self.analysis.checks(op):
            self.add(ctl.CheckOp(required))

    def tensor(self, op: ten.TensorOp) -> SSAValue:
        return self.add(op).result

    def add(self, op: _Op) -> _Op:
        return insert_before(op, self.current)


def _shifted(axes: Sequence[int]) -> list[int]:
    return [axis + 1 for axis in axes]


def batch_maps(roots: Sequence[Operation], sizes: ten.Sizes) -> None:
    """Batch the maps in these ops where that is worthwhile, the innermost first."""
    for op in [op for root in roots for op in root.walk(region_first=True) if isinstance(op, ten.MapOp)]:
        if (analysis := _Analysis(op, sizes)).is_worthwhile:
            _Batcher(analysis).run()


@dataclass(frozen=True)
class BatchMaps(TensorPass):
    """Turn maps of straight-line code into ops on whole batches."""

    name = "batch-maps"

    def applies_to(self, function: func.FuncOp) -> bool:
        is_checked = SIZES_CHECKED in function.attributes  # then the new ops would get no checks
        return super().applies_to(function) and not is_checked

    def run(self, function: func.FuncOp) -> None:
        batch_maps([function], ten.Sizes())
