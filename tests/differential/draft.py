"""A program while it is written: its lines, the values in scope, and the choices that Hypothesis makes.

The first option of every choice is the simplest, which is the one that Hypothesis shrinks to.
"""

import dataclasses
import functools
import itertools
import math
from contextlib import contextmanager

import numpy as np
from hypothesis import strategies as st

from tests.differential.arrays import LAYOUTS, WHOLE_LIMIT
from tests.differential.values import CALLS, ONE, Dim, Value, most, static

DTYPES = {
    **{"int32": 5, "float32": 9, "float64": 4, "int64": 3, "bool": 2, "float16": 2, "uint8": 2},
    **dict.fromkeys(["int8", "int16", "uint16", "uint32", "uint64"], 1),
}
SMALL = [2, 1, 3, 3, 4, 4, 5, 6, 7, 8, 9]
MEDIUM = [12, 13, 15, 16, 17, 23, 24, 31, 32, 33, 37, 48, 63, 64, 65, 70]  # around the widths of vectors
LARGE = [97, 127, 128, 130, 200, 255, 256, 259, 300, 515]  # around the blocks of products
HUGE = [1025, 2311, 4096, 9001, 40_003, 170_001]  # for threads, chunked sums, and sorts that merge
SCALES = {
    "small": (SMALL,),
    "medium": (SMALL, MEDIUM, MEDIUM),
    "blocks": (MEDIUM, MEDIUM, LARGE),
    "large": (SMALL, MEDIUM, LARGE, LARGE, HUGE),
}

_integers = functools.cache(lambda count: st.integers(0, count - 1))


class Unfit(Exception):
    """A rule does not suit the values that it has drawn."""


def require(condition):
    if not condition:
        raise Unfit


def listed(items):
    """As a tuple in Python."""
    items = [str(item) for item in items]
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


@dataclasses.dataclass
class Input:
    value: Value
    spec: tuple
    arrays: str  # an expression


class Draft:
    def __init__(self, draw):
        self.draw, self.numbers = draw, itertools.count()
        self.inputs, self.lines, self.values, self.used = [], [], [], set()
        self.depth, self.repeats = 0, 1  # how deep this block is, and how often it may run
        self.captured = 0  # how many of the values are from outside this block
        self.scale, self.is_dynamic, self.seed = "small", False, 0
        self.capacity = 1000  # elements that one step may make, over all its repeats
        self.nesting = 1  # a factor on the weights of control flow
        self.fuel = 0  # steps that are left

    # Choices

    def below(self, count):
        return self.draw(_integers(count)) if count > 1 else 0

    def choice(self, options):
        require(options)
        return options[self.below(len(options))]

    def chance(self, percent):
        return self.below(100) >= 100 - percent

    def weighted(self, weights):
        return self.choice([option for option, weight in weights.items() for _ in range(weight)])

    def dtype(self, kinds="biuf"):
        return np.dtype(self.weighted({name: n for name, n in DTYPES.items() if np.dtype(name).kind in kinds}))

    @property
    def room(self):
        return max(self.capacity // self.repeats, 16)

    def dim(self, limit=math.inf, *, low=0):
        """A new size of at least `low`, and at most `limit` if that can be."""

        def size(sizes):
            if low == 0 and self.chance(3):
                return 0
            return self.choice(
                [n for n in sizes if low <= n <= limit] or [n for n in SMALL if low <= n <= limit] or [low or 1]
            )

        first = size(self.choice(SCALES[self.scale]))
        if self.is_dynamic and self.chance(45):
            return Dim((first, *(size(self.choice(SCALES[self.scale])) for _ in range(CALLS - 1))))
        return static(first)

    def shape(self, rank, *, low=0):
        """It often shares sizes with the inputs, so that it fits them."""
        dims = []
        for _ in range(rank):
            limit = self.room // most(dims)
            known = [dim for x in self.inputs for dim in x.value.shape if low <= dim.low and dim.high <= limit]
            dims.append(self.choice(known) if known and self.chance(40) else self.dim(limit, low=low))
        return tuple(dims[::-1] if self.chance(50) else dims)

    # Values

    def name(self, prefix="v"):
        return f"{prefix}{next(self.numbers)}"

    def write(self, line):
        self.lines.append("    " * (self.depth + 1) + line)

    def declare(self, like, **changes):
        """A new name for a value of that type."""
        value = dataclasses.replace(like, name=self.name(), **changes)
        self.values.append(value)
        return value

    def let(self, expression, like, **changes):
        """Gives the expression a name. Its type is that of `like`, with these changes."""
        require(most(changes.get("shape", like.shape)) <= max(2 * self.room, most(like.shape)))
        value = self.declare(like, **{"below": None, **changes})
        self.write(f"{value} = {expression}")
        return value

    def visible(self, suits=lambda _: True):
        """The most recent first."""
        values = [*reversed(self.values), *(x.value for x in reversed(self.inputs))]
        return [value for value in values if most(value.shape) <= 2 * self.room and suits(value)]

    def find(self, suits):
        """Mostly the most recent that suits, so that chains form. None if none does."""
        if not (values := self.visible(suits)):
            return None
        if self.chance(30):
            return self.choice(values)
        if values[0].rank or self.depth or not self.chance(70):
            return values[0]
        return next((value for value in values if value.rank), values[0])  # or chains would mostly end in scalars

    def pick(self, suits=lambda _: True, *, kinds="biuf", rank=None):
        """A value that suits, which is a new input if none does."""
        if value := self.find(lambda v: v.dtype.kind in kinds and rank in (None, v.rank) and suits(v)):
            return value
        rank = self.weighted({1: 3, 2: 5, 3: 2, 4: 1}) if rank is None else rank
        value = Value("", self.dtype(kinds), self.shape(rank))
        require(suits(value))
        return self.input(value.dtype, value.shape)

    def size(self, dim):
        """An expression."""
        if dim.is_static:
            return str(dim.low)
        holders = [v for v in (*(x.value for x in self.inputs), *self.values) if dim in v.shape]
        holder = holders[0] if holders else self.input("bool", (dim,))
        return f"{holder}.shape[{holder.shape.index(dim)}]"

    def sizes(self, shape):
        return listed(map(self.size, shape))

    def _kind(self, dtype):
        return self.weighted({"whole": 4, "ordinary": 3, "awkward": 4} if np.dtype(dtype).kind != "b" else {"whole": 1})

    def input(self, dtype, shape, kind=None, *, anonymous=False):
        require(not any(dim.unknown for dim in shape))
        kind, name = kind or self._kind(dtype), f"x{len(self.inputs)}"
        value = Value(name, dtype, shape, limit=WHOLE_LIMIT if kind == "whole" else math.inf)
        anonymous = anonymous or (self.is_dynamic and self.chance(20))
        spec = [
            dim.low if dim.is_static else None if anonymous else "_".join(map(str, ["n", *dim.sizes])) for dim in shape
        ]
        shapes = [tuple(dim.sizes[call] for dim in shape) for call in range(CALLS)]
        layout = f", {self.choice(list(LAYOUTS))!r}" if self.chance(15) else ""
        arrays = f"inputs({value.dtype.name!r}, {shapes}, {kind!r}, {self.seed + len(self.inputs)}{layout})"
        twins = [x for x in self.inputs if dataclasses.replace(x.value, name=name) == value and kind in x.arrays]
        self.inputs.append(Input(value, tuple(spec), twins[-1].value.name if twins and self.chance(40) else arrays))
        return value

    def constant(self, dtype, shape, kind=None):
        kind = kind or ("same" if self.chance(15) else self._kind(dtype))
        like = Value("", dtype, shape, limit=WHOLE_LIMIT if kind in ("whole", "same") else math.inf)
        sizes, seed = tuple(dim.low for dim in shape), self.seed + len(self.lines) + 50
        return self.let(f"xp.asarray(data({like.dtype.name!r}, {sizes}, {kind!r}, {seed}))", like)

    def fresh(self, dtype, shape, kind=None, *, constant=30):
        """A new input or constant, or where a size depends on data, whole numbers that are computed."""
        if any(dim.unknown for dim in shape):
            count = " * ".join(map(self.size, shape))
            numbers = f"xp.reshape(xp.arange({count}) * 7 % {self.choice([5, 2, 3])}, {self.sizes(shape)})"
            return self.let(f"xp.astype({numbers}, {np.dtype(dtype).name!r})", Value("", dtype, shape, limit=4))
        if all(dim.is_static for dim in shape) and self.chance(constant):
            return self.constant(dtype, shape, kind)
        return self.input(dtype, shape, kind)

    def smaller(self, shape):
        """Mostly the shape itself, else one that broadcasts to it."""
        if not self.chance(45):
            return shape
        return tuple(ONE if self.chance(30) else dim for dim in shape[self.below(len(shape) + 1) :])

    # Blocks

    @contextmanager
    def function(self, parameters, repeats=1):
        """Gives the function's name. What is declared inside is not visible afterwards."""
        name, outer = self.name("f"), (list(self.values), self.depth, self.repeats, self.captured)
        self.write(f"def {name}({parameters}):")
        self.depth, self.repeats, self.captured = self.depth + 1, self.repeats * max(repeats, 1), len(self.values)
        try:
            yield name
        finally:
            self.values, self.depth, self.repeats, self.captured = outer

    @contextmanager
    def changed(self, **settings):
        before = {name: getattr(self, name) for name in settings}
        vars(self).update(settings)
        try:
            yield
        finally:
            vars(self).update(before)

    def unpack(self, source, likes):
        """Names for the items of a tuple."""
        values = [self.declare(like) for like in likes]
        self.write(f"{listed(values)} = {source}")
        return values

    def attempt(self, rule):
        """One step, which Hypothesis can delete as a whole. A rule that is unfit leaves nothing behind."""
        lines, values, inputs = len(self.lines), len(self.values), len(self.inputs)
        try:
            return rule(self)
        except Unfit:
            del self.lines[lines:], self.values[values:], self.inputs[inputs:]
            return None
