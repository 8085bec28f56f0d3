"""The same bytes as another dtype, of any width and in either byte order.

A tensor holds values, and has no byte order. So a dtype that is not native says only how those would lie in memory.
"""

import sys

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.algebra import Shape
from mlc.base.dtypes import BOOL, U8, DType, as_dtype, is_complex
from mlc.base.functions import Combiner
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer


def sizes_as(sizes: Shape, source: DType, target: DType) -> Shape:
    """The sizes of an array of `source` when it is viewed as `target`, which changes only the last one."""
    if source.itemsize == target.itemsize:
        return sizes
    return *sizes[:-1], sizes[-1] * source.itemsize // target.itemsize


def reinterpret(x: Tracer, source: DType, target: DType) -> Tracer:
    """The values that x has as `target`, if it lies in memory as `source`."""
    if source == target:
        return x
    if is_complex(source):
        pairs = ops.concat([ops.expand(part, [x.ndim]) for part in (ops.real(x), ops.imag(x))], x.ndim)
        parts = ops.reshape(pairs, (*x.sizes[:-1], 2 * algebra.product(x.sizes[-1:])))
        return ops.reshape(reinterpret(parts, _part(source), target), sizes_as(x.sizes, source, target))
    if is_complex(target):
        parts = reinterpret(x if x.ndim else ops.flatten(x), source, _part(target))
        pairs = ops.reshape(parts, (*sizes_as(x.sizes, source, target), 2))
        return ops.complex_(*(ops.reshape(ops.narrow(pairs, x.ndim, k, 1), pairs.sizes[:-1]) for k in (0, 1)))
    if source.kind == target.kind == "f":
        unsigned = dtypes.sized("u", target.itemsize)
        bits = reinterpret(x, source, unsigned if target.isnative else unsigned.newbyteorder())
        return ops.with_rule(f"a view of {source} as {target}", [_from_bits(bits, as_dtype(target))], [x])[0]
    if source.itemsize == target.itemsize and source.isnative == target.isnative:
        return _from_bits(_to_bits(x), as_dtype(target))
    sizes = sizes_as(x.sizes, source, target)
    split = _shift("shr", ops.expand(_to_bits(x), [x.ndim]), source)
    grouped = ops.reshape(ops.cast(split, U8), (*sizes, target.itemsize))
    placed = _shift("shl", ops.cast(grouped, dtypes.sized("u", target.itemsize)), target)
    return _from_bits(ops.reduce(placed, [x.ndim], Combiner.OR), as_dtype(target))


def _part(dtype: DType) -> DType:
    """The dtype of each part of a complex dtype, in the same byte order."""
    return dtypes.part_dtype(dtype) if dtype.isnative else dtypes.part_dtype(dtype).newbyteorder()


def _shift(function: str, bits: Tracer, dtype: DType) -> Tracer:
    """Shift along the last axis by the place of each byte in a value."""
    places = np.arange(dtype.itemsize, dtype=bits.dtype) * 8
    is_little = dtype.isnative == (sys.byteorder == "little")
    return ops.apply(function, bits, current().constant(places if is_little else places[::-1].copy()))


def _to_bits(x: Tracer) -> Tracer:
    return ops.cast(x, U8) if x.dtype == BOOL else ops.bitcast(x, dtypes.sized("u", x.itemsize))


def _from_bits(bits: Tracer, dtype: DType) -> Tracer:
    return ops.cast(bits, BOOL) if dtype == BOOL else ops.bitcast(bits, dtype)
