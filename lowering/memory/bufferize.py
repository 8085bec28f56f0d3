"""Give every tensor of a program its memory.

    %y = ten.call @kernel(%x)       =>      %y = loop.reserve %slot[%n]
                                            loop.call @kernel(%x, %y)

A slot holds a buffer that can grow, and lives in the call's frame. At each point, a tensor is in one of three states:

- Owned: its buffer is in a slot of the current region. At the tensor's last use the op there may take the slot over: a
  kernel to write in place, a loop as a carry, a branch to do either inside. Otherwise the slot becomes free.
- Lent: its buffer belongs to an outer region or to the caller, and the current region may update it in place. A chain
  of updates thus stays in one buffer, through loops and branches too (see `chains.py`).
- Borrowed: it may only be read, as an input, a constant or any other tensor from outside the region.

A region hands its results out by swapping slots, so

    %v = ctl.while carry(%v = ...) do { %next = ten.call @step(%v); ctl.yield %next }

writes over %v where it can, and otherwise alternates between two buffers. It copies only what is borrowed, or wanted
twice. Slots keep their buffers, so a loop stops allocating once its sizes stop growing.

Loops that `raise-loops` has marked, and maps, become order-free loops over the buffers. A map copies each row into
place.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import singledispatchmethod
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, Region, SSAValue
from xdsl.passes import ModulePass

from mlc.base import algebra, dtypes
from mlc.base.algebra import Expr, Shape, Var
from mlc.base.dtypes import DType
from mlc.base.errors import IRError
from mlc.dialects import control as ctl
from mlc.dialects import loop, signature, types
from mlc.dialects import tensor as ten
from mlc.dialects.attributes import place_of
from mlc.dialects.index import Symbols
from mlc.dialects.tensor.base import typed_shape
from mlc.lowering.dsl import Buffer, KernelBuilder, combining
from mlc.lowering.dsl.values import index_value
from mlc.lowering.kernels import scalar
from mlc.lowering.memory.chains import Chains
from mlc.lowering.memory.kernels import BufferizedKernels
from mlc.lowering.memory.slots import Slots
from mlc.lowering.rewriting import blocks, functions


@dataclass(frozen=True)
class Storage:
    """Where a tensor's elements are."""

    buffer: SSAValue
    shape: Shape
    dtype: DType

    @property
    def count(self) -> Expr:
        return algebra.product(self.shape)


Owned = dict[SSAValue, SSAValue]
"""The slot of each buffer that a region owns."""


class Lent(NamedTuple):
    """The buffer in which a loop's carry or a branch's result is updated, so that it needs no slot."""

    buffer: SSAValue


Home = SSAValue | Lent
"""Where a tensor lives as it crosses a region's border: in a slot, or in a buffer that is lent."""


def _shape_of(tensor: SSAValue, next_dynamic_size: Callable[[], Expr]) -> Shape:
    return tuple(next_dynamic_size() if size is None else algebra.expr(size) for size in types.static_shape(tensor))


def _ends_map(op: Operation) -> bool:
    return isinstance(op, ctl.YieldOp) and isinstance(op.parent_op(), ten.MapOp)


class _Bufferizer:
    """Moves the ops of a function into a new body, rewriting those that touch tensors."""

    def __init__(self, function: func.FuncOp, kernels: BufferizedKernels, in_place: bool) -> None:
        self.function = function
        self.kernels = kernels
        self.in_place = in_place
        self.chains = Chains(function.body.block, kernels)
        self.stored: dict[SSAValue, Storage] = {}
        self.body = Block([anchor := loop.SlotOp()])
        self.k = KernelBuilder(self.body, anchor, Symbols())  # slots and constants go before the anchor
        self.k.location = function.location
        self.slots = Slots(self.k)
        self.owned: Owned = {}
        self.lent: Container[SSAValue] = ()  # the buffers that the current region may update without owning them
        self.dying: list[SSAValue] = []  # the buffers that nothing uses after the current op
        self.run()
        self.body.erase_op(anchor)

    def run(self) -> None:
        """Inputs become buffers with their dynamic sizes, and results become slots with theirs."""
        old = self.function.body.block
        written = self.written_arguments() if self.in_place else {}
        signature.record(self.function, without=written)
        for argument in old.args:
            dtype = types.dtype_of(argument)
            buffer = self.body.insert_arg(loop.buffer_type(dtype), len(self.body.args))
            buffer.name_hint = argument.name_hint
            self.stored[argument] = Storage(buffer, self.shape_arguments(self.body, argument), dtype)
        updated_in_place = {
            self.stored[argument].buffer
            for position, argument in written.items()
            if position in self.chains.ends(argument, old)
        }
        with self.k.inside(self.body, guarded=True):
            returned = self.convert_body(old, {}, lent=updated_in_place)
            self.end_function(returned, written)
        self.function.body.detach_block(old)
        self.function.body.add_block(self.body)
        self.function.update_function_type()

    def end_function(self, returned: Sequence[SSAValue], written: dict[int, SSAValue]) -> None:
        """Return each result in a slot of its own, and copy each written argument's new value into that argument."""
        results = [value for position, value in enumerate(returned) if position not in written]
        operands: list[SSAValue] = []
        for result, slot in zip(results, self.take_slots(results), strict=True):
            operands += [slot, *self.register_values([result])]
        targets = {self.stored[argument].buffer for argument in written.values()}
        copies: list[loop.CopyOp] = []
        for position, argument in written.items():
            source = self.stored[returned[position]].buffer
            target = self.stored[argument]
            if source is target.buffer:
                continue
            if source in targets:  # as in a swap, where another of these copies overwrites it
                source = self.copy_to_new_buffer(returned[position])
            copies.append(loop.CopyOp(source, target.buffer, target.count))
        for copy in copies:
            self.k.insert(copy)
        self.k.insert(func.ReturnOp(*operands))

    def written_arguments(self) -> dict[int, SSAValue]:
        """The arguments that the program writes, each by the position of the result that holds its new value."""
        writes = signature.writes(self.function)
        names = [port.name for port in signature.inputs(self.function)]
        ports = enumerate(signature.outputs(self.function))
        return {k: self.function.args[names.index(writes[port.name])] for k, port in ports if port.name in writes}

    def shape_arguments(self, block: Block, tensor: SSAValue) -> Shape:
        """A tensor's shape, with a new block argument for each dynamic size."""
        return _shape_of(tensor, lambda: Var(block.insert_arg(types.index, len(block.args))).expr)

    def register_values(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        """The part of these values that goes through control flow in registers: scalars, and tensors' dynamic sizes."""
        passed: list[SSAValue] = []
        for value in values:
            if not types.is_tensor(value):
                passed.append(value)
                continue
            sizes = zip(self.stored[value].shape, types.static_shape(value), strict=True)
            passed += [index_value(self.k, size) for size, static in sizes if static is None]
        return passed

    def convert_body(self, block: Block, owned: Owned, lent: Container[SSAValue] = ()) -> Sequence[SSAValue]:
        """Convert all ops but the terminator, and return its operands. Each slot is freed at its tensor's last use."""
        *ops, terminator = block.ops
        last_users = self.chains.last_users[block]
        last_used_by: dict[Operation, list[SSAValue]] = defaultdict(list)
        for value, user in last_users.items():
            last_used_by[user].append(value)

        def buffers(values: Iterable[SSAValue]) -> list[SSAValue]:
            return [self.stored[value].buffer for value in values if value in self.stored]

        def move_to(op: Operation) -> None:
            self.owned = owned
            self.lent = lent
            self.dying = buffers(last_used_by[op])
            self.k.location = op.location

        used = set(buffers(last_users))
        self.slots.release([owned.pop(buffer) for buffer in list(owned) if buffer not in used])
        for op in ops:
            move_to(op)
            live_updates = [each for each in op.results if each in self.chains.sources and each not in last_used_by[op]]
            self.convert(op)
            taken_over = set(buffers(live_updates))
            dead = [buffer for buffer in buffers(last_used_by[op]) if buffer not in taken_over]
            self.slots.release([owned.pop(buffer) for buffer in dead if buffer in owned])
        move_to(terminator)
        return terminator.operands[:]

    # Buffers and slots

    def buffer_to_update(self, result: SSAValue) -> SSAValue | None:
        """The buffer in which an update can make its result: its input's, if that is writable and dies here."""
        if (source := self.chains.sources.get(result)) is None:
            return None
        buffer = self.stored[source].buffer
        return buffer if buffer in self.dying and (buffer in self.owned or buffer in self.lent) else None

    def copy_to_new_buffer(self, value: SSAValue) -> SSAValue:
        """Copy a tensor's elements to a new buffer, which the current region owns."""
        source = self.stored[value]
        slot, copy = self.reserve(source.shape, source.dtype)
        self.k.insert(loop.CopyOp(source.buffer, copy.buffer, source.count))
        self.owned[copy.buffer] = slot
        return copy.buffer

    def take_slot(self, value: SSAValue) -> SSAValue | None:
        """Take over the tensor's slot, if the region owns it and this is the tensor's last use."""
        buffer = self.stored[value].buffer
        return self.owned.pop(buffer, None) if buffer in self.dying else None

    def take_slots(self, values: Sequence[SSAValue], keep: Sequence[SSAValue] = ()) -> list[SSAValue]:
        """A distinct slot for each tensor: its own if that can be taken over, and else one with a copy.

        The tensors in `keep` are still to be read, so their slots are never taken.
        """
        kept = {self.stored[value].buffer for value in keep}
        slots: list[SSAValue] = []
        for value in values:
            slot = None if self.stored[value].buffer in kept else self.take_slot(value)
            slots.append(slot or self.owned.pop(self.copy_to_new_buffer(value)))
        return slots

    def reserve(self, shape: Shape, dtype: DType) -> tuple[SSAValue, Storage]:
        """A free slot, and its buffer with room for this shape."""
        count = algebra.product(shape)
        slot = self.slots.take(count, dtype)
        return slot, Storage(self.k.insert(loop.ReserveOp(slot, count, dtype)).result, shape, dtype)

    def allocate(self, value: SSAValue, shape: Shape) -> Storage:
        """Give a tensor a new buffer, which the current region owns."""
        slot, stored = self.reserve(shape, types.dtype_of(value))
        stored.buffer.name_hint = value.name_hint
        self.stored[value], self.owned[stored.buffer] = stored, slot
        return stored

    # Ops without regions

    @singledispatchmethod
    def convert(self, op: Operation) -> None:
        """Rewrite one op into the new body. One that touches no tensor just moves there."""
        if any(map(types.is_tensor, (*op.operands, *op.results))):
            raise IRError(f"{op.name} is not part of a kernel: run fuse and outline before bufferize", place_of(op))
        op.detach()
        self.k.insert(op)

    @convert.register
    def divide(self, op: arith.DivSIOp | arith.DivUIOp) -> None:
        """Replace a divisor that would trap by 1, so that IR from a file cannot end the process.

        `arith` leaves such a division undefined, and tracing checks for it first. It is done here because every
        pipeline has this pass, and the divisions of later passes are safe.
        """
        is_safe = types.is_index(op.result) or (self.k.wrap(op.rhs).number or 0) > 0
        if not is_safe:
            divisor = self.k.wrap(op.rhs)
            if isinstance(op, arith.DivSIOp):
                overflows = divisor.eq(-1) & self.k.wrap(op.lhs).eq(dtypes.limits(divisor.dtype)[0])
                divisor = overflows.select(1, divisor)
            op.operands[1] = divisor.eq(0).select(1, divisor).ssa
        op.detach()
        self.k.insert(op)

    @convert.register
    def constant(self, op: ten.ConstantOp) -> None:
        buffer = self.k.insert(loop.ConstantOp(op.value.data)).result
        self.stored[op.result] = Storage(buffer, op.shape([], ()), op.dtype)

    @convert.register
    def empty(self, op: ten.EmptyOp) -> None:
        self.allocate(op.result, self.k.symbols.read(op)[0])

    @convert.register
    def from_elements(self, op: ten.FromElementsOp) -> None:
        """Store the scalars, unless they are a row of a map, which stores them straight into its result."""
        if not all(_ends_map(use.operation) for use in op.result.uses):
            self.write(op.result, self.allocate(op.result, op.shape([], ())).buffer, algebra.ZERO)

    def write(self, value: SSAValue, buffer: SSAValue, start: Expr) -> None:
        """Store a tensor's elements from an offset on."""
        target = Buffer(self.k, buffer, types.dtype_of(value))
        if isinstance(op := value.owner, ten.FromElementsOp):
            for offset, element in enumerate(op.elements):
                target[start + offset] = scalar.element(self.k, element, op.dtype)
        else:
            with self.k.parallel(0, self.stored[value].count) as i:
                target[start + i] = Buffer(self.k, self.stored[value].buffer, target.dtype)[i]

    @convert.register
    def reshape(self, op: ten.ReshapeOp | ten.AsShapeOp) -> None:
        self.stored[op.result] = replace(self.stored[op.input], shape=self.k.symbols.read(op)[0])

    @convert.register
    def extract(self, op: ten.ExtractOp) -> None:
        source = self.stored[op.input]
        offset = algebra.linearize(self.k.symbols.read(op)[0], source.shape)
        element = Buffer(self.k, source.buffer, source.dtype)[offset]
        loaded = index_value(self.k, element.as_index()) if types.is_index(op.result) else element.ssa
        op.result.replace_all_uses_with(loaded)

    @convert.register
    def insert(self, op: ten.InsertOp) -> None:
        buffer = self.buffer_to_update(op.result) or self.copy_to_new_buffer(op.input)
        stored = self.stored[op.result] = replace(self.stored[op.input], buffer=buffer)
        offset = algebra.linearize(self.k.symbols.read(op)[0], stored.shape)
        Buffer(self.k, buffer, stored.dtype)[offset] = self.k.wrap(op.element, stored.dtype)

    @convert.register
    def dim(self, op: ten.DimOp) -> None:
        op.result.replace_all_uses_with(index_value(self.k, self.stored[op.input].shape[op.axis.data]))

    @convert.register
    def size(self, op: ten.SizeOp) -> None:
        op.result.replace_all_uses_with(index_value(self.k, self.k.symbols.read(op)[0][0]))

    @convert.register
    def call(self, op: ten.CallOp) -> None:
        """Pass the kernel a buffer for each result: that of a dying operand if it may overwrite one, else a new one."""
        name = op.callee.data
        arguments = [self.stored[value].buffer if types.is_tensor(value) else value for value in op.arguments]
        shapes = self.k.symbols.read(op)
        if (buffer := self.buffer_to_update(op.results[0])) is not None:
            self.stored[op.results[0]] = Storage(buffer, shapes[0], types.dtype_of(op.results[0]))
            self.k.insert(loop.CallOp(self.kernels.on_buffers(name, overwrites=True), [*arguments, buffer]))
            return
        overwrites = False
        for result, shape, positions in zip(op.results, shapes, self.kernels.overwritable[name], strict=True):
            passed_once = [op.arguments[k] for k in positions if arguments.count(arguments[k]) == 1]
            slot = next(filter(None, map(self.take_slot, passed_once)), None)
            if slot is None:
                arguments.append(self.allocate(result, shape).buffer)
            else:
                overwrites = True
                arguments.append(self.bind(result, slot, shape, self.owned))
        self.k.insert(loop.CallOp(self.kernels.on_buffers(name, overwrites), arguments))

    # Values that cross the border of a region

    def bind(self, value: SSAValue, home: Home, shape: Shape, owned: Owned) -> SSAValue:
        """Record that a tensor now lives in this home, and return its buffer. A slot is added to `owned`."""
        dtype = types.dtype_of(value)
        if isinstance(home, Lent):
            buffer = home.buffer
        else:
            buffer = self.k.insert(loop.DataOp(home, dtype)).result
            buffer.name_hint = value.name_hint
            owned[buffer] = home
        self.stored[value] = Storage(buffer, shape, dtype)
        return buffer

    def bind_all(self, old: Sequence[SSAValue], new: Sequence[SSAValue], homes: Sequence[Home], owned: Owned) -> None:
        """Rebuild the `old` values from their homes and from `new`, which are laid out as `register_values` gives."""
        registers = iter(new)
        remaining_homes = iter(homes)
        for value in old:
            if types.is_tensor(value):
                shape = _shape_of(value, lambda: self.k.symbols(next(registers)))
                self.bind(value, next(remaining_homes), shape, owned)
            else:
                value.replace_all_uses_with(next(registers))

    def yield_into(self, values: Sequence[SSAValue], homes: Sequence[Home]) -> None:
        """End a region, and swap each tensor that it yields into its home. One in a lent buffer is there already."""
        tensors = filter(types.is_tensor, values)
        moves = [(value, home) for value, home in zip(tensors, homes, strict=True) if not isinstance(home, Lent)]
        sources = self.take_slots([value for value, _ in moves])
        self.slots.release(sources)
        for position, (_, home) in enumerate(moves):
            source = sources[position]
            if source is not home:
                self.k.insert(loop.SwapOp(home, source))
                sources = [source if other is home else other for other in sources]  # what was in `home` has moved
        self.slots.claim(home for _, home in moves)
        self.k.insert(ctl.YieldOp(self.register_values(values)))

    # Branches

    @convert.register
    def branch(self, op: ctl.BranchOp) -> None:
        """Each arm takes over the tensors that die in the branch, and all arms leave each result in the same home."""
        owned = self.owned
        tensors = list(filter(types.is_tensor, op.results))
        updated = [self.buffer_to_update(tensor) for tensor in tensors]
        inherited = {buffer: owned.pop(buffer) for buffer in self.dying if buffer in owned and buffer not in updated}
        spare = dict(inherited)
        homes = [
            self.result_slot(op, tensor, spare) if buffer is None else Lent(buffer)
            for tensor, buffer in zip(tensors, updated, strict=True)
        ]
        lent = [buffer for buffer in updated if buffer is not None]
        arms = [Block() for _ in op.regions]
        for old, arm in zip(blocks(op), arms, strict=True):
            self.slots.claim(inherited.values())
            with self.k.inside(arm, guarded=True):
                self.yield_into(self.convert_body(old, dict(inherited), lent), homes)
        self.k.location = op.location
        new = self.k.insert(type(op)(op.operands[0], arms))
        self.bind_all(op.results, new.results, homes, owned)

    def result_slot(self, op: ctl.BranchOp, result: OpResult, spare: Owned) -> SSAValue:
        """A slot for a branch's result. The best is that of a tensor which one arm yields, so that it swaps nothing."""
        for block in blocks(op):
            for tensor in self.chains.last_users[block]:
                is_spare = tensor in self.stored and self.stored[tensor].buffer in spare
                if is_spare and result.index in self.chains.ends(tensor, block):
                    return spare.pop(self.stored[tensor].buffer)
        return self.slots.take(algebra.product(typed_shape(result)), types.dtype_of(result))

    # Loops

    def carry_homes(self, op: ctl.LoopOp) -> list[Home]:
        """A lent buffer for each carry that the body only updates in place, and a slot for each other tensor."""
        carried = [(init, result) for init, result in zip(op.inits, op.results, strict=True) if types.is_tensor(init)]
        buffers = {
            result: self.buffer_to_update(result) or self.copy_to_new_buffer(init)
            for init, result in carried
            if result in self.chains.steady
        }
        lent_inits = [init for init, result in carried if buffers.get(result) is self.stored[init].buffer]
        other_inits = [init for init, result in carried if result not in buffers]
        slots = iter(self.take_slots(other_inits, keep=[*self.chains.read_inside[op], *lent_inits]))
        return [Lent(buffers[result]) if result in buffers else next(slots) for _, result in carried]

    @convert.register
    def loop_(self, op: ctl.ForOp | ctl.WhileOp) -> None:
        """A loop that `raise-loops` has marked may run in any order, provided that no carry needs a slot."""
        inits = self.register_values(op.inits)
        homes = self.carry_homes(op)
        lent = [home.buffer for home in homes if isinstance(home, Lent)]
        if isinstance(op, ctl.ForOp) and ctl.INDEPENDENT in op.attributes and len(lent) == len(op.results):
            self.parallel_loop(op, lent)
        elif isinstance(op, ctl.ForOp) and ctl.REDUCES in op.attributes and len(lent) == len(homes):
            self.reduction_loop(op, lent)
        else:
            self.sequential_loop(op, inits, homes)

    def sequential_loop(self, op: ctl.ForOp | ctl.WhileOp, inits: list[SSAValue], homes: list[Home]) -> None:
        """The new loop carries only scalars and sizes. Each iteration finds its tensors in their homes."""
        owned = self.owned
        lent = [home.buffer for home in homes if isinstance(home, Lent)]
        carry_types = [init.type for init in inits]
        regions: list[Region] = []
        for old in blocks(op):
            new = Block(arg_types=carry_types)
            regions.append(Region(new))
            old_carries = old.args
            new_carries = new.args
            if isinstance(op, ctl.ForOp):
                counter = new.insert_arg(types.index, 0)
                self.k.symbols.known[counter] = Var(counter).expr
                op.counter.replace_all_uses_with(counter)
                old_carries = op.carries
            with self.k.inside(new, guarded=True):
                carried: Owned = {}
                self.bind_all(old_carries, new_carries, homes, carried)
                if isinstance(ctl.terminator(old), ctl.ConditionOp):  # the test only borrows the carries
                    self.k.insert(ctl.ConditionOp(*self.convert_body(old, {})))
                else:
                    self.yield_into(self.convert_body(old, carried, lent), homes)
        self.k.location = op.location
        operands = [*inits, *op.operands[len(op.results) :]]
        new_op = type(op).create(operands=operands, result_types=carry_types, properties=op.properties, regions=regions)
        self.bind_all(op.results, self.k.insert(new_op).results, homes, owned)

    def keep_carries_in(self, op: ctl.ForOp, buffers: Sequence[SSAValue]) -> None:
        """Record that the tensors which a loop carries are in these buffers, inside it and after it."""
        tensors = [position for position, carry in enumerate(op.carries) if types.is_tensor(carry)]
        for position, buffer in zip(tensors, buffers, strict=True):
            stored = replace(self.stored[op.inits[position]], buffer=buffer)
            self.stored[op.carries[position]] = self.stored[op.results[position]] = stored

    def counted_body(self, op: ctl.ForOp) -> tuple[Expr, Expr, Block]:
        """The range of a loop, never of negative length, and an empty body whose counter replaces the loop's."""
        start, end = self.k.symbols.read(op)[0]
        stop = algebra.maximum(start, end)
        block, _ = self.k.counted_block(start, stop)
        op.counter.replace_all_uses_with(block.args[0])
        return start, stop, block

    def reduction_loop(self, op: ctl.ForOp, buffers: Sequence[SSAValue]) -> None:
        """Build a `loop.reduce`. Each iteration starts its scalars from the identity, so it yields its own terms.

        Only a body of scalar code is marked as a reduction, so unlike a parallel loop it needs no slots of its own.
        """
        k = self.k
        owned = self.owned
        positions = [position for position, carry in enumerate(op.carries) if not types.is_tensor(carry)]
        inits = [k.wrap(op.inits[position]) for position in positions]
        self.keep_carries_in(op, buffers)
        identities = combining.identities(k, op.reduction, [init.dtype for init in inits])
        for position, identity in zip(positions, identities, strict=True):
            op.carries[position].replace_all_uses_with(identity.ssa)
        start, stop, block = self.counted_body(op)
        with k.inside(block, guarded=True):
            yielded = self.convert_body(op.body.block, {}, buffers)
            k.insert(ctl.YieldOp([yielded[position] for position in positions]))
        self.owned = owned
        k.location = op.location
        totals = k.insert(loop.ReduceOp(op.reduction, unsigned=False, start=start, stop=stop, body=block)).results
        for position, init, total in zip(positions, inits, totals, strict=True):
            op.results[position].replace_all_uses_with(combining.keeping_ties(op.reduction, init, k.wrap(total)).ssa)

    def parallel_loop(self, op: ctl.ForOp, buffers: Sequence[SSAValue]) -> None:
        """Build a `loop.parallel`. Each iteration updates its own part of the carries, and has slots of its own."""
        self.keep_carries_in(op, buffers)
        start, stop, block = self.counted_body(op)
        owned, shared = self.owned, self.slots
        with self.k.inside(block, guarded=True):
            self.slots = Slots(self.k)
            self.convert_body(op.body.block, {}, buffers)
            self.k.insert(ctl.YieldOp())
        self.owned = owned
        self.slots = shared
        self.k.location = op.location
        raised = self.k.insert(loop.ParallelOp(start, stop, block))
        if ctl.REPLAYED in op.attributes:  # after a failure it runs again in order, to find the first error
            raised.attributes[ctl.REPLAYED] = ctl.MARK

    @convert.register
    def map_(self, op: ten.MapOp) -> None:
        """Build a `loop.parallel`. Each iteration has slots of its own, and copies its rows into the results."""
        shapes = op.shapes(self.k.symbols.read(op))
        shared = self.slots
        outs = [self.allocate(result, shape) for result, shape in zip(op.results, shapes, strict=True)]
        block, counter = self.k.counted_block(0, shapes[0][0])
        op.counter.replace_all_uses_with(block.args[0])
        with self.k.inside(block, guarded=True):
            self.slots = Slots(self.k)
            for row, out in zip(self.convert_body(op.body.block, {}), outs, strict=True):
                self.write(row, out.buffer, counter * algebra.product(out.shape[1:]))
            self.k.insert(ctl.YieldOp())
        self.slots = shared
        self.k.location = op.location
        self.k.insert(loop.ParallelOp(0, shapes[0][0], block))


@dataclass(frozen=True)
class Bufferize(ModulePass):
    """Put tensors in slots, reusing memory and updating in place where that is safe.

    With in_place=true, a result that is marked `mlc.writes` is left in its input's own memory, and is not returned.
    """

    name = "bufferize"
    in_place: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        programs = [f for f in functions(op) if signature.is_public(f) and not signature.is_bufferized(f)]
        if programs:
            kernels = BufferizedKernels(op)
            for function in programs:
                _Bufferizer(function, kernels, self.in_place)
            kernels.erase_originals()
