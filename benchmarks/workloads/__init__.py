"""The programs that are timed."""

import importlib

from harness.spec import Function
from workloads import call, control, dense, fusion, mapping, selection

WORKLOADS = [workload for group in (control, fusion, selection, dense, mapping, call) for workload in group.WORKLOADS]

MODULES = {
    "numba": ("numba_control", "numba_fusion", "numba_select", "numba_vmap"),
    "torch": ("torch_cpu",),
    "onnx": ("onnx_control", "onnx_programs"),
}


def handwritten(library: str) -> dict[str, Function]:
    """A library's own versions: in its modules, the functions named after a workload."""
    modules = [vars(importlib.import_module(f"handwritten.{name}")) for name in MODULES.get(library, ())]
    return {w.name: module[w.name] for module in modules for w in WORKLOADS if w.name in module}
