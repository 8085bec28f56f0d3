"""An operator's options. One that its rule does not read, and that is not at its default, is refused."""

from typing import Any

import numpy as np

from mlc.base.errors import UnsupportedError
from mlc.importers.tflite.model import SUBGRAPH_OPTIONS

_WITHOUT_EFFECT = {
    *SUBGRAPH_OPTIONS,  # the parser has read these
    # These repeat what the operands and the results say.
    *("depthMultiplier", "newShape", "num", "numSplits", "valuesCount"),
    *("idxOutType", "inDataType", "outDataType", "outType", "outputType", "quantizedBiasType"),
    # These describe a composite, whose decomposition is what runs.
    *("name", "version", "compositeAttributes", "compositeAttributesFormat"),
    "validateIndices",  # LiteRT ignores it
    "potScaleInt16",  # it lets LiteRT rescale int16 by a shift, in place of a product
}


class Options:
    """A table of the schema, the bytes of a custom operator, or None. It remembers which of its fields were read."""

    def __init__(self, stored: Any) -> None:
        self.stored = stored
        self._read: set[str] = set()

    def get(self, name: str, default: Any) -> Any:
        self._read.add(name)
        return getattr(self.stored, name, default)

    def refuse_unread(self) -> None:
        if not hasattr(self.stored, "Pack"):
            return
        fields: dict[str, Any] = self.stored.__dict__
        defaults: dict[str, Any] = self.stored.__class__().__dict__
        for name, value in fields.items():
            if name not in self._read and name not in _WITHOUT_EFFECT and not np.array_equal(value, defaults[name]):
                raise UnsupportedError(f"the option {name} is not supported, unless it is {defaults[name]}")
