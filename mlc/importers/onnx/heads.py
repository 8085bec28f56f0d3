"""What the attention operators share. Their arrays are [batch, head, position, feature]."""

import math

from mlc.base.algebra import Expr
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer


def split(x: Tracer, heads: Expr | int) -> Tracer:
    """Rearrange [batch, position, head * feature] to [batch, head, position, feature]."""
    return ops.reshape(x, (*x.sizes[:2], heads, x.sizes[2] // heads)).swapaxes(1, 2)


def joined(x: Tracer) -> Tracer:
    """Rearrange [batch, head, position, feature] to [batch, position, head * feature]."""
    batch, heads, positions, features = x.sizes
    return ops.reshape(x.swapaxes(1, 2), (batch, positions, heads * features))


def repeated(x: Tracer, heads: Expr) -> Tracer:
    """A view in which each head of keys or values serves a run of the query's heads."""
    batch, shared, *rest = x.sizes
    if shared == heads:
        return x
    spread = ops.broadcast(ops.expand(x, [2]), (batch, shared, heads // shared, *rest))
    return ops.reshape(spread, (batch, heads, *rest))


def scores(query: Tracer, key: Tracer) -> Tracer:
    return query @ repeated(key, query.sizes[1]).mT


def softmax(logits: Tracer, sink: Tracer | None = None) -> Tracer:
    """The softmax along the keys, of which there may be none.

    A sink is one more logit for each row, which takes its share of the weight but has no value.
    """
    largest = fn.max(logits, -1, keepdims=True, initial=-math.inf)
    if sink is not None:
        largest = fn.maximum(largest, sink)
    powers = fn.exp(logits - largest)
    total = powers.sum(-1, keepdims=True)
    return powers / (total if sink is None else total + fn.exp(sink - largest))


def mixed(weights: Tracer, value: Tracer) -> Tracer:
    """For each query, the sum of the values by its weights."""
    return weights @ repeated(value, weights.sizes[1])


def rotated(x: Tracer, cos: Tracer, sin: Tracer, *, interleaved: bool) -> Tracer:
    """Pairs of the first features, each turned by its angle. `cos` and `sin` are [batch, position, pair].

    A pair is two neighbours if `interleaved`, and else has one feature in each half of those that turn.
    """
    pairs = cos.sizes[-1]
    features = x.sizes[-1]
    turning = ops.narrow(x, 3, 0, 2 * pairs)
    axis = 4 if interleaved else 3  # this axis tells the two features of a pair apart
    both = ops.reshape(turning, (*x.sizes[:3], *((pairs, 2) if interleaved else (2, pairs))))
    cos, sin = (ops.expand(table, [1, axis]) for table in (cos, sin))
    other = ops.narrow(both, axis, 1, 2, -1) * sin
    turned = ops.reshape(both * cos + fn.where(ops.iota(both.sizes, axis) == 0, -other, other), turning.sizes)
    if 2 * pairs == features:
        return turned
    return ops.concat([turned, ops.narrow(x, 3, 2 * pairs, features - 2 * pairs)], 3)
