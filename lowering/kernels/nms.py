"""Non-maximum suppression. Each box is tested against the kept ones, whose coordinates lie in arrays of their own."""

from typing import NamedTuple

from mlc.base import algebra
from mlc.base.dtypes import BOOL, I64
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.analysis.access import Index
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.kernels.elements import Elements


class Box(NamedTuple):
    top: Val
    left: Val
    bottom: Val
    right: Val
    area: Val  # NaN if a coordinate is, so that such a box overlaps nothing

    @staticmethod
    def at(elements: Elements, op: ten.NmsOp, index: Index) -> "Box":
        y1, x1, y2, x2 = (elements.at(op.boxes, (*index, algebra.expr(i))) for i in range(4))
        return Box(y1.min(y2), x1.min(x2), y1.max(y2), x1.max(x2), abs(y2 - y1) * abs(x2 - x1))

    def overlap(self, other: "Box") -> Val:
        """Intersection over union."""
        height = (self.bottom.min(other.bottom) - self.top.max(other.top)).max(0)
        shared = height * (self.right.min(other.right) - self.left.max(other.left)).max(0)
        return shared / (self.area + other.area - shared)


def nms(elements: Elements, op: ten.NmsOp, out: Buffer) -> None:
    k = elements.k
    shape = elements.sizes.shape(op.result)
    if 0 in shape:
        return
    limit = algebra.maximum(algebra.minimum(elements.sizes.read(op)[0][0], shape[-1]), 0)
    threshold = elements.at(op.threshold, ())
    with k.grid(shape[:-1]) as batch:
        kept = [k.scratch(limit, types.dtype_of(op.boxes)) for _ in Box._fields]
        count = k.var(k.const(0, I64))
        with k.range(0, shape[-1]) as i:
            keep = k.var(k.const(0, BOOL))
            with k.when(count.value < Val.of_index(k, limit)):
                box = Box.at(elements, op, (*batch, i))
                end = algebra.minimum(count.value.as_index(), limit)
                (hit,) = k.reduce(Combiner.OR, 0, end, lambda j: [box.overlap(Box(*(a[j] for a in kept))) > threshold])
                for array, value in zip(kept, box, strict=True):
                    array[end] = value
                keep.value = ~hit
                count.value += keep.value.astype(I64)
            out[algebra.linearize((*batch, i), shape)] = keep.value
