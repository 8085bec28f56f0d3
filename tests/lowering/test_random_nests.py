"""Random nests of loops over elements, and random runs of slice statements, against Python.

Each loop that is proved independent is run backwards, so a wrong proof shows whatever the vectoriser decides.
"""

import random

import numpy as np
import pytest
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.lowering.tensor.raise_loops import RaiseLoops
from tests.frontend.plain.oracle import check

INDICES = "i; i; i; j; j; j; i - 1; j + 1; 2 * i; 2 * i + 1; 2 * j; i + j; n - i; j - i + n; k; 0; n + i; i // 2".split(
    "; "
)
OUTER_RANGES = ["1, n", "k + 1, n", "n - 1, 0, -1", "1, n, 2"]
INNER_RANGES = ["n", "1, n", "i", "i + 1", "i + 1, n", "i, n", "k + 1, n", "n, 2 * n - 20"]
REDUCTIONS = [
    *("total += {}", "total -= {}", "total += {} * total", "total = {} - total", "total += total + {}"),
    *("top = max(top, {})", "top = min(top, {})", "top = max({}, top)", "total += {} > top"),
    "if (v := {}) > top: top = v",
    "if (v := {}) > top: top = v; total += 1",
    "if {} % 3: total += 1",
]


def nest(rng):
    def element(*counters):
        indices = [index for index in INDICES if "j" in counters or "j" not in index]
        usual = [rng.choice([counter, counter, rng.choice(indices)]) for counter in (counters[0], counters[-1])]
        return f"{rng.choice('aab')}[{', '.join(usual if rng.random() < 0.7 else usual[::-1])}]"

    def statement(*counters):
        value = f"({element(*counters)} + 2 * {element(*counters)})"
        if rng.random() < 0.3:
            return rng.choice(REDUCTIONS).format(value)
        write = f"{element(*counters)} {rng.choice(['=', '+='])} {value} % 1000"
        return f"if {element(*counters)} % 2: {write}" if rng.random() < 0.15 else write

    outer = [statement("i") for _ in range(rng.random() < 0.25)]
    inner = [statement("i", "j") for _ in range(rng.choice([1, 1, 2]))]
    return [
        "def f(a, b):",
        "    total, top, n = np.int64(3), np.int64(40), len(a) // 2 - 1",
        "    for k in range(len(b) - len(a) + 2):",
        f"        for i in range({rng.choice(OUTER_RANGES)}):",
        *(f"            {line}" for line in outer),
        f"            for j in range({rng.choice(INNER_RANGES)}):",
        *(f"                {line}" for line in inner),
        *["        a, b = b, a"] * (rng.random() < 0.2),
        "    return total, top",
    ]


def slice_statements(rng):
    windows = rng.choice([["1:-1", "1:-1", "1:-1", "2:", ":-2"], ["1:, :-1", "1:, :-1", ":-1, 1:"], [":", ":", "::-1"]])

    def part():
        return f"{rng.choice('abc')}[{rng.choice(windows)}]"

    statements = [f"{part()} {rng.choice(['=', '+=', '-='])} ({part()} * 3 + {part()}) % 1000" for _ in range(4)]
    return [
        *("def f(a, b):", "    c = a + b", "    for _ in range(a[0, 0] % 2 + 2):"),
        *(f"        {line}" for line in statements),
        "    return c",
    ]


@pytest.fixture
def reversed_loops(monkeypatch):
    """A list of the loops that have been raised, each of which now counts down."""
    raised, run = [], RaiseLoops.run

    def run_and_reverse(self, function):
        run(self, function)
        for op in [op for op in function.walk() if ctl.INDEPENDENT in op.attributes]:
            sizes, uses = ten.Sizes(), list(op.counter.uses)
            start, stop = sizes.read(op)[0]
            Rewriter.insert_op(
                down := ten.SizeOp(start + stop - 1 - sizes(op.counter)), InsertPoint.at_start(op.body.block)
            )
            for use in uses:
                use.operation.operands[use.index] = down.result
            raised.append(op)

    monkeypatch.setattr(RaiseLoops, "run", run_and_reverse)
    return raised


def agrees_with_python(make, seed, folder):
    (path := folder / f"program{seed}.py").write_text(text := "\n".join(make(random.Random(seed))) + "\n")
    exec(compile(text, str(path), "exec"), names := {"__name__": "program", "np": np})
    print(text)
    check(names["f"], tuple(np.random.default_rng(seed).integers(0, 1000, (2, 72, 72))))


@pytest.mark.parametrize("first", [0, *(pytest.param(first, marks=pytest.mark.slow) for first in range(15, 90, 15))])
def test_nests(first, reversed_loops, tmp_path):
    for seed in range(first, first + 15):
        agrees_with_python(nest, seed, tmp_path)
    assert reversed_loops


@pytest.mark.any_target
@pytest.mark.parametrize("seed", range(8))
def test_slice_statements(seed, tmp_path):
    agrees_with_python(slice_statements, seed, tmp_path)
