"""Chains that are far longer than Python's stack is deep."""

import numpy as np
import pytest

import mlc
from mlc.dialects import tensor as ten
from mlc.dialects.index import Symbols
from tests.limits import programs


@pytest.mark.slow
@pytest.mark.parametrize("name", programs.CHAINS)
def test_chain(name, monkeypatch):
    monkeypatch.setattr("mlc.base.limits._add_frames", lambda frames: None)  # the room for nesting would hide recursion
    programs.exercise_chain(name, 1100)


def test_each_reshape_of_a_chain_does_not_double_the_index():
    programs.exercise_chain("dynamic-views", 80)


@pytest.mark.parametrize("analysis", [Symbols, ten.Sizes])
def test_a_chain_of_sizes_is_read_from_its_end(analysis):
    lines = "".join(f"%n{k + 1} = ten.size %n{k} + 2\n" for k in range(600))
    module = mlc.parse(f"func.func @main() {{\n%n0 = ten.size 1\n{lines}func.return\n}}")
    assert analysis()(list(module.ir.walk())[-2].result) == 1201


def test_a_chain_of_shapes_and_sizes_is_read_from_its_end():
    step = "%n{0} = ten.dim %x{0} axis 0 : tensor<?xi64>\n%x{1} = ten.iota [%n{0} + 1] axis 0 : tensor<?xi64>\n"
    lines = "".join(step.format(k, k + 1) for k in range(300))
    module = mlc.parse(
        f"func.func @main(%x0: tensor<?xi64>) -> tensor<?xi64> {{\n{lines}return %x300 : tensor<?xi64>\n}}"
    )
    sizes, ops = ten.Sizes(), list(module.ir.walk())
    assert sizes.shape(ops[-2].result) == (sizes(ops[2].result) + 300,)
    assert mlc.compile(module)(np.arange(2)).tolist() == list(range(302))
