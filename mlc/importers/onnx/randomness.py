"""Random operators."""

import math

import numpy as np

from mlc.base.algebra import Shape
from mlc.base.dtypes import BOOL, F32, F64, I32, DType, is_float
from mlc.base.errors import ArgumentError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.onnx.node import Node, dtype_of, rule
from mlc.importers.operators import randomness
from mlc.importers.values import Value

OPERATORS = frozenset(
    ["RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial", "Dropout"]
)


def _key(node: Node) -> Tracer:
    return node.key(node.real("seed") if "seed" in node else None)


def _uniform(node: Node, sizes: Shape, dtype: DType) -> Tracer:
    return randomness.uniform(_key(node), sizes, dtype)[0]


def _result(node: Node, like: Tracer | None) -> tuple[Shape, DType]:
    """The sizes and the dtype of a draw, from the node's attributes or from the operand that it is to be like."""
    sizes = arguments.shape(node.integers("shape")) if like is None else like.sizes
    default_dtype = F32 if like is None else like.dtype
    dtype = dtype_of(node.integer("dtype")) if "dtype" in node else default_dtype
    if not is_float(dtype):
        raise ArgumentError(f"{node.operator} gives floats, not {dtype}")
    return sizes, dtype


@rule("RandomUniform", "RandomUniformLike", folds=False)
def random_uniform(node: Node, like: Tracer | None = None) -> Tracer:
    sizes, dtype = _result(node, like)
    low = node.real("low", 0.0)
    high = node.real("high", 1.0)
    y = (_uniform(node, sizes, dtype) * (high - low) + low).astype(dtype)
    with np.errstate(over="ignore"):
        greatest = np.nextafter(dtype.type(high), dtype.type(low))
    return fn.minimum(y, greatest) if low < high else y  # rounding must not reach `high`


@rule("RandomNormal", "RandomNormalLike", folds=False)
def random_normal(node: Node, like: Tracer | None = None) -> Tracer:
    sizes, dtype = _result(node, like)
    standard = randomness.normal(_key(node), sizes, dtype)
    return (standard * node.real("scale", 1.0) + node.real("mean", 0.0)).astype(dtype)


@rule("Bernoulli", folds=False)
def bernoulli(node: Node, chances: Tracer) -> Tracer:
    dtype = dtype_of(node.integer("dtype")) if "dtype" in node else chances.dtype
    return (_uniform(node, chances.sizes, chances.dtype) < chances).astype(dtype)


@rule("Multinomial", folds=False)
def multinomial(node: Node, logits: Tracer) -> Tracer:
    """Draw classes by their logits. As in ONNX Runtime, one whose logit is not finite is never drawn."""
    wide = arguments.require_rank(logits, "Multinomial", 2, 2).astype(F64)
    finite = fn.where(fn.isfinite(wide), wide, -math.inf)
    totals = fn.cumsum(fn.exp(finite - fn.max(finite, 1, keepdims=True)), 1)
    samples = arguments.count(node.integer("sample_size", 1), "sample_size")
    points = _uniform(node, (wide.sizes[0], samples), F64) * totals[:, -1:]
    classes = fn.count_nonzero(totals[:, None, :-1] <= points[:, :, None], -1)
    return classes.astype(dtype_of(node.integer("dtype")) if "dtype" in node else I32)


@rule("Dropout", values=[1, 2], folds=False)
def dropout(node: Node, x: Tracer, ratio: Value | None = None, training: Value | None = None) -> tuple[Tracer, ...]:
    # The attribute `ratio` belongs to opsets without a training mode, and `seed` matters only if numbers are drawn.
    node.ignore("ratio", "seed")
    is_off = training is None or any(
        isinstance(flag, np.ndarray | np.generic) and not flag.any() for flag in (ratio, training)
    )
    if is_off and not node.wants(1):
        return (x,)
    if is_off:
        is_kept = node.opset >= 12  # before it, the mask means nothing outside training, and ONNX Runtime gives zeros
        return x, fn.full(x.shape, is_kept, BOOL if node.opset >= 10 else x.dtype)
    given = 0.5 if ratio is None else values.tensor(ratio).reshape(())
    dropped = fn.where(values.tensor(training).reshape(()), given, 0).astype(F32)
    arguments.require((dropped >= 0) & (dropped < 1), "Dropout's ratio must be from 0 up to 1")
    keeps = _uniform(node, x.sizes, F32) >= dropped
    return (at_least_float32(x) * keeps / (1 - dropped)).astype(x.dtype), keeps
