"""Feeds damaged files to mlc's readers. Each must load or raise an mlc.Error, and one that loads must compile or raise.

python -m tests.limits.fuzz --count 20000 [--first 0] [--format onnx] [--compile 0.1] [--keep FOLDER]
"""

import argparse
import random
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import mlc
from mlc.dialects.verify import verify
from tests.limits import mutations, seeds
from tests.limits.capped import FAULTS, each_capped

SECONDS, MEBIBYTES = 20, 2048  # for one file
OUTCOMES = ("refused", "loaded", "compiled", "not compiled", *FAULTS)


class Format(NamedTuple):
    name: str  # as mlc.load knows it
    seeds: Callable
    structured: Callable


FORMATS = {
    "mlir": Format("mlir", seeds.mlir, mutations.of_ir),
    "lowered": Format("mlir", seeds.lowered, mutations.of_ir),
    "mlc": Format("mlc", seeds.archives, mutations.of_archive),
    "onnx": Format("onnx", seeds.onnx, mutations.of_onnx),
    "onnx-nodes": Format("onnx", seeds.onnx_nodes, mutations.of_onnx),
    "pb": Format("pb", seeds.pb, mutations.of_graph_def),
    "pbtxt": Format("pbtxt", seeds.pbtxt, mutations.of_graph_text),
    "tflite": Format("tflite", seeds.tflite, mutations.of_flatbuffer),
    "circle": Format("circle", seeds.circle, mutations.of_flatbuffer),
}


@cache
def seeds_of(kind):
    return FORMATS[kind].seeds()


def damaged(kind, number):
    """The file of this number, which is the same on every run."""
    rng = random.Random(f"{kind} {number}")
    seed = rng.choice(seeds_of(kind))
    return seed._replace(data=mutations.mutated(seed.data, FORMATS[kind].structured, rng))


def attempt(kind, number, compiled_share):
    """Nothing is run: a damaged program may loop for ever, and below tensors its offsets are not checked."""
    file, rng = damaged(kind, number), random.Random(number)
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        stated = FORMATS[kind].name if rng.random() < 0.8 else None
        module = mlc.load(file.data, outputs=file.outputs, format=stated, trusted=rng.random() < 0.7)
        try:
            verify(module.ir)
        except mlc.Error as error:
            raise AssertionError(f"the module that was loaded is not valid: {error}") from None
        assert repr(module) and str(module)
        if rng.random() >= compiled_share:
            return "loaded"
        try:
            if "gpu." in str(module) or "gpx." in str(module) or rng.random() < 0.2:
                mlc.emit(module, "ptx")
            else:
                mlc.compile(module)
        except mlc.Error:
            return "not compiled"
    return "compiled"


def outcomes(kind, numbers, compiled_share, seconds=SECONDS):
    """Each number, with what became of its file."""
    seed = seeds_of(kind)[0]
    mlc.load(seed.data, outputs=seed.outputs, trusted=True)  # so that no worker has to import the reader
    results = each_capped(lambda n: attempt(kind, n, compiled_share), numbers, seconds=seconds, mebibytes=MEBIBYTES)
    return zip(numbers, results, strict=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--count", type=int, default=2000, help="how many files, shared equally among the formats")
    parser.add_argument("--first", type=int, default=0, help="the number of each format's first file")
    parser.add_argument("--format", action="append", choices=FORMATS, help="only this format; it can be repeated")
    parser.add_argument("--compile", type=float, default=0.1, help="the share of the files that load to compile too")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="the CPU time after which a file has hung")
    parser.add_argument("--keep", type=Path, help="a folder for the files that show a fault")
    options = parser.parse_args()
    kinds, counts = options.format or list(FORMATS), defaultdict(Counter)
    for kind in kinds:
        numbers = range(options.first, options.first + -(-options.count // len(kinds)))
        for number, outcome in outcomes(kind, numbers, options.compile, options.seconds):
            counts[kind][outcome.kind] += 1
            if outcome.kind in FAULTS:
                print(f"== {kind} {number}: {outcome.kind}\n{outcome.detail}", flush=True)
                if options.keep:
                    options.keep.mkdir(parents=True, exist_ok=True)
                    (options.keep / f"{kind}-{number}.{FORMATS[kind].name}").write_bytes(damaged(kind, number).data)
    counts["all"] = sum(counts.values(), Counter())
    print(f"{'':10}" + "".join(f"{outcome:>13}" for outcome in OUTCOMES))
    for kind, row in counts.items():
        print(f"{kind:10}" + "".join(f"{row[outcome]:13}" for outcome in OUTCOMES))
    return int(any(counts["all"][fault] for fault in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
