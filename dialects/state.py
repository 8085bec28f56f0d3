"""State: an input of a program that takes, in each call, what one of its results was in the call before.

    func.func @main(%total: tensor<f32> {mlc.name = "total"}) -> (tensor<f32> {mlc.state = "total"})

Before the first call it is zeros, and each of its dynamic sizes is 0. A variable that starts from another value has
that value among the program's constants, and one more piece of state, a bool, says whether it still applies.
"""

from collections.abc import Mapping
from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr
from xdsl.ir import Operation

from mlc.base.errors import IRError
from mlc.dialects import signature
from mlc.dialects.attributes import place_of
from mlc.dialects.signature import STATE


def pairs(function: Operation) -> dict[str, str]:
    """For each result that is state, by name, the name of the input that takes it in the next call."""
    described = function.attributes.get(signature.OUTPUTS) or function.properties.get("res_attrs")
    unpaired = {port.name: port for port in signature.inputs(function)}
    found: dict[str, str] = {}
    for port, entry in zip(signature.outputs(function), cast(ArrayAttr[DictionaryAttr], described or ()), strict=False):
        if (name := entry.data.get(STATE)) is None:
            continue
        target = unpaired.pop(name.data, None) if isinstance(name, StringAttr) else None
        if target is None or (target.dtype, len(target.shape)) != (port.dtype, len(port.shape)):
            message = f"{STATE} must name an input of the result's dtype and rank, which no other result names"
            raise IRError(message, place_of(function))
        found[port.name] = target.name
    return found


def mark(function: func.FuncOp, paired: Mapping[str, str]) -> None:
    """Pair results with inputs, both by name. The results must have attributes already."""
    entries = [dict(entry.data) for entry in function.res_attrs or ()]
    for port, entry in zip(signature.outputs(function), entries, strict=True):
        if port.name in paired:
            entry[STATE] = StringAttr(paired[port.name])
    function.res_attrs = ArrayAttr(map(DictionaryAttr, entries))
