"""Linear algebra against NumPy and SciPy. A factorisation is judged by its residual, beside LAPACK's."""

import functools

import numpy as np
import pytest

import mlc

slow = pytest.mark.slow
rng = np.random.default_rng(0)
EPSILON = np.finfo(float).eps
MATRIX, SQUARE = mlc.Spec(("m", "n"), "float64"), mlc.Spec(("n", "n"), "float64")


def with_singular_values(m, n, values):
    u, v = (np.linalg.qr(rng.normal(size=(size, len(values))))[0] for size in (m, n))
    return u * values @ v.T


def awkward(m, n):
    """Ordinary, ill-conditioned, rank-deficient, graded, tiny, huge, and with exact zeros."""
    plain, count = rng.normal(size=(m, n)), min(m, n)
    yield plain
    yield with_singular_values(m, n, np.logspace(0, -14, count))
    yield with_singular_values(m, n, np.arange(count) % 3)
    yield from (plain * np.logspace(0, exponent, n) * np.logspace(0, exponent, m)[:, None] for exponent in (-30, 30))
    yield from (plain * 1e-300, plain * 1e300)
    yield from (np.zeros((m, n)), np.ones((m, n)), np.eye(m, n), np.eye(m, n, 1), np.eye(m, n)[::-1])


def residual(product, a):
    scale = abs(a).max(initial=0) or 1
    return abs(product / scale - a / scale).max(initial=0)


def assert_as_small(ours, lapacks, size):
    assert ours <= 4 * lapacks + 4 * EPSILON * (size + 1) ** 0.5


def assert_orthonormal(q):
    assert residual(q.conj().T @ q, np.eye(q.shape[1])) <= 4 * EPSILON * (len(q) + 1)


def assert_close(found, expected, tolerance=1e-10):
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, tolerance)
        return
    tolerance = max(
        tolerance, 16 * np.finfo(np.float32).eps * (np.asarray(expected).dtype in (np.float32, np.complex64))
    )
    scale = np.abs(np.asarray(expected, complex)[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, tolerance, tolerance * scale, strict=True)


def agrees(function, *arrays):
    assert_close(mlc.jit(function)(*arrays), function(*arrays))


SHAPES = [(0, 0), (0, 3), (3, 0), (1, 1), (1, 4), (2, 2), (7, 3), (3, 7), (20, 20), (130, 101), (60, 110)]
SIZES = [0, 1, 2, 3, 9, 48, 49, 130]


def test_solve():
    solve = mlc.jit(lambda a, b: np.linalg.solve(a, b), specs=[SQUARE, mlc.Spec(("n", "k"), "float64")])
    for n in SIZES:
        for a in list(awkward(n, n))[:2] + [rng.normal(size=(n, n)) * scale for scale in (1e-300, 1e300)]:
            b = a @ rng.normal(size=(n, n % 5))
            assert_as_small(residual(a @ solve(a, b), b), residual(a @ np.linalg.solve(a, b), b), n)
    with pytest.raises(np.linalg.LinAlgError, match=r"Singular matrix\n  at .*test_factorizations"):
        solve(np.ones((60, 60)), np.ones((60, 1)))
    assert np.isnan(solve(np.full((3, 3), np.nan), np.ones((3, 1)))).all()


def test_cholesky():
    cholesky = mlc.jit(lambda a: np.linalg.cholesky(a), specs=[SQUARE])
    for n in SIZES:
        for root in (with_singular_values(n, n, np.logspace(0, -6, n)) * scale for scale in (1, 1e-140, 1e150)):
            a = root @ root.T
            ours, lapacks = cholesky(np.tril(a)), np.linalg.cholesky(a)
            assert (ours == np.tril(ours)).all()
            assert_as_small(residual(ours @ ours.T, a), residual(lapacks @ lapacks.T, a), n)
    with pytest.raises(mlc.LinAlgError, match="not positive definite"):
        cholesky(np.diag([1.0, 0, 1]))


@slow
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_qr(mode):
    qr = mlc.jit(lambda a: np.linalg.qr(a, mode), specs=[MATRIX])
    for shape in SHAPES:
        for a in awkward(*shape):
            ours, lapacks = qr(a), np.linalg.qr(a, mode)
            assert ours.Q.shape == lapacks.Q.shape and (np.triu(ours.R) == ours.R).all()
            assert_orthonormal(ours.Q)
            assert_as_small(residual(ours.Q @ ours.R, a), residual(lapacks.Q @ lapacks.R, a), max(shape))
        a = next(awkward(*shape))
        assert_close(tuple(qr(a)), tuple(np.linalg.qr(a, mode)))


@slow
def test_eigh():
    eigh = mlc.jit(lambda a: np.linalg.eigh(a), specs=[SQUARE])
    for n in SIZES:
        wilkinson = np.diag(abs(np.arange(n) - n // 2)) + np.eye(n, k=1) * 2.0
        for a in (m / 2 + m.T / 2 for m in (*awkward(n, n), wilkinson)):
            (values, vectors), (their_values, theirs) = eigh(np.tril(a)), np.linalg.eigh(a)
            assert_orthonormal(vectors)
            assert_close(values, their_values, 8 * EPSILON * (n + 1) ** 0.5)
            assert_as_small(
                residual(vectors * values @ vectors.T, a), residual(theirs * their_values @ theirs.T, a), n**2
            )
    assert eigh(np.array([[1e20, 0, 0], [0, 2, 1], [0, 1, 2]]))[0] == pytest.approx([1, 3, 1e20])
    for bad in (np.nan, np.inf):
        with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
            eigh(np.full((5, 5), bad))


@slow
@pytest.mark.parametrize("is_full", [False, True])
def test_svd(is_full):
    svd = mlc.jit(lambda a: np.linalg.svd(a, is_full), specs=[MATRIX])

    def product(u, values, vt):
        return u[:, : len(values)] * values @ vt[: len(values)]

    for shape in SHAPES:
        for a in awkward(*shape):
            ours, lapacks = svd(a), np.linalg.svd(a, is_full)
            assert [x.shape for x in ours] == [x.shape for x in lapacks]
            assert_orthonormal(ours.U)
            assert_orthonormal(ours.Vh.T)
            assert_close(ours.S, lapacks.S, 8 * EPSILON * (max(shape) + 1) ** 0.5)
            assert_as_small(residual(product(*ours), a), residual(product(*lapacks), a), max(shape) ** 2)
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        svd(np.array([[1, np.nan], [0, 1]]))
    assert np.isnan(svd(np.array([[1, np.inf], [2, 1]])).S).all()


@slow
def test_lstsq():
    lstsq = mlc.jit(lambda a, b: np.linalg.lstsq(a, b), specs=[MATRIX, mlc.Spec(("m", None), "float64")])
    for m, n in SHAPES:
        for a in (next(awkward(m, n)), np.ones((m, n)), np.zeros((m, n))):
            b = rng.normal(size=(m, 2))
            assert_close(lstsq(a, b), np.linalg.lstsq(a, b))


@pytest.mark.any_target
def test_a_stack_of_small_systems():
    def f(a, b):
        return np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a), tuple(np.linalg.slogdet(a))

    agrees(f, rng.normal(size=(2, 11, 4, 4)), rng.normal(size=4))


A, TALL, STACK = rng.normal(size=(5, 5)), rng.normal(size=(7, 3)), rng.normal(size=(3, 4, 4))
DEFINITE = A @ A.T + np.eye(5)
la = np.linalg


@slow
@pytest.mark.parametrize(
    ("function", "arrays"),
    [
        (lambda a, b: la.solve(a, b), (A, rng.normal(size=(2, 3, 5, 2)))),
        (lambda a, b: la.solve(a, b), (np.float32(A), np.float32(A[0]))),
        (lambda a: (la.det(a), *la.slogdet(a)), (np.array([[[1, 2], [2, 4]], [[0, 3], [2, 1]]]),)),
        (lambda a: (la.det(a), la.inv(a)), (np.zeros((2, 0, 0)),)),
        (lambda a: la.cholesky(a, upper=True), (np.triu(DEFINITE),)),
        (lambda a: (la.eigvalsh(a), la.eigvalsh(a, "u")), (STACK,)),
        (lambda a: (la.svdvals(a), la.qr(a, "r")), (np.float32(TALL),)),
        (lambda a: (la.pinv(a), la.pinv(a, rtol=0.5)), (STACK[:, :2],)),
        (lambda a: (la.pinv(a, hermitian=True), la.matrix_rank(a, hermitian=True)), (A + A.T,)),
        (lambda a: (la.matrix_rank(a), la.matrix_rank(a, 1e3), la.matrix_rank(a[0])), (np.outer(A[0], TALL[0]),)),
        (lambda a: (la.norm(a, 2, (2, 0), True), la.norm(a[0], -2), la.matrix_norm(a, ord="nuc")), (STACK,)),
        (lambda a: (la.cond(a), la.cond(a, 1), la.cond(a, "fro")), (np.stack([A, 0 * A]),)),
        (lambda a: la.matrix_power(a, -3), (DEFINITE,)),
        (lambda a, b: la.lstsq(a, b, rcond=-1), (np.float32(TALL), np.float32(TALL[:, 0] ** 2))),
        (lambda x, y: np.polyfit(x, y, 2, w=y[:, 0], cov=True), (TALL[:, 0], TALL[:, 1:])),
        (lambda x, y: np.polyfit(x, y, 3, full=True), (np.arange(7), TALL[:, 1])),
    ],
)
def test_the_rest_of_numpy(function, arrays):
    agrees(function, *arrays)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda a: la.inv(a[0]), la.LinAlgError, "not an array of rank 1"),
        (lambda a: la.det(a[1:]), la.LinAlgError, "must be square, not 4 by 5"),
        (lambda a: la.solve(a, a[1:]), ValueError, "the right side has 4 rows, and the matrix 5"),
        (lambda a: la.inv(a.astype("float16")), TypeError, "float16 is not supported"),
        (lambda a: la.eigh(a, "X"), ValueError, "UPLO must be"),
    ],
)
def test_refusals_are_of_numpys_kind(function, error, message):
    with pytest.raises(error):
        function(A)
    with pytest.raises(error, match=message):
        mlc.jit(function)(A)


@slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("flag", [False, True])
def test_scipy(flag, dtype):
    linalg = pytest.importorskip("scipy.linalg")

    def f(a, b):
        cholesky, lu = linalg.cho_factor(a, lower=flag), linalg.lu_factor(a[::-1])
        return (
            linalg.solve_triangular(a, b, trans=int(flag), lower=True),
            linalg.solve_triangular(a / 9, b[0], unit_diagonal=flag),
            (cholesky[0], linalg.cho_solve(cholesky, b)),
            (lu, linalg.lu_solve(lu, b[0], trans=int(flag)), linalg.lu_factor(b[flag:3])),
        )

    agrees(f, (DEFINITE + 9 * np.eye(5)).astype(dtype), A.astype(dtype))


@slow
def test_expm():
    linalg = pytest.importorskip("scipy.linalg")
    expm = mlc.jit(lambda a: linalg.expm(a), specs=[SQUARE])
    rotation, overscaled = np.array([[0, 100.0], [-100, 0]]), np.array([[1, 1e8], [0, -1]])
    for a in (A, 30 * A, 1e-9 * A, -1e3 * DEFINITE, 0 * A, rotation, overscaled, rng.normal(size=(70, 70))):
        assert_close(expm(a), linalg.expm(a), 1e-12)
    assert np.isnan(expm(np.full((2, 2), np.inf))).all()


def test_a_builder_can_call_them():
    with mlc.Builder() as builder:
        module = builder.finish(functools.reduce(np.matmul, [la.inv(builder.input("a", (2, 2), "int64"))] * 2))
    assert mlc.compile(module)([[2, 0], [0, 4]]).tolist() == [[1 / 4, 0], [0, 1 / 16]]


def complex_normal(*shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def phased(a):
    """A complex matrix with the same singular values."""
    return a * np.exp(1j * rng.normal(size=a.shape[1])) * np.exp(1j * rng.normal(size=(len(a), 1)))


@slow
def test_complex_factorizations():
    def factors(a):
        return np.linalg.qr(a), np.linalg.svd(a, full_matrices=False)

    compiled = mlc.jit(factors, specs=[mlc.Spec(("m", "n"), "complex128")])
    for shape in SHAPES:
        for a in (complex_normal(*shape), *map(phased, awkward(*shape))):
            ((q, r), (u, s, vh)), ((their_q, their_r), (their_u, their_s, their_vh)) = compiled(a), factors(a)
            for basis in (q, u, vh.T):
                assert_orthonormal(basis)
            assert_as_small(residual(q @ r, a), residual(their_q @ their_r, a), max(shape))
            assert_as_small(residual(u * s @ vh, a), residual(their_u * their_s @ their_vh, a), max(shape) ** 2)


@slow
@pytest.mark.parametrize("n, dtype", [(5, "complex64"), (70, "complex128")])
def test_complex_functions(n, dtype):
    linalg = pytest.importorskip("scipy.linalg")

    def f(a, b):
        definite = a @ a.conj().T + n * np.eye(n, dtype=dtype)
        values, vectors = np.linalg.eigh(a, "U")
        return (
            *(np.linalg.solve(a, b.real), np.linalg.solve(a.real, b), tuple(np.linalg.slogdet(a)), np.linalg.cond(a)),
            *(np.linalg.cholesky(definite), values, vectors * values @ vectors.conj().T, tuple(np.linalg.qr(b))),
            *(np.linalg.pinv(b), np.linalg.lstsq(b, a[0]), linalg.expm(a / n), linalg.lu_factor(a)),
            *(linalg.lu_solve(linalg.lu_factor(a), b, 2), linalg.cho_solve(linalg.cho_factor(definite), b)),
            linalg.solve_triangular(definite, b, "C"),
        )

    agrees(f, complex_normal(n, n).astype(dtype), complex_normal(n, 2).astype(dtype))


def eigen_error(a, values, vectors):
    scale = abs(a).max(initial=0) or 1
    return abs(a / scale @ vectors - vectors * (values / scale)).max(initial=0)


@slow
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_eig(dtype):
    eig = mlc.jit(lambda a: np.linalg.eig(a), specs=[mlc.Spec(("n", "n"), dtype)])
    for n in SIZES:
        plain = rng.normal(size=(n, n))
        cycle, jordan = np.roll(np.eye(n), 1, 0), np.eye(n) + np.eye(n, k=1)
        for real in (*awkward(n, n), cycle, jordan, jordan.T, plain + plain.T, np.tril(plain), plain - plain.T):
            a = real if dtype == "float64" else phased(real)
            ours, lapacks = eig(a), np.linalg.eig(a)
            assert_close(np.linalg.norm(ours.eigenvectors, axis=0), np.ones(n))
            assert_as_small(eigen_error(a, *ours), eigen_error(a, *lapacks), n**2)
        for a in (plain, plain + plain.T, np.tril(plain)) if n <= 9 else ():  # whose order and dtype are LAPACK's too
            assert_close(
                eig(a.astype(dtype)).eigenvalues if dtype == "float64" else eig(a + 1j * a.T).eigenvalues,
                np.linalg.eigvals(a if dtype == "float64" else a + 1j * a.T),
            )
    with pytest.raises(np.linalg.LinAlgError, match="infs or NaNs"):
        eig(np.full((2, 2), np.nan, dtype))


@slow
def test_roots_and_stacks_of_eigenvalues():
    roots = mlc.jit(lambda p: np.roots(p), specs=[mlc.Spec(("n",), "float64")])
    for p in ([1, -3, 2], [1, 0, 1], [0, 0, 2, 1, -4, 0, 0], [0, 0], [], [3], [3, 0], rng.normal(size=9)):
        assert_close(roots(np.array(p, float)), np.roots(np.array(p, float)))
    agrees(lambda a: abs(np.linalg.eigvals(a)).max(-1), rng.normal(size=(4, 3, 3)).astype("float32"))


@slow
def test_eigh_of_clusters():
    eigh = mlc.jit(lambda a: np.linalg.eigh(a), specs=[SQUARE])
    basis = np.linalg.qr(rng.normal(size=(150, 150)))[0]
    for spread in (0, 1e-15, 1e-13, 1e-8):
        a = basis * (np.arange(150) % 4 + spread * rng.normal(size=150)) @ basis.T
        values, vectors = eigh(a)
        assert_orthonormal(vectors)
        assert_as_small(residual(vectors * values @ vectors.T, a), 0, 150**2)
