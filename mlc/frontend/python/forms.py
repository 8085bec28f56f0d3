"""Forms: how a Python value crosses from one block of the IR to another, or out of the program.

Only tensors can cross. A form says which tensors stand for a value, and holds the rest of it. Where paths meet, the
forms of their values are joined into one that can hold any of them:

    (x, 0)  and  (y, 2)      =>   a tuple of an array and an int
    None    and  a float     =>   a tag, and a float that counts only if the tag says so
    [a]     and  [a, b]      =>   a length, and an array with room for the items

`put` takes a value apart into tensors, and `take` puts one together from tracers. `build` puts one together from the
results of a call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self, cast

import numpy as np

from mlc.base import dtypes
from mlc.base.dtypes import I64, is_integer
from mlc.dialects import control as ctl
from mlc.frontend.arrays.array import Cell, TracedArray
from mlc.frontend.arrays.layouts import Layout
from mlc.frontend.arrays.storage import Copying, Lineage
from mlc.frontend.arrays.views import View, Window
from mlc.frontend.control.branches import condition
from mlc.frontend.control.joins import TensorForm
from mlc.frontend.python import heap, mixed
from mlc.frontend.python.guards import Source
from mlc.frontend.python.mixed import UNMIXED, Mixed
from mlc.frontend.python.session import session
from mlc.frontend.python.values import DEAD, Choice, Deferred, Same, Unusable, type_of
from mlc.frontend.tracing import ops, promotion
from mlc.frontend.tracing.promotion import Operand
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, number

MAX_CASES = 64  # of an `Either`; names that swap arrays need a case for each arrangement
TAG = TensorForm((), I64, False)
_INDEX = TensorForm((), I64, True)


@dataclass
class Outcome:
    """What a call has given, from which `build` makes Python's values."""

    tensors: Iterator[Any]
    objects: Mapping[Source, Any]  # the captured objects and the arrays that results refer to
    has_python_scalars: bool = True  # else NumPy's
    arrays: dict[int, Any] = field(default_factory=dict[int, Any])  # that have been built, by `Array.identity`


class Fit(IntEnum):
    """How well a form suits a value."""

    NONE = 0
    CONVERTED = 1  # it can hold a copy of the value, or the value in another dtype
    AS_IT_IS = 2


class Form:
    """Says which tensors stand for a value, and holds the rest of it."""

    @property
    def kind(self) -> Hashable:
        """A key that is equal for forms that can be joined without a tag."""
        raise NotImplementedError

    @property
    def tensor_forms(self) -> list[TensorForm]:
        """The types of the tensors that stand for a value."""
        return []

    def fit(self, value: Any) -> int:
        """How well this form suits a value, as a `Fit` or another number of which the greater is the better."""
        return Fit.NONE

    def parts(self, value: Any) -> list[Operand]:
        """The tensors that stand for a value of this form's own kind. `put` also takes a choice or DEAD."""
        return []

    def take(self, parts: Iterator[Tracer]) -> Any:
        """The value that the next of these tracers stand for."""
        raise NotImplementedError

    def build(self, outcome: Outcome) -> Any:
        """The Python value that the next results of a call stand for."""
        raise NotImplementedError

    def joined(self, other: Any) -> Form:
        """A form for the values of this one and of another, which has the same kind."""
        return self

    def mapped(self, function: Callable[[Form], Form]) -> Form:
        """This form with a function applied to each form that is directly inside it."""
        return self

    @property
    def children(self) -> list[Form]:
        """The forms that are directly inside this one."""
        found: list[Form] = []

        def note(child: Form) -> Form:
            found.append(child)
            return child

        self.mapped(note)
        return found

    def varying(self) -> Form:
        """The most general form of this type, which compiles in no number and refers to no array."""
        return self.mapped(lambda form: form.varying())

    def learnt_from(self, earlier: Any) -> Form:
        """This form, widened as far as `earlier` was in a previous attempt at a loop.

        Both have the same kind. The traced values and sizes of that attempt are gone, so the result refers to none.
        """
        return self


@dataclass(frozen=True)
class Fixed(Form):
    """A value that is the same on every path, and so needs no tensor."""

    value: Same

    @property
    def kind(self) -> Hashable:
        return self.value

    def fit(self, value: Any) -> int:
        return Fit.AS_IT_IS if Same(value) == self.value else Fit.NONE

    def take(self, parts: Iterator[Tracer]) -> Any:
        return self.value.value

    def build(self, outcome: Outcome) -> Any:
        return self.value.value


NOTHING = Fixed(Same(DEAD))


@dataclass(frozen=True)
class Captured(Form):
    """An object that the call is given or captures. It is looked up again in each call."""

    source: Source

    @property
    def kind(self) -> Hashable:
        return self.source

    def fit(self, value: Any) -> int:
        return Fit.AS_IT_IS if heap.source_of(value) == self.source else Fit.NONE

    def build(self, outcome: Outcome) -> Any:
        return outcome.objects[self.source]


@dataclass(frozen=True)
class Failed(Form):
    """The form of values that cannot be joined."""

    problem: str
    hint: str

    @property
    def kind(self) -> Hashable:
        return Failed

    def take(self, parts: Iterator[Tracer]) -> Any:
        return Unusable(self.problem, self.hint)


@dataclass(frozen=True)
class Scalar(Form):
    """A Python number or a NumPy scalar. It needs no tensor if it is the same on every path."""

    tensor_form: TensorForm
    value: Same | None = None  # if it is the same on every path
    extent: tuple[int, int] = field(default=(0, 0), compare=False)  # the least and greatest value of a Python int
    mixed: Mixed = UNMIXED  # for a Python number, what it becomes if it is joined with a NumPy scalar
    is_apart: bool = False  # whether it is a Python number that must not be joined with a NumPy scalar

    @property
    def kind(self) -> Hashable:
        return Scalar, self.tensor_form.dtype, self.is_apart

    @property
    def tensor_forms(self) -> list[TensorForm]:
        return [] if self.value else [self.tensor_form]

    def fit(self, value: Any) -> int:
        if isinstance(value, np.generic):
            tensor_form = TensorForm((), cast(Any, value).dtype, False)
        elif isinstance(value, Tracer) or type(value) in promotion.PYTHON_DTYPES:
            tensor_form = TensorForm.of(value)
        else:
            return Fit.NONE
        if (tensor_form.dtype, tensor_form.weak) == (self.tensor_form.dtype, self.tensor_form.weak):
            return Fit.AS_IT_IS
        return Fit.CONVERTED if self.tensor_form.absorbs(tensor_form) else Fit.NONE

    def parts(self, value: Any) -> list[Operand]:
        return [] if self.value else [promotion.operand(value)]

    def take(self, parts: Iterator[Tracer]) -> Any:
        if self.value:
            return self.value.value
        return next(parts) if self.tensor_form.weak else mixed.note(next(parts), self.mixed)

    def build(self, outcome: Outcome) -> Any:
        if self.value:
            return self.value.value
        scalar = next(outcome.tensors)
        return scalar.item() if self.tensor_form.weak and outcome.has_python_scalars else scalar

    def joined(self, other: Scalar) -> Scalar:
        wider, narrower = (self, other) if self.tensor_form.absorbs(other.tensor_form) else (other, self)
        extent = min(self.extent[0], other.extent[0]), max(self.extent[1], other.extent[1])
        value = self.value if self.value == other.value else None
        tensor_form = wider.tensor_form.joined(narrower.tensor_form)
        return Scalar(tensor_form, value, extent, self.mixed | other.mixed, self.is_apart)

    def varying(self) -> Scalar:
        return Scalar(self.tensor_form, None, self.extent)

    def learnt_from(self, earlier: Scalar) -> Form:
        return self if earlier.value else self.joined(earlier)

    def can_hold(self, other: Form) -> bool:
        """Whether `other` is the form of a Python number that can be converted to this dtype and stays in range."""
        if not isinstance(other, Scalar):
            return False
        is_convertible = other.tensor_form.weak and self.tensor_form.absorbs(other.tensor_form)
        if not is_convertible:
            return False
        low, high = dtypes.limits(self.tensor_form.dtype) if is_integer(self.tensor_form.dtype) else other.extent
        return low <= other.extent[0] and other.extent[1] <= high


@dataclass(frozen=True)
class Array(Form):
    """A new array that holds a copy. The compiler moves the elements instead if the original is not needed again."""

    tensor_form: TensorForm
    lineage: Lineage
    copying: Copying
    is_row_major: bool
    writeable: bool
    identity: int | None = field(default=None, compare=False)  # equal for forms that are to be built as one object

    @property
    def kind(self) -> Hashable:
        return Array, self.tensor_form.dtype, len(self.tensor_form.sizes)

    @property
    def tensor_forms(self) -> list[TensorForm]:
        return [self.tensor_form]

    def fit(self, value: Any) -> int:
        is_alike = isinstance(value, TracedArray) and (Array, value.dtype, value.ndim) == self.kind
        return Fit.CONVERTED if is_alike else Fit.NONE

    def parts(self, value: TracedArray) -> list[Operand]:
        return [value.read()]

    def take(self, parts: Iterator[Tracer]) -> Any:
        elements = next(parts)
        array = TracedArray.holding(elements, Layout.dense(elements.sizes) if self.is_row_major else None)
        array.cell.may_be(self.lineage, self.copying)
        array.writeable = self.writeable
        return array

    def build(self, outcome: Outcome) -> Any:
        array = next(outcome.tensors)
        if outcome.has_python_scalars and issubclass(type_of(array), np.generic):
            array = np.array(array)
        return array if self.identity is None else outcome.arrays.setdefault(self.identity, array)

    def joined(self, other: Array | Reference) -> Array:
        other = other.varying()
        tensor_form = self.tensor_form.joined(other.tensor_form)
        lineage = self.lineage | other.lineage
        is_row_major = self.is_row_major and other.is_row_major
        writeable = self.writeable or other.writeable
        return Array(tensor_form, lineage, self.copying, is_row_major, writeable)

    def varying(self) -> Array:
        return self

    def learnt_from(self, earlier: Array | Reference) -> Form:
        if isinstance(earlier, Reference):
            return self
        return replace(
            self,
            tensor_form=self.tensor_form.like(earlier.tensor_form),
            is_row_major=self.is_row_major and earlier.is_row_major,
        )


@dataclass(frozen=True)
class Reference(Form):
    """A view of an array that is older than the join. Only the numbers of its last window can differ between paths."""

    copy: Array  # its form if it has to be copied after all
    cell: Cell
    outer: View
    window: Window = field(compare=False)
    bases: tuple[int | None, ...]  # of the window's axes
    exprs: tuple[Any, ...]  # of the window, with None for those that differ
    layout: Layout | None
    array: Same | None  # if it is one object on every path
    is_exact: bool  # whether views of other targets become cases of their own, instead of being copied
    source: Source | None = None  # of the cell, in a result

    @property
    def target(self) -> Hashable:
        """What views must have in common to be joined without a copy."""
        return self.cell, self.outer, self.bases

    @property
    def kind(self) -> Hashable:
        return self.target if self.is_exact else self.copy.kind

    @property
    def tensor_forms(self) -> list[TensorForm]:
        return [_INDEX for e in self.exprs if e is None]

    def fit(self, value: Any) -> int:
        if not isinstance(value, TracedArray):
            return Fit.NONE
        outer, window = value.path.split()
        target = value.cell, outer, tuple(axis.base for axis in window.axes)
        return Fit.AS_IT_IS if target == self.target else Fit.NONE

    def parts(self, value: TracedArray) -> list[Operand]:
        pairs = zip(self.exprs, value.path.split()[1].exprs, strict=True)
        return [number(current().scope, e) for fixed, e in pairs if fixed is None]

    def take(self, parts: Iterator[Tracer]) -> Any:
        if self.array:
            return self.array.value
        window = self.window.with_exprs([current().expr(next(parts)) if e is None else e for e in self.exprs])
        view = self.outer.then_unmerged(window)
        return TracedArray(self.cell, view, self.copy.tensor_form.dtype, self.layout, self.copy.writeable)

    def build(self, outcome: Outcome) -> Any:
        assert self.source is not None
        original = outcome.objects[self.source]
        return self.outer.then_unmerged(self.window).of_array(original)

    def joined(self, other: Array | Reference) -> Form:
        if not isinstance(other, Reference) or other.target != self.target:
            return self.copy.joined(other)
        return replace(
            self,
            copy=self.copy.joined(other.copy),
            exprs=tuple(a if a == b else None for a, b in zip(self.exprs, other.exprs, strict=True)),
            layout=self.layout if self.layout == other.layout else None,
            array=self.array if self.array == other.array else None,
        )

    def varying(self) -> Array:
        return self.copy

    def learnt_from(self, earlier: Array | Reference) -> Form:
        return self if isinstance(earlier, Reference) else self.copy.learnt_from(earlier)


@dataclass(frozen=True)
class Composite(Form):
    """An immutable value that is made of others: a tuple, a slice, a range or a deferred call."""

    shape: Hashable
    members: tuple[Form, ...]
    split: Callable[[Any], Sequence[Any]] = field(compare=False)
    make: Callable[[list[Any]], Any] = field(compare=False)
    finish: Callable[[list[Any]], Any] = field(compare=False)  # makes it for `build`, as `make` does for `take`

    @property
    def kind(self) -> Hashable:
        return self.shape, len(self.members)

    @property
    def tensor_forms(self) -> list[TensorForm]:
        return [tensor_form for member in self.members for tensor_form in member.tensor_forms]

    def fit(self, value: Any) -> int:
        is_alike = shape_of(value) == self.shape and len(self.split(value)) == len(self.members)
        return Fit.AS_IT_IS if is_alike else Fit.NONE

    def parts(self, value: Any) -> list[Operand]:
        pairs = zip(self.members, self.split(value), strict=True)
        return [part for member, item in pairs for part in put(member, item)]

    def take(self, parts: Iterator[Tracer]) -> Any:
        return self.make([member.take(parts) for member in self.members])

    def build(self, outcome: Outcome) -> Any:
        return self.finish([member.build(outcome) for member in self.members])

    def joined(self, other: Composite) -> Form:
        return replace(self, members=tuple(map(join, self.members, other.members)))

    def mapped(self, function: Callable[[Form], Form]) -> Form:
        return replace(self, members=tuple(map(function, self.members)))

    def learnt_from(self, earlier: Self) -> Form:
        return replace(self, members=tuple(map(learnt, self.members, earlier.members)))


@dataclass(frozen=True)
class Either(Form):
    """Forms of different kinds, called cases.

    Each has tensors of its own, and a tag says which case holds the value.
    """

    cases: tuple[Form, ...]

    @property
    def kind(self) -> Hashable:
        return Either

    @property
    def tensor_forms(self) -> list[TensorForm]:
        return [TAG, *(tensor_form for case in self.cases for tensor_form in case.tensor_forms)]

    def parts(self, value: Any) -> list[Operand]:
        chosen = max(range(len(self.cases)), key=lambda k: self.cases[k].fit(value))
        parts: list[Operand] = [chosen]
        for k, case in enumerate(self.cases):
            parts += put(case, value if k == chosen else DEAD)
        return parts

    def fit(self, value: Any) -> int:
        return max(case.fit(value) for case in self.cases)

    def take(self, parts: Iterator[Tracer]) -> Any:
        return Choice(next(parts), {k: case.take(parts) for k, case in enumerate(self.cases)})

    def build(self, outcome: Outcome) -> Any:
        chosen = next(outcome.tensors)
        value = None
        for k, case in enumerate(self.cases):
            if k == chosen:
                value = case.build(outcome)
            else:
                for _ in case.tensor_forms:
                    next(outcome.tensors)
        return value

    def mapped(self, function: Callable[[Form], Form]) -> Form:
        return functools.reduce(join, map(function, self.cases))


def shape_of(value: Any) -> Hashable:
    """What composite values must have in common to be joined member by member."""
    return (Same(value.function), tuple(value.options)) if isinstance(value, Deferred) else type_of(value)


def cases_of(form: Form) -> tuple[Form, ...]:
    """The cases of an `Either`, none for NOTHING, and otherwise the form itself."""
    if isinstance(form, Either):
        return form.cases
    return () if form == NOTHING else (form,)


def join(a: Form, b: Form) -> Form:
    """A form that can hold the values of both forms. The cases of the first keep their tag numbers."""
    cases = list(cases_of(a))
    for form in cases_of(b):
        position = next((k for k, case in enumerate(cases) if case.kind == form.kind), None)
        if position is None:
            cases.append(form)
        else:
            cases[position] = cases[position].joined(form)
    if failures := [case for case in cases if isinstance(case, Failed)]:
        return failures[0]
    if len(cases) > MAX_CASES:
        return Failed("this value has too many different types", "Give it the same type on every path.")
    if len(cases) > 1:
        return Either(tuple(cases))
    return cases[0] if cases else NOTHING


def learnt(form: Form, earlier: Form) -> Form:
    """The form to start a loop with, given what it widened to when the loop was traced before."""
    if form.kind == earlier.kind and not isinstance(form, Either):
        return form.learnt_from(earlier)
    is_promoted = isinstance(earlier, Scalar) and isinstance(form, Scalar) and earlier.can_hold(form)
    return earlier if is_promoted else form


def promoted(form: Form, start: Form) -> Form:
    """The form of a loop's carry, in which a Python number that it starts as takes the dtype that the loop gives it."""
    if isinstance(form, Composite) and isinstance(start, Composite) and form.kind == start.kind:
        return replace(form, members=tuple(map(promoted, form.members, start.members)))
    started = {case.kind for case in cases_of(start)}
    cases = list(cases_of(form))
    for case in [case for case in cases if case.kind in started]:
        hosts = [other for other in cases if other is not case and isinstance(other, Scalar) and other.can_hold(case)]
        if hosts:
            cases = [other.varying() if other is hosts[0] else other for other in cases if other is not case]
    return functools.reduce(join, cases, NOTHING)


def put(form: Form, value: Any) -> list[Operand]:
    """The tensors that stand for a value. The value's own form must have been joined into `form`."""
    tensor_forms = form.tensor_forms
    if not tensor_forms:
        return []
    if value is DEAD:
        return [tensor_form.blank() if tensor_form.sizes else 0 for tensor_form in tensor_forms]
    if not isinstance(value, Choice):
        return form.parts(value)
    chosen = session().chosen
    if id(value.tag) in chosen:
        return put(form, value.options.get(chosen[id(value.tag)], DEAD))
    options = list(value.options.items())
    if any(tensor_form.sizes for tensor_form in tensor_forms):
        return _put_in_branches(form, value.tag, options)
    return _put_by_selecting(form, value.tag, options)


def _put_by_selecting(form: Form, tag: Tracer, options: Sequence[tuple[int, Any]]) -> list[Operand]:
    """`put` for a choice whose tensors are all scalars. Those of every option are computed, and the tag selects."""
    parts = {case: put(form, option) for case, option in options}

    def selected(tensor_form: TensorForm, by_case: dict[int, Operand]) -> Operand:
        if tensor_form is TAG and all(type(part) is int and part == case for case, part in by_case.items()):
            return tag
        *others, (_, found) = by_case.items()
        for case, part in others:
            if Same(part) != Same(found):
                found = ops.where(tag == case, *(promotion.convert(x, tensor_form.dtype) for x in (part, found)))
        return found

    return [
        selected(tensor_form, {case: each[k] for case, each in parts.items()})
        for k, tensor_form in enumerate(form.tensor_forms)
    ]


def _put_in_branches(form: Form, tag: Tracer, options: Sequence[tuple[int, Any]]) -> list[Operand]:
    """`put` for a choice with arrays. A view is read only if chosen, and an array not needed again is moved."""
    if len(options) == 1:
        return put(form, options[0][1])
    trace = current()
    tensor_forms = form.tensor_forms
    is_first = condition(tag == options[0][0], "a tag")
    scopes = [Scope(trace), Scope(trace)]
    for scope, remaining in zip(scopes, (options[:1], options[1:]), strict=True):
        with trace.inside(scope):
            parts = _put_in_branches(form, tag, remaining)
            trace.add(ctl.YieldOp(list(map(TensorForm.put, tensor_forms, parts))))
    results = trace.add(ctl.IfOp(is_first, [scope.block for scope in scopes])).results
    return list(map(TensorForm.take, tensor_forms, results))
