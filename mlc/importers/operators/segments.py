"""Reductions of the rows that share an id."""

from typing import Any

import numpy as np

from mlc.base.dtypes import I64, finfo, is_float
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import IntLike
from mlc.frontend.tracing.tracer import Tracer


def unsorted_segments(data: Tracer, ids: Tracer, count: IntLike, combine: str = "add") -> Tracer:
    """Row i combines the rows whose id is i, by "add", "multiply", "min" or "max". A negative id drops its row.

    An empty segment is 0, 1, or the dtype's greatest or least finite value.
    """
    limits = finfo(data.dtype) if is_float(data.dtype) else np.iinfo(data.dtype)
    neutral = {"add": 0, "multiply": 1, "min": limits.max, "max": limits.min}[combine]
    return _combined(data, ids, count, combine, neutral)


def _combined(data: Tracer, ids: Tracer, count: IntLike, combine: str, neutral: Any) -> Tracer:
    ids = arguments.with_shape(ops.cast(ids, I64), data.sizes[: ids.ndim], "the segment ids and the data")
    rows = arguments.count(count, "the number of segments") + 1  # the first collects what is dropped
    blank = ops.full((rows, *data.sizes[ids.ndim :]), neutral, data.dtype)
    return getattr(blank.at[fn.maximum(ids, -1) + 1], combine)(data)[1:]


def sorted_segments(data: Tracer, ids: Tracer, combine: str = "add") -> Tracer:
    """Row i combines the rows whose id is i. The ids are sorted, and the last decides the number of rows.

    `combine` is as for `unsorted_segments`, or "mean". An empty segment is 0, or 1 in a product.
    """
    ids = ops.cast(arguments.require_rank(ids, "a segment reduction's ids", 1, 1), I64)
    arguments.require(fn.diff(ids, prepend=0) >= 0, "segment ids must be sorted, and cannot be negative")
    count = fn.max(ids, initial=-1) + 1
    if combine in ("min", "max") and is_float(data.dtype):
        combined = _combined(data, ids, count, combine, np.inf if combine == "min" else -np.inf)
    else:
        combined = unsorted_segments(data, ids, count, "add" if combine == "mean" else combine)
    if combine in ("add", "multiply"):
        return combined
    members = ops.expand(unsorted_segments(fn.ones_like(ids), ids, count), range(1, data.ndim))
    if combine == "mean":
        return fn.astype(combined / fn.maximum(members, 1).astype(data.dtype), data.dtype)
    return fn.where(members > 0, combined, 0)
