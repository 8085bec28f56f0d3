"""Which slots are free, at the point that bufferisation has reached."""

from collections import defaultdict
from collections.abc import Iterable

from xdsl.ir import SSAValue

from mlc.base.algebra import Expr
from mlc.dialects import loop
from mlc.lowering.dsl import Kernel


class Slots:
    """A slot is reused only for a tensor of about the same size, so that a small one never pins a large buffer."""

    def __init__(self, k: Kernel) -> None:
        self.k = k
        self._classes: dict[SSAValue, int | None] = {}
        self._free: dict[int | None, dict[SSAValue, None]] = defaultdict(dict)

    def take(self, size: Expr) -> SSAValue:
        """A free slot for that many bytes."""
        size_class = None if size.value is None else max(size.value - 1, 63).bit_length()
        if free := self._free[size_class]:
            return free.popitem()[0]
        slot = self.k.insert(loop.SlotOp(), depth=0).result
        slot.name_hint = "slot"
        self._classes[slot] = size_class
        return slot

    def release(self, slots: Iterable[SSAValue]) -> None:
        for slot in slots:
            self._free[self._classes[slot]][slot] = None

    def claim(self, slots: Iterable[SSAValue]) -> None:
        """Mark these as taken, whether they are free or not."""
        for slot in slots:
            self._free[self._classes[slot]].pop(slot, None)
