"""A TFLite model as plain objects."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from mlc.base.algebra import Shape
from mlc.base.dtypes import Array, DType
from mlc.base.errors import UnsupportedError


@dataclass(eq=False, match_args=False)
class Tensor:
    """A tensor of the file. With neither data nor a producer, it is an input of its subgraph.

    A pattern matches it by its producer: `case Tensor("EXP", [x])`.
    """

    __match_args__ = ("kind", "operands")

    shape: Shape
    dtype: DType
    data: Array | None = None
    producer: Operator | None = None
    name: str = ""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def kind(self) -> str | None:
        return None if self.producer is None else self.producer.type

    @property
    def operands(self) -> list[Tensor]:
        return [] if self.producer is None else self.producer.inputs

    @property
    def number(self) -> Any:
        """The element of a constant that has only one, and otherwise None."""
        return self.data.item() if self.data is not None and self.data.size == 1 else None


@dataclass(eq=False)
class Operator:
    """An option that calls a subgraph holds the `Subgraph` itself.

    An operator with a `refusal` stands for what the format cannot hold. That is an error only if it turns out to be
    needed.
    """

    type: str
    inputs: list[Tensor]
    outputs: list[Tensor] = field(default_factory=list[Tensor])
    options: dict[str, Any] = field(default_factory=dict[str, Any])
    refusal: UnsupportedError | None = None
    has_effect: bool = False  # it may fail on purpose, so stays even if nothing reads its outputs

    @property
    def subgraphs(self) -> list[Subgraph]:
        return [option for option in self.options.values() if isinstance(option, Subgraph)]


@dataclass(eq=False)
class Subgraph:
    inputs: list[Tensor] = field(default_factory=list[Tensor])
    outputs: list[Tensor] = field(default_factory=list[Tensor])
    operators: list[Operator] = field(default_factory=list[Operator])

    def with_callees(self) -> list[Subgraph]:
        """Itself, and then every subgraph that it reaches."""
        called = (callee for operator in self.operators for callee in operator.subgraphs)
        return [self, *(graph for callee in called for graph in callee.with_callees())]
