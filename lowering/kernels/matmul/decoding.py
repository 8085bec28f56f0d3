"""Weights that lie in panels in a narrower form, and are widened a vector at a time: see `analysis.weights`."""

from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr, Var
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Index, is_free
from mlc.lowering.analysis.weights import reads_behind
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.kernels.elements import Elements


def is_in_panels(value: SSAValue, sizes: ten.Sizes, width: int) -> bool:
    """Whether all that the matrix is decoded from can be loaded for a panel's columns at once, even the last panel's.

    A plain row-major matrix does not count, since a panel of it is scattered over memory.
    """
    *leading, n = sizes.shape(value)
    panels = algebra.ceildiv(n, width)
    *outer, panel, column = (Var.counter(None, ZERO, size) for size in (*leading, panels, algebra.expr(width)))
    index = (*(counter.expr for counter in outer), (ZERO if panels == 1 else panel.expr) * width + column.expr)
    for source, position, _ in reads_behind(value, index, sizes):
        op = source.owner
        shape = sizes.shape(source)
        if isinstance(op, ten.IotaOp) and column not in position[op.axis.data].vars:
            continue
        if isinstance(op, ten.ConstantOp) and is_free(op):
            continue
        offset = algebra.linearize(position, shape)
        if not isinstance(op, ten.ViewOp) or offset.stride(column) not in (0, 1):
            return False
        is_scattered = panels != 1 and offset.stride(panel) == width and outer[-1] in offset.vars
        if is_scattered or offset.bounds[1] >= algebra.product(shape).bounds[0]:
            return False
    return True


class Decoder(Elements):
    """Builds the elements of neighbouring columns as one vector."""

    def __init__(self, elements: Elements, lanes: int) -> None:
        super().__init__(elements.k, elements.sizes)
        self.lanes = lanes
        self.lane = Var.counter(None, ZERO, algebra.expr(lanes))
        self.loaded: list[tuple[Buffer, Expr]] = []  # where each vector so far has come from

    def vector(self, value: SSAValue, index: Index) -> Val:
        """The element at the index, and those after it in its row."""
        return self.at(value, (*index[:-1], index[-1] + self.lane.expr)).spread(self.lanes)

    def load(self, buffer: Buffer, offset: Expr) -> Val:
        if self.lane not in offset.vars:
            return buffer[offset]
        self.loaded.append((buffer, first := offset - self.lane.expr))
        return buffer.load(first, self.lanes)
