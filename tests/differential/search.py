"""Numbered programs, and shrinking.

Hypothesis makes each program from random bytes that depend on the seed and its number alone. So any one can be made
again without the others, and runs can be split and resumed.
"""

import contextlib
import functools
import random
import time

from hypothesis import HealthCheck, Phase, Verbosity, given, settings
from hypothesis.database import InMemoryExampleDatabase

from tests.differential.programs import programs


class _Failed(Exception):
    pass


class _OutOfTime(BaseException):
    """Not an Exception, which Hypothesis would take for another failure."""


class Series:
    """The programs of one seed, for one target or for both that need no card."""

    def __init__(self, seed, target=None):
        self.seed, self.target, self._made = seed, target, []
        self._make = self._property(lambda program: self._made.append(program)).hypothesis.fuzz_one_input

    def _property(self, test, database=None):
        options = {"deadline": None, "suppress_health_check": list(HealthCheck), "verbosity": Verbosity.quiet}
        options |= {"database": database, "derandomize": False, "phases": [Phase.reuse, Phase.shrink]}
        return settings(**options)(given(programs(self.target))(test))

    def _bytes(self, number):
        return random.Random(f"{self.seed}:{number}").randbytes(8192)

    def __getitem__(self, number):
        self._make(self._bytes(number))
        return self._made.pop()

    def shrunk(self, number, fails, seconds):
        """From a program that `fails`, the simplest that still does which Hypothesis finds in that time."""
        deadline, failed = time.monotonic() + seconds, [self[number]]
        verdicts = {failed[0].source: True}

        def passes(program):
            if program.source not in verdicts:
                if time.monotonic() > deadline:
                    raise _OutOfTime
                verdicts[program.source] = fails(program)
            if verdicts[program.source]:
                failed.append(program)
                raise _Failed

        test = self._property(passes, InMemoryExampleDatabase())
        for start in (functools.partial(test.hypothesis.fuzz_one_input, self._bytes(number)), test):
            with contextlib.suppress(_Failed, _OutOfTime):
                start()
        return min(reversed(failed), key=lambda program: len(program.source))

    def report(self, workers, number, outcome, seconds):
        """A failure as a file that can be run, shrunk to a program that fails in the same way."""
        outcomes = {self[number].source: outcome}

        def fails(program):
            outcomes[program.source] = workers.run(program.source, program.configuration.threads)
            return outcomes[program.source].kind == outcome.kind

        source = self.shrunk(number, fails, seconds).source
        lines = [f"Program {number} of seed {self.seed}: {outcome.kind}", *outcomes[source].details.splitlines()]
        return "".join(f"# {line}\n" for line in lines) + source
