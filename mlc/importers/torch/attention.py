"""PyTorch's fused operators for attention, for which it has no decomposition that keeps all their results."""

import math
from typing import Any

from mlc.base.dtypes import widened
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import at_least_float32, truth
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.torch.elementwise import gelu
from mlc.importers.torch.interpreter import Call, converted, rule
from mlc.importers.torch.layers import layer_norm

_MASKS_KEYS = 1  # the kind of mask that is [batch, key]. The others broadcast as they are


def _for_each_query_head(x: Tracer, query: Tracer) -> Tracer:
    """Keys or values, of which each head may serve a group of the query's heads."""
    batch, heads, *rest = x.sizes
    group = query.sizes[1] // heads
    if heads == query.sizes[1]:
        return at_least_float32(x)
    repeated = ops.broadcast(ops.expand(at_least_float32(x), [2]), (batch, heads, group, *rest))
    return ops.reshape(repeated, (batch, query.sizes[1], *rest))


def _scale(query: Tracer, scale: Any) -> Tracer:
    dtype = widened(query.dtype)
    return 1 / fn.sqrt(converted(query.shape[-1], dtype)) if scale is None else converted(scale, dtype)


def _scores(query: Tracer, key: Tracer, is_causal: bool, mask: Tracer | None, scale: Any) -> Tracer:
    scores = (at_least_float32(query) @ _for_each_query_head(key, query).mT) * _scale(query, scale)
    if is_causal:
        scores = fn.where(fn.tri(*scores.shape[-2:], dtype=bool), scores, -math.inf)
    return scores if mask is None else scores + at_least_float32(mask)


@rule("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    call: Call,
    query: Tracer,
    key: Tracer,
    value: Tracer,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Tracer | None = None,
    scale: Any = None,
) -> list[Tracer]:
    """Attention, and the logarithm of each row's sum. A row that is masked whole gives zeros. There is no dropout."""
    scores = _scores(query, key, is_causal, attn_mask, scale)
    largest = scores.max(-1, keepdims=True)
    is_masked = largest == -math.inf
    shift = fn.where(is_masked, 0, largest)
    weights = fn.exp(scores - shift)
    total = fn.where(is_masked, 1, weights.sum(-1, keepdims=True))
    return [(weights / total) @ _for_each_query_head(value, query), (shift + fn.log(total))[..., 0]]


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_backward(
    call: Call,
    grad: Tracer,
    query: Tracer,
    key: Tracer,
    value: Tracer,
    result: Tracer,
    log_sums: Tracer,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tracer | None = None,
    scale: Any = None,
) -> list[Tracer]:
    def summed_over_groups(x: Tracer) -> Tracer:
        batch, heads, *rest = x.sizes
        return ops.reshape(x, (batch, key.sizes[1], heads // key.sizes[1], *rest)).sum(2)

    grad = at_least_float32(grad)
    weights = fn.exp(_scores(query, key, is_causal, attn_mask, scale) - log_sums[..., None])
    weights_grad = grad @ _for_each_query_head(value, query).mT
    scores_grad = (
        weights * (weights_grad - (grad * at_least_float32(result)).sum(-1, keepdims=True)) * _scale(query, scale)
    )
    query_grad = scores_grad @ _for_each_query_head(key, query)
    return [
        query_grad,
        summed_over_groups(scores_grad.mT @ at_least_float32(query)),
        summed_over_groups(weights.mT @ grad),
    ]


def _linear(x: Tracer, weight: Tracer, bias: Tracer) -> Tracer:
    return at_least_float32(x) @ at_least_float32(weight).T + at_least_float32(bias)


@rule("_native_multi_head_attention")
def _multi_head_attention(
    call: Call,
    query: Tracer,
    key: Tracer,
    value: Tracer,
    width: int,
    heads: int,
    in_weight: Tracer,
    in_bias: Tracer,
    out_weight: Tracer,
    out_bias: Tracer,
    mask: Tracer | None = None,
    need_weights: bool = True,
    averages_heads: bool = True,
    mask_type: int | None = None,
) -> list[Tracer]:
    """The operands are [batch, position, width]. Whatever is not zero in the mask is left out."""

    def projected(x: Tracer, part: int) -> Tracer:
        rows = slice(part * width, (part + 1) * width)
        return fn.reshape(_linear(x, in_weight[rows], in_bias[rows]), (*x.shape[:2], heads, -1)).swapaxes(1, 2)

    scores = _scores(projected(query, 0), projected(key, 1), False, None, None)
    if mask is not None:
        scores = fn.where(truth(mask[:, None, None] if mask_type == _MASKS_KEYS else mask), -math.inf, scores)
    weights = fn.softmax(scores)
    joined = ops.reshape((weights @ projected(value, 2)).swapaxes(1, 2), query.sizes)
    reported = (weights.mean(1) if averages_heads else weights) if need_weights else fn.zeros(0)
    return [_linear(joined, out_weight, out_bias), reported]


@rule("_transformer_encoder_layer_fwd")
def _encoder_layer(call: Call, x: Tracer, width: int, heads: int, *operands: Any) -> Tracer:
    projections = operands[:4]
    uses_gelu, normalizes_first, eps = operands[4:7]
    norms = operands[7:9], operands[9:11]
    hidden_layer, output_layer = operands[11:13], operands[13:15]
    mask, mask_type = (*operands[15:], None, None)[:2]

    def attended(y: Tracer) -> Tracer:
        return _multi_head_attention(call, y, y, y, width, heads, *projections, mask=mask, mask_type=mask_type)[0]

    def fed_forward(y: Tracer) -> Tracer:
        hidden = _linear(y, *hidden_layer)
        return _linear(gelu(hidden) if uses_gelu else fn.maximum(hidden, 0), *output_layer)

    for block, (weight, bias) in zip((attended, fed_forward), norms, strict=True):
        if normalizes_first:
            x = at_least_float32(x) + block(layer_norm(call, x, [width], weight, bias, eps)[0])
        else:
            x = layer_norm(call, at_least_float32(x) + block(x), [width], weight, bias, eps)[0]
    return x
