"""Runs the RUN lines of each file in lit_tests/. Starting a process for each command would take most of the time."""

import contextlib
import io
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path

import pytest
from filecheck import main as filecheck

from mlc.cli import opt, run
from mlc.dialects import control, gpx, llx, loop, tensor
from tests.dialects.samples import LIT_TESTS, SAMPLES, without_comments

DIALECTS = [tensor.Tensor, control.Control, loop.Loop, llx.LLVMExtension, gpx.GPUExtension]
FILES = sorted(
    path.relative_to(LIT_TESTS).as_posix() for path in LIT_TESTS.rglob("*.mlir") if "Output" not in path.parts
)


COMMANDS = {"mlc-opt": opt.main, "mlc-run": run.main, "filecheck": lambda words: filecheck.main(["filecheck", *words])}


def run_command(words, piped, monkeypatch):
    """One command of a RUN line, in this process. Gives what it writes to the pipe."""
    must_fail, keeps_errors = words[0] == "not", words[-1] == "2>&1"
    name, *arguments = words[must_fail : len(words) - keeps_errors]
    output = io.StringIO()
    errors = output if keeps_errors else io.StringIO()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped.encode()), "utf-8"))
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        try:
            status = COMMANDS[name](arguments)
        except SystemExit as stop:
            status = stop.code
    assert bool(status) == must_fail, f"{shlex.join(words)}\n{output.getvalue()}{errors.getvalue()}"
    return output.getvalue()


def run_file(path, monkeypatch):
    lines = re.findall(r"RUN: (.*)", path.read_text(encoding="utf-8"))
    assert lines
    for line in lines:
        piped = ""
        for command in line.split(" | "):
            piped = run_command([word.replace("%s", str(path)) for word in shlex.split(command)], piped, monkeypatch)


@pytest.mark.parametrize("name", FILES)
def test_lit(name, monkeypatch):
    run_file(LIT_TESTS / name, monkeypatch)


def test_a_check_that_does_not_hold_fails(tmp_path, monkeypatch):
    text = (LIT_TESTS / "passes/cse.mlir").read_text(encoding="utf-8")
    (path := tmp_path / "wrong.mlir").write_text(text + "// CHECK: ten.nothing\n", encoding="utf-8")
    with pytest.raises(AssertionError, match=r"ten\.nothing"):
        run_file(path, monkeypatch)


@pytest.mark.slow
def test_lit_itself(tmp_path):
    """With the installed commands, on the folder whose RUN lines have the most kinds of them."""
    lit = Path(sysconfig.get_path("scripts"), "lit")
    command = [lit, "--verbose", "--workers=1", f"--param=exec_root={tmp_path}", LIT_TESTS / "run"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 and "PASS: mlc :: run/" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_every_op_has_a_round_trip(dialect):
    written = set(re.findall(r"\w+\.\w+", "".join(map(without_comments, SAMPLES.values()))))
    assert {op.name for op in dialect.operations} - written == set()


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_every_op_is_documented(dialect):
    page = (LIT_TESTS.parent / "docs" / "dialects.md").read_text(encoding="utf-8")
    assert {op.name for op in dialect.operations} == set(re.findall(rf"\b{dialect.name}\.\w+", page)) - {"loop.buffer"}
