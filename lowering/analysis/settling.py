"""Whether one element of a loop over masked arrays may stop as soon as its own mask says that it is done.

The loop asks whether *any* element is still on, and an element on its own would ask only about itself. The two differ
in an iteration where this element is done and another is not. That is harmless if three claims hold in every state
where the element is done:

1. on its own it would stop, with some results;
2. going on instead gives those same results;
3. after that iteration it is done again, and would again stop with those results.

By induction it then has them whenever the whole loop stops. Stopping early must also make no check that going on would
not. The iterations are run on formulas, once for each way through the branches on scalars.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.terms import TRUE, ZERO, Facts, Term, Terms

MAX_CASES = 200

State = Sequence[Term]  # of the carries


@dataclass
class _UndecidedError(Exception):
    """A branch has a condition that the facts do not decide."""

    condition: Term


class _Iteration(NamedTuple):
    runs: bool  # whether the loop's test has passed
    after: State
    mask: Term | None  # the element's part in the reduction, if the iteration has reached that
    checks: set[tuple[Operation | Term, ...]]  # that it has made, each with its operands


class Settling:
    """A proof of the three claims above, for one loop.

    `vote` is the loop's one reduction, which asks whether any element is still on. It is an `any`, an `all`, or a count
    that is only compared with 0. `used` has the positions of the results that matter, and `checks` the ops that may
    fail.
    """

    def __init__(
        self, loop: ctl.WhileOp, vote: ten.ReduceOp, used: Sequence[int], checks: Container[Operation]
    ) -> None:
        self.loop = loop
        self.vote = vote
        self.used = used  # the positions of the results that matter
        self.checks = checks  # those that may fail
        self.done = TRUE if vote.kind == Combiner.AND else ZERO  # the mask of an element that is done
        self.terms = Terms()
        self.cases = 0

    def holds(self) -> bool:
        """Whether the claims hold in every state: in the first, and in any that an iteration makes from any other."""
        anything = [self.terms.named("carry", position) for position in range(len(self.loop.inits))]

        def first(facts: Facts) -> State:
            return [self.terms.of(init, {}, facts) for init in self.loop.inits]

        def later(facts: Facts) -> State | None:
            iteration = self._iterate([facts.get(term, term) for term in anything], facts, others_go_on=True)
            return iteration.after if iteration.runs else None

        return all(
            self._in_every_case(lambda facts, state=state: self._is_harmless(state, facts), {})
            for state in (first, later)
        )

    def _in_every_case(self, claim: Callable[[Facts], bool], facts: Facts) -> bool:
        """Whether a claim holds whichever way the branches go. Each undecided condition splits the proof in two."""
        self.cases += 1
        try:
            return self.cases <= MAX_CASES and claim(facts)
        except _UndecidedError as error:
            both = (facts | self.terms.implied(error.condition, value) for value in (ZERO, TRUE))
            return all(self._in_every_case(claim, each) for each in both)

    def _is_harmless(self, state_under: Callable[[Facts], State | None], facts: Facts) -> bool:
        """Whether the three claims hold in one state. They do at once if the element is not done there."""
        if (state := state_under(facts)) is None:
            return True
        mask = self._iterate(state, facts, others_go_on=True).mask
        if mask is None or mask == TRUE - self.done:
            return True
        if mask != self.done:
            raise _UndecidedError(mask)
        results = self._results_on_stopping(state, facts)
        onward = self._iterate(state, facts, others_go_on=True)
        if results is None or results != self._results(onward.after):
            return False
        following = self._iterate(onward.after, facts, others_go_on=True)
        stays_done = following.mask in (None, self.done)
        return stays_done and results == self._results_on_stopping(onward.after, facts)

    def _results(self, state: State) -> list[Term]:
        return [state[position] for position in self.used]

    def _results_on_stopping(self, state: State, facts: Facts) -> list[Term] | None:
        """The results of the loop if no element is on in this state, or None if the loop would not then end."""
        last = self._iterate(state, facts, others_go_on=False)
        checks = last.checks
        if last.runs:
            test = self._iterate(last.after, facts, others_go_on=True)
            if test.runs:
                return None
            checks |= test.checks
        return self._results(last.after) if checks <= self._iterate(state, facts, others_go_on=True).checks else None

    def _iterate(self, state: State, facts: Facts, *, others_go_on: bool) -> _Iteration:
        """Run the test and the body once, on formulas. `others_go_on` is the answer of the vote."""
        known: dict[SSAValue, Term] = {self.vote.result: TRUE - self.done if others_go_on else self.done}
        masks: list[Term] = []
        checks: set[tuple[Operation | Term, ...]] = set()

        def decided(term: Term) -> bool:
            if term not in (ZERO, TRUE):
                raise _UndecidedError(term)
            return term == TRUE

        def run(block: Block, arguments: State) -> State:
            known.update(zip(block.args, arguments, strict=True))
            for op in block.ops:
                if isinstance(op, ctl.IfOp):
                    arm = op.then_region if decided(self.terms.of(op.selector, known, facts)) else op.else_region
                    known.update(zip(op.results, run(arm.block, ()), strict=True))
                elif op in self.checks:
                    checks.add((op, *(self.terms.of(operand, known, facts) for operand in op.operands)))
                elif op is self.vote:
                    masks.append(self.terms.of(mask_of(self.vote), known, facts))
                else:
                    for result in op.results:
                        self.terms.of(result, known, facts)
            return [self.terms.of(value, known, facts) for value in ctl.yielded(block)]

        runs = decided(run(self.loop.test.block, state)[0])
        after = run(self.loop.body.block, state) if runs else state
        return _Iteration(runs, after, masks[0] if masks else None, checks)


def mask_of(vote: ten.ReduceOp) -> SSAValue:
    """The bools that a vote is on. A count has cast them to integers."""
    return op.input if vote.kind == Combiner.ADD and isinstance(op := vote.input.owner, ten.CastOp) else vote.input
