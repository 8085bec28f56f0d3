"""The passes for a GPU, in order."""

from xdsl.passes import ModulePass

from mlc.lowering.complex.split import SplitComplex
from mlc.lowering.cpu.pipelines import CLEAN_UP, PREPARE
from mlc.lowering.gpu.from_loops import ConvertLoopsToGPU
from mlc.lowering.gpu.from_tensors import ConvertTensorToGPU
from mlc.lowering.gpu.fuse import FuseForGPU
from mlc.lowering.gpu.maps import InlineMapsForGPU, RaiseLoopsForGPU, SerializeMaps
from mlc.lowering.gpu.outline import OutlineGPUKernels
from mlc.lowering.gpu.place import ScalarizeOnHost
from mlc.lowering.gpu.split_reductions import SplitReductionsForGPU
from mlc.lowering.gpu.tile_transposes import TileTransposesForGPU
from mlc.lowering.llvm.convert import ConvertLoopsToLLVM
from mlc.lowering.loops.block_sums import BlockSums
from mlc.lowering.loops.collapse import CollapseLoops
from mlc.lowering.loops.expand_math import ExpandMath
from mlc.lowering.loops.merge_kernels import MergeKernels
from mlc.lowering.memory.bufferize import Bufferize
from mlc.lowering.tensor.check_sizes import CheckSizes
from mlc.lowering.tensor.drop_derivative_marks import DropDerivativeMarks
from mlc.lowering.tensor.hoist import Hoist
from mlc.lowering.tensor.legalize import BoolReduceToOr, BroadcastWhere
from mlc.lowering.tensor.outline import Outline
from mlc.lowering.tensor.unswitch import UnswitchLoops

TO_GPU = (
    *PREPARE,
    *(ScalarizeOnHost, *CLEAN_UP, UnswitchLoops),
    *(RaiseLoopsForGPU, ScalarizeOnHost),  # which now makes scalar code of the bodies of independent loops
    *(SplitReductionsForGPU, Hoist, *CLEAN_UP),
    RaiseLoopsForGPU,  # which now finds the reductions in that code
    *(FuseForGPU, Outline, Bufferize, SerializeMaps, ConvertTensorToGPU),
    *(MergeKernels, CollapseLoops, InlineMapsForGPU),
    *(TileTransposesForGPU, ConvertLoopsToGPU, BlockSums, OutlineGPUKernels),
)
TO_NVVM = (*TO_GPU, ExpandMath, ConvertLoopsToLLVM)

# Without any optimisation: what tests compare the full pipeline with.
MINIMAL: tuple[ModulePass, ...] = (
    *(DropDerivativeMarks(), BoolReduceToOr(), BroadcastWhere(), SplitComplex(), CheckSizes()),
    *(FuseForGPU(merge=False), Outline(), Bufferize()),
    *(SerializeMaps(), ConvertTensorToGPU(), InlineMapsForGPU(), ConvertLoopsToGPU(), BlockSums()),
    *(OutlineGPUKernels(), ExpandMath(), ConvertLoopsToLLVM()),
)
