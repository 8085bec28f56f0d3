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
    """The function under a name of its own, by which pickle can refer to it. cloudpickle sends it whole."""
    f = function
    copy = types.FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
    functools.update_wrapper(copy, f)
    copy.__qualname__ = f.__qualname__ + UNDECORATED
    copy.__kwdefaults__ = f.__kwdefaults__
    return copy


def source_texts(function: Any) -> list[tuple[str, str]]:
    """The name and the text of each file that a worker may not have: those of the function and its helpers there."""
    texts: dict[tuple[str, str], None] = {}
    seen: set[int] = set()
    pending = [function]
    modules = ("__main__", getattr(function, "__module__", None))
    while pending:
        if id(value := pending.pop()) in seen:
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
