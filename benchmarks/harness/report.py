"""The results of a run, as they are saved, and how a figure is printed."""

import json
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

SUBJECT = "mlc"
MODELS, SCALING, MACHINE = "models", "scaling", "machine"  # the groups that are measured in ways of their own


@dataclass
class Cell:
    """One peer on one workload."""

    status: str  # ok, absent (no version written), wrong, failed, crashed or timeout
    note: str = ""
    first_call_ms: float | None = None
    compile_ms: float | None = None  # the part of the first call that compiles a model
    mb: float | None = None  # the most memory that the first call added to the process
    rounds_ms: list[float] = field(default_factory=list[float])
    ms: float | None = None  # median of the rounds; None unless the status is ok


@dataclass
class Row:
    name: str
    group: str
    cells: dict[str, Cell]
    facts: dict[str, float] = field(default_factory=dict[str, float])  # such as a model's size

    def best(self) -> str | None:
        times = {peer: cell.ms for peer, cell in self.cells.items() if cell.ms and peer != SUBJECT}
        return min(times, key=times.__getitem__, default=None)

    def ratio(self, over: str | None, under: str | None) -> float | None:
        top, bottom = (self.cells[peer].ms if peer in self.cells else None for peer in (over, under))
        return top / bottom if top and bottom else None


@dataclass
class Run:
    cpu: str
    threads: int
    method: dict[str, float] = field(default_factory=dict[str, float])
    limits: dict[str, dict[str, float]] = field(default_factory=dict[str, dict[str, float]])  # by measure, then threads
    versions: dict[str, str] = field(default_factory=dict[str, str])
    skipped: dict[str, str] = field(default_factory=dict[str, str])
    rows: list[Row] = field(default_factory=list[Row])

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            record = json.loads(path.read_text())
            for row in record["rows"]:
                row["cells"] = {peer: Cell(**cell) for peer, cell in row["cells"].items()}
            return cls(**record | {"rows": [Row(**row) for row in record["rows"]]})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ValueError(f"cannot read a run from {path}: {error!r}") from error


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}".rstrip(".")


def table(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=False)]
    return "\n".join("  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines)


def geometric_mean(ratios: Iterable[float | None]) -> str:
    known = [ratio for ratio in ratios if ratio is not None]
    return f"{number(statistics.geometric_mean(known))} ({len(known)})" if known else "-"
