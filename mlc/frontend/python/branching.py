"""Branches on run-time values. Both arms are traced, and whatever either changes becomes a result of the `ctl.if`."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mlc.dialects import control as ctl
from mlc.frontend.arrays.storage import PendingResult
from mlc.frontend.control.branches import condition
from mlc.frontend.python import effects, errors, forms, heap
from mlc.frontend.python.describing import Describer
from mlc.frontend.python.joining import Joined, Traded, holds_array
from mlc.frontend.python.session import NotPure, Unreachable, session
from mlc.frontend.python.values import DEAD, Choice, Range, Unusable, type_of
from mlc.frontend.tracing import trees
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import current, library_code
from mlc.frontend.tracing.tracer import Tracer
from mlc.frontend.tracing.variables import Journal, Variable


def run_path(path: Callable[[], None]) -> bool:
    """Trace code that may not be reached, and say whether it can come to its end. If not, it raises at run time."""
    try:
        path()
    except Unreachable:
        return False
    except BaseException as error:
        if not errors.is_programs_own(error):
            raise
        effects.raise_at_run_time(error)
        return False
    return True


class _Arm:
    """One side of a branch, traced into a block of its own. Its changes to variables are in its journal only."""

    def __init__(self, path: Callable[[], None]) -> None:
        self.scope = Scope(current())
        self.journal = Journal()
        with current().discarding_on_error(self.scope), current().inside(self.scope), self.journal.opened():
            self.goes_on = run_path(path)


def branch(
    flag: bool | Tracer, if_true: Callable[[], Any], if_false: Callable[[], Any], *, is_exact: bool = False
) -> Any:
    """`if_true() if flag else if_false()`. With `is_exact`, a name for either of two arrays is never made a copy."""
    if not isinstance(flag, Tracer):
        return if_true() if flag else if_false()
    state = session()
    trace = current()
    result = Variable(DEAD)
    joined = Joined()
    if state.pure_iterations is not None:
        raise NotPure
    join = None if is_exact else state.join
    arms = [_Arm(lambda path=path: result.assign(path())) for path in (if_true, if_false)]
    live = [arm for arm in arms if arm.goes_on]
    changes = (variable for arm in live for variable in joined.memory.add(arm.journal.changes))
    changed = list(dict.fromkeys(changes))
    if join in state.plan.exact_joins:
        changed = _with_traders_together(changed, live)
    with trace.discarding_on_error(*(arm.scope for arm in arms)):
        by_arm: list[list[forms.Form]] = []
        for arm in live:
            with arm.journal.opened():
                describer = Describer(arm.scope, arms[0].journal.start, join)
                by_arm.append([describer(variable.load()) for variable in changed])
        joined.forms = {
            variable: functools.reduce(forms.join, each) for variable, *each in zip(changed, *by_arm, strict=True)
        }
        for arm in arms:
            if not arm.goes_on:
                arm.journal.changes = {}
            with trace.inside(arm.scope), arm.journal.opened():
                trace.add(ctl.YieldOp(joined.put(has_raised=not arm.goes_on)))
    blocks = [arm.scope.block for arm in arms]
    only_yields = all(block.first_op is block.last_op for block in blocks)
    if joined.types or not only_yields:
        with library_code():
            selector = condition(flag, "a condition")
        joined.take(trace.add(ctl.IfOp(selector, blocks)).results)
    else:
        joined.take([])
    if not live:
        raise Unreachable
    return result.load()


def _with_traders_together(changed: list[Variable], arms: Sequence[_Arm]) -> list[Variable]:
    """The variables, with one in place of all names that hold an array in every arm."""
    traders = [variable for variable in changed if not isinstance(variable, PendingResult)]
    for arm in arms:
        with arm.journal.opened():
            traders = [variable for variable in traders if holds_array(variable.load())]
    if len(traders) < 2:
        return changed
    return [Traded(traders), *(variable for variable in changed if variable not in traders)]


def is_among(choice: Choice, cases: Sequence[int]) -> bool | Tracer:
    """Whether the tag is one of these."""
    if id(choice.tag) in session().chosen:
        return session().chosen[id(choice.tag)] in cases
    if len(cases) in (0, len(choice.options)):
        return bool(cases)
    with library_code():
        return functools.reduce(lambda a, b: a | b, [choice.tag == case for case in cases]).with_weak(True)


def satisfies(value: Any, test: Callable[[Any], bool]) -> bool | Tracer:
    """Whether a value passes a test that is known for each of its options."""
    value = resolved(value)
    if not isinstance(value, Choice):
        return test(value)
    return is_among(value, [case for case, option in value.options.items() if test(option)])


def split(choice: Choice, path: Callable[[], Any], *, is_exact: bool = True) -> Any:
    """Trace a path once for each case of a choice, in which it and all choices with its tag stand for that option."""
    chosen = session().chosen
    tag = id(choice.tag)

    def in_case(case: int) -> Any:
        chosen[tag] = case
        try:
            return path()
        finally:
            del chosen[tag]

    def among(first: int, *rest: int) -> Any:
        if not rest:
            return in_case(first)
        return branch(is_among(choice, [first]), lambda: in_case(first), lambda: among(*rest), is_exact=is_exact)

    return among(*choice.options)


def resolved(value: Any) -> Any:
    """The option that a choice stands for in the case that is being traced, or else the value itself."""
    while isinstance(value, Choice) and id(value.tag) in session().chosen:
        value = value.options.get(session().chosen[id(value.tag)], DEAD)
        if value is DEAD:
            raise Unreachable
    return value


def by_cases(function: Callable[..., Any], *operands: Any) -> Any:
    """Call a function on operands that are no choices, once for each combination of their options."""
    operands = tuple(map(resolved, operands))
    for value in operands:
        if isinstance(value, Unusable):
            raise value.refusal()
        if isinstance(value, Choice):
            return split(value, lambda: by_cases(function, *operands))
    return function(*operands)


def by_all_cases(function: Callable[..., Any], *operands: Any) -> Any:
    """Like `by_cases`, and for the choices in tuples, lists, dicts and slices too."""
    if _first_undecided(operands) is None:
        return function(*operands)
    operands = _settled(operands)
    found = _first_undecided(operands)
    if isinstance(found, Unusable):
        raise found.refusal()
    return function(*operands) if found is None else split(found, lambda: by_all_cases(function, *operands))


def _first_undecided(nest: Any) -> Choice | Unusable | None:
    return next((leaf for leaf in leaves(nest) if isinstance(leaf, Choice | Unusable)), None)


def _settled(nest: Any) -> Any:
    """The nest with each choice whose case is being traced replaced by its option."""

    def settle(value: Any) -> Any:
        option = resolved(value)
        return value if option is value else _settled(option)

    return trees.mapped(settle, nest)


def leaves(value: Any, depth: int = 0) -> Iterator[Any]:
    """What is in a value's tuples, lists, dicts, slices and ranges, however deep."""
    kind = type_of(value)
    if depth > trees.MAX_DEPTH or not issubclass(kind, tuple | list | dict | slice | Range):
        yield value
        return
    if issubclass(kind, list | dict) and id(value) in session().records:
        heap.record_of(heap.filled(value)).require_current()
    if kind in (slice, Range):
        items = value.start, value.stop, value.step
    else:
        items = value.values() if issubclass(kind, dict) else value
    for item in items:
        yield from leaves(item, depth + 1)
