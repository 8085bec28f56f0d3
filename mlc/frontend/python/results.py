"""The forms of values that leave the program: what it returns, what it stores outside, and what it sends to Python."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Any

from mlc.base.algebra import INT_MAX, INT_MIN
from mlc.base.errors import RangeError, UnsupportedError
from mlc.frontend.arrays.array import Cell, TracedArray
from mlc.frontend.python import heap
from mlc.frontend.python.containers import GrowingItems
from mlc.frontend.python.describing import Describer, is_own_object
from mlc.frontend.python.forms import Captured, Failed, Fixed, Form, Reference, Scalar
from mlc.frontend.python.guards import Source
from mlc.frontend.python.session import session
from mlc.frontend.python.values import Drawing, Method, Same, Transient
from mlc.frontend.tracing.dependencies import UnknownValueError
from mlc.frontend.tracing.tracer import Tracer


class ResultDescriber(Describer):
    """Gives the forms of an effect's arguments, which Python gets as copies."""

    def __init__(self, objects: list[Source]) -> None:
        """`objects` collects the sources that the forms refer to."""
        super().__init__(start=0)
        self.objects = objects

    def checked(self, value: Any) -> Form:
        """The form of a value. A value with a part that cannot leave the program is refused."""

        def check(form: Form) -> Form:
            if isinstance(form, Failed):
                raise UnknownValueError(form.problem, hint=form.hint)
            return form.mapped(check)

        return check(self(value))

    def __call__(self, value: Any) -> Form:
        form = super().__call__(value)
        return form.varying() if isinstance(value, Tracer) or isinstance(form, GrowingItems) else form

    def refer_to(self, source: Source) -> Source:
        """Note that each call must find the object at a source, and give that source."""
        if source not in self.objects:
            self.objects.append(source)
        return source

    def object(self, value: Any) -> Form:
        """The form of an object. Each call looks up a captured one, and rebuilds one that the function made."""
        if isinstance(value, Drawing) and value.source is not None:
            return Captured(self.refer_to(value.source))
        if isinstance(value, Drawing):
            return _Remade(Same(value.lend("a result")))
        if isinstance(value, Transient | Method):
            return Failed("a function or an iterator cannot leave a jitted function", "Return its values.")
        source = heap.source_of(value)
        if source is not None and (type(value) not in (list, dict) or self.keeps_identity(value)):
            return Captured(self.refer_to(source))
        if type(value) in (list, dict) or is_own_object(value):
            return self.container(value)
        if id(value) not in session().records:
            return Fixed(Same(value))
        try:
            copy.deepcopy(value)
        except TypeError:
            return Failed(f"a {type(value).__name__} cannot leave a jitted function", "Return its values, as a list.")
        return _Remade(Same(value))

    def keeps_identity(self, container: Any) -> bool:
        """Whether a captured list or dict is given as it is, and not as a copy."""
        return heap.record_of(container).is_appended_to


@dataclass(frozen=True)
class _Remade(Fixed):
    """A library's object that the function has made. Each call gives a new one."""

    def build(self, outcome: Any) -> Any:
        return copy.deepcopy(self.value.value)


class ReturnDescriber(ResultDescriber):
    """Gives the form of what is returned. Every number is a result, and only a written argument is returned itself."""

    def __init__(self, objects: list[Source], written: dict[Cell, Source]) -> None:
        super().__init__(objects)
        self.written = written

    def __call__(self, value: Any) -> Form:
        if type(value) is int and not INT_MIN <= value <= INT_MAX:
            raise RangeError(f"Python integer {value} does not fit in 64 bits")
        form = super().__call__(value)
        return form.varying() if isinstance(form, Scalar) else form

    def array(self, x: TracedArray) -> Form:
        if x.cell in self.written and not x.path.steps and x.ndim:
            return self.reference(x, self.written[x.cell])
        return self.copy_of(x)

    def reference(self, x: TracedArray, source: Source) -> Form:
        """The form of a view of an input, which each call takes of the caller's own array."""
        outer, window = x.path.split()
        bases = tuple(axis.base for axis in window.axes)
        exprs = tuple(window.exprs)
        return Reference(self.copy_of(x), x.cell, outer, window, bases, exprs, None, None, True, self.refer_to(source))


class StoreDescriber(ReturnDescriber):
    """Gives the forms of what is left in attributes, globals and captured containers. What is shared stays shared."""

    def __init__(self, objects: list[Source]) -> None:
        inputs = {each.array.cell: each.source for each in session().inputs if each.array is not None}
        super().__init__(objects, inputs)
        self.stored: dict[Cell, TracedArray] = {}

    def __call__(self, value: Any) -> Form:
        return ResultDescriber.__call__(self, value)

    def keeps_identity(self, container: Any) -> bool:
        return True

    def array(self, x: TracedArray) -> Form:
        if x.cell in self.written and x.path.is_static:
            return self.reference(x, self.written[x.cell])
        if x.cell in self.written or self.stored.setdefault(x.cell, x).path != x.path:
            raise UnsupportedError("this view cannot be kept after the call", hint="Store a copy of it.")
        return replace(self.copy_of(x), identity=id(x.cell))
