"""Products, normalisations and Fourier transforms."""

import math
from collections.abc import Sequence
from typing import Any

from mlc.base import algebra
from mlc.base.dtypes import part_dtype
from mlc.frontend import functions as fn
from mlc.frontend.functions import fourier
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.torch.interpreter import Call, converted, rule, with_axis


@rule("mm", "bmm", "mv", "dot", "_int_mm")
def _product(call: Call, a: Tracer, b: Tracer, *out_dtype: Any) -> Tracer:
    return fn.matmul(converted(a, call.dtype), converted(b, call.dtype))


@rule("addmm")
def _addmm(call: Call, bias: Tracer, a: Tracer, b: Tracer, *, beta: Any = 1, alpha: Any = 1) -> Tracer:
    """beta * bias + alpha * (a @ b). With a beta of 0, not even a NaN in the bias counts."""
    product = at_least_float32(a) @ at_least_float32(b)
    result = product if alpha == 1 else product * converted(alpha, product.dtype)
    if beta == 0:
        return result
    return result + (at_least_float32(bias) if beta == 1 else at_least_float32(bias) * converted(beta, product.dtype))


@rule("addbmm")
def _addbmm(call: Call, bias: Tracer, a: Tracer, b: Tracer, **factors: Any) -> Tracer:
    """The sum of a batch of products is one product, with the matrices of each side put end to end."""
    return _addmm(call, bias, ops.as_rows(a, [0, 2]).T, ops.as_rows(b, [0, 1]), **factors)


@rule("_softmax")
def _softmax(call: Call, x: Tracer, dim: int, half_to_float: bool) -> Tracer:
    return fn.softmax(*with_axis(at_least_float32(x), dim))


@rule("_log_softmax")
def _log_softmax(call: Call, given: Tracer, dim: int, half_to_float: bool) -> Tracer:
    x, axis = with_axis(at_least_float32(given), dim)
    shifted = x - x.max(axis, keepdims=True, initial=-math.inf)
    return shifted - fn.log(fn.exp(shifted).sum(axis, keepdims=True))


@rule("native_layer_norm")
def layer_norm(
    call: Call, given: Tracer, shape: Sequence[Any], weight: Tracer | None, bias: Tracer | None, eps: float
) -> list[Tracer]:
    x = at_least_float32(given)
    axes = tuple(range(x.ndim - len(shape), x.ndim))
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    reciprocal_deviation = 1 / fn.sqrt((centred * centred).mean(axes, keepdims=True) + eps)
    y = centred * reciprocal_deviation
    y = y if weight is None else y * at_least_float32(weight)
    return [y if bias is None else y + at_least_float32(bias), mean, reciprocal_deviation]


@rule("_native_batch_norm_legit_no_training")
def _batch_norm(
    call: Call,
    x: Tracer,
    weight: Tracer | None,
    bias: Tracer | None,
    mean: Tracer,
    variance: Tracer,
    momentum: float,
    eps: float,
) -> list[Tracer]:
    """A batch norm with stored statistics: one factor and one offset for each channel. The other results are empty."""
    factor = 1 / fn.sqrt(at_least_float32(variance) + eps)
    factor = factor if weight is None else factor * at_least_float32(weight)
    offset = (0 if bias is None else at_least_float32(bias)) - at_least_float32(mean) * factor
    spatial_axes = range(1, x.ndim - 1)
    return [
        at_least_float32(x) * ops.expand(factor, spatial_axes) + ops.expand(offset, spatial_axes),
        fn.zeros(0),
        fn.zeros(0),
    ]


def _normalized(y: Tracer, lengths: Sequence[algebra.Expr], normalization: int) -> Tracer:
    """The normalisations are 0 for none, 1 for the root of the length, and 2 for the length."""
    length = ops.from_expr(algebra.product(lengths), part_dtype(y.dtype))
    return y * (1 / (fn.sqrt(length) if normalization == 1 else length)) if normalization else y


def _transformed(z: Tracer, dims: Sequence[int], is_forward: bool) -> Tracer:
    for dim in dims:
        z = fourier.fft(z, axis=dim) if is_forward else fourier.ifft(z, axis=dim, norm="forward")
    return z


@rule("_fft_c2c")
def _fft(call: Call, z: Tracer, dims: Sequence[int], normalization: int, is_forward: bool) -> Tracer:
    return _normalized(_transformed(z, dims, is_forward), [z.sizes[dim] for dim in dims], normalization)


@rule("_fft_r2c")
def _real_fft(call: Call, x: Tracer, dims: Sequence[int], normalization: int, is_one_sided: bool) -> Tracer:
    z = (fourier.rfft if is_one_sided else fourier.fft)(x, axis=dims[-1])
    return _normalized(_transformed(z, dims[:-1], True), [x.sizes[dim] for dim in dims], normalization)


@rule("_fft_c2r")
def _inverse_real_fft(call: Call, z: Tracer, dims: Sequence[int], normalization: int, length: Any) -> Tracer:
    x = fourier.irfft(_transformed(z, dims[:-1], False), length, dims[-1], norm="forward")
    return _normalized(x, [x.sizes[dim] for dim in dims], normalization)
