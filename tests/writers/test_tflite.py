"""A module that is saved as TFLite or Circle gives its own results: in LiteRT, and when mlc reads it back."""

import numpy as np
import pytest

import mlc
from mlc.cli import opt
from mlc.importers import budget
from mlc.importers.tflite.model import parse
from tests.helpers import assert_same, evaluate, lines, sample
from tests.importers.tflite.cases import CASES
from tests.importers.tflite.litert import stream

pytest.importorskip("ai_edge_litert")

_rng = np.random.default_rng(0)
ARRAYS = {
    "x": _rng.standard_normal((5, 6), "float32"),
    "y": _rng.standard_normal((5, 6), "float32"),
    "t": _rng.standard_normal((5, 3, 4), "float32"),
    "k": sample("int32", 5, 6),
    "wide": sample("int64", 5, 6) * 2**40 + 5,
    "i": np.int32([4, -1, 0, 4, -5]),
    "n": np.int32(2),
}
GROUPS = {
    "elementwise": """
        x + y[0]; x.T * y.T[:, :1]; x[:, :1] - y[:1]; x / 3; -x; abs(x) ** y; x % 0.7; np.fmod(x, 0.7); np.sign(x)
        np.trunc(3 * x); np.expm1(x * 1e-4); np.log1p(abs(x)); np.sinh(x); np.arctan2(x, y[0]); np.arccos(np.tanh(x))
        np.where(k > 0, x, 2); np.clip(x * 9, 0, 6); mlc.sigmoid(x); mlc.softmax(t, 1)
        x * 0.5 * (1 + mlc.erf(x / 2**0.5))
        k // 3; k % -3; k & 7; k >> 1; k << 2; ~k; k ^ k[0]; (k > 0) ^ (x > 0); k.astype("int8") * 50; (k > 0) < (x > 0)
        wide // 24; wide // 2**35; abs(wide); np.sign(wide); wide.astype("float32"); (x * 9).astype("int32")
        x.view("int32")
    """,
    "movement": """
        x.T; t.transpose(2, 0, 1).reshape(4, -1); t.transpose(1, 2, 0).reshape(12, -1) + 1; x[None, :, None]
        x[::-1, 1::2]
        np.concatenate([x.T, y.T + 1], 0); np.pad(x.T, ((1, 0), (2, 3)), constant_values=7)
        np.broadcast_to(x[0], x.shape)
        x[n]; x[-n:]; x.at[n, 1:3].set(0); x.at[::2, 1::3].set(y[::2, :2]); np.split(x, 3, 1)[2] * x[:, :2] + x[:, 2:4]
        mlc.arange(x.shape[0]) * x.shape[0] // 2; np.lib.stride_tricks.sliding_window_view(x, 3, 1); mlc.zeros(x.shape)
        x
    """,
    "indices": """
        x[i]; x.T[:, i]; x[i, i]; t[i[:, None], :, i % 4]; np.take_along_axis(x, x.argsort(1), 1); x.at[i].add(1)
        x.at[i].set(y[i] * i[:, None].astype("float32")); k.at[i, i].max(i); np.sort(x, 0); np.argsort(k)
        mlc.top_k(x, 2)[0]
        x[x > 0]; np.nonzero(k)[1]; mlc.non_max_suppression(np.abs(k[:, :4]).astype("float32"), x[:, 0], 0.1, 3)
    """,
    "reductions": """
        x.sum(); t.T.sum((0, 2)); x.mean(0); k.max(1); (k > 0).all(0); (k > 7).any(); x.prod(1); x.argmax(1); t.argmin()
        wide.argmin(0); x.cumsum(0); x.var(1); x @ y.T; x.T @ y; t @ np.ones((4, 2), "float32") + 1; t.mT @ t; x @ y[0]
        mlc.scan(lambda c, row: (c + row, c), x[0], y)[1]; mlc.switch(n, [np.sin, np.cos, np.exp], x)
        mlc.vmap(lambda row: mlc.while_loop(lambda v: v.sum() < 50, lambda v: v * 2, abs(row)))(x)
    """,
}
CONVERTED = ("transformer", "u_net", "recurrent", "collatz", "NON_MAX_SUPPRESSION_V4-1")
WEIGHTS = {"w": sample("float32", 6, 4, 3, 2), "b": sample("float32", 6, 1, 1)}
LAYERS = {
    'np.maximum(mlc.conv(x, w, stride=2, padding="same") * b + b, 0)': "CONV_2D",
    "mlc.conv(x, w, padding=(2, 0), dilation=(2, 1))": "PAD CONV_2D",
    "mlc.conv(x, w[:, :2], groups=2) + b": "CONV_2D",
    "mlc.conv(x, w[:1])": "CONV_2D",
    "mlc.conv(x, w[:2, :2], groups=2)": "CONV_2D",
    'np.clip(mlc.conv(x, w[:4, :1], groups=4, padding="same"), 0, 6)': "DEPTHWISE_CONV_2D",
    "mlc.conv(x, w.reshape(8, 1, 3, 6), groups=4)": "DEPTHWISE_CONV_2D",
    "mlc.conv(x[:, :, 0], w[..., 0], stride=2)": "SLICE CONV_2D",
    "mlc.conv(x[:, None], w[:, None], padding=1) + b[..., None]": "TRANSPOSE PAD CONV_3D",
    'mlc.max_pool(mlc.conv(x, w), 3, stride=2, padding="same")': "CONV_2D MAX_POOL_2D",
    "mlc.avg_pool(x, (2, 3), padding=1)": "PAD AVERAGE_POOL_2D",
    "mlc.softmax(np.maximum(x.mean((2, 3)) @ w[..., 0, 0].T + b[:, 0, 0], 0))": "MEAN FULLY_CONNECTED SOFTMAX",
}


def graphs(file):
    with budget.reading(file, "model"):
        return parse(file, "model")


def operators(file):
    return [operator.type for graph in graphs(file) for operator in graph.operators]


def saved(module, path):
    module.save(path)
    return path.read_bytes()


def check(module, calls, path, *, reads_back=True):
    """Gives the .tflite file."""
    file = saved(module, path / "m.tflite")
    executables = [mlc.compile(module), *([mlc.compile(mlc.load(saved(module, path / "m.circle")))] * reads_back)]
    for arrays in calls:
        want, *copies = (
            list(e.run(dict(zip((p.name for p in module.inputs), arrays, strict=True))).values()) for e in executables
        )
        for got in (stream(file, [[np.asarray(x) for x in arrays]])[0], *copies):
            for port, *pair in zip(module.outputs, got, want, strict=True):
                assert_same(*pair, ulps=64, scale=1, signed_zeros=False, what=port.name)
    return file


def module_of(expressions, specs, constants):
    with mlc.Builder() as builder:
        inputs = {name: builder.input(name, spec.shape, spec.dtype) for name, spec in specs.items()}
        values = inputs | {name: builder.constant(array) for name, array in constants.items()}
        return builder.finish(**{text: evaluate(text, np, values) for text in expressions})


@pytest.mark.parametrize("rows", [5, pytest.param("rows", marks=pytest.mark.slow)])
@pytest.mark.parametrize("group", GROUPS)
def test_a_group_of_functions(group, rows, tmp_path):
    specs = {name: mlc.Spec((rows, *x.shape[1:])[: x.ndim], x.dtype) for name, x in ARRAYS.items()}
    longer = [np.concatenate([x, x[:2]]) if x.ndim else x for x in ARRAYS.values()]
    calls = [list(ARRAYS.values()), *([longer] if rows == "rows" else [])]
    check(module_of(lines(GROUPS[group]), specs, {}), calls, tmp_path, reads_back=rows == 5)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [("n", 7, 8, 4), ("n", "h", "w", 4)])
def test_layers_become_their_operators(shape, tmp_path):
    def module(expressions):
        texts = [f"(lambda x: np.moveaxis({text}, 1, -1))(image.transpose(0, 3, 1, 2))" for text in expressions]
        return module_of(texts, {"image": mlc.Spec(shape, "float32")}, WEIGHTS)

    check(module(LAYERS), [[sample("float32", 2, 7, 8, 4)]], tmp_path, reads_back=shape[1] == 7)
    for text, expected in LAYERS.items() if shape[1] == 7 else ():
        found = [name for name in operators(saved(module([text]), tmp_path / "m.tflite")) if name != "RESHAPE"]
        assert found == expected.split(), text


def test_a_transposed_convolution(tmp_path):
    texts = ["mlc.conv_transpose(x, w, stride=2, padding=1)", "mlc.avg_pool(x, 3, padding=1, count_include_pad=False)"]
    check(
        module_of(texts, {"x": mlc.Spec((2, 6, 4, 5), "float32")}, WEIGHTS), [[sample("float32", 2, 6, 4, 5)]], tmp_path
    )


@pytest.mark.parametrize("name", ["mobile_net", *(pytest.param(n, marks=pytest.mark.slow) for n in CONVERTED)])
def test_a_converted_model_is_written_back(name, tmp_path):
    case = CASES[name]
    check(mlc.load(case.file()), case.runs, tmp_path)


def collatz(n, x):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        x[steps % 3] += 1
        steps += 1
    return steps


def test_a_plain_loop_keeps_its_results_its_writes_and_its_errors(tmp_path):
    module = mlc.jit(collatz).trace(6, mlc.Spec(("n",), "float32"))
    file = check(module, [[n, np.zeros(4, "float32")] for n in (1, 27)], tmp_path)
    assert {"WHILE", "IF"} <= set(operators(file))
    assert stream(file, [[np.array(27), np.zeros(4, "float32")]])[0][0] == collatz(27, np.zeros(4))
    for n, length in ((2**62 + 1, 4), (27, 2)):  # an overflow, and an index out of range
        with pytest.raises(RuntimeError, match="index out of bounds"):
            stream(file, [[np.array(n), np.zeros(length, "float32")]])


def test_names_and_dynamic_sizes_are_kept_and_every_result_has_a_type(tmp_path):
    def grow(x):
        grown, _ = mlc.while_loop(lambda s: s[1] < 3, lambda s: (np.concatenate([s[0], x]), s[1] + 1), (x, np.int32(0)))
        return {"tall ü": grown, "same": x}

    path = tmp_path / "m.circle"
    mlc.jit(grow).trace(mlc.Spec((None, 2), "float32")).save(tmp_path / "m.mlir")
    assert opt.main([str(tmp_path / "m.mlir"), "-o", str(path)]) == 0
    loaded = mlc.load(path)
    assert [port[:2] for port in (*loaded.inputs, *loaded.outputs)] == [(n, (None, 2)) for n in ("x", "tall ü", "same")]
    main = graphs(path.read_bytes())[0]
    (loop,) = (operator for operator in main.operators if operator.type == "WHILE")
    described = [(main.tensors[k].type, main.tensors[k].signature) for k in loop.outputs]
    assert path.read_bytes()[4:8] == b"CIR0"
    assert described == [("FLOAT32", (None, 2)), ("INT32", ()), ("FLOAT32", (None, 2))]


@pytest.mark.parametrize(
    ("function", "dtype", "message"),
    [
        (lambda x: np.cbrt(x), "float32", "ten.cbrt: it has no such operator"),
        (lambda x: x * x, "float64", "ten.mul: its MUL does not take float64"),
        (lambda x: x.cumprod(), "float32", "ten.scan: its only running total is a sum"),
        (lambda x: x // x[0], "int64", "ten.floordiv: its FLOOR_DIV does not take int64"),
        (lambda x: -x, "complex64", "ten.neg: it has no tensors of complex64"),
    ],
)
def test_what_the_format_lacks_is_refused_at_its_line(function, dtype, message, tmp_path):
    module = mlc.jit(function).trace(np.ones(3, dtype))
    with pytest.raises(mlc.UnsupportedError, match=rf"a .tflite file cannot hold {message}\n  at .*py:\d+: \(lambda"):
        module.save(tmp_path / "m.tflite")
    assert list(tmp_path.iterdir()) == []
