"""The straight-line workloads in PyTorch on the CPU, using its fused operators where it has them."""

import torch
from torch import Tensor
from torch.nn import functional

from handwritten import torch_programs
from workloads import fusion, selection

# These are the same on a GPU.
gelu = torch_programs.gelu
softmax = torch_programs.softmax
layer_norm = torch_programs.layer_norm
transpose_add = torch_programs.transpose_add
jacobi = torch_programs.jacobi
argsort_rows = torch_programs.argsort_rows
sort_1m = torch_programs.sort_1m
top_k = torch_programs.top_k
cumsum_rows = torch_programs.cumsum_rows


def black_scholes(spot: Tensor, strike: Tensor, years: Tensor) -> tuple[Tensor, Tensor]:
    return fusion.black_scholes(torch, spot, strike, years)


def masked_any(x: Tensor) -> Tensor:
    return torch.where(x.bool().any(1), 1, -1)


def column_sum(x: Tensor) -> Tensor:
    return x.sum(0)


def forest(x: Tensor, feature: Tensor, threshold: Tensor, leaf: Tensor) -> Tensor:
    trees, splits = feature.shape
    feature = feature.long()
    node = torch.zeros((trees, len(x)), dtype=torch.int64)
    for _ in range(selection.DEPTH):
        value = x.T.gather(0, feature.gather(1, node))
        node = 2 * node + torch.where(value < threshold.gather(1, node), 1, 2)
    return leaf.gather(1, node - splits).sum(0)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def matvec(a: Tensor, v: Tensor) -> Tensor:
    return a @ v


def mlp(x: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor, w3: Tensor, b3: Tensor) -> Tensor:
    return torch.addmm(b3, torch.addmm(b2, torch.addmm(b1, x, w1).relu_(), w2).relu_(), w3)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]


def conv3x3(x: Tensor, w: Tensor) -> Tensor:
    return functional.conv2d(x, w, stride=1, padding=1)


def add4(x: Tensor, y: Tensor) -> Tensor:
    return x + y
