"""What a model keeps between calls: resource variables, and the state tensors of recurrent layers.

Operators read and assign variables in the order of the file, so tracing only has to remember each one's latest value.
A variable that one call leaves for the next becomes state of the module: an input, and a result with its last value.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from mlc.base.dtypes import BOOL
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.builder import Builder
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import budget, flow
from mlc.importers.tflite.model import ABSENT, Operator, Subgraph, Tensor
from mlc.importers.values import Value, tensor

RECURRENT_LAYERS = ("LSTM", "RNN", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN")
"""The operators that update their state tensors."""


@dataclass(frozen=True)
class Handle:
    """Stands for the resource variable of this name, in every subgraph."""

    container: str
    name: str

    @staticmethod
    def of(container: bytes | None, name: bytes | None) -> "Handle":
        return Handle(*((raw or b"").decode(errors="backslashreplace") for raw in (container, name)))


Variable: TypeAlias = Handle | Tensor
Pattern: TypeAlias = tuple[int | None, ...]  # a shape, with None for a dynamic size


class Effects(NamedTuple):
    """The variables that an operator may read and assign, in the subgraphs that it calls too."""

    reads: set[Variable]
    writes: set[Variable]


def effects(subgraphs: Sequence[Subgraph], file: str) -> dict[Operator, Effects]:
    """The effects of each operator of the first subgraph. It is empty for a model that has no variables."""
    main = subgraphs[0]
    handles = {op: _handle(op) for graph in subgraphs for op in graph.operators if op.type == "VAR_HANDLE"}
    if not handles and not any(x.is_state for graph in subgraphs for x in graph.tensors):
        return {}

    def describe(graph: Subgraph) -> tuple[int, list[Subgraph]]:
        return len(graph.operators), [subgraphs[index] for op in graph.operators for index in op.subgraphs]

    budget.require_inlinable(file, main, describe)  # which bounds the work below
    named = {index: handles[op] for op in main.operators if op in handles for index in op.outputs}

    def of(operator: Operator) -> Effects:
        inner = [(main, operator), *_called(subgraphs, operator)]
        touched: set[Variable] = {handles[op] for _, op in inner if op in handles}
        for index in operator.inputs:
            if index in named:
                touched.add(named[index])
            elif index != ABSENT and main.tensors[index].type == "RESOURCE":  # it has come through a loop or a call
                touched.update(handles.values())
        types = {op.type for _, op in inner}
        reads = set(touched if "READ_VARIABLE" in types else ())
        writes = set(touched if "ASSIGN_VARIABLE" in types else ())
        for graph, op in inner:
            states = [graph.tensors[index] for index in op.inputs if index != ABSENT and graph.tensors[index].is_state]
            reads.update(states)
            writes.update(states if op.type in RECURRENT_LAYERS else ())
        return Effects(reads, writes)

    return {operator: of(operator) for operator in main.operators}


def _handle(operator: Operator) -> Handle:
    return Handle.of(getattr(operator.options, "container", None), getattr(operator.options, "sharedName", None))


def _called(subgraphs: Sequence[Subgraph], caller: Operator) -> Iterator[tuple[Subgraph, Operator]]:
    """The operators of every subgraph that this one can reach."""
    pending = list(caller.subgraphs)
    seen = set[int]()
    while pending:
        if (index := pending.pop()) not in seen:
            seen.add(index)
            for operator in subgraphs[index].operators:
                pending += operator.subgraphs
                yield subgraphs[index], operator


def cut(
    whole: Subgraph, fed: Sequence[int], outputs: Sequence[int], found: dict[Operator, Effects]
) -> tuple[Subgraph, set[Variable]]:
    """The subgraph that computes these outputs in every call, and the variables that it both reads and assigns.

    An operator that assigns a variable is needed if any needed operator reads it, even one that comes earlier.
    """
    given = {whole.tensors[index] for index in fed}
    writers: set[Operator] = set()
    while True:
        graph = whole.cut(fed, outputs, writers)
        read: set[Variable] = {whole.tensors[index] for index in outputs}
        read.update(variable for op in graph.operators if op in found for variable in found[op].reads)
        read -= given
        needed = {op for op, effect in found.items() if effect.writes & read}
        if needed == writers:
            return graph, {variable for op in needed if op.type != "CALL_ONCE" for variable in found[op].writes & read}
        writers = needed


def blank(form: Tensor) -> int:
    """What a state tensor is filled with at first. LiteRT heeds the zero point of int8 alone."""
    return form.quantization.zero.item() if form.quantization and form.type == "INT8" else 0


class Variables:
    """The value of each variable at the point that tracing has reached."""

    def __init__(
        self,
        builder: Builder,
        taken: Collection[str],
        changing: Collection[Variable],
        patterns: dict[Variable, Pattern],
    ) -> None:
        """`taken` are the names of the other ports. `patterns` are the shapes of state that earlier traces found."""
        self._builder = builder
        self._taken = set(taken)
        self._changing = changing
        self._patterns = patterns
        self._values: dict[Variable, Value] = {}
        self._inputs: dict[Variable, tuple[str, Tracer]] = {}
        self._started: tuple[str, Tracer] | None = None
        self._is_initializing = False

    def declare_state_tensors(self, subgraphs: Sequence[Subgraph]) -> None:
        """Make each layer's state an input. One with a dynamic batch starts with no rows, and its layer adds them."""
        for form in (x for graph in subgraphs for x in graph.tensors if x in self._changing):
            held = self._declared(form, form.shape, form.dtype)
            is_preset = blank(form) != 0 and None not in self._patterns[form]
            self._values[form] = fn.where(self._has_started(), held, blank(form)) if is_preset else held

    def initialize(self, run: Callable[[], object]) -> None:
        """Trace the subgraph that runs once. What it assigns is what the first call finds in those variables."""
        if current().is_nested:
            raise UnsupportedError("CALL_ONCE is not supported inside a loop or a branch")
        before = dict(self._values)
        self._is_initializing = True
        run()
        self._is_initializing = False
        for variable, initial in list(self._values.items()):
            if variable in before and before[variable] is not initial:
                raise UnsupportedError(f"variable {variable.name!r} is assigned before CALL_ONCE initializes it")
            if variable not in before and variable in self._changing:
                self._values[variable] = self._starting_from(variable, tensor(initial))

    def _starting_from(self, variable: Variable, initial: Tracer) -> Value:
        """A variable's value as a call starts: `initial` in the first call, and afterwards its state input."""
        held = self._declared(variable, _pattern(initial), initial.dtype)
        if None not in self._patterns[variable]:
            return fn.where(self._has_started(), held, initial)
        return flow.cond(self._has_started(), lambda: [held], lambda: [initial])[0]

    def _declared(self, variable: Variable, shape: Pattern, dtype: Any) -> Tracer:
        """Declare the state input of a variable. A shape that an earlier trace found takes the place of `shape`."""
        self._inputs[variable] = self._new_input(variable.name, self._patterns.setdefault(variable, shape), dtype)
        return self._inputs[variable][1]

    def _has_started(self) -> Tracer:
        """The state input that is false in the first call only. It is declared when it is first needed."""
        self._started = self._started or self._new_input("started", (), BOOL)
        return self._started[1]

    def _new_input(self, name: str, shape: Pattern, dtype: Any) -> tuple[str, Tracer]:
        while not name or name in self._taken:
            name += "_state"
        self._taken.add(name)
        return name, self._builder.input(name, shape, dtype)

    def read(self, variable: Variable) -> Value:
        if variable in self._values:
            return self._values[variable]
        if isinstance(variable, Tensor):
            return fn.full(variable.shape, blank(variable), variable.dtype)
        hint = "Give it an initial value, which a converter puts in the subgraph of CALL_ONCE."
        raise UnsupportedError(f"variable {variable.name!r} may be read before it is assigned", hint=hint)

    def assign(self, variable: Variable, value: Value) -> None:
        if isinstance(variable, Handle) or variable in self._changing:  # else the caller feeds it
            self._values[variable] = value

    def carried(self) -> list[Variable]:
        """The variables that a loop or a branch must pass on, because it may assign them."""
        return [variable for variable in self._values if self._is_initializing or variable in self._changing]

    def traced_with(
        self, variables: Sequence[Variable], values: Sequence[Value], run: Callable[[], list[Value]]
    ) -> list[Value]:
        """Trace a region in which the variables have these values. Their last values follow its own results."""
        outside = self._values
        self._values = outside | dict(zip(variables, values, strict=True))
        try:
            return [*run(), *map(self.read, variables)]
        finally:
            self._values = outside

    def final(self) -> dict[str, Tracer] | None:
        """The next value of each state input, by name.

        It is None if a variable has changed a size that was taken to be static. Its pattern is then wider, and the
        model must be traced again.
        """
        state = {self._started[0]: ops.scalar(True, BOOL)} if self._started else {}
        fits = True
        for variable, (name, first) in self._inputs.items():
            last = state[name] = tensor(self._values[variable])
            if (last.dtype, last.ndim) != (first.dtype, first.ndim):
                change = f"from {first.dtype} of rank {first.ndim} to {last.dtype} of rank {last.ndim}"
                raise UnsupportedError(f"variable {variable.name!r} changes {change}, which is not supported")
            declared = self._patterns[variable]
            self._patterns[variable] = tuple(
                a if a == b else None for a, b in zip(declared, _pattern(last), strict=True)
            )
            fits = fits and self._patterns[variable] == declared
        return state if fits else None


def _pattern(x: Tracer) -> Pattern:
    return tuple(size.value for size in x.sizes)
