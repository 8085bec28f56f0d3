"""The formats that mlc reads, and how a file's content tells them apart."""

import re

from mlc.base import disk
from mlc.base.errors import DomainError, FileError
from mlc.base.limits import MAX_FILE_BYTES, MAX_PROTO_BYTES

IMPORTERS = {
    "onnx": "onnx",
    "pb": "tensorflow",
    "pbtxt": "tensorflow",
    "tflite": "tflite",
    "circle": "tflite",
    "xgboost": "trees.xgboost",
    "lightgbm": "trees.lightgbm",
}
"""The package under mlc.importers that reads each model format."""
PARSERS = ("onnx", "tensorboard", "circle_schema")
"""The packages that those use."""
FORMATS = ("mlir", "mlc", *IMPORTERS)

_VARINT = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_SIGNATURES = {
    "mlc": re.compile(rb"PK\x03\x04"),
    "tflite": re.compile(rb"....TFL3", re.DOTALL),
    "circle": re.compile(rb"....CIR0", re.DOTALL),
    "onnx": re.compile(rb"\x08[\x02-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]"),  # its IR version (a SavedModel has 1)
    "mlir": re.compile(rb'\xff\xfe|\xfe\xff|(\xef\xbb\xbf)?\s*(//|"?(builtin|func|llvm)\.|module\b|#loc)'),
    "xgboost": re.compile(rb'(\xef\xbb\xbf)?\s*{\s*"(learner|version)"|{L\x00{7}\x07learner'),  # as JSON or as UBJSON
    "lightgbm": re.compile(rb"(\xef\xbb\xbf)?tree\s+version="),
    "pbtxt": re.compile(rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*+(node|library|versions)\s*:?\s*[{<\[]"),
    "pb": re.compile(rb"\x0a" + _VARINT + rb"\x0a" + _VARINT + rb"[\w.][\w./>-]*+\x12"),  # a node's name, then its op
}
_IR_ANYWHERE = re.compile(rb"\b(func\.func|(ten|ctl|arith)\.[a-z_]+ [%\w\[])")  # in text that begins with a mistake
_IR_REACH = 4096  # bytes
PROTOS = {"ModelProto": "onnx", "GraphDef": "pb"}
_LFS_POINTER = b"version https://git-lfs"


def max_bytes(format: str) -> int:
    return MAX_PROTO_BYTES if format in PROTOS.values() else MAX_FILE_BYTES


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
    hint = (
        "mlc reads ONNX, TensorFlow GraphDef (.pb, .pbtxt), TensorFlow Lite, Circle, the models that XGBoost "
        "(.json, .ubj) and LightGBM (.txt) write with save_model, and its own .mlir and .mlc."
    )
    raise FileError(f"{name} is of an unknown format", hint=hint)
