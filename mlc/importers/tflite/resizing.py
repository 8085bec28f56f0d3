"""Resizing of images. LiteRT has several kernels for it, and each finds the positions of pixels in its own way."""

from mlc.base.algebra import Expr
from mlc.base.dtypes import F32, I64
from mlc.base.errors import DomainError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.operators import resampling
from mlc.importers.tflite.node import Node, computes, moves

_FRACTION_BITS = 16


@moves("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(node: Node) -> Tracer:
    """Resize by taking the nearest pixel. For an image of bytes with neither option, positions are in fixed point."""
    x = node[0]
    corners = node.option("alignCorners")
    centres = node.option("halfPixelCenters")
    if corners or centres or node.inputs[0].type not in ("INT8", "UINT8"):
        return resampling.nearest(x, node.exprs(1), corners, centres)
    for axis, new in resampling.new_sizes(x, node.exprs(1)).items():
        step = (ops.from_expr(x.sizes[axis]) << _FRACTION_BITS) // ops.from_expr(new) + 1
        x = fn.take(x, ops.iota((new,)) * step >> _FRACTION_BITS, axis, mode="clip")
    return x


@computes("RESIZE_BILINEAR")
def resize_bilinear(node: Node) -> Tracer:
    """Resize by linear interpolation: as XNNPACK does if the new size is a constant, else as LiteRT's kernel does."""
    x = node[0]
    corners = node.option("alignCorners")
    centres = node.option("halfPixelCenters")
    if corners and centres:
        raise DomainError("alignCorners and halfPixelCenters cannot both be set")
    along = _as_xnnpack if values.is_known(node.value(1)) else _as_builtin
    for axis, new in reversed(resampling.new_sizes(x, node.exprs(1)).items()):
        x = along(x, axis, new, corners, centres)
    return x


def _as_xnnpack(x: Tracer, axis: int, new: Expr, corners: bool, centres: bool) -> Tracer:
    positions = resampling.source_positions(x.sizes[axis], new, corners, 0)
    if centres:
        old = ops.from_expr(x.sizes[axis], F32)
        positions = fn.clip(positions + (0.5 * (old / ops.from_expr(new, F32)) - 0.5), 0, old - 1)
    return resampling.between(x, axis, positions, fn.floor(positions) + 1)


def _as_builtin(x: Tracer, axis: int, new: Expr, corners: bool, centres: bool) -> Tracer:
    shift = 0.5 if centres else 0
    positions = resampling.source_positions(x.sizes[axis], new, corners, shift) - shift
    below = fn.maximum(fn.floor(positions), 0)
    low, high = (fn.take(x, ops.cast(side, I64), axis, mode="clip") for side in (below, fn.ceil(positions)))
    distance = ops.expand(positions - below, range(1, x.ndim - axis))
    return low * (1 - distance) + high * distance
