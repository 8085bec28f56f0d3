"""Test once, before a nest of scalar loops, that its indices stay in range and are never negative.

A check and a wrap of each index can cost more than the rest of an iteration. An index that is linear in the counters is
at its extremes where they start or stop. If it is in range there, a copy of the nest without the check and the wrap
runs. Otherwise the original does, which raises or wraps at the right iteration:

    ctl.for %i = 0 to %n {                          %split = ... %n if 0 <= %k and %k + %n <= 100, else 0
      ctl.check %i + %k in [-100, 99]       =>      ctl.for %i = 0 to %split { ten.extract %x[%i + %k] }
      ten.extract %x[... wrapped]                   ctl.for %i = %split to %n { ... as before }
    }

One of the two loops takes the whole range, and the other runs no iteration.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import arith, func
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base import algebra
from mlc.base.algebra import ZERO, Call, Expr
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.index import IndexedOp
from mlc.dialects.walking import walk
from mlc.lowering.analysis.extremes import Nest, is_int64
from mlc.lowering.rewriting import TensorPass, blocks, insert_before
from mlc.lowering.tensor.check_sizes import check_sizes

MIN_ITERATIONS = 8  # that a loop with no other around it must be able to have, to repay the test
MAX_OPS = 150  # of a nest that is worth compiling twice
_ON_ELEMENTS = (ten.InsertOp, ten.AsShapeOp, ten.ReshapeOp)  # the ops with a tensor result that take constant time


class _Check(NamedTuple):
    op: ctl.CheckOp
    required: ctl.Requirement
    loops: tuple[ctl.ForOp, ...]  # around it in the nest, the outermost first

    @property
    def can_wrap(self) -> bool:
        """Whether it checks an index that may be negative, and so may count from the end."""
        is_index = self.required.error == "bounds" and self.required.is_on_an_index
        return is_index and algebra.less(self.required.value, 0).value is None

    @property
    def margins(self) -> list[Expr]:
        """The expressions that must not be negative for the check to pass, and for the index to need no wrap."""
        return (self.required._replace(low=0) if self.can_wrap else self.required).margins


def _checks(op: ctl.ForOp, sizes: ten.Sizes, around: tuple[ctl.ForOp, ...] = ()) -> Iterator[_Check]:
    """The checks that every iteration makes. One in a branch might fail for the iterations that do not reach it."""
    for inner in op.body.block.ops:
        if isinstance(inner, ctl.CheckOp):
            yield _Check(inner, inner.requirement(sizes.read(inner)), (*around, op))
        elif isinstance(inner, ctl.ForOp):
            yield from _checks(inner, sizes, (*around, op))


def _settled(check: _Check, loops: Sequence[ctl.ForOp], nest: Nest) -> list[Expr] | None:
    """Margins that can be tested before these loops and that prove the check, or None if there are none."""
    found = [nest.margins_before(margin, loops) for margin in check.margins]
    return None if None in found else [margin for each in found for margin in each or ()]


def _without(e: Expr, zeros: Container[Expr]) -> Expr:
    """The expression, given that some of its atoms are 0. That makes `i` of the wrapped index `i + less(i, 0) * n`."""
    total = ZERO
    for atoms, coefficient in e.terms.items():
        term = algebra.expr(coefficient)
        for atom in atoms:
            if atom.expr in zeros:
                term = ZERO
            elif isinstance(atom, Call):
                term *= algebra.FUNCTIONS[atom.name](*(_without(argument, zeros) for argument in atom.args))
            else:
                term *= atom.expr
        total += term
    return total


def _drop_check(check: _Check, sizes: ten.Sizes) -> None:
    """Remove a check that cannot fail. No op in its loop then needs to wrap that index."""
    if check.can_wrap:
        negative = {algebra.less(check.required.value, 0)}
        for user in walk(check.loops[-1].body):
            if isinstance(user, IndexedOp) and not isinstance(user, ctl.CheckOp):
                groups = sizes.read(user)
                simpler = tuple(tuple(_without(e, negative) for e in group) for group in groups)
                if simpler != groups:
                    user.rebind(simpler)
    Rewriter.erase_op(check.op)


def _split(op: ctl.ForOp, margins: Sequence[Expr], sizes: ten.Sizes) -> Expr:
    """Where the unchecked copy of the loop hands over: at the stop if no margin is negative, and else at the start."""

    def added(new: Operation) -> Expr:
        return sizes(insert_before(new, op).results[0])

    scalars = sorted({var for margin in margins for var in margin.vars if is_int64(var)}, key=lambda var: var.key)
    indices = {var: added(arith.IndexCastOp(var.payload, types.index)) for var in scalars}
    flags = dict.fromkeys(algebra.less(margin.substitute(indices.get), 0) for margin in margins)
    is_unsafe = added(ten.SizeOp(algebra.minimum(algebra.total(flags), 1)))
    start, stop = sizes.read(op)[0]
    return added(ten.SizeOp(stop + is_unsafe * (start - stop)))


def _is_scalar_nest(op: Operation) -> bool:
    if not isinstance(op, ctl.ForOp) or op.step.data != 1:
        return False
    body = list(walk(op.body))
    on_tensors = (isinstance(inner, ten.TensorOp | ten.MapOp) and not isinstance(inner, _ON_ELEMENTS) for inner in body)
    return len(body) <= MAX_OPS and not any(on_tensors)


def _is_hot(check: _Check, nest: Nest) -> bool:
    """Whether the check moves with an innermost loop that runs often."""
    loop = check.loops[-1]
    start, stop = nest.sizes.read(loop)[0]
    is_repeated = len(check.loops) > 1 or (stop - start).bounds[1] >= MIN_ITERATIONS
    moves = nest.sizes.variable(loop.counter) in nest.unfolded(check.required.value).vars
    is_innermost = not any(isinstance(inner, ctl.LoopOp) for inner in walk(loop.body))
    return is_repeated and is_innermost and moves


def _version(op: ctl.ForOp, sizes: ten.Sizes) -> bool:
    """Give a nest an unchecked copy, and return whether it did. It does not if a test further inside proves more."""
    nest = Nest(op, sizes)
    settled: dict[int, list[Expr]] = {}  # by the number of the check
    gains = False
    for number, check in enumerate(_checks(op, sizes)):
        if (found := _settled(check, check.loops, nest)) is not None:
            settled[number] = found
            gains |= _is_hot(check, nest)
        elif len(check.loops) > 1 and _settled(check, check.loops[-1:], Nest(check.loops[-1], sizes)) is not None:
            return False
    margins = [margin for found in settled.values() for margin in found]
    if not gains or any(margin.bounds[1] < 0 for margin in margins):
        return False
    start, stop = sizes.read(op)[0]
    split = _split(op, margins, sizes)
    fast = op.clone()
    Rewriter.insert_op(fast, InsertPoint.before(op))
    for check in [check for number, check in enumerate(_checks(fast, sizes)) if number in settled]:
        _drop_check(check, sizes)
    fast.rebind([[start, split]])
    op.operands = [*fast.results, *op.operands[len(op.results) :]]
    op.rebind([[split, stop]])
    op.attributes[ctl.RARE] = ctl.MARK
    return True


def _visit(block: Block, sizes: ten.Sizes) -> None:
    for op in list(block.ops):
        is_versioned = isinstance(op, ctl.ForOp) and _is_scalar_nest(op) and _version(op, sizes)
        if not is_versioned and isinstance(op, ctl.LoopOp | ctl.BranchOp):
            for inner in blocks(op):
                _visit(inner, sizes)


@dataclass(frozen=True)
class VersionLoops(TensorPass):
    """Give each nest of scalar loops a copy without the checks that one test before it can settle."""

    name = "version-loops"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        _visit(function.body.block, ten.Sizes())
