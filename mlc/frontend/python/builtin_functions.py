"""Python's built-in functions, and their relatives in the standard library, on run-time values."""

from __future__ import annotations

import bisect
import copy
import functools
import heapq
import itertools
import logging
import operator
import types
import typing
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX
from mlc.base.dtypes import F64
from mlc.base.errors import ArgumentError, UnsupportedError
from mlc.dialects import control as ctl
from mlc.frontend.arrays import operators, scalars
from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.arrays.methods import sole_element
from mlc.frontend.python import (
    attributes,
    branching,
    effects,
    errors,
    exports,
    heap,
    iteration,
    libraries,
    lists,
    method_calls,
    mixed,
    operations,
    prelude,
    sequences,
)
from mlc.frontend.python.describing import is_own_object
from mlc.frontend.python.origins import is_users_class
from mlc.frontend.python.sequences import Indexed, Lazy
from mlc.frontend.python.session import call, session
from mlc.frontend.python.values import UNBOUND, Choice, Deferred, Range
from mlc.frontend.tracing import arguments, ops, trees
from mlc.frontend.tracing.trace import check, library_code
from mlc.frontend.tracing.tracer import Traced, Tracer

Handlers: TypeAlias = dict[int, Callable[..., Any]]
HANDLERS: Handlers = {}
"""By the identity of the function that each stands for. One that gives NotImplemented leaves the call to Python."""


def register(table: Handlers, function: Any, handler: Callable[..., Any], *, unless_known: bool = False) -> None:
    """The handler gets no choice for an argument. With `unless_known`, Python itself takes arguments that all are."""

    def handle(*args: Any, **kwargs: Any) -> Any:
        def with_options(*values: Any) -> Any:
            given, named = values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))
            if unless_known and exports.is_plain(values):
                return libraries.call_pure(function, given, named)
            result = handler(*given, **named)
            return libraries.call_library(function, given, named) if result is NotImplemented else result

        return branching.by_cases(with_options, *args, *kwargs.values())

    table[id(function)] = handle


def _always(function: Any) -> Callable[[Callable[..., Any]], None]:
    return lambda handler: register(HANDLERS, function, handler)


def _iterator(function: Any) -> Callable[[Callable[..., Any]], None]:
    """An iterator cannot leave a branch. So its handler takes a choice among arrays as it is, and not case by case."""

    def add(handler: Callable[..., Any]) -> None:
        def handle(*args: Any, **kwargs: Any) -> Any:
            args = tuple(map(branching.resolved, args))
            if all(sequences.has_positions(value) for value in args if isinstance(value, Choice)):
                return handler(*args, **kwargs)
            return branching.by_cases(functools.partial(handler, **kwargs), *args)

        HANDLERS[id(function)] = handle

    return add


def _unless_known(function: Any) -> Callable[[Callable[..., Any]], None]:
    return lambda handler: register(HANDLERS, function, handler, unless_known=True)


def interpreted(function: Callable[..., Any], **fixed: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: call(function, *args, **kwargs, **fixed)


# Questions about a value


def _is_instance(value: Any, kinds: Any) -> Any:
    return branching.satisfies(value, lambda each: errors.natively(issubclass, _type(each), kinds))


def _type(value: Any, *bases_and_members: Any) -> Any:
    mixed.keep_apart([value])
    return NotImplemented if bases_and_members else operations.kind_of(value)


HANDLERS[id(isinstance)] = _is_instance
_always(type)(_type)
_always(callable)(callable)
_always(len)(operations.length)
_always(bool)(lambda value=False: operations.truth(value))
_always(super)(attributes.Super)
_always(setattr)(attributes.assign)
_always(object.__setattr__)(attributes.assign_directly)
_always(delattr)(lambda value, name: attributes.assign(value, name, UNBOUND))
_always(vars)(lambda value: attributes.get(value, "__dict__"))
_always(object.__new__)(lambda kind: heap.made(errors.natively(object.__new__, kind)))
HANDLERS[id(typing.cast)] = lambda kind, value: value
HANDLERS[id(slice)] = lambda *bounds: errors.natively(slice, *bounds)


@_always(getattr)
def _get_attribute(value: Any, name: str, *default: Any) -> Any:
    if default and isinstance(value, Traced) and not hasattr(operations.kind_of(value), name):
        return default[0]
    try:
        return attributes.get(value, name)
    except AttributeError as error:
        if not default or not errors.is_programs_own(error):
            raise
        return default[0]


@_always(hasattr)
def _has_attribute(value: Any, name: str) -> Any:
    if isinstance(value, Traced | Range | Deferred):
        return hasattr(operations.kind_of(value), name)
    return call(getattr, value, name, UNBOUND) is not UNBOUND


# Numbers


def as_scalar(value: Traced) -> Tracer:
    if value.ndim:
        raise ArgumentError("only an array of rank 0 can be converted to a Python scalar")
    return sole_element(value, "")


def as_float(value: Any) -> Any:
    """`float(value)` of a number."""
    if not isinstance(value, Traced):
        return libraries.call_pure(math_float, (value,), {})
    x = as_scalar(value)
    with library_code():
        return ops.cast(x, F64).with_weak(True)


def math_float(value: Any) -> float:
    return 1.0 * value if isinstance(value, str | bytes) else float(value)


def as_index(value: Any) -> Any:
    """`operator.index(value)`"""
    if not isinstance(value, Traced):
        return libraries.call_pure(operator.index, (value,), {})
    if value.dtype.kind == "f" or value.ndim or operations.kind_of(value) is np.bool_:
        raise ArgumentError(f"a {operations.kind_of(value).__name__} cannot be interpreted as an integer")
    return as_int(value)


def as_int(value: Traced, rounding: str = "trunc") -> Tracer:
    x = as_scalar(value)
    with library_code():
        return scalars.to_int(x, rounding)


def _on_traced(method: str, handler: Callable[..., Any]) -> Callable[..., Any]:
    def handle(value: Any, *args: Any, **kwargs: Any) -> Any:
        if (special := attributes.special_method(value, method)) is not None:
            return call(special, *args, **kwargs)
        return handler(value, *args, **kwargs) if isinstance(value, Traced) else NotImplemented

    return handle


_unless_known(int)(_on_traced("__int__", as_int))
_unless_known(float)(_on_traced("__float__", as_float))
_unless_known(round)(_on_traced("__round__", round))
_unless_known(operator.index)(as_index)
_unless_known(abs)(lambda value: operations.unary("abs", value))
_unless_known(divmod)(lambda a, b: (operations.binary("floordiv", a, b), operations.binary("mod", a, b)))
_unless_known(sum)(interpreted(prelude.add_up))
_unless_known(any)(lambda items: call(np.any, items).item() if _is_vector(items) else call(prelude.any_of, items))
_unless_known(all)(lambda items: call(np.all, items).item() if _is_vector(items) else call(prelude.all_of, items))


def _is_vector(value: Any) -> bool:
    return isinstance(value, TracedArray) and value.ndim == 1


@_unless_known(pow)
def _power(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return operations.binary("pow", base, exp)
    return call(prelude.modular_power, *map(as_index, (base, exp, mod)))


@_unless_known(complex)
def _complex(*parts: Any) -> Any:
    if not exports.can_be_known(parts):
        raise UnsupportedError("complex numbers are not supported", hint="Keep the real and imaginary parts apart.")
    return NotImplemented


def _extreme(is_max: bool) -> Callable[..., Any]:
    def handle(*args: Any, key: Any = None, **default: Any) -> Any:
        if len(args) > 1 and key is None:
            return functools.reduce(lambda a, b: branching.by_cases(_better, a, b, is_max), args)
        return call(prelude.extreme, args[0] if len(args) == 1 else args, is_max, key, tuple(default.values()))

    return handle


def _better(a: Any, b: Any, is_max: bool) -> Any:
    """The second only if it is strictly better, which is what decides for a NaN."""
    if all(operations.kind_of(x) is int and algebra.INT_MIN <= scalars.bounds_of(x)[0] <= INT_MAX for x in (a, b)):
        pick = max if is_max else min
        low, high = map(pick, scalars.bounds_of(a), scalars.bounds_of(b))
        exprs = [arguments.integer(x, "an operand") for x in (a, b)]
        found = sequences.as_int(algebra.maximum(*exprs) if is_max else algebra.minimum(*exprs))
        return found.with_weak(True, (low, high)) if isinstance(found, Tracer) else found
    flag = operations.truth(operations.binary("gt" if is_max else "lt", b, a))
    return branching.branch(flag, lambda: b, lambda: a)


_unless_known(max)(_extreme(is_max=True))
_unless_known(min)(_extreme(is_max=False))

for _name in (*operators.ARITHMETIC, *operators.COMPARISONS):
    _always(getattr(operator, f"__{_name}__"))(functools.partial(operations.binary, _name))
for _name in operators.ARITHMETIC:
    _always(getattr(operator, f"__i{_name}__"))(functools.partial(operations.binary, _name, in_place=True))
for _name in operators.UNARY:
    _always(getattr(operator, _name))(functools.partial(operations.unary, _name))
_always(operator.getitem)(operations.get_item)
_always(operator.setitem)(operations.set_item)
_always(operator.not_)(lambda value: operations.negated(operations.truth(value)))
_always(operator.itemgetter)(lambda *keys: call(prelude.item_getter, keys))
_always(operator.attrgetter)(lambda *names: call(prelude.attribute_getter, names))

# Sequences


@_unless_known(range)
def _range(*args: Any) -> Any:
    if not 1 <= len(args) <= 3:
        return NotImplemented
    bounds = [as_index(bound) for bound in args]
    start, stop, step = (0, bounds[0], 1) if len(args) == 1 else (*bounds, 1)[:3]
    stride = arguments.integer(step, "the step of range")
    check(
        ctl.Requirement(
            algebra.less(stride, 0) + algebra.less(0, stride), 1, 1, "domain", "range's step cannot be zero"
        )
    )
    return Range(start, stop, step)


def _positions(*values: Any) -> list[Indexed] | None:
    """The values as sequences with positions, if all of them are."""
    if not all(sequences.has_positions(value) for value in values):
        return None
    return [cast(Indexed, sequences.indexed(value)) for value in values]


def _by_python(function: Callable[..., Any], *iterables: Any, **options: Any) -> Any:
    return heap.made(errors.natively(function, *map(iteration.iterator_of, iterables), **options))


@_iterator(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if (found := _positions(iterable)) is None:
        return _by_python(enumerate, iterable, start=exports.as_key(start))
    items, first = found[0], as_index(start)

    def item(position: algebra.Expr) -> tuple[Any, Any]:
        return sequences.as_int(position) + first, items.at(position)

    return Lazy(enumerate, Indexed(items.extent, item, prefers_unrolling=items.prefers_unrolling))


@_iterator(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    if not iterables or (found := _positions(*iterables)) is None:
        return _by_python(zip, *iterables, strict=strict)
    for other in found[1:] if strict else ():
        arguments.require_equal(found[0].length(), other.length(), "the arguments of zip differ in length: {0} and {1}")
    return Lazy(zip, sequences.zipped(found))


@_iterator(reversed)
def _reversed(sequence: Any) -> Any:
    if isinstance(sequence, Lazy) or (found := _positions(sequence)) is None:
        special = attributes.special_method(sequence, "__reversed__")
        return method_calls.call_arranging(reversed, [sequence], {}) if special is None else call(special)
    return Lazy(reversed, sequences.backwards(found[0]))


@_always(itertools.product)
def _product(*iterables: Any, repeat: int = 1) -> Any:
    listed = [value if sequences.has_positions(value) else call(tuple, value) for value in iterables]
    return Lazy(itertools.product, sequences.product(cast(list[Indexed], _positions(*listed)) * exports.as_key(repeat)))


@_always(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    if not all(operations.kind_of(value) is int for value in (start, step)):
        return method_calls.call_arranging(itertools.count, [start, step], {})
    return Lazy(itertools.count, Indexed(lambda: algebra.expr(INT_MAX), lambda k: sequences.as_int(k) * step + start))


@_always(iter)
def _iter(iterable: Any) -> Any:
    return iterable if isinstance(iterable, sequences.Once) else heap.made(iteration.iterator_of(iterable))


@_always(next)
def _next(iterator: Any, *default: Any) -> Any:
    if isinstance(iterator, iteration.Pushing) and iterator.is_unnamed:
        return call(prelude.first, iterator, *default)
    return errors.natively(next, iteration.iterator_of(iterator), *default)


@_always(list)
def _list(items: Any = ()) -> Any:
    if type(items) is list:
        return lists.copied(items)
    if type(items) is range:
        return heap.made(list(items))
    if _is_vector(items) and not exports.is_known(items) and (items.sizes[0].value or INT_MAX) > sequences.LONG:
        return heap.made([lists.rows_of(items.read(), is_weak=False)])
    if isinstance(items, sequences.Once | Range | TracedArray):
        return call(prelude.to_list, items)
    return heap.made(list(iteration.iterator_of(items)))


_always(tuple)(lambda items=(): tuple(iteration.iterator_of(items)))
_always(dict)(lambda *args, **kwargs: method_calls.call_arranging(dict, args, kwargs))
_always(map)(lambda function, *iterables: call(prelude.mapped, function, call(zip, *iterables)))
_always(filter)(interpreted(prelude.filtered))
_always(sorted)(interpreted(prelude.sorted_list))
_always(functools.reduce)(interpreted(prelude.fold))
_unless_known(bisect.bisect_left)(interpreted(prelude.bisect, is_left=True))
_unless_known(bisect.bisect_right)(interpreted(prelude.bisect, is_left=False))
_always(heapq.heappush)(interpreted(prelude.heap_push))
_always(heapq.heappop)(interpreted(prelude.heap_pop))


@_always(copy.copy)
def _copy(value: Any, *, each: Callable[[Any], Any] = lambda item: item) -> Any:
    if isinstance(value, Traced):
        return copy.copy(value)
    if heap.growing(value) is not None:
        return lists.copied(value)
    if isinstance(value, list | dict):
        return heap.made(copy.copy(trees.mapped_once(each, value)))
    if isinstance(value, tuple):
        return trees.mapped_once(each, value)
    if not (is_own_object(value) or (heap.source_of(value) and is_users_class(type(value)))):
        return NotImplemented
    made = heap.made(object.__new__(type(value)))
    for name in [*getattr(value, "__dict__", ()), *heap.record_of(value).entries]:
        if (member := heap.record_of(value).get(name)) is not UNBOUND and not isinstance(member, types.MethodType):
            attributes.assign_directly(made, name, each(heap.filled(member)))
    return made


_always(copy.deepcopy)(
    lambda value: (
        HANDLERS[id(copy.copy)](value, each=lambda item: call(copy.deepcopy, item))
        if not exports.is_plain([value]) or isinstance(value, list | dict | tuple | Traced)
        else NotImplemented
    )
)

# Text and effects


def _text(function: Callable[..., str]) -> None:
    def handle(*args: Any, **kwargs: Any) -> Any:
        if exports.is_plain((args, kwargs)):
            return libraries.call_pure(function, args, kwargs)
        return Deferred(str, function, call(copy.deepcopy, args), kwargs)

    HANDLERS[id(function)] = handle


for _function in (str, repr, ascii, format):
    _text(_function)


def _effect(function: Callable[..., None]) -> None:
    def handle(*args: Any, **kwargs: Any) -> None:
        if not session().plan.is_module:
            effects.perform(Deferred(type(None), function, args, kwargs))

    HANDLERS[id(function)] = handle


_effect(print)
_effect(warnings.warn)
for _name in ("debug", "info", "warning", "error", "critical", "log"):
    _effect(getattr(logging, _name))
    _effect(getattr(logging.Logger, _name))
