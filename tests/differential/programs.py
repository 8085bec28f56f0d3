"""The Hypothesis strategy of programs. Each is a Python file that checks itself when it is run."""

import dataclasses
import re

from hypothesis import strategies as st

from tests.differential import operands
from tests.differential.comparison import VECTORS, Configuration
from tests.differential.draft import Draft, listed
from tests.differential.rules import control
from tests.differential.values import Grade

MAX_RESULTS = 4
_SOURCE = """\
import numpy as np

from tests.differential.arrays import data, inputs
from tests.differential.comparison import Configuration, check
from tests.differential.oracle import updated


def program(xp, {names}):
{body}


{inputs}
specs = {specs}
configuration = Configuration({configuration})
if __name__ == "__main__":
    check(program, [{names}], specs, configuration{options})
"""


@dataclasses.dataclass(frozen=True)
class Program:
    source: str
    configuration: Configuration

    def __repr__(self):
        return f"\n{self.source}"

    def definitions(self):
        """What the source defines, without the check."""
        exec(self.source, names := {"__name__": "program"})
        return names


def _configuration(d, target):
    target = target or d.weighted({"cpu": 6, "cuda-sim": 1})
    options = {
        "pipeline": d.weighted({"full": 14, "minimal": 2, "from loops": target != "cpu"}),
        "text": d.weighted({None: 46, "one": 3, "each": 1}),
    }
    if options["text"] == "one":
        options["text"] = 1 + d.below(99)
    if target == "cpu":
        options["threads"] = d.weighted({1: 4, 3: 1})
        options["vectors"] = d.weighted(dict.fromkeys(VECTORS, 1) | {"host": 6})
        options["as_if_large"] = d.chance(30)
        options["guard"] = d.weighted({"end": 5, "start": 2, None: 1})
    else:
        options["order"] = d.choice(["forward", "reverse", "7"])
    return Configuration(target, **options)


def _failing_lookup(d):
    """An index that may be out of range, and whose element is a result."""
    table = d.pick(rank=1)
    index = operands.cast(d, d.pick(lambda v: v.is_exact and v.is_filled), "int64")
    return d.let(f"{table}[{index} % 11 - 4]", table, shape=index.shape)


def _results(d):
    """The values that nothing uses, and sometimes any other: an input, or a result once more."""
    text = "\n".join(d.lines)
    unused = [x for x in d.values if len(re.findall(rf"\b{x}\b(?!\.s)", text)) == 1]
    results = unused[-MAX_RESULTS:] or [d.pick()]
    while len(results) < MAX_RESULTS and d.chance(25):
        results.append(d.choice(d.visible()))
    return results


@st.composite
def programs(draw, target=None):
    """For `target`, or else for the CPU or the simulator."""
    d = Draft(draw)
    configuration = _configuration(d, target)
    is_threaded, is_simulated = configuration.threads > 1, configuration.target != "cpu"
    d.scale = d.weighted(
        {"small": 1, "medium": 2, "large": 9} if is_threaded else {"small": 4, "medium": 6, "large": 1}
    )
    d.capacity = 15_000 if is_simulated else 250_000 if d.scale == "large" else 80_000
    d.is_dynamic, d.seed = d.chance(25), 100 * d.below(64)
    d.fuel = d.weighted({2: 5, 3: 7, 4: 6, 6: 3, 10: 1})
    if d.is_dynamic or configuration.text == "each":  # which take several times as long to compile
        d.fuel = (d.fuel + 1) * 2 // 3
    d.input(d.dtype(), d.shape(d.weighted({1: 4, 2: 8, 0: 1, 3: 3, 4: 1})))
    control.steps(d, percent=95)
    results = _results(d)
    if lookup := d.chance(4) and d.attempt(_failing_lookup):
        results.append(lookup)
    d.write(f"return {listed(results)}")
    if configuration.pipeline == "from loops" and any("vmap" in line for line in d.lines):
        configuration = dataclasses.replace(configuration, pipeline="full")  # which refuses maps of large tensors

    either_zero = [number for number, x in enumerate(results) if x.grade > Grade.EXACT]
    settings = [(key, value) for key, value in vars(configuration).items() if value != getattr(Configuration, key)]
    source = _SOURCE.format(
        names=", ".join(x.value.name for x in d.inputs),
        body="\n".join(d.lines),
        inputs="\n".join(f"{x.value} = {x.arrays}" for x in d.inputs),
        specs=[(x.spec, x.value.dtype.name) for x in d.inputs],
        configuration=", ".join(f"{key}={value!r}" for key, value in settings),
        options=f", either_zero={either_zero}" * bool(either_zero) + ", may_raise=True" * bool(lookup),
    )
    return Program(source, configuration)
