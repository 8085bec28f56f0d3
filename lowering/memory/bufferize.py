"""Give every tensor of a program its memory.

A tensor is either borrowed (an input, a constant, anything from outside the current region) or owned, in a slot.
An owned tensor gives its slot up at its last use, and the op there may take it over: a kernel to write in place, a
loop as a carry, a branch to do either inside. A region hands its results out by swapping slots, so

    %v = ctl.while carry(%v = ...) do { %next = ten.call @step(%v); ctl.yield %next }

writes over %v where it can, and otherwise alternates between two buffers. Only what is borrowed, or wanted twice, is
copied. Slots keep their buffers, so a loop stops allocating once its sizes stop growing.

A chain of updates stays in one buffer, through loops and branches too. Its region is only lent that, and has no slot.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import singledispatchmethod
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue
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
from mlc.lowering.dsl import Buffer, Kernel, combining
from mlc.lowering.dsl.values import index_value
from mlc.lowering.kernels import scalar
from mlc.lowering.memory.chains import Chains
from mlc.lowering.memory.kernels import Kernels
from mlc.lowering.memory.slots import Slots
from mlc.lowering.rewriting import blocks, functions


@dataclass(frozen=True)
class Stored:
    """Where a tensor's elements are."""

    buffer: SSAValue
    shape: Shape
    dtype: DType

    @property
    def count(self) -> Expr:
        return algebra.product(self.shape)


Owned = dict[SSAValue, SSAValue]  # the slot of each buffer that the current region owns


class Lent(NamedTuple):
    """In place of a slot: the buffer in which a carry or a result is updated."""

    buffer: SSAValue


Home = SSAValue | Lent


def _ends_map(op: Operation) -> bool:
    return isinstance(op, ctl.YieldOp) and isinstance(op.parent_op(), ten.MapOp)


class _Bufferizer:
    """Moves the ops of a function into a new body, rewriting those that touch tensors."""

    def __init__(self, function: func.FuncOp, kernels: Kernels, in_place: bool) -> None:
        self.function = function
        self.kernels = kernels
        self.in_place = in_place
        self.chains = Chains(function.body.block, kernels)
        self.stored: dict[SSAValue, Stored] = {}
        self.body = Block([anchor := loop.SlotOp()])
        self.k = Kernel(self.body, anchor, Symbols())  # slots and constants go before the anchor
        self.k.location = function.location
        self.slots = Slots(self.k)
        self.owned: Owned = {}
        self.lent: Container[SSAValue] = ()  # the buffers that the current region may update without owning them
        self.dying: list[SSAValue] = []  # the buffers that nothing uses after the current op
        self.run()
        self.body.erase_op(anchor)

    def run(self) -> None:
        old = self.function.body.block
        written = self.written_arguments() if self.in_place else {}
        signature.record(self.function, without=written)
        for argument in old.args:
            buffer = self.body.insert_arg(loop.buffer_type(types.dtype_of(argument)), len(self.body.args))
            buffer.name_hint = argument.name_hint
            self.stored[argument] = Stored(buffer, self.shape_arguments(self.body, argument), types.dtype_of(argument))
        with self.k.inside(self.body, guarded=True):
            chained = [
                argument for position, argument in written.items() if position in self.chains.ends(argument, old)
            ]
            returned = self.convert_block(old, {}, {self.stored[argument].buffer for argument in chained})
            results = [value for position, value in enumerate(returned) if position not in written]
            operands: list[SSAValue] = []
            for result, slot in zip(results, self.take_all(results), strict=True):
                operands += [slot, *self.plain([result])]
            for position, argument in written.items():
                source, target = self.stored[returned[position]], self.stored[argument]
                if source.buffer is not target.buffer:
                    self.k.insert(loop.CopyOp(source.buffer, target.buffer, target.count))
            self.k.insert(func.ReturnOp(*operands))
        self.function.body.detach_block(old)
        self.function.body.add_block(self.body)
        self.function.update_function_type()

    def written_arguments(self) -> dict[int, SSAValue]:
        """By the position of the result that holds the new contents of each."""
        writes, names = signature.writes(self.function), [port.name for port in signature.inputs(self.function)]
        ports = enumerate(signature.outputs(self.function))
        return {k: self.function.args[names.index(writes[port.name])] for k, port in ports if port.name in writes}

    def shape_arguments(self, block: Block, tensor: SSAValue) -> Shape:
        """A tensor's shape, with a new block argument for each dynamic size."""
        sizes = types.static_shape(tensor)
        return tuple(
            Var(block.insert_arg(types.index, len(block.args))).expr if n is None else algebra.expr(n) for n in sizes
        )

    def plain(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        """What goes through control flow in registers: scalars, and the dynamic sizes of tensors."""
        passed: list[SSAValue] = []
        for value in values:
            if not types.is_tensor(value):
                passed.append(value)
                continue
            sizes = zip(self.stored[value].shape, types.static_shape(value), strict=True)
            passed += [index_value(self.k, size) for size, static in sizes if static is None]
        return passed

    def convert_block(self, block: Block, owned: Owned, lent: Container[SSAValue] = ()) -> Sequence[SSAValue]:
        """Convert all but the terminator, and give its operands. What is owned then is in `self.owned`."""
        *ops, end = block.ops
        ending: dict[Operation, list[SSAValue]] = defaultdict(list)
        for value, user in self.chains.last_users[block].items():
            ending[user].append(value)

        def dying(op: Operation) -> list[SSAValue]:
            return [self.stored[value].buffer for value in ending[op] if value in self.stored]

        used = {self.stored[value].buffer for value in self.chains.last_users[block] if value in self.stored}
        self.slots.release([owned.pop(buffer) for buffer in list(owned) if buffer not in used])
        for op in ops:
            self.owned, self.lent, self.dying, self.k.location = owned, lent, dying(op), op.location
            results = [result for result in op.results if result in self.chains.sources and result not in ending[op]]
            self.convert(op)
            going_on = {self.stored[result].buffer for result in results}
            self.slots.release(
                [owned.pop(buffer) for buffer in dying(op) if buffer in owned and buffer not in going_on]
            )
        self.owned, self.lent, self.dying, self.k.location = owned, lent, dying(end), end.location
        return end.operands[:]

    def buffer_to_update(self, result: SSAValue) -> SSAValue | None:
        """The buffer of the tensor that a result is an update of, if this is its last use and it may be written."""
        if (source := self.chains.sources.get(result)) is None:
            return None
        buffer = self.stored[source].buffer
        return buffer if buffer in self.dying and (buffer in self.owned or buffer in self.lent) else None

    def own_copy(self, value: SSAValue) -> SSAValue:
        """A new buffer with a tensor's elements."""
        source = self.stored[value]
        slot, copy = self.reserve(source.shape, source.dtype)
        self.k.insert(loop.CopyOp(source.buffer, copy.buffer, source.count))
        self.owned[copy.buffer] = slot
        return copy.buffer

    def steal(self, value: SSAValue) -> SSAValue | None:
        """The tensor's slot, if it is owned and this is its last use."""
        buffer = self.stored[value].buffer
        return self.owned.pop(buffer, None) if buffer in self.dying else None

    def take_all(self, values: Sequence[SSAValue], keep: Sequence[SSAValue] = ()) -> list[SSAValue]:
        """A slot of its own for each tensor: its present one, or one with a copy. `keep` are read afterwards."""
        kept = {self.stored[value].buffer for value in keep}
        slots: list[SSAValue] = []
        for value in values:
            if self.stored[value].buffer in kept or (slot := self.steal(value)) is None:
                slot = self.owned.pop(self.own_copy(value))
            slots.append(slot)
        return slots

    def reserve(self, shape: Shape, dtype: DType) -> tuple[SSAValue, Stored]:
        count = algebra.product(shape)
        slot = self.slots.take(count, dtype)
        return slot, Stored(self.k.insert(loop.ReserveOp(slot, count, dtype)).result, shape, dtype)

    def define(self, value: SSAValue, shape: Shape) -> Stored:
        slot, stored = self.reserve(shape, types.dtype_of(value))
        stored.buffer.name_hint = value.name_hint
        self.stored[value], self.owned[stored.buffer] = stored, slot
        return stored

    @singledispatchmethod
    def convert(self, op: Operation) -> None:
        if any(map(types.is_tensor, (*op.operands, *op.results))):
            raise IRError(f"{op.name} is not part of a kernel: run fuse and outline before bufferize", place_of(op))
        op.detach()
        self.k.insert(op)

    @convert.register
    def divide(self, op: arith.DivSIOp | arith.DivUIOp) -> None:
        """Text may put one among tensor ops, where nothing may trap. Kernels rule out the bad divisors themselves."""
        if not types.is_index(op.result) and ((divisor := self.k.wrap(op.rhs)).number or 0) <= 0:
            if isinstance(op, arith.DivSIOp):
                divisor = (divisor.eq(-1) & self.k.wrap(op.lhs).eq(dtypes.limits(divisor.dtype)[0])).select(1, divisor)
            op.operands[1] = divisor.eq(0).select(1, divisor).ssa
        op.detach()
        self.k.insert(op)

    @convert.register
    def constant(self, op: ten.ConstantOp) -> None:
        buffer = self.k.insert(loop.ConstantOp(op.value.data)).result
        self.stored[op.result] = Stored(buffer, op.shape([], ()), op.dtype)

    @convert.register
    def empty(self, op: ten.EmptyOp) -> None:
        self.define(op.result, self.k.symbols.read(op)[0])

    @convert.register
    def from_elements(self, op: ten.FromElementsOp) -> None:
        if not all(_ends_map(use.operation) for use in op.result.uses):
            self.write(op.result, self.define(op.result, op.shape([], ())).buffer, algebra.ZERO)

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
    def relabel(self, op: ten.ReshapeOp | ten.AsShapeOp) -> None:
        self.stored[op.result] = replace(self.stored[op.input], shape=self.k.symbols.read(op)[0])

    @convert.register
    def extract(self, op: ten.ExtractOp) -> None:
        source = self.stored[op.input]
        element = Buffer(self.k, source.buffer, source.dtype)[
            algebra.linearize(self.k.symbols.read(op)[0], source.shape)
        ]
        op.result.replace_all_uses_with(
            index_value(self.k, element.as_index()) if types.is_index(op.result) else element.ssa
        )

    @convert.register
    def insert(self, op: ten.InsertOp) -> None:
        buffer = self.buffer_to_update(op.result) or self.own_copy(op.input)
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
        arguments = [self.stored[value].buffer if types.is_tensor(value) else value for value in op.arguments]
        shapes, overwrites = self.k.symbols.read(op), False
        if (buffer := self.buffer_to_update(op.results[0])) is not None:
            self.stored[op.results[0]] = Stored(buffer, shapes[0], types.dtype_of(op.results[0]))
            self.k.insert(loop.CallOp(self.kernels.on_buffers(op.callee.data, True), [*arguments, buffer]))
            return
        for result, shape, candidates in zip(
            op.results, shapes, self.kernels.overwritable[op.callee.data], strict=True
        ):
            sole = [op.arguments[position] for position in candidates if arguments.count(arguments[position]) == 1]
            slot = next(filter(None, map(self.steal, sole)), None)
            if slot is None:
                arguments.append(self.define(result, shape).buffer)
            else:
                overwrites = True
                arguments.append(self.adopt(result, slot, shape))
        self.k.insert(loop.CallOp(self.kernels.on_buffers(op.callee.data, overwrites), arguments))

    def adopt(self, value: SSAValue, slot: Home, shape: Shape, owned: Owned | None = None) -> SSAValue:
        """Let a tensor be what is in a slot, or in a buffer that is lent."""
        if isinstance(slot, Lent):
            self.stored[value] = Stored(slot.buffer, shape, types.dtype_of(value))
            return slot.buffer
        buffer = self.k.insert(loop.DataOp(slot, types.dtype_of(value))).result
        buffer.name_hint = value.name_hint
        self.stored[value] = Stored(buffer, shape, types.dtype_of(value))
        (self.owned if owned is None else owned)[buffer] = slot
        return buffer

    def receive(self, old: Sequence[SSAValue], new: Sequence[SSAValue], slots: Sequence[Home], owned: Owned) -> None:
        """The inverse of `plain`, for values that arrive in registers and slots."""
        registers, homes = iter(new), iter(slots)
        for value in old:
            if types.is_tensor(value):
                shape = [
                    self.k.symbols(next(registers)) if n is None else algebra.expr(n) for n in types.static_shape(value)
                ]
                self.adopt(value, next(homes), tuple(shape), owned)
            else:
                value.replace_all_uses_with(next(registers))

    def hand_over(self, values: Sequence[SSAValue], homes: Sequence[Home]) -> None:
        """End a region, with its tensors in the given slots. Those in buffers that are lent are in place already."""
        moves = [
            (value, home)
            for value, home in zip(filter(types.is_tensor, values), homes, strict=True)
            if not isinstance(home, Lent)
        ]
        sources = self.take_all([value for value, _ in moves])
        self.slots.release(sources)
        for position, (_, home) in enumerate(moves):
            if (source := sources[position]) is not home:
                self.k.insert(loop.SwapOp(home, source))
                sources = [source if other is home else other for other in sources]
        self.slots.claim(home for _, home in moves)
        self.k.insert(ctl.YieldOp(self.plain(values)))

    @convert.register
    def branch(self, op: ctl.BranchOp) -> None:
        owned, converted = self.owned, list[Block]()
        tensors = list(filter(types.is_tensor, op.results))
        updated = [self.buffer_to_update(tensor) for tensor in tensors]
        inherited = {buffer: owned.pop(buffer) for buffer in self.dying if buffer in owned and buffer not in updated}
        spare = dict(inherited)
        homes = [
            self.result_slot(op, tensor, spare) if buffer is None else Lent(buffer)
            for tensor, buffer in zip(tensors, updated, strict=True)
        ]
        for block in blocks(op):
            self.slots.claim(inherited.values())
            converted.append(Block())
            with self.k.inside(converted[-1], guarded=True):
                self.hand_over(self.convert_block(block, dict(inherited), updated), homes)
        self.k.location = op.location
        new = self.k.insert(type(op)(op.operands[0], converted))
        self.receive(op.results, new.results, homes, owned)

    def result_slot(self, op: ctl.BranchOp, result: OpResult, spare: Owned) -> SSAValue:
        """The slot of a tensor that one arm gives as this result, so that the arm swaps nothing. Else a free slot."""
        for block in blocks(op):
            for tensor in self.chains.last_users[block]:
                is_spare = tensor in self.stored and self.stored[tensor].buffer in spare
                if is_spare and result.index in self.chains.ends(tensor, block):
                    return spare.pop(self.stored[tensor].buffer)
        return self.slots.take(algebra.product(typed_shape(result)), types.dtype_of(result))

    def carry_homes(self, op: ctl.LoopOp) -> list[Home]:
        """A buffer for each carry that is only updated, and a slot for each other one."""
        carried = [(init, result) for init, result in zip(op.inits, op.results, strict=True) if types.is_tensor(init)]
        steady = {
            result: self.buffer_to_update(result) or self.own_copy(init)
            for init, result in carried
            if result in self.chains.steady
        }
        kept = [
            *self.chains.read_inside[op],
            *(init for init, result in carried if steady.get(result) is self.stored[init].buffer),
        ]
        slots = iter(self.take_all([init for init, result in carried if result not in steady], keep=kept))
        return [Lent(steady[result]) if result in steady else next(slots) for _, result in carried]

    @convert.register
    def iterate(self, op: ctl.ForOp | ctl.WhileOp) -> None:
        owned, inits, homes = self.owned, self.plain(op.inits), self.carry_homes(op)
        lent = [home.buffer for home in homes if isinstance(home, Lent)]
        if isinstance(op, ctl.ForOp) and ctl.INDEPENDENT in op.attributes and len(lent) == len(op.results):
            self.iterate_in_any_order(op, lent)
            return
        if isinstance(op, ctl.ForOp) and ctl.REDUCES in op.attributes and len(lent) == len(homes):
            self.reduce_in_any_order(op, lent)
            return
        carry_types: list[Attribute] = [init.type for init in inits]
        regions: list[Region] = []
        for block in blocks(op):
            counted = isinstance(op, ctl.ForOp)
            new = Block(arg_types=[*[types.index] * counted, *carry_types])
            regions.append(Region(new))
            if counted:
                self.k.symbols.known[new.args[0]] = Var(new.args[0]).expr
                block.args[0].replace_all_uses_with(new.args[0])
            with self.k.inside(new, guarded=True):
                carried: Owned = {}
                self.receive(block.args[counted:], new.args[counted:], homes, carried)
                if isinstance(ctl.terminator(block), ctl.ConditionOp):  # which only borrows the carries
                    self.k.insert(ctl.ConditionOp(*self.convert_block(block, {})))
                else:
                    self.hand_over(self.convert_block(block, carried, lent), homes)
        self.k.location = op.location
        operands = [*inits, *op.operands[len(op.results) :]]
        new_op = type(op).create(operands=operands, result_types=carry_types, properties=op.properties, regions=regions)
        self.receive(op.results, self.k.insert(new_op).results, homes, owned)

    def update_in(self, op: ctl.ForOp, buffers: Sequence[SSAValue]) -> None:
        """Let the tensors that a loop carries stay in these buffers."""
        tensors = [position for position, carry in enumerate(op.carries) if types.is_tensor(carry)]
        for position, buffer in zip(tensors, buffers, strict=True):
            stored = replace(self.stored[op.inits[position]], buffer=buffer)
            self.stored[op.carries[position]] = self.stored[op.results[position]] = stored

    def reduce_in_any_order(self, op: ctl.ForOp, buffers: Sequence[SSAValue]) -> None:
        """Each iteration starts its scalars from the identity, so what it yields are its own terms."""
        k, kind, owned = self.k, op.reduction, self.owned
        scalars = [position for position, carry in enumerate(op.carries) if not types.is_tensor(carry)]
        inits = [k.wrap(op.inits[position]) for position in scalars]
        self.update_in(op, buffers)
        for position, identity in zip(
            scalars, combining.identities(k, kind, [init.dtype for init in inits]), strict=True
        ):
            op.carries[position].replace_all_uses_with(identity.ssa)
        start, end = k.symbols.read(op)[0]
        stop = algebra.maximum(start, end)
        block, _ = k.counted_block(start, stop)
        op.counter.replace_all_uses_with(block.args[0])
        with k.inside(block, guarded=True):
            yielded = self.convert_block(op.body.block, {}, buffers)
            k.insert(ctl.YieldOp([yielded[position] for position in scalars]))
        self.owned, k.location = owned, op.location
        totals = k.insert(loop.ReduceOp(kind, False, start, stop, block)).results
        for position, init, total in zip(scalars, inits, totals, strict=True):
            op.results[position].replace_all_uses_with(combining.keeping_ties(kind, init, k.wrap(total)).ssa)

    def iterate_in_any_order(self, op: ctl.ForOp, buffers: Sequence[SSAValue]) -> None:
        """Each iteration updates its own part of the carries' buffers, and has slots of its own for all else."""
        self.update_in(op, buffers)
        start, end = self.k.symbols.read(op)[0]
        stop = algebra.maximum(start, end)
        block, _ = self.k.counted_block(start, stop)
        op.counter.replace_all_uses_with(block.args[0])
        owned, shared = self.owned, self.slots
        with self.k.inside(block, guarded=True):
            self.slots = Slots(self.k)
            self.convert_block(op.body.block, {}, buffers)
            self.k.insert(ctl.YieldOp())
        self.owned, self.slots, self.k.location = owned, shared, op.location
        raised = self.k.insert(loop.ParallelOp(start, stop, block))
        if ctl.REPLAYED in op.attributes:
            raised.attributes[ctl.REPLAYED] = ctl.MARK

    @convert.register
    def map_(self, op: ten.MapOp) -> None:
        shapes, shared = op.shapes(self.k.symbols.read(op)), self.slots
        outs = [self.define(result, shape) for result, shape in zip(op.results, shapes, strict=True)]
        block, counter = self.k.counted_block(0, shapes[0][0])
        op.counter.replace_all_uses_with(block.args[0])
        with self.k.inside(block, guarded=True):
            self.slots = Slots(self.k)
            for row, out in zip(self.convert_block(op.body.block, {}), outs, strict=True):
                self.write(row, out.buffer, counter * algebra.product(out.shape[1:]))
            self.k.insert(ctl.YieldOp())
        self.slots, self.k.location = shared, op.location
        self.k.insert(loop.ParallelOp(0, shapes[0][0], block))


@dataclass(frozen=True)
class Bufferize(ModulePass):
    """Put tensors in slots, reusing memory and updating in place where that is safe.

    With in_place=true, a result that is marked `mlc.writes` is left in its input's own memory, and is not returned.
    """

    name = "bufferize"
    in_place: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        programs = [f for f in functions(op) if signature.is_public(f) and signature.INPUTS not in f.attributes]
        if programs:
            kernels = Kernels(op)
            for function in programs:
                _Bufferizer(function, kernels, self.in_place)
            kernels.erase_originals()
