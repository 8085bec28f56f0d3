"""`raise`, `try` and `with`.

An exception that is raised while tracing reaches its handler as in Python. One that only the compiled program raises
ends the call, so a `try` whose handler could catch such a one is refused.
"""

import ast
import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from xdsl.ir import Operation

from mlc.base.dtypes import is_signed
from mlc.base.errors import RUNTIME_ERRORS, BoundsError, UnsupportedError
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.frontend.python import attributes, branching, errors, expressions
from mlc.frontend.python.expressions import evaluate
from mlc.frontend.python.frames import Frame
from mlc.frontend.python.origins import package_of
from mlc.frontend.python.session import Unreachable, call, session
from mlc.frontend.python.status import Exit
from mlc.frontend.python.values import UNBOUND, type_of
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.variables import Changes, assign_all

Run = Callable[[Sequence[ast.stmt], Frame], None]

_NEVER_CAUGHT = ("other", "unsupported", "memory")  # the kinds of check that are not the program's own exceptions
_HINT = "Test for the condition with `if`, instead of catching the exception."


def raise_(statement: ast.Raise, frame: Frame) -> NoReturn:
    if statement.exc is None:
        errors.throw(frame.handling[-1] if frame.handling else RuntimeError("No active exception to reraise"))

    def throw(value: Any, *cause: Any) -> NoReturn:
        error = call(value) if isinstance(value, type) else value
        if not isinstance(error, BaseException):
            errors.throw(TypeError("exceptions must derive from BaseException"))
        if cause:
            error.__cause__ = call(cause[0]) if isinstance(cause[0], type) else cause[0]
        frame.at(statement.lineno)
        errors.throw(error)

    branching.by_cases(throw, *(evaluate(part, frame) for part in (statement.exc, statement.cause) if part))
    raise Unreachable


@contextmanager
def _raising_later(
    refuse_if: Callable[[type[BaseException]], bool], problem: str, frame: Frame, line: int
) -> Generator[None]:
    """Refuse the code inside if the compiled program may raise a kind of exception there."""
    block = current().scope.block
    raised = session().raised
    last = block.last_op
    count = len(raised)

    def check() -> None:
        first_added = block.first_op if last is None else last.next_op
        for kind in (*raised[count:], *_kinds_after(first_added)):
            if refuse_if(kind):
                frame.at(line)
                raise UnsupportedError(problem.format(kind=_builtin(kind).__name__), hint=_HINT)

    try:
        yield
    except BaseException as error:
        if isinstance(error, Unreachable) or errors.is_programs_own(error):
            check()
        raise
    check()


def _kinds_after(op: Operation | None) -> Iterator[type[BaseException]]:
    """What the ops from this one to the end of its block may raise."""
    while op is not None:
        for inner in list(op.walk()):
            yield from _kinds_of(inner)
        op = op.next_op


def _kinds_of(op: Operation) -> Iterator[type[BaseException]]:
    """What one op may raise, not counting the ops inside it."""
    keywords = [op.error.data] if isinstance(op, ctl.CheckOp) else []
    keywords += [required.error for required in current().sizes.requirements(op)]
    if isinstance(op, ten.FUNCTION_OPS["pow"]) and is_signed(op.dtype):  # whose exponent may be negative
        keywords.append("domain")
    yield from (RUNTIME_ERRORS[keyword] for keyword in keywords if keyword not in _NEVER_CAUGHT)
    if isinstance(op, ten.GatherScatterOp | ctl.SwitchOp):
        yield BoundsError


def _builtin(kind: type[BaseException]) -> type[BaseException]:
    """The class by which the user knows an exception: its nearest base that is not mlc's."""
    return next(base for base in kind.__mro__ if package_of(base.__module__) != "mlc")


def try_(statement: ast.Try, frame: Frame, run: Run) -> None:
    """Run a `try` statement. A jump in its `finally` overrides an exception or a jump that is under way."""
    try:
        _try_and_handle(statement, frame, run)
    except BaseException as error:
        if not errors.is_programs_own(error):
            raise
        run(statement.finalbody, frame)
        if Exit.NONE in frame.status.exits:
            raise
        return
    frame.status.result.wake()
    pending: Changes = {variable: variable.load() for variable in (frame.status, frame.status.result)}
    frame.status.resume()
    run(statement.finalbody, frame)
    frame.status.when(Exit.NONE, lambda: assign_all(pending))


def _try_and_handle(statement: ast.Try, frame: Frame, run: Run) -> None:
    """Run all of a `try` statement but its `finally`."""

    def handler_for(kind: type[BaseException]) -> ast.ExceptHandler | None:
        for handler in statement.handlers:
            if handler.type is None or issubclass(kind, evaluate(handler.type, frame)):
                return handler
        return None

    problem = "this `try` cannot catch the {kind} that its body may raise when the program runs"
    try:
        with _raising_later(lambda kind: handler_for(kind) is not None, problem, frame, statement.lineno):
            run(statement.body, frame)
    except BaseException as error:
        if not errors.is_programs_own(error) or (handler := handler_for(type(error))) is None:
            raise
        if handler.name:
            frame.store(handler.name, error)
        frame.handling.append(error)
        try:
            run(handler.body, frame)
        finally:
            frame.handling.pop()
        if handler.name:
            frame.store(handler.name, UNBOUND)
    else:
        run(statement.orelse, frame)


def with_(statement: ast.With, frame: Frame, run: Run, position: int = 0) -> None:
    """Run a `with` statement, from its item at `position` on."""
    if position == len(statement.items):
        run(statement.body, frame)
        return
    item = statement.items[position]
    manager = evaluate(item.context_expr, frame)
    leave = attributes.get(manager, "__exit__")
    entered = call(attributes.get(manager, "__enter__"))
    is_inert = _is_inert(manager)
    problem = "this `with` would not see the {kind} that its body may raise when the program runs"
    try:
        if item.optional_vars is not None:
            expressions.assign(item.optional_vars, entered, frame)
        with _raising_later(lambda kind: not is_inert, problem, frame, statement.lineno):
            with_(statement, frame, run, position + 1)
    except BaseException as error:
        if is_inert:  # its settings must not outlast even a refusal
            type_of(manager).__exit__(manager, None, None, None)
        if is_inert or not errors.is_programs_own(error) or not call(leave, type(error), error, None):
            raise
    else:
        frame.status.result.wake()
        call(leave, None, None, None)


def _is_inert(manager: Any) -> bool:
    """Whether a context manager only changes settings, and takes no notice of an exception."""
    return package_of(type_of(manager).__module__) in ("numpy", "warnings") or isinstance(
        manager, contextlib.nullcontext
    )
