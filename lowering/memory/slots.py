"""Which slots are free, at the point that bufferisation has reached."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from xdsl.ir import SSAValue

from mlc.base.algebra import Expr
from mlc.base.dtypes import DType
from mlc.dialects import loop
from mlc.lowering.dsl import KernelBuilder


class Slots:
    """The free slots, in classes by size, so that a small tensor never pins a large buffer.

    The slots of a map belong to one iteration. They also keep to one dtype, so that they can become scratch memory.
    """

    def __init__(self, k: KernelBuilder) -> None:
        self.k = k
        self._depth = k.depth
        self._classes: dict[SSAValue, Hashable] = {}
        self._free: dict[Hashable, dict[SSAValue, None]] = defaultdict(dict)

    def take(self, count: Expr, dtype: DType) -> SSAValue:
        """A free slot for that many elements."""
        magnitude = None if count.value is None else max(count.value * dtype.itemsize - 1, 63).bit_length()
        size_class = (magnitude, dtype.name if self._depth else None)
        if free := self._free[size_class]:
            return free.popitem()[0]
        slot = self.k.insert(loop.SlotOp(), depth=self._depth).result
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
