"""`grad` and its relatives as people call them."""

import dataclasses
import functools
import math
import pickle

import numpy as np
import pytest
from scipy import special

import mlc
from tests.gradients.checking import normal

X = normal(4)
assert_close = functools.partial(np.testing.assert_allclose, rtol=1e-12, atol=1e-14)


def energy(x, scale=2.0):
    return scale * np.sin(x).sum()


def test_numbers_and_nesting():
    assert mlc.grad(lambda x: x**3)(2.0) == 12
    assert mlc.grad(mlc.grad(mlc.grad(lambda x: x**4)))(2.0) == 48
    assert_close(mlc.jit(lambda y: y * mlc.grad(math.sin)(0.5))(2.0), 2 * math.cos(0.5))
    assert mlc.grad(lambda x: x * mlc.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert mlc.grad(lambda x: 3.0)(1.0) == 0
    assert mlc.grad(energy)(X.astype(np.float32)).dtype == np.float32


def test_argnums_keywords_and_aux():
    by_x, by_scale = mlc.grad(energy, (0, -1))(X, 3.0)
    assert_close(by_x, 3 * np.cos(X))
    assert_close(by_scale, np.sin(X).sum())
    assert_close(mlc.grad(energy)(X, scale=5), 5 * np.cos(X))
    (value, aux), gradient = mlc.value_and_grad(lambda x: (x @ x, {"twice": 2 * x, "word": "a"}), has_aux=True)(X)
    assert_close([value, *aux["twice"], *gradient], [X @ X, *2 * X, *2 * X])
    assert aux["word"] == "a"


@dataclasses.dataclass
class Spring:
    stiffness: float
    rest: np.ndarray
    power: int = 2

    def energy(self, x):
        self.rest += 1
        return self.stiffness * ((x - self.rest) ** self.power).sum()


def test_a_gradient_has_the_form_of_its_argument():
    found = mlc.grad(lambda p: p["w"] @ p["more"][0] * p["more"][1])({"w": X, "more": [2 * X, 3.0], "unused": None})
    assert_close([*found["w"], *found["more"][0], found["more"][1]], [*6 * X, *3 * X, 2 * X @ X])
    assert mlc.grad(lambda items: sum(x * x for x in items))([float(n) for n in range(20)]) == list(range(0, 40, 2))
    spring = mlc.grad(Spring.energy)(Spring(2.0, np.zeros(4)), X)
    assert_close([spring.stiffness, *spring.rest], [((X - 1) ** 2).sum(), *-4 * (X - 1)])
    assert spring.power is None


def test_no_argument_is_changed():
    def writes(x, other, spring):
        x *= 2
        other[0][:] = 7
        return spring.energy(x)

    x, other, spring = X.copy(), [np.zeros(2)], Spring(1.0, np.zeros(4))
    assert_close(mlc.grad(writes)(x, other, spring), 4 * (2 * X - 1))
    np.testing.assert_equal([x, other[0], spring.rest], [X, np.zeros(2), np.zeros(4)])


@pytest.mark.parametrize("x", [normal(3, 4).T, normal(3, 8)[:, :4]], ids=["column-major", "strided"])
def test_an_argument_keeps_its_layout(x):
    def flattened(x, y):
        x.ravel()[0] = y.ravel()[0] = 0  # of copies, as neither is contiguous
        return x.ravel("K") @ y.ravel()

    assert_close(mlc.value_and_grad(flattened)(x, x)[0], flattened(x, x))


def test_what_is_captured_is_current():
    weights = np.ones(4)
    gradients = [mlc.grad(lambda x: x @ weights), mlc.grad(functools.partial(np.dot, weights))]
    for gradient in [*gradients, *gradients]:
        weights += 1
        assert_close(gradient(X), weights)


def test_a_loop_of_plain_python_compiles_once(compilations):
    for _ in range(3):
        assert_close(mlc.grad(energy, has_aux=False)(normal(7)), 2 * np.cos(normal(7)))
    assert len(compilations) == 1


def test_jacobian_and_hessian():
    a = normal(3, 4)
    assert_close(mlc.jacobian(lambda x: np.sin(a @ x))(X), np.cos(a @ X)[:, None] * a)
    assert_close(mlc.hessian(energy)(X), np.diag(-2 * np.sin(X)))
    (_, mixed), (_, by_scale) = mlc.hessian(energy, (0, 1))(X, 3.0)
    assert_close([*mixed, by_scale], [*np.cos(X), 0])

    def products(x):
        for i in range(1, len(x)):
            x[i] *= x[i - 1]
        return x

    assert_close(mlc.jacobian(products)(X), np.tril(np.cumprod(X)[:, None] / X))


def test_vjp_and_jvp_outside_jit():
    x = X.copy()
    value, pullback = mlc.vjp(lambda x, y: {"a": x * x * y}, x, 3.0)
    x[:] = 0
    assert_close(value["a"], 3 * X * X)
    for weights in (np.ones(4), X):
        by_x, by_y = pullback({"a": weights})
        assert_close([*by_x, by_y], [*6 * X * weights, X * X @ weights])
    assert_close(mlc.jvp(np.sin, (X,), (X,)), [np.sin(X), np.cos(X) * X])


def test_vmap_outside_jit():
    assert_close(mlc.vmap(mlc.grad(energy))(normal(3, 4)), 2 * np.cos(normal(3, 4)))


def test_stop_gradient():
    assert_close(mlc.grad(lambda x: x @ mlc.stop_gradient(x))(X), X)
    assert mlc.stop_gradient(X) is X
    assert_close(mlc.jit(mlc.stop_gradient)(X), X)


@mlc.custom_vjp
def clipped(x, limit):
    return x


clipped.defvjp(lambda x, limit: (clipped(x, limit), limit), lambda limit, g: (np.clip(g, -limit, limit), None))


@functools.partial(mlc.custom_vjp, nondiff_argnums=(0,))
def applied(function, x):
    return function(x)


applied.defvjp(lambda function, x: (function(x), np.cos(x)), lambda function, slope, g: (10 * g * slope,))


def test_custom_vjp():
    assert clipped(X, 1.0) is X
    assert_close(mlc.grad(lambda x: clipped(x, 0.5) @ X)(X), np.clip(X, -0.5, 0.5))
    assert_close(mlc.grad(lambda x: applied(np.sin, x))(0.5), 10 * math.cos(0.5))
    assert_close(mlc.grad(mlc.grad(lambda x: applied(np.sin, x)))(0.5), -10 * math.sin(0.5))

    def repeated(x):
        for _ in range(50):
            x = clipped(x, 3.0) * 2
        return x

    assert mlc.grad(repeated)(1.0) == 3


def simulation(wrap):
    def advance(u, rate):
        for _ in range(30):
            u[1:] += rate * np.sin(u[:-1])

    def run(rate, u, rounds):
        for _ in range(rounds):
            wrap(advance)(u, rate)
        return u @ u

    return run


@pytest.mark.any_target
def test_a_checkpoint_changes_no_derivative():
    plain, saving = simulation(lambda f: f), simulation(mlc.checkpoint)
    assert saving(0.01, X.copy(), 3) == plain(0.01, X.copy(), 3)
    for derive in (mlc.grad, mlc.hessian):
        assert_close(mlc.jit(derive(saving))(0.01, X, 3), derive(plain)(0.01, X, 3))


def test_a_tape_that_is_too_large_names_the_remedy():
    def iterated(x, steps):
        for _ in range(steps):
            x = np.sin(x)
        return x.sum()

    with pytest.raises(mlc.AllocationError, match=r"mlc\.checkpoint"):
        mlc.grad(iterated)(np.ones(1000), 10**11)


def test_modules_and_executables(tmp_path):
    module = mlc.jit(lambda x: np.linalg.solve(np.eye(4) + np.outer(x, x), x).sum()).trace(X)
    expected = 1 / (1 + X @ X) - 2 * X * X.sum() / (1 + X @ X) ** 2
    assert_close(mlc.grad(mlc.parse(module.text()))(X), expected)
    mlc.grad(mlc.compile(module)).trace(X).save(tmp_path / "gradient.mlc")
    assert_close(mlc.compile(mlc.load(tmp_path / "gradient.mlc"))(X), expected)


def test_a_gradient_pickles():
    assert_close(pickle.loads(pickle.dumps(mlc.grad(energy)))(X), 2 * np.cos(X))


def test_a_callable_that_is_hashed_by_its_arrays():
    @dataclasses.dataclass(frozen=True)
    class Weighted:
        weights: np.ndarray

        def __call__(self, x):
            return x @ self.weights

    assert_close(mlc.grad(Weighted(2 * X))(X), 2 * X)


@mlc.custom_vjp
def doubled_in_place(x):
    x *= 2
    return x.sum()


def closes_over(x):
    inner = mlc.custom_vjp(lambda y: x * y)
    inner.defvjp(lambda y: (x * y, None), lambda saved, g: (g,))
    return inner(x)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mlc.grad(energy)(np.arange(3)), TypeError, "not by int64"),
        (lambda: mlc.grad(np.sin)(X), TypeError, r"one number, not an array of shape \(4,\)"),
        (lambda: mlc.grad(lambda x: (x, x))(1.0), TypeError, "not a tuple of 2"),
        (lambda: mlc.grad(lambda x: x * 1j)(1.0), TypeError, "gives floats, not complex128"),
        (lambda: mlc.grad(energy, 1)(X), TypeError, "argnums has 1, but the call passes 1"),
        (lambda: mlc.grad(energy, "x"), TypeError, "argnums must be"),
        (lambda: mlc.grad(energy, has_aux=True)(X), TypeError, "must give a pair"),
        (lambda: mlc.grad(3), TypeError, "expected a function"),
        (lambda: mlc.jvp(np.sin, (X,), (X[:2],)), ValueError, "a tangent and its primal"),
        (lambda: mlc.vjp(np.sin, X)[1](X[:2]), ValueError, "a cotangent and its result"),
        (lambda: mlc.jvp(clipped, (X, 1.0), (X, 0.0)), mlc.UnsupportedError, "clipped has no derivative rule"),
        (
            lambda: mlc.grad(mlc.jit(clipped).trace(1.0, 1.0))(1.0, 1.0),
            mlc.UnsupportedError,
            "clipped has no derivative",
        ),
        (lambda: mlc.jit(doubled_in_place)(X.copy()), mlc.UnsupportedError, "cannot write to its arguments"),
        (lambda: mlc.grad(closes_over)(1.0), mlc.UnsupportedError, "closes over"),
        (lambda: mlc.jit(lambda: mlc.grad(special.zeta)(2.0))(), mlc.UnsupportedError, "zeta"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
