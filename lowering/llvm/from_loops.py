"""The conversion of structured control flow to blocks and branches.

    ctl.for %i = 0 to %n { ... }    =>    ^header(%i): llvm.cond_br %i < %n, ^body, ^after
                                          ^body: ... llvm.br ^header(%i + 1)

`Converter` inherits the other rules from `failures.py`, `memory.py` and `functions.py`.
"""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects import arith
from xdsl.ir import Block, SSAValue

from mlc.base.abi import Header
from mlc.base.algebra import INT_MAX
from mlc.base.dtypes import BOOL, I64, U64, is_float
from mlc.dialects import control as ctl
from mlc.dialects import llx, loop, types
from mlc.lowering.dsl import Val, combining
from mlc.lowering.llvm.failures import FailureConverter
from mlc.lowering.llvm.functions import Values, conversion
from mlc.lowering.llvm.linkage import native_type
from mlc.lowering.llvm.polls import step_of
from mlc.lowering.loops.nests import partial_results


class Converter(FailureConverter):
    @conversion
    def branch(self, op: ctl.BranchOp) -> None:
        k = self.k
        cases = [Block() for _ in op.regions]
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
        """Build a loop that tests at the top, and return the last values of its carries."""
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
        """Like `iterate`, but `every` so many iterations it asks whether Python has a signal to handle.

        To poll, the loop is left and then started again, so that no call disturbs its registers.
        """
        k = self.k
        watched = k.load(self.word(Header.WATCHED), llx.pointer)
        restart = k.loop_header(inits)

        def is_asked() -> SSAValue:
            return k.insert(llx.IntrinsicOp("watch", [watched], [types.scalar_type(BOOL)])).results[0]

        def step_and_poll(carries: Values) -> Values:
            values = step(carries[1:])
            iterations = k.wrap(carries[0]) + 1
            k.jump_if(is_asked() if every == 1 else iterations.eq(every).ssa, due := Block(), onward := Block())
            with k.side_block(due):
                if every > 1:
                    k.jump_if(is_asked(), asked := Block(), not_asked := Block())
                    with k.side_block(not_asked):
                        k.jump(restart, values)
                    k.go_on_in(asked)
                self.exit_unless_zero(k.call("mlc_poll", [self.word(0)], self.linkage.declare("mlc_poll")))
                k.jump(restart, values)
            k.go_on_in(onward)
            return [iterations.ssa, *values]

        return self.iterate([k.constant(0, I64), *restart.args], lambda c: test(c[1:]), step_and_poll)[1:]

    @conversion
    def while_(self, op: ctl.WhileOp) -> None:
        def run(block: Block, carries: Sequence[SSAValue]) -> list[SSAValue]:
            self.receive(block.args, carries)
            return self.convert_block(block)

        every = self.linkage.polls.get(op)
        iterate = self.iterate if every is None else partial(self.iterate_polling, every=every)
        inits = self.operands(op.inits)
        self.receive(op.results, iterate(inits, lambda c: run(op.test.block, c)[0], lambda c: run(op.body.block, c)))

    @conversion
    def counted(self, op: ctl.CountedOp) -> None:
        k = self.k
        block = op.body.block
        start, stop = map(self.index, self.symbols.read(op)[0])
        stride = step_of(op)
        strip = self.linkage.polls.get(op, 0)
        self.hoist_addresses(block)
        if isinstance(op, loop.ReduceOp):
            parts = partial_results(k, op, op.results)
            fills = combining.identities(k, op.kind, [part.dtype for part in parts])
            inits = [fill.spread(part.lanes).ssa for fill, part in zip(fills, parts, strict=True)]
        else:
            inits = self.operands(op.operands[: len(op.results)])

        def onward(counter: Val, distance: int) -> Val:
            """The counter plus a distance, but never beyond the stop, where it could overflow."""
            return counter + (1 if distance == 1 else (stop - counter).astype(U64).min(distance).astype(I64))

        def below(limit: Val) -> Callable[[Sequence[SSAValue]], SSAValue]:
            return lambda carries: (k.wrap(carries[0]) < limit).ssa

        def step(carries: Sequence[SSAValue]) -> list[SSAValue]:
            self.receive(block.args, carries[: len(block.args)])
            values = self.convert_block(block)
            counter = k.wrap(carries[0])
            if isinstance(op, loop.ReduceOp):
                earlier = partial_results(k, op, carries[1:])
                later = partial_results(k, op, values)
                values = [value.ssa for value in combining.combine(op.kind, earlier, later)]
            return [onward(counter, stride).ssa, *values]

        def run_strip(carries: Sequence[SSAValue]) -> Sequence[SSAValue]:
            end = onward(k.wrap(carries[0]), min(strip * stride, INT_MAX // stride * stride))
            return plain(carries, below(end), step)

        plain = partial(self.iterate, rolled=ctl.ROLLED in op.attributes or _selects_and_stores(op))
        iterate = self.iterate_polling if strip else plain
        self.receive(op.results, iterate([start.ssa, *inits], below(stop), run_strip if strip > 1 else step)[1:])


def _only_checks(op: ctl.IfOp) -> bool:
    """Whether the branch is there for nothing but the checks of its first arm, which are seldom needed."""
    first, second = (list(region.block.ops)[:-1] for region in op.regions)
    effects = [inner for inner in first if inner.regions or not inner.results]
    return not op.results and not second and all(isinstance(inner, ctl.CheckOp) for inner in effects)


def _selects_and_stores(op: ctl.CountedOp) -> bool:
    """Whether the loop stores integers that it selects, as dynamic programming does.

    Unrolled, such a loop has long chains of selects, which LLVM turns into branches that the CPU cannot predict.
    """
    stored = (inner.value for inner in op.body.block.ops if isinstance(inner, loop.StoreOp))
    selected = (value for value in stored if isinstance(value.owner, arith.SelectOp | arith.MinSIOp | arith.MaxSIOp))
    return any(not is_float(types.dtype_of(value)) for value in selected)
