"""Finding the form of a value."""

from __future__ import annotations

import functools
import types
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np

from mlc.base import dtypes
from mlc.base.algebra import INT_MAX, INT_MIN, Expr
from mlc.base.dtypes import is_signed
from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.arrays.layouts import Layout
from mlc.frontend.arrays.storage import Copying, Lineage, Storage
from mlc.frontend.control.joins import TensorForm
from mlc.frontend.python import forms, heap, mixed
from mlc.frontend.python.containers import Container, GrowingItems, Rows, StaticItems, contents_of, keys_of
from mlc.frontend.python.forms import NOTHING, Array, Composite, Failed, Fit, Fixed, Form, Reference, Scalar
from mlc.frontend.python.heap import Listed
from mlc.frontend.python.mixed import Mixed
from mlc.frontend.python.origins import is_users_class
from mlc.frontend.python.session import session
from mlc.frontend.python.values import ATOMS, Choice, Deferred, Method, Range, Same, Transient, Unusable, type_of
from mlc.frontend.tracing import trees
from mlc.frontend.tracing.promotion import PYTHON_DTYPES
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.tracer import Tracer
from mlc.frontend.tracing.variables import now

_JOINED = "which array or list this is depends on the path that the program takes, and so it was copied"
_JOINED_HINT = "Make the copy yourself, with .copy(), or write through one name only."


class Together(NamedTuple):
    """The values of names that trade arrays, as one value, so that one tag says which name has which array."""

    values: tuple[Any, ...]


@dataclass(frozen=True)
class _TogetherForm(Composite):
    """The form of `Together`. Two are of one kind only if all their members are."""

    @property
    def kind(self) -> Any:
        return Together, *(member.kind for member in self.members)

    def fit(self, value: Any) -> int:
        fits = [member.fit(item) for member, item in zip(self.members, value.values, strict=True)]
        return sum(fits) if all(fits) else Fit.NONE


@dataclass
class Describer:
    """Gives the forms of values as they leave a region."""

    region: Scope | None = None
    start: int = field(default_factory=now)  # what was made before this time is outside the region
    join: Any = None
    shared: Storage | None = None
    """For a loop, whose own arrays are new in each attempt. This stands for those that several carries may hold."""
    _seen: Counter[Storage] = field(default_factory=Counter[Storage])
    _repeated: frozenset[Storage] = frozenset()
    _depth: int = 0

    def all(self, values: Sequence[Any]) -> list[Form]:
        """The forms of a loop's carries. A second pass marks the loop's own arrays that several of them hold."""
        found = [self(value) for value in values]
        self._repeated = frozenset(origin for origin, count in self._seen.items() if count > 1)
        return [self(value) for value in values] if self._repeated else found

    def __call__(self, value: Any) -> Form:
        if self._depth > trees.MAX_DEPTH // 4:
            return Failed("this value is nested too deeply, or contains itself", "Pass its parts separately.")
        self._depth += 1
        try:
            return self._form(value)
        finally:
            self._depth -= 1

    def _form(self, value: Any) -> Form:
        match value:
            case Tracer():
                return self._tracer(value)
            case TracedArray():
                return self.array(value)
            case Choice():
                return self._choice(value)
            case Unusable():
                return Failed(value.problem, value.hint)
            case Listed():
                return StaticItems.of([self(item) for item in value.items])
            case Rows():
                length = value.length if self._is_outside(value.length) else None
                return GrowingItems(self._item(value.item), length, self._lineage(value.storage))
            case Together():
                members = tuple(map(self, value.values))
                return _TogetherForm(Together, members, lambda each: each.values, _together, tuple)
            case _:
                return self._composite(value) or self._number(value) or self.object(value)

    def _choice(self, value: Choice) -> Form:
        """The form of a choice. Only one option holds at a time, so an array in several options counts once."""
        before = self._seen
        most = Counter[Storage]()
        found: list[Form] = []
        for option in value.options.values():
            self._seen = Counter[Storage]()
            found.append(self(option))
            most |= self._seen
        self._seen = before + most
        return functools.reduce(forms.join, found, NOTHING)

    def _is_outside(self, e: Expr) -> bool:
        return self.region is None or not self.region.defines(e)

    def _tensor_form(self, tensor_form: TensorForm) -> TensorForm:
        return tensor_form if self.region is None else tensor_form.outside(self.region)

    def _item(self, form: Form) -> Form:
        """The form of a list's items, without the sizes that the region defines."""
        form = form.mapped(self._item)
        return replace(form, tensor_form=self._tensor_form(form.tensor_form)) if isinstance(form, Array) else form

    def _tracer(self, x: Tracer) -> Form:
        is_outside = self.region is None or x.scope.depth < self.region.depth
        extent = x.bounds if is_signed(x.dtype) else (0, 1)
        return self._marked(Scalar(TensorForm.of(x), Same(x) if is_outside else None, extent), x)

    def _number(self, value: Any) -> Form | None:
        """The form of a known number that a tensor can hold, or None for any other value."""
        kind = type_of(value)
        if issubclass(kind, np.generic) and dtypes.is_supported(value.dtype):
            return Scalar(TensorForm((), dtypes.as_dtype(value.dtype), False), Same(value))
        is_too_large = kind is int and not INT_MIN <= value <= INT_MAX
        if kind not in PYTHON_DTYPES or is_too_large:
            return None
        extent = (value, value) if kind is int else (0, 0)
        return self._marked(Scalar(TensorForm.of(value), Same(value), extent), value)

    def _marked(self, form: Scalar, value: Any) -> Scalar:
        """A branch remembers that it mixes Python's numbers with NumPy's. A loop gives them NumPy's dtype for good."""
        is_branch = self.region is not None and self.shared is None
        if not is_branch:
            return form
        if not form.tensor_form.weak:
            return replace(form, mixed=mixed.of(value))
        may_be_zero = isinstance(value, Tracer) or value == 0
        return replace(form, mixed=Mixed(frozenset([self.join]), may_be_zero), is_apart=self._is_exact)

    def _composite(self, value: Any) -> Form | None:
        """The form of a tuple, a slice, a range or a deferred call, or None for any other value."""
        kind = type_of(value)
        if kind in _PLAIN_TYPES:
            members = tuple(map(self, _bounds(value)))
            return Composite(kind, members, _bounds, _from_items(kind), _from_items(_PLAIN_TYPES[kind]))
        if isinstance(value, tuple):
            make: Callable[[list[Any]], Any] = getattr(kind, "_make", kind)
            return Composite(kind, tuple(map(self, cast(tuple[Any, ...], value))), tuple, make, make)
        if isinstance(value, Deferred):
            return self._deferred(value)
        return None

    def _deferred(self, value: Deferred) -> Form:
        result_type = value.result_type
        function = value.function
        count = len(value.args)
        names = tuple(value.options)

        def make(items: list[Any]) -> Deferred:
            return Deferred(result_type, function, tuple(items[:count]), dict(zip(names, items[count:], strict=True)))

        def finish(items: list[Any]) -> Any:
            return function(*items[:count], **dict(zip(names, items[count:], strict=True)))

        return Composite(forms.shape_of(value), tuple(map(self, _operands(value))), _operands, make, finish)

    def _lineage(self, storage: Storage) -> Lineage:
        """What some memory may really be. For a loop, its own arrays are left out or replaced by `shared`."""
        origins, copyings = storage.lineage
        if self.shared is None:
            return storage.lineage
        inner = frozenset(origin for origin in origins if origin.birth >= self.start)
        self._seen.update(inner)
        origins -= inner
        if inner & self._repeated:
            origins |= {self.shared}
        return Lineage(origins, copyings)

    @property
    def _copying(self) -> Copying:
        return Copying(self.join, _JOINED, _JOINED_HINT)

    @property
    def _is_exact(self) -> bool:
        """Whether this join must keep apart what it would otherwise copy or convert."""
        return self.join is None or self.join in session().plan.exact_joins

    def copy_of(self, x: TracedArray) -> Array:
        """The form that holds a copy of an array."""
        tensor_form = self._tensor_form(TensorForm(x.sizes, x.dtype, False))
        return Array(tensor_form, self._lineage(x.cell), self._copying, x.layout == Layout.dense(x.sizes), x.writeable)

    def array(self, x: TracedArray) -> Form:
        """A view of an array from outside the region stays a reference to it. Any other array is copied."""
        copy = self.copy_of(x)
        (outer, window) = x.path.split()
        is_made_inside = x.cell.birth >= self.start
        if is_made_inside or not all(self._is_outside(e) for step in outer.steps for e in step.exprs):
            return copy
        exprs = tuple(e if self._is_outside(e) else None for e in window.exprs)
        layout = x.layout if x.layout and all(map(self._is_outside, x.layout.strides)) else None
        is_outside = self.region is None or x.scope.depth < self.region.depth
        bases = tuple(axis.base for axis in window.axes)
        same = Same(x) if is_outside else None
        return Reference(copy, x.cell, outer, window, bases, exprs, layout, same, self._is_exact)

    def object(self, value: Any) -> Form:
        """The form of anything that is no number, array or composite value."""
        if isinstance(value, Method | types.MethodType):
            receiver = value.receiver if isinstance(value, Method) else value.__self__
            form = self(receiver)
            if isinstance(form, Failed):
                return form
            return _ESCAPES if form.tensor_forms else Fixed(Same(value))
        if isinstance(value, Transient) and value.birth >= self.start:
            return _ESCAPES
        if type(value) in (list, dict) or is_own_object(value):
            return self.container(value)
        record = session().records.get(id(value))
        if record is not None and record.birth >= self.start:
            return _ESCAPES
        return Fixed(Same(value))

    def container(self, value: Any) -> Container:
        record = heap.record_of(value)
        contents = self(contents_of(value))
        same = Same(value) if record.birth < self.start else None
        kind = type_of(value)
        return Container(kind, keys_of(value), contents, self._lineage(record), self._copying, same, self._is_exact)


def is_own_object(value: Any) -> bool:
    """Whether the function has made the object, and its attributes are all that there is to it."""
    kind = type_of(value)
    is_plain = is_users_class(kind) or kind is types.SimpleNamespace
    if not is_plain or isinstance(value, ATOMS):
        return False
    return id(value) in session().records and heap.source_of(value) is None


_ESCAPES = Failed(
    "this object was made in a branch or a loop that depends on run-time values, and cannot leave it",
    "Make it before the branch or the loop.",
)
_PLAIN_TYPES: dict[type[Any], type[Any]] = {slice: slice, Range: range}  # what Python gets for a value with bounds


def _from_items(kind: type[Any]) -> Callable[[list[Any]], Any]:
    return lambda items: kind(*items)


def _together(values: list[Any]) -> Together:
    return Together(tuple(values))


def _bounds(value: Any) -> tuple[Any, Any, Any]:
    return value.start, value.stop, value.step


def _operands(value: Deferred) -> tuple[Any, ...]:
    return *value.args, *value.options.values()
