"""The methods of lists, dicts, texts and traced values."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np

from mlc.base.dtypes import is_inexact
from mlc.frontend.arrays import scalars, sharing
from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.arrays.storage import Storage
from mlc.frontend.python import (
    branching,
    effects,
    errors,
    exports,
    heap,
    iteration,
    libraries,
    lists,
    operations,
    prelude,
    sequences,
)
from mlc.frontend.python.containers import IN_A_LIST
from mlc.frontend.python.session import call, session
from mlc.frontend.python.values import UNBOUND, Deferred, Method
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.trace import library_code
from mlc.frontend.tracing.tracer import Traced

_WRITING = frozenset("fill sort partition put".split())
_SHARING = sharing.MAY_SHARE | {"view", "conj", "conjugate"}
_OF_INTS: dict[str, Callable[..., Any]] = {"bit_length": prelude.bit_length, "bit_count": prelude.bit_count}
_OF_LISTS = frozenset("pop insert reverse sort remove count".split())  # the prelude has these under the same names


def call_method(method: Method, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a method of a built-in container, a text, a traced value or a library's object."""
    receiver = method.receiver
    name = method.name
    if isinstance(receiver, Traced):
        return _of_traced(receiver, name, args, kwargs)
    if type(receiver) is list:
        return _of_list(cast(list[Any], receiver), name, args, kwargs)
    if isinstance(receiver, dict):
        return _of_dict(cast(dict[Any, Any], receiver), name, args, kwargs)
    if isinstance(receiver, tuple) and name in ("index", "count") and len(args) == 1:
        return call(getattr(prelude, name), receiver, *args)
    is_text = isinstance(receiver, str | Deferred)
    if is_text and name == "join":
        args = [call(list, *args)]
    if is_text and name in ("format", "join") and not exports.is_known((receiver, args, kwargs)):
        return Deferred(str, getattr(str, name), (receiver, *args), dict(kwargs))
    if isinstance(receiver, np.generic) and not exports.is_known((args, kwargs)):
        return _of_traced(TracedArray.of(np.array(method.receiver)), name, args, kwargs)
    call_plainly = functools.partial(libraries.call_library, method.receiver, method=name)
    return branching.by_all_cases(call_plainly, tuple(args), dict(kwargs))


def _of_traced(x: Traced, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a method of a traced array or scalar.

    NumPy runs a method that mlc lacks, and one on known values that neither writes nor gives a view. The rest are
    traced.
    """
    if name == "__index__" and not x.ndim and not is_inexact(x.dtype):
        return call(int, x)
    if name in _OF_INTS and not x.ndim:
        return call(_OF_INTS[name], call(int, x))
    if name == "tolist" and isinstance(x, TracedArray) and x.ndim and not exports.is_known(x):
        return _to_list(x)
    is_defined = name in vars(Traced)
    is_plain = name not in _WRITING and name not in _SHARING and "out" not in kwargs
    if not is_defined or (is_plain and exports.is_known((x, args, kwargs))):
        return libraries.call_library(x, args, kwargs, name)
    return operations.with_arrays(getattr(x, name), *args, **kwargs)


def _to_list(x: TracedArray) -> list[Any]:
    """`x.tolist()`. A long vector, or one whose size is not known, becomes a list that is kept in columns."""
    if x.ndim > 1:
        return heap.made([_to_list(row) for row in iteration.iterator_of(x)])
    if (count := x.sizes[0].value) is not None and count <= sequences.LONG:
        return heap.made([x[position].item() for position in range(count)])
    elements = x.read()
    with library_code():
        return heap.made([lists.rows_of(ops.cast(elements, scalars.python_dtype(x.dtype)), is_weak=True)])


def _append(items: list[Any], value: Any) -> None:
    items.append(value)


def _of_list(items: list[Any], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a method of a list. Python's own runs if the order of the items is known, and otherwise the prelude's."""
    record = heap.record_of(items)
    if name == "append" and len(args) == 1:
        is_unread = record.fill is not None and not session().plan.is_module
        return _append_by_effect(items, args[0]) if is_unread else lists.append(items, args[0])
    if name == "extend" and len(args) == 1:
        return call(prelude.extend, items, *args)
    heap.filled(items)
    if name == "pop" and not args:
        return lists.pop(items)
    if name == "clear":
        return lists.truncate(items, 0)
    if name == "copy":
        return lists.copied(items)
    is_static = heap.growing(items) is None
    if is_static and name in ("pop", "insert", "reverse") and exports.is_known(args[:1]):
        return lists.edit(items, operator.methodcaller(name, *args))
    if is_static and name == "sort" and (order := _known_order(items, kwargs)) is not None:
        return record.replace(heap.Listed(tuple(items[position] for position in order)))
    if name in _OF_LISTS or (name == "index" and len(args) == 1):
        return call(getattr(prelude, name), items, *args, **kwargs)
    return libraries.call_library(items, args, kwargs, name)


def _append_by_effect(items: list[Any], value: Any) -> None:
    """Have Python append to a captured list that nothing has read, so that its items need not be compiled in."""
    heap.record_of(items).is_appended_to = True
    arrays = [leaf for leaf in branching.leaves(value) if isinstance(leaf, TracedArray)]
    for array in arrays:
        copy = Storage()
        copy.may_be(array.cell.lineage, IN_A_LIST)
        session().sent.append(copy)
    effects.perform(Deferred(type(None), _append, (items, value)))


def _known_order(items: list[Any], options: Mapping[str, Any]) -> list[int] | None:
    """The positions of the items in the order that `sort` gives them, or None if that depends on run-time values."""
    key = options.get("key")
    reverse = options.get("reverse", False)
    keys = items if key is None else [call(key, item) for item in items]
    if not exports.is_known((keys, reverse)):
        return None
    plain = exports.Loan().plain(keys, "a key")
    return errors.natively(sorted, range(len(items)), key=plain.__getitem__, reverse=reverse)


def _of_dict(table: dict[Any, Any], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a method of a dict. `get` reads one entry. Any other reads the whole dict, and Python runs it."""
    if name in ("get", "pop", "setdefault") and args:
        args = [exports.as_key(args[0]), *args[1:]]
    if name == "get" and len(args) in (1, 2):
        value = heap.record_of(table).get(args[0])
        default = args[1] if len(args) == 2 else None
        return default if value is UNBOUND else value
    with heap.changing(heap.filled(table)):
        return call_arranging(getattr(table, name), args, kwargs)


def call_arranging(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a function of Python's that only arranges its arguments, so that they can be traced values."""

    def lent(value: Any) -> Any:
        value = branching.resolved(value)
        if isinstance(value, Iterator) and not isinstance(value, sequences.Once):
            return iteration.iterator_of(value)
        return lists.static_items(cast(Any, value)) if heap.growing(value) is not None else value

    given = [lent(value) for value in args]
    named = {name: lent(value) for name, value in kwargs.items()}
    return exports.adopted(errors.natively(function, *given, **named))
