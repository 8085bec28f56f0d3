"""Model files, which mlc and their own runtimes both load. Each is built once, and kept with its inputs and results."""

import hashlib
import importlib
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from harness.spec import SEED, Feeds, Tolerance


class Sample(NamedTuple):
    content: bytes
    feeds: Feeds
    results: Feeds


class Files(NamedTuple):
    model: Path
    inputs: Path
    results: Path


@dataclass(frozen=True)
class Model(Tolerance):
    group: ClassVar[str] = "models"

    name: str
    module: str  # of this package: its function called `name` makes a Sample from a generator
    suffix: str

    @property
    def runtime(self) -> str:
        return {".onnx": "ort", ".pb": "tensorflow"}[self.suffix]

    def files(self, cache: Path) -> Files:
        """Where the model is kept. A change to the code that builds it gives it another folder."""
        source = Path(__file__).with_name(f"{self.module}.py").read_bytes()
        folder = cache / f"{self.name}-{hashlib.sha256(source).hexdigest()[:12]}"
        return Files(folder / f"model{self.suffix}", folder / "inputs.npz", folder / "results.npz")

    def build(self, cache: Path) -> None:
        """Makes the files if they are not there, in another process, so that no framework's threads stay behind."""
        if not self.files(cache).model.exists():
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(self.write, cache).result()

    def write(self, cache: Path) -> None:
        make = getattr(importlib.import_module(f"models.{self.module}"), self.name)
        sample, files = make(np.random.default_rng(SEED)), self.files(cache)
        files.model.parent.mkdir(parents=True, exist_ok=True)
        np.savez(files.inputs, allow_pickle=False, **sample.feeds)
        np.savez(files.results, allow_pickle=False, **sample.results)
        with tempfile.NamedTemporaryFile(dir=files.model.parent, delete=False) as file:
            file.write(sample.content)
        Path(file.name).replace(files.model)  # last and at once: it marks the folder as complete


MODELS = {
    model.name: model
    for model in (
        Model("resnet18", "pretrained", ".onnx", atol=1e-4),
        Model("minilm", "pretrained", ".onnx", atol=1e-4),
        Model("random_forest", "trees", ".onnx"),
        Model("boosted_trees", "trees", ".onnx"),
        Model("onnx_loop", "loops", ".onnx", atol=1e-4),
        Model("tensorflow_loop", "loops", ".pb", atol=1e-4),
    )
}
