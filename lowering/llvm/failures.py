"""The conversion of the ops that can fail: checks, and calls.

A check that fails records its error in the frame, and its function returns a status other than 0. Each caller then does
the same, up to the entry function.
"""

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation

from mlc.base import abi, algebra
from mlc.base.abi import Header
from mlc.base.algebra import INT_MAX, INT_MIN, Call, Var
from mlc.base.dtypes import I64, U64
from mlc.base.errors import IRError
from mlc.dialects import control as ctl
from mlc.dialects import llx, loop
from mlc.dialects.attributes import place_of
from mlc.lowering.llvm.functions import Values, WrappedIndex, conversion
from mlc.lowering.llvm.linkage import Role, i32, i64, native_type
from mlc.lowering.llvm.memory import MemoryConverter
from mlc.lowering.rewriting import ancestors


class FailureConverter(MemoryConverter):
    @conversion
    def check(self, op: ctl.CheckOp) -> None:
        self.require(op.requirement(self.symbols.read(op)))

    @conversion
    def send(self, op: ctl.SendOp) -> None:
        if self.role != Role.ENTRY or any(isinstance(outer, loop.OrderFree) for outer in ancestors(op)):
            raise IRError("ctl.send cannot be used in a map or a kernel", place_of(op))
        arguments = [self.word(0), *self.operands([op.word])]
        self.exit_unless_zero(self.k.call("mlc_send", arguments, self.linkage.declare("mlc_send")))

    def require(self, required: ctl.Requirement) -> None:
        is_negative = algebra.less(required.value, 0).atom
        can_wrap = required.error == "bounds" and required.is_on_an_index
        if can_wrap and isinstance(is_negative, Call) and not self.k.has(is_negative):
            self.require_index(required, is_negative)
        else:
            self.fail_unless(required)

    def require_index(self, required: ctl.Requirement, is_negative: Call) -> None:
        """Check an index that may be negative. One comparison passes the usual ones, and a side block the others."""
        k = self.k
        size = algebra.expr(required.high) + 1
        index = self.index(required.value)
        length = self.index(algebra.maximum(size, 0))
        after = Block(arg_types=[i64])
        k.jump_if((index.astype(U64) >= length.astype(U64)).ssa, unusual := Block(), usual := Block(), is_rare=True)
        with k.side_block(usual):
            k.jump(after, [index.ssa])
        with k.side_block(unusual):
            self.fail_unless(required)
            k.jump(after, [(index + length).ssa])
        k.go_on_in(after)
        self.native[after.args[0]] = after.args[0]
        position = Var(after.args[0], 0, max(min(size.bounds[1] - 1, INT_MAX), 0)).expr
        k.shared(is_negative, k.depth, lambda: WrappedIndex(is_negative, size, position))

    def fail_unless(self, required: ctl.Requirement) -> None:
        value, low, high = (self.index(algebra.expr(e)) for e in required[:3])
        failed = value > high if required.low == INT_MIN else value < low
        if required.is_on_an_index:
            size = (high + 1).max(0)
            failed = (value + size).astype(U64) >= (size + size).astype(U64)
        elif required.low != INT_MIN and required.high != INT_MAX:
            failed = value.ne(low) if required.low == required.high else failed | (value > high)
        with self.k.failing_if(failed):
            values = [value.ssa, *(self.index(detail).ssa for detail in required.details)]
            self.k.insert(llx.FailOp(required.error, required.message, self.word(0), values))

    @conversion
    def call(self, op: loop.CallOp) -> None:
        name = op.callee.data
        arguments = self.operands(op.arguments)
        role = self.linkage.role(self.linkage.functions[name])
        if role == Role.PLAIN:
            result = native_type(op.result_types[0]) if op.results else None
            self.receive(op.results, self.k.call(name, arguments, result).results)
        elif role == Role.KERNEL and self.role == Role.ENTRY:
            status = self.k.call(name, [self.word(0), *arguments], i32)
            if loop.REPLAY in op.attributes:
                self.replay_on_failure(op, status, arguments)
            else:
                self.pass_on_failure(name, status)
        else:
            raise IRError("only the entry function can call a kernel, and a task must be launched", place_of(op))

    def replay_on_failure(self, op: loop.CallOp, status: Operation, arguments: Values) -> None:
        """If a parallel kernel fails, run its sequential twin, whose error is the one that Python would raise first.

        A request to stop is not such a failure, and is passed on as it is.
        """
        k = self.k
        replay = op.attributes[loop.REPLAY]
        if not isinstance(replay, StringAttr) or replay.data not in self.linkage.functions:
            raise IRError(f"{loop.REPLAY} must name a kernel", place_of(op))
        with k.failing_if(k.wrap(status.results[0]).ne(0)):
            with k.failing_if(k.wrap(k.load(self.word(Header.ERROR), i64)).eq(abi.STOPPED)):
                pass
            k.store(self.word(Header.FAILURES), k.constant(0, I64))
            k.call(replay.data, [self.word(0), *arguments], i32)

    @conversion
    def launch(self, op: loop.LaunchOp) -> None:
        k = self.k
        arguments = [self.word(0), *self.operands(op.arguments)]
        block = k.stack(len(arguments) * abi.WORD)
        for number, argument in enumerate(arguments):
            k.store(k.offset(block, number), argument)
        sizes = [self.index(e).ssa for e in self.symbols.read(op)[0]]
        operands = [k.address_of(op.callee.data), block, *sizes]
        self.pass_on_failure(op.callee.data, k.call("mlc_launch", operands, self.linkage.declare("mlc_launch")))

    def pass_on_failure(self, callee: str, call: Operation) -> None:
        if self.linkage.can_fail(callee):
            self.exit_unless_zero(call)

    def exit_unless_zero(self, call: Operation) -> None:
        with self.k.failing_if(self.k.wrap(call.results[0]).ne(0)):
            pass
