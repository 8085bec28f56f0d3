"""The derivatives of array functions."""

import numpy as np
import pytest
import scipy.linalg
from scipy import special

import mlc
from mlc.base.functions import SCALAR_FUNCTIONS
from mlc.dialects import tensor as ten
from mlc.gradients import primitives
from mlc.gradients.functions import PARTIALS
from tests.gradients.checking import assert_derivatives, assert_second_derivatives, complex_normal, normal

la = np.linalg
INSIDE = np.array([0.15, 0.4, 0.85])


def test_every_primitive_has_a_rule():
    assert set(PARTIALS) == set(SCALAR_FUNCTIONS)
    by_structure = (ten.MapOp, ten.WithRuleOp)
    ruled = (*primitives.CONSTANT, *primitives.ALWAYS_LINEAR, *by_structure, *set(primitives.tangent_of.registry))
    ruled = tuple(kind for kind in ruled if kind is not object)
    assert [op.name for op in ten.Tensor.operations if op not in ten.INTERNAL_OPS and not issubclass(op, ruled)] == []


UNARY = """negative abs sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin
arccos arctan arcsinh arctanh square reciprocal sinc i0 degrees floor sign""".split()
BINARY = """add subtract multiply divide mod fmod power float_power minimum maximum fmin fmax copysign hypot
arctan2 logaddexp logaddexp2 nextafter""".split()
SPECIAL = "erf erfc erfinv expit logit gamma gammaln digamma ndtr ndtri i0".split()
HOLOMORPHIC = "sqrt exp expm1 log log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh".split()


@pytest.mark.any_target
def test_elementwise_functions():
    unary = [*(getattr(np, name) for name in UNARY), *(getattr(special, name) for name in SPECIAL)]
    binary = [*(getattr(np, name) for name in BINARY), special.xlogy]
    assert_derivatives(lambda x: [*(f(x) for f in unary), np.arccosh(x + 1), np.ldexp(x, 3), np.frexp(x)[0]], INSIDE)
    assert_derivatives(lambda a, b: [f(a, b) for f in binary], INSIDE, np.array([[0.33], [0.62]]))


def test_complex_functions():
    functions = [getattr(np, name) for name in (*HOLOMORPHIC, "abs", "angle", "conj", "real", "imag", "sign")]
    assert_derivatives(lambda z: [f(z) for f in functions], complex_normal(3))
    assert_derivatives(lambda z, x: [z * x, x / z, z**z, z.prod(), z @ z.conj(), np.var(z)], complex_normal(3), INSIDE)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.logaddexp(x, 0),
        lambda x: np.logaddexp2(0, x),
        lambda x: special.logsumexp(x, b=np.array([1.0, 2.0, 5.0])),
        lambda x: [special.softmax(x), special.log_softmax(x), special.expit(x), special.erfc(x), special.ndtr(x)],
        lambda x: [np.sinc(x), np.i0(x), x**2, x**0, x**3.0, np.prod(x + np.arange(3)), np.cumprod(x + np.arange(3))],
        lambda x: [special.gamma(x + 3), special.gammaln(x + 1), special.digamma(x + 2), special.logit(x + 0.5)],
    ],
)
def test_smooth_where_the_formula_has_a_case(function):
    assert_derivatives(function, np.zeros(3))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x.max(), [0, 0.5, 0.5]),
        (lambda x: np.maximum(x, 1).sum(), [0, 0.5, 0.5]),
        (lambda x: np.minimum(x, x[1]).sum(), [1, 1.5, 0.5]),
        (lambda x: np.abs(x).sum(), [1, 1, 1]),
        (lambda x: np.clip(x, 0, 2).sum(), [0.5, 1, 1]),
        (lambda x: np.sort(x) @ np.arange(3), [0, 1, 2]),
    ],
)
def test_ties_and_kinks_are_as_in_jax(function, expected):
    """The values are those of JAX 0.10."""
    assert list(mlc.grad(function)(np.array([0.0, 1.0, 1.0]))) == expected


INDEX = np.array([2, 0, 2, -1])


def scattered(x, ufunc):
    y = x.copy()
    ufunc.at(y, INDEX, np.cos(x))
    return y


def assigned(x):
    y = np.sin(x)
    y[INDEX] = x * x
    y[y > 0.5] = x[0, 0]
    y[:, INDEX[:2]] += x[:, :2]
    return y


ARRAY_FUNCTIONS = {
    "reductions": lambda x: [x.sum(0), x.prod(1), x.max(0), x.min(), x.mean(1), x.std(), np.median(x, 0), np.ptp(x)],
    "running": lambda x: [x.cumsum(1), x.cumprod(0), np.maximum.accumulate(x, 1), np.diff(x), np.gradient(x, axis=0)],
    "movement": lambda x: [x.T[::-2], np.tile(x, (2, 1)), np.roll(x, 2), np.pad(x, 1, "reflect"), np.vstack([x, x[0]])],
    "gathers": lambda x: [x[INDEX], x[INDEX, INDEX], x[:, INDEX], x[x > 0], np.repeat(x, 2, 0), np.diag(x), np.triu(x)],
    "scatters": lambda x: [*(scattered(x, f) for f in (np.add, np.multiply, np.maximum)), assigned(x)],
    "sorts": lambda x: [np.sort(x, 0), np.sort(x, None), np.quantile(x, 0.3), np.unique(x)],
    "products": lambda x: [x @ x.T, x @ x[0], np.einsum("ij,kj,il->kl", x, x, x), np.kron(x[0], x[1]), la.norm(x)],
    "windows": lambda x: [np.convolve(x[0], x[1, :3]), np.lib.stride_tricks.sliding_window_view(x, (2, 3))[::2] ** 2],
    "tables": lambda x: [np.interp(x[0], np.sort(x[1]), x[2]), np.bincount(INDEX + 1, x[:, 0]), np.polyval(x[0], x[1])],
    "fourier": lambda x: [np.fft.fft2(x), np.fft.irfft(np.fft.rfft(x) ** 2), np.fft.fft(x, 17), np.fft.ifft(x[0], 360)],
}


@pytest.mark.any_target
@pytest.mark.parametrize("name", ARRAY_FUNCTIONS)
def test_array_functions(name):
    assert_derivatives(ARRAY_FUNCTIONS[name], normal(4, 5), step=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in ARRAY_FUNCTIONS if name != "fourier"])
def test_second_derivatives_of_array_functions(name):
    assert_second_derivatives(lambda x: sum(np.sin(y).sum() for y in ARRAY_FUNCTIONS[name](x)), normal(4, 5))


@pytest.mark.any_target
def test_convolutions_and_pools():
    def network(x, w):
        y = mlc.conv(x, w, stride=2, padding=1, dilation=(1, 2))
        return mlc.max_pool(y, (2, 2)), mlc.avg_pool(y, (3, 2), stride=1)

    assert_derivatives(network, normal(2, 3, 9, 10), normal(4, 3, 3, 2), plain=mlc.jit(network), step=1e-6)


def hermitian(a):
    return a @ a.conj().mT + np.eye(a.shape[-1])


def projectors(vectors):
    """Which the sign of a vector does not change."""
    return vectors[..., :, None, :] * vectors.conj()[..., None, :, :]


def by_real_part(values, vectors):
    order = np.argsort(values.real + 1e-3 * values.imag)
    return values[order], vectors[:, order]


def singular_parts(a):
    u, s, vh = la.svd(a, full_matrices=False)
    return s, u[..., :, None, :] * vh.mT[..., None, :, :]


LINALG = {
    "solve": lambda a: [la.solve(a, np.cos(a[..., :2])), la.inv(a), la.det(a), *la.slogdet(a)],
    "cholesky": lambda a: la.cholesky(hermitian(a) + np.triu(a, 1)),
    "qr": lambda a: [*la.qr(a), *la.qr(a[..., :2]), *la.qr(a[..., :2, :])],
    "eigh": lambda a: [la.eigvalsh(a), projectors(la.eigh(a, "U")[1])],
    "svd": lambda a: [la.svdvals(a), *singular_parts(a[..., :2]), *singular_parts(a[..., :3, :])],
    "pinv": lambda a: la.pinv(a[..., :3]),
    "expm": lambda a: scipy.linalg.expm(a),
}
OF_ONE_MATRIX = {
    "eig": lambda a: by_real_part(*la.eig(a + 0j)),
    "lstsq": lambda a: [*la.lstsq(a[:, :2], a[:, 2:])[:2], la.lstsq(a[:2], a[3, :2])[0]],
    "triangular": lambda a: [scipy.linalg.solve_triangular(a, a[0], 2, lower, lower) for lower in (False, True)],
    "cho_solve": lambda a: scipy.linalg.cho_solve(scipy.linalg.cho_factor(hermitian(a)), a[0]),
    "lu_solve": lambda a: [scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), a[0], trans) for trans in (0, 1)],
}


def slowly(names):
    return [pytest.param(name, marks=() if name in ("solve", "cholesky") else pytest.mark.slow) for name in names]


@pytest.mark.parametrize("name", slowly([*LINALG, *OF_ONE_MATRIX]))
def test_linalg(name):
    assert_derivatives((LINALG | OF_ONE_MATRIX)[name], normal(4, 4))


@pytest.mark.slow
@pytest.mark.parametrize("name", LINALG)
def test_linalg_of_complex_stacks(name):
    assert_derivatives(LINALG[name], complex_normal(2, 4, 4))


@pytest.mark.slow
def test_second_derivatives_of_linalg():
    assert_second_derivatives(
        lambda a: la.det(a) + a[0] @ la.solve(a, a[1]) + la.cholesky(hermitian(a)).sum(), normal(3, 3)
    )


def test_the_determinant_of_a_singular_matrix():
    np.testing.assert_allclose(mlc.grad(la.det)(np.array([[1.0, 2.0], [2.0, 4.0]])), [[4, -2], [-2, 1]])


def test_a_solve_is_not_differentiated_through_its_algorithm():
    module = mlc.grad(lambda a: la.solve(a, a[0]).sum()).trace(mlc.Spec([5, 5], np.float64))
    assert "solve.transposed" in module.text()
    assert "mlc.tape" not in module.text()


def test_mlcs_own_functions_at_zero():
    def activations(x):
        return mlc.sigmoid(x), mlc.softmax(x), mlc.erf(x), mlc.resize(x.reshape(1, 1, 3), (7,), mode="linear")

    assert_derivatives(activations, np.zeros(3), plain=mlc.jit(activations))


def test_views_of_another_dtype():
    assert_derivatives(lambda z: z.view(np.float64) ** 2, complex_normal(3))
    with pytest.raises(mlc.UnsupportedError, match="a view of float64 as float32 has no derivative"):
        mlc.grad(lambda x: x.view(np.float32).sum())(INSIDE)


def test_a_padded_product_whose_border_a_loop_uses_too():
    def pooled(x):
        y = mlc.conv(x, normal(4, 4, 2, 2), padding=[(2, 1), (0, 1)]) * 2
        return np.sin(mlc.avg_pool(y, (2, 2), stride=1, padding=[(0, 1), (0, 1)]))

    assert_derivatives(pooled, normal(1, 4, 4, 32), plain=mlc.jit(pooled))
