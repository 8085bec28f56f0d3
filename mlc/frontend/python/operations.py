"""Python's operators, subscripts and tests, on any value that the interpreter has."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from mlc.base.dtypes import BOOL, is_inexact
from mlc.frontend import functions
from mlc.frontend.arrays import indexing, scalars
from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.arrays.dispatch import definition
from mlc.frontend.arrays.methods import Flags, Flat, python_type, sole_element
from mlc.frontend.python import (
    attributes,
    branching,
    captures,
    errors,
    exports,
    heap,
    libraries,
    lists,
    mixed,
    prelude,
    sequences,
)
from mlc.frontend.python.guards import Test
from mlc.frontend.python.session import call, session
from mlc.frontend.python.values import ATOMS, UNBOUND, Choice, Deferred, Method, Range, Transient, type_of
from mlc.frontend.tracing import ops, promotion, trees
from mlc.frontend.tracing.trace import library_code
from mlc.frontend.tracing.tracer import Traced, Tracer

_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_INDEX_TRICKS = {id(getattr(np, name)): name for name in ("r_", "c_", "mgrid", "ogrid")}


def kind_of(value: Any) -> type[Any]:
    """`type(value)`, as it is when the function runs in Python."""
    match value:
        case Traced():
            return python_type(value)
        case Deferred():
            return value.result_type
        case Range():
            return range
        case Flat():
            return np.flatiter
        case Transient():
            return value.python_type
        case Method():
            return type(len)
        case _:
            return type_of(value)


def truth(value: Any) -> bool | Tracer:
    """`bool(value)`"""
    value = branching.resolved(value)
    if isinstance(value, Tracer) and value.weak and value.dtype == BOOL and value.expr is None:
        return value
    return branching.by_cases(_truth, value)


def _truth(value: Any) -> Any:
    if isinstance(value, Traced) and not exports.is_known(value):
        problem = "the truth value of an array with {0} elements is ambiguous. Use a.any() or a.all()"
        element = sole_element(value, problem)
        if element.dtype == BOOL:
            return element.with_weak(True)
        flag = element != 0
        return flag.with_weak(True) if isinstance(flag, Tracer) else flag
    kind = type_of(value)
    if isinstance(value, list | Range | Flat):
        return length(value) > 0
    method = attributes.special_method(value, "__bool__") or attributes.special_method(value, "__len__")
    if method is not None:
        return truth(call(method))
    is_always_true = not hasattr(kind, "__len__") and not hasattr(kind, "__bool__")
    if is_always_true or isinstance(value, dict | tuple | Transient | Method):
        return bool(heap.filled(value))
    return libraries.call_pure(bool, (value,), {})


def negated(flag: bool | Tracer) -> bool | Tracer:
    """`not flag`"""
    if not isinstance(flag, Tracer):
        return not flag
    with library_code():
        return ops.apply("not", flag).with_weak(True)


def length(value: Any) -> Any:
    """`len(value)`"""
    if isinstance(value, Traced | Range | Flat) or type(value) is list:
        sequence = sequences.indexed(value)
        assert sequence is not None
        return sequences.as_int(sequence.length())
    if (method := attributes.special_method(value, "__len__")) is not None:
        return call(method)
    return len(heap.filled(value)) if isinstance(value, dict | tuple) else libraries.call_pure(len, (value,), {})


def unary(name: str, value: Any) -> Any:
    """Apply the unary operator whose special method has this name, such as "neg" for `__neg__`."""

    def apply(x: Any) -> Any:
        if (method := attributes.special_method(x, f"__{name}__")) is not None:
            return call(method)
        function = getattr(operator, name)
        if isinstance(x, Traced) and not exports.is_known(x):
            return mixed.after_operator(function(x), x)
        return libraries.call_pure(function, (x,), {})

    return branching.by_cases(apply, value)


def binary(name: str, a: Any, b: Any, *, in_place: bool = False) -> Any:
    """Apply the binary operator whose special method has this name, such as "add" for `__add__`."""
    if type(a) in promotion.PYTHON_DTYPES and type(b) in promotion.PYTHON_DTYPES:
        return errors.natively(getattr(operator, f"__{name}__"), a, b)
    return branching.by_cases(functools.partial(_binary, name, in_place=in_place), a, b)


def _binary(name: str, a: Any, b: Any, in_place: bool) -> Any:
    """`binary` for operands that are not choices. Python computes it if they are known, and otherwise it is traced."""
    function = getattr(operator, f"__i{name}__" if in_place else f"__{name}__")
    if not (isinstance(a, Traced) and isinstance(b, Traced)):
        if (result := _by_special_method(name, a, b, in_place)) is not NotImplemented:
            return result
        if (result := _on_containers(name, a, b, in_place)) is not NotImplemented:
            return result
    if in_place and isinstance(a, TracedArray):
        if a.is_cheap_to_copy and exports.is_known(b):
            libraries.call_in_place(function, a, b)
            return a
    elif exports.is_known((a, b)) or not (_is_numeric(a) or _is_numeric(b)):
        may_change = in_place and not isinstance(a, (*ATOMS, tuple))
        call_plainly = libraries.call_library if may_change else libraries.call_pure
        return call_plainly(function, cast(tuple[Any, Any], (a, b)), {})
    if name == "pow" and _may_be_int_or_float(a, b):
        return _power_of_ints(a, b)
    mixed.before_operator(name, a, b)
    return mixed.after_operator(with_arrays(function, a, b), a, b)


def _is_numeric(value: Any) -> bool:
    return isinstance(value, Traced | np.generic)


def _may_be_int_or_float(base: Any, exponent: Any) -> bool:
    """Whether a power is of two Python ints, and its exponent may or may not be negative, which gives a float."""
    are_ints = all(scalars.is_python_scalar(x) and not is_inexact(promotion.dtype_of(x)) for x in (base, exponent))
    if not are_ints:
        return False
    low, high = scalars.bounds_of(exponent)
    return low < 0 <= high


def _power_of_ints(base: Any, exponent: Any) -> Any:
    """A branch between the int that a natural exponent gives, and the float that a negative one does."""

    def as_int() -> Any:
        return base ** exponent.with_weak(True, (0, exponent.bounds[1]))

    def as_float() -> Tracer:
        with library_code():
            return scalars.float_power(base, exponent)

    return branching.branch(exponent >= 0, as_int, as_float)


def with_arrays(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Call a function of mlc's own, with an array for each run-time list and range."""

    def as_array(value: Any) -> Any:
        if heap.growing(heap.filled(value)) is not None:
            return lists.as_array(value)
        if isinstance(value, Range):
            return functions.arange(value.start, value.stop, value.step)
        if isinstance(value, Flat):
            return value.copy()
        if isinstance(value, Deferred):
            return exports.Loan().plain(value, "an argument of an array function")
        return trees.mapped_once(as_array, value) if isinstance(value, tuple | list | dict) else value

    def run(given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if session().mixed and function not in (operator.getitem, _store):
            mixed.before_promotion([*given, *named.values()])
        return function(*given, **named)

    return branching.by_all_cases(run, as_array(args), as_array(options))


def _by_special_method(name: str, a: Any, b: Any, in_place: bool) -> Any:
    """The result of an operator that either operand's class defines in Python, or else NotImplemented."""
    reflected = _REFLECTED.get(name, f"r{name}")
    attempts = [(a, name, b), (b, reflected, a)]
    if _goes_first(type_of(b), type_of(a), f"__{reflected}__", is_comparison=name in _REFLECTED):
        attempts.reverse()
    if in_place:
        attempts.insert(0, (a, f"i{name}", b))
    for owner, method_name, other in attempts:
        method = attributes.special_method(owner, f"__{method_name}__")
        if method is not None and (result := call(method, other)) is not NotImplemented:
            return result
    if name == "ne" and (result := _by_special_method("eq", a, b, False)) is not NotImplemented:
        return negated(truth(result))
    return NotImplemented


def _goes_first(right: type[Any], left: type[Any], reflected: str, *, is_comparison: bool) -> bool:
    """Whether Python asks the right operand first.

    Its type must be a subclass, which for arithmetic overrides the method.
    """
    if right is left or not issubclass(right, left):
        return False
    return is_comparison or getattr(right, reflected, None) is not getattr(left, reflected, None)


def _on_containers(name: str, a: Any, b: Any, in_place: bool) -> Any:
    """The result of an operator on lists, tuples, dicts or texts, or of `==` by identity. Else NotImplemented."""
    kinds = kind_of(a), kind_of(b)
    is_sequence = [issubclass(kind, tuple | list) for kind in kinds]
    if name == "add" and in_place and kinds[0] is list:
        call(Method(a, "extend"), b)
        return a
    if name == "add" and kinds == (list, list):
        if heap.growing(a) is None and heap.growing(b) is None:
            return heap.made(lists.static_items(a) + lists.static_items(b))
        return call(prelude.concatenate, a, b)
    if name == "add" and all(issubclass(kind, tuple) for kind in kinds):
        return (*a, *b)
    if name == "mul" and any(is_sequence) and any(issubclass(kind, int | np.integer) for kind in kinds):
        return _repeated(a, b, in_place=in_place) if is_sequence[0] else _repeated(b, a, in_place=False)
    if name == "or" and all(issubclass(kind, dict) for kind in kinds):
        merged = a if in_place else heap.made(a.copy())
        call(Method(merged, "update"), b)
        return merged
    if name in _REFLECTED and all(is_sequence) and not exports.is_known((a, b)):
        if issubclass(kinds[0], tuple) == issubclass(kinds[1], tuple):
            return call(prelude.compare, a, b, getattr(operator, name))
        return libraries.call_pure(getattr(operator, name), ([], ()), {})
    makes_text = kinds[0] is str and (name == "mod" or (name == "add" and kinds[1] is str))
    if makes_text and not exports.is_known((a, b)):
        return Deferred(str, getattr(operator, name), (a, b))
    if name in ("eq", "ne") and not any(map(_is_numeric, (a, b))) and not all(map(_compares_by_value, (a, b))):
        same = identical(a, b)
        return same if name == "eq" else negated(same)
    return NotImplemented


def _compares_by_value(value: Any) -> bool:
    return kind_of(value).__eq__ is not object.__eq__ or isinstance(value, type | np.dtype)


def _repeated(items: Any, times: Any, *, in_place: bool) -> Any:
    """`items * times`, for a list or a tuple."""
    is_list = type_of(items) is list
    if is_list and (isinstance(times, Tracer) or heap.growing(items) is not None or _is_long_row(items, times)):
        result = lists.repeated(items, times)
    else:
        result = exports.adopted(items * exports.as_key(times))
    if in_place and is_list:
        heap.record_of(items).replace(heap.record_of(result).contents())
        return items
    return result


def _is_long_row(items: list[Any], times: Any) -> bool:
    """Whether `items * times` is a long list of numbers, which is best kept in columns from the start."""
    are_numbers = all(issubclass(kind_of(item), int | float | complex | np.number) for item in items)
    return are_numbers and len(items) == 1 and not isinstance(times, Traced) and times > sequences.LONG


def identical(a: Any, b: Any) -> bool | Tracer:
    """`a is b`"""
    a = branching.resolved(a)
    b = branching.resolved(b)
    if isinstance(a, Choice) and not isinstance(b, Choice | Traced | bool):
        return branching.satisfies(a, lambda option: identical(option, b) is True)
    return branching.by_cases(_identical, a, b)


def _identical(a: Any, b: Any) -> Any:
    """`a is b` for values that are not choices. Where captured objects decide the answer, a guard keeps it true."""
    if isinstance(a, TracedArray) and isinstance(b, TracedArray):
        a.cell.require_distinct(b.cell)
        return _are_same_input(a, b) or a is b
    if a is not b and (isinstance(a, Tracer) or isinstance(b, Tracer)):
        if isinstance(a, bool) or isinstance(b, bool):
            mixed.are_independent((a, b))
        are_singletons = kind_of(a) is kind_of(b) and kind_of(a) in (bool, np.bool_, int)
        return truth(a == b) if are_singletons else False
    records = [session().records.get(id(value)) for value in (a, b)]
    if records[0] is not None and records[1] is not None:
        records[0].require_distinct(records[1])
    sources = [heap.source_of(value) for value in (a, b)]
    if a is not b and sources[0] is not None and sources[1] is not None:
        captures.guard(sources[0], Test.IS_NOT_SAME_AS, sources[1])
    return a is b


def _are_same_input(a: TracedArray, b: TracedArray) -> bool:
    """Whether two inputs are one array in this call. A guard keeps the answer true in the calls that are served."""
    sources = [source for x in (a, b) for source, value in session().captured.items() if value is x]
    if a is b or len(sources) != 2 or session().plan.is_module:
        return False
    are_same = session().examples[sources[0]] is session().examples[sources[1]]
    captures.guard(sources[0], Test.IS_SAME_AS if are_same else Test.IS_NOT_SAME_AS, sources[1])
    return are_same


def contains(container: Any, value: Any) -> bool | Tracer:
    """`value in container`"""
    return branching.by_cases(_contains, container, value)


def _contains(container: Any, value: Any) -> Any:
    if (method := attributes.special_method(container, "__contains__")) is not None:
        return truth(call(method, value))
    if issubclass(type_of(container), dict) and exports.is_known(value):
        return heap.record_of(container).get(exports.as_key(value)) is not UNBOUND
    if isinstance(container, Traced):
        return truth(call(np.any, binary("eq", container, value)))
    if isinstance(container, range | Range) and issubclass(kind_of(value), int | np.integer):
        return call(prelude.in_range, value, container.start, container.stop, container.step)
    if issubclass(type_of(container), set | frozenset | dict) and isinstance(value, Tracer):
        container = call(list, container)
    if _holds_identical(container, value):
        return True
    if issubclass(type_of(container), tuple | list | sequences.Once | Range):
        return call(prelude.contains, container, value)
    return libraries.call_library(operator.contains, (container, value), {})


def _holds_identical(container: Any, value: Any) -> bool:
    """Whether a list or a tuple holds this very object, which Python finds without comparing."""
    is_sequence = issubclass(type_of(container), tuple | list)
    return is_sequence and any(item is value for item in container if not isinstance(item, Tracer))


def get_item(container: Any, index: Any) -> Any:
    """`container[index]`. A captured list or dict that it gives may not have been read yet."""
    return branching.by_cases(_get_item, container, index)


def _get_item(container: Any, index: Any) -> Any:
    if isinstance(container, TracedArray) and not indexing.is_basic(index) and exports.is_known((container, index)):
        return libraries.call_pure(operator.getitem, (container, index), {})
    if isinstance(container, Flat):
        return with_arrays(container.__getitem__, index)
    if isinstance(container, Traced | Flags | indexing.At):
        return with_arrays(operator.getitem, container, index)
    if id(container) in _INDEX_TRICKS and not exports.is_known(index):
        return with_arrays(definition(f"{_INDEX_TRICKS[id(container)]}.__getitem__"), index)
    if container is np.s_:
        return index
    if id(container) in _INDEX_TRICKS:
        return libraries.call_pure(container.__getitem__, (index,), {})
    if (method := attributes.special_method(container, "__getitem__")) is not None:
        return call(method, index)
    if isinstance(container, dict):
        return _look_up(cast(dict[Any, Any], container), index)
    if isinstance(container, tuple | list):
        return branching.by_all_cases(functools.partial(lists.get, cast(Any, container)), index)
    is_item_of_range = isinstance(container, range | Range) and not isinstance(index, slice)
    if is_item_of_range and not exports.is_known((container, index)):
        numbers = Range(container.start, container.stop, container.step)
        return with_arrays(operator.getitem, numbers, index).item()
    return libraries.call_library(operator.getitem, cast(tuple[Any, Any], (container, index)), {})


def _look_up(table: dict[Any, Any], index: Any) -> Any:
    """`table[index]`, which adds the item that a defaultdict makes."""
    key = exports.as_key(index)
    errors.natively(hash, key)
    if (value := heap.record_of(table).get(key)) is not UNBOUND:
        return value
    if getattr(table, "default_factory", None) is None:
        return errors.natively(operator.getitem, table, key)  # This raises, or asks a subclass.
    value = call(cast(Any, table).default_factory)
    heap.record_of(table).set(key, value)
    return value


def set_item(container: Any, index: Any, value: Any) -> None:
    """`container[index] = value`, or `del container[index]` for UNBOUND."""
    branching.by_cases(functools.partial(_set_item, value=value), container, index)


def _set_item(container: Any, index: Any, value: Any) -> None:
    name = "delitem" if value is UNBOUND else "setitem"
    given = [index] if value is UNBOUND else [index, value]
    if isinstance(container, Flat) and value is not UNBOUND:
        with_arrays(container.__setitem__, index, value)
    elif isinstance(container, Traced) and value is not UNBOUND:
        with_arrays(_store, container, index, value)
    elif (method := attributes.special_method(container, f"__{name}__")) is not None:
        call(method, *given)
    elif isinstance(container, dict):
        key = exports.as_key(index)
        errors.natively(hash, key)
        if value is UNBOUND and heap.record_of(container).get(key) is UNBOUND:
            errors.throw(KeyError(key))
        heap.record_of(container).set(key, value)
    elif isinstance(container, list) and value is not UNBOUND:
        items = call(list, value) if isinstance(index, slice) else value
        branching.by_all_cases(functools.partial(lists.assign, cast(Any, container), value=items), index)
    elif isinstance(container, list) and not isinstance(index, slice):
        call(Method(container, "pop"), index)
    elif isinstance(container, list):
        lists.edit(cast(list[Any], container), lambda plain: operator.delitem(plain, cast(Any, index)))
    else:
        libraries.call_library(getattr(operator, name), (container, *given), {})


def _store(array: Any, index: Any, value: Any) -> None:
    """`array[index] = value`. NumPy makes the write if all three are known, so that the array stays known."""
    if isinstance(array, TracedArray) and array.is_cheap_to_copy and exports.is_known((index, value)):
        libraries.call_in_place(operator.setitem, array, index, value)
    else:
        cast(Any, array)[index] = value
