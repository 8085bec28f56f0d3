"""The table through which NumPy's functions, and a traced array's methods and operators, find their definitions."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from mlc.base.errors import Error, UnsupportedError
from mlc.frontend.tracing.places import placed

DEFINITIONS: dict[str, Callable[..., Any]] = {}
"""By the name that NumPy has for each: "sum", "linalg.norm", "ufunc.reduce", "ndarray.__getitem__"."""

_HINT = "docs/numpy.md lists the functions that compile."


class MissingError(UnsupportedError, AttributeError):
    """A function that mlc lacks. It is an AttributeError too, so that `hasattr` answers no."""


def lookup(name: str) -> Callable[..., Any]:
    if (definition := DEFINITIONS.get(name)) is None:
        raise placed(UnsupportedError(f"numpy.{name} is not supported on traced arrays", hint=_HINT))
    return definition


def missing(name: str) -> Error:
    return placed(MissingError(f"{name} is not supported", hint=_HINT))


def refuse_attribute(name: str) -> NoReturn:
    """`mlc.__getattr__`, which tells an array function that mlc lacks from a misspelling."""
    if not name.startswith("_") and callable(vars(np).get(name)):
        raise missing(f"mlc.{name}")
    raise AttributeError(f"module 'mlc' has no attribute {name!r}")
