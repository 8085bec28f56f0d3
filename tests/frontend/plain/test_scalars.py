"""Python's own numbers, its built-in functions and the math module."""

import itertools
import math

import numpy as np
import pytest

import mlc
from tests.frontend.plain.oracle import agrees, check
from tests.helpers import lines, sample

pytestmark = pytest.mark.any_target

INTS = [0, 1, -1, 2, 7, -7, 12, 63]
FLOATS = [0.0, -0.0, 0.5, -0.5, 1.0, 2.5, -3.0, 3.5, 800.0, 1e300, math.inf, -math.inf, math.nan]


def function_of(expression):
    return lambda a, b: eval(expression)


def fits(value):
    return all(type(each) is not int or -(2**63) <= each < 2**63 for each in np.atleast_1d(np.array(value, object)))


def in_range(function, pairs):
    """The pairs for which Python's answer is a real number of at most 64 bits, or an exception."""

    def is_kept(pair):
        try:
            value = function(*pair)
        except (ArithmeticError, ValueError):
            return True
        return not isinstance(value, complex) and fits(value)

    return list(filter(is_kept, pairs))


@pytest.mark.parametrize(
    "expression",
    lines("""
        (a + b, a - b, a * b, -a, ~a, abs(a), a & b, a | b, a ^ b); (a / b, a // b, a % b, divmod(a, b)); a ** b; a << b
        a >> b; (min(a, b), max(a, b, 3), float(a), bool(a), round(a, -1), a.bit_length()); pow(a, 5, b); pow(a, b, 13)
        (math.gcd(a, b), math.lcm(a, b)); math.isqrt(a); math.comb(a, b); math.perm(a, b); math.factorial(a)
    """),
)
def test_ints(expression):
    function = function_of(expression)
    check(function, *in_range(function, itertools.product(INTS, INTS)), ulps=1)


@pytest.mark.parametrize(
    "expression",
    lines("""
        (a / b, a // b, a % b); a ** b; a ** 2; a ** 0.5; (min(a, b), max(a, b), abs(a), a.is_integer()); int(a)
        (round(a), math.floor(a), math.ceil(a)); round(a + 0.175, 2); math.fmod(a, b); math.pow(a, b); math.log(a, b)
        (math.atan2(a, b), math.hypot(a, b), math.copysign(a, b), math.isclose(a, b)); math.remainder(a, b)
        math.fsum([a, 0.1, -0.3, 1e100, -1e100]); (math.frexp(a), math.modf(a)); math.ldexp(a, 40)
    """),
)
def test_floats(expression):
    function = function_of(expression)
    check(function, *in_range(function, itertools.product(FLOATS, FLOATS)), ulps=2)


@pytest.mark.parametrize(
    "name", "sqrt exp expm1 log log1p log2 sin tan asin acosh atanh sinh tanh erf erfc gamma lgamma cbrt".split()
)
def test_a_function_of_math_raises_where_python_does(name):
    function = getattr(math, name)
    check(lambda a: function(a), *[(a,) for a in FLOATS], ulps=16)


@pytest.mark.parametrize(
    "expression", lines("a + b; -a - b; a * b; a ** 2; b ** 200; a << b; int(a * 4.0); sum([a] * b)")
)
def test_an_int_that_leaves_64_bits_raises(expression):
    compiled = mlc.jit(function_of(expression))
    with pytest.raises(OverflowError, match="64 bits"):
        compiled(2**63 - 2, 5)


@agrees((np.array([2**62, 2**62]),), (np.int8([100, 100]),))
def test_the_integers_of_an_array_wrap(x):
    return x[0] + x[1]


@agrees(*[(np.zeros(2), np.float32([1, 3]), p) for p in (0, 1)])
def test_a_python_number_from_one_arm_yields_to_a_narrow_dtype(x, narrow, p):
    scale = x[0] if p else 0.1
    return narrow * (scale + 1), isinstance(scale, np.floating)


@agrees((np.zeros(2), 0), (np.zeros(2), 1))
def test_a_python_zero_from_one_arm_cannot_divide(x, p):
    return 1 / (x[0] if p else 0.0)


@agrees((np.array([1, 2]), np.int8([100])), (np.array([200, 2]), np.int8([100])))
def test_max_gives_one_of_its_arguments(x, narrow):
    return narrow + max(x[0], 100)


@agrees((sample("float32", 9), 3), (sample("int16", 9), 300))
def test_conversions(x, n):
    return x[0].item(), float(x[1]), int(x[2]), np.float32(n), np.int16(n), np.array([x[0], n]), x[:3].tolist()


@agrees((sample("float64", 50),), (np.zeros(0),))
def test_builtins_over_an_array(x):
    return min(x), max(x, key=abs), max(range(len(x)), key=lambda i: x[i]), sum(x), sorted(x[:5]), sum(map(abs, x))


ROOTS = np.array([-np.inf, -0.0, 4, -1])


@agrees((ROOTS, 0.5), (ROOTS, np.float64(0.5)), (ROOTS, 2.0), (ROOTS.astype("float16"), 0.5))
def test_a_power_of_one_half_is_a_root_where_numpy_takes_one(x, half):
    by_operator = x**half, x**0.5, x[0] ** half, x[1] ** half, x[0] ** 0.5, x[1] ** 0.5
    in_place = x.copy()
    in_place **= half
    return by_operator, np.power(x, np.full(4, half, x.dtype)), in_place, np.power(x, half, out=x.copy())


@agrees((np.ones(2, "float32"),), (np.arange(2),))
def test_the_result_type_of_an_array_and_a_python_complex(x):
    return np.zeros(2, np.result_type(x, 1j))
