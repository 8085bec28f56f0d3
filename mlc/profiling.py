"""Where a call spends its time. A second copy of the entry function is timed, so the first carries no cost."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mlc.base import forking
from mlc.importers.registry import printable
from mlc.runtime.cuda.backend import backend
from mlc.runtime.cuda.program import DeviceProgram
from mlc.runtime.program import Program
from mlc.runtime.timer import Timer, with_ticks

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
            ops = ", ".join([*kernel.ops[:_MAX_OPS], *(["..."] if len(kernel.ops) > _MAX_OPS else [])])
            shapes = " ".join(dict.fromkeys(str(list(shape)).replace("None", "?") for shape in kernel.shapes))
            rows.append([*spent(kernel.seconds), str(kernel.calls), kernel.name, ops, shapes, printable(kernel.place)])
        rows += [[*spent(self.outside), "", "outside", "", "", ""], [*spent(self.seconds), "", "total", "", "", ""]]
        return _table(rows, numbers=3)


def _table(rows: list[list[str]], numbers: int) -> str:
    """Rows as text in aligned columns. The first `numbers` columns are set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    forms = [f"{'>' if column < numbers else '<'}{width}" for column, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, forms)).rstrip() for row in rows)


class Profiler:
    """A copy of a program whose entry function times each of its calls of a kernel."""

    def __init__(self, program: Program | DeviceProgram, target: str) -> None:
        binary = with_ticks(program.binary)
        self._kernels = program.binary.timed
        gpu = None if target == "cpu" else backend(target)
        self._timer = Timer(len(self._kernels), 0 if gpu is None else gpu.driver.addresses["cuCtxSynchronize"])
        timed = Program(binary, self._timer.imports) if gpu is None else DeviceProgram(binary, gpu, self._timer.imports)
        self._run = timed.function(as_tuple=True)
        self._lock = forking.lock()

    def profile(self, inputs: Sequence[Any]) -> Profile:
        with self._lock:
            first = self._measure(inputs)
            return self._measure(inputs) if first.seconds < WARM_UP else first

    def _measure(self, inputs: Sequence[Any]) -> Profile:
        self._timer.reset()
        start = time.perf_counter()
        self._run(*inputs)
        seconds = time.perf_counter() - start
        rows = (
            KernelTime(kernel.name, kernel.ops, kernel.shapes, str(kernel.place or ""), *totals)
            for kernel, totals in zip(self._kernels, self._timer.totals(), strict=True)
        )
        return Profile(tuple(rows), seconds)
