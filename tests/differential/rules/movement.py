"""Steps that move elements without changing them, and lookups and updates."""

import itertools

from tests.differential import operands
from tests.differential.draft import listed, require
from tests.differential.operands import condition, either, is_exact, of_shape, position, positions, small_count
from tests.differential.rules.elementwise import combined
from tests.differential.values import ONE, Grade, Value, derived, most, product, spliced, static, unknown

SLICES = [":", "1:", ":-1", "::-1", "::2", "1:-1", "2::3", ":3", "-2:", "-2::-2"]


def with_axis(d, suits=lambda _: True, **options):
    x = d.pick(lambda v: v.rank and suits(v), **options)
    return x, x.rank - 1 - d.below(x.rank)


def at_axis(axis, index):
    return ", ".join([":"] * axis + [str(index)])


def _cut(dim, text):
    cut = slice(*(int(part) if part else None for part in text.split(":")))
    return dim if text in (":", "::-1") else derived(lambda size: len(range(size)[cut]), dim)


def _window(d, x):
    """A basic index, and the shape that it gives."""
    texts = [d.choice(["0", "-1"]) if dim.low and d.chance(12) else d.choice([":", *SLICES]) for dim in x.shape]
    return ", ".join(texts), [_cut(dim, text) for dim, text in zip(x.shape, texts, strict=True) if ":" in text]


def sliced(d):
    x, _ = with_axis(d)
    index, shape = _window(d, x)
    return d.let(f"{x}[{index}]", x, shape=shape)


def sliced_by_data(d):
    x, axis = with_axis(d)
    bound = small_count(d, min(x.shape[axis].high + 1, 100))
    text = d.choice([f":{bound}", f"{bound}:", f"{bound}:{bound} + 3", f"{bound}::-1"])
    return d.let(f"{x}[{at_axis(axis, text)}]", x, shape=spliced(x.shape, axis, unknown(0, x.shape[axis].high)))


def transposed(d):
    x = d.pick(lambda v: v.rank > 1)
    order = d.choice(list(itertools.permutations(range(x.rank)))[1:])
    return d.let(f"xp.transpose({x}, {order})", x, shape=[x.shape[axis] for axis in order])


def reshaped(d):
    x, axis = with_axis(d)
    dim, shapes = x.shape[axis], [(product(x.shape),)]
    if x.rank < 4:
        shapes += [spliced(x.shape, axis, dim, ONE), spliced(x.shape, axis, ONE, dim)]
        factors = [n for n in (2, 3, 4, 8) if dim.is_static and dim.low % n == 0]
        shapes += [spliced(x.shape, axis, static(dim.low // n), static(n)) for n in factors]
    if x.rank > 1:
        shapes += [x.shape[::-1], (product(x.shape[:-1]), x.shape[-1]), (x.shape[0], product(x.shape[1:]))]
    shape = d.choice(shapes)
    sizes = [d.size(n) if n.is_static or n in x.shape else None for n in shape]
    if None in sizes:
        merged = x.shape if len(shape) == 1 else x.shape[:-1] if sizes[0] is None else x.shape[1:]
        sizes[sizes.index(None)] = " * ".join(map(d.size, merged))
    return d.let(f"xp.reshape({x}, {listed(sizes)})", x, shape=shape)


def expanded(d):
    x = d.pick(lambda v: v.rank < 4)
    shape = (d.dim(d.room // most(x.shape)), *x.shape)
    return d.let(f"xp.broadcast_to({x}, {d.sizes(shape)})", x, shape=shape)


def concatenated(d):
    x, axis = with_axis(d)
    if x.rank < 4 and d.chance(25):
        y = of_shape(d, x.dtype, x.shape)
        shape = spliced(x.shape, axis, static(2), x.shape[axis])
        return d.let(f"xp.stack([{x}, {y}], {axis})", x, shape=shape, **either(x, y))
    lengths = [d.dim(x.shape[axis].high + 5) if d.chance(50) else x.shape[axis] for _ in range(1 + d.chance(25))]
    parts = [of_shape(d, x.dtype, spliced(x.shape, axis, length)) for length in lengths]
    parts.insert(d.below(len(parts) + 1), x)
    shape = spliced(x.shape, axis, derived(lambda *sizes: sum(sizes), x.shape[axis], *lengths))
    return d.let(f"xp.concatenate({listed(parts)}, {axis})", x, shape=shape, **either(*parts))


def padded(d):
    x, _ = with_axis(d)
    widths = [d.choice([(0, 0), (1, 1), (0, 1), (2, 0), (3, 2)]) for _ in x.shape]
    modes = ["", "constant_values=1", *[f"mode={mode!r}" for mode in ("edge", "wrap", "reflect") if x.is_filled]]
    shape = [derived(lambda size, more=more: size + sum(more), dim) for dim, more in zip(x.shape, widths, strict=True)]
    return d.let(f"xp.pad({x}, {widths}, {d.choice(modes)})", x, shape=shape)


def stencil(d):
    x, axis = with_axis(d)
    if d.chance(50):
        return combined(d, d.let(f"xp.roll({x}, {d.choice([1, -1, 3])}, {axis})", x), x)
    shape = spliced(x.shape, axis, _cut(x.shape[axis], "1:"))
    return combined(d, *(d.let(f"{x}[{at_axis(axis, text)}]", x, shape=shape) for text in ("1:", ":-1")))


def source(d):
    """A value from sizes alone."""
    x, axis = with_axis(d)
    dim, dtype = x.shape[axis], d.dtype("iuf")
    match d.below(4):
        case 0:
            return d.let(f"xp.arange({d.size(dim)})", Value("", "int64", (dim,)), below=dim)
        case 1:
            return d.let(f"xp.asarray({x}.shape[{axis}] * 3 // 2)", Value("", "int64", ()))
        case 2:
            return d.let(f"xp.arange({small_count(d, 9)}, dtype='int64')", Value("", "int64", (unknown(0, 9),)))
    return d.let(f"xp.full({x}.shape, {d.below(3)}, {dtype.name!r})", Value("", dtype, x.shape, limit=2))


def gathered(d):
    x, axis = with_axis(d, lambda v: v.is_filled)
    if d.chance(30):
        return d.let(f"{x}[{at_axis(axis, position(d, x.shape[axis]))}]", x, shape=spliced(x.shape, axis))
    if d.chance(25):
        shape = spliced(x.shape, axis, d.dim(x.shape[axis].high + 5))
        index = positions(d, x.shape[axis], of_shape(d, "int32", shape))
        return d.let(f"xp.take_along_axis({x}, {index}, {axis})", x, shape=shape)
    index = positions(d, x.shape[axis], d.pick(lambda v: v.is_exact and v.rank + x.rank <= 5))
    if x.rank == 2 and d.chance(30):
        other = positions(d, x.shape[1 - axis], of_shape(d, "int64", index.shape))
        return d.let(f"{x}[{f'{other}, {index}' if axis else f'{index}, {other}'}]", x, shape=index.shape)
    return d.let(f"xp.take({x}, {index}, {axis})", x, shape=spliced(x.shape, axis, *index.shape))


def table_lookup(d):
    """In constants, where the index may be known to be in range. Some lookups walk on through a second table."""
    x, rows = (
        d.pick(lambda v: v.is_exact and v.rank < 4),
        static(d.choice([4, 1, 2, 7, 8, 9, 16, 17, 32, 100, 256, 1000])),
    )
    index = x if x.dtype == "uint8" and rows.low >= 256 else positions(d, rows, x)
    for _ in range(d.weighted({0: 4, 1: 2, 2: 1})):
        low, dtype = d.choice([0, 0, -rows.low]), d.choice(["int32", "int64", "int16"])
        links = f"data('int64', {rows.low}, 'awkward', {d.below(8)}) % {rows.low - low} + {low}"
        index = d.let(f"xp.asarray(({links}).astype({dtype!r}))[{index}]", index, dtype=dtype)
    for _ in range(1 + d.chance(30)):
        table = d.constant(d.dtype(), (rows, *[static(d.choice([3, 8, 17]))] * d.chance(25)))
        result = d.let(f"{table}[{index}]", table, shape=(*index.shape, *table.shape[1:]))
    return result


def guarded_lookup(d):
    """The index may be out of range where the lookup is not reached."""
    x = d.constant(d.dtype(), (static(d.choice([4, 9, 40])),)) if d.chance(40) else d.pick(rank=1)
    index = operands.cast(d, operands.scalar(d, d.pick(is_exact)), "int64")
    test, other = f"({index} >= 0) & ({index} < {x}.shape[0])", f"xp.zeros((), {x.dtype.name!r})"
    forms = [
        f"xp.cond({test}, lambda: {x}[{index}], lambda: {other})",
        f"xp.fori_loop(0, xp.where({test}, 2, 0), lambda i, _: {x}[{index}], {other})",
        f"xp.while_loop(lambda s: (s[0] < 2) & {test}, lambda s: (s[0] + 1, {x}[{index}]), (0, {other}))[1]",
    ]
    return d.let(d.choice(forms), x, shape=())


def filtered(d):
    x, axis = with_axis(d)
    if x.is_exact and d.chance(50):
        mask, count = condition(d, x), unknown(0, most(x.shape))
        if d.chance(25):
            return d.let(f"xp.nonzero({mask})[{axis}]", x, dtype="int64", shape=(count,))
        return d.let(f"{x}[{mask}]", x, shape=(count,))
    mask = of_shape(d, "bool", x.shape[axis : axis + 1])
    return d.let(f"{x}[{at_axis(axis, mask)}]", x, shape=spliced(x.shape, axis, unknown(0, x.shape[axis].high)))


def _update(d, x, index, shape, how, value=None):
    value = value or of_shape(d, x.dtype, d.smaller(tuple(shape)))
    known = either(x, value)
    if how != "set":
        require(x.is_exact and value.is_exact)
        if x.is_float and how in ("add", "multiply"):  # repeated updates come in any order
            x, value, how = operands.whole(d, x), operands.whole(d, value), "add"
            known = operands.sum_of(most(shape) + 1, max(x, value, key=lambda v: v.limit))
            require(known["grade"] < Grade.INEXACT)
        known["grade"] = Grade.EITHER_ZERO
    return d.let(f"updated({x}, np.s_[{index}], {how!r}, {value})", x, **known)


def _how(d):
    return d.weighted({"set": 5, "add": 3, "max": 1, "min": 1, "multiply": 1})


def window_updated(d):
    x, axis = with_axis(d)
    if d.chance(25):  # from an overlapping part of itself
        to, source = d.choice([("1:", ":-1"), (":-1", "1:"), ("::-1", ":")])
        return d.let(f"updated({x}, np.s_[{at_axis(axis, to)}], 'set', {x}[{at_axis(axis, source)}])", x)
    if x.shape[axis].low and d.chance(50):
        index, shape = at_axis(axis, position(d, x.shape[axis])), spliced(x.shape, axis)
        if d.chance(50):
            row = d.let(f"{x}[{at_axis(axis, d.choice(['0', '-1']))}]", x, shape=shape)
            return _update(d, x, index, shape, "set", combined(d, row, row, "add"))
        return _update(d, x, index, shape, _how(d))
    return _update(d, x, *_window(d, x), _how(d))


def scattered(d):
    x, axis = with_axis(d, lambda v: v.is_filled)
    index = positions(d, x.shape[axis], d.pick(lambda v: v.is_exact and v.rank in (1, 2)))
    shape = spliced(x.shape, axis, *index.shape)
    require(most(shape) <= d.room)
    return _update(d, x, at_axis(axis, index), shape, _how(d))


RULES = {
    **{sliced: 5, sliced_by_data: 1, transposed: 4, reshaped: 4, expanded: 1, concatenated: 3, padded: 2, stencil: 3},
    **{source: 2, gathered: 4, table_lookup: 5, guarded_lookup: 3, filtered: 2, window_updated: 4, scattered: 3},
}
