"""Which line of the user's program an op or an error belongs to."""

import inspect
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

from xdsl.dialects.builtin import FileLineColLoc

from mlc.base.errors import Error, Place, UnsupportedError
from mlc.dialects import attributes

_LIBRARIES = ("mlc", "numpy", "contextlib")
_refusals: ContextVar[list[Error] | None] = ContextVar("mlc.refusals", default=None)
_stated: ContextVar[Place | None] = ContextVar("mlc.place", default=None)


@contextmanager
def location(place: Place | None) -> Generator[None]:
    """Attribute what is traced inside to `place`, such as a node of a model. None means the line on Python's stack."""
    token = _stated.set(place)
    try:
        yield
    finally:
        _stated.reset(token)


def move_to(place: Place) -> None:
    """Change the place of the innermost `location`."""
    _stated.set(place)


def current_place() -> Place:
    """The innermost line on the stack that is not in a library."""
    if (stated := _stated.get()) is not None:
        return stated
    frame = inspect.currentframe()
    assert frame is not None
    while frame.f_back is not None and _is_library(frame.f_globals.get("__name__")):
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno or 0)


def current_location() -> FileLineColLoc:
    return _location(current_place())


def placed(error: Error) -> Error:
    """The error, at the current place unless it has one."""
    error.place = error.place or current_place()
    is_refusal = isinstance(error, UnsupportedError) and not isinstance(error, AttributeError)
    if is_refusal and (refusals := _refusals.get()) is not None:
        refusals.append(error)
    return error


@contextmanager
def noting_refusals(refusals: list[Error]) -> Generator[None]:
    """Collect the refusals that are raised inside, for code that might catch one and go on."""
    token = _refusals.set(refusals)
    try:
        yield
    finally:
        _refusals.reset(token)


@contextmanager
def placing() -> Generator[None]:
    """Give the errors raised inside the current place."""
    try:
        yield
    except Error as error:
        placed(error)
        raise


@lru_cache(maxsize=1024)
def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


_location = lru_cache(maxsize=4096)(attributes.location)
