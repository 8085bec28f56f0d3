"""Statements: loops, branches, variables and memory."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from mlc.base import algebra
from mlc.base.algebra import Expr, Var
from mlc.base.dtypes import DType, is_float, is_signed
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import llx, loop, types
from mlc.dialects.index import Symbols
from mlc.lowering.dsl import combining
from mlc.lowering.dsl.emitter import Emitter, Scope
from mlc.lowering.dsl.values import Operand, Val


class Variable:
    """A value that may be assigned. Loops and branches that do so carry it."""

    def __init__(self, value: Val, scope: Scope) -> None:
        self.value = value
        self.scope = scope


class Buffer:
    """Elements in memory. Loads from one that is `fixed`, so never written while it is read, are shared and hoisted."""

    def __init__(self, k: KernelBuilder, ssa: SSAValue, dtype: DType | None = None, *, fixed: bool = False) -> None:
        self.k = k
        self.ssa = ssa
        self.dtype = dtype or loop.stored_dtype(ssa)
        self.fixed = fixed

    def load(self, offset: Expr | int, lanes: int = 1) -> Val:
        at = algebra.expr(offset)
        result = types.register_type(self.dtype, lanes)
        if self.fixed:
            value = self.k.pure(("load", lanes), lambda: loop.LoadOp(self.ssa, at, result), [self.ssa], [at])
        else:
            value = self.k.insert(loop.LoadOp(self.ssa, at, result)).result
        return Val(self.k, self.dtype, value)

    __getitem__ = load

    def __setitem__(self, offset: Expr | int, value: Operand) -> None:
        stored = value if isinstance(value, Val) else self.k.const(value, self.dtype)
        self.k.insert(loop.StoreOp(self.ssa, algebra.expr(offset), stored.ssa))

    def prefetch(self, offset: Expr) -> None:
        self.k.insert(loop.PrefetchOp(self.ssa, offset))

    def atomic(self, kind: str, offset: Expr | int, value: Operand = 0) -> Val:
        operand = value if isinstance(value, Val) else self.k.const(value, self.dtype)
        op = self.k.insert(loop.AtomicOp(kind, self.ssa, algebra.expr(offset), operand.ssa))
        return Val(self.k, self.dtype, op.result)


class KernelBuilder(Emitter):
    """Builds statements as the Python that calls it runs. By convention, an instance is named `k`."""

    def __init__(self, block: Block, before: Operation | None = None, symbols: Symbols | None = None) -> None:
        super().__init__(block, before, symbols)
        self._variables: list[Variable] = []

    @staticmethod
    def before(op: Operation, symbols: Symbols | None = None) -> KernelBuilder:
        assert op.parent is not None
        return KernelBuilder(op.parent, op, symbols)

    def const(self, value: float, dtype: DType) -> Val:
        return Val.constant(self, value, dtype)

    def wrap(self, value: SSAValue, dtype: DType | None = None) -> Val:
        return Val.wrap(self, value, dtype)

    def step(self, dtype: DType, lanes: int) -> Val:
        """0, 1, 2, ... across the lanes."""
        vector = types.register_type(dtype, lanes)
        if lanes == 1:
            return self.const(0, dtype)
        return Val(self, dtype, self.pure(id(vector), lambda: llx.StepOp(vector)))

    def let(self, e: Expr) -> Expr:
        """A variable for an expression that is about to be used many times, unless it is as short as one."""
        return e if e.weight <= 1 else self.symbols(self.pure("let", lambda: loop.LetOp(e), exprs=[e]))

    def var(self, value: Val) -> Variable:
        self._variables.append(variable := Variable(value, self.scopes[-1]))
        return variable

    def scratch(self, count: Expr | int, dtype: DType) -> Buffer:
        return Buffer(self, self.insert(loop.ScratchOp(count, dtype)).result, dtype)

    def check(self, required: ctl.Requirement) -> None:
        """Raise at run time unless the requirement holds. The check is made once, as early as its operands allow."""
        if not required.is_proved:
            exprs = [*map(algebra.expr, required[:3]), *required.details]
            depth = self.outermost(exprs=exprs)
            self.shared(("check", *exprs[:3]), depth, lambda: self.insert(ctl.CheckOp(required), depth))

    def counted_block(self, start: Expr | int, stop: Expr | int) -> tuple[Block, Expr]:
        """The body of a loop that is yet to be built, and its counter."""
        block = Block(arg_types=[types.index])
        counter = Var.counter(block.args[0], algebra.expr(start), algebra.expr(stop)).expr
        self.symbols.known[block.args[0]] = counter
        return block, counter

    @contextmanager
    def parallel(self, start: Expr | int, stop: Expr | int) -> Generator[Expr]:
        """A loop whose iterations are independent. It assigns no variable of an outer scope."""
        if stop - start == 1:
            yield algebra.expr(start)
            return
        block, counter = self.counted_block(start, stop)
        location = self.location
        with self.inside(block):
            yield counter
            self.insert(ctl.YieldOp())
        self.insert(loop.ParallelOp(start, stop, block)).location = location

    @contextmanager
    def grid(self, shape: Sequence[Expr]) -> Generator[tuple[Expr, ...]]:
        """Nested parallel loops over every index of a shape."""
        with ExitStack() as stack:
            yield tuple(stack.enter_context(self.parallel(0, size)) for size in shape)

    def reduce(
        self, kind: Combiner, start: Expr | int, stop: Expr | int, body: Callable[[Expr], Sequence[Val]]
    ) -> list[Val]:
        """Combine the values that `body` gives for each index, in any order."""
        if stop - start == 1:
            return list(body(algebra.expr(start)))
        block, counter = self.counted_block(start, stop)
        location = self.location
        with self.inside(block):
            values = body(counter)
            self.insert(ctl.YieldOp([value.ssa for value in values]))
        has_sign = is_float(values[0].dtype) or is_signed(values[0].dtype)
        op = self.insert(loop.ReduceOp(kind, not has_sign, start, stop, block))
        op.location = location
        return [Val(self, value.dtype, result) for value, result in zip(values, op.results, strict=True)]

    @contextmanager
    def range(self, start: Expr | int, stop: Expr | int, step: int = 1, *, rolled: bool = False) -> Generator[Expr]:
        """A loop in order. If it is `rolled`, LLVM does not unroll it."""
        if (count := algebra.expr(stop - start).value) is not None and 0 < count <= step:
            yield algebra.expr(start)
            return
        block, counter = self.counted_block(start, stop)
        carries = _Carries(self)
        with carries.region(block):
            yield counter
            inits = carries.close()
        op = self.insert(ctl.ForOp(start, stop, inits, block, step))
        if rolled:
            op.attributes[ctl.ROLLED] = ctl.MARK
        carries.resume(op)

    @contextmanager
    def while_(self, condition: Callable[[], Val]) -> Generator[None]:
        """A loop that runs while a scalar bool is true. `condition` builds that bool, and must assign no variable."""
        test = Block()
        body = Block()
        carries = _Carries(self)
        with carries.region(test, guarded=True):
            self.insert(ctl.ConditionOp(condition().ssa))
        with carries.region(body, guarded=True):
            yield
            inits = carries.close()
        carries.resume(self.insert(ctl.WhileOp(inits, test, body)))

    @contextmanager
    def when(self, condition: Val) -> Generator[None]:
        """Statements that run only if a scalar bool is true."""
        selector = condition.ssa
        block = Block()
        variables = self.live_variables()
        before = [variable.value for variable in variables]
        with self.inside(block, guarded=True):
            yield
            changed = [(new, old) for new, old in zip(variables, before, strict=True) if new.value is not old]
            self.insert(ctl.YieldOp([variable.value.spread(old.lanes).ssa for variable, old in changed]))
        otherwise = Block([ctl.YieldOp([old.ssa for _, old in changed])])
        op = self.insert(ctl.IfOp(selector, [block, otherwise]))
        for (variable, old), result in zip(changed, op.results, strict=True):
            variable.value = Val(self, old.dtype, result)

    @contextmanager
    def provided(self, flag: Expr) -> Generator[None]:
        """Like `when`, for an index that is 0 or 1. If it is known to be 1, there is no branch."""
        with nullcontext() if flag == 1 else self.when(Val.of_index(self, flag).ne(0)):
            yield

    def branch(
        self, condition: Val, if_true: Callable[[], Sequence[Val]], if_false: Callable[[], Sequence[Val]]
    ) -> list[Val]:
        """The values of one of two computations, which assign no variable."""
        selector = condition.ssa
        blocks = [Block(), Block()]
        values = list[Val]()
        for block, compute in zip(blocks, (if_true, if_false), strict=True):
            with self.inside(block, guarded=True):
                values = list(compute())
                self.insert(ctl.YieldOp([value.ssa for value in values]))
        op = self.insert(ctl.IfOp(selector, blocks))
        return [Val(self, value.dtype, result) for value, result in zip(values, op.results, strict=True)]

    def live_variables(self) -> list[Variable]:
        return [variable for variable in self._variables if any(variable.scope is scope for scope in self.scopes)]


class Accumulator:
    """The running result of a reduction: one variable, or a value and its position."""

    def __init__(self, k: KernelBuilder, kind: Combiner, parts: Sequence[DType], lanes: int = 1) -> None:
        self.kind = kind
        self.variables = [k.var(identity.spread(lanes)) for identity in combining.identities(k, kind, parts)]

    @property
    def values(self) -> list[Val]:
        return [variable.value for variable in self.variables]

    def assign(self, values: Sequence[Val]) -> None:
        for variable, value in zip(self.variables, values, strict=True):
            variable.value = value

    def add(self, terms: Sequence[Val]) -> None:
        self.assign(combining.combine(self.kind, self.values, terms))

    def merge_lanes(self) -> None:
        self.assign(combining.across_lanes(self.kind, self.values))


class _Carries:
    """Passes every variable through a loop, then drops those that the loop turns out not to assign."""

    def __init__(self, k: KernelBuilder) -> None:
        self.k = k
        self.inits = {variable: variable.value for variable in k.live_variables()}
        self.arguments: dict[Variable, list[BlockArgument]] = {variable: [] for variable in self.inits}
        self.assigned: list[Variable] = []

    @contextmanager
    def region(self, block: Block, *, guarded: bool = False) -> Generator[None]:
        for variable, init in self.inits.items():
            argument = block.insert_arg(types.register_type(init.dtype, init.lanes), len(block.args))
            variable.value = Val(self.k, init.dtype, argument)
            self.arguments[variable].append(argument)
        with self.k.inside(block, guarded=guarded):
            yield

    def close(self) -> list[SSAValue]:
        """End the body, and give the initial values of the carries."""
        self.assigned = [v for v in self.inits if v.value.source is not self.arguments[v][-1]]
        self.k.insert(ctl.YieldOp([v.value.spread(self.inits[v].lanes).ssa for v in self.assigned]))
        with self.k.hoisted(self.k.depth - 1):
            for variable, init in self.inits.items():
                if variable not in self.assigned:
                    variable.value = init
                    for argument in self.arguments[variable]:
                        if argument.first_use is not None:
                            argument.replace_all_uses_with(init.ssa)
                        argument.block.erase_arg(argument)
            return [self.inits[variable].ssa for variable in self.assigned]

    def resume(self, op: Operation) -> None:
        for variable, result in zip(self.assigned, op.results, strict=True):
            variable.value = Val(self.k, self.inits[variable].dtype, result)
