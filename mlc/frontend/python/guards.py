"""What a compiled function assumes of the world. Each call checks it again, and so sees the world as it is then."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

from mlc.base.spec import Spec
from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.python.values import Same


class Step(IntEnum):
    """How a value is found, given its parent."""

    ARGUMENT = 0  # by position, with no parent
    OBJECT = 1  # the key itself, such as a module's globals
    ATTRIBUTE = 2
    KEY = 3  # of a dict, without asking a subclass for a default
    ITEM = 4  # of a list or a tuple
    KEYS = 5  # of a dict, as a tuple
    CALL = 6  # what the key, a function, makes of it


class Source(NamedTuple):
    """The way to a value from a call's arguments or from a fixed object."""

    step: Step
    parent: Source | None
    key: Same

    @staticmethod
    def argument(position: int) -> Source:
        return Source(Step.ARGUMENT, None, Same(position))

    @staticmethod
    def of(fixed: Any) -> Source:
        return Source(Step.OBJECT, None, Same(fixed))

    def then(self, step: Step, key: Any = None) -> Source:
        return Source(step, self, Same(key))

    def attribute(self, name: str) -> Source:
        return self.then(Step.ATTRIBUTE, name)

    @property
    def path(self) -> list[Source]:
        """The sources on the way, from the first to this one."""
        return [self] if self.parent is None else [*self.parent.path, self]

    @property
    def is_passed(self) -> bool:
        """Whether it is an argument, or lies in one that is a tuple, a list or a dict."""
        root, *steps = self.path
        return root.step == Step.ARGUMENT and all(source.step != Step.ATTRIBUTE for source in steps)


class Test(IntEnum):
    """What must hold of a value and the expected one."""

    IS = 0
    EQUALS = 1  # with the same type, and for a float the same bits
    HAS_TYPE = 2
    HAS_LENGTH = 3
    IS_ABSENT = 4
    IS_SAME_AS = 5  # the value of another source
    IS_NOT_SAME_AS = 6
    IS_ALIAS_OF = 7  # an array with the same elements in the same memory as that of another source
    SATISFIES = 8  # a predicate in Python


class Guard(NamedTuple):
    """A test that the value at a source must pass for a compilation to serve a call."""

    source: Source
    test: Test
    expected: Any = None


class Input(NamedTuple):
    """A value that the compiled program takes."""

    name: str  # as the user would spell it
    source: Source
    kind: type[Any]  # ndarray for any array, list for a list of numbers, or a scalar's type
    spec: Spec
    example: Any  # its value in the call that is traced
    array: TracedArray | None = None
    is_declared: bool = False  # by the user's spec, so that another type is an error and no reason to compile again
