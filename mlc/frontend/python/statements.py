"""Running a function's statements."""

from __future__ import annotations

import ast
import importlib
import types
from collections.abc import Mapping, Sequence
from functools import partial, singledispatch
from typing import Any, TypeGuard

from mlc.base.errors import Error, Place, UnsupportedError
from mlc.base.limits import deeper_stack
from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.python import (
    attributes,
    branching,
    errors,
    exceptions,
    expressions,
    heap,
    iteration,
    looping,
    operations,
    outlines,
    patterns,
)
from mlc.frontend.python.definitions import Definition, Done, assigned_names, read_names
from mlc.frontend.python.expressions import OPERATORS, evaluate, holds
from mlc.frontend.python.frames import Environment, Frame
from mlc.frontend.python.session import Activation, call, session
from mlc.frontend.python.status import Exit
from mlc.frontend.python.values import UNBOUND, Choice
from mlc.frontend.tracing import places

MAX_CALL_DEPTH = 2000
_FRAMES_PER_CALL = 100  # Python stack frames that the interpreter needs for one interpreted call
_JUMPS: dict[type[ast.stmt], Exit] = {ast.Break: Exit.BREAK, ast.Continue: Exit.CONTINUE, Done: Exit.DONE}


def run_function(
    definition: Definition, parent: Frame | Environment, values: Mapping[str, Any], *, is_own: bool
) -> Any:
    """Interpret a call with these parameter values, and give its result.

    With `is_own`, the function is one of mlc's, and appears in no traceback.
    """
    state = session()
    frame = Frame(definition, definition.locals, parent)
    for name, value in values.items():
        frame.variables[name].store(value)
    frame.keep_only(definition.live_at_start)
    if state.call_depth >= MAX_CALL_DEPTH:
        errors.throw(RecursionError("maximum recursion depth exceeded"))
    if not is_own:
        frame.activation = Activation(definition.name, Place(definition.file, definition.node.lineno))
        state.stack.append(frame.activation)
    state.call_depth += 1
    try:
        with places.location(places.current_place()), deeper_stack(_FRAMES_PER_CALL):
            run_block(definition.body, frame)
    finally:
        state.call_depth -= 1
        if not is_own:
            state.stack.pop()
    frame.status.result.wake()
    return frame.status.result.load()


def run_block(statements: Sequence[ast.stmt], frame: Frame) -> None:
    """Run statements. Once some paths have jumped, the rest runs under a branch on the status."""
    for position, statement in enumerate(statements):
        if frame.status.load() is not Exit.NONE:
            frame.status.when(Exit.NONE, lambda rest=statements[position:]: run_block(rest, frame))
            return
        _run_statement(statement, frame)


def _run_statement(statement: ast.stmt, frame: Frame) -> None:
    """Run one statement, give its errors its line, and forget the names that are dead after it."""
    state = session()
    outer = state.join
    state.join = statement if frame.activation else (outer, statement)  # the prelude's joins count for each caller
    frame.at(statement.lineno)
    try:
        _by_array_cases(statement, frame)
    except BaseException as error:
        if isinstance(error, Error):
            places.placed(error)
        errors.note_failure(state, error)
        raise
    finally:
        state.join = outer
    is_jump = isinstance(statement, ast.Return | ast.Break | ast.Continue | Done)
    if (is_jump or frame.status.load() is Exit.NONE) and statement in frame.definition.live_after:
        frame.keep_only(frame.definition.live_after[statement])


def _by_array_cases(statement: ast.stmt, frame: Frame) -> None:
    """Trace a computation once for each array that a name in it may stand for, so that its steps can fuse."""
    if isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr | ast.Return) and _computes(statement):
        for name in sorted(read_names([statement])):
            value = None if (variable := frame.variable(name)) is None else variable.load()
            if _is_one_of_several_arrays(value):
                branching.split(value, lambda: _by_array_cases(statement, frame))
                return
    _execute(statement, frame)


def _is_one_of_several_arrays(value: Any) -> TypeGuard[Choice]:
    if not isinstance(value, Choice) or id(value.tag) in session().chosen:
        return False
    return sum(isinstance(option, TracedArray) for option in value.options.values()) > 1


def _computes(statement: ast.stmt) -> bool:
    """Whether a statement has an operator or a call, and so does more than move values."""
    return any(isinstance(node, ast.BinOp | ast.AugAssign | ast.Call) for node in ast.walk(statement))


@singledispatch
def _execute(statement: ast.stmt, frame: Frame) -> None:
    """Run a statement. This default takes the jumps and those that do nothing, and refuses any other."""
    if type(statement) in _JUMPS:
        frame.status.assign(_JUMPS[type(statement)])
    elif not isinstance(statement, ast.Pass | ast.Global | ast.Nonlocal):
        raise UnsupportedError(f"the statement `{ast.unparse(statement).splitlines()[0]}` is not supported")


@_execute.register
def _expression(statement: ast.Expr, frame: Frame) -> None:
    evaluate(statement.value, frame)


@_execute.register
def _assign(statement: ast.Assign, frame: Frame) -> None:
    value = evaluate(statement.value, frame)
    for target in statement.targets:
        expressions.assign(target, value, frame)


@_execute.register
def _annotated(statement: ast.AnnAssign, frame: Frame) -> None:
    if statement.value is not None:
        expressions.assign(statement.target, evaluate(statement.value, frame), frame)


@_execute.register
def _augmented(statement: ast.AugAssign, frame: Frame) -> None:
    read, write = expressions.place(statement.target, frame)
    old = read()
    operand = evaluate(statement.value, frame)
    frame.at(statement.lineno)
    write(operations.binary(OPERATORS[type(statement.op)], old, operand, in_place=True))


@_execute.register
def _delete(statement: ast.Delete, frame: Frame) -> None:
    for target in statement.targets:
        if isinstance(target, ast.Name):
            frame.load(target.id)
        expressions.assign(target, UNBOUND, frame)


@_execute.register
def _return(statement: ast.Return, frame: Frame) -> None:
    frame.status.result.assign(None if statement.value is None else evaluate(statement.value, frame))
    frame.status.assign(Exit.RETURN)


@_execute.register
def _if(statement: ast.If, frame: Frame) -> None:
    flag = holds(statement.test, frame)
    branching.branch(flag, lambda: run_block(statement.body, frame), lambda: run_block(statement.orelse, frame))


def _before_loop(statement: ast.For | ast.While, frame: Frame) -> outlines.Outline:
    """Forget the names that are dead at a loop's head, and give the loop's outline."""
    frame.keep_only(frame.definition.live_at_head[statement])
    return outlines.of(statement, frame.variables)


def _after_loop(statement: ast.For | ast.While, frame: Frame, finished: Exit) -> None:
    """Run a loop's `else` if its status is `finished`, and clear the exits that end with the loop.

    A jump in the `else` belongs to the loop around this one, so this loop's `break` is put aside first.
    """
    if not all(isinstance(each, ast.Pass) for each in statement.orelse):
        frame.status.rename(Exit.BREAK, Exit.BROKEN)
        frame.status.when(finished, lambda: run_block(statement.orelse, frame))
        frame.status.rename(Exit.BROKEN, Exit.NONE)
    else:
        frame.status.rename(Exit.BREAK, Exit.NONE)
        frame.status.rename(finished, Exit.NONE)


@_execute.register
def _for(statement: ast.For, frame: Frame) -> None:
    def body(item: Any) -> None:
        frame.keep_only(frame.definition.live_at_head[statement])
        expressions.assign(statement.target, item, frame)
        run_block(statement.body, frame)

    items = evaluate(statement.iter, frame)
    frame.at(statement.lineno)
    iteration.for_each(items, body, frame.status, _before_loop(statement, frame))
    _after_loop(statement, frame, Exit.NONE)


@_execute.register
def _while(statement: ast.While, frame: Frame) -> None:
    def body(position: Any) -> None:
        frame.keep_only(frame.definition.live_at_head[statement])
        run_block(statement.body, frame)

    looping.run(looping.Loop(body, frame.status, outline=_before_loop(statement, frame)))
    _after_loop(statement, frame, Exit.DONE)


@_execute.register
def _match(statement: ast.Match, frame: Frame) -> None:
    subject = evaluate(statement.subject, frame)

    def attempt(cases: Sequence[ast.match_case]) -> None:
        if not cases:
            return
        case = cases[0]
        frame.at(case.pattern.lineno)
        flag = patterns.matches(case.pattern, subject, frame)
        if (guard := case.guard) is not None:
            flag = branching.branch(flag, lambda: holds(guard, frame), lambda: False)
        branching.branch(flag, lambda: run_block(case.body, frame), lambda: attempt(cases[1:]))

    attempt(statement.cases)


@_execute.register
def _assert(statement: ast.Assert, frame: Frame) -> None:
    def fail() -> None:
        args = [] if statement.msg is None else [evaluate(statement.msg, frame)]
        error = call(AssertionError, *args)
        frame.at(statement.lineno)
        errors.throw(error)

    if __debug__:
        branching.branch(holds(statement.test, frame), lambda: None, fail)


_execute.register(ast.Raise, exceptions.raise_)
_execute.register(ast.Try, partial(exceptions.try_, run=run_block))
_execute.register(ast.With, partial(exceptions.with_, run=run_block))


def _decorated(value: Any, decorators: Sequence[Any]) -> Any:
    for decorator in reversed(decorators):
        value = call(decorator, value)
    return value


@_execute.register
def _function(statement: ast.FunctionDef, frame: Frame) -> None:
    decorators = [evaluate(decorator, frame) for decorator in statement.decorator_list]
    frame.store(statement.name, _decorated(expressions.closure(statement, frame), decorators))


@_execute.register
def _class(statement: ast.ClassDef, frame: Frame) -> None:
    """Define a class whose body has only methods, assignments and expressions. Any other is refused."""
    simple = (ast.FunctionDef, ast.Assign, ast.AnnAssign, ast.Expr, ast.Pass)
    if statement.keywords or not all(isinstance(each, simple) for each in statement.body):
        raise UnsupportedError("this class cannot be defined inside a jitted function", hint="Define it outside.")
    decorators = [evaluate(decorator, frame) for decorator in statement.decorator_list]
    bases = tuple(evaluate(base, frame) for base in statement.bases)
    around = frame.inner(["__class__"])  # what the methods see, which is not the class's own names
    members = _class_members(statement, around)

    def fill(namespace: dict[str, Any]) -> None:
        namespace.update(members)

    kind = heap.made(errors.natively(types.new_class, statement.name, bases, {}, fill))
    around.store("__class__", kind)
    frame.store(statement.name, _decorated(kind, decorators))


def _class_members(statement: ast.ClassDef, around: Frame) -> dict[str, Any]:
    """Run the body of a class, and give the namespace that it leaves."""
    body = around.inner(assigned_names(statement.body))
    annotations: dict[str, str] = {}
    for each in statement.body:
        if isinstance(each, ast.FunctionDef):
            method = expressions.closure(each, around)
            decorators = [evaluate(decorator, body) for decorator in each.decorator_list]
            body.store(each.name, _decorated(method, decorators))
        else:
            _execute(each, body)
        if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name):
            annotations[each.target.id] = ast.unparse(each.annotation)
    members = {name: value for name in body.variables if (value := body.look_up(name)) is not UNBOUND}
    return members | {"__module__": around.environment.function.__module__, "__annotations__": annotations}


@_execute.register
def _import(statement: ast.Import, frame: Frame) -> None:
    for alias in statement.names:
        module = errors.natively(importlib.import_module, alias.name)
        top = alias.name.partition(".")[0]
        frame.store(alias.asname or top, module if alias.asname else importlib.import_module(top))


@_execute.register
def _import_from(statement: ast.ImportFrom, frame: Frame) -> None:
    names = [alias.name for alias in statement.names]
    namespace = frame.environment.function.__globals__
    module = errors.natively(__import__, statement.module or "", namespace, None, names, statement.level)
    for alias in statement.names:
        if not hasattr(module, alias.name):
            errors.throw(ImportError(f"cannot import name {alias.name!r} from {module.__name__!r}"))
        frame.store(alias.asname or alias.name, attributes.get(module, alias.name))
