"""`np.random.Generator` gives NumPy's own stream, draw for draw, and moves on as it would have."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mlc

slow = pytest.mark.slow
MANY = 200_000  # enough to reach the ziggurats' tails, and the rarest branch of each sampler


def assert_same(found, expected):
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif np.asarray(expected).dtype.kind == "f":  # a draw out of step would be off in every digit
        np.testing.assert_allclose(found, expected, rtol=1e3 * np.finfo(np.asarray(expected).dtype).eps, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def agrees(function, *arguments):
    """Twice, so that the second call starts where the first has left off, with half a word waiting."""
    ours, theirs, compiled = np.random.default_rng(7), np.random.default_rng(7), mlc.jit(function)
    for _ in range(2):
        assert_same(compiled(ours, *arguments), function(theirs, *arguments))
        assert ours.bit_generator.state == theirs.bit_generator.state
        assert ours.integers(9) == theirs.integers(9)


X = np.arange(24.0).reshape(4, 6)
P = np.array([0.1, 0, 0.6, 0.05, 0.05, 0.2])
COVARIANCE = np.array([[2, 0.5], [0.5, 1]])


def test_the_common_draws():
    agrees(lambda rng, n: (rng.random(n), rng.normal(1, 3, (2, n)), rng.integers(-5, n, 3), rng.uniform(-1, 2)), MANY)


@slow
@pytest.mark.parametrize(
    "function",
    [
        lambda rng: (rng.random(5, np.float32), rng.random(dtype="float32"), rng.random(()), rng.random(0)),
        lambda rng: (rng.standard_normal(MANY, np.float32), rng.standard_normal(), rng.lognormal(X[0], 0.5)),
        lambda rng: (rng.exponential(X[1], (MANY // 6, 6)), rng.standard_exponential(MANY, np.float32)),
        lambda rng: (rng.standard_exponential(9, method="inv"), rng.uniform(X[0], X[1:] + 1)),
        lambda rng: (rng.gamma(np.array([0, 0.01, 0.5, 1, 1.01, 9, 1e6]), 2, (MANY // 7, 7)), rng.standard_gamma(3)),
        lambda rng: rng.beta(
            np.array([1e-200, 0.1, 0.5, 1, 2, 80]), np.array([[1e-200], [0.1], [1], [7]]), (999, 4, 6)
        ),
        lambda rng: (rng.poisson(np.array([0, 0.1, 9.9, 10, 77, 1e6]), (MANY // 6, 6)), rng.poisson()),
        lambda rng: rng.binomial(
            np.array([0, 1, 50, 99, 10**4, 10**9]), np.array([[0], [0.3], [0.5], [0.99], [1]]), (4000, 5, 6)
        ),
        lambda rng: tuple(rng.integers(n, size=99) for n in (1, 3 << 30, 2**32, 2**32 + 1, 3 << 61, 2**63)),
        lambda rng: (rng.integers(-(2**63), 2**63, 9), rng.integers(5, 2**64, 9, np.uint64), rng.integers(2, 9)),
        lambda rng: tuple(rng.integers(-100, 100, 99, kind, True) for kind in (np.int8, np.int16, np.int32)),
        lambda rng: (rng.integers(2, size=70, dtype=bool), rng.integers(256, size=5, dtype=np.uint8)),
        lambda rng: (rng.integers(np.arange(5), [[5], [2**40]]), rng.integers(0, 0, 0), rng.integers(9, dtype=int)),
        lambda rng: (rng.permutation(1000), rng.permutation(0), rng.permutation(X, axis=1)),
        lambda rng: (rng.choice(20), rng.choice(X[0]), rng.choice(X, (2, 3), axis=1), rng.choice(6, 99, p=P)),
        lambda rng: (rng.choice(50, 50, False), rng.choice(10**12, 9, False, shuffle=False), rng.choice(X, 2, False)),
        lambda rng: (rng.choice(20_000, 500, False), rng.choice(6, 5, False, P), rng.choice(6, replace=False)),
        lambda rng: (rng.multivariate_normal([1, 2], COVARIANCE, 3), rng.multivariate_normal([0, 0], np.eye(2))),
        lambda rng: rng.multivariate_normal([1, 2], COVARIANCE * rng.random(), (2, 2), method="cholesky"),
    ],
)
def test_each_method(function):
    agrees(function)


@slow
def test_beta_where_its_powers_underflow():
    """A last bit of a logarithm is multiplied by a thousand here, so only the absolute error is small."""
    found = mlc.jit(lambda rng: rng.beta(1e-3, 1e-3, 9999))(np.random.default_rng(0))
    np.testing.assert_allclose(found, np.random.default_rng(0).beta(1e-3, 1e-3, 9999), rtol=0, atol=1e-12)


def test_single_draws_have_numpys_types():
    def f(rng):
        draws = rng.random(dtype=np.float32), rng.integers(5), rng.choice(5), rng.choice(P), rng.random(())
        draws += (draws[1].astype(float),)
        return [type(draw).__name__ for draw in draws]

    assert mlc.jit(f)(np.random.default_rng(0)) == f(np.random.default_rng(0))


def test_writes():
    def f(rng):
        x, out = X.copy(), np.zeros((2, 3))
        rng.shuffle(x[1:])
        return x, rng.standard_normal(out=out) is out, out

    agrees(f)


def test_a_loop_that_draws_as_it_goes():
    def walk(rng, limit):
        position = steps = 0
        while abs(position) < limit:
            position += rng.integers(1, 3) if rng.random() < 0.5 else -1
            steps += 1
        return steps, rng

    ours, theirs = np.random.default_rng(1), np.random.default_rng(1)
    assert mlc.jit(walk)(ours, 500) == (walk(theirs, 500)[0], ours)
    assert ours.random() == theirs.random()


def test_a_seed_at_run_time_or_in_the_source():
    def f(seed, n):
        fixed = np.random.default_rng(3)
        total = fixed.triangular(0, 1, 2)  # which mlc lacks, but NumPy can draw while tracing
        for _ in range(n):
            total += fixed.random()
        return np.random.default_rng(seed).random(3), total, isinstance(fixed, np.random.Generator)

    compiled = mlc.jit(f)
    for seed in (0, 5, 2**32, 2**63 - 1):
        assert_same(compiled(seed, 10), f(seed, 10))
    with pytest.raises(ValueError, match="a seed cannot be negative"):
        compiled(-1, 1)


def test_a_captured_generator_moves_on_in_every_call():
    ours, theirs = np.random.default_rng(2), np.random.default_rng(2)
    noise = mlc.jit(lambda scale: ours.normal(0, scale))
    assert [noise(2.0) for _ in range(4)] == theirs.normal(0, 2, 4).tolist()
    with pytest.raises(ValueError, match="scale < 0"):
        noise(-1.0)
    assert ours.random() == theirs.random()


def test_one_generator_under_two_names():
    def f(a, b):
        return a.random(), b.random(), a.random()

    compiled, rng = mlc.jit(f), np.random.default_rng(0)
    assert compiled(np.random.default_rng(0), np.random.default_rng(1)) == f(*map(np.random.default_rng, (0, 1)))
    assert compiled(rng, rng) == tuple(np.random.default_rng(0).random(3))
    assert compiled(rng, np.random.Generator(rng.bit_generator)) == tuple(np.random.default_rng(0).random(6)[3:])


@pytest.mark.parametrize(
    "function",
    [
        lambda rng: rng.integers(3, 3),
        lambda rng: rng.integers(300, dtype=np.uint8),
        lambda rng: rng.choice(3, 4, False),
        lambda rng: rng.choice(2, p=[0.5, 0.6]),
        lambda rng: rng.normal(X, size=3),
        lambda rng: rng.poisson(np.nan),
    ],
)
def test_bad_parameters_raise_as_in_numpy(function):
    for version in (function, mlc.jit(function)):
        with pytest.raises(ValueError):
            version(np.random.default_rng(0))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rng, x: rng.triangular(0, 1, 2), "Generator.triangular"),
        (lambda rng, x: rng.multivariate_normal(x[0], x), "unless method='cholesky'"),
        (lambda rng, x: np.random.rand(3), r"np\.random\.default_rng"),
        (lambda rng, x: mlc.vmap(lambda row: row + rng.random())(x), "vmap"),
    ],
)
def test_refusals_leave_the_generator_alone(function, message):
    with pytest.raises(mlc.Error, match=message):
        mlc.jit(function)(rng := np.random.default_rng(0), COVARIANCE)
    assert rng.random() == np.random.default_rng(0).random()


def test_threads_that_share_a_generator_draw_different_numbers():
    draw, rng = mlc.jit(lambda rng: rng.random(100_000)), np.random.default_rng(1)
    with ThreadPoolExecutor(4) as pool:
        drawn = np.concatenate(list(pool.map(draw, [rng] * 16)))
    assert (np.sort(drawn) == np.sort(np.random.default_rng(1).random(len(drawn)))).all()
