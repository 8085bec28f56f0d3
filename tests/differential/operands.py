"""Finding the operands that a rule needs, or making them from the values that there are."""

import math

import numpy as np

from tests.differential.arrays import WHOLE_LIMIT
from tests.differential.bounds import whole_limit
from tests.differential.draft import listed, require
from tests.differential.values import Dim, Grade, broadcast, most


def is_exact(value):
    return value.is_exact


def cast(d, x, dtype):
    dtype = np.dtype(dtype)
    require(x.is_exact or dtype.kind == "f")
    return x if x.dtype == dtype else d.let(f"xp.astype({x}, {dtype.name!r})", x, dtype=dtype)


def whole(d, x, dtype=None):
    """Small whole numbers, whose sums are exact in any order."""
    dtype = x.dtype if dtype is None else np.dtype(dtype)
    if dtype.kind != "f" or x.limit <= WHOLE_LIMIT:
        return cast(d, x, dtype)
    if x.is_float and x.limit < math.inf:
        clipped = f"xp.clip({x}, {-WHOLE_LIMIT}, {WHOLE_LIMIT})"
        return cast(d, d.let(clipped, x, grade=Grade.EITHER_ZERO, limit=WHOLE_LIMIT), dtype)
    x = cast(d, x, "int32") if x.is_float else x
    return d.let(f"xp.astype({x} & 7, {dtype.name!r}) - 3", x, dtype=dtype, limit=WHOLE_LIMIT)


def summable(d, x):
    """Often made whole, so that the sum can go on to decide something."""
    return whole(d, x) if x.is_float and x.is_exact and d.chance(30) else x


def sum_of(terms, *factors):
    """The grade and the limit of a sum of products."""
    dtype, limit = np.result_type(*(x.dtype for x in factors)), max(terms, 1) * math.prod(x.limit for x in factors)
    is_whole = dtype.kind != "f" or limit <= whole_limit(dtype)
    return {"dtype": dtype, "grade": Grade.EITHER_ZERO if is_whole else Grade.INEXACT, "limit": limit}


def either(*values):
    """The grade and the limit of a choice among these."""
    return {"grade": max(x.grade for x in values), "limit": max(x.limit for x in values)}


def signed(d, x):
    """With zeros whose sign may be looked at."""
    return x if x.grade == Grade.EXACT else d.let(f"{x} + 0.0", x, grade=x.grade if not x.is_exact else Grade.EXACT)


def partner(d, x, suits=lambda _: True, *, dtype=None):
    """A value that broadcasts with `x`. A new one has this dtype, or that of `x`."""

    def fits(y):
        shape = broadcast(x.shape, y.shape)
        return y is not x and shape is not None and most(shape) <= max(d.room, most(x.shape)) and suits(y)

    if (values := d.visible(fits)) and d.chance(60):
        return d.choice(values)
    if d.chance(5) and suits(x):
        return x
    return d.fresh(dtype or x.dtype, d.smaller(x.shape))


def sometimes_one(d, x):
    """An input with the shape of `x` in the first call, and with sizes of 1 to broadcast in the others."""
    require(not any(dim.unknown for dim in x.shape) and not all(dim.is_static for dim in x.shape))
    shape = [n if n.is_static else Dim((n.sizes[0], *(d.choice([1, size]) for size in n.sizes[1:]))) for n in x.shape]
    return d.input(x.dtype, shape, anonymous=True)


def of_shape(d, dtype, shape, suits=lambda _: True):
    """A value of just this type."""
    found = d.find(lambda v: v.shape == tuple(shape) and v.dtype == dtype and suits(v))
    return found if found and d.chance(70) else d.fresh(dtype, tuple(shape))


def reshaped(d, x, shape):
    """A value of this shape that depends on `x`."""
    if x.shape == shape:
        return x
    if broadcast(x.shape, shape) != shape:
        if x.is_filled and shape and d.chance(50):
            flat = f"xp.reshape({x}, -1)"
            positions = f"xp.arange({' * '.join(map(d.size, shape))}) % {x}.size"
            return d.let(f"xp.reshape({flat}[{positions}], {d.sizes(shape)})", x, shape=shape)
        x = scalar(d, x)
    return x if x.shape == shape else d.let(f"xp.broadcast_to({x}, {d.sizes(shape)})", x, shape=shape)


def scalar(d, x):
    """One that depends on `x`, and is exact if `x` is."""
    if not x.rank:
        return x
    if x.is_filled and d.chance(60):
        if d.chance(50):
            return d.let(f"xp.max({x})", x, shape=(), grade=max(x.grade, Grade.EITHER_ZERO))
        return d.let(f"{x}[{', '.join(d.choice(['0', '-1']) for _ in x.shape)}]", x, shape=())
    if x.is_exact:
        x = x if x.dtype.kind in "iu" else cast(d, x, "int32")
        return d.let(f"xp.sum({x}, {listed(range(x.rank))})", x, shape=(), dtype=f"{x.dtype.kind}8")
    return d.let(f"xp.sum({x}, {listed(range(x.rank))})", x, shape=())


def condition(d, x):
    """Bools in the shape of an exact value."""
    if x.dtype.kind == "b":
        return x
    tests = [f"{x} > 0", f"{x} < 2", f"{x} != 1", f"{x} * {x} > 3" if x.is_float else f"{x} % 3 == 0"]
    return d.let(d.choice(tests), x, dtype="bool")


def flag(d):
    """A scalar bool."""
    x = d.pick(is_exact) if d.chance(70) else d.pick(is_exact, rank=0)
    if x.rank and d.chance(30):
        return d.let(f"xp.{d.choice(['any', 'all'])}({condition(d, x)})", x, dtype="bool", shape=())
    return condition(d, scalar(d, x))


def positions(d, dim, x):
    """Valid indices into an axis that is not empty, from an exact value."""
    require(dim.low)
    if x.below == dim:
        return x
    if x.dtype.kind not in "iu" or x.dtype == "uint64" or not dim.is_static or dim.high > np.iinfo(x.dtype).max:
        x = cast(d, x, d.choice(["int64", "int32"]))
    size = d.size(dim)
    forms = [f"{x} % {size}", f"xp.clip({x}, 0, {size} - 1)", f"{x} & {2 ** (dim.low.bit_length() - 1) - 1}"]
    if x.dtype.kind == "i" and d.chance(25):
        return d.let(d.choice([f"{x} % {size} - {size}", f"{x} % {size} - 1"]), x)
    return d.let(d.choice(forms), x, below=dim)


def position(d, dim):
    """A scalar index."""
    if (found := d.find(lambda v: v.below == dim and not v.rank)) and not d.chance(15):
        return found
    return positions(d, dim, scalar(d, d.pick(is_exact)))


def small_count(d, limit):
    """A scalar from 0 to `limit`."""
    x = cast(d, scalar(d, d.pick(is_exact)), d.choice(["int64", "int32"]))
    return d.let(f"{x} % {limit + 1}", x)


def conformed(d, x, like):
    """`x` as a value of the type `like`, and no vaguer than that."""
    if x.is_float and not x.is_exact and like.is_exact:
        x = d.pick(is_exact)
    x = reshaped(d, x, like.shape)
    x = cast(d, x, like.dtype)
    if x.limit > like.limit:
        x = whole(d, x)
    return signed(d, x) if x.grade > like.grade else x
