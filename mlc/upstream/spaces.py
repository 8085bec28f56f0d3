"""The iteration space of a linalg op, and its operands as arrays over that space."""

import string
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)

from mlc.base import algebra
from mlc.base.algebra import ONE, Expr, Shape, Var
from mlc.base.errors import IRError, UnsupportedError
from mlc.base.functions import Combiner
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer

_OPERATORS: dict[AffineBinaryOpKind, Callable[[Any, Any], Any]] = {
    AffineBinaryOpKind.Add: lambda a, b: a + b,
    AffineBinaryOpKind.Mul: lambda a, b: a * b,
    AffineBinaryOpKind.Mod: lambda a, b: a % b,
    AffineBinaryOpKind.FloorDiv: lambda a, b: a // b,
    AffineBinaryOpKind.CeilDiv: lambda a, b: -(-a // b),
}


def _evaluated(e: AffineExpr, dims: Sequence[Any]) -> Any:
    """The value of an affine expression, where the dimensions are expressions of the algebra or arrays."""
    if isinstance(e, AffineConstantExpr):
        return e.value
    if isinstance(e, AffineDimExpr):
        return dims[e.position]
    if isinstance(e, AffineBinaryOpExpr):
        return _OPERATORS[e.kind](_evaluated(e.lhs, dims), _evaluated(e.rhs, dims))
    raise UnsupportedError("an indexing map with symbols is not supported")


class Labelled(NamedTuple):
    """An array, and for each of its axes the dimension of the space that it runs along."""

    array: Tracer
    dims: list[int]


class Space:
    """The points that a linalg op iterates over.

    Each dimension has the size of the first operand axis that it indexes.
    """

    def __init__(self, maps: Sequence[AffineMap], operands: Sequence[Tracer]) -> None:
        found: dict[int, Expr] = {}
        for indexing, x in zip(maps, operands, strict=True):
            for e, size in zip(indexing.results, x.sizes, strict=True):
                if isinstance(e, AffineDimExpr):
                    first = found.setdefault(e.position, size)
                    arguments.require_equal(first, size, f"d{e.position} has the sizes {{0}} and {{1}}")
        if len(found) < maps[0].num_dims:
            raise IRError("each dimension must be, by itself, the index of some operand's axis")
        self.sizes: Shape = tuple(found[dim] for dim in range(len(found)))
        self.positions = [ops.iota(self._along(dim), dim) for dim in range(len(found))]

    def _along(self, *dims: int) -> Shape:
        return tuple(size if dim in dims else ONE for dim, size in enumerate(self.sizes))

    def read(self, indexing: AffineMap, x: Tracer) -> Labelled:
        """An operand through its map. A slice or a window does for the usual maps, and a gather for any other."""
        counters = [Var(None) for _ in self.sizes]
        indices = [algebra.expr(_evaluated(e, [counter.expr for counter in counters])) for e in indexing.results]
        terms = [_linear_terms(index, counters) for index in indices]
        uses = Counter(dim for each in terms for dim in each or ())
        if any(each is None or len(each) > 2 for each in terms) or max(uses.values(), default=0) > 1:
            return self._gathered(indexing, x)
        starts = [index.substitute(lambda _: algebra.ZERO) for index in indices]
        return self._sliced(x, starts, [each or {} for each in terms])

    def _sliced(self, x: Tracer, starts: Sequence[Expr], terms: Sequence[dict[int, int]]) -> Labelled:
        """An axis with two terms, as in `d1 * 2 + d4`, is cut into windows."""
        lengths: list[Expr] = []
        steps: list[int] = []
        for each in terms:
            span = 1 + algebra.total((self.sizes[dim] - 1) * step for dim, step in each.items())
            lengths.append(
                algebra.maximum(span, 0) if len(each) > 1 else algebra.product(self.sizes[dim] for dim in each)
            )
            steps.append(next(iter(each.values())) if len(each) == 1 else 1)
        x = ops.window(x, starts, tuple(lengths), steps)
        pairs = {axis: list(each.items()) for axis, each in enumerate(terms) if len(each) == 2}
        inner = [dim for _, (dim, _) in pairs.values()]
        if pairs:
            strides, dilations = ([pair[k][1] for pair in pairs.values()] for k in range(2))
            x = ops.slide(x, list(pairs), tuple(self.sizes[dim] for dim in inner), strides, dilations)
        dims = [*(next(iter(each)) for each in terms if each), *inner]
        return Labelled(ops.reshape(x, [self.sizes[dim] for dim in dims]), dims)

    def _gathered(self, indexing: AffineMap, x: Tracer) -> Labelled:
        indices = [ops.broadcast(fn.asarray(_evaluated(e, self.positions)), self.sizes) for e in indexing.results]
        return Labelled(ops.gather(x, indices, range(x.ndim)), list(range(len(self.sizes))))

    def spread(self, operand: Labelled) -> Tracer:
        """The operand with an axis for every dimension, of size 1 where it does not vary."""
        ordered = ops.transpose(operand.array, sorted(range(len(operand.dims)), key=operand.dims.__getitem__))
        return ops.reshape(ordered, self._along(*operand.dims))

    def reduced(self, terms: Tracer, kind: Combiner, dims: Sequence[int]) -> Tracer:
        """The terms combined over all but some dimensions, which the result has in their given order."""
        others = [dim for dim in range(len(self.sizes)) if dim not in dims]
        may_be_empty = kind in (Combiner.MIN, Combiner.MAX) and any(self.sizes[dim].bounds[0] < 1 for dim in others)
        found = ops.reduce(ops.broadcast(terms, self.sizes), others, kind, or_identity=may_be_empty)
        return ops.transpose(found, [sorted(dims).index(dim) for dim in dims])

    def contracted(self, a: Labelled, b: Labelled, dims: Sequence[int]) -> Tracer:
        """Like `reduced`, for a sum of products, which becomes a matrix product."""
        if {*a.dims, *b.dims} != set(range(len(self.sizes))):
            return self.reduced(self.spread(a) * self.spread(b), Combiner.ADD, dims)
        first, second, result = ("".join(string.ascii_letters[dim] for dim in each) for each in (a.dims, b.dims, dims))
        return fn.einsum(f"{first},{second}->{result}", a.array, b.array)


def _linear_terms(index: Expr, counters: Sequence[Var]) -> dict[int, int] | None:
    """The coefficient of each dimension that an index depends on, if they are all positive constants."""
    strides = {dim: index.stride(counter) for dim, counter in enumerate(counters) if counter in index.vars}
    coefficients = {dim: 0 if stride is None else stride.value or 0 for dim, stride in strides.items()}
    return coefficients if all(coefficient > 0 for coefficient in coefficients.values()) else None
