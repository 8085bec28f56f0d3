"""Which elements of its operands a tensor op reads to make one element of its result.

Fusion plans with these rules and the kernels are built with them, so the two cannot disagree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr, Shape, Var
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.analysis.borders import bordered_pieces
from mlc.lowering.analysis.cost import estimate

Index: TypeAlias = tuple[Expr, ...]

Elementwise: TypeAlias = ten.FunctionOp | ten.CastOp | ten.BitcastOp | ten.WhereOp
Movement: TypeAlias = ten.ResizeOp | ten.TransposeOp | ten.SliceOp | ten.WindowOp
Reshaping: TypeAlias = ten.ReshapeOp | ten.AsShapeOp  # these keep the elements and their order, so share memory
Update: TypeAlias = ten.UpdateSliceOp | ten.ScatterOp
Selection: TypeAlias = ten.OrderingOp | ten.CompressOp | ten.NmsOp

MAX_NETWORK = 12  # the longest row that a sorting network takes


def is_free(op: Operation) -> bool:
    """Whether the op computes nothing for each element, so can be repeated wherever it is used."""
    match op:
        case ten.ConstantOp():
            return op.value.data.is_splat
        case ten.FromElementsOp():
            return len(op.elements) == 1
        case ten.GatherOp():
            return types.rank(op.indices[0]) == 0
        case _:
            return isinstance(op, Movement | ten.IotaOp)


def operand_index(op: Elementwise | Movement, operand: SSAValue, index: Index, sizes: ten.Sizes) -> Index:
    """The index of the operand's element that goes into the result's element at `index`."""
    match op:
        case ten.BroadcastOp() | ten.WhereOp():
            return _unbroadcast(index, sizes.shape(op.result), sizes.shape(operand))
        case ten.TransposeOp():
            return tuple(index[op.axes.data.index(axis)] for axis in range(len(index)))
        case ten.SliceOp():
            return window_index(op, index, sizes)
        case ten.WindowOp():
            rank = types.rank(operand)
            slid = {a: index[a] * step + j * gap for (a, step, gap), j in zip(op.slides, index[rank:], strict=True)}
            return tuple(slid.get(axis, index[axis]) for axis in range(rank))
        case ten.ReshapeOp():
            return unreshape(index, sizes.shape(op.result), sizes.shape(operand))
        case _:
            return index


def window_index(op: ten.SliceOp | ten.UpdateSliceOp, index: Index, sizes: ten.Sizes) -> Index:
    """The position in the whole tensor of the element at `index` in a slice of it."""
    starts = map(_unclamped, sizes.read(op)[0], sizes.shape(op.input))
    return tuple(start + i * step for start, i, step in zip(starts, index, op.steps.data, strict=True))


def _unclamped(start: Expr, size: Expr) -> Expr:
    """Drop the clamp from a slice's start: x[2:] starts at min(n, 2), which is 2 whenever it has an element."""
    if isinstance(call := start.atom, algebra.Call) and call.name == "min" and len(call.args) == 2:
        return next((bound for bound in call.args if bound != size and size in call.args), start)
    return start


def _unbroadcast(index: Index, shape: Shape, source: Shape) -> Index:
    """The index into `source` that a broadcast to `shape` reads. An axis of size 1 is read at 0."""
    skipped = len(shape) - len(source)
    axes = zip(index[skipped:], shape[skipped:], source, strict=True)
    return tuple(i if size == own else i * algebra.less(1, own) for i, size, own in axes)


def unreshape(index: Index, shape: Shape, source: Shape) -> Index:
    """The index into `source` at the same row-major offset. Axes that both shapes share at an end need no division."""
    axes = [(i, size) for i, size in zip(index, shape, strict=True) if size != 1]
    wanted = [axis for axis, size in enumerate(source) if size != 1]
    found: dict[int, Expr] = {}
    for end in (0, -1):
        while axes and wanted and axes[end][1] == source[wanted[end]]:
            found[wanted.pop(end)] = axes.pop(end)[0]
    offset = algebra.linearize([i for i, _ in axes], [size for _, size in axes])
    found.update(zip(wanted, algebra.delinearize(offset, [source[axis] for axis in wanted]), strict=True))
    return tuple(found.get(axis, ZERO) for axis in range(len(source)))


def interleave(kept: Index, axes: Sequence[int], inserted: Index) -> Index:
    """An index with `inserted` on `axes`, and `kept` on the others."""
    on_axis = dict(zip(axes, inserted, strict=True))
    others = iter(kept)
    return tuple(on_axis[axis] if axis in on_axis else next(others) for axis in range(len(kept) + len(inserted)))


@dataclass(frozen=True)
class Demand:
    """A request for one element of a value: its index, and the counters of the loops around that point.

    The loops come outermost first. From them follows how often the element is computed.
    """

    index: Index
    loops: tuple[Var, ...]
    guarded: bool = False  # whether it is inside a branch, out of which nothing is hoisted

    @staticmethod
    def whole(shape: Shape, outer: tuple[Var, ...] = ()) -> "Demand":
        """A demand for each element of a shape once, in new loops inside `outer`."""
        counters = [None if size == 1 else Var.counter(None, ZERO, size) for size in shape]
        index = tuple(ZERO if counter is None else counter.expr for counter in counters)
        return Demand(index, (*outer, *filter(None, counters)))

    def at(self, index: Index) -> "Demand":
        """A demand for another index, hoisted out of the inner loops that this index does not depend on."""
        used = {var for e in index for var in e.vars}
        used.update([counter for var in used if isinstance(var.payload, Demand) for counter in var.payload.loops])
        loops = self.loops
        while loops and loops[-1] not in used:
            loops = loops[:-1]
        return Demand(index, loops, self.guarded)

    @property
    def is_linear(self) -> bool:
        """Whether the index moves by a constant with each counter."""
        strides = (e.stride(counter) for e in self.index for counter in self.loops)
        is_gathered = any(isinstance(var.payload, Demand) for e in self.index for var in e.vars)
        return not is_gathered and all(stride is not None and stride.value is not None for stride in strides)

    @property
    def repetitions(self) -> int:
        """About how many times the value would be computed."""
        return estimate(algebra.product(var.between[1] + 1 for var in self.loops if var.between))


def reads(op: ten.TensorOp, demand: Demand, sizes: ten.Sizes) -> Iterator[tuple[SSAValue, Demand]]:
    """The demands on the operands of an op that can be computed an element at a time."""
    index = demand.index
    match op:
        case ten.ReduceOp():
            inner = Demand.whole(tuple(sizes.shape(op.input)[axis] for axis in op.axes.data), demand.loops)
            yield op.input, inner.at(interleave(index, op.axes.data, inner.index))
        case ten.PartialReduceOp():
            axis = op.axis.data
            inner = Demand.whole((algebra.expr(op.block.data),), demand.loops)
            yield op.input, inner.at((*index[:axis], index[axis] * op.block.data + inner.index[0], *index[axis + 1 :]))
        case ten.KeepRowOp():
            inner = Demand.whole(sizes.shape(op.input)[-1:], demand.at(index[:-1]).loops)
            yield op.input, inner.at((*index[:-1], *inner.index))
        case ten.KeepOp():
            yield op.input, demand
        case ten.ProductOp():  # before an epilogue, in loops of its own
            yield from ((operand, Demand.whole(sizes.shape(operand))) for operand in op.tensors)
        case ten.GatherOp():
            rank = types.rank(op.indices[0])
            index_demand = demand.at(index[:rank])
            yield from ((tensor, index_demand) for tensor in op.indices)
            gathered = tuple(Var(index_demand).expr for _ in op.indices)  # known only to vary with its loops
            yield op.input, demand.at(interleave(index[rank:], op.axes.data, gathered))
        case ten.ConcatOp() | ten.UpdateSliceOp():
            for piece in bordered_pieces(op, sizes):
                yield piece.tensor, replace(demand.at(piece.relative(index)), guarded=True)
        case _ if isinstance(op, Elementwise | Movement):
            yield from ((operand, demand.at(operand_index(op, operand, index, sizes))) for operand in op.tensors)
        case _:
            assert not op.tensors, op.name


def has_elements(op: Operation, sizes: ten.Sizes) -> bool:
    """Whether the op can be computed an element at a time."""
    return not is_root(op) or bool(bordered_pieces(op, sizes))


def is_root(op: Operation) -> bool:
    """Whether the op has loops of its own that compute it as a whole. Such a root op is the last of its kernel."""
    return isinstance(op, Update | ten.ConcatOp | ten.ScanOp | ten.ProductOp | ten.ButterfliesOp | Selection)


def is_network_sort(op: Operation, sizes: ten.Sizes) -> bool:
    """Whether the op sorts rows so short that they go through a sorting network in registers."""
    return isinstance(op, ten.OrderingOp) and 0 < (sizes.shape(op.operands[0])[op.axis.data].value or 0) <= MAX_NETWORK


def reads_once(op: ten.TensorOp, position: int, sizes: ten.Sizes) -> bool:
    """Whether a root reads an operand in one pass that vectorises, so can compute its elements on the way."""
    match op:
        case ten.UpdateSliceOp():
            return position == 1
        case ten.ButterfliesOp():
            return True
        case ten.CompressOp():
            return position == 0  # the mask is counted first
        case _:  # a product packs its operands more than once, and a scatter's loop does not vectorise
            return isinstance(op, ten.ConcatOp | ten.ScanOp | ten.OrderingOp) and not is_network_sort(op, sizes)
