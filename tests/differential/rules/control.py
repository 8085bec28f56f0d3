"""Loops, branches and maps. Their bodies are steps like any others, and can use every value around them."""

import dataclasses
import math

from hypothesis import strategies as st

from tests.differential import operands
from tests.differential.arrays import WHOLE_LIMIT
from tests.differential.draft import listed, require
from tests.differential.operands import condition, conformed, flag, is_exact, small_count
from tests.differential.rules import collective, elementwise, movement, products
from tests.differential.values import Grade, Value, most, spliced, unknown

MAX_DEPTH = 3
MAX_REPEATS = 600  # of a body, which the oracle runs in Python
ELEMENTWISE = {rule: n for rule, n in elementwise.RULES.items() if rule is not elementwise.broadcast_at_run_time}
_PERCENTS = st.integers(0, 99)


@st.composite
def _step(draw, d, rules, percent):
    """A strategy of its own, so that Hypothesis can delete it as a whole."""
    if d.fuel <= 0 or draw(_PERCENTS) < 100 - percent:
        return False
    if d.attempt(d.weighted(rules)):
        d.fuel -= 1
    return True


def steps(d, rules=None, percent=60):
    """Writes steps while there is fuel and a coin says so."""
    nested = {rule: n * d.nesting * (d.depth < MAX_DEPTH) for rule, n in RULES.items()}
    rules = rules or {**elementwise.RULES, **movement.RULES, **collective.RULES, **products.RULES, **nested}
    for _ in range(12):
        if not d.draw(_step(d, rules, percent)):
            break


def _types(d, values, growth=0):
    """What a body must give for each of these. With `growth`, the first axis of some may change size."""
    types = []
    for x in values:
        grade = Grade.INEXACT if d.chance(30) else max(x.grade, Grade.EITHER_ZERO if d.chance(70) else Grade.EXACT)
        like = dataclasses.replace(x, grade=grade, limit=max(x.limit, WHOLE_LIMIT), below=None)
        if growth and x.rank and most(x.shape[1:]) * (x.shape[0].high + growth) <= d.room and d.chance(22):
            like = dataclasses.replace(like, shape=(unknown(0, x.shape[0].high + growth), *x.shape[1:]))
        types.append(like)
    return types


def _resized(d, old, latest):
    """With one more row, or with fewer."""
    match d.below(4):
        case 0:
            return f"{old}[1:]"
        case 1 if old.is_exact and old.rank == 1:
            return f"{old}[{condition(d, old)}]"
    row = conformed(d, latest, dataclasses.replace(old, shape=old.shape[1:]))
    return f"xp.concatenate([{old}, {row}[None]])" if not d.chance(30) else f"xp.concatenate([{row}[None], {old}])"


def _fits(x, like):
    return (x.dtype, x.shape) == (like.dtype, like.shape) and x.grade <= like.grade and x.limit <= like.limit


def _next(d, old, latest):
    """Mostly the old value mixed with the latest. Else any that fits: itself, another carry, or one from outside."""
    if d.chance(20):
        return d.choice(d.visible(lambda v: _fits(v, old)) or [old])
    new = conformed(d, latest, dataclasses.replace(old, grade=max(old.grade, Grade.EITHER_ZERO), limit=math.inf))
    return conformed(d, new if d.chance(25) else elementwise.combined(d, old, new), old)


def _invariant(d, rules):
    """Steps that use only values from outside the block."""
    with d.changed(values=d.values[: d.captured]):
        steps(d, rules, percent=70)
        made = d.values[d.captured :]
    d.values += made


def _advanced(d, carries, firsts, rules=None):
    """Writes a body, and gives what it returns for each carry."""
    start = len(d.values)
    if d.chance(25):
        _invariant(d, rules)
    if rules is None and d.fuel > 0 and d.chance(12):
        d.attempt(d.weighted(products.RULES))
    steps(d, rules)
    made = d.values[start:] or d.values[-len(carries) :]
    results = []
    for number, (old, first) in enumerate(zip(carries, firsts, strict=True)):
        latest = made[-1 - number % len(made)]
        results.append(_next(d, old, latest) if old.shape == first.shape else _resized(d, old, latest))
    if len(carries) > 1 and _fits(carries[0], carries[1]) and _fits(carries[1], carries[0]) and d.chance(50):
        results[:2] = d.choice([(carries[1], results[0]), (carries[1], carries[0]), (results[0], results[0])])
    return results


def _firsts(d, repeats=1):
    """The values that enter a loop or a branch, which may be one twice."""
    values = [d.pick(lambda v: most(v.shape) * repeats <= 4 * d.room)]
    while len(values) < 3 and d.chance(35):
        values.append(operands.of_shape(d, values[0].dtype, values[0].shape) if d.chance(50) else d.pick())
    return values


def _afterwards(d, call, types, firsts):
    """A size that could change is another one afterwards."""
    pairs = zip(types, firsts, strict=True)
    resized = [
        x if x.shape == first.shape else dataclasses.replace(x, shape=(unknown(0, x.shape[0].high), *x.shape[1:]))
        for x, first in pairs
    ]
    return d.unpack(call, resized)


def fori(d):
    x, dim = d.find(lambda v: v.rank and 0 < v.shape[0].high <= min(MAX_REPEATS // d.repeats, 40)), None
    if x and d.chance(35):  # over the rows of an array
        dim, trips, bounds = x.shape[0], x.shape[0].high, f"0, {x}.shape[0]"
    elif d.chance(40):
        trips, bounds = 5, f"{d.choice([0, 1, -1])}, {small_count(d, 4)}"
    else:
        trips, bounds = 4, d.choice(["0, 3", "0, 2", "1, 5", "0, 1", "2, 2"])
    firsts = _firsts(d, trips)
    types = _types(d, firsts, trips)
    with d.function("i, carry", trips) as body:
        counter = d.let("xp.asarray(i, 'int64')", Value("", "int64", ()), below=dim)
        carries = d.unpack("carry", types)
        if dim:
            d.let(f"{x}[{counter}]", x, shape=x.shape[1:])
        d.write(f"return {listed(_advanced(d, carries, firsts))}")
    return _afterwards(d, f"xp.fori_loop({bounds}, {body}, {listed(firsts)})", types, firsts)


def while_(d):
    trips = d.choice([3, 2, 5])
    firsts = _firsts(d, trips)
    types = _types(d, firsts, trips)
    with d.function("state", trips) as test:
        d.unpack("state[1]", types)
        d.write(f"return (state[0] < {trips}){f' & ((state[0] < 1) | {flag(d)})' if d.chance(70) else ''}")
    with d.function("state", trips) as body:
        d.write(f"return state[0] + 1, {listed(_advanced(d, d.unpack('state[1]', types), firsts))}")
    return _afterwards(d, f"xp.while_loop({test}, {body}, (0, {listed(firsts)}))[1]", types, firsts)


def masked_while(d):
    """Whole arrays iterate until no element is active, and `where` holds the others still.

    Some bodies look at other elements, or change those that are finished, so cannot run element by element.
    """
    x, trips = d.pick(lambda v: v.is_exact and v.rank), d.choice([3, 6, 9])
    counts = d.let(f"xp.zeros({x}.shape, 'int32')", x, dtype="int32")
    other = operands.of_shape(d, x.dtype, x.shape)
    firsts = [x, other][: 1 + d.chance(40)]
    types = [dataclasses.replace(x, grade=Grade.EITHER_ZERO, limit=math.inf, below=None), *_types(d, firsts[1:])]
    goes_on = d.choice(["({x} != 1)", "(abs({x}) < 50)", "({x} > 0)", "({x} != {other})" if other.is_exact else "True"])
    style = d.choice(["counts", "trips", "carried"])
    bound = f"(state[{1 if style == 'counts' else 0}] < {trips})"

    def active(value):
        return (
            "state[2]"
            if style == "carried"
            else goes_on.format(x=value, other=other)
            + f" & (state[1] < {trips})" * (style == "counts" or goes_on == "True")
        )

    with d.function("state", trips) as test:
        d.write(f"return xp.any({active('state[3]')}){f' & {bound}' * (style != 'counts')}")
    with d.function("state", trips) as body:
        mask = d.let(active("state[3]"), x, dtype="bool")
        carries = d.unpack("state[3:]", types)
        results = _advanced(d, carries, firsts, None if d.chance(15) else ELEMENTWISE)
        held = [f"xp.where({mask}, {new}, {old})" for new, old in zip(results, carries, strict=True)]
        if len(held) > 1 and d.chance(25):
            held[1] = results[1]
        still = f"{mask} & {goes_on.format(x=results[0], other=other)}" if style == "carried" else "state[2]"
        d.write(f"return state[0] + 1, state[1] + {mask}, {still}, {', '.join(map(str, held))}")
    state = d.name("s")
    start = f"(0, {counts}, {f'{counts} == 0' if style == 'carried' else 0}, {', '.join(map(str, firsts))})"
    d.write(f"{state} = xp.while_loop({test}, {body}, {start})")
    if d.chance(30):
        d.let(f"xp.asarray({state}[0])", counts, dtype="int64", shape=())
    d.let(f"{state}[1]", counts)
    return d.unpack(f"{state}[3:]", types)


def _rows(d, axes):
    """Arrays to take the rows of, and their axes."""
    limit = min(MAX_REPEATS // d.repeats, 600 if axes else 40)
    if axes and d.chance(35):  # enough small elements to fill vectors
        with d.changed(scale="blocks"):
            x = d.input(d.dtype(), (d.dim(min(limit, 130)), *[d.dim(9) for _ in range(d.below(2))]))
    else:
        x = d.pick(lambda v: v.rank and v.shape[0].high <= limit)
    axis = d.choice([axis for axis, dim in enumerate(x.shape) if dim.high <= limit]) if axes and d.chance(25) else 0
    if not d.chance(35):
        return x.shape[axis], [(x, axis)]
    other = d.find(lambda v: v is not x and v.shape[:1] == (x.shape[axis],)) or d.fresh(d.dtype(), (x.shape[axis],))
    return x.shape[axis], [(x, axis), (other, 0)]


def _stackable(d, outside):
    """The latest value, with a shape that is the same each time and that an empty batch also tells."""
    x = d.values[-1]
    if any(dim.unknown and dim not in outside for dim in x.shape) or x.rank > 3:
        x = operands.scalar(d, x)
    return x if all(dim.is_static for dim in x.shape) else d.let(f"xp.reshape({x}, {d.sizes(x.shape)})", x)


def _row_types(arrays):
    return [dataclasses.replace(x, shape=spliced(x.shape, axis), below=None) for x, axis in arrays]


def _dims(d):
    return {dim for x in d.values for dim in x.shape}


def scan(d):
    length, arrays = _rows(d, axes=False)
    firsts, outside = _firsts(d, length.high), _dims(d)
    types = _types(d, firsts, length.high)
    with d.function("carry, row", length.high) as body:
        carries = d.unpack("carry", types)
        d.unpack("row", _row_types(arrays))
        results = _advanced(d, carries, firsts)
        y = _stackable(d, outside)
        d.write(f"return {listed(results)}, ({y},)")
    require(most((length, *y.shape)) <= 4 * d.room)
    result = d.name("s")
    d.write(f"{result} = xp.scan({body}, {listed(firsts)}, {listed(x for x, _ in arrays)}, reverse={d.chance(30)})")
    _afterwards(d, f"{result}[0]", types, firsts)
    return d.unpack(f"{result}[1]", [dataclasses.replace(y, shape=(length, *y.shape), below=None)])


def vmap(d):
    (length, arrays), outside = _rows(d, axes=True), _dims(d)
    with d.function("*row", length.high) as body:
        d.unpack("row", _row_types(arrays))
        with d.changed(nesting=5):  # lanes that take different paths
            d.fuel += 2 * (d.depth == 1)
            if d.depth < MAX_DEPTH and d.chance(50):
                d.attempt(d.weighted(RULES))
            steps(d)
        y = _stackable(d, outside)
        d.write(f"return ({y},)")
    require(most((length, *y.shape)) <= 4 * d.room)
    axis = d.below(y.rank + 1) if d.chance(20) else 0
    call = f"xp.vmap({body}, {listed(axis for _, axis in arrays)}, out_axes={axis}){listed(x for x, _ in arrays)}"
    return d.unpack(call, [dataclasses.replace(y, shape=(*y.shape[:axis], length, *y.shape[axis:]), below=None)])


def _branches(d, count, choose):
    firsts = _firsts(d)
    types, names = _types(d, firsts, 1), []
    rules = ELEMENTWISE | {movement.table_lookup: 4} if d.chance(50) else None
    for _ in range(count):
        with d.function("*given") as name:
            given = d.unpack("given", types)
            d.write(f"return {listed(given if d.chance(15) else _advanced(d, given, firsts, rules))}")
        names.append(name)
    return _afterwards(d, f"{choose(names)}, {', '.join(map(str, firsts))})", types, firsts)


def cond(d):
    test = flag(d) if not d.chance(10) else operands.scalar(d, d.pick(is_exact))
    return _branches(d, 2, lambda names: f"xp.cond({test}, {', '.join(names)}")


def switch(d):
    count = d.choice([2, 3, 3, 4])
    index = f"{small_count(d, count - 1)}{' - 1' * d.chance(20)}"
    return _branches(d, count, lambda names: f"xp.switch({index}, [{', '.join(names)}]")


RULES = {fori: 10, while_: 6, masked_while: 7, scan: 5, vmap: 10, cond: 8, switch: 3}
