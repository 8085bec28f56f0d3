"""The source lines that a program's ops come from.

A module from a file can name any path as an op's place, and a page is made to be passed on. So the only text that is
quoted is the input's own, and those stretches of Python functions that hold the places.
"""

import ast
import linecache
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mlc.base.errors import Place


class SourceRow(NamedTuple):
    label: str  # a line's number, or nothing for a heading or a model's node
    text: str
    source: int  # the number that ops refer to it by, or 0 if none does


class Sources:
    """Numbers the places of ops from 1, by line."""

    def __init__(
        self, texts: Mapping[str, str] | None = None, *, reads_python: bool, folders: Sequence[Path] | None = None
    ) -> None:
        """`texts` has the input by its name. With `folders`, only the Python files inside those are read."""
        self._texts = texts or {}
        self._reads_python = reads_python
        self._folders = folders
        self._numbers: dict[tuple[str, int], int] = {}

    def number(self, place: Place | None) -> int:
        if place is None:
            return 0
        return self._numbers.setdefault((place.file, place.line), len(self._numbers) + 1)

    def rows(self) -> Iterator[SourceRow]:
        """Each file's name and its lines. A node of a model is a place without a line, so is one row."""
        by_file: dict[str, dict[int, int]] = defaultdict(dict)
        for (file, line), number in self._numbers.items():
            by_file[file][line] = number
        for file, numbers in by_file.items():
            model, separator, node = file.partition(": node ")
            is_listed = separator and model in by_file
            yield SourceRow("", f"  node {node}" if is_listed else file, numbers.pop(0, 0))
            quoted = self._quoted(file, set(numbers)) if numbers else {}
            for line in sorted({*quoted, *numbers}):
                yield SourceRow(str(line), quoted.get(line, "").rstrip().expandtabs(), numbers.get(line, 0))

    def _quoted(self, file: str, wanted: set[int]) -> dict[int, str]:
        """The lines to show of a file, by their numbers."""
        if file in self._texts:
            return dict(enumerate(self._texts[file].split("\n")[: max(wanted) + 1], 1))
        if not self._may_read(file):
            return {}
        lines = linecache.getlines(file)  # which also has the cells of a notebook
        return {line: lines[line - 1] for line in _lines_of_functions("".join(lines), wanted)}

    def _may_read(self, file: str) -> bool:
        is_python = file.endswith(".py") or file.startswith("<")
        if not self._reads_python or not is_python or "\0" in file:
            return False
        return self._folders is None or any(
            Path(file).resolve().is_relative_to(each.resolve()) for each in self._folders
        )


def _lines_of_functions(source: str, wanted: set[int]) -> set[int]:
    """For each function with wanted lines of its own: its first line, and all from the first to the last of those."""
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):  # the file has changed since the program was traced
        return set()
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda))
    spans = (range(node.lineno, (node.end_lineno or node.lineno) + 1) for node in functions)
    unclaimed = set(wanted)
    found: set[int] = set()
    for span in sorted(spans, key=len):  # inner functions first
        if own := unclaimed.intersection(span):
            found.update([span.start, *range(min(own), max(own) + 1)])
            unclaimed -= own
    return found
