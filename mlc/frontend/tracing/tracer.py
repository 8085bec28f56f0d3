"""What stands in for an array while a program is traced."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import Expr, Shape
from mlc.base.dtypes import I64, DType
from mlc.base.errors import ArgumentError, UnsupportedError
from mlc.base.limits import MAX_OPS
from mlc.frontend.registry import lookup, missing
from mlc.frontend.tracing.places import placed

if TYPE_CHECKING:
    from mlc.frontend.tracing.trace import Scope

_BRANCH_HINT = (
    "Use mlc.cond, mlc.while_loop or mlc.where to branch on a value, and &, | and ~ for and, or and not.\n"
    "If it is an argument of a jitted function that seldom changes, name it in static_argnames."
)
_NUMBER_HINT = (
    "Use mlc.fori_loop for range, mlc.zeros or mlc.arange for NumPy's, and mlc.asarray(table)[i] for table[i].\n"
    "If it is an argument of a jitted function that seldom changes, name it in static_argnames."
)
_ARRAY_HINT = "Use mlc.asarray for np.asarray and np.array, and index a NumPy array as mlc.asarray(table)[i]."


def _method(name: str) -> Callable[..., Any]:
    def method(self: Tracer, *args: Any, **options: Any) -> Any:
        return lookup(name)(self, *args, **options)

    return method


def _in_place(name: str) -> Callable[..., NoReturn]:
    def method(self: Tracer, *args: Any, **options: Any) -> NoReturn:
        hint = f"Write x = np.{name}(x, ...) for x.{name}(...)."
        raise placed(UnsupportedError(f"a traced array cannot be changed in place, as x.{name} would", hint=hint))

    return method


def _unary(name: str) -> Callable[[Tracer], Tracer]:
    return lambda self: lookup("operator")(name, self)


def _binary(name: str) -> Callable[[Tracer, Any], Tracer]:
    return lambda self, other: lookup("operator")(name, self, other)


def _arithmetic(name: str) -> tuple[Callable[[Tracer, Any], Tracer], ...]:
    """The plain, the reflected and the augmented form of an operator."""
    return (
        _binary(name),
        lambda self, other: lookup("operator")(name, other, self),
        lambda self, other: lookup("operator.augmented")(name, self, other),
    )


class Tracer:
    """An immutable array whose elements exist only when the compiled program runs.

    `weak` marks a Python scalar, whose dtype yields to that of an array. `expr` is the value of an integer scalar in
    the algebra, where that is known. One that began there, as a size or a counter, has no SSA `value` of its own.
    """

    __slots__ = ("dtype", "expr", "scope", "sizes", "value", "weak")

    def __init__(
        self,
        scope: Scope,
        value: SSAValue | None,
        sizes: Shape,
        dtype: DType,
        weak: bool = False,
        expr: Expr | None = None,
    ) -> None:
        self.scope = scope
        self.value = value
        self.sizes = sizes
        self.dtype = dtype
        self.weak = weak
        self.expr = expr

    def with_weak(self, weak: bool) -> Tracer:
        return self if weak == self.weak else Tracer(self.scope, self.value, self.sizes, self.dtype, weak, self.expr)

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

    def __repr__(self) -> str:
        return f"Tracer({'Python ' if self.weak else ''}{self.dtype}{format_shape(self.sizes) if self.sizes else ''})"

    # Operators and methods, which the array functions define.

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floor_divide")
    __mod__, __rmod__, __imod__ = _arithmetic("remainder")
    __pow__, __rpow__, __ipow__ = _arithmetic("power")
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic("matmul")
    __and__, __rand__, __iand__ = _arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = _arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = _arithmetic("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("left_shift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("right_shift")
    __lt__, __le__, __gt__, __ge__ = map(_binary, ("less", "less_equal", "greater", "greater_equal"))
    __neg__, __pos__, __abs__, __invert__ = map(_unary, ("negative", "positive", "absolute", "invert"))

    def __eq__(self, other: object) -> Any:
        return lookup("operator")("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return lookup("operator")("not_equal", self, other)

    def __divmod__(self, other: Any) -> tuple[Tracer, Tracer]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tracer, Tracer]:
        return other // self, other % self

    def __getitem__(self, index: Any) -> Tracer:
        return lookup("ndarray.__getitem__")(self, index)

    all, any, argmax, argmin, max, min = map(_method, ("all", "any", "argmax", "argmin", "max", "min"))
    sum, prod, mean, std, var, trace = map(_method, ("sum", "prod", "mean", "std", "var", "trace"))
    cumsum, cumprod, clip, round, dot = map(_method, ("cumsum", "cumprod", "clip", "round", "dot"))
    astype, copy, conj, conjugate = map(_method, ("astype", "copy", "conjugate", "conjugate"))
    ravel, flatten, squeeze, swapaxes = map(_method, ("ravel", "ravel", "squeeze", "swapaxes"))
    take, choose, repeat, diagonal = map(_method, ("take", "choose", "repeat", "diagonal"))
    argsort, argpartition, searchsorted, nonzero = map(_method, ("argsort", "argpartition", "searchsorted", "nonzero"))
    sort, partition = map(_in_place, ("sort", "partition"))
    view, __round__ = map(_method, ("ndarray.view", "ndarray.__round__"))
    T, mT = property(_method("transpose")), property(_method("matrix_transpose"))
    real, imag, flat = property(_method("real")), property(_method("imag")), property(_method("ravel"))
    at = property(_method("ndarray.at"), doc="`x.at[index].set(v)` is a copy of x with those elements replaced.")

    def reshape(self, *shape: Any, **options: Any) -> Tracer:
        return lookup("reshape")(self, *([shape] if len(shape) > 1 else shape), **options)

    def transpose(self, *axes: Any) -> Tracer:
        return lookup("transpose")(self, *([axes] if len(axes) > 1 else axes))

    def compress(self, condition: Any, *args: Any, **options: Any) -> Tracer:
        return lookup("compress")(condition, self, *args, **options)

    def __len__(self) -> int:
        if not self.sizes:
            raise placed(ArgumentError("a scalar has no length, and cannot be iterated over"))
        if self.sizes[0].value is None:
            hint = "Use x.shape[0] for len(x), and mlc.scan or mlc.fori_loop to iterate."
            raise placed(UnsupportedError("the length of this array is not known until the program runs", hint=hint))
        return self.sizes[0].value

    def __iter__(self) -> Iterator[Tracer]:
        if len(self) > MAX_OPS:
            message = f"iterating over {len(self):,} rows takes more than {MAX_OPS:,} ops"
            raise placed(UnsupportedError(message, hint="Use mlc.scan or mlc.fori_loop."))
        return (self[position] for position in range(len(self)))

    def __copy__(self) -> Tracer:
        return self

    def __deepcopy__(self, memo: Any) -> Tracer:
        return self

    # NumPy's protocols.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if getattr(np, ufunc.__name__, None) is not ufunc:
            raise placed(UnsupportedError(f"{ufunc.__name__} is not one of NumPy's own ufuncs, so is not supported"))
        if method == "__call__":
            return lookup(ufunc.__name__)(*inputs, **options)
        return lookup(f"ufunc.{method}")(ufunc, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return lookup(f"{function.__module__}.{function.__name__}".removeprefix("numpy."))(*args, **options)

    # What needs the elements, or would change them.

    def __bool__(self) -> bool:
        return bool(self._known("a Python bool", _BRANCH_HINT))

    def __index__(self) -> int:
        return self._known("a Python int", _NUMBER_HINT)

    def __float__(self) -> float:
        return float(self._known("a Python float", "Use x.astype for float(x), and NumPy's functions for math's."))

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise self._unknown("a NumPy array", _ARRAY_HINT)

    def item(self, *position: Any) -> NoReturn:
        raise self._unknown("a Python scalar", "Use it as it is, or return it.")

    def tolist(self) -> NoReturn:
        raise self._unknown("a list of Python scalars", "Use it as it is, or return it.")

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        hint = "Write x = x.at[i].set(v) for x[i] = v, and x = x.at[i].add(v) for x[i] += v."
        raise placed(UnsupportedError("a traced array cannot be changed in place", hint=hint))

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("_") or not hasattr(np.ndarray, name):
                raise AttributeError(f"a traced array has no attribute {name!r}", name=name, obj=self)
            raise missing(f"ndarray.{name}")

    def _known(self, wanted: str, hint: str) -> int:
        if self.expr is None or self.expr.value is None:
            raise self._unknown(wanted, hint)
        return self.expr.value

    def _unknown(self, wanted: str, hint: str) -> Exception:
        message = f"{self!r} has no value until the program runs, so cannot be used as {wanted}"
        return placed(UnsupportedError(message, hint=hint))


def number(scope: Scope, value: Expr) -> Any:
    """An expression as a Python int, which is traced unless it is a constant."""
    return Tracer(scope, None, (), I64, True, value) if value.value is None else value.value


def format_shape(sizes: Shape) -> str:
    return str(tuple([size.value for size in sizes])).replace("None", "?")
