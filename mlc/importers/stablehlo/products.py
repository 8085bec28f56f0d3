"""Products, convolutions and Fourier transforms. Each is computed in its result's dtype, which may be the wider."""

from collections.abc import Sequence

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.frontend import functions as fn
from mlc.frontend.functions import fourier
from mlc.frontend.functions.products import contract
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import promote_keys
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, number
from mlc.importers.operators.padding import padded
from mlc.importers.stablehlo.interpreter import OPERATORS, Call, computes, sizes
from mlc.importers.values import Value, tensor


def _widened(call: Call, *operands: Value) -> list[Tracer]:
    """The operands in a dtype that holds them and the result."""
    dtype = promote_keys([call.dtype, *(x.dtype for x in operands)])
    return [ops.cast(tensor(x), dtype) for x in operands]


@computes("dot")
def _dot(call: Call, lhs: Tracer, rhs: Tracer) -> Tracer:
    return ops.cast(fn.dot(*_widened(call, lhs, rhs)), call.dtype)


@computes("dot_general")
def _dot_general(call: Call, lhs: Tracer, rhs: Tracer) -> Tracer:
    lhs, rhs = _widened(call, lhs, rhs)
    batch = call["lhs_batching_dimensions"]
    summed = call["lhs_contracting_dimensions"]
    rows = [axis for axis in range(lhs.ndim) if axis not in (*batch, *summed)]
    lhs = ops.transpose(lhs, [*batch, *rows, *summed])
    leading = [*call["rhs_batching_dimensions"], *call["rhs_contracting_dimensions"]]
    rhs = ops.move_axes(rhs, leading, range(len(leading)))
    shared_sizes = (*lhs.sizes[: len(batch)], *lhs.sizes[len(batch) + len(rows) :])
    rhs = ops.as_shape(rhs, (*shared_sizes, *rhs.sizes[len(leading) :]))
    return ops.cast(contract(lhs, rhs, len(batch), len(summed)), call.dtype)


@OPERATORS.register("convolution", "dynamic_conv")
def _convolution(call: Call, lhs: Value, rhs: Value, padding: Value | None = None) -> Tracer:
    x, w = _widened(call, lhs, rhs)
    x = ops.transpose(x, _axes(call, "input_batch", "input_feature", "input"))
    w = ops.transpose(w, _axes(call, "kernel_output_feature", "kernel_input_feature", "kernel"))
    w = fn.flip(w, tuple(axis for axis, is_flipped in enumerate(call.get("window_reversal", ()), 2) if is_flipped))
    rank = x.ndim - 2
    if padding is None:
        widths = [algebra.expr(width) for pair in call.get("padding", [(0, 0)] * rank) for width in pair]
    else:
        widths = sizes(padding)
    batch_groups = call["batch_group_count"]
    groups = call["feature_group_count"] * batch_groups
    x = _with_batch_groups_as_features(x, batch_groups)
    result = (
        _correlated(call, x, w, widths, groups) if rank else fn.conv(x[..., None], w[..., None], groups=groups)[..., 0]
    )
    result = ops.move_axes(result, range(result.ndim), _axes(call, "output_batch", "output_feature", "output"))
    return ops.cast(result, call.dtype)


def _axes(call: Call, first: str, second: str, spatial: str) -> list[int]:
    return [call[f"{first}_dimension"], call[f"{second}_dimension"], *call[f"{spatial}_spatial_dimensions"]]


def _with_batch_groups_as_features(x: Tracer, groups: int) -> Tracer:
    """Each group of the batch has its own filters, just as a group of features has."""
    if groups == 1:
        return x
    batch, features, *spatial = x.sizes
    split = ops.reshape(x, (groups, batch // groups, features, *spatial))
    return ops.reshape(ops.move_axes(split, [0], [1]), (batch // groups, groups * features, *spatial))


def _correlated(call: Call, x: Tracer, w: Tracer, widths: Sequence[Expr], groups: int) -> Tracer:
    """The convolution of [batch, features, ...]. The input is cropped and spread first, since `conv` only pads."""
    crops = [algebra.minimum(width, 0) for width in widths]
    spreads = call.get("lhs_dilation", [1] * (x.ndim - 2))
    x = padded(x, ops.scalar(0, x.dtype), [0, 0, *crops[::2]], [0, 0, *crops[1::2]], [1, 1, *spreads])
    borders = [number(current().scope, algebra.maximum(width, 0)) for width in widths]
    padding = list(zip(borders[::2], borders[1::2], strict=True))
    stride = call.get("window_strides", 1)
    return fn.conv(x, w, stride=stride, padding=padding, dilation=call.get("rhs_dilation", 1), groups=groups)


@computes("fft")
def _fft(call: Call, x: Tracer) -> Tracer:
    """Over the last axes. Only the very last is real on one side."""
    *others, last = call["fft_length"]
    leading_axes = range(x.ndim - 1 - len(others), x.ndim - 1)
    kind = call["fft_type"]
    if kind in ("FFT", "RFFT"):
        x = fourier.fft(x) if kind == "FFT" else fourier.rfft(x)
        for axis in leading_axes:
            x = fourier.fft(x, axis=axis)
        return x
    for axis in leading_axes:
        x = fourier.ifft(x, axis=axis)
    return fourier.ifft(x) if kind == "IFFT" else fourier.irfft(x, last)
