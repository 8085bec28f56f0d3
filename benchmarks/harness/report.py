"""Results and their tables."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

SUBJECT = "mlc"


@dataclass
class Cell:
    """One peer on one workload."""

    status: str  # ok, absent (no version written), wrong, failed, crashed or timeout
    note: str = ""
    first_call_ms: float | None = None
    rounds_ms: list[float] = field(default_factory=list)
    ms: float | None = None  # median of the rounds; None unless the status is ok


@dataclass
class Row:
    name: str
    group: str
    cells: dict[str, Cell]

    def best(self) -> str | None:
        times = {peer: cell.ms for peer, cell in self.cells.items() if cell.ms and peer != SUBJECT}
        return min(times, key=times.__getitem__, default=None)

    def ratio(self, over: str | None, under: str | None) -> float | None:
        top, bottom = (self.cells[peer].ms if peer in self.cells else None for peer in (over, under))
        return top / bottom if top and bottom else None


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def table(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=False)]
    return "\n".join("  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines)


def geometric_mean(ratios: Iterable[float | None]) -> str:
    known = [ratio for ratio in ratios if ratio is not None]
    return f"{number(statistics.geometric_mean(known))} ({len(known)})" if known else "-"


def times_table(rows: Sequence[Row], peers: Sequence[str]) -> str:
    lines = [["ms per call", *peers, "best peer", f"best/{SUBJECT}"]]
    for row in rows:
        cells = (row.cells[peer] for peer in peers)
        times = [number(cell.ms) if cell.status in ("ok", "absent") else cell.status for cell in cells]
        ratio = number(row.ratio(row.best(), SUBJECT))
        lines.append([f"{row.group}/{row.name}", *times, row.best() or "-", ratio])
    return table(lines)


def means_table(rows: Sequence[Row], peers: Sequence[str]) -> str:
    """Each peer's time over mlc's; over the best peer's when mlc is not in the run."""
    against_subject = SUBJECT in peers
    others = [peer for peer in peers if peer != SUBJECT]
    groups = {row.group: [other for other in rows if other.group == row.group] for row in rows}
    lines = [["group", *others, "best peer"]]
    for group, members in (groups | {"all": list(rows)}).items():
        pairs = [(row, SUBJECT if against_subject else row.best()) for row in members]
        means = [geometric_mean(row.ratio(peer, base) for row, base in pairs) for peer in others]
        best = geometric_mean(row.ratio(row.best(), base) for row, base in pairs)
        lines.append([f"{group} ({len(members)})", *means, best])
    meaning = f"{SUBJECT} time; above 1, {SUBJECT} is faster" if against_subject else "best peer's time"
    return f"Geometric mean of peer time / {meaning} (workloads counted)\n{table(lines)}"


def first_call_table(rows: Sequence[Row], peers: Sequence[str]) -> str:
    times = [[ms for row in rows if (ms := row.cells[peer].first_call_ms)] for peer in peers]
    lines = [["first call, ms", *peers]]
    for label, summary in (("median", statistics.median), ("longest", max)):
        lines.append([label, *(number(summary(column) if column else None) for column in times)])
    return table(lines)


def render(rows: Sequence[Row], peers: Sequence[str], skipped: dict[str, str]) -> str:
    notes = [f"{peer}: skipped, {note}" for peer, note in skipped.items()]
    notes += [
        f"{peer} on {row.name}: {cell.status}, {cell.note}"
        for peer in peers
        for row in rows
        if (cell := row.cells[peer]).note
    ]
    tables = [make(rows, peers) for make in (times_table, means_table, first_call_table) if rows]
    return "\n\n".join([*tables, "\n".join(notes)]).rstrip()
