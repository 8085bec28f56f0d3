"""PyTorch's tensors: their memory as NumPy arrays, and what a fake one says of a tensor's type and layout."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlc.base import dtypes
from mlc.base.dtypes import Array, DType
from mlc.base.errors import UnsupportedError


def library(name: str = "") -> Any:
    """PyTorch, or one of its modules. Whoever has passed a graph has imported it already."""
    return importlib.import_module(f"torch.{name}" if name else "torch")


def is_tensor(value: Any) -> bool:
    return isinstance(value, library().Tensor)


def dtype_of(torch_dtype: Any) -> DType:
    name = str(torch_dtype).removeprefix("torch.")
    if name not in (dtypes.BFLOAT16, *(dtype.name for dtype in dtypes.DTYPES)):
        raise UnsupportedError(f"the dtype {torch_dtype} is not supported")
    return dtypes.as_dtype(name)


def require_plain(tensor: Any) -> None:
    if tensor.device.type != "cpu":
        raise UnsupportedError(f"a tensor on the device {tensor.device} is not supported", hint="Move it to the CPU.")
    if tensor.layout != library().strided or tensor.is_nested:
        raise UnsupportedError("a sparse or nested tensor is not supported")


def to_numpy(tensor: Any) -> Array:
    return numpy_converter(tensor.dtype)(tensor)


def numpy_converter(torch_dtype: Any) -> Callable[[Any], Array]:
    """A function from tensors of this dtype to arrays on the same memory."""
    torch = library()
    if torch_dtype == torch.bfloat16:
        return lambda tensor: tensor.view(torch.int16).numpy(force=True).view(dtypes.bfloat16())
    return lambda tensor: tensor.numpy(force=True)


def tensor_converter(torch_dtype: Any) -> Callable[[Array | np.generic], Any]:
    """A function from arrays to tensors of this dtype on the same memory."""
    torch = library()
    if torch_dtype == torch.bfloat16:
        return lambda array: torch.from_numpy(np.asarray(array).view(dtypes.I16)).view(torch_dtype)
    return lambda array: torch.from_numpy(np.asarray(array))


def is_certain(condition: Any) -> bool:
    """Whether a condition on symbolic sizes always holds. Asking adds no guard."""
    return library("fx.experimental.symbolic_shapes").statically_known_true(condition)


def memory_order(fake: Any) -> list[int] | None:
    """The axes from the outermost in memory to the innermost, or None if the elements have gaps or overlap."""
    order: list[int] = []
    left = [axis for axis in range(fake.ndim) if not is_certain(fake.shape[axis] == 1)]
    extent = 1
    while left and not is_certain(fake.numel() == 0):
        inner = [axis for axis in left if is_certain(fake.stride(axis) == extent)]
        if not inner:
            return list(range(fake.ndim)) if _is_row_major(fake) else None
        order.insert(0, inner[-1])
        left.remove(inner[-1])
        extent *= fake.shape[inner[-1]]
    return _with_axes_of_one(order, fake.ndim)


def _is_row_major(fake: Any) -> bool:
    """Whether the strides are those of a contiguous tensor, in which a size that may be 0 stands as max(size, 1)."""
    expected = library("_prims_common").make_contiguous_strides_for(fake.shape)
    return all(is_certain(stride == wanted) for stride, wanted in zip(fake.stride(), expected, strict=True))


def _with_axes_of_one(order: Sequence[int], rank: int) -> list[int]:
    """An order of all the axes, from that of the long ones. An axis of one element keeps its position."""
    moved = iter(order)
    return [next(moved) if axis in order else axis for axis in range(rank)]
