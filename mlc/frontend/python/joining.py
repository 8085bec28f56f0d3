"""The variables that a loop carries or a branch gives, with their forms."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from xdsl.ir import Attribute, SSAValue

from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.arrays.storage import PendingResult
from mlc.frontend.control.joins import TensorForm
from mlc.frontend.control.memory import WrittenMemory
from mlc.frontend.python import forms
from mlc.frontend.python.describing import Together
from mlc.frontend.python.forms import Form
from mlc.frontend.python.values import DEAD, Choice
from mlc.frontend.tracing.trace import library_code
from mlc.frontend.tracing.variables import Variable


class Joined:
    """What crosses a join: the memory that is written, and a form for each other variable that changes."""

    def __init__(self) -> None:
        self.memory = WrittenMemory()
        self.forms: dict[Variable, Form] = {}

    @property
    def _tensor_forms(self) -> list[TensorForm]:
        return [tensor_form for form in self.forms.values() for tensor_form in form.tensor_forms]

    @property
    def types(self) -> list[Attribute]:
        return [*self.memory.types, *(tensor_form.type for tensor_form in self._tensor_forms)]

    def put(self, *, has_raised: bool = False) -> list[SSAValue]:
        """The tensors for the variables' present values.

        A path that has raised gives placeholders, which nothing reads.
        """
        with library_code():
            values = [DEAD if has_raised else variable.load() for variable in self.forms]
            pairs = zip(self.forms.values(), values, strict=True)
            parts = [part for form, value in pairs for part in forms.put(form, value)]
            return [
                *self.memory.put(),
                *(tensor_form.put(part) for tensor_form, part in zip(self._tensor_forms, parts, strict=True)),
            ]

    def take(self, values: Sequence[SSAValue]) -> None:
        """Let the variables hold what these tensors stand for."""
        count = len(self.memory.types)
        with library_code():
            self.memory.take(values[:count])
            pairs = zip(self._tensor_forms, values[count:], strict=True)
            parts = iter([tensor_form.take(value) for tensor_form, value in pairs])
            for variable, form in self.forms.items():
                with variable.joining() if isinstance(variable, PendingResult) else nullcontext():
                    variable.assign(form.take(parts))


class Traded(Variable):
    """Names that swap arrays, carried as one variable, so that a single tag says which name has which array."""

    def __init__(self, members: Sequence[Variable]) -> None:
        super().__init__(None)
        self.members = members

    def load(self) -> Any:
        return _together([member.load() for member in self.members])

    def assign(self, value: Any) -> None:
        for position, member in enumerate(self.members):
            if isinstance(value, Choice):
                member.assign(value.mapped(lambda each, position=position: each.values[position]))
            else:
                member.assign(value.values[position] if isinstance(value, Together) else value)


def _together(values: list[Any]) -> Together | Choice:
    """Several values as one `Together`. If some are choices, the result is a choice with a `Together` in each case."""
    choice = next((value for value in values if isinstance(value, Choice)), None)
    if choice is None:
        return Together(tuple(values))

    def in_case(value: Any, case: int) -> Any:
        has_same_tag = isinstance(value, Choice) and value.tag is choice.tag
        return value.options.get(case, DEAD) if has_same_tag else value

    options = {case: _together([in_case(value, case) for value in values]) for case in choice.options}
    return Choice(choice.tag, options)


def holds_array(value: Any) -> bool:
    """Whether a value is an array, or a choice of which some option is."""
    options = value.options.values() if isinstance(value, Choice) else [value]
    return any(isinstance(option, TracedArray) for option in options)
