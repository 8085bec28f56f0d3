"""Module, parse, save and load."""

import copy
import io
import json
import os
import pickle
import random
import stat
import zipfile
from pathlib import Path

import numpy as np
import pytest

import mlc
from mlc.modules import archive
from tests.file_samples import LOOKUP, WEIGHTS, identity

VERSION_1 = Path(__file__).parent / "data" / "lookup-v1.mlc"


@pytest.fixture(scope="module")
def module():
    return mlc.parse(LOOKUP)


def check_lookup(module):
    results = mlc.compile(module).run({"größe": [3, -1]})
    assert {name: array.tolist() for name, array in results.items()} == {"found": [0.75, 24.75], "total": 25.5}


def repacked(changes):
    """The version-1 archive with some entries replaced, or left out where the change is None."""
    with zipfile.ZipFile(VERSION_1) as old, zipfile.ZipFile(stream := io.BytesIO(), "w") as new:
        for name in old.namelist():
            if (data := changes.get(name.partition("/")[0], old.read(name))) is not None:
                new.writestr(name, data)
    return stream.getvalue()


def test_a_module_describes_itself(module):
    assert module.inputs == (("größe", ("n",), np.dtype("int64")),)
    assert [(port.name, port.shape, port.dtype) for port in module.outputs] == [
        ("found", (None,), "f4"),
        ("total", (), "f4"),
    ]
    assert repr(module) == "<mlc.Module (größe: int64[n]) -> (found: float32[?], total: float32[])>"
    assert 'mlc.name = "größe"' in str(module) and "loc(" not in str(module)
    assert 'loc("model.py":12:0)' in module.text(locations=True)


def test_a_module_is_immutable(module):
    for name in ("inputs", "ir", "other"):
        with pytest.raises(AttributeError, match="immutable"):
            setattr(module, name, None)
        with pytest.raises(AttributeError, match="immutable"):
            delattr(module, name)
    before = module.text(locations=True)
    check_lookup(module)
    assert module.text(locations=True) == before
    assert copy.deepcopy(module) is module


def test_str_elides_weights_and_says_so(module, tmp_path):
    assert "dialect_resources" not in str(module)
    elided = mlc.parse(str(module))
    assert mlc.structural_equal(module, elided)
    for use in (mlc.compile, pickle.dumps, lambda m: m.save(tmp_path / "m.mlc"), lambda m: m.save(tmp_path / "m.mlir")):
        with pytest.raises(mlc.Error, match="elides large constants"):
            use(elided)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("name", ["m.mlc", "m.mlir", "größe.MLC"])
def test_saving_loses_nothing(module, tmp_path, name):
    module.save(tmp_path / name)
    data = (tmp_path / name).read_bytes()
    assert data.startswith(b"builtin.module" if name.endswith("mlir") else b"PK")
    for source in (tmp_path / name, str(tmp_path / name), data, bytearray(data), memoryview(data)):
        loaded = mlc.load(source)
        assert mlc.structural_equal(module, loaded)
        assert loaded.text(locations=True) == module.text(locations=True)
    check_lookup(loaded)
    loaded.save(tmp_path / name)
    assert (tmp_path / name).read_bytes() == data
    assert os.listdir(tmp_path) == [name]


@pytest.mark.slow
def test_a_long_module_pickles():
    chain = "".join(f"%x{n + 1} = ten.neg %x{n} : tensor<f32>\n" for n in range(2500))
    long = mlc.parse(f"func.func @main(%x0: tensor<f32>) -> tensor<f32> {{ {chain} func.return %x2500 : tensor<f32> }}")
    assert mlc.structural_equal(pickle.loads(pickle.dumps(long)), long)


def test_pickling_keeps_weights(module):
    check_lookup(pickle.loads(pickle.dumps(module)))


def test_version_1_always_opens(module):
    """Never write this file again: it stands for those that users have saved."""
    loaded = mlc.load(VERSION_1)
    assert mlc.structural_equal(loaded, module)
    check_lookup(loaded)
    with pytest.raises(IndexError, match=r"model\.py:12"):
        mlc.compile(loaded)([100])


def test_an_archive_holds_each_weight_once_and_raw(tmp_path):
    again = "  %again = ten.constant dense_resource<table> : tensor<10x10xi32>\n  %total"
    mlc.parse(LOOKUP.replace("  %total", again)).save(tmp_path / "m.mlc")
    with zipfile.ZipFile(tmp_path / "m.mlc") as saved:
        manifest, program, weights = saved.namelist()
        assert (manifest, program, json.loads(saved.read(manifest))["version"]) == ("manifest.json", "module.mlir", 1)
        assert saved.read(weights) == WEIGHTS.tobytes()


@pytest.mark.parametrize("name", ["m", "m.mlir", "m.mlc", "m.onnx", "m.txt"])
def test_content_decides_the_format(module, tmp_path, name):
    for data in (VERSION_1.read_bytes(), LOOKUP.encode(), f"\n// a comment\n{LOOKUP}".encode()):
        (tmp_path / name).write_bytes(data)
        assert mlc.structural_equal(mlc.load(tmp_path / name), module)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_byte_order_marks_and_line_ends_change_nothing(encoding, newline):
    expected = mlc.load(LOOKUP.encode())
    loaded = mlc.load(LOOKUP.replace("\n", newline).encode(encoding))
    assert loaded.text(locations=True) == expected.text(locations=True)
    assert mlc.structural_equal(mlc.parse("\ufeff" + LOOKUP.replace("\n", newline)), expected)


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_a_byte_that_is_not_utf8_is_placed_with_or_without_a_byte_order_mark(mark):
    with pytest.raises(mlc.IRError, match=r"(?s)not UTF-8.*<bytes>:2:2"):
        mlc.load(mark + b"//\n/\xe9\n", format="mlir")


def test_utf16_is_named_with_the_way_out():
    with pytest.raises(mlc.IRError, match=r"(?s)this text is UTF-16, not UTF-8.*<bytes>:1:1.*Save it as UTF-8"):
        mlc.load(LOOKUP.encode("utf-16"))


def test_outputs_selects_and_orders():
    swapped = mlc.load(VERSION_1, outputs=["total", "found"])
    assert [array.tolist() for array in mlc.compile(swapped)([4, 8])] == [3.0, [1.0, 2.0]]
    assert [port.name for port in mlc.load(VERSION_1, outputs="total").outputs] == ["total"]
    unnamed = LOOKUP.replace(' {mlc.name = "found"}', "").replace(' {mlc.name = "total"}', "")
    assert mlc.load(unnamed.encode(), outputs=["output1"]).outputs == (("output1", (), np.dtype("float32")),)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["loss"]}, "no result named 'loss': the results are found, total"),
        ({"outputs": ["total", "total"]}, "asked for twice"),
        ({"outputs": []}, "at least one"),
        ({"outputs": [0]}, "0 is not a name"),
        ({"inputs": ["größe"]}, "declares its own inputs"),
        ({"format": "zip"}, "unknown format 'zip'"),
        ({"format": "mlir"}, "not UTF-8"),
        ({"format": "onnx"}, "is not an ONNX model"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(mlc.Error, match=message):
        mlc.load(VERSION_1, **options)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("m.mlc", b"", "m.mlc is empty"),
        ("m.mlir", b" \n// nothing\n", "there is no function"),
        ("m.mlc", b"\x80\x04junk", "m.mlc is not an .mlc file"),
        ("m.mlc", VERSION_1.read_bytes()[:-30], "m.mlc is damaged or cut short"),
        (
            "m.mlc",
            repacked({"manifest.json": '{"format": "mlc", "version": 2}'}),
            "format version 2, .* up to version 1",
        ),
        ("m.mlc", repacked({"manifest.json": '{"format": "mlc", "version": "1"}'}), "no valid manifest"),
        ("m.npz", repacked({"manifest.json": None}), "a zip archive, but not an .mlc file"),
        ("m.mlc", repacked({"module.mlir": None}), "is damaged"),
        ("m.mlc", repacked({"module.mlir": ""}), "there is no function"),
        ("m.mlc", repacked({"weights": None}), "lacks the data of constant"),
        ("m.mlc", repacked({"weights": WEIGHTS[::-1].tobytes()}), "do not match its hash"),
        ("m.mlir", LOOKUP.encode()[:-50], "resource section is malformed or cut short"),
        ("m.mlir", LOOKUP.encode("latin-1"), r"text is not UTF-8\n.*m.mlir:1:"),
        ("m", b"\x08\x09\x12\x07pytorch", "it has no graph"),
        ("m.mlir", b"\x1c\0\0\0TFL3", "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(mlc.Error, match=message):
        mlc.load(tmp_path / name)


def test_damage_to_an_archive_is_noticed_or_harmless(module):
    data, rng, noticed = VERSION_1.read_bytes(), random.Random(0), 0
    for position in range(0, len(data), 3):
        with pytest.raises(mlc.Error):
            mlc.load(data[:position])
        flipped = bytearray(data)
        flipped[position] ^= 1 << rng.randrange(8)
        try:
            assert mlc.structural_equal(mlc.load(flipped), module)
        except mlc.Error:
            noticed += 1
    assert noticed > len(data) / 6


def test_bad_paths(module, tmp_path):
    (tmp_path / "folder.mlc").mkdir()
    for action in (mlc.load, module.save):
        for name, message in (("no/m.mlc", "no such file"), ("folder.mlc", "is a directory"), ("\0.mlc", "null")):
            with pytest.raises(mlc.Error, match=message) as caught:
                action(tmp_path / name)
            assert isinstance(caught.value, OSError)
        with pytest.raises(mlc.Error, match=r"expected a path.*, not int"):
            action(0)
    with pytest.raises(mlc.Error, match=r"must end in \.mlc, \.mlir, \.tflite or \.circle"):
        module.save(tmp_path / "m.onnx")
    assert os.listdir(tmp_path) == ["folder.mlc"]


def test_mixed_up_arguments(module):
    with pytest.raises(mlc.Error, match=r"mlc\.parse"):
        mlc.load(LOOKUP)
    with pytest.raises(mlc.Error, match=r"mlc\.load"):
        mlc.parse(VERSION_1)
    with pytest.raises(mlc.Error, match="two Modules, not str"):
        mlc.structural_equal(module, LOOKUP)
    with pytest.raises(mlc.Error, match="not built directly"):
        mlc.Module(LOOKUP)


def test_the_entry_function_is_the_only_one_or_main():
    first, second = identity("tensor<f32>").replace("main", "f"), identity("tensor<i8>")
    assert mlc.parse(first).inputs[0].dtype == "float32"
    assert mlc.parse(first + second).inputs[0].dtype == "int8"
    with pytest.raises(mlc.Error, match="one public function, or one named @main"):
        mlc.compile(mlc.parse(first + second.replace("main", "g")))


def test_a_failed_save_keeps_the_old_file(module, tmp_path, monkeypatch):
    def fill_the_disk(ir, stream):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    (path := tmp_path / "m.mlc").write_bytes(b"old")
    monkeypatch.setattr(archive, "write", fill_the_disk)
    with pytest.raises(mlc.Error, match=r"cannot write .*m\.mlc: no space left"):
        module.save(path)
    assert (os.listdir(tmp_path), path.read_bytes()) == (["m.mlc"], b"old")


def test_saving_keeps_permissions_and_links(module, tmp_path):
    path, link, plain = tmp_path / "m.mlc", tmp_path / "link.mlc", tmp_path / "plain"
    plain.touch()
    mlc.parse(identity("tensor<f32>")).save(path)
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    module.save(link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o640
    assert mlc.structural_equal(mlc.load(path), module)
