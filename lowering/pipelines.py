"""Every pass and pipeline by its name, and `run` for a list of passes. `cpu/` and `gpu/` each say which they use."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.passes import ModulePass

from mlc.lowering.cpu.pipelines import TO_LLVM, TO_LOOPS, for_any_cpu, run
from mlc.lowering.gpu.pipelines import TO_GPU
from mlc.lowering.tensor.check_overflow import CheckOverflow
from mlc.lowering.time_kernels import TimeKernels

__all__ = ["PASSES", "PIPELINES", "Pipeline", "run", "summary"]


def summary(step: type[ModulePass]) -> str:
    """What a pass does, in one line: the first of its docstring."""
    return (step.__doc__ or "").strip().partition("\n")[0]


@dataclass(frozen=True)
class Pipeline:
    description: str
    passes: Sequence[ModulePass]


PASSES: dict[str, type[ModulePass]] = {step.name: step for step in (*TO_LLVM, *TO_GPU, CheckOverflow, TimeKernels)}
PIPELINES = {
    "lower-to-loops": Pipeline("From tensors to loops over buffers, for any target.", for_any_cpu(TO_LOOPS)),
    "lower-to-gpu": Pipeline(
        "From tensors or loops to kernels in the gpu dialect, and a host that launches them.",
        [step() for step in TO_GPU],
    ),
    "lower-to-llvm": Pipeline(
        "From any stage to the llvm dialect, with threads and SIMD for this CPU.", [step() for step in TO_LLVM]
    ),
}
