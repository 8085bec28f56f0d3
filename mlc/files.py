"""Reads a module from a file in any format, which its content decides."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, StringAttr

from mlc.base import disk
from mlc.base.errors import ArgumentError, DomainError, FileError, UnsupportedError
from mlc.base.spec import Spec
from mlc.dialects import signature, text
from mlc.frontend import archive
from mlc.frontend.module import Module

MODEL_FORMATS = {
    "onnx": "an ONNX model",
    "pb": "a TensorFlow graph",
    "pbtxt": "a TensorFlow graph",
    "tflite": "a TensorFlow Lite model",
    "circle": "a Circle model",
}
FORMATS = ("mlir", "mlc", *MODEL_FORMATS)

_SIGNATURES = {
    "mlc": re.compile(re.escape(archive.MAGIC)),
    "tflite": re.compile(rb"....TFL3", re.DOTALL),
    "circle": re.compile(rb"....CIR0", re.DOTALL),
    "onnx": re.compile(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]"),  # its IR version, then another field
    "mlir": re.compile(rb'\xff\xfe|\xfe\xff|(\xef\xbb\xbf)?\s*(//|"?(builtin|func|llvm)\.|module\b|#loc)'),
}


def load(
    source: disk.Path | bytes,
    *,
    inputs: Sequence[str] | Mapping[str, Spec] | None = None,
    outputs: Sequence[str] | None = None,
    format: str | None = None,
) -> Module:
    """Read a module from a path, or from a file's bytes. `outputs` names the results to keep, in order."""
    if isinstance(source, bytes | bytearray | memoryview):
        name, data = "<bytes>", bytes(source)
    elif isinstance(source, str) and "\n" in source and "func" in source:
        raise ArgumentError("load takes a path or bytes, and this is IR text", hint="Use mlc.parse(text).")
    else:
        data = disk.read(name := disk.path_name(source))
    module = decode(data, name, format)
    if inputs is not None:
        raise UnsupportedError(f"inputs= cuts a model file, but {name} is IR, which declares its own inputs")
    return Module(module if outputs is None else keep_outputs(module, outputs))


def decode(data: bytes, name: str, format: str | None = None) -> ModuleOp:
    """The verified program in a file's bytes."""
    if recognise(data, name, format) == "mlc":
        return archive.decode(data, name)
    module = text.parse(text.decode(data, name), name)
    text.require_program(module, name)
    return module


def recognise(data: bytes, name: str, format: str | None = None) -> str:
    """A format that can be read: the one stated, else the one that the content shows, else the suffix."""
    if format is not None and format not in FORMATS:
        raise DomainError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    if not data:
        raise FileError(f"{name} is empty")
    found = format or next((key for key, start in _SIGNATURES.items() if start.match(data)), disk.suffix(name))
    if found in MODEL_FORMATS:
        raise UnsupportedError(f"{name} is {MODEL_FORMATS[found]}, and this version of mlc reads only .mlir and .mlc")
    return found if found in FORMATS else "mlir"


def keep_outputs(module: ModuleOp, names: Any) -> ModuleOp:
    """Change the entry function in place, so that it returns the named results alone."""
    function = signature.entry_function(module)
    positions = output_positions([port.name for port in signature.outputs(function)], names)
    if not isinstance(function, func.FuncOp) or signature.OUTPUTS in function.attributes:
        raise UnsupportedError("outputs= needs IR whose results are still tensors, and this has been lowered further")
    ports, returned = signature.outputs(function), cast(func.ReturnOp, function.body.block.last_op)
    described = [entry.data for entry in function.res_attrs] if function.res_attrs else None
    returned.operands = [returned.operands[position] for position in positions]
    function.function_type = FunctionType.from_lists(function.body.block.arg_types, returned.operand_types)
    function.res_attrs = ArrayAttr(
        DictionaryAttr({**(described[position] if described else {}), signature.NAME: StringAttr(ports[position].name)})
        for position in positions
    )
    return module


def output_positions(known: Sequence[str], names: Any) -> list[int]:
    wanted = list(cast(Iterable[Any], names)) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not wanted:
        raise DomainError("outputs must name at least one result")
    for position, name in enumerate(wanted):
        if not isinstance(name, str):
            raise ArgumentError(f"outputs is a list of names, and {name!r} is not a name")
        if name not in known:
            raise DomainError(f"there is no result named '{name}': the results are {', '.join(known) or 'none'}")
        if name in wanted[:position]:
            raise DomainError(f"result '{name}' is asked for twice")
    return [known.index(name) for name in wanted]
