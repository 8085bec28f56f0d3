"""Printing and parsing: what is printed reads back the same, and what is not IR gives an error with its place."""

import random
import re

import numpy as np
import pytest
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, ModuleOp
from xdsl.ir import Block, Region

from mlc.base.constants import Constant
from mlc.base.dtypes import DTYPES
from mlc.base.errors import IRError, Place
from mlc.base.spec import Port
from mlc.dialects import signature, text, types
from mlc.dialects import tensor as ten
from mlc.dialects.attributes import location, place_of
from mlc.dialects.equivalence import structurally_equal
from mlc.dialects.index import ExprOp
from mlc.lowering import pipelines as registry
from mlc.lowering.cpu import pipelines
from mlc.reference import evaluate
from tests.dialects.samples import LIT_TESTS, SAMPLES, mutate, without_comments

FORMS = [{}, {"locations": True}, {"print_generic_format": True}, {"print_generic_format": True, "locations": True}]


def round_trip(module, forms=FORMS):
    for form in forms:
        printed = text.to_text(module, resources=True, **form)
        again = text.parse(printed)
        assert structurally_equal(module, again), printed
        assert text.to_text(again, resources=True, **form) == printed
    return again


def module_of(*ops):
    return ModuleOp([func.FuncOp("f", ((), ()), Region(Block([*ops, func.ReturnOp()])), "private")])


def function_with(body, arguments=""):
    return f"func.func private @f({arguments}) {{\n{body}\nfunc.return\n}}"


def random_bits(dtype, count):
    if dtype.kind == "c":
        return random_bits(np.finfo(dtype).dtype, 2 * count).view(dtype)
    raw = np.random.default_rng(0).integers(0, 256, count * dtype.itemsize, np.uint8)
    values = raw % 2 == 1 if dtype.kind == "b" else raw.view(dtype)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        values[:9] = [
            0.0,
            -0.0,
            np.inf,
            -np.inf,
            np.nan,
            info.max,
            info.smallest_subnormal,
            0.1,
            2.0 ** (info.nmant + 1),
        ]
    elif dtype.kind != "b":
        values[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    return values


@pytest.mark.parametrize("name", SAMPLES)
def test_every_op_round_trips(name):
    module = text.parse(SAMPLES[name], f"{name}.mlir")
    assert [place_of(op) for op in round_trip(module).walk()] == [place_of(op) for op in module.walk()]


def test_every_stage_of_lowering_round_trips():
    module = text.parse((LIT_TESTS / "run" / "lookup.mlir").read_text(encoding="utf-8"))
    for step in registry.PIPELINES["lower-to-llvm"].passes:
        pipelines.run(module, [step])
        round_trip(module, FORMS[1:2])
    round_trip(module, FORMS[2:3])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_constants_keep_their_bits(dtype):
    values = random_bits(dtype, 512)
    arrays = [*values.reshape(-1, 4, 16), values, values[:0].reshape(2, 0), values[1], np.full((9, 9), values[1])]
    again = round_trip(module_of(*(ten.ConstantOp(Constant.of(np.asarray(array))) for array in arrays)), FORMS[::3])
    for (_, constant), array in zip(text.constants(again), arrays, strict=True):
        assert (constant.shape, constant.dtype, constant.array.tobytes()) == (array.shape, dtype, array.tobytes())


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.kind not in "uc"], ids=str)
def test_scalar_constants_keep_their_values(dtype):
    values, attribute = random_bits(dtype, 200), FloatAttr if dtype.kind == "f" else IntegerAttr
    numbers = values.tolist() if dtype.kind != "b" else values.astype(int).tolist()
    module = module_of(*(arith.ConstantOp(attribute(number, types.scalar_type(dtype))) for number in numbers))
    read = [op.value.value.data for op in round_trip(module, FORMS[::3]).walk() if isinstance(op, arith.ConstantOp)]
    assert list(map(repr, np.array(read).astype(dtype).tolist())) == list(map(repr, values.tolist()))


@pytest.mark.parametrize(
    "name", ["größe", "名前", "😀", 'a "b" \\n\\', "line\nbreak\r\0", "\udcff", "{-#", "// -----", " "]
)
def test_any_name_and_file_name_round_trips(name):
    block = Block(arg_types=[types.tensor_type((None,), DTYPES[0])])
    block.add_op(returned := func.ReturnOp(*block.args))
    returned.location = location(Place(f"/home/{name}.py", 3, 0))
    again = round_trip(ModuleOp([signature.program(block, [Port(name, (name,), DTYPES[0])], [name])]))
    function = signature.entry_function(again)
    assert signature.inputs(function) == (Port(name, (name,), DTYPES[0]),)
    assert signature.outputs(function)[0].name == name
    assert place_of(function.body.block.last_op) == Place(f"/home/{name}.py", 3, 0)


def test_value_names_never_collide():
    ops = [ten.SizeOp(number) for number in range(7)]
    for op, name in zip(ops, ["x", "x", "x_1_2", "x_1", "größe", "gr__e", "_1"], strict=True):
        op.result.name_hint = name
    assert len(set(re.findall(r"%\S+", text.to_text(round_trip(module_of(*ops)))))) == len(ops)


@pytest.mark.parametrize(
    ("arguments", "names"),
    [("x y", "x y"), ("x_1", "x_1"), ("x x_1 x_1_1", "x x_1 x_1_1"), ("0 1", "input0 input1"), ("0 a_2", "input0 a_2")],
)
def test_inputs_are_named_after_their_arguments(arguments, names):
    listed = ", ".join(f"%{name}: tensor<f32>" for name in arguments.split())
    module = text.parse(f"func.func @main({listed}) {{ func.return }}")
    for version in (module, module.clone(), round_trip(module)):
        assert [port.name for port in signature.inputs(signature.entry_function(version))] == names.split()


def random_expression(rng, depth):
    """The same text is an index expression, and Python once its operators are respelled."""
    if depth == 0:
        return rng.choice(["%a", "%b", "%c", "%a", "%b", "%c", "0", "1", "3", "-2"])
    a, b, divisor = random_expression(rng, depth - 1), random_expression(rng, rng.randrange(depth)), rng.randint(1, 5)
    forms = [f"{a} + {b}", f"{a} - {b}", f"{a} * {b}", f"-({a})", f"({a}) * ({b})", f"min({a}, {b})", f"max({a}, {b})"]
    forms += [f"lt({a}, {b})", f"{a} floordiv {divisor}", f"({a}) mod {divisor}", f"({a}) floordiv max({b}, 1)"]
    return rng.choice(forms)


@pytest.mark.parametrize("seed", range(3))
def test_index_expressions_mean_what_they_say(seed):
    rng = random.Random(seed)
    written = ["%a + %b - %b", "%c * 0 + %b", "%a - %a", *(random_expression(rng, 3) for _ in range(100))]
    body = "\n".join(f"%r{position} = ten.size {e}" for position, e in enumerate(written))
    module = text.parse(function_with(body, "%a: index, %b: index, %c: index"))
    for version in (module, round_trip(module, FORMS[::3])):
        block = version.body.block.first_op.body.block
        block.last_op.operands = [op.result for op in block.ops if isinstance(op, ExprOp)]
        for a, b, c in ([5, -3, 11], [-7, 2, 0]):
            python = [e.replace("%", "").replace("floordiv", "//").replace("mod", "%") for e in written]
            expected = [eval(e, {"a": a, "b": b, "c": c, "lt": lambda x, y: int(x < y)}) for e in python]
            assert evaluate(block, [a, b, c]) == expected


def test_locations_are_stated_or_positions():
    body = '%a = ten.size 1 loc("model.py":7:0)\n  %b = ten.size 2\n%c = ten.size 3 loc(unknown)'
    ops = list(text.parse(function_with(body), "m.mlir", first_line=10).walk())[2:5]
    assert [place_of(op) for op in ops] == [Place("model.py", 7, 0), Place("m.mlir", 12, 3), Place("m.mlir", 10, 1)]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("".join(f"ctl.for %i{depth} = 0 to 1 {{" for depth in range(2000)), "nested too deeply"),
        ("%a = ten.size " + "(" * 5000 + "1" + ")" * 5000, "nested too deeply"),
        ("%a = ten.constant dense<" + "[" * 5000, "nested too deeply"),
        ("%a = ten.size " + "9" * 5000, "this number is too long"),
        ("%a = arith.constant " + "9" * 400 + " : f32", "out of range"),
        ("%a:99999999999999999999 = ten.size 1", "has 1 results"),
        ('"' + "a" * 5000, "this string is not closed"),
        ("\0", "unexpected character"),
    ],
    ids=range(8),
)
def test_extremes_are_refused(body, message):
    with pytest.raises(IRError, match=message) as caught:
        text.parse(function_with(body))
    assert caught.value.place.line == 2


@pytest.mark.slow
@pytest.mark.parametrize("generic", [False, True], ids=["custom", "generic"])
@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_text_is_refused_or_round_trips(name, generic):
    rng, refused = random.Random(name), 0
    source = text.to_text(text.parse(SAMPLES[name]), print_generic_format=True) if generic else SAMPLES[name]
    for _ in range(60):
        damaged = mutate(without_comments(source), rng)
        try:
            module = text.parse(damaged, "damaged.mlir")
        except IRError as error:
            assert error.place.file == "damaged.mlir" and 1 <= error.place.line <= damaged.count("\n") + 1
            assert "\n" not in error.message and not re.search(r"Error|object at|xdsl|IRDL", error.message)
            refused += 1
        else:
            round_trip(module, FORMS[:1])
    assert refused >= 20
