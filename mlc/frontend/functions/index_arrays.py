"""Arrays of indices that select a grid, a diagonal or a triangle."""

from collections.abc import Callable
from typing import Any

from mlc.base import algebra
from mlc.base.dtypes import BOOL, I64
from mlc.frontend.arrays import masks
from mlc.frontend.arrays.dispatch import defines, traced
from mlc.frontend.functions.creation import arange, asarray, diagonal_offsets, ones
from mlc.frontend.functions.filtering import nonzero
from mlc.frontend.functions.shaping import expand_dims
from mlc.frontend.functions.user_level import Callback, user_level
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import IntLike
from mlc.frontend.tracing.promotion import ArrayLike, array
from mlc.frontend.tracing.tracer import Tracer, number

__all__ = [
    "diag_indices", "diag_indices_from", "ix_", "mask_indices", "tril_indices", "tril_indices_from", "triu_indices",
    "triu_indices_from",
]  # fmt: skip


@user_level
def ix_(*args: ArrayLike) -> tuple[Any, ...]:
    """Each sequence on an axis of its own, so that together they index a grid. A mask stands for its positions."""
    lines: list[Any] = []
    for axis, given in enumerate(args):
        is_empty_list = isinstance(given, list | tuple | range) and not given
        line = arguments.require_rank(asarray(given, I64 if is_empty_list else None), "ix_", 1, 1)
        positions = nonzero(line)[0] if line.dtype == BOOL else line
        lines.append(expand_dims(positions, [other for other in range(len(args)) if other != axis]))
    return tuple(lines)


@user_level
def diag_indices(n: IntLike, ndim: int = 2) -> tuple[Any, ...]:
    return (arange(n),) * arguments.static_int(ndim, "ndim")


@user_level
def diag_indices_from(arr: ArrayLike) -> tuple[Any, ...]:
    x = asarray(arr)
    return diag_indices(_side(x), x.ndim)


@traced
def _side(cube: ArrayLike) -> Any:
    """The size of each axis of an array whose axes must be of one size."""
    x = arguments.require_rank(array(cube), "diag_indices_from", 2)
    return number(x.scope, arguments.common_size(x.sizes, "diag_indices_from needs axes of one size, not {0} and {1}"))


@user_level
def mask_indices(n: IntLike, mask_func: Callable[..., Any], k: Any = 0) -> tuple[Any, ...]:
    return nonzero(Callback(mask_func, "mask_indices's mask_func")(ones((n, n), I64), k))


def _triangle_indices(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Define `<name>_indices` and `<name>_indices_from`, where the name is "tril" or "triu"."""
    is_upper = name == "triu"

    def of_sizes(n: IntLike, k: IntLike = 0, m: IntLike = None) -> tuple[Tracer, ...]:
        rows = algebra.maximum(arguments.integer(n, "the number of rows"), 0)
        columns = rows if m is None else algebra.maximum(arguments.integer(m, "the number of columns"), 0)
        diagonal = arguments.integer(k, "k")
        mask = ops.apply("ge" if is_upper else "le", diagonal_offsets(rows, columns), ops.from_expr(diagonal))
        if rows.value is None or columns.value is None or diagonal.value is None:
            return masks.coordinates(mask)
        count = algebra.expr(_triangle_size(rows.value, columns.value, diagonal.value, is_upper))
        keep = ops.flatten(mask)
        return divmod(ops.compress(ops.iota(keep.sizes), keep, count), max(columns.value, 1))

    def of_array(arr: ArrayLike, k: IntLike = 0) -> tuple[Tracer, ...]:
        rows, columns = arguments.require_rank(array(arr), f"{name}_indices_from", 2, 2).shape
        return of_sizes(rows, k, columns)

    return defines(f"{name}_indices")(of_sizes), defines(f"{name}_indices_from")(of_array)


def _triangle_size(rows: int, columns: int, diagonal: int, is_upper: bool) -> int:
    """How many elements of a matrix are on a diagonal or to one side of it."""
    if is_upper:
        return rows * columns - _triangle_size(rows, columns, diagonal - 1, is_upper=False)

    def staircase(steps: int) -> int:
        return max(steps, 0) * (steps + 1) // 2

    def in_rows_before(row: int) -> int:
        """Row i has i + diagonal + 1 elements, less those beyond the last column."""
        return staircase(row + diagonal) - staircase(row + diagonal - columns)

    return in_rows_before(rows) - in_rows_before(0)


tril_indices, tril_indices_from = _triangle_indices("tril")
triu_indices, triu_indices_from = _triangle_indices("triu")
