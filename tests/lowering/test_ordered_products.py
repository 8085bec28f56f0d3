"""A product of floats is not regrouped: that could overflow in one group and reach zero in another."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mlc

pytestmark = pytest.mark.any_target


def seesaw(count, dtype):
    """Factors whose running product stays near 1, while every second one alone overflows."""
    return np.tile(np.array([64, 1 / 64], dtype), count // 2)


def repeated_indices(x):
    products = np.ones(2, x.dtype)
    np.multiply.at(products, np.zeros(len(x), np.intp), x)
    return products


PROGRAMS = {
    "prod": lambda x: np.prod(x),
    "nanprod": lambda x: np.nanprod(x),
    "cumprod": lambda x: np.cumprod(x),
    "rows": lambda x: x.reshape(4, -1).prod(axis=1),
    "columns": lambda x: np.repeat(x[:, None], 40, axis=1).prod(axis=0),
    "all_axes": lambda x: x.reshape(-1, 125).prod(),
    "ufunc_at": repeated_indices,
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_product_that_stays_finite_in_order(name, dtype):
    x = seesaw(8000, dtype)
    assert_array_equal(mlc.jit(PROGRAMS[name])(x), PROGRAMS[name](x))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("count", [3, 58, 400])
def test_a_leading_zero_makes_the_product_zero(count, dtype):
    assert mlc.jit(lambda x: np.prod(x))(np.arange(count, dtype=dtype)) == 0


def test_rows_whose_own_products_overflow():
    x = np.float32([[1e-30, 1], [1e30, 1e30]])
    assert mlc.jit(lambda x: np.prod(x))(x) == np.prod(x)


def test_a_mapped_product():
    x = seesaw(8000, "float32").reshape(4, -1)
    assert_array_equal(mlc.jit(mlc.vmap(np.prod))(x), x.prod(axis=1))
