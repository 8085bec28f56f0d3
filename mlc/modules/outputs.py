"""Keeping only some of a program's results."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, StringAttr

from mlc.base.errors import DomainError, UnsupportedError
from mlc.dialects import signature, state


def keep_outputs(module: ModuleOp, names: Sequence[str]) -> ModuleOp:
    """Change the entry function in place, so that it returns the named results alone, and its state."""
    function = signature.entry_function(module)
    positions = output_positions([port.name for port in signature.outputs(function)], names)
    if not isinstance(function, func.FuncOp) or signature.OUTPUTS in function.attributes:
        raise UnsupportedError("outputs= needs IR whose results are still tensors, and this has been lowered further")
    ports = signature.outputs(function)
    returned = cast(func.ReturnOp, function.body.block.last_op)
    paired = state.pairs(function)
    positions += [k for k, port in enumerate(ports) if port.name in paired and k not in positions]
    described = [entry.data for entry in function.res_attrs] if function.res_attrs else None
    returned.operands = [returned.operands[position] for position in positions]
    function.function_type = FunctionType.from_lists(function.body.block.arg_types, returned.operand_types)
    function.res_attrs = ArrayAttr(
        DictionaryAttr({**(described[position] if described else {}), signature.NAME: StringAttr(ports[position].name)})
        for position in positions
    )
    return module


def output_positions(known: Sequence[str], names: Sequence[str]) -> list[int]:
    for name in names:
        if name not in known:
            raise DomainError(f"there is no result named '{name}': the results are {', '.join(known) or 'none'}")
    return [known.index(name) for name in names]
