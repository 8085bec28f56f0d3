"""Give each element a loop of its own, where a loop over whole arrays only waits for the slowest.

    while any(on):                              for each element, in parallel:
        z = where(on, f(z), z)          =>          while on:
        on = g(z)                                       z = where(on, f(z), z); on = g(z)

The carries then stay in registers, and an element that is done costs nothing more. That is the same if the body is
elementwise, if an element that is off stays off, and if no result that is used changes after that. Each is proved.
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base import algebra
from mlc.base.algebra import Expr, Shape, Var
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.attributes import Combiner
from mlc.lowering.analysis.access import Elementwise, is_free
from mlc.lowering.analysis.terms import TRUE, ZERO, Terms
from mlc.lowering.rewriting import TensorPass, blocks, rewrite
from mlc.lowering.tensor.check_sizes import check_sizes

FEWEST_ELEMENTS = 16


def _waited_for(test: Block) -> tuple[ten.ReduceOp, int] | None:
    """The `any(on)` or `~all(done)` among the conditions that must all hold, and what its operand is when done."""
    reductions = [op for op in test.ops if isinstance(op, ten.ReduceOp)]
    if len(reductions) != 1 or reductions[0].kind not in (Combiner.OR, Combiner.AND):
        return None
    reduction, names = reductions[0], list[str]()
    user = reduction.result.get_user_of_unique_use()
    while user is not None and user.results:
        names.append(user.name)
        user = user.results[0].get_user_of_unique_use()
    is_all = reduction.kind == Combiner.AND
    if not isinstance(user, ctl.ConditionOp) or names[:is_all] != ["ten.not"] * is_all:
        return None
    is_plain = set(names[is_all:]) <= {"ten.and", "ten.extract"} and not types.rank(reduction.result)
    return (reduction, TRUE if is_all else ZERO) if is_plain else None


class _Analysis:
    def __init__(self, loop: ctl.WhileOp, reduction: ten.ReduceOp, done: int) -> None:
        self.loop, self.reduction, self.done = loop, reduction, done
        self.sizes = sizes = ten.Sizes()
        for block in blocks(loop):  # supposing that the carries keep their sizes
            sizes.shapes.update(zip(block.args, map(sizes.shape, loop.inits), strict=True))
        self.shape: Shape = sizes.shape(reduction.input)
        self.invariants: list[Operation] = []

    def is_outside(self, value: SSAValue) -> bool:
        return not self.loop.is_ancestor(value.owner) or value.owner in self.invariants

    def is_elementwise(self) -> bool:
        shapes = [self.sizes.shape(init) for init in self.loop.inits]
        if list(map(self.sizes.shape, ctl.yielded(self.loop.body.block))) != shapes or self.shape not in shapes:
            return False
        if algebra.product(self.shape).bounds[1] < FEWEST_ELEMENTS or not set(shapes) <= {(), self.shape}:
            return False
        return all(self._has_rule(op) for block in blocks(self.loop) for op in list(block.ops))

    def _has_rule(self, op: Operation) -> bool:
        if isinstance(op, ctl.CheckOp):
            return op.requirement(self.sizes.read(op)).is_proved
        if op is self.reduction or isinstance(op, ten.DimOp | ctl.YieldOp | ctl.ConditionOp):
            return True
        if self.sizes.requirements(op):
            return False
        if isinstance(op, ten.ExtractOp):
            return not types.rank(op.input) and isinstance(op.result.get_user_of_unique_use(), ctl.ConditionOp)
        is_view = is_free(op) and not isinstance(op, ten.GatherOp)
        if (is_view or isinstance(op, ten.ConstantOp)) and all(map(self.is_outside, op.operands)):
            self.invariants.append(op)
            return True
        if isinstance(op, ten.FUNCTION_OPS["pow"]) and op.dtype.kind == "i":
            return False  # which may raise for an element that is off
        return isinstance(op, Elementwise | ten.BroadcastOp | ten.AsShapeOp) and self._fits(op.result)

    def _fits(self, value: SSAValue) -> bool:
        return self.sizes.shape(value) in ((), self.shape)

    def is_settled(self) -> bool:
        """Whether more trips change nothing that matters of an element that is off."""
        loop, terms = self.loop, Terms()

        def mask(carries: list[int], facts: dict[int, int]) -> int:
            return terms.of(self.reduction.input, terms.run(loop.test.block, carries, facts), facts)

        def trip(carries: list[int], facts: dict[int, int]) -> list[int]:
            known = terms.run(loop.body.block, carries, facts)
            return [known[value] for value in ctl.yielded(loop.body.block)]

        now = [terms.named("carry", position) for position in range(len(loop.inits))]
        flag = mask(now, {})
        off = terms.implied(flag, self.done)
        after = trip(now, off)
        if flag in now and mask(after, off) != self.done:
            # The flag is computed afresh. It stays off if that would give what it already is, in every state.
            def is_fresh(state: list[int]) -> bool:
                stopped = [self.done if term == flag else value for term, value in zip(now, state, strict=True)]
                return state[now.index(flag)] in (trip(stopped, {})[now.index(flag)], TRUE - self.done)

            if is_fresh([terms.of(init, {}, {}) for init in loop.inits]) and is_fresh(trip(now, {})):
                after[now.index(flag)] = self.done
        used = [result.index for result in loop.results if _is_used(result)]
        is_frozen = all(types.rank(loop.results[i]) and after[i] == off.get(now[i], now[i]) for i in used)
        return bool(used) and is_frozen and mask(after, off) == self.done


def _is_used(value: SSAValue) -> bool:
    return any(not isinstance(use.operation, ten.DimOp) for use in value.uses)


class _Mapper:
    """Builds the loop for one element."""

    def __init__(self, analysis: _Analysis, rewriter: PatternRewriter) -> None:
        self.analysis, self.rewriter = analysis, rewriter
        self.count = algebra.product(analysis.shape)
        self.body = Block(arg_types=[types.index])
        self.counter: Expr = Var.counter(self.body.args[0], algebra.ZERO, self.count).expr
        self.elements: dict[SSAValue, SSAValue] = {}

    def add(self, op: Operation, block: Block, like: Operation | None = None) -> Operation:
        op.location = (like or self.analysis.loop).location
        block.add_op(op)
        return op

    def element(self, value: SSAValue) -> SSAValue:
        if value in self.elements or not types.rank(value):
            return self.elements.get(value, value)
        if isinstance(spread := value.owner, ten.BroadcastOp) and not types.rank(spread.input):
            return spread.input
        whole = self.rewriter.insert(ten.BroadcastOp(value, self.analysis.shape)).result
        flat = self.rewriter.insert(ten.ReshapeOp(whole, [self.count])).result
        scalar = self.add(ten.ExtractOp(flat, [self.counter]), self.body).results
        self.elements[value] = self.add(ten.FromElementsOp(scalar, (), types.dtype_of(value)), self.body).results[0]
        return self.elements[value]

    def region(self, old: Block) -> Block:
        new = Block(arg_types=map(_element_type, old.args))
        self.elements.update(zip(old.args, new.args, strict=True))
        for op in old.ops:
            if isinstance(op, ten.ResizeOp | ten.ReduceOp):
                self.elements[op.result] = self.element(op.input)
            elif not isinstance(op, ten.DimOp | ctl.CheckOp):
                operands = [self.element(v) if types.is_tensor(v) else self.elements.get(v, v) for v in op.operands]
                results = [_element_type(r) if types.is_tensor(r) else r.type for r in op.results]
                copy = type(op).create(operands=operands, result_types=results, properties=op.properties)
                self.elements.update(zip(op.results, self.add(copy, new, op).results, strict=True))
        return new

    def results(self) -> list[SSAValue]:
        """A result that is not used becomes its initial value, which has its shape."""
        loop, shape, rewriter = self.analysis.loop, self.analysis.shape, self.rewriter
        inits = list(map(self.element, loop.inits))
        own = self.add(ctl.WhileOp(inits, *map(self.region, blocks(loop))), self.body)
        used, values = [result.index for result in loop.results if _is_used(result)], list(loop.inits)
        self.add(ctl.YieldOp([own.results[position] for position in used]), self.body)
        mapped = rewriter.insert(ten.MapOp(self.count, [()] * len(used), self.body))
        for position, flat in zip(used, mapped.results, strict=True):
            values[position] = rewriter.insert(ten.ReshapeOp(flat, shape, types.static_shape(values[position]))).result
        return values


def _element_type(value: SSAValue) -> Attribute:
    return types.tensor_type((), types.dtype_of(value))


class MapMaskedLoop(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ctl.WhileOp, rewriter: PatternRewriter) -> None:
        if not all(map(types.is_tensor, op.inits)) or not (waited := _waited_for(op.test.block)):
            return
        analysis = _Analysis(op, *waited)
        if analysis.is_elementwise() and analysis.is_settled():
            for invariant in analysis.invariants:
                invariant.detach()
                rewriter.insert(invariant)
            rewriter.replace(op, [], _Mapper(analysis, rewriter).results())


@dataclass(frozen=True)
class MapMaskedLoops(TensorPass):
    """Turn a while loop over masked arrays into a loop for each element, where that provably gives the same."""

    name = "map-masked-loops"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        rewrite(function, MapMaskedLoop())
