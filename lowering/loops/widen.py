"""Rebuild the body of a loop so that it runs several iterations at once, one in each lane.

A value that is the same in every lane stays a scalar. Where lanes would go different ways, they all go every way that
any of them needs, under a mask:

    if c: y = f(x)        =>    if any(on & c): y = select(on & c, f(x), y)
    while c(v): v = g(v)  =>    while any(on := on & c(v)): v = select(on, g(v), v)
"""

import functools
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, nullcontext

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation

from mlc.base import dtypes
from mlc.base.algebra import Expr, Var
from mlc.base.dtypes import I32
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import effects, llx, loop, types
from mlc.dialects.index import ExprOp
from mlc.dialects.walking import walk
from mlc.lowering.analysis.cost import op_cost
from mlc.lowering.analysis.variation import Variation
from mlc.lowering.dsl import Accumulator, Val, Variable, combining, offsets
from mlc.lowering.dsl.emitter import PREDICATES
from mlc.lowering.loops.inline_maps import MAX_PRIVATE
from mlc.lowering.loops.lanes import Lanes, store_group
from mlc.lowering.loops.nests import accumulator, partial_results

_CHEAPER_THAN_A_TEST = 12  # additions


def can_widen(op: ctl.CountedOp, variation: Variation) -> bool:
    return all(_is_widenable(inner, variation) for inner in walk(op.body))


def _is_widenable(op: Operation, variation: Variation) -> bool:
    symbols = variation.symbols
    match op:
        case loop.StoreOp():
            fits = variation.is_private(op.buffer) or variation.varies(symbols.read(op)[0][0])
        case loop.ScratchOp():
            fits = symbols.read(op)[0][0].bounds[1] <= MAX_PRIVATE
        case ctl.CountedOp() | ctl.WhileOp() | ctl.BranchOp():
            fits = not any(map(types.is_index, op.results))
        case _:
            known = isinstance(op, loop.LoadOp | loop.PositionOp | ExprOp | ctl.CheckOp | ctl.YieldOp | ctl.ConditionOp)
            fits = known or op.name.startswith(("arith.", "math.", "llvm.frem", "llx.intrinsic"))
    return fits and all(types.lanes_of(value) == 1 for value in (*op.operands, *op.results))


class Widener(Lanes):
    def run(self, block: Block) -> None:
        location = self.k.location
        for op in block.ops:
            self.k.location = op.location
            self.widen(op)
        self.k.location = location

    def value(self, old: SSAValue) -> Val:
        return self.values[old] if old in self.values else self.k.wrap(old)

    def shaped(self, sources: Sequence[SSAValue], targets: Sequence[SSAValue]) -> list[Val]:
        """The values of the sources, as vectors where their targets vary."""
        widths = (self.lanes if target in self.variation.varying else 1 for target in targets)
        return [self.value(source).spread(width) for source, width in zip(sources, widths, strict=True)]

    def results_of(self, block: Block, targets: Sequence[SSAValue]) -> list[Val]:
        self.run(block)
        return self.shaped(ctl.yielded(block), targets)

    def bind(self, old: Sequence[SSAValue], variables: Sequence[Variable]) -> None:
        self.values.update(zip(old, [variable.value for variable in variables], strict=True))

    def widen(self, op: Operation) -> None:
        k = self.k
        symbols = self.k.symbols
        match op:
            case ctl.YieldOp() | ctl.ConditionOp():
                pass
            case ExprOp():
                self.define_index(op.result, symbols.read(op)[0][0])
            case loop.PositionOp():
                self.define_position(op)
            case arith.IndexCastOp() if types.is_index(op.result):
                if isinstance(var := symbols(op.result).atom, Var) and var.payload is op.result:
                    source = self.values[op.result] = self.value(op.input)
                    if op.result not in self.variation.varying:
                        self.uniform[var] = source.as_index()
            case arith.IndexCastOp():
                e = symbols(op.input)
                dtype = types.dtype_of(op.result)
                wraps_harmlessly = dtype == I32 and not any(e.calls())
                self.values[op.result] = self.index(e, I32 if wraps_harmlessly else None).astype(dtype)
            case loop.ScratchOp():
                count = max(symbols.read(op)[0][0].bounds[1], 1)
                self.private[op.result] = k.scratch(count * self.lanes, loop.stored_dtype(op.result))
            case loop.LoadOp():
                self.values[op.result] = self.load(op.buffer, symbols.read(op)[0][0])
            case loop.StoreOp() if self.mask is None and (group := store_group(op, self.variation)):
                if op is group[0]:
                    fields = [self.value(store.value) for store in group]
                    self.store_interleaved(op.buffer, symbols.read(op)[0][0], fields)
            case loop.StoreOp():
                self.store(op.buffer, symbols.read(op)[0][0], self.value(op.value))
            case ctl.CheckOp():
                self.check(op.requirement(symbols.read(op)))
            case loop.ReduceOp():
                self.inner_reduction(op)
            case ctl.CountedOp():
                self.inner_loop(op)
            case ctl.WhileOp():
                self.inner_while(op)
            case ctl.BranchOp():
                self.branch(op)
            case arith.ConstantOp() if types.is_index(op.result):
                pass
            case arith.ConstantOp():
                assert isinstance(op.value, IntegerAttr | FloatAttr)
                self.values[op.result] = k.const(op.value.value.data, types.dtype_of(op.result))
            case llx.IntrinsicOp():
                first, *others = map(self.value, op.operands)
                dtype = types.dtype_of(op.results[0])
                self.values[op.results[0]] = first.intrinsic(op.intrinsic.data, *others, dtype=dtype)
            case _:
                assert isinstance(op, IRDLOperation)
                first, *others = map(self.value, op.operands)
                number = op.properties.get("predicate")
                predicate = PREDICATES[type(op)][number.value.data] if isinstance(number, IntegerAttr) else ""
                dtype = types.dtype_of(op.results[0])
                self.values[op.results[0]] = first.apply(type(op), *others, dtype=dtype, predicate=predicate)

    def define_index(self, value: SSAValue, e: Expr) -> None:
        """Record an index's value in the lanes, unless its users will see the expression itself."""
        if isinstance(var := self.k.symbols(value).atom, Var) and var.payload is value:
            if value in self.variation.varying:
                self.values[value] = self.index(e)
            else:
                self.uniform[var] = self.in_lane_zero(e)

    def define_position(self, op: loop.PositionOp) -> None:
        k = self.k
        (index,), (size,) = self.k.symbols.read(op)
        position = k.symbols.variable(op.result)
        if op.result not in self.variation.varying:
            self.uniform[position] = k.symbols(k.insert(loop.PositionOp(*map(self.in_lane_zero, (index, size)))).result)
            return
        value, length = (self.index(e, offsets.narrowest_dtype(size)) for e in (index, size))
        self.values[op.result] = value + (value >> dtypes.bits(value.dtype) - 1 & length)

    # Branches

    def branch(self, op: ctl.BranchOp) -> None:
        k = self.k
        if op not in self.variation.divergent:
            arms = (functools.partial(self.results_of, region.block, op.results) for region in op.regions)
            self.values.update(zip(op.results, k.branch(self.value(op.operands[0]), *arms), strict=True))
            return
        results = [k.var(k.const(0, types.dtype_of(result)).spread(self.lanes)) for result in op.results]
        for number, (taken, region) in enumerate(zip(self.cases(op), op.regions, strict=True)):
            mask = self.active(taken)
            with nullcontext() if _is_harmless(region.block) else k.when(mask.any()), self.masked(mask):
                for result, value in zip(results, self.results_of(region.block, op.results), strict=True):
                    result.value = taken.select(value, result.value) if number else value
        self.bind(op.results, results)

    def cases(self, op: ctl.BranchOp) -> list[Val]:
        """The lanes that choose each region."""
        if isinstance(op, ctl.IfOp):
            return [self.value(op.selector), ~self.value(op.selector)]
        selector = self.k.symbols(op.operands[0])
        count = len(op.regions)
        self.check(ctl.index_in_range(selector, count, "a switch"))
        return [self.index(ctl.wrapped(selector, count)).eq(number) for number in range(count)]

    # Loops

    @contextmanager
    def carrying(self, op: Operation) -> Generator[tuple[list[Variable], Callable[[], None]]]:
        """Yield a loop's carries, and a function that builds one iteration. A lane that is off keeps its results."""
        body = op.regions[-1].block
        k = self.k
        arguments = body.args[len(body.args) - len(op.results) :]
        carries = [k.var(value) for value in self.shaped(op.operands[: len(op.results)], arguments)]
        kept: dict[int, Variable] = {}
        for position, result in enumerate(op.results if op in self.variation.divergent else ()):
            if result.first_use is not None:  # a uniform carry runs on as a scalar, beside what each lane last saw
                carry = carries[position]
                kept[position] = carry if carry.value.lanes > 1 else k.var(carry.value.spread(self.lanes))

        def iteration() -> None:
            self.bind(arguments, carries)
            for position, value in enumerate(self.results_of(body, arguments)):
                held = self.active().select(value, kept[position].value) if position in kept else value
                carries[position].value = value
                kept.get(position, carries[position]).value = held

        yield carries, iteration
        self.bind(op.results, [kept.get(position, carry) for position, carry in enumerate(carries)])

    def inner_loop(self, op: ctl.CountedOp) -> None:
        with self.carrying(op) as (_, iteration), self.inner_range(op):
            iteration()

    def inner_while(self, op: ctl.WhileOp) -> None:
        k = self.k
        with self.carrying(op) as (carries, iteration):

            def test() -> Val:
                self.bind(op.test.block.args, carries)
                self.run(op.test.block)
                return self.value(ctl.yielded(op.test.block)[0])

            if op not in self.variation.divergent:
                with k.while_(test):
                    iteration()
                return
            running = k.var(self.active())
            with k.while_(lambda: running.value.any()):
                with self.masked(running.value):
                    running.value &= test()
                with k.when(running.value.any()), self.masked(running.value):
                    iteration()

    def inner_reduction(self, op: loop.ReduceOp) -> None:
        totals = accumulator(self.k, op, self.lanes)
        with self.inner_range(op):
            self.run(op.body.block)
            self.accumulate(op, totals, masked=op in self.variation.divergent)
        self.values.update(zip(op.results, totals.values, strict=True))

    @contextmanager
    def inner_range(self, op: ctl.CountedOp) -> Generator[None]:
        """The iterations of an inner loop, in order: as many as the lane that takes the most."""
        k = self.k
        step = op.step.data if isinstance(op, ctl.ForOp) else 1
        start, stop = k.symbols.read(op)[0]
        counter = k.symbols.variable(op.counter)
        if op not in self.variation.divergent:
            with k.range(self.in_lane_zero(start), self.in_lane_zero(stop), step) as i:
                self.uniform[counter] = i
                yield
            return
        dtype = max(map(offsets.narrowest_dtype, (start, stop, stop - start)), key=lambda dtype: dtype.itemsize)
        first, last = self.index(start, dtype), self.index(stop, dtype)
        # The distance may not fit; no lane can live to see the end of such a loop.
        unsigned = dtypes.unsigned(dtype)
        limit = dtypes.limits(dtype)[1]
        spans = self.active(first < last).select((last - first).astype(unsigned).min(limit).astype(dtype), 0)
        with k.range(0, spans.intrinsic("vector.reduce.smax", lanes=1).as_index(), step) as i:
            done = Val.of_index(k, i, dtype)
            if op.counter in self.variation.varying:
                self.values[op.counter] = first + done
            else:
                self.uniform[counter] = self.in_lane_zero(start) + i
            with self.masked(done < spans):
                yield

    def terms(self, op: loop.ReduceOp, lanes: int, *, masked: bool) -> list[Val]:
        """What the body yielded, in that many lanes. Those that are off, or extra, hold the identity."""
        yielded = [self.value(value).spread(self.lanes).ssa for value in ctl.yielded(op.body.block)]
        terms = partial_results(self.k, op, yielded)
        fills = combining.identities(self.k, op.kind, [term.dtype for term in terms])
        if masked and self.mask is not None:
            terms = [self.mask.select(term, fill) for term, fill in zip(terms, fills, strict=True)]
        return [term.padded(lanes, fill) for term, fill in zip(terms, fills, strict=True)]

    def accumulate(self, op: loop.ReduceOp, totals: Accumulator, *, masked: bool, fresh: bool = False) -> None:
        """Merge what the body yielded into the totals, which are `fresh` if they still hold the identity."""
        lanes = totals.values[0].lanes
        factors = [_factors(op, value) for value in ctl.yielded(op.body.block)]
        if fresh and op.kind != Combiner.ADD:  # a sum still adds its 0, which turns -0 into 0
            totals.assign(self.terms(op, lanes, masked=masked))
        elif all(factors) and lanes == self.lanes and not (masked and self.mask is not None):
            pairs = zip(factors, totals.values, strict=True)
            totals.assign([self.value(a).fma(self.value(b), total) for (a, b), total in pairs])
        else:
            totals.add(self.terms(op, lanes, masked=masked))


def _is_harmless(block: Block) -> bool:
    """Whether the block is only a little arithmetic, which may as well run when no lane needs it."""
    is_pure = all(effects.is_arithmetic(op) or op is block.last_op for op in block.ops)
    return is_pure and sum(map(op_cost, block.ops)) <= _CHEAPER_THAN_A_TEST


def _factors(op: loop.ReduceOp, term: SSAValue) -> tuple[SSAValue, ...]:
    """The factors of a term that a sum can add with an FMA."""
    is_product = op.kind == Combiner.ADD and isinstance(term.owner, arith.MulfOp)
    return tuple(term.owner.operands) if is_product and isinstance(term.owner, Operation) else ()
