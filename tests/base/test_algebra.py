"""The algebra against plain integers: random formulas are built both ways, and compared at random points."""

import functools
import itertools
import math
import operator
import random

import numpy as np
import pytest

from mlc.base import algebra
from mlc.base.algebra import Call, Var, expr

SEEDS = range(8)


class Undefined(Exception):
    """The algebra promises nothing here."""


def checked(divide):
    def function(a, b):
        if b < 1:
            raise Undefined
        return divide(a, b)

    return function


def broadcast(*sizes):
    if len(others := set(sizes) - {1}) > 1:
        raise Undefined
    return max(others, default=1)


PLAIN = {
    "floordiv": checked(operator.floordiv),
    "mod": checked(operator.mod),
    "min": min,
    "max": max,
    "lt": lambda a, b: int(a < b),
    "broadcast": broadcast,
}
ARITHMETIC = [(function, function) for function in (operator.add, operator.sub, operator.mul)]
OPERATIONS = [*ARITHMETIC * 2, *((algebra.FUNCTIONS[name], plain) for name, plain in PLAIN.items())]


def evaluate(e, point):
    """The value of an expression as it stands, with no help from the algebra."""

    def value(atom):
        return PLAIN[atom.name](*(evaluate(a, point) for a in atom.args)) if isinstance(atom, Call) else point[atom]

    return sum(coefficient * math.prod(map(value, monomial)) for monomial, coefficient in e.terms.items())


class World:
    """Sizes, a signed value, and loop counters whose ranges depend on them."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        n, m, x = self.free = Var("n", 0, 9), Var("m", 1, 6), Var("x", -7, 7)
        i = Var.counter("i", expr(0), n.expr)
        self.counters = i, Var.counter("j", expr(0), m.expr), Var.counter("k", x.expr, i.expr + m.expr)
        self.points = list(itertools.islice(filter(None, iter(self.point, 0)), 40))

    def point(self):
        point = {var: self.pick(*var.bounds) for var in self.free}
        for var in self.counters:
            low, high = (evaluate(end, point) for end in var.between)
            if low > high:
                return None
            point[var] = self.pick(low, high)
        return point

    def pick(self, low, high):
        return self.rng.choice([low, high, self.rng.randint(low, high)])

    def formula(self, depth):
        """An expression, and the function of a point that it should equal."""
        if depth == 0 or self.rng.random() < 0.15:
            if self.rng.random() < 0.35:
                number = self.rng.choice([-3, -1, 0, 1, 1, 2, 2, 3, 4, 6, 8])
                return expr(number), lambda point: number
            var = self.rng.choice([*self.free, *self.counters])
            return var.expr, lambda point: point[var]
        symbolic, plain = self.rng.choice(OPERATIONS)
        (a, f), (b, g) = self.formula(depth - 1), self.formula(self.rng.randrange(depth))
        return symbolic(a, b), lambda point: plain(f(point), g(point))

    def values(self, *functions):
        """Each point at which all the functions are defined, with their values."""
        for point in self.points:
            try:
                yield point, *(function(point) for function in functions)
            except Undefined:
                continue


@pytest.mark.parametrize("seed", SEEDS)
def test_simplification_keeps_the_value_within_its_bounds(seed):
    world, compared = World(seed), 0
    for _ in range(250):
        e, function = world.formula(4)
        for point, expected in world.values(function):
            assert evaluate(e, point) == expected, (e, point)
            assert e.bounds[0] <= expected <= e.bounds[1], (e, point)
            compared += 1
    assert compared > 3000


@pytest.mark.parametrize("seed", SEEDS)
def test_straightening_keeps_the_value(seed):
    world, changed = World(seed), 0
    for _ in range(200):
        (a, f), (b, g), (c, h) = world.formula(1), world.formula(1), world.formula(0)
        for other, function in ((b, g), (c, h)):
            e = algebra.maximum(a - b, 0) + algebra.minimum(a, other)
            changed += (straight := algebra.straightened(e)) != e
            for point, x, y, z in world.values(f, g, function):
                assert evaluate(straight, point) == max(x - y, 0) + min(x, z), (e, point)
    assert changed > 0


@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_proved_is_true(seed):
    world, beyond_intervals = World(seed), 0
    for _ in range(800):
        (a, f), (b, g) = world.formula(2), world.formula(2)
        if algebra.proves_le(a, b):
            assert all(left <= right for _, left, right in world.values(f, g)), (a, b)
            beyond_intervals += (b - a).bounds[0] < 0
    assert beyond_intervals > 0


@pytest.mark.parametrize("seed", SEEDS)
def test_substituting_numbers_evaluates(seed):
    world = World(seed)
    for _ in range(100):
        e, function = world.formula(3)
        for point, expected in itertools.islice(world.values(function), 5):
            assert e.substitute({var: expr(value) for var, value in point.items()}.get) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_a_stride_is_the_difference_of_neighbours(seed):
    world, compared = World(seed), 0
    x = world.free[2]
    for _ in range(200):
        e, function = world.formula(3)
        if (stride := e.stride(x)) is not None:
            for point, here in world.values(function):
                assert evaluate(e, {**point, x: point[x] + 1}) - here == evaluate(stride, point)
                compared += stride != 0
    assert compared > 0


@pytest.mark.parametrize("seed", SEEDS)
def test_linearize_and_delinearize_match_numpy(seed):
    rng = random.Random(seed)
    sizes = [Var(name, 0, 5) for name in "abc"]
    for _ in range(40):
        shape = [rng.choice([*(var.expr for var in sizes), *map(expr, (1, 2, 3))]) for _ in range(rng.randint(1, 4))]
        other = rng.sample(shape, len(shape))
        offset = Var.counter("offset", expr(0), algebra.product(shape))
        index = algebra.delinearize(offset.expr, shape)
        assert algebra.linearize(index, shape) == offset.expr
        counters = [Var.counter(axis, expr(0), size) for axis, size in enumerate(shape)]
        flat = algebra.linearize([counter.expr for counter in counters], shape)
        reshaped, reversed_offset = algebra.delinearize(flat, other), algebra.linearize(index[::-1], shape[::-1])
        for _ in range(10):
            point = {var: rng.randint(1, 5) for var in sizes}
            at = functools.partial(evaluate, point=point)
            concrete = [*map(at, shape)]
            point[offset] = rng.randrange(math.prod(concrete))
            expected = np.unravel_index(point[offset], concrete)
            point.update(zip(counters, map(int, expected), strict=True))
            assert tuple(map(at, index)) == expected
            assert at(flat) == point[offset]
            assert tuple(map(at, reshaped)) == np.unravel_index(point[offset], [*map(at, other)])
            assert at(reversed_offset) == np.ravel_multi_index(expected[::-1], concrete[::-1])


def test_what_lowering_relies_on():
    n, m = Var("n", 0, algebra.MAX_SIZE).expr, Var("m", 0, algebra.MAX_SIZE).expr
    i, j = Var.counter("i", expr(0), m).expr, Var.counter("j", expr(0), n).expr
    assert ((i * n + j) // n, (i * n + j) % n) == (i, j)
    assert (n + 1) * (n - 1) == n * n - 1 and hash(n + m) == hash(m + n)
    assert (n // 2) // 3 == n // 6
    assert algebra.minimum(j, n) == j and algebra.maximum(n, 0) == n and algebra.less(j, n) == 1
    assert algebra.proves_le(i * n + j, m * n - 1)
    assert not algebra.proves_le(i * n + j, m * n - 2)
    assert algebra.broadcast(n, 1, n) == n and algebra.broadcast(n, 3) == 3
