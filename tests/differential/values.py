"""What the generator knows of a value. That is enough to keep every program valid, whatever its data."""

import dataclasses
import enum
import itertools
import math

import numpy as np

from tests.differential.bounds import whole_limit

CALLS = 3  # of each compiled program, with other data and other dynamic sizes
_unknowns = itertools.count(1)


@dataclasses.dataclass(frozen=True)
class Dim:
    """A size. Equal ones are the same at run time."""

    sizes: tuple[int, ...]  # in each call; or its least and greatest, if it depends on data
    is_static: bool = False
    unknown: int = 0  # tells apart those that depend on data

    @property
    def low(self):
        return min(self.sizes)

    @property
    def high(self):
        return max(self.sizes)


def static(size):
    return Dim((size,) * CALLS, is_static=True)


def unknown(low, high):
    return Dim((low, high), unknown=next(_unknowns))


def derived(function, *dims):
    """The function must not decrease."""
    if any(dim.unknown for dim in dims):
        return unknown(function(*(dim.low for dim in dims)), function(*(dim.high for dim in dims)))
    sizes = tuple(function(*(dim.sizes[call] for dim in dims)) for call in range(CALLS))
    return Dim(sizes, all(dim.is_static for dim in dims))


def product(dims):
    return dims[0] if len(dims) == 1 else derived(lambda *sizes: math.prod(sizes), *dims)


ONE = static(1)


def most(shape):
    """A bound on the number of elements, and on the sizes of an empty array."""
    return math.prod(max(dim.high, 1) for dim in shape)


def broadcast(*shapes):
    """None if they do not fit together."""
    columns = [set(column) - {ONE} for column in itertools.zip_longest(*map(reversed, shapes), fillvalue=ONE)]
    return None if any(len(c) > 1 for c in columns) else tuple(c.pop() if c else ONE for c in reversed(columns))


def spliced(shape, axis, *dims):
    return (*shape[:axis], *dims, *shape[axis + 1 :])


class Grade(enum.IntEnum):
    """How much of a float the contract fixes."""

    EXACT = 0
    EITHER_ZERO = 1  # all but the sign of a zero
    INEXACT = 2


@dataclasses.dataclass(frozen=True)
class Value:
    name: str
    dtype: np.dtype
    shape: tuple[Dim, ...]
    grade: Grade = Grade.EXACT
    limit: float = math.inf  # if finite, the elements are whole numbers of at most this magnitude
    below: Dim | None = None  # the elements are positions in an axis of this size

    def __post_init__(self):
        dtype, grade, limit = np.dtype(self.dtype), self.grade, self.limit
        if dtype.kind != "f":
            grade, limit = Grade.EXACT, 1 if dtype.kind == "b" else 256**dtype.itemsize
        elif grade == Grade.INEXACT or not limit <= whole_limit(dtype):
            limit = math.inf
        self.__dict__.update(dtype=dtype, shape=tuple(self.shape), grade=grade, limit=limit)

    def __str__(self):
        return self.name

    @property
    def rank(self):
        return len(self.shape)

    @property
    def is_float(self):
        return self.dtype.kind == "f"

    @property
    def is_exact(self):
        """It may decide something."""
        return self.grade < Grade.INEXACT

    @property
    def is_filled(self):
        return all(dim.low for dim in self.shape)
