"""ResNet-18 and MiniLM, with weights from Hugging Face: 137 MB in all."""

from typing import Any

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

from harness.spec import Feeds, Rng
from models import Sample


def resnet18_graph() -> onnx.ModelProto:
    """The graph of timm's resnet18, with its batch normalisations unfolded."""
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    nodes: list[onnx.NodeProto] = []

    def node(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [name := f"{operator}{len(nodes)}"], **attributes))
        return name

    def layer(x: str, conv: str, norm: str, stride: int = 1) -> str:
        pads = [weights[f"{conv}.weight"].shape[-1] // 2] * 4
        y = node("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=pads)
        return node(
            "BatchNormalization", y, *(f"{norm}.{p}" for p in ("weight", "bias", "running_mean", "running_var"))
        )

    x = node("Relu", layer("image", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{k}" for stage in range(1, 5) for k in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = node("Relu", layer(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks))
        shortcut = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = node("Relu", node("Add", layer(y, f"{block}.conv2", f"{block}.bn2"), shortcut))
    logits = node("Gemm", node("Flatten", node("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info(logits, onnx.TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(array, name) for name, array in weights.items() if array.ndim],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)


def images(rng: Rng, batch: int) -> Feeds:
    return {"image": rng.normal(size=(batch, 3, 224, 224)).astype("float32")}


def minilm_graph() -> onnx.ModelProto:
    return onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def sentences(rng: Rng, batch: int, length: int, *, padded: bool = True) -> Feeds:
    ids = rng.integers(1000, 30000, (batch, length))
    mask = np.arange(length) < rng.integers(1 if padded else length, length, (batch, 1), endpoint=True)
    return {"input_ids": ids, "attention_mask": mask.astype("int64"), "token_type_ids": np.zeros_like(ids)}


def sample(model: onnx.ModelProto, feeds: Feeds) -> Sample:
    """The reference is ONNX Runtime with its optimisations off, which runs the nodes as they are written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    results = onnxruntime.InferenceSession(content := model.SerializeToString(), options).run(None, feeds)
    return Sample(content, feeds, dict(zip((output.name for output in model.graph.output), results, strict=True)))


def resnet18(rng: Rng) -> Sample:
    return sample(resnet18_graph(), images(rng, 1))


def minilm(rng: Rng) -> Sample:
    return sample(minilm_graph(), sentences(rng, 1, 128, padded=False))
