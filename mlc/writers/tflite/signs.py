"""Which integers are never negative. The format counts no index from the end, so any other needs a wrap.

An overflow is taken not to happen. After one, LiteRT fails on the negative index, and gives no wrong element.
"""

from xdsl.ir import BlockArgument, SSAValue

from mlc.base import algebra, dtypes
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.importers.operators.lookups import NEGATIVE_INDEX

_MAX_LOOK_BACK = 12  # ops


class Signs:
    def __init__(self, sizes: ten.Sizes) -> None:
        self._sizes = sizes
        self.checked: set[SSAValue] = set()  # the indices that the program refuses if they are negative

    def is_natural(self, value: SSAValue, assumed: frozenset[SSAValue] = frozenset(), depth: int = 0) -> bool:
        """A loop's carry is, if it starts so and stays so. While that is shown, it is among those `assumed` to be."""

        def holds(other: SSAValue, *carries: SSAValue) -> bool:
            return depth < _MAX_LOOK_BACK and self.is_natural(other, assumed.union(carries), depth + 1)

        if types.is_index(value):
            return algebra.proves_le(0, self._sizes(value))
        if value in assumed or value in self.checked:
            return True
        if isinstance(value, BlockArgument):
            loop = value.block.parent_op()
            if not isinstance(loop, ctl.LoopOp) or value not in loop.carries:
                return False
            position = list(loop.carries).index(value)
            return holds(loop.inits[position]) and holds(ctl.yielded(loop.body.block)[position], value)
        match op := value.owner:
            case ten.ConstantOp():
                return bool((op.value.data.array >= 0).all())
            case ten.IotaOp() | ten.ArgsortOp():
                return True
            case ten.ReduceOp():
                return op.kind.finds_position
            case ten.CastOp() if not dtypes.is_signed(types.dtype_of(op.input)):
                return not dtypes.is_inexact(types.dtype_of(op.input))
            case ten.FunctionOp() if op.FUNCTION.name == "mod":
                return holds(op.operands[1])
            case ten.FunctionOp() if op.FUNCTION.name == "max":
                return any(map(holds, op.operands))
            case ten.FunctionOp():
                return op.FUNCTION.name in ("add", "mul", "min", "floordiv") and all(map(holds, op.operands))
            case ten.FromElementsOp() | ten.ConcatOp():
                return all(map(holds, op.operands))
            case ten.CastOp() | ten.ResizeOp() | ten.TransposeOp() | ten.SliceOp() | ten.GatherOp() | ten.CompressOp():
                return holds(op.operands[0])
            case _:
                return False


def checked_indices(check: ctl.CheckOp) -> SSAValue | None:
    """The indices, if a check is the one that importers put before a lookup: that all(indices >= 0)."""
    if check.message.data != NEGATIVE_INDEX or len(check.operands) != 1:
        return None
    op = check.operands[0].owner
    while isinstance(op, ten.ExtractOp | ten.CastOp) or (isinstance(op, ten.ReduceOp) and op.kind == Combiner.AND):
        op = op.input.owner
    return op.operands[0] if isinstance(op, ten.FunctionOp) and op.FUNCTION.name == "ge" else None
