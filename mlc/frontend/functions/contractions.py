"""einsum, as a sequence of pairwise products. The pair that costs least goes first."""

import math
import re
import string
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.errors import DomainError, ShapeError
from mlc.base.functions import Combiner
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.functions.lookups import diagonal
from mlc.frontend.functions.products import contract
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import array, optional_dtype, promote
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["einsum"]

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")
_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_ASSUMED_SIZE = 256  # of a dynamic axis, when the order is chosen


class _Term(NamedTuple):
    """An array with a label for each axis. The axes of an ellipsis are "-1", "-2", ... from the right."""

    values: Tracer
    labels: list[str]

    def arranged(self, labels: Sequence[str]) -> Tracer:
        return ops.transpose(self.values, [self.labels.index(label) for label in labels])

    def keeping(self, needed: Sequence[str]) -> "_Term":
        """This term, summed over each label that is not in `needed`."""
        summed = [axis for axis, label in enumerate(self.labels) if label not in needed]
        return _Term(ops.reduce(self.values, summed, Combiner.ADD), [label for label in self.labels if label in needed])


@array_function
def einsum(*operands: Any, optimize: Any = False, dtype: Any = None) -> Tracer:
    """Einstein summation. It chooses its own order of contraction, whatever `optimize` says."""
    equation, values = (operands[0], operands[1:]) if operands and isinstance(operands[0], str) else _spelled(operands)
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    if len(texts := given.split(",")) != len(values):
        raise DomainError(f"einsum's subscripts {equation!r} are for {len(texts)} arrays, but there are {len(values)}")
    arrays = promote([array(value, optional_dtype(dtype)) for value in values])
    terms = [_Term(x, _labels(text, x.ndim)) for x, text in zip(arrays, texts, strict=True)]
    output = _output_labels(wanted if arrow else None, terms)
    terms, sizes = _aligned([_without_repeats(term) for term in terms])
    while len(terms) > 1:
        first, second = min(combinations(range(len(terms)), 2), key=lambda pair: _cost(terms, pair, sizes))
        b, a = terms.pop(second), terms.pop(first)
        terms.append(_product(a, b, [*output, *(label for term in terms for label in term.labels)]))
    return terms[0].keeping(output).arranged(output)


def _spelled(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """Convert the form `einsum(a, [0, 1], b, [1], [0])` to an equation as text, and its arrays."""

    def letter(item: Any) -> str:
        if item is not Ellipsis and not 0 <= arguments.static_int(item, "a subscript") < len(_LETTERS):
            raise DomainError(f"a subscript of einsum must be from 0 to {len(_LETTERS) - 1}, not {item}")
        return "..." if item is Ellipsis else _LETTERS[arguments.static_int(item, "a subscript")]

    if len(operands) < 2:
        raise DomainError("einsum needs subscripts and at least one array")
    equation = ",".join("".join(map(letter, arguments.items(term))) for term in operands[1::2])
    output = "->" + "".join(map(letter, arguments.items(operands[-1]))) if len(operands) % 2 else ""
    return equation + output, operands[: len(operands) // 2 * 2 : 2]


def _parse(text: str) -> tuple[str, bool, str]:
    """The letters before the ellipsis, whether there is an ellipsis, and the letters after it."""
    if (match := _TERM.fullmatch(text)) is None:
        raise DomainError(f"einsum's subscripts are letters with at most one '...', not {text!r}")
    return match[1], match[2] is not None, match[3]


def _labels(text: str, rank: int) -> list[str]:
    before, has_ellipsis, after = _parse(text)
    if (hidden := rank - len(before + after)) < 0 or (hidden and not has_ellipsis):
        raise ShapeError(f"einsum's subscripts {text!r} do not fit an array of rank {rank}")
    return [*before, *map(str, range(-hidden, 0)), *after]


def _output_labels(text: str | None, terms: Sequence[_Term]) -> list[str]:
    """The labels of the result. Without a text, they are the ellipsis and then the letters used once, in order."""
    uses = Counter(label for term in terms for label in term.labels)
    hidden = sorted((label for label in uses if not label.isalpha()), key=int)
    if text is None:
        return [*hidden, *sorted(label for label, count in uses.items() if count == 1 and label.isalpha())]
    before, has_ellipsis, after = _parse(text)
    if hidden and not has_ellipsis:
        raise DomainError(f"einsum's output {text!r} needs '...' for the axes that the inputs have under it")
    labels = [*before, *hidden, *after]
    if len(set(labels)) < len(labels) or not set(labels) <= set(uses):
        raise DomainError(f"each subscript of einsum's output {text!r} must be there once, and be in an input")
    return labels


def _without_repeats(term: _Term) -> _Term:
    """The term with each label once, by taking the diagonal of the axes that share a label."""
    x, labels = term
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first = labels.index(label := repeated[0])
        second = labels.index(label, first + 1)
        arguments.require_equal(x.sizes[first], x.sizes[second], f"einsum's '{label}' has sizes {{0}} and {{1}}")
        x = diagonal(x, 0, first, second)
        labels = [*(other for axis, other in enumerate(labels) if axis not in (first, second)), label]
    return _Term(x, labels)


def _aligned(terms: Sequence[_Term]) -> tuple[list[_Term], dict[str, Expr]]:
    """The terms with one size for each label. An axis of size 1 that would be broadcast is dropped instead."""
    sizes: dict[str, Expr] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.sizes, strict=True):
            known = sizes.get(label, size)
            if len({known.value, size.value} - {None, 1}) > 1:
                name = label if label.isalpha() else "..."
                raise ShapeError(f"einsum's '{name}' has sizes {known} and {size}")
            sizes[label] = algebra.broadcast(known, size)

    def align(x: Tracer, labels: list[str]) -> _Term:
        kept = {label: n for label, n in zip(labels, x.sizes, strict=True) if n != 1 or sizes[label] == 1}
        return _Term(ops.broadcast(ops.reshape(x, kept.values()), tuple(sizes[label] for label in kept)), list(kept))

    return [align(*term) for term in terms], sizes


def _cost(terms: Sequence[_Term], pair: tuple[int, int], sizes: dict[str, Expr]) -> tuple[bool, int]:
    """A sort key for contracting a pair of terms: whether it is an outer product, and then its multiplications."""
    a, b = (set(terms[position].labels) for position in pair)
    extents = (sizes[label].value for label in a | b)
    is_outer_product = bool(a and b) and not a & b
    return is_outer_product, math.prod(_ASSUMED_SIZE if n is None else n for n in extents)


def _product(a: _Term, b: _Term, needed: Sequence[str]) -> _Term:
    """The product of two terms, summed over each label that is not in `needed`."""
    a, b = a.keeping([*needed, *b.labels]), b.keeping([*needed, *a.labels])
    batch = [label for label in a.labels if label in b.labels and label in needed]
    summed = [label for label in a.labels if label in b.labels and label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    lhs = a.arranged(batch + rows + summed)
    rhs = b.arranged(batch + summed + columns)
    if summed:
        return _Term(contract(lhs, rhs, len(batch), len(summed)), batch + rows + columns)
    lhs, rhs = ops.expand(lhs, range(lhs.ndim, lhs.ndim + len(columns))), ops.expand(rhs, range(len(batch), lhs.ndim))
    return _Term(lhs * rhs, batch + rows + columns)
