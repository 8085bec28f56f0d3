"""Branches, loops and the other statements, on run-time values."""

import collections
import dataclasses
import itertools
from typing import NamedTuple

import numpy as np

from tests.frontend.plain.oracle import agrees
from tests.helpers import sample

X = sample("float64", 40)
K = sample("int64", 40)
M = sample("float64", 5, 7)


@agrees((X, -9.0), (X, 0.0), (X, 3.0), (X, 9.0))
def test_elif_chains_and_early_returns(x, limit):
    if limit < -5:
        return x[0]
    elif limit > 5:
        x = x * 2
    elif limit == 0:
        return x.sum()
    return x.max() + limit


@agrees((K, 3), (K, 100), (K[:0], 3))
def test_break_skips_the_else_and_leaves_the_counter(k, wanted):
    position = -1
    for position in range(len(k)):
        if k[position] < 0:
            continue
        if k[position] == wanted:
            break
    else:
        position -= 100
    return position


@agrees((M, 3.5), (M, 0.5), (M, 99.0))
def test_a_jump_in_an_else_belongs_to_the_outer_loop(m, wanted):
    for i in range(len(m)):
        for j in range(m.shape[1]):
            if m[i, j] == wanted:
                break
        else:
            continue
        return i, j
    return -1, -1


@agrees((27, 1000), (27, 10), (1, 10))
def test_while_with_an_else_and_a_walrus(n, most):
    steps = 0
    while (odd := n % 2) == 0 or n != 1:
        n = 3 * n + 1 if odd else n // 2
        steps += 1
        if steps == most:
            break
    else:
        steps = -steps
    return steps


@agrees((0, 10, 3), (10, -3, -4), (5, 5, 1), (5, 0, 2), (0, 5, 0))
def test_ranges(start, stop, step):
    total = 0
    for i in range(start, stop, step):
        total = 3 * total + i
    for i in reversed(range(start, stop, step)):
        total = 3 * total + i
    return total, len(range(start, stop, step)), 4 in range(start, stop, step)


@agrees((X, K, 2))
def test_enumerate_zip_and_reversed(x, k, first):
    total = 0.0
    for position, (a, b) in enumerate(zip(x[::2], reversed(k), strict=False), first):
        total += position * a - b
    return total


@agrees((X, K), (X, K[1:]))
def test_a_strict_zip(x, k):
    return sum(a * b for a, b in zip(x, k, strict=True))


@agrees((M, 3))
def test_loops_over_indices(m, n):
    total = 0.0
    for i, j in np.ndindex(m.shape):
        total += m[i, j] * i
    for (i, j), value in np.ndenumerate(m.T):
        total += value * j - i
    for i, j in itertools.product(range(n), range(n + 1)):
        total += m[i, j]
    for value in m.flat:
        total += value
    return total


@agrees((X, 3), (X, 40), (X, -1), (X, 0))
def test_and_or_and_chains_evaluate_only_what_they_need(x, i):
    return 0 <= i < len(x) and x[i] > 0, i >= len(x) or bool(x[i] > 0), not i, i and 12 // i, i or 7


@agrees((0,), (1,), (2,), (3,), (-4,), (9,))
def test_match_on_numbers(n):
    match n:
        case 0:
            return 10
        case 1 | 2:
            return 20
        case other if other < 0:
            return other
    match n % 2, n > 5:
        case (1, True):
            return 30
        case _:
            return 40


@agrees((X, 5), (X, 0))
def test_comprehensions(x, n):
    squares = [value * value for value in x[:n] if value > 0]
    pairs = [(i, j) for i in range(n) for j in range(i)]
    return squares, pairs, sum(i * j for i, j in pairs), any(value > 3 for value in x), all(x[:n] > -9)


@agrees((M, 3), (M, 2))
def test_unpacking(m, n):
    (a, b), (first, *middle, last) = m[:2, 0], m
    p, q, r = m[0, :n]
    a, b = b, a + b
    return a, b, first, middle, last, p + q + r


@agrees((X,))
def test_closures_and_nonlocal(x):
    count = 0

    def note(value, step=1):
        nonlocal count
        if value > 0:
            count += step
        return count

    scale = lambda value: value * count  # noqa: E731
    for value in x:
        note(value, step=2)
    return scale(x)


def first_above(x, limit):
    for position, value in enumerate(x):
        if value > limit:
            return position
    return None


@agrees((X, 3.0), (X, 9.0))
def test_a_result_that_may_be_none(x, limit):
    found = first_above(x, limit)
    if found is None:
        return found, -1.0
    return found, x[found] + 0.0


@agrees((X, 0), (X, 3))
def test_a_name_that_starts_as_none(x, n):
    best = None
    for value in x[:n]:
        if best is None or value > best:
            best = value
    return best


@agrees((0,), (3,))
def test_an_unbound_name_raises(n):
    for i in range(n):
        last = i
    return last


@agrees((sample("float32", 50), 50), (sample("float32", 50), 7))
def test_a_python_number_takes_the_dtype_that_its_loop_gives_it(x, n):
    total = 0
    for i in range(n):
        total += x[i] / 3
    return total


@agrees((X,), (abs(X) + 1,))
def test_an_array_that_shrinks_and_one_that_grows(x):
    kept = np.zeros(0)
    while len(x) > 1:
        kept = np.append(kept, x[0])
        x = x[x > x.mean()]
    return kept, x


@agrees((M,))
def test_a_loop_that_changes_a_rank_is_unrolled(m):
    for _ in range(2):
        m = m.sum(0)
    return m


@agrees((X, [np.tanh, abs, lambda v: v[::-1]], ("a", "bb")), ulps=4)
def test_loops_over_python_objects(x, layers, names):
    for layer in layers.copy():
        x = layer(x)
    layers.clear()
    return {name: x * len(name) for name in names}


def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)


@agrees((X,))
def test_recursion_on_known_values(x):
    return power(x, 4)


class Point(NamedTuple):
    x: float
    y: float

    def moved(self, step):
        return Point(self.x + step, self.y - step)


@dataclasses.dataclass
class Tally:
    count: int = 0
    total: float = 0.0

    def add(self, value):
        self.count += 1
        self.total += value

    @property
    def mean(self):
        return self.total / self.count


@agrees((X,), (X[:0],))
def test_objects_that_the_function_makes(x):
    point, tally, state = Point(0.0, 0.0), Tally(), {"highest": -np.inf}
    for value in x:
        if value > 0:
            point = point.moved(value)
            tally.add(value)
        state["highest"] = max(state["highest"], value)
    return tuple(point), tally.mean, state


class TooLarge(Exception):
    pass


@agrees((X, 9.0), (X, 3.0), (X, -1.0), (X, 0.0))
def test_assert_and_raise(x, limit):
    assert limit != 0, f"the limit is {limit}"
    if limit < 0:
        raise KeyError(limit)
    for value in x:
        if value > limit:
            raise TooLarge(f"{value:.2f} is above {limit}")
    return limit


@agrees((X, 3), (X, 0), (X, 41))
def test_print(x, n):
    print("start", n, sep="|")
    for i in range(n):
        if x[i] > 0:
            print(f"{i:3d} {x[i]:.1f}", x[:2], (i, None), "%d" % i, end=";\n")  # noqa: UP031
    print("{} of {n}".format(x.sum(), n=n))  # noqa: UP032


@agrees((X, {"gain": 2.0}), (X, {}))
def test_try_catches_what_is_raised_while_tracing(x, settings):
    try:
        gain = settings["gain"]
    except KeyError:
        gain = 3.0
    finally:
        x += 1
    with np.errstate(divide="ignore"):
        return gain / x


@agrees((X, 1), (X, 4), (X, 99))
def test_a_return_is_not_disturbed_by_the_writes_of_other_paths(x, last):
    for i in range(len(x)):
        if i % 3:
            for j in range(i):
                try:
                    if j == last:
                        return x
                finally:
                    last += 0
                x[j] += 1
        else:
            x = x + 1


@agrees((X, 3, True), (X, 2.0, False), (X[0], np.int32(3), None))
def test_questions_about_a_value(x, k, flag):
    return (
        isinstance(x, np.ndarray),
        isinstance(k, int | float),
        type(k) is int,
        np.isscalar(k),
        np.ndim(x),
        hasattr(k, "shape"),
        flag is True,
        flag is None,
    )


@agrees((0.0,), (1.5,))
def test_a_pattern_of_a_builtin_class_takes_keywords_too(x):
    match x:
        case float(real=0.0):
            return -1.0
        case float(y):
            return y


@agrees((1,))
def test_a_set_matches_itself(n):
    match {1, 2}:
        case set(items):
            return n + len(items)


@agrees((1,))
def test_too_many_positional_patterns_raise(n):
    match n:
        case int(a, b):
            return a + b


@agrees((1,), (2,))
def test_deleting_from_a_defaultdict_makes_no_item(n):
    counts = collections.defaultdict(int)
    counts["a"] += n
    del counts["a"]
    if n > 1:
        del counts["a"]
    return len(counts)
