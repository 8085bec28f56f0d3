"""What a loop's source shows before its body is traced. Each thing that is foreseen saves an attempt at the body."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from mlc.frontend.arrays.array import Contents, TracedArray
from mlc.frontend.python.definitions import Done, assigned_names, own_nodes
from mlc.frontend.python.status import Exit
from mlc.frontend.tracing.variables import Variable


@dataclass(frozen=True)
class Outline:
    """The assignments, writes and exits that a loop's source shows.

    `written` and `exits` are guesses, because their statements may lie on a path that is never traced.
    """

    assigned: Sequence[Variable] = ()  # the names that the body assigns
    written: Sequence[Contents] = ()  # the arrays of which it assigns an item
    exits: Sequence[Exit] = ()  # the jumps that end the loop

    @property
    def has_guesses(self) -> bool:
        return bool(self.written or self.exits)

    @property
    def without_guesses(self) -> Outline:
        return Outline(self.assigned)


UNKNOWN = Outline()


def of(loop: ast.For | ast.While, variables: Mapping[str, Variable]) -> Outline:
    """The outline of a loop that is about to start, in a frame with these variables."""
    targets = [loop.target] if isinstance(loop, ast.For) else []
    names = assigned_names([*loop.body, *targets])
    assigned = [variables[name] for name in sorted(names) if name in variables]
    indexed = [variables[name].load() for name in sorted(set(_indexed_names(loop.body)) - names) if name in variables]
    written = [value.cell.contents for value in indexed if isinstance(value, TracedArray)]
    return Outline(assigned, written, list(dict.fromkeys(_exits(loop.body))))


def _indexed_names(body: Sequence[ast.stmt]) -> Iterator[str]:
    """The `a` of each `a[i] = ...` and `a[i][j] += ...`."""
    for node in own_nodes(body):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            while isinstance(node, ast.Subscript):
                node = node.value
            if isinstance(node, ast.Name):
                yield node.id


def _exits(block: Sequence[ast.stmt]) -> Iterator[Exit]:
    """The jumps in a block that end the loop around it. Of nested statements, only an `if` is searched."""
    for statement in block:
        if isinstance(statement, ast.If):
            yield from _exits([*statement.body, *statement.orelse])
        elif isinstance(statement, ast.Break):
            yield Exit.BREAK
        elif isinstance(statement, Done):
            yield Exit.DONE
