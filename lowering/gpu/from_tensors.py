"""Replace the tensor ops of each kernel by code for a GPU.

Most become the same loops as for a CPU, which `convert-loops-to-gpu` then maps to threads. An op that needs another
algorithm there becomes launches at once, unless it is inside a map, where one thread runs it.

    %y = ten.exp %x         =>      loop.parallel %i { ... }
    %y = ten.scan add %x    =>      gpx.launch { scan each chunk }; gpx.launch { add the earlier chunks' totals }
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from mlc.base import target
from mlc.dialects import loop, signature
from mlc.dialects import tensor as ten
from mlc.dialects.walking import walk
from mlc.lowering.analysis.access import is_network_sort, is_root
from mlc.lowering.dsl import Buffer
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.gpu import run_algorithm
from mlc.lowering.loops.from_tensors import KernelWriter, convert_function
from mlc.lowering.rewriting import Names, ancestors, functions

MAX_KEPT_BYTES = 16 * 1024  # of shared memory for one row


def has_algorithm(op: Operation) -> bool:
    """Whether the op's loops for a CPU have too few independent iterations for a GPU."""
    return is_root(op) and not isinstance(op, ten.ConcatOp | ten.UpdateSliceOp | ten.ButterfliesOp)


class GPUElements(Elements):
    def keeps_row(self, op: ten.KeepRowOp) -> bool:
        """Whether the row fits shared memory. Computing it again costs less than storing it in the device's memory."""
        return self.sizes.shape(op.input)[-1].bounds[1] * op.dtype.itemsize <= MAX_KEPT_BYTES


class ThreadWriter(KernelWriter):
    ELEMENTS = GPUElements
    TARGET = target.gpu(target.GPU_ARCHS[0])


class DeviceWriter(ThreadWriter):
    def write_root(self, root: ten.TensorOp, out: Buffer) -> None:
        if has_algorithm(root) and not is_network_sort(root, self.elements.sizes):
            run_algorithm(self.elements, root, out, self.in_place)
        else:
            super().write_root(root, out)


@dataclass(frozen=True)
class ConvertTensorToGPU(ModulePass):
    """Turn the tensor ops of each kernel into loops over buffers, or into launches of a GPU's own algorithm."""

    name = "convert-tensor-to-gpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels = {signature.symbol_name(function): function for function in functions(op)}
        names = Names(op)
        calls = [call for call in walk(op) if isinstance(call, loop.CallOp)]
        mapped = [call for call in calls if any(isinstance(outer, loop.ParallelOp) for outer in ancestors(call))]
        on_host = {call.callee.data for call in set(calls).difference(mapped)}
        for_threads: dict[str, func.FuncOp] = {}
        for call in mapped:  # an equal kernel may be called from both kinds of place
            if (name := call.callee.data) not in for_threads:
                for_threads[name] = kernels[name].clone() if name in on_host else kernels.pop(name)
                if name in on_host:
                    for_threads[name].sym_name = StringAttr(names.fresh("kernel"))
                    op.body.block.add_op(for_threads[name])
            call.callee = for_threads[name].sym_name
        for writer, group in ((DeviceWriter, kernels), (ThreadWriter, for_threads)):
            for function in group.values():
                convert_function(function, writer)
