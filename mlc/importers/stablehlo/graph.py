"""A StableHLO program as plain Python objects, with every call inlined."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlc.base.dtypes import Array
from mlc.base.errors import Place
from mlc.base.spec import Spec

_MAX_SPELLING = 4096  # characters. A value that is used twice is spelled twice, so a spelling can grow exponentially


@dataclass(eq=False)
class Edge:
    """An SSA value. One without a producer is a parameter of a region."""

    type: Spec
    producer: Node | None = None
    name: str | None = None

    @property
    def constant(self) -> Array | None:
        return self.producer.attributes["value"] if self.producer and self.producer.name == "constant" else None

    def operands_of(self, name: str, **attributes: Any) -> Sequence[Edge]:
        """The operands of the producer if it is such an op, and otherwise none."""
        node = self.producer
        if node is None or node.name != name:
            return ()
        has_attributes = all(node.attributes.get(key) == value for key, value in attributes.items())
        return node.operands if has_attributes else ()


@dataclass(eq=False)
class Node:
    """An op. Its name has no `stablehlo.` before it, and that of a custom call is `@` and the target."""

    name: str
    operands: list[Edge]
    attributes: Mapping[str, Any]
    regions: list[Region]
    place: Place
    results: list[Edge] = field(default_factory=list[Edge])


@dataclass(eq=False)
class Region:
    parameters: list[Edge]
    nodes: list[Node]
    returned: list[Edge]

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.walk()

    def spellings(self, parameter_names: Sequence[str]) -> dict[Edge, str]:
        """Each value as a formula, such as `select(GT(a, b), a, b)`. Rules recognise common bodies by these.

        A value that comes from outside, or whose formula is too long, is spelled by its identity.
        """
        spelled = dict(zip(self.parameters, parameter_names, strict=True))
        for node in self.nodes:
            operands = ", ".join(spelled.get(operand, f"#{id(operand)}") for operand in node.operands)
            is_plain = len(node.results) == 1 and not node.regions and len(operands) < _MAX_SPELLING
            for result in node.results:
                spelled[result] = _spelling(node, operands) if is_plain else f"#{id(result)}"
        return spelled

    def formulas(self, parameter_names: Sequence[str]) -> list[str | None]:
        """The spelling of each value that the region returns."""
        spelled = self.spellings(parameter_names)
        return [spelled.get(edge) for edge in self.returned]


def _spelling(node: Node, operands: str) -> str:
    result = node.results[0]
    if result.constant is not None:
        return f"#{id(result)}" if result.constant.ndim else str(result.constant)
    if node.name == "compare":
        order = "_TOTAL" if node.attributes.get("compare_type") == "TOTALORDER" else ""
        return f"{node.attributes['comparison_direction']}{order}({operands})"
    if node.name in ("convert", "bitcast_convert"):
        return f"{node.name}<{result.type.dtype}>({operands})"
    return f"{node.name}{node.attributes or ''}({operands})"
