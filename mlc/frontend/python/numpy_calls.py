"""Calls of NumPy's functions. NumPy itself computes those whose arguments are all known, and mlc's version the rest."""

from __future__ import annotations

import functools
import math
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from mlc.base import constants
from mlc.base.algebra import Expr
from mlc.base.dtypes import as_dtype
from mlc.base.errors import ArgumentError, UnsupportedError
from mlc.frontend import functions
from mlc.frontend.arrays import access, boundary, sharing, writes
from mlc.frontend.arrays.array import MAX_KNOWN, TracedArray, thawed
from mlc.frontend.arrays.dispatch import DEFINITIONS, definition, numpy_name, scipy_name
from mlc.frontend.python import (
    attributes,
    branching,
    errors,
    exports,
    heap,
    libraries,
    lists,
    operations,
    prelude,
    sequences,
)
from mlc.frontend.python.builtin_functions import as_index
from mlc.frontend.python.handlers import Handler, Handlers
from mlc.frontend.python.markers import constant, prange
from mlc.frontend.python.origins import package_of
from mlc.frontend.python.sequences import Indexed, Lazy
from mlc.frontend.python.session import call, session
from mlc.frontend.python.values import type_of
from mlc.frontend.tracing import arguments
from mlc.frontend.tracing.dependencies import Provenance, UnknownValueError
from mlc.frontend.tracing.provenance import provenance_of
from mlc.frontend.tracing.trace import library_code
from mlc.frontend.tracing.tracer import Traced, Tracer

HANDLERS = Handlers()

# A large array of these is made when the program runs, which is quicker than keeping it as a constant.
_BY_SHAPE = frozenset("zeros ones empty full zeros_like ones_like empty_like full_like arange indices".split())
_SQUARE = frozenset("eye identity tri".split())
_MAX_FILLED = 1024  # elements
# A constant is made with zeros in place of `empty`, so that no uninitialized memory gets into a program.
_ZEROED: dict[str, Callable[..., Any]] = {"empty": np.zeros, "empty_like": np.zeros_like}
_JOINING = frozenset("stack vstack hstack concatenate concat column_stack".split())


def is_numpys(function: Any) -> bool:
    """Whether it is one of NumPy's functions, a method of a ufunc, or a function of SciPy's that mlc has."""
    if scipy_name(function) is not None:
        return True
    owner = getattr(function, "__self__", function)
    if isinstance(owner, np.ufunc):
        return getattr(np, owner.__name__, None) is owner
    if isinstance(function, types.FunctionType):  # Its `__module__` may be that of a function which it wraps.
        return package_of(function.__globals__.get("__name__")) == "numpy"
    return isinstance(function, type(np.sum) | type(np.zeros)) and package_of(function.__module__) == "numpy"


def call_numpy(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return branching.by_all_cases(functools.partial(_call, function), tuple(args), dict(kwargs))


def _call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make the call with NumPy if that is possible now, else with mlc's version, else as any library's."""
    name = numpy_name(function)
    if name in DEFINITIONS and exports.is_known((args, kwargs)) and not _needs_program(function, name, args, kwargs):
        loan = exports.Loan()
        wanted = f"an argument of numpy.{name}"
        maker: Any = _ZEROED.get(name, function)
        result = errors.natively(maker, *loan.plain(args, wanted), **loan.plain(kwargs, wanted))
        if not (name in sharing.MAY_SHARE and loan.shares(result)):
            return loan.settle(result)
    try:
        if name in _JOINING and args and heap.growing(args[0]) is not None:
            return _join_growing_list(name, args[0], args[1:], kwargs)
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
    """Whether a call on known arguments must still be traced: it writes, must not copy, or makes a large array."""
    after_operands = args[_operand_count(function, name, args) :]
    has_out = kwargs.get("out") is not None or any(isinstance(each, TracedArray) for each in after_operands)
    if has_out or name in writes.WRITERS or kwargs.get("copy") is False:
        return True
    return bool(args) and (name in _BY_SHAPE or name in _SQUARE) and _is_too_large_to_keep(name, args)


def _is_too_large_to_keep(name: str, args: Sequence[Any]) -> bool:
    """Whether the array that a function makes from sizes is better made by the program than kept as a constant."""
    sizes = _sizes_asked_for(name, args)
    is_filled = name not in _SQUARE and name not in ("arange", "indices")
    limit = _MAX_FILLED if is_filled else MAX_KNOWN
    are_ints = all(issubclass(type_of(size), int | np.integer) for size in sizes)
    return are_ints and math.prod(map(int, sizes)) > limit


def _sizes_asked_for(name: str, args: Sequence[Any]) -> Sequence[Any]:
    """Roughly the sizes of the array that a function makes. For `arange` that is its stop."""
    first = args[0]
    if name == "arange":
        return [first if len(args) == 1 else args[1]]
    if name in _SQUARE:
        return [first, first]
    if name.endswith("_like") and isinstance(first, TracedArray):
        return first.shape
    return cast(Sequence[Any], first) if isinstance(first, tuple | list) else [first]


def _operand_count(function: Any, name: str, args: Sequence[Any]) -> int:
    """How many arguments come before `out`."""
    if isinstance(function, np.ufunc):
        return function.nin
    parameters = boundary.numpy_parameters(name)
    return parameters.index("out") if "out" in parameters else len(args)


def _join_growing_list(name: str, items: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """`np.stack`, `np.concatenate` and their like, of a list that is kept in columns.

    A concatenation along the first axis and a stack are read straight from the columns, at any run-time length. Any
    other join needs the list's length while tracing.
    """
    rows = lists.as_rows(items)
    axis = args[0] if args else kwargs.get("axis", 0)
    rank = len(rows.item.tensor_forms[0].sizes) if rows.item.tensor_forms else 0
    is_concatenate = name in ("concatenate", "concat")
    is_along_first_axis = (name == "vstack" and rank > 1) or (name == "hstack" and rank == 1)
    is_end_to_end = axis == 0 if is_concatenate else is_along_first_axis
    has_other_options = len(args) > 1 or not set(kwargs) <= {"axis"}
    if is_end_to_end and not has_other_options:
        return thawed(lists.concatenated(rows))
    adds_an_axis = name == "stack" or (not is_concatenate and rank <= 1)
    if has_other_options or not adds_an_axis:
        return call(getattr(np, name), lists.static_items(items), *args, **kwargs)
    with library_code():
        arguments.require(sequences.as_int(rows.length) > 0, "need at least one array to join")
    stacked = thawed(lists.stack(rows))
    if name == "stack":
        return functions.moveaxis(stacked, 0, axis)
    matrix = stacked if rank else stacked[:, None]
    return {"vstack": matrix, "hstack": stacked, "column_stack": matrix.T}[name]


def _array_of_list(function: Callable[..., Any]) -> Handler:
    """The handler of `np.array` or `np.asarray`, which takes only the calls on a list that is kept in columns."""

    def convert(items: Any, dtype: Any = None, **options: Any) -> Any:
        if heap.growing(items) is None:
            return NotImplemented
        array = lists.as_array(items, dtype)
        return call(function, array, **options) if options else array

    def handle(*args: Any, **kwargs: Any) -> Any:
        return convert(*args, **kwargs) if len(args) in (1, 2) else NotImplemented

    return handle


HANDLERS[id(np.array)] = _array_of_list(np.array)
HANDLERS[id(np.asarray)] = _array_of_list(np.asarray)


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


@HANDLERS.handles(prange)
def _prange(*bounds: Any) -> Any:
    """`mlc.prange`: a range that the session remembers, so that a loop over it is marked as independent."""
    made = call(range, *bounds)
    session().pranges.append(made)
    return made


@HANDLERS.handles(np.isscalar)
def _is_scalar(value: Any) -> bool:
    return issubclass(operations.kind_of(value), np.generic | int | float | complex | str | bytes)


@HANDLERS.handles(np.iterable)
def _is_iterable(value: Any) -> bool:
    return value.ndim > 0 if isinstance(value, Traced) else hasattr(operations.kind_of(value), "__iter__")


@HANDLERS.handles(np.vectorize)
def _vectorize(pyfunc: Any = None, otypes: Any = None, doc: Any = None, excluded: Any = None, **options: Any) -> Any:
    """`np.vectorize`. Its `doc` and `cache` are ignored, as they make no difference to a call."""
    if pyfunc is None:
        return NotImplemented
    return heap.made(functools.partial(_vectorized, pyfunc, otypes, excluded or (), options.get("signature")))


@HANDLERS.handles(np.vectorize.__call__)
def _call_vectorized(vectorized: Any, /, *args: Any, **kwargs: Any) -> Any:
    settings = [heap.filled(attributes.get(vectorized, name)) for name in ("pyfunc", "otypes", "excluded", "signature")]
    return _vectorized(*settings, *args, **kwargs)


def _vectorized(pyfunc: Any, otypes: Any, excluded: Any, signature: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call of what `np.vectorize` has made."""
    if signature is not None:
        raise UnsupportedError("np.vectorize with a signature is not supported", hint="Use mlc.vmap, or a loop.")
    given: dict[int | str, Any] = dict(enumerate(args)) | kwargs
    left_alone = exports.Loan().plain(excluded, "the excluded arguments")
    mapped = [key for key in given if key not in left_alone]
    function = call(prelude.with_some_arguments, pyfunc, given, mapped, len(args))
    if not mapped:
        return call(function)
    return operations.with_arrays(definition("vectorize.__call__"), function, otypes, *(given[key] for key in mapped))


HANDLERS.add(_vectorized, _vectorized)


@HANDLERS.handles(np.ndindex)
def _ndindex(*shape: Any) -> Any:
    is_one_tuple = len(shape) == 1 and issubclass(type_of(shape[0]), tuple)
    sizes = shape[0] if is_one_tuple else shape
    return Lazy(np.ndindex, sequences.indices([arguments.count(as_index(size), "a size") for size in sizes]))


@HANDLERS.handles(np.ndenumerate)
def _ndenumerate(array: Any) -> Any:
    x = call(np.asarray, array)
    indices = sequences.indices(x.sizes)

    def item(position: Expr) -> tuple[Any, Any]:
        index = indices.item(position)
        return index, x[index]

    return Lazy(np.ndenumerate, Indexed(indices.stop, item))


@HANDLERS.handles(np.fromiter)
def _from_iterable(items: Any, dtype: Any, count: Any = -1) -> Any:
    array = call(np.array, call(list, items), dtype)
    return array if count == -1 else array[:count].reshape(count)


@HANDLERS.handles(np.errstate)
def _error_state(**settings: Any) -> Any:
    """`np.errstate`, which is refused if it asks for more than to ignore or to warn."""
    if not set(settings.values()) <= {"ignore", "warn", None}:
        raise UnsupportedError("compiled code cannot raise on a floating-point error", hint="Test with np.isfinite.")
    return NotImplemented


@HANDLERS.handles(constant)
def _constant(value: Any) -> Any:
    """`mlc.constant`: the value as it was when the function was first traced."""
    state = session()
    if exports.is_known(value):
        return value
    elements = value.read() if isinstance(value, TracedArray) else value
    provenance = provenance_of(elements) if isinstance(elements, Tracer) else None
    if provenance is None or not _is_from_captured_state(provenance):
        raise ArgumentError("mlc.constant takes a captured array, not one that depends on the function's arguments")
    inputs = {k: state.inputs[k] for k in provenance.inputs}
    if provenance.sizes:
        exports.Loan().plain(value.shape, "the shape of a constant")
    first = state.history.constants
    for each in inputs.values():
        if each.source not in first:
            first[each.source] = constants.frozen(np.asarray(each.example))
    result = provenance.evaluate({k: first[each.source] for k, each in inputs.items()})
    return TracedArray.of(result) if isinstance(value, TracedArray) else operations.kind_of(value)(result)


def _is_from_captured_state(provenance: Provenance) -> bool:
    """Whether a value depends on no loop's variables and on the elements of no argument."""
    state = session()
    if provenance.bodies:
        return False
    if state.plan.is_module:  # whose inputs are all arguments
        return not provenance.inputs
    return not any(state.inputs[k].source.is_passed for k in provenance.inputs)
