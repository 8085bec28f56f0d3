"""The type of a value where control flow joins: a loop's carry, or the result of a branch.

The IR wants one exact type there. A size that is not the same on every path becomes `?`, and a Python scalar takes the
dtype of the arrays on the other paths.
"""

from dataclasses import dataclass, field

import numpy as np
from xdsl.ir import Attribute, Operation, SSAValue

from mlc.base.algebra import Expr
from mlc.base.dtypes import DType
from mlc.base.errors import Place
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.attributes import place_of
from mlc.frontend.tracing import promotion
from mlc.frontend.tracing.promotion import Operand
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer


@dataclass(frozen=True)
class Slot:
    sizes: tuple[Expr | None, ...]  # None where the paths differ
    dtype: DType
    weak: bool
    place: Place | None = field(default=None, compare=False)

    @staticmethod
    def of(x: Operand) -> "Slot":
        if not isinstance(x, Tracer):
            return Slot((), promotion.dtype_of(x), True)
        owner = None if x.value is None else x.value.owner
        return Slot(x.sizes, x.dtype, x.weak, place_of(owner) if isinstance(owner, Operation) else None)

    @property
    def static_shape(self) -> types.StaticShape:
        return tuple(None if size is None else size.value for size in self.sizes)

    @property
    def type(self) -> Attribute:
        return types.tensor_type(self.static_shape, self.dtype)

    @property
    def dtype_name(self) -> str:
        return f"Python {type(self.dtype.type().item()).__name__}" if self.weak else self.dtype.name

    def absorbs(self, other: "Slot") -> bool:
        """Whether values of the other slot can take this one's dtype."""
        if not other.weak:
            return not self.weak and self.dtype == other.dtype
        return bool(np.result_type(self.dtype, other.dtype.type().item()) == self.dtype)

    def joined(self, other: "Slot") -> "Slot":
        """This slot's dtype, with the sizes that both have."""
        sizes = tuple(a if a == b else None for a, b in zip(self.sizes, other.sizes, strict=True))
        return Slot(sizes, self.dtype, self.weak, self.place)

    def put(self, x: Operand) -> SSAValue:
        """A value of exactly this type."""
        trace, x = current(), promotion.convert(x, self.dtype)
        value = trace.value(x)
        if types.static_shape(value) == self.static_shape:
            return value
        return trace.add(ten.AsShapeOp(value, x.sizes, like=self.static_shape)).result

    def take(self, value: SSAValue) -> Tracer:
        """A tracer for a block argument or a result. It tells the compiler of the dynamic sizes that do not change."""
        trace = current()
        own = trace.sizes.shape(value) if None in self.sizes else ()
        sizes = tuple(own[axis] if size is None else size for axis, size in enumerate(self.sizes))
        if any(size is not None and size.value is None for size in self.sizes):
            value = trace.add(ten.AsShapeOp(value, sizes)).result
        return trace.tensor(value, sizes).with_weak(self.weak)
