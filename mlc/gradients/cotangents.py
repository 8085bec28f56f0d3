"""The cotangent of a value is a sum with a term for each of its uses.

A use that reads a few elements adds to a few. Such terms wait until the sum is wanted, and are then updates of the
others in place. So a loop that reads and writes single elements of a large array never touches the rest of its
cotangent.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from mlc.base.algebra import Shape
from mlc.base.dtypes import DType
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer


class Box(NamedTuple):
    """The elements of a slice."""

    starts: Shape
    sizes: Shape
    steps: tuple[int, ...]

    def read(self, x: Tracer) -> Tracer:
        return ops.window(x, self.starts, self.sizes, self.steps)

    def write(self, x: Tracer, elements: Tracer) -> Tracer:
        return ops.update_window(x, elements, self.starts, self.steps)

    def add(self, x: Tracer, elements: Tracer) -> Tracer:
        return self.write(x, _plus(self.read(x), elements))


class Holed(NamedTuple):
    """A term that is zero in a box, because the value was overwritten there. `inside` is what `whole` has there."""

    whole: Tracer
    box: Box
    inside: Tracer


def _plus(first: Tracer | None, second: Tracer) -> Tracer:
    return second if first is None else first + ops.as_shape(second, first.sizes)


@dataclass
class Cotangent:
    """The terms of one value's cotangent so far.

    `dense` is the sum of those that cover the whole tensor, and `holed` has those that cover all but a box. `boxes`
    holds the terms for slices, and `updates` any others, each as a function that adds it to a tensor.
    """

    dense: Tracer | None = None
    holed: list[Holed] = field(default_factory=list[Holed])
    boxes: dict[Box, Tracer] = field(default_factory=dict[Box, Tracer])
    updates: list[Callable[[Tracer], Tracer]] = field(default_factory=list[Callable[[Tracer], Tracer]])
    may_be_unused: bool = True
    """Whether every use may leave some elements out, as `where` does. Their zeros must not become NaN further back."""

    @property
    def is_sparse(self) -> bool:
        """Whether no term covers the whole tensor."""
        return self.dense is None and not self.holed

    def add(self, term: Tracer, *, may_be_unused: bool) -> None:
        self.dense = _plus(self.dense, term)
        self.may_be_unused &= may_be_unused

    def add_box(self, box: Box, term: Tracer) -> None:
        self.boxes[box] = _plus(self.boxes.get(box), term)

    def absorb(self, other: "Cotangent") -> None:
        """Add all the terms of another cotangent."""
        if other.dense is not None:
            self.add(other.dense, may_be_unused=other.may_be_unused)
        for box, term in other.boxes.items():
            self.add_box(box, term)
        self.holed += other.holed
        self.updates += other.updates

    def total(self, shape: Callable[[], Shape], dtype: DType) -> Tracer:
        """The sum of the terms. `shape` is called only if no term has the shape, since that may add to the tape."""
        boxes = dict(self.boxes)
        found = self.dense
        for whole, box, inside in self.holed:
            filling = boxes.pop(box) if box in boxes else ops.full(box.sizes, 0, dtype)
            found = _plus(found, whole if filling is inside else box.write(whole, filling))
        if found is None:
            found = ops.full(shape(), 0, dtype)
            if boxes:
                box, term = boxes.popitem()
                found = box.write(found, term)
        for box, term in boxes.items():
            found = box.add(found, term)
        for update in self.updates:
            found = update(found)
        return found
