"""Compiles ResNet-18 and MiniLM once each, and compares them with ONNX Runtime at several sizes.

    pip install ".[test]" huggingface_hub safetensors
    python tools/check_real_models.py [resnet18] [minilm] [--target cuda]

The weights come from Hugging Face, 137 MB in all. The exit status is 1 if a result is out of tolerance.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import mlc

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from models import pretrained

TOLERANCE = 1e-4  # both relative and absolute

# For each model: its graph, what makes its inputs, and the sizes to make them at.
MODELS = {
    "resnet18": (pretrained.resnet18_graph, pretrained.images, [(1,), (3,)]),
    "minilm": (pretrained.minilm_graph, pretrained.sentences, [(1, 1), (1, 128), (4, 37), (2, 512)]),
}


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """The result, and the seconds of CPU time, which a busy machine distorts less than the clock."""
    started = time.process_time()
    return function(*arguments, **options), time.process_time() - started


def matches(name: str, target: str) -> bool:
    build, make_feeds, sizes = MODELS[name]
    model, rng = build(), np.random.default_rng(0)
    module, loading = timed(mlc.load, model)
    exe, compiling = timed(mlc.compile, module, target=target)
    print(f"{name}: loaded in {loading:.1f} s, compiled in {compiling:.1f} s")
    session, verdicts = onnxruntime.InferenceSession(model.SerializeToString()), list[bool]()
    for feeds in (make_feeds(rng, *size) for size in sizes):
        (found,), (expected,) = exe.run(feeds).values(), session.run(None, feeds)
        verdicts.append(found.shape == expected.shape and np.allclose(found, expected, TOLERANCE, TOLERANCE))
        error, verdict = abs(found - expected).max(), "" if verdicts[-1] else ", OUT OF TOLERANCE"
        print(f"  {found.shape}: largest error {error:.1e} in values up to {abs(expected).max():.1f}{verdict}")
    return all(verdicts)


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("models", nargs="*", default=list(MODELS))
    options.add_argument("--target", default="cpu")
    args = options.parse_args()
    if unknown := set(args.models) - set(MODELS):
        options.error(f"unknown model {min(unknown)}: choose from {', '.join(MODELS)}")
    results = [matches(name, args.target) for name in args.models]
    sys.exit(0 if all(results) else 1)
