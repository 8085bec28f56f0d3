"""Write TFLite and Circle models anew with mlc, and time LiteRT on the original and on the copy.

Each folder that is named has a model.tflite, or only a model.circle, and runs: run0.npz and so on, with the arrays in0,
in1, ... and out0, out1, ... Both copies must give those results, in mlc and for .tflite in LiteRT too. The exit status
is 1 if a copy takes more than 1.5 times as long as its original.
"""

import argparse
import json
import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import mlc

GOAL = 1.5
ROUNDS = 9
CALLS = 200  # in a round


def litert(model: bytes, feeds: dict[str, np.ndarray]) -> tuple[Callable[[], None], list[np.ndarray]]:
    """A call that sets the inputs and runs the model, and the results."""
    interpreter = Interpreter(model_content=model)
    inputs = {port["index"]: feeds[port["name"]] for port in interpreter.get_input_details()}
    for index, array in inputs.items():
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()

    def call() -> None:
        for index, array in inputs.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()

    call()
    return call, [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def microseconds(calls: list[Callable[[], None]]) -> list[float]:
    """The median time of each, over rounds in which they take turns."""
    rounds = [[timeit.timeit(call, number=CALLS) for call in calls] for _ in range(ROUNDS)]
    return [statistics.median(times) / CALLS * 1e6 for times in zip(*rounds, strict=True)]


def worst_times(folder: Path, scratch: Path) -> tuple[float, float] | None:
    """Checks the copies, and gives the two times of the run in which the copy does worst."""
    case = json.loads((folder / "case.json").read_text())
    original = folder / case["model"]
    module = mlc.load(original)
    copies = [scratch / "copy.tflite", scratch / "copy.circle"]
    for copy in copies:
        module.save(copy)
    executables = [mlc.compile(mlc.load(copy)) for copy in copies]
    timed: list[tuple[float, float]] = []
    for path in sorted(folder.glob("run*.npz")):
        arrays = np.load(path)
        feeds = {name: arrays[f"in{k}"] for k, name in enumerate(case["inputs"])}
        call, results = litert(copies[0].read_bytes(), feeds)
        for found in (results, *(executable.run(feeds).values() for executable in executables)):
            for k, array in enumerate(found):
                np.testing.assert_allclose(array, arrays[f"out{k}"], case["rtol"], case["atol"], strict=True)
        if original.suffix == ".tflite":
            before, after = microseconds([litert(original.read_bytes(), feeds)[0], call])
            timed.append((before, after))
    return max(timed, key=lambda pair: pair[1] / pair[0], default=None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    ratios = [0.0]
    print("| Model | Original, µs | Copy, µs | Ratio |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as scratch:
        for folder in parser.parse_args().folders:
            if (times := worst_times(folder, Path(scratch))) is None:
                print(f"| {folder.name} | - | - | - |")
            else:
                ratios.append(times[1] / times[0])
                print(f"| {folder.name} | {times[0]:.1f} | {times[1]:.1f} | {ratios[-1]:.2f} |", flush=True)
    return int(max(ratios) > GOAL)


if __name__ == "__main__":
    sys.exit(main())
