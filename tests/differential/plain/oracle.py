"""Python's own run of a call, and the record of what any call did. Nothing here uses mlc."""

import contextlib
import copy
import dataclasses
import io
import sys
import types

import numpy as np

MAX_LINES = 300_000  # that one call runs; shrinking can make a loop endless


class Endless(BaseException):
    """The call has run too many lines."""


def captured(module):
    """The globals that hold a program's captured state."""
    return {name: value for name, value in vars(module).items() if name.isupper()}


def visible(module, arguments):
    """Everything that a call could change, by name. An argument that is a view stands for all of its base."""
    found = {}
    for position, value in enumerate(arguments):
        if isinstance(value, np.ndarray):
            found[f"argument {position}"] = value if value.base is None else value.base
    for name, value in captured(module).items():
        if isinstance(value, types.SimpleNamespace):
            found |= {f"{name}.{key}": member for key, member in vars(value).items()}
        elif isinstance(value, dict):
            found |= {f"{name}[{key!r}]": member for key, member in value.items()}
        else:
            found[name] = value
    return found


@dataclasses.dataclass
class Record:
    """What a call did."""

    before: dict
    after: dict
    result: object
    error: Exception | None
    printed: str


def record(function, module, arguments):
    before = copy.deepcopy(visible(module, arguments))
    result = error = None
    with contextlib.redirect_stdout(io.StringIO()) as output, np.errstate(all="ignore"):
        try:
            result = function(*arguments)
        except Exception as raised:
            error = raised
    return Record(before, visible(module, arguments), result, error, output.getvalue())


class Watcher:
    """Runs a program line by line, to learn what the contract allows a call that ends in an error."""

    def __init__(self, module, arguments):
        self.module = module
        self.arguments = arguments
        self.history = {}  # for each visible name, the different values that it has had
        self.has_left_64_bits = False
        self._lines = 0

    def __call__(self, *arguments):
        outer = sys.gettrace()
        sys.settrace(self._step)
        try:
            return self.module.program(*arguments)
        finally:
            sys.settrace(outer)

    def _step(self, frame, event, argument):
        if frame.f_globals is not vars(self.module):
            return None
        self._lines += 1
        if self._lines > MAX_LINES:
            raise Endless
        integers = [value for value in frame.f_locals.values() if type(value) is int]
        self.has_left_64_bits |= any(not -(2**63) <= value < 2**63 for value in integers)
        for name, value in visible(self.module, self.arguments).items():
            seen = self.history.setdefault(name, {})
            key = (
                value.tobytes() if isinstance(value, np.ndarray) else len(value) if type(value) is list else repr(value)
            )
            if key not in seen:
                seen[key] = copy.copy(value)
        return self._step
