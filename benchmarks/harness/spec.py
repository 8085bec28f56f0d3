"""What a workload is, and how a set of them is loaded."""

import importlib.util
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array, or a peer's own array or tracer
Namespace: TypeAlias = Any  # see peers/namespace.py
Inputs: TypeAlias = tuple[np.ndarray, ...]
Feeds: TypeAlias = dict[str, np.ndarray]
Rng: TypeAlias = np.random.Generator
Function: TypeAlias = Callable[..., Any]

SEED = 0


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """What counts as a right answer."""

    rtol: float = 1e-4
    atol: float = 1e-5
    # Share of each result's elements that may differ, where rounding can flip a discrete decision.
    mismatch: float = 0.0
    # The result is a list of indices that a static-shape peer may pad with -1.
    padded: bool = False


@dataclass(frozen=True)
class Workload(Tolerance):
    """One program, `define(xp, *inputs)`, with its inputs."""

    group: str
    define: Function
    make_inputs: Callable[[Rng], Inputs]
    # Conversion from and to NumPy arrays is part of the timed call.
    numpy_io: bool = False
    # In the matrix products and convolutions, as the definition spells them out.
    multiply_adds: int = 0
    # Tells apart the sizes of one definition.
    suffix: str = ""

    @property
    def name(self) -> str:
        return self.define.__name__ + self.suffix

    def inputs(self) -> Inputs:
        return self.make_inputs(np.random.default_rng(SEED))


@dataclass(frozen=True)
class WorkloadSet:
    workloads: Mapping[str, Workload]
    # "numba", "torch" or "onnx" -> that library's own version of each workload, by name.
    handwritten: Callable[[str], Mapping[str, Function]]


def load_set(path: Path) -> WorkloadSet:
    """Import a file that defines `WORKLOADS` and, optionally, `handwritten(library)`."""
    spec = importlib.util.spec_from_file_location("workload_set", path)
    if spec is None or spec.loader is None:
        raise ValueError(f"{path} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return WorkloadSet(
        {workload.name: workload for workload in module.WORKLOADS},
        getattr(module, "handwritten", lambda library: {}),
    )


def normal(rng: Rng, *shape: int, scale: float = 1.0) -> np.ndarray:
    return rng.standard_normal(shape, dtype=np.float32) * np.float32(scale)


def uniform(rng: Rng, low: float, high: float, *shape: int) -> np.ndarray:
    return rng.uniform(low, high, shape).astype(np.float32)
