"""The range of an integer, from the arithmetic that makes it. A gather whose index is in range needs no check."""

from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import SSAValue

from mlc.base import dtypes
from mlc.dialects import types

Range = tuple[int, int]
_MAX_DEPTH = 100  # ops to look back through

_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    arith.AddiOp: int.__add__,
    arith.SubiOp: int.__sub__,
    arith.MuliOp: int.__mul__,
    arith.MinSIOp: min,
    arith.MaxSIOp: max,
}


class Ranges:
    """Inclusive bounds of scalars, read as signed; a bool is 0 or 1."""

    def __init__(self, of_index: Callable[[SSAValue], Range]) -> None:
        self.of_index = of_index
        self.known: dict[SSAValue, Range] = {}
        self.depth = 0

    def __call__(self, value: SSAValue) -> Range:
        if types.is_index(value):
            return self.of_index(value)
        if value not in self.known:
            least, most = whole = dtypes.limits(types.dtype_of(value))
            self.depth += 1
            try:
                found = self._derive(value) if self.depth < _MAX_DEPTH and most > 1 else None
            finally:
                self.depth -= 1
            self.known[value] = found if found and least <= found[0] and found[1] <= most else whole  # else it wraps
        return self.known[value]

    def _derive(self, value: SSAValue) -> Range | None:
        match op := value.owner:
            case arith.ConstantOp() if isinstance(op.value, IntegerAttr):
                return op.value.value.data, op.value.value.data
            case arith.IndexCastOp() | arith.TruncIOp():
                return self(op.input)
            case arith.ExtSIOp() if types.dtype_of(op.input) != dtypes.BOOL:
                return self(op.input)
            case arith.ExtUIOp():
                narrow = self(op.input)
                return narrow if narrow[0] >= 0 else dtypes.limits(dtypes.unsigned(types.dtype_of(op.input)))
            case arith.SelectOp():
                lows, highs = zip(self(op.lhs), self(op.rhs), strict=True)
                return min(lows), max(highs)
            case arith.AndIOp():
                highs = [high for low, high in map(self, op.operands) if low >= 0]
                return (0, min(highs)) if highs else None
            case arith.SignlessIntegerBinaryOperation() if type(op) in _ARITHMETIC:
                corners = [_ARITHMETIC[type(op)](a, b) for a in self(op.lhs) for b in self(op.rhs)]
                return min(corners), max(corners)
            case _:
                return None
