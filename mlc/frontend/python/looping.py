"""Python's loops.

A loop is first tried as plain Python, which succeeds if it computes nothing but constants. Otherwise it is rolled: its
body is traced once, into a `ctl.for`, or a `ctl.while` if it can be left early or its end moves. It is unrolled if it
is short and simple, if it runs over Python objects, or if it cannot be rolled, as when each iteration needs a Python
value.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from xdsl.ir import Operation, SSAValue

from mlc.base import algebra
from mlc.base.algebra import Expr, Var
from mlc.base.dtypes import I64
from mlc.base.errors import Place, UnsupportedError
from mlc.base.limits import MAX_OPS
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.frontend.arrays.array import Contents
from mlc.frontend.arrays.methods import plain_value
from mlc.frontend.arrays.storage import Storage
from mlc.frontend.control.branches import condition
from mlc.frontend.control.joins import TensorForm
from mlc.frontend.control.memory import WrittenMemory
from mlc.frontend.control.sites import LoopSite
from mlc.frontend.python import branching, errors, forms
from mlc.frontend.python.containers import Rows
from mlc.frontend.python.describing import Describer
from mlc.frontend.python.forms import Failed, Form, Scalar
from mlc.frontend.python.heap import Listed
from mlc.frontend.python.joining import Joined, Traded, holds_array
from mlc.frontend.python.outlines import UNKNOWN, Outline
from mlc.frontend.python.session import NotPure, Unreachable, session
from mlc.frontend.python.status import Exit, Status
from mlc.frontend.python.values import DEAD, Choice
from mlc.frontend.tracing import ops, places
from mlc.frontend.tracing.dependencies import UnknownValueError
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import current, library_code
from mlc.frontend.tracing.tracer import number
from mlc.frontend.tracing.variables import Journal, Variable, assign_all, now

MAX_PURE_ITERATIONS = 512  # of a nest that is run while tracing
SHORT = 32  # iterations; a longer loop is unrolled only if it has to be
MAX_UNROLLED_ARRAY_OPS = 1500  # in all iterations of a short loop over whole arrays, which then fuse
MAX_UNROLLED_OTHER_OPS = 64  # in those of any other short loop
MAX_LAST_RESORT = 1024  # iterations of a loop that is unrolled to get past a refusal
_MAX_ATTEMPTS = 40
_COUNTER = TensorForm((), I64, False)


@dataclass
class Loop:
    """`for position in range(start, stop()): body(position)`, until the status says to leave."""

    body: Callable[[Expr], None]
    status: Status
    start: Expr = algebra.ZERO
    stop: Callable[[], Expr] | None = None  # called again, as the body may change it; None for no end
    outline: Outline = UNKNOWN  # the assignments, writes and exits that the body's source shows
    prefers_unrolling: bool = False  # as over a list of Python objects, which has a `stop`
    is_promised: bool = False  # whether the user says that the iterations are independent
    join: Hashable = field(default_factory=lambda: session().join)  # identifies this loop from one trace to the next
    place: Place = field(default_factory=places.current_place)

    @property
    def count(self) -> int | None:
        """The number of iterations, if that is known while tracing."""
        return None if self.stop is None else (self.stop() - self.start).value

    def step(self, position: Expr) -> None:
        """Run one iteration, and clear a `continue` that has ended it."""
        self.body(position)
        self.status.rename(Exit.CONTINUE, Exit.NONE)


@dataclass
class _Learnt:
    """What tracing a loop has shown. The next attempt at a loop around it starts from this."""

    is_pure: bool = True
    is_unrolled: bool = False
    trusts_outline: bool = True
    memory: WrittenMemory = field(default_factory=WrittenMemory)
    forms: dict[Hashable, tuple[Variable, Form]] = field(default_factory=dict[Hashable, tuple[Variable, Form]])


def run(loop: Loop) -> None:
    """Trace a loop: as plain Python if that succeeds, else rolled, and unrolled if it is better so or has to be."""
    state = session()
    count = loop.count
    runs_at_most_once = count is not None and count <= 1
    if state.pure_iterations is not None or loop.prefers_unrolling or runs_at_most_once:
        _unroll(loop)
        return
    site = LoopSite.here()
    site.learnt = learnt = site.learnt or _Learnt()
    may_end_soon = loop.stop is None or (count is not None and count <= MAX_PURE_ITERATIONS)
    if learnt.is_pure and may_end_soon:
        if _ran_as_python(loop):
            return
        learnt.is_pure = False
    if count is not None and (learnt.is_unrolled or loop.join in state.plan.unrolled):
        _unroll(loop)
        return
    try:
        _roll(loop, site)
        return
    except _WantsUnrolling as wish:
        reason = wish.reason
    try:
        _unroll(loop, is_forced=True)
    except _Uncountable:
        raise reason or AssertionError("only a counted loop is unrolled by choice") from None
    learnt.is_unrolled = True


def _roll(loop: Loop, site: LoopSite) -> None:
    """Roll a loop with the guesses of its outline, and if they mislead, without them."""
    if site.learnt.trusts_outline:
        try:
            _Rolling(loop, site, loop.outline).run()
            return
        except _WrongGuess:
            site.learnt.trusts_outline = False
    _Rolling(loop, site, loop.outline.without_guesses).run()


class _WrongGuess(BaseException):
    """The body has not done all that the outline foresaw, or was refused before it could."""


class _WantsUnrolling(BaseException):
    """Asks for the loop to be unrolled instead of rolled.

    `reason` is the refusal to raise if it cannot be unrolled, or None if unrolling is only the better choice.
    """

    def __init__(self, reason: UnknownValueError | None) -> None:
        self.reason = reason


class _Uncountable(BaseException):
    """How often the loop runs depends on data, so it cannot be unrolled."""


def _ran_as_python(loop: Loop) -> bool:
    """Try the loop as plain Python, and say whether that has succeeded. If not, it has changed nothing."""
    state = session()
    journal = Journal()
    state.pure_iterations = MAX_PURE_ITERATIONS
    try:
        with journal.opened():
            _unroll(loop)
    except NotPure:
        journal.changes = {}
        return False
    finally:
        state.pure_iterations = None
        assign_all(journal.changes)
    return True


def _unroll(loop: Loop, *, is_forced: bool = False) -> None:
    """Trace the body once for each iteration. Unless `is_forced`, the rest is rolled once the end is not known."""
    state = session()
    position = loop.start
    for iteration in itertools.count():
        if Exit.NONE not in loop.status.exits:
            return
        if loop.stop is None and len(loop.status.exits) > 1:
            raise _Uncountable
        remaining = None if loop.stop is None else loop.stop() - position
        if remaining is not None and remaining.value is None and not is_forced:
            _roll_the_rest(loop, position)
            return
        if remaining is not None and _known_count(remaining) <= 0:
            return
        if state.pure_iterations is not None:
            state.pure_iterations -= 1
            if state.pure_iterations < 0:
                raise NotPure
        if iteration > MAX_OPS:
            raise UnsupportedError(f"unrolling this loop takes more than {MAX_OPS:,} iterations")
        loop.status.when(Exit.NONE, lambda position=position: loop.step(position))
        position += 1


def _roll_the_rest(loop: Loop, position: Expr) -> None:
    """Roll the rest of a loop whose end has become a run-time value, as that of a list which it appends to."""
    if session().pure_iterations is not None:
        raise NotPure
    rest = Loop(loop.body, loop.status, position, loop.stop, loop.outline, join=loop.join, place=loop.place)
    loop.status.when(Exit.NONE, lambda: run(rest))


def _known_count(count: Expr) -> int:
    """The value of a count. The inputs that it depends on are compiled in if they can be."""
    try:
        return count.value if count.value is not None else plain_value(number(current().scope, count), "a count")
    except UnknownValueError as error:
        if error.bodies:
            raise
        raise _Uncountable from None


def _kinds(form: Form) -> frozenset[Hashable]:
    """The types of the numbers in a form."""
    own = [form.kind] if isinstance(form, Scalar) else []
    return frozenset(own).union(*map(_kinds, form.children))


class _Rolling:
    """Traces a body until the forms of its carries hold, and makes a loop of it.

    An attempt assumes a form for each carry, and traces the body on values of those forms. If the body leaves a value
    that its form cannot hold, or changes a variable that is not carried yet, the forms are widened and the body is
    traced again. The first attempt whose assumptions hold becomes the body of the loop:

        total = 0                 attempt 1 carries an int, and leaves a float32
        for i in range(n):        attempt 2 carries a float32, and leaves one
            total += x[i]
    """

    def __init__(self, loop: Loop, site: LoopSite, outline: Outline) -> None:
        self.loop = loop
        self.outline = outline  # its guesses are dropped once they have come true
        self.site = site
        self.learnt: _Learnt = site.learnt
        self.shared = Storage()  # stands for the body's own arrays that several carries hold
        self.start = now()
        self.stop = None if loop.stop is None else loop.stop()
        self.count = loop.count
        self.carried = Joined()
        self.entering: dict[Variable, Form] = {}  # the form of each carry before the first iteration
        self.leaving: dict[Variable, Form] = {}  # the form of each carry at the end of the body
        self.traded: Sequence[Variable] = ()  # the names that may swap arrays, so are carried as one `Traded`
        self.has_fixed_stop = self.stop is not None
        self.goes_on = True  # false if the body raises on every path
        self.growth: dict[Variable, int] = {}  # the items that an iteration adds to each list, where that is constant

    def run(self) -> None:
        """Attempt the body until its forms hold, remember them for later traces, and add the loop."""
        self._start_from_names()
        was_traced = self._start_from_learnt()
        self._start_from_guesses()
        body = self._attempt_from_learnt() if was_traced else None
        attempts = 0
        while body is None:
            attempts += 1
            if attempts > _MAX_ATTEMPTS:
                raise _WantsUnrolling(UnknownValueError("the types of this loop's variables never settle"))
            body = self._attempt()
        self.site.note_attempts()
        self.learnt.memory = self.carried.memory
        self.learnt.forms = {self._key(variable): (variable, form) for variable, form in self.carried.forms.items()}
        self._finish(body)

    def _attempt_from_learnt(self) -> Scope | None:
        """Trace the body with the forms of an earlier attempt, and start afresh if a carry's type has since changed."""
        kinds = {variable: _kinds(form) for variable, form in self.carried.forms.items()}
        body = self._attempt()
        if any(_kinds(self.carried.forms[variable]) != kind for variable, kind in kinds.items()):
            self.carried.memory = self.carried.memory.older_than(self.start)
            self._start_from_names()
        return body

    def _describer(self, region: Scope | None = None) -> Describer:
        return Describer(region, self.start, self.loop.join, self.shared)

    def _key(self, variable: Variable) -> Hashable:
        """The key that finds a variable in a later attempt. A local goes by its name, as each call makes it anew."""
        return variable.name if variable in self._own else variable

    @property
    def _own(self) -> Sequence[Variable]:
        """The variables that belong to the call of the function that the loop is in."""
        return *self.outline.assigned, self.loop.status, self.loop.status.result

    def _carry(self, variable: Variable) -> None:
        """Carry one more variable, at first in the form of its present value."""
        self.carried.forms[variable] = self.entering[variable] = self._describer()(variable.load())

    def _start_from_names(self) -> None:
        """Carry the names that the body assigns, and nothing else."""
        self.carried.forms = {}
        if self.loop.join in session().plan.exact_joins:
            self.traded = [variable for variable in self.outline.assigned if holds_array(variable.load())]
            self._carry(Traded(self.traded))
        for variable in self.outline.assigned:
            if variable not in self.traded:
                self._carry(variable)
                if isinstance(form := self.carried.forms[variable], Scalar):
                    self.carried.forms[variable] = form.varying()

    def _start_from_learnt(self) -> bool:
        """Widen the carries to what they became when the loop was last traced, and say whether it ever was."""
        self.carried.memory = self.learnt.memory.older_than(self.site.abandoned_since)
        own = {self._key(variable): variable for variable in self._own}
        for key, (earlier_variable, earlier) in self.learnt.forms.items():
            variable = own.get(key, earlier_variable)
            is_gone = key not in own and variable.birth >= self.site.abandoned_since
            if is_gone or variable in self.traded or isinstance(variable, Traded):
                continue
            if variable not in self.carried.forms:
                self._carry(variable)
            self.carried.forms[variable] = forms.learnt(self.carried.forms[variable], earlier)
        return bool(self.learnt.forms)

    def _start_from_guesses(self) -> None:
        """Carry the arrays and the exits that the outline foresees."""
        self.carried.memory.add(dict.fromkeys(self.outline.written))
        status = self.loop.status
        for exit in self.outline.exits:
            if status not in self.carried.forms:
                self._carry(status)
            self.carried.forms[status] = forms.join(self.carried.forms[status], self._describer()(exit))

    @property
    def _is_counted(self) -> bool:
        """Whether the loop can be a `ctl.for`: its stop is fixed, and no jump leaves it early."""
        status = self.carried.forms.get(self.loop.status)
        return self.has_fixed_stop and (status is None or status == self.entering[self.loop.status])

    def _scope(self) -> Scope:
        """A block whose arguments are the counter, if the loop has a stop, and then the carries."""
        if self.stop is None:
            return Scope(current(), self.carried.types)
        counter = types.index if self._is_counted else _COUNTER.type
        return Scope(current(), [counter, *self.carried.types])

    def _enter(self, scope: Scope) -> Expr:
        """Assign the block's arguments to the carried variables, and return the loop's position."""
        if self.stop is None:
            self.carried.take(scope.block.args)
            return algebra.ZERO
        counter, *carries = scope.block.args
        self.carried.take(carries)
        if self._is_counted:
            return scope.counter(self.loop.start, self.stop)
        return current().expr(_COUNTER.take(counter))

    def _enter_body(self, scope: Scope) -> Expr:
        """Assign the body's arguments to the carried variables, and return a position that is known to be in range."""
        if self.stop is None or self._is_counted:
            return self._enter(scope)
        counter, *carries = scope.block.args
        self.carried.take(carries)
        trace = current()
        index = trace.add(ten.ExtractOp(counter, as_index=True)).result
        assert self.loop.stop is not None
        position = Var.counter(index, self.loop.start, self.loop.stop()).expr
        return trace.sizes.known.setdefault(index, position)

    def _assumptions(self) -> tuple[dict[Variable, Form], int, bool]:
        """What an attempt assumes. The attempt is kept only if tracing the body has changed none of this."""
        return dict(self.carried.forms), len(self.carried.memory), self.has_fixed_stop

    def _attempt(self) -> Scope | None:
        """Trace the body once, and give its scope if the forms hold. If they do not, widen them and give None."""
        trace = current()
        state = session()
        assumed = self._assumptions()
        scope = self._scope()
        journal = Journal()
        state.loops.append((scope.block, journal.start, self.count))
        try:
            with trace.discarding_on_error(scope), trace.inside(scope):
                with journal.opened(), self.site.attempt():
                    position = self._enter_body(scope)
                    self._trace_body(position)
                if self._is_better_unrolled(scope, journal):
                    raise _WantsUnrolling(None)
                if self.goes_on:
                    self._widen(scope, journal)
                else:
                    journal.changes = {}
                if self._assumptions() == assumed:
                    with journal.opened():
                        self._end_body(position)
                    return scope
        except UnsupportedError as error:
            if self.outline.has_guesses:
                raise _WrongGuess from None
            if not isinstance(error, UnknownValueError) or scope.block not in error.bodies:
                raise
            errors.note_failure(state, error)
            raise _WantsUnrolling(error) from None
        finally:
            state.loops.pop()
        scope.block.drop_all_references()
        return None

    def _trace_body(self, position: Expr) -> None:
        """Trace one iteration, and note what it does to the lengths of lists and to the loop's stop."""
        loop = self.loop
        loop.status.resume()
        before = self._lengths()
        contents = {variable: variable.load() for variable in self.outline.written}
        self.goes_on = branching.run_path(lambda: loop.step(position))
        self._check_guesses(contents)
        after = self._lengths()
        changes = {variable: (after[variable] - before[variable]).value for variable in after if variable in before}
        self.growth = {variable: change for variable, change in changes.items() if change is not None}
        if loop.stop is None or loop.stop() != self.stop:
            self.has_fixed_stop = False

    def _check_guesses(self, before: dict[Contents, Any]) -> None:
        """Require that the body has written each array of the outline, and can take each of its exits."""
        has_written = all(variable.load() is not contents for variable, contents in before.items())
        has_exits = self.loop.status.exits.issuperset(self.outline.exits)
        if self.outline.has_guesses and not (self.goes_on and has_written and has_exits):
            raise _WrongGuess
        self.outline = self.outline.without_guesses

    def _lengths(self) -> dict[Variable, Expr]:
        """The present length of each list that is carried."""
        values = {variable: variable.load() for variable in self.carried.forms}
        growing = {each: value.length for each, value in values.items() if isinstance(value, Rows)}
        static = {each: algebra.expr(len(value.items)) for each, value in values.items() if isinstance(value, Listed)}
        return growing | static

    def _is_better_unrolled(self, scope: Scope, journal: Journal) -> bool:
        """Whether the loop is short, has no branch or loop inside, and makes few enough ops when unrolled."""
        if self.count is None or self.count > SHORT or not self.has_fixed_stop:
            return False
        body: list[Operation] = list(scope.block.ops)
        if any(op.regions for op in body):
            return False
        is_on_arrays = any(isinstance(op, ten.FunctionOp | ten.ProductOp) and types.rank(op.result) for op in body)
        writes = any(isinstance(op, ten.UpdateSliceOp | ten.ScatterOp) for op in body)
        fills_a_list = any(isinstance(value, Listed) for value in journal.changes.values())
        gains_by_unrolling = fills_a_list or (is_on_arrays and not writes)
        limit = MAX_UNROLLED_ARRAY_OPS if gains_by_unrolling else MAX_UNROLLED_OTHER_OPS
        return self.count * len(body) <= limit

    @property
    def _can_be_unrolled(self) -> bool:
        return self.count is not None and self.count <= MAX_LAST_RESORT

    def _widen(self, scope: Scope, journal: Journal) -> None:
        """Carry every variable that the body has changed, in a form that holds what it has left there too."""
        for variable in self.carried.memory.add(journal.changes):
            if variable not in self.carried.forms and variable not in self.traded:
                self._carry(variable)
        with journal.opened():
            found = self._describer(scope).all([variable.load() for variable in self.carried.forms])
        self.leaving = dict(zip(self.carried.forms, found, strict=True))
        for variable, form in self.leaving.items():
            widened = forms.promoted(forms.join(self.carried.forms[variable], form), self.entering[variable])
            if isinstance(widened, Failed) and self._can_be_unrolled:
                raise _WantsUnrolling(UnknownValueError(widened.problem, hint=widened.hint))
            self.carried.forms[variable] = widened

    def _end_body(self, position: Expr) -> None:
        """Yield the carries, after the next position if the loop has to count for itself."""
        trace = current()
        values = self.carried.put(has_raised=not self.goes_on)
        if self.stop is not None and not self._is_counted:
            values.insert(0, _COUNTER.put(ops.from_expr(position + 1)))
        trace.add(ctl.YieldOp(values))

    def _finish(self, body: Scope) -> None:
        """Add the loop, and give the variables what is known of them after it."""
        loop = self.loop
        with current().discarding_on_error(body), places.location(loop.place):
            results = self._add_loop(body)
        lengths = self._lengths()
        self.carried.take(results)
        self._state_lengths(lengths)
        if self._can_be_unrolled:
            session().countable.add(loop.join)
        surely_runs = self.stop is None or algebra.proves_le(loop.start + 1, self.stop)
        if surely_runs:
            if not self.goes_on:
                raise Unreachable
            self._drop_starting_cases()
        if self.stop is None:  # Only a jump can have ended such a loop.
            loop.status.rename(Exit.NONE, DEAD)
            if loop.status.load() is DEAD:
                raise Unreachable

    def _add_loop(self, body: Scope) -> Sequence[SSAValue]:
        """Add the `ctl.for` or the `ctl.while`, and give the results that stand for the carries."""
        trace = current()
        inits = self.carried.put()
        if self.stop is not None and self._is_counted:
            counted = ctl.ForOp(self.loop.start, self.stop, inits, body.block)
            if self.loop.is_promised:
                counted.attributes[ctl.PROMISED] = ctl.MARK
            return trace.add(counted).results
        counter = [] if self.stop is None else [_COUNTER.put(ops.from_expr(self.loop.start))]
        op = trace.add(ctl.WhileOp([*counter, *inits], self._test().block, body.block))
        return op.results[len(counter) :]

    def _state_lengths(self, before: dict[Variable, Expr]) -> None:
        """After a counted loop, give each list that grows steadily its length as a formula, which proofs can use."""
        if self.stop is None or not self._is_counted:
            return
        for variable, growth in self.growth.items():
            if isinstance(rows := variable.load(), Rows):
                iterations = algebra.maximum(self.stop - self.loop.start, 0)
                length = current().shortened(before[variable] + iterations * growth)
                variable.assign(replace(rows, length=length))

    def _test(self) -> Scope:
        """The block of a `ctl.while` that says whether to go on: no jump has left, and the stop is not reached."""
        trace = current()
        scope = self._scope()
        with trace.inside(scope), Journal().opened(), library_code():
            position = self._enter(scope)
            flag: Any = self.loop.status.goes_on
            if self.loop.stop is not None:
                flag = flag & (ops.from_expr(position) < ops.from_expr(self.loop.stop()))
            trace.add(ctl.ConditionOp(condition(flag, "a loop's condition")))
        return scope

    def _drop_starting_cases(self) -> None:
        """Drop the types that a variable has only before the first iteration, after a loop that is sure to have run."""
        for variable, leaving in self.leaving.items():
            value = variable.load()
            form = self.carried.forms[variable]
            if not (isinstance(value, Choice) and isinstance(form, forms.Either)) or isinstance(variable, Traded):
                continue
            left_by_body = {case.varying().kind for case in forms.cases_of(leaving)}
            kinds = [case.varying().kind for case in form.cases]
            if left_by_body <= set(kinds):
                kept = {case: option for case, option in value.options.items() if kinds[case] in left_by_body}
                variable.assign(Choice(value.tag, kept).mapped(lambda option: option))
