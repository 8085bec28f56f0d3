"""Ranks that depend on dynamic sizes.

A module has one rank for each value, but a model need not. PyTorch exports `x.squeeze(0)` as

    y = If(Shape(x)[0] == 1) <then: Squeeze(x, [0]), else: Identity(x)>

Such a rule guesses the answer to its question, and adds a run-time check that the guess holds. If the rest of the graph
or its declared outputs then do not fit, the model is traced again with some of the guesses reversed.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from mlc.base.errors import AllocationError, Error, FileError
from mlc.importers.onnx.graph import Graph, Step
from mlc.modules.module import Module

_MAX_ATTEMPTS = 64  # to get past one misfit. Each traces the model again, and n guesses have 2**n combinations

Misfits: TypeAlias = Mapping[str, int]
"""The values that do not fit, each with how badly."""


class Question(NamedTuple):
    """Something that a rule has to guess, identified so that another trace can reverse the answer."""

    step: Step | None  # the step of the main graph inside which it is asked
    identity: Hashable


class Guesses:
    """The answers for one trace of a main graph, and how far that trace has got."""

    def __init__(self, graph: Graph, reversed_: frozenset[Question] = frozenset()) -> None:
        self.graph = graph
        self.reversed = reversed_
        self.step: Step | None = None
        self.steps_begun = 0
        self._asked: dict[Question, None] = {}

    def begin(self, step: Step) -> None:
        """Note that this step of the main graph is traced next."""
        self.step = step
        self.steps_begun += 1

    def guess(self, identity: Hashable, usual: bool) -> bool:
        """The answer to a question, which is the usual one unless this trace reverses it."""
        question = Question(self.step, identity)
        self._asked[question] = None
        return usual != (question in self.reversed)

    def behind(self, values: Sequence[str]) -> list[Question]:
        """The questions that were asked on the way to these values of the main graph, the latest first."""
        needed = set(values)
        sources: set[Step] = set()
        for step in reversed(self.graph.steps):
            if needed.intersection(filter(None, step.proto.output)):
                sources.add(step)
                needed.update(step.needs)
        return [question for question in reversed(self._asked) if question.step in sources]


@dataclass(frozen=True)
class _Attempt:
    """One trace of the model: its guesses, and the module or the error that came of them."""

    guesses: Guesses
    result: Module | Error
    misfits: Misfits  # of the outputs, or else of the values that could not be traced

    @property
    def progress(self) -> tuple[bool, int]:
        """A key by which the better attempt is greater: a module that fits closer, or an error that comes later."""
        if isinstance(self.result, Error):
            return False, self.guesses.steps_begun
        return True, -sum(self.misfits.values())


def best_fit(graph: Graph, trace: Callable[[Guesses], Module], misfits: Callable[[Module], Misfits]) -> Module:
    """The module for the guesses that fit best. `misfits` gives a module's outputs that are not as declared.

    Such outputs are no error, since ONNX Runtime only warns of them.
    """

    def attempt(reversed_: frozenset[Question]) -> _Attempt:
        guesses = Guesses(graph, reversed_)
        try:
            module = trace(guesses)
        except (AllocationError, FileError):
            raise
        except Error as error:
            untraced = [] if guesses.step is None else [name for name in guesses.step.proto.output if name][:1]
            return _Attempt(guesses, error, dict.fromkeys(untraced, 1))
        return _Attempt(guesses, module, misfits(module))

    def improved(old: _Attempt) -> _Attempt | None:
        for misfit in old.misfits:
            for changes in itertools.islice(_combinations(old.guesses.behind([misfit])), _MAX_ATTEMPTS):
                new = attempt(old.guesses.reversed ^ changes)
                if new.progress > old.progress:
                    return new
        return None

    best = attempt(frozenset())
    while (better := improved(best)) is not None:
        best = better
    if isinstance(best.result, Error):
        raise best.result
    return best.result


def _combinations(suspects: Sequence[Question]) -> Iterator[frozenset[Question]]:
    """Every set of the suspects once, the likeliest first: the latest, the two latest, all, then by their number."""
    counts = range(1, len(suspects) + 1)
    likely = [suspects[:1], suspects[:2], suspects]
    others = itertools.chain.from_iterable(itertools.combinations(suspects, count) for count in counts)
    seen = {frozenset[Question]()}
    for combination in map(frozenset, itertools.chain(likely, others)):
        if combination not in seen:
            seen.add(combination)
            yield combination
