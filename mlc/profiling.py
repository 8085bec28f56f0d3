"""Where a call spends its time. A second copy of the program is timed, so the first carries no cost."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mlc.importers.registry import printable
from mlc.lowering.time_kernels import Timed
from mlc.runtime.program import Runnable
from mlc.runtime.timer import Timer

WARM_UP = 1.0  # seconds; a shorter run is repeated, because the first one also allocates and fills the caches
_MAX_OPS = 5  # in a row of the table


class KernelTime(NamedTuple):
    """One place that calls a kernel. Equal kernels share a name, but not a row."""

    name: str
    ops: tuple[str, ...]
    shapes: tuple[tuple[int | None, ...], ...]
    place: str
    calls: int
    seconds: float


@dataclass(frozen=True, repr=False)
class Profile:
    """The kernels of one call in the program's order, and the seconds of the whole call. It prints as a table."""

    kernels: tuple[KernelTime, ...]
    seconds: float

    @property
    def outside(self) -> float:
        """The seconds in no kernel: taking the arguments, scalar code, allocation, and handing the results out."""
        return self.seconds - sum(kernel.seconds for kernel in self.kernels)

    def __repr__(self) -> str:
        def spent(seconds: float) -> list[str]:
            return [f"{seconds * 1e3:.3f}", f"{100 * seconds / (self.seconds or 1):.1f}"]

        rows = [["ms", "%", "calls", "kernel", "computes", "shape", "place"]]
        for kernel in sorted(self.kernels, key=lambda kernel: -kernel.seconds):
            ops = ", ".join([*kernel.ops[:_MAX_OPS], *["..."] * (len(kernel.ops) > _MAX_OPS)])
            shapes = " ".join(dict.fromkeys(str(list(shape)).replace("None", "?") for shape in kernel.shapes))
            rows.append([*spent(kernel.seconds), str(kernel.calls), kernel.name, ops, shapes, printable(kernel.place)])
        rows += [[*spent(self.outside), "", "outside", "", "", ""], [*spent(self.seconds), "", "total", "", "", ""]]
        return _table(rows, numbers=3)


def _table(rows: list[list[str]], numbers: int) -> str:
    """The first columns hold numbers, and are set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    forms = [f"{'>' if column < numbers else '<'}{width}" for column, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, forms)).rstrip() for row in rows)


class Profiler:
    def __init__(self, program: Runnable, kernels: Sequence[Timed], wait: int) -> None:
        """`program` has been through `time-kernels`. `wait` is the address of a function that waits for its device."""
        self._run, self._kernels, self._wait = program.function(as_tuple=True), kernels, wait

    def profile(self, inputs: Sequence[Any]) -> Profile:
        first = self._measure(inputs)
        return self._measure(inputs) if first.seconds < WARM_UP else first

    def _measure(self, inputs: Sequence[Any]) -> Profile:
        timer = Timer(len(self._kernels), self._wait)
        start = time.perf_counter()
        self._run(*inputs, timer.address)
        seconds = time.perf_counter() - start
        rows = (
            KernelTime(kernel.name, kernel.ops, kernel.shapes, str(kernel.place or ""), *totals)
            for kernel, totals in zip(self._kernels, timer.totals(), strict=True)
        )
        return Profile(tuple(rows), seconds)
