"""Time JAX's and PyTorch's own programs in their own compilers, and unchanged in mlc.

Each peer has a process of its own and starts with an empty cache, and every result is checked before it is timed.
The exit status is 1 if a program fails, or if a geometric mean misses its goal.
"""

import argparse
import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from harness import machine
from harness.measure import Bench
from harness.process import ROOT, PeerProcess, Setup
from harness.report import Row, number
from harness.spec import Workload, load_set


class Contest(NamedTuple):
    theirs: str
    ours: str
    goal: float  # for their time over ours


CONTESTS = {"jax": Contest("jax", "mlc_stablehlo", 2.0), "torch": Contest("inductor", "mlc_torch", 1.5)}


def measure(contest: Contest, workloads: list[Workload], bench: Bench) -> list[Row]:
    """A row for each program that has been written for the framework."""
    rows: list[Row] = []
    with ExitStack() as stack:
        processes = {peer: stack.enter_context(PeerProcess(peer, bench.setup)) for peer in contest[:2]}
        for workload in workloads:
            row = bench.program(workload, processes)
            if row.cells[contest.theirs].status != "absent":
                rows.append(row)
                show(contest, row)
    return rows


def show(contest: Contest, row: Row) -> None:
    cells = [row.cells[contest.theirs], row.cells[contest.ours]]
    figures = [*(cell.ms for cell in cells), row.ratio(*contest[:2]), *(cell.first_call_ms for cell in cells)]
    notes = " ".join(f"{cell.status}: {cell.note}" for cell in cells if cell.status != "ok")
    print(f"| {row.name} | {' | '.join(map(number, figures))} | {notes}", flush=True)


def summarize(contest: Contest, rows: list[Row]) -> bool:
    """Print the geometric means, and give whether all went well."""
    timed = [row for row in rows if row.ratio(*contest[:2])]
    if not timed:
        return False
    speed = statistics.geometric_mean(row.ratio(*contest[:2]) or 0 for row in timed)
    firsts = [[row.cells[peer].first_call_ms or 0 for peer in contest[:2]] for row in timed]
    compiling = statistics.geometric_mean(theirs / ours for theirs, ours in firsts)
    print(f"\n{contest.theirs} / mlc over {len(timed)} programs: {speed:.2f} (goal {contest.goal})", end="")
    print(f", first call {compiling:.2f}\n")
    return len(timed) == len(rows) and speed >= contest.goal


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--framework", choices=CONTESTS, help="default: each in turn")
    parser.add_argument("--only", help="comma-separated programs")
    parser.add_argument("--workloads", type=Path, default=ROOT / "workloads/__init__.py", help="another set")
    parser.add_argument("--verbose", action="store_true", help="show the peers' own output and tracebacks")
    args = parser.parse_args()
    programs = load_set(args.workloads).workloads
    workloads = [programs[name] for name in args.only.split(",")] if args.only else list(programs.values())
    verdicts: list[bool] = []
    with tempfile.TemporaryDirectory(prefix="mlc-benchmarks-") as folder:
        scratch = Path(folder)
        setup = Setup(args.workloads.resolve(), scratch, scratch, timeout=180, verbose=args.verbose)
        bench = Bench(setup, scratch, machine.thread_count(), rounds=5, seconds=0.1)
        for contest in [CONTESTS[args.framework]] if args.framework else CONTESTS.values():
            print(f"| Program | {contest.theirs}, ms | mlc, ms | Ratio | First call, ms | mlc's |")
            print("|---|---:|---:|---:|---:|---:|")
            verdicts.append(summarize(contest, measure(contest, workloads, bench)))
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
