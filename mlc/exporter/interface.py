"""The C names and types of an exported model, on which its header and its code agree."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from mlc.base.abi import WORD, dynamic_axes
from mlc.base.dtypes import is_complex, part_dtype
from mlc.base.spec import Port

# The keywords of C and C++, the types that the header uses, and the macros that compilers and their headers define.
_RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else
    enum explicit export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return short signed
    sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq
    complex errno imaginary linux noreturn stderr stdin stdout unix BUFSIZ EOF I INFINITY NAN NULL
"""
_IS_RESERVED = re.compile("|".join([*_RESERVED.split(), r"\w+_t", r"[A-Z0-9_]+_(MIN|MAX|WIDTH)"])).fullmatch


class Status(IntEnum):
    """What a run of an exported model returns.

    The numbers cannot change, because released programs hold them. Those from SHAPE to MEMORY are named after the kinds
    of `ctl.check`.
    """

    OK = 0
    ARGUMENT = 1
    SHAPE = 2
    BOUNDS = 3
    DOMAIN = 4
    RANGE = 5
    MEMORY = 6
    STOPPED = 7
    CPU = 8

    @staticmethod
    def of_check(kind: str) -> "Status":
        """The status for a failed check of this kind.

        The kinds that only Python tells apart, such as a division by zero or a failed assertion, are DOMAIN.
        """
        return Status.__members__.get(kind.upper(), Status.DOMAIN)


@dataclass(frozen=True)
class Field:
    """A member of a C struct."""

    name: str
    offset: int  # in bytes


@dataclass(frozen=True)
class Input:
    """The members of the struct of inputs that describe one input."""

    port: Port
    data: Field  # a pointer, or at rank 0 the value
    sizes: Mapping[int, Field]  # by dynamic axis


@dataclass(frozen=True)
class Result:
    """The members of the struct of results that describe one result. A scalar has no `shape`."""

    port: Port
    data: Field  # a pointer, or at rank 0 the value
    shape: Field | None
    labels: Sequence[str]


def identifier(name: str, kind: str) -> str:
    """The name as C can spell it. One that would not begin with a letter gets its kind in front."""
    spelt = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    return spelt if spelt[:1].isalpha() else f"{kind}_{spelt}".rstrip("_")


class _Struct:
    """Lays fields out as C does, under names that are all different."""

    def __init__(self, names: Iterable[str]) -> None:
        self._end = 0
        self._taken = set[str]()
        self._own = set(names)  # a port whose name needs no change keeps it

    def add(self, name: str, kind: str, size: int, count: int = 1) -> Field:
        """Append a field of `count` items of `size` bytes. A name that is reserved or taken gets a suffix."""
        spelt = identifier(name, kind)
        is_own = kind != "size"
        first = unique = spelt + ("_" if _IS_RESERVED(spelt) else "")
        number = 1
        while unique in self._taken or (unique in self._own and not (is_own and unique == name)):
            number += 1
            unique = f"{first.rstrip('_')}_{number}"
        self._taken.add(unique)
        offset = self._end + -self._end % size
        self._end = offset + size * count
        return Field(unique, offset)

    def add_data(self, port: Port, kind: str) -> Field:
        """Append the field for a port's elements: a pointer, or at rank 0 the value itself."""
        if port.shape:
            return self.add(port.name, kind, WORD)
        return self.add(port.name, kind, part_dtype(port.dtype).itemsize, 2 if is_complex(port.dtype) else 1)


@dataclass(frozen=True)
class Interface:
    """The prefix of a model's C names, and the layout of its structs of inputs and of results."""

    prefix: str
    inputs: Sequence[Input]
    sizes: Sequence[Field]  # which follow the inputs in their struct
    results: Sequence[Result]

    @staticmethod
    def of(
        stem: str, inputs: Sequence[Port], outputs: Sequence[Port], labels: Mapping[str, Sequence[str]]
    ) -> "Interface":
        """Lay out the structs for these ports. Dynamic axes of the inputs that have one name share one field."""
        given = _Struct(port.name for port in inputs)
        sizes = dict[object, Field]()
        described = list[Input]()
        for port, data in [(port, given.add_data(port, "input")) for port in inputs]:
            own: dict[int, Field] = {}
            for axis in dynamic_axes(port):
                key = port.shape[axis] or (port.name, axis)
                if key not in sizes:
                    sizes[key] = given.add(key if isinstance(key, str) else f"{data.name}_size{axis}", "size", WORD)
                own[axis] = sizes[key]
            described.append(Input(port, data, own))
        returned = _Struct(port.name for port in outputs)
        results = list[Result]()
        for port in outputs:
            data = returned.add_data(port, "result")
            shape = returned.add(f"{data.name}_shape", "size", WORD, len(port.shape)) if port.shape else None
            results.append(Result(port, data, shape, labels.get(port.name, ())))
        return Interface(identifier(stem, "model"), described, list(sizes.values()), results)
