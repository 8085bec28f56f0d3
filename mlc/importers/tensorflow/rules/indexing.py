"""Slices, gathers and updates."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.dtypes import I64
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators import extremes, lookups, slicing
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

_MASKS = " ".join(f"{name}_mask" for name in slicing.SliceMasks._fields)


def _strided_index(site: Site, begin: Value, end: Value, strides: Value) -> tuple[Any, ...]:
    masks = slicing.SliceMasks(*(site.node.attributes.get(name, 0) for name in _MASKS.split()))
    return slicing.strided_index(integers(begin), integers(end), known(strides, "the strides").tolist(), masks)


@operator("StridedSlice", reads=_MASKS)
def strided_slice(x: Value, begin: Value, end: Value, strides: Value, *, site: Site) -> Value:
    index = _strided_index(site, begin, end, strides)
    if isinstance(x, Symbolic) and is_known(begin) and is_known(end):
        return symbolic(x.exprs[index], x.dtype)
    return tensor(x)[index]


@operator("TensorStridedSliceUpdate", reads=_MASKS)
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
        arguments.require(bool(np.all(known(indices, "the indices") >= 0)), lookups.NEGATIVE_INDEX, "bounds")
        return symbolic(np.take(x.exprs, known(indices, "the indices"), along), x.dtype)
    return lookups.gather(tensor(x), lookups.not_negative(tensor(indices)), along, batch_dims)


def _ignores_bad_indices(policy: str) -> bool:
    return arguments.choice(policy, "bad_indices_policy", ("", "DEFAULT", "ERROR", "IGNORE")) == "IGNORE"


def _with_spare_row(x: Tracer, indices: Tracer) -> tuple[Tracer, Tracer]:
    """x with its indexed axes flattened and a row of zeros after them, and indices that send each bad one there."""
    count = arguments.static_int(arguments.require_rank(indices, "indexing", 1).shape[-1], "the number of coordinates")
    arguments.require_rank(x, f"indexing with {count} coordinates", count)
    rows = algebra.product(x.sizes[:count])
    is_good = fn.ones(indices.shape[:-1], bool)
    flat = fn.zeros(indices.shape[:-1], I64)
    for axis, size in enumerate(x.shape[:count]):
        coordinate = ops.cast(indices[..., axis], I64)
        is_good = is_good & (coordinate >= 0) & (coordinate < size)
        flat = flat * size + coordinate
    table = fn.pad(ops.reshape(x, (rows, *x.sizes[count:])), {0: (0, 1)})
    return table, fn.where(is_good, flat, ops.from_expr(rows))[..., None]


@operator("GatherNd")
def gather_nd(x: Tracer, indices: Tracer, *, bad_indices_policy: str = "") -> Tracer:
    """Gather by rows of coordinates. Under the policy IGNORE, an index that is out of range gives zeros."""
    if _ignores_bad_indices(bad_indices_policy):
        return lookups.gather_nd(*_with_spare_row(x, indices))
    return lookups.gather_nd(x, lookups.not_negative(indices))


def _scattered(x: Tracer, indices: Tracer, updates: Tracer, combine: str, bad_indices_policy: str) -> Tracer:
    """x with the updates combined into it. Under the policy IGNORE, an update that is out of range is dropped."""
    if combine in ("min", "max"):
        updates = extremes.without_nan(updates, combine)
    if not _ignores_bad_indices(bad_indices_policy):
        return lookups.scatter_nd(x, lookups.not_negative(indices), updates, combine)
    return ops.reshape(lookups.scatter_nd(*_with_spare_row(x, indices), updates, combine)[:-1], x.sizes)


@operator("ScatterNd")
def scatter_nd(indices: Tracer, updates: Tracer, shape: Value, *, bad_indices_policy: str = "") -> Tracer:
    return _scattered(fn.zeros(integers(shape), updates.dtype), indices, updates, "add", bad_indices_policy)


def _scatter(combine: str) -> Callable[..., Tracer]:
    def rule(x: Tracer, indices: Tracer, updates: Tracer, *, bad_indices_policy: str = "") -> Tracer:
        return _scattered(x, indices, updates, combine, bad_indices_policy)

    return rule


for _name, _combine in {"Update": "set", "Add": "add", "Min": "min", "Max": "max"}.items():
    operator(f"TensorScatter{_name}")(_scatter(_combine))


@operator("TensorScatterSub")
def scatter_sub(x: Tracer, indices: Tracer, updates: Tracer, *, bad_indices_policy: str = "") -> Tracer:
    return _scattered(x, indices, -updates, "add", bad_indices_policy)


@operator("SparseToDense")
def sparse_to_dense(
    indices: Tracer, shape: Value, values: Tracer, default: Tracer, *, validate_indices: bool = True
) -> Tracer:
    if validate_indices and indices.ndim:
        rows = ops.cast(indices if indices.ndim == 2 else indices[:, None], I64)
        flat = fn.zeros(rows.shape[:1], I64)
        for axis, size in enumerate(integers(shape)):
            flat = flat * size + rows[:, axis]
        arguments.require(flat[1:] > flat[:-1], "with validate_indices, the indices must be sorted and distinct")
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
    """Put the rows of several arrays where their indices say. The first half of the operands are the indices."""
    indices = operands[: len(operands) // 2]
    data = operands[len(operands) // 2 :]
    positions = lookups.not_negative(fn.concatenate([ops.flatten(ops.cast(i, I64)) for i in indices]))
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
    arguments.require((lower <= x.shape[-2]) & (upper <= x.shape[-1]), "the band is wider than the matrix")
    offsets = _offsets(x.shape)
    is_kept = ((lower < 0) | (-offsets <= lower)) & ((upper < 0) | (offsets <= upper))
    return fn.where(is_kept, x, fn.zeros((), x.dtype))


@operator("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def diagonal_part(x: Tracer, k: Value | None = None, padding: Value | None = None) -> Tracer:
    return fn.diagonal(x, _single_diagonal(k), -2, -1)


@operator("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def set_diagonal(x: Tracer, diagonal: Tracer, k: Value | None = None) -> Tracer:
    offset = _single_diagonal(k)
    steps = fn.arange(diagonal.shape[-1])
    return x.at[..., steps + max(-offset, 0), steps + max(offset, 0)].set(diagonal)


@operator("MatrixDiag")
def matrix_diagonal(diagonal: Tracer) -> Tracer:
    return set_diagonal(fn.zeros((*diagonal.shape, diagonal.shape[-1]), diagonal.dtype), diagonal)


@operator("MatrixDiagV2", "MatrixDiagV3")
def matrix_diagonal_v2(diagonal: Tracer, k: Value, rows: Value, columns: Value, padding: Tracer) -> Tracer:
    """Matrices with this diagonal at offset k, and `padding` elsewhere.

    A size of -1 is the least that holds the diagonal, but the matrix is square if both are.
    """
    offset = _single_diagonal(k)
    length = diagonal.shape[-1]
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
