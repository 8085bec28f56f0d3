"""torch.compile with mlc as its backend."""

import torch

import mlc
from harness.spec import Function, Inputs, Workload
from peers import Program, torch_peer

VERSION = mlc.__version__
HANDWRITTEN = "torch"


def prepare(workload: Workload, function: Function, inputs: Inputs) -> Program:
    return torch_peer.prepare(workload, torch.compile(function, backend="mlc", dynamic=False), inputs)
