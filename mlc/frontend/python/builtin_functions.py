"""Python's built-in functions, and their relatives in the standard library, on run-time values."""

from __future__ import annotations

import bisect
import copy
import functools
import heapq
import itertools
import logging
import operator
import typing
import warnings
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX
from mlc.base.dtypes import C128, F64, is_inexact
from mlc.base.errors import ArgumentError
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
from mlc.frontend.python.handlers import Handler, Handlers, interpreted
from mlc.frontend.python.sequences import Indexed, Lazy
from mlc.frontend.python.session import call, session
from mlc.frontend.python.values import UNBOUND, Choice, Deferred, Range
from mlc.frontend.tracing import arguments, ops, promotion
from mlc.frontend.tracing.trace import check, library_code
from mlc.frontend.tracing.tracer import Traced, Tracer

HANDLERS = Handlers()

# Questions about a value


def _is_instance(value: Any, kinds: Any) -> Any:
    return branching.satisfies(value, lambda each: errors.natively(issubclass, _type(each), kinds))


def _cast(kind: Any, value: Any) -> Any:
    return value


# These take a choice as it is, so need no branch.
HANDLERS[id(isinstance)] = _is_instance
HANDLERS[id(typing.cast)] = _cast
HANDLERS[id(slice)] = functools.partial(errors.natively, slice)

HANDLERS.add(callable, callable)
HANDLERS.add(len, operations.length)


@HANDLERS.handles(type)
def _type(value: Any, *bases_and_members: Any) -> Any:
    mixed.are_independent([value])
    return NotImplemented if bases_and_members else operations.kind_of(value)


@HANDLERS.handles(bool)
def _bool(value: Any = False) -> bool | Tracer:
    return operations.truth(value)


# Objects and their attributes

HANDLERS.add(super, attributes.Super)
HANDLERS.add(setattr, attributes.assign)
HANDLERS.add(object.__setattr__, attributes.assign_directly)


@HANDLERS.handles(object.__new__)
def _new_object(kind: Any) -> Any:
    return heap.made(errors.natively(object.__new__, kind))


@HANDLERS.handles(vars)
def _vars(value: Any) -> Any:
    return attributes.get(value, "__dict__")


@HANDLERS.handles(delattr)
def _delete_attribute(value: Any, name: str) -> None:
    attributes.assign(value, name, UNBOUND)


@HANDLERS.handles(getattr)
def _get_attribute(value: Any, name: str, *default: Any) -> Any:
    if default and isinstance(value, Traced) and not hasattr(operations.kind_of(value), name):
        return default[0]
    try:
        return attributes.get(value, name)
    except AttributeError as error:
        if not default or not errors.is_programs_own(error):
            raise
        return default[0]


@HANDLERS.handles(hasattr)
def _has_attribute(value: Any, name: str) -> Any:
    if isinstance(value, Traced | Range | Deferred):
        return hasattr(operations.kind_of(value), name)
    return call(getattr, value, name, UNBOUND) is not UNBOUND


# Numbers


def as_scalar(value: Traced) -> Tracer:
    """The element of an array of rank 0, or a scalar itself."""
    if value.ndim:
        raise ArgumentError("only an array of rank 0 can be converted to a Python scalar")
    return sole_element(value, "")


def as_float(value: Any) -> Any:
    """`float(value)` of a number."""
    if not isinstance(value, Traced):
        return libraries.call_pure(math_float, (value,), {})
    x = as_scalar(value)
    with library_code():
        return promotion.convert(x, F64).with_weak(True)


def math_float(value: Any) -> float:
    """A number as the functions of `math` take it. Unlike `float`, they raise a TypeError for a text."""
    return 1.0 * cast(Any, value) if isinstance(value, str | bytes) else float(value)


def as_index(value: Any) -> Any:
    """`operator.index(value)`"""
    if not isinstance(value, Traced):
        return libraries.call_pure(operator.index, (value,), {})
    if is_inexact(value.dtype) or value.ndim or operations.kind_of(value) is np.bool_:
        raise ArgumentError(f"a {operations.kind_of(value).__name__} cannot be interpreted as an integer")
    return as_int(value)


def as_int(value: Traced, rounding: str = "trunc") -> Tracer:
    """`int(value)`, or with another function of the `ten` dialect to round a float."""
    x = as_scalar(value)
    with library_code():
        return scalars.to_int(x, rounding)


def _conversion(method: str, of_traced: Handler) -> Handler:
    """A handler that calls an object's special method, or else a function for a traced value."""

    def handle(value: Any, *args: Any, **kwargs: Any) -> Any:
        if (special := attributes.special_method(value, method)) is not None:
            return call(special, *args, **kwargs)
        return of_traced(value, *args, **kwargs) if isinstance(value, Traced) else NotImplemented

    return handle


HANDLERS.add(int, _conversion("__int__", as_int), unless_known=True)
HANDLERS.add(float, _conversion("__float__", as_float), unless_known=True)
HANDLERS.add(round, _conversion("__round__", round), unless_known=True)
HANDLERS.add(operator.index, as_index, unless_known=True)
HANDLERS.add(abs, functools.partial(operations.unary, "abs"), unless_known=True)
HANDLERS.add(sum, interpreted(prelude.add_up), unless_known=True)


@HANDLERS.handles(divmod, unless_known=True)
def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    return operations.binary("floordiv", a, b), operations.binary("mod", a, b)


@HANDLERS.handles(any, unless_known=True)
def _any(items: Any) -> Any:
    return call(np.any, items).item() if _is_vector(items) else call(prelude.any_of, items)


@HANDLERS.handles(all, unless_known=True)
def _all(items: Any) -> Any:
    return call(np.all, items).item() if _is_vector(items) else call(prelude.all_of, items)


def _is_vector(value: Any) -> bool:
    return isinstance(value, TracedArray) and value.ndim == 1


@HANDLERS.handles(pow, unless_known=True)
def _power(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return operations.binary("pow", base, exp)
    return call(prelude.modular_power, *map(as_index, (base, exp, mod)))


def as_complex(value: Any) -> Tracer:
    """A number as complex128."""
    number = as_scalar(value) if isinstance(value, Traced) else libraries.call_pure(math_complex, (value,), {})
    with library_code():
        return promotion.convert(number, C128)


def math_complex(value: Any) -> complex:
    """A number as the functions of `cmath` take it. Unlike `complex`, they raise a TypeError for a text."""
    return 1j * cast(Any, value) if isinstance(value, str) else complex(value)


@HANDLERS.handles(complex, unless_known=True)
def _complex(real: Any = 0.0, imag: Any = None) -> Any:
    """`real + imag * 1j`, in which an argument that is not complex adds nothing to the other part."""
    if imag is None and (special := attributes.special_method(real, "__complex__")) is not None:
        return call(special)
    first = as_complex(real)
    if imag is None:
        return first.with_weak(True)
    second = as_complex(imag)
    is_first_complex, is_second_complex = (
        issubclass(operations.kind_of(x), complex | np.complexfloating) for x in (real, imag)
    )
    with library_code():
        x = first.real - second.imag if is_second_complex else first.real
        y = second.real + first.imag if is_first_complex else second.real
        return ops.complex_(x, y).with_weak(True)


def _extreme(is_max: bool) -> Handler:
    """The handler of `max` or of `min`."""

    def handle(*args: Any, key: Any = None, **default: Any) -> Any:
        if not args or set(default) - {"default"} or (default and len(args) > 1):
            errors.natively(max if is_max else min, *[()] * len(args), **default)  # which raises
        if len(args) > 1 and key is None:
            return functools.reduce(lambda a, b: branching.by_cases(_better, a, b, is_max), args)
        items = args[0] if len(args) == 1 else args
        return call(prelude.extreme, items, is_max, key, tuple(default.values()))

    return handle


def _better(a: Any, b: Any, is_max: bool) -> Any:
    """The greater or the lesser of two values. The second wins only if strictly better, which decides for a NaN."""
    if _is_int64(a) and _is_int64(b):
        low, high = map(max if is_max else min, scalars.bounds_of(a), scalars.bounds_of(b))
        exprs = [arguments.integer(x, "an operand") for x in (a, b)]
        found = sequences.as_int(algebra.maximum(*exprs) if is_max else algebra.minimum(*exprs))
        return found.with_weak(True, (low, high)) if isinstance(found, Tracer) else found
    is_second_better = operations.truth(operations.binary("gt" if is_max else "lt", b, a))
    return branching.branch(is_second_better, lambda: b, lambda: a)


def _is_int64(value: Any) -> bool:
    """Whether it is a Python int that fits in 64 bits."""
    return operations.kind_of(value) is int and algebra.INT_MIN <= scalars.bounds_of(value)[0] <= INT_MAX


HANDLERS.add(max, _extreme(is_max=True), unless_known=True)
HANDLERS.add(min, _extreme(is_max=False), unless_known=True)

# The `operator` module

for _name in (*operators.ARITHMETIC, *operators.COMPARISONS):
    HANDLERS.add(getattr(operator, f"__{_name}__"), functools.partial(operations.binary, _name))
for _name in operators.ARITHMETIC:
    HANDLERS.add(getattr(operator, f"__i{_name}__"), functools.partial(operations.binary, _name, in_place=True))
for _name in operators.UNARY:
    HANDLERS.add(getattr(operator, _name), functools.partial(operations.unary, _name))
HANDLERS.add(operator.getitem, operations.get_item)
HANDLERS.add(operator.setitem, operations.set_item)


@HANDLERS.handles(operator.not_)
def _not(value: Any) -> bool | Tracer:
    return operations.negated(operations.truth(value))


@HANDLERS.handles(operator.itemgetter)
def _item_getter(*keys: Any) -> Any:
    return call(prelude.item_getter, keys)


@HANDLERS.handles(operator.attrgetter)
def _attribute_getter(*names: str) -> Any:
    return call(prelude.attribute_getter, names)


# Sequences


@HANDLERS.handles(range, unless_known=True)
def _range(*args: Any) -> Any:
    if not 1 <= len(args) <= 3:
        return NotImplemented
    bounds = [as_index(bound) for bound in args]
    start, stop = (0, bounds[0]) if len(bounds) == 1 else bounds[:2]
    step = bounds[2] if len(bounds) == 3 else 1
    stride = arguments.integer(step, "the step of range")
    is_nonzero = algebra.less(stride, 0) + algebra.less(0, stride)
    check(ctl.Requirement(is_nonzero, 1, 1, "domain", "range's step cannot be zero"))
    return Range(start, stop, step)


def _handles_iterator(function: Any) -> Callable[[Handler], Handler]:
    """Like `HANDLERS.handles`, for a function that gives an iterator.

    An iterator cannot leave a branch. So its handler takes a choice among arrays as it is, and not case by case.
    """

    def decorate(handler: Handler) -> Handler:
        def handle(*args: Any, **kwargs: Any) -> Any:
            args = tuple(map(branching.resolved, args))
            if all(sequences.has_positions(value) for value in args if isinstance(value, Choice)):
                return handler(*args, **kwargs)
            return branching.by_cases(functools.partial(handler, **kwargs), *args)

        HANDLERS[id(function)] = handle
        return handler

    return decorate


def _positions(*values: Any) -> list[Indexed] | None:
    """The values as sequences with positions, if all of them are."""
    if not all(sequences.has_positions(value) for value in values):
        return None
    return [cast(Indexed, sequences.indexed(value)) for value in values]


def _by_python(function: Callable[..., Any], *iterables: Any, **options: Any) -> Any:
    """Python's own iterator over the items of others. A loop over it is unrolled."""
    return heap.made(errors.natively(function, *map(iteration.iterator_of, iterables), **options))


@_handles_iterator(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if (found := _positions(iterable)) is None:
        return _by_python(enumerate, iterable, start=exports.as_key(start))
    items = found[0]
    first = as_index(start)

    def item(position: algebra.Expr) -> tuple[Any, Any]:
        return sequences.as_int(position) + first, items.at(position)

    return Lazy(enumerate, Indexed(items.extent, item, prefers_unrolling=items.prefers_unrolling))


@_handles_iterator(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    if not iterables or (found := _positions(*iterables)) is None:
        return _by_python(zip, *iterables, strict=strict)
    if strict:
        problem = "the arguments of zip differ in length: {0} and {1}"
        for other in found[1:]:
            arguments.require_equal(found[0].length(), other.length(), problem)
    return Lazy(zip, sequences.zipped(found))


@_handles_iterator(reversed)
def _reversed(sequence: Any) -> Any:
    if isinstance(sequence, Lazy) or (found := _positions(sequence)) is None:
        special = attributes.special_method(sequence, "__reversed__")
        return method_calls.call_arranging(reversed, [sequence], {}) if special is None else call(special)
    return Lazy(reversed, sequences.backwards(found[0]))


@HANDLERS.handles(itertools.product)
def _product(*iterables: Any, repeat: int = 1) -> Any:
    listed = [value if sequences.has_positions(value) else call(tuple, value) for value in iterables]
    factors = cast(list[Indexed], _positions(*listed)) * exports.as_key(repeat)
    return Lazy(itertools.product, sequences.product(factors))


@HANDLERS.handles(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    if not all(operations.kind_of(value) is int for value in (start, step)):
        return method_calls.call_arranging(itertools.count, [start, step], {})
    return Lazy(itertools.count, Indexed(lambda: algebra.expr(INT_MAX), lambda k: sequences.as_int(k) * step + start))


@HANDLERS.handles(iter)
def _iter(iterable: Any, *sentinel: Any) -> Any:
    if sentinel:
        return call(prelude.until, iterable, *sentinel)
    return iterable if isinstance(iterable, sequences.Once) else heap.made(iteration.iterator_of(iterable))


@HANDLERS.handles(next)
def _next(iterator: Any, *default: Any) -> Any:
    if isinstance(iterator, iteration.Pushing) and iterator.is_unnamed:
        return call(prelude.first, iterator, *default)
    return errors.natively(next, iteration.iterator_of(iterator), *default)


@HANDLERS.handles(list)
def _list(items: Any = ()) -> Any:
    if type(items) is list:
        return lists.copied(cast(list[Any], items))
    if type(items) is range:
        return heap.made(list(items))
    is_run_time_vector = _is_vector(items) and not exports.is_known(items)
    if is_run_time_vector and (items.sizes[0].value or INT_MAX) > sequences.LONG:
        return heap.made([lists.rows_of(items.read(), is_weak=False)])
    if isinstance(items, sequences.Once | Range | TracedArray):
        return call(prelude.to_list, items)
    return heap.made(list(iteration.iterator_of(items)))


@HANDLERS.handles(tuple)
def _tuple(items: Any = ()) -> tuple[Any, ...]:
    return tuple(iteration.iterator_of(items))


@HANDLERS.handles(dict)
def _dict(*args: Any, **kwargs: Any) -> Any:
    return method_calls.call_arranging(dict, args, kwargs)


@HANDLERS.handles(map)
def _map(function: Any, *iterables: Any) -> Any:
    return call(prelude.mapped, function, call(zip, *iterables))


HANDLERS.add(filter, interpreted(prelude.filtered))
HANDLERS.add(sorted, interpreted(prelude.sorted_list))
HANDLERS.add(functools.reduce, interpreted(prelude.fold))
HANDLERS.add(bisect.bisect_left, interpreted(prelude.bisect, is_left=True), unless_known=True)
HANDLERS.add(bisect.bisect_right, interpreted(prelude.bisect, is_left=False), unless_known=True)
HANDLERS.add(heapq.heappush, interpreted(prelude.heap_push))
HANDLERS.add(heapq.heappop, interpreted(prelude.heap_pop))

# Text and effects


def _text(function: Callable[..., str]) -> Handler:
    """The handler of a function that makes a text. One of run-time values is made when the program has them."""

    def handle(*args: Any, **kwargs: Any) -> Any:
        if exports.is_plain((args, kwargs)):
            return libraries.call_pure(function, args, kwargs)
        return Deferred(str, function, call(copy.deepcopy, args), kwargs)

    return handle


def _effect(function: Callable[..., None]) -> Handler:
    """The handler of a function that Python calls whenever the program gets here. A module leaves the call out."""

    def handle(*args: Any, **kwargs: Any) -> None:
        if not session().plan.is_module:
            effects.perform(Deferred(type(None), function, args, kwargs))

    return handle


_LOGGING = [
    getattr(owner, name)
    for owner in (logging, logging.Logger)
    for name in ("debug", "info", "warning", "error", "critical", "log")
]
HANDLERS.update({id(function): _text(function) for function in (str, repr, ascii, format)})
HANDLERS.update({id(function): _effect(function) for function in (print, warnings.warn, *_LOGGING)})
