"""How reverse mode gets the values of the forward pass.

A value outside every loop and branch is simply used. Any other is recomputed if that is cheap, and if what it is
computed from takes no more room. The rest are recorded, each when it is first asked for, so nothing is recorded that is
not read:

    %r = ctl.for %i = 0 to 9 carry(%x = ...) {          %r, %ys = ctl.for %i = 0 to 9 carry(%x = ..., %t = %empty) {
      %y = ten.exp %x                           =>        %y = ten.exp %x
      ...                                                 %t2 = ten.update_slice %t, %y from [%i]

A branch records a value as one more result. A record is itself a value of the block around, so nests need no more
rules. If the number or the size of the rows is not known beforehand they are appended, which `window-carries` makes
cheap.
"""

from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import cast

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, Shape, Var
from mlc.base.dtypes import I64
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.index import Groups
from mlc.frontend.control.joins import TensorForm
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.gradients import editing
from mlc.gradients.editing import after, before_end, block_of, inserting
from mlc.gradients.forward import as_tracer
from mlc.lowering.analysis.access import Elementwise, Movement
from mlc.lowering.rewriting import blocks

_CHEAP = 8  # additions, which admits a division and a square root
_MAX_DEPTH = 8  # of the ops that are recomputed for one value
_SLACK = 1.25  # so that the slices of a stencil share one record of their array
_SMALL = 64  # elements, for which the other arms of a branch may as well leave room
_LARGE = 1 << 16  # a guess at a dynamic size
_FEW = 16  # a guess at a trip count that the data decide


@dataclass
class _Reversal:
    """A block of the forward pass, while its reverse is being traced."""

    scope: Scope
    runs: int  # a guess at how often the block runs in all
    iteration: Expr | None = None  # from 0, if it is a loop's body
    known: dict[SSAValue, SSAValue] = field(default_factory=dict[SSAValue, SSAValue])


def _guess(e: Expr, for_data: int) -> int:
    """A guess at a size or a trip count, in which `for_data` stands for each number that is read from a tensor."""

    def guessed(var: Var) -> Expr:
        is_counter_in_trip_count = for_data == _FEW and var.between
        if is_counter_in_trip_count:
            return algebra.expr(var.bounds[0])
        is_from_data = isinstance(var.payload.owner, ten.ExtractOp)
        return algebra.expr(min(var.bounds[1], for_data if is_from_data else _LARGE))

    value = e.substitute(guessed).value or 0
    return value if value > 0 else for_data


def element_count(value: SSAValue) -> int:
    """A guess at how many elements a value has, which errs on the large side."""
    return _guess(algebra.product(current().sizes.shape(value)), _LARGE) if types.is_tensor(value) else 1


def is_cheap(op: Operation | Block) -> bool:
    """Whether the op is worth running again, to save recording its result."""
    if isinstance(op, ten.FunctionOp):
        return op.FUNCTION.cost <= _CHEAP
    if isinstance(op, ten.AsShapeOp):  # behind a carry or a branch, it knows sizes that its operand does not
        return isinstance(op.input.owner, ten.TensorOp)
    sources = ten.ConstantOp | ten.IotaOp | ten.EmptyOp | ten.FromElementsOp | ten.ExtractOp | ten.SizeOp
    return isinstance(op, Elementwise | Movement | ten.GatherOp | ten.ComplexOp | ten.PartOp | sources)


def _counted_iterations(loop: ctl.ForOp) -> Expr:
    start, stop = current().sizes.read(loop)[0]
    return algebra.maximum(algebra.ceildiv(stop - start, loop.step.data), 0)


class Tape:
    """Gives the reverse pass each value of the forward pass, and changes the forward pass to record what it must."""

    def __init__(self) -> None:
        self._reversals: dict[Block | None, _Reversal] = {None: _Reversal(current().scope, 1)}  # the innermost last
        self._while_counts: dict[Operation, SSAValue] = {}

    @property
    def _innermost(self) -> _Reversal:
        return next(reversed(self._reversals.values()))

    @contextmanager
    def reversing(self, block: Block, iteration: Expr | None = None) -> Generator[None]:
        """The current scope is the reverse of this block, and for a loop's body of that iteration."""
        op = block.parent_op()
        runs = self._innermost.runs
        if isinstance(op, ctl.LoopOp):
            runs *= _guess(_counted_iterations(op), _FEW) if isinstance(op, ctl.ForOp) else _FEW
        self._reversals[block] = _Reversal(current().scope, runs, iteration)
        try:
            yield
        finally:
            del self._reversals[block]

    def provide(self, value: SSAValue, x: Tracer) -> None:
        """From here to the end of the current scope, this tensor stands for the value."""
        self._innermost.known[value] = editing.typed_like(x, value)

    # What the rules ask for

    def tensor(self, value: SSAValue) -> Tracer:
        """A tensor of the forward pass, with its sizes."""
        return ops.as_shape(current().tensor(self.value(value)), self.shape(value))

    def restored(self, value: SSAValue) -> Tracer:
        """A version of an array that has been provided, with the sizes that it was provided with."""
        return current().tensor(self.value(value))

    def shape(self, value: SSAValue) -> Shape:
        return tuple(map(self.size, current().sizes.shape(value)))

    def exprs(self, op: Operation) -> Groups:
        return tuple(tuple(map(self.size, group)) for group in current().sizes.exprs(op))

    def size(self, e: Expr) -> Expr:
        """An index expression of the forward pass, in values that the current scope can use."""
        sizes = current().sizes
        return e.substitute(
            lambda var: sizes(self.value(var.payload)) if block_of(var.payload) in self._reversals else None
        )

    def trip_count(self, loop: ctl.LoopOp) -> Expr:
        """How often a loop has run. A `while` gets a carry that counts its iterations."""
        if isinstance(loop, ctl.ForOp):
            return self.size(_counted_iterations(loop))
        if loop not in self._while_counts:
            with inserting(InsertPoint.before(loop), loop):
                count, self._while_counts[loop] = editing.add_carry(loop, current().value(ops.scalar(0, I64)))
            with inserting(before_end(loop.body.block), loop):
                editing.yield_too(loop.body.block, current().value(as_tracer(count) + 1))
        return current().expr(self.tensor(self._while_counts[loop]))

    def value(self, value: SSAValue) -> SSAValue:
        """What stands for a value of the forward pass in the current scope. It has the same type."""
        if (known := self._at_hand(value)) is not None:
            return known
        reversal = self._reversals[block_of(value)]
        with current().inside(reversal.scope):
            reversal.known[value] = self._obtained(value, reversal)
        return reversal.known[value]

    # Recomputing

    def _at_hand(self, value: SSAValue) -> SSAValue | None:
        """What stands for a value already, or None. A value outside all blocks that are being reversed is itself."""
        if block_of(value) not in self._reversals:
            return value
        return next(
            (reversal.known[value] for reversal in reversed(self._reversals.values()) if value in reversal.known), None
        )

    def _obtained(self, value: SSAValue, reversal: _Reversal) -> SSAValue:
        """Derive, record or recompute a value, in the reverse of its own block."""
        trace = current()
        op = value.owner
        if _is_counter(value):
            loop = cast(ctl.ForOp, block_of(value).parent_op())
            return trace.index(self.exprs(loop)[0][0] + cast(Expr, reversal.iteration) * loop.step.data)
        if _is_derived_size(value):
            return trace.index(self.size(trace.sizes(value)))
        if value in self._to_record(value, _MAX_DEPTH):
            return self.recorded(value)
        assert isinstance(op, Operation)
        return trace.add(op.clone_without_regions({x: self.value(x) for x in op.operands})).results[0]

    def _to_record(self, value: SSAValue, depth: int) -> set[SSAValue]:
        """The values that would have to be recorded for this one to be known, which may be itself alone."""
        op = value.owner
        if self._at_hand(value) is not None or _is_counter(value) or _is_derived_size(value):
            return set()
        if depth and isinstance(op, Operation) and (is_cheap(op) or self._is_invariant(value, depth)):
            needed = {each for operand in op.operands for each in self._to_record(operand, depth - 1)}
            if sum(map(self._room, needed)) <= _SLACK * self._room(value):
                return needed
        return {value}

    def _is_invariant(self, value: SSAValue, depth: int) -> bool:
        """Whether it is the same in every iteration. Then `hoist` computes it once."""
        if block_of(value) not in self._reversals:
            return True
        is_plain = depth > 0 and isinstance(value.owner, ten.TensorOp)
        return is_plain and all(
            self._is_invariant(operand, depth - 1) for operand in cast(Operation, value.owner).operands
        )

    def _room(self, value: SSAValue) -> int:
        """A guess at the bytes of all its records."""
        itemsize = I64.itemsize if types.is_index(value) else types.dtype_of(value).itemsize
        return itemsize * element_count(value) * self._reversals[block_of(value)].runs

    # Recording

    def recorded(self, value: SSAValue) -> SSAValue:
        """Make the forward pass record a value, and read that. The current scope must be the reverse of its block."""
        trace = current()
        block = block_of(value)
        op = cast(Operation, block.parent_op())
        shape = trace.sizes.shape(value) if types.is_tensor(value) else ()
        if isinstance(op, ctl.BranchOp):
            elements = self.tensor(_as_result(op, value, shape))
        else:
            elements = self._row(cast(ctl.LoopOp, op), value, shape)
        x = ops.reshape(elements, map(self.size, shape))
        if types.is_tensor(value):
            return editing.typed_like(x, value)
        if not types.is_index(value):
            return trace.add(ten.ExtractOp(trace.value(x))).result
        index = trace.expr(x)
        return trace.index(algebra.maximum(index, 0) if isinstance(value.owner, ten.DimOp) else index)

    def _row(self, loop: ctl.LoopOp, value: SSAValue, shape: Shape) -> Tracer:
        """The record of a loop's value for the iteration that is being reversed."""
        if editing.is_defined_inside(loop, shape):
            records, start = _appended(loop, value, (algebra.product(shape),))
            return ops.narrow(self.tensor(records), 0, self.size(start), self.size(algebra.product(shape)))
        records = (
            _stacked(loop, value, shape) if isinstance(loop, ctl.ForOp) else _appended(loop, value, (ONE, *shape))[0]
        )
        return ops.narrow(self.tensor(records), 0, cast(Expr, self._reversals[loop.body.block].iteration), 1)


def _is_counter(value: SSAValue) -> bool:
    loop = block_of(value).parent_op()
    return isinstance(loop, ctl.ForOp) and value is loop.counter


def _is_derived_size(value: SSAValue) -> bool:
    """Whether it is an index that the algebra has in terms of others."""
    if not types.is_index(value):
        return False
    return not isinstance(var := current().sizes(value).atom, Var) or var.payload is not value


def _blank(shape: Shape, like: SSAValue) -> Tracer:
    """Room for records. If it cannot be allocated, its mark makes the error name the remedy."""
    dtype = I64 if types.is_index(like) else types.dtype_of(like)
    room = ten.EmptyOp([algebra.maximum(size, 0) for size in shape], dtype)
    room.attributes[ten.TAPE] = ctl.MARK
    return current().emit(room)


def _as_result(branch: ctl.BranchOp, value: SSAValue, shape: Shape) -> SSAValue:
    """Record a value of one arm as one more result of the branch.

    A large value becomes a vector, which is empty and takes no room when another arm is taken.
    """
    count = algebra.product(shape)
    is_small = count.value is not None and count.value <= _SMALL
    form = TensorForm(shape if is_small else (None,), I64 if types.is_index(value) else types.dtype_of(value), False)
    for block in blocks(branch):
        with inserting(before_end(block), branch):
            if block is block_of(value):
                record = ops.reshape(as_tracer(value), shape if is_small else [count])
            else:
                record = form.blank()
            editing.yield_too(block, form.put(record))
    return editing.add_result(branch, ctl.yielded(block_of(value))[-1])


def _stacked(loop: ctl.ForOp, value: SSAValue, shape: Shape) -> SSAValue:
    """Record a value as a row for each iteration of a counted loop, which leaves the iterations as independent as they
    were.
    """
    trace = current()
    with inserting(InsertPoint.before(loop), loop):
        blank = _blank((_counted_iterations(loop), *shape), value)
        form = TensorForm(blank.sizes, blank.dtype, False)
        carry, result = editing.add_carry(loop, form.put(blank))
    iteration = (trace.sizes(loop.counter) - trace.sizes.read(loop)[0][0]) // loop.step.data
    with inserting(after(value), loop):
        row = ops.reshape(as_tracer(value), (ONE, *blank.sizes[1:]))
        written = ops.update_window(form.take(carry), row, [iteration, *[ZERO] * len(shape)], [1] * row.ndim)
        editing.yield_too(loop.body.block, form.put(written))
    with inserting(after(result), loop):
        return trace.value(form.take(result))


def _appended(loop: ctl.LoopOp, value: SSAValue, rows: Shape) -> tuple[SSAValue, Expr]:
    """Record a value as so many rows, behind those of the iterations before.

    Gives the record, and where those rows start.
    """
    loop.attributes.pop(ctl.PROMISED, None)
    with inserting(InsertPoint.before(loop), loop):
        blank = _blank((ZERO, *rows[1:]), value)
        form = TensorForm((None, *blank.sizes[1:]), blank.dtype, False)
        carry, result = editing.add_carry(loop, form.put(blank))
    with inserting(after(value), loop):
        earlier = form.take(carry)
        added = ops.reshape(as_tracer(value), (rows[0], *blank.sizes[1:]))
        editing.yield_too(loop.body.block, form.put(ops.concat([earlier, added], 0)))
    with inserting(after(result), loop):
        return current().value(form.take(result)), earlier.sizes[0]
