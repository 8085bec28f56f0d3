"""Matrix products and determinants."""

from functools import partial
from typing import Any

from mlc.base.dtypes import is_signed
from mlc.frontend import functions as fn
from mlc.frontend.control.loops import fori_loop
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx.node import Node, rule
from mlc.importers.onnx.quantized import product_in_integers


def _has_static_matrix(w: Tracer) -> bool:
    """Whether w is a matrix of static shape, so may be a layer's weights.

    Other products of bytes gain too little from being computed in integers.
    """
    return w.ndim == 2 and all(size.value is not None for size in w.sizes)


@rule("MatMul")
def matmul(node: Node, a: Tracer, b: Tracer) -> Tracer:
    exact = product_in_integers(lambda x, w: x @ w, a, b, None, axes=(1, -1)) if _has_static_matrix(b) else None
    return a @ b if exact is None else exact


def scaled(x: Tracer, factor: float) -> Tracer:
    return x if factor == 1 else x * (int(factor) if factor.is_integer() and is_signed(x.dtype) else factor)


def gemm_product(node: Node, a: Tracer, b: Tracer) -> Tracer:
    """The product of two matrices, either of which the node may ask to transpose."""
    left = fn.matrix_transpose(a) if node.integer("transA", 0) and a.ndim > 1 else a
    right = arguments.require_rank(b, node.operator, 2, 2)
    return left @ (right.T if node.integer("transB", 0) else right)


@rule("Gemm")
def gemm(node: Node, a: Tracer, b: Tracer, c: Tracer | None = None) -> Tracer:
    alpha = node.real("alpha", 1)
    beta = node.real("beta", 1)
    if alpha == beta == 1 and _has_static_matrix(b) and (c is None or c.ndim == 1):
        axes = (0 if node.integer("transB", 0) else 1), -1
        if (exact := product_in_integers(partial(gemm_product, node), a, b, c, axes)) is not None:
            return exact
    y = scaled(gemm_product(node, a, b), alpha)
    if c is not None and beta != 0:
        y = y + ops.broadcast(scaled(c, beta), y.sizes)
    return ops.cast(y, a.dtype)


@rule("Einsum")
def einsum(node: Node, *operands: Tracer) -> Tracer:
    return fn.einsum(node.text("equation").replace(" ", ""), *operands)


@rule("Det")
def determinant(node: Node, x: Tracer) -> Tracer:
    """The determinant of each matrix, by Gaussian elimination with partial pivoting."""
    size = arguments.common_size(arguments.require_rank(x, "Det", 2).sizes[-2:], "a {0} by {1} matrix is not square")
    rows = ops.iota((size,))

    def eliminate(k: Any, state: tuple[Tracer, Tracer]) -> tuple[Tracer, Tracer]:
        matrix, product = state
        best = fn.argmax(fn.where(rows >= k, abs(matrix[..., k]), -1), -1, keepdims=True)
        matrix = fn.take_along_axis(matrix, fn.where(rows == k, best, fn.where(rows == best, k, rows))[..., None], -2)
        pivot = matrix[..., k, k]
        factors = fn.where((rows > k) & (pivot[..., None] != 0), matrix[..., k] / pivot[..., None], 0)
        matrix = matrix - factors[..., None] * matrix[..., k, None, :]
        return matrix, product * fn.where(best[..., 0] == k, pivot, -pivot)

    start = at_least_float32(ops.as_shape(x, (*x.sizes[:-2], size, size)))
    _, product = fori_loop(0, start.shape[-1], eliminate, (start, fn.ones(x.shape[:-2], start.dtype)))
    return ops.cast(product, x.dtype)
