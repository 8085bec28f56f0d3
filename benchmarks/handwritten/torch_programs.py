"""The workloads for which PyTorch has operators of its own. The others run their shared definition."""

import torch
from torch import Tensor
from torch.nn import functional

from workloads import fusion, selection


def gelu(x: Tensor) -> Tensor:
    return functional.gelu(x, approximate="tanh")


def softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def layer_norm(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], gain, bias, fusion.EPSILON)


def masked_any(x: Tensor) -> Tensor:
    return torch.where(x.any(1), 1, -1)


def transpose_add(x: Tensor, y: Tensor) -> Tensor:
    return y + x.T  # in this order the sum is row-major, like mlc's


def jacobi(grid: Tensor) -> Tensor:
    u = grid.clone()
    for _ in range(fusion.JACOBI_STEPS):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def argsort_rows(x: Tensor) -> Tensor:
    return x.argsort(dim=-1, stable=True)


def sort_1m(x: Tensor) -> Tensor:
    return x.sort().values


def top_k(x: Tensor) -> tuple[Tensor, ...]:
    return tuple(x.topk(selection.K))


def nms(boxes: Tensor, scores: Tensor) -> Tensor:
    import torchvision

    return torchvision.ops.nms(boxes, scores, selection.IOU_THRESHOLD)


def cumsum_rows(x: Tensor) -> Tensor:
    return x.cumsum(1)
