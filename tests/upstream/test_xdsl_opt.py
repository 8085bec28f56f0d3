"""`xdsl-opt` finds mlc's dialects and passes, and its own passes are right on them."""

import numpy as np
import pytest
from xdsl.xdsl_opt_main import xDSLOptMain

import mlc
from mlc import universe
from mlc.cli import opt
from mlc.dialects import text
from mlc.passes import PASSES, PIPELINES
from tests.dialects.samples import SAMPLES
from tests.helpers import assert_same, op_names, sample

EFFECTS = """
func.func @main(%x: tensor<4xf32>, %i: tensor<i64>) -> tensor<4xf32> {
  %n = ten.extract %i[] : tensor<i64> -> index
  %a = ten.exp %x : tensor<4xf32>
  %b = ten.exp %x : tensor<4xf32>
  %unused = ten.sin %x : tensor<4xf32>
  %idle = ctl.for %k = 0 to %n carry(%v = %x : tensor<4xf32>) {
    %w = ten.cos %v : tensor<4xf32>
    ctl.yield %w : tensor<4xf32>
  }
  ctl.for %k = 0 to 2 {
    ctl.check %n in [-9, 5] domain "too many"
  }
  ctl.switch %n case { } case { }
  %first = ctl.for %k = 0 to 2 carry(%v = %x : tensor<4xf32>) {
    %w = ten.add %v, %a : tensor<4xf32>
    ctl.yield %w : tensor<4xf32>
  }
  %second = ctl.for %k = 0 to 2 carry(%v = %x : tensor<4xf32>) {
    %w = ten.add %v, %x : tensor<4xf32>
    ctl.yield %w : tensor<4xf32>
  }
  %y = ten.sub %first, %second : tensor<4xf32>
  %z = ten.add %y, %b : tensor<4xf32>
  func.return %z : tensor<4xf32>
}
"""


@pytest.fixture
def xdsl_opt(tmp_path):
    def run(text, *arguments):
        (tmp_path / "in.mlir").write_text(text, encoding="utf-8")
        xDSLOptMain(args=[str(tmp_path / "in.mlir"), "-o", str(tmp_path / "out.mlir"), *arguments]).run()
        return (tmp_path / "out.mlir").read_text(encoding="utf-8")

    return run


def test_every_pass_is_registered_but_those_that_xdsl_has():
    assert set(universe.UNIVERSE.all_passes) == {*PASSES, *PIPELINES} - {"cse", "dce"}
    assert all(get().name == name for name, get in universe.UNIVERSE.all_passes.items())


@pytest.mark.parametrize("name", SAMPLES)
def test_it_parses_and_prints_every_op(name, xdsl_opt):
    module = mlc.parse(SAMPLES[name])
    assert op_names(mlc.parse(xdsl_opt(text.to_text(module.ir, resources=True)))) == op_names(module)


def test_its_cse_and_dce_keep_the_results_and_the_errors(xdsl_opt):
    module = mlc.parse(xdsl_opt(EFFECTS, "-p", "cse,dce"))
    names = op_names(module)
    assert names.count("ten.exp") == 1 and not {"ten.sin", "ten.cos"} & set(names)
    executable = mlc.compile(module)
    x = sample("float32", 4)
    assert_same(executable(x, 1), 3 * np.exp(x) - 2 * x, ulps=16, scale=9)
    with pytest.raises(mlc.DomainError, match="too many"):
        executable(x, 6)
    with pytest.raises(IndexError):
        executable(x, 2)


def mixed(x, w, counts):
    """Products of floats and of bytes, a sort, and writes in a loop, with large constants."""
    y = np.sort(x @ w, 0)
    for i in range(1, len(y)):
        y[i] += y[i - 1]
    return y, counts.astype("int32") @ (w * 2).astype("int8").astype("int32")


@pytest.fixture
def program(tmp_path):
    w = sample("float32", 40, 70)
    arrays = sample("float32", 33, 40), sample("int8", 33, 40)
    mlc.jit(lambda x, counts: mixed(x, w, counts)).trace(*arrays).save(tmp_path / "m.mlir")
    return tmp_path / "m.mlir", arrays, mixed(arrays[0], w, arrays[1])


def test_its_passes_are_right_on_loops_and_large_constants_survive(program, xdsl_opt, capsys):
    path, arrays, want = program
    assert opt.main([str(path), "-p", "lower-to-loops"]) == 0
    assert_same(mlc.compile(mlc.parse(xdsl_opt(capsys.readouterr().out, "-p", "cse,dce")))(*arrays), want)


def test_it_runs_mlcs_pipelines(xdsl_opt):
    module = mlc.parse(xdsl_opt(EFFECTS, "-p", "simplify,lower-to-loops"))
    assert not any(name.startswith("ten.") for name in op_names(module))
    assert mlc.compile(module)(np.zeros(4, "float32"), 0).tolist() == [3] * 4


@pytest.mark.slow
def test_loops_are_the_same_for_every_cpu(program, capsys):
    texts = set()
    for cpu in ("x86-64-v2", "x86-64-v4", "aarch64"):
        assert opt.main([str(program[0]), "-p", "lower-to-loops", "--cpu", cpu]) == 0
        texts.add(capsys.readouterr().out)
    assert len(texts) == 1
