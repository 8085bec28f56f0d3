"""mlc, fed with the StableHLO of JAX's own program. NumPy arrays in, NumPy arrays out."""

from functools import partial

import jax

import mlc
from harness.spec import Function, Inputs, Workload
from peers import Program, jax_peer

VERSION = mlc.__version__
HANDWRITTEN = None


def prepare(workload: Workload, function: Function, inputs: Inputs) -> Program:
    text = jax.jit(partial(function, jax_peer.XP), keep_unused=True).lower(*inputs).as_text()
    return Program(partial(mlc.compile(mlc.load(text.encode())), *inputs))
