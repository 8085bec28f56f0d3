"""The types of a program's inputs and results."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from mlc.base.algebra import MAX_SIZE
from mlc.base.dtypes import DType, as_dtype
from mlc.base.errors import AllocationError, ArgumentError, ShapeError
from mlc.base.limits import MAX_RANK

Size: TypeAlias = int | str | None
"""Static, dynamic with a name (equal names mean equal sizes), or dynamic without one."""


@dataclass(frozen=True, init=False)
class Spec:
    """The type of an input or a result. A size is an int, a name, or None."""

    shape: tuple[Size, ...]
    dtype: DType

    def __init__(self, shape: Size | Iterable[Size], dtype: Any) -> None:
        sizes = tuple(shape) if isinstance(shape, Iterable) and not isinstance(shape, str) else (shape,)
        if len(sizes) > MAX_RANK:
            raise ShapeError(f"a shape has at most {MAX_RANK} axes, not {len(sizes)}")
        object.__setattr__(self, "shape", tuple(map(_as_size, sizes)))
        object.__setattr__(self, "dtype", as_dtype(dtype))

    def __repr__(self) -> str:
        return f"Spec({self.shape}, {self.dtype.name!r})"


class Port(NamedTuple):
    """A named input or result of a module."""

    name: str
    shape: tuple[Size, ...]
    dtype: DType


def _as_size(size: Any) -> Size:
    if size is None or (isinstance(size, str) and size):
        return size
    if isinstance(size, bool | str) or not hasattr(size, "__index__"):
        raise ArgumentError(f"a size is an int, a name or None, not {size!r}")
    number = operator.index(size)
    if number < 0:
        raise ShapeError(f"a size cannot be negative: {number}", hint="Use a name or None for a dynamic size.")
    if number > MAX_SIZE:
        raise AllocationError(f"size {number} is too large: the limit is {MAX_SIZE}")
    return number


def in_order(ports: Sequence[Port], positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
    """A value for each input, from those that a call gives by position and by name."""
    names = [port.name for port in ports]
    known = f"The inputs are {', '.join(names)}." if names else "The program has no inputs."
    if len(positional) > len(ports):
        raise ArgumentError(f"expected {len(ports)} inputs, got {len(positional)}", hint=known)
    given = dict(zip(names, positional, strict=False))
    for name, value in named.items():
        if name in given or name not in names:
            raise ArgumentError(
                f"input {name!r} is given twice" if name in given else f"there is no input {name!r}", hint=known
            )
        given[name] = value
    if missing := [repr(name) for name in names if name not in given]:
        raise ArgumentError(f"missing input {', '.join(missing)}", hint=known)
    return [given[name] for name in names]
