"""Several calls of a model with state, against as many calls of one LiteRT interpreter."""

import itertools

import numpy as np
import pytest

import mlc
from mlc import reference
from mlc.dialects import signature
from tests.importers.tflite import litert, streaming
from tests.importers.tflite.building import pack

pytest.importorskip("ai_edge_litert", reason='needs the extra "oracles"')

CALLS = 5
FLOAT_FORMS = ("float", "symmetric", "asymmetric")
FEATURES = ("time_major", "coupled", "peephole", "norm", "projection")


def evaluated(module):
    """The module as a function that keeps its state, through the reference interpreter."""
    block = signature.entry_function(module.ir).body.block
    ports = [port for port in module.inputs if port.name in module.state.values()]
    held = [np.zeros([size or 0 for size in port.shape], port.dtype) for port in ports]

    def call(*arrays):
        results = reference.evaluate(block, [*arrays, *held])
        following = dict(zip(module.state.values(), results[-len(held) :], strict=True))
        held[:] = [following[port.name] for port in ports]
        return results[: -len(held)]

    return call


def compiled(module):
    executable = mlc.compile(module)
    return lambda *arrays: list(executable.run({f"t{k}": array for k, array in enumerate(arrays)}).values())


def check(graphs, random, run=evaluated):
    calls = [[streaming.like(random, x.array) for x in graphs[0].inputs] for _ in range(CALLS)]
    file = pack(*graphs)
    call = run(mlc.load(file))
    expected = litert.stream(file, calls, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    for arrays, results in zip(calls, expected, strict=True):
        for ours, theirs in zip(call(*arrays), results, strict=True):
            if theirs.dtype.kind == "f":
                np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, strict=True)
            else:
                np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("form", FLOAT_FORMS)
@pytest.mark.parametrize("operator", ["RNN", "UNIDIRECTIONAL_SEQUENCE_RNN"])
def test_rnn(operator, form):
    random = np.random.RandomState(1)
    check(streaming.rnn(random, form, operator=operator, time_major=form == "symmetric"), random)


@pytest.mark.parametrize("form", [*FLOAT_FORMS, "integer"])
@pytest.mark.parametrize(("rank", "memory"), [(1, 1), (2, 3)])
def test_svdf(form, rank, memory):
    random = np.random.RandomState(2)
    check(streaming.svdf(random, form, rank=rank, memory=memory), random)


@pytest.mark.parametrize("form", [*FLOAT_FORMS, "integer"])
@pytest.mark.parametrize("operator", ["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
@pytest.mark.parametrize("features", [(), FEATURES])
def test_lstm(operator, form, features):
    random = np.random.RandomState(3)
    options = dict.fromkeys(features, True) | {"clip": 0.7 if features else 0.0}
    check(streaming.lstm(random, form, operator=operator, **options), random)


@pytest.mark.slow
@pytest.mark.parametrize("chosen", list(itertools.product([False, True], repeat=len(FEATURES))))
def test_every_kind_of_integer_lstm(chosen):
    random = np.random.RandomState(int(np.packbits(chosen)[0]))
    sizes = {"batch": random.randint(1, 6), "units": random.randint(5, 70), "width": random.randint(1, 50), "steps": 8}
    options = dict(zip(FEATURES, chosen, strict=True)) | {"clip": random.choice([0, 0.9])}
    check(streaming.lstm(random, "integer", cell_bits=random.randint(0, 7), **sizes, **options), random)


@pytest.mark.parametrize("cell_bits", range(7))
def test_the_scales_of_an_integer_cell(cell_bits):
    random = np.random.RandomState(cell_bits)
    check(streaming.lstm(random, "integer", cell_bits=cell_bits, batch=4, units=64, width=20, steps=10), random)


@pytest.mark.any_target
@pytest.mark.parametrize("features", [(), pytest.param(FEATURES, marks=pytest.mark.slow)])
def test_a_compiled_integer_lstm(features):
    random = np.random.RandomState(4)
    check(streaming.lstm(random, "integer", units=32, **dict.fromkeys(features, True)), random, compiled)


@pytest.mark.any_target
@pytest.mark.parametrize("name", ["running_total", "history", "conditional_total", "looping_total"])
def test_resource_variables(name):
    check(getattr(streaming, name)(), np.random.RandomState(5), compiled)


@pytest.mark.slow
def test_a_stateful_network_from_the_converter():
    tf = pytest.importorskip("tensorflow", reason='needs the extra "oracles"')
    random = np.random.RandomState(6)

    class Smoother(tf.Module):
        def __init__(self):
            self.frames = tf.Variable(streaming.like(random, np.zeros((3, 4), "float32")))
            self.count = tf.Variable(0)

        @tf.function(input_signature=[tf.TensorSpec((1, 4))], autograph=False)
        def step(self, frame):
            self.frames.assign(tf.concat([self.frames[1:], frame], 0))
            tf.cond(frame[0, 0] > 0, lambda: self.count.assign_add(1), self.count.read_value)
            return tf.reduce_mean(self.frames, 0) + tf.cast(self.count, tf.float32)

    model = Smoother()
    file = tf.lite.TFLiteConverter.from_concrete_functions([model.step.get_concrete_function()], model).convert()
    calls = [[streaming.like(random, np.zeros((1, 4), "float32"))] for _ in range(2 * CALLS)]
    executable = mlc.compile(mlc.load(file))
    expected = [results[0] for results in litert.stream(file, calls)]
    np.testing.assert_allclose([executable(*arrays) for arrays in calls], expected, rtol=1e-5, atol=1e-5)
