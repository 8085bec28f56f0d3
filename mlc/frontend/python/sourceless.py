"""Functions that the interpreter cannot run, because their source is gone or they are generators.

Python runs their code on traced values. Their globals and cells are replaced by ones that read through the interpreter,
so captured state is still current in every call. A branch or a loop in them must be on values known while tracing.
"""

from __future__ import annotations

import dis
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, cast

from mlc.base.errors import UnsupportedError
from mlc.frontend.python import attributes, errors, exports, heap, iteration, operations, source
from mlc.frontend.python.frames import Frame
from mlc.frontend.python.session import call
from mlc.frontend.python.values import ATOMS, DEAD, UNBOUND, Inlined, Method
from mlc.frontend.tracing import places, trees
from mlc.frontend.tracing.provenance import UnknownValueError
from mlc.frontend.tracing.tracer import Traced, Tracer

_NO_SOURCE = (
    "The source of {name} cannot be read, as under `exec` or `python -c`, so its own branches, loops and conversions\n"
    "run in Python, while tracing. Put it in a file, or use mlc.cond, mlc.while_loop and mlc.fori_loop."
)
_GENERATOR = "{name} is a generator, which runs in Python while tracing. Write it as a loop that fills a list."


class _Bridge:
    """Stands for a module, a function or an object, and sends whatever is done with it through the interpreter."""

    __slots__ = ("_run", "_value")
    __hash__ = None  # pyright: ignore[reportAssignmentType]

    def __init__(self, value: Any, run: _Run) -> None:
        object.__setattr__(self, "_value", value)
        object.__setattr__(self, "_run", run)

    def __getattribute__(self, name: str) -> Any:
        return _through(self, attributes.get, name)

    def __setattr__(self, name: str, value: Any) -> None:
        _through(self, attributes.assign, name, value)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _through(self, call, *args, **kwargs)

    def __getitem__(self, index: Any) -> Any:
        return _through(self, operations.get_item, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        _through(self, operations.set_item, index, value)

    def __iter__(self) -> Iterator[Any]:
        return iter(_through(self, lambda value: tuple(iteration.iterator_of(value))))

    def __len__(self) -> int:
        return int(_through(self, operations.length))

    def __bool__(self) -> bool:
        return bool(_through(self, operations.truth))

    def __contains__(self, item: Any) -> bool:
        return bool(_through(self, operations.contains, item))

    def __eq__(self, other: object) -> Any:
        return _through(self, lambda a, b: operations.binary("eq", a, b), other)

    def __enter__(self) -> Any:
        return self.__enter__()

    def __exit__(self, *exception: Any) -> Any:
        return self.__exit__(*exception)


def _through(bridge: _Bridge, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    run: _Run = object.__getattribute__(bridge, "_run")
    try:
        with places.noting_refusals([]):  # those that the interpreter finds a way around
            return run.bridged(function(_unbridged(bridge), *_unbridged(args), **_unbridged(kwargs)))
    except UnsupportedError as error:
        places.placed(error)
        raise


def _unbridged(nest: Any) -> Any:
    def unbridge(value: Any) -> Any:
        return object.__getattribute__(value, "_value") if type(value) is _Bridge else value

    return exports.adopted(trees.mapped(unbridge, nest))


class _Globals(dict[str, Any]):
    def __init__(self, run: _Run) -> None:
        super().__init__(__builtins__={}, __name__=run.frame.environment.function.__module__)
        self.run = run

    def __missing__(self, name: str) -> Any:
        if (value := self.run.frame.look_up(name)) is UNBOUND:
            raise KeyError(name)
        return self.run.bridged(value)


def is_bridged(function: Any) -> bool:
    """Whether code without source has made this function, so that it reads through the interpreter already."""
    return isinstance(getattr(function, "__globals__", None), _Globals)


class _Run:
    """One call of such a function."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.changes = ExitStack()
        self._watched: set[int] = set()

    def bridged(self, value: Any) -> Any:
        value = exports.static(value)
        kind = cast(type[Any], type(value))
        if issubclass(kind, tuple):
            return trees.mapped_once(self.bridged, value)
        if issubclass(kind, list | dict):
            if any(self.bridged(item) is not item for item in (value.values() if isinstance(value, dict) else value)):
                return _Bridge(value, self)
            if id(value) not in self._watched:
                self._watched.add(id(value))
                self.changes.enter_context(heap.changing(value))
            return value
        if issubclass(kind, (*ATOMS, Traced, slice, frozenset, BaseException)) or is_bridged(value):
            return value
        if issubclass(kind, type):
            is_plain = value is not type and (issubclass(value, BaseException) or not attributes.is_guarded(value))
            return value if is_plain else _Bridge(value, self)
        is_interpreters = issubclass(kind, types.ModuleType | Method | Inlined) or callable(value)
        is_iterator = isinstance(value, Iterator) and heap.source_of(value) is None
        return _Bridge(value, self) if is_interpreters or not is_iterator else value


def run(
    code: types.CodeType, frame: Frame, defaults: Callable[[str], Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Call code whose free names are those of a frame."""
    state = _Run(frame)
    names = _Globals(state)
    free = {name: frame.look_up(name) for name in code.co_freevars}
    cells = {
        name: types.CellType() if value is UNBOUND or value is DEAD else types.CellType(state.bridged(value))
        for name, value in free.items()
    }
    before = {name: _contents(cell) for name, cell in cells.items()}
    function = types.FunctionType(code, names, None, state.bridged(defaults("__defaults__")), tuple(cells.values()))
    function.__kwdefaults__ = {
        name: state.bridged(value) for name, value in (heap.filled(defaults("__kwdefaults__")) or {}).items()
    }
    if _asks_identity(code):  # `flag is True` cannot be intercepted
        args, kwargs = trees.mapped(_known_if_bool, (tuple(args), dict(kwargs)))
    refusals: list[Any] = []
    try:
        with state.changes, places.location(None), places.noting_refusals(refusals):
            result = errors.natively(
                function, *state.bridged(tuple(args)), **{name: state.bridged(value) for name, value in kwargs.items()}
            )
    except BaseException as error:
        if not isinstance(error, Exception) or not refusals:
            raise
    else:
        if not refusals:
            _store_changes(
                frame,
                names,
                {name: _contents(cell) for name, cell in cells.items() if _contents(cell) is not before[name]},
            )
            return _unbridged(result)
    if isinstance(refusal := refusals[0], UnknownValueError):
        refusal.hint = _NO_SOURCE.format(name=code.co_name)
    raise refusal from None


def _contents(cell: types.CellType) -> Any:
    return UNBOUND if cell == types.CellType() else cell.cell_contents


def _store_changes(frame: Frame, names: _Globals, cells: Mapping[str, Any]) -> None:
    assigned = {name: value for name, value in names.items() if not name.startswith("__")}
    for name, value in {**assigned, **cells}.items():
        frame.store(name, _unbridged(value))


def _asks_identity(code: types.CodeType) -> bool:
    inner = list(source.nested_code(code))
    has_bool = any(type(constant) is bool for each in inner for constant in each.co_consts)
    return has_bool and any(step.opname == "IS_OP" for each in inner for step in dis.get_instructions(each))


def _known_if_bool(value: Any) -> Any:
    return exports.as_key(value) if isinstance(value, Tracer) and operations.kind_of(value) is bool else value
