"""Find when a kernel may write a result over one of its operands."""

from collections import defaultdict
from typing import cast

from xdsl.dialects import func
from xdsl.ir import BlockArgument, SSAValue

from mlc.base import algebra
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.analysis import updates
from mlc.lowering.analysis.access import Demand, Update, is_root, reads
from mlc.lowering.tensor.fusion_plan import MAX_DEMANDS


def overwritable(kernel: func.FuncOp) -> list[list[int]]:
    """For each result, the positions of the parameters whose buffers can hold it.

    Such a parameter has the result's size and dtype, and is read only at the element that is being written.
    """
    results = ctl.yielded(kernel.body.block)
    root = results[0].owner
    if isinstance(root, Update):
        target = updates.unreshaped(root.input)
        is_safe = isinstance(target, BlockArgument) and not any(updates.conflicts(root, ten.Sizes(), lambda op: True))
        return [[cast(BlockArgument, target).index] if is_safe else []]
    ops = [op for op in kernel.body.block.ops if isinstance(op, ten.TensorOp)]
    if isinstance(root, ten.SortOp):  # which reads all of a row before it writes any of it
        results = [root.input]
        ops = ops[:-1]
    elif isinstance(root, ten.PartialReduceOp) or (isinstance(root, ten.TensorOp) and is_root(root)):
        return [[] for _ in results]

    sizes = ten.Sizes()
    shape = sizes.shape(results[0])
    domain = Demand.whole(shape)
    demands: dict[SSAValue, set[Demand]] = defaultdict(set, {result: {domain} for result in results})
    for op in reversed(ops):
        if len(demands[op.result]) > MAX_DEMANDS:
            return [[] for _ in results]
        for demand in demands[op.result]:
            for operand, passed_on in reads(op, demand, sizes):
                demands[operand].add(passed_on)

    def is_aligned(parameter: SSAValue) -> bool:
        own = sizes.shape(stated_shape(parameter))
        offsets = {algebra.linearize(demand.index, own) for demand in demands[parameter]}
        return offsets == {algebra.linearize(domain.index, shape)} and algebra.product(own) == algebra.product(shape)

    aligned = [parameter for parameter in kernel.args if types.is_tensor(parameter) and is_aligned(parameter)]
    return [[p.index for p in aligned if types.dtype_of(p) == types.dtype_of(result)] for result in results]


def stated_shape(parameter: SSAValue) -> SSAValue:
    """The value that tells a parameter's sizes: its `ten.as_shape` if it is dynamic, and else itself."""
    user = parameter.get_user_of_unique_use()
    return user.result if None in types.static_shape(parameter) and isinstance(user, ten.AsShapeOp) else parameter
