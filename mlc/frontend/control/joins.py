"""The type of a value where control flow joins: a loop's carry, or the result of a branch.

The IR wants one exact type there. A size that is not the same on every path becomes `?`, and a Python scalar takes the
dtype of the arrays on the other paths.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from xdsl.ir import Attribute, Operation, SSAValue

from mlc.base.algebra import INT_MAX, INT_MIN, ZERO, Expr
from mlc.base.dtypes import I64, DType
from mlc.base.errors import Place
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.attributes import place_of
from mlc.frontend.tracing import ops, promotion
from mlc.frontend.tracing.promotion import Operand
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import ANY_INT, SMALL, Tracer, is_small


@dataclass(frozen=True)
class TensorForm:
    """What is known of a tensor where paths meet: its dtype, and the sizes on which all paths agree."""

    sizes: tuple[Expr | None, ...]  # None where the paths differ
    dtype: DType
    weak: bool
    place: Place | None = field(default=None, compare=False)
    bounds: tuple[int, int] = ANY_INT  # of a Python int, in a few coarse steps so that a loop soon finds them

    @staticmethod
    def of(x: Operand) -> "TensorForm":
        if not isinstance(x, Tracer):
            return TensorForm((), promotion.dtype_of(x), True, None, _coarse(x, x) if type(x) is int else ANY_INT)
        owner = None if x.value is None else x.value.owner
        place = place_of(owner) if isinstance(owner, Operation) else None
        return TensorForm(x.sizes, x.dtype, x.weak, place, _coarse(*x.bounds) if x.weak and x.dtype == I64 else ANY_INT)

    @property
    def static_shape(self) -> types.StaticShape:
        return tuple(None if size is None else size.value for size in self.sizes)

    @property
    def type(self) -> Attribute:
        return types.tensor_type(self.static_shape, self.dtype)

    @property
    def dtype_name(self) -> str:
        return f"Python {type(self.dtype.type().item()).__name__}" if self.weak else self.dtype.name

    def absorbs(self, other: "TensorForm") -> bool:
        """Whether values of the other form can take this one's dtype."""
        if not other.weak:
            return not self.weak and self.dtype == other.dtype
        return bool(np.result_type(self.dtype, other.dtype.type().item()) == self.dtype)

    def joined(self, other: "TensorForm") -> "TensorForm":
        """This form's dtype, with the sizes that both have."""
        sizes = tuple(a if a == b else None for a, b in zip(self.sizes, other.sizes, strict=True))
        if self.bounds == ANY_INT or other.dtype != I64:
            return replace(self, sizes=sizes)
        bounds = min(self.bounds[0], other.bounds[0]), max(self.bounds[1], other.bounds[1])
        return replace(self, sizes=sizes, bounds=bounds)

    def like(self, earlier: "TensorForm") -> "TensorForm":
        """This form, widened as `earlier` was when the same loop was traced before.

        It takes the earlier dtype and unknown sizes, but keeps its own other sizes, since the earlier ones were other
        variables.
        """
        if len(self.sizes) != len(earlier.sizes):
            return earlier
        sizes = tuple(None if old is None else new for new, old in zip(self.sizes, earlier.sizes, strict=True))
        return replace(earlier, sizes=sizes).joined(replace(self, sizes=sizes))

    def outside(self, scope: Scope) -> "TensorForm":
        """The form as seen from outside a block, which loses the sizes that only the block knows."""
        return replace(self, sizes=tuple(None if size is None or scope.defines(size) else size for size in self.sizes))

    def blank(self) -> Tracer:
        """A value for a path on which nothing will read it."""
        sizes = tuple(ZERO if size is None else size for size in self.sizes)
        return ops.empty(sizes, self.dtype) if sizes else ops.scalar(0, self.dtype)

    def put(self, x: Operand) -> SSAValue:
        """The operand as an SSA value of exactly this type, to pass into a loop or out of a block."""
        trace = current()
        x = promotion.convert(x, self.dtype)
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
        return trace.tensor(value, sizes).with_weak(self.weak, self.bounds)


def _coarse(low: int, high: int) -> tuple[int, int]:
    """Bounds rounded outwards to one of a few values, so that the bounds of a carry settle in a few attempts."""
    least = 0 if low >= 0 else -SMALL if is_small(low) else INT_MIN
    most = SMALL if is_small(high) else INT_MAX
    return least, most
