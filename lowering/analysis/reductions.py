"""The scalars that a loop only sums, multiplies, or keeps the least or the greatest of.

Such a carry is a reduction: its terms can be combined in any grouping, if that changes no bit or the user allows it.
Every value on its way through the body must be a step of the same kind, so that nothing else depends on it:

    %more = arith.addi %count, %one                 a step that adds
    %next = arith.select %inside, %more, %count     a choice between two steps, which %count has no say in
"""

from collections.abc import Container

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue

from mlc.base.dtypes import BOOL, is_float
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import types
from mlc.lowering.dsl.emitter import PREDICATES
from mlc.lowering.rewriting import blocks

_STEPS: dict[type[Operation], Combiner] = {
    **dict.fromkeys([arith.AddiOp, arith.SubiOp, arith.AddfOp, arith.SubfOp], Combiner.ADD),
    **dict.fromkeys([arith.MuliOp, arith.MulfOp], Combiner.MUL),
    arith.MinSIOp: Combiner.MIN,
    arith.MaxSIOp: Combiner.MAX,
}
_LESS = ("slt", "sle", "olt", "ole")
_GREATER = ("sgt", "sge", "ogt", "oge")


def reduction_kind(loop: ctl.ForOp, position: int) -> Combiner | None:
    """How the carry combines its terms, if it is a reduction that may be regrouped."""
    carry = loop.carries[position]
    if types.is_index(carry) or types.dtype_of(carry) == BOOL:
        return None
    chain = _dependents(carry, loop)
    kinds: set[Combiner | None] = set()
    for value in chain:
        for use in value.uses:
            kinds |= _kinds_of_use(use.operation, use.index, chain, loop, position)
    if ctl.yielded(loop.body.block)[position] not in chain or None in kinds or len(kinds) != 1:
        return None
    return kinds.pop() if ctl.PROMISED in loop.attributes or _is_exact(carry, chain) else None


def _dependents(carry: SSAValue, loop: ctl.ForOp) -> set[SSAValue]:
    """The carry, and the values of the body that are computed from it."""
    found = {carry}
    pending = [carry]
    while pending:
        for use in pending.pop().uses:
            new = set(_passed_on(use.operation, use.index, loop)) - found
            found |= new
            pending += new
    return found


def _passed_on(user: Operation, operand: int, loop: ctl.ForOp) -> list[SSAValue]:
    joiner = user.parent_op() if isinstance(user, ctl.YieldOp) else user
    if isinstance(joiner, ctl.LoopOp) and joiner is not loop and operand < len(joiner.results):
        return [joiner.results[operand], *ctl.carry_arguments(joiner, operand)]
    if isinstance(joiner, ctl.BranchOp) and joiner is not user:
        return [joiner.results[operand]]
    return list(user.results) if type(user) in _STEPS or isinstance(user, arith.SelectOp) else []


def _kinds_of_use(
    user: Operation, operand: int, chain: Container[SSAValue], loop: ctl.ForOp, position: int
) -> set[Combiner | None]:
    """The combiner that a use applies.

    The set is empty if the use only passes the value on, and {None} for any other.
    """
    if type(user) in _STEPS:
        is_subtracted = operand == 1 and isinstance(user, arith.SubiOp | arith.SubfOp)
        return {None if is_subtracted or user.operands[1 - operand] in chain else _STEPS[type(user)]}
    if isinstance(user, arith.SelectOp):
        return set() if user.lhs in chain and user.rhs in chain else {_extremum(user, chain)}
    if isinstance(user, arith.CmpiOp | arith.CmpfOp):
        selects = (use.operation for use in user.result.uses)
        return {_extremum(select, chain) if isinstance(select, arith.SelectOp) else None for select in selects}
    joiner = user.parent_op() if isinstance(user, ctl.YieldOp) else user
    if joiner is loop:
        is_passed_on = operand == position
    elif isinstance(joiner, ctl.LoopOp):
        is_passed_on = joiner.inits[operand] in chain and ctl.yielded(joiner.body.block)[operand] in chain
    elif isinstance(joiner, ctl.BranchOp) and joiner is not user:
        is_passed_on = all(ctl.yielded(arm)[operand] in chain for arm in blocks(joiner))
    else:
        is_passed_on = False
    return set() if is_passed_on else {None}


def _extremum(select: arith.SelectOp, chain: Container[SSAValue]) -> Combiner | None:
    """MIN for `term if term < best else best`, and MAX likewise. Either keeps `best` if the term is NaN."""
    comparison = select.cond.owner
    term = select.lhs
    best = select.rhs
    if not isinstance(comparison, arith.CmpiOp | arith.CmpfOp) or term in chain or best not in chain:
        return None
    predicate = comparison.properties["predicate"]
    assert isinstance(predicate, IntegerAttr)
    name = PREDICATES[type(comparison)][predicate.value.data]
    if set(comparison.operands) != {term, best} or name not in (*_LESS, *_GREATER):
        return None
    takes_less = (name in _LESS) == (comparison.operands[0] is term)
    return Combiner.MIN if takes_less else Combiner.MAX


def _is_exact(carry: SSAValue, chain: set[SSAValue]) -> bool:
    """Whether regrouping changes no bit: integers wrap alike, and the greatest of absolute values is never -0."""
    if not is_float(types.dtype_of(carry)):
        return True
    steps = [value.owner for value in chain]
    if any(type(step) in _STEPS for step in steps):
        return False
    chosen = [step for step in steps if isinstance(step, arith.SelectOp) and step.lhs not in chain]
    return all(isinstance(step.lhs.owner, math.AbsFOp) and _is_strict(step) for step in chosen)


def _is_strict(select: arith.SelectOp) -> bool:
    """Whether a term that equals the best leaves it alone, so that a zero does not replace one of the other sign."""
    comparison = select.cond.owner
    assert isinstance(comparison, arith.CmpfOp)
    return PREDICATES[arith.CmpfOp][comparison.predicate.value.data] in ("olt", "ogt")
