"""Reads a module from a file in any format, which its content decides."""

import importlib
import os
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, StringAttr

from mlc import progress
from mlc.base import disk
from mlc.base.collecting import without_cycle_collection
from mlc.base.errors import ArgumentError, DomainError, FileError, UnsupportedError, out_of_memory
from mlc.base.limits import MAX_FILE_BYTES, MAX_PROTO_BYTES
from mlc.base.spec import Spec
from mlc.dialects import signature, state, text, trust
from mlc.modules import archive
from mlc.modules.module import Module

IMPORTERS = {"onnx": "onnx", "pb": "tensorflow", "pbtxt": "tensorflow", "tflite": "tflite", "circle": "tflite"}
"""The package under mlc.importers that reads each model format."""
FORMATS = ("mlir", "mlc", *IMPORTERS)

_VARINT = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_SIGNATURES = {
    "mlc": re.compile(re.escape(archive.MAGIC)),
    "tflite": re.compile(rb"....TFL3", re.DOTALL),
    "circle": re.compile(rb"....CIR0", re.DOTALL),
    "onnx": re.compile(rb"\x08[\x02-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]"),  # its IR version (a SavedModel has 1)
    "mlir": re.compile(rb'\xff\xfe|\xfe\xff|(\xef\xbb\xbf)?\s*(//|"?(builtin|func|llvm)\.|module\b|#loc)'),
    "pbtxt": re.compile(rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*+(node|library|versions)\s*:?\s*[{<\[]"),
    "pb": re.compile(rb"\x0a" + _VARINT + rb"\x0a" + _VARINT + rb"[\w.][\w./>-]*+\x12"),  # a node's name, then its op
}
_IR_ANYWHERE = re.compile(rb"\b(func\.func|(ten|ctl|arith)\.[a-z_]+ [%\w\[])")  # in text that begins with a mistake
_IR_REACH = 4096  # bytes
_PROTOS = {"ModelProto": "onnx", "GraphDef": "pb"}
_LFS_POINTER = b"version https://git-lfs"


def load(
    source: Any,
    *,
    inputs: Sequence[str] | Mapping[str, Spec] | None = None,
    outputs: Sequence[str] | None = None,
    format: str | None = None,
    trusted: bool = False,
) -> Module:
    """Read a module from a path, a file's bytes, an ONNX ModelProto or a TensorFlow GraphDef.

    `inputs` names the values of a model to feed, or gives their types. `outputs` names the results to keep, in order.
    IR below tensors can touch any memory, so it is refused unless the file is `trusted`.
    """
    if not isinstance(trusted, bool):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise ArgumentError(f"trusted is True or False, not {reprlib.repr(trusted)}")
    read_as_asked = partial(read, inputs=inputs, outputs=outputs, format=format, trusted=trusted)
    if isinstance(source, bytes | bytearray | memoryview):
        return read_as_asked(bytes(cast(bytes, source)), "<bytes>")
    if isinstance(source, str) and "\n" in source and "func" in source:
        raise ArgumentError("load takes a path or bytes, and this is IR text", hint="Use mlc.parse(text).")
    if (kind := type(source).__name__) in _PROTOS and hasattr(source, "SerializeToString"):
        if format is not None and IMPORTERS.get(format) != IMPORTERS[_PROTOS[kind]]:
            raise DomainError(f"a {kind} cannot be read as format {format!r}")
        return _import(_PROTOS[kind], source, f"<{kind}>", inputs, outputs, None)
    if not isinstance(source, str | os.PathLike):
        raise ArgumentError(f"expected a path, bytes, an ONNX ModelProto or a TensorFlow GraphDef, not {kind}")
    name = disk.path_name(source)
    return read_as_asked(contents(name, format), name, folder=Path(name).parent)


def contents(path: str, format: str | None = None) -> bytes:
    """A file's bytes. One that is too large for its format is not read."""
    return disk.read(path, lambda start: _max_bytes(recognise(start, path, format)) if start else MAX_FILE_BYTES)


def _max_bytes(format: str) -> int:
    return MAX_PROTO_BYTES if format in _PROTOS.values() else MAX_FILE_BYTES


def read(
    data: bytes,
    name: str,
    *,
    inputs: Any = None,
    outputs: Any = None,
    format: str | None = None,
    folder: Path | None = None,
    trusted: bool = False,
) -> Module:
    """The verified program in a file's bytes. A model's other files are in `folder`."""
    found = recognise(data, name, format)
    disk.require_size(len(data), name, _max_bytes(found))
    if found in IMPORTERS:
        source = _importer(found).decode(data, name) if found in _PROTOS.values() else data
        del data  # a proto has its own copy of the weights
        return _import(found, source, name, inputs, outputs, folder)
    try:
        module = archive.decode(data, name) if found == "mlc" else text.parse(text.decode(data, name), name)
    except MemoryError as error:
        raise out_of_memory(error, f"read {name}") from None
    text.require_program(module, name)
    if not trusted:
        trust.require_checked(module)
    if inputs is not None:
        raise UnsupportedError(f"inputs= cuts a model file, but {name} is IR, which declares its own inputs")
    return Module(module if outputs is None else keep_outputs(module, outputs), is_trusted=trusted)


def recognise(data: bytes, name: str, format: str | None = None) -> str:
    """The format that is stated, else the one that the content shows, else the suffix."""
    if format is not None and format not in FORMATS:
        raise DomainError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    if not data:
        raise FileError(f"{name} is empty")
    if data.startswith(_LFS_POINTER):
        raise FileError(f"{name} is a Git LFS pointer, not the file it stands for", hint="Fetch it with git lfs pull.")
    found = format or next((key for key, start in _SIGNATURES.items() if start.match(data)), disk.suffix(name))
    if found in FORMATS:
        return found
    if _IR_ANYWHERE.search(data[:_IR_REACH]):
        return "mlir"
    hint = "mlc reads ONNX, TensorFlow GraphDef (.pb, .pbtxt), TensorFlow Lite, Circle, and its own .mlir and .mlc."
    raise FileError(f"{name} is of an unknown format", hint=hint)


def _importer(format: str) -> ModuleType:
    return importlib.import_module(f"mlc.importers.{IMPORTERS[format]}")


def _import(format: str, source: Any, name: str, inputs: Any, outputs: Any, folder: Path | None) -> Module:
    fed = None if inputs is None else _specs(inputs)
    kept = None if outputs is None else _outputs(outputs)
    with without_cycle_collection(), progress.shown("reading the model"):
        return _importer(format).read(source, name, inputs=fed, outputs=kept, folder=folder)


def _specs(inputs: Any) -> dict[str, Spec | None]:
    specs: dict[str, Any] = dict.fromkeys(_names(inputs, "input"))
    if isinstance(inputs, Mapping):
        specs.update(cast(Mapping[str, Any], inputs))
    for name, spec in specs.items():
        if not isinstance(spec, Spec | None):
            raise ArgumentError(f"the type of input '{name}' must be an mlc.Spec, not {reprlib.repr(spec)}")
    return specs


def _outputs(names: Any) -> list[str]:
    if not (wanted := _names(names, "output")):
        raise DomainError("outputs must name at least one result")
    return wanted


def _names(names: Any, what: str) -> list[str]:
    listed = list(cast(Iterable[Any], names)) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for position, name in enumerate(listed):
        if not isinstance(name, str):
            raise ArgumentError(f"{what}s is a list of names, and {name!r} is not a name")
        if name in listed[:position]:
            raise DomainError(f"{what} '{name}' is asked for twice")
    return listed


def keep_outputs(module: ModuleOp, names: Any) -> ModuleOp:
    """Change the entry function in place, so that it returns the named results alone, and its state."""
    function = signature.entry_function(module)
    positions = output_positions([port.name for port in signature.outputs(function)], names)
    if not isinstance(function, func.FuncOp) or signature.OUTPUTS in function.attributes:
        raise UnsupportedError("outputs= needs IR whose results are still tensors, and this has been lowered further")
    ports, returned = signature.outputs(function), cast(func.ReturnOp, function.body.block.last_op)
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


def output_positions(known: Sequence[str], names: Any) -> list[int]:
    for name in (wanted := _outputs(names)):
        if name not in known:
            raise DomainError(f"there is no result named '{name}': the results are {', '.join(known) or 'none'}")
    return [known.index(name) for name in wanted]
