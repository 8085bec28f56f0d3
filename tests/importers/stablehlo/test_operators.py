"""What JAX writes for its functions gives JAX's own results."""

import pytest

from tests.importers.stablehlo import cases
from tests.importers.stablehlo.oracle import check

FAST = ("floats", "movement", "gather", "scatter", "reductions", "sorts", "control")
GROUPS = cases.GROUPS | cases.SLOW_GROUPS


@pytest.mark.parametrize("name", [n if n in FAST else pytest.param(n, marks=pytest.mark.slow) for n in GROUPS])
def test_a_group_of_functions(name):
    inputs, text = GROUPS[name]
    check(cases.expressions(text), inputs, ulps=4096 if "factorizations" in name else 16)


@pytest.mark.slow
def test_symbolic_shapes():
    check(cases.expressions(cases.SYMBOLIC), cases.ARRAYS, shapes=cases.SYMBOLIC_SHAPES)
