"""mlc-opt and mlc-run. Most tests call their main functions, because starting a process takes a second."""

import io
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import mlc
from mlc.base.dtypes import DTYPES
from mlc.base.spec import Port
from mlc.cli import arrays, opt, run
from mlc.lowering.pipelines import PASSES, PIPELINES
from tests.file_samples import LOOKUP, identity

SCRIPTS = Path(sysconfig.get_path("scripts"))
SUBTRACT = """\
func.func @main(%a: tensor<?xi32>, %b: tensor<?xi32>) -> tensor<?xi32> {
  %c = ten.sub %a, %b : tensor<?xi32>
  func.return %c : tensor<?xi32>
}
"""
FOUND = "found: float32[2] = [0.75, 24.75]\n"
TOTAL = "total: float32[] = 25.5\n"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds lookup.mlir and subtract.mlir."""
    monkeypatch.chdir(tmp_path)
    Path("lookup.mlir").write_text(LOOKUP, encoding="utf-8")
    Path("subtract.mlir").write_text(SUBTRACT)

    def call(command, *more, stdin=""):
        name, *arguments = command.split()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        status = {"mlc-opt": opt, "mlc-run": run}[name].main([*arguments, *more])
        return Outcome(status, *capsys.readouterr())

    return call


def output_of(outcome):
    assert (outcome.status, outcome.err) == (0, "")
    return outcome.out


def assert_refused(outcome, message):
    assert (outcome.status, outcome.out) == (1, "")
    assert re.match(r"\S+: error: ", outcome.err) and outcome.err.count("error:") == 1
    assert message in outcome.err


@pytest.mark.parametrize(
    "flags", ["", "--print-op-generic", "--print-op-generic --print-no-properties", "--print-debuginfo"]
)
def test_output_carries_the_weights(shell, flags):
    printed = output_of(shell(f"mlc-opt lookup.mlir {flags}"))
    assert ('"ten.gather"' in printed, "model.py" in printed) == ("generic" in flags, "debuginfo" in flags)
    assert output_of(shell("mlc-opt -", stdin=printed)) == output_of(shell("mlc-opt lookup.mlir"))
    assert output_of(shell("mlc-run --input größe=[3,-1]", stdin=printed)) == FOUND + TOTAL


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_pipeline_shows_each_pass(shell, pipeline):
    names = [step.name for step in PIPELINES[pipeline].passes]
    command = "mlc-opt lookup.mlir --print-debuginfo"
    shown = output_of(shell(f"{command} -p {pipeline} --time-passes --print-between-passes -o low.mlir"))
    assert re.findall(r"^Pass (\S+) took [\d.]+ seconds$", shown, re.MULTILINE) == names
    assert re.findall(r"^IR after (\S+):\nbuiltin.module", shown, re.MULTILINE) == names[:-1]
    assert output_of(shell(f"{command} -p {names[0]} -p {','.join(names[1:])}")) == Path("low.mlir").read_text("utf-8")
    run = "mlc-run low.mlir --trusted" + " --target cuda-sim" * pipeline.endswith("gpu")
    assert output_of(shell(f"{run} --input größe=[3,-1] --output total")) == TOTAL
    assert_refused(shell(f"{run} --input größe=[100]"), "model.py:12: error: index 100 is out of range")
    with pytest.raises(mlc.Error, match="has been lowered"):
        mlc.load("low.mlir", outputs=["total"], trusted=True)


def test_list_passes(shell):
    rows = [line.split(maxsplit=1) for line in output_of(shell("mlc-opt --list-passes")).splitlines() if line[0] == " "]
    assert [name for name, _description in rows] == [
        "convert-upstream",
        *PASSES,
        "forward-derivative",
        "reverse-derivative",
        *PIPELINES,
    ]


def test_targets_lower_as_far_as_they_need(shell):
    assert re.search(r"^define ", output_of(shell("mlc-opt subtract.mlir -t llvm")), re.MULTILINE)
    assert ".globl" in output_of(shell("mlc-opt subtract.mlir -p lower-to-loops -t asm"))


def test_archives_in_and_out(shell):
    assert output_of(shell("mlc-opt lookup.mlir -o m.mlc")) == ""
    assert Path("m.mlc").read_bytes().startswith(b"PK")
    assert output_of(shell("mlc-opt m.mlc")) == output_of(shell("mlc-opt lookup.mlir"))
    assert output_of(shell("mlc-run m.mlc --input größe=[3,-1]")) == FOUND + TOTAL


def test_output_file_survives_a_failure_and_may_be_the_input(shell):
    Path("bad.mlir").write_text(f"{SUBTRACT}// -----\nnonsense")
    assert_refused(shell("mlc-opt bad.mlir --split-input-file -o subtract.mlir"), "bad.mlir:6:1: error: unknown op")
    assert Path("subtract.mlir").read_text() == SUBTRACT
    expected = output_of(shell("mlc-opt subtract.mlir"))
    output_of(shell("mlc-opt subtract.mlir -o subtract.mlir"))
    assert Path("subtract.mlir").read_text() == expected


def test_each_diagnostics_flag_covers_its_own_kind(shell):
    Path("m.mlir").write_bytes(f"{SUBTRACT.replace('sub', 'div')}// -----\n\n?".replace("\n", "\r\n").encode())
    ill_typed = "m.mlir:2:3: error: ten.div: not defined for elements of type i32\n"
    unreadable = "m.mlir:7:1: error: expected an op\n"
    command = "mlc-opt m.mlir --split-input-file"
    assert shell(f"{command} --parsing-diagnostics") == (1, "", ill_typed)
    assert shell(f"{command} --verify-diagnostics") == (1, f"{ill_typed}// -----\n", unreadable)
    assert (
        output_of(shell(f"{command} --verify-diagnostics --parsing-diagnostics"))
        == f"{ill_typed}// -----\n{unreadable}"
    )
    assert "ten.div" in output_of(shell(f"{command} --disable-verify --parsing-diagnostics"))


def test_unregistered_ops_only_on_request(shell):
    source = SUBTRACT.replace("  %c", '  "other.op"(%a) : (tensor<?xi32>) -> ()\n  %c', 1)
    assert_refused(shell("mlc-opt", stdin=source), "unknown op 'other.op'")
    assert '"other.op"(%a)' in output_of(shell("mlc-opt --allow-unregistered-dialect", stdin=source))


def test_an_error_in_piped_text_shows_its_line(shell):
    outcome = shell("mlc-run --input a=[1,2] --input b=[1,2,3]", stdin=output_of(shell("mlc-opt subtract.mlir")))
    assert_refused(outcome, "<stdin>:3:5: error: ")
    assert outcome.err.splitlines()[1] == "  %c = ten.sub %a, %b : tensor<?xi32>"


def test_passes_refuse_elided_text(shell):
    elided = str(mlc.parse(LOOKUP))
    assert output_of(shell("mlc-opt", stdin=elided)) == elided
    assert_refused(shell("mlc-opt -p lower-to-loops", stdin=elided), "elides large constants")


@pytest.mark.skipif(sys.flags.dev_mode, reason="which shows the traceback")
def test_a_fault_in_mlc_is_not_blamed_on_the_user(shell, monkeypatch):
    monkeypatch.setattr(run, "compile", lambda module, target: [][0])
    outcome = shell("mlc-run subtract.mlir --input a=[1] --input b=[1]")
    assert outcome.status == 2 and outcome.err.startswith("mlc-run: error: internal error: IndexError")


@pytest.fixture
def array_files(shell):
    a, b = np.array([5, 7], ">i4"), np.array([1, 2], "i4")
    np.save("a.npy", a)
    np.savez("only.npz", b)
    np.savez_compressed("all.npz", a=a, b=b, other=np.zeros(3), seed=None)
    np.savez("k=v.npz", a=a, b=b)
    np.savez("objects.npz", a=None, b=b)
    np.savez("others.npz", c=a, d=b)
    np.save("floats.npy", a.astype("f8"))
    np.save("objects.npy", np.array([None]), allow_pickle=True)
    Path("short.npy").write_bytes(Path("a.npy").read_bytes()[:-1])
    Path("unnamed").write_bytes(Path("a.npy").read_bytes())


@pytest.mark.parametrize(
    "inputs",
    ["a=a.npy b=only.npz", "all.npz", "k=v.npz", "a=all.npz b=all.npz", "a=unnamed b=[1,2]", "a=[9,9] b=[5,4] all.npz"],
)
def test_ways_to_give_inputs(shell, array_files, inputs):
    flags = " ".join(f"--input {given}" for given in inputs.split())
    assert output_of(shell(f"mlc-run {flags} subtract.mlir")) == "output0: int32[2] = [4, 5]\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("mlc-opt", "<stdin> is empty"),
        ("mlc-run", "<stdin> is empty"),
        ("mlc-opt missing.mlir", "cannot read missing.mlir: no such file"),
        ("mlc-run .", "cannot read .: is a directory"),
        ("mlc-opt lookup.mlir subtract.mlir", "only one program"),
        ("mlc-opt lookup.mlir --split-input", "Did you mean --split-input-file?"),
        ("mlc-opt lookup.mlir -p", "expected one argument"),
        ("mlc-opt lookup.mlir -p broadcast-were", "unknown pass 'broadcast-were'\nDid you mean broadcast-where?"),
        ("mlc-opt lookup.mlir -p {", "See mlc-opt --list-passes"),
        ("mlc-opt lookup.mlir -p fuse{merge=3}", "fuse{merge=true}"),
        ("mlc-opt lookup.mlir -p cse{x", "does not give valid options to cse"),
        ("mlc-opt lookup.mlir -t wasm", "unknown target 'wasm'"),
        ("mlc-opt lookup.mlir -f mlc", "is not an .mlc file"),
        ("mlc-opt lookup.mlir -o missing/out.mlir", "cannot write missing/out.mlir"),
        ("mlc-opt lookup.mlir -t llvm -o out.mlc", "holds one module"),
        ("mlc-opt lookup.mlir --no-implicit-module", "builtin.module operation expected"),
        ("mlc-run subtract.mlir --inputs a=1", "Did you mean --input?"),
        ("mlc-run subtract.mlir --input a=[1]", "input 'b' (int32[?]) is missing"),
        ("mlc-run subtract.mlir --input c=[1]", "no input named 'c': the inputs are a, b"),
        ("mlc-run subtract.mlir --input a=[1] --input a=[2]", "input 'a' is given twice"),
        ("mlc-run subtract.mlir --input a.npy", "does not say which input"),
        ("mlc-run subtract.mlir --input others.npz", "its arrays are c, d, and the inputs are a, b"),
        ("mlc-run subtract.mlir --input objects.npz", "the entry 'a' of objects.npz holds Python objects"),
        ("mlc-run subtract.mlir --input a=others.npz", "no array named 'a'"),
        ("mlc-run subtract.mlir --input a=missing.npy", "cannot read missing.npy"),
        ("mlc-run subtract.mlir --input a=objects.npy", "holds Python objects"),
        ("mlc-run subtract.mlir --input a=short.npy", "damaged or cut short"),
        ("mlc-run subtract.mlir --input a=lookup.mlir", "neither an .npy nor an .npz"),
        ("mlc-run subtract.mlir --input all.npz --input a=floats.npy", "'a'"),
        ("mlc-run subtract.mlir --input all.npz --input b=3", "'b'"),
        ("mlc-run subtract.mlir --input all.npz --output y", "no result named 'y'"),
        ("mlc-run subtract.mlir --input all.npz --save out.npy", "writes an .npz file"),
        ("mlc-run subtract.mlir --input all.npz --target abacus", "abacus"),
    ],
)
def test_mistakes(shell, array_files, command, message):
    assert_refused(shell(command), message)


def test_output_and_save(shell):
    command = "mlc-run lookup.mlir --input größe=[3,-1] --output total"
    assert output_of(shell(command)) == TOTAL
    assert output_of(shell(f"{command} --output found --save out.npz")) == TOTAL + FOUND
    with np.load("out.npz") as saved:
        assert [(name, a.dtype, a.tolist()) for name, a in saved.items()] == [
            ("total", "f4", 25.5),
            ("found", "f4", [0.75, 24.75]),
        ]


def test_a_large_result_is_printed_whole_unless_it_is_saved(shell):
    np.save("x.npy", x := np.arange(1200).reshape(2, 3, 200))
    program = identity("tensor<2x3x200xi64>").replace(
        "-> tensor<2x3x200xi64>", '-> (tensor<2x3x200xi64> {mlc.name = "file"})'
    )
    title, *rows = output_of(shell("mlc-run --input x=x.npy", stdin=program)).splitlines()
    assert (title, len(rows), eval("".join(rows))) == ("file: int64[2, 3, 200] =", 6, x.tolist())
    assert output_of(shell("mlc-run --input x=x.npy --save y.npz", stdin=program)) == f"{title} (in y.npz)\n"
    with np.load("y.npz") as saved:
        assert np.array_equal(saved["file"], x)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_what_is_printed_reads_back_exactly(dtype):
    raw = np.random.default_rng(0).integers(0, 256, (20, 25 * dtype.itemsize), np.uint8)
    array = raw % 2 == 1 if dtype.kind == "b" else raw.view(dtype)
    if dtype.kind in "fc":
        parts = array.view(array.real.dtype)
        parts[np.isnan(parts)] = np.nan
        parts[0, :4] = [-0.0, np.inf, -np.inf, np.nan]
    again = arrays.parse(arrays.to_literal(array), Port("x", (None, None), dtype))
    assert (again.dtype, again.shape, again.tobytes()) == (dtype, array.shape, array.tobytes())


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        (" ( [1, 2,],\r\n [+3, 0x10] ) ", np.int8([[1, 2], [3, 16]])),
        ("[True, false, 1, 0]", np.array([True, False, True, False])),
        ("[NaN, -Infinity, -0, .5, 1E3, 2]", np.float16([np.nan, -np.inf, -0.0, 0.5, 1000, 2])),
        ("1e3", np.array(1000, "i2")),
        ("18446744073709551615", np.array(2**64 - 1, "u8")),
        ("[]", np.zeros((0, 3), "f4")),
    ],
)
def test_literals(literal, expected):
    array = arrays.parse(literal, Port("x", expected.shape, expected.dtype))
    assert (array.dtype, array.shape, array.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.mark.parametrize(
    ("literal", "dtype", "message"),
    [
        *(
            (text, "f4", "cannot read")
            for text in ["", "[1 2]", "[1 -2]", "[1, 2", "1;2", "'1'", "1j", "1) + (2", "1 # 2"]
        ),
        *((text, "f4", "cannot read") for text in ["print(1)", "[" * 5000, "--1", "1\0"]),
        ("1,5", "f4", "cannot read"),
        ("[[1, 2], [3]]", "f4", "differ in length"),
        ("1.5", "i4", "1.5 is not a value of int32"),
        ("nan", "i4", "nan is not a value of int32"),
        ("9007199254740993.0", "i8", "is not a value of int64"),
        ("-1", "u1", "-1 is out of range for uint8"),
        ("2", "?", "2 is out of range for bool"),
        ("70000", "f2", "70000 is out of range for float16"),
        ("1e999", "f8", "too large"),
        ("9" * 400, "f8", "out of range for float64"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_literals(literal, dtype, message):
    with pytest.raises(mlc.Error, match=f"input 'x': .*{message}"):
        arrays.parse(literal, Port("x", (), np.dtype(dtype)))


@pytest.mark.parametrize("name", ["mlc-opt", "mlc-run"])
def test_version(shell, capsys, name):
    with pytest.raises(SystemExit, match=r"^0$"):
        shell(f"{name} --version")
    assert capsys.readouterr().out.split()[:2] == [name, mlc.__version__]


def test_installed_commands_in_an_ascii_locale():
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    printed = subprocess.run([SCRIPTS / "mlc-opt"], input=LOOKUP.encode(), capture_output=True, env=environment)
    assert (printed.returncode, printed.stderr) == (0, b"") and "größe" in printed.stdout.decode()
    refused = subprocess.run([SCRIPTS / "mlc-run"], input=printed.stdout, capture_output=True, env=environment)
    assert refused.returncode == 1 and refused.stderr.startswith(b"mlc-run: error: input 'gr")


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        done = subprocess.run([SCRIPTS / "mlc-opt"], input=LOOKUP.encode(), stdout=closed, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")
