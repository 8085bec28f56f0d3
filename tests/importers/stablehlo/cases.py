"""JAX expressions by subject. Each group is compiled as one program."""

import numpy as np

from tests.helpers import awkward

_rng = np.random.default_rng(0)


def _normal(*shape, dtype="float32"):
    return _rng.standard_normal(shape).astype(dtype)


def _pairs(dtype):
    """Every pair of awkward values. XLA flushes subnormal numbers to zero, so those are left out."""
    values = awkward(dtype)
    if values.dtype.kind == "f":
        values = values[~((abs(values) <= np.finfo(dtype).tiny) & (values != 0)) & (abs(values) != np.finfo(dtype).max)]
    return dict(zip("ab", np.meshgrid(values, values), strict=True))


ARRAYS = {
    "x": _normal(5, 6),
    "y": _normal(5, 6),
    "t": _normal(3, 4, 5),
    "v": _normal(6),
    "w": np.float32([0.0, -0.0, np.nan, 1, -np.inf, 1, 0.0, -np.nan, np.inf, -2, 3]),
    "i": np.int32([4, -1, 0, 7, 4, -9]),
    "k": np.int32(_rng.integers(0, 4, (5, 6))),
    "n": np.int32(3),
    "far": np.int32(99),
}
IMAGES = {"x": _normal(2, 4, 7, 6), "w": _normal(6, 4, 3, 2), "h": _normal(2, 7, 6, 4)}
_square = _normal(5, 5, dtype="float64")
MATRICES = {"a": _square, "p": _square @ _square.T + np.eye(5), "r": _normal(6, 4, dtype="float64")}
COMPLEX_MATRICES = {
    "a": _square + 1j * _square[::-1],
    "p": MATRICES["p"] + 0.1j * (_square - _square.T),
    "r": MATRICES["r"] + 1j * MATRICES["r"][::-1],
    "real": _square,
}
SYMBOLIC_SHAPES = {"x": "b, 6", "y": "b, 6", "k": "b, 6", "v": "m", "t": "3, c, d"}

_INTEGERS = """
a + b, a - b, a * b, -a, a // b, a % b, lax.div(a, b), lax.rem(a, b), jnp.abs(a), jnp.sign(a)
a & b, a | b, a ^ b, ~a, lax.shift_left(a, b), lax.shift_right_logical(a, b), lax.shift_right_arithmetic(a, b)
lax.population_count(a), lax.clz(a), jnp.maximum(a, b), jnp.minimum(a, b), lax.clamp(b // 2, a, b)
jnp.gcd(a // 2, b // 2)
a < b, a <= b, a == b, a != b, a > b, a >= b, a ** 3, jnp.power(a, b & 7)
a.astype("float32"), a.astype("bool"), a.astype("int16"), lax.bitcast_convert_type(a, "uint8")
"""
_FACTORIZATIONS = """
jnp.linalg.cholesky(p), jnp.linalg.cholesky(-p), jsp.linalg.cholesky(p), jnp.linalg.solve(a, p)
jnp.linalg.slogdet(a), jsp.linalg.lu(r), jnp.linalg.qr(r), jnp.linalg.qr(r, "complete"), jnp.linalg.eigvalsh(p)
jsp.linalg.solve_triangular(a, p, trans="C"), lax.linalg.triangular_solve(a, p, lower=True, unit_diagonal=True)
jnp.linalg.svdvals(r), jnp.linalg.pinv(r), jnp.abs(jnp.linalg.eigh(p)[1])
"""
_RARE_FACTORIZATIONS = """
jsp.linalg.qr(r, pivoting=True), jsp.linalg.hessenberg(a, calc_q=True), lax.linalg.tridiagonal(p)
lax.linalg.tridiagonal(p, lower=False), lax.linalg.tridiagonal_solve(a[0].at[0].set(0), a[1] / 9, a[2].at[4].set(0), p)
(lambda w, v: (a @ v - v * w, jnp.sort(abs(w))))(*jnp.linalg.eig(a))
(lambda t, z: (z @ t @ z.conj().T, jnp.tril(t, -2), jnp.sort(jnp.diag(t).real)))(*jsp.linalg.schur(a, "real"))
lax.linalg.ormqr(r, r[0], r, transpose=True)
(lambda w, u: u.conj().T @ a - w[:, None] * u.conj().T)(*lax.linalg.eig(a, compute_right_eigenvectors=False))
"""

# A name, the inputs, and an expression on each line.
GROUPS = {
    "int32": (_pairs("int32"), _INTEGERS),
    "floats": (
        _pairs("float32"),
        """
        a + b, a - b, a * b, a / b, lax.rem(a, b), jnp.maximum(a, b), jnp.minimum(a, b), jnp.arctan2(a, b), a ** b
        jnp.signbit(lax.sign(a)) & (a == a), lax.sign(a), lax.round(a), jnp.round(a), jnp.floor(a), jnp.ceil(a)
        jnp.exp(a), jnp.expm1(a), jnp.log(a), jnp.log1p(a), jnp.sqrt(a), lax.rsqrt(a), jnp.cbrt(a), jnp.isfinite(a)
        jnp.sin(a), jnp.cos(a), jnp.tanh(a), lax.logistic(a), lax.erf(a), jnp.sinh(a), jnp.arctan(a), jnp.square(a)
        a.astype("int32"), (a * 99).astype("uint8"), a.astype("bool"), a.astype("bfloat16").astype("float32")
        lax.reduce_precision(a * 3001.7, 5, 10), lax.reduce_precision(a, 8, 2), a < b, a == b, a != b
        """,
    ),
    "movement": (
        ARRAYS,
        """
        x.T, t.transpose(2, 0, 1), x.reshape(3, 10), x[::-1, 1:5:2], jnp.concatenate([x, y], 1), jnp.tile(v, (2, 2))
        lax.broadcast_in_dim(v, (2, 6, 3), (1,)), jnp.eye(3)
        lax.pad(x, v[0], [(1, -2, 1), (-1, 3, 0)]), jnp.pad(x, 2, "reflect"), x[:0], jnp.roll(x, n, 1)
        lax.dynamic_slice(x, (n, far), (3, 2)), lax.dynamic_slice(x, (-far, -n), (2, 2)), x[n], x[far]
        lax.dynamic_update_slice(x, y[:2, :2], (far, n)), lax.optimization_barrier((x, n))
        x + np.arange(30, dtype="float32").reshape(5, 6), jnp.where(np.arange(6) > 2, x, y)
        """,
    ),
    "gather": (
        ARRAYS,
        """
        x[i], x[:, i], x[i, i], t[i, :, i], t[:, i[:, None], i], jnp.take(x, i, 0), jnp.take(x, i, 1, mode="wrap")
        jnp.take_along_axis(x, k, 1), x.at[i].get(mode="fill", fill_value=7), x[i.astype("uint8")], x[i, 1:4]
        jax.vmap(lambda s: lax.dynamic_slice(x, (s, n), (2, 3)))(i), jax.vmap(lambda row, j: row[j])(x, k)
        jax.vmap(lambda s: lax.dynamic_slice(x, (s, s), (5, 6)))(i), x[i[:1], i[:1]], jnp.searchsorted(jnp.sort(v), x)
        """,
    ),
    "scatter": (
        ARRAYS,
        """
        x.at[i].add(v), x.at[:, i].multiply(y), x.at[i, i].max(v), x.at[i].min(0), x.at[i[:4]].set(y[:4])
        x.at[n].set(v), x.at[far].set(v), x.at[n, 1:3].add(1), x.at[1:-1, ::2].set(2), x.at[i].set(1, mode="clip")
        x.at[i].subtract(v), v.at[i].apply(jnp.sin), jnp.bincount(i, length=6), jax.ops.segment_sum(x.T, i, 5)
        jax.vmap(lambda row, j: row.at[j].add(1))(x, k), (k > 1).at[i].max(True), k.at[i, 2].add(i)
        jax.vmap(lambda row, s: lax.dynamic_update_slice(row, v[:2], (s,)))(x, i[:5])
        lax.scatter_add(v, i[:, None], x.T[:,:3], lax.ScatterDimensionNumbers((1,), (), (0,)), mode="promise_in_bounds")
        lax.scatter_add(v, k[:, :1], x, lax.ScatterDimensionNumbers((1,), (), (0,)))
        """,
    ),
    "reductions": (
        ARRAYS,
        """
        x.sum(), t.sum((0, 2)), x.max(0), x.min(1), x.prod(1), (k > 0).all(0), (k > 2).any(), x.var(1), x[:0].sum(0)
        x.argmax(1), k.argmin(0), w.argmax(), w[3:7].argmin(), (k > 1).argmax(1), x.max(0, initial=0.5)
        lax.reduce(k, 1, lambda a, b: a * 3 + b, (1,)), lax.reduce(k, 0, lax.bitwise_xor, (0, 1))
        lax.reduce((x, k), (0.0, 9), lambda a, b: (a[0] + b[0], jnp.minimum(a[1], b[1])), (0,))
        x.cumsum(1), k.cumprod(0), lax.cummax(x, 1, reverse=True), lax.cumlogsumexp(x, 1), lax.cumsum(k, 0, True)
        lax.associative_scan(jnp.add, v), nn.softmax(x), nn.logsumexp(x, 0), nn.one_hot(k, 3), nn.gelu(x, False)
        """,
    ),
    "sorts": (
        ARRAYS,
        """
        jnp.sort(x), jnp.sort(w), jnp.argsort(w), jnp.argsort(k, 0), jnp.sort(k, descending=True), jnp.median(x, 1)
        jnp.argsort(w, descending=True), lax.sort((k, x, y), num_keys=2), jnp.lexsort((k[0], k[1])), jnp.sort(k > 1)
        lax.top_k(x, 3), lax.top_k(w, 11), lax.top_k(k, 2), lax.approx_max_k(x, 2), jnp.unique(k, size=5)
        """,
    ),
    "control": (
        ARRAYS,
        """
        lax.cond(n > 2, jnp.sin, jnp.cos, x), [lax.switch(j, [jnp.sin, jnp.cos, jnp.abs], v) for j in (n - 2, far, -n)]
        lax.while_loop(lambda s: s[0].sum() < 99, lambda s: (s[0] * 2, s[1] + 1), (abs(x), n))
        lax.fori_loop(n, far, lambda j, s: s + j * j % 7, n), lax.fori_loop(far, n, lambda j, s: s + j, n)
        lax.fori_loop(0, 70000, lambda j, s: jnp.maximum(s, j * j), n), lax.fori_loop(0, 3, lambda j, s: s * x[j], v)
        lax.scan(lambda c, row: (c + row, c * row), x[:, 0], x.T)
        lax.scan(lambda c, e: (c + e, c), 0.0, v, reverse=True)
        lax.while_loop(lambda s: s[0] < far, lambda s: (s[0] + 1, s[1] + 2**30), (n, n)), lax.map(jnp.sum, t)
        jax.vmap(lambda e: lax.while_loop(lambda s: s < 9, lambda s: s * 2, abs(e)))(v)
        """,
    ),
    "products": (
        ARRAYS,
        """
        x @ y.T, x @ v, v @ v, jnp.outer(v, v), jnp.einsum("abc,dbc->bda", t, t), jnp.tensordot(t, x, (2, 0))
        lax.dot(k.astype("int8") * 40, k.T.astype("int8") * 40, preferred_element_type="int32"), (k > 1) @ (k.T > 2)
        lax.dot(x.astype("bfloat16"), y.T.astype("bfloat16"), preferred_element_type="float32")
        """,
    ),
    "windows": (
        IMAGES,
        """
        lax.conv(x, w, (2, 1), "SAME"), lax.conv_general_dilated(x, w, (1, 1), [(2, -1), (0, 3)], (2, 1), (1, 2))
        lax.conv_general_dilated(h, w[:, :2].T, (1, 2), "VALID", None, None, ("NHWC", "WHIO", "NHWC"), 2)
        lax.reduce_window(h, -np.inf, lax.max, (1, 2, 3, 1), (1, 2, 2, 1), "SAME")
        lax.reduce_window(x, 1.0, lambda a, b: a + b, (1, 2, 2, 1), (1, 1, 1, 2), "SAME", (1, 1, 2, 1), (1, 2, 1, 1))
        lax.reduce_window(x, 1.0, lambda a, b: a + b + a * b, (1, 1, 2, 2), (1, 1, 2, 1), [(0, 0)] * 2 + [(1, 2)] * 2)
        """,
    ),
    "random": (
        ARRAYS,
        """
        random.uniform(random.key(n), (3, 5)), random.normal(random.fold_in(random.key(1), far), (7,))
        random.randint(random.key(n), (9,), 0, far), random.bits(random.key(n, impl="rbg"), (3, 3))
        """,
    ),
}
SLOW_GROUPS = {
    "uint8": (_pairs("uint8"), _INTEGERS),
    "int64": (_pairs("int64"), _INTEGERS),
    "special functions": (
        {"a": np.linspace(0.05, 0.95, 7), "b": np.linspace(1.5, 9, 7)},
        """
        lax.lgamma(b), lax.digamma(b), lax.erfc(b), lax.erf_inv(a), jsp.special.zeta(b, a), lax.bessel_i1e(b)
        jsp.special.polygamma(2, b), jsp.special.gammainc(b, a), jnp.nextafter(a, b), jnp.arccosh(b), jnp.tan(b)
        """,
    ),
    "complex numbers": (
        ARRAYS,
        """
        (lambda z: (z * z, z / (z + 2), abs(z), jnp.exp(z), jnp.sign(z), z.conj(), z.sum(0), z.prod(1)))(x + 1j * y)
        jnp.fft.fft(x), jnp.fft.ifft2(x), jnp.fft.rfft2(x), jnp.fft.irfft2(x + 1j * y), jnp.sort(k + 1j * y)
        v * np.complex64([1j, 2, np.inf, 4, 5, 6]).clip(0, 9), np.arange(200, dtype="complex64") * 1j * v[0]
        v.astype("bfloat16") * np.array([1, 2, 3, 4, 5, 0.5], jnp.bfloat16)
        (x + 1j).at[i].add(2j), (x + 1j).at[i].multiply(2j)
        """,
    ),
    "gradients": (
        IMAGES,
        """
        jax.grad(lambda x, w: jnp.tanh(lax.conv(x, w, (2, 1), "SAME") / 9).sum(), (0, 1))(x, w)
        jax.grad(lambda w: lax.conv_general_dilated(x, w, (1, 1), "SAME", feature_group_count=2).var())(w[:, :2])
        jax.grad(lambda h: lax.reduce_window(h, -np.inf, lax.max, (1, 3, 2, 1), (1, 2, 1, 1), "SAME").var())(h // 1)
        jax.grad(lambda w: lax.scan(lambda c, r: (jnp.tanh(c * r), c), w[0], w)[1].sum())(w)
        jax.grad(lambda x: (jnp.sort(x) * x[:, np.array([0, 0, 3, 1])]).cumsum(2).max())(x)
        jax.hessian(lambda v: nn.logsumexp(jax.checkpoint(nn.silu)(v)))(x[0, 0, 0])
        """,
    ),
    "samplers": (
        ARRAYS,
        """
        random.permutation(random.key(n), 20), random.categorical(random.key(n), x)
        random.poisson(random.key(n), 4, (5,))
        random.key_data(random.split(random.key(n), 3)), random.choice(random.key(n), v, (3,), False)
        random.bits(random.key(n, impl="rbg"), (5,), "uint8"), random.gamma(random.key(n), 2.0, (4,))
        """,
    ),
    "factorizations": (MATRICES, _FACTORIZATIONS),
    "rare factorizations": (MATRICES, _RARE_FACTORIZATIONS),
    "complex factorizations": (
        COMPLEX_MATRICES,
        """
        jnp.linalg.cholesky(p), jnp.linalg.qr(r), jsp.linalg.solve_triangular(a, p, trans="C")
        lax.linalg.tridiagonal(p)
        """,
    ),
}
SYMBOLIC = """
x + y, x.sum(0) / x.shape[0], x.reshape(-1), x.reshape(-1, 2, 3)[:, 0], x[::2], x[-1], x[1:], jnp.concatenate([x, y])
jnp.arange(x.shape[0]), x.cumsum(0), x.argmax(0), x @ y.T, jnp.pad(x, ((0, x.shape[0]), (1, 1))), t.reshape(3, -1).T
lax.top_k(x.T, x.shape[0]), lax.top_k(x, 2), jnp.sort(v), jnp.take_along_axis(x, k, 1), x.at[i].add(1), v[i]
jnp.sinh(t)
lax.scan(lambda c, row: (c + row, c), x[0], y), jnp.convolve(x[0], x[0])
lax.conv(x[None, None], y[None, None, :1], (2, 1), "SAME")
lax.reduce_window(t, -np.inf, lax.max, (1, 2, 2), (1, 2, 1), "SAME"), random.uniform(random.key(n), x.shape)
jax.grad(lambda x: nn.softmax(x, 0)[0].sum())(x), jnp.linalg.cholesky(x @ x.T + jnp.eye(x.shape[0]))
"""


def expressions(text):
    return [line.strip() for line in text.splitlines() if line.strip()]
