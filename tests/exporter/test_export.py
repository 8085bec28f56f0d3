"""The files that `export` writes, used from C and C++."""

import ctypes
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import mlc
from mlc.cli import opt
from mlc.exporter import data
from mlc.frontend.tracing.labels import Labelled
from tests.exporter import toolchains
from tests.exporter.toolchains import STRICT, Piped, build, require, succeed
from tests.helpers import assert_same

ROOT = Path(__file__).parents[2]
SOURCE = Path(__file__).with_name("two_models.c").read_text(encoding="utf-8")
LABELS = ('a "first" one */ ??/', "zweite Größe")
PRINTED = rf"""{re.escape(LABELS[0])}
{LABELS[1]}
{LABELS[1]}
index -2147483648 is out of range for axis 0 of size 3
  at .*test_export.py:\d+.*
size 'n' must be from 0 to 281474976710656, not -9223372036854775808
input 'x' is null
the run was stopped
"""


def export_both(folder, cpu="host", step="step.o"):
    with mlc.Builder() as b:
        flag, x = b.input("flag", (), "bool"), b.input("x", ("n", 2), "float32")
        rows, limit = b.input("rows:0", (None,), "int32"), b.input("double", (), "float64")
        label = Labelled(x.argmax(1), LABELS)
        module = b.finish(flag=~flag, total=x.sum(), above=x[x > limit], chosen=x[rows], label=label)
    mlc.export(module, folder / "filter.o", cpu=cpu)
    with mlc.Builder() as b:
        x, trips, fill = b.input("x", ("n",), "int64"), b.input("trips", (), "int64"), b.input("fill", (), "int64")
        moved = x[::-1] + mlc.asarray(np.arange(1000))[mlc.arange(x.shape[0]) % 1000]
        spun = mlc.fori_loop(0, trips, lambda i, s: s * s % 1009 + i, trips)
        module = b.finish(next=moved, spun=spun, filled=mlc.ones(fill))
    mlc.export(module, folder / step, cpu=cpu)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    require("gcc")
    export_both(folder := tmp_path_factory.mktemp("models"))
    return folder


@pytest.fixture
def tiny():
    return mlc.jit(lambda x: x + 1).trace(mlc.Spec((), "int32"))


def test_two_models_in_one_c_program(both):
    assert re.fullmatch(PRINTED, succeed([*build(both, SOURCE, "filter.o", "step.o"), "fork"], both).decode())


@pytest.mark.slow
def test_a_freed_context_leaves_nothing_behind(both):
    command = build(both, SOURCE, "filter.o", "step.o", "-fsanitize=address")
    settings = {"ASAN_OPTIONS": "detect_leaks=1:allocator_may_return_null=1"}
    assert re.fullmatch(PRINTED, succeed(command, both, env=settings).decode())


@pytest.mark.slow
def test_the_same_program_on_aarch64_with_a_shared_library(tmp_path):
    toolchains.compiler("aarch64"), toolchains.emulator("aarch64")
    export_both(tmp_path, "aarch64", "step.so")
    command = build(tmp_path, SOURCE, "filter.o", "./step.so", cpu="aarch64")
    assert re.fullmatch(PRINTED, succeed(command, tmp_path).decode())


def test_an_object_shows_five_names_and_needs_only_the_c_library(both):
    symbols = [line.split()[-2:] for line in succeed(["nm", "-g", "step.o"], both).decode().splitlines()]
    defined = {name for kind, name in symbols if kind != "U"}
    assert defined == {f"step_{name}" for name in ("new", "run", "error", "stop", "free")}
    assert all(hasattr(ctypes.CDLL("libc.so.6"), name) for kind, name in symbols if kind == "U")


def test_any_names_make_a_header_for_c_and_cpp(tmp_path):
    require("gcc", "g++")
    names = ["class", "x.y", "x_y", "495", "größe", "*/", "int64_t", "NULL", "n", "x_y_2", "", "linux", "__x"]
    with mlc.Builder() as b:
        inputs = [b.input(name or "new", ("n",), "float16") for name in names]
        module = b.finish(**{"y": inputs[2], "y_shape": inputs[1], "out/0:0": inputs[8].max()})
    mlc.export(module, tmp_path / "2 models.v1.o")
    source = """
        #include <stdio.h>
        #include "2 models.v1.h"
        int main(void) {
            uint16_t values[] = {1, 2, 3};
            model_2_models_v1_inputs in;
            model_2_models_v1_results out;
            in.class_ = in.input_495 = in.gr_e = in.input = in.int64_t_ = in.NULL_ = in.new_ = in.linux_ = values;
            in.x = in.x_y_2 = in.x_y = values, in.x_y_3 = values + 1, in.n = values + 2, in.n_2 = 1;
            if (model_2_models_v1_run(model_2_models_v1_new(1), &in, &out)) return 1;
            printf("%d %d %d %d", out.y[0], out.y_shape[0], out.out_0_0, (int)out.y_shape_2[0]);
            return 0;
        }
    """
    assert succeed(build(tmp_path, source, "2 models.v1.o"), tmp_path) == b"1 2 3 1"
    succeed(["g++", *STRICT, "-x", "c++", "main.c", "-x", "none", "2 models.v1.o", "-pthread", "-o", "plus"], tmp_path)
    assert succeed([tmp_path / "plus"], tmp_path) == b"1 2 3 1"


def test_the_docs_example(tmp_path, monkeypatch):
    page = (ROOT / "docs/export.md").read_text(encoding="utf-8")
    python, c, printed = (re.findall(rf"^```{kind}\n(.*?)^```", page, re.M | re.S)[0] for kind in ("py", "c", "text"))
    monkeypatch.chdir(tmp_path)
    exec(python, {})
    assert succeed(build(tmp_path, c, "model.o", cpu="x86-64-v3"), tmp_path).decode() == printed


def test_a_gradient_with_a_tape(tmp_path):
    def squared_until_large(x):
        while x < 100:
            x = x * x
        return x

    mlc.export(mlc.grad(squared_until_large).trace(2.0), tmp_path / "slope.o")
    source = """
        #include <stdio.h>
        #include "slope.h"
        int main(void) {
            slope_inputs in = {2};
            slope_results out;
            if (slope_run(slope_new(1), &in, &out)) return 1;
            printf("%g", out.output0);
            return 0;
        }
    """
    assert succeed(build(tmp_path, source, "slope.o"), tmp_path) == b"1024"


def test_mlc_opt_writes_a_shared_library_from_any_stage(tmp_path):
    require("cc")
    (tmp_path / "none.mlir").write_text("func.func @main() { func.return }")
    assert opt.main([str(tmp_path / "none.mlir"), "-p", "lower-to-llvm", "-t", "obj", "-o", f"{tmp_path}/none.so"]) == 0
    source = '#include "none.h"\nint main(void) { return none_run(none_new(0), 0, 0); }\n'
    assert succeed(build(tmp_path, source, "./none.so"), tmp_path) == b""


@pytest.mark.parametrize(
    "cpu, has, lacks", [("x86-64-v2", "xmm", "ymm"), ("x86-64-v4", "zmm", "v0.4s"), ("aarch64", ".4s", "xmm")]
)
def test_mlc_opt_lowers_for_the_cpu_that_it_is_given(cpu, has, lacks, tmp_path, capsys):
    mlc.jit(lambda x: x * x).trace(mlc.Spec((1024,), "float32")).save(tmp_path / "square.mlc")
    assert opt.main([str(tmp_path / "square.mlc"), "-t", "asm", "--cpu", cpu]) == 0
    assert has in (assembly := capsys.readouterr().out) and lacks not in assembly


@pytest.mark.parametrize(
    "flags, message",
    [
        ("-t obj", "needs a name that ends in .o or .so"),
        ("-t obj -o m.mlc", "needs a name that ends in .o or .so"),
        ("-t obj -o m.o --split-input-file", "holds one module"),
        ("-t obj -o m.o --cpu pentium", "unknown cpu 'pentium'"),
        ("-t obj -o m.o -p lower-to-gpu", "has been lowered for a GPU"),
        ("-t obj -o absent/m.o", "cannot write absent/m"),
        ("-t ptx --cpu aarch64", "--cpu does not go with -t ptx"),
    ],
)
def test_mlc_opt_refuses_what_it_cannot_write(flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert opt.main([str(ROOT / "lit_tests/run/collatz.mlir"), *flags.split()]) == 1
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_a_refusal_loses_no_file(tiny, tmp_path, monkeypatch):
    mlc.export(tiny, tmp_path / "old.o")
    (tmp_path / "mine.h").write_text("int mine(void);")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def refused(message, module, name, **options):
        with pytest.raises(mlc.Error, match=message):
            mlc.export(module, tmp_path / name, **options)
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    refused("mine.h: it exists, and mlc did not write it", tiny, "mine.o")
    refused("must end in .o or .so", tiny, "old.a")
    refused("expected a Module", str(tiny), "old.o")
    refused("unknown cpu 'avx2'\nUse one of host, x86-64-v2", tiny, "old.o", cpu="avx2")
    monkeypatch.setenv("CC", "false")
    refused("cannot link a shared library: false failed", tiny, "old.so")
    monkeypatch.setenv("PATH", str(tmp_path))
    refused("there is no C compiler", tiny, "old.so")
    monkeypatch.setattr(data, "MAX_BYTES", 5000)
    refused("at most 5,000 bytes of weights", mlc.jit(lambda x: x + np.arange(999)).trace(np.int64(1)), "old.o")


def test_exporting_again_gives_the_same_bytes(tiny, tmp_path):
    written = []
    for _ in range(2):
        mlc.export(tiny, tmp_path / "model.o")
        written.append([path.read_bytes() for path in sorted(tmp_path.iterdir())])
    assert written[0] == written[1] and len(written[0]) == 2


@pytest.mark.slow
def test_weights_are_never_copied_in_memory(tmp_path):
    table, rows = np.random.default_rng(0).random((45_000, 250), "float32"), np.array([0, 44_999, -7])
    module = mlc.jit(lambda rows: mlc.asarray(table)[rows]).trace(rows)
    tracemalloc.start()
    try:
        model, peak = Piped(module, "host", tmp_path), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < table.nbytes / 4
    assert_same(model(rows), [table[rows]])


def test_a_program_that_sends_to_python_is_refused(tmp_path):
    module = mlc.parse("func.func @main() {\n%word = ten.size 1\nctl.send %word\nfunc.return\n}")
    with pytest.raises(mlc.UnsupportedError, match="needs Python"):
        mlc.export(module, tmp_path / "model.o")
    assert not list(tmp_path.iterdir())
