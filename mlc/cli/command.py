"""What both commands share: reading the input, and turning every failure into one message."""

import argparse
import difflib
import io
import os
import signal
import sys
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from mlc import files
from mlc.base import disk
from mlc.base.errors import AllocationError, ArgumentError, Error, FileError, IRError
from mlc.base.limits import deeper_stack
from mlc.dialects.verify import TOO_DEEP

STDIN = "<stdin>"

_MAX_EXCERPT = 200


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A hint that names the choice closest to a misspelt word, or "" if none is close."""
    similar = difflib.get_close_matches(word, list(choices), 1)
    return f"Did you mean {similar[0]}?" if similar else ""


class Options(argparse.ArgumentParser):
    """An argument parser that raises where argparse would exit."""

    def __init__(self, name: str, description: str) -> None:
        super().__init__(name, description=description, allow_abbrev=False)

    def read(self, arguments: Sequence[str] | None) -> argparse.Namespace:
        known, rest = self.parse_known_args(arguments)
        if rest and rest[0].startswith("-"):
            flag = rest[0].partition("=")[0]
            raise ArgumentError(f"unknown option {flag}", hint=suggestion(flag, self._option_string_actions))
        if rest:
            self.error(f"unexpected argument '{rest[0]}': there can be only one program")
        return known

    def error(self, message: str) -> NoReturn:
        raise ArgumentError(message, hint=f"See {self.prog} --help.")


class Command:
    """A program for the command line. A subclass defines `execute`, and `main` reports its failures."""

    NAME: ClassVar[str]

    piped = b""  # what was read from standard input

    def execute(self, arguments: Sequence[str] | None) -> None:
        raise NotImplementedError

    def main(self, arguments: Sequence[str] | None) -> int:
        """Run the command. The status is 1 for a user's mistake, and 2 for a fault in mlc."""
        if isinstance(stream := sys.stdout, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            with deeper_stack():
                self.execute(arguments)
            return 0
        except BrokenPipeError:
            _discard_output()
            return 128 + signal.SIGPIPE
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        except Error as error:
            status = 1
            problem = error
        except RecursionError:
            status = 1
            problem = IRError(TOO_DEEP)
        except MemoryError:
            status = 1
            problem = AllocationError("out of memory")
        except Exception as error:
            if sys.flags.dev_mode:
                raise
            cause = f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0]
            status = 2
            problem = Error(f"internal error: {cause}", hint="Set PYTHONDEVMODE=1 to see where.")
        print(self.describe(problem), file=sys.stderr)
        return status

    def describe(self, error: Error) -> str:
        """An error as the command prints it: its place and its message, and then its hint."""
        lines = [f"{error.place or self.NAME}: error: {error.message}"]
        if error.place and error.place.file == STDIN:  # the user cannot look that line up, so show it
            lines += self._excerpt(error.place.line)
        return "\n".join([*lines, error.hint] if error.hint else lines)

    def _excerpt(self, number: int) -> list[str]:
        """The line of standard input with this number, indented, or no line if it is blank or cannot be printed."""
        found = [line.decode("utf-8-sig", "replace").strip() for line in self.piped.splitlines()[number - 1 : number]]
        return [f"  {line[:_MAX_EXCERPT]}" for line in found if line and line.isprintable()]

    def read(self, path: str | None) -> tuple[bytes, str]:
        """The program's bytes and its name. No path, or "-", means standard input."""
        if path not in (None, "-"):
            return files.contents(path), path
        try:
            self.piped = disk.read_stream(sys.stdin.buffer, STDIN)
        except FileError:
            raise
        except (AttributeError, OSError):  # sys.stdin is None when it is closed
            raise FileError("cannot read standard input") from None
        return self.piped, STDIN


def folder_of(name: str) -> Path | None:
    """Where a program's other files lie."""
    return None if name == STDIN else Path(name).parent


def show(output: str) -> None:
    """Write to standard output at once. Any failure but a closed pipe is reported as a `FileError`."""
    try:
        print(output, end="", flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        _discard_output()
        raise FileError(f"cannot write to standard output: {str(error.strerror).lower()}") from None


def _discard_output() -> None:
    """Send standard output to the null device, so that Python does not fail again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def interruptible() -> Generator[None]:
    """Let Ctrl-C end the process. Python's own handler would wait for a GPU's kernel to end."""
    previous: Any = signal.getsignal(signal.SIGINT)
    if previous is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
