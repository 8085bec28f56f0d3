"""The line that a long compilation shows on a terminal."""

import io
import sys
import threading

import mlc
from mlc import progress
from mlc.lowering.cpu.pipelines import TO_LLVM, with_timers
from tests.file_samples import LOOKUP


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        self.written.set()
        return super().write(text)


def test_a_long_compilation_names_its_pass_and_erases_the_line(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "DELAY", 0)

    def wait_for_the_line(*_):
        while "pass 1 of" not in terminal.getvalue():
            assert terminal.written.wait(60)
            terminal.written.clear()

    monkeypatch.setattr(TO_LLVM[0], "apply", wait_for_the_line)
    mlc.compile(mlc.parse(LOOKUP))
    assert f" s: pass 1 of {len(with_timers([step() for step in TO_LLVM]))}, {TO_LLVM[0].name}" in terminal.getvalue()
    assert terminal.getvalue().endswith("\r\x1b[K")


def test_a_short_compilation_shows_nothing(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "DELAY", 3600)
    mlc.compile(mlc.parse(LOOKUP))
    assert terminal.getvalue() == ""


def test_nothing_is_shown_without_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    mlc.compile(mlc.parse(LOOKUP))
    assert capsys.readouterr() == ("", "")
