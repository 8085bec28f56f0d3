"""Graphs that the installed TensorFlow builds and runs, against mlc. The inputs are not the recorded ones."""

import numpy as np
import pytest

import mlc
from tests.importers.tensorflow.cases import recorded_names

pytestmark = pytest.mark.slow
SLOW_TO_COMPILE = ("convolutions", "detection", "images", "indexing", "ordering", "reductions")


@pytest.fixture(scope="module")
def record():
    pytest.importorskip("tensorflow", reason='needs the extra "oracles"')
    from tests.importers.tensorflow import record

    return record


def test_the_archive_has_every_case(record):
    assert recorded_names("") == list(record.BUILDERS)


@pytest.mark.parametrize("name", [name for name in recorded_names("") if not name.endswith("lowered")])
def test_against_tensorflow(record, name):
    case = record.build(name, seed=1)
    if name.removeprefix("operators/") in SLOW_TO_COMPILE:
        case.check_evaluated()
    else:
        case.check_compiled()


@pytest.mark.parametrize("weights", [[], [0.5, 2, 4]], ids=["empty", "given"])
def test_complex_norms_truncation_to_bfloat16_and_weights_of_any_length(weights):
    tf = pytest.importorskip("tensorflow", reason='needs the extra "oracles"')

    def results(z, x, w):
        counts = tf.raw_ops.DenseBincount(input=[1, 0, 1], size=2, weights=w)
        truncated = tf.raw_ops.Cast(x=x, DstT=tf.bfloat16, Truncate=True)
        return tf.math.reduce_euclidean_norm(z), tf.cast(truncated, tf.float32), counts

    inputs = {"z": np.complex64([3 + 4j, 12j]), "x": np.float32([1.0077, -3.999]), "w": np.float32(weights)}
    traced = tf.function(results).get_concrete_function(*(tf.TensorSpec([None], x.dtype) for x in inputs.values()))
    module = mlc.load(traced.graph.as_graph_def().SerializeToString(), outputs=[y.name for y in traced.outputs])
    for found, expected in zip(mlc.compile(module)(**inputs), traced(*inputs.values()), strict=True):
        np.testing.assert_array_equal(found, expected.numpy(), strict=True)
