"""ONNX models.

`node` says how to write a rule, and the modules imported here hold the rules. They need no parser: only `reader` and
what it imports use the onnx package.
"""

from pathlib import Path
from typing import Any

from mlc.importers.onnx import attention as attention
from mlc.importers.onnx import containers as containers
from mlc.importers.onnx import control as control
from mlc.importers.onnx import convolutions as convolutions
from mlc.importers.onnx import detection as detection
from mlc.importers.onnx import elementwise as elementwise
from mlc.importers.onnx import lookups as lookups
from mlc.importers.onnx import microsoft as microsoft
from mlc.importers.onnx import ml as ml
from mlc.importers.onnx import normalization as normalization
from mlc.importers.onnx import pools as pools
from mlc.importers.onnx import products as products
from mlc.importers.onnx import quantized as quantized
from mlc.importers.onnx import randomness as randomness
from mlc.importers.onnx import recurrent as recurrent
from mlc.importers.onnx import reductions as reductions
from mlc.importers.onnx import resizing as resizing
from mlc.importers.onnx import sampling as sampling
from mlc.importers.onnx import shapes as shapes
from mlc.importers.onnx import signals as signals
from mlc.importers.onnx import windows as windows
from mlc.importers.onnx.node import OPERATORS, Rule
from mlc.importers.ports import Inputs, Outputs
from mlc.importers.registry import parser
from mlc.modules.module import Module

__all__ = ["OPERATORS", "decode", "read"]

# Where one of these has no rule, the function body in its schema defines it.
for _name in (
    "BlackmanWindow", "CausalConvWithState", "CenterCropPad", "GeGLU", "GroupedMatMul", "HammingWindow",
    "HannWindow", "LinearAttention", "LogCumSumExp", "NegativeLogLikelihoodLoss", "Pack", "RotaryEmbedding", "Shrink",
    "SoftmaxCrossEntropyLoss", "SwiGLU", "Swish", "Unpack", "ai.onnx.preview.FlexAttention",
):  # fmt: skip
    OPERATORS.setdefault(_name, Rule(None))


def decode(source: Any, name: str) -> Any:
    """The ModelProto in a file's bytes. A ModelProto is taken as it is."""
    parser("onnx", "onnx", name)
    from mlc.importers.onnx import reader

    return reader.parse(source, name)


def read(
    source: Any, name: str, *, inputs: Inputs = None, outputs: Outputs = None, folder: Path | None = None
) -> Module:
    """The module for the bytes of a file, or for a ModelProto."""
    proto = decode(source, name)
    from mlc.importers.onnx import reader

    return reader.Reader(proto, name, inputs, outputs, folder).module()
