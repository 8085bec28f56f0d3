"""A file that has been compiled before starts without the compiler, and one that has changed is read again."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

import mlc
from mlc import files
from tests.helpers import assert_same
from tests.importers.onnx.graphs import model

pytestmark = pytest.mark.usefixtures("cache_folder")

WEIGHTS = np.arange(2_000_000, dtype=np.float32)  # enough for the entry to be mapped


def write(path, weights=WEIGHTS, **options):
    proto = model("g (int64[n] i) => (float[n] y) { y = Gather (w, i) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(proto, path, **options)
    return path


def overwrite_unnoticed(path, old, new):
    """Neither the size nor the time of the file tells."""
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(np.float32(old).tobytes(), np.float32(new).tobytes()))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def looked_up(path, *indices, **options):
    return mlc.compile(mlc.load(path, **options))(indices).tolist()


@pytest.fixture
def imports(monkeypatch):
    calls, read = [], files._import
    monkeypatch.setattr(files, "_import", lambda *arguments: calls.append(1) or read(*arguments))
    return calls


def test_a_new_process_imports_neither_the_compiler_nor_the_parser(tmp_path):
    script = "import mlc, sys; print(mlc.compile(mlc.load(sys.argv[1]))([7]), end=' ')"
    script += "; print(sorted({'xdsl', 'onnx'} & {*sys.modules}))"
    command = [sys.executable, "-c", script, write(tmp_path / "m.onnx")]
    outputs = [subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(2)]
    assert outputs == ["[7.] ['onnx', 'xdsl']\n", "[7.] []\n"]


@pytest.mark.parametrize("changed", ["m.onnx", "weights.bin"])
def test_a_changed_file_is_read_again(changed, tmp_path, imports):
    path = write(tmp_path / "m.onnx", save_as_external_data=changed != "m.onnx", location=changed)
    assert looked_up(path, 1_999_999) == looked_up(path, 1_999_999) == [1_999_999] and len(imports) == 1
    overwrite_unnoticed(tmp_path / changed, 1_999_999, -5)
    assert looked_up(path, 1_999_999) == [-5]


def test_missing_external_data_is_not_hidden(tmp_path):
    looked_up(path := write(tmp_path / "m.onnx", save_as_external_data=True, location="weights.bin"), 1)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(mlc.Error, match=r"weights\.bin"):
        mlc.load(path)


def test_the_options_of_load_are_in_the_key(tmp_path):
    looked_up(path := write(tmp_path / "m.onnx"), 1)
    assert mlc.load(path, inputs={"i": mlc.Spec((3,), "int64")}).inputs[0].shape == (3,)


def test_a_module_from_the_cache_is_whole(tmp_path, imports):
    mlc.compile(first := mlc.load(path := write(tmp_path / "m.onnx")))
    mlc.load(path).save(tmp_path / "m.mlc")
    assert len(imports) == 1 and mlc.structural_equal(mlc.load(tmp_path / "m.mlc"), first)
    with pytest.raises(mlc.BoundsError, match=r"m\.onnx: node 'y' \(Gather\)"):
        looked_up(path, 2_000_000)


def test_a_damaged_weight_in_the_cache_is_never_used(tmp_path, cache_folder):
    looked_up(path := write(tmp_path / "m.onnx"), 1)
    overwrite_unnoticed(max(cache_folder.iterdir(), key=os.path.getsize), 1_999_999, -5)
    assert looked_up(path, 1_999_999) == [1_999_999]


def test_an_executable_outlives_its_files(tmp_path, cache_folder):
    looked_up(path := write(tmp_path / "m.onnx"), 1)
    executable = mlc.compile(mlc.load(path))
    for file in (path, *cache_folder.iterdir()):
        file.unlink()
    assert_same(executable([1_999_999]), WEIGHTS[-1:])


def test_a_profile_runs_no_pass_again(tmp_path, compilations):
    looked_up(path := write(tmp_path / "m.onnx"), 1)
    [kernel] = mlc.compile(mlc.load(path)).profile(np.arange(1000)).kernels
    assert "gather" in kernel.ops and kernel.calls == 1 and len(compilations) == 1
