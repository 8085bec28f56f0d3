"""Past each limit of docs/limits.md, the refusal is quick and takes little memory. Up to it, things work."""

import io
import itertools
import os
import re
import struct
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import mlc
from mlc.base import disk, limits
from mlc.base.limits import MAX_NESTING, MAX_OPS, MAX_RANK, MAX_REGION_DEPTH
from mlc.frontend.tracing import trace
from tests.file_samples import identity
from tests.helpers import assert_same, op_names
from tests.importers.onnx.graphs import evaluator, model
from tests.importers.tensorflow import text as tf
from tests.importers.tflite import building as lite
from tests.limits import programs
from tests.limits.capped import MIB, capped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")


def assert_refused(job, message, **caps):
    outcome = capped(job, **caps)
    assert outcome.kind == "refused" and re.search(message, outcome.detail), outcome.detail


def assert_not_loaded(source, message, **caps):
    assert_refused(lambda: repr(mlc.load(source)), message, **caps)


def ops_after_loading(source):
    outcome = capped(lambda: " ".join(op_names(mlc.load(source))), seconds=10)
    assert not outcome.detail
    return outcome.kind.split()


def with_body(body):
    return f"func.func @main() {{\n{body}\nfunc.return\n}}"


def test_the_page_states_the_limits_in_force():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
    sizes = (limits.MAX_FILE_BYTES, limits.MAX_STREAM_BYTES, limits.MAX_PROTO_BYTES, limits.UNPACKED_BYTES)
    counts = (MAX_RANK, MAX_OPS, MAX_NESTING, MAX_REGION_DEPTH, limits.MAX_LISTED, limits.UNPACKED_RATIO)
    stated = re.findall(r"^\|[^|]*\|([^|]*)\|", page, re.MULTILINE)
    for number in (*map(limits.in_units, sizes), *(f"{count:,}" for count in counts)):
        assert any(f" {number} " in cell for cell in stated), number


# File size


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("big.mlc", limits.MAX_FILE_BYTES + 1, "big.mlc is too large: the limit is 16 GiB"),
        ("big.onnx", limits.MAX_PROTO_BYTES + 1, "big.onnx is too large: the limit is 2 GiB"),
        ("big.pb", limits.MAX_PROTO_BYTES + 1, "big.pb is too large: the limit is 2 GiB"),
    ],
)
def test_a_large_file_is_not_read(tmp_path, name, size, message):
    (tmp_path / name).touch()
    os.truncate(tmp_path / name, size)  # which takes no space
    assert_not_loaded(tmp_path / name, message)


def test_a_file_that_does_not_fit_in_memory(tmp_path):
    (path := tmp_path / "big.mlir").touch()
    os.truncate(path, 1024 * MIB)
    outcome = capped(lambda: mlc.load(path))
    assert outcome.kind == "memory" and re.search("AllocationError: there is not enough memory to read", outcome.detail)


def test_a_pipe_without_an_end(tmp_path, monkeypatch):
    def write():
        with pytest.raises(BrokenPipeError), open(tmp_path / "pipe", "wb", buffering=0) as pipe:
            while True:
                pipe.write(bytes(MIB))

    monkeypatch.setattr(disk, "MAX_STREAM_BYTES", 4 * MIB)
    os.mkfifo(tmp_path / "pipe")
    (writer := threading.Thread(target=write)).start()
    with pytest.raises(mlc.FileError, match="pipe is too large: the limit is 4 MiB"):
        mlc.load(tmp_path / "pipe")
    writer.join()


def test_what_could_not_be_loaded_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(disk.require_size, "__defaults__", (50,))
    with pytest.raises(mlc.FileError, match="too large"):
        mlc.parse(identity("tensor<f32>")).save(tmp_path / "m.mlc")
    assert not list(tmp_path.iterdir())


def test_blank_lines_take_no_table():
    source = "\n" * (4 * MIB) + "?"
    assert_refused(lambda: mlc.parse(source), f":{4 * MIB + 1}:1", mebibytes=100)


# Unpacked size


def repacked(text, method=zipfile.ZIP_DEFLATED, stated=None):
    """An archive with this IR, whose size it may state falsely."""
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("manifest.json", '{"format": "mlc", "version": 1}')
        archive.writestr("module.mlir", text, method, 1)
        archive.getinfo("module.mlir").file_size = stated or len(text)
    return stream.getvalue()


def test_an_archive_that_unpacks_to_too_much():
    assert mlc.load(repacked(identity("tensor<f32>"))).inputs
    assert_not_loaded(repacked(" ", stated=600 * MIB), "unpacks to 600 MiB, and the limit for its size is 512 MiB")
    assert_not_loaded(repacked(b" " * (48 * MIB), stated=100), "is damaged", mebibytes=24)
    for method in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        assert_not_loaded(repacked(identity("tensor<f32>"), method), "another method than deflate")


def sparse_onnx(*shape):
    proto = model("g () => (float[?] y) { y = Neg (w) }")
    values, indices = numpy_helper.from_array(np.float32([1]), "w"), numpy_helper.from_array(np.int64([0]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, shape))
    return proto


def tflite_sum(*constants):
    x, y = lite.fed(np.float32(0)), lite.result()
    return lite.pack(lite.Graph([lite.Operator("ADD_N", [x, *constants], [y])], [x], [y]))


def sparse_tflite(*shape):
    levels = [lite.make("DimensionMetadata", denseSize=size) for size in shape]
    sparsity = lite.make("SparsityParameters", traversalOrder=list(range(len(shape))), dimMetadata=levels)
    return tflite_sum(lite.constant([1.0], shape=list(shape), sparsity=sparsity))


def padded_graph_def(*shape):
    return (tf.constant("w", "FLOAT", "float_val: [1, 2]", *shape) + tf.node("y", "Neg", "w")).encode()


@pytest.mark.parametrize("build", [sparse_onnx, sparse_tflite, padded_graph_def])
def test_a_constant_that_unpacks_to_too_much(build):
    assert_not_loaded(build(2**15, 2**15), "takes 4 GiB, and the constants of .* may unpack to 512 MiB in all")


def test_a_sparse_tree_is_no_larger_than_its_data():
    assert_not_loaded(sparse_tflite(2**13, 2**13), "the sparse tensor 't2' does not fit its shape")


def test_one_buffer_behind_many_tensors(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 0)
    sharers = [lite.constant([1.0], shape=[4096], buffer=1) for _ in range(100)]
    assert mlc.load(tflite_sum(lite.constant(np.ones(4096, "float32")), *sharers[:10])).outputs
    assert_not_loaded(tflite_sum(lite.constant(np.ones(4096, "float32")), *sharers), "may unpack to")


def test_one_external_file_behind_many_tensors(tmp_path, monkeypatch):
    def written(count):
        proto = model(f"g (float x) => (float[?] y) {{ y = Sum (x, {', '.join(f'w{k}' for k in range(count))}) }}")
        for k in range(count):
            weights = proto.graph.initializer.add(name=f"w{k}", dims=[2**15], data_type=1, data_location=1)
            weights.external_data.add(key="location", value="weights")
        (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
        return tmp_path / "m.onnx"

    monkeypatch.setattr(limits, "UNPACKED_BYTES", 0)
    (tmp_path / "weights").write_bytes(bytes(2**17))
    assert mlc.load(written(30)).outputs
    assert_not_loaded(written(40), "tensor 'w32' is too large")


def test_a_flatbuffer_that_points_at_one_table_over_and_over():
    data = bytearray(tflite_sum(lite.constant(1.0, name="n" * 50_000), *(lite.constant(1.0) for _ in range(200))))
    graph = lite.circle.Model.Model.GetRootAs(data).Subgraphs(0)
    start, named = graph._tab.Vector(graph._tab.Offset(4)), graph.Tensors(2)._tab.Pos
    for at in range(start + 12, start + 4 * graph.TensorsLength(), 4):
        struct.pack_into("<I", data, at, named - at)
    assert_not_loaded(bytes(data), "refers to its own bytes more than 8 times over")


def test_one_resource_behind_many_ops():
    uses = "".join(f"%c{k} = ten.constant dense_resource<w> : tensor<{'1x' * (k % 9)}{MIB}xi8>\n" for k in range(400))
    section = f'\n{{-# dialect_resources: {{ builtin: {{ w: "0x40000000{"0001" * (MIB // 2)}" }} }} #-}}'
    assert ops_after_loading((with_body(uses) + section).encode()).count("ten.constant") == 400


def test_a_splat_is_never_written_out():
    huge = "tensor<1000000x1000000xf32>"
    text = f"func.func @main() -> {huge} {{\n%c = ten.constant dense<1.0> : {huge}\nfunc.return %c : {huge}\n}}"
    filled = model("g () => (float[?, ?] y) <int64[2] s = {1000000, 1000000}> { a = ConstantOfShape (s) y = Neg (a) }")
    repeated = tf.constant("w", "FLOAT", "float_val: 1", 10**6, 10**6) + tf.node("y", "Neg", "w")
    for source in (text.encode(), filled, repeated.encode()):
        outcome = capped(lambda source=source: str(mlc.compile(mlc.load(source)).outputs[0].shape))
        assert outcome == ("(1000000, 1000000)", "")


def test_folding_that_doubles_is_left_to_run_time(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", MIB)
    steps = " ".join(f"n{k} = Neg (a{k}) a{k + 1} = Concat <axis = 0> (a{k}, n{k})" for k in range(40))
    names = ops_after_loading(model(f"g () => (float[?] a40) <float[2] a0 = {{1, 2}}> {{ {steps} }}"))
    assert 20 < names.count("ten.concat") < 30


def test_folding_with_a_huge_temporary_is_left_to_run_time():
    pooled = "y = MaxPool <kernel_shape = [2000000001], pads = [1000000000, 1000000000]> (w)"
    assert "ten.reduce" in ops_after_loading(
        model(f"g () => (float[1, 1, ?] y) <float[1, 1, 2] w = {{1, 2}}> {{ {pooled} }}")
    )


def test_the_compiler_stops_folding_a_long_chain_on_a_large_constant(monkeypatch):
    def chain():
        x = mlc.asarray(np.arange(2**16))
        for _ in range(400):
            x = ~x
        return x

    monkeypatch.setattr(limits, "UNPACKED_BYTES", MIB)
    module = mlc.jit(chain).trace()
    assert capped(lambda: str(mlc.compile(module)()[-1]), mebibytes=150) == ("65535", "")


# Op count


def onnx_calls(depth, fan):
    def function(k):
        body = " ".join(f"v{j + 1} = local.F{k + 1} (v{j})" for j in range(fan)) if k < depth else f"v{fan} = Neg (v0)"
        return f'<domain: "local", opset_import: ["": 21, "local": 1]> F{k} (v0) => (v{fan}) {{ {body} }}'

    return model("g (float[n] x) => (float[n] y) { y = local.F1 (x) }" + "".join(map(function, range(1, depth + 1))))


def graph_def_calls(depth, fan):
    def function(k):
        calls = [tf.node(f"c{j}", f"f{k + 1}", f"c{j - 1}:r:0" if j else "a") for j in range(fan)]
        if k == depth:
            return tf.function(f"f{k}", tf.node("n", "Neg", "a"), result="n:y:0")
        return tf.function(f"f{k}", *calls, result=f"c{fan - 1}:r:0")

    return (tf.X + tf.node("y", "f1", "x") + tf.library(*map(function, range(1, depth + 1)))).encode()


def tflite_calls(depth, fan):
    def graph(k):
        values = [lite.fed(np.float32([0, 0])), *(lite.result() for _ in range(fan if 0 < k < depth else 1))]
        call = ("STABLEHLO_COMPOSITE", ("StableHLOComposite", {"decompositionSubgraphIndex": k + 1}))
        name, options = call if k < depth else ("NEG", None)
        operators = [lite.Operator(name, [a], [b], options) for a, b in itertools.pairwise(values)]
        return lite.Graph(operators, values[:1], values[-1:])

    return lite.pack(*map(graph, range(depth + 1)))


each_format = pytest.mark.parametrize("calls", [onnx_calls, graph_def_calls, tflite_calls])


@each_format
def test_calls_that_double_are_not_inlined(calls):
    assert op_names(mlc.load(calls(4, 2))).count("ten.neg") == 8
    assert_not_loaded(calls(40, 2), "more than 1,000,000 nodes once its functions are inlined")


@pytest.mark.slow
@pytest.mark.parametrize("line", ["%a = ten.size 1\n", '%a = "ten.size"() '], ids=["custom", "generic"])
def test_too_many_ops_in_text(line):
    assert_refused(lambda: mlc.parse(with_body(line * (MAX_OPS + 3))), "more than 1,000,000 ops", seconds=20)


def test_only_ops_are_counted(monkeypatch):
    monkeypatch.setattr("mlc.dialects.text.MAX_OPS", 5)
    line = '%a{} = ten.size 1 loc("ten.add \\" ten.add":1:1) // ten.add\n'
    assert mlc.parse(with_body("".join(map(line.format, range(6)))))
    with pytest.raises(mlc.IRError, match="more than 5 ops"):
        mlc.parse(with_body("".join(map(line.format, range(7)))))


def test_too_many_ops_in_a_trace(monkeypatch):
    monkeypatch.setattr(trace, "MAX_OPS", 100)
    chain, _ = programs.CHAINS["elementwise"]
    assert mlc.jit(lambda x: chain(mlc, x, 98)).trace(programs.X)
    with pytest.raises(mlc.UnsupportedError, match=r"(?s)more than 100 ops.*programs.py.*is unrolled"):
        mlc.jit(lambda x: chain(mlc, x, 10**12)).trace(programs.X)


def test_iterating_over_too_many_rows():
    assert_refused(lambda: sum(mlc.Builder().input("x", 10**9, "int8")), "iterating over 1,000,000,000 rows")


def test_a_list_of_sizes_that_is_too_long():
    reshaped = model("g (float[n] x, int64[1000000] s) => (float[?] y) { y = Slice (x, s, s) }")
    assert_not_loaded(reshaped, "(?s)at most 4,096 elements, not 1,000,000.*Slice")


# Rank


def test_the_highest_rank_compiles():
    x = np.arange(24.0).reshape(2, *[1] * (MAX_RANK - 3), 3, 4)
    module = mlc.jit(lambda x: (x.T * 2 + 1).sum(0, keepdims=True)).trace(x)
    programs.exercise(module, [x], (x.T * 2 + 1).sum(0, keepdims=True))


def test_a_higher_rank_is_refused():
    ones = [1] * (MAX_RANK + 1)
    jobs = [
        lambda: mlc.Spec(ones, "int8"),
        lambda: mlc.jit(lambda x: x.reshape(ones))(np.ones(1)),
        lambda: mlc.parse(identity(f"tensor<{'1x' * len(ones)}f32>")),
        lambda: mlc.parse(with_body(f"%c = ten.constant dense<1> : tensor<{'1x' * len(ones)}i8>")),
        *(lambda b=build: mlc.load(b(*ones)) for build in (sparse_onnx, sparse_tflite, padded_graph_def)),
    ]
    for job in jobs:
        with pytest.raises(mlc.Error, match=r"64 axes, not 65|65 axes, and the limit is 64"):
            job()


# Nesting


def nested_regions(depth):
    return with_body("".join(f"ctl.for %i{k} = 0 to 1 {{\n" for k in range(depth)) + "}" * depth)


@pytest.mark.parametrize("kind", programs.NESTS)
def test_a_trace_that_is_too_deep(kind):
    limit = sys.getrecursionlimit()
    with pytest.raises(mlc.UnsupportedError, match=r"(?s)nested too deeply: the limit is 256.*programs.py"):
        programs.nested([kind], MAX_NESTING + 1)
    assert sys.getrecursionlimit() == limit


@pytest.mark.slow
def test_the_deepest_trace_compiles():
    programs.exercise(
        programs.nested(["fori_loop"] * 15 + list(programs.NESTS), MAX_NESTING), [programs.X, 1], programs.X + 1
    )


def test_the_deepest_text_is_read_and_printed():
    module = mlc.parse(nested_regions(MAX_REGION_DEPTH))
    assert str(module).count("ctl.for") == MAX_REGION_DEPTH and mlc.structural_equal(module, module)


@pytest.mark.slow
def test_the_deepest_text_compiles():
    assert mlc.compile(mlc.parse(nested_regions(MAX_REGION_DEPTH)))() == ()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "message"),
    [
        (nested_regions(MAX_REGION_DEPTH + 1), "the limit is 512 regions"),
        (nested_regions(50_000), "the limit is 512 regions"),
        (f"module attributes {{a = {'[' * 50_000}", "the limit is 256 attributes or types"),
        (f"func.func private @f({'tuple<' * 50_000}", "the limit is 256 attributes or types"),
        (with_body(f"%a = ten.size 1 loc({'callsite(' * 50_000}"), "the limit is 256 attributes or types"),
        (with_body(f"%a = ten.size {'-' * 50_000}1"), "nested too deeply"),
    ],
    ids=range(6),
)
def test_text_that_is_too_deep(source, message):
    assert_refused(lambda: mlc.parse(source), message)


@each_format
def test_calls_at_the_limit_and_past_it(calls):
    module = mlc.load(calls(MAX_NESTING, 1))
    assert_same(evaluator(module)({"x": np.float32([1, 2])})[0], np.float32([-1, -2]))
    assert_not_loaded(calls(MAX_NESTING + 1, 1), "nested too deeply: the limit is 256")


def test_subgraphs_that_are_too_deep():
    proto = model("g (bool c) => (bool y) { }")
    graph = proto.graph
    for _ in range(MAX_NESTING + 1):
        node = graph.node.add(op_type="If", input=["c"], output=["y"])
        node.attribute.add(name="else_branch", type=onnx.AttributeProto.GRAPH).g.output.add(name="c")
        graph = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.output.add(name="y")
    graph.output[0].name = "c"
    assert_not_loaded(proto, "nested too deeply: the limit is 256")


def test_threads_share_the_recursion_limit():
    limit, first, second = sys.getrecursionlimit(), limits.deeper_stack(100), limits.deeper_stack(30)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)  # not in the order of one stack
    assert sys.getrecursionlimit() == limit + 30
    second.__exit__(None, None, None)
    assert sys.getrecursionlimit() == limit
