"""Rebuild the body of a loop so that it runs several iterations at once, one in each lane.

A value that is the same in every lane stays a scalar. An access whose offset grows by one from lane to lane is one
vector load or store; any other is a gather or a scatter. Lanes that a mask switches off touch no memory.
"""

import functools
from collections.abc import Generator, Sequence
from contextlib import contextmanager

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation

from mlc.base import algebra
from mlc.base.algebra import Expr, Var
from mlc.base.dtypes import BOOL, I32, DType
from mlc.dialects import control as ctl
from mlc.dialects import llx, loop, types
from mlc.dialects.attributes import Combiner
from mlc.dialects.index import ExprOp
from mlc.lowering.cpu.vector_plan import MAX_SHUFFLED_STRIDE, Variation
from mlc.lowering.dsl import Accumulator, Buffer, Kernel, Val, combining, offsets
from mlc.lowering.dsl.emitter import PREDICATES
from mlc.lowering.loops.nests import accumulator, partial_results


class Widener:
    def __init__(self, k: Kernel, variation: Variation, first: Expr, lanes: int, mask: Val | None = None) -> None:
        """`first` is the counter's value in lane 0."""
        self.k, self.variation, self.lanes, self.mask = k, variation, lanes, mask
        self.values: dict[SSAValue, Val] = {}
        self.uniform: dict[Var, Expr] = {variation.counter: first}  # the indices in lane 0, of those that are linear

    def run(self, block: Block) -> None:
        location = self.k.location
        for op in block.ops:
            self.k.location = op.location
            self.widen(op)
        self.k.location = location

    def results_of(self, block: Block) -> list[Val]:
        self.run(block)
        return [self.value(value).spread(self.lanes) for value in ctl.yielded(block)]

    def value(self, old: SSAValue) -> Val:
        return self.values[old] if old in self.values else self.k.wrap(old)

    def in_lane_zero(self, e: Expr) -> Expr:
        return e.substitute(self.uniform.get)

    def index(self, e: Expr, dtype: DType | None = None) -> Val:
        """An index expression in every lane."""
        dtype = dtype or offsets.narrowest_dtype(e)
        if not self.variation.varies(e):
            return Val.of_index(self.k, self.in_lane_zero(e), dtype)

        def value_of(var: Var) -> Val:
            if var is self.variation.counter:
                return Val.of_index(self.k, self.uniform[var], dtype) + self.k.step(dtype, self.lanes)
            return self.values[var.payload] if self.variation.varies(var.expr) else self.index(var.expr, dtype)

        return offsets.compute(self.k, e, value_of, dtype)

    def widen(self, op: Operation) -> None:
        k, symbols = self.k, self.k.symbols
        match op:
            case ctl.YieldOp():
                pass
            case ExprOp():
                self.define_index(op.result, symbols.read(op)[0][0])
            case arith.IndexCastOp() if types.is_index(op.result):
                if isinstance(var := symbols(op.result).atom, Var) and var.payload is op.result:
                    source = self.values[op.result] = self.value(op.input)
                    if op.result not in self.variation.varying:
                        self.uniform[var] = source.as_index()
            case arith.IndexCastOp():
                e, dtype = symbols(op.input), types.dtype_of(op.result)
                self.values[op.result] = self.index(e, I32 if dtype == I32 and not any(e.calls()) else None).astype(
                    dtype
                )
            case loop.LoadOp():
                self.values[op.result] = self.load(Buffer(k, op.buffer), symbols.read(op)[0][0])
            case loop.StoreOp():
                self.store(Buffer(k, op.buffer), symbols.read(op)[0][0], self.value(op.value).spread(self.lanes))
            case ctl.CheckOp():
                self.check(op.requirement(symbols.read(op)))
            case loop.ReduceOp():
                self.inner_reduction(op)
            case ctl.CountedOp():
                self.inner_loop(op)
            case ctl.IfOp():
                branches = (functools.partial(self.results_of, region.block) for region in op.regions)
                self.values.update(zip(op.results, k.branch(self.value(op.selector), *branches), strict=True))
            case arith.ConstantOp():
                assert isinstance(op.value, IntegerAttr | FloatAttr)
                self.values[op.result] = k.const(op.value.value.data, types.dtype_of(op.result))
            case llx.IntrinsicOp():
                first, *others = map(self.value, op.operands)
                self.values[op.results[0]] = first.intrinsic(
                    op.intrinsic.data, *others, dtype=types.dtype_of(op.results[0])
                )
            case _:
                assert isinstance(op, IRDLOperation)
                first, *others = map(self.value, op.operands)
                number = op.properties.get("predicate")
                predicate = PREDICATES[type(op)][number.value.data] if isinstance(number, IntegerAttr) else ""
                self.values[op.results[0]] = first.apply(
                    type(op), *others, dtype=types.dtype_of(op.results[0]), predicate=predicate
                )

    def define_index(self, value: SSAValue, e: Expr) -> None:
        """Only an expression too long to be looked through is a variable of its own."""
        if isinstance(var := self.k.symbols(value).atom, Var) and var.payload is value:
            if value in self.variation.varying:
                self.values[value] = self.index(e)
            else:
                self.uniform[var] = self.in_lane_zero(e)

    def load(self, buffer: Buffer, offset: Expr) -> Val:
        k, lanes, stride = self.k, self.lanes, self.variation.stride(offset)
        if stride == 0:
            return buffer[self.in_lane_zero(offset)]
        if stride is not None and (stride.value in (1, -1) or stride.bounds == (0, 1)):
            first = self.in_lane_zero(offset)
            if stride == -1:
                return _reversed(self.contiguous(buffer, first - (lanes - 1), self.reversed_mask()))
            if stride == 1:
                return self.contiguous(buffer, first, self.mask)
            loaded = k.var(buffer[first].spread(lanes))
            with k.when(Val.of_index(k, self.in_lane_zero(stride)).ne(0)):
                loaded.value = self.contiguous(buffer, first, self.mask)
            return loaded.value
        step = (stride.value or 0) if stride is not None else 0
        if 1 < step <= MAX_SHUFFLED_STRIDE and self.mask is None:
            span = step * (lanes - 1) + 1
            return buffer.load(self.in_lane_zero(offset), span).shuffle(range(0, span, step))
        op = loop.GatherOp(buffer.ssa, *self.scattered(offset), types.register_type(buffer.dtype, lanes))
        return Val(k, buffer.dtype, k.insert(op).result)

    def reversed_mask(self) -> Val | None:
        return None if self.mask is None else _reversed(self.mask)

    def contiguous(self, buffer: Buffer, offset: Expr, mask: Val | None) -> Val:
        if mask is None:
            return buffer.load(offset, self.lanes)
        op = loop.MaskedLoadOp(buffer.ssa, offset, mask.ssa, types.register_type(buffer.dtype, self.lanes))
        return Val(self.k, buffer.dtype, self.k.insert(op).result)

    def store(self, buffer: Buffer, offset: Expr, value: Val) -> None:
        stride, mask = self.variation.stride(offset), self.mask
        if stride is None or stride.value not in (1, -1):
            self.k.insert(loop.ScatterOp(buffer.ssa, *self.scattered(offset), value.ssa))
            return
        first = self.in_lane_zero(offset)
        if stride == -1:
            first, value, mask = first - (self.lanes - 1), _reversed(value), self.reversed_mask()
        if mask is None:
            buffer[first] = value
        else:
            self.k.insert(loop.MaskedStoreOp(buffer.ssa, first, value.ssa, mask.ssa))

    def scattered(self, offset: Expr) -> tuple[Expr, SSAValue, SSAValue]:
        """A base that all lanes share, each lane's offset from it, and the mask."""
        mask = self.k.const(1, BOOL).spread(self.lanes) if self.mask is None else self.mask
        if (stride := self.variation.stride(offset)) is not None:
            dtype = offsets.narrowest_dtype(stride * self.lanes)
            return self.in_lane_zero(offset), (self.k.step(dtype, self.lanes) * self.index(stride, dtype)).ssa, mask.ssa
        own = Expr({m: c for m, c in offset.terms.items() if any(self.variation.varies(atom.expr) for atom in m)})
        return self.in_lane_zero(offset - own), self.index(own).spread(self.lanes).ssa, mask.ssa

    def check(self, required: ctl.Requirement) -> None:
        k, exprs = self.k, [*map(algebra.expr, required[:3]), *required.details]
        if not any(map(self.variation.varies, exprs)):
            k.check(_restated(required, [self.in_lane_zero(e) for e in exprs]))
            return
        dtype = max(map(offsets.narrowest_dtype, exprs[:3]), key=lambda dtype: dtype.itemsize)
        value, low, high = (self.index(e, dtype) for e in exprs[:3])
        failed = (value < low) | (value > high)
        failed = failed if self.mask is None else failed & self.mask
        with k.when(failed.any()):  # check the first lane that failed again, as a scalar
            lane = failed.select(k.step(I32, self.lanes), self.lanes).intrinsic("vector.reduce.smin", lanes=1)
            k.check(_restated(required, [self.index(e).lane(lane).as_index() for e in exprs]))

    def inner_reduction(self, op: loop.ReduceOp) -> None:
        totals = accumulator(self.k, op, self.lanes)
        with self.inner_range(op):
            self.run(op.body.block)
            self.accumulate(op, totals, masked=False)
        self.values.update(zip(op.results, totals.values, strict=True))

    def inner_loop(self, op: ctl.CountedOp) -> None:
        block = op.body.block
        carries = [self.k.var(self.value(init).spread(self.lanes)) for init in op.operands[: len(op.results)]]
        with self.inner_range(op):
            self.values.update(zip(block.args[1:], [carry.value for carry in carries], strict=True))
            for carry, value in zip(carries, self.results_of(block), strict=True):
                carry.value = value
        self.values.update(zip(op.results, [carry.value for carry in carries], strict=True))

    @contextmanager
    def inner_range(self, op: ctl.CountedOp) -> Generator[None]:
        """Every lane takes the same trips of an inner loop, in order."""
        start, stop = map(self.in_lane_zero, self.k.symbols.read(op)[0])
        with self.k.range(start, stop, op.step.data if isinstance(op, ctl.ForOp) else 1) as counter:
            self.uniform[self.k.symbols.variable(op.counter)] = counter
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
        lanes, factors = totals.values[0].lanes, [_factors(op, value) for value in ctl.yielded(op.body.block)]
        if fresh and op.kind != Combiner.ADD:  # a sum still adds its 0, which turns -0 into 0
            totals.assign(self.terms(op, lanes, masked=masked))
        elif all(factors) and lanes == self.lanes and not (masked and self.mask is not None):
            pairs = zip(factors, totals.values, strict=True)
            totals.assign([self.value(a).fma(self.value(b), total) for (a, b), total in pairs])
        else:
            totals.add(self.terms(op, lanes, masked=masked))


def _restated(required: ctl.Requirement, exprs: Sequence[Expr]) -> ctl.Requirement:
    return required._replace(value=exprs[0], low=exprs[1], high=exprs[2], details=tuple(exprs[3:]))


def _factors(op: loop.ReduceOp, term: SSAValue) -> tuple[SSAValue, ...]:
    """The factors of a term that a sum can add with an FMA."""
    is_product = op.kind == Combiner.ADD and isinstance(term.owner, arith.MulfOp) and term.has_one_use
    return tuple(term.owner.operands) if is_product and isinstance(term.owner, Operation) else ()


def _reversed(vector: Val) -> Val:
    return vector.shuffle(range(vector.lanes - 1, -1, -1))
