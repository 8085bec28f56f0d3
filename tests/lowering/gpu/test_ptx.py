"""The PTX assembles with NVIDIA's ptxas, which needs no card, and keeps everything in registers."""

import importlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import mlc
from mlc.base.functions import SCALAR_FUNCTIONS
from tests.helpers import DTYPES

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
WHEELS = map(str, Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin"))
PTXAS = shutil.which("ptxas", path=os.pathsep.join([*WHEELS, os.environ.get("PATH", "")]))


def benchmark_modules(*names):
    sys.path.insert(0, str(BENCHMARKS))
    try:
        return [importlib.import_module(name) for name in names]
    finally:
        sys.path.remove(str(BENCHMARKS))


workloads, peer = benchmark_modules("workloads", "peers.mlc_peer")


def assemble(module, arch, folder):
    if PTXAS is None:
        pytest.skip('needs ptxas: pip install ".[ptxas]"')
    (folder / "kernels.ptx").write_text(ptx := mlc.emit(module, "ptx", arch=arch))
    command = [PTXAS, "--verbose", f"-arch={arch}", "kernels.ptx", "-o", "kernels.cubin"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"(\d+) bytes spill stores", done.stderr) == ["0"] * ptx.count(".entry"), done.stderr
    return ptx


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    "workload",
    [pytest.param(w, id=w.name, marks=[] if w.name == "softmax" else pytest.mark.slow) for w in workloads.WORKLOADS],
)
def test_every_benchmark_assembles_without_spills(workload, arch, tmp_path):
    module = mlc.jit(lambda *arguments: workload.define(peer.XP, *arguments)).trace(*workload.inputs())
    assert f".target {arch}" in assemble(module, arch, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_scalar_function_and_cast_assembles(dtype, tmp_path):
    """LLVM would end the process on an instruction that NVPTX lacks."""
    functions = [f for f in SCALAR_FUNCTIONS.values() if np.dtype(dtype).kind in f.kinds]

    def everything(x, y):
        applied = [getattr(np if hasattr(np, f.numpy) else mlc, f.numpy)(*(x, y)[: f.arity]) for f in functions]
        return *applied, *(x.astype(other) for other in DTYPES)

    assemble(mlc.jit(everything).trace(*[mlc.Spec((100,), dtype)] * 2), "sm_80", tmp_path)


def test_arithmetic_is_rounded_as_numpys_is():
    """An explicit rounding also stops ptxas from contracting a product and a sum."""
    ptx = mlc.emit(mlc.jit(lambda x: np.sqrt(x * x + x) / (x - 1)).trace(mlc.Spec((64,), "float32")), "ptx")
    used = set(re.findall(r"\b(?:add|sub|mul|div|sqrt|fma|mad|rcp)\.[a-z.]*f32", ptx))
    assert used == {"add.rn.f32", "mul.rn.f32", "div.rn.f32", "sqrt.rn.f32"}


def test_a_float16_product_uses_the_tensor_cores(tmp_path):
    module = mlc.jit(lambda a: a @ a).trace(mlc.Spec((512, 512), "float16"))
    assert "mma.sync.aligned.m16n8k16" in assemble(module, "sm_80", tmp_path)


@pytest.mark.parametrize("arch", ["sm_70", "sm_900", "", "x86-64", 90])
def test_an_unknown_arch_is_refused(arch):
    with pytest.raises(mlc.Error, match=r"unknown arch[\s\S]*sm_80"):
        mlc.emit(mlc.jit(lambda x: x + 1).trace(np.ones(64)), "ptx", arch=arch)
