"""Run the first programs of a seed. Those that the log already has as passed are skipped, so a run can be resumed."""

import argparse
import collections
import json
import sys
from pathlib import Path

from tests.differential.search import Series
from tests.differential.workers import Workers

BATCH = 500  # programs between restarts of the workers


def _arguments(argv):
    parser = argparse.ArgumentParser("python -m tests.differential", description=__doc__)
    parser.add_argument("count", type=int, help="how many programs; 0 only prints the log's totals")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--first", type=int, default=0, help="the number of the first program")
    parser.add_argument("--target", choices=["cpu", "cuda-sim", "cuda"], help="for every program; use another folder")
    parser.add_argument("--folder", type=Path, default=Path("build/differential"), help="for the log and the failures")
    parser.add_argument("--shrink", type=float, default=60, metavar="SECONDS", help="for each failure")
    parser.add_argument("--show", action="store_true", help="print the programs instead of running them")
    return parser.parse_args(argv)


def _records(log):
    """The latest record of each program. A line that an interruption cut short does not count."""
    lines = log.read_text().splitlines() if log.exists() else []
    records = [json.loads(line) for line in lines if line.endswith("}") and line.count("{") == 1]
    return {(record["seed"], record["number"]): record for record in records}


def _totals(records):
    def counts(key):
        found = collections.Counter(str(record[key]) for record in records)
        return f"{key}: " + ", ".join(f"{count} {name}" for name, count in found.most_common())

    mean = sum(record["seconds"] for record in records) / max(len(records), 1)
    keys = ["outcome", "target", "pipeline", "threads", "text"]
    return "\n  ".join([f"{len(records)} programs, {mean:.3f} s of CPU each", *map(counts, keys)])


def _run(workers, series, options, number):
    program = series[number]
    outcome = workers.run(program.source, program.configuration.threads)
    if outcome.kind != "passed":
        path = options.folder / f"seed{options.seed}_program{number}.py"
        print(f"{path}: {outcome.kind}", flush=True)
        path.write_text(series.report(workers, number, outcome, options.shrink))
    record = {"seed": options.seed, "number": number, "outcome": outcome.kind, "seconds": round(outcome.seconds, 4)}
    return (
        record | vars(program.configuration) | ({"text": "one"} if isinstance(program.configuration.text, int) else {})
    )


def main(argv=None):
    options = _arguments(argv)
    series, numbers = Series(options.seed, options.target), range(options.first, options.first + options.count)
    if options.show:
        print(*(series[number].source for number in numbers), sep="\n\n")
        return 0
    options.folder.mkdir(parents=True, exist_ok=True)
    log = options.folder / "log.jsonl"
    passed = {key for key, record in _records(log).items() if record["outcome"] == "passed"}
    numbers = [number for number in numbers if (options.seed, number) not in passed]
    for start in range(0, len(numbers), BATCH):
        with Workers() as workers, log.open("a") as file:
            for done, number in enumerate(numbers[start : start + BATCH], start + 1):
                print(json.dumps(_run(workers, series, options, number)), file=file, flush=True)
                if done % 100 == 0:
                    print(f"{done} of {len(numbers)}", flush=True)
    records = list(_records(log).values())
    print(f"{log}: {_totals(records)}")
    return int(any(record["outcome"] != "passed" for record in records))


if __name__ == "__main__":
    sys.exit(main())
