"""The levels are real: a program gives the same answers from the text of every stage."""

import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import mlc
from mlc import compiler
from mlc.cli import opt, run
from mlc.lowering import pipelines as registry
from mlc.lowering.cpu import pipelines
from mlc.lowering.cpu.vectorize import Vectorize
from tests.helpers import PLAIN, assert_same, sample


def bool_reduce(xp, mask, x):
    total, product = (np.any, np.all) if xp is PLAIN else (mlc.sum, mlc.prod)
    return total(mask, axis=1), total(mask[:2, :2]), product(mask, axis=0), total(x.astype(bool))


def scalar_where(xp, mask, x):
    return xp.where(mask, 1.5, 0.0), xp.where(mask[0], x, x[0, 0]), xp.where(mask[1, 1], x[0], x[:, :1])


def unused_results(xp, mask, x):
    def body(state):
        n, unread, half, total = state
        return n - 1, unread + 1, half / 2, total + half

    state = xp.while_loop(lambda state: state[0] > 0, body, (mask.sum() % 5 + 1, mask.astype("int8"), x, x * 0))
    return state[3], xp.cond(mask[0, 1], lambda: (x.astype("float16"), x[0]), lambda: (x.astype("float16"), x[1]))[1]


def control_flow(xp, mask, x):
    def outer(state):
        i, v, seen = state
        v = xp.cond(i % 2 == 0, lambda v: xp.fori_loop(0, i, lambda j, v: v[::-1] + x[j], v), lambda v: v * 2, v)
        v = xp.switch(i % 3, [lambda: v, lambda: -v, lambda: xp.while_loop(lambda w: w.max() > 9, lambda w: w / 2, v)])
        return i + 1, v, xp.concatenate([seen, v[:1]])

    i, v, seen = xp.while_loop(lambda s: (s[0] < 6) & (s[2].size < 99), outer, (np.int64(0), x[0], x[0, :0]))
    return i, v, seen, xp.fori_loop(3, i - 9, lambda j, v: v + 1, x), xp.scan(lambda c, row: (c + row, c), v, x)[1]


def weights_and_math(xp, mask, x):
    return (xp.exp(x @ sample("float32", 40, 30) / 64).astype("float16").round(1),)


PROGRAMS = [bool_reduce, scalar_where, unused_results, control_flow, weights_and_math]
INPUTS = {"mask": np.arange(40) < np.array([0, 1, 2, 3, 16, 40])[:, None], "x": sample("float32", 6, 40)}


@pytest.fixture
def files(tmp_path):
    np.savez(tmp_path / "inputs.npz", **INPUTS)
    return tmp_path


def saved_results(path):
    with np.load(path) as results:
        return tuple(results.values())


@pytest.mark.parametrize(
    ("program", "rows"),
    [
        pytest.param(program, rows, marks=() if (program, rows) == (weights_and_math, 6) else pytest.mark.slow)
        for program in PROGRAMS
        for rows in (6, "n")
    ],
)
def test_each_stage_prints_parses_and_resumes(program, rows, files):
    specs = [mlc.Spec((rows, 40), "bool"), mlc.Spec((rows, 40), "float32")]
    compiled = mlc.jit(lambda mask, x: program(mlc, mask, x), specs=specs)
    want = compiled(**INPUTS)
    assert_same(want, tuple(map(np.asarray, program(PLAIN, **INPUTS))))
    compiled.trace().save(stage := files / "input.mlir")
    seen = set()
    for number, step in enumerate(pipelines.TO_LLVM):
        previous, stage = stage, files / f"{number}.mlir"
        assert opt.main([str(previous), "-p", step.name, "-o", str(stage)]) == 0
        if stage.read_text() not in seen:
            seen.add(stage.read_text())
            options = ["--trusted", "--input", str(files / "inputs.npz"), "--save", str(files / "out.npz")]
            assert run.main([str(stage), *options]) == 0
            assert_same(saved_results(files / "out.npz"), want, what=f"after {step.name}")
    assert len(seen) >= 6


@pytest.mark.slow
def test_the_commands_pipe_into_each_other(files):
    compiled = mlc.jit(lambda mask, x: control_flow(mlc, mask, x))
    compiled.trace(**INPUTS).save(files / "input.mlir")
    scripts = Path(sysconfig.get_path("scripts"))
    steps = [f"'{scripts}/mlc-opt' -p {name}" for name in ("broadcast-where", "lower-to-loops", "lower-to-llvm")]
    command = " | ".join(["cat input.mlir", *steps, f"'{scripts}/mlc-run' --input inputs.npz --save out.npz"])
    subprocess.run(command, shell=True, cwd=files, check=True)
    assert_same(saved_results(files / "out.npz"), compiled(**INPUTS))


@pytest.mark.parametrize("until", ["scalarize", "bufferize", "convert-loops-to-llvm"])
def test_locations_never_affect_structural_equality(until):
    traced = mlc.jit(lambda mask, x: control_flow(mlc, mask, x)).trace(**INPUTS)
    names = [step.name for step in pipelines.TO_LLVM]

    def lowered(module):
        ir = module.ir.clone()
        pipelines.run(ir, [step() for step in pipelines.TO_LLVM[: names.index(until) + 1]])
        return mlc.Module(ir)

    here, elsewhere = lowered(traced), lowered(mlc.parse(str(traced)))
    assert here.text(locations=True) != elsewhere.text(locations=True)
    assert mlc.structural_equal(here, elsewhere)


def test_every_pass_has_a_lit_test():
    tests = {path.stem for path in (Path(__file__).parents[2] / "lit_tests" / "passes").glob("*.mlir")}
    assert tests >= registry.PASSES.keys()


def test_dump_ir_writes_every_stage(files, monkeypatch):
    monkeypatch.setenv("MLC_DUMP_IR", str(files / "dump"))
    want = mlc.jit(lambda x: x * 2)(INPUTS["x"])
    stages = sorted((files / "dump").glob("*/*.mlir"))
    steps = pipelines.with_timers([step() for step in pipelines.TO_LLVM])
    assert [path.stem[3:] for path in stages] == ["input", *(step.name for step in steps)]
    assert_same(mlc.compile(mlc.load(stages[-1], trusted=True))(INPUTS["x"]), want)


@pytest.mark.usefixtures("any_vectors")
@pytest.mark.parametrize("dtype", ["uint8", "int16"])
@pytest.mark.slow
def test_vectors_of_small_elements_stay_narrow_enough_to_parse(dtype):
    def function(x):
        return x.max(0), x[0, ::2] + 1, x[:, ::3].min(0), x[0, ::4] > 3, x[:, ::4].max()

    x = sample(dtype, 3, 2100)
    module = mlc.jit(function).trace(mlc.Spec(("m", "n"), dtype))
    passes = pipelines.TO_LLVM[: pipelines.TO_LLVM.index(Vectorize) + 1]
    text = str(mlc.Module(compiler.lower(module, [step() for step in passes])))
    assert_same(mlc.compile(mlc.parse(text))(x), function(x))
