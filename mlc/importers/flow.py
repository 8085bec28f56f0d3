"""Loops and branches over what importers hold: values that may be known, and lists that may have no shape yet.

Each takes and gives flat lists of values. A list's form is what is static of its elements' shapes. Where a list turns
out to need another form, the construct is traced again.
"""

from collections.abc import Callable, Sequence
from typing import Any

from mlc.base.errors import ArgumentError, ShapeError
from mlc.frontend.control import branches, loops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.lists import Ragged, Stack
from mlc.importers.values import tensor


def while_loop(
    test: Callable[[list[Any]], Any], body: Callable[[list[Any]], Sequence[Any]], init: Sequence[Any]
) -> list[Any]:
    return _loop(
        init,
        lambda forms, iteration: loops.while_loop(
            lambda c: tensor(test(_unpack(forms, c))), iteration(body), _pack(forms)
        ),
    )


def fori_loop(
    lower: Any, upper: Any, body: Callable[[Any, list[Any]], Sequence[Any]], init: Sequence[Any]
) -> list[Any]:
    return _loop(init, lambda forms, iteration: loops.fori_loop(lower, upper, iteration(body), _pack(forms)))


def cond(pred: Any, if_true: Callable[[], Sequence[Any]], if_false: Callable[[], Sequence[Any]]) -> list[Any]:
    return _branch([if_true, if_false], lambda arms: branches.cond(tensor(pred), *arms))


def switch(index: Any, arms: Sequence[Callable[[], Sequence[Any]]]) -> list[Any]:
    return _branch(arms, lambda wrapped: branches.switch(tensor(index), wrapped))


class _RetraceError(Exception):
    """A list needs a wider form. The argument is the results that showed it."""


def _loop(init: Sequence[Any], build: Callable[[list[Any], Callable[..., Any]], Any]) -> list[Any]:
    """Trace a loop until the forms of its carries also suit its body's results, and return its final carries.

    `build` traces the loop once, given the initial carries and a wrapper that makes a body take and give tensors.
    """
    forms = list(init)

    def iteration(body: Callable[..., Sequence[Any]]) -> Callable[..., Any]:
        def wrapped(*arguments: Any) -> Any:
            carries = _unpack(forms, arguments[-1])
            results = list(body(*arguments[:-1], carries))
            if _differ(carries, _joined(carries, results)):
                raise _RetraceError(results)
            return _pack(_joined(results, carries))

        return wrapped

    while True:
        try:
            return _unpack(forms, build(forms, iteration))
        except _RetraceError as retrace:
            forms = _joined(forms, retrace.args[0])


def _branch(arms: Sequence[Callable[[], Sequence[Any]]], build: Callable[[list[Any]], Any]) -> list[Any]:
    """Trace a branch until the lists that all its arms give have the same forms, and return its results.

    `build` traces the branch once, given arms that return tensors.
    """
    seen: list[list[Any]] = []  # every result so far, of which only the forms matter
    agreed: list[list[Any]] = []  # the results of the arms in this attempt

    def wrap(arm: Callable[[], Sequence[Any]]) -> Callable[[], Any]:
        def wrapped() -> Any:
            results = list(arm())
            for other in seen:
                results = _joined(results, other)
            seen.append(results)
            if agreed and _forms(agreed[0]) != _forms(results):
                raise _RetraceError(results)
            agreed.append(results)
            return _pack(results)

        return wrapped

    while True:
        try:
            packed = build([wrap(arm) for arm in arms])
            return _unpack(agreed[0], packed)
        except _RetraceError:
            agreed.clear()


def _is_list(value: Any) -> bool:
    return isinstance(value, Stack | Ragged)


def _forms(values: Sequence[Any]) -> list[Any]:
    return [x.is_shaped if isinstance(x, Stack) else x.pattern if isinstance(x, Ragged) else None for x in values]


def _joined(values: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """The values, with each list in a form that also suits its counterpart among the others."""
    if len(values) != len(others):
        raise ShapeError(f"control flow joins {len(values)} values with {len(others)}")
    pairs = list(zip(values, others, strict=True))
    if any((_is_list(a) or _is_list(b)) and type(a) is not type(b) for a, b in pairs):
        raise ArgumentError("control flow joins a list with a value of another kind")
    return [a.joined(b) if _is_list(a) else a for a, b in pairs]


def _differ(values: Sequence[Any], others: Sequence[Any]) -> bool:
    return any(a is not b for a, b in zip(values, others, strict=True))


def _pack(values: Sequence[Any]) -> list[Tracer | list[Tracer] | None]:
    """The tensors that stand for each value in the front end's control flow. `_unpack` rebuilds the values."""
    return [x.parts if _is_list(x) else None if x is None else tensor(x) for x in values]


def _unpack(forms: Sequence[Any], packed: Sequence[Any]) -> list[Any]:
    return [form.with_parts(x) if _is_list(form) else x for form, x in zip(forms, packed, strict=True)]
