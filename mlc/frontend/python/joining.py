"""The variables that a loop carries or a branch gives, with their forms."""

from collections.abc import Sequence

from xdsl.ir import Attribute, SSAValue

from mlc.frontend.control.joins import Slot
from mlc.frontend.control.memory import WrittenMemory
from mlc.frontend.python import forms
from mlc.frontend.python.forms import Form
from mlc.frontend.python.values import DEAD
from mlc.frontend.tracing.trace import library_code
from mlc.frontend.tracing.variables import Variable


class Joined:
    """What crosses a join: the memory that is written, and a form for each other variable that changes."""

    def __init__(self) -> None:
        self.memory = WrittenMemory()
        self.forms: dict[Variable, Form] = {}

    @property
    def _slots(self) -> list[Slot]:
        return [slot for form in self.forms.values() for slot in form.slots]

    @property
    def types(self) -> list[Attribute]:
        return [*self.memory.types, *(slot.type for slot in self._slots)]

    def put(self, *, has_raised: bool = False) -> list[SSAValue]:
        """The tensors for the present values. A path that has raised gives blanks."""
        with library_code():
            values = [DEAD if has_raised else variable.load() for variable in self.forms]
            pairs = zip(self.forms.values(), values, strict=True)
            parts = [part for form, value in pairs for part in forms.put(form, value)]
            return [*self.memory.put(), *(slot.put(part) for slot, part in zip(self._slots, parts, strict=True))]

    def take(self, values: Sequence[SSAValue]) -> None:
        """Let the variables hold what these tensors stand for."""
        count = len(self.memory.types)
        with library_code():
            self.memory.take(values[:count])
            parts = iter([slot.take(value) for slot, value in zip(self._slots, values[count:], strict=True)])
            for variable, form in self.forms.items():
                variable.assign(form.take(parts))
