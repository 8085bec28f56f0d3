"""Results that are strings. Compiled code computes indices, and the module keeps the table that they point into."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Labelled:
    """An array of strings, as integer indices into a table. `Builder.finish` takes it as a result."""

    indices: Any
    labels: tuple[str, ...]
