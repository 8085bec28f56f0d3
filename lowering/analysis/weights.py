"""Tensors that follow from constants by cheap steps, as weights do from the few bits that a file keeps of them.

    %wide = ten.cast %bytes : tensor<512x512xi8> -> tensor<512x512xf32>
    %weights = ten.mul %wide, %scales

Folding such steps would make the weights several times as large, and a product with few rows is as slow as its weights
are large. So they stay ops, and are computed in the registers of each kernel that reads them.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, TypeGuard

from xdsl.ir import Block, Operation, SSAValue

from mlc import reference
from mlc.base.dtypes import Array
from mlc.base.limits import MAX_WIDENED_BYTES, is_widening
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.walking import walk
from mlc.lowering.analysis.access import Elementwise, Index, Movement, operand_index

MAX_OPS = 40  # from the constants to the tensor, views included
_CHEAP_FUNCTIONS = frozenset(["add", "sub", "mul", "shl", "shr", "and", "or", "xor"])


def is_step(op: Operation | Block) -> TypeGuard[Elementwise | Movement]:
    """Whether the op is one of those that decode weights. None of them can raise, or needs a loop."""
    if isinstance(op, ten.FunctionOp):
        return op.FUNCTION.name in _CHEAP_FUNCTIONS
    return isinstance(op, ten.CastOp | ten.BitcastOp | ten.ResizeOp | ten.TransposeOp | ten.SliceOp)


class Derivation(NamedTuple):
    """The ops that make a tensor from constants, each after its operands."""

    ops: list[ten.TensorOp]

    @staticmethod
    def of(value: SSAValue) -> "Derivation | None":
        """How a value follows from constants and iotas, or None unless it does by a few steps on static sizes."""
        found: dict[ten.TensorOp, None] = {}

        def visit(value: SSAValue, depth: int) -> bool:
            op = value.owner
            if op in found:
                return True
            if isinstance(op, ten.ConstantOp):
                is_known = op.value.data.stored is not None
            elif depth < MAX_OPS and (is_step(op) or isinstance(op, ten.IotaOp)):
                is_known = all(types.is_tensor(operand) and visit(operand, depth + 1) for operand in op.operands)
            else:
                return False
            found[op] = None
            return is_known and len(found) <= MAX_OPS and None not in types.static_shape(value)

        return Derivation(list(found)) if visit(value, 0) else None

    @property
    def arrays(self) -> list[Array]:
        """The constant arrays that the derivation starts from, without the splats."""
        constants = (op.value.data for op in self.ops if isinstance(op, ten.ConstantOp))
        return [constant.array for constant in constants if not constant.is_splat]

    @property
    def is_widened(self) -> bool:
        """Whether the result is large, and has many more bytes than the constants behind it."""
        computed = [_bytes(op) for op in self.ops if isinstance(op, ten.FunctionOp | ten.CastOp)]
        held = sum(array.nbytes for array in self.arrays)
        return bool(computed and held) and is_widening(held, computed[-1])

    def is_computable(self, sizes: ten.Sizes) -> bool:
        """Whether the sizes of all ops fit. If not, the program raises at run time when it reaches the op."""
        return not any(sizes.requirements(op) for op in self.ops)

    def evaluated(self) -> Array:
        arrays: dict[SSAValue, Array] = {}
        sizes = ten.Sizes()
        for op in self.ops:
            numbers = [tuple(e.value or 0 for e in group) for group in sizes.exprs(op)]
            arrays[op.result] = reference.compute(op, [arrays[operand] for operand in op.operands], numbers)
        return arrays[self.ops[-1].result]


def _bytes(op: ten.TensorOp) -> int:
    return math.prod(size or 0 for size in types.static_shape(op.result)) * op.dtype.itemsize


def widening_ops(root: Operation) -> set[Operation]:
    """The steps of all the widened weights inside an op."""
    found: set[Operation] = set()
    for op in reversed(list(walk(root))):
        if op not in found and isinstance(op, ten.FunctionOp | ten.CastOp) and _bytes(op) > MAX_WIDENED_BYTES:
            derivation = Derivation.of(op.result)
            if derivation is not None and derivation.is_widened:
                found.update(step for step in derivation.ops if not isinstance(step, ten.ConstantOp))
    return found


class Read(NamedTuple):
    """An element of a tensor that no step computes, and the op that reads it."""

    source: SSAValue
    position: Index
    reader: Operation | None


def reads_behind(value: SSAValue, index: Index, sizes: ten.Sizes) -> Iterator[Read]:
    """The elements that one element of a tensor is decoded from."""
    pending = [Read(value, index, None)]
    seen = set[Read]()
    while pending:
        if not is_step(op := (read := pending.pop()).source.owner):
            yield read
            continue
        operands = {Read(tensor, operand_index(op, tensor, read.position, sizes), op): None for tensor in op.tensors}
        pending += [operand for operand in operands if operand not in seen]
        seen.update(operands)
