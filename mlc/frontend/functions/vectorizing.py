"""vectorize, which maps a function of Python scalars over arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from mlc.base.algebra import INT_MAX
from mlc.base.dtypes import DType, as_dtype, is_integer
from mlc.base.errors import DomainError, ShapeError
from mlc.dialects import control as ctl
from mlc.frontend.arrays import scalars
from mlc.frontend.arrays.array import frozen
from mlc.frontend.arrays.dispatch import DEFINITIONS, on_arrays, traced
from mlc.frontend.control.branches import require_callable
from mlc.frontend.control.mapping import vmap
from mlc.frontend.functions.user_level import Callback
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.places import placing
from mlc.frontend.tracing.promotion import ArrayLike, array, convert, operand
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import check, current
from mlc.frontend.tracing.tracer import Tracer, format_shape
from mlc.frontend.tracing.variables import Journal

__all__ = ["vectorize"]


def vectorize(pyfunc: Callable[..., Any], otypes: Any = None) -> Callable[..., Any]:
    """A function that broadcasts its arguments, and calls `pyfunc` with Python scalars for each element.

    `otypes` gives the dtype of each result, as a list or a string of type codes. Without it, the dtypes are those that
    `pyfunc` gives for NumPy scalars. The calls are independent, as in `vmap`.
    """
    with placing():
        require_callable(pyfunc, "what vectorize maps")
        _given_dtypes(otypes)

    @functools.wraps(pyfunc, updated=())
    def vectorized(*args: ArrayLike, **kwargs: ArrayLike) -> Any:
        return call_vectorized(pyfunc, otypes, *args, **kwargs)

    return vectorized


@on_arrays
def call_vectorized(pyfunc: Callable[..., Any], otypes: Any, /, *args: ArrayLike, **kwargs: ArrayLike) -> Any:
    """`np.vectorize(pyfunc, otypes)(*args, **kwargs)`"""
    function = Callback(pyfunc, "what vectorize maps")
    if not args and not kwargs:
        return function()

    def on_scalars(elements: Sequence[Tracer]) -> list[Any]:
        named = dict(zip(kwargs, elements[len(args) :], strict=True))
        returned = frozen(function(*elements[: len(args)], **named))
        return list(cast(tuple[Any, ...], returned)) if isinstance(returned, tuple) else [returned]

    return traced(_map_elements, "vectorize")(on_scalars, otypes, [*args, *kwargs.values()])


DEFINITIONS["vectorize.__call__"] = call_vectorized


def _given_dtypes(otypes: Any) -> list[DType] | None:
    if otypes is None:
        return None
    if isinstance(otypes, str):
        is_valid = all(code in np.typecodes["All"] for code in otypes)
    else:
        is_valid = arguments.is_sequence(otypes)
    if not is_valid or not len(otypes):
        raise DomainError(f"otypes must be a list of dtypes or a string of type codes, not {otypes!r}")
    return [as_dtype(item) for item in otypes]


def _map_elements(function: Callable[[Sequence[Tracer]], list[Any]], otypes: Any, values: list[ArrayLike]) -> Any:
    """Broadcast the values, and map the function over their elements, which it gets as Python scalars."""
    operands = ops.broadcast_all([array(value) for value in values])
    sizes = operands[0].sizes
    columns = [ops.flatten(x) for x in operands]
    given = _given_dtypes(otypes)
    if given is None:
        check(ctl.Requirement(columns[0].sizes[0], 1, INT_MAX, "shape", "vectorize needs otypes for an empty array"))

    def on_element(*elements: Tracer) -> list[Tracer]:
        dtypes = given or _result_dtypes(function, elements)
        results = function([scalars.to_python(x) for x in elements])
        if len(results) != len(dtypes):
            raise DomainError(f"the vectorized function has {len(results)} results, but there are {len(dtypes)} otypes")
        return [_stored(result, dtype) for result, dtype in zip(results, dtypes, strict=True)]

    results = tuple(ops.reshape(column, sizes) for column in vmap(on_element)(*columns))
    return results[0] if len(results) == 1 else results


def _result_dtypes(function: Callable[[Sequence[Tracer]], list[Any]], elements: Sequence[Tracer]) -> list[DType]:
    """The dtypes that the function gives for NumPy scalars. It is traced into a block that is thrown away."""
    trace = current()
    scope = Scope(trace)
    try:
        with trace.inside(scope), Journal().opened():
            return [array(result).dtype for result in function(elements)]
    finally:
        scope.block.drop_all_references()


def _stored(result: Any, dtype: DType) -> Tracer:
    """A scalar as an element of an array. An integer dtype must be able to hold it."""
    value = operand(result)
    if not isinstance(value, Tracer):
        return convert(value, dtype)
    if value.ndim:
        raise ShapeError(f"a vectorized function must give scalars, not an array of shape {format_shape(value.sizes)}")
    must_fit = is_integer(dtype) and not np.can_cast(value.dtype, dtype)
    return convert(scalars.to_int(value) if must_fit else value, dtype)
