"""Finding a function's syntax tree.

A file may have been edited since it was imported. So a text is trusted only if compiling it gives the very code that
the function has.
"""

import __future__

import ast
import dis
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

FunctionNode: TypeAlias = ast.FunctionDef | ast.Lambda

_KEPT_TEXTS = 4  # for each file name
_texts: dict[str, list[str]] = {}


class Found(NamedTuple):
    """The source of a function."""

    node: FunctionNode
    class_name: str  # of the innermost class around it, which its private names are mangled with
    text: str  # of its file


def remember(code: CodeType, namespace: dict[str, Any] | None = None) -> None:
    """Keep the text of the code's file as it is now."""
    add_text(code.co_filename, "".join(_lines(code, namespace)))


def add_text(file: str, text: str) -> None:
    """Keep one more text that a file has had, as the first to search."""
    if text and text not in (known := _texts.setdefault(file, [])):
        known[:] = [text, *known[: _KEPT_TEXTS - 1]]


def _lines(code: CodeType, namespace: dict[str, Any] | None) -> list[str]:
    interactive = getattr(linecache, "_getlines_from_code", None)  # where Python 3.13 keeps what was typed
    return linecache.getlines(code.co_filename, namespace) or (interactive(code) if interactive else [])


def find(code: CodeType, namespace: dict[str, Any] | None = None) -> Found | None:
    """The syntax tree of a function's code, from the first text of its file that compiles to that code."""
    for is_retry in (False, True):
        if is_retry:  # the module may have been edited and imported again
            linecache.checkcache(code.co_filename)
        remember(code, namespace)
        for text in _texts.get(code.co_filename, ()):
            if (tree := _parsed(text)) is not None and (found := _find_in(tree, text, code)) is not None:
                return found
    return None


@lru_cache(maxsize=32)
def _parsed(text: str) -> ast.Module | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(text)
        except (SyntaxError, ValueError):
            return None


def _find_in(tree: ast.Module, text: str, code: CodeType) -> Found | None:
    """The function in a file's syntax tree that compiles to this code, or None."""
    for statement in tree.body:
        if not _first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0):
            continue
        candidates = [(node, owner) for node, owner in _functions(statement, "") if starts_like(node, code)]
        if len(candidates) > 1:
            candidates = [(node, owner) for node, owner in candidates if _holds(node, code)][-1:]
        if candidates and _compiles_to(tree, statement, code):
            return Found(*candidates[0], text)
    return None


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])


def _functions(node: ast.AST, class_name: str) -> Iterator[tuple[FunctionNode, str]]:
    """Each function in a tree, outer ones first, with the name of the innermost class around it."""
    if isinstance(node, FunctionNode):
        yield node, class_name
    for child in ast.iter_child_nodes(node):
        yield from _functions(child, node.name if isinstance(node, ast.ClassDef) else class_name)


def starts_like(node: FunctionNode, code: CodeType) -> bool:
    """Whether a function's node has the name and the first line of some code."""
    return _first_line(node) == code.co_firstlineno and getattr(node, "name", "<lambda>") == code.co_name


def _holds(node: FunctionNode, code: CodeType) -> bool:
    """Whether the code's instructions lie in the body of a lambda, which tells it from others on its line."""
    if not isinstance(node, ast.Lambda):
        return False
    start = node.body.lineno, node.body.col_offset
    end = node.body.end_lineno, node.body.end_col_offset

    def is_inside(span: Any) -> bool:
        return start <= (span.lineno, span.col_offset) and (span.end_lineno, span.end_col_offset) <= end

    spans = [each.positions for each in dis.get_instructions(code) if each.opname.startswith(_IN_THE_BODY)]
    located = [span for span in spans if span is not None and span.end_col_offset]
    return bool(located) and all(map(is_inside, located))


_IN_THE_BODY = ("LOAD_", "BUILD_", "RETURN_CONST")


def _compiles_to(tree: ast.Module, statement: ast.stmt, code: CodeType) -> bool:
    """Whether a statement gives this code. A module is compiled whole, and a notebook's cell a statement at a time."""
    flags = code.co_flags & __future__.annotations.compiler_flag
    for module in (tree, ast.Module([statement], [])):
        for candidate in nested_code(_compiled(module, flags)):
            starts_alike = (candidate.co_firstlineno, candidate.co_name) == (code.co_firstlineno, code.co_name)
            if starts_alike and (candidate == code or _differs_in_asserts(candidate, code, statement)):
                return True
    return False


@lru_cache(maxsize=32)
def _compiled(module: ast.Module, flags: int) -> CodeType:
    with warnings.catch_warnings(action="ignore"):
        try:
            return compile(module, "<source>", "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        except SyntaxError:
            return compile("", "<source>", "exec")


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Some code and that of every function inside it, outer ones first."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _differs_in_asserts(plain: CodeType, code: CodeType, statement: ast.stmt) -> bool:
    """Whether the code is the plain one but for its `assert` statements, which pytest rewrites on import."""
    if not any("@pytest_ar" in inner.co_names for inner in nested_code(code)):
        return False
    asserts = [node for node in ast.walk(statement) if isinstance(node, ast.Assert)]
    skipped = {line for node in asserts for line in range(node.lineno, (node.end_lineno or 0) + 1)}

    def operands(outer: CodeType) -> set[tuple[Any, ...]]:
        instructions = (each for inner in nested_code(outer) for each in dis.get_instructions(inner))
        return {
            (each.positions, each.argrepr)
            for each in instructions
            if each.opname.startswith(_WITH_OPERAND) and each.positions and each.positions.lineno not in skipped
            if each.argval is not None and not isinstance(each.argval, CodeType)
        }

    return operands(plain) == operands(code)


_WITH_OPERAND = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "BINARY_OP", "COMPARE_OP")
