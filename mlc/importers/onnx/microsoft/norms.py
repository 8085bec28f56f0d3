"""Layer norms, fused with the sum that feeds them: a residual, or a transformer's embeddings."""

from collections.abc import Callable
from typing import Any

from mlc.base.dtypes import F32, I32
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx.node import Node, rule
from mlc.importers.onnx.quantized import centred

_EPSILON = 1e-12


def _normalized(node: Node, x: Tracer, gamma: Tracer, beta: Tracer | None, *, centres: bool = True) -> list[Tracer]:
    """The result, the mean, and the inverse of the standard deviation, along the last axis."""
    mean = fn.mean(x, -1, keepdims=True)
    deviations = x - mean if centres else x
    inverse = 1 / fn.sqrt(fn.mean(fn.square(deviations), -1, keepdims=True) + node.real("epsilon", _EPSILON))
    y = deviations * inverse * ops.broadcast(gamma, x.sizes)
    return [y if beta is None else y + ops.broadcast(beta, x.sizes), mean if centres else fn.zeros_like(mean), inverse]


def _after_skip(
    node: Node, x: Tracer, addends: list[Tracer | None], gamma: Tracer, beta: Tracer | None, *, centres: bool
) -> tuple[Tracer, ...]:
    """The layer norm of x plus the addends, followed by its mean, its inverse standard deviation, and that sum."""
    total = at_least_float32(x)
    for addend in addends:
        if addend is not None:
            total = total + ops.broadcast(addend, x.sizes)
    y, mean, inverse = _normalized(node, total, gamma, beta, centres=centres)
    return y.astype(x.dtype), mean.astype(F32), inverse.astype(F32), total.astype(x.dtype)


@rule("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(
    node: Node, x: Tracer, skip: Tracer, gamma: Tracer, beta: Tracer | None = None, bias: Tracer | None = None
) -> tuple[Tracer, ...]:
    return _after_skip(node, x, [skip, bias], gamma, beta, centres=True)


@rule("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_simplified_layer_normalization(
    node: Node, x: Tracer, skip: Tracer, gamma: Tracer, bias: Tracer | None = None
) -> tuple[Tracer, ...]:
    return _after_skip(node, x, [skip, bias], gamma, None, centres=False)


def _embedded(
    ids: Tracer, positions: Tracer | None, segments: Tracer | None, look_up: Callable[[int, Tracer], Tracer]
) -> Tracer:
    """The sum of the rows that `look_up` finds in the tables of words (0), positions (1) and segments (2)."""
    sizes = arguments.require_rank(ids, "input_ids", 2, 2).sizes
    total: Any = 0
    for table, indices in enumerate([ids, ops.iota(sizes[1:]) if positions is None else positions, segments]):
        if indices is not None:
            is_operand = indices is ids or indices is positions or indices is segments
            if is_operand:
                arguments.require(indices >= 0, "an index into an embedding is negative", "bounds")
            rows = look_up(table, ops.broadcast(indices, sizes))
            total = total + rows if table else rows
    return total


def _lengths(ids: Tracer, mask: Tracer | None) -> Tracer:
    return ops.full(ids.sizes[:1], 0, I32) if mask is None else fn.sum(mask == 1, 1, I32)


@rule("com.microsoft.EmbedLayerNormalization")
def embed_layer_normalization(
    node: Node,
    ids: Tracer,
    segments: Tracer | None,
    word_table: Tracer,
    position_table: Tracer,
    segment_table: Tracer | None,
    gamma: Tracer,
    beta: Tracer,
    mask: Tracer | None = None,
    positions: Tracer | None = None,
) -> tuple[Tracer, ...]:
    node.ignore("mask_index_type")  # which only says whether the second result is used
    tables: list[Any] = [word_table, position_table, segment_table]
    total = _embedded(ids, positions, segments, lambda table, indices: at_least_float32(tables[table][indices]))
    y = _normalized(node, total, gamma, beta)[0]
    return y.astype(word_table.dtype), _lengths(ids, mask), total.astype(word_table.dtype)


@rule("com.microsoft.QEmbedLayerNormalization")
def quantized_embed_layer_normalization(
    node: Node, ids: Tracer, segments: Tracer | None, *operands: Any
) -> tuple[Tracer, Tracer]:
    """EmbedLayerNormalization with quantised parameters.

    The operands are the three tables, gamma and beta, then the mask, then the five scales and the five zero points.
    """
    stored = operands[:5]
    mask = operands[5]
    scales = operands[6:11]
    zeros = operands[11:]

    def real(position: int, indices: Any = ...) -> Tracer:
        return centred(stored[position][indices], zeros[position]).astype(F32) * scales[position].reshape(())

    return _normalized(node, _embedded(ids, None, segments, real), real(3), real(4))[0], _lengths(ids, mask)
