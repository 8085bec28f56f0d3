"""The passes, in order. Each leaves later stages alone, so a pipeline can start from any stage before its end."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from mlc.lowering.cleanup import EliminateCommonSubexpressions, EliminateDeadCode
from mlc.lowering.cpu.group_rows import GroupRows
from mlc.lowering.cpu.parallelize import Parallelize
from mlc.lowering.cpu.prefetch_rows import PrefetchRows
from mlc.lowering.cpu.tile_transposes import TileTransposes
from mlc.lowering.cpu.vectorize import Vectorize
from mlc.lowering.gpu.from_loops import ConvertLoopsToGPU
from mlc.lowering.gpu.from_tensors import ConvertTensorToGPU
from mlc.lowering.gpu.fuse import FuseForGPU
from mlc.lowering.gpu.maps import InlineMapsForGPU, SerializeMaps
from mlc.lowering.gpu.outline import OutlineGPUKernels
from mlc.lowering.gpu.place import ScalarizeOnHost
from mlc.lowering.gpu.split_reductions import SplitReductionsForGPU
from mlc.lowering.gpu.tile_transposes import TileTransposesForGPU
from mlc.lowering.llvm.convert import ConvertLoopsToLLVM
from mlc.lowering.loops.block_sums import BlockSums
from mlc.lowering.loops.collapse import CollapseLoops
from mlc.lowering.loops.expand_math import ExpandMath
from mlc.lowering.loops.from_tensors import ConvertTensorToLoops
from mlc.lowering.loops.inline_maps import InlineMaps
from mlc.lowering.loops.peel_borders import PeelBorders
from mlc.lowering.memory.bufferize import Bufferize
from mlc.lowering.tensor.batch_maps import BatchMaps
from mlc.lowering.tensor.block_rows import BlockRows
from mlc.lowering.tensor.check_overflow import CheckOverflow
from mlc.lowering.tensor.check_sizes import CheckSizes
from mlc.lowering.tensor.fuse import Fuse
from mlc.lowering.tensor.hoist import Hoist
from mlc.lowering.tensor.legalize import BoolReduceToOr, BroadcastWhere
from mlc.lowering.tensor.map_masked_loops import MapMaskedLoops
from mlc.lowering.tensor.order_updates import OrderUpdates
from mlc.lowering.tensor.outline import Outline
from mlc.lowering.tensor.pack_operands import PackOperands
from mlc.lowering.tensor.raise_loops import RaiseLoops
from mlc.lowering.tensor.scalarize import Scalarize
from mlc.lowering.tensor.simplify import Simplify
from mlc.lowering.tensor.sink_transposes import SinkTransposes
from mlc.lowering.tensor.speculate import Speculate
from mlc.lowering.tensor.split_reductions import SplitReductions
from mlc.lowering.tensor.version_loops import VersionLoops
from mlc.lowering.tensor.window_carries import WindowCarries
from mlc.lowering.time_kernels import TimeKernels


@dataclass(frozen=True)
class Pipeline:
    description: str
    passes: tuple[type[ModulePass], ...]


_CLEAN_UP = (EliminateCommonSubexpressions, EliminateDeadCode)

_PREPARE = (
    *(BoolReduceToOr, BroadcastWhere, BatchMaps, CheckSizes, WindowCarries, Simplify, *_CLEAN_UP),
    *(MapMaskedLoops, OrderUpdates, SinkTransposes),
)

TO_LOOPS = (
    *_PREPARE,
    *(Scalarize, SplitReductions, PackOperands, Hoist, BlockRows, *_CLEAN_UP, Speculate),
    *(VersionLoops, RaiseLoops),
    *(Fuse, Outline, Bufferize, ConvertTensorToLoops, PeelBorders, CollapseLoops, InlineMaps),
)
TO_LLVM = (
    *TO_LOOPS,
    *(GroupRows, BlockSums, TileTransposes, Parallelize, Vectorize, PrefetchRows),
    *(ExpandMath, ConvertLoopsToLLVM),
)

TO_GPU = (
    *_PREPARE,
    *(ScalarizeOnHost, SplitReductionsForGPU, Hoist, *_CLEAN_UP),
    *(FuseForGPU, Outline, Bufferize, SerializeMaps, ConvertTensorToGPU, CollapseLoops, InlineMapsForGPU),
    *(TileTransposesForGPU, ConvertLoopsToGPU, BlockSums, OutlineGPUKernels),
)
TO_NVVM = (*TO_GPU, ExpandMath, ConvertLoopsToLLVM)

# Without any optimisation: what tests compare the full pipeline with.
MINIMAL: tuple[ModulePass, ...] = (
    *(BoolReduceToOr(), BroadcastWhere(), CheckSizes(), Fuse(merge=False), Outline(), Bufferize()),
    *(ConvertTensorToLoops(), InlineMaps(), BlockSums(), ExpandMath(), ConvertLoopsToLLVM()),
)
MINIMAL_GPU: tuple[ModulePass, ...] = (
    *(BoolReduceToOr(), BroadcastWhere(), CheckSizes(), FuseForGPU(merge=False), Outline(), Bufferize()),
    *(SerializeMaps(), ConvertTensorToGPU(), InlineMapsForGPU(), ConvertLoopsToGPU(), BlockSums()),
    *(OutlineGPUKernels(), ExpandMath(), ConvertLoopsToLLVM()),
)

PASSES: dict[str, type[ModulePass]] = {step.name: step for step in (*TO_LLVM, *TO_GPU, CheckOverflow, TimeKernels)}
PIPELINES = {
    "lower-to-loops": Pipeline("From tensors to loops over buffers, for any target.", TO_LOOPS),
    "lower-to-gpu": Pipeline(
        "From tensors or loops to kernels in the gpu dialect, and a host that launches them.", TO_GPU
    ),
    "lower-to-llvm": Pipeline("From any stage to the llvm dialect, with threads and SIMD for this CPU.", TO_LLVM),
}


def in_place(pipeline: Sequence[type[ModulePass]]) -> list[ModulePass]:
    """For a caller that wants the program's writes in its own arrays."""
    return [Bufferize(in_place=True) if step is Bufferize else step() for step in pipeline]


def with_timers(pipeline: Sequence[type[ModulePass]]) -> list[ModulePass]:
    position = pipeline.index(Bufferize) + 1
    return [step() for step in (*pipeline[:position], TimeKernels, *pipeline[position:])]


def run(module: ModuleOp, passes: Iterable[ModulePass], after: Callable[[ModulePass], None] | None = None) -> None:
    context = Context()
    for step in passes:
        step.apply(context, module)
        if after is not None:
            after(step)
