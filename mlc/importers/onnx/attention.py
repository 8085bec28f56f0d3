"""Scaled dot-product attention."""

import math
from typing import Any

from mlc.base.dtypes import BOOL, is_half
from mlc.base.errors import DomainError
from mlc.frontend import functions as fn
from mlc.frontend.functions import windows
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx import heads
from mlc.importers.onnx.node import Node, dtype_of, rule


def _heads(node: Node, x: Tracer, attribute: str) -> Tracer:
    """An operand as [batch, head, position, feature]. One of rank 3 is split into as many heads as `attribute` says."""
    if arguments.require_rank(x, "Attention", 3, 4).ndim == 4:
        node.ignore(attribute)  # the shape says it
        return x
    return heads.split(x, windows.positive(node.integer(attribute), attribute))


def _bias(node: Node, scores: Tracer, mask: Tracer | None, offset: Any, lengths: Tracer | None) -> Tracer | None:
    """What is added to the scores, which is -inf for a key that a query may not see.

    `offset` is the position of the first query among the keys.
    """
    queries, keys = scores.shape[2:]
    zero = fn.zeros((), scores.dtype)
    key = fn.arange(keys)
    ahead = key - (fn.arange(queries)[:, None] + offset)
    left = node.integer("left_window_size", -1)
    right = node.integer("right_window_size", -1)
    if min(left, right) < -1:
        raise DomainError(f"the size of a window cannot be {min(left, right)}")
    right = 0 if node.integer("is_causal", 0) else right
    conditions = [distance <= limit for distance, limit in ((-ahead, left), (ahead, right)) if limit >= 0]
    bias = None
    if mask is not None:
        given = fn.where(mask, zero, -math.inf) if mask.dtype == BOOL else mask.astype(scores.dtype)
        bias = fn.pad(given, [*[(0, 0)] * (mask.ndim - 1), (0, keys - mask.shape[-1])], constant_values=-math.inf)
    for is_seen in conditions if lengths is None else [*conditions, key < lengths]:
        bias = fn.where(is_seen, zero if bias is None else bias, -math.inf)
    return bias


@rule("Attention")
def attention(
    node: Node,
    query: Tracer,
    key: Tracer,
    value: Tracer,
    mask: Tracer | None = None,
    past_key: Tracer | None = None,
    past_value: Tracer | None = None,
    lengths: Tracer | None = None,
) -> tuple[Tracer, ...]:
    """The result, the keys and the values with their past, and the stage of the scores that the node asks for.

    Every step is in the query's dtype, the softmax too unless `softmax_precision` says otherwise.
    """
    q = _heads(node, query, "q_num_heads")
    k = _heads(node, key, "kv_num_heads")
    v = _heads(node, value, "kv_num_heads")
    offset: Any = 0
    if past_key is not None and past_value is not None and lengths is None:
        k = fn.concatenate([past_key, k], 2)
        v = fn.concatenate([past_value, v], 2)
        offset = past_key.shape[2]
    elif past_key is not None or past_value is not None:
        raise DomainError("past_key and past_value go together, and not with nonpad_kv_seqlen")
    elif lengths is not None:
        lengths = lengths.reshape(-1, 1, 1, 1)
        offset = lengths - q.shape[2]
    scale = node.real("scale") if "scale" in node else q.shape[3] ** -0.5
    if is_half(q.dtype):
        root = fn.asarray(abs(scale) ** 0.5, q.dtype)  # applied to both operands, so that float16 does not overflow
        raw = capped = heads.scores(q * fn.copysign(root, scale), k * root).astype(q.dtype)
    else:
        raw = capped = heads.scores(q, k) * scale
    if (cap := node.real("softcap", 0.0)) > 0:
        capped = fn.tanh(raw / cap) * cap
    bias = _bias(node, raw, mask, offset, lengths)
    biased = capped if bias is None else capped + ops.broadcast(bias, raw.sizes)
    logits = biased.astype(dtype_of(node.integer("softmax_precision"))) if "softmax_precision" in node else biased
    weights = heads.softmax(logits).astype(q.dtype)
    if bias is not None:  # a query that sees no key gives zeros
        weights = fn.where((bias == -math.inf).all(-1, keepdims=True), 0, weights)
    y = heads.mixed(weights, v).astype(q.dtype)
    if query.ndim == 3:
        y = heads.joined(y)
    stages = dict(enumerate([raw, capped, biased, weights]))
    return y, k, v, stages[node.integer("qk_matmul_output_mode", 0)]
