"""The tensors and the types in a file."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from onnx import SparseTensorProto, TensorProto, TypeProto, helper, numpy_helper

from mlc.base import contents
from mlc.base.constants import frozen
from mlc.base.dtypes import Array, is_supported
from mlc.base.errors import AllocationError, DomainError, Error, FileError, ShapeError
from mlc.base.limits import MAX_RANK
from mlc.base.spec import Size
from mlc.importers import budget
from mlc.importers.onnx.node import Declared


def declared(proto: TypeProto) -> Declared:
    containers: list[str] = []
    while (kind := proto.WhichOneof("value")) in ("sequence_type", "optional_type"):
        containers.append(kind.removesuffix("_type"))
        proto = getattr(proto, kind).elem_type
    if kind != "tensor_type":
        return Declared((*containers, kind.removesuffix("_type")) if kind else tuple(containers))
    tensor = proto.tensor_type
    shape = tuple(map(_size, tensor.shape.dim)) if tensor.HasField("shape") else None
    return Declared(tuple(containers), tensor.elem_type, shape)


def _size(dim: Any) -> Size:
    """The size that a dimension states: a number, a name, or None if it is unknown.

    Some exporters write -1, "?" or "None" for every size that they do not know, equal or not.
    """
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return dim.dim_param if isinstance(dim.dim_param, str) and dim.dim_param not in ("", "?", "None") else None


def to_array(proto: TensorProto | SparseTensorProto, model: Path | None) -> Array:
    """The elements of a tensor. Strings are objects, and types that NumPy lacks have the onnx package's dtypes.

    `model` is the path of the model's file, if it has one.
    """
    name = proto.name if isinstance(proto, TensorProto) else proto.values.name
    try:
        if any(size < 0 for size in proto.dims):
            raise ValueError(f"its shape is {list(proto.dims)}")
        if len(proto.dims) > MAX_RANK:
            raise ShapeError(f"tensor {name!r} has {len(proto.dims)} axes, and the limit is {MAX_RANK}")
        if isinstance(proto, SparseTensorProto):
            return _dense(proto, model)
        if proto.data_location == TensorProto.EXTERNAL:
            proto = TensorProto(dims=proto.dims, data_type=proto.data_type, raw_data=_external(proto, model))
            array = numpy_helper.to_array(proto)
        else:
            array = numpy_helper.to_array(proto)
            budget.current().unpack(array.nbytes, f"tensor {name!r}")  # again at each call of a function that holds it
        return frozen(array) if is_supported(array.dtype) else array
    except Error:
        raise
    except MemoryError:
        raise AllocationError(f"tensor {name!r} of shape {list(proto.dims)} does not fit in memory") from None
    except (LookupError, OverflowError, TypeError, ValueError) as error:
        raise DomainError(f"tensor {name!r} is malformed: {error}") from None


def _dense(proto: SparseTensorProto, model: Path | None) -> Array:
    values = to_array(proto.values, model)
    indices = to_array(proto.indices, model)
    budget.current().unpack(math.prod(proto.dims) * values.itemsize, f"the sparse tensor {proto.values.name!r}")
    dense = np.zeros(proto.dims, values.dtype)
    if (indices < 0).any():
        raise ValueError("an index is negative")
    if indices.ndim == 1:
        dense.reshape(-1)[indices] = values
    else:
        dense[tuple(indices.T)] = values
    return dense


def _external(proto: TensorProto, model: Path | None) -> bytes:
    """The bytes of a tensor that is stored in another file, which are charged to the budget."""
    entries = {entry.key: entry.value for entry in proto.external_data}
    location = entries.get("location", "")
    subject = f"the external data of tensor {proto.name!r}, {location!r},"
    path = contents.external_path(location, model, subject)
    offset = int(entries.get("offset", 0))
    length = int(entries.get("length", _byte_count(proto)))
    try:
        if not path.is_file():  # opening a pipe would wait for ever
            raise FileError(f"{subject} is {'not a regular file' if path.exists() else 'missing'}")
        if min(offset, length) < 0 or offset + length > (status := path.stat()).st_size:
            raise FileError(f"{subject} is truncated: it has no {length} bytes at offset {offset}")
        budget.current().add_file((status.st_dev, status.st_ino), status.st_size)
        if length > (needed := _byte_count(proto)):
            raise FileError(f"{subject} has {length} bytes, where its shape needs {needed}")
        budget.current().unpack(length, f"tensor {proto.name!r}")
        with path.open("rb") as stream:
            stream.seek(offset)
            data = stream.read(length)
            contents.note_external(location, offset, data)
            return data
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"{subject} cannot be read: {error.strerror}") from None


def _byte_count(proto: TensorProto) -> int:
    dtype = helper.tensor_dtype_to_np_dtype(proto.data_type)
    bits = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}.get(dtype.name, 8 * dtype.itemsize)
    return -(-math.prod(proto.dims) * bits // 8)
