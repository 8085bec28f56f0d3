"""Matrix products, convolutions and pools, with the work that usually comes before and after them."""

import math

from tests.differential import operands
from tests.differential.draft import require
from tests.differential.operands import cast, sum_of, summable
from tests.differential.rules.elementwise import activation, arithmetic, combined, with_number
from tests.differential.values import ONE, Grade, broadcast, derived, most, static

WORK = 100  # multiply-adds for each element that a step may make
CHANNELS = ([2, 1, 3, 4, 5, 8], [3, 8, 16, 17, 20, 24, 32, 48, 64, 70])


def _channels(d):
    return d.choice(d.choice(CHANNELS))


def _numbers(d):
    return d.weighted({"float32": 12, "float64": 4, "float16": 2, "int32": 2, "int8": 1, "uint8": 1, "int64": 1})


def _like(d, x):
    """The kind of data that keeps a product with `x` exact if it can be, and mostly finite."""
    return "whole" if x.limit < math.inf and not d.chance(15) else "ordinary"


def _epilogue(d, x, bias_shape, earlier):
    for _ in range(d.weighted({0: 3, 1: 3, 2: 3, 3: 1})):
        match d.weighted({"bias": 3, "activation": 3, "residual": 2, "number": 1, "other": 1}):
            case "bias":
                x = combined(
                    d, x, d.fresh(x.dtype, bias_shape, _like(d, x), constant=60), d.choice(["add", "add", "multiply"])
                )
            case "residual":
                x = combined(
                    d, x, earlier if earlier.shape == x.shape else operands.of_shape(d, x.dtype, x.shape), "add"
                )
            case "activation" if x.dtype.kind != "b":
                x = activation(d, x)
            case "number" if x.dtype.kind != "b":
                x = with_number(d, x)
            case _:
                x = arithmetic(d, x)
    return x


def _matrix(d, dtype, shape, kind):
    """One that is there already, or a new one, which may be stored transposed or come from elementwise work."""
    if (found := d.find(lambda v: v.shape == shape)) and d.chance(30):
        return found
    if len(shape) > 1 and d.chance(30):
        x = d.fresh(dtype, (*shape[:-2], shape[-1], shape[-2]), kind, constant=45)
        x = d.let(f"xp.swapaxes({x}, -1, -2)", x, shape=shape)
    else:
        x = d.fresh(dtype, shape, kind, constant=45)
    return with_number(d, x) if x.dtype.kind != "b" and d.chance(12) else x


def matmul(d):
    with d.changed(scale="blocks" if d.chance(50) else d.scale):
        return _product(d)


def _product(d):
    """A value times a new operand, on either side."""
    x = d.find(lambda v: v.rank) if d.chance(85 if d.depth else 45) else None
    x = summable(
        d,
        x
        or d.input(
            _numbers(d), d.shape(d.weighted({2: 6, 1: 1, 3: 2})), d.weighted({"whole": 5, "ordinary": 3, "awkward": 1})
        ),
    )
    if not x.is_float and d.chance(60):
        x = operands.whole(d, x, d.dtype("f"))
    if x.rank > 1 and d.chance(20):
        x = d.let(f"xp.swapaxes({x}, -1, -2)", x, shape=(*x.shape[:-2], x.shape[-1], x.shape[-2]))
    is_left = not d.chance(30)
    inner = x.shape[-1 if is_left else -min(x.rank, 2)]
    limit = min(
        d.room * max(inner.high, 1) // most(x.shape), d.room // max(inner.high, 1), WORK * d.room // most(x.shape)
    )
    new = d.weighted({"any": 8, "square": (8 if d.depth else 2) * (inner.high <= limit), "vector": 1})
    outer = [] if new == "vector" else [inner if new == "square" else d.dim(limit)]
    batch = d.choice([(), d.smaller(x.shape[:-2]), x.shape[:-2] or (static(2),) * d.chance(30)]) if outer else ()
    shape = (*batch, inner, *outer) if is_left else (*batch, *outer, inner)
    require(most(shape) <= 2 * d.room)
    y = _matrix(d, x.dtype, shape, _like(d, x) if not d.chance(8) else "awkward")
    a, b = (x, y) if is_left else (y, x)
    shape = (*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *(b.shape[-1:] if b.rank > 1 else ()))
    d.fuel -= 2
    return _epilogue(d, d.let(f"xp.matmul({a}, {b})", x, shape=shape, **sum_of(inner.high, a, b)), shape[-1:], x)


def through_rows(d):
    """A product, work along its rows, and then a reduction or a second product that leaves little of it."""
    dtype = _numbers(d)
    with d.changed(scale="medium"):
        rows, wide = d.dim(40), d.dim(40, low=6)
    batch, inner = d.choice([(), (static(2),), (static(3), ONE)]), static(d.choice([5, 8, 9]))
    require(most((*batch, rows, wide)) <= 4 * d.room)
    a = summable(d, d.input(dtype, (*batch, rows, inner), "whole"))
    b = _matrix(d, a.dtype, (*d.choice([batch, ()]), inner, wide), "whole")
    x = d.let(f"xp.matmul({a}, {b})", a, shape=(*batch, rows, wide), **sum_of(inner.high, a, b))
    x = _epilogue(d, x, (wide,), a)
    require(x.shape == (*batch, rows, wide) and x.dtype.kind != "b")
    top = d.let(f"xp.max({x}, -1, keepdims=True)", x, shape=(*batch, rows, ONE), grade=max(x.grade, Grade.EITHER_ZERO))
    d.fuel -= 3
    if d.chance(30):
        return top
    x = summable(d, combined(d, x, top, "subtract"))
    c = _matrix(d, x.dtype, (*d.choice([batch, ()]), wide, static(d.choice([2, 3]))), _like(d, x))
    return d.let(f"xp.matmul({x}, {c})", x, shape=(*batch, rows, c.shape[-1]), **sum_of(wide.high, x, c))


def _image(d):
    x = d.find(lambda v: v.rank in (3, 4, 5) and v.shape[1].is_static and v.is_filled and v.dtype.kind != "b")
    if x and d.chance(85 if x.rank == 4 else 40):
        return x
    shape = [static(_channels(d))]
    for _ in range(d.weighted({2: 12, 1: 3, 3: 1})):
        with d.changed(scale="medium"):
            shape.append(d.dim(min(d.room // most(shape), 40), low=2))
    batch = d.dim(min(d.room // most(shape), 3)) if d.chance(40) else ONE
    return d.input(_numbers(d), (batch, *shape), d.weighted({"whole": 6, "ordinary": 3, "awkward": 1}))


def _slides(d, x, sizes, *, pool=False):
    """A kernel with its options, and the shape of the positions."""
    size, step, gap, style = (
        d.choice(sizes),
        d.weighted({1: 5, 2: 3, 3: 1}),
        1 + d.chance(15),
        d.choice(["same", "none", "same"]),
    )
    kernel, stride, dilation, padding, shape = [], [], [], [], []
    for dim in x.shape[2:]:
        if d.chance(15):
            size, step, style = d.choice(sizes), 1 + d.below(3), "uneven"
        span = (size - 1) * gap + 1
        low, high = {"none": (0, 0), "same": ((span - 1) // 2, span // 2)}.get(style) or (d.below(3), d.below(3))
        low, high = (min(low, size // 2), min(high, size // 2)) if pool else (low, high)
        high += max(span - (dim.low + low + high), 0)
        kernel.append(size), stride.append(step), dilation.append(gap), padding.append((low, high))
        shape.append(derived(lambda n, more=low + high - span, step=step: (n + more) // step + 1, dim))
    return kernel, f"stride={stride}, padding={padding}, dilation={dilation}", shape


def _weights(d, x, shape):
    """Finite, since the contract does not say whether padding is multiplied."""
    return d.fresh(x.dtype, tuple(map(static, shape)), _like(d, x), constant=65)


def _convolved(d, x):
    x = summable(d, x if x.is_float or d.chance(30) else operands.whole(d, x, "float32"))
    channels, (kernel, options, positions) = x.shape[1].low, _slides(d, x, [3, 1, 3, 1, 2, 5])
    groups = d.choice([1, 1, 1, channels, d.choice([n for n in (1, 2, 3, 4) if channels % n == 0])])
    terms = channels // groups * math.prod(kernel)
    each = 1 + d.chance(20) if groups == channels > 1 else channels // groups if d.chance(25) else _channels(d)
    each = max(min(each, WORK * d.room // (terms * groups * most([x.shape[0], *positions]))), 1)
    w = _weights(d, x, (groups * each, channels // groups, *kernel))
    shape = (x.shape[0], w.shape[0], *positions)
    d.fuel -= 3
    y = d.let(f"xp.conv({x}, {w}, {options}, groups={groups})", x, shape=shape, **sum_of(terms, x, w))
    return _epilogue(d, y, (shape[1], *[ONE] * len(kernel)), x)


def pool(d, x=None):
    x = x or _image(d)
    require(x.dtype.kind != "b")
    kernel, options, positions = _slides(d, x, [2, 3], pool=True)
    is_mean = x.is_float and d.chance(35)
    call = f"xp.{'avg' if is_mean else 'max'}_pool({x}, {kernel}, {options})"
    # A window may be all padding, which is no whole number.
    return d.let(
        call,
        x,
        shape=(*x.shape[:2], *positions),
        grade=Grade.INEXACT if is_mean else max(x.grade, Grade.EITHER_ZERO),
        limit=math.inf,
    )


def conv(d):
    """A chain of layers."""
    first = _image(d)
    x = _convolved(d, first)
    while x.rank == first.rank and x.shape[1].is_static and x.is_filled and d.fuel > -3 and d.chance(35):
        x = pool(d, x) if d.chance(40) else _convolved(d, x)
    return combined(d, x, first, "add") if x.shape == first.shape and d.chance(30) else x


def conv_transpose(d):
    x = _image(d)
    x = summable(d, cast(d, x, x.dtype if x.is_float else "int32"))
    channels, axes = x.shape[1].low, x.rank - 2
    groups = d.choice([n for n in (1, 1, 2, channels) if channels % n == 0])
    size, stride, gap = d.choice([2, 3, 1, 4]), d.choice([2, 1, 3]), 1 + d.chance(15)
    w = _weights(d, x, (channels, d.choice([1, 2, 5]), *[size] * axes))
    positions = [derived(lambda n: (n - 1) * stride + (size - 1) * gap + 1, dim) for dim in x.shape[2:]]
    call = f"xp.conv_transpose({x}, {w}, stride={[stride] * axes}, dilation={[gap] * axes}, groups={groups})"
    d.fuel -= 3
    shape = (x.shape[0], static(w.shape[1].low * groups), *positions)
    return d.let(call, x, shape=shape, **sum_of(channels // groups * size**axes, x, w))


RULES = {matmul: 18, conv: 12, through_rows: 4, pool: 1, conv_transpose: 1}
