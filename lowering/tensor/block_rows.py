"""Take a block of rows through a product and the ops after it, so that the large tensors between them never exist.

    scores = q @ k                        for each matrix and each block of its rows, in parallel:
    weights = softmax(scores)     =>          softmax(q[rows] @ k) @ v
    weights @ v

Nothing here knows attention. A chain ends in a product or a reduction that is much smaller than the product it starts
from, and each op in it makes a row of its result from the same row of its operands. If sizes are dynamic and there
may be too few blocks to share, a test at run time chooses between the blocks and the chain as it was.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, Shape, Var, ceildiv
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.walking import walk
from mlc.lowering.analysis.access import Elementwise
from mlc.lowering.analysis.cost import estimate
from mlc.lowering.analysis.layout import viewed, views
from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.kernels.matmul.blocking import ENOUGH_TASKS
from mlc.lowering.rewriting import TensorPass, ancestors
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.pack_operands import can_pack, pack

BLOCK_BYTES = 256 * 1024  # of the widest tensor, to fit the second-level cache
LEAST_BYTES = 32 * 1024  # below which a block costs more than it saves
CACHED_BYTES = 4 << 20  # up to which the whole of the widest tensor stays near enough
LEAST_ROWS = 24  # that pay for reading the right sides again
LEAST_TASKS = 8  # below which the kernels' own blocks keep more threads busy
LEAST_MATRICES = 4  # such as heads, which are enough tasks whatever the dynamic sizes turn out to be
PACKING_ROWS = 96  # that pay for packing the right sides again
MAX_OPS = 256


class _Blocking(NamedTuple):
    height: Expr  # of each block
    pays: Expr  # 1 or 0, which dynamic sizes decide at run time


class _Chain:
    """The ops that lead from some products to one last op, each making a row from the same row of its operands.

    No other op uses their values. Their shapes all start with `leading_shape`: the batch axes, and then the rows.
    """

    def __init__(self, last: ten.DotOp | ten.ReduceOp, sizes: ten.Sizes) -> None:
        self.sizes = sizes
        self.leading_shape = sizes.shape(last.operands[0])[:-1]
        self.last = last
        self.ops: dict[ten.TensorOp, None] = {}  # last first
        self.products: list[ten.DotOp] = []  # that it starts from
        pending: list[Operation | Block] = [last]
        while pending and len(self.ops) < MAX_OPS:
            op = pending.pop()
            if not isinstance(op, ten.TensorOp) or op in self.ops or op.parent is not last.parent:
                continue
            if self._is_by_rows(op) and (op is last or all(self._takes_rows(*use) for use in _uses(op))):
                self.ops[op] = None
                if isinstance(op, ten.DotOp) and op is not last:
                    self.products.append(op)
                else:
                    pending += [tensor.owner for tensor in op.tensors]

    def _takes_rows(self, user: Operation, position: int) -> bool:
        return user in self.ops and not (isinstance(user, ten.DotOp) and (position or user in self.products))

    def has_rows(self, value: SSAValue) -> bool:
        return self.sizes.shape(value)[: len(self.leading_shape)] == self.leading_shape

    def _is_by_rows(self, op: ten.TensorOp) -> bool:
        if not self.has_rows(op.result) or not op.tensors or not self.has_rows(op.tensors[0]):
            return False
        rank = types.rank(op.result)
        match op:
            case ten.DotOp():
                return rank == len(self.leading_shape) + 1 and not any(
                    isinstance(v, ten.WindowOp) for v in views(op.lhs)
                )
            case ten.ReduceOp():
                return all(axis >= len(self.leading_shape) for axis in op.axes.data)
            case ten.BroadcastOp():
                return types.rank(op.input) == rank
            case ten.ResizeOp():
                return True
            case _:
                broadcasts = any(types.rank(tensor) != rank or not self.has_rows(tensor) for tensor in op.tensors)
                return isinstance(op, Elementwise) and not broadcasts

    def row_bytes(self, op: ten.TensorOp) -> Expr:
        return algebra.product(self.sizes.shape(op.result)[len(self.leading_shape) :]) * op.dtype.itemsize

    def blocking(self) -> _Blocking | None:
        """How to cut the rows of each matrix into blocks, or None if that cannot pay."""
        values = [value for op in self.ops for value in (op.result, *op.tensors)]
        sizes = {size for value in values for size in types.static_shape(value)}
        if not self.products or not self.leading_shape or 0 in sizes:
            return None
        return self._dynamic_blocking() if None in sizes else self._static_blocking()

    def _static_blocking(self) -> _Blocking | None:
        """Blocks that fit the cache, are enough to share among threads, and if possible divide the rows evenly."""
        *batch, rows = map(estimate, self.leading_shape)
        matrices = math.prod(batch)
        widest = max(estimate(self.row_bytes(op)) for op in self.products)
        if widest < 2 * estimate(self.row_bytes(self.last)) or rows * widest < LEAST_BYTES:
            return None
        least = max(LEAST_ROWS, LEAST_BYTES // widest)
        needed = -(-rows // max(BLOCK_BYTES // widest, 2 * least))
        wanted = max(needed, -(-ENOUGH_TASKS // matrices))
        most = max(needed, rows // least)
        even = (count for count in range(wanted, min(2 * wanted, most + 1)) if rows % count == 0)
        height = -(-rows // next(even, min(wanted, most)))
        count = -(-rows // height)  # so that only the last block overlaps another
        pays = matrices * rows * widest > CACHED_BYTES and matrices * count >= LEAST_TASKS
        return _Blocking(algebra.expr(-(-rows // count)), ONE) if pays else None

    def _dynamic_blocking(self) -> _Blocking | None:
        """Blocks for dynamic sizes. Layers of a fixed width get none, since their tensors grow only linearly."""
        *batch, rows = self.leading_shape
        widest = max(map(self.row_bytes, self.products), key=estimate)
        if widest.value is not None and isinstance(self.last, ten.DotOp):
            return None
        if isinstance(self.last, ten.DotOp) and math.prod(size.value or 1 for size in batch) >= LEAST_MATRICES:
            most = algebra.maximum(algebra.floordiv(BLOCK_BYTES, algebra.maximum(widest, 1)), PACKING_ROWS)
            return _Blocking(ceildiv(rows, algebra.maximum(ceildiv(rows, most), 1)), ONE)
        height = max(BLOCK_BYTES // estimate(widest) // LEAST_ROWS, 2) * LEAST_ROWS
        all_rows = algebra.product(batch) * rows
        needs = [
            (rows, height),
            (all_rows, LEAST_TASKS * height),
            (all_rows * widest, CACHED_BYTES + 1),
            (widest, 2 * self.row_bytes(self.last)),
        ]
        pays = algebra.minimum(*(1 - algebra.less(size, least) for size, least in needs))
        return None if pays == 0 else _Blocking(algebra.expr(height), pays)


def _uses(op: ten.TensorOp) -> list[tuple[Operation, int]]:
    return [(use.operation, use.index) for use in op.result.uses]


class _Mapper:
    """Builds the chain for one block. The last block of a matrix overlaps the one before it, so all are as high."""

    def __init__(self, chain: _Chain, height: Expr) -> None:
        self.chain = chain
        self.sizes = chain.sizes
        self.last = chain.last
        *self.batch, self.rows = chain.leading_shape
        k = KernelBuilder.before(
            chain.last, self.sizes
        )  # what is dynamic gets a name, since every op of the block has it
        self.height = height if height.value is not None else k.let(height)
        blocks = ceildiv(self.rows, algebra.maximum(self.height, 1))
        self.blocks = blocks = blocks if height.value is not None else k.let(blocks)
        self.count = algebra.product(self.batch) * blocks
        self.body = Block(arg_types=[types.index])
        counter = Var.counter(self.body.args[0], ZERO, self.count).expr
        *self.matrix, block = algebra.delinearize(counter, (*self.batch, blocks))
        self.top = block * self.height
        if self.height * blocks != self.rows:
            self.top = algebra.minimum(self.top, self.rows - self.height)
        self.parts: dict[SSAValue, SSAValue] = {}

    def add(self, op: ten.TensorOp, like: Operation) -> SSAValue:
        op.location = like.location
        self.body.add_op(op)
        return op.result

    def shape(self, value: SSAValue) -> Shape:
        return (*[ONE] * len(self.batch), self.height, *self.sizes.shape(value)[len(self.chain.leading_shape) :])

    def sliced(self, value: SSAValue, corner: list[Expr], shape: Shape, user: Operation) -> SSAValue:
        """Views are repeated in the body, where they need no memory."""
        copies: dict[SSAValue, SSAValue] = {}
        for view in reversed(list(views(value))):
            self.add(view.clone(copies), view)
        if shape == self.sizes.shape(value):
            return copies.get(value, value)
        starts = [*corner, *[ZERO] * (len(shape) - len(corner))]
        return self.add(ten.SliceOp(copies.get(value, value), starts, shape, [1] * len(shape)), user)

    def part(self, value: SSAValue, user: Operation) -> SSAValue:
        if value not in self.parts:
            self.parts[value] = self.sliced(value, [*self.matrix, self.top], self.shape(value), user)
        return self.parts[value]

    def copy(self, op: ten.TensorOp) -> ten.TensorOp:
        first = self.part(op.tensors[0], op)
        shape = self.shape(op.result)
        match op:
            case ten.DotOp():
                whole = (*[ONE] * len(self.batch), *self.sizes.shape(op.rhs)[-2:])
                return ten.DotOp(first, self.sliced(op.rhs, self.matrix, whole, op))
            case ten.ReduceOp():
                return op.applied_to(first, op.axes.data)
            case ten.ResizeOp():
                return type(op)(first, shape)
            case _:
                operands = [self.part(tensor, op) for tensor in op.tensors]
                like = types.tensor_type(types.static_shape(first), op.dtype)
                return type(op).create(operands=operands, result_types=[like])

    def needs_packing(self, op: ten.DotOp) -> bool:
        """Whether to pack the right side once for all blocks.

        Blocks of a dynamic height are tall enough to do it each.
        """
        is_shared = self.blocks != 1 and self.height.value is not None
        return is_shared and can_pack(op, self.sizes) and not isinstance(viewed(op.rhs).owner, ten.ConstantOp)

    def result(self, point: InsertPoint) -> SSAValue:
        def add(op: Operation) -> SSAValue:
            op.location = self.last.location
            Rewriter.insert_op(op, point)
            return op.results[0]

        for op in reversed(self.chain.ops):
            if isinstance(op, ten.DotOp) and self.needs_packing(op):
                pack(op, self.sizes, add)
            self.parts[op.result] = self.add(self.copy(op), op)
        self.body.add_op(ctl.YieldOp([self.parts[self.last.result]]))
        whole = self.sizes.shape(self.last.result)
        axis = len(self.batch)

        def rows(first: Expr, count: Expr) -> SSAValue:
            starts = [first if i == axis else ZERO for i in range(len(whole))]
            return add(ten.SliceOp(stacked, starts, (*self.batch, count, *whole[axis + 1 :]), [1] * len(whole)))

        stacked = add(ten.MapOp(self.count, [self.shape(self.last.result)], self.body))
        covered = self.height * self.blocks
        stacked = add(ten.ReshapeOp(stacked, (*self.batch, covered, *whole[axis + 1 :])))
        if covered == self.rows:
            return stacked
        before = covered - self.height
        return add(ten.ConcatOp([rows(ZERO, before), rows(covered - self.rows + before, self.rows - before)], axis))


def _blocked(chain: _Chain, height: Expr, point: InsertPoint) -> SSAValue:
    """The chain's result, computed by blocks, with the type that it has had."""
    result = chain.last.result
    stated = ten.AsShapeOp(_Mapper(chain, height).result(point), chain.sizes.shape(result), types.static_shape(result))
    stated.location = chain.last.location
    Rewriter.insert_op(stated, point)
    return stated.result


def _blocked_if_large(chain: _Chain, blocking: _Blocking) -> SSAValue:
    """The chain's result, from a branch that takes either the blocks or a copy of the chain as it was."""
    result = chain.last.result
    sizes = chain.sizes
    copies: dict[SSAValue, SSAValue] = {}
    whole = Block([op.clone(copies) for op in reversed(chain.ops)])
    whole.add_op(ctl.YieldOp([copies[result]]))
    blocked = Block()
    blocked.add_op(ctl.YieldOp([_blocked(chain, blocking.height, InsertPoint.at_end(blocked))]))
    k = KernelBuilder.before(chain.last, sizes)
    branch = k.insert(ctl.IfOp(Val.of_index(k, blocking.pays).ne(0).ssa, [blocked, whole]))
    return k.insert(ten.AsShapeOp(branch.results[0], sizes.shape(result), types.static_shape(result))).result


@dataclass(frozen=True)
class BlockRows(TensorPass):
    """Run a product and the row-by-row ops that shrink its result, such as attention, on a block of rows at a time."""

    name = "block-rows"

    def run(self, function: func.FuncOp) -> None:
        if not any(isinstance(op, ten.DotOp) for op in walk(function)):
            return
        check_sizes(function)
        sizes = ten.Sizes()
        for op in reversed(list(walk(function))):
            if not isinstance(op, ten.DotOp | ten.ReduceOp) or op.parent is None:
                continue
            if any(isinstance(outer, ten.MapOp) for outer in ancestors(op)):
                continue
            chain = _Chain(op, sizes)
            if (blocking := chain.blocking()) is None:
                continue
            if blocking.pays == 1:
                result = _blocked(chain, blocking.height, InsertPoint.before(op))
            else:
                result = _blocked_if_large(chain, blocking)
            op.result.replace_all_uses_with(result)
            for old in chain.ops:
                Rewriter.erase_op(old)
