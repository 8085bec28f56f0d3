"""Builds one function of the llvm dialect: blocks, branches, memory accesses and its exit on errors."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntegerAttr, SymbolRefAttr, i1
from xdsl.dialects.builtin import i64 as attribute_i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from mlc.base.abi import WORD
from mlc.base.dtypes import I32, I64
from mlc.dialects import control as ctl
from mlc.dialects import llx, types
from mlc.dialects.index import Symbols
from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.llvm.linkage import i64

_ALIGNMENTS: dict[int, dict[str, Attribute]] = {
    size: {"alignment": IntegerAttr(size, attribute_i64), "ordering": IntegerAttr(0, attribute_i64)}
    for size in (1, 2, 4, 8, 16)
}
# xDSL's constructors check their arguments, which takes longer than making the op. So the common ops use `create`.
_ONE_OPERAND = llvm.CondBrOp(Block(arg_types=[i1]).args[0], Block(), [], Block(), []).properties


class FunctionBuilder(KernelBuilder):
    """A builder of unstructured blocks. Its scopes follow the structured ops, so a shared value dominates its uses."""

    def __init__(self, argument_types: Sequence[Attribute], symbols: Symbols, *, has_status: bool = True) -> None:
        self.has_status = has_status
        self.region = Region([entry := Block(arg_types=argument_types), first := Block()])
        entry.add_op(jump := llvm.BrOp(first))
        super().__init__(entry, jump, symbols)  # for constants and stack memory
        self.arguments = entry.args
        self.enter(first, guarded=True)

    def go_on_in(self, block: Block) -> None:
        self.region.add_block(block)
        self.scopes[-1].block = block

    @contextmanager
    def side_block(self, block: Block) -> Generator[None]:
        """Build blocks that do not dominate what follows."""
        self.region.add_block(block)
        with self.inside(block, guarded=True):
            yield

    def jump(self, target: Block, values: Sequence[SSAValue] = ()) -> Operation:
        return self.insert(llvm.BrOp.create(operands=values, successors=[target], location=self.location))

    def loop_header(self, inits: Sequence[SSAValue]) -> Block:
        """Jump to a new block that takes these as its arguments, and go on there."""
        self.jump(header := Block(arg_types=[init.type for init in inits]), inits)
        self.go_on_in(header)
        return header

    def jump_if(self, condition: SSAValue, if_true: Block, if_false: Block, *, is_rare: bool = False) -> None:
        jump = llvm.CondBrOp.create(operands=[condition], successors=[if_true, if_false], properties=_ONE_OPERAND)
        if is_rare:
            jump.attributes[ctl.RARE] = ctl.MARK
        self.insert(jump)

    def exit(self, status: int) -> llvm.ReturnOp:
        return llvm.ReturnOp.create(operands=[self.constant(status, I32)] if self.has_status else [])

    @contextmanager
    def failing_if(self, condition: Val) -> Generator[None]:
        """Build what happens before the function returns its error status."""
        self.jump_if(condition.ssa, failed := Block(), passed := Block())
        with self.side_block(failed):
            yield
            self.insert(self.exit(1))
        self.go_on_in(passed)

    def offset(self, pointer: SSAValue, offset: Val | int, element: Attribute = i64) -> SSAValue:
        distance = offset if isinstance(offset, Val) else self.const(offset, I64)
        if distance.number == 0:
            return pointer
        value = distance.ssa
        return self.pure(("offset", id(element)), lambda: llx.OffsetOp(pointer, value, element), [pointer, value])

    def load(self, pointer: SSAValue, value_type: Attribute, alignment: int = WORD) -> SSAValue:
        op = llvm.LoadOp.create(operands=[pointer], result_types=[value_type], properties=_ALIGNMENTS[alignment])
        return self.insert(op).results[0]

    def store(self, pointer: SSAValue, value: SSAValue, alignment: int = WORD) -> None:
        self.insert(llvm.StoreOp.create(operands=[value, pointer], properties=_ALIGNMENTS[alignment]))

    def stack(self, size: int) -> SSAValue:
        """Allocate this many bytes on the stack, aligned for any vector."""
        return self.insert(llvm.AllocaOp(self.constant(-(-size // WORD), I64), i64, 64), depth=0).res

    def call(self, name: str, arguments: Sequence[SSAValue], result: Attribute | None) -> Operation:
        return self.insert(llvm.CallOp(name, *arguments, return_type=result))

    def address_of(self, name: str) -> SSAValue:
        return self.insert(llvm.AddressOfOp(SymbolRefAttr(name), llx.pointer)).result

    def is_null(self, pointer: SSAValue) -> Val:
        return Val(self, I64, self.insert(llx.CastOp("ptrtoint", pointer, types.scalar_type(I64))).result).eq(0)
