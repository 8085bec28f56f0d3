"""The state of one run of the interpreter, and what it leaves for the next."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from xdsl.ir import Block, Operation, SSAValue

from mlc.base.algebra import Expr
from mlc.base.errors import Place, UnsupportedError
from mlc.frontend.arrays.storage import Storage
from mlc.frontend.builder import Builder
from mlc.frontend.python.guards import Guard, Input, Source
from mlc.frontend.tracing.dependencies import Provenance, UnknownValueError
from mlc.frontend.tracing.trace import Host, current

CHANGES_ALLOWED = 2  # values of a size or a captured number that are compiled in, before it becomes an input


class Retrace(BaseException):
    """The plan has changed, so the function must be traced again from its start."""


class Unreachable(BaseException):
    """Every path to this point has raised at run time."""


class NotPure(BaseException):
    """A loop that was being tried as plain Python needs the compiled program after all."""


@dataclass
class History:
    """What all compilations of one function have seen."""

    values: dict[Hashable, set[Hashable]] = field(default_factory=dict[Hashable, set[Hashable]])
    constants: dict[Source, Any] = field(default_factory=dict[Source, Any])  # what `mlc.constant` has frozen

    def copy(self) -> History:
        return History({what: set(seen) for what, seen in self.values.items()}, dict(self.constants))

    def keeps_changing(self, what: Hashable, value: Hashable) -> bool:
        """Note one more value of a size or a number, and say whether it has had too many to compile for each."""
        seen = self.values.setdefault(what, set())
        if len(seen) <= CHANGES_ALLOWED:
            seen.add(value)
        return len(seen) > CHANGES_ALLOWED


@dataclass
class Plan:
    """How to trace one call. Each entry was learnt from an attempt that could not go on without it."""

    is_module: bool = False
    """Whether the result is a module for any caller, so that no guard can protect an assumption about its inputs."""
    has_static_sizes: bool = False
    fixed: set[Source] = field(default_factory=set[Source])
    """Inputs whose values Python needs."""
    fixed_sizes: set[tuple[Source, int]] = field(default_factory=set[tuple[Source, int]])
    exact_joins: set[Hashable] = field(default_factory=set[Hashable])
    """Joins that must keep arrays apart instead of copying them."""
    unrolled: set[Hashable] = field(default_factory=set[Hashable])
    """Loops that are unrolled as a last resort, because the function was refused with them rolled."""
    read_only: set[Source] = field(default_factory=set[Source])
    """Arrays that the function tries to write, and must not."""
    read_lists: set[Source] = field(default_factory=set[Source])
    """Captured lists that are appended to and also read."""
    aliases: dict[Source, Source] = field(default_factory=dict[Source, Source])
    """For an array that is passed or captured twice and is written, the source of the first input that it is."""


@dataclass
class Activation:
    """A call in progress, for tracebacks."""

    name: str
    place: Place


class Session(Host):
    """The state of one attempt at tracing a call: what it has captured, and where the interpreter is."""

    def __init__(
        self,
        invoke: Callable[[Any, Sequence[Any], Mapping[str, Any]], Any],
        export: Callable[[Any], Any],
        plan: Plan,
        history: History,
    ) -> None:
        """`invoke` calls anything as the interpreter does, and `export` readies a value for code outside it."""
        self.invoke = invoke
        self.export = export
        self.plan = plan
        self.history = history
        self.builder: Builder | None = None  # none if the function is inlined into another's builder
        self.package = ""  # of the jitted function, whose code is the user's wherever it is installed
        self.on_device: Callable[[Any], Any] = lambda value: None
        self.argument_names: Sequence[str] = ()
        self.static_arguments: frozenset[int] = frozenset()
        self._input_names: set[str] = set()

        self.guards: list[Guard] = []
        self.inputs: list[Input] = []
        self.captured: dict[Source, Any] = {}
        self.examples: dict[Source, Any] = {}  # the values as they are in this call
        self.originals: dict[int, tuple[Source, Any]] = {}  # the captured objects that can change, by identity
        self.size_names: dict[int, str] = {}
        self.mixed: dict[SSAValue | None, Any] = {}  # the NumPy scalars that may be Python numbers
        self.records: dict[int, Any] = {}  # by the identity of a list, a dict or an object
        self.effects: list[Any] = []  # what the program can ask Python to perform
        self.objects: list[Source] = []  # what effects and results refer to
        self.locks: list[Source] = []  # the objects that a call holds locked while it runs
        self.sent: list[Storage] = []  # one for each array whose copy is appended to a captured list
        self.raised: list[type[BaseException]] = []  # the types of exception that the effects raise

        self.stack: list[Activation] = []
        self.failure: tuple[BaseException, list[Activation]] | None = None  # the last exception, and its calls
        self.call_depth = 0
        self.last_op: int | None = None  # the limit on the trace's ops, if loops are unrolled as a last resort
        self.join: Hashable = None  # the statement that is running
        self.chosen: dict[int, int] = {}  # the case that is being traced, by the identity of a choice's tag
        self.loops: list[tuple[Block, int, int | None]] = []  # the body, start and trip count of each open loop
        self.pranges: list[Any] = []  # the ranges that `mlc.prange` has made
        self.countable: set[Hashable] = set()  # the loops that are not too long to unroll as a last resort
        self.pure_iterations: int | None = None  # how many are left, while a loop is tried as plain Python

    def call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Call a function through the interpreter, on behalf of code outside it."""
        return self.export(self.invoke(function, args, kwargs))

    def input_name(self, wanted: str) -> str:
        """A name that no other input has."""
        name = wanted if wanted not in self._input_names else f"{wanted} ({len(self._input_names)})"
        self._input_names.add(name)
        return name

    def will_add(self, op: Operation) -> None:
        """Stop a loop that is being tried as plain Python, or a last resort that has grown too long."""
        if self.pure_iterations is not None:
            op.drop_all_references()
            raise NotPure
        if self.last_op is not None and current().added > self.last_op:
            op.drop_all_references()
            raise UnsupportedError("the function is too long with its loops unrolled")

    def separate(self, joins: frozenset[Hashable]) -> None:
        """Trace again with these joins exact, unless they all are already."""
        if not joins <= self.plan.exact_joins:
            self.plan.exact_joins |= joins
            raise Retrace

    def rank_depends_on(self, size: Expr) -> None:
        """Trace again with static sizes if any became dynamic by changing often. Declared dynamic sizes stay so."""
        if self.size_names and not self.plan.has_static_sizes:
            self.plan.has_static_sizes = True
            raise Retrace

    def reveal(self, provenance: Provenance, error: UnknownValueError) -> None:
        """Make a value known if that can be done: by unrolling its loops, or by tracing again with its inputs fixed."""
        if not self.can_fix(provenance):
            return
        if provenance.bodies:
            error.bodies = frozenset(provenance.bodies)
            return
        fixed = {self.inputs[position].source for position in provenance.inputs}
        fixed_sizes = {(self.inputs[position].source, axis) for position, axis in provenance.sizes}
        if not (fixed <= self.plan.fixed and fixed_sizes <= self.plan.fixed_sizes):
            self.plan.fixed |= fixed
            self.plan.fixed_sizes |= fixed_sizes
            raise Retrace

    def can_fix(self, provenance: Provenance) -> bool:
        """Whether the inputs behind a value can be compiled in. A passed array changes too often for that."""
        if self.plan.is_module:
            return not (provenance.inputs or provenance.sizes)
        given = [self.inputs[position] for position in provenance.inputs]
        return not any(each.source.is_passed and each.array is not None for each in given)


def session() -> Session:
    """The session of the trace that is open."""
    return cast(Session, current().host)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call anything as the interpreted program would."""
    return session().invoke(function, args, kwargs)


def needs_unrolling(problem: str, hint: str, since: int = 0) -> UnknownValueError:
    """A refusal that can be avoided by unrolling the open loops which began after the time `since`."""
    error = UnknownValueError(problem, hint=hint)
    error.bodies = frozenset(body for body, start, _ in session().loops if start > since)
    return error
