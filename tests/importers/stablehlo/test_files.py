"""The forms that StableHLO comes in, its names and errors, and the ops that only other producers write."""

import functools

import numpy as np
import pytest

import mlc
from mlc.cli import opt, run
from tests.helpers import assert_same, op_names, sample
from tests.importers.stablehlo.oracle import namespace

DOUBLE = """\
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = stablehlo.add %x, %x : tensor<3xf32>
  return %y : tensor<3xf32>
}
"""
SORT = """
func.func @main(%x: tensor<2x?xi32>) -> tensor<2x?xi32> {{
  %y = "stablehlo.sort"(%x) <{{dimension = 1 : i64, is_stable = true}}> ({{
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %seven = stablehlo.constant dense<7> : tensor<i32>
    %p = stablehlo.remainder %a, %seven : tensor<i32>
    %q = stablehlo.remainder %b, %seven : tensor<i32>
    %gap = stablehlo.subtract %p, %q : tensor<i32>
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %before = stablehlo.compare GT, {compared} : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }}) : (tensor<2x?xi32>) -> tensor<2x?xi32>
  return %y : tensor<2x?xi32>
}}
"""


@pytest.fixture(autouse=True)
def jax():
    return namespace()["jax"]


@pytest.fixture
def exported(jax):
    def layer(x, bias):
        return {"y": jax.numpy.tanh(x + bias), "parts": (x.sum(), x.shape[0])}

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 2"), "float32")
    return jax.export.export(jax.jit(layer))(spec, spec)


def test_an_export_keeps_its_names_and_serves_every_size(exported, tmp_path):
    (tmp_path / "layer").write_bytes(exported.mlir_module_serialized)
    for source in (tmp_path / "layer", exported.mlir_module(), exported.mlir_module().encode()):
        module = mlc.load(source)
        assert [port[:2] for port in module.inputs] == [("x", ("rows", 2)), ("bias", ("rows", 2))]
        assert [port.name for port in module.outputs] == ["parts.0", "parts.1", "y"]
    executable = mlc.compile(module)
    for rows in (1, 40):
        x = sample("float32", rows, 2)
        want = exported.call(x, x)
        assert_same(executable(x, x), (*want["parts"], want["y"]), ulps=4)
    with pytest.raises(mlc.ShapeError, match=r"Expected value >= 1 for dimension variable 'rows'.*'rows' = 0"):
        executable(x[:0], x[:0])


def test_inputs_fix_sizes_and_outputs_choose(exported):
    module = mlc.load(exported.mlir_module_serialized, inputs={"x": mlc.Spec((3, 2), "float32")}, outputs=["y"])
    assert [port[:2] for port in module.outputs] == [("y", (3, 2))]
    with pytest.raises(mlc.ArgumentError, match=r"input 'x' .* so cannot be Spec\(\(3, 3\)"):
        mlc.load(exported.mlir_module_serialized, inputs={"x": mlc.Spec((3, 3), "float32")})
    with pytest.raises(mlc.DomainError, match=r"no output named 'z': its outputs are parts\.0, parts\.1, y"):
        mlc.load(exported.mlir_module_serialized, outputs=["z"])


def test_the_commands_and_parse_read_it(tmp_path, capsys):
    path = tmp_path / "double.mlir"
    path.write_bytes(DOUBLE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert opt.main([str(path)]) == 0
    assert mlc.structural_equal(mlc.parse(capsys.readouterr().out), mlc.parse(DOUBLE))
    assert run.main([str(path), "--input", "input0=[1, 2, 3]"]) == 0
    assert "[2., 4., 6.]" in capsys.readouterr().out.replace(".0", ".").replace(". ", "., ")


def test_a_program_without_ops_is_recognised(jax):
    assert mlc.compile(mlc.load(jax.jit(lambda x: x).lower(1.5).as_text()))(2.0) == 2


def test_mlcs_own_text_may_mention_stablehlo():
    text = '// %y = stablehlo.add\nfunc.func @main(%x: tensor<f32> {mlc.name = "x = stablehlo.add"}) { func.return }'
    assert mlc.load(text.encode()).inputs[0].name == "x = stablehlo.add"


@pytest.mark.parametrize(("compared", "is_by_key"), [("%p, %q", True), ("%gap, %zero", False)])
def test_a_sort_follows_its_comparator(compared, is_by_key):
    module = mlc.parse(SORT.format(compared=compared))
    assert ("ten.argsort" in op_names(module)) == is_by_key
    executable = mlc.compile(module)
    for length in (0, 1, 2, 5, 16, 77):
        x = np.random.default_rng(length).integers(0, 999, (2, length), "int32")
        key = functools.cmp_to_key(lambda a, b: b % 7 - a % 7)
        assert executable(x).tolist() == [sorted(row, key=key) for row in x.tolist()]


def test_jaxs_idioms_become_mlcs_own_ops(jax):
    def idioms(x):
        return x.cumsum(1), x.argmax(0), jax.numpy.sort(x), jax.lax.scan(lambda c, row: (c + row, c), x[0], x)

    names = set(op_names(mlc.load(jax.jit(idioms).lower(np.ones((9, 9), "float32")).as_text())))
    assert {"ten.scan", "ten.reduce", "ten.sort", "ctl.for"} <= names
    assert not {"ctl.while", "ten.window", "ctl.check"} & names


def test_a_loaded_program_has_a_gradient(jax):
    def loss(x):
        return jax.lax.scan(lambda c, e: (jax.numpy.sin(c) * e, c), 1.0, x)[1].sum()

    x = sample("float32", 9)
    assert_same(mlc.grad(mlc.load(jax.jit(loss).lower(x).as_text()))(x), jax.grad(loss)(x), ulps=32, scale=1)


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("add %x, %x", "addd %x, %x", mlc.IRError, "'stablehlo.addd' is unknown\n  at <string>:2:8"),
        ("%x, %x", "%x, %z", mlc.IRError, "undeclared SSA value name\n  at <string>:2:26"),
        ("f32", "f8E5M2", mlc.UnsupportedError, "the type tensor<3xf8E5M2> is not supported\n  at <string>:1"),
        (
            "add %x, %x : tensor<3xf32>",
            "custom_call @mine(%x) : (tensor<3xf32>) -> tensor<3xf32>",
            mlc.UnsupportedError,
            "unsupported StableHLO operators: @mine\n  at <string>:2:8",
        ),
        (
            "add %x, %x",
            "constant dense_resource<__elided__>",
            mlc.UnsupportedError,
            "does not hold its elements\n  at <string>:2:8",
        ),
        (
            "return %y",
            "%z = call @main(%y) : (tensor<3xf32>) -> tensor<3xf32>\n return %z",
            mlc.UnsupportedError,
            "nested too deeply",
        ),
    ],
)
def test_a_fault_is_named_with_its_place(old, new, error, message):
    with pytest.raises(error, match=message):
        mlc.parse(DOUBLE.replace(old, new))


def test_bytecode_that_is_cut_short_is_refused(exported, capfd):
    with pytest.raises(mlc.FileError, match="cannot read <bytes> as StableHLO"):
        mlc.load(exported.mlir_module_serialized[:200])
    assert capfd.readouterr().err == ""
