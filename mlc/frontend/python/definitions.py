"""A function as the interpreter runs it: its statements in a simpler form, its local names, and where each is live.

Only a live name, which may yet be read, has to be carried through a loop or out of a branch.
"""

from __future__ import annotations

import ast
import copy
import inspect
import weakref
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple, TypeAlias, cast

from mlc.frontend.python import source
from mlc.frontend.python.source import FunctionNode

Names: TypeAlias = frozenset[str]
Comprehension: TypeAlias = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Scope = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef
_Exit = ast.Return | ast.Raise | ast.Break | ast.Continue
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_NO_NAMES: Names = frozenset()
_NAME_FIELDS: dict[type[ast.AST], str] = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}

_definitions: dict[int, Definition | None] = {}  # by the identity of the code, as equal code may be of another file


class Done(ast.stmt):
    """Leaves a `while` loop whose condition is false. Unlike `break`, it leads to the loop's `else`."""


class Definition:
    """A function's simplified statements, with the names that are live at each. It is made once for each code."""

    def __init__(self, node: FunctionNode, file: str) -> None:
        self.node = node
        self.file = file
        self.name: str = getattr(node, "name", "<lambda>")
        statements = [located(ast.Return(node.body), node.body)] if isinstance(node, ast.Lambda) else node.body
        self.body = _simplified([*statements, located(ast.Return(None), statements[-1])])
        own = list(own_nodes(self.body))
        self.globals = frozenset(name for each in own if isinstance(each, ast.Global) for name in each.names)
        outer = self.globals.union(*(each.names for each in own if isinstance(each, ast.Nonlocal)))
        self.locals: Names = (assigned_names(self.body) | _parameter_names(node.args)) - outer
        self.is_generator = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in own)
        self.live_after: dict[ast.stmt, Names] = {}
        self.live_at_head: dict[ast.stmt, Names] = {}
        self._always_live = self.locals if _can_read_any_name(own) else _read_later(own)
        self.live_at_start = self._block(self.body, _NO_NAMES, _Jumps(_NO_NAMES, _NO_NAMES, _NO_NAMES))
        self._nested: dict[FunctionNode, Definition] = {}

    def nested(self, node: FunctionNode) -> Definition:
        """The definition of a `def` or a `lambda` inside this function."""
        if node not in self._nested:
            self._nested[node] = Definition(node, self.file)
        return self._nested[node]

    def _block(self, statements: Sequence[ast.stmt], live: Names, jumps: _Jumps) -> Names:
        """The names that are live before the statements, given those that are live after them."""
        for statement in reversed(statements):
            live = self._statement(statement, live, jumps)
        return live | self._always_live

    def _statement(self, statement: ast.stmt, after: Names, jumps: _Jumps) -> Names:
        """The names that are live before a statement, given those that are live after it."""
        if isinstance(statement, _Exit | Done):
            after = jumps.live_after(statement)
        self.live_after[statement] = after | self._always_live
        match statement:
            case ast.If():
                arms = self._block(statement.body, after, jumps) | self._block(statement.orelse, after, jumps)
                return (arms - _surely_assigned(statement.test)) | read_names([statement.test])
            case ast.For() | ast.While():
                return self._loop(statement, after, jumps)
            case ast.Match():
                arms = [self._block(case.body, after, jumps) for case in statement.cases]
                tests = [part for case in statement.cases for part in (case.pattern, case.guard) if part]
                return after.union(*arms, read_names([statement.subject, *tests]))
            case ast.With():
                return self._block(statement.body, after, jumps) | read_names(statement.items)
            case ast.Try():
                handlers = [handler.body for handler in statement.handlers]
                for block in (statement.body, statement.orelse, statement.finalbody, *handlers):
                    self._block(block, after, jumps)
                return after
            case _:
                return (after - _surely_assigned(statement)) | read_names([statement])

    def _loop(self, loop: ast.For | ast.While, after: Names, jumps: _Jumps) -> Names:
        """The names that are live before a loop. Those at its head grow until they no longer change."""
        finished = self._block(loop.orelse, after, jumps)
        head = self.live_at_head.get(loop, _NO_NAMES)
        if isinstance(loop, ast.For):  # which ends at its head
            head |= finished
        while True:
            entered = self._block(loop.body, head, _Jumps(after, head, finished))
            if isinstance(loop, ast.For):
                entered = (entered - _surely_assigned(loop.target)) | read_names([loop.target])
            if entered <= head:
                break
            head |= entered
        self.live_at_head[loop] = head | self._always_live
        return head | read_names([loop.iter]) if isinstance(loop, ast.For) else head


class _Jumps(NamedTuple):
    """The names that are live where each jump of the innermost loop leads."""

    breaking: Names
    continuing: Names
    done: Names

    def live_after(self, jump: ast.stmt) -> Names:
        match jump:
            case ast.Break():
                return self.breaking
            case ast.Continue():
                return self.continuing
            case Done():
                return self.done
            case _:
                return _NO_NAMES


def definition_of(code: CodeType, namespace: dict[str, Any]) -> Definition | None:
    """The definition of a function's code, or None if its source cannot be found or it is a generator."""
    if id(code) not in _definitions:
        found = None if code.co_flags & _SUSPENDS else source.find(code, namespace)
        _definitions[id(code)] = found and Definition(_mangled(found.node, found.class_name), code.co_filename)
        weakref.finalize(code, _definitions.pop, id(code), None).atexit = False
    return _definitions[id(code)]


def located(node: Any, like: ast.AST) -> Any:
    return ast.copy_location(node, like)


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all in them, but for what lies in functions and classes of their own."""
    for node in nodes:
        yield node
        if not isinstance(node, _Scope):
            yield from own_nodes(ast.iter_child_nodes(node))


def read_names(nodes: Iterable[ast.AST]) -> Names:
    """The names that the nodes may read, in functions inside them too."""
    names: set[str] = set()
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
        elif isinstance(node, ast.Nonlocal):
            names.update(node.names)
    return frozenset(names)


def assigned_names(nodes: Iterable[ast.AST]) -> Names:
    """The names that the nodes may bind in their own scope."""
    own = list(own_nodes(nodes))
    targets = (each.target for each in own if isinstance(each, ast.comprehension))
    private = {node for target in targets for node in ast.walk(target)}
    names: set[str | None] = set()
    for node in own:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) and node not in private:
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
            names.add(node.name)
        elif isinstance(node, ast.MatchMapping):
            names.add(node.rest)
    return frozenset(filter(None, names))


def _surely_assigned(node: ast.AST) -> Names:
    """Names that a node binds on every path. Leaving one out is safe, as it then stays live."""
    match node:
        case ast.Name(ctx=ast.Store()):
            return frozenset([node.id])
        case ast.Assign(targets=parts) | ast.Tuple(elts=parts) | ast.List(elts=parts):
            return frozenset[str]().union(*map(_surely_assigned, parts))
        case ast.AnnAssign(value=ast.expr(), target=part) | ast.NamedExpr(target=part) | ast.Starred(value=part):
            return _surely_assigned(part)
        case ast.Compare(left=part):
            return _surely_assigned(part)
        case ast.FunctionDef():
            return frozenset([node.name])
        case _:
            return frozenset()


def _can_read_any_name(own: Sequence[ast.AST]) -> bool:
    """Whether a function may read its names in ways that liveness does not follow."""
    looks_at_names = any(isinstance(node, ast.Name) and node.id in ("eval", "locals", "super") for node in own)
    return looks_at_names or any(isinstance(node, ast.Try) for node in own)


def _read_later(own: Sequence[ast.AST]) -> Names:
    """The names that a closure or a generator can read at any time."""
    consumed = {node.args[0] for node in own if isinstance(node, ast.Call) and node.args and _consumes(node.func)}
    generators = [node for node in own if isinstance(node, ast.GeneratorExp) and node not in consumed]
    return read_names(generators).union(*(_free_names(node) for node in own if isinstance(node, _Scope)))


def _free_names(node: _Scope) -> Names:
    """The names that a function may read from around it."""
    if isinstance(node, ast.ClassDef) or any(isinstance(inner, ast.Nonlocal) for inner in ast.walk(node)):
        return read_names([node])
    body = node.body if isinstance(node.body, list) else [node.body]
    return read_names(body) - assigned_names(body) - _parameter_names(node.args)


def _parameter_names(args: ast.arguments) -> Names:
    parameters = [*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg]
    return frozenset(parameter.arg for parameter in parameters if parameter)


def _consumes(function: ast.expr) -> bool:
    """Whether it names a built-in function that takes all the items of its argument at once."""
    return isinstance(function, ast.Name) and function.id in ("sum", "min", "max", "any", "all", "list", "tuple")


def _simplified(statements: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Statements in which every `if` has an `else`, and every `while` is `while True`.

    What follows an `if` with one arm that always leaves moves into the other arm, so no flag has to guard it.
    """
    block: list[ast.stmt] = []
    for position, original in enumerate(statements):
        statement = copy.copy(original)
        rest = statements[position + 1 :]
        block.append(statement)
        if isinstance(statement, ast.While):
            test = ast.If(statement.test, statement.body, [located(Done(), statement)])
            statement.body = [located(test, statement.test)]
        if isinstance(statement, ast.If) and _leaves(statement.body) != _leaves(statement.orelse):
            arm = "orelse" if _leaves(statement.body) else "body"
            setattr(statement, arm, [*getattr(statement, arm), *rest])
            _simplify_blocks(statement)
            break
        _simplify_blocks(statement)
    return block


def _simplify_blocks(statement: ast.stmt | ast.match_case | ast.ExceptHandler) -> None:
    if isinstance(statement, _Scope):
        return
    for name in ("body", "orelse", "finalbody"):
        if (block := getattr(statement, name, None)) is not None:
            setattr(statement, name, _simplified(block or [located(ast.Pass(), statement)]))
    for name in ("cases", "handlers"):
        if (parts := getattr(statement, name, None)) is not None:
            parts = [copy.copy(part) for part in parts]
            setattr(statement, name, parts)
            for part in parts:
                _simplify_blocks(part)


def _leaves(block: Sequence[ast.stmt]) -> bool:
    """Whether every path through a block ends in a jump."""
    last = block[-1] if block else None
    return isinstance(last, _Exit | Done) or (isinstance(last, ast.If) and _leaves(last.body) and _leaves(last.orelse))


def _mangled(node: FunctionNode, class_name: str) -> FunctionNode:
    """The function with its private names spelled as Python's compiler does inside a class."""

    def private(tree: ast.AST) -> Iterator[tuple[ast.AST, str]]:
        for each in ast.walk(tree):
            name: str = getattr(each, _NAME_FIELDS.get(type(each), ""), "")
            if name.startswith("__") and not name.endswith("__"):
                yield each, name

    if class_name.strip("_") and any(private(node)):
        node = copy.deepcopy(node)
        for each, name in private(node):
            setattr(each, _NAME_FIELDS[type(each)], f"_{class_name.lstrip('_')}{name}")
    return node


EMPTY = Definition(cast(ast.Lambda, ast.parse("lambda: None", mode="eval").body), "")
"""For the frame of a function that has no source."""
