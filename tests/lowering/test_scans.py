"""Running totals along rows, which a CPU takes a group at a time."""

import numpy as np
import pytest

import mlc
from tests.helpers import assert_same, dtypes_with_slow, sample

KINDS = (np.add, np.multiply, np.minimum, np.maximum)


def running(x, kinds=KINDS):
    return [kind.accumulate(x, axis=1, dtype=x.dtype) for kind in kinds]


@pytest.mark.usefixtures("any_vectors")
@pytest.mark.parametrize("dtype", dtypes_with_slow("float32", "uint8"))
def test_rows_of_every_length(dtype):
    kinds = KINDS[:1] + KINDS[2:] if np.dtype(dtype).kind == "f" else KINDS
    compiled = mlc.jit(lambda x: running(x, kinds), specs={"x": mlc.Spec(("m", "n"), dtype)})
    for length in range(42):
        x = sample(dtype, 3, length, seed=length)
        assert_same(compiled(x), running(x, kinds), signed_zeros=False, what=f"length {length}")


@pytest.mark.parametrize("shape", [(2, 32), (3, 45), (2, 40, 1)])
def test_what_feeds_a_static_row_is_fused(shape):
    def function(x):
        return running(x[:, ::-1] | 1)

    x = sample("int32", *shape)
    assert_same(mlc.jit(function)(x), function(x))


def test_a_nan_or_an_infinity_reaches_only_what_follows_it():
    kinds = (np.add, np.minimum, np.maximum)
    compiled = mlc.jit(lambda x: running(x, kinds))
    for special in (np.nan, np.inf, -np.inf):
        x = np.where(np.eye(35), special, 1).astype("float32")
        assert_same(compiled(x), running(x, kinds))


def test_sums_of_negative_zeros_keep_the_sign():
    x = np.full(35, -0.0, "float32")
    assert_same(mlc.jit(lambda x: np.cumsum(x))(x), np.cumsum(x))


def test_sums_of_weights_never_fall():
    rng = np.random.default_rng(0)
    weights = (rng.integers(0, 2, (2000, 67)) * 10 ** rng.uniform(-12, 12, (2000, 67))).astype("float32")
    steps = np.diff(mlc.jit(lambda x: np.cumsum(x, 1))(weights))
    assert (steps >= 0).all()
    assert not steps[weights[:, 1:] == 0].any()


@pytest.mark.parametrize(("kind", "dtype"), [(np.add, "float64"), (np.multiply, "float32"), (np.multiply, "float64")])
def test_totals_with_no_bits_to_spare_keep_numpys_order(kind, dtype):
    x = np.random.default_rng(0).uniform(0.5, 1.5, (3, 100)).astype(dtype)
    assert_same(mlc.jit(lambda x: running(x, [kind]))(x), running(x, [kind]))
