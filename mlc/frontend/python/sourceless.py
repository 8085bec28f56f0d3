"""Functions that the interpreter cannot run, because their source is gone or they are generators.

Python runs their code on traced values. Their globals and cells are replaced by ones that read through the interpreter,
so captured state is still current in every call. A branch or a loop in them must be on values known while tracing.
"""

from __future__ import annotations

import dis
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from mlc.base.errors import Error, UnsupportedError
from mlc.frontend.python import attributes, errors, exports, heap, iteration, operations, source
from mlc.frontend.python.frames import Frame
from mlc.frontend.python.session import call
from mlc.frontend.python.values import ATOMS, UNBOUND, Absent, type_of
from mlc.frontend.tracing import places, trees
from mlc.frontend.tracing.dependencies import UnknownValueError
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
        return iter(_through(self, _all_items))

    def __len__(self) -> int:
        return int(_through(self, operations.length))

    def __bool__(self) -> bool:
        return bool(_through(self, operations.truth))

    def __contains__(self, item: Any) -> bool:
        return bool(_through(self, operations.contains, item))

    def __eq__(self, other: object) -> Any:
        return _through(self, functools.partial(operations.binary, "eq"), other)

    def __enter__(self) -> Any:
        return self.__enter__()

    def __exit__(self, *exception: Any) -> Any:
        return self.__exit__(*exception)


def _through(bridge: _Bridge, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Apply one of the interpreter's functions to what a bridge stands for, and give the result to the code."""
    run: _Run = object.__getattribute__(bridge, "_run")
    try:
        with places.noting_refusals([]):  # A refusal that the interpreter gets around must not count.
            return run.bridged(function(_unbridged(bridge), *_unbridged(args), **_unbridged(kwargs)))
    except UnsupportedError as error:
        places.placed(error)
        raise


def _all_items(value: Any) -> tuple[Any, ...]:
    return tuple(iteration.iterator_of(value))


def _unbridged(nest: Any) -> Any:
    """The interpreter's values for a nest that the code gives, with each bridge replaced by what it stands for."""

    def unbridge(value: Any) -> Any:
        return object.__getattribute__(value, "_value") if type(value) is _Bridge else value

    return exports.adopted(trees.mapped(unbridge, nest))


class _Globals(dict[str, Any]):
    """The globals of code without source. Each name that it reads is looked up in the interpreter's frame."""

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
    """One call of a function whose source cannot be read."""

    def __init__(self, code: types.CodeType, frame: Frame) -> None:
        self.code = code
        self.frame = frame
        self.names = _Globals(self)
        self.cells = {name: types.CellType() for name in code.co_freevars}
        self._changes = ExitStack()
        self._containers: dict[int, Any] = {}  # the lists and dicts that the code has, and may change

    def bridged(self, value: Any) -> Any:
        """One of the interpreter's values as the code gets it: itself if Python can use it directly, else a bridge."""
        value = exports.static(value)
        kind = type_of(value)
        if issubclass(kind, tuple):
            return trees.mapped_once(self.bridged, value)
        if issubclass(kind, list | dict):
            return self._bridged_container(value)
        if issubclass(kind, (*ATOMS, Traced, slice, frozenset, BaseException)) or is_bridged(value):
            return value
        if issubclass(kind, type):
            is_plain = value is not type and (issubclass(value, BaseException) or not attributes.is_guarded(value))
            return value if is_plain else _Bridge(value, self)
        is_own_iterator = issubclass(kind, Iterator) and heap.source_of(value) is None
        return value if is_own_iterator else _Bridge(value, self)

    def _bridged_container(self, container: Any) -> Any:
        """A list or a dict itself, whose changes are then followed, or a bridge if any of its items needs one."""
        if trees.mapped_once(self.bridged, container) is not container:
            return _Bridge(container, self)
        if id(container) not in self._containers:
            self._containers[id(container)] = container
            self._changes.enter_context(heap.changing(container))
        return container

    def step(self, run: Callable[[], Any]) -> Any:
        """Let the code run until it returns or yields. A refusal counts even if the code has caught it."""
        refusals: list[Error] = []
        try:
            with self._changes, places.location(None), places.noting_refusals(refusals):
                for container in self._containers.values():
                    self._changes.enter_context(heap.changing(container))
                before = self._fill_cells()
                result = run()
        except Exception:
            if not refusals:
                raise
        else:
            if not refusals:
                self._store_changes(before)
                return _unbridged(result)
        if isinstance(refusal := refusals[0], UnknownValueError):
            is_generator = self.code.co_flags & inspect.CO_GENERATOR
            refusal.hint = (_GENERATOR if is_generator else _NO_SOURCE).format(name=self.code.co_name)
        raise refusal from None

    def _fill_cells(self) -> dict[str, Any]:
        """Give the code's cells the present values of their names, and give what each then holds."""
        for name, cell in self.cells.items():
            if not isinstance(value := self.frame.look_up(name), Absent):
                cell.cell_contents = self.bridged(value)
        return {name: _contents(cell) for name, cell in self.cells.items()}

    def _store_changes(self, before: Mapping[str, Any]) -> None:
        """Assign in the frame the globals and the cells that the code has assigned."""
        for name in [name for name in self.names if not name.startswith("__")]:
            self.frame.store(name, _unbridged(self.names.pop(name)))
        for name, cell in self.cells.items():
            if _contents(cell) is not before[name]:
                self.frame.store(name, _unbridged(_contents(cell)))

    def resumed(self, generator: Iterator[Any]) -> Iterator[Any]:
        """The items of the generator that the call has given."""
        while (item := self.step(lambda: errors.natively(next, generator, UNBOUND))) is not UNBOUND:
            yield item


def run(
    code: types.CodeType, frame: Frame, defaults: Callable[[str], Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Call code whose free names are those of a frame."""
    state = _Run(code, frame)
    if _asks_identity(code):  # `flag is True` cannot be intercepted
        args, kwargs = trees.mapped(_known_if_bool, (tuple(args), dict(kwargs)))

    def bridged_values(named: Mapping[str, Any]) -> dict[str, Any]:
        return {name: state.bridged(value) for name, value in named.items()}

    def call_code() -> Any:
        function = types.FunctionType(code, state.names, closure=tuple(state.cells.values()))
        function.__defaults__ = state.bridged(defaults("__defaults__"))
        function.__kwdefaults__ = bridged_values(heap.filled(defaults("__kwdefaults__")) or {})
        return errors.natively(function, *state.bridged(tuple(args)), **bridged_values(kwargs))

    result = state.step(call_code)
    return heap.made(state.resumed(result)) if type_of(result) is types.GeneratorType else result


def _contents(cell: types.CellType) -> Any:
    return UNBOUND if cell == types.CellType() else cell.cell_contents


def _asks_identity(code: types.CodeType) -> bool:
    """Whether code may compare something with True or False by `is`."""
    inner = list(source.nested_code(code))
    has_bool = any(type(constant) is bool for each in inner for constant in each.co_consts)
    return has_bool and any(step.opname == "IS_OP" for each in inner for step in dis.get_instructions(each))


def _known_if_bool(value: Any) -> Any:
    """The value, but a traced Python bool is made known, so that `is` can compare it with True or False."""
    return exports.as_key(value) if isinstance(value, Tracer) and operations.kind_of(value) is bool else value
