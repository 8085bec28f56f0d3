"""Reductions, running totals, sorts and selections."""

from tests.differential import operands
from tests.differential.draft import require
from tests.differential.operands import condition, is_exact, sum_of, summable
from tests.differential.rules.elementwise import combined
from tests.differential.rules.movement import with_axis
from tests.differential.values import ONE, Grade, most, spliced, static, unknown


def _widened(x):
    return x.dtype if x.is_float else "uint64" if x.dtype.kind == "u" else "int64"


def _factors(d, x):
    """Floats whose products are exact."""
    if not x.is_float:
        return x
    x = operands.whole(d, x)
    return d.let(f"xp.where({x} < 0, -1, xp.ones_like({x}))", x, limit=1)


def reduced(d, keep=None):
    x, first = with_axis(d)
    axes = tuple(axis for axis in range(x.rank) if axis == first or d.chance(30))
    keep = d.chance(30) if keep is None else keep
    shape = [ONE if axis in axes else dim for axis, dim in enumerate(x.shape) if keep or axis not in axes]
    has_elements = all(x.shape[axis].low for axis in axes)
    choices = {"sum": 6, "max": 2 * has_elements, "min": has_elements}
    function = d.weighted(choices | dict.fromkeys(["any", "all", "prod", "count_nonzero"], x.is_exact))
    known = {"grade": max(x.grade, Grade.EITHER_ZERO)}
    if function == "sum":
        x = summable(d, x)
        known = sum_of(most([x.shape[axis] for axis in axes]), x)
    elif function == "prod":
        x = _factors(d, x)
    elif function in ("any", "all", "count_nonzero"):
        x, known = condition(d, x), {"dtype": "int64" if function == "count_nonzero" else "bool"}
    if function in ("sum", "prod") and x.dtype.kind != "b":
        known["dtype"] = _widened(x)
    return x, d.let(f"xp.{function}({x}, {axes}{', keepdims=True' * keep})", x, shape=shape, **known)


def centred(d):
    """A reduction that is used beside its operand, which fusion makes one loop over rows."""
    return combined(d, *reduced(d, keep=True))


def softmax(d):
    x, axis = with_axis(d, lambda v: v.is_filled, kinds="f")
    e = d.let(f"xp.exp({x} - xp.max({x}, {axis}, keepdims=True))", x, grade=Grade.INEXACT)
    return d.let(f"{e} / xp.sum({e}, ({axis},), keepdims=True)", e)


def _with_ties(d, x):
    """Often with few different values, since only ties show which of several positions is chosen."""
    return operands.whole(d, x, "float32") if d.chance(30) else condition(d, x) if d.chance(20) else x


def extreme_position(d):
    x, axis = with_axis(d, lambda v: v.is_exact and v.is_filled)
    x = _with_ties(d, x)
    function, shape = d.choice(["max", "min"]), spliced(x.shape, axis)
    if d.chance(15):
        return d.let(f"xp.arg{function}({x})", x, dtype="int64", shape=())
    if d.chance(30):
        d.let(f"xp.{function}({x}, {axis})", x, shape=shape, grade=Grade.EITHER_ZERO)
    return d.let(f"xp.arg{function}({x}, {axis})", x, dtype="int64", shape=shape, below=x.shape[axis])


def running(d):
    x, axis = with_axis(d)
    function = d.weighted({"cumsum": 4, "cumprod": x.is_exact, "maximum": x.is_exact, "minimum": x.is_exact})
    if function == "cumsum":
        x = summable(d, x)
        return d.let(f"xp.cumsum({x}, {axis})", x, **sum_of(x.shape[axis].high, x) | {"dtype": _widened(x)})
    if function == "cumprod":
        x = _factors(d, x)
        return d.let(f"xp.cumprod({x}, {axis})", x, dtype=_widened(x))
    return d.let(f"np.{function}.accumulate({x}, {axis})", x, grade=Grade.EITHER_ZERO)


def ordered(d):
    x, axis = with_axis(d, is_exact)
    x, dim, descending = _with_ties(d, x), x.shape[axis], d.chance(40)
    d.fuel -= 2
    match d.below(3):
        case 0:
            return d.let(f"xp.sort({x}, {axis}, descending={descending})", x)
        case 1:
            return d.let(f"xp.argsort({x}, {axis}, descending={descending})", x, dtype="int64", below=dim)
    k = d.choice([k for k in (1, 2, 5, 0, 20, dim.low) if k <= dim.low])
    values, where = d.name(), d.name()
    d.write(f"{values}, {where} = xp.top_k({x}, {k}, {axis}, {descending})")
    d.let(where, x, dtype="int64", shape=spliced(x.shape, axis, static(k)), below=dim)
    return d.let(values, x, shape=spliced(x.shape, axis, static(k)))


def suppressed(d):
    scores = d.pick(lambda v: v.is_exact and most(v.shape) * d.repeats <= 600, kinds="f", rank=1)
    boxes = d.fresh(d.choice(["float32", "float64"]), (*scores.shape, static(4)), "whole")
    require(d.fuel > 0)
    d.fuel -= 3
    call = f"xp.non_max_suppression({boxes}, {scores}, {d.choice([0.5, 0.25, 0.0, 1.0])}, {d.choice([None, 3, 0])})"
    return d.let(call, scores, dtype="int64", shape=(unknown(0, scores.shape[0].high),))


RULES = {reduced: 9, centred: 3, softmax: 1, extreme_position: 6, running: 4, ordered: 4, suppressed: 1}
