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
    "stablehlo": "stablehlo",
    "xgboost": "trees.xgboost",
    "lightgbm": "trees.lightgbm",
}
"""The package under mlc.importers that reads each model format."""
PARSERS = ("onnx", "tensorboard", "circle_schema", "jaxlib")
"""The packages that those use."""
FORMATS = ("mlir", "mlc", *IMPORTERS)

_VARINT = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_SIGNATURES = {
    "mlc": re.compile(rb"PK\x03\x04"),
    "tflite": re.compile(rb"....TFL3", re.DOTALL),
    "circle": re.compile(rb"....CIR0", re.DOTALL),
    "onnx": re.compile(rb"\x08[\x02-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]"),  # its IR version (a SavedModel has 1)
    "stablehlo": re.compile(rb"ML\xefR"),  # as bytecode
    "mlir": re.compile(rb'\xff\xfe|\xfe\xff|(\xef\xbb\xbf)?\s*(//|"?(builtin|func|llvm)\.|module\b|#\w+\s*=)'),
    "xgboost": re.compile(rb'(\xef\xbb\xbf)?\s*{\s*"(learner|version)"|{L\x00{7}\x07learner'),  # as JSON or as UBJSON
    "lightgbm": re.compile(rb"(\xef\xbb\xbf)?tree\s+version="),
    "pbtxt": re.compile(rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*+(node|library|versions)\s*:?\s*[{<\[]"),
    "pb": re.compile(rb"\x0a" + _VARINT + rb"\x0a" + _VARINT + rb"[\w.][\w./>-]*+\x12"),  # a node's name, then its op
}
# For text that begins with a mistake.
_IR_ANYWHERE = re.compile(rb"\b(func\.func|(ten|ctl|arith|tensor|scf|linalg)\.[a-z_]+ [%\w\[])")
# Outside any string or comment: an op of StableHLO or CHLO, or the attribute that JAX gives each of its modules.
_STABLEHLO_TEXT = re.compile(rb'(?m)^(?:[^"/\n]|"[^"\n]*")*?(?:= *"?(?:stablehlo|chlo)\.|\bmhlo\.num_partitions\b)')
_IR_REACH = 4096  # bytes
PROTOS = {"ModelProto": "onnx", "GraphDef": "pb"}
_LFS_POINTER = b"version https://git-lfs"


def max_bytes(format: str) -> int:
    return MAX_PROTO_BYTES if format in PROTOS.values() else MAX_FILE_BYTES


def is_stablehlo(text: bytes) -> bool:
    return b"hlo." in text and _STABLEHLO_TEXT.search(text) is not None


def recognise(data: bytes, name: str, format: str | None = None) -> str:
    """The format that is stated, else the one that the content shows, else the suffix."""
    if format is not None and format not in FORMATS:
        raise DomainError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    if not data:
        raise FileError(f"{name} is empty")
    if data.startswith(_LFS_POINTER):
        raise FileError(f"{name} is a Git LFS pointer, not the file it stands for", hint="Fetch it with git lfs pull.")
    if disk.suffix(name) == "pt2":
        hint = "Such a file can run code when it is opened. If you trust it, call mlc.load(torch.export.load(path))."
        raise FileError(f"{name} is an archive of PyTorch's", hint=hint)
    found = format or next((key for key, start in _SIGNATURES.items() if start.match(data)), disk.suffix(name))
    if found not in FORMATS and _IR_ANYWHERE.search(data[:_IR_REACH]):
        found = "mlir"
    if found == "mlir" and is_stablehlo(data):
        return "stablehlo"
    if found in FORMATS:
        return found
    hint = (
        "mlc reads ONNX, StableHLO, TensorFlow GraphDef (.pb, .pbtxt), TensorFlow Lite, Circle, the models that "
        "XGBoost (.json, .ubj) and LightGBM (.txt) write with save_model, and its own .mlir and .mlc."
    )
    raise FileError(f"{name} is of an unknown format", hint=hint)
