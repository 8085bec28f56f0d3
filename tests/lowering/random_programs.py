"""Seeded random programs that mix what fusion, bufferisation and vectorisation must get right together.

Every value is an integer, or a float that holds a small one, so the answers are exact in any order. A program is a
list of Python expressions, which NumPy and mlc both evaluate and which a failing test can print.
"""

import math
import random

import numpy as np

from tests.helpers import PLAIN

SIZES = [1, 2, 3, 4, 5, 8, 9, 16, 17, 31, 33, 64, 70, 130, 257]
DTYPES = ["int32", "int32", "int64", "uint8", "int16"]
MAX_ELEMENTS = 400_000


def fit(xp, value, like):
    """`value`, made to have the shape and dtype of `like`."""
    flat = value.reshape(-1)
    return flat[xp.arange(like.size) % flat.shape[0]].reshape(like.shape).astype(like.dtype)


def put(array, index, value, kind="set"):
    if not isinstance(array, np.ndarray | np.generic):
        return getattr(array.at[index], kind)(value)
    array = np.array(array)
    if kind == "set":
        array[index] = value
    else:
        {"add": np.add, "max": np.maximum}[kind].at(array, index, value)
    return array


def run(steps, xp, values):
    """Evaluate steps over a list of values, and give the longer list."""
    values = list(values)
    for step in steps:
        with np.errstate(all="ignore"):
            result = eval(step, {"xp": xp, "np": np, "v": values[:], "fit": fit, "put": put, "run": run})
        values += result if isinstance(result, tuple) else [result]
    return values


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        shape = [self.random.choice(SIZES) for _ in range(self.random.choice([1, 2, 2, 2, 3]))]
        while math.prod(shape) > MAX_ELEMENTS // 4:
            shape[shape.index(max(shape))] //= 2
        numbers = np.random.default_rng(seed)
        shapes = [shape, shape, shape[-1:], []]
        self.inputs = [np.asarray(numbers.integers(-9, 10, s)).astype(self.random.choice(DTYPES)) for s in shapes]
        self.steps, values = self.block(self.inputs, self.random.randint(4, 14), depth=0)
        self.outputs = sorted({len(values) - 1, *self.random.sample(range(len(values)), 3)})

    def __call__(self, xp, *inputs):
        values = run(self.steps, xp, inputs)
        return tuple(values[position] for position in self.outputs)

    def block(self, values, length, depth):
        steps = []
        while len(steps) < length:
            step = self.step(values, depth)
            try:
                longer = run([step], PLAIN, values)
            except (ValueError, IndexError, TypeError, OverflowError, MemoryError):
                continue
            if all(0 < value.size <= MAX_ELEMENTS and value.dtype.kind in "iu" for value in longer):
                steps, values = [*steps, step], longer
        return steps, values

    def pick(self, values):
        """Mostly a recent value, so that chains form."""
        return max(len(values) - 1 - int(self.random.expovariate(0.4)), self.random.randrange(2))

    def step(self, values, depth):
        choose, i, j = self.random.choice, self.pick(values), self.pick(values)
        if depth < 2 and self.random.random() < 0.15:
            return self.control(values, depth)
        a, b, shape = f"v[{i}]", f"v[{j}]", values[i].shape
        if values[i].size * values[j].size > MAX_ELEMENTS * 50 and shape != values[j].shape:
            b = a
        axis = self.random.randrange(max(len(shape), 1))
        axes = tuple(sorted(self.random.sample(range(len(shape)), self.random.randint(0, len(shape)))))
        cut = (
            ", ".join(choose([":", ":", "1:", ":-1", "::2", "::-1", "1:-1", "2::3", "0", "-1"]) for _ in shape) or "..."
        )
        scalar = f"(v[{self.pick(values)}].reshape(-1)[0].astype('int64') % {a}.shape[0])"
        positions = f"({b}.reshape(-1)[:40].astype('int64') % {a}.shape[{axis}] - {choose([0, 1])})"
        small_a, small_b, real = f"({a} % 5)", f"({b} % 3)", choose(["float32", "float64"])
        return choose(
            [
                f"{a} {choose('+-*^&')} {b}",
                f"{a} {choose('+-*^')} fit(xp, {b}, {a})",
                f"{a} {choose(['//', '%', '+', '*', '>>'])} {choose([2, 3, 7])}",
                f"{a} {choose(['//', '%'])} {b}",
                f"xp.where({a} > {b}, {a}, {choose([b, '1'])})",
                f"xp.maximum({a}, {b})",
                f"{a}.astype({choose(DTYPES)!r})",
                f"{a}.{choose(['sum', 'max', 'min'])}(axis={axes}, keepdims={choose([True, False])})",
                f"{a} - {a}.{choose(['sum', 'max'])}(axis={choose([axis, -1])}, keepdims=True)",
                f"({a} // 3) * ({a} // 3).sum(axis=-1, keepdims=True)",
                f"{a}.{choose(['argmax', 'argmin'])}(axis={choose([axis, None])})",
                f"({a}.max(axis={axis}), {a}.argmax(axis={axis}))",
                f"({a} > 7).{choose(['any', 'all'])}(axis={axes}).astype('int32')",
                f"{small_a}.astype({real!r}).sum(axis={axes}).astype('int64')",
                f"{small_a}.astype({real!r}).max(axis={axes}).astype('int32')",
                f"({small_a}.astype({real!r}) @ {small_b}.{choose(['T', 'real'])}.astype({real!r})).astype('int32')",
                f"{a}.T @ {a}",
                f"xp.cumsum({a}, axis={axis})",
                f"{a}.transpose({self.random.sample(range(len(shape)), len(shape))})",
                f"{a}.T + fit(xp, {b}, {a}.T)",
                f"{a}.reshape({choose(['-1', f'{a}.shape[-1], -1', f'-1, {a}.shape[0]', '-1, 1'])})",
                f"{a}[{cut}]",
                f"{a}[{scalar}]",
                f"xp.take({a}, {positions}, axis={axis})",
                f"xp.concatenate([{a}, {a}[::-1] + 1], axis={axis})",
                f"xp.roll({a}, {choose([1, -1, 3])}, axis={axis})",
                f"xp.pad({a}, 1)",
                f"xp.pad({a}, 2)[{cut}] + 1",
                f"xp.roll({a}, 1, axis={axis}) - xp.roll({a} + 1, -1, axis=-1)",
                f"put({a}, np.s_[{cut}], {choose(['3', f'{a}[{cut}] * 2', f'fit(xp, {b}, {a}[{cut}])'])})",
                f"put({a}, np.s_[1:], {a}[:-1])",
                f"put({a}, {scalar}, {a}[{choose([0, -1])}] + 1)",
                f"put({a}, {positions} % {a}.shape[0], {a}[0], {choose(['add', 'max', 'set'])!r})",
            ]
        )

    def control(self, values, depth):
        carried = [self.pick(values) for _ in range(self.random.randint(1, 3))]
        carries = f"({''.join(f'v[{position}], ' for position in carried)})"

        def body():
            steps, inner = self.block([*values, *(values[p] for p in carried)], self.random.randint(0, 4), depth + 1)
            results = ""
            for number, position in enumerate(carried):
                like = values[position]
                alike = [p for p, value in enumerate(inner) if (value.shape, value.dtype) == (like.shape, like.dtype)]
                source = self.random.choice([alike[-1], self.random.choice(alike), len(inner) - 1])
                results += f"w[{source}], " if source in alike else f"fit(xp, w[{source}], c[{number}]), "
            return f"(lambda c: (lambda w: ({results}))(run({steps!r}, xp, [*v, *c])))"

        number = f"v[{self.pick(values)}].reshape(-1)[-1].astype('int64')"
        match self.random.randrange(4):
            case 0:
                return f"xp.fori_loop(0, {number} % 4, lambda i, c: {body()}(c), {carries})"
            case 1:
                step = f"lambda s: (s[0] + 1, {body()}(s[1]))"
                return f"xp.while_loop(lambda s: (s[0] < 3) & (s[1][0].sum() % 5 != 0), {step}, (0, {carries}))[1]"
            case 2:
                return f"xp.cond({number} % 2 == 0, {body()}, {body()}, {carries})"
            case _:
                return f"xp.switch({number} % 3, [{body()}, {body()}, {body()}], {carries})"
