"""The operators, methods and attributes of traced values. Importing this module adds them to their classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np

from mlc.base import algebra
from mlc.base.dtypes import I64, is_complex, is_float, is_inexact
from mlc.base.errors import ArgumentError, UnsupportedError
from mlc.base.limits import MAX_OPS
from mlc.frontend import functions
from mlc.frontend.arrays import access, indexing, operators, scalars, writes
from mlc.frontend.arrays.array import TracedArray, frozen
from mlc.frontend.arrays.dispatch import DEFINITIONS, UNSUPPORTED_HINT, definition, numpy_name, on_arrays, scipy_name
from mlc.frontend.tracing import arguments, ops, promotion, provenance
from mlc.frontend.tracing.places import placed
from mlc.frontend.tracing.trace import Host, active, library_code, state
from mlc.frontend.tracing.tracer import Traced, Tracer, number

_NATIVE_HINT = (
    "Branches, loops and NumPy's constructors work on run-time values in a jitted function whose source can be read.\n"
    "Elsewhere use mlc.cond, mlc.while_loop and mlc.fori_loop, and mlc's own functions, such as mlc.asarray."
)
# The methods that are NumPy's function of the same name.
_SAME_AS_FUNCTION = """all any argmax argmin argpartition argsort astype choose cumprod cumsum diagonal dot max mean
    min nonzero prod ravel repeat round searchsorted squeeze std sum swapaxes take trace var clip
    put""".split()
_FLAG_NAMES = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable"}


class MissingError(UnsupportedError, AttributeError):
    """A function that mlc lacks. It is an AttributeError too, so that `hasattr` answers no."""


def refuse_attribute(name: str) -> NoReturn:
    """`mlc.__getattr__`, which tells an array function that mlc lacks from a misspelling."""
    if not name.startswith("_") and callable(vars(np).get(name)):
        raise placed(MissingError(f"mlc.{name} is not supported", hint=UNSUPPORTED_HINT))
    raise AttributeError(f"module 'mlc' has no attribute {name!r}")


def python_type(x: Traced) -> type[Any]:
    """The type that the value has when the function runs in Python."""
    if isinstance(x, TracedArray) or x.ndim:
        return np.ndarray
    if isinstance(x, Tracer) and x.weak:
        zero: object = x.dtype.type().item()
        return type(zero)
    return x.dtype.type


@on_arrays
def plain_value(x: Traced, wanted: str, hint: str = _NATIVE_HINT) -> Any:
    """The array or the scalar that Python would have here. It must not depend on anything known only at run time."""
    if isinstance(x, Tracer) and x.expr is not None and x.expr.value is not None:
        return python_type(x)(x.expr.value)
    value = frozen(x)
    with library_code():
        elements = provenance.value_of(value, wanted, hint) if isinstance(value, Tracer) else value
    return elements if python_type(x) is np.ndarray else python_type(x)(elements)


@on_arrays
def sole_element(x: Traced, problem: str) -> Tracer:
    """The element of an array that must have exactly one, as a scalar."""
    with library_code():
        elements = promotion.array(frozen(x))
        count = algebra.product(x.sizes)
        arguments.require_equal(count, algebra.ONE, problem)
        return x if isinstance(x, Tracer) and not x.ndim else ops.reshape(elements, ())


@dataclass(frozen=True, eq=False)
class Flat:
    """`x.flat`"""

    base: Any

    def __getitem__(self, index: Any) -> Any:
        return functions.copy(self.base.ravel())[index] if self.base.ndim != 1 else _copy_of(self.base[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        writes.assign_flat(self.base, index, value)

    def __len__(self) -> int:
        return len(self.base.ravel())

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def copy(self) -> Any:
        return self.base.flatten()


def _copy_of(x: Any) -> Any:
    return x.copy() if isinstance(x, TracedArray) else x


class Flags(NamedTuple):
    """`x.flags`, as far as it is known while tracing."""

    base: TracedArray

    @property
    def writeable(self) -> bool:
        return self.base.writeable

    @property
    def c_contiguous(self) -> bool:
        return self._is_contiguous("C")

    @property
    def f_contiguous(self) -> bool:
        return self._is_contiguous("F")

    contiguous = c_contiguous

    def __getitem__(self, name: Any) -> bool:  # pyright: ignore[reportIncompatibleMethodOverride]
        attribute: str = _FLAG_NAMES.get(name) or name.lower()
        return getattr(self, attribute)

    def _is_contiguous(self, order: str) -> bool:
        self.base.seen_layout()
        if (answer := self.base.is_contiguous(order)) is None:
            raise placed(UnsupportedError("the layout of this array is not known while tracing"))
        return answer


class _Methods:
    """The members that `_install` copies to `Traced`. `self` is a tracer or a traced array."""

    def __getitem__(self: Any, index: Any) -> Any:
        return access.get(self, index) if isinstance(self, TracedArray) else indexing.getitem(self, index)

    def __setitem__(self: Any, index: Any, value: Any) -> None:
        if not isinstance(self, TracedArray):
            raise placed(ArgumentError("a scalar does not support item assignment"))
        access.assign(self, index, value)

    def __len__(self: Any) -> int:
        if not self.sizes:
            raise placed(ArgumentError("a scalar has no length, and cannot be iterated over"))
        length = number(self.scope, self.sizes[0])
        return plain_value(length, "the length of an array") if isinstance(length, Tracer) else length

    def __iter__(self: Any) -> Iterator[Any]:
        if len(self) > MAX_OPS:
            message = f"iterating over {len(self):,} rows takes more than {MAX_OPS:,} ops"
            raise placed(UnsupportedError(message, hint=_NATIVE_HINT))
        return (self[position] for position in range(len(self)))

    def __contains__(self: Any, value: Any) -> bool:
        return bool((self == value).any())

    def __divmod__(self: Any, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __round__(self: Any, ndigits: Any = None) -> Any:
        return _round(self, ndigits)

    def __copy__(self: Any, memo: Any = None) -> Any:
        return functions.copy(self) if isinstance(self, TracedArray) else self

    __deepcopy__ = __copy__

    def __array_ufunc__(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and (name := scipy_name(ufunc)) is not None:
            return definition(name)(*inputs, **options)
        if getattr(np, ufunc.__name__, None) is not ufunc:
            raise placed(UnsupportedError(f"{ufunc.__name__} is not one of NumPy's own ufuncs, so is not supported"))
        if method == "__call__":
            return definition(ufunc.__name__)(*inputs, **options)
        return definition(f"ufunc.{method}")(ufunc, *inputs, **options)

    def __array_function__(self: Any, function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
        return definition(numpy_name(function))(*args, **options)

    def __bool__(self: Any) -> bool:
        return bool(plain_value(self, "a Python bool"))

    def __index__(self: Any) -> int:
        if self.ndim or is_inexact(self.dtype):
            raise placed(ArgumentError(f"{self!r} cannot be used as an integer"))
        return int(plain_value(self, "a Python int"))

    def __int__(self: Any) -> int:
        return int(plain_value(self, "a Python int"))

    def __float__(self: Any) -> float:
        return float(plain_value(self, "a Python float"))

    def __complex__(self: Any) -> complex:
        return complex(plain_value(self, "a Python complex number"))

    def __format__(self: Any, spec: str) -> str:
        return format(plain_value(self, "a text"), spec) if _is_for_program() else repr(self)

    def __str__(self: Any) -> str:
        return format(self)

    def __array__(self: Any, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(plain_value(self, "a NumPy array"), dtype)

    def __getattr__(self: Any, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a traced array has no attribute {name!r}", name=name, obj=self)
        raise placed(MissingError(f"ndarray.{name} is not supported", hint=UNSUPPORTED_HINT))

    def reshape(self: Any, *shape: Any, **options: Any) -> Any:
        return functions.reshape(self, *_as_one(shape), **options)

    def transpose(self: Any, *axes: Any) -> Any:
        return functions.transpose(self, *_as_one(axes))

    def compress(self: Any, condition: Any, *args: Any, **options: Any) -> Any:
        return functions.compress(condition, self, *args, **options)

    def copy(self: Any, order: str = "C") -> Any:
        return DEFINITIONS["copy"](self, order=order) if isinstance(self, TracedArray) else self

    def flatten(self: Any, order: str = "C") -> Any:
        return functions.ravel(self, order).copy()

    def conjugate(self: Any) -> Any:
        return _of_same_kind(functions.conjugate(self), self) if is_complex(self.dtype) else self

    conj = conjugate

    def item(self: Any, *position: Any) -> Any:
        if position:
            index = position[0] if len(position) == 1 else position
            self = self[index] if isinstance(index, tuple) else self.flat[index]
        return _item(self)

    def tolist(self: Any) -> Any:
        return [row.tolist() for row in self] if self.ndim else _item(self)

    def is_integer(self: Any) -> Any:
        return _item((functions.floor(self) == self) & functions.isfinite(self))

    view = access.view
    fill = writes.fill
    sort = writes.sort
    partition = writes.partition
    T = property(functions.transpose)
    mT = property(functions.matrix_transpose)
    real = property(lambda self: _of_same_kind(functions.real(self), self) if is_complex(self.dtype) else self)
    imag = property(lambda self: _of_same_kind(functions.imag(self), self))
    flags = property(Flags)
    at = property(indexing.At, doc="`x.at[index].set(v)` is a copy of x with those elements replaced.")
    flat = property(Flat, lambda self, value: writes.assign_flat(self, slice(None), value))


def _of_same_kind(result: Any, operand: Any) -> Any:
    """A method's result, marked as a Python number if the operand is one."""
    return result.with_weak(True) if scalars.is_python_scalar(operand) else result


def _as_one(args: tuple[Any, ...]) -> list[Any]:
    """Several arguments as one tuple, as `x.reshape(2, 3)` means `x.reshape((2, 3))`."""
    return [args] if len(args) > 1 else list(args)


def _is_for_program() -> bool:
    """Whether the user's jitted code is formatting a value, and so must get the text that Python would give."""
    trace = active()
    return trace is not None and type(trace.host) is not Host and not state.in_library


@on_arrays
def _item(x: Any) -> Any:
    if isinstance(x, np.generic):
        return cast(Any, x).item()
    element = sole_element(x, "only an array of size 1 can be converted to a Python scalar, not one of size {0}")
    with library_code():
        return scalars.to_python(element)


@on_arrays
def _round(x: Traced, ndigits: Any) -> Any:
    """Python's `round` of a traced scalar."""
    if not isinstance(x, Tracer) or x.ndim:
        raise ArgumentError("Python's round takes a scalar", hint="Use np.round for an array.")
    if is_complex(x.dtype):
        raise ArgumentError("Python's round does not take a complex number", hint="Use np.round.")
    if ndigits is not None and not x.weak:
        return functions.round(x, ndigits)
    with library_code():
        if ndigits is None:
            return scalars.to_int(x, "rint")
        digits = arguments.static_int(ndigits, "the number of digits")
        if not is_float(x.dtype):
            return functions.round(ops.cast(x, I64), digits).with_weak(True)
        if abs(digits) > scalars.MAX_DIGITS:
            raise UnsupportedError(f"round takes at most {scalars.MAX_DIGITS} digits of a run-time float")
        return scalars.rounded(x, digits)


def _operator(name: str) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        return operators.apply(name, *operands)

    return method


def _reflected(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: operators.apply(name, other, self)


def _augmented(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: operators.in_place(name, self, other)


def _install() -> None:
    """Give `Traced` its methods, its properties and its operators."""
    members = {
        name: member for name, member in vars(_Methods).items() if callable(member) or isinstance(member, property)
    }
    members |= {name: DEFINITIONS[name] for name in _SAME_AS_FUNCTION}
    for method, ufunc in (operators.ARITHMETIC | operators.COMPARISONS | operators.UNARY).items():
        members[f"__{method}__"] = _operator(ufunc)
    for method, ufunc in operators.ARITHMETIC.items():
        members[f"__r{method}__"] = _reflected(ufunc)
        members[f"__i{method}__"] = _augmented(ufunc)
    for name, member in members.items():
        setattr(Traced, name, member)


_install()
