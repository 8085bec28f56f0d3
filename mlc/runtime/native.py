"""The kernel DSL with pointers and calls, in which the runtime's own code is written. Every pointer is an int64."""

import inspect
from typing import TypeAlias

from xdsl.dialects import func, llvm
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Region

from mlc.base.abi import WORD
from mlc.base.algebra import Expr
from mlc.base.dtypes import I64, DType
from mlc.dialects import llx, loop, types
from mlc.lowering.cpu import pipelines
from mlc.lowering.dsl import Buffer, KernelBuilder, Val
from mlc.lowering.llvm.convert import ConvertLoopsToLLVM
from mlc.runtime.library import Definitions, Symbol

Word: TypeAlias = Val | int | Expr | Symbol


class Native(KernelBuilder):
    """A kernel that can also follow pointers and call C."""

    def __init__(self, block: Block, functions: dict[str, func.FuncOp]) -> None:
        super().__init__(block)
        self.functions = functions

    def word(self, value: Word) -> Val:
        if isinstance(value, Symbol):  # to a linker, a function is as good a name for an address as any
            self.functions.setdefault(value.name, func.FuncOp.external(value.name, [], []))
            return self.address(value.name)
        if isinstance(value, Expr):
            return Val.of_index(self, value)
        return value if isinstance(value, Val) else self.const(value, I64)

    def memory(self, address: Word, dtype: DType = I64) -> Buffer:
        pointer = self.word(address).ssa
        cast = self.pure(("memory", dtype), lambda: llx.CastOp("inttoptr", pointer, loop.buffer_type(dtype)), [pointer])
        return Buffer(self, cast, dtype)

    def words_at(self, address: Word, count: Word) -> Buffer:
        """The words that begin `count` words after an address."""
        return self.memory(self.word(address) + self.word(count) * WORD)

    def address(self, of: Buffer | str) -> Val:
        """The address of a buffer, or of a function of the same library."""
        pointer = of.ssa if isinstance(of, Buffer) else self.insert(llvm.AddressOfOp(of, llx.pointer)).result
        return self.wrap(self.insert(llx.CastOp("ptrtoint", pointer, types.scalar_type(I64))).result)

    def call(self, callee: str | Val, *arguments: Word, returns: DType = I64) -> Val:
        """Call a function by name or by address.

        C lets the caller ignore a result, or ask for one that does not exist.
        """
        operands = [self.word(argument).ssa for argument in arguments]
        results = [types.scalar_type(returns)]
        if isinstance(callee, Val):
            return self.wrap(self.insert(llx.CallOp(callee.ssa, operands, results)).results[0])
        if callee not in self.functions:
            self.functions[callee] = func.FuncOp.external(callee, [operand.type for operand in operands], results)
        return self.wrap(self.insert(loop.CallOp(callee, operands, results)).results[0])

    def spin(self) -> None:
        self.insert(llx.IntrinsicOp("spin", [], []))


def module(definitions: Definitions) -> ModuleOp:
    """The functions in the llvm dialect."""
    functions: dict[str, func.FuncOp] = {}
    for name, define in definitions.items():
        arity = len(inspect.signature(define).parameters) - 1
        k = Native(block := Block(arg_types=[types.scalar_type(I64)] * arity), functions)
        result = define(k, *map(k.wrap, block.args))
        k.insert(end := func.ReturnOp(k.word(0 if result is None else result).ssa))
        functions[name] = func.FuncOp(name, (block.arg_types, end.operand_types), Region(block), "private")
        functions[name].attributes[loop.PLAIN] = UnitAttr()
    pipelines.run(ir := ModuleOp(list(functions.values())), [ConvertLoopsToLLVM()])
    return ir
