"""Sorts with any comparator, and top-k. Every sort is stable.

Nearly every comparator compares some keys, each a function of one element, and these go to mlc's own sort. Any other
gets a merge sort that asks the comparator itself.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.algebra import Expr
from mlc.frontend import functions as fn
from mlc.frontend.control.loops import while_loop
from mlc.frontend.control.mapping import vmap
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators.arithmetic import in_total_order
from mlc.importers.stablehlo.graph import Edge, Region
from mlc.importers.stablehlo.interpreter import OPERATORS, Body, Call, computes, sizes
from mlc.importers.values import Value, tensor


class _Key(NamedTuple):
    edge: Edge  # computed from the comparator's first element alone
    is_descending: bool
    is_total: bool  # whether floats are in IEEE 754's total order, and not in that of mlc's sort


class _Comparator:
    """Reads the keys off a comparator, whose parameters are a pair for each operand of the sort."""

    def __init__(self, region: Region) -> None:
        self._region = region
        count = len(region.parameters) // 2
        self._spelled = region.spellings([f"{side}{k}'" for k in range(count) for side in "@%"])

    def keys(self) -> list[_Key] | None:
        """The keys that it compares, the most significant first."""
        found: list[_Key] = []
        verdict = self._region.returned[0]
        while alternatives := verdict.operands_of("or"):  # a < b or (a == b and ...)
            decided, tied = alternatives
            key = self._key(decided)
            conditions = tied.operands_of("and")
            if key is None or not conditions or not self._is_tie_of(conditions[0], decided):
                return None
            found.append(key)
            verdict = conditions[1]
        last = self._key(verdict)
        return None if last is None else [*found, last]

    def _is_tie_of(self, tie: Edge, comparison: Edge) -> bool:
        return self._spelled.get(tie) == "EQ" + self._spelled[comparison][len("LT") :]

    def _key(self, comparison: Edge) -> _Key | None:
        node = comparison.producer
        if node is None or node.attributes.get("comparison_direction") not in ("LT", "GT"):
            return None
        first, second = (self._spelled.get(edge, "#") for edge in node.operands)
        is_one_function = "%" not in first and first.replace("@", "%") == second and "#" not in first
        if not is_one_function or dtypes.is_complex(node.operands[0].type.dtype):
            return None
        is_descending = node.attributes["comparison_direction"] == "GT"
        is_total = node.attributes.get("compare_type") == "TOTALORDER"
        if is_total and not is_descending and (plain := self._before_canonical(node.operands[0])) is not None:
            return _Key(plain, is_descending=False, is_total=False)
        return _Key(node.operands[0], is_descending, is_total)

    def _before_canonical(self, key: Edge) -> Edge | None:
        """JAX makes every zero 0 and every NaN positive before it compares. That is the order of mlc's sort."""
        outer = key.operands_of("select")
        inner = outer[2].operands_of("select") if outer else ()
        if not inner or not dtypes.is_float(key.type.dtype):
            return None
        x = self._spelled[inner[2]]
        zero = self._spelled[inner[1]]
        is_canonical = self._spelled[key] == f"select(NE({x}, {x}), nan, select(EQ({x}, {zero}), {zero}, {x}))"
        nan = outer[1].constant
        is_positive = nan is not None and not np.signbit(nan)
        return inner[2] if is_canonical and zero in ("0", "0.0") and is_positive else None


@computes("sort")
def _sort(call: Call, *operands: Tracer) -> list[Tracer]:
    axis: int = call.get("dimension", -1) % operands[0].ndim
    return _sorted(call.bodies[0], operands, axis, operands[0].sizes[axis])


def _sorted(body: Body, operands: Sequence[Tracer], axis: int, count: Expr) -> list[Tracer]:
    """The first elements of each operand's rows, once those are in order."""
    operands = [ops.as_shape(x, operands[0].sizes) for x in operands]
    keys = _Comparator(body.region).keys()
    if keys is None:
        order = ops.narrow(_merge_order(body, operands, axis), axis, 0, count)
    elif len(operands) == 1 and keys == [_Key(body.region.parameters[0], keys[0].is_descending, is_total=False)]:
        return [ops.narrow(ops.sort(operands[0], axis, keys[0].is_descending), axis, 0, count)]
    else:
        order = _key_order(body, keys, operands, axis, count)
    return [_permuted(x, order, axis) for x in operands]


def _permuted(x: Tracer, order: Tracer, axis: int) -> Tracer:
    return fn.take_along_axis(x, order, axis)


def _key_order(body: Body, keys: Sequence[_Key], operands: Sequence[Tracer], axis: int, count: Expr) -> Tracer:
    """The order of a sort by several keys, from one stable sort for each, the least significant first."""
    paired = [x for x in operands for _ in range(2)]
    arrays = body.returning([key.edge for key in keys]).on_arrays(*paired)
    order: Tracer | None = None
    for key, array in zip(reversed(keys), reversed(arrays), strict=True):
        array = in_total_order(array) if key.is_total else array
        wanted = count if key is keys[0] else array.sizes[axis]
        ranks = ops.argsort(array if order is None else _permuted(array, order, axis), axis, key.is_descending, wanted)
        order = ranks if order is None else _permuted(order, ranks, axis)
    assert order is not None
    return order


def _merge_order(body: Body, operands: Sequence[Tracer], axis: int) -> Tracer:
    moved = [ops.move_axes(x, [axis], [x.ndim - 1]) for x in operands]
    shape = moved[0].sizes
    tables = [ops.reshape(x, (algebra.product(shape[:-1]), shape[-1])) for x in moved]
    orders = vmap(partial(_merge_sort, body))(tables)
    return ops.move_axes(ops.reshape(orders, shape), [len(shape) - 1], [axis])


def _merge_sort(body: Body, rows: Sequence[Tracer]) -> Tracer:
    """The order of one row. Each round merges the neighbouring sorted runs of a width, which then doubles."""
    n = rows[0].shape[0]

    def precedes(i: Tracer, j: Tracer) -> Tracer:
        return body.on_tracers(*(row[k] for row in rows for k in (i, j)))[0]

    def merge_runs(state: tuple[Tracer, Tracer]) -> tuple[Tracer, Tracer]:
        width, order = state

        def merged_element(position: Tracer) -> Tracer:
            """A binary search finds how many of the elements before it come from the left run."""
            left = position - position % (2 * width)
            right = fn.minimum(left + width, n)
            end = fn.minimum(right + width, n)
            rank = position - left

            def halve(bounds: tuple[Tracer, Tracer]) -> tuple[Tracer, Tracer]:
                low, high = bounds
                taken = (low + high) // 2
                is_enough = precedes(order[right + rank - taken - 1], order[left + taken])
                return fn.where(is_enough, low, taken + 1), fn.where(is_enough, taken, high)

            bounds = fn.maximum(rank - (end - right), 0), fn.minimum(rank, right - left)
            taken = while_loop(lambda bounds: bounds[0] < bounds[1], halve, bounds)[0]
            from_left = order[fn.minimum(left + taken, n - 1)]
            from_right = order[fn.minimum(right + rank - taken, n - 1)]
            is_left_spent = left + taken >= right
            has_right = right + rank - taken < end
            return fn.where(is_left_spent | (has_right & precedes(from_right, from_left)), from_right, from_left)

        return 2 * width, vmap(merged_element)(ops.iota(order.sizes))

    start = ops.scalar(1, dtypes.I64), ops.iota(rows[0].sizes)
    return while_loop(lambda state: state[0] < n, merge_runs, start)[1]


@OPERATORS.register("chlo.top_k", "@mhlo.topk", "@stablehlo.dynamic_top_k")
def _top_k(call: Call, operand: Value, k: Value | None = None) -> list[Tracer]:
    x = tensor(operand)
    count = algebra.expr(call["k"]) if k is None else sizes(k)[0]
    order = ops.argsort(in_total_order(x), x.ndim - 1, call.get("largest", True), count)
    return [_permuted(x, order, x.ndim - 1), ops.cast(order, dtypes.I32)]


@OPERATORS.register("@ApproxTopK", "@stablehlo.dynamic_approx_top_k")
def _approximate_top_k(call: Call, *operands: Value) -> list[Tracer]:
    """An approximate top-k, which is exact here as it is in XLA on a CPU."""
    count = len(call.node.results)
    axis: int = call["reduction_dim"]
    stated = call.node.results[0].type.shape[axis]
    k = algebra.expr(stated) if isinstance(stated, int) else sizes(operands[2 * count])[0]
    return _sorted(call.bodies[0], [tensor(x) for x in operands[:count]], axis, k)
