"""Branches and loops with TensorFlow's meaning, for both of its ways to write them."""

from collections.abc import Callable, Sequence
from typing import Any

from mlc.base.dtypes import BOOL
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.importers import flow
from mlc.importers.values import Value, folded, is_known, tensor


def truth(value: Value) -> Value:
    """A tensor as a condition. A scalar is true unless it is zero, and any other tensor unless it is empty."""

    def rule() -> Any:
        x = tensor(value)
        return fn.asarray(x.size > 0) if x.ndim else ops.cast(x, BOOL)

    return folded(rule, [value])


def chosen(selector: Value, count: int) -> Value:
    """The number of a branch, as a scalar. An index out of range means the last one."""

    def rule() -> Any:
        x = ops.reshape(tensor(selector), ())
        return x if x.dtype == BOOL else fn.where((x >= 0) & (x < count), x, count - 1)

    return folded(rule, [selector])


def branch(selector: Value, arms: Sequence[Callable[[], Sequence[Any]]]) -> list[Any]:
    """What the chosen arm returns, where False chooses the first. If the choice is known, no other arm is traced."""
    index: Any = chosen(selector, len(arms))
    if is_known(index):
        return list(arms[int(index)]())
    if index.dtype == BOOL:
        if_false, if_true = arms
        return flow.cond(index, if_true, if_false)
    return flow.switch(index, arms)


def loop(
    test: Callable[[list[Any]], Value],
    step: Callable[[list[Any]], Sequence[Any]],
    init: Sequence[Any],
    changes: Sequence[bool],
) -> list[Any]:
    """A while loop. A variable that never changes is not carried, so a weight stays a constant and a size a size."""

    def carried(values: Sequence[Any]) -> list[Any]:
        return [value for value, is_carried in zip(values, changes, strict=True) if is_carried]

    def completed(carries: Sequence[Any]) -> list[Any]:
        remaining = iter(carries)
        return [next(remaining) if is_carried else value for value, is_carried in zip(init, changes, strict=True)]

    def goes_on(carries: Sequence[Any]) -> Value:
        return truth(test(completed(carries)))

    def body(carries: Sequence[Any]) -> list[Any]:
        return carried(step(completed(carries)))

    return completed(flow.while_loop(goes_on, body, carried(init)))
