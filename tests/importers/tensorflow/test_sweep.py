"""Random nodes against the installed TensorFlow. Where it raises an error, mlc must too."""

import inspect
import os

import numpy as np
import pytest

import mlc
from mlc.dialects import signature
from mlc.importers.tensorflow import OPERATORS, attributes
from mlc.reference import evaluate
from tests.importers.sampling import Sampler, assert_agree
from tests.importers.tensorflow.random_nodes import NODES

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # or which kernels TensorFlow has would depend on the CPU

QUICK_SEEDS, SLOW_SEEDS = range(3), range(3, 30)


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow", reason='needs the extra "oracles"')


def applied(tf, op, operands, settings):
    function = getattr(tf.raw_ops, op)
    typed = [tf.convert_to_tensor(x, tf.int32 if isinstance(x, list) else None) for x in operands]
    results = function(**dict(zip(inspect.signature(function).parameters, typed, strict=False)), **settings)
    return tf.nest.flatten(results)[:3]  # the rest of a batch normalisation's are for its gradient


def graph_of(tf, op, operands, settings):
    """The graph, with the names of its inputs and outputs. It is None if TensorFlow cannot even build it."""
    with tf.Graph().as_default() as graph:
        fed = {
            k: tf.compat.v1.placeholder(x.dtype, x.shape) for k, x in enumerate(operands) if isinstance(x, np.ndarray)
        }
        try:
            results = applied(tf, op, [fed.get(k, x) for k, x in enumerate(operands)], settings)
        except (TypeError, ValueError):
            return None
    return graph.as_graph_def().SerializeToString(), [x.name for x in fed.values()], [y.name for y in results]


def evaluated(module, arrays):
    return evaluate(signature.entry_function(module.ir).body.block, arrays)


def compiled(module, arrays):
    return list(mlc.compile(module).run(dict(zip([port.name for port in module.inputs], arrays, strict=True))).values())


def compare(tf, op, seed, run=evaluated):
    """Whether there was anything to compare: TensorFlow has no kernel for some dtypes."""
    operands, settings = NODES[op](Sampler(op, seed), op)
    if (built := graph_of(tf, op, operands, settings)) is None:
        return False

    def ours():
        module = mlc.load(built[0], inputs=built[1], outputs=built[2])
        return run(module, [x for x in operands if isinstance(x, np.ndarray)])

    try:
        expected = applied(tf, op, operands, settings)
    except (tf.errors.NotFoundError, tf.errors.UnimplementedError):
        return False
    except tf.errors.OpError:
        with pytest.raises(mlc.Error):
            ours()
    else:
        assert_agree(ours(), expected)
    return True


@pytest.mark.parametrize("op", NODES)
@pytest.mark.parametrize("seeds", [QUICK_SEEDS, pytest.param(SLOW_SEEDS, marks=pytest.mark.slow)], ids=["few", "many"])
def test_random_nodes(tf, op, seeds):
    assert sum(compare(tf, op, seed) for seed in seeds)


@pytest.mark.slow
@pytest.mark.parametrize("op", ["ResizeNearestNeighbor", "ResizeBilinear", "CropAndResize", "GatherNd", "Cast"])
def test_compiled_nodes(tf, op):
    assert sum(compare(tf, op, seed, compiled) for seed in range(4))


def test_every_attribute_of_a_supported_operator_is_accounted_for(tf):
    from tensorflow.python.framework import op_def_registry

    declared = [(op, attribute.name) for op in OPERATORS for attribute in op_def_registry.get(op).attr]
    assert [
        (op, name) for op, name in declared if name not in OPERATORS[op].reads and not attributes.is_known(op, name)
    ] == []
