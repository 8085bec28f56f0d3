"""Python's protocols for objects and calls: special methods, copies, dataclasses and keywords."""

import copy
import dataclasses

import numpy as np
import pytest

import mlc
from tests.frontend.plain.oracle import agrees

X = np.array([1.0, 2, 3])


@dataclasses.dataclass
class Doubling:
    value: float

    def __setattr__(self, name, value):
        object.__setattr__(self, name, value * 2)


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: float


@agrees((X,))
def test_a_dataclass_sets_its_fields_as_its_class_does(x):
    return Doubling(x[0]).value, Frozen(x[1]).value


CELL = "@dataclasses.dataclass\nclass Shifted:\n    v: float\n    def __init__(self, v): self.v = v + 1"
exec(compile(CELL, "<cell>", "exec"))


@agrees((X,))
def test_a_dataclass_with_its_own_init_and_no_source(x):
    return Shifted(x[0]).v  # noqa: F821


class Base:
    def __add__(self, other):
        return 1

    def __radd__(self, other):
        return 2

    def __lt__(self, other):
        return 3

    def __gt__(self, other):
        return 4


class Inheriting(Base):
    pass


class Overriding(Base):
    def __radd__(self, other):
        return 5


@agrees((X,))
def test_a_subclass_on_the_right_may_go_first(x):
    return x * (Base() + Overriding()), x * (Base() + Inheriting()), x * (Base() < Inheriting()), x * (Base() < Base())


class Counting:
    def __init__(self, value):
        self.value = value

    def __copy__(self):
        return Counting(self.value + 1)

    def __deepcopy__(self, memo):
        return Counting(copy.deepcopy(self.value, memo) + 2)


@agrees((X,))
def test_a_class_makes_its_own_copies(x):
    return copy.copy(Counting(x)).value, copy.deepcopy([Counting(x)])[0].value


@agrees((X,))
def test_a_deep_copy_keeps_what_is_shared(x):
    first, second, view = copy.deepcopy([x, x, x[:2]])
    first[0] = 9
    return second, view


def test_a_copy_through_the_pickling_methods_is_refused():
    class Forgetting:
        def __getstate__(self):
            return {}

    def f(x):
        holder = Forgetting()
        holder.x = x
        return hasattr(copy.copy(holder), "x")

    with pytest.raises(mlc.UnsupportedError, match="defines __getstate__"):
        mlc.jit(f)(X)


def identity(a=0):
    return a


@agrees((X,))
def test_a_keyword_given_twice(x):
    return identity(a=x[0], **{"a": x[1]})


@agrees((X,))
def test_a_default_for_several_arguments_of_max(x):
    return max(x[0], x[1], default=0)


@agrees((X,))
def test_iter_with_a_sentinel(x):
    return sum(iter([0, 2, 1].pop, 0)) + x[0]


def evaluate(x, coefficients, scale=1):
    return scale * (coefficients[0] + coefficients[1] * x)


@agrees((X, X[:2]))
def test_vectorize_with_keywords_and_excluded_arguments(x, coefficients):
    by_position = np.vectorize(evaluate, excluded=[1])(x, coefficients, scale=x)
    return by_position, np.vectorize(evaluate, excluded={"coefficients"})(x, coefficients=coefficients)


def test_vectorize_with_a_signature_is_refused():
    with pytest.raises(mlc.UnsupportedError, match="signature"):
        mlc.jit(lambda x: np.vectorize(np.sum, signature="(n)->()")(x))(X)


def test_a_generator_cannot_be_returned():
    def f(x):
        yield from x

    with pytest.raises(mlc.UnsupportedError, match="a generator cannot leave"):
        mlc.jit(f)(X)
