"""GroupQueryAttention, which is all of a decoder's attention: rotary positions, a cache of keys, and shared heads."""

import math
from typing import NamedTuple

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.dtypes import I64
from mlc.base.errors import DomainError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.functions import windows
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx import heads
from mlc.importers.onnx.microsoft.attention import scale_of
from mlc.importers.onnx.node import Node, rule, scalar_integer
from mlc.importers.values import Value

_UNREAD = {
    "causal": 1, "sliding_window_cache": 0, "qk_output": 0, "k_quant_type": "NONE", "v_quant_type": "NONE",
}  # fmt: skip
_FOR_REFUSED_INPUTS = ("kv_cache_bit_width", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon")


class _Lengths(NamedTuple):
    """How many positions each item of the batch has, as [batch, 1]. Rows of the cache past those are padding."""

    past: Tracer
    total: Tracer
    least_past: Expr
    most_total: Expr

    @staticmethod
    def of(last_positions: Tracer, most_total: Value, query: Tracer, cached: Expr) -> "_Lengths":
        """The lengths, from each item's last position and the most positions that any item has.

        A query that is as long as the longest item is a prompt, and has no past whatever the cache holds.
        """
        batch, _, new, _ = query.sizes
        most = arguments.count(scalar_integer(most_total), "total_sequence_length")
        total = ops.reshape(last_positions, (batch, 1)).astype(I64) + 1
        past = fn.where(ops.from_expr(most - new) == 0, 0, total - query.shape[2])
        fits = (past >= 0) & (past <= ops.from_expr(cached)) & (total >= 1) & (total <= ops.from_expr(most))
        arguments.require(fits, "seqlens_k does not fit total_sequence_length, the query or the past")
        least = arguments.integer(fn.min(past, initial=ops.from_expr(cached)), "the length of the past")
        return _Lengths(past, total, algebra.minimum(algebra.maximum(least, 0), cached), most)


def _heads(node: Node, query: Tracer, key: Tracer | None, value: Tracer | None) -> tuple[Tracer, Tracer, Tracer]:
    """The heads of the queries, keys and values. If no keys and values are given, the query holds them too."""
    count, shared = (windows.positive(node.integer(name), name) for name in ("num_heads", "kv_num_heads"))
    if count % shared:
        raise DomainError(f"num_heads={count} is no multiple of kv_num_heads={shared}")
    arguments.require_rank(query, "GroupQueryAttention", 3, 3)
    if key is not None and value is not None:
        return heads.split(query, count), heads.split(key, shared), heads.split(value, shared)
    if key is not None or value is not None:
        raise DomainError("key and value go together")
    every = heads.split(query, count + 2 * shared)
    return every[:, :count], every[:, count : count + shared], every[:, count + shared :]


def _present(past: Tracer | None, new: Tracer, lengths: _Lengths) -> Tracer:
    """The cache with the new rows after each item's own past, and zeros after those.

    The rows that every item keeps are only joined to the rest, so in a loop they stay where they are.
    """
    old = ops.narrow(new, 2, 0, 0) if past is None else past
    kept = lengths.least_past
    cached = old.sizes[2]
    changing = algebra.maximum(algebra.maximum(lengths.most_total, cached) - kept, 0)
    offsets = (ops.iota((changing,)) + ops.from_expr(kept) - lengths.past)[:, None, :, None]  # into the new rows
    rows = fn.take_along_axis(new, fn.clip(offsets, 0, new.shape[2] - 1), 2)
    blank = ops.full(rows.sizes, 0, new.dtype)
    earlier = ops.update_window(blank, ops.narrow(old, 2, kept, cached - kept), [0] * 4, [1] * 4)
    changed = fn.where(offsets < 0, earlier, fn.where(offsets < new.shape[2], rows, 0))
    return ops.concat([ops.narrow(old, 2, 0, kept), ops.as_shape(changed, ops.resized(old.sizes, 2, changing))], 2)


def _is_seen(node: Node, positions: Tracer, lengths: _Lengths) -> Tracer:
    """Whether each query of each item sees each key. A query in the padding sees what the item's last one does."""
    last = fn.minimum(positions, lengths.total - 1)[:, None, :, None]
    behind = last - ops.iota((lengths.most_total,))
    window = node.integer("local_window_size", -1)
    return (behind >= 0) & (behind < window) if window >= 0 else behind >= 0


@rule("com.microsoft.GroupQueryAttention", values=[6])
def group_query_attention(
    node: Node,
    query: Tracer,
    key: Tracer | None,
    value: Tracer | None,
    past_key: Tracer | None,
    past_value: Tracer | None,
    last_positions: Tracer,
    most_total: Value,
    cos: Tracer | None = None,
    sin: Tracer | None = None,
    position_ids: Tracer | None = None,
    bias: Tracer | None = None,
    sink: Tracer | None = None,
    *others: Tracer | None,
) -> tuple[Tracer, ...]:
    if any(operand is not None for operand in others):
        raise UnsupportedError("a quantised cache, norms of the queries and keys, and query_seqlens are not supported")
    for name, default in _UNREAD.items():
        node.require_default(name, default)
    node.ignore(*_FOR_REFUSED_INPUTS)
    q, k, v = _heads(node, query, key, value)
    q = at_least_float32(q)
    lengths = _Lengths.of(last_positions, most_total, q, algebra.ZERO if past_key is None else past_key.sizes[2])
    positions = lengths.past + ops.iota(q.sizes[2:3])
    interleaved = bool(node.integer("rotary_interleaved", 0))
    if node.integer("do_rotary", 0):
        if cos is None or sin is None:
            raise DomainError("do_rotary needs cos_cache and sin_cache")
        rows = positions
        if position_ids is not None:  # a prompt reads only the first of them
            is_prompt = ops.from_expr(lengths.most_total - q.sizes[2]) == 0
            rows = fn.where(is_prompt, position_ids.ravel()[0] + positions, position_ids)
        angles = [at_least_float32(table[rows]) for table in (cos, sin)]
        q = heads.rotated(q, *angles, interleaved=interleaved)
        k = heads.rotated(at_least_float32(k), *angles, interleaved=interleaved).astype(k.dtype)
    presents = _present(past_key, k, lengths), _present(past_value, v, lengths)
    keys, values = (at_least_float32(ops.narrow(present, 2, 0, lengths.most_total)) for present in presents)

    logits = heads.scores(q, keys) * scale_of(node, q)
    if (cap := node.real("softcap", 0.0)) > 0:
        logits = fn.tanh(logits / cap) * cap
    if bias is not None:
        logits = logits + ops.broadcast(at_least_float32(ops.narrow(bias, 3, 0, lengths.most_total)), logits.sizes)
    logits = fn.where(ops.broadcast(_is_seen(node, positions, lengths), logits.sizes), logits, -math.inf)
    is_smooth = node.integer("smooth_softmax", -1) == 1
    if sink is not None:
        sink = at_least_float32(sink).reshape(-1, 1, 1)
    elif is_smooth:
        sink = ops.scalar(0, q.dtype)
    return heads.joined(heads.mixed(heads.softmax(logits, sink), values)).astype(query.dtype), *presents
