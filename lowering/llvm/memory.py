"""The conversion of buffers and slots to pointers, and of their accesses to loads and stores."""

from typing import cast

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from mlc.base import target
from mlc.base.abi import Header, SlotField
from mlc.base.algebra import Expr, Monomial
from mlc.base.dtypes import BOOL, I8, DType
from mlc.dialects import llx, loop, types
from mlc.lowering.llvm.functions import FunctionConverter, conversion
from mlc.lowering.llvm.linkage import i64, stack_bytes


class MemoryConverter(FunctionConverter):
    def hoist_addresses(self, body: Block) -> None:
        """Compute before a loop the part of each address that does not change in it. LLVM's few passes would not."""
        for op in body.ops:
            if isinstance(op, loop.AccessOp | loop.PrefetchOp) and op.operands[0] in self.native:
                offset = self.symbols.read(op)[0][0]
                invariant = Expr(
                    {monomial: factor for monomial, factor in offset.terms.items() if self.is_known(monomial)}
                )
                if invariant.weight > 1:
                    element = types.scalar_type(_in_memory(loop.stored_dtype(op.operands[0])))
                    base = self.k.offset(self.native[op.operands[0]], self.index(invariant), element)
                    self.hoisted[op] = base, offset - invariant

    def is_known(self, monomial: Monomial) -> bool:
        """Whether a term has variables, and all of them have been computed by now."""
        return bool(monomial) and all(var.payload in self.native for atom in monomial for var in atom.vars)

    def address(self, op: loop.AccessOp | loop.PrefetchOp) -> tuple[SSAValue, DType]:
        """The pointer of an access, and the dtype in memory there, in which a bool is a byte."""
        dtype = _in_memory(loop.stored_dtype(op.operands[0]))
        base, offset = self.hoisted.pop(op, None) or (self.native[op.operands[0]], self.symbols.read(op)[0][0])
        pointer = self.k.offset(base, self.index(offset), types.scalar_type(dtype))
        if isinstance(op, loop.GatherOp | loop.ScatterOp):
            pointer = self.k.offset(pointer, self.k.wrap(op.offsets), types.scalar_type(dtype))
        return pointer, dtype

    def gathers_by_lane(self, op: loop.GatherOp) -> bool:
        """Whether to load each lane of a gather by itself. LLVM does that well only for evenly spaced offsets."""
        is_unmasked = isinstance(mask := op.mask.owner, llx.SplatOp) and self.k.wrap(mask.input).number == 1
        factors = source.operands if isinstance(source := op.offsets.owner, arith.MuliOp) else [op.offsets]
        is_strided = any(isinstance(factor.owner, llx.StepOp) for factor in factors)
        return is_unmasked and not is_strided and not target.current().has_fast_gather

    def alignment(self, op: loop.AccessOp, lanes: int, itemsize: int) -> int:
        return itemsize

    def bytes_of(self, op: loop.CopyOp | loop.ReserveOp | loop.ScratchOp) -> SSAValue:
        buffer = op.source if isinstance(op, loop.CopyOp) else op.result
        return self.index(self.symbols.read(op)[0][0] * loop.stored_dtype(buffer).itemsize).ssa

    @conversion
    def load(self, op: loop.LoadOp | loop.MaskedLoadOp | loop.GatherOp) -> None:
        k = self.k
        pointer, dtype = self.address(op)
        lanes = types.lanes_of(op.result)
        stored = types.register_type(dtype, lanes)
        if isinstance(op, loop.GatherOp) and self.gathers_by_lane(op):
            base = cast(llx.OffsetOp, pointer.owner).base
            room = k.stack(lanes * types.dtype_of(op.offsets).itemsize)
            value = k.insert(llx.IntrinsicOp("gather_by_lane", [base, op.offsets, room], [stored])).results[0]
        elif isinstance(op, loop.LoadOp):
            value = k.load(pointer, stored, self.alignment(op, lanes, dtype.itemsize))
        else:
            name = "masked.load" if isinstance(op, loop.MaskedLoadOp) else "masked.gather"
            zeros = k.const(0, dtype).spread(lanes)
            value = k.insert(llx.IntrinsicOp(name, [pointer, op.mask, zeros.ssa], [stored])).results[0]
        self.receive(op.results, [k.wrap(value).ne(0).ssa if types.dtype_of(op.result) == BOOL else value])

    @conversion
    def store(self, op: loop.StoreOp | loop.MaskedStoreOp | loop.ScatterOp) -> None:
        pointer, dtype = self.address(op)
        value = self.k.wrap(op.value).astype(dtype).ssa
        if isinstance(op, loop.StoreOp):
            self.k.store(pointer, value, self.alignment(op, types.lanes_of(value), dtype.itemsize))
        else:
            name = "masked.store" if isinstance(op, loop.MaskedStoreOp) else "masked.scatter"
            self.k.insert(llx.IntrinsicOp(name, [value, pointer, op.mask], []))

    @conversion
    def atomic(self, op: loop.AtomicOp) -> None:
        self.receive(op.results, self.k.insert(llx.AtomicOp(op.kind.data, self.address(op)[0], op.value)).results)

    @conversion
    def prefetch(self, op: loop.PrefetchOp) -> None:
        self.k.insert(llx.IntrinsicOp("prefetch", [self.address(op)[0]], []))

    @conversion
    def copy(self, op: loop.CopyOp) -> None:
        operands = [self.native[op.target], self.native[op.source], self.bytes_of(op), self.k.constant(0, BOOL)]
        self.k.insert(llx.IntrinsicOp("memcpy", operands, []))

    @conversion
    def constant(self, op: loop.ConstantOp) -> None:
        k = self.k
        constants = self.linkage.constants
        table = k.load(self.word(Header.CONSTANTS), llx.pointer)
        number = constants.setdefault(op.value.data, len(constants))
        self.native[op.result] = k.load(k.offset(table, number), llx.pointer)

    def slot_address(self, op: Operation) -> SSAValue:
        """The address of a slot in the frame. The function's own come first, and then a set for each worker thread."""
        linkage = self.linkage
        if op in linkage.slots:
            number = linkage.slots[op]
        else:
            number = self.worker * linkage.slots_per_worker + len(linkage.slots) + linkage.worker_slots[op]
        return self.word(number * int(SlotField.SIZE) + linkage.layout.slots)

    @conversion
    def slot(self, op: loop.SlotOp) -> None:
        self.native[op.result] = self.slot_address(op)

    @conversion
    def reserve(self, op: loop.ReserveOp | loop.ScratchOp) -> None:
        k, linkage = self.k, self.linkage
        if isinstance(op, loop.ReserveOp):
            slot = self.native[op.slot]
        elif (size := stack_bytes(op)) is not None:
            self.native[op.result] = k.stack(size)
            return
        else:
            slot = self.slot_address(op)
        wanted = self.bytes_of(op)
        data = self.native[op.result] = k.call("mlc_reserve", [slot, wanted], linkage.declare("mlc_reserve")).results[0]
        with k.failing_if(k.is_null(data)):
            k.insert(
                llx.FailOp("memory", "cannot allocate {0} bytes" + linkage.remedy_for_memory, self.word(0), [wanted])
            )

    @conversion
    def data(self, op: loop.DataOp) -> None:
        self.native[op.result] = self.k.load(self.native[op.slot], llx.pointer)

    @conversion
    def swap(self, op: loop.SwapOp) -> None:
        k = self.k
        first = self.native[op.first]
        second = self.native[op.second]
        for word in range(SlotField.SIZE):
            a, b = k.offset(first, word), k.offset(second, word)
            kind = llx.pointer if word == SlotField.DATA else i64
            in_a, in_b = k.load(a, kind), k.load(b, kind)
            k.store(a, in_b)
            k.store(b, in_a)


def _in_memory(dtype: DType) -> DType:
    return I8 if dtype == BOOL else dtype
