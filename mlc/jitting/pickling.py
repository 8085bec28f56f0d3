"""What a jitted function needs to travel to another process, besides what pickle or cloudpickle sends by itself."""

import functools
import sys
import types
from collections.abc import Iterator
from typing import Any

from mlc.frontend.python import source
from mlc.frontend.python.values import Inlined

UNDECORATED = "._undecorated"


def find(module: str, qualified_name: str) -> Any:
    """What a module that has been imported has under a dotted name, or None."""
    return functools.reduce(lambda x, name: getattr(x, name, None), qualified_name.split("."), sys.modules.get(module))


def renamed(function: types.FunctionType) -> types.FunctionType:
    """A copy of the function under a name of its own, by which pickle can refer to it. cloudpickle sends it whole."""
    copy = types.FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    functools.update_wrapper(copy, function)
    copy.__qualname__ = function.__qualname__ + UNDECORATED
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def source_texts(function: Any) -> list[tuple[str, str]]:
    """The name and the text of each source file that a worker may not have.

    Those are the files of the function, and of the functions that it refers to in its own module or in `__main__`.
    """
    texts: dict[tuple[str, str], None] = {}
    seen: set[int] = set()
    pending = [function]
    modules = ("__main__", getattr(function, "__module__", None))
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, types.FunctionType) and value.__module__ in modules:
            if (found := source.find(value.__code__, value.__globals__)) is not None:
                texts[value.__code__.co_filename, found.text] = None
            pending += _referred_to(value)
        elif isinstance(value, Inlined):
            pending.append(value.unwrapped())
        elif isinstance(value, type) and value.__module__ in modules:
            pending += vars(value).values()
    return list(texts)


def _referred_to(function: types.FunctionType) -> Iterator[Any]:
    """The values of the globals that a function's code names, and of its cells."""
    names = (name for code in source.nested_code(function.__code__) for name in code.co_names)
    yield from (function.__globals__[name] for name in names if name in function.__globals__)
    yield from (cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType())
