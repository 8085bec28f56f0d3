"""LiteRT's answers. `python -m tests.importers.tflite.litert` records them, for those who lack LiteRT."""

import copy
import json

import numpy as np

from tests.importers.tflite.cases import CASES, DATA

RECORD = DATA / "answers.json"


def _run(file, arrays, resolver):
    return stream(file, [arrays], resolver)[0]


def stream(file, calls, resolver="AUTO"):
    """The results of each of several calls of one interpreter, which keeps its variables between them."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(model_content=file, experimental_op_resolver_type=OpResolverType[resolver])
    indices = [port["index"] for port in interpreter.get_input_details()]
    for index, array in zip(indices, calls[0], strict=True):
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    results = []
    for arrays in calls:
        for index, array in zip(indices, arrays, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        results.append([interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()])
    return results


def answers(case):
    """The results of each run, from the default kernels. They need the shapes that a converter would have written."""
    if isinstance(case.source, list):
        found = _run(case.file(), case.runs[0], "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
        if len(case.source) > 1:
            return [found]
        case = copy.deepcopy(case)
        for tensor, array in zip(case.source[0].outputs, found, strict=True):
            tensor.array = array
    return [_run(case.file(), arrays, "AUTO") for arrays in case.runs]


def recorded():
    record = json.loads(RECORD.read_text(encoding="utf-8"))
    return {
        name: [
            [np.array(items.split(), float).astype(dtype).reshape(shape) for dtype, shape, items in run] for run in runs
        ]
        for name, runs in record.items()
    }


def _entry(array):
    return [array.dtype.name, array.shape, " ".join(map(str, array.ravel() + np.int8(0)))]


if __name__ == "__main__":
    lines = [
        f'"{name}": {json.dumps([list(map(_entry, run)) for run in answers(case)])}' for name, case in CASES.items()
    ]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
