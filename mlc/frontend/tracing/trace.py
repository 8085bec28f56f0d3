"""A program under construction, and the one that each thread is adding to."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Hashable, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from mlc.base import algebra
from mlc.base.algebra import Expr, Shape, Var
from mlc.base.constants import Constant
from mlc.base.dtypes import Array, DType
from mlc.base.errors import ArgumentError, ShapeError, UnsupportedError
from mlc.base.limits import MAX_OPS, MAX_RANK
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.attributes import place_of
from mlc.dialects.index import MAX_WEIGHT
from mlc.frontend.tracing.dependencies import Provenance, UnknownValueError
from mlc.frontend.tracing.places import current_location
from mlc.frontend.tracing.scopes import Recording
from mlc.frontend.tracing.tracer import ANY_INT, Tracer
from mlc.reference.ops import enforce

_Op = TypeVar("_Op", bound=Operation)


class Host:
    """Runs the user's code for a trace, and may ask for the trace to start again.

    This base class lets Python run the code and never starts again. jit's subclass interprets the code.
    """

    def call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return function(*args, **kwargs)

    def reveal(self, provenance: Provenance, error: UnknownValueError) -> None:
        """Python needs a run-time value. Raise to trace again in a way that makes it known, or return to refuse."""

    def separate(self, joins: frozenset[Hashable]) -> None:
        """These joins copied an array that is written later. Raise to trace them another way, or return to refuse."""

    def rank_depends_on(self, size: Expr) -> None:
        """Whether a dynamic size is 1 decides a rank. Raise to trace again with static sizes, or return to check it."""

    def will_add(self, op: Operation) -> None:
        """Called with each op before the trace takes it."""


class Trace(Recording):
    """Adds ops to a recording, and gives tracers for their results."""

    def __init__(self) -> None:
        super().__init__()
        self.host = Host()
        self.learns_from_checks = False  # whether the sizes after a check are simplified by what it has ensured
        self.is_trusted = True  # False once it takes in the ops of an untrusted module
        self.has_asked_layout = False  # whether an array is a view or a copy because of how NumPy would lay it out
        self.layout_matters = False  # whether that can be seen: through a write, or in the order of elements
        self.swapped_dtypes: set[DType] = set()  # the dtypes of arrays that are not in native byte order
        self.index_checks: list[tuple[Operation, Block]] = []  # each for a gather, in case it is not used in full
        self.copies: list[Any] | None = None  # see `collecting_copies`
        self.written: list[Any] | None = None  # the memory that the write in progress has changed so far
        self.derivative_order = 0  # how many derivatives are being taken of what is traced now
        self.rules: dict[str, Callable[..., Any]] = {}  # the user's own derivatives, by their names in `ten.with_rule`
        # How many ops were added. Those of bodies that were traced again count too, as that can take exponential time.
        self.added = 0

    def close(self) -> None:
        """End the trace, and drop the sizes and the constants that were made ready but never needed."""
        self.root.is_open = False
        for value in self.sizes.known:
            if isinstance(op := value.owner, ten.DimOp | ten.ExtractOp) and op.parent is not None and not value.uses:
                op.parent.erase_op(op)
        for op in [*self.root.block.walk()][::-1]:
            cannot_fail = isinstance(op, ten.ConstantOp | ten.TransposeOp) or (
                isinstance(op, ten.SliceOp | ten.ReshapeOp) and not self.sizes.requirements(op)
            )
            if cannot_fail and op.parent is not None and op.results[0].first_use is None:
                op.parent.erase_op(op)

    def add(self, op: _Op) -> _Op:
        """Append an op to the current block, at the current place. Unlike `emit`, it does not check the op."""
        self.host.will_add(op)
        self.added += 1
        if self.added > MAX_OPS:
            op.drop_all_references()
            hint = "A loop that needs a Python value from each iteration is unrolled. Let it work on arrays instead."
            raise UnsupportedError(f"tracing the program takes more than {MAX_OPS:,} ops", hint=hint)
        op.location = current_location()
        self.scope.block.add_op(op)
        return op

    def emit(self, op: ten.TensorOp) -> Tracer:
        """Add an op, unless its sizes are already known not to fit. The compiler checks the rest at run time."""
        try:
            if types.rank(op.result) > MAX_RANK:
                raise ShapeError(f"an array has at most {MAX_RANK} axes, not {types.rank(op.result)}")
            _verify_form(op)
            for required in op.requirements([self.sizes.shape(x) for x in op.tensors], self.sizes.exprs(op)):
                enforce(required)
        except Exception:
            op.drop_all_references()
            raise
        return self.tensor(self.add(op).result)

    def tensor(self, value: SSAValue, sizes: Shape | None = None) -> Tracer:
        """A tracer for a value of the current block. Its type has a `?` exactly where its size is not a constant."""
        if sizes is None:
            sizes = self.sizes.shape(value)
            may_be_replaced = self.derivative_order > 0 and isinstance(value.owner, ten.MapOp)  # by `batch_maps`
            if may_be_replaced or types.static_shape(value) != tuple([size.value for size in sizes]):
                value = self.add(ten.AsShapeOp(value, sizes)).result
        self.sizes.shapes[value] = sizes
        return Tracer(self.scope, value, sizes, types.dtype_of(value))

    def constant(self, array: Array) -> Tracer:
        data = Constant.of(array)
        if data not in self.scope.memo:
            self.scope.memo[data] = self.tensor(self.add(ten.ConstantOp(data)).result)
        return self.scope.memo[data]

    def admit(self, tracer: Tracer) -> Tracer:
        """The tracer, if it can be used here."""
        if not tracer.scope.is_open or tracer.scope.trace is not self:
            self.refuse(tracer)
        return tracer

    def refuse(self, tracer: Tracer) -> None:
        """Raise the error that says why a tracer cannot be used here."""
        owner = tracer.value.owner if tracer.value is not None else None
        origin = place_of(owner) if isinstance(owner, Operation) else None
        subject = f"{tracer!r}, made at {origin}," if origin else repr(tracer)
        if tracer.scope.is_open:
            raise ArgumentError(
                f"{subject} belongs to another builder or jitted function", hint="Pass it in as an input."
            )
        if tracer.scope is tracer.scope.trace.root:
            raise ArgumentError(
                f"{subject} is used after its builder or jitted function has finished",
                hint="A traced array has no elements. Return it, and use the result of the call.",
            )
        raise ArgumentError(
            f"{subject} has escaped from the loop or branch that made it",
            hint="Return it from the body, as a carry or a result.",
        )

    def value(self, tracer: Tracer) -> SSAValue:
        """The tensor that a tracer stands for."""
        if self.admit(tracer).value is None:
            assert tracer.expr is not None
            if (key := (tracer.expr, tracer.dtype)) not in self.scope.memo:
                self.scope.memo[key] = self.tensor(
                    self.add(ten.FromElementsOp([self.index(tracer.expr)], (), tracer.dtype)).result
                )
            tracer = self.scope.memo[key]
        assert tracer.value is not None
        return tracer.value

    def index(self, e: Expr) -> SSAValue:
        """An index expression as an SSA value of type `index`."""
        return atom.payload if isinstance(atom := e.atom, algebra.Var) else self.add(ten.SizeOp(e)).result

    def expr(self, tracer: Tracer) -> Expr:
        """An integer scalar as an index expression.

        It is extracted in its own block, so all uses share one variable.
        """
        if (known := self.admit(tracer).expr) is not None:
            return known
        if (value := self.value(tracer)) not in tracer.scope.extracted:
            extract = ten.ExtractOp(value, as_index=True)
            extract.location = current_location()
            tracer.scope.block.add_op(extract)
            if tracer.bounds is not ANY_INT:
                self.sizes.known[extract.result] = Var(extract.result, *tracer.bounds).expr
            tracer.scope.extracted[value] = self.sizes(extract.result)
        return tracer.scope.extracted[value]

    @contextmanager
    def collecting_copies(self, copies: list[Any]) -> Generator[None]:
        """Add to a list the memory of each array, list or object that is copied where Python would share it."""
        outer = self.copies
        self.copies = copies
        try:
            yield
        finally:
            self.copies = outer

    def shortened(self, e: Expr) -> Expr:
        """The expression, or if it has grown long a variable that names it."""
        return e if e.weight <= MAX_WEIGHT else self.sizes(self.index(e))

    def check(self, required: ctl.Requirement) -> None:
        """Raise unless the requirement holds: now if it is sure to be reached and to fail, else at run time."""
        if not self.is_nested:
            enforce(required)
        if not required.is_proved:
            self.add(ctl.CheckOp(required))
            if self.learns_from_checks and not self.is_nested:
                _raise_lower_bound(required.value - required.low)


def _raise_lower_bound(margin: Expr) -> None:
    """Tighten the bounds of the one size in a margin that a check has shown not to be negative.

    After a check of 2 * n - 1, for example, n is at least 1.
    """
    if len(margin.vars) == 1:
        (size,) = margin.vars
        slope = margin.stride(size)
        if slope is not None and (slope.value or 0) > 0 and size.bounds[0] >= 0:
            least = algebra.ceildiv(slope * size.expr - margin, slope).value or 0
            size.bounds = min(max(size.bounds[0], least), size.bounds[1]), size.bounds[1]


def _verify_form(op: ten.TensorOp) -> None:
    """Run the op's verifier, and report a failure as the user's error.

    An importer may pass on dtypes from a file that no array function would have let through.
    """
    try:
        op.verify_form()
    except VerifyException as error:
        raise ArgumentError(f"the operands do not fit {op.name}: {error}") from None


class _State(threading.local):
    def __init__(self) -> None:
        self.traces: list[Trace] = []
        self.in_library = False  # whether the caller of an array function is mlc itself


state = _State()
recordings: list[None] = []
"""One item for each trace that any thread is recording, so that native code can tell when there is none."""


def active() -> Trace | None:
    """The trace that this thread records into, if there is one and it has not finished."""
    traces = state.traces
    return traces[-1] if traces and traces[-1].root.is_open else None


def current() -> Trace:
    """The active trace, for code that runs under `traced`."""
    return state.traces[-1]


@contextmanager
def recording(trace: Trace) -> Generator[None]:
    traces = state.traces
    traces.append(trace)
    recordings.append(None)
    try:
        yield
    finally:
        recordings.pop()
        traces.pop()


@contextmanager
def library_code(in_library: bool = True) -> Generator[None]:
    """Mark code as mlc's own, whose arrays are immutable tracers. Those of users have views, and can be written."""
    before = state.in_library
    state.in_library = in_library
    try:
        yield
    finally:
        state.in_library = before


def check(required: ctl.Requirement) -> None:
    current().check(required)
