"""The patterns of a `match` statement."""

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any

from mlc.base.errors import UnsupportedError
from mlc.frontend.python import attributes, branching, errors, heap, iteration, operations
from mlc.frontend.python.expressions import evaluate
from mlc.frontend.python.frames import Frame
from mlc.frontend.python.session import call
from mlc.frontend.tracing.tracer import Tracer

_MATCH_THEMSELVES = (int, float, str, bytes, bytearray, list, tuple, dict, set, frozenset)  # as in `case int(n)`


def matches(pattern: ast.pattern, subject: Any, frame: Frame) -> bool | Tracer:
    """Whether the subject fits the pattern, whose names are bound on the way."""
    match pattern:
        case ast.MatchValue():
            return operations.truth(operations.binary("eq", subject, evaluate(pattern.value, frame)))
        case ast.MatchSingleton():
            return operations.identical(subject, pattern.value)
        case ast.MatchAs():
            flag = True if pattern.pattern is None else matches(pattern.pattern, subject, frame)
            if pattern.name is not None:
                branching.branch(flag, lambda: frame.store(pattern.name or "", subject), lambda: None)
            return flag
        case ast.MatchOr():
            misses = [lambda each=each: operations.negated(matches(each, subject, frame)) for each in pattern.patterns]
            return operations.negated(_all(misses))
        case ast.MatchSequence():
            return branching.by_cases(functools.partial(_sequence, pattern.patterns, frame=frame), subject)
        case ast.MatchClass():
            return branching.by_cases(functools.partial(_instance, pattern, frame=frame), subject)
        case ast.MatchMapping(rest=None):
            return branching.by_cases(functools.partial(_mapping, pattern, frame=frame), subject)
        case _:
            raise UnsupportedError(f"the pattern {ast.unparse(pattern)} is not supported")


def _all(tests: Sequence[Callable[[], bool | Tracer]]) -> bool | Tracer:
    """Whether all tests hold. Each runs only if those before it have held."""
    return branching.branch(tests[0](), lambda: _all(tests[1:]), lambda: False) if tests else True


def _each(patterns: Sequence[ast.pattern], values: Sequence[Any], frame: Frame) -> bool | Tracer:
    """Whether each value fits the pattern at its position."""
    return _all([lambda pair=pair: matches(*pair, frame) for pair in zip(patterns, values, strict=True)])


def _sequence(patterns: Sequence[ast.pattern], value: Any, frame: Frame) -> bool | Tracer:
    """Whether a value fits a sequence pattern. A `*name` takes the items that are left over, as a list."""
    if not issubclass(operations.kind_of(value), tuple | list | range):
        return False
    items = list(iteration.iterator_of(value))
    patterns = list(patterns)
    for position, star in enumerate(patterns):
        end = len(items) - (len(patterns) - position - 1)
        if isinstance(star, ast.MatchStar) and end >= position:
            items[position:end] = [heap.made(items[position:end])]
            patterns[position] = ast.MatchAs(None, star.name)
    return len(items) == len(patterns) and _each(patterns, items, frame)


def _instance(pattern: ast.MatchClass, value: Any, frame: Frame) -> bool | Tracer:
    """Whether a value fits a class pattern, such as `Point(x, y=0)`."""
    kind = evaluate(pattern.cls, frame)
    if not call(isinstance, value, kind):
        return False
    count = len(pattern.patterns)
    by_position: tuple[str, ...] = getattr(kind, "__match_args__", ())
    matches_itself = not hasattr(kind, "__match_args__") and issubclass(kind, _MATCH_THEMSELVES)
    most = 1 if matches_itself else len(by_position)
    if count > most:
        errors.throw(TypeError(f"{kind.__name__}() accepts {most} positional sub-patterns ({count} given)"))
    names = [*by_position[:count], *pattern.kwd_attrs]
    if not all(call(hasattr, value, name) for name in names):
        return False
    members = [value] if matches_itself and count else []
    members += [heap.filled(attributes.get(value, name)) for name in names]
    return _each([*pattern.patterns, *pattern.kwd_patterns], members, frame)


def _mapping(pattern: ast.MatchMapping, value: Any, frame: Frame) -> bool | Tracer:
    """Whether a value is a dict that has each key of a mapping pattern, with an item that fits."""
    keys = [evaluate(key, frame) for key in pattern.keys]
    if not isinstance(value, dict) or not all(operations.contains(value, key) for key in keys):
        return False
    return _each(pattern.patterns, [heap.filled(operations.get_item(value, key)) for key in keys], frame)
