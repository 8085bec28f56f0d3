"""The part of the conversion to LLVM that every op needs: the native signature, values, and index expressions."""

from collections.abc import Callable, Sequence
from functools import singledispatch
from typing import NamedTuple, TypeAlias, TypeVar, get_type_hints

from xdsl.dialects import arith, func, llvm
from xdsl.ir import Attribute, Block, Operation, SSAValue

from mlc.base import abi, algebra
from mlc.base.algebra import Call, Expr
from mlc.base.dtypes import I64
from mlc.base.errors import IRError
from mlc.dialects import control as ctl
from mlc.dialects import llx, loop, signature, types
from mlc.dialects.attributes import place_of
from mlc.dialects.index import ExprOp, Symbols
from mlc.lowering.dsl import Val, offsets
from mlc.lowering.llvm.builder import FunctionBuilder
from mlc.lowering.llvm.linkage import Linkage, Role, i64, native_type
from mlc.lowering.time_kernels import OUTSIDE

Values: TypeAlias = Sequence[SSAValue]
_Method = TypeVar("_Method", bound=Callable[..., None])


class WrappedIndex(NamedTuple):
    """An index i that has passed its check, with the `position` i + size * (i < 0) that the check has computed."""

    is_negative: Call
    size: Expr
    position: Expr

    def applied_to(self, e: Expr) -> Expr:
        """The expression with the position in place of the wrap, if the wrap can be seen in it."""
        factor = offsets.factor_of(self.is_negative, e)
        stride = factor // self.size
        if stride * self.size != factor or any(stride.calls()):
            return e
        return e - self.is_negative.expr * factor + (self.position - self.is_negative.args[0]) * stride


@singledispatch
def _rule_for(converter: "FunctionConverter", op: Operation) -> None:
    converter.keep(op)


def conversion(method: _Method) -> _Method:
    """Make a method the rule for the kinds of op that its parameter `op` is annotated with."""
    _rule_for.register(get_type_hints(method)["op"], method)
    return method


class FunctionConverter:
    """Builds the native version of one function, as it is constructed. Subclasses add the rules for most ops."""

    def __init__(self, function: func.FuncOp, linkage: Linkage) -> None:
        self.function = function
        self.linkage = linkage
        self.role = linkage.role(function)
        written = [native_type(argument.type) for argument in function.args]
        signatures: dict[Role, list[Attribute]] = {
            Role.ENTRY: [llx.pointer],
            Role.KERNEL: [llx.pointer, *written],
            Role.DEVICE: [llx.pointer, *written],
            Role.TASK: [llx.pointer, i64, i64, i64],
            Role.PLAIN: written,
        }
        self.argument_types = signatures[self.role]
        self.symbols = Symbols()
        self.k = k = FunctionBuilder(self.argument_types, self.symbols, has_status=self.role != Role.DEVICE)
        k.location = function.location
        self.native: dict[SSAValue, SSAValue] = {}  # for indices, buffers and slots. Others are replaced outright
        self.arithmetic = offsets.ScalarArithmetic(
            k, lambda var: Val(k, I64, self.native[var.payload]), hides_quotients=self.role != Role.DEVICE
        )
        self.hoisted: dict[Operation, tuple[SSAValue, Expr]] = {}  # for an access, a pointer and the offset from that
        self.frame: SSAValue | None = None if self.role == Role.PLAIN else k.arguments[0]
        self.worker = k.const(0, I64)
        self.receive(function.args, self.arguments(written))
        self.start()
        self.convert_block(function.body.block)

    def start(self) -> None:
        """Build what comes before the function's own ops."""

    def arguments(self, written: Sequence[Attribute]) -> Sequence[SSAValue]:
        """The function's arguments as it was written. A task reads them from a block, and the entry from its frame."""
        k = self.k
        if self.role == Role.TASK:
            block, begin, end, worker = k.arguments
            self.frame = k.load(block, llx.pointer)
            self.worker = k.wrap(worker)
            return [begin, end, *(k.load(k.offset(block, 1 + n), kind) for n, kind in enumerate(written[2:]))]
        if self.role == Role.ENTRY:
            words: list[int] = []
            for start, port in zip(self.linkage.layout.inputs, signature.inputs(self.function), strict=True):
                words += [start, *range(start + 2, start + 2 + len(abi.dynamic_axes(port)))]
            if len(words) != len(written):
                raise IRError("the function's arguments do not match its mlc.inputs", place_of(self.function))
            return [k.load(self.word(word), kind) for word, kind in zip(words, written, strict=True)]
        return k.arguments if self.role == Role.PLAIN else k.arguments[1:]

    def word(self, number: Val | int) -> SSAValue:
        """The address of a word of the frame."""
        if self.frame is None:
            raise IRError("a plain function has no frame, so cannot fail or hold slots", place_of(self.function))
        return self.k.offset(self.frame, number)

    def receive(self, old: Sequence[SSAValue], new: Sequence[SSAValue]) -> None:
        """Record the native value that now stands for each old one."""
        for before, after in zip(old, new, strict=True):
            after.name_hint = after.name_hint or before.name_hint
            if native_type(before.type) is before.type:
                before.replace_all_uses_with(after)
            else:
                self.native[before] = after

    def index(self, e: Expr) -> Val:
        """Compute an index expression, reusing the wrapped positions that earlier checks have left."""
        for call in [call for call in e.calls() if self.k.has(call)]:
            e = self.k.recall(call).applied_to(e)
        return self.arithmetic.value(e)

    def operands(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [self.index(self.symbols(v)).ssa if types.is_index(v) else self.native.get(v, v) for v in values]

    def convert_block(self, block: Block) -> list[SSAValue]:
        """Convert each op, and give what the block yields."""
        for op in list(block.ops):
            self.k.location = op.location
            if isinstance(op, ctl.YieldOp | ctl.ConditionOp):
                return self.operands(op.operands[:])
            if abi.TIMED in op.attributes:
                self.convert_timed(op)
            else:
                self.convert(op)
        return []

    def convert_timed(self, op: Operation) -> None:
        self.linkage.timed.append(op.attributes[abi.TIMED])
        self.k.insert(llx.TickOp(len(self.linkage.timed)))
        self.convert(op)
        self.k.insert(llx.TickOp(OUTSIDE))

    def convert(self, op: Operation) -> None:
        _rule_for.dispatch(type(op))(self, op)

    def keep(self, op: Operation) -> None:
        """The rule for an op that has no other: it is an instruction already, and moves over as it is."""
        if op.regions or not op.name.startswith(("arith.", "math.", "llx.", "llvm.frem", "llvm.mlir.addressof")):
            raise IRError(f"{op.name} must be lowered to loops before it can become LLVM", place_of(op))
        if any(map(types.is_index, (*op.operands, *op.results))):
            if not isinstance(op, arith.ConstantOp):
                raise IRError(f"{op.name} cannot take an index: use an index expression", place_of(op))
        elif isinstance(op, llx.CastOp) and isinstance(op.result.type, loop.BufferType):
            self.receive(op.results, self.k.insert(llx.CastOp(op.kind.data, op.input, llx.pointer)).results)
        else:
            if any(operand in self.native for operand in op.operands):
                op.operands = self.operands(op.operands[:])
            op.detach()
            self.k.insert(op)

    @conversion
    def expression(self, op: ExprOp) -> None:
        if isinstance(var := self.symbols(op.result).atom, algebra.Var) and var.payload is op.result:
            self.native[op.result] = self.index(self.symbols.read(op)[0][0]).ssa

    @conversion
    def position(self, op: loop.PositionOp) -> None:
        (index,), (size,) = self.symbols.read(op)
        self.native[op.result] = self.index(ctl.wrapped(index, size)).ssa

    @conversion
    def index_cast(self, op: arith.IndexCastOp) -> None:
        if types.is_index(op.result):
            self.symbols(op.result)
            self.native[op.result] = self.k.wrap(op.input).astype(I64).ssa
        else:
            self.receive(op.results, [self.index(self.symbols(op.input)).astype(types.dtype_of(op.result)).ssa])

    @conversion
    def return_(self, op: func.ReturnOp) -> None:
        k = self.k
        values = self.operands(op.operands[:])
        if self.role == Role.ENTRY:
            first = self.linkage.layout.outputs[0] if self.linkage.layout.outputs else self.linkage.layout.slots
            if first + len(values) != self.linkage.layout.slots:
                raise IRError("the function's results do not match its mlc.outputs", place_of(op))
            for number, value in enumerate(values):
                k.store(self.word(first + number), value)
        elif len(values) > (1 if self.role == Role.PLAIN else 0):
            raise IRError("a kernel returns nothing, and a plain function at most one value", place_of(op))
        k.insert(llvm.ReturnOp(*values[:1]) if self.role == Role.PLAIN else k.exit(0))
