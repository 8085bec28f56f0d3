"""Programs in MLIR's own dialects give what NumPy gives."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import mlc
from tests.helpers import assert_same, awkward, op_names, sample

X = sample("float32", 4, 6)
Y = sample("float32", 4, 6, seed=1)
IMAGE = sample("float32", 1, 7, 6, 2)
ELEMENTS = {"float32": "f32", "int32": "i32", "int64": "i64", "bool": "i1", "int8": "i8"}
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(5))


def type_of(array):
    return f"tensor<{''.join(f'{n}x' for n in array.shape)}{ELEMENTS[array.dtype.name]}>"


def check(body, inputs, expected, types=()):
    """The body defines a value for each expected one. `$name` is the type of that input or result."""
    expected = {name: np.asarray(array) for name, array in expected.items()}
    known = {name: type_of(np.asarray(array)) for name, array in (inputs | expected).items()} | dict(types)
    results = ", ".join(f"${name}" for name in expected)
    text = f"""func.func @main({", ".join(f"%{name}: ${name}" for name in inputs)}) -> ({results}) {{
        {CONSTANTS}{body}
        return {", ".join(f"%{name}" for name in expected)} : {results}
    }}"""
    module = mlc.load(re.sub(r"\$(\w+)", lambda name: known[name[1]], text).encode())
    got = mlc.compile(module).run(inputs).values()
    for (name, want), array in zip(expected.items(), got, strict=True):
        assert_same(array, want, ulps=8, scale=1, what=name)
    return module


def test_integers_are_read_with_the_sign_that_the_op_says():
    a, b = np.meshgrid(awkward("int32"), awkward("int32")[awkward("int32") > 0])
    b = np.where(a % 2 == 0, b, -b - 1)
    ua, ub = a.view("uint32"), b.view("uint32")
    binary = {
        "subi": a - b,
        "divsi": np.trunc(a / b).astype("int32"),
        "floordivsi": a // b,
        "ceildivsi": np.ceil(a / b).astype("int32"),
        "remsi": np.fmod(a, b),
        "divui": (ua // ub).view("int32"),
        "maxui": np.maximum(ua, ub).view("int32"),
        "minsi": np.minimum(a, b),
    }
    body = "".join(f"%{name} = arith.{name} %a, %b : $a\n" for name in binary)
    body += """
        %three = arith.constant dense<3> : $a
        %logical = arith.shrui %a, %three : $a
        %below = arith.cmpi ult, %a, %b : $a
        %less = arith.cmpi slt, %a, %b : $a
        %sum = arith.addi %below, %less : $less
        %all_ones = arith.extsi %less : $less to $a
        %odd = arith.trunci %a : $a to $less
        %real = arith.uitofp %a : $a to $real
    """
    others = {"logical": (ua >> 3).view("int32"), "below": ua < ub, "less": a < b, "sum": (ua < ub) ^ (a < b)}
    others |= {"all_ones": -(a < b).astype("int32"), "odd": a % 2 == 1, "real": ua.astype("float32")}
    check(body, {"a": a, "b": b}, binary | others)


def test_floats_and_their_comparisons():
    a, b = np.meshgrid(*[np.float32([-2.5, -0.5, 0.25, 1.5, np.inf, np.nan])] * 2)
    has_nan = np.isnan(a) | np.isnan(b)
    comparisons = {"olt": a < b, "ult": (a < b) | has_nan, "one": (a != b) & ~has_nan, "une": a != b, "uno": has_nan}
    body = "".join(f"%{name} = arith.cmpf {name}, %a, %b : $a\n" for name in comparisons)
    body += """
        %larger = arith.maximumf %a, %b : $a
        %number = arith.maxnumf %a, %b : $a
        %rounded = math.round %a : $a
        %growth = math.exp %a : $a
        %chosen = arith.select %olt, %a, %b : $olt, $a
    """
    values = {"larger": np.maximum(a, b), "number": np.fmax(a, b), "rounded": np.trunc(a + np.copysign(0.5, a))}
    check(body, {"a": a, "b": b}, comparisons | values | {"growth": np.exp(a), "chosen": np.where(a < b, a, b)})


def test_the_tensor_dialect():
    body = """
        %n = tensor.dim %x, %c0 : $x
        %last = arith.subi %n, %c1 : index
        %element = tensor.extract %x[%last, %c2] : $x
        %row = tensor.extract_slice %x[%last, 1] [1, 3] [1, 2] : $x to $row
        %one = tensor.insert %element into %x[%c0, %c0] : $x
        %both = tensor.insert_slice %row into %one[%c1, 0] [1, 3] [1, 1] : $row into $x
        %flat = tensor.collapse_shape %x [[0, 1]] : $x into $flat
        %split = tensor.expand_shape %x [[0], [1, 2]] output_shape [%n, 2, 3] : $x into $split
        %pair = tensor.from_elements %element, %element : $pair
        %joined = tensor.concat dim(0) %row, %pair : ($row, $pair) -> $joined
        %padded = tensor.pad %x low[1, 0] high[%c2, 1] {
        ^bb0(%i: index, %j: index):
          tensor.yield %element : f32
        } : $x to $padded
    """
    both = X.copy()
    both[0, 0] = X[3, 2]
    both[1, :3] = X[3, 1::2]
    expected = {"n": 4, "element": X[3, 2], "row": X[3, 1::2], "both": both, "flat": X.ravel()}
    expected |= {"split": X.reshape(4, 2, 3), "pair": X[3, [2, 2]], "joined": X[3, [1, 3, 5, 2, 2]]}
    expected["padded"] = np.pad(X, ((1, 2), (0, 1)), constant_values=X[3, 2])
    types = dict.fromkeys(("x", "both"), "tensor<?x6xf32>") | {"n": "index", "element": "f32"}
    types |= {"flat": "tensor<?xf32>", "split": "tensor<?x2x3xf32>", "padded": "tensor<?x7xf32>"}
    check(body, {"x": X}, expected, types)


def test_loops_and_branches_beside_mlcs_own_ops():
    body = """
        %one = arith.constant 1 : i32
        %zero = arith.constant 0 : i32
        %last, %steps = scf.while (%m = %n, %k = %zero) : (i32, i32) -> (i32, i32) {
          %next = arith.addi %k, %one : i32
          %go_on = arith.cmpi sgt, %m, %one : i32
          scf.condition(%go_on) %m, %next : i32, i32
        } do {
        ^bb0(%m: i32, %k: i32):
          %half = arith.shrsi %m, %one : i32
          scf.yield %half, %k : i32, i32
        }
        %stop = arith.index_cast %n : i32 to index
        %y = scf.for %i = %c1 to %stop step %c4 iter_args(%v = %x) -> ($x) {
          %rest = arith.remui %i, %c3 : index
          %is_third = arith.cmpi eq, %rest, %c0 : index
          %w = scf.if %is_third -> $x {
            %sums = ten.scan add %v axis 1 : $x -> $x
            scf.yield %sums : $x
          } else {
            %twice = ctl.for %j = 0 to %rest carry(%u = %v : $x) {
              %doubled = arith.addf %u, %u : $x
              ctl.yield %doubled : $x
            }
            scf.yield %twice : $x
          }
          scf.yield %w : $x
        }
    """
    expected = {"steps": np.int32(4), "y": (X * 8).cumsum(1)}  # for i in 1, 5, 9
    check(body, {"x": X, "n": np.int32(11)}, expected, {"n": "i32", "steps": "i32"})


def test_named_ops_accumulate_into_their_outputs():
    filters = sample("float32", 3, 2, 2, 4)
    inputs = {"x": X, "y": Y, "image": IMAGE, "filters": filters, "bytes": (X * 30).astype("int8")}
    body = """
        %zero = arith.constant 0.0 : f32
        %blank = tensor.empty() : $transposed
        %transposed = linalg.transpose ins(%y : $y) outs(%blank : $transposed) permutation = [1, 0]
        %ones = arith.constant dense<1.0> : $product
        %product = linalg.matmul ins(%x, %transposed : $x, $transposed) outs(%ones : $product) -> $product
        %none = arith.constant dense<0> : $wide
        %wide = linalg.matmul_transpose_b ins(%bytes, %bytes : $bytes, $bytes) outs(%none : $wide) -> $wide
        %ratio = linalg.div ins(%x, %y : $x, $y) outs(%x : $x) -> $x
        %start = arith.constant dense<[1.0, 2.0, 3.0, 9.0]> : $largest
        %largest = linalg.reduce ins(%x : $x) outs(%start : $largest) dimensions = [1] (%e: f32, %t: f32) {
          %m = arith.maximumf %e, %t : f32
          linalg.yield %m : f32
        }
        %spread = linalg.broadcast ins(%start : $largest) outs(%x : $x) dimensions = [1]
        %empty = tensor.empty() : $features
        %zeros = linalg.fill ins(%zero : f32) outs(%empty : $features) -> $features
        %features = linalg.conv_2d_nhwc_hwcf {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> :
        tensor<2xi64>}
          ins(%image, %filters : $image, $filters) outs(%zeros : $features) -> $features
        %window = tensor.empty() : tensor<2x3xf32>
        %low = arith.constant dense<-9.0> : $pooled
        %pooled = linalg.pooling_nhwc_max {strides = dense<2> : tensor<2xi64>}
          ins(%image, %window : $image, tensor<2x3xf32>) outs(%low : $pooled) -> $pooled
    """
    patches = sliding_window_view(IMAGE, (3, 3), (1, 2))[:, ::2, :, :, :, ::2]
    with np.errstate(all="ignore"):
        expected = {"transposed": Y.T, "product": X @ Y.T + 1, "ratio": X / Y}
    expected["wide"] = inputs["bytes"].astype("int32") @ inputs["bytes"].T
    expected["largest"] = np.maximum(X.max(1), np.float32([1, 2, 3, 9]))
    expected["spread"] = np.float32([[1], [2], [3], [9]]).repeat(6, 1)
    expected["features"] = np.einsum("nhwcyx,yxcf->nhwf", patches, filters)
    expected["pooled"] = sliding_window_view(IMAGE, (2, 3), (1, 2))[:, ::2, ::2].max((4, 5))
    names = op_names(check(body, inputs, expected))
    assert names.count("ten.dot") == 3 and "ten.gather" not in names


def generic(results, maps, ins, outs, parameters, body):
    """The maps are over (i, j, k), or as many of those as they name."""
    dims = [dim for dim in "ijk" if dim in "".join(maps)]
    listed = ", ".join(f"affine_map<({', '.join(dims)}) -> ({each})>" for each in maps)
    kinds = ", ".join('"parallel"' if dim in maps[-1] else '"reduction"' for dim in dims)
    operands = [
        f"{', '.join(f'%{x}' for x in names)} : {', '.join(f'${x}' for x in typed)}"
        for names, typed in ((ins, ins), (outs, results))
    ]
    return f"""
        {", ".join(f"%{name}" for name in results)} = linalg.generic {{indexing_maps = [{listed}], iterator_types =
        [{kinds}]}} ins({operands[0]}) outs({operands[1]}) {{ ^bb0({parameters}): {body} }} -> ({
        ", ".join(f"${name}" for name in results)
    })
    """


def test_generic_ops():
    floats = "%a: f32, %b: f32, %t: f32"
    body = """
        %zeros = arith.constant dense<0.0> : $product
        %low = arith.constant dense<-99.0> : $best
        %nowhere = arith.constant dense<0> : $where
        %blank = tensor.empty() : $mixed
    """
    multiply_add = "%p = arith.mulf %a, %b : f32 %s = arith.addf %t, %p : f32 linalg.yield %s : f32"
    body += generic(["product"], ["i, k", "j, k", "j, i"], "xy", ["zeros"], floats, multiply_add)
    distance = "%d = arith.subf %a, %b : f32 %p = math.absf %d : f32 %s = arith.addf %p, %t : f32 linalg.yield %s : f32"
    body += generic(["distances"], ["i, k", "j, k", "i, j"], "xy", ["zeros"], floats, distance)
    look_up = """%i = linalg.index 0 : index %e = tensor.extract %x[%c0, %i] : $x %s = arith.addf %a, %e : f32
        %r = arith.subf %s, %b : f32 linalg.yield %r : f32"""
    body += generic(["mixed"], ["3 - j, i", "j mod 2, 0", "i, j"], "xy", ["blank"], floats, look_up)
    arg_max = """%j = linalg.index 1 : index %n = arith.index_cast %j : index to i64
        %wins = arith.cmpf ogt, %a, %t : f32
        %v, %p = scf.if %wins -> (f32, i64) { scf.yield %a, %n : f32, i64 } else { scf.yield %t, %at : f32, i64 }
        linalg.yield %v, %p : f32, i64"""
    body += generic(
        ["best", "where"], ["i, j", "i", "i"], "x", ["low", "nowhere"], "%a: f32, %t: f32, %at: i64", arg_max
    )
    expected = {"product": Y @ X.T, "distances": abs(X[:, None] - Y).sum(2)}
    expected |= {"mixed": X[::-1].T + X[0, :, None] - Y[[0, 1, 0, 1], 0], "best": X.max(1), "where": X.argmax(1)}
    assert "ten.dot" in op_names(check(body, {"x": X, "y": Y}, expected))


def test_a_function_of_scalars():
    text = (
        "func.func @half(%x: f32) -> f32 { %h = arith.constant 0.5 : f32 %y = arith.mulf %x, %h : f32 return %y : f32 }"
    )
    assert mlc.compile(mlc.parse(text))(x=3) == 1.5


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%y = func.call @main(%x) : (tensor<2xf32>) -> tensor<2xf32>", r"calls itself.*\n  at <string>:2:1"),
        ("%y = func.call @outside(%x) : (tensor<2xf32>) -> tensor<2xf32>", r"@outside has no body\n  at <string>:3:1"),
        ("%y = arith.addf %y, %x : tensor<2xf32>", r"used before its definition\n  at <string>:3:1"),
        (
            "%y = tensor.extract_slice %x[1] [2] [1] : tensor<2xf32> to tensor<2xf32>",
            r"does not fit axis 0.*\n  at <string>:3",
        ),
        ("%s = loop.slot %y = arith.negf %x : tensor<2xf32>", r"loop.slot is not supported\n  at <string>:3:1"),
    ],
)
def test_a_fault_is_named_with_its_place(body, message):
    declared = "func.func private @outside(tensor<2xf32>) -> tensor<2xf32>"
    with pytest.raises(mlc.Error, match=message):
        mlc.parse(
            f"{declared}\nfunc.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{\n{body}\nreturn %y : tensor<2xf32> }}"
        )
