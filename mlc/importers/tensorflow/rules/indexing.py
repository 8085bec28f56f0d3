"""Slices, lookups and updates."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.dtypes import I64
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators import lookups, slicing
from mlc.importers.tensorflow.operators import Site, operator
from mlc.importers.values import (
    MAX_SYMBOLIC,
    Symbolic,
    Value,
    folded,
    integers,
    is_known,
    known,
    symbolic,
    tensor,
)


def _strided_index(site: Site, begin: Value, end: Value, strides: Value) -> tuple[Any, ...]:
    masks = slicing.SliceMasks(*(site.node.attributes.get(f"{name}_mask", 0) for name in slicing.SliceMasks._fields))
    return slicing.strided_index(integers(begin), integers(end), known(strides, "the strides").tolist(), masks)


@operator("StridedSlice")
def strided_slice(x: Value, begin: Value, end: Value, strides: Value, *, site: Site) -> Value:
    index = _strided_index(site, begin, end, strides)
    if isinstance(x, Symbolic) and is_known(begin) and is_known(end):
        return symbolic(x.exprs[index], x.dtype)
    return tensor(x)[index]


@operator("TensorStridedSliceUpdate")
def strided_update(x: Tracer, begin: Value, end: Value, strides: Value, update: Tracer, *, site: Site) -> Tracer:
    return x.at[_strided_index(site, begin, end, strides)].set(update)


@operator("Slice")
def slice_(x: Value, begin: Value, size: Value) -> Value:
    if isinstance(x, Symbolic) and is_known(begin) and is_known(size):
        positions = np.arange(x.size).reshape(x.shape)
        kept = folded(lambda: slicing.slice_by_size(tensor(positions), integers(begin), integers(size)), [positions])
        return gather(symbolic(x.exprs.ravel(), x.dtype), kept)
    return slicing.slice_by_size(tensor(x), integers(begin), integers(size))


@operator("Gather", "GatherV2")
def gather(x: Value, indices: Value, axis: Value | int = 0, *, batch_dims: int = 0) -> Value:
    along = axis if isinstance(axis, int) else known(axis, "the axis").item()
    if isinstance(x, Symbolic) and is_known(indices) and indices.size <= MAX_SYMBOLIC and not batch_dims:
        return symbolic(np.take(x.exprs, known(indices, "the indices"), along), x.dtype)
    return lookups.gather(tensor(x), tensor(indices), along, batch_dims)


@operator("GatherNd")
def gather_nd(x: Tracer, indices: Tracer) -> Tracer:
    return lookups.gather_nd(x, indices)


@operator("ScatterNd")
def scatter_nd(indices: Tracer, updates: Tracer, shape: Value) -> Tracer:
    return lookups.scatter_nd(fn.zeros(integers(shape), updates.dtype), indices, updates, "add")


def _scatter(combine: str) -> Callable[..., Tracer]:
    def rule(x: Tracer, indices: Tracer, updates: Tracer) -> Tracer:
        return lookups.scatter_nd(x, indices, updates, combine)

    return rule


for _name, _combine in {"Update": "set", "Add": "add", "Min": "min", "Max": "max"}.items():
    operator(f"TensorScatter{_name}")(_scatter(_combine))


@operator("TensorScatterSub")
def scatter_sub(x: Tracer, indices: Tracer, updates: Tracer) -> Tracer:
    return lookups.scatter_nd(x, indices, -updates, "add")


@operator("SparseToDense")
def sparse_to_dense(indices: Tracer, shape: Value, values: Tracer, default: Tracer) -> Tracer:
    return lookups.sparse_to_dense(indices, integers(shape), values, default)


@operator("OneHot")
def one_hot(indices: Tracer, depth: Value, on: Tracer, off: Tracer, *, axis: int = -1) -> Tracer:
    return lookups.one_hot(indices, integers(depth)[0], on, off, axis)


@operator("Where")
def where(condition: Tracer) -> Tracer:
    return fn.argwhere(condition)


@operator("UnravelIndex")
def unravel_index(indices: Tracer, dims: Value) -> Tracer:
    return ops.cast(fn.stack(fn.unravel_index(indices, integers(dims))), indices.dtype)


@operator("DynamicPartition")
def dynamic_partition(data: Tracer, partitions: Tracer, *, num_partitions: int, site: Site) -> dict[int, Tracer]:
    arguments.require((partitions >= 0) & (partitions < num_partitions), "a partition is out of range", "bounds")
    return {k: data[partitions == k] for k in site.wanted if k < num_partitions}


@operator("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(*operands: Tracer) -> Tracer:
    indices, data = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    positions = fn.concatenate([ops.flatten(ops.cast(i, I64)) for i in indices])
    rows = fn.concatenate([fn.reshape(x, (i.size, *x.shape[i.ndim :])) for i, x in zip(indices, data, strict=True)])
    return fn.zeros((fn.max(positions, initial=-1) + 1, *rows.shape[1:]), rows.dtype).at[positions].set(rows)


def _offsets(sizes: Sequence[Any]) -> Tracer:
    """For each element of a matrix, how far above the diagonal it is."""
    return fn.arange(sizes[-1]) - fn.arange(sizes[-2])[:, None]


def _single_diagonal(k: Value | None) -> int:
    if len(offsets := {0} if k is None else set(known(k, "the diagonal").ravel().tolist())) != 1:
        raise UnsupportedError("a band of several diagonals is not supported")
    return offsets.pop()


@operator("MatrixBandPart")
def band_part(x: Tracer, lower: Tracer, upper: Tracer) -> Tracer:
    offsets = _offsets(x.shape)
    is_kept = ((lower < 0) | (-offsets <= lower)) & ((upper < 0) | (offsets <= upper))
    return fn.where(is_kept, x, fn.zeros((), x.dtype))


@operator("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def diagonal_part(x: Tracer, k: Value | None = None, padding: Value | None = None) -> Tracer:
    return fn.diagonal(x, _single_diagonal(k), -2, -1)


@operator("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def set_diagonal(x: Tracer, diagonal: Tracer, k: Value | None = None) -> Tracer:
    offset, steps = _single_diagonal(k), fn.arange(diagonal.shape[-1])
    return x.at[..., steps + max(-offset, 0), steps + max(offset, 0)].set(diagonal)


@operator("MatrixDiag")
def matrix_diagonal(diagonal: Tracer) -> Tracer:
    return set_diagonal(fn.zeros((*diagonal.shape, diagonal.shape[-1]), diagonal.dtype), diagonal)


@operator("MatrixDiagV2", "MatrixDiagV3")
def matrix_diagonal_v2(diagonal: Tracer, k: Value, rows: Value, columns: Value, padding: Tracer) -> Tracer:
    """A size of -1 is the least that holds the diagonal, but the matrix is square if both are."""
    offset, length = _single_diagonal(k), diagonal.shape[-1]
    sizes = [integers(rows)[0], integers(columns)[0]]
    is_free = [isinstance(size, int) and size < 0 for size in sizes]
    least = [length + abs(offset)] * 2 if all(is_free) else [length + max(-offset, 0), length + max(offset, 0)]
    sizes = [n if free else size for size, free, n in zip(sizes, is_free, least, strict=True)]
    return set_diagonal(fn.full((*diagonal.shape[:-1], *sizes), padding), diagonal, k)


@operator("Diag")
def diag(x: Tracer) -> Tracer:
    return ops.reshape(matrix_diagonal(ops.flatten(x)), x.sizes * 2)


@operator("DiagPart")
def diag_part(x: Tracer) -> Tracer:
    half = x.sizes[: x.ndim // 2]
    return ops.reshape(fn.diagonal(ops.reshape(x, [algebra.product(half)] * 2)), half)
