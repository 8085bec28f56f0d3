"""The medians of several runs. A ratio is taken within each run, where both sides met the same machine."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from harness.report import MODELS, SCALING, SUBJECT, Cell, Row, Run


def median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


@dataclass(frozen=True)
class Series:
    """One program or model, in each run that has it."""

    name: str
    group: str
    rows: dict[int, Row]  # by the number of the run

    def cells(self, peer: str) -> list[Cell]:
        return [row.cells[peer] for row in self.rows.values() if peer in row.cells]

    def failure(self, peer: str) -> Cell | None:
        return next((cell for cell in self.cells(peer) if cell.status not in ("ok", "absent")), None)

    def figure(self, peer: str, of: Callable[[Cell], float | None] = lambda cell: cell.ms) -> float | None:
        """A peer that went wrong in any run has no figures."""
        return None if self.failure(peer) else median(map(of, self.cells(peer)))

    def fact(self, name: str) -> float | None:
        return median(row.facts.get(name) for row in self.rows.values())

    def best(self) -> str | None:
        peers = dict.fromkeys(peer for row in self.rows.values() for peer in row.cells if peer != SUBJECT)
        times = {peer: ms for peer in peers if (ms := median(cell.ms for cell in self.cells(peer)))}
        return min(times, key=times.__getitem__, default=None)

    def ratios(self, peer: str | None = None) -> dict[int, float]:
        """By run, a peer's time over mlc's. With no peer, that of whichever was the best in the run."""
        ratios = {run: row.ratio(peer or row.best(), SUBJECT) for run, row in self.rows.items()}
        return {} if self.failure(SUBJECT) else {run: ratio for run, ratio in ratios.items() if ratio}

    def ratio(self, peer: str | None = None) -> float | None:
        return median(self.ratios(peer).values())


@dataclass(frozen=True)
class Mean:
    value: float  # the geometric mean of the median ratios
    count: int
    by_run: list[float]  # for the runs that have every program counted


def mean(members: Sequence[Series], peer: str | None = None) -> Mean | None:
    if not (counted := [ratios for series in members if (ratios := series.ratios(peer))]):
        return None
    complete = [run for run in counted[0] if all(run in ratios for ratios in counted)]
    return Mean(
        statistics.geometric_mean(statistics.median(ratios.values()) for ratios in counted),
        len(counted),
        [statistics.geometric_mean(ratios[run] for ratios in counted) for run in complete],
    )


class Summary:
    def __init__(self, runs: Sequence[Run]) -> None:
        machines = sorted({f"{run.cpu}, {run.threads} thread{'s' * (run.threads > 1)}" for run in runs})
        if len(machines) > 1:
            raise ValueError(f"the runs are from different machines: {'; '.join(machines)}")
        self.runs, self.machine, self.threads = runs, machines[0], runs[0].threads
        self.versions = {peer: version for run in runs for peer, version in run.versions.items()}
        self.groups: dict[str, list[Series]] = {}
        self.series: dict[str, Series] = {}
        for number, run in enumerate(runs):
            for row in run.rows:
                if row.name not in self.series:
                    self.series[row.name] = Series(row.name, row.group, {})
                    self.groups.setdefault(row.group, []).append(self.series[row.name])
                self.series[row.name].rows[number] = row
        self.models, self.scaled = self.groups.pop(MODELS, []), self.groups.pop(SCALING, [])
        self.programs = [series for members in self.groups.values() for series in members]

    def limit(self, measure: str, threads: int) -> float | None:
        return median(run.limits.get(measure, {}).get(str(threads)) for run in self.runs)

    def first_calls(self, peer: str) -> list[tuple[float, float]]:
        """The peer's first call and mlc's, in ms, for the programs that both have run."""
        pairs = (
            [series.figure(who, lambda cell: cell.first_call_ms) for who in (peer, SUBJECT)] for series in self.programs
        )
        return [(theirs, ours) for theirs, ours in pairs if theirs and ours]
