"""Rewrite `ctl` into blocks and branches, and `loop` into pointers. `arith`, `math` and `llx` stay as they are."""

from collections.abc import Callable, Sequence
from functools import partial, singledispatchmethod
from typing import NamedTuple, TypeAlias, cast

from xdsl.dialects import arith, func, llvm
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from mlc.base import abi, algebra, target
from mlc.base.abi import Header, Slot
from mlc.base.algebra import INT_MAX, INT_MIN, Call, Expr, Monomial, Var
from mlc.base.dtypes import BOOL, I8, I64, U64, DType, is_float
from mlc.base.errors import IRError
from mlc.base.lazy import cached_property
from mlc.dialects import control as ctl
from mlc.dialects import llx, loop, signature, types
from mlc.dialects.attributes import place_of
from mlc.dialects.index import ExprOp, Symbols
from mlc.lowering.dsl import Val, combining, offsets
from mlc.lowering.llvm.builder import FunctionBuilder
from mlc.lowering.llvm.linkage import Linkage, Role, i32, i64, native_type, stack_bytes
from mlc.lowering.llvm.polls import step_of
from mlc.lowering.loops.nests import partial_results
from mlc.lowering.rewriting import ancestors
from mlc.lowering.time_kernels import OUTSIDE

Values: TypeAlias = Sequence[SSAValue]


class _Wrap(NamedTuple):
    """A checked index i, whose `position` is i + size * (i < 0)."""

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


class Converter:
    def __init__(self, function: func.FuncOp, linkage: Linkage) -> None:
        self.function, self.linkage, self.role = function, linkage, linkage.role(function)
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
        self.native: dict[SSAValue, SSAValue] = {}  # of indices, buffers and slots; other values are replaced outright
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
        k = self.k
        if self.role == Role.TASK:
            block, begin, end, worker = k.arguments
            self.frame, self.worker = k.load(block, llx.pointer), k.wrap(worker)
            return [begin, end, *(k.load(k.offset(block, 1 + n), kind) for n, kind in enumerate(written[2:]))]
        if self.role == Role.ENTRY:
            words: list[int] = []
            for start, port in zip(self.linkage.layout.inputs, signature.inputs(self.function), strict=True):
                words += [start, *range(start + 2, start + 2 + len(abi.dynamic_axes(port)))]
            if len(words) != len(written):
                raise IRError("the function's arguments do not match its mlc.inputs", place_of(self.function))
            return [k.load(self.word(word), kind) for word, kind in zip(words, written, strict=True)]
        return k.arguments[self.role != Role.PLAIN :]

    def word(self, number: Val | int) -> SSAValue:
        """The address of a word of the frame."""
        if self.frame is None:
            raise IRError("a plain function has no frame, so cannot fail or hold slots", place_of(self.function))
        return self.k.offset(self.frame, number)

    def receive(self, old: Sequence[SSAValue], new: Sequence[SSAValue]) -> None:
        for before, after in zip(old, new, strict=True):
            after.name_hint = after.name_hint or before.name_hint
            if native_type(before.type) is before.type:
                before.replace_all_uses_with(after)
            else:
                self.native[before] = after

    def index(self, e: Expr) -> Val:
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
        self._dispatch(op)

    @cached_property
    def _dispatch(self) -> Callable[[Operation], None]:
        """Binding the rules anew for each op would take as long as most of them do."""
        return self.rule

    @singledispatchmethod
    def rule(self, op: Operation) -> None:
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

    @rule.register
    def expression(self, op: ExprOp) -> None:
        if isinstance(var := self.symbols(op.result).atom, algebra.Var) and var.payload is op.result:
            self.native[op.result] = self.index(self.symbols.read(op)[0][0]).ssa

    @rule.register
    def position(self, op: loop.PositionOp) -> None:
        (index,), (size,) = self.symbols.read(op)
        self.native[op.result] = self.index(ctl.wrapped(index, size)).ssa

    @rule.register
    def index_cast(self, op: arith.IndexCastOp) -> None:
        if types.is_index(op.result):
            self.symbols(op.result)
            self.native[op.result] = self.k.wrap(op.input).astype(I64).ssa
        else:
            self.receive(op.results, [self.index(self.symbols(op.input)).astype(types.dtype_of(op.result)).ssa])

    # Control flow

    @rule.register
    def return_(self, op: func.ReturnOp) -> None:
        k, values = self.k, self.operands(op.operands[:])
        if self.role == Role.ENTRY:
            first = self.linkage.layout.outputs[0] if self.linkage.layout.outputs else self.linkage.layout.slots
            if first + len(values) != self.linkage.layout.slots:
                raise IRError("the function's results do not match its mlc.outputs", place_of(op))
            for number, value in enumerate(values):
                k.store(self.word(first + number), value)
        elif len(values) > (self.role == Role.PLAIN):
            raise IRError("a kernel returns nothing, and a plain function at most one value", place_of(op))
        k.insert(llvm.ReturnOp(*values[:1]) if self.role == Role.PLAIN else k.exit(0))

    @rule.register
    def branch(self, op: ctl.BranchOp) -> None:
        k, cases = self.k, [Block() for _ in op.regions]
        after = Block(arg_types=map(native_type, op.result_types))
        if isinstance(op, ctl.IfOp):
            k.jump_if(op.selector, *cases, is_rare=ctl.RARE in op.attributes or _only_checks(op))
        else:
            selector = self.symbols(op.operands[0])
            self.require(ctl.index_in_range(selector, len(cases), "a switch"))
            chosen = self.index(ctl.wrapped(selector, len(cases)))
            with k.inside(k.scopes[-1].block, guarded=True):
                for number, case in enumerate(cases[:-1]):
                    k.jump_if(chosen.eq(number).ssa, case, otherwise := Block())
                    k.go_on_in(otherwise)
                k.jump(cases[-1])
        for case, region in zip(cases, op.regions, strict=True):
            with k.side_block(case):
                k.jump(after, self.convert_block(region.block))
        k.go_on_in(after)
        self.receive(op.results, after.args)

    def iterate(
        self,
        inits: Values,
        test: Callable[[Values], SSAValue],
        step: Callable[[Values], Values],
        *,
        rolled: bool = False,
    ) -> Values:
        """A loop that tests at the top. Gives the last values of the carries."""
        k = self.k
        header = k.loop_header(inits)
        k.jump_if(test(header.args), body := Block(), after := Block())
        with k.side_block(body):
            back = k.jump(header, step(header.args))
        if rolled:
            back.attributes[ctl.ROLLED] = ctl.MARK
        k.go_on_in(after)
        return header.args

    def iterate_polling(
        self, inits: Values, test: Callable[[Values], SSAValue], step: Callable[[Values], Values], every: int = 1
    ) -> Values:
        """The loop is left for a poll and then started again, so that no call disturbs its registers."""
        k = self.k
        watched, restart = k.load(self.word(Header.WATCHED), llx.pointer), k.loop_header(inits)

        def is_asked() -> SSAValue:
            return k.insert(llx.IntrinsicOp("watch", [watched], [types.scalar_type(BOOL)])).results[0]

        def step_and_poll(carries: Values) -> Values:
            values, trips = step(carries[1:]), k.wrap(carries[0]) + 1
            k.jump_if(is_asked() if every == 1 else trips.eq(every).ssa, due := Block(), onward := Block())
            with k.side_block(due):
                if every > 1:
                    k.jump_if(is_asked(), asked := Block(), not_asked := Block())
                    with k.side_block(not_asked):
                        k.jump(restart, values)
                    k.go_on_in(asked)
                self.exit_unless_zero(k.call("mlc_poll", [self.word(0)], self.linkage.declare("mlc_poll")))
                k.jump(restart, values)
            k.go_on_in(onward)
            return [trips.ssa, *values]

        return self.iterate([k.constant(0, I64), *restart.args], lambda c: test(c[1:]), step_and_poll)[1:]

    @rule.register
    def while_(self, op: ctl.WhileOp) -> None:
        def run(block: Block, carries: Sequence[SSAValue]) -> list[SSAValue]:
            self.receive(block.args, carries)
            return self.convert_block(block)

        every = self.linkage.polls.get(op)
        iterate = self.iterate if every is None else partial(self.iterate_polling, every=every)
        inits = self.operands(op.inits)
        self.receive(op.results, iterate(inits, lambda c: run(op.test.block, c)[0], lambda c: run(op.body.block, c)))

    @rule.register
    def counted(self, op: ctl.CountedOp) -> None:
        k, block = self.k, op.body.block
        start, stop = map(self.index, self.symbols.read(op)[0])
        stride, strip = step_of(op), self.linkage.polls.get(op, 0)
        self.hoist_addresses(block)
        if isinstance(op, loop.ReduceOp):
            parts = partial_results(k, op, op.results)
            fills = combining.identities(k, op.kind, [part.dtype for part in parts])
            inits = [fill.spread(part.lanes).ssa for fill, part in zip(fills, parts, strict=True)]
        else:
            inits = self.operands(op.operands[: len(op.results)])

        def onward(counter: Val, distance: int) -> Val:
            """It may not pass the stop, where it could overflow."""
            return counter + (1 if distance == 1 else (stop - counter).astype(U64).min(distance).astype(I64))

        def below(limit: Val) -> Callable[[Sequence[SSAValue]], SSAValue]:
            return lambda carries: (k.wrap(carries[0]) < limit).ssa

        def step(carries: Sequence[SSAValue]) -> list[SSAValue]:
            self.receive(block.args, carries[: len(block.args)])
            values, counter = self.convert_block(block), k.wrap(carries[0])
            if isinstance(op, loop.ReduceOp):
                earlier, later = partial_results(k, op, carries[1:]), partial_results(k, op, values)
                values = [value.ssa for value in combining.combine(op.kind, earlier, later)]
            return [onward(counter, stride).ssa, *values]

        def run_strip(carries: Sequence[SSAValue]) -> Sequence[SSAValue]:
            end = onward(k.wrap(carries[0]), min(strip * stride, INT_MAX // stride * stride))
            return plain(carries, below(end), step)

        plain = partial(self.iterate, rolled=ctl.ROLLED in op.attributes or _selects_and_stores(op))
        iterate = self.iterate_polling if strip else plain
        self.receive(op.results, iterate([start.ssa, *inits], below(stop), run_strip if strip > 1 else step)[1:])

    @rule.register
    def check(self, op: ctl.CheckOp) -> None:
        self.require(op.requirement(self.symbols.read(op)))

    @rule.register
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
        """One comparison passes an index that needs no wrap. A side block checks and wraps the others."""
        k, size = self.k, algebra.expr(required.high) + 1
        index, length = self.index(required.value), self.index(algebra.maximum(size, 0))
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
        k.shared(is_negative, k.depth, lambda: _Wrap(is_negative, size, position))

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

    @rule.register
    def call(self, op: loop.CallOp) -> None:
        name, arguments = op.callee.data, self.operands(op.arguments)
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
        """The replay's error replaces the first, unless that was a request to stop."""
        k, replay = self.k, op.attributes[loop.REPLAY]
        if not isinstance(replay, StringAttr) or replay.data not in self.linkage.functions:
            raise IRError(f"{loop.REPLAY} must name a kernel", place_of(op))
        with k.failing_if(k.wrap(status.results[0]).ne(0)):
            with k.failing_if(k.wrap(k.load(self.word(Header.ERROR), i64)).eq(abi.STOPPED)):
                pass
            k.store(self.word(Header.FAILURES), k.constant(0, I64))
            k.call(replay.data, [self.word(0), *arguments], i32)

    @rule.register
    def launch(self, op: loop.LaunchOp) -> None:
        k, arguments = self.k, [self.word(0), *self.operands(op.arguments)]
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

    # Memory

    def hoist_addresses(self, body: Block) -> None:
        """Compute before a loop the part of each address that does not change in it. LLVM's few passes would not."""
        for op in body.ops:
            if isinstance(op, loop.AccessOp | loop.PrefetchOp) and op.operands[0] in self.native:
                offset = self.symbols.read(op)[0][0]
                steady = Expr(
                    {monomial: factor for monomial, factor in offset.terms.items() if self.is_known(monomial)}
                )
                if steady.weight > 1:
                    element = types.scalar_type(_in_memory(loop.stored_dtype(op.operands[0])))
                    base = self.k.offset(self.native[op.operands[0]], self.index(steady), element)
                    self.hoisted[op] = base, offset - steady

    def is_known(self, monomial: Monomial) -> bool:
        """Whether it has variables, and all of them have been computed by now."""
        return bool(monomial) and all(var.payload in self.native for atom in monomial for var in atom.vars)

    def address(self, op: loop.AccessOp | loop.PrefetchOp) -> tuple[SSAValue, DType]:
        """Where an access begins, and what is there: a bool is a byte."""
        dtype = _in_memory(loop.stored_dtype(op.operands[0]))
        base, offset = self.hoisted.pop(op, None) or (self.native[op.operands[0]], self.symbols.read(op)[0][0])
        pointer = self.k.offset(base, self.index(offset), types.scalar_type(dtype))
        if isinstance(op, loop.GatherOp | loop.ScatterOp):
            pointer = self.k.offset(pointer, self.k.wrap(op.offsets), types.scalar_type(dtype))
        return pointer, dtype

    def looks_up(self, op: loop.GatherOp) -> bool:
        """Whether to spell a gather out. LLVM does that well only if the offsets are a fixed distance apart."""
        is_unmasked = isinstance(mask := op.mask.owner, llx.SplatOp) and self.k.wrap(mask.input).number == 1
        factors = source.operands if isinstance(source := op.offsets.owner, arith.MuliOp) else [op.offsets]
        is_strided = any(isinstance(factor.owner, llx.StepOp) for factor in factors)
        return is_unmasked and not is_strided and not target.current().has_fast_gather

    def alignment(self, op: loop.AccessOp, lanes: int, itemsize: int) -> int:
        return itemsize

    def bytes_of(self, op: loop.CopyOp | loop.ReserveOp | loop.ScratchOp) -> SSAValue:
        buffer = op.source if isinstance(op, loop.CopyOp) else op.result
        return self.index(self.symbols.read(op)[0][0] * loop.stored_dtype(buffer).itemsize).ssa

    @rule.register
    def load(self, op: loop.LoadOp | loop.MaskedLoadOp | loop.GatherOp) -> None:
        k, (pointer, dtype), lanes = self.k, self.address(op), types.lanes_of(op.result)
        stored = types.register_type(dtype, lanes)
        if isinstance(op, loop.GatherOp) and self.looks_up(op):
            base, room = cast(llx.OffsetOp, pointer.owner).base, k.stack(lanes * types.dtype_of(op.offsets).itemsize)
            value = k.insert(llx.IntrinsicOp("lookup", [base, op.offsets, room], [stored])).results[0]
        elif isinstance(op, loop.LoadOp):
            value = k.load(pointer, stored, self.alignment(op, lanes, dtype.itemsize))
        else:
            name = "masked.load" if isinstance(op, loop.MaskedLoadOp) else "masked.gather"
            value = k.insert(
                llx.IntrinsicOp(name, [pointer, op.mask, k.const(0, dtype).spread(lanes).ssa], [stored])
            ).results[0]
        self.receive(op.results, [k.wrap(value).ne(0).ssa if types.dtype_of(op.result) == BOOL else value])

    @rule.register
    def store(self, op: loop.StoreOp | loop.MaskedStoreOp | loop.ScatterOp) -> None:
        pointer, dtype = self.address(op)
        value = self.k.wrap(op.value).astype(dtype).ssa
        if isinstance(op, loop.StoreOp):
            self.k.store(pointer, value, self.alignment(op, types.lanes_of(value), dtype.itemsize))
        else:
            name = "masked.store" if isinstance(op, loop.MaskedStoreOp) else "masked.scatter"
            self.k.insert(llx.IntrinsicOp(name, [value, pointer, op.mask], []))

    @rule.register
    def atomic(self, op: loop.AtomicOp) -> None:
        self.receive(op.results, self.k.insert(llx.AtomicOp(op.kind.data, self.address(op)[0], op.value)).results)

    @rule.register
    def prefetch(self, op: loop.PrefetchOp) -> None:
        self.k.insert(llx.IntrinsicOp("prefetch", [self.address(op)[0]], []))

    @rule.register
    def copy(self, op: loop.CopyOp) -> None:
        operands = [self.native[op.target], self.native[op.source], self.bytes_of(op), self.k.constant(0, BOOL)]
        self.k.insert(llx.IntrinsicOp("memcpy", operands, []))

    @rule.register
    def constant(self, op: loop.ConstantOp) -> None:
        k, constants = self.k, self.linkage.constants
        table = k.load(self.word(Header.CONSTANTS), llx.pointer)
        self.native[op.result] = k.load(
            k.offset(table, constants.setdefault(op.value.data, len(constants))), llx.pointer
        )

    def slot_address(self, op: Operation) -> SSAValue:
        linkage = self.linkage
        if op in linkage.slots:
            number = linkage.slots[op]
        else:
            number = self.worker * linkage.slots_per_worker + len(linkage.slots) + linkage.worker_slots[op]
        return self.word(number * int(Slot.SIZE) + linkage.layout.slots)

    @rule.register
    def slot(self, op: loop.SlotOp) -> None:
        self.native[op.result] = self.slot_address(op)

    @rule.register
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

    @rule.register
    def data(self, op: loop.DataOp) -> None:
        self.native[op.result] = self.k.load(self.native[op.slot], llx.pointer)

    @rule.register
    def swap(self, op: loop.SwapOp) -> None:
        k, first, second = self.k, self.native[op.first], self.native[op.second]
        for word in range(Slot.SIZE):
            a, b = k.offset(first, word), k.offset(second, word)
            kind = llx.pointer if word == Slot.DATA else i64
            in_a, in_b = k.load(a, kind), k.load(b, kind)
            k.store(a, in_b)
            k.store(b, in_a)


def _only_checks(op: ctl.IfOp) -> bool:
    """Whether the branch is there for nothing but the checks of its first arm, which are seldom needed."""
    first, second = (list(region.block.ops)[:-1] for region in op.regions)
    effects = [inner for inner in first if inner.regions or not inner.results]
    return not op.results and not second and all(isinstance(inner, ctl.CheckOp) for inner in effects)


def _selects_and_stores(op: ctl.CountedOp) -> bool:
    """Whether it stores integers that it selects, as a dynamic program does.

    Unrolled, such a loop has long chains of selects, which LLVM turns into branches that the CPU cannot predict.
    """
    stored = (inner.value for inner in op.body.block.ops if isinstance(inner, loop.StoreOp))
    selected = (value for value in stored if isinstance(value.owner, arith.SelectOp | arith.MinSIOp | arith.MaxSIOp))
    return any(not is_float(types.dtype_of(value)) for value in selected)


def _in_memory(dtype: DType) -> DType:
    return I8 if dtype == BOOL else dtype
