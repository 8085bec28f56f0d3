"""Tracing one call of a function into a module, with all that is needed to run it as that call."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from mlc.base.collecting import without_cycle_collection
from mlc.base.errors import Error, Place, UnsupportedError
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.frontend.arrays.array import Cell
from mlc.frontend.builder import Builder
from mlc.frontend.python import attributes, branching, calls, captures, effects, errors, exports, forms, heap, lists
from mlc.frontend.python.describing import Describer
from mlc.frontend.python.forms import Either, Form
from mlc.frontend.python.guards import Guard, Input, Source
from mlc.frontend.python.origins import package_of
from mlc.frontend.python.results import ReturnDescriber, StoreDescriber
from mlc.frontend.python.session import History, Plan, Retrace, Session, Unreachable, session
from mlc.frontend.python.stores import pending_stores
from mlc.frontend.python.values import DEAD, Choice
from mlc.frontend.tracing import places, promotion, trees
from mlc.frontend.tracing.dependencies import UnknownValueError
from mlc.frontend.tracing.trace import Trace, current, library_code
from mlc.frontend.tracing.tracer import Tracer
from mlc.frontend.tracing.variables import Journal, assign_all, outside_regions
from mlc.modules.module import Module

MAX_LAST_RESORT_OPS = 20_000  # in a trace whose loops are unrolled to get past a refusal


class Call(NamedTuple):
    """One call of a function.

    `values` holds all arguments: the first `by_position` are positional, and the rest named.
    """

    function: Callable[..., Any]
    values: Sequence[Any]
    names: Sequence[str]
    by_position: int
    static: frozenset[int] = frozenset()  # the positions of the arguments that stay Python values
    specs: Mapping[int, Any] = {}
    on_device: Callable[[Any], Any] = lambda value: None

    @property
    def args(self) -> tuple[Any, ...]:
        return tuple(self.values[: self.by_position])

    @property
    def kwargs(self) -> dict[str, Any]:
        return dict(zip(self.names[self.by_position :], self.values[self.by_position :], strict=True))


@dataclass(frozen=True)
class Program:
    """A traced call: its module, what that takes and assumes, and how its results become Python's values."""

    module: Module
    inputs: list[Input]
    written: dict[int, Place | None]
    """The inputs whose new contents are the module's last results, each with the line of its first write."""
    guards: list[Guard]
    objects: list[Source]
    """What `result` and `effects` refer to."""
    locks: list[Source]
    """The objects that a call holds while it runs: the lock of each generator that it draws from."""
    stores: Form
    """The form of the first results. Building it makes the function's changes to captured objects."""
    result: Form
    effects: list[Form]
    depends_on_layout: bool


def trace_program(call: Call, plan: Plan, history: History) -> Program:
    """The function as a program for the calls that are like this one. The plan keeps what tracing has learnt."""
    return _with_retries(lambda: _attempt(call, plan, history, _finish_program), plan)


def trace_module(call: Call, history: History) -> Module:
    """The function as a module, in which what it captures is constant."""
    plan = Plan(is_module=True)
    return _with_retries(lambda: _attempt(call, plan, history, _finish_module), plan)


@without_cycle_collection()  # This also keeps finalizers out of the library calls that are watched.
def _with_retries(attempt: Callable[[], Any], plan: Plan) -> Any:
    """Trace until the plan holds. A refusal is final only once static sizes and unrolled loops have not helped."""
    first: UnsupportedError | None = None
    while True:
        try:
            return attempt()
        except Retrace:
            continue
        except _Refused as refused:
            first = first or refused.error
            if refused.had_dynamic_sizes and not plan.has_static_sizes:
                plan.has_static_sizes = True
            elif isinstance(refused.error, UnknownValueError) and refused.countable and not plan.unrolled:
                plan.unrolled = refused.countable
            else:
                break
    raise first


class _Refused(Exception):
    """Carries a refusal out of an attempt, with what another attempt could do differently."""

    def __init__(self, error: UnsupportedError, state: Session) -> None:
        self.error = error
        self.had_dynamic_sizes = bool(state.size_names)
        self.countable = state.countable


@contextmanager
def _interpreting(trace: Trace, function: Any, plan: Plan, history: History) -> Generator[Session]:
    """Give a trace a new session. An exception that leaves it gets the traceback of the user's own calls."""
    state = Session(calls.invoke, exports.static, plan, history)
    state.package = package_of(getattr(function, "__module__", None))
    state.last_op = trace.added + MAX_LAST_RESORT_OPS if plan.unrolled else None
    outer = trace.host
    trace.host = state
    try:
        with library_code(False), places.location(places.current_place()):
            yield state
    except BaseException as error:
        if isinstance(error, Error):
            places.placed(error)
        if isinstance(error, UnsupportedError):
            error.__traceback__ = errors.users_traceback(state, error)
            raise _Refused(error, state) from None
        if errors.is_programs_own(error):
            raise effects.Raised(error.with_traceback(errors.users_traceback(state, error))) from None
        raise
    finally:
        trace.host = outer


def _attempt(call: Call, plan: Plan, history: History, finish: Callable[[Builder, Any], Any]) -> Any:
    """Trace the call once into a new builder, and give what `finish` makes of that and the function's result."""
    with Builder() as builder, outside_regions():
        trace = current()
        try:
            with _interpreting(trace, call.function, plan, history) as state:
                state.builder = builder
                state.on_device = call.on_device
                state.argument_names = call.names
                state.static_arguments = call.static
                return finish(builder, _run(call))
        finally:
            trace.root.is_open = False


def _run(call: Call) -> Any:
    """The function's result, or DEAD if the program raises on every path."""
    state = session()
    values: list[Any] = []
    for position, value in enumerate(call.values):
        values.append(captures.capture(Source.argument(position), value, call.specs.get(position)))
        if state.plan.is_module:
            _read_in_full(values[-1])
    function = captures.capture(Source.of(call.function), call.function)
    captured = call._replace(values=values)
    try:
        return state.invoke(function, captured.args, captured.kwargs)
    except Unreachable:
        return DEAD
    except BaseException as error:
        if state.plan.is_module or not errors.is_programs_own(error) or not _may_fail_or_print():
            raise
        effects.raise_at_run_time(error)
        return DEAD


def _may_fail_or_print() -> bool:
    """Whether the program so far may raise or have an effect, which must then come before a later error."""
    ops = (inner for op in current().root.block.ops for inner in op.walk())
    return any(isinstance(op, ctl.CheckOp | ctl.SendOp | ten.GatherScatterOp) for op in ops)


def _read_in_full(value: Any) -> None:
    """Capture every field of each dataclass in a value, as a module has an input for every array, used or not."""
    for leaf in branching.leaves(value):
        if dataclasses.is_dataclass(leaf) and not isinstance(leaf, type):
            for field in dataclasses.fields(leaf):
                _read_in_full(heap.filled(attributes.get(leaf, field.name)))


def _written() -> dict[int, Cell]:
    """The inputs that the function writes, by position."""
    cells = {k: each.array.cell for k, each in enumerate(session().inputs) if each.array is not None}
    for cell in cells.values():
        cell.require_current()
    return {k: cell for k, cell in cells.items() if cell.first_write is not None}


def _tensors(form: Form, value: Any) -> list[Tracer]:
    """The tensors that stand for a value, each in the dtype of its form."""
    with library_code():
        pairs = zip(form.tensor_forms, forms.put(form, value), strict=True)
        return [promotion.convert(part, tensor_form.dtype) for tensor_form, part in pairs]


def _finish_program(builder: Builder, returned: Any) -> Program:
    """End the trace as a program. Its results are the stores, the returned value, and the written inputs."""
    state = session()
    for storage in state.sent:
        storage.require_current()
    stores = tuple(pending_stores()) if returned is not DEAD else ()
    written = _written()
    stores_form = StoreDescriber(state.objects).checked(stores)
    sources = {cell: state.inputs[k].source for k, cell in written.items() if state.inputs[k].source.is_passed}
    result_form = ReturnDescriber(state.objects, sources).checked(returned)
    outputs = [*_tensors(stores_form, stores), *_tensors(result_form, returned)]
    module = _finished(builder, outputs, {}, written)
    depends_on_layout = current().has_asked_layout and current().layout_matters
    return Program(
        module,
        state.inputs,
        {k: cell.first_write for k, cell in written.items()},
        state.guards,
        state.objects,
        state.locks,
        stores_form,
        result_form,
        state.effects,
        depends_on_layout,
    )


def _finish_module(builder: Builder, returned: Any) -> Module:
    """End the trace as a module. A dict with text keys or a named tuple gives named results."""
    if stores := pending_stores():
        target = captures.describe(cast(Source, heap.source_of(stores[0].args[0])))
        problem = f"a module cannot change {target or 'a global'}, which lies outside it"
        raise UnsupportedError(problem, hint="Return the new value, or call the jitted function instead.")
    if returned is DEAD:
        raise UnsupportedError("the function raises on every path, so its module would have no results")
    returned = as_arrays(returned)
    if hasattr(returned, "_asdict"):
        returned = returned._asdict()
    is_named = isinstance(returned, dict) and all(isinstance(key, str) and key for key in cast(Any, returned))
    if is_named:
        return _finished(builder, [], cast(Any, returned), _written())
    return _finished(builder, trees.flatten(returned)[0], {}, _written())


def as_arrays(value: Any) -> Any:
    """A value as a module can return it, with one type for each result.

    A run-time list becomes an array, a dataclass becomes a dict, and a choice among numbers takes one dtype.
    """
    if heap.growing(heap.filled(value)) is not None:
        return lists.as_array(value)
    if isinstance(value, tuple | list | dict):
        return trees.mapped_once(as_arrays, value)
    if isinstance(value, Choice):
        describer = Describer(start=0)
        form = forms.promoted(describer(value), describer(value))
        if isinstance(form, Either):
            raise value.refusal()
        return as_arrays(form.take(iter(_tensors(form, value))))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: as_arrays(attributes.get(value, field.name)) for field in dataclasses.fields(value)}
    return value


def _finished(
    builder: Builder, results: Sequence[Any], named: Mapping[str, Any], written: Mapping[int, Cell]
) -> Module:
    """The builder's module, with these results and then the final contents of the inputs that are written."""
    with library_code():
        contents = {position: cell.read() for position, cell in written.items()}
    return builder.finish_with_writes(results, named, contents)


def inline(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], history: History) -> Any:
    """Record a call into the open trace."""
    trace = current()
    if isinstance(trace.host, Session):
        return trace.host.call(function, args, kwargs)
    plan = Plan(is_module=True)

    def attempt() -> Any:
        journal = Journal()
        with trace.tentatively(), _interpreting(trace, function, plan, history) as state, journal.opened():
            captured = captures.capture(Source.of(function), function)
            given, named = exports.adopted((tuple(args), dict(kwargs)))
            result = as_arrays(state.invoke(captured, given, named))
            if pending_stores():
                raise UnsupportedError("a function that is inlined into a builder cannot change captured objects")
        assign_all(journal.changes)
        return result

    return _with_retries(attempt, plan)
