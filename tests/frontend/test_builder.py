"""The builder, and the IR that the front end emits."""

import inspect

import numpy as np
import pytest

import mlc
from mlc.base.algebra import INT_MAX
from mlc.base.errors import Place
from mlc.dialects.attributes import place_of
from mlc.dialects.control import Requirement
from mlc.frontend.tracing import places, trace
from tests.helpers import assert_same, op_names


def test_inside_with_every_call_is_recorded():
    with mlc.Builder() as b:
        x = b.input("x", ("n", 2), "int32")
        offset = mlc.ones(2, "int32")
        module = b.finish(mask=x.astype("bool"), total=(x + offset + b.constant([1, 2], "int32")).sum(0))
        assert isinstance(mlc.ones(2), np.ndarray)
    assert not isinstance(offset, np.ndarray)
    assert module.inputs == (("x", ("n", 2), np.int32),)
    assert module.outputs == (("mask", (None, 2), np.bool), ("total", (2,), np.int64))
    got = mlc.compile(module).run({"x": np.int32([[0, 5]])})
    assert_same(got, {"mask": np.array([[False, True]]), "total": np.array([2, 8])})


def test_without_with_a_call_follows_its_operands():
    first, second = mlc.Builder(), mlc.Builder()
    x, y = first.input("x", (), "int64"), second.input("y", (), "int64")
    assert isinstance(mlc.ones(2), np.ndarray)
    looped = mlc.while_loop(lambda i: i < x, lambda i: i + 3, 0)  # only its closure is traced
    assert_same(mlc.compile(second.finish(mlc.stack([np.int64(1), y])))(2), np.array([1, 2]))
    assert_same(mlc.compile(first.finish(looped, mlc.jit(lambda v: v * 2)(x)))(7), (9, 14))


def test_a_builder_survives_an_error():
    b = mlc.Builder()
    x = b.input("x", 3, "float32")
    with pytest.raises(mlc.ShapeError):
        mlc.fori_loop(0, 2, lambda i, v: (v + x)[None], x)
    with pytest.raises(mlc.ShapeError):
        mlc.concat([x[None], x[:, None]])
    assert_same(mlc.compile(b.finish(-x))(np.float32([1, 2, 3])), np.float32([-1, -2, -3]))


@pytest.mark.parametrize("name", ["a/b:0", "1st", "_0", "données", "x_1", "-"])
def test_any_name_survives_printing(name):
    b = mlc.Builder()
    module = b.finish(**{name: b.input(name, [name], "int8") + b.input("x", [name], "int8")})
    again = mlc.parse(str(module))
    assert (again.inputs[0], again.outputs[0].name) == ((name, (name,), np.int8), name)


def test_the_named_rewrites_are_left_to_their_passes():
    b = mlc.Builder()
    mask, x = b.input("mask", (2, 2), "bool"), b.input("x", 2, "float32")
    module = b.finish(mlc.sum(mask), mlc.prod(mask), mlc.where(mask, x, 1.0))
    assert "ten.reduce add %mask" in str(module)
    assert "ten.reduce mul %mask" in str(module)
    assert "ten.broadcast" not in op_names(module)


def test_every_op_has_the_users_line():
    line = inspect.currentframe().f_lineno
    module = mlc.jit(lambda x: np.var(x[1:], axis=0) @ np.ones((3, 2))).trace(mlc.Spec(("n", 3), "float32"))
    assert {place_of(op) for op in module.ir.walk() if op.name.startswith("ten.")} == {Place(__file__, line + 1)}


def test_an_importer_can_state_places_and_checks():
    with mlc.Builder() as b, places.location(Place("model.onnx", 7)):
        x = b.input("x", "n", "float32")
        trace.check(Requirement(x.sizes[0], 2, INT_MAX, "shape", "needs two rows, not {0}"))
        exe = mlc.compile(b.finish(x))
    with pytest.raises(mlc.ShapeError, match=r"needs two rows, not 1\s+at model.onnx:7"):
        exe(np.ones(1, "float32"))


def test_results_computed_at_once_are_fresh_arrays():
    x = np.arange(4.0)
    for result in (mlc.asarray(x), mlc.reshape(x, (2, 2)), mlc.broadcast_to(x, (2, 4))):
        assert result.flags.writeable
        assert not np.shares_memory(result, x)
