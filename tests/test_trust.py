"""A file from elsewhere touches no memory but its own arrays: it is refused, or its accesses are checked."""

import pickle

import numpy as np
import pytest

import mlc
from mlc import compiler
from mlc.cli import run
from mlc.lowering import pipelines as registry
from mlc.lowering.cpu import pipelines
from mlc.modules.module import Module

X = np.float32([1, 2, 3, 4])


def program(body, arguments="%x: tensor<?xf32>, %k: tensor<ui64>", attributes=""):
    """The bytes of a function whose body computes the float %v, from the index %i."""
    return f"""func.func @main({arguments}) -> tensor<f32> {attributes} {{
        %i = ten.extract %k[] : tensor<ui64> -> index
        {body}
        %r = ten.from_elements %v : (f32) -> tensor<f32>
        func.return %r : tensor<f32>
    }}""".encode()


def extract(index):
    return f"%v = ten.extract %x[{index}] : tensor<?xf32> -> f32"


def after(last_pass):
    """A module as a stage of the pipeline leaves it."""
    module = mlc.jit(lambda x: np.exp(x) / np.exp(x).sum()).trace(mlc.Spec(("n",), "float32"))
    passes = pipelines.TO_LLVM[: pipelines.TO_LLVM.index(registry.PASSES[last_pass]) + 1]
    return Module(compiler.lower(module, [step() for step in passes]))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model.mlc", "model.mlir", "model.onnx"])
@pytest.mark.parametrize("stage", ["fuse", "outline", "bufferize", "vectorize", "convert-loops-to-llvm"])
def test_lowered_ir_needs_trust_whatever_the_name(stage, name, tmp_path):
    saved = tmp_path / name.replace("onnx", "mlir")
    after(stage).save(saved)
    path = saved.rename(tmp_path / name)
    with pytest.raises(mlc.IRError, match=r"(?s)lowered IR.*trusted=True"):
        mlc.load(path)
    np.testing.assert_allclose(mlc.compile(mlc.load(path, trusted=True))(X), np.exp(X) / np.exp(X).sum(), rtol=1e-6)


def test_mlc_run_needs_trust_for_a_file(tmp_path, capsys):
    after("bufferize").save(path := tmp_path / "low.mlir")
    assert run.main([str(path), "--input", "x=[0, 0]"]) == 1
    assert "--trusted" in capsys.readouterr().err
    assert run.main([str(path), "--input", "x=[0, 0]", "--trusted"]) == 0
    assert "[0.5, 0.5]" in capsys.readouterr().out


@pytest.mark.parametrize("trusted", ["no", 1, None])
def test_trust_is_a_bool(trusted):
    with pytest.raises(mlc.ArgumentError, match="True or False"):
        mlc.load(program(extract("%i")), trusted=trusted)


@pytest.mark.parametrize(
    ("source", "named"),
    [
        (program("%j = arith.addi %i, %i overflow<nsw> : index\n" + extract("%j")), "the flags of arith.addi"),
        (program("%j = arith.shli %i, %i : index\n" + extract("%j")), "arith.shli"),
        (program("%j = arith.addi %i, %i {mlc.at_most = 3} : index\n" + extract("%j")), "the attribute mlc.at_most"),
        (program("%y = ten.keep %x : tensor<?xf32> -> tensor<?xf32>\n" + extract("%i")), "ten.keep"),
    ],
)
def test_what_is_not_checked_is_refused_by_name(source, named):
    with pytest.raises(mlc.IRError, match=f"not checked: {named}"):
        mlc.load(source)


def test_arithmetic_that_is_always_defined_is_taken():
    source = program(extract("%i").replace("%v", "%u") + "\n%v = arith.addf %u, %u : f32")
    assert mlc.compile(mlc.load(source))(X, np.uint64(2)) == 6


def test_a_claim_that_sizes_are_checked_is_not_believed():
    executable = mlc.compile(mlc.load(program(extract("%i"), attributes="attributes {mlc.sizes_checked}")))
    with pytest.raises(IndexError):
        executable(X, np.uint64(10**9))


@pytest.mark.any_target
@pytest.mark.parametrize("index", ["min(%i * 1000000, 3)", "min(%i + 2, 3)", "min(%i * %i * %i, 3)"])
def test_an_index_that_wraps_raises(index):
    body = extract(index).replace("?", "4")
    module = mlc.load(program(body, "%x: tensor<4xf32>, %k: tensor<ui64>"))
    for executable in (mlc.compile(module), pickle.loads(pickle.dumps(mlc.compile(module)))):
        assert executable(X, np.uint64(2)) == 4
        with pytest.raises(OverflowError, match="does not fit in 64 bits"):
            executable(X, np.uint64(2**63 - 1))


def test_an_index_at_the_limit_does_not_raise():
    executable = mlc.compile(mlc.load(program(extract("min(%i + 1, 3)"))))
    assert executable(X, np.uint64(2**63 - 2)) == 4


def test_trusted_code_in_the_cache_does_not_serve_an_untrusted_file(cache_folder):
    source = program(extract("min(%i * 1000000, 3)"))
    mlc.compile(mlc.load(source, trusted=True))
    with pytest.raises(OverflowError):
        mlc.compile(mlc.load(source))(X, np.uint64(2**62))


@pytest.mark.parametrize(
    ("name", "content"), [("model.h5", b"\x89HDF\r\n\x1a\n" + bytes(99)), ("model.json", b'{"a": 1}'), ("notes", b"hi")]
)
def test_an_unknown_format_is_called_that(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(mlc.FileError, match=rf"(?s){name} is of an unknown format.*ONNX.*Circle.*\.mlc"):
        mlc.load(tmp_path / name)
