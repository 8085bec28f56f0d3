"""The table through which NumPy's functions, and a traced array's methods and operators, find their definitions."""

from collections.abc import Callable
from typing import Any

from mlc.base.errors import UnsupportedError
from mlc.frontend.places import placed

DEFINITIONS: dict[str, Callable[..., Any]] = {}
"""By the name that NumPy has for each: "sum", "linalg.norm", "ufunc.reduce", "ndarray.__getitem__"."""


def lookup(name: str) -> Callable[..., Any]:
    if (definition := DEFINITIONS.get(name)) is None:
        hint = "docs/numpy.md lists the functions that compile."
        raise placed(UnsupportedError(f"numpy.{name} is not supported on traced arrays", hint=hint))
    return definition
