"""The passes for a CPU, in order. Each leaves later stages alone, so a pipeline can start from any earlier one."""

from collections.abc import Callable, Iterable, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from mlc.lowering.cleanup import EliminateCommonSubexpressions, EliminateDeadCode
from mlc.lowering.complex.split import SplitComplex
from mlc.lowering.cpu.group_rows import GroupRows
from mlc.lowering.cpu.parallelize import Parallelize
from mlc.lowering.cpu.prefetch_rows import PrefetchRows
from mlc.lowering.cpu.tile_transposes import TileTransposes
from mlc.lowering.cpu.vectorize import Vectorize
from mlc.lowering.llvm.convert import ConvertLoopsToLLVM
from mlc.lowering.loops.block_sums import BlockSums
from mlc.lowering.loops.collapse import CollapseLoops
from mlc.lowering.loops.expand_math import ExpandMath
from mlc.lowering.loops.from_tensors import ConvertTensorToLoops
from mlc.lowering.loops.inline_maps import InlineMaps
from mlc.lowering.loops.merge_kernels import MergeKernels
from mlc.lowering.loops.peel_borders import PeelBorders
from mlc.lowering.memory.bufferize import Bufferize
from mlc.lowering.tensor.batch_maps import BatchMaps
from mlc.lowering.tensor.block_rows import BlockRows
from mlc.lowering.tensor.check_sizes import CheckSizes
from mlc.lowering.tensor.drop_derivative_marks import DropDerivativeMarks
from mlc.lowering.tensor.fuse import Fuse
from mlc.lowering.tensor.hoist import Hoist
from mlc.lowering.tensor.interchange import InterchangeLoops
from mlc.lowering.tensor.legalize import BoolReduceToOr, BroadcastWhere
from mlc.lowering.tensor.map_masked_loops import MapMaskedLoops
from mlc.lowering.tensor.narrow_products import NarrowProducts
from mlc.lowering.tensor.order_updates import OrderUpdates
from mlc.lowering.tensor.outline import Outline
from mlc.lowering.tensor.pack_operands import PackOperands
from mlc.lowering.tensor.privatize import PrivatizeArrays
from mlc.lowering.tensor.raise_loops import RaiseLoops
from mlc.lowering.tensor.scalarize import Scalarize
from mlc.lowering.tensor.simplify import Simplify
from mlc.lowering.tensor.sink_transposes import SinkTransposes
from mlc.lowering.tensor.speculate import Speculate
from mlc.lowering.tensor.split_reductions import SplitReductions
from mlc.lowering.tensor.unswitch import UnswitchLoops
from mlc.lowering.tensor.version_loops import VersionLoops
from mlc.lowering.tensor.window_carries import WindowCarries
from mlc.lowering.time_kernels import TimeKernels

CLEAN_UP = (EliminateCommonSubexpressions, EliminateDeadCode)

PREPARE = (
    DropDerivativeMarks,
    *(BoolReduceToOr, BroadcastWhere, BatchMaps, SplitComplex, CheckSizes, WindowCarries, Simplify, *CLEAN_UP),
    *(MapMaskedLoops, OrderUpdates, SinkTransposes),
)

TO_LOOPS = (
    *PREPARE,
    *(NarrowProducts, Scalarize, SplitReductions, PackOperands, Hoist, BlockRows, *CLEAN_UP, Speculate),
    *(UnswitchLoops, PrivatizeArrays, VersionLoops, InterchangeLoops, RaiseLoops),
    *(Fuse, Outline, Bufferize, ConvertTensorToLoops, MergeKernels, PeelBorders, CollapseLoops, InlineMaps),
)
TO_LLVM = (
    *TO_LOOPS,
    *(GroupRows, BlockSums, TileTransposes, Parallelize, Vectorize, PrefetchRows),
    *(ExpandMath, ConvertLoopsToLLVM),
)

# Without any optimisation: what tests compare the full pipeline with.
MINIMAL: tuple[ModulePass, ...] = (
    DropDerivativeMarks(),
    *(BoolReduceToOr(), BroadcastWhere(), SplitComplex(), CheckSizes(), Fuse(merge=False), Outline(), Bufferize()),
    *(ConvertTensorToLoops(), InlineMaps(), BlockSums(), ExpandMath(), ConvertLoopsToLLVM()),
)


def for_any_cpu(pipeline: Sequence[type[ModulePass]]) -> list[ModulePass]:
    """A pipeline that gives the same text on every machine: it packs no weights, and fits no tile to this CPU."""
    return [
        step(portable=True) if step is NarrowProducts or step is ConvertTensorToLoops else step()
        for step in pipeline
        if step is not PackOperands
    ]


def in_place(pipeline: Sequence[type[ModulePass]]) -> list[ModulePass]:
    """A pipeline that leaves the program's writes in the caller's own arrays."""
    return [Bufferize(in_place=True) if step is Bufferize else step() for step in pipeline]


def with_timers(passes: Sequence[ModulePass]) -> list[ModulePass]:
    """The passes, with the one that describes kernels for a profile."""
    position = next(position for position, step in enumerate(passes, 1) if isinstance(step, Bufferize))
    return [*passes[:position], TimeKernels(), *passes[position:]]


def run(module: ModuleOp, passes: Iterable[ModulePass], after: Callable[[ModulePass], None] | None = None) -> None:
    context = Context()
    for step in passes:
        step.apply(context, module)
        if after is not None:
            after(step)
