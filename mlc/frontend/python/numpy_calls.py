"""Calls of NumPy's functions. NumPy itself computes those whose arguments are all known, and mlc's version the rest."""

from __future__ import annotations

import math
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mlc.base import constants
from mlc.base.dtypes import as_dtype
from mlc.base.errors import ArgumentError, UnsupportedError
from mlc.frontend import functions
from mlc.frontend.arrays import access, boundary, sharing, writes
from mlc.frontend.arrays.array import MAX_KNOWN, TracedArray, thawed
from mlc.frontend.arrays.dispatch import DEFINITIONS, definition, numpy_name
from mlc.frontend.python import attributes, branching, errors, exports, heap, libraries, lists, operations, sequences
from mlc.frontend.python.builtin_functions import Handlers, as_index, register
from mlc.frontend.python.markers import constant, prange
from mlc.frontend.python.origins import package_of
from mlc.frontend.python.sequences import Indexed, Lazy
from mlc.frontend.python.session import call, session
from mlc.frontend.tracing import arguments
from mlc.frontend.tracing.provenance import Provenance, UnknownValueError
from mlc.frontend.tracing.trace import library_code
from mlc.frontend.tracing.tracer import Traced, Tracer

HANDLERS: Handlers = {}

# A large array of these is made when the program runs, which is quicker than keeping it as a constant.
_BY_SHAPE = frozenset("zeros ones empty full zeros_like ones_like empty_like full_like arange indices".split())
_SQUARE = frozenset("eye identity tri".split())
_MAX_FILLED = 1024  # elements


def is_numpys(function: Any) -> bool:
    """Whether it is one of NumPy's functions, or a method of a ufunc."""
    owner = getattr(function, "__self__", function)
    if isinstance(owner, np.ufunc):
        return getattr(np, owner.__name__, None) is owner
    if isinstance(function, types.FunctionType):  # whose `__module__` may be that of a function which it wraps
        return package_of(function.__globals__.get("__name__")) == "numpy"
    return isinstance(function, type(np.sum) | type(np.zeros)) and package_of(function.__module__) == "numpy"


def call_numpy(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return branching.by_all_cases(lambda given, named: _call(function, given, named), tuple(args), dict(kwargs))


def _call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = numpy_name(function)
    if name in DEFINITIONS and exports.is_known((args, kwargs)) and not _needs_program(function, name, args, kwargs):
        loan, wanted = exports.Loan(), f"an argument of numpy.{name}"
        maker = {"empty": np.zeros, "empty_like": np.zeros_like}.get(name, function)  # no stray memory in a program
        result = errors.natively(maker, *loan.plain(args, wanted), **loan.plain(kwargs, wanted))
        if not (name in sharing.MAY_SHARE and loan.shares(result)):
            return loan.settle(result)
    try:
        if args and (result := _on_growing_list(name, args[0], args[1:], kwargs)) is not NotImplemented:
            return result
        owner = [function.__self__] if name.startswith("ufunc.") else []
        return exports.adopted(operations.with_arrays(definition(name), *owner, *args, **kwargs))
    except UnsupportedError as refusal:
        if isinstance(refusal, UnknownValueError) or name in writes.WRITERS:
            raise
        try:
            return libraries.call_library(function, args, kwargs)
        except UnknownValueError as error:
            raise (error if error.bodies else refusal) from None


def _needs_program(function: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether the call writes, calls back, or makes an array that is too large to keep."""
    has_out = kwargs.get("out") is not None or any(
        isinstance(each, TracedArray) for each in args[_operand_count(function, name, args) :]
    )
    if has_out or name in writes.WRITERS or kwargs.get("copy") is False:
        return True
    if not args or name not in _BY_SHAPE | _SQUARE:
        return False
    sizes = args[0].shape if name.endswith("_like") and isinstance(args[0], TracedArray) else args[0]
    sizes = args[:2][-1:] if name == "arange" else (sizes, sizes) if name in _SQUARE else sizes
    listed = list(sizes) if isinstance(sizes, tuple | list) else [sizes]
    limit = MAX_KNOWN if name in _SQUARE or name in ("arange", "indices") else _MAX_FILLED
    return all(isinstance(size, int | np.integer) for size in listed) and math.prod(map(int, listed)) > limit


def _operand_count(function: Any, name: str, args: Sequence[Any]) -> int:
    """How many arguments come before `out`."""
    if isinstance(function, np.ufunc):
        return function.nin
    parameters = boundary.numpy_parameters(name)
    return parameters.index("out") if "out" in parameters else len(args)


def _on_growing_list(name: str, items: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Joining the arrays of a list that is kept in columns."""
    if (
        name not in ("stack", "vstack", "hstack", "concatenate", "concat", "column_stack")
        or heap.growing(items) is None
    ):
        return NotImplemented
    rows, axis = lists.as_rows(items), [*args, kwargs.get("axis", 0)][0]
    rank = len(rows.item.slots[0].sizes) if rows.item.slots else 0
    is_end_to_end = (
        (name.startswith("concat") and axis == 0)
        or (name, rank > 1) == ("vstack", True)
        or (name, rank) == ("hstack", 1)
    )
    if set(kwargs) <= {"axis"} and is_end_to_end:
        return thawed(lists.concatenated(rows))
    if not set(kwargs) <= {"axis"} or name.startswith("concat") or (name != "stack" and rank > 1):
        return call(getattr(np, name), lists.static_items(items), *args, **kwargs)
    with library_code():
        arguments.require(sequences.as_int(rows.length) > 0, "need at least one array to join")
    stacked = thawed(lists.stack(rows))
    if name == "stack":
        return functions.moveaxis(stacked, 0, axis)
    matrix = stacked if rank else stacked[:, None]
    return {"vstack": matrix, "hstack": stacked, "column_stack": matrix.T}[name]


def _array_of_list(name: str) -> None:
    def handle(value: Any = None, dtype: Any = None, **options: Any) -> Any:
        if heap.growing(value) is None:
            return NotImplemented
        return (
            call(getattr(np, name), lists.as_array(value, dtype), **options)
            if options
            else lists.as_array(value, dtype)
        )

    HANDLERS[id(getattr(np, name))] = lambda *args, **kwargs: (
        handle(*args, **kwargs) if len(args) in (1, 2) else NotImplemented
    )


_array_of_list("array")
_array_of_list("asarray")


def call_scalar_type(kind: type[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """`np.float32(x)`"""

    def convert(value: Any) -> Any:
        if not isinstance(value, Tracer):
            return call(np.asarray, value, kind)
        with library_code():
            return access.stored(value, as_dtype(kind))

    if len(args) != 1 or exports.is_known(args):
        return libraries.call_pure(kind, args, kwargs)
    return branching.by_cases(convert, *args)


def _handles(function: Any) -> Callable[[Callable[..., Any]], None]:
    return lambda handler: register(HANDLERS, function, handler)


_handles(np.isscalar)(
    lambda value: issubclass(operations.kind_of(value), np.generic | int | float | complex | str | bytes)
)
_handles(np.iterable)(
    lambda value: value.ndim > 0 if isinstance(value, Traced) else hasattr(operations.kind_of(value), "__iter__")
)
_handles(np.vectorize.__call__)(
    lambda self, *args: operations.with_arrays(
        definition("vectorize.__call__"),
        *(heap.filled(attributes.get(self, name)) for name in ("pyfunc", "otypes")),
        *args,
    )
)
_handles(prange)(lambda *bounds: call(range, *bounds))


@_handles(np.ndindex)
def _ndindex(*shape: Any) -> Any:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return Lazy(np.ndindex, sequences.indices([arguments.count(as_index(size), "a size") for size in sizes]))


@_handles(np.ndenumerate)
def _ndenumerate(array: Any) -> Any:
    x = call(np.asarray, array)
    indices = sequences.indices(x.sizes)
    return Lazy(np.ndenumerate, Indexed(indices.stop, lambda position: (index := indices.item(position), x[index])))


@_handles(np.fromiter)
def _from_iterable(items: Any, dtype: Any, count: Any = -1) -> Any:
    array = call(np.array, call(list, items), dtype)
    return array if count == -1 else array[:count].reshape(count)


@_handles(np.errstate)
def _error_state(**settings: Any) -> Any:
    if not set(settings.values()) <= {"ignore", "warn", None}:
        raise UnsupportedError("compiled code cannot raise on a floating-point error", hint="Test with np.isfinite.")
    return NotImplemented


@_handles(constant)
def _constant(value: Any) -> Any:
    """The value as it was when the function was first traced."""
    state = session()
    if exports.is_known(value):
        return value
    elements = value.read() if isinstance(value, TracedArray) else value
    provenance = Provenance(elements) if isinstance(elements, Tracer) else None
    inputs = {} if provenance is None or state.plan.is_module else {k: state.inputs[k] for k in provenance.inputs}
    if (
        provenance is None
        or provenance.bodies
        or len(inputs) < len(provenance.inputs)
        or any(each.source.is_passed for each in inputs.values())
    ):
        raise ArgumentError("mlc.constant takes a captured array, not one that depends on the function's arguments")
    if provenance.sizes:
        exports.Loan().plain(value.shape, "the shape of a constant")
    first = state.history.constants
    for each in inputs.values():
        if each.source not in first:
            first[each.source] = constants.frozen(np.asarray(each.example))
    result = provenance.evaluate({k: first[each.source] for k, each in inputs.items()})
    return TracedArray.of(result) if isinstance(value, TracedArray) else operations.kind_of(value)(result)
