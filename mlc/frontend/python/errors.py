"""Three kinds of exception meet in the interpreter, and must be told apart.

The program's own are those that Python would raise. They reach its `except` clauses, and in a branch they are raised
only if the branch is taken. A refusal ends the trace, and no user code can catch it. Anything else is a fault of mlc.
"""

import copy
import sys
import traceback
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import FrameType, FunctionType, TracebackType
from typing import Any, NoReturn

from mlc.base.errors import Error, UnsupportedError
from mlc.frontend.python.session import Activation, Session


def natively(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Let Python make a call on the program's behalf, so that what it raises is the program's own exception."""
    return function(*args, **kwargs)


def throw(error: BaseException) -> NoReturn:
    """Raise one of the program's own exceptions."""
    raise error


def is_programs_own(error: BaseException) -> bool:
    """Whether Python would raise this exception too, if it ran the function itself."""
    if isinstance(error, UnsupportedError | KeyboardInterrupt) or not isinstance(error, Exception | SystemExit):
        return False
    frames = traceback.walk_tb(error.__traceback__)
    return isinstance(error, Error) or any(frame.f_code in _PROGRAMS_CODE for frame, _ in frames)


_PROGRAMS_CODE = (natively.__code__, throw.__code__)


def note_failure(session: Session, error: BaseException) -> None:
    """Remember the user's calls that are in progress, unless a deeper one has done so for this exception."""
    if session.failure is None or session.failure[0] is not error:
        session.failure = error, [copy.copy(activation) for activation in session.stack]


def users_traceback(session: Session, error: BaseException) -> TracebackType | None:
    """The traceback that Python would have given: the user's calls, and then those of a library that raised."""
    note_failure(session, error)
    assert session.failure is not None
    entry = outside = error.__traceback__
    while entry is not None:
        if str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0] == "mlc":
            outside = entry.tb_next
        entry = entry.tb_next
    return traceback_of(session.failure[1], outside)


def traceback_of(stack: Sequence[Activation], innermost: TracebackType | None = None) -> TracebackType | None:
    """A traceback through these calls, which ends in `innermost`."""
    for activation in reversed(stack):
        file, line, _ = activation.place
        innermost = TracebackType(innermost, _frame(file, activation.name), -1, line)
    return innermost


@lru_cache(maxsize=256)
def _frame(file: str, name: str) -> FrameType:
    """A frame that names a function. It is a generator's, because that keeps no caller alive."""

    def generator() -> Any:
        yield sys._getframe()  # pyright: ignore[reportPrivateUsage]

    generator.__code__ = generator.__code__.replace(co_filename=file, co_name=name, co_qualname=name)
    return next(FunctionType(generator.__code__, {"sys": sys})())
