"""IREE's llvm-cpu backend for the host processor, fed with JAX's StableHLO."""

import hashlib
import os
from functools import partial
from importlib.metadata import version
from pathlib import Path

import iree.compiler
import iree.runtime
import jax

from harness.spec import Function, Inputs, Workload
from peers import Program, jax_peer

VERSION = version("iree-base-compiler")
HANDWRITTEN = None

FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
]
TILED = ("matmul", "mlp", "attention")  # data tiling helps matrix products but slows matrix-vector ones
CONFIG = iree.runtime.Config("local-task")


def compiled(text: str, flags: list[str]) -> bytes:
    key = hashlib.sha256(repr((VERSION, flags, text)).encode()).hexdigest()
    path = Path(os.environ["PEER_CACHE_DIR"], f"{key}.vmfb")
    if not path.exists():
        partial_file = path.with_suffix(f".{os.getpid()}")
        partial_file.write_bytes(iree.compiler.compile_str(text, input_type="stablehlo", extra_args=flags))
        partial_file.replace(path)
    return path.read_bytes()


def prepare(workload: Workload, function: Function, inputs: Inputs) -> Program:
    text = jax.jit(partial(function, jax_peer.XP), keep_unused=True).lower(*inputs).as_text()
    flags = [*FLAGS, "--iree-opt-data-tiling"] if workload.name in TILED else FLAGS
    module = iree.runtime.VmModule.copy_buffer(CONFIG.vm_instance, compiled(text, flags))
    main = iree.runtime.load_vm_module(module, CONFIG)["main"]
    if workload.numpy_io:
        return Program(lambda: main(*inputs).to_host())
    return Program(partial(main, *(iree.runtime.asdevicearray(CONFIG.device, x) for x in inputs)))
