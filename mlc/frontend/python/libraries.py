"""Calls into other libraries, which run once, while tracing, on values that are all known.

That is right only if the call would give the same every time and changes nothing. So it is watched, and refused if it
reads a clock or a file, writes anywhere, or draws from a global random generator.
"""

import datetime
import io
import random
import sys
import types
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.python import errors, exports, heap
from mlc.frontend.python.exports import Loan
from mlc.frontend.python.origins import package_of
from mlc.frontend.tracing.places import placed

_OUTSIDE_MODULES = frozenset("time posix nt io _io _socket select _posixsubprocess _uuid resource".split())
_HARMLESS = frozenset(
    "fspath getpid cpu_count sched_getaffinity text_encoding _path_normpath _path_splitroot_ex".split()
)
_OUTSIDE_FUNCTIONS = frozenset(
    """builtins.print builtins.input builtins.exec builtins.breakpoint builtins.id builtins.globals builtins.locals
    os.getenv os.putenv numpy.seterr numpy.set_printoptions numpy.fromfile""".split()
)
# These packages may touch the world during a watched call, as an import reads files, without it being refused.
_BOOKKEEPERS = frozenset(
    "importlib _frozen_importlib _frozen_importlib_external warnings _py_warnings linecache logging".split()
)


def name_of(function: Any) -> str:
    """The name of a function with that of its module, as a refusal shows it."""
    owner = getattr(function, "__self__", None)
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)
    module = getattr(function, "__module__", None) or type(owner).__module__
    return f"{module}.{name}"


def _looks_outside(function: Any) -> bool:
    """Whether a function that is written in C reads or changes the world."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, io.IOBase):
        return not isinstance(owner, io.StringIO | io.BytesIO)
    if isinstance(owner, type) and issubclass(owner, datetime.date):
        return function.__name__ in ("now", "utcnow", "today")
    is_system_call = isinstance(function, types.BuiltinFunctionType) and function.__module__ in _OUTSIDE_MODULES
    return is_system_call and function.__name__ not in _HARMLESS


def _refusal(function: Any) -> Exception:
    name = name_of(function).removeprefix("builtins.")
    refusal = exports.changes_state(f"{name} reads or changes something outside the function")
    if "random" in name.lower():
        refusal.hint = "Make rng = np.random.default_rng(seed), here or outside, and call rng.random() or rng.normal()."
    return placed(refusal)


def _generators() -> list[tuple[Callable[[], Any], Callable[[Any], None]]]:
    """How to get and to set the state of each global random generator."""
    found: list[tuple[Callable[[], Any], Callable[[Any], None]]] = [(random.getstate, random.setstate)]
    if (module := sys.modules.get("numpy.random")) is not None:
        found.append((module.get_state, module.set_state))
    return found


def _is_bookkeeping(frame: types.FrameType | None) -> bool:
    """Whether a frame is running for an import, a warning or a log that the watched call has led to."""
    while frame is not None:
        package = package_of(frame.f_globals.get("__name__"))
        if package == "mlc":
            return False
        if package in _BOOKKEEPERS:
            return True
        frame = frame.f_back
    return False


@contextmanager
def _watched(function: Any) -> Generator[None]:
    """Refuse a call that is made inside this context if it touches the world, even if it catches that refusal."""
    is_unseeded = function in (random.Random, random.SystemRandom)
    if _looks_outside(function) or name_of(function) in _OUTSIDE_FUNCTIONS or is_unseeded:
        raise _refusal(function)
    seen: list[Any] = []

    def watch(frame: types.FrameType | None, event: str, called: Any) -> None:
        touches_world = event == "c_call" and (_looks_outside(called) or called is print)
        if touches_world and not _is_bookkeeping(frame):
            seen.append(called)
            raise _refusal(function)

    states = [(get, restore, get()) for get, restore in _generators()]
    can_watch = sys.getprofile() is None  # a running profiler is left alone, as its hook could not be put back
    try:
        if can_watch:
            sys.setprofile(watch)
        yield
    finally:
        if can_watch:
            sys.setprofile(None)
        for get, restore, before in states:
            if exports.fingerprint(get()) != exports.fingerprint(before):
                restore(before)
                seen.append(get)
        if seen:
            raise _refusal(function) from None


def call_pure(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a function that is known to change nothing and to read nothing but its arguments."""
    loan = Loan()
    wanted = f"an argument of {getattr(function, '__name__', 'this call')}"
    return loan.settle(errors.natively(function, *loan.plain(args, wanted), **loan.plain(kwargs, wanted)))


def call_in_place(function: Callable[..., Any], array: TracedArray, *args: Any) -> None:
    """Call a function that changes nothing but its first argument, an array whose elements are known."""
    array.require_writeable()
    loan = Loan()
    elements = loan.plain(array, "").copy()
    errors.natively(function, elements, *loan.plain(args, "an operand"))
    array.write(elements)


def call_library(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], method: str | None = None) -> Any:
    """Call a library's function, or the named method of an object, now and on plain values.

    The call is refused if an argument is not known or if it touches the world. Its changes to lists and dicts are kept.
    """
    loan = Loan(may_change=True)
    wanted = f"an argument of {method or name_of(function)}, which mlc cannot compile"
    lent, lent_args, lent_kwargs = loan.plain((function, tuple(args), dict(kwargs)), wanted)
    target = lent if method is None else errors.natively(getattr, lent, method)
    is_seeded = target is random.Random and bool(args) and args[0] is not None
    with ExitStack() as stack:
        for given, container in zip((*args, *kwargs.values()), (*lent_args, *lent_kwargs.values()), strict=True):
            if isinstance(container, list | dict):
                watcher = heap.changing(given) if container is given else _unchanged(container, target)
                stack.enter_context(watcher)
        if not is_seeded:
            stack.enter_context(_watched(target))
        result = errors.natively(target, *lent_args, **lent_kwargs)
    return loan.settle(result)


@contextmanager
def _unchanged(container: Any, function: Any) -> Generator[None]:
    """Refuse a change to the lent copy of a list or a dict, because it would be lost."""
    before = exports.fingerprint(container)
    yield
    if exports.fingerprint(container) != before:
        raise exports.changes_state(f"{name_of(function)} changes a {type(container).__name__} of traced values")
