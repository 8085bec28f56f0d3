"""`math.fma` rounds once."""

import numpy as np
import pytest

import mlc


def program(element):
    tensor = f"tensor<?x{element}>"
    return f"""func.func @main(%a: {tensor}, %b: {tensor}, %c: {tensor}) -> {tensor} {{
      %y = math.fma %a, %b, %c : {tensor}
      func.return %y : {tensor}
    }}"""


def test_a_sum_just_beside_a_tie_is_not_rounded_twice():
    """The first product is halfway between two floats, and c is too small for float64 to keep beside it."""
    near = 1 + 2.0**-12
    a = np.float32([near, near, near, np.inf, 2])
    c = np.float32([2.0**-80, -(2.0**-80), 0, 1, 3])
    below = 1 + 2.0**-11
    assert mlc.compile(mlc.parse(program("f32")))(a, a, c).tolist() == [below + 2.0**-23, below, below, np.inf, 7]


def test_float64_is_refused():
    with pytest.raises(mlc.UnsupportedError, match=r"math\.fma is not supported on f64"):
        mlc.compile(mlc.parse(program("f64")))
