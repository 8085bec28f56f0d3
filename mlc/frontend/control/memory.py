"""The arrays that a loop or a branch writes. Their contents become its carries or results."""

from collections.abc import Sequence

from xdsl.ir import Attribute, SSAValue

from mlc.base.errors import UnsupportedError
from mlc.frontend.arrays.array import Contents
from mlc.frontend.arrays.storage import Staleness
from mlc.frontend.control.joins import TensorForm
from mlc.frontend.tracing import promotion
from mlc.frontend.tracing.variables import Changes, assign_all, now


class WrittenMemory:
    """The arrays from outside a loop or a branch that it writes, and the memory that those writes make stale."""

    def __init__(self) -> None:
        self._start = now()  # what is younger belongs to one attempt at a loop, and is of no concern to the next
        self._slots: dict[Contents, TensorForm] = {}
        self._stale: Changes = {}  # what is stale after one path is stale after the join

    def __len__(self) -> int:
        """How much has been added. A loop is traced again until this stops growing."""
        return len(self._slots) + len(self._stale)

    def add(self, changes: Changes) -> Changes:
        """Take in the writes among a region's changes, and give the other changes."""
        others: Changes = {}
        for variable, value in changes.items():
            if variable.birth > self._start:
                continue
            if isinstance(variable, Contents):
                self._slots.setdefault(variable, TensorForm(variable.sizes, variable.dtype, False))
            elif isinstance(variable, Staleness):
                self._stale.setdefault(variable, value)
            else:
                others[variable] = value
        return others

    def add_alone(self, changes: Changes, where: str) -> None:
        """Take in the writes among a region's changes, and refuse any other change. `where` names the region."""
        for variable in self.add(changes):
            hint = "Pass it as a carry or a result, or write the loop or the branch in plain Python."
            raise UnsupportedError(f"{variable.name} cannot be changed inside {where}", hint=hint)

    def older_than(self, time: int) -> "WrittenMemory":
        """The arrays among these that were made before a time."""
        part = WrittenMemory()
        part._slots = {variable: tensor_form for variable, tensor_form in self._slots.items() if variable.birth < time}
        return part

    @property
    def types(self) -> list[Attribute]:
        return [tensor_form.type for tensor_form in self._slots.values()]

    def put(self) -> list[SSAValue]:
        """The present contents of each array, as SSA values."""
        return [tensor_form.put(promotion.array(variable.load())) for variable, tensor_form in self._slots.items()]

    def take(self, values: Sequence[SSAValue]) -> None:
        """Let these values be the contents of the arrays from here on, and mark what the writes have made stale."""
        for (variable, tensor_form), value in zip(self._slots.items(), values, strict=True):
            variable.assign(tensor_form.take(value))
        assign_all(self._stale)
