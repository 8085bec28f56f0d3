"""Whose code a function or a class is: the user's, which is interpreted, or a library's, which is called."""

import site
import sys
import sysconfig
import types
from functools import lru_cache
from typing import Any

from mlc.frontend.python.session import session

_INTERPRETED = ("mlc.frontend.python.prelude", "mlc.frontend.numerics.")
_INSTALLED = (
    sysconfig.get_path("stdlib"),
    sysconfig.get_path("purelib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)


def package_of(module: object) -> str:
    return str(module).partition(".")[0]


def is_interpreted(module: object) -> bool:
    """Whether it is one of mlc's own modules that are written in plain Python, for the interpreter."""
    return str(module).startswith(_INTERPRETED)


def is_users_module(name: object, file: str | None) -> bool:
    """Whether a module is the user's: it is in the jitted function's package, is `__main__`, or is not installed."""
    package = package_of(name)
    if package in ("mlc", "numpy", "builtins"):
        return False
    if package in (session().package, "__main__"):
        return True
    if file is None:
        return package not in sys.stdlib_module_names
    return not _is_installed(file)


@lru_cache(maxsize=1024)
def _is_installed(file: str) -> bool:
    return file.startswith(_INSTALLED)


def is_users_function(function: Any) -> bool:
    if not isinstance(function, types.FunctionType):
        return False
    return is_users_module(function.__globals__.get("__name__"), function.__globals__.get("__file__"))


def is_users_class(kind: type[Any], *, allows_hidden_state: bool = False) -> bool:
    """Whether a class is the user's. Unless `allows_hidden_state`, its instances must hold nothing but attributes."""
    if is_interpreted(kind.__module__):
        return True
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    has_hidden_state = any(not base.__flags__ & _HEAP_TYPE for base in kind.__mro__[:-1])
    return is_users_module(kind.__module__, file) and (allows_hidden_state or not has_hidden_state)


_HEAP_TYPE = 1 << 9  # the flag of a class that was made by a `class` statement
