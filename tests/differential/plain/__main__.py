"""Compare random plain programs under jit with Python, and print the tally. The status is 1 if any has failed."""

import argparse
import collections
import sys
from pathlib import Path

from tests.differential.plain import programs
from tests.differential.plain.faults import FAULTS
from tests.differential.plain.search import Runner

BATCH = 500  # programs between restarts of the worker


def _seeds(text):
    first, stop = text.split(":")
    return range(int(first), int(stop))


def _arguments(argv):
    parser = argparse.ArgumentParser("python -m tests.differential.plain", description=__doc__)
    parser.add_argument("--seeds", type=_seeds, default=range(100), metavar="A:B", help="from A up to, but without, B")
    parser.add_argument("--target", choices=["cpu", "cuda-sim"], default="cpu")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one program, and run none")
    parser.add_argument("--file", type=Path, help="run the program in this file, such as a shrunk failure")
    parser.add_argument("--folder", type=Path, default=Path("build/differential/plain"), help="for the failures")
    parser.add_argument("--shrink", type=float, default=20, metavar="SECONDS", help="for each failure")
    parser.add_argument("--plant", choices=FAULTS, help="count the programs that catch a fault planted in mlc")
    return parser.parse_args(argv)


def tally(verdicts, seconds):
    total = max(len(verdicts), 1)
    lines = [f"{len(verdicts)} programs, {seconds / total:.3f} s of CPU each"]
    for kind, count in collections.Counter(verdict.kind for verdict in verdicts).most_common():
        lines.append(f"{count:6} {count / total:6.1%}  {kind}")
        reasons = collections.Counter(each.reason for each in verdicts if each.kind == kind and each.reason)
        lines += [f"{count:6} {count / total:6.1%}      {reason}" for reason, count in reasons.most_common()]
    calls = sum(verdict.calls for verdict in verdicts)
    raising_calls = sum(verdict.raising_calls for verdict in verdicts)
    raising_programs = sum(verdict.raising_calls > 0 for verdict in verdicts)
    lines.append(f"Python raises in {raising_calls} of {calls} calls, in {raising_programs} programs")
    return "\n".join(lines)


def _run(runner, seed, options):
    """The verdict, and the CPU time that it took without shrinking."""
    source = programs.source(seed)
    start = runner.seconds
    verdict = runner.run(source, options.plant)
    seconds = runner.seconds - start
    if verdict.is_failure and not options.plant:
        path = options.folder / f"seed{seed}_{options.target}.py"
        print(f"{path}: {verdict.kind}: {verdict.reason}", flush=True)
        options.folder.mkdir(parents=True, exist_ok=True)
        path.write_text(runner.report(source, verdict, options.shrink))
    return verdict, seconds


def main(argv=None):
    options = _arguments(argv)
    if options.show is not None:
        print(programs.source(options.show), end="")
        return 0
    if options.file:
        with Runner(options.target) as runner:
            verdict = runner.run(options.file.read_text(), options.plant)
        print(*filter(None, [verdict.kind, verdict.reason, verdict.details]), sep="\n")
        return int(verdict.is_failure)
    runs = []
    for start in range(0, len(options.seeds), BATCH):
        with Runner(options.target) as runner:
            runs += [_run(runner, seed, options) for seed in options.seeds[start : start + BATCH]]
    verdicts = [verdict for verdict, _ in runs]
    print(tally(verdicts, sum(seconds for _, seconds in runs)))
    return int(any(verdict.is_failure for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
