"""Small valid files of every format, taken from the other tests."""

import copy
import functools
import re
import warnings
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from google.protobuf import text_format
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from tensorboard.compat.proto.graph_pb2 import GraphDef

import mlc
from mlc.dialects import text
from mlc.lowering.cpu import pipelines
from mlc.lowering.gpu import pipelines as gpu_pipelines
from tests.dialects.samples import LIT_TESTS, without_comments
from tests.file_samples import LOOKUP
from tests.importers.onnx import graphs, test_control_flow, test_ml, test_networks, test_shapes
from tests.importers.onnx.test_node_suite import REFUSALS, arrays, is_plain
from tests.importers.tensorflow.cases import recorded, recorded_names
from tests.importers.tflite.cases import CASES

MAX_BYTES = 6000  # which keeps a file quick to read
MAX_LOWERED_BYTES = 12_000

_STAGED = ("bool_reduce", "fibonacci", "lookup", "map", "matrix", "switch", "where")
_ONNX_FUNCTIONS = """g (float[n, 2] x, bool c) => (float[?, 2] y) <float[2] w = {1, 2}> {
    h = local.Scaled <k = 3.0> (x, w)
    y = If (c) <then_branch = t () => (float[?, 2] a) { a = local.Twice (h) },
                else_branch = e () => (float[?, 2] b) { b = Shrink (h) }>
}
<domain: "local", opset_import: ["": 21]> Twice (a) => (b) { b = Add (a, a) }
<domain: "local", opset_import: ["": 21, "local": 1]> Scaled <k: float = 2.0> (a, w) => (b) {
    s = Constant <value_float: float = @k> ()
    t = local.Twice (w)
    u = Mul (s, t)
    b = Mul (a, u)
}"""
_ONNX_CONSTANTS = """g (float[6] x) => (float[?] y)
<int64[2] s = {2, 3}, int64[2] r = {1, 2}, int64[4] p = {0, 1, 0, 1}, int64[1] f = {-1}, int64 a = {0}, int64 b = {6},
 int64 c = {2}, float[2] v = {0, 1}> {
    full = ConstantOfShape (s)
    tiled = Tile (full, r)
    padded = Pad (tiled, p)
    steps = Range (a, b, c)
    hot = OneHot (steps, b, v)
    wide = Expand (v, r)
    one = Reshape (padded, f)
    two = Reshape (hot, f)
    three = Reshape (wide, f)
    y = Concat <axis = 0> (one, two, three, x)
}"""


class Seed(NamedTuple):
    data: bytes
    outputs: list | None = None


def _programs():
    """Each function of the lit tests that is a module by itself."""
    paths = sorted(path for folder in ("dialects", "passes", "run") for path in LIT_TESTS.glob(f"{folder}/*.mlir"))
    for source in (without_comments(path.read_text(encoding="utf-8")) for path in paths):
        for function in re.findall(r"^func\.func @.*?^}\n", source, re.MULTILINE | re.DOTALL):
            if len(function) < MAX_BYTES / 2 and function.count("@") == 1:
                yield function


@functools.cache
def _tensor_text():
    return [LOOKUP, *(program for program in _programs() if "tensor<" in program)]


def mlir():
    generic = [text.to_text(text.parse(source), print_generic_format=True) for source in _tensor_text()[1::8]]
    return [Seed(source.encode()) for source in (*_tensor_text(), *generic)]


def lowered():
    """The text after each pass that changes it, on the way to the CPU and to the GPU."""
    stages = dict.fromkeys(program for program in _programs() if "tensor<" not in program)
    for name in _STAGED:
        for passes in (pipelines.TO_LLVM, gpu_pipelines.TO_NVVM):
            ir = mlc.load(LIT_TESTS / "run" / f"{name}.mlir").ir
            for step in passes:
                pipelines.run(ir, [step()])
                if len(source := text.to_text(ir, resources=True)) > MAX_LOWERED_BYTES:
                    break
                stages[source] = None
    return [Seed(source.encode()) for source in stages]


def archives():
    sources = [LOOKUP] * 8 + _tensor_text()[1::8]  # it is the one that has weights
    return [Seed(mlc.parse(source).__reduce__()[1][0]) for source in sources]


def onnx():
    models = [case.model for case in (*test_networks.CASES, *test_ml.CASES)]
    models += [graphs.model(source) for source, _ in test_control_flow.PROGRAMS.values()]
    models += [graphs.model(source, opset) for source, opset, _ in test_shapes.PROGRAMS.values()]
    models += [graphs.model(source) for source in (_ONNX_FUNCTIONS, _ONNX_CONSTANTS)] * 4
    return _small(Seed(model.SerializeToString(deterministic=True)) for model in models)


def onnx_nodes():
    """ONNX's own node suite, which takes long to build. Each case comes again with its later inputs as constants."""
    with warnings.catch_warnings(action="ignore"):  # from NumPy, as the suite computes its answers
        cases = [case for case in load_model_tests(kind="node") if is_plain(case) and case.name not in REFUSALS]
    by_operator = defaultdict(list)
    for case in (case for case in cases if len(case.model.graph.node) == 1):
        for first in (len(case.model.graph.input), 1, 0):
            model = copy.deepcopy(case.model)
            for port, value in list(zip(model.graph.input, arrays(case.data_sets[0][0]), strict=False))[first:]:
                model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), port.name))
            by_operator[model.graph.node[0].op_type] += _small([Seed(model.SerializeToString(deterministic=True))])
    return [group[k * len(group) // 24] for group in by_operator.values() if group for k in range(24)]


@functools.cache
def pb():
    """The graphs with control flow, and from the others the nodes behind each result."""
    seeds = [Seed(case.graph, list(case.outputs)) for case in map(recorded, recorded_names("control"))] * 3
    for case in map(recorded, recorded_names("operators")):
        graph = GraphDef.FromString(case.graph)
        nodes = {node.name: node for node in graph.node}
        for output in case.outputs:
            kept, pending = {}, [output]
            while pending:
                if (name := pending.pop().lstrip("^").partition(":")[0]) not in kept:
                    kept[name] = nodes[name]
                    pending += nodes[name].input
            seeds.append(Seed(GraphDef(node=kept.values()).SerializeToString(deterministic=True), [output]))
    return _small(seeds)


def pbtxt():
    def as_text(seed):
        return seed._replace(data=text_format.MessageToBytes(GraphDef.FromString(seed.data)))

    return [as_text(seed) for seed in pb()[::4] if len(seed.data) < MAX_BYTES / 2]


@functools.cache
def tflite():
    return _small(Seed(case.file()) for case in CASES.values())


def circle():
    return [Seed(seed.data[:4] + b"CIR0" + seed.data[8:]) for seed in tflite()]


def _small(seeds):
    return [seed for seed in seeds if len(seed.data) <= MAX_BYTES]
