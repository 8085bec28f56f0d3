"""A program from the cache behaves as if it had just been compiled, and whatever changes the code misses."""

import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mlc
from mlc.base import sources
from mlc.base import target as targets
from mlc.base.constants import Constant
from mlc.compiler import lower
from mlc.lowering.gpu import pipelines as gpu_pipelines
from mlc.runtime import cache, codegen, engine, library
from mlc.runtime.cuda.backend import backend
from tests.helpers import assert_same

X = np.arange(6, dtype=np.float32)
WEIGHTS = np.arange(60_000, dtype=np.float32)

pytestmark = pytest.mark.usefixtures("cache_folder")


def lookup(weights=WEIGHTS):
    return mlc.jit(lambda i: mlc.asarray(weights)[i]).trace(mlc.Spec(("n",), "int64"))


def defined(source, file):
    exec(compile(source, file, "exec"), scope := {})
    return mlc.jit(scope["f"])


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda-sim", marks=pytest.mark.slow)])
def test_a_second_compilation_is_a_hit(compilations, cache_folder, where):
    module = lookup()
    first, second = mlc.compile(module, target=where), mlc.compile(module, target=where)
    assert len(compilations) == 1 and repr(first) == repr(second)
    assert_same(second(i=[3, -1]), WEIGHTS[[3, -1]])
    with pytest.raises(mlc.BoundsError, match="index 60000 is out of range"):
        second([60_000])
    assert sum(path.stat().st_size for path in cache_folder.iterdir()) < WEIGHTS.nbytes / 2


def test_an_error_names_the_line_of_the_present_caller(compilations):
    source = "def f(x, i, j):\n{}    a = x[i]\n    return a + x[j]"
    for file, gap in (("old.py", ""), ("new.py", "\n\n")):
        f = defined(source.format(gap), file)
        for line, indices in enumerate([(9, 0), (0, 9)], 2 + len(gap)):
            with pytest.raises(mlc.BoundsError) as caught:
                f(X, *indices)
            assert caught.value.place[:2] == (file, line)
    assert len(compilations) == 1
    on_one_line = defined("def f(x, i, j):\n    a = x[i]; return a + x[j]", "short.py")
    with pytest.raises(mlc.BoundsError, match=r"short\.py:2"):
        on_one_line(X, 0, 9)


def test_weights_scalars_and_names_are_in_the_key():
    for weights in (WEIGHTS, np.where(WEIGHTS == 777, -1, WEIGHTS), WEIGHTS.view(np.int32)):
        assert_same(mlc.compile(lookup(weights))([777]), weights[[777]])
    for zero in (0.0, -0.0):
        assert np.signbit(mlc.jit(lambda x, zero=zero: x * zero)(X)[1]) == np.signbit(zero)
    assert_same(
        mlc.compile(mlc.jit(lambda a: a + 1).trace(X))(a=X), mlc.compile(mlc.jit(lambda b: b + 1).trace(X))(b=X)
    )


@pytest.mark.parametrize("change", ["cpu", "features", "versions", "source"])
def test_the_machine_and_the_compiler_are_in_the_key(compilations, monkeypatch, change):
    mlc.compile(module := mlc.jit(np.negative).trace(X))
    host = targets.host()
    others = {
        "cpu": (targets, "host", dataclasses.replace(host, cpu="generic")),
        "features": (targets, "host", dataclasses.replace(host, features="")),
        "versions": (cache, "_versions", ("other",)),
        "source": (sources, "digest", "other"),
    }
    owner, name, value = others[change]
    monkeypatch.setattr(owner, name, lambda: value)
    assert_same(mlc.compile(module)(X), -X)
    assert len(compilations) == 2


def test_an_entry_holds_derived_constants_and_borrows_the_rest(cache_folder):
    module = lookup()
    derived = [np.arange(1000) * 3, np.full((5, 5), 2.5), np.zeros((0, 3), "int8"), np.array([True, False])]
    constants = tuple(map(Constant.of, [WEIGHTS.reshape(2, -1), WEIGHTS.view("uint32"), *derived]))
    stored = dataclasses.replace(codegen.generate(lower(module)), constants=constants)
    assert cache.binary(module, "cpu", lambda: stored) is stored
    loaded = cache.binary(module, "cpu", pytest.fail)
    assert loaded == stored
    for found, expected in zip(loaded.constant_arrays(), stored.constant_arrays(), strict=True):
        assert_same(found, expected)
    assert {constant.stored.ctypes.data % 64 for constant in loaded.constants if constant.stored.size} == {0}
    assert 8000 < sum(path.stat().st_size for path in cache_folder.iterdir()) < WEIGHTS.nbytes / 2


def test_a_damaged_entry_is_compiled_again_and_replaced(compilations, cache_folder):
    mlc.compile(module := lookup())
    for path in cache_folder.iterdir():
        path.write_bytes(path.read_bytes()[:-100])
    for _ in range(2):
        assert_same(mlc.compile(module)([5]), WEIGHTS[[5]])
    assert len(compilations) == 2


def test_text_without_its_weights_is_still_refused():
    mlc.compile(module := lookup())
    with pytest.raises(mlc.IRError, match="elides large constants"):
        mlc.compile(mlc.parse(str(module)))


def test_a_dump_compiles_again(monkeypatch, tmp_path):
    mlc.compile(module := lookup())
    monkeypatch.setenv("MLC_DUMP_IR", str(tmp_path / "dump"))
    mlc.compile(module)
    assert list(tmp_path.glob("dump/*/*-convert-loops-to-llvm.mlir"))


def test_it_can_be_turned_off(compilations, cache_folder, monkeypatch):
    monkeypatch.setenv("MLC_CACHE", "0")
    mlc.compile(module := lookup())
    mlc.compile(module)
    assert len(compilations) == 2 and not cache_folder.exists()


@pytest.mark.slow
def test_ptx_is_kept_for_each_card(monkeypatch):
    monkeypatch.setattr(gpu := backend("cuda-sim"), "target", "cuda")
    module = mlc.jit(np.negative).trace(X)
    kernels = gpu.generate(lower(module, [step() for step in gpu_pipelines.TO_NVVM])).device_code
    expected = {arch: mlc.emit(module, "ptx", arch=arch).encode() for arch in ("sm_80", "sm_90")}
    for _ in range(2):
        assert {arch: gpu.image(kernels, arch) for arch in expected} == expected
        monkeypatch.setattr(engine, "assembly", pytest.fail)


def test_cached_native_code_may_not_hold_an_address():
    with pytest.raises(AssertionError, match="an address must be a Symbol"):
        library.build_cached({"mlc_peek": lambda k: k.memory(0x7F12_3456_7000)[0]}, {})


CHILD = """
import sys, numpy as np, mlc
from mlc.runtime import engine
generated, generate = [], engine.object_files
engine.object_files = lambda *arguments, **named: generated.append(1) or generate(*arguments, **named)
exec(sys.argv[1])
x = np.arange(1_000_000)
for _ in range(3):
    assert (mlc.jit(lambda x, n, s, b: np.where(b, x * n + s, 0))(x, 2, 0.5, True) == x * 2 + 0.5).all()
print(len(generated))
"""


def start(first="", **options):
    return subprocess.Popen([sys.executable, "-c", CHILD, first], stdout=subprocess.PIPE, **options)


def objects_generated(child):
    output = child.communicate(timeout=120)[0]
    assert child.returncode == 0
    return int(output)


@pytest.mark.slow
def test_processes_fill_the_cache_together_and_a_later_one_generates_no_code(cache_folder, monkeypatch):
    """The runtime's own code is among the entries, so this also shows that it holds no address of its process."""
    monkeypatch.setenv("MLC_NUM_THREADS", "2")
    assert max(map(objects_generated, [start(), start()])) > 0
    assert objects_generated(start()) == 0
    monkeypatch.setenv("MLC_NUM_THREADS", "3")
    assert objects_generated(start()) == 1  # the pool
    assert not list(cache_folder.glob("*.tmp"))


@pytest.mark.slow
def test_an_edit_of_the_compiler_misses_and_a_process_that_predates_it_stores_nothing(cache_folder, tmp_path):
    shutil.copytree(Path(mlc.__file__).parent, tmp_path / "copy" / "mlc")
    for part in ("dialects", "lowering"):
        shutil.copytree(sys.modules[f"mlc.{part}"].__path__[0], tmp_path / "copy" / "mlc" / part, dirs_exist_ok=True)
    options = {"cwd": tmp_path / "copy", "env": os.environ | {"PYTHONPATH": str(tmp_path / "copy")}}
    edit = "open('mlc/lowering/cleanup.py', 'a').write('# edited')"
    first = objects_generated(start(**options))
    entries = set(cache_folder.iterdir())
    assert objects_generated(start(edit, **options)) == first + 2  # each of its three calls compiles
    assert set(cache_folder.iterdir()) == entries
    assert objects_generated(start(**options)) == first
