"""Compute an update of the elements that a mask selects on all elements, and choose.

    x[mask] = f(a[mask], b[mask])       =>      x = where(mask, f(a, b), x)

The selections and the scatter each cost more than a cheap function of every element, and `where` fuses.
"""

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base import algebra
from mlc.base.dtypes import I64, U64
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.analysis.access import Elementwise
from mlc.lowering.analysis.updates import unreshaped

MAX_COST = 40  # additions for each element, up to which that holds even if the mask selects few


def _counts(value: SSAValue, mask: SSAValue) -> bool:
    """Whether an index is the number of elements that a mask has on."""
    total = extract.input.owner if isinstance(extract := value.owner, ten.ExtractOp) else None
    if not isinstance(total, ten.ReduceOp) or total.kind != Combiner.ADD or types.rank(total.result):
        return False
    widened = total.input.owner
    is_exact = total.dtype in (I64, U64)
    return is_exact and isinstance(widened, ten.CastOp) and unreshaped(widened.input) is unreshaped(mask)


def _selecting_mask(op: ten.ScatterOp, sizes: ten.Sizes) -> SSAValue | None:
    """The mask, if the scatter sets just those elements of a vector for which that is on."""
    positions = op.indices[0].owner
    if op.kind != Combiner.SET or types.rank(op.input) != 1 or not isinstance(positions, ten.CompressOp):
        return None
    if types.rank(positions.result) != 1 or not isinstance(positions.input.owner, ten.IotaOp) or positions.dtype != I64:
        return None
    mask = positions.keep
    (length,) = sizes.shape(op.input)
    (count,) = sizes.shape(positions.result)
    takes_all = any(_counts(var.payload, mask) and count == algebra.minimum(var.expr, length) for var in count.vars)
    return mask if takes_all and sizes.shape(mask) == (length,) else None


def _computation(value: SSAValue, mask: SSAValue) -> list[ten.TensorOp] | None:
    """The ops that make a value, each after those it needs, if they are elementwise on selections by the mask."""
    ordered: dict[ten.TensorOp, None] = {}
    budget = MAX_COST

    def visit(op: object) -> bool:
        nonlocal budget
        if not isinstance(op, ten.TensorOp):
            return False
        if op in ordered:
            return True
        is_selection = isinstance(op, ten.CompressOp) and unreshaped(op.keep) is unreshaped(mask)
        is_scalar = isinstance(op, ten.BroadcastOp) and not types.rank(op.input)
        if not (is_selection or is_scalar):
            budget -= op.FUNCTION.cost + 1 if isinstance(op, ten.FunctionOp) else 1
            if budget < 0 or not isinstance(op, Elementwise) or op.checks_elements or types.rank(op.result) != 1:
                return False
            if not all(visit(operand.owner) for operand in op.operands):
                return False
        ordered[op] = None
        return True

    return list(ordered) if visit(value.owner) else None


@dataclass
class ChooseInPlaceOfScattering(RewritePattern):
    sizes: ten.Sizes

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.ScatterOp, rewriter: PatternRewriter) -> None:
        if (keep := _selecting_mask(op, self.sizes)) is None or (ops := _computation(op.update, keep)) is None:
            return
        mask = flat.input if isinstance(flat := keep.owner, ten.ReshapeOp) else keep
        shape = self.sizes.shape(mask)
        like = types.static_shape(mask)

        def add(new: Operation) -> SSAValue:
            return rewriter.insert(new).results[0]

        whole: dict[SSAValue, SSAValue] = {}
        for old in ops:
            if isinstance(old, ten.CompressOp):
                whole[old.result] = add(ten.ReshapeOp(old.input, shape, like))
            elif isinstance(old, ten.BroadcastOp):
                whole[old.result] = add(ten.BroadcastOp(old.input, shape, like))
            else:
                operands = [whole[operand] for operand in old.operands]
                whole[old.result] = add(
                    type(old).create(operands=operands, result_types=[types.tensor_type(like, old.dtype)])
                )
        target = add(ten.ReshapeOp(op.input, shape, like))
        chosen = add(ten.WhereOp(mask, whole[op.update], target))
        written = add(ten.UpdateSliceOp(target, chosen, [0] * len(shape), [1] * len(shape)))
        rewriter.replace(op, ten.ReshapeOp(written, self.sizes.shape(op.result), types.static_shape(op.result)))
