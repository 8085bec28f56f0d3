"""Built-in functions in plain Python, for the interpreter to run on run-time values. Python itself never calls them."""
# pyright: basic

import cmath
import math
from typing import Any

import numpy as np

_NOTHING: Any = object


def add_up(items: Any, /, start: Any = 0) -> Any:
    total = start
    for item in items:
        total = total + item
    return total


def multiply_out(items: Any, /, *, start: Any = 1) -> Any:
    total = start
    for item in items:
        total = total * item
    return total


def add_up_exactly(items: Any, /) -> float:
    """`math.fsum`. The partial sums do not overlap and add up to the exact total, which is rounded at the end."""
    partials = []
    for item in items:
        x = float(item)
        kept = 0
        for position in range(len(partials)):
            y = partials[position]
            rounded = x + y
            error = y - (rounded - x) if abs(x) >= abs(y) else x - (rounded - y)
            if error != 0 and math.isfinite(rounded):
                partials[kept] = error
                kept += 1
            x = rounded
        while len(partials) > kept:
            partials.pop()
        partials.append(x)
    total = error = 0.0
    while partials and error == 0:
        y = partials.pop()
        rounded = total + y
        error = y - (rounded - total)
        total = rounded
    is_past_a_tie = partials and error * partials[-1] > 0 and (total + 2 * error) - total == 2 * error
    return total + 2 * error if is_past_a_tie else total


def extreme(items: Any, is_max: bool, key: Any, default: tuple[Any, ...]) -> Any:
    """The first of the least or of the greatest items. `default` holds the default, if there is one."""
    best = _NOTHING
    for item in items:
        rank = item if key is None else key(item)
        if best is _NOTHING or (rank > best[0] if is_max else rank < best[0]):
            best = rank, item
    if best is not _NOTHING:
        return best[1]
    if not default:
        raise ValueError(f"{'max' if is_max else 'min'}() of an empty sequence")
    return default[0]


def any_of(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def first(items: Any, *default: Any) -> Any:
    """`next(items, *default)`"""
    for item in items:
        return item
    if not default:
        raise StopIteration
    return default[0]


def mapped(function: Any, items: Any) -> Any:
    return (function(*arguments) for arguments in items)


def filtered(function: Any, items: Any) -> Any:
    return (item for item in items if (item if function is None else function(item)))


def fold(function: Any, items: Any, total: Any = _NOTHING, /) -> Any:
    """`functools.reduce`"""
    for item in items:
        total = item if total is _NOTHING else function(total, item)
    if total is _NOTHING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


def to_list(items: Any) -> list[Any]:
    return [item for item in items]  # noqa: C416


def contains(items: Any, value: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item == value:
            return True
    return False


def in_range(value: Any, start: int, stop: int, step: int) -> bool:
    is_inside = start <= value < stop if step > 0 else stop < value <= start
    return bool(is_inside and (value - start) % step == 0)


def compare(a: Any, b: Any, comparison: Any) -> Any:
    """Compare two tuples or two lists, by their first items that differ, or else by their lengths."""
    if comparison(0, 1) == comparison(1, 0) and len(a) != len(b):
        return comparison(0, 1)
    for x, y in zip(a, b):  # noqa: B905
        if not x == y:  # noqa: SIM201
            return comparison(0, 1) if comparison(0, 1) == comparison(1, 0) else comparison(x, y)
    return comparison(len(a), len(b))


def extend(items: list[Any], others: Any) -> None:
    for item in others[:] if isinstance(others, list) else others:
        items.append(item)


def concatenate(a: list[Any], b: list[Any]) -> list[Any]:
    joined = a.copy()
    extend(joined, b)
    return joined


def index(items: Any, value: Any) -> int:
    for position, item in enumerate(items):
        if item == value:
            return position
    raise ValueError(f"{value!r} is not in list")


def count(items: Any, value: Any) -> int:
    return sum(1 for item in items if item == value)


def pop(items: list[Any], position: int) -> Any:
    """`items.pop(position)`, which moves each later item down by one."""
    item = items[position]
    for k in range(position + len(items) if position < 0 else position, len(items) - 1):
        items[k] = items[k + 1]
    items.pop()
    return item


def remove(items: list[Any], value: Any) -> None:
    pop(items, index(items, value))


def insert(items: list[Any], position: int, value: Any) -> None:
    position = max(position + len(items), 0) if position < 0 else min(position, len(items))
    items.append(value)
    for k in range(len(items) - 1, position, -1):
        items[k] = items[k - 1]
    items[position] = value


def reverse(items: list[Any]) -> None:
    for k in range(len(items) // 2):
        items[k], items[-1 - k] = items[-1 - k], items[k]


def sort(items: list[Any], *, key: Any = None, reverse: bool = False) -> None:
    """A stable merge sort of the positions, from runs of one item upwards."""
    keys = items if key is None else [key(item) for item in items]
    order = list(range(len(items)))
    width = 1
    while width < len(items):
        merged = []
        for start in range(0, len(items), 2 * width):
            left = start
            middle = min(start + width, len(items))
            right = middle
            stop = min(middle + width, len(items))
            while left < middle or right < stop:
                if left < middle and (right == stop or not _precedes(keys[order[right]], keys[order[left]], reverse)):
                    merged.append(order[left])
                    left += 1
                else:
                    merged.append(order[right])
                    right += 1
        order = merged
        width = 2 * width
    unsorted = items.copy()
    for k in range(len(items)):
        items[k] = unsorted[order[k]]


def _precedes(a: Any, b: Any, is_reversed: bool) -> Any:
    return b < a if is_reversed else a < b


def sorted_list(items: Any, /, **options: Any) -> list[Any]:
    result = list(items)
    result.sort(**options)
    return result


def gcd(*numbers: int) -> int:
    a = 0
    for number in numbers:
        b = abs(number.__index__())
        while b:
            a, b = b, a % b
    return a


def lcm(*numbers: int) -> int:
    a = 1
    for number in numbers:
        b = abs(number.__index__())
        a = a // gcd(a, b) * b if a and b else 0
    return a


def isqrt(number: int, /) -> int:
    n = number.__index__()
    root = min(int(math.sqrt(n)), 3_037_000_499)  # the greatest int whose square fits in 64 bits
    return root - 1 if root * root > n else root


def perm(n: int, k: int | None = None, /) -> int:
    n = n.__index__()
    k = n if k is None else k.__index__()
    if n < 0 or k < 0:
        raise ValueError("the arguments must not be negative")
    return math.prod(range(n - k + 1, n + 1)) if k <= n else 0


def comb(n: int, k: int, /) -> int:
    n, k = n.__index__(), k.__index__()
    if n < 0 or k < 0:
        raise ValueError("the arguments must not be negative")
    ways = 1 if k <= n else 0
    for chosen in range(1, min(k, n - k) + 1):
        common = gcd(ways, chosen)  # dividing first keeps each product as small as the result
        ways = ways // common * ((n - chosen + 1) // (chosen // common))
    return ways


def modular_power(base: int, exponent: int, modulus: int) -> int:
    """`pow(base, exponent, modulus)`, by repeated squaring."""
    if modulus == 0:
        raise ValueError("the third argument of pow cannot be 0")
    size = abs(modulus)
    base = base % size
    result = 1 % size
    if exponent < 0:
        base = _inverse(base, size)
        exponent = -exponent
    while exponent:
        if exponent & 1:
            result = _modular_product(result, base, size)
        base = _modular_product(base, base, size)
        exponent >>= 1
    return result % modulus


def _modular_product(a: int, b: int, modulus: int) -> int:
    if modulus <= 3_037_000_499:
        return a * b % modulus
    product = 0
    while b:  # Multiplying by doubling keeps every value within 64 bits.
        if b & 1:
            product = (product - modulus + a) % modulus
        a = (a - modulus + a) % modulus
        b >>= 1
    return product


def _inverse(a: int, modulus: int) -> int:
    """The inverse of `a` modulo `modulus`, by the extended Euclidean algorithm."""
    b = modulus
    x = 1
    y = 0
    while b:
        a, b, x, y = b, a % b, y, x - a // b * y
    if a != 1:
        raise ValueError("base is not invertible for the given modulus")
    return x % modulus


def bit_length(n: int) -> int:
    length = 0
    while n >> length not in (0, -1):
        length += 1
    return length + 1 if n < 0 and n == -1 << length else length


def bit_count(n: int) -> int:
    return sum(abs(n) >> k & 1 for k in range(63))


def is_close(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return _is_close(float(a), float(b), rel_tol, abs_tol)


def is_close_complex(a: complex, b: complex, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return _is_close(complex(a), complex(b), rel_tol, abs_tol)


def _is_close(a: complex, b: complex, rel_tol: float, abs_tol: float) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    if a == b or cmath.isinf(a) or cmath.isinf(b):
        return a == b
    return abs(b - a) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)


def distance(p: Any, q: Any, /) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    total = 0.0
    for x, y in zip(p, q):  # noqa: B905
        total = math.hypot(total, float(x) - float(y))
    return total


def bisect(items: Any, value: Any, lo: int = 0, hi: int | None = None, *, key: Any = None, is_left: bool) -> int:
    """`bisect.bisect_left` if `is_left`, else `bisect.bisect_right`."""
    if lo < 0:
        raise ValueError("lo must be non-negative")
    hi = len(items) if hi is None else hi
    while lo < hi:
        middle = (lo + hi) // 2
        found = items[middle] if key is None else key(items[middle])
        if found < value if is_left else not value < found:
            lo = middle + 1
        else:
            hi = middle
    return lo


def heap_push(heap: list[Any], item: Any) -> None:
    heap.append(item)
    _sift_up(heap, len(heap) - 1, item)


def heap_pop(heap: list[Any]) -> Any:
    """`heapq.heappop`, which leaves the items in the same order as heapq does.

    The hole at the top sinks to a leaf, and the last item rises from there.
    """
    last = heap.pop()
    if not heap:
        return last
    top = heap[0]
    hole = 0
    while (child := 2 * hole + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[hole], hole = heap[child], child
    _sift_up(heap, hole, last)
    return top


def _sift_up(heap: list[Any], hole: int, item: Any) -> None:
    """Put an item into a heap at a hole, which first rises past every parent that is greater than the item."""
    while hole > 0 and item < heap[(hole - 1) // 2]:
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = item


def item_getter(keys: tuple[Any, ...]) -> Any:
    return lambda value: value[keys[0]] if len(keys) == 1 else tuple(value[key] for key in keys)


def attribute_getter(paths: tuple[str, ...]) -> Any:
    def get(value: Any) -> Any:
        found = tuple(fold(getattr, path.split("."), value) for path in paths)
        return found[0] if len(paths) == 1 else found

    return get


def remainder(x: float, y: float, /) -> float:
    """`math.remainder`: x minus the nearest multiple of y. Of two that are as near, the even multiple is taken."""
    size = math.fabs(y)
    below = math.fmod(math.fabs(x), size)
    above = size - below
    is_odd = below == above and math.fmod(math.fabs(x) - below, 2 * size) != 0
    return math.copysign(1.0, x) * (-above if above < below or is_odd else below)


_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)  # B(2k) / (2k (2k - 1))
_LARGE = 12.0  # from here on, Stirling's series is exact in a float


def _stirling_series(x: float) -> float:
    total = 0.0
    for coefficient in _STIRLING:
        total = total / (x * x) + coefficient
    return total / x


def _sin_pi(x: float) -> float:
    """`sin(pi * x)`, which stays accurate for a large x because the nearest integer is taken off first."""
    nearest = float(round(x))
    return math.sin(math.pi * (x - nearest)) * (1.0 if nearest % 2 == 0 else -1.0)


def _require_no_pole(x: float) -> None:
    if x <= 0 and x.is_integer():
        raise ValueError("math domain error")


def _positive_gamma(x: float) -> float:
    """The gamma function for 0 < x <= 171.7. The recurrence takes x to where Stirling's series holds."""
    divisor = 1.0
    while x < _LARGE:
        divisor = divisor * x
        x = x + 1
    root = math.pow(x, x / 2 - 0.25)  # in two halves, so that neither overflows
    return root * math.exp(-x) * root * math.sqrt(math.tau) * math.exp(_stirling_series(x)) / divisor


def gamma(value: float, /) -> float:
    """`math.gamma`. A negative argument goes through the reflection formula."""
    x = float(value)
    _require_no_pole(0.0 if x == -math.inf else x)
    if not math.isfinite(x):
        return x
    if x.is_integer() and x <= 23:  # Up to here the factorial is exact in a float.
        return math.prod((float(k) for k in range(2, int(x))), start=1.0)
    if x < -170:
        return math.copysign(math.exp(lgamma(x)), _sin_pi(x))
    found = _positive_gamma(min(abs(x), 172.0))
    result = found if x > 0 else -math.pi / (x * _sin_pi(x)) / found
    if math.isinf(result):
        raise OverflowError("math range error")
    return result


def lgamma(value: float, /) -> float:
    """`math.lgamma`. A large argument goes through Stirling's series, and a negative one through reflection."""
    x = float(value)
    _require_no_pole(x)
    size = abs(x)
    if not math.isfinite(x) or x in (1, 2):
        return size if not math.isfinite(x) else 0.0
    if size < _LARGE:
        found = math.log(_positive_gamma(size + 1)) - math.log(size)
    else:
        found = (size - 0.5) * (math.log(size) - 1) + (math.log(math.tau) - 1) / 2 + _stirling_series(size)
    if math.isinf(found):
        raise OverflowError("math range error")
    return found if x > 0 else math.log(math.pi) - math.log(abs(_sin_pi(x))) - math.log(size) - found


def erfc(value: float, /) -> float:
    x = float(value)
    if not x >= 1.5:  # Below this, the subtraction loses next to nothing.
        return 1 - math.erf(x)
    x = min(x, 30.0)
    fraction = x
    for depth in range(200, 0, -1):  # Laplace's continued fraction
        fraction = x + depth / 2 / fraction
    high = float(round(x * 1024)) / 1024  # It has few bits, so its square is exact.
    return math.exp(-high * high) * math.exp((high - x) * (high + x)) / (fraction * math.sqrt(math.pi))


def with_some_arguments(function: Any, given: Any, open_keys: Any, positional_count: int) -> Any:
    """A function of the arguments at some positions and names, which passes the others as they are given."""

    def call_with(*values: Any) -> Any:
        arguments = {**given, **dict(zip(open_keys, values, strict=True))}
        positional = [arguments[position] for position in range(positional_count)]
        return function(*positional, **{name: value for name, value in arguments.items() if isinstance(name, str)})

    return call_with


def until(function: Any, sentinel: Any) -> Any:
    """`iter(function, sentinel)`"""
    while (value := function()) != sentinel:
        yield value


def real_if_possible(result: Any, wants_vectors: bool) -> Any:
    """The result of `eig` or of `eigvals` for a real matrix, which is made real if every eigenvalue is."""
    values, vectors = result
    if np.all(values.imag == 0):
        values, vectors = values.real.copy(), vectors.real.copy()
    return type(result)(values, vectors) if wants_vectors else values


def roots(p: Any) -> Any:
    """`np.roots`: the eigenvalues of the companion matrix, and then a 0 for each trailing coefficient of 0."""
    coefficients = np.atleast_1d(p)
    if coefficients.ndim != 1:
        raise ValueError("Input must be a rank-1 array.")
    used = np.flatnonzero(coefficients)
    if len(used) < 2:
        return np.zeros(len(coefficients) - 1 - used[0] if len(used) else 0)
    trimmed = coefficients[used[0] : used[-1] + 1]
    top = -(trimmed[1:] / trimmed[0]) if trimmed.dtype.kind in "fc" else -(trimmed[1:] / float(trimmed[0]))
    companion = np.eye(len(top), k=-1, dtype=top.dtype)
    companion[0] = top
    found = np.linalg.eigvals(companion)
    return np.concatenate([found, np.zeros(len(coefficients) - 1 - used[-1], found.dtype)])
