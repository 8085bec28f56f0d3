"""What stands in for an array or a number while a program is traced."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, INT_MIN, Expr, Shape
from mlc.base.dtypes import I64, DType
from mlc.frontend.tracing.scopes import Scope

ANY_INT = (INT_MIN, INT_MAX)
SMALL = 2**60 - 3
"""The bound of an int that began below half of this, and has only been counted up and down in small steps since.

That would take years to get here, so it needs no check. No other arithmetic is likely to give this very number.
"""


def is_small(bound: int) -> bool:
    """Whether a bound is far inside 64 bits, or is the marker `SMALL`."""
    return abs(bound) <= SMALL // 2 + 1 or abs(bound) == SMALL


class Traced:
    """An array or a number whose elements exist only when the compiled program runs.

    Its operators and methods are defined by the array functions, which are written in terms of this class. So they are
    only declared here, and `arrays/methods.py` adds them.
    """

    __slots__ = ("dtype", "scope", "sizes")
    __hash__ = None  # pyright: ignore[reportAssignmentType]
    dtype: DType
    scope: Scope
    sizes: Shape

    @property
    def shape(self) -> tuple[Any, ...]:
        """An int for each static size, and a traced Python int for each dynamic one."""
        return tuple([number(self.scope, size) for size in self.sizes])

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def size(self) -> Any:
        return number(self.scope, algebra.product(self.sizes))

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    if TYPE_CHECKING:

        def __add__(self, other: Any, /) -> Tracer: ...
        def __neg__(self) -> Tracer: ...
        def __eq__(self, other: object) -> Any: ...
        def __ne__(self, other: object) -> Any: ...
        def __divmod__(self, other: Any) -> tuple[Tracer, Tracer]: ...
        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[Tracer]: ...
        def __index__(self) -> int: ...
        def __getattr__(self, name: str) -> Any: ...

        __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __matmul__ = __add__
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = __rmatmul__ = __add__
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __add__
        __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __getitem__ = __add__
        __pos__ = __abs__ = __invert__ = __neg__


class Tracer(Traced):
    """An immutable value. Users meet it as a scalar, and the array functions also as the contents of an array.

    `weak` marks a Python scalar, whose dtype yields to that of an array. `expr` is the value of an integer scalar in
    the algebra, where that is known. One that began there, as a size or a counter, has no SSA `value` of its own.
    `bounds` is the range of a Python int, by which its arithmetic can go without a check for overflow.
    """

    __slots__ = ("bounds", "expr", "value", "weak")

    def __init__(
        self,
        scope: Scope,
        value: SSAValue | None,
        sizes: Shape,
        dtype: DType,
        weak: bool = False,
        expr: Expr | None = None,
        bounds: tuple[int, int] = ANY_INT,
    ) -> None:
        self.scope = scope
        self.value = value
        self.sizes = sizes
        self.dtype = dtype
        self.weak = weak
        self.expr = expr
        self.bounds = bounds if expr is None else (max(expr.bounds[0], bounds[0]), min(expr.bounds[1], bounds[1]))

    def with_weak(self, weak: bool, bounds: tuple[int, int] = ANY_INT) -> Tracer:
        """The same value, marked as a Python scalar or as not one, and with these bounds if it is a Python int."""
        if weak == self.weak and bounds is ANY_INT:
            return self
        return Tracer(self.scope, self.value, self.sizes, self.dtype, weak, self.expr, bounds)

    def __repr__(self) -> str:
        return f"Tracer({'Python ' if self.weak else ''}{self.dtype}{format_shape(self.sizes) if self.sizes else ''})"


def number(scope: Scope, value: Expr) -> Any:
    """An expression as a Python int, which is traced unless it is a constant."""
    return Tracer(scope, None, (), I64, True, value) if value.value is None else value.value


def format_shape(sizes: Shape) -> str:
    return str(tuple([size.value for size in sizes])).replace("None", "?")
