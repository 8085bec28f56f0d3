"""The IR as lines that know their ops, and the difference between two such listings.

Lines are matched by the identity of their ops, since a comparison of the texts would see every renumbered value as a
change, and would take quadratic time.
"""

import io
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Hashable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from mlc.dialects.attributes import place_of
from mlc.dialects.printer import ModulePrinter
from mlc.report.sources import Sources

_VALUE_NAME = re.compile(r"[%^][\w$.-]+")


class Line(NamedTuple):
    text: str
    source: int  # the number of the source line that it comes from, or 0
    key: Hashable = None  # equal in two listings if the line has not changed


class Change(StrEnum):
    KEPT = " "
    ADDED = "+"
    REMOVED = "-"


Row = tuple[Change, Line]


class _OwnerPrinter(ModulePrinter):
    """Notes, for each position in the text, the op that is being printed from there on."""

    def __init__(self, stream: io.StringIO) -> None:
        super().__init__(stream)
        self._text = stream
        self.starts: list[int] = []
        self.owners: list[Any] = []

    def print_op(self, op: Operation) -> None:
        self._note(op)
        super().print_op(op)
        self._note(op.parent_op())

    def _note(self, owner: Operation | None) -> None:
        self.starts.append(self._text.tell())
        self.owners.append(owner)


def of_module(module: ModuleOp, sources: Sources) -> list[Line]:
    stream = io.StringIO()
    printer = _OwnerPrinter(stream)
    printer.print_op(module)
    lines: list[Line] = []
    lines_of_op = Counter[Operation]()
    end = -1
    for text in stream.getvalue().split("\n"):
        code = text.lstrip()
        end += len(text) + 1
        op: Operation = printer.owners[bisect_right(printer.starts, end - len(code)) - 1] or module
        lines_of_op[op] += 1
        source = 0 if op is module else sources.number(place_of(op))
        lines.append(Line(text, source, (op, lines_of_op[op], _VALUE_NAME.sub("", code))))
    return lines


def compared(before: Sequence[Line], after: Sequence[Line]) -> list[Row]:
    """The lines of `after`, with those that have gone from `before` in their old places. A move counts as both."""
    old_positions = {line.key: position for position, line in enumerate(before)}
    matches = [(old_positions[line.key], new) for new, line in enumerate(after) if line.key in old_positions]
    rows: list[Row] = []
    old_start = new_start = 0
    for old, new in [*_longest_in_order(matches), (len(before), len(after))]:
        rows += [(Change.REMOVED, line) for line in before[old_start:old]]
        rows += [(Change.ADDED, line) for line in after[new_start:new]]
        rows += [(Change.KEPT, line) for line in after[new : new + 1]]
        old_start = old + 1
        new_start = new + 1
    return rows


def _longest_in_order(matches: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The longest subsequence whose old positions increase, by patience sorting."""
    tops: list[tuple[int, int]] = []  # the last match of the best subsequence of each length
    predecessors: dict[tuple[int, int], tuple[int, int] | None] = {}
    for match in matches:
        length = bisect_left(tops, match)
        predecessors[match] = tops[length - 1] if length else None
        tops[length : length + 1] = [match]
    found: list[tuple[int, int]] = []
    last = tops[-1] if tops else None
    while last is not None:
        found.append(last)
        last = predecessors[last]
    return found[::-1]
