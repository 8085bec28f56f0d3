"""Reading a value from outside the function: an argument, a global, a cell, an attribute or an item.

An array or a number that changes becomes an input of the program. Anything else is compiled in, behind a guard.
"""

from __future__ import annotations

import copy
import enum
import functools
import types
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from mlc.base import dtypes
from mlc.base.algebra import INT_MAX, INT_MIN
from mlc.base.constants import is_frozen
from mlc.base.dtypes import Array
from mlc.base.errors import ArgumentError, Error, RangeError
from mlc.base.spec import Size, Spec
from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.arrays.layouts import Layout
from mlc.frontend.python import errors, generators, heap, lists
from mlc.frontend.python.guards import Guard, Input, Source, Step, Test
from mlc.frontend.python.heap import Record
from mlc.frontend.python.origins import is_users_function
from mlc.frontend.python.session import Retrace, session
from mlc.frontend.python.values import ATOMS, UNBOUND, BoundInlined, Inlined, Intrinsic, Method, Same, type_of
from mlc.frontend.tracing import promotion, trees
from mlc.frontend.tracing.promotion import PYTHON_DTYPES
from mlc.frontend.tracing.trace import current, library_code
from mlc.frontend.tracing.tracer import Traced, Tracer
from mlc.frontend.tracing.variables import from_the_start
from mlc.modules.compiled import Compiled
from mlc.modules.module import Module

LONG = 16  # numbers; a longer list of them is one input, an array

_BY_IDENTITY: tuple[type[Any], ...] = (
    types.ModuleType,
    type,
    enum.Enum,
    np.ufunc,
    type_of(np.sum),
    Inlined,
    Intrinsic,
    Module,
    Compiled,
    types.MethodDescriptorType,
)


def guard(source: Source, test: Test, expected: Any = None) -> None:
    """Let the compilation serve only the calls in which a test holds of the value at a source."""
    session().guards.append(Guard(source, test, expected))


def capture(source: Source, value: Any, spec: Any = None) -> Any:
    """What the interpreter has for a value from outside. `spec` is the type that the user has declared for it."""
    state = session()
    if source not in state.captured:
        with _at_the_start():
            state.examples[source] = value
            state.captured[source] = _captured(source, value, spec)
    return state.captured[source]


@contextmanager
def _at_the_start() -> Generator[None]:
    """Trace as if at the function's start, so that what is captured inside a loop or a branch outlives it."""
    state = session()
    trace = current()
    pure_iterations = state.pure_iterations
    state.pure_iterations = None
    try:
        with from_the_start(), trace.inside(trace.root):
            yield
    finally:
        state.pure_iterations = pure_iterations


def describe(source: Source) -> str:
    """The value as the user would spell it."""
    root, *steps = source.path
    text: Any = _argument_name(root) if root.step == Step.ARGUMENT else ""
    for each in steps:
        key = each.key.value
        if key == "cell_contents":
            return "a variable of an enclosing function"
        if each.step == Step.CALL:
            break
        if not text:
            text = key
        elif each.step == Step.ATTRIBUTE:
            text = f"{text}.{key}"
        else:
            text = trees.subscripted(text, (key,))
    return f"argument {text}" if root.step == Step.ARGUMENT else str(text)


def _argument_name(argument: Source) -> str:
    position: int = argument.key.value
    return session().argument_names[position]


def _captured(source: Source, value: Any, spec: Any) -> Any:
    """Capture a value for the first time: make it an input, or guard what the trace assumes of it."""
    kind = type_of(value)
    if value is UNBOUND:
        guard(source, Test.IS_ABSENT)
        return value
    if isinstance(value, Traced):
        return value
    try:
        if isinstance(value, Spec) and source.is_passed:
            return _declared(source, value, value)
        if isinstance(spec, Spec):
            return _declared(source, value, spec)
        if _is_number(value):
            return _number(source, value)
        if (array := session().on_device(value)) is not None or kind in (np.ndarray, np.memmap):
            return _array(source, value if array is None else array)
        if generators.is_compiled(value):
            return generators.captured(source, value)
        promotion.require_plain(value)
    except Error as error:
        error.message = f"{describe(source)}: {error.message}"
        raise
    is_librarys_function = kind is types.FunctionType and not is_users_function(value)
    if is_librarys_function or issubclass(kind, _BY_IDENTITY):
        guard(source, Test.IS, value)
    elif issubclass(kind, ATOMS):
        guard(source, Test.EQUALS, value)
    elif issubclass(kind, frozenset):
        guard(source, Test.SATISFIES, Same(value).matches)
    else:
        return _composite(source, value, spec)
    return value


def _is_number(value: Any) -> bool:
    """Whether it is a Python number, or a NumPy scalar of a dtype that mlc has."""
    kind = type_of(value)
    return kind in PYTHON_DTYPES or (issubclass(kind, np.generic) and dtypes.is_supported(value.dtype))


def _is_static(source: Source) -> bool:
    """Whether the value lies in an argument that the user has declared static."""
    root = source.path[0]
    return root.step == Step.ARGUMENT and root.key.value in session().static_arguments


def _is_input_of_module(source: Source) -> bool:
    return source.path[0].step == Step.ARGUMENT and not _is_static(source)


def _add_input(source: Source, kind: type[Any], spec: Spec, example: Any, *, is_declared: bool = False) -> Tracer:
    """Give the program one more input, which each call finds at the source."""
    state = session()
    assert state.builder is not None
    root, *steps = source.path
    if state.plan.is_module:
        name = ".".join([_argument_name(root), *(str(each.key.value) for each in steps)])
    else:
        name = state.input_name(describe(source).removeprefix("argument "))
    with library_code():
        x = state.builder.input(name, spec.shape, spec.dtype)
    state.inputs.append(Input(describe(source), source, kind, spec, example, is_declared=is_declared))
    return x


def _has_signed_zero(number: Any) -> bool:
    """Whether a guard by `==` would confuse 0.0 and -0.0 in it. Guards compare Python's own floats by their bits."""
    if np.iscomplexobj(number):
        return number.real == 0 or number.imag == 0
    return issubclass(type_of(number), np.floating) and number == 0


def _number(source: Source, value: Any) -> Any:
    """A number is an input if it is passed or keeps changing. Otherwise it is compiled in."""
    state = session()
    kind = type_of(value)
    if state.plan.is_module:
        is_input = _is_input_of_module(source)
    elif _is_static(source) or source in state.plan.fixed:
        is_input = False
    else:
        is_input = source.is_passed or state.history.keeps_changing(source, Same(value))
    if is_input and kind is int and not INT_MIN <= value <= INT_MAX:
        if source.is_passed:
            raise RangeError(f"Python integer {value} is out of bounds for int64")
        is_input = False
    if not is_input:
        guard(source, *((Test.SATISFIES, Same(value).matches) if _has_signed_zero(value) else (Test.EQUALS, value)))
        return value
    dtype = PYTHON_DTYPES.get(kind) or value.dtype
    return _add_input(source, kind, Spec((), dtype), value).with_weak(kind in PYTHON_DTYPES)


def _declared(source: Source, value: Any, spec: Spec) -> Any:
    """The input for a value whose type the user has declared."""
    state = session()
    if isinstance(value, Spec) and not state.plan.is_module:
        raise ArgumentError("a Spec has no elements to compute with", hint="Pass specs to the function's trace.")
    if not isinstance(value, Spec) and state.on_device(value) is None:
        promotion.require_plain(value)
    shape = list(spec.shape)
    for axis in [axis for fixed, axis in state.plan.fixed_sizes if fixed == source]:
        size = _shape_of(state.on_device(value) or value)[axis]
        shape[axis] = size
        guard(source, Test.SATISFIES, _has_size(axis, size))
    x = _add_input(source, np.ndarray, Spec(shape, spec.dtype), value, is_declared=True)
    return _as_array(source, x, value) if x.ndim or isinstance(value, np.ndarray) else x


def _shape_of(value: Any) -> tuple[int, ...]:
    return np.shape(value)


def _has_size(axis: int, size: int) -> Callable[[Any], bool]:
    return lambda other: _shape_of(other)[axis : axis + 1] == (size,)


def _array(source: Source, value: Any) -> Any:
    """An array is an input, unless it cannot change, is another input again, or Python needs its elements."""
    state = session()
    is_on_host = issubclass(type_of(value), np.ndarray)
    is_only_for_python = is_on_host and not source.is_passed and not dtypes.is_supported(value.dtype)
    if is_only_for_python:
        guard(source, Test.SATISFIES, _has_contents(value))
        return value.copy()
    is_captured_by_module = state.plan.is_module and not _is_input_of_module(source)
    if is_captured_by_module or (is_on_host and is_constant(value, source)):
        guard(source, Test.IS, value)
        return _constant(source, value)
    if (first := state.plan.aliases.get(source)) is not None and first in state.captured:
        guard(source, Test.IS_ALIAS_OF, first)
        same = state.captured[first]
        return TracedArray(same.cell, same.path, same.dtype, same.layout, same.writeable)
    x = _add_input(source, np.ndarray, Spec(_sizes(source, value.shape), value.dtype), value)
    if source in state.plan.fixed and is_on_host:
        guard(source, Test.SATISFIES, _has_contents(value))
        return _constant(source, value)
    return _as_array(source, x, value)


def is_constant(array: Any, source: Source) -> bool:
    """Whether a captured array comes from `mlc.constant`, so that it can never change."""
    return not source.is_passed and is_frozen(array)


def _constant(source: Source, value: Any) -> TracedArray:
    """An array whose elements are compiled in, and which the function therefore cannot write."""
    array = TracedArray.of(np.asarray(value) if is_frozen(value) else np.array(value, order="K"))
    array.writeable = value.flags.writeable
    array.cell.owner = describe(source)
    return array


def _has_contents(array: Array) -> Callable[[Any], bool]:
    """A test for arrays that are, bit for bit, what this one is now."""
    kind = type_of(array)
    form = array.shape, array.dtype
    data = array.tobytes()
    return lambda other: type(other) is kind and (other.shape, other.dtype) == form and other.tobytes() == data


def _sizes(source: Source, shape: tuple[int, ...]) -> list[Size]:
    """A size that keeps changing is dynamic. Those that are equal in this call are taken to be so in others."""
    state = session()
    plan = state.plan
    sizes = list[Size](shape)
    for axis, size in enumerate(shape):
        is_dynamic = not plan.is_module and state.history.keeps_changing((source, len(shape), axis), size)
        must_be_static = plan.has_static_sizes or source in plan.fixed or (source, axis) in plan.fixed_sizes
        if is_dynamic and not must_be_static:
            sizes[axis] = state.size_names.setdefault(size, f"size{len(state.size_names)}")
    return sizes


def is_writable(array: Any) -> bool:
    return array.flags.writeable if isinstance(array, np.ndarray) else not getattr(array, "is_read_only", False)


def _as_array(source: Source, x: Tracer, value: Any) -> TracedArray:
    """The array that the function sees for the input that was added last."""
    state = session()
    array = TracedArray.holding(x, _layout(x, value))
    array.cell.is_input = not state.plan.is_module
    array.cell.set_byte_order(x.dtype.newbyteorder() if is_swapped(value) else x.dtype)
    if source in state.plan.read_only:
        guard(source, Test.SATISFIES, functools.partial(_is_read_only, state.on_device))
        array.writeable = False
    state.inputs[-1] = state.inputs[-1]._replace(array=array)
    return array


def _is_read_only(on_device: Callable[[Any], Any], array: Any) -> bool:
    return not is_writable(on_device(array) or array)


def is_swapped(value: Any) -> bool:
    """Whether it is an array that is not in the machine's byte order."""
    return isinstance(value, np.ndarray) and not cast(Any, value).dtype.isnative


def layout_of(value: Any) -> str | tuple[int, ...]:
    """The order of a contiguous array, which is "C" or "F", or else its strides in elements."""
    if not isinstance(value, np.ndarray):
        return getattr(value, "strides", None) or "C"
    if value.flags.c_contiguous or value.flags.f_contiguous:
        return "C" if value.flags.c_contiguous else "F"
    return tuple(stride // value.itemsize for stride in value.strides)


def _layout(x: Tracer, value: Any) -> Layout | None:
    layout = layout_of(value)
    if isinstance(layout, str):
        return Layout.dense(x.sizes) if layout == "C" else Layout.column_major(x.sizes)
    return Layout.strided(value.shape, layout) if all(size.value is not None for size in x.sizes) else None


def _composite(source: Source, value: Any, spec: Any) -> Any:
    """Capture a value that is made of others. An immutable one is made again from its captured parts."""
    kind = type_of(value)
    guard(source, Test.HAS_TYPE, kind)

    def member(name: str) -> Any:
        return capture(source.attribute(name), getattr(value, name))

    if issubclass(kind, tuple):
        items = _items(source, value, spec)
        return getattr(type_of(value), "_make", tuple)(items)
    if issubclass(kind, types.MethodType | BoundInlined):
        return types.MethodType(member("__func__"), member("__self__"))
    if issubclass(kind, types.BuiltinFunctionType):
        if value.__self__ is None or isinstance(value.__self__, types.ModuleType | type):
            guard(source, Test.EQUALS, value)
            return value
        return Method(member("__self__"), member("__name__"))
    if kind is functools.partial:
        return functools.partial(member("func"), *member("args"), **heap.filled(member("keywords")))
    if kind is slice:
        return slice(member("start"), member("stop"), member("step"))
    return _mutable(source, value, spec)


def _items(source: Source, items: Any, spec: Any) -> list[Any]:
    guard(source, Test.HAS_LENGTH, len(items))
    specs = [None] * len(items) if spec is None else spec
    return [heap.filled(capture(source.then(Step.ITEM, k), item, specs[k])) for k, item in enumerate(items)]


def _mutable(source: Source, value: Any, spec: Any) -> Any:
    """Capture a list, a dict or an object. One that is reached in two ways is captured once, and must stay one."""
    state = session()
    is_own_input = state.plan.is_module and _is_input_of_module(source)
    if (first := state.originals.get(id(value))) is not None and not is_own_input:
        guard(source, Test.IS_SAME_AS, first[0])
        return state.captured.get(first[0], value)
    state.originals[id(value)] = source, value
    if isinstance(value, list):
        return _list(source, cast(list[Any], value), spec)
    if isinstance(value, dict):
        return _dict(source, cast(dict[Any, Any], value), spec)
    record = state.records[id(value)] = Record(value, source)
    record.fetch = lambda name: capture(source.attribute(name), _attribute(value, name))
    if isinstance(value, types.FunctionType):
        guard(source.attribute("__code__"), Test.IS, value.__code__)
        if source.step != Step.OBJECT:  # a function's own globals never change
            guard(source.attribute("__globals__"), Test.IS, value.__globals__)
    return value


def _attribute(value: Any, name: str) -> Any:
    """An attribute of a captured object, or UNBOUND."""
    try:
        return errors.natively(getattr, value, name, UNBOUND)
    except ValueError:
        if isinstance(value, types.CellType):  # that is empty
            return UNBOUND
        raise


def namespace(names: dict[str, Any]) -> Record:
    """The record of a module's globals."""
    state = session()
    if id(names) not in state.originals:
        source = Source.of(names)
        state.originals[id(names)] = source, names
        with from_the_start():
            state.captured[source] = _dict(source, names, None)
    source, _ = state.originals[id(names)]
    return heap.record_of(state.captured[source])


def _dict(source: Source, original: dict[Any, Any], spec: Any) -> dict[Any, Any]:
    """The shadow of a captured dict. It starts empty, and each item is captured when it is first read."""
    shadow: dict[Any, Any] = {} if type(original) is dict else copy.copy(original)
    shadow.clear()
    record = session().records[id(shadow)] = Record(shadow, source)

    def fetch(key: Any) -> Any:
        value = dict[Any, Any].get(original, key, UNBOUND)  # not a subclass's own `get`
        return capture(source.then(Step.KEY, key), value, None if spec is None else spec.get(key))

    def fill() -> None:
        _guard_keys(source, original)
        values = {key: heap.filled(record.entry(key).load()) for key in original} | shadow
        shadow.clear()
        shadow.update({key: value for key, value in values.items() if value is not UNBOUND})

    record.fetch = fetch
    record.fill = fill
    return shadow if type(original) is dict else heap.filled(shadow)


def _guard_keys(source: Source, table: dict[Any, Any]) -> None:
    """Guard that a dict has these keys, in this order."""
    keys = source.then(Step.KEYS)
    guard(keys, Test.HAS_LENGTH, len(table))
    for position, key in enumerate(table):
        if isinstance(key, ATOMS):
            guard(keys.then(Step.ITEM, position), Test.EQUALS, key)
        else:
            guard(keys.then(Step.ITEM, position), Test.SATISFIES, Same(key).matches)


def _list(source: Source, original: list[Any], spec: Any) -> list[Any]:
    """The shadow of a captured list. It starts empty, and all items are captured when any is first read."""
    state = session()
    shadow = list[Any]()
    record = state.records[id(shadow)] = Record(shadow, source)

    def fill() -> None:
        if record.is_appended_to:
            state.plan.read_lists.add(source)
            raise Retrace
        with _at_the_start():
            kind = None if spec is not None else _kind_of_numbers(source, original)
            shadow[:] = _items(source, original, spec) if kind is None else _numbers(source, original, kind)
        record.initial = tuple(shadow)

    record.fill = fill
    return heap.filled(shadow) if source in state.plan.read_lists else shadow


def _kind_of_numbers(source: Source, items: list[Any]) -> type[Any] | None:
    """The one type of the items, if the list is to be an input as a whole."""
    state = session()
    if state.plan.is_module or source in state.plan.fixed or _is_static(source):
        return None
    kinds = set(map(type_of, items))
    if len(kinds) != 1:
        return None
    has_changing_length = state.history.keeps_changing((source, list), len(items))
    is_worth_an_array = has_changing_length or len(items) > LONG
    return kinds.pop() if is_worth_an_array and _is_number(items[0]) else None


def _numbers(source: Source, items: list[Any], kind: type[Any]) -> list[Any]:
    """The contents of a shadow for a list of numbers of one type, which the program takes as an array."""

    def has_only_that_type(other: list[Any]) -> bool:
        return set(map(type_of, other)) <= {kind}

    guard(source, Test.SATISFIES, has_only_that_type)
    dtype = PYTHON_DTYPES.get(kind) or np.dtype(kind)
    x = _add_input(source, list, Spec(_sizes(source, (len(items),)), dtype), items)
    return [lists.rows_of(x, is_weak=kind in PYTHON_DTYPES)]
