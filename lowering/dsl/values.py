"""Scalars and vectors in registers. Their operators are the machine's: NumPy's rules are built on top of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation

from mlc.base import algebra, dtypes
from mlc.base.algebra import Expr
from mlc.base.dtypes import BOOL, F32, I32, I64, U16, U32, DType, is_bfloat16, is_float, is_integer, is_signed, widened
from mlc.dialects import llx, loop, types
from mlc.dialects.index import MAX_WEIGHT
from mlc.lowering.dsl.emitter import Emitter

Operand: TypeAlias = "Val | int | float"
"""A Python number takes the dtype of the value it meets, and a scalar is spread over that value's lanes."""


class Val:
    """A value of a dtype, which gives integers their sign.

    An integer that is known to equal an index expression keeps that, and is computed only if it is needed as data.
    So a gather at `arange(n) + 1` is a plain offset, whose bounds the algebra can prove.
    """

    def __init__(self, k: Emitter, dtype: DType, source: SSAValue | Expr) -> None:
        self.k = k
        self.dtype = dtype
        self.source = source
        self.lanes = 1 if isinstance(source, Expr) else types.lanes_of(source)

    @staticmethod
    def constant(k: Emitter, value: float, dtype: DType) -> Val:
        if is_float(dtype):
            return Val(k, dtype, k.constant(value, dtype))
        low, high = dtypes.limits(dtype)
        return Val(k, dtype, algebra.expr((int(value) - low) % (high - low + 1) + low))

    @staticmethod
    def of_index(k: Emitter, e: Expr, dtype: DType = I64) -> Val:
        return Val(k, I64, e).astype(dtype)

    @staticmethod
    def wrap(k: Emitter, value: SSAValue, dtype: DType | None = None) -> Val:
        """A `Val` for an SSA value that exists already."""
        if types.is_index(value):
            return Val.of_index(k, k.symbols(value), dtype or I64)
        dtype = dtype or types.dtype_of(value)
        if isinstance(op := value.owner, arith.ConstantOp) and isinstance(op.value, IntegerAttr):
            return Val.constant(k, op.value.value.data, dtype)
        return Val(k, dtype, value)

    @property
    def expr(self) -> Expr | None:
        return self.source if isinstance(self.source, Expr) else None

    @property
    def number(self) -> float | None:
        """The value, if it is a scalar constant."""
        if isinstance(self.source, Expr):
            return self.source.value
        op = self.source.owner
        return op.value.value.data if isinstance(op, arith.ConstantOp) and isinstance(op.value, FloatAttr) else None

    @property
    def ssa(self) -> SSAValue:
        if not isinstance(self.source, Expr):
            return self.source
        if self.source.value is not None:
            return self.k.constant(self.source.value, self.dtype)
        index = index_value(self.k, self.source)
        return self.k.instruction(arith.IndexCastOp, [index], types.scalar_type(self.dtype))

    def as_index(self) -> Expr:
        """A scalar integer as an index. A uint64 beyond the range of one saturates."""
        if self.expr is not None:
            return algebra.minimum(self.expr, algebra.INT_MAX) if self.expr.value is not None else self.expr
        value = self.min(algebra.INT_MAX) if self.dtype == dtypes.U64 else self
        signed = value if is_signed(value.dtype) else value.astype(I64)
        return self.k.symbols(self.k.instruction(arith.IndexCastOp, [signed.ssa], types.index))

    def like(self, other: Operand) -> Val:
        return other if isinstance(other, Val) else Val.constant(self.k, other, self.dtype)

    def spread(self, lanes: int) -> Val:
        """A scalar in each of that many lanes."""
        if lanes == self.lanes:
            return self
        assert self.lanes == 1
        scalar = self.ssa
        vector = types.register_type(self.dtype, lanes)
        return Val(self.k, self.dtype, self.k.pure(lanes, lambda: llx.SplatOp(scalar, vector), [scalar]))

    def apply(
        self, kind: type[IRDLOperation], *others: Operand, dtype: DType | None = None, predicate: str = ""
    ) -> Val:
        """An `arith` or `math` op with this as its first operand."""
        operands = [self, *map(self.like, others)]
        lanes = max(operand.lanes for operand in operands)
        dtype = dtype or self.dtype
        if is_bfloat16(self.dtype) and kind is not arith.BitcastOp:  # no machine computes with it
            first, *rest = (operand.astype(F32) for operand in operands)
            return first.apply(kind, *rest, dtype=widened(dtype), predicate=predicate).astype(dtype)
        values = [operand.spread(lanes).ssa for operand in operands]
        return Val(self.k, dtype, self.k.instruction(kind, values, types.register_type(dtype, lanes), predicate))

    def intrinsic(self, name: str, *others: Operand, dtype: DType | None = None, lanes: int | None = None) -> Val:
        operands = [self, *map(self.like, others)]
        widest = max(operand.lanes for operand in operands)
        dtype = dtype or self.dtype
        values = [operand.spread(widest).ssa for operand in operands]
        result = types.register_type(dtype, lanes or widest)
        called = self.k.pure((name, id(result)), lambda: llx.IntrinsicOp(name, values, [result]), values)
        return Val(self.k, dtype, called)

    def _arithmetic(self, symbol: str, other: Operand) -> Val:
        other = self.like(other)
        assert other.dtype == self.dtype, (self.dtype, other.dtype)
        if self.expr is not None and other.expr is not None:
            a, b = self.expr, other.expr
            exact = a + b if symbol == "+" else a - b if symbol == "-" else a * b
            if exact.value is not None:
                return Val.constant(self.k, exact.value, self.dtype)
            if _fits(exact, self.dtype) and exact.weight <= MAX_WEIGHT:
                return Val(self.k, self.dtype, exact)
        on_integers, on_floats = _ARITHMETIC[symbol]
        return self.apply(on_floats if is_float(self.dtype) else on_integers, other)

    def __add__(self, other: Operand) -> Val:
        return self._arithmetic("+", other)

    def __sub__(self, other: Operand) -> Val:
        return self._arithmetic("-", other)

    def __mul__(self, other: Operand) -> Val:
        return self._arithmetic("*", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Val:
        return self.like(other) - self

    def __truediv__(self, other: Operand) -> Val:
        """Division. On integers it rounds towards zero, and the caller must rule out a divisor of 0 and overflow."""
        if is_float(self.dtype):
            return self.apply(arith.DivfOp, other)
        return self.apply(arith.DivSIOp if is_signed(self.dtype) else arith.DivUIOp, other)

    def __rtruediv__(self, other: float) -> Val:
        return self.like(other) / self

    def floor_divide(self, divisor: Val, *, may_be_negative: bool = True) -> Val:
        """Integer division that rounds down, by a positive divisor."""
        if divisor.is_power_of_two:
            return self >> int(divisor.number or 1).bit_length() - 1
        unsigned = dtypes.unsigned(self.dtype)
        if not is_signed(self.dtype) or not may_be_negative:
            return (self.astype(unsigned) / divisor.astype(unsigned)).astype(self.dtype)
        sign = self >> dtypes.bits(self.dtype) - 1  # floor(a / b) is ~(~a / b) for a negative a
        return (self ^ sign).floor_divide(divisor, may_be_negative=False) ^ sign

    def floor_remainder(self, divisor: Val, *, may_be_negative: bool = True) -> Val:
        if divisor.is_power_of_two:
            return self & divisor - 1
        return self - self.floor_divide(divisor, may_be_negative=may_be_negative) * divisor

    @property
    def is_power_of_two(self) -> bool:
        """Whether this integer is known to be one."""
        return self.number is not None and self.number > 0 and int(self.number).bit_count() == 1

    def __neg__(self) -> Val:
        return self.apply(arith.NegfOp) if is_float(self.dtype) else 0 - self

    def __abs__(self) -> Val:
        if is_float(self.dtype):
            return self.apply(math.AbsFOp)
        return self.max(-self) if is_signed(self.dtype) else self

    def __and__(self, other: Operand) -> Val:
        return self.apply(arith.AndIOp, other)

    def __or__(self, other: Operand) -> Val:
        return self.apply(arith.OrIOp, other)

    def __xor__(self, other: Operand) -> Val:
        return self.apply(arith.XOrIOp, other)

    def __invert__(self) -> Val:
        return self ^ -1

    def __lshift__(self, other: Operand) -> Val:
        """A left shift. As for `>>`, the count must be less than the width."""
        return self.apply(arith.ShLIOp, other)

    def __rshift__(self, other: Operand) -> Val:
        return self.apply(arith.ShRSIOp if is_signed(self.dtype) else arith.ShRUIOp, other)

    def _compare(self, relation: str, other: Operand) -> Val:
        if is_float(self.dtype):
            return self.apply(arith.CmpfOp, other, dtype=BOOL, predicate=("u" if relation == "ne" else "o") + relation)
        sign = "" if relation in ("eq", "ne") else "s" if is_signed(self.dtype) else "u"
        return self.apply(arith.CmpiOp, other, dtype=BOOL, predicate=sign + relation)

    def eq(self, other: Operand) -> Val:
        return self._compare("eq", other)

    def ne(self, other: Operand) -> Val:
        """Not equal, which is the one comparison that is true of a NaN."""
        return self._compare("ne", other)

    def __lt__(self, other: Operand) -> Val:
        return self._compare("lt", other)

    def __le__(self, other: Operand) -> Val:
        return self._compare("le", other)

    def __gt__(self, other: Operand) -> Val:
        return self._compare("gt", other)

    def __ge__(self, other: Operand) -> Val:
        return self._compare("ge", other)

    def __bool__(self) -> bool:
        raise TypeError("a Val has no value until the kernel runs: use select, or KernelBuilder.when")

    def is_nan(self) -> Val:
        return self.ne(self)

    def select(self, if_true: Operand, if_false: Operand) -> Val:
        """Choose by this bool. At least one of the choices is a Val."""
        typed = if_true if isinstance(if_true, Val) else if_false
        assert isinstance(typed, Val)
        a, b = typed.like(if_true), typed.like(if_false)
        if self.number is not None:
            return a if self.number else b
        return self.apply(arith.SelectOp, a, b, dtype=typed.dtype)

    def min(self, other: Operand) -> Val:
        """The lesser value. If either float is NaN it is `other`, which makes this one instruction."""
        if is_float(self.dtype):
            return (self < other).select(self, other)
        return self.apply(arith.MinSIOp if is_signed(self.dtype) else arith.MinUIOp, other)

    def max(self, other: Operand) -> Val:
        """The greater value. If either float is NaN it is `other`."""
        if is_float(self.dtype):
            return (self > other).select(self, other)
        return self.apply(arith.MaxSIOp if is_signed(self.dtype) else arith.MaxUIOp, other)

    def fma(self, factor: Operand, addend: Operand) -> Val:
        """self * factor + addend, rounded once."""
        return self.apply(math.FmaOp, factor, addend)

    def sqrt(self) -> Val:
        return self.apply(math.SqrtOp)

    def floor(self) -> Val:
        return self.apply(math.FloorOp)

    def trunc(self) -> Val:
        return self.apply(math.TruncOp)

    def rint(self) -> Val:
        return self.apply(math.RoundEvenOp)

    def copysign(self, sign: Operand) -> Val:
        return self.apply(math.CopySignOp, sign)

    def astype(self, dtype: DType) -> Val:
        """C's conversion. A float must be in range of an integer dtype, and bool takes an integer's low bit."""
        source = self.dtype
        if source == dtype:
            return self
        if self.expr is not None and self.expr.value is not None and not is_float(dtype):
            return Val.constant(self.k, self.expr.value, dtype)
        if self.expr is not None and is_integer(dtype) and _fits(self.expr, dtype):
            return Val(self.k, dtype, self.expr)
        if is_bfloat16(source):
            return (self.view(U16).astype(U32) << 16).view(F32).astype(dtype)
        if is_bfloat16(dtype):
            return self.astype(F32)._upper_half().view(dtype)
        wider = dtypes.bits(dtype) > dtypes.bits(source)
        if is_float(source):
            to_integer = arith.FPToSIOp if is_signed(dtype) else arith.FPToUIOp
            kind = to_integer if not is_float(dtype) else arith.ExtFOp if wider else arith.TruncFOp
        elif is_float(dtype):
            if self.expr is not None and source != I32 and _fits(self.expr, I32):
                return self.astype(I32).astype(dtype)  # few CPUs convert vectors of 64-bit integers
            kind = arith.SIToFPOp if is_signed(source) else arith.UIToFPOp
        elif dtypes.bits(dtype) == dtypes.bits(source):
            return Val(self.k, dtype, self.ssa)
        else:
            kind = arith.TruncIOp if not wider else arith.ExtSIOp if is_signed(source) else arith.ExtUIOp
        return self.apply(kind, dtype=dtype)

    def _upper_half(self) -> Val:
        """The bits of the bfloat16 that is nearest to this float32, with ties to even."""
        bits = self.view(U32)
        rounded = bits + (bits >> 16 & 1) + 0x7FFF
        quiet_nan = bits | 1 << 22
        return (self.is_nan().select(quiet_nan, rounded) >> 16).astype(U16)

    def view(self, dtype: DType) -> Val:
        """The same bits as another dtype."""
        if dtype == self.dtype or not (is_float(self.dtype) or is_float(dtype)):
            return self.astype(dtype)
        return self.apply(arith.BitcastOp, dtype=dtype)

    def words(self) -> Val:
        """The bits of a vector of narrow integers as int32s, of which there may be just one."""
        vector = self.ssa
        result = types.register_type(I32, self.lanes * self.dtype.itemsize // I32.itemsize)
        return Val(self.k, I32, self.k.pure("words", lambda: llx.CastOp("bitcast", vector, result), [vector]))

    def any(self) -> Val:
        """Whether any lane of this bool is true, as a scalar."""
        return self if self.lanes == 1 else self.intrinsic("vector.reduce.or", lanes=1)

    def bits(self) -> Val:
        """8, 16, 32 or 64 lanes of bool as the bits of an int64, the first lane lowest."""
        vector = self.ssa
        packed = dtypes.sized("u", self.lanes // 8)
        cast = self.k.pure("bits", lambda: llx.CastOp("bitcast", vector, types.scalar_type(packed)), [vector])
        return Val(self.k, packed, cast).astype(I64)

    def count(self) -> Val:
        """How many lanes of this bool are true."""
        return self.bits().intrinsic("ctpop")

    def trailing_zeros(self) -> Val:
        return self.intrinsic("cttz", Val.constant(self.k, 0, BOOL))

    def lane(self, number: Val | int) -> Val:
        if self.lanes == 1:
            return self
        vector = self.ssa
        position = number.ssa if isinstance(number, Val) else self.k.constant(number, I32)
        return Val(self.k, self.dtype, self.k.pure("lane", lambda: llx.LaneOp(vector, position), [vector, position]))

    def shuffle(self, lanes: Sequence[int], other: Operand | None = None) -> Val:
        """Pick lanes of this vector; those of `other` are numbered after them."""
        picks = tuple(lanes)
        second = self if other is None else self.like(other).spread(self.lanes)
        if len(picks) == 1:
            return (self if picks[0] < self.lanes else second).lane(picks[0] % self.lanes)
        a, b = self.ssa, second.ssa
        return Val(self.k, self.dtype, self.k.pure(picks, lambda: llx.ShuffleOp(a, b, picks), [a, b]))

    def reversed(self) -> Val:
        return self.shuffle(range(self.lanes - 1, -1, -1))

    def padded(self, lanes: int, fill: Operand) -> Val:
        """This value in more lanes. The new ones hold `fill`."""
        if lanes == self.lanes:
            return self
        if self.lanes == 1:
            return self.spread(lanes).shuffle([0, *[lanes] * (lanes - 1)], fill)
        return self.shuffle([min(lane, self.lanes) for lane in range(lanes)], fill)


_ARITHMETIC: dict[str, tuple[type[IRDLOperation], type[IRDLOperation]]] = {
    "+": (arith.AddiOp, arith.AddfOp),
    "-": (arith.SubiOp, arith.SubfOp),
    "*": (arith.MuliOp, arith.MulfOp),
}


def _fits(e: Expr, dtype: DType) -> bool:
    low, high = dtypes.limits(dtype)
    return low <= e.bounds[0] and e.bounds[1] <= min(high, algebra.INT_MAX)


def index_value(k: Emitter, e: Expr) -> SSAValue:
    """An SSA value of type index."""
    if isinstance(var := e.atom, algebra.Var):
        return var.payload
    value = k.pure("index", lambda: loop.IndexOp(e), exprs=[e])
    if e.weight <= MAX_WEIGHT:
        k.symbols.known[value] = e
    return value
