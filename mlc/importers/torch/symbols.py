"""Symbolic sizes: the inputs that bring them in, and the arithmetic and the assertions on them."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.dtypes import BOOL, F64, I64, is_complex, is_float
from mlc.base.errors import UnsupportedError
from mlc.base.spec import Size, Spec
from mlc.frontend import functions as fn
from mlc.frontend.builder import Builder
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import array, truth
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, number
from mlc.importers.registry import Formula, without_context
from mlc.importers.torch import tensors
from mlc.importers.torch.interpreter import OPERATORS, Call, converted, rule
from mlc.importers.torch.tensors import library


class Symbols:
    """Declares inputs, so that the sizes which PyTorch knows to be equal are equal in the module too."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.known: dict[Any, Expr] = {}  # by SymPy's expression

    def tensor(self, name: str, fake: Any, *, order: Sequence[int] = (), spec: Spec | None = None) -> Tracer:
        """Add an input for a fake tensor. It is passed with its axes in `order`, and a `spec` narrows its type."""
        spec = spec or declared_type(fake)
        order = order or range(fake.ndim)
        stored = self._builder.input(name, [spec.shape[axis] for axis in order], spec.dtype)
        x = ops.move_axes(stored, range(fake.ndim), order)
        for size, own in zip(fake.shape, x.sizes, strict=True):
            if not isinstance(size, int):
                self.known.setdefault(size.node.expr, own)
        return x

    def related(self, x: Tracer, fake: Any) -> Tracer:
        """An input with sizes such as 2 * n stated in terms of the others. All inputs must be declared first."""
        sizes = [self._from_symbols(size) for size in fake.shape]
        return ops.as_shape(x, tuple(own if size is None else size for size, own in zip(sizes, x.sizes, strict=True)))

    def _from_symbols(self, size: Any) -> Expr | None:
        return None if isinstance(size, int) else self._evaluated(size.node.expr)

    def size(self, fake: Any) -> Any:
        """A symbolic int that the sizes of the inputs determine, or None."""
        found = self._from_symbols(fake) if isinstance(fake, library().SymInt) else None
        return None if found is None else number(current().scope, found)

    def number(self, name: str, fake: Any) -> Tracer:
        """An input for a Python number."""
        torch = library()
        is_bool = isinstance(fake, torch.SymBool | bool)
        dtype = BOOL if is_bool else F64 if isinstance(fake, torch.SymFloat | float) else I64
        x = self._builder.input(name, (), dtype).with_weak(True)
        if isinstance(fake, torch.SymInt):
            self.known.setdefault(fake.node.expr, current().expr(x))
        return x

    def _evaluated(self, formula: Any) -> Expr | None:
        if formula.is_Integer:
            return algebra.expr(int(formula))
        if formula.is_Add or formula.is_Mul:
            terms = [self._evaluated(term) for term in formula.args]
            known = [term for term in terms if term is not None]
            if len(known) == len(terms):
                return sum(known, algebra.ZERO) if formula.is_Add else algebra.product(known)
        return self.known.get(formula)


def declared_type(fake: Any) -> Spec:
    """The type of a fake tensor, in which a dynamic size is named by its formula."""
    tensors.require_plain(fake)
    return Spec(map(_declared, fake.shape), tensors.dtype_of(fake.dtype))


def _declared(size: Any) -> Size:
    if isinstance(size, int):
        return size
    return int(size.node.expr) if size.node.expr.is_Integer else str(size.node.expr)


def _as_float(x: Any) -> Any:
    return converted(x, F64).with_weak(True)


def _as_int(x: Any) -> Any:
    return converted(x, I64).with_weak(True)


def _extreme(on_sizes: Callable[..., Expr], on_floats: Callable[..., Tracer]) -> Callable[..., Any]:
    def function(*numbers: Any) -> Any:
        if any(is_float(array(x).dtype) for x in numbers):
            return _as_float(on_floats(*numbers))
        return number(current().scope, on_sizes(*(arguments.integer(x, "a size") for x in numbers)))

    return function


_OPERATORS = "add sub mul truediv floordiv mod pow neg pos abs eq ne lt le gt ge and_ or_ lshift rshift getitem"
_ON_NUMBERS: dict[str, Formula[Any, Any]] = {
    **{name: getattr(operator, name) for name in _OPERATORS.split()},
    "sym_max": _extreme(algebra.maximum, fn.maximum),
    "sym_min": _extreme(algebra.minimum, fn.minimum),
    "sym_sum": sum,
    "sym_not": lambda x: ~truth(x),
    "sym_ite": lambda flag, a, b: fn.where(flag, a, b).with_weak(True),
    "sym_float": _as_float,
    "sym_int": _as_int,
    "trunc": _as_int,
    "floor": lambda x: _as_int(fn.floor(x)),
    "ceil": lambda x: _as_int(fn.ceil(x)),
    "round": lambda x: _as_int(fn.rint(x)),
    "sym_sqrt": lambda x: _as_float(fn.sqrt(_as_float(x))),
}
for _name, _function in _ON_NUMBERS.items():
    OPERATORS.add(f"python.{_name}", without_context(_function))


@rule("sym_size.int")
def _size(call: Call, x: Tracer, dim: int) -> Any:
    return x.shape[dim]


@rule("sym_numel")
def _element_count(call: Call, x: Tracer) -> Any:
    return x.size


@rule("sym_stride.int", "sym_storage_offset")
def _layout(call: Call, x: Tracer, dim: int | None = None) -> Any:
    """A stride or an offset, as the tensor would have it in PyTorch."""
    return evaluated(call, call.node.meta["val"])


def evaluated(call: Call, fake: Any) -> Any:
    """A symbolic int that is a polynomial in the sizes of the tensors before a node."""
    if isinstance(fake, int):
        return fake
    symbols = Symbols(call.interpreter.builder)
    for node, value in call.values.items():
        if tensors.is_tensor(earlier := node.meta.get("val")):
            pairs = zip(earlier.shape, value.sizes, strict=True)
            symbols.known |= {size.node.expr: own for size, own in pairs if not isinstance(size, int)}
        elif isinstance(earlier, library().SymInt):
            symbols.known[earlier.node.expr] = arguments.integer(value, "a size")
    if (found := symbols.size(fake)) is None:
        raise UnsupportedError(f"a stride or an offset of {fake} is not supported")
    return found


@rule("_local_scalar_dense", "item")
def _item(call: Call, x: Tracer) -> Tracer:
    scalar = ops.reshape(x, ())
    if scalar.dtype == BOOL or is_complex(scalar.dtype):
        return scalar.with_weak(True)
    return _as_float(scalar) if is_float(scalar.dtype) else _as_int(scalar)


@rule("_assert_scalar", "_assert_async")
def _assert(call: Call, holds: Any, message: str = "an assertion has failed") -> None:
    arguments.require(truth(holds), message, "assertion")


@rule("sym_constrain_range", "sym_constrain_range_for_size")
def _constrain(call: Call, size: Any, *, min: int | None = None, max: int | None = None) -> None:
    if min is not None:
        _assert(call, size >= min, f"a size must be at least {min}")
    if max is not None:
        _assert(call, size <= max, f"a size must be at most {max}")


@rule("_assert_tensor_metadata")
def _assert_type(call: Call, *described: Any, **options: Any) -> None:
    """Do nothing. The assertion has held for the fake tensor, whose type the real one has."""
