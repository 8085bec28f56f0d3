"""Let a loop grow and shrink a carry without copying it.

`a[1:]` and `np.append(a, v)` each make a new tensor, so a loop that carries a stack or a queue takes quadratic time.
This pass carries a buffer with room to spare instead, and the start and the length of the part that counts:

    ctl.while carry(%a = ...) {                 ctl.while carry(%buffer = ..., %start = ..., %length = ...) {
      %b = ten.slice %a from [1] ...      =>      %roomy = ... %buffer, or one twice the size if it is full
      %c = ten.concat %b, %v                      %next = ten.update_slice %roomy, %v from [%start + %length]
      ctl.yield %c                                ctl.yield %next, %start + 1, %length
    }                                           }

The tensor is always `buffer[start : start + length]`. Whatever else reads it reads that slice, which fuses. The old
carry and its concatenations are then unused, and `dce` removes them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, OpResult, SSAValue, SSAValues
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base import algebra
from mlc.base.algebra import MAX_SIZE, ZERO, Expr, Var
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.index import Groups, IndexedOp
from mlc.lowering.rewriting import TensorPass, blocks
from mlc.lowering.tensor.check_sizes import check_sizes

OpT = TypeVar("OpT", bound=Operation)

MIN_SPARE = 8  # rows that a new buffer has room for
_MAX_DEPTH = 100  # between a carry and its next value


class Window(NamedTuple):
    """The rows of a buffer from `start`, `length` in all."""

    buffer: SSAValue
    start: Expr
    length: Expr


class _Lineage:
    """Finds the values that are a carry with rows added, dropped or overwritten along one axis."""

    def __init__(self, loop: ctl.LoopOp, position: int, axis: int, sizes: ten.Sizes) -> None:
        self.axis = axis
        self.sizes = sizes
        self.sources: dict[SSAValue, SSAValue | None] = {loop.carries[position]: None}
        """Each such value, with the operand that it is made from. For a branch or a loop there is no single one."""
        self._others: set[SSAValue] = set()
        self.is_resized = False
        self.grows_at_front = False
        self.grows_at_back = False
        self.is_found = self._follow(ctl.yielded(loop.body.block)[position], _MAX_DEPTH)

    def _follow(self, value: SSAValue, depth: int) -> bool:
        if value not in self.sources and value not in self._others and not (depth and self._admit(value, depth - 1)):
            self._others.add(value)
        return value in self.sources

    def _admit(self, value: SSAValue, depth: int) -> bool:
        """Add the value if it comes from the carry, and say whether it does."""
        op = value.owner
        position = value.index if isinstance(value, OpResult) else -1
        if isinstance(op, ctl.IfOp):
            arms = [self._follow(ctl.yielded(block)[position], depth) for block in blocks(op)]
            if any(arms):
                self.sources[value] = None
        elif isinstance(op, ctl.LoopOp) and self._follow(op.inits[position], depth):
            self.sources[op.carries[position]] = self.sources[value] = None
            self._follow(ctl.yielded(op.body.block)[position], depth)
        elif isinstance(op, ten.TensorOp):
            source = next((operand for operand in self._candidates(op) if self._follow(operand, depth)), None)
            if source is not None:
                self.sources[value] = source
                self.is_resized |= isinstance(op, ten.SliceOp | ten.ConcatOp)
                if isinstance(op, ten.ConcatOp):
                    self.grows_at_front |= source is not op.inputs[0]
                    self.grows_at_back |= source is not op.inputs[-1]
        return value in self.sources

    def _doubles(self, op: ten.ConcatOp) -> bool:
        """Whether the op adds at least as many rows as its first input has, so that copying those costs no more."""
        rows = self.sizes.shape(op.inputs[0])[self.axis]
        added = self.sizes.shape(op.inputs[-1])[self.axis]
        return rows.value is None and algebra.proves_le(rows, added)

    def _candidates(self, op: ten.TensorOp) -> list[SSAValue]:
        """The operands that the op may be adding rows to, dropping rows from or overwriting."""
        shape = self.sizes.shape
        match op:
            case ten.AsShapeOp() | ten.UpdateSliceOp():
                return [op.input]
            case ten.ReshapeOp() if shape(op.input) == shape(op.result):
                return [op.input]
            case ten.SliceOp() if set(op.steps.data) == {1}:
                pairs = enumerate(zip(shape(op.input), shape(op.result), strict=True))
                return [op.input] if all(old == new for axis, (old, new) in pairs if axis != self.axis) else []
            case ten.ConcatOp() if op.axis.data == self.axis:
                return list(op.inputs[1:] if self._doubles(op) else op.inputs)
            case _:
                return []


class _Builder:
    """Adds ops at one place, for buffers of one static shape."""

    def __init__(self, point: InsertPoint, like: Operation, buffer_shape: types.StaticShape, axis: int) -> None:
        self.point = point
        self.like = like
        self.buffer_shape = buffer_shape
        self.axis = axis

    def add(self, op: OpT) -> OpT:
        op.location = self.like.location
        Rewriter.insert_op(op, self.point)
        return op

    def shape(self, tensor: SSAValue) -> list[Expr]:
        def size(axis: int) -> Expr:
            return Var(self.add(ten.DimOp(tensor, axis)).result, 0, MAX_SIZE).expr

        return [size(axis) if n is None else algebra.expr(n) for axis, n in enumerate(types.static_shape(tensor))]

    def with_rows(self, numbers: Sequence[Expr], rows: Expr) -> list[Expr]:
        """One number for each axis, with `rows` in place of that for the axis of the rows."""
        return [rows if axis == self.axis else number for axis, number in enumerate(numbers)]

    def at_row(self, row: Expr) -> list[Expr]:
        return self.with_rows([ZERO] * len(self.buffer_shape), row)

    def retyped(self, tensor: SSAValue, like: types.StaticShape) -> SSAValue:
        if types.static_shape(tensor) == like:
            return tensor
        shape = [own if n is None else algebra.expr(n) for own, n in zip(self.shape(tensor), like, strict=True)]
        return self.add(ten.AsShapeOp(tensor, shape, like)).result

    def whole(self, tensor: SSAValue) -> Window:
        return Window(self.retyped(tensor, self.buffer_shape), ZERO, self.shape(tensor)[self.axis])

    def read(self, window: Window) -> SSAValue:
        shape = self.with_rows(self.shape(window.buffer), window.length)
        return self.add(ten.SliceOp(window.buffer, self.at_row(window.start), shape, [1] * len(shape))).result

    def values(self, window: Window) -> list[SSAValue]:
        """What a region yields for a window."""
        return [window.buffer, *(self.add(ten.SizeOp(e)).result for e in (window.start, window.length))]

    def with_room(self, window: Window, before: Expr, after: Expr, lineage: _Lineage) -> Window:
        """The same rows, in a buffer with room for so many more on either side."""
        capacity = self.shape(window.buffer)[self.axis]
        spare_before = window.start
        spare_after = capacity - window.start - window.length
        is_full = algebra.maximum(algebra.less(spare_before, before), algebra.less(spare_after, after))
        flag = self.add(arith.IndexCastOp(self.add(ten.SizeOp(is_full)).result, i1)).result
        arms = [Block(), Block()]
        moving, keeping = (_Builder(InsertPoint.at_end(arm), self.like, self.buffer_shape, self.axis) for arm in arms)
        moving.add(ctl.YieldOp(moving.values(moving.moved(window, before, after, lineage))))
        keeping.add(ctl.YieldOp(keeping.values(window)))
        return _window_of(self.add(ctl.IfOp(flag, arms)).results)._replace(length=window.length)

    def moved(self, window: Window, before: Expr, after: Expr, lineage: _Lineage) -> Window:
        """The rows in a new buffer. Each side that the loop ever grows gets room for as many again, so this is rare."""
        spare = window.length + MIN_SPARE
        start = before + spare if lineage.grows_at_front else ZERO
        room_after = after + spare if lineage.grows_at_back else ZERO
        shape = self.with_rows(self.shape(window.buffer), start + window.length + room_after)
        blank = self.add(ten.EmptyOp(shape, types.dtype_of(window.buffer))).result
        filled = self.written(self.retyped(blank, self.buffer_shape), self.read(window), start)
        return Window(filled, start, window.length)

    def written(self, buffer: SSAValue, rows: SSAValue, start: Expr) -> SSAValue:
        return self.add(ten.UpdateSliceOp(buffer, rows, self.at_row(start), [1] * len(self.buffer_shape))).result


def _window_of(values: Sequence[SSAValue]) -> Window:
    """The window that the last three arguments of a block or results of an op stand for."""
    buffer, *numbers = values[-3:]
    start, length = (algebra.minimum(algebra.maximum(Var(number).expr, 0), MAX_SIZE) for number in numbers)
    return Window(buffer, start, length)


def _exprs(op: IndexedOp) -> Groups:
    """The op's expressions, in its own operands."""
    return op.read(lambda value: Var(value).expr)


class _Rewrite:
    """Gives each value of a lineage a window, and lets its readers read that."""

    def __init__(self, lineage: _Lineage, carry: SSAValue) -> None:
        self.lineage = lineage
        self.sources = lineage.sources
        self.axis = lineage.axis
        self.buffer_shape = types.static_shape(carry)
        self.type = carry.type
        self.windows: dict[SSAValue, Window] = {}

    def before(self, op: Operation) -> _Builder:
        return _Builder(InsertPoint.before(op), op, self.buffer_shape, self.axis)

    def window(self, value: SSAValue, user: Operation) -> Window:
        """A value from outside the lineage is its own buffer."""
        if value not in self.sources:
            return self.before(user).whole(value)
        if value not in self.windows:
            op = cast(Operation, value.owner)
            if isinstance(op, ctl.IfOp):
                self._branch(op, cast(OpResult, value).index)
            elif isinstance(op, ctl.LoopOp):
                self.loop(op, cast(OpResult, value).index)
            else:
                self.windows[value] = self._step(op, cast(SSAValue, self.sources[value]))
        return self.windows[value]

    def _step(self, op: Operation, source: SSAValue) -> Window:
        window = self.window(source, op)
        build = self.before(op)
        match op:
            case ten.SliceOp():
                starts, sizes = _exprs(op)
                return Window(window.buffer, window.start + starts[self.axis], sizes[self.axis])
            case ten.UpdateSliceOp():
                (starts,) = _exprs(op)
                shifted = build.with_rows(starts, window.start + starts[self.axis])
                updated = build.add(ten.UpdateSliceOp(window.buffer, op.update, shifted, op.steps.data))
                return window._replace(buffer=updated.result)
            case ten.ConcatOp():
                return self._extended(window, op, list(op.inputs).index(source))
            case _:
                return window

    def _extended(self, window: Window, op: ten.ConcatOp, own: int) -> Window:
        """The window of a concatenation, whose input number `own` has this one."""
        build = self.before(op)
        lengths = [window.length if k == own else build.shape(piece)[self.axis] for k, piece in enumerate(op.inputs)]
        before = algebra.total(lengths[:own])
        buffer, start, _ = build.with_room(window, before, algebra.total(lengths[own + 1 :]), self.lineage)
        for k, piece in enumerate(op.inputs):
            if k != own:
                buffer = build.written(buffer, piece, start - before + algebra.total(lengths[:k]))
        return Window(buffer, start - before, algebra.total(lengths))

    def _yield_window(self, block: Block, position: int) -> None:
        end = ctl.terminator(block)
        values = self.before(end).values(self.window(end.operands[position], end))
        end.operands = [*end.operands, *values]

    def _branch(self, op: ctl.IfOp, position: int) -> None:
        for block in blocks(op):
            self._yield_window(block, position)
        self._add_results(op, position)

    def loop(self, op: ctl.LoopOp, position: int) -> None:
        inits = self.before(op).values(self.window(op.inits[position], op))
        for block, carry in zip(blocks(op), ctl.carry_arguments(op, position), strict=True):
            self.windows[carry] = _window_of([block.insert_arg(init.type, len(block.args)) for init in inits])
        self._yield_window(op.body.block, position)
        count = len(op.results)
        op.operands = [*op.operands[:count], *inits, *op.operands[count:]]
        self._add_results(op, position)

    def _add_results(self, op: Operation, position: int) -> None:
        kinds = [self.type, types.index, types.index]
        added = [OpResult(kind, op, index) for index, kind in enumerate(kinds, len(op.results))]
        op.results = SSAValues([*op.results, *added])
        self.windows[op.results[position]] = _window_of(added)

    def redirect_readers(self) -> None:
        """Give each reader a slice of its own, because one that was made in another block would be stored."""
        sizes: dict[SSAValue, SSAValue] = {}
        for value, window in self.windows.items():
            for use in list(value.uses):
                build = self.before(reader := use.operation)
                if isinstance(reader, ten.DimOp):
                    size = build.with_rows(build.shape(window.buffer), window.length)[reader.axis.data]
                    sizes[reader.result] = build.add(ten.SizeOp(size)).result
                else:
                    reader.operands[use.index] = build.retyped(build.read(window), types.static_shape(value))
        for old, new in sizes.items():  # last, because a window's own numbers may use one
            old.replace_all_uses_with(new)


def _loops(block: Block) -> Iterator[ctl.LoopOp]:
    """The loops in a block, outer before inner."""
    for op in list(block.ops):
        if isinstance(op, ctl.LoopOp):
            yield op
        if isinstance(op, ctl.LoopOp | ctl.BranchOp):
            for inner in blocks(op):
                yield from _loops(inner)


def _resized_carry(loop: ctl.LoopOp, position: int) -> _Lineage | None:
    carry = loop.carries[position]
    if not types.is_tensor(carry):
        return None
    for axis, size in enumerate(types.static_shape(carry)):
        if size is None and (lineage := _Lineage(loop, position, axis, ten.Sizes())).is_found and lineage.is_resized:
            return lineage
    return None


@dataclass(frozen=True)
class WindowCarries(TensorPass):
    """Carry a tensor that grows or shrinks as a window of a buffer with room to spare."""

    name = "window-carries"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)  # which writes out the checks of the ops that windows replace
        for loop in _loops(function.body.block):
            for position in range(len(loop.results)):
                if (lineage := _resized_carry(loop, position)) is not None:
                    rewrite = _Rewrite(lineage, loop.carries[position])
                    rewrite.loop(loop, position)
                    rewrite.redirect_readers()
