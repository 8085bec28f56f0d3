"""The benchmarks' arithmetic, and their refusal to time a wrong result."""

import math
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(BENCHMARKS)
    from harness import chart, machine, tables
    from harness.check import WrongResult, check
    from harness.measure import contenders
    from harness.report import Cell, Row, Run
    from harness.spec import Tolerance
    from harness.summary import Summary, mean


def row(name, group="fusion", facts=(), **cells):
    cells = {peer: ms if isinstance(ms, Cell) else Cell("ok", ms=ms, rounds_ms=[ms, ms]) for peer, ms in cells.items()}
    return Row(name, group, cells, dict(facts))


def run(*rows, cpu="Z80", **fields):
    return Run(cpu, 2, rows=list(rows), **fields)


def body(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines() if line[:1] == "|"][2:]


@pytest.fixture
def summary():
    """The ratios are 2, 8 and 3 for `win`, and a half, a half and a third for `loss`."""
    return Summary(
        [
            run(row("win", jax=2, numba=4, mlc=1), row("loss", jax=9, numba=1, mlc=2)),
            run(row("win", jax=20, numba=16, mlc=2), row("loss", jax=9, numba=2, mlc=4)),
            run(row("win", jax=12, numba=40, mlc=4), row("loss", jax=9, numba=1, mlc=3)),
        ]
    )


def test_times_are_medians_and_ratios_are_taken_within_a_run(summary):
    assert body(tables.times(summary)) == [
        ["fusion", "win", "12.0", "16.0", "2.00", "JAX", "3.00"],
        ["fusion", "loss", "9.00", "1.00", "3.00", "Numba", "0.500"],
    ]
    assert body(tables.losses(summary)) == [["loss", "Numba", "0.500"]]


def test_a_mean_is_geometric_and_has_the_range_of_the_runs(summary):
    assert body(tables.means(summary)) == [["fusion", "2", "1.22", "1.00 to 2.00", "3.00", "2.00"]]


def test_a_run_that_lacks_a_program_stays_out_of_the_range():
    runs = [run(row("a", jax=4, mlc=1), row("b", jax=1, mlc=1)), run(row("a", jax=4, mlc=1))]
    assert mean(Summary(runs).programs).by_run == [pytest.approx(2)]


def test_one_wrong_run_takes_away_the_figure():
    wrong = Cell("wrong", "3 of 4 differ")
    summary = Summary([run(row("a", jax=4, mlc=ms), row("b", jax=3, mlc=1)) for ms in (1, wrong, 1)])
    assert body(tables.times(summary))[0] == ["fusion", "a", "4.00", "wrong", "JAX", "-"]
    assert body(tables.means(summary))[0][:3] == ["fusion", "2", "3.00 (1)"]
    assert tables.notes(summary) == "- mlc on a: wrong, 3 of 4 differ"


def test_first_calls_are_compared_on_the_programs_that_both_ran():
    def first(ms):
        return Cell("ok", first_call_ms=ms, ms=1)

    rows = [row(str(ours), jax=first(theirs), mlc=first(ours)) for theirs, ours in ((10, 40), (30, 20), (90, 60))]
    summary = Summary([run(*rows, row("alone", jax=Cell("failed"), mlc=first(999)))])
    assert body(tables.first_calls(summary)) == [["JAX", "3", "30.0", "40.0", "0.750", "90.0", "60.0"]]


def test_the_share_of_the_peak_is_that_of_all_threads():
    limits = {machine.FMA: {"1": 100, "2": 200}}
    summary = Summary([run(row("matmul", facts={"flops": 2e9}, numpy=40, mlc=20), limits=limits)])
    assert body(tables.throughput(summary)) == [["matmul", "100", "50%", "50.0", "25%"]]


def test_a_models_memory_leaves_out_the_bare_process():
    facts = {"file_mb": 40, "bare_mb": 30, "cached_ms": 900, "cached_compile_ms": 300}
    cell = Cell("ok", first_call_ms=8000, compile_ms=7000, mb=130, ms=1)
    summary = Summary([run(row("net", "models", facts, mlc=cell))])
    assert body(tables.model_costs(summary)) == [["net", "8.00", "7.00", "0.900", "0.300", "40.0", "100", "2.50"]]


def test_runs_from_different_machines_are_not_mixed():
    with pytest.raises(ValueError, match="different machines: 6502, 2 threads; Z80, 2 threads"):
        Summary([run(), run(cpu="6502")])


def test_a_later_run_leaves_out_only_the_peers_that_cannot_be_the_best():
    noisy = Cell("ok", ms=5, rounds_ms=[8, 2])
    earlier = run(row("a", numpy=3.1, jax=50, numba=1, torch=2.9, ort=noisy, iree=Cell("timeout"), mlc=50))
    peers = [*earlier.rows[0].cells, "tvm"]
    assert contenders(earlier, "a", peers) == ["jax", "numba", "torch", "ort", "mlc", "tvm"]
    assert contenders(earlier, "new", peers) == peers


def test_the_charts_bars_leave_one_on_a_log_scale(summary):
    bars = ElementTree.fromstring(chart.draw(summary)).findall("{*}rect")
    (win_x, win_width), (loss_x, loss_width) = ([float(bar.get(key)) for key in ("x", "width")] for bar in bars)
    assert loss_x + loss_width == pytest.approx(win_x, abs=0.2)
    assert win_width / loss_width == pytest.approx(math.log2(3), abs=0.01)


@pytest.mark.parametrize(
    "result", [np.float32([1, 2.001]), np.float32([1, np.nan]), np.float32([[1, 2]]), np.float64([1, 2])]
)
def test_values_shapes_and_types_are_checked(result):
    check(Tolerance(), [np.float32([1, 2.00001])], [np.float32([1, 2])])
    with pytest.raises(WrongResult):
        check(Tolerance(), [result], [np.float32([1, 2])])


PROGRAMS = """
from harness.spec import Workload, normal

def right(xp, x):
    return x + 1

def wrong(xp, x):
    return x + (2 if xp.__name__ == "mlc" else 1)

WORKLOADS = [Workload("toy", program, lambda rng: (normal(rng, 4),)) for program in (right, wrong)]
"""


@pytest.mark.skipif(sys.platform == "win32", reason="peers are suspended with POSIX signals")
def test_a_wrong_result_is_not_timed(tmp_path):
    (tmp_path / "toy.py").write_text(PROGRAMS)
    options = "--workloads toy.py --group toy --peers numpy,mlc --rounds 1 --seconds 0 --cache . --json run.json"
    command = [sys.executable, BENCHMARKS / "run.py", *options.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "mlc on wrong: wrong, result 0: 4 of 4 differ" in done.stdout, done.stderr
    right, wrong = (row.cells["mlc"] for row in Run.load(tmp_path / "run.json").rows)
    assert (right.status, len(right.rounds_ms), wrong.status, wrong.rounds_ms) == ("ok", 1, "wrong", [])
