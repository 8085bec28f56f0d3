"""Random operators against the installed LiteRT. Where it raises an error, mlc must too."""

import numpy as np
import pytest

import mlc
from tests.importers.sampling import Sampler, assert_agree
from tests.importers.tflite import litert
from tests.importers.tflite.building import Graph, Operator, Tensor, fed, pack, result
from tests.importers.tflite.random_nodes import NODES
from tests.importers.tflite.test_operators import evaluate

pytest.importorskip("ai_edge_litert", reason='needs the extra "oracles"')

QUICK_SEEDS, SLOW_SEEDS = range(3), range(3, 30)
LARGEST = np.finfo(np.float32).max  # to which some of LiteRT's kernels clip an infinity


def compiled(module, arrays):
    return list(mlc.compile(module).run({f"t{k}": array for k, array in enumerate(arrays)}).values())


def graph_of(op, drawn):
    operands = [fed(x) if isinstance(x, np.ndarray) else x for x in drawn.operands]
    outputs = [result(y) if isinstance(y, str) else y for y in drawn.outputs]
    operator = Operator(op.partition("/")[0], operands, outputs, (drawn.table, drawn.options) if drawn.table else None)
    return Graph([operator], [x for x in operands if isinstance(x, Tensor) and x.role == "input"], outputs)


def compare(op, seed, run=evaluate):
    """Whether there was anything to compare. Where LiteRT has two answers for an element, either one is right."""
    drawn = NODES[op](Sampler(op, seed), op)
    graph = graph_of(op, drawn)
    file, arrays = pack(graph), [x.array for x in graph.inputs]
    try:
        (plain,) = litert.stream(file, [arrays], "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    except RuntimeError:
        with pytest.raises(mlc.Error):
            run(mlc.load(file), arrays)
        return True
    except ValueError:  # it cannot hand out a result that is empty
        return False
    for output, array in zip(graph.outputs, plain, strict=True):
        output.array = array  # the default kernels need the shapes that a converter would have written
    try:
        (expected,) = litert.stream(pack(graph), [arrays])
    except RuntimeError:
        return False
    ours = run(mlc.load(file), arrays)
    if drawn.is_disputed:
        ours, plain, expected = (np.clip(results, -LARGEST, LARGEST) for results in (ours, plain, expected))
        expected = np.where(np.isclose(ours, plain, equal_nan=True), plain, expected)
    assert_agree(ours, expected, drawn.steps)
    return True


@pytest.mark.parametrize("op", NODES)
@pytest.mark.parametrize("seeds", [QUICK_SEEDS, pytest.param(SLOW_SEEDS, marks=pytest.mark.slow)], ids=["few", "many"])
def test_random_operators(op, seeds):
    assert sum(compare(op, seed) for seed in seeds)


@pytest.mark.slow
@pytest.mark.parametrize("op", ["RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"])
def test_compiled_operators(op):
    assert sum(compare(op, seed, compiled) for seed in range(5))
