"""How `break`, `continue` and `return` leave structured control flow.

Each sets a status variable. Where only some paths have done so, the status is a choice, and what follows runs under a
branch on it. The tag is a constant on each path, so LLVM turns these branches into direct jumps.
"""

import enum
from collections.abc import Callable
from typing import Any

from mlc.frontend.arrays.storage import PendingResult
from mlc.frontend.python import branching
from mlc.frontend.python.values import DEAD, Choice
from mlc.frontend.tracing.tracer import Tracer
from mlc.frontend.tracing.variables import Variable


class Exit(enum.Enum):
    """Why a path is skipping statements, if it is."""

    NONE = "the next statement runs"
    CONTINUE = "the iteration is over"
    BREAK = "the loop is over"
    BROKEN = "the loop was left by `break`, so its `else` is skipped"
    DONE = "the condition of a while loop was false"
    RETURN = "the function is over"


class Status(Variable):
    """The variable that holds a call's `Exit`, or a choice among several. `result` holds what has been returned."""

    def __init__(self) -> None:
        super().__init__(Exit.NONE, "the flow of control")
        self.result = PendingResult(DEAD)

    def resume(self) -> None:
        """Go on with the next statement. Nothing has been returned on this path."""
        self.assign(Exit.NONE)
        if self.result.load() is not DEAD:
            self.result.assign(DEAD)

    @property
    def exits(self) -> set[Exit]:
        """The exits that the status may be on some path."""
        value = self.load()
        return set(value.options.values()) if isinstance(value, Choice) else {value}

    @property
    def goes_on(self) -> bool | Tracer:
        """Whether the next statement runs."""
        return branching.satisfies(self.load(), lambda exit: exit is Exit.NONE)

    def rename(self, old: Exit, new: Any) -> None:
        """Replace one exit by another, or by DEAD to rule it out."""
        if old in self.exits and old is not new:
            value = self.load()
            self.assign(value.mapped(lambda exit: new if exit is old else exit) if isinstance(value, Choice) else new)

    def when(self, exit: Exit, path: Callable[[], None]) -> None:
        """Run a path if the status is this exit, which then counts as handled."""

        def handle() -> None:
            self.resume()
            path()

        is_due = branching.satisfies(self.load(), lambda each: each is exit)
        branching.branch(is_due, handle, lambda: self.rename(exit, DEAD))
