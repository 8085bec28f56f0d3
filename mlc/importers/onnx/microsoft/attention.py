"""Attention as encoders have it: with its own projections or without, and with masks in several spellings."""

from collections.abc import Sequence

from mlc.base import algebra, dtypes
from mlc.base.dtypes import F32
from mlc.base.errors import DomainError, ShapeError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.functions import windows
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx import heads
from mlc.importers.onnx.node import Node, rule
from mlc.importers.onnx.quantized import along, centred
from mlc.importers.values import Value, folded, tensor


def scale_of(node: Node, query: Tracer) -> float:
    return node.real("scale", 0.0) or query.shape[3] ** -0.5


def _is_masked(mask: Tracer, logits: Tracer) -> Tracer:
    """Which keys a query may not see.

    A vector has the number of keys for each item of the batch, and then perhaps the first key of each. A larger mask is
    positive for the keys that are seen, for each item or for each of its queries.
    """
    batch, _, queries, keys = logits.sizes
    if mask.ndim in (2, 3):
        wanted = (batch, keys) if mask.ndim == 2 else (batch, queries, keys)
        return ops.expand(ops.broadcast(mask, wanted) <= 0, range(1, 5 - mask.ndim))
    if mask.ndim != 1:
        raise UnsupportedError(f"a mask of rank {mask.ndim} is not supported")
    items = logits.shape[0]
    length = mask.shape[0]
    message = "a mask of rank 1 must have one or two numbers for each item of the batch"
    arguments.require((length == items) | (length == 2 * items), message, "shape")
    ends, last = (part.reshape(-1, 1, 1, 1) for part in (mask[:items], mask[length - items :]))
    key = ops.iota((keys,))
    return (key >= ends) | (key < fn.where(length > items, last, 0))


def _attended(
    node: Node, q: Tracer, k: Tracer, v: Tracer, mask: Tracer | None, bias: Tracer | None
) -> tuple[Tracer, Tracer]:
    """The result of attention with its heads joined, and the logits.

    The queries are the last of the keys' positions.
    """
    q, k, v = map(at_least_float32, (q, k, v))
    logits = heads.scores(q, k) * scale_of(node, q)
    queries, keys = logits.sizes[2:]
    filter_value = ops.scalar(node.real("mask_filter_value", -10000.0), q.dtype)
    penalty = None if mask is None else fn.where(_is_masked(mask, logits), filter_value, 0)
    if node.integer("unidirectional", 0):
        is_ahead = ops.iota((queries, keys), 1) - ops.iota((queries, keys), 0) > ops.from_expr(keys - queries)
        lowest = ops.scalar(dtypes.finfo(F32).min, q.dtype)
        penalty = fn.where(is_ahead & (q.shape[2] > 1), lowest, 0 if penalty is None else penalty)
    for addend in (penalty, bias):
        if addend is not None:
            logits = logits + ops.broadcast(at_least_float32(addend), logits.sizes)
    return heads.joined(heads.mixed(heads.softmax(logits), v)), logits


def _self_attention(
    node: Node, projections: Sequence[Tracer], mask: Tracer | None, past: Tracer | None, bias: Tracer | None
) -> tuple[Tracer, Tracer | None]:
    """The result of attention on projected queries, keys and values, and the present if the node wants it.

    The past and the present each hold the keys and the values, stacked.
    """
    for name in ("do_rotary", "past_present_share_buffer"):
        node.require_default(name, 0)
    node.ignore("rotary_embedding_dim")
    q, k, v = (heads.split(x, windows.positive(node.integer("num_heads"), "num_heads")) for x in projections)
    if past is not None:
        earlier = at_least_float32(arguments.require_rank(past, "the past", 5, 5))
        k = fn.concatenate([earlier[0], k], 2)
        v = fn.concatenate([earlier[1], v], 2)
    return _attended(node, q, k, v, mask, bias)[0], fn.stack([k, v]) if node.wants(1) else None


def _thirds(node: Node, stacked: Value | None) -> list[Value | None]:
    """The parts of the last axis that make the queries, the keys and the values."""
    if stacked is None or not stacked.ndim or stacked.shape[-1] == 1:
        return [stacked] * 3
    widths = node.integers("qkv_hidden_sizes", []) or [stacked.shape[-1] // 3] * 3
    if len(widths) != 3:
        raise ShapeError(f"qkv_hidden_sizes must have 3 items, not {len(widths)}")
    arguments.require(sum(widths) == stacked.shape[-1], "the weights do not split into three parts", "shape")
    return folded(lambda: list(fn.split(tensor(stacked), [widths[0], widths[0] + widths[1]], -1)), [stacked])


@rule("com.microsoft.Attention", values=[1, 2])
def attention(
    node: Node,
    x: Tracer,
    weights: Value,
    bias: Value | None = None,
    mask: Tracer | None = None,
    past: Tracer | None = None,
    attention_bias: Tracer | None = None,
    past_length: Tracer | None = None,  # which only a shared buffer needs
) -> tuple[Tracer | None, ...]:
    def projection(w: Value | None, b: Value | None) -> Tracer:
        product = at_least_float32(arguments.require_rank(x, "Attention", 3, 3)) @ at_least_float32(tensor(w))
        return product if b is None else product + tensor(b)

    projections = list(map(projection, _thirds(node, weights), _thirds(node, bias)))
    return tuple(
        y if y is None else y.astype(x.dtype) for y in _self_attention(node, projections, mask, past, attention_bias)
    )


@rule("com.microsoft.QAttention", values=[1, 2, 4, 6, 7])
def quantized_attention(
    node: Node,
    x: Tracer,
    weights: Value,
    bias: Value,
    x_scale: Tracer,
    weight_scale: Value,
    mask: Tracer | None = None,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    past: Tracer | None = None,
) -> tuple[Tracer | None, ...]:
    steps = centred(arguments.require_rank(x, "QAttention", 3, 3), x_zero)

    def projection(w: Value | None, zero: Value | None, scale: Value | None, b: Value | None) -> Tracer:
        sums = steps @ centred(tensor(w), zero)
        return sums.astype(F32) * (along(x_scale, 0) * along(tensor(scale), 0)) + tensor(b)

    parts = (_thirds(node, stacked) for stacked in (weights, weight_zero, weight_scale, bias))
    return _self_attention(node, list(map(projection, *parts)), mask, past, None)


def _projected_heads(
    count: int, query: Tracer, key: Tracer | None, value: Tracer | None, bias: Tracer | None
) -> list[Tracer]:
    """The queries, keys and values, from any of the ways to pass them. Keys that are heads already take no bias."""
    if key is None and value is None:
        stacked = arguments.require_rank(query, "a packed query", 5, 5)
        query, key, value = (heads.joined(stacked[:, :, :, part].swapaxes(1, 2)) for part in range(3))
    if key is None or value is None:
        raise UnsupportedError("packed keys and values are not supported")
    found: list[Tracer] = []
    for position, x in enumerate(map(at_least_float32, (query, key, value))):
        is_query = position == 0
        if x.ndim != 4 or is_query:
            width = arguments.require_rank(x, "MultiHeadAttention", 3, 3).sizes[2]
            x = heads.split(x if bias is None else x + ops.narrow(bias, 0, position * query.sizes[2], width), count)
        found.append(x)
    return found


@rule("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    node: Node,
    query: Tracer,
    key: Tracer | None = None,
    value: Tracer | None = None,
    bias: Tracer | None = None,
    mask: Tracer | None = None,
    attention_bias: Tracer | None = None,
    past_key: Tracer | None = None,
    past_value: Tracer | None = None,
    *for_beam_search: Tracer | None,
) -> tuple[Tracer, ...]:
    if any(operand is not None for operand in for_beam_search):
        raise UnsupportedError("past_sequence_length and cache_indirection are not supported")
    q, k, v = _projected_heads(windows.positive(node.integer("num_heads"), "num_heads"), query, key, value, bias)
    if past_key is not None and past_value is not None:
        k = fn.concatenate([past_key, k], 2)
        v = fn.concatenate([past_value, v], 2)
    elif past_key is not None or past_value is not None:
        raise DomainError("past_key and past_value go together")
    y, logits = _attended(node, q, k, v, mask, attention_bias)
    return tuple(result.astype(query.dtype) for result in (y, k, v, logits))


@rule("com.microsoft.RotaryEmbedding")
def rotary_embedding(node: Node, x: Tracer, positions: Tracer, cos: Tracer, sin: Tracer) -> Tracer:
    """Rotate pairs of features by their position. A single position is the first of consecutive ones."""
    node.require_default("is_packed_batching", 0)
    node.ignore("scale")  # which no kernel reads
    count = node.integer("num_heads", 0)
    turning = node.integer("rotary_embedding_dim", 0)
    pairs = algebra.expr(turning // 2) if turning else arguments.require_rank(cos, "cos_cache", 2, 2).sizes[1]
    split = at_least_float32(arguments.require_rank(x, "RotaryEmbedding", 3, 4))
    if x.ndim == 3:
        split = heads.split(split, count or x.sizes[2] // (2 * pairs))
    batch, _, length, _ = split.sizes
    if positions.ndim < 2:
        positions = positions.reshape(1, 1) + ops.iota((length,))
    else:
        positions = arguments.with_shape(positions, (batch, length), "position_ids and the input")
    arguments.require(positions >= 0, "a position is negative")
    cos, sin = (at_least_float32(ops.narrow(table, 1, 0, pairs)[positions]) for table in (cos, sin))
    y = heads.rotated(split, cos, sin, interleaved=bool(node.integer("interleaved", 0)))
    return (heads.joined(y) if x.ndim == 3 else y).astype(x.dtype)
