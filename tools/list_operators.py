"""Writes docs/operators.md from the importers' registries. Run it after adding an operator."""

import importlib
import itertools
import textwrap
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
REGISTRIES = {
    "ONNX": "mlc.importers.onnx",
    "TensorFlow": "mlc.importers.tensorflow",
    "TensorFlow Lite and Circle": "mlc.importers.tflite",
    "StableHLO": "mlc.importers.stablehlo",
    "PyTorch": "mlc.importers.torch",
    "MLIR": "mlc.upstream",
}
OVERLOADS = ("default", "dim", "int", "dtype", "correction", "Tensor")  # PyTorch puts these after a name
INTRODUCTION = """\
# Operators

The operators that [model files](models.md) may use. A model with any other is refused, in one error that lists them
all. `python tools/list_operators.py` writes this page from the importers' registries.

ONNX and PyTorch define some operators in terms of simpler ones. Such an operator compiles even if it is not listed,
if the installed package has its definition and the operators in that definition compile.
"""


def domain_and_name(operator: str) -> tuple[str, str]:
    if operator.startswith("@"):
        return "Custom calls", operator[1:]
    domain, _, name = operator.rpartition(".")
    return ("", operator) if name in OVERLOADS and domain != "tensor" else (domain, name)


def section(title: str, operators: list[str]) -> str:
    paragraphs = [f"## {title}", f"{len(operators)} operators."]
    for domain, group in itertools.groupby(sorted(map(domain_and_name, operators)), lambda pair: pair[0]):
        names = ", ".join(f"`{name}`" for _, name in group)
        paragraphs.append(textwrap.fill(f"**{domain}:** {names}" if domain else names, 120))
    return "\n" + "\n\n".join(paragraphs) + "\n"


def page() -> str:
    registries = {title: importlib.import_module(name).OPERATORS for title, name in REGISTRIES.items()}
    return INTRODUCTION + "".join(section(title, list(registry)) for title, registry in registries.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
