"""Random operators: their distributions against the textbook's, and the stream that is an executable's state."""

import copy
import math

import numpy as np
import pytest

import mlc
from tests.importers.onnx.graphs import model

COUNT = 100_000
KOLMOGOROV = 1.95 / math.sqrt(COUNT)  # the distance that a true sample exceeds once in a thousand times


def drawing(nodes, inputs="", outputs="float[n] y", seed=1):
    return mlc.compile(mlc.load(model(f"g ({inputs}) => ({outputs}) {{ {nodes} }}")), seed=seed)


def assert_distributed(sample, cdf):
    expected = np.array(list(map(cdf, np.sort(sample.astype(float)))))
    assert abs(expected - np.arange(COUNT) / COUNT).max() < KOLMOGOROV
    assert abs(np.corrcoef(sample[1:], sample[:-1])[0, 1]) < 4 / math.sqrt(COUNT)


def test_uniform_and_normal():
    nodes = f"u = RandomUniform <shape=[{COUNT}], low=2.0, high=5.0> () y = RandomNormalLike <mean=1.0, scale=3.0> (u)"
    uniform, normal = drawing(nodes, outputs="float[n] u, float[n] y")()
    assert_distributed(uniform, lambda x: (x - 2) / 3)
    assert_distributed(normal, lambda x: (1 + math.erf((x - 1) / 3 / math.sqrt(2))) / 2)
    assert abs(np.corrcoef(uniform, normal)[0, 1]) < 4 / math.sqrt(COUNT)


def test_choices_have_their_chances():
    nodes = f"b = Bernoulli (p) k = Multinomial <sample_size={COUNT}> (logits)"
    exe = drawing(nodes, "float[n, 3] p, float[1, 4] logits", "float[n, 3] b, int32[1, m] k")
    flips, classes = exe(np.tile(np.float32([0, 0.3, 1]), (COUNT, 1)), [[0, -np.inf, math.log(3), math.log(4)]])
    assert flips.mean(0).tolist() == [0, pytest.approx(0.3, abs=0.006), 1]
    assert (np.bincount(classes[0]) / COUNT).tolist() == pytest.approx([1 / 8, 0, 3 / 8, 4 / 8], abs=0.006)


def test_dropout_in_training_scales_what_it_keeps():
    exe = drawing("y, kept = Dropout (x, ratio, on)", "float[n] x, float ratio, bool on", "float[n] y, bool[n] kept")
    x = np.arange(COUNT, dtype="float32")
    y, kept = exe(x, 0.75, True)
    assert kept.mean() == pytest.approx(0.25, abs=0.006) and (y == x * kept * 4).all()
    assert (exe(x, 0.75, False)[0] == x).all()


def test_the_stream_is_state():
    exe = drawing("y = RandomUniform <shape=[8]> ()")
    first, twin, second = exe(), copy.copy(exe), exe()
    assert (first != second).all() and (twin() == second).all()
    exe.reset()
    assert (exe() == first).all()
    assert (drawing("y = RandomUniform <shape=[8]> ()")() == first).all()
    assert (drawing("y = RandomUniform <shape=[8]> ()", seed=None)() != first).all()


def test_each_iteration_draws_anew():
    body = "b (int64 i, bool go) => (bool on, float[2] r) { on = Identity (go) r = RandomUniform <shape=[2]> () }"
    rows = drawing(f'y = Loop (n, "") <body = {body}>', "int64 n", "float[n, 2] y")(50)
    assert len(np.unique(rows)) == 100


@pytest.mark.parametrize("seed", [-1, 2**64, 1.5, True])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(mlc.Error, match="seed must be"):
        drawing("y = RandomUniform <shape=[8]> ()", seed=seed)
