"""Each scalar function of a complex number, from its parts x and y.

The branch cuts, and the results at zeros and infinities, are NumPy's, which follows C99. The sign of a zero says
on which side of a cut a number lies. No step overflows unless the result does. The square root, the hyperbolic tangent
and the inverse functions follow Kahan, "Branch cuts for complex elementary functions" (1987).
"""

import math
from collections.abc import Callable

from mlc.lowering.complex.parts import Pair, Real, where

_MAX_WHOLE_EXPONENT = 99  # up to which NumPy finds a power by multiplying, so that 1j ** 2 is exactly -1


# Arithmetic


def multiply(a: Pair, b: Pair) -> Pair:
    return Pair(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x)


def divide(a: Pair, b: Pair) -> Pair:
    """Smith's method divides through by the greater part of the divisor, and so needs no square."""
    is_flat = abs(b.x) >= abs(b.y)
    greater, lesser = Pair(b.y, b.x).replaced(is_flat, b.x, b.y)
    ratio = where(b.is_zero, 0, lesser / greater)
    scale = where(b.is_zero, math.inf, 1 / (greater + lesser * ratio))
    steep = Pair(a.x * ratio + a.y, a.y * ratio - a.x)
    numerator = steep.replaced(is_flat, a.x + a.y * ratio, a.y - a.x * ratio)
    return numerator.replaced(b.is_zero, *a).scaled(scale)


def power(base: Pair, exponent: Pair) -> Pair:
    is_whole = exponent.y.equals(0) & exponent.x.floor().equals(exponent.x) & (abs(exponent.x) <= _MAX_WHOLE_EXPONENT)
    general = exp(multiply(_without_nan(exponent), _without_nan(log(base))))
    result = general.replaced(is_whole, *_whole_power(base, exponent.x))
    of_zero = where(exponent.x > 0, 0, math.nan)
    return result.replaced(base.is_zero, of_zero, of_zero).replaced(exponent.is_zero, 1, 0)


def _without_nan(z: Pair) -> Pair:
    """The number with 0 for a NaN part whose partner is infinite. C's own product takes such a number as infinite."""
    return Pair(where(z.y.is_infinite & z.x.is_nan, 0, z.x), where(z.x.is_infinite & z.y.is_nan, 0, z.y))


def _whole_power(base: Pair, exponent: Real) -> Pair:
    """A power by repeated squaring. The first factor is taken as it is, since 1 times an infinity has a NaN part."""
    one = Pair(exponent.formula.tensor(1), exponent.formula.tensor(0))
    product = base
    remaining = abs(exponent)
    is_started = remaining < 0
    for _ in range(_MAX_WHOLE_EXPONENT.bit_length()):
        halved = (remaining * 0.5).floor()
        is_odd = halved + halved < remaining
        product = product.replaced(is_odd, *base.replaced(is_started, *multiply(product, base)))
        is_started |= is_odd
        base = multiply(base, base)
        remaining = halved
    return product.replaced(exponent < 0, *divide(one, product))


# Order: by the real parts, and then by the imaginary ones


def equal(a: Pair, b: Pair) -> Real:
    return a.x.equals(b.x) & a.y.equals(b.y)


def less(a: Pair, b: Pair) -> Real:
    return ((a.x < b.x) & ~a.y.is_nan & ~b.y.is_nan) | (a.x.equals(b.x) & (a.y < b.y))


def less_or_equal(a: Pair, b: Pair) -> Real:
    return less(a, b) | equal(a, b)


# Roots, exponentials and logarithms


def _within_range(z: Pair) -> tuple[Pair, Real]:
    """z times 4**k, so that its magnitude neither overflows nor is subnormal, and 2**k."""
    limits = z.x.limits
    greater = abs(z.x).max(abs(z.y))
    root = where(greater > limits.max / 4, 0.5, where(greater < 4 * limits.smallest_normal, 1 / limits.eps, 1))
    return z.scaled(root * root), root


def sqrt(z: Pair) -> Pair:
    (x, y), root = _within_range(z)
    greater = ((abs(x) + x.hypot(y)) * 0.5).sqrt() / root
    lesser = where(z.is_zero, 0, abs(z.y) / (greater + greater))
    real, imaginary = Pair(greater, lesser).replaced(x < 0, lesser, greater).replaced(y.is_infinite, math.inf, math.inf)
    return Pair(real, imaginary.copysign(y))


def _growth(x: Real) -> tuple[Real, Real]:
    """Two factors of exp(x). Their product may overflow, where that with a sine or a cosine does not."""
    is_large = x > math.floor(math.log(x.limits.max))
    first = where(is_large, x * 0.5, x).exp()
    return first, where(is_large, first, 1)


def exp(z: Pair) -> Pair:
    x, y = z
    first, second = _growth(x)
    result = Pair(first * y.cos() * second, where(y.equals(0), y, first * y.sin() * second))
    has_no_angle = x.is_infinite & ~y.is_finite
    return result.replaced(has_no_angle, first, where(x < 0, first.copysign(y), math.nan))


def expm1(z: Pair) -> Pair:
    x, y = z
    half_sine = (y * 0.5).sin()
    return Pair(x.expm1() * y.cos() - 2 * half_sine * half_sine, x.exp() * y.sin())


def _log_of_magnitude(z: Pair) -> Real:
    (x, y), root = _within_range(z)
    return x.hypot(y).log() - 2 * root.log()


def log(z: Pair) -> Pair:
    """Near the unit circle the logarithm is that of 1 + (x² + y² - 1), which keeps the digits of a small result."""
    greater, lesser = abs(z.x).max(abs(z.y)), abs(z.x).min(abs(z.y))
    near_one = ((greater - 1) * (greater + 1) + lesser * lesser).log1p() * 0.5
    return Pair(where((greater > 0.7) & (greater < 1.5), near_one, _log_of_magnitude(z)), z.y.atan2(z.x))


# Hyperbolic functions. The circular ones are these, with the plane turned by a right angle


def _hyperbolic_terms(z: Pair, with_sinh: Real, with_cosh: Real) -> Pair:
    """sinh(x) and cosh(x), each times a factor. A term is 0 if either of its factors is, whatever the other."""
    x = z.x
    first, second = _growth(abs(x))
    is_large = second > 1
    sinh, cosh = Pair(x.sinh(), x.cosh()).replaced(is_large, (first * 0.5).copysign(x), first * 0.5)
    odd = where(with_sinh.equals(0), with_sinh * x.formula.tensor(1).copysign(x), sinh * with_sinh * second)
    even = where(with_cosh.equals(0), with_cosh, cosh * with_cosh * second)
    return Pair(where(x.equals(0) & ~z.y.is_finite, x, odd), even)


def sinh(z: Pair) -> Pair:
    result = _hyperbolic_terms(z, z.y.cos(), z.y.sin())
    return result.replaced(z.x.is_infinite & ~z.y.is_finite, math.inf, math.nan)


def cosh(z: Pair) -> Pair:
    imaginary, real = _hyperbolic_terms(z, z.y.sin(), z.y.cos())
    return Pair(real, imaginary).replaced(z.x.is_infinite & ~z.y.is_finite, math.inf, math.nan)


def tanh(z: Pair) -> Pair:
    x, y = z
    tangent, sine = y.tan(), x.sinh()
    secant_squared = 1 + tangent * tangent
    divisor = 1 + secant_squared * sine * sine
    result = Pair(secant_squared * (1 + sine * sine).sqrt() * sine / divisor, tangent / divisor)
    vanishing = where(
        x.is_infinite & ~y.is_finite,
        y.formula.tensor(0).copysign(y),
        4 * tangent / secant_squared * (-2 * abs(x)).exp(),
    )
    is_saturated = (abs(x) > -math.log(x.limits.eps)) & (x.is_infinite | y.is_finite)
    real, imaginary = result.replaced(is_saturated, x.formula.tensor(1).copysign(x), vanishing)
    return Pair(where(x.equals(0), x, real), where(y.equals(0), y, imaginary))


def _turned(function: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    """-i * function(i * z), for a function that is odd, and real on the real axis. That is a swap of the parts."""

    def turned(z: Pair) -> Pair:
        x, y = function(Pair(z.y, z.x))
        return Pair(y, x)

    return turned


# Inverse functions


def _is_huge(z: Pair) -> Real:
    """Whether 1 is negligible beside z, so that the leading term of a function's expansion is all that counts."""
    bound = 1 / z.x.limits.eps
    return (abs(z.x) > bound) | (abs(z.y) > bound)


def _arcsine_parts(z: Pair) -> tuple[Real, Real, Real]:
    """The real parts of asin(z) and of acos(z), and the imaginary part of the first, which the other negates."""
    x, y = z
    below = sqrt(Pair(1 - x, -y))
    above = sqrt(Pair(1 + x, y))
    is_huge = _is_huge(z)
    arcsine = x.atan2(where(is_huge, abs(y), below.x * above.x - below.y * above.y))
    arccosine = where(is_huge, abs(y).atan2(x), 2 * below.x.atan2(above.x))
    height = where(is_huge, _log_of_magnitude(z) + math.log(2), (below.x * above.y - below.y * above.x).asinh())
    on_axis = x.equals(0)
    return where(on_axis, x, arcsine), where(on_axis, math.pi / 2, arccosine), height.copysign(y)


def asin(z: Pair) -> Pair:
    real, _, imaginary = _arcsine_parts(z)
    return Pair(real, imaginary)


def acos(z: Pair) -> Pair:
    _, real, imaginary = _arcsine_parts(z)
    return Pair(real, -imaginary)


def acosh(z: Pair) -> Pair:
    _, angle, height = _arcsine_parts(z)
    return Pair(abs(height), angle.copysign(z.y))


def atanh(z: Pair) -> Pair:
    x = abs(z.x)
    y = z.y
    gap = 1 - x
    at_the_pole = (y.hypot(2).log() - abs(y).log()) * 0.5  # where the square of y may be lost
    real = where(gap.equals(0) & (abs(y) < 1), at_the_pole, (4 * x / (gap * gap + y * y)).log1p() * 0.25)
    imaginary = (y + y).atan2(gap * (1 + x) - y * y) * 0.5
    half_length = (x * 0.5).hypot(y * 0.5)
    far_real = where(half_length.is_infinite, 0, x * 0.25 / half_length / half_length)
    far_imaginary = where(y.is_nan, y, x.formula.tensor(math.pi / 2).copysign(y))
    is_far = _is_huge(z) & (~z.has_nan | half_length.is_infinite)
    real, imaginary = Pair(real, imaginary).replaced(is_far, far_real, far_imaginary)
    return Pair(where(x.equals(0), x, real).copysign(z.x), imaginary)


_BINARY: dict[str, Callable[[Pair, Pair], Pair | Real]] = {
    "add": lambda a, b: Pair(a.x + b.x, a.y + b.y),
    "sub": lambda a, b: Pair(a.x - b.x, a.y - b.y),
    "mul": multiply,
    "div": divide,
    "pow": power,
    "eq": equal,
    "ne": lambda a, b: ~equal(a, b),
    "lt": less,
    "le": less_or_equal,
    "gt": lambda a, b: less(b, a),
    "ge": lambda a, b: less_or_equal(b, a),
    "min": lambda a, b: b.replaced(a.has_nan | less_or_equal(a, b), *a),
    "max": lambda a, b: b.replaced(a.has_nan | less_or_equal(b, a), *a),
}
_UNARY: dict[str, Callable[[Pair], Pair]] = {
    "neg": lambda z: Pair(-z.x, -z.y),
    "rint": lambda z: Pair(z.x.rint(), z.y.rint()),
    "sqrt": sqrt,
    "exp": exp,
    "exp2": lambda z: exp(z.scaled(math.log(2))),
    "expm1": expm1,
    "log": log,
    "log2": lambda z: log(z).scaled(math.log2(math.e)),
    "log10": lambda z: log(z).scaled(math.log10(math.e)),
    "log1p": lambda z: Pair((z.x + 1).hypot(z.y).log(), z.y.atan2(z.x + 1)),
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "sin": _turned(sinh),
    "cos": lambda z: cosh(Pair(-z.y, z.x)),
    "tan": _turned(tanh),
    "asin": asin,
    "acos": acos,
    "atan": _turned(atanh),
    "asinh": _turned(asin),
    "acosh": acosh,
    "atanh": atanh,
}
FUNCTIONS: dict[str, Callable[..., Pair | Real]] = {**_BINARY, **_UNARY}
"""By the names of the `ten` dialect."""
