"""A compilation's guards as instructions for the native checker."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlc.frontend.python.guards import Guard, Source, Step, Test
from mlc.runtime.guards import Instruction, Opcode, guarded

_FETCHES = {
    Step.ATTRIBUTE: Opcode.ATTRIBUTE,
    Step.KEY: Opcode.KEY,
    Step.ITEM: Opcode.ITEM,
    Step.KEYS: Opcode.KEYS,
    Step.CALL: Opcode.CALL,
}
_TESTS = {
    Test.IS: Opcode.IS,
    Test.EQUALS: Opcode.EQUALS,
    Test.HAS_TYPE: Opcode.HAS_TYPE,
    Test.SATISFIES: Opcode.SATISFIES,
}


def is_alias(a: Any, b: Any) -> bool:
    """Whether two arrays have the same elements in the same memory."""
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return a is b
    return a is b or a.__array_interface__ == b.__array_interface__


class Checker:
    """Builds a native function that checks a call's guards and, if all hold, fetches the wanted values."""

    def __init__(self, argument_count: int, guards: Sequence[Guard], wanted: Sequence[Source]) -> None:
        self._count = argument_count
        self._instructions: list[Instruction] = []
        self._registers: dict[Source, int] = {}
        for guard in dict.fromkeys(map(_Distinct, guards)):
            self._add(guard.guard)
        self._wanted = [self._register(source) for source in wanted]
        self._instructions += [
            Instruction(Opcode.IS_PRESENT, register) for register in self._wanted if register >= argument_count
        ]

    @property
    def passes_arguments_on(self) -> bool:
        """Whether there is nothing to check, and what is wanted is the arguments as they are."""
        return not self._instructions and self._wanted == list(range(self._count))

    def _register(self, source: Source) -> int:
        """The register that holds the value at a source. The first request adds the instructions that fetch it."""
        if source.step == Step.ARGUMENT:
            return source.key.value
        if source not in self._registers:
            if source.parent is None:
                instruction = Instruction(Opcode.OBJECT, 0, operand=source.key.value)
            else:
                parent = self._register(source.parent)
                instruction = Instruction(_FETCHES[source.step], parent, operand=source.key.value)
            self._registers[source] = self._count + len(self._registers)
            self._instructions.append(instruction._replace(other=self._registers[source]))
        return self._registers[source]

    def _add(self, guard: Guard) -> None:
        """Add the instructions that test a guard."""
        source, test, expected = guard
        if source.step == Step.OBJECT and test in (Test.IS, Test.HAS_TYPE):
            return  # A fixed object cannot become another.
        register = self._register(source)
        if test in _TESTS:
            instruction = Instruction(_TESTS[test], register, operand=expected)
        elif test == Test.HAS_LENGTH:
            instruction = Instruction(Opcode.HAS_LENGTH, register, expected)
        elif test == Test.IS_ABSENT:
            instruction = Instruction(Opcode.IS_ABSENT, register)
        elif test == Test.IS_ALIAS_OF:
            instruction = Instruction(Opcode.ARE_RELATED, register, self._register(expected), is_alias)
        else:
            opcode = Opcode.IS_SAME if test == Test.IS_SAME_AS else Opcode.IS_NOT_SAME
            instruction = Instruction(opcode, register, self._register(expected))
        self._instructions.append(instruction)

    def function(
        self,
        target: Callable[..., Any],
        otherwise: Callable[..., Any],
        written: Sequence[int] = (),
        arrays: Sequence[int] = (),
    ) -> Callable[..., Any]:
        """A native function that calls `target` with the wanted values, or else `otherwise` with its own arguments.

        The values at the positions in `written` must be writable, and must not overlap others among `arrays`.
        """
        checks = [Instruction(Opcode.IS_WRITABLE, self._wanted[position]) for position in written]
        pairs = {(min(a, b), max(a, b)) for a in written for b in arrays if a != b}
        checks += [Instruction(Opcode.ARE_APART, self._wanted[a], self._wanted[b]) for a, b in sorted(pairs)]
        instructions = [*self._instructions, *checks]
        return guarded(self._count, self._count + len(self._registers), instructions, self._wanted, target, otherwise)


class _Distinct:
    """A guard as a key, so that one which was asked for in each attempt at a loop is checked once."""

    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        expected = guard.expected if isinstance(guard.expected, Source) else id(guard.expected)
        self._key = guard.source, guard.test, expected

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Distinct) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)
