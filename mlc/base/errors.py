"""Every error that a user can cause."""

import linecache
from typing import NamedTuple

import numpy as np


class Place(NamedTuple):
    """A position in a Python or IR file, counted from 1, with 0 for unknown. A model's node is all in `file`."""

    file: str
    line: int
    column: int = 0

    def __str__(self) -> str:
        if not self.line:
            return self.file
        return f"{self.file}:{self.line}:{self.column}" if self.column else f"{self.file}:{self.line}"


class Error(Exception):
    """Base of every error that a user can cause: a cause, where it is known a place, and perhaps a way out."""

    def __init__(self, message: str, place: Place | None = None, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.place = place
        self.hint = hint

    def __str__(self) -> str:
        lines = [self.message]
        if self.place is not None:
            source = linecache.getline(self.place.file, self.place.line) if self.place.file.endswith(".py") else ""
            lines.append(f"  at {self.place}: {source.strip()}" if source else f"  at {self.place}")
        return "\n".join([*lines, self.hint] if self.hint else lines)


class ShapeError(Error, ValueError):
    """Sizes or ranks that do not fit together."""


class AxisError(ShapeError, IndexError):
    """An axis that the array does not have. Like NumPy's, it is both a ValueError and an IndexError."""


class DomainError(Error, ValueError):
    """An argument of the right type whose value is not allowed."""


class ArgumentError(Error, TypeError):
    """An argument that is missing, unexpected, or of the wrong type or dtype."""


class UnsupportedError(Error, TypeError):
    """Valid NumPy or Python that mlc does not compile."""


class BoundsError(Error, IndexError):
    """An index out of range."""


class RangeError(Error, OverflowError):
    """A Python number that overflows, or does not fit the dtype that it is combined with."""


class DivisionError(Error, ZeroDivisionError):
    """A Python number that is divided by zero."""


class AssertError(Error, AssertionError):
    """An `assert` that fails in a module."""


class LinAlgError(Error, np.linalg.LinAlgError):
    """A matrix that a factorisation cannot take, such as a singular one."""


class AllocationError(Error, MemoryError):
    """An array too large to address or to allocate."""


class IRError(Error, ValueError):
    """IR that is malformed or ill-typed, or that a pass cannot take."""


class FileError(Error, OSError):
    """A file that cannot be read or written."""


# The errors that compiled code can raise, by the keyword that `ctl.check` spells them with.
RUNTIME_ERRORS: dict[str, type[Error]] = {
    "shape": ShapeError,
    "bounds": BoundsError,
    "domain": DomainError,
    "range": RangeError,
    "memory": AllocationError,
    "division": DivisionError,
    "linalg": LinAlgError,
    "assertion": AssertError,
    "unsupported": UnsupportedError,
    "other": Error,
}


def out_of_memory(error: MemoryError, task: str) -> Error:
    """The user's error for a failed allocation, unless it is one already."""
    return error if isinstance(error, Error) else AllocationError(f"there is not enough memory to {task}")


def fill_message(template: str, values: "list[int] | list[str]") -> str:
    """Replace {0}, {1}, ... by the values. Unlike str.format, any other brace is plain text."""
    for position, value in enumerate(values):
        template = template.replace(f"{{{position}}}", str(value))
    return template
