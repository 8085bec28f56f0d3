"""Replace the tensor ops of each kernel by loops that compute what it writes.

    %x = ten.view %in                       loop.parallel %i = 0 to %n {
    %y = ten.exp %x                 =>        loop.store (math.exp (loop.load %in[%i])), %out[%i]
    ten.write %y to %out                    }

The kernel's last op chooses the loops (`kernels/roots.py`), and all other ops are computed an element at a time inside
them (`kernels/elements.py`).
"""

from dataclasses import dataclass
from typing import ClassVar, cast

from xdsl.dialects import func
from xdsl.ir import Operation

from mlc.base import target
from mlc.base.errors import IRError
from mlc.dialects import control as ctl
from mlc.dialects import loop, signature, types
from mlc.dialects import tensor as ten
from mlc.dialects.attributes import place_of
from mlc.dialects.walking import walk
from mlc.lowering.analysis.access import has_elements, is_root
from mlc.lowering.analysis.borders import bordered_pieces
from mlc.lowering.analysis.epilogues import epilogue
from mlc.lowering.dsl import Buffer, KernelBuilder
from mlc.lowering.kernels import roots
from mlc.lowering.kernels.butterflies import butterflies
from mlc.lowering.kernels.compress import compress
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.nms import nms
from mlc.lowering.kernels.ordering.sort import sort
from mlc.lowering.kernels.scan import scan
from mlc.lowering.rewriting import FunctionPass, erase
from mlc.lowering.tensor.fusion_plan import is_fusible
from mlc.lowering.tensor.legalize import missing_rewrite


def _refuse(op: Operation, reason: str) -> IRError:
    return IRError(f"{op.name}: {reason}", place_of(op))


def _fused_product(kernel: func.FuncOp, writes: list[ten.WriteOp], sizes: ten.Sizes) -> ten.ProductOp | None:
    """The product whose epilogue the kernel writes."""
    positions = {op: position for position, op in enumerate(kernel.body.block.ops)}
    product = next((op for op in positions if isinstance(op, ten.ProductOp)), None)
    if product is None or len(writes) > 1:
        return None
    return product if [op.result for op in epilogue(product, sizes, positions)[-1:]] == [writes[0].input] else None


def _streams(op: ten.PartialReduceOp, writes: list[ten.WriteOp], sizes: ten.Sizes) -> bool:
    return len(writes) == 1 and roots.has_long_rows(op.input, op.axis.data, sizes)


class KernelWriter:
    """Builds the loops of one kernel, before its end."""

    ELEMENTS: ClassVar[type[Elements]] = Elements
    TARGET: ClassVar[target.Target | None] = None  # by default, the current CPU

    def __init__(self, kernel: func.FuncOp, writes: list[ten.WriteOp], sizes: ten.Sizes) -> None:
        k = KernelBuilder.before(ctl.terminator(kernel.body.block), sizes)
        k.location = writes[0].location
        self.elements = self.ELEMENTS(k, sizes)
        self.in_place = writes[0].in_place is not None
        outs = [Buffer(k, write.buffer, types.dtype_of(write.input)) for write in writes]
        root = cast(ten.TensorOp, writes[0].input.owner)
        # One pass writes each row with its border, unless the tests would repeat a reduction or hide a transpose.
        needs_plain_loops = any(isinstance(op, ten.ReduceOp | ten.TransposeOp) for op in kernel.body.block.ops)
        is_alone = len(writes) == 1 and is_root(root)
        if product := _fused_product(kernel, writes, sizes):
            roots.product(self.elements, product, root, outs[0], self.TARGET or target.current())
        elif self.TARGET is None and isinstance(root, ten.PartialReduceOp) and _streams(root, writes, sizes):
            roots.partial_reduction(self.elements, root, outs[0])
        elif is_alone and (self.in_place or needs_plain_loops or not bordered_pieces(root, sizes)):
            self.write_root(root, outs[0])
        else:
            roots.elementwise(self.elements, [write.input for write in writes], outs)

    def write_root(self, root: ten.TensorOp, out: Buffer) -> None:
        elements = self.elements
        match root:
            case ten.UpdateSliceOp():
                roots.update_slice(elements, root, out, self.in_place)
            case ten.ScatterOp():
                roots.scatter(elements, root, out, self.in_place)
            case ten.ConcatOp():
                roots.concat(elements, root, out)
            case ten.ButterfliesOp():
                butterflies(elements, root, out)
            case ten.ScanOp():
                scan(elements, root, out, has_vectors=self.TARGET is None)
            case ten.ProductOp():
                roots.product(elements, root, root, out, self.TARGET or target.current())
            case ten.OrderingOp():
                sort(elements, root, out, self.TARGET or target.current())
            case ten.CompressOp():
                compress(elements, root, out)
            case _:
                assert isinstance(root, ten.NmsOp)
                nms(elements, root, out)


def _convert_kernel(kernel: func.FuncOp, writes: list[ten.WriteOp], writer: type[KernelWriter]) -> None:
    block = kernel.body.block
    sizes = ten.Sizes()
    whole = (writes[0].input.owner if len(writes) == 1 else None, _fused_product(kernel, writes, sizes))
    for op in list(block.ops):
        if isinstance(op, ten.TensorOp):
            if not is_fusible(op) or not (has_elements(op, sizes) or op in whole):
                raise _refuse(op, "cannot be computed an element at a time, so needs a kernel of its own")
            sizes.shape(op.result)
    writer(kernel, writes, sizes)
    for op in reversed(list(block.ops)):
        if isinstance(op, ten.SizeOp) and op.result.first_use is not None:
            index = loop.IndexOp.create(operands=op.operands, result_types=[types.index], properties=op.properties)
            index.location = op.location
            block.insert_op_before(index, op)
            op.result.replace_all_uses_with(index.result)
        if op.name.startswith("ten."):
            erase(op)


def convert_function(function: func.FuncOp, writer: type[KernelWriter]) -> None:
    tensor_ops = [op for op in walk(function) if op.name.startswith("ten.")]
    for op in tensor_ops:
        if reason := missing_rewrite(op):
            raise _refuse(op, reason)
    writes = [op for op in tensor_ops if isinstance(op, ten.WriteOp)]
    if writes:
        _convert_kernel(function, writes, writer)
    elif tensor_ops or (signature.is_public(function) and not signature.is_bufferized(function)):
        raise _refuse((*tensor_ops, function)[0], "has no buffer yet: run fuse, outline and bufferize first")


@dataclass(frozen=True)
class ConvertTensorToLoops(FunctionPass):
    """Turn the tensor ops of each kernel into loops over buffers."""

    name = "convert-tensor-to-loops"
    portable: bool = False  # with tiles for any CPU, in place of the current one

    def run(self, function: func.FuncOp) -> None:
        with target.lowering_for(target.portable() if self.portable else target.current()):
            convert_function(function, KernelWriter)
