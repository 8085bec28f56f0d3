"""One rule for each tensor op, from an index to the element there.

Asking for a kernel's results pulls in everything fused into it. Each (value, index) is built once, in the outermost
loop where the index is known. That alone puts a row's maximum and sum before the loop over the row, so softmax and
layer norm need no pattern of their own.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import singledispatchmethod
from typing import cast

from xdsl.ir import SSAValue

from mlc.base import algebra, dtypes
from mlc.base.algebra import ZERO, Expr, Shape
from mlc.base.dtypes import BOOL, I32, I64, is_float, widened
from mlc.base.functions import FINDS, Combiner
from mlc.dialects import control as ctl
from mlc.dialects import loop, types
from mlc.dialects import tensor as ten
from mlc.lowering.analysis import borders
from mlc.lowering.analysis.access import Elementwise, Index, Movement, interleave, operand_index
from mlc.lowering.dsl import Buffer, KernelBuilder, Val, combining
from mlc.lowering.kernels import scalar

_FEW_TERMS = 4  # such as coordinates. With no loop over them, each load moves out as far as its own index allows
_MAX_NESTING = 32  # rules that wait for one another


class Elements:
    def __init__(self, k: KernelBuilder, sizes: ten.Sizes) -> None:
        self.k = k
        self.sizes = sizes
        self.finished: Val | None = None  # the element of a product that its epilogue is being built for
        self._nesting = 0
        self._is_unrolling = False  # one reduction, in which no other is unrolled too

    def at(self, value: SSAValue, index: Index) -> Val:
        """The element of a value at an index. It is built once, in the outermost loop that knows the index."""
        if self._nesting >= _MAX_NESTING:
            self._build_chain(value, index)
        depth = self.k.outermost(exprs=index)
        return self.k.shared((value, index), depth, lambda: self._build(value, index, depth))

    def _build(self, value: SSAValue, index: Index, depth: int) -> Val:
        op = value.owner
        k = self.k
        location = self.k.location
        assert isinstance(op, ten.TensorOp)
        self._nesting += 1
        with k.hoisted(depth):
            k.location = op.location
            element = self.rule(op, index)
        self._nesting -= 1
        k.location = location
        return element

    def _build_chain(self, value: SSAValue, index: Index) -> None:
        """Build an element from the far end of what it needs, because a long chain would overflow Python's stack."""
        pending = [(value, index)]
        nesting = self._nesting
        self._nesting = 0
        while pending:
            needed = () if self.k.has(pending[-1]) else self._needs(*pending[-1])
            if missing := [element for element in needed if not self.k.has(element)]:
                pending += missing
            else:
                self.at(*pending.pop())
        self._nesting = nesting

    def _needs(self, value: SSAValue, index: Index) -> list[tuple[SSAValue, Index]]:
        """The elements that a rule is sure to ask for, as far as that can be told without building anything."""
        if isinstance(op := value.owner, ten.GatherOp):
            return [(tensor, index[: types.rank(tensor)]) for tensor in op.indices]
        if isinstance(op, Elementwise | Movement):
            return [(operand, operand_index(op, operand, index, self.sizes)) for operand in op.tensors]
        return []

    def reduce(self, kind: Combiner, start: Expr, stop: Expr, body: Callable[[Expr], Sequence[Val]]) -> list[Val]:
        return self.k.reduce(kind, start, stop, body)

    @singledispatchmethod
    def rule(self, op: ten.TensorOp, index: Index) -> Val:
        raise NotImplementedError(op.name)

    @rule.register
    def view(self, op: ten.ViewOp, index: Index) -> Val:
        buffer = Buffer(self.k, op.buffer, op.dtype, fixed=True)
        return self.load(buffer, algebra.linearize(index, self.sizes.shape(op.result)))

    def load(self, buffer: Buffer, offset: Expr) -> Val:
        return buffer[offset]

    @rule.register
    def constant(self, op: ten.ConstantOp, index: Index) -> Val:
        constant = op.value.data
        position = [0 if constant.is_splat else i.value or 0 for i in index]
        return self.k.const(constant.array.item(*position), op.dtype)

    @rule.register
    def from_elements(self, op: ten.FromElementsOp, index: Index) -> Val:
        offset = algebra.linearize(index, self.sizes.shape(op.result))
        return self.choose(
            offset, len(op.elements), lambda position: scalar.element(self.k, op.elements[position], op.dtype)
        )

    def choose(self, offset: Expr, count: int, element: Callable[[int], Val]) -> Val:
        """One of a few values in registers."""
        first, last = (min(max(bound, 0), count - 1) for bound in offset.bounds)
        chosen = element(first)
        for position in range(first + 1, last + 1):
            chosen = Val.of_index(self.k, offset).eq(position).select(element(position), chosen)
        return chosen

    @rule.register
    def iota(self, op: ten.IotaOp, index: Index) -> Val:
        return scalar.cast(Val.of_index(self.k, index[op.axis.data]), op.dtype)

    @rule.register
    def function(self, op: ten.FunctionOp, index: Index) -> Val:
        return scalar.apply(self.k, op.FUNCTION.name, *[self.at(operand, index) for operand in op.inputs])

    @rule.register
    def cast(self, op: ten.CastOp, index: Index) -> Val:
        return scalar.cast(self.at(op.input, index), op.dtype)

    @rule.register
    def bitcast(self, op: ten.BitcastOp, index: Index) -> Val:
        return self.at(op.input, index).view(op.dtype)

    @rule.register
    def where(self, op: ten.WhereOp, index: Index) -> Val:
        condition, a, b = (self.at(operand, operand_index(op, operand, index, self.sizes)) for operand in op.operands)
        return condition.select(a, b)

    @rule.register
    def movement(self, op: Movement, index: Index) -> Val:
        return self.at(op.input, operand_index(op, op.input, index, self.sizes))

    @rule.register
    def keep(self, op: ten.KeepOp, index: Index) -> Val:
        return self.at(op.input, index)

    @rule.register
    def product(self, op: ten.ProductOp, index: Index) -> Val:
        assert self.finished is not None
        return self.finished

    @rule.register
    def gather(self, op: ten.GatherOp, index: Index) -> Val:
        rank = types.rank(op.indices[0])
        return self.at(op.input, interleave(index[rank:], op.axes.data, self.checked_positions(op, index[:rank])))

    def checked_positions(self, op: ten.GatherScatterOp, index: Index) -> Index:
        """The positions that the index tensors hold at an index, checked and wrapped."""
        positions: list[Expr] = []
        for axis, tensor in zip(op.axes.data, op.index_tensors, strict=True):
            position = self.at(tensor, index).as_index()
            size = self.sizes.shape(op.operands[0])[axis]
            self.k.check(required := ctl.index_in_range(position, size, f"axis {axis}"))
            positions.append(ZERO if required.is_broken else self.wrapped(position, size))
        return tuple(positions)

    def wrapped(self, position: Expr, size: Expr) -> Expr:
        """The position of a checked index.

        It gets the range that its check ensures, so that offsets fit narrow lanes.
        """
        if not isinstance(var := position.atom, algebra.Var) or var.between or algebra.proves_le(0, position):
            return ctl.wrapped(position, size)
        return self.k.symbols(self.k.pure("position", lambda: loop.PositionOp(position, size), exprs=[position, size]))

    @rule.register
    def bordered(self, op: ten.ConcatOp | ten.UpdateSliceOp, index: Index) -> Val:
        def from_pieces(pieces: Sequence[borders.Piece], tests: Sequence[Expr] | None = None) -> list[Val]:
            if tests is None:
                tests = borders.tests(pieces[0], index, op, self.sizes) if len(pieces) > 1 else []
            if not tests:
                return [self.at(pieces[0].tensor, pieces[0].relative(index))]
            if 0 in tests:
                return from_pieces(pieces[1:])
            holds = Val(self.k, BOOL, tests[0])
            return self.k.branch(holds, lambda: from_pieces(pieces, tests[1:]), lambda: from_pieces(pieces[1:]))

        return from_pieces(borders.bordered_pieces(op, self.sizes))[0]

    def keeps_row(self, op: ten.KeepRowOp) -> bool:
        """Whether to keep the row in scratch memory. If not, each pass over it computes it again."""
        return True

    @rule.register
    def keep_row(self, op: ten.KeepRowOp, index: Index) -> Val:
        if not self.keeps_row(op):
            return self.at(op.input, index)
        k = self.k
        outer = index[:-1]
        length = self.sizes.shape(op.input)[-1]
        depth = k.outermost(exprs=outer)

        def fill() -> Buffer:
            with k.hoisted(depth):
                row = k.scratch(length, op.dtype)
                with k.parallel(0, length) as column:
                    row[column] = self.at(op.input, (*outer, column))
            return row

        return k.shared((op, outer), depth, fill)[index[-1]]

    @rule.register
    def reduction(self, op: ten.ReduceOp, index: Index) -> Val:
        kind = op.kind
        if kind in FINDS and any(_is_twin(op, use.operation) for use in op.input.uses):
            kind = FINDS[kind]  # which finds the value too
        key = (op.input, op.axes, kind, index)
        parts = self.k.shared(key, self.k.depth, lambda: self._reduce_axes(op, kind, index))
        return (parts[1] if op.kind.finds_position else parts[0]).astype(op.dtype)

    def _reduce_axes(self, op: ten.ReduceOp, kind: Combiner, index: Index) -> list[Val]:
        extents: Shape = tuple(self.sizes.shape(op.input)[axis] for axis in op.axes.data)
        dtype = widened(types.dtype_of(op.input))
        position_dtype = I32 if algebra.product(extents).bounds[1] <= dtypes.limits(I32)[1] else I64

        def nest(counters: Index) -> list[Val]:
            if len(counters) < len(extents):
                return self.reduce(kind, ZERO, extents[len(counters)], lambda counter: nest((*counters, counter)))
            value = self.at(op.input, interleave(index, op.axes.data, counters)).astype(dtype)
            position = Val.of_index(self.k, algebra.linearize(counters, extents), position_dtype)
            return [value, position] if kind.finds_position else [value]

        if 0 in extents:
            return combining.identities(self.k, kind, [dtype, position_dtype] if kind.finds_position else [dtype])
        if op.is_ordered:
            return [self.product_in_order(op, index, extents)]
        has_few_terms = len(extents) == 1 and 0 < (extents[0].value or 0) <= _FEW_TERMS
        if has_few_terms and not self._is_unrolling:
            self._is_unrolling = True
            total = unrolled(kind, ZERO, extents[0], lambda counter: nest((counter,)))
            self._is_unrolling = False
            return total
        return nest(()) if kind.finds_position or algebra.product(extents) != 1 else [from_zero(kind, nest(())[0])]

    def product_in_order(self, op: ten.ReduceOp, index: Index, extents: Shape) -> Val:
        """Multiply the elements into one running product, in row-major order."""
        product = self.k.var(self.k.const(1, widened(op.dtype)))
        with ExitStack() as loops:
            counters = tuple(loops.enter_context(self.k.range(0, extent)) for extent in extents)
            factor = self.at(op.input, interleave(index, op.axes.data, counters))
            product.value *= factor.astype(widened(op.dtype))
        return product.value

    @rule.register
    def partial_reduction(self, op: ten.PartialReduceOp, index: Index) -> Val:
        axis = op.axis.data
        start = index[op.axis.data] * op.block.data
        count = algebra.minimum(op.block.data, self.sizes.shape(op.input)[axis] - start)

        def element(i: Expr) -> list[Val]:
            return [self.at(op.input, (*index[:axis], start + i, *index[axis + 1 :])).astype(widened(op.dtype))]

        return self.reduce(op.kind, ZERO, count, element)[0].astype(op.dtype)


def from_zero(kind: Combiner, first: Val) -> Val:
    """The total of one term. A sum starts from 0, so as in NumPy it is never -0."""
    return first + 0 if kind == Combiner.ADD and is_float(first.dtype) else first


def unrolled(kind: Combiner, start: Expr, stop: Expr, body: Callable[[Expr], Sequence[Val]]) -> list[Val]:
    """A reduction of a static number of terms, with no loop."""
    total = [from_zero(kind, first) for first in body(start)]
    for i in range(1, cast(int, (stop - start).value)):
        total = combining.combine(kind, total, body(start + i))
    return total


def _is_twin(op: ten.ReduceOp, other: object) -> bool:
    """Whether `other` finds the position of what `op` finds."""
    return isinstance(other, ten.ReduceOp) and other.kind == FINDS[op.kind] and other.axes == op.axes
