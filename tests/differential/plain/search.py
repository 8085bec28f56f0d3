"""Running programs where a crash or a hang is survived, and shrinking those that fail."""

import ast
import contextlib
import itertools
import json
import tempfile
import time
from pathlib import Path

from tests.differential.plain.comparison import Verdict
from tests.differential.workers import Workers

CPU_LIMIT = 30  # seconds for one program

_REQUEST = """
from tests.differential.plain import comparison, faults

with faults.planted({fault!r}):
    comparison.write_verdict({path!r}, {target!r})
"""


class Runner(contextlib.ExitStack):
    """Writes each program to a file of its own, and has another process compare it."""

    def __init__(self, target="cpu", cpu_limit=CPU_LIMIT):
        super().__init__()
        self.target = target
        self.seconds = 0.0  # of CPU time that the programs have taken
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._workers = self.enter_context(Workers(cpu_limit))
        self._numbers = itertools.count()

    def run(self, source, fault=None):
        """The verdict on a program, with the named fault planted in mlc if one is given."""
        path = self._folder / f"program{next(self._numbers)}.py"
        path.write_text(source)
        outcome = self._workers.run(_REQUEST.format(path=str(path), target=self.target, fault=fault))
        self.seconds += outcome.seconds
        if outcome.kind != "passed":
            return Verdict(outcome.kind, details=outcome.details)
        return Verdict(*json.loads(path.with_suffix(".json").read_text()))

    def report(self, source, verdict, seconds):
        """A failing program, shrunk for up to that long, with its verdict in a comment at the top."""
        verdicts = {source: verdict}

        def fails_alike(candidate):
            found = verdicts[candidate] = self.run(candidate)
            return (found.kind, found.reason) == (verdict.kind, verdict.reason)

        source = shrunk(source, fails_alike, seconds)
        lines = [f"{verdict.kind}: {verdict.reason}", *verdicts[source].details.splitlines()]
        return "".join(f"# {line}\n" for line in lines) + source


def shrunk(source, fails, seconds):
    """From a program that `fails`, one that still does and from which no statement can be taken."""
    deadline = time.monotonic() + seconds
    tried = {source}
    is_smaller = True
    while is_smaller:
        is_smaller = False
        position = 0
        while position < len(candidates := _smaller(source)) and time.monotonic() < deadline:
            candidate = candidates[position]
            if candidate not in tried and fails(candidate):
                source = candidate
                is_smaller = True
            else:
                position += 1
            tried.add(candidate)
    return source


def _smaller(source):
    """The programs in which one statement is deleted, or gives way to one of its own blocks. Calls go first."""
    tree = ast.parse(source)
    functions = [node for node in reversed(tree.body) if isinstance(node, ast.FunctionDef)]
    nodes = [node for function in functions for node in ast.walk(function) if isinstance(node, ast.stmt)]
    found = []
    for block in (block for node in nodes for block in _blocks(node)):
        original = list(block)
        for position, statement in enumerate(original):
            if isinstance(statement, ast.Global | ast.Nonlocal | ast.Pass):
                continue
            inner = [] if isinstance(statement, ast.FunctionDef) else _blocks(statement)
            for replacement in ([], *inner):
                block[:] = [*original[:position], *replacement, *original[position + 1 :]] or [ast.Pass()]
                found.append(ast.unparse(tree) + "\n")
        block[:] = original
    return [text for text in found if _compiles(text)]


def _blocks(statement):
    return [block for field in ("body", "orelse") if (block := getattr(statement, field, None))]


def _compiles(source):
    try:
        compile(source, "program.py", "exec")
    except SyntaxError:  # such as a `break` that has lost its loop
        return False
    return True
