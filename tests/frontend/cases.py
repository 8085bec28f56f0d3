"""Expressions that mean the same in NumPy and in mlc, with `xp` for either. Every exported function is in one."""

from tests.helpers import lines, sample


def _calls(names, arguments):
    return [f"xp.{name}({arguments})" for name in names.split()]


# Elementwise, on x and y, which are awkward values that broadcast against each other.

EXACT_UNARY = _calls(
    """negative positive absolute fabs sign square sqrt invert floor ceil trunc rint fix conjugate real imag isnan isinf
    isfinite isposinf isneginf signbit logical_not modf frexp spacing bitwise_count round nan_to_num deg2rad rad2deg
    radians degrees""",
    "x",
) + lines("-x; +x; abs(x); ~x; x ** 0; x ** 1; xp.power(x, 2); xp.reciprocal(xp.where(x == 0, x.dtype.type(1), x))")

CLOSE_UNARY = _calls(
    "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh",
    "x",
) + lines("x ** 3; x ** 8; x ** 9; x ** 0.5; xp.power(x, -1.0); x ** 1.5; x ** -2.0; 2.0 ** x")

EXACT_BINARY = _calls(
    """add subtract multiply divide floor_divide remainder fmod divmod bitwise_and bitwise_or bitwise_xor left_shift
    right_shift equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor copysign
    nextafter heaviside gcd lcm isclose""",
    "x, y",
) + lines("xp.ldexp(x, n); xp.where(x, x, y); xp.isclose(x, y, 0.5, 1, equal_nan=True)")

EXTREMA = _calls("minimum maximum fmin fmax", "x, y") + lines("xp.clip(x, y, None); xp.clip(x, 1, y)")

CLOSE_BINARY = _calls("hypot arctan2 float_power", "x, y") + lines(
    "xp.power(x, abs(y) % 70 if y.dtype.kind == 'i' else y)"
)

LOG_SUMS = _calls("logaddexp logaddexp2", "x, y")


def arrays(dtype):
    """The inputs of the expressions below."""
    shapes = {"s": (), "v": (7,), "w": (7,), "u": (3,), "m": (3, 7), "q": (3, 3), "t": (2, 3, 7), "e": (0, 7)}
    values = {name: sample(dtype, *shape, seed=ord(name)) for name, shape in shapes.items()}
    indices = {"i": sample("int64", 4) % 3 - 1, "j": sample("uint8", 2, 4) % 3, "k": sample("int32") % 2 + 1}
    return values | indices | {"keep": sample("bool", 7)}


REDUCTIONS = lines("""
    xp.sum(t, dtype='int16'); xp.sum(t + 0, 1); xp.sum(e + 0, axis=0); t.sum((-1, 0), keepdims=True); s.sum(); m.sum(())
    m.sum(1, where=keep, initial=3); xp.prod(q + 0, axis=-1); e.prod(0); u.prod(initial=2)
    xp.max(t); t.max(1); xp.amin(t, (0, 2), keepdims=True); e.max(1); e.min(0, initial=1); xp.max(s)
    m.max(axis=1, where=keep, initial=0); xp.argmax(t); xp.argmin(t, axis=1); t.argmax(-1, keepdims=True); s.argmax()
    m.argmin(keepdims=True); xp.any(t, axis=0); xp.all(t, (1, 2)); e.all(); e.any(0); m.all(1, where=keep)
    xp.count_nonzero(t, axis=1); xp.ptp(m + 0, 1); xp.trace(t, 1, 1, 2); q.trace(); xp.linalg.trace(t, offset=-1)
    xp.cumsum(m); t.cumsum(1); xp.cumsum(s); e.cumsum(0); xp.cumprod(q, 0); xp.cumsum(v, dtype='float64')
    xp.cumulative_sum(m, axis=1, include_initial=True); xp.cumulative_prod(u, include_initial=True)
    np.add.reduce(m); np.maximum.reduce(m, 1, keepdims=True); np.logical_and.reduce(m, None); np.multiply.outer(u, m)
    np.minimum.accumulate(m, 1); np.add.accumulate(m); np.logical_or.accumulate(v); np.bitwise_and.reduce(j, 1)
    xp.array_equal(v, w); xp.array_equal(m, m); xp.array_equal(u, v); xp.array_equal(v, m); xp.allclose(v, v)
""")

STATISTICS = lines("""
    xp.mean(t); t.mean((0, 2), keepdims=True); e.mean(0); m.mean(1, where=keep); s.mean(); m.mean(0, 'float32')
    xp.var(t, 1); t.std(); xp.std(m, axis=1, ddof=1); xp.var(m, 1, correction=2, keepdims=True); m.var(1, where=keep)
    xp.average(m); xp.average(m, 1, weights=keep); xp.average(t, (2, 1), abs(m.T) + 1, returned=True)
    xp.linalg.norm(t); xp.linalg.norm(m, axis=1, keepdims=True); xp.linalg.norm(v, 1); xp.linalg.norm(v, np.inf)
    xp.linalg.norm(v, 0); xp.linalg.norm(u, 3); xp.linalg.norm(m, 1); xp.linalg.norm(m, -np.inf)
    xp.linalg.vector_norm(t, axis=(0, 2), ord=-np.inf); xp.linalg.matrix_norm(t)
    xp.cov(m); xp.cov(v, w); xp.cov(m, rowvar=False, bias=True); xp.corrcoef(m); xp.sinc(v * 0.3); xp.around(v / 3, 2)
    xp.trapezoid(m + 0); xp.trapezoid(m + 0, u + 0, axis=0); xp.gradient(m + 0); xp.gradient(v + 0, 0.5, edge_order=2)
    xp.linspace(s + 0, 5, 6); xp.linspace(0, u + 0, 4, False, True, axis=1); xp.linspace(s + 0, 9, k)
    xp.logspace(0, s / 4, 3); xp.arange(k, 3.1, 0.25); xp.arange(0.5, 2, 0.1) + s
""")

NAN_REDUCTIONS = _calls(
    "nansum nanprod nanmin nanmax nanmean nanvar nanstd nancumsum nancumprod max min argmax argmin", "x, axis=1"
) + lines("xp.nanargmax(x); xp.nanargmin(x[1:], 0); xp.nanstd(x, 1, ddof=2); xp.nanmax(x, 1, initial=0)")

PRODUCTS = lines("""
    m @ v; u @ m; v @ w; q @ m; t @ v; u @ t; t @ m.T; q @ t; xp.matmul(t[:, None], t.mT); e @ v; e.T @ e
    xp.dot(m, v); q.dot(t); xp.dot(s, v); xp.vdot(m, m); xp.inner(t, m); xp.outer(u, q); xp.vecdot(t, v)
    xp.vecdot(q, q, axis=0); xp.tensordot(t, m); xp.tensordot(t, m, ([1], [0])); xp.tensordot(u, v, 0); xp.kron(q, u)
    xp.cross(q + 0, u + 0); xp.cross(m + 0, u + 0, axisa=0, axisc=0); xp.linalg.matrix_power(q, 2)
    xp.linalg.matrix_power(q, 0); xp.linalg.multi_dot([u, q, m]); xp.matvec(t, v); xp.vecmat(u, t)
    xp.einsum('ij,jk', q, m); xp.einsum('bij,bkj->bik', t, t); xp.einsum('ii', q); xp.einsum('ii->i', q)
    xp.einsum('...j,j->...', t, v); xp.einsum('i,j->ji', u, v); xp.einsum('i,ij,j', u, m, v); xp.einsum('bij->jb', t)
    xp.einsum('ij,ij->ij', m, m[:1]); xp.einsum(q, [0, 1], m, [1, 2], [2, 0]); xp.einsum(',i', s, u)
    xp.einsum('ii,bij,k->bk', q, t, v, optimize=False); xp.polyval(u[:2] + 0, v); xp.vander(u, k + 1)
    xp.convolve(v, u); xp.convolve(u[:2], v, 'same'); xp.convolve(u, v, 'valid'); xp.correlate(v, u)
    xp.correlate(u[:2], v, 'same'); xp.correlate(v, u[:2], 'same'); xp.correlate(u, v, 'full')
""")

CREATION = lines("""
    xp.zeros(m.shape, m.dtype); xp.ones((2, v.shape[0])); xp.full((3, 7), v); xp.full(2, s, 'float32'); xp.zeros_like(t)
    xp.ones_like(e, 'int8'); xp.full_like(u, 1, shape=(2, 2)); xp.empty((2, 3)).shape; xp.empty_like(m).size
    xp.arange(v.shape[0]); xp.arange(k, 9, 3); xp.arange(5, k, -k, 'int8'); xp.arange(3, 0); xp.eye(3, 4, k)
    xp.identity(u.shape[0], m.dtype); xp.tri(3, k=-1); xp.indices(m.shape); xp.indices((2, 3), sparse=True)
    xp.meshgrid(u, v); xp.meshgrid(u, v, i, indexing='ij', sparse=True); xp.array([[s, 1], [v[2], v[0]]])
    xp.asarray([v, w], 'float32'); xp.array(u, ndmin=3); xp.asanyarray(s); xp.ascontiguousarray(s); xp.copy(m)
    xp.asfortranarray(m)
    xp.astype(m, 'bool'); v.astype('float64'); xp.ndim(t); xp.shape(t); xp.size(t, 1); t.nbytes
    xp.zeros(2, xp.result_type(v, 1.0)); xp.broadcast_shapes(m.shape, (2, 1, 1)); v.view(f'u{v.itemsize}')
""")

MOVEMENT = lines("""
    xp.reshape(t, (-1, 7)); t.reshape(t.shape[0], -1); t.reshape(3, 14, order='F'); e.reshape(7, 0); s.reshape(1, 1)
    xp.ravel(t); m.flatten('F'); t.T; t.transpose(1, 0, 2); xp.permute_dims(t, (2, 0, 1)); xp.matrix_transpose(t)
    xp.swapaxes(t, 0, -1); xp.moveaxis(t, [0, 1], [-1, 0]); xp.expand_dims(m, (0, -1)); xp.squeeze(m[None, :, None])
    m[:1].squeeze(0); xp.atleast_1d(s); xp.atleast_2d(s, v); xp.atleast_3d(v, m); xp.broadcast_to(v, (2, 3, 7))
    xp.broadcast_arrays(u[:, None], v, s); xp.flip(t); xp.flip(e, 0); xp.flipud(m); xp.fliplr(t); xp.rot90(m)
    xp.rot90(t, 3, (2, 0)); xp.rot90(m, 2); xp.roll(m, 9); xp.roll(t, (1, -2), (0, 2)); xp.roll(v, k); xp.roll(e, 1, 0)
    xp.concatenate([m, e, m]); xp.concat([m, q], axis=-1); xp.concatenate([m, i], None); xp.stack([v, w], 1)
    xp.hstack([s, v]); xp.hstack([m, q]); xp.vstack([v, m]); xp.dstack([v, w]); xp.column_stack([u, m])
    xp.append(u, s); xp.block([[q, m], [u[None], v[None]]]); xp.unstack(m.reshape(3, -1)); xp.split(v, [2, 5, 99])
    xp.split(t, 2); xp.array_split(v, 3); xp.hsplit(m, [k]); xp.vsplit(m, 3); xp.dsplit(t, [1]); xp.tile(u, (2, k))
    xp.tile(m, 2); xp.repeat(m, 2, 1); u.repeat(k); xp.repeat(m, [2, 0, 1], axis=0); xp.insert(v, k, u)
    xp.insert(m, -1, u, axis=1); xp.insert(m, 3, 1, 0); xp.delete(m, -k, 1); xp.delete(v.reshape(7), [0, 5])
""")

PADDING = [
    *(
        f"xp.pad(m, {width}, {mode!r})"
        for mode in ("edge", "wrap", "reflect", "symmetric")
        for width in ("2", "((8, 0), (k, 16))")
    ),
    *lines("""
        xp.pad(m, 1); xp.pad(e, ((1, 0), (0, 2)), constant_values=s); xp.pad(m, (1, 2), constant_values=(0, 1))
        xp.pad(u[:1], 3, 'reflect'); xp.diff(m); xp.diff(t, 2, 1); xp.diff(v, prepend=s, append=u); xp.diff(e, axis=0)
    """),
]

LOOKUPS = lines("""
    xp.take(m, i); xp.take(t, j, axis=1); v.take(i * 9, mode='wrap'); xp.take(v, i * 9, mode='clip'); xp.take(m, [], 0)
    xp.take_along_axis(m, j[:1], 1); xp.take_along_axis(t, t.argmax(1, keepdims=True), axis=1)
    xp.choose(j, [i, s, j]); xp.select([keep, v > w], [v, w], s); xp.diagonal(t, 1, 2, 0); m.diagonal(-1); xp.diag(m, 9)
    xp.linalg.diagonal(t); xp.diag(u); xp.diag(u, -2); xp.diagflat(q, 1); xp.tril(t, 1); xp.triu(m, -k); xp.triu(u)
    xp.unravel_index(m.argmax(), m.shape); xp.ravel_multi_index((j, k), (3, 4)); xp.isin(m, u, invert=True)
    np.lib.stride_tricks.sliding_window_view(m, (2, 3)); np.lib.stride_tricks.sliding_window_view(t, 2, axis=1)
""")

INDEXING = lines("""
    v[0]; v[-1]; t[1, -2]; t[..., 3]; t[:, None, 1:, ..., None]; s[()]; s[None]; s[...]; v[::-1]; v[5:1:-2]; v[99:]
    v[-99:99:3]; v[2:-9:-1]; e[::-1, 2]; t[k - 1]; t[:, k, 2:]; v[k:]; v[:-k]; v[k : k + 3]; v[-k::-2]; v[: 2**70]
    v[i]; v[j]; m[:, j]; m[i, j]; t[1, :, i]; t[:, i, 2]; t[i % 2, :, j]; t[:, i, j]; t[None, i % 2, None, j]
    t[:, i, ..., j]; m[[2, 0]]; m[[k, 0], 1:]; m[[]]; v[np.arange(7) % 2 == 0]; t[np.eye(2, 3, dtype=bool), k]
    m[np.ix_([0, 2], [1, 1, 6])]; m[j[..., None], i]; v[v.shape[0] // 2]; m.flat[9]
""")

# NumPy is asked for stable sorts, as mlc's always are.

ORDERING = lines("""
    xp.sort_complex(v)
    xp.sort(v); xp.sort(t, 1); xp.sort(m, None, 'heapsort'); xp.sort(e, 0); xp.argsort(t, 0, stable=True); s.argsort()
    m.argsort(kind='stable'); xp.argsort(m, None, stable=True); xp.partition(m, [1, -1])[:, 1]; xp.partition(v, k)[k]
    v[xp.argpartition(v, 3)[3]]; w[w.argpartition(-2)[-2]]; xp.lexsort((v, w > 0, keep)); xp.lexsort(t, axis=0)
    xp.searchsorted(xp.sort(v), t); xp.sort(v).searchsorted(s, 'right'); xp.searchsorted(e[:, 0], u)
    xp.searchsorted(v, m * 0.75, 'right', v.argsort()); xp.searchsorted(xp.sort(v), e); xp.searchsorted(u[:1], 0.1)
""")

QUANTILES = lines("""
    xp.median(m); xp.median(t, 0); xp.median(t, (2, 0), keepdims=True); xp.median(e, 0); xp.median(e, 1); xp.median(s)
    xp.nanmedian(t, 1); xp.nanmedian(e, 0); xp.quantile(v + 0, 0.25); xp.quantile(t + 0, [[0.5, 1]], 1, keepdims=True)
    xp.quantile(v + 0, 1); xp.percentile(m + 0, 25 * k, -1); xp.percentile(m, [0, 30], method='nearest')
    xp.nanquantile(m + 0, np.float32([0.25, 0.75]), 1); xp.nanpercentile(t + 0, 50, (0, 1), overwrite_input=False)
""")

SETS = lines("""
    xp.unique(m); xp.unique(t, True, True, True); xp.unique(e, True, True, True); xp.unique(s, return_inverse=True)
    xp.unique(t > 0, True, True, True, axis=2); xp.unique(m[[0, 1, 0]], axis=0); xp.unique(v, return_counts=True)
    xp.sort(xp.unique_values(v)); tuple(xp.unique_all(m)); xp.unique_counts(v).counts; tuple(xp.unique_inverse(q))
    xp.isin(v, t); xp.isin(t, e); xp.union1d(u, q); xp.intersect1d(v, m); xp.intersect1d(m, v, return_indices=True)
    xp.setdiff1d(m, u); xp.setdiff1d(xp.unique(v)[::-1], u, True); xp.setxor1d(v, w)
""")

BINNING = lines("""
    xp.bincount(j[0]); xp.bincount(i + 1, v[:4], 5); xp.bincount(keep, minlength=k); xp.bincount(i[:0])
    xp.digitize(m, xp.sort(u)); xp.digitize(v, [3, 1, 1, -2], right=True); xp.histogram(t + 0, 4)
    xp.histogram(v + 0, k, (-2, 2), weights=w + 0); xp.histogram(m + 0, [-4, 0, 0.5, 1], density=True)
    xp.histogram(e + 0, 2); xp.histogram(s + 0, 2); xp.histogram_bin_edges(v + 0, 4, (s - 1.0, 9))
    xp.interp(m, [-2, 0, 4], u); xp.interp(v, [1], [s], -9, k); xp.interp(v * 1.5, [3, 0, 1], u, period=4)
""")

FILTERING = lines("""
    xp.nonzero(t); v.nonzero(); xp.nonzero(e); xp.flatnonzero(m); xp.argwhere(m > 1); xp.argwhere(s); xp.where(m > 0)
    xp.compress(keep, m, 1); m.compress(u > 0); v.compress(keep); xp.extract(m > 0, t); xp.extract(m, m)
    xp.trim_zeros(v * keep); xp.trim_zeros(v * 0, 'f'); xp.trim_zeros(xp.append(v * keep, [0, 0]), 'b')
    xp.repeat(m, abs(i[:3]) * 2, 0); v.repeat(keep); xp.repeat(u, [k, 0, 2]); xp.repeat(u, i[:1] + 2)
    e.repeat(i[:0], 0); xp.delete(v, i); xp.delete(m, keep, 1); xp.delete(v, [k, -1]); xp.delete(v, slice(k, None, 2))
""")

MASKS = lines("""
    v[keep]; v[keep] + w[keep]; t[t > 0]; e[e > 0]; m[u > 0]; m[:, keep]; t[:, m > 0]; t[t[..., 0] > 0]; t[..., keep]
    t[t[..., 0] > 0, 1::2]; t[1, :, keep]; t[k - 1, u > 0]; t[:, u > 0, None, -1]; t[:, i[:, None], keep]; e[:, keep]
    q[u > 0, u > 0]; m[[k > 0, k < 0, k > 1]]; v[keep][v[keep] > 0]; s[s > 0]; v[k > 0]; v[k < 0]; m[True]; m[False, 1]
    t[:, k > 0, 1]; m[i, True]; t[0, :, k > 0, i]; m[True, ..., True]
""")

INDEX_ARRAYS = lines("""
    xp.ix_(i, j[0]); m[xp.ix_(u > 0, [k, 0])]; xp.ix_([], v, range(2)); xp.ix_(); xp.diag_indices(k, 3)
    q[xp.diag_indices_from(q)]; xp.diag_indices(0); xp.triu_indices(4); xp.tril_indices(3, -1, 5); xp.tril_indices(0)
    xp.triu_indices(v.shape[0], k, 4); xp.tril_indices(k - 3); m[xp.triu_indices_from(m, 1)]; xp.tril_indices_from(e)
    xp.tril_indices_from(m, -k); xp.mask_indices(3, np.triu, k); xp.mask_indices(k, lambda a, d: a * u[0])
""")

APPLYING = lines("""
    xp.apply_along_axis(np.sum, 1, t); xp.apply_along_axis(np.sort, 0, m); xp.apply_along_axis(np.diag, -2, t)
    xp.apply_along_axis(lambda r, a, b: (r.max(), r[a] + b), 1, m, k, b=s); xp.apply_along_axis(np.flip, 0, v)
    xp.apply_along_axis(lambda r: r[keep], 1, m); xp.apply_along_axis(lambda r: 1.5, 0, e)
    xp.apply_over_axes(np.sum, t, [0, -1]); xp.apply_over_axes(np.cumsum, m, 1); xp.fromfunction(lambda: s, ())
    xp.fromfunction(lambda a, b: a * s + b, m.shape); xp.fromfunction(lambda a, c: a + c, (k,), dtype='int8', c=s)
    xp.piecewise(v, [v < 0, v > 1], [1, s]); xp.piecewise(m, [m > 1, m > 2], [lambda a: a / 2, np.square, 3])
    xp.piecewise(v, [keep], [lambda a, b: a.max() * b], k); xp.piecewise(v, [v > 99], [np.max, np.cumsum])
    xp.piecewise(s, [s > 0, s <= 0], [np.square, 2]); xp.piecewise(m, [u > 0], [v])
    xp.piecewise(e, [e > 0], [np.max]); xp.piecewise(v, [v > 0, v < 0], u.reshape(3))
    xp.vectorize(lambda a, b: a * b + 1)(m, v); xp.vectorize(lambda a, b: (a / 4, a > b))(s, b=u)
    xp.vectorize(lambda a: a * 100, ['int32'])(e); xp.vectorize(lambda a: (a * 100, a + 0.5), 'dh')(t)
    xp.vectorize(lambda a: 2)(s)
""")

REARRANGING = lines("""
    np.resize(m, (2, 20)); np.resize(v, k); np.resize(e, (k, 2)); np.resize(s, ()); np.resize(t, (0, 2))
    xp.rollaxis(t, 2); xp.rollaxis(t, 0, 3); xp.rollaxis(t, -3, -1); xp.insert(v, i, w[:4]); xp.insert(v, [7, 0, -7], s)
    xp.insert(m, [k, 0, k], q, 1); xp.insert(m, [1], q, axis=1); xp.insert(m, slice(None, None, k), v, 0)
    xp.insert(m, i * 9, 1); xp.insert(v, [], 1); xp.insert(e, [0, 0], v, 0); xp.packbits(t > 0); xp.packbits(e > 0, 0)
    xp.packbits(t.astype('int8'), 1, bitorder='little'); xp.packbits(s > 0); xp.unpackbits(j * 77)
    xp.unpackbits(j * 77, 0, -k, 'little'); xp.unpackbits(j, axis=1, count=k * 20); xp.unpackbits(j[0, 0], count=7)
    xp.array_equiv(v, [v, v]); xp.array_equiv(u, v); xp.array_equiv(m, v); xp.array_equiv(e, v); xp.array_equiv(s, s)
    xp.isreal(m); xp.iscomplex(s); xp.isrealobj(v); xp.iscomplexobj(v); xp.real_if_close(m); xp.asarray_chkfinite(m)
""")

BORDERS = lines("""
    xp.pad(m, ((1, k), (0, 2)), 'maximum'); xp.pad(m, 2, 'minimum', stat_length=((1, 2), (k, 99)))
    xp.pad(m, (2, 1), 'mean', stat_length=(2, 1)); xp.pad(v, 1, 'mean', stat_length=4); xp.pad(m, k, 'median')
    xp.pad(t, 1, 'median', stat_length=2); xp.pad(e, ((0, 0), (1, 2)), 'maximum'); xp.pad(m, (k, 6), 'linear_ramp')
    xp.pad(m, 3, 'linear_ramp', end_values=(s, 5)); xp.pad(m, (0, 7), 'linear_ramp', end_values=((1, 2), (3, 4.5)))
    xp.pad(e, ((0, 0), (1, 2)), 'linear_ramp'); xp.pad(m, 2, 'reflect', reflect_type='odd')
    xp.pad(u, (k, 17), 'reflect', reflect_type='odd'); xp.pad(m, ((8, 1), (2, 16)), 'symmetric', reflect_type='odd')
    xp.pad(u[:1], 3, 'reflect', reflect_type='odd'); xp.pad(u, 4, 'symmetric', reflect_type='even')
""")

DIFFERENCES = lines("""
    xp.ediff1d(m + 0); xp.ediff1d(v + 0, u, s); xp.ediff1d(e + 0, to_begin=q); xp.ediff1d(s + 0)
    xp.unwrap(m + 0, axis=0, period=3.0); xp.unwrap(e + 0, axis=0); xp.unwrap(i * 3, period=k + 3)
    xp.unwrap(t.astype('int8'), period=4); xp.gradient(v + 0, xp.cumsum(abs(w) + 1))
    xp.gradient(m + 0, [0, 1, 3], 2.0, edge_order=2); xp.gradient(t + 0, xp.arange(7) * k, axis=-1, edge_order=2)
    xp.gradient(u[:2] + 0, [k, 0.5])
""")

POLYNOMIALS = lines("""
    xp.polyadd(u, v); xp.polyadd(s, e[:, 0]); xp.polysub(v + 0, u); xp.polymul(u, v); xp.polymul(v * 0, u)
    xp.polymul([0, k, 1], e[:, 0]); xp.polydiv(v, [2, k]); xp.polydiv(u, xp.append(4, v)); xp.polydiv(s, 2)
    xp.polyder(v); xp.polyder(u, 4); xp.polyder(u, 0); xp.polyint(v); xp.polyint(u, 2, s); xp.polyint(e[:, 0], 2, u)
""")

GRID_BINNING = lines("""
    xp.histogram2d(v + 0, w + 0, 4); xp.histogram2d(v + 0, w + 0, [k, [-4, 0, 1]], [(-2, 2), None], weights=v)
    xp.histogram2d(v + 0, w + 0, xp.arange(-4, k + 3), density=True); xp.histogramdd(m.T + 0, (2, 1, k))
    xp.histogramdd([v + 0], 2, [(s - 1.0, 9)]); xp.histogramdd(u[:1] + 0, 2); xp.histogram2d(i[:0], i[:0], 2)
""")

# These take transcendental functions, or running totals that round, so agree with NumPy to a few ulps.
CURVES = lines("""
    xp.geomspace(abs(s) + 1, 100, 5); xp.geomspace(-1, -abs(u + 0.0) - 2, k + 2, False, axis=1); xp.geomspace(k, 8, 1)
    xp.geomspace(k, 8, 0); xp.geomspace(k, 9, 3, dtype='float32'); xp.angle(m); xp.angle(v, deg=True)
    xp.hanning(v.shape[0]); xp.hamming(k); xp.blackman(k + 6); xp.bartlett(6); xp.bartlett(k - 2); xp.hanning(1)
    xp.kaiser(k + 4, 2.5); xp.i0(v)
    xp.unwrap(m * 3); xp.unwrap(v * 2, 7)
""")

COMPOSITE = {
    "index arrays": INDEX_ARRAYS,
    "applying": APPLYING,
    "rearranging": REARRANGING,
    "borders": BORDERS,
    "differences": DIFFERENCES,
    "polynomials": POLYNOMIALS,
    "grid binning": GRID_BINNING,
}

SELECTION = {
    "ordering": ORDERING,
    "quantiles": QUANTILES,
    "sets": SETS,
    "binning": BINNING,
    "filtering": FILTERING,
    "masks": MASKS,
}

STRUCTURAL = {
    "reductions": REDUCTIONS,
    "products": PRODUCTS,
    "creation": CREATION,
    "movement": MOVEMENT,
    "padding": PADDING,
    "lookups": LOOKUPS,
    "indexing": INDEXING,
}

ALL = [
    *(*EXACT_UNARY, *CLOSE_UNARY, *EXACT_BINARY, *EXTREMA, *CLOSE_BINARY, *LOG_SUMS, *STATISTICS, *NAN_REDUCTIONS),
    *(expression for group in (STRUCTURAL | SELECTION | COMPOSITE).values() for expression in group),
    *CURVES,
]
