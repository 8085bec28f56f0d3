"""Reading and writing a view of a device's memory that has any strides. A program that mlc compiles reads it."""

import math
from types import SimpleNamespace
from typing import NamedTuple, cast

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from mlc.base import algebra, dtypes
from mlc.base.dtypes import I64, Array, DType
from mlc.base.spec import Port
from mlc.dialects import signature, types
from mlc.dialects import tensor as ten
from mlc.dialects.index import Symbols
from mlc.lowering.cpu import pipelines
from mlc.runtime.cuda.arrays import DeviceArray, View, view_of
from mlc.runtime.cuda.device import ALIGNMENT


class Gather(NamedTuple):
    """The call of `gather_module(source.dtype, rank)` that gives a view's bytes in order."""

    source: View
    rank: int
    numbers: list[Array]  # the other arguments


def plan(view: View) -> Gather:
    """How to gather the elements of a view that has strides and is not empty.

    Unaligned elements move in smaller units.
    """
    assert view.strides is not None
    unit = math.gcd(view.dtype.itemsize, view.address)
    parts = view.dtype.itemsize // unit
    axes = list[tuple[int, int]]()
    for size, stride in (*zip(view.shape, [stride * parts for stride in view.strides], strict=True), (parts, 1)):
        if size > 1 and axes and axes[-1][1] == size * stride:
            axes[-1] = (axes[-1][0] * size, stride)
        elif size > 1:
            axes.append((size, stride))
    reaches = [(size - 1) * stride for size, stride in axes]
    start = (view.address + unit * sum(min(reach, 0) for reach in reaches)) & -ALIGNMENT
    first = (view.address - start) // unit
    length = first + sum(max(reach, 0) for reach in reaches) + 1
    source = View((length,), dtypes.sized("u", unit), view.target, view.device, start, view)
    return Gather(source, len(axes), [np.array(n, I64) for n in (first, *(n for axis in axes for n in axis))])


def stand_in(view: View) -> Array:
    """A NumPy array at the view's address, to compare with others. It must never be read."""
    strides = None if view.strides is None else tuple(stride * view.dtype.itemsize for stride in view.strides)
    interface = {"version": 3, "data": (view.address or 1, False), "shape": view.shape, "typestr": view.dtype.str}
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "strides": strides})).view(view.dtype)


def assign(view: View, contents: DeviceArray) -> None:
    """Overwrite a view's elements. One with gaps goes through the host, with all that lies between its ends."""
    if 0 in view.shape:
        return
    source = cast(View, view_of(view.target, contents))
    device = view.device
    with device:
        if view.strides is None:
            device.enqueue("cuMemcpyDtoDAsync_v2", view.address, source.address, view.nbytes)
        else:
            start, end = np.lib.array_utils.byte_bounds(model := stand_in(view))
            span = View((end - start,), dtypes.U8, view.target, device, start, view).download()
            np.ndarray(view.shape, view.dtype, span, view.address - start, model.strides)[...] = source.download()
            device.enqueue("cuMemcpyHtoDAsync_v2", start, span.ctypes.data, span.nbytes)
        device.synchronize()


def gather_module(dtype: DType, rank: int) -> ModuleOp:
    """(source, first, size0, stride0, ...) -> source[first + i0 * stride0 + ...], in the llvm dialect."""
    numbers = ["first", *(f"{name}{axis}" for axis in range(rank) for name in ("size", "stride"))]
    ports = [Port("source", (None,), dtype), *(Port(name, (), I64) for name in numbers)]
    block = Block(arg_types=[types.tensor_type((None,), dtype), *[types.tensor_type((), I64)] * len(numbers)])

    def emit(op: Operation) -> SSAValue:
        block.add_op(op)
        return op.results[0]

    source, first, *axes = block.args
    symbols = Symbols()
    shape = [algebra.maximum(symbols(emit(ten.ExtractOp(size, as_index=True))), 0) for size in axes[::2]]
    index = emit(ten.BroadcastOp(first, shape))
    for axis, stride in enumerate(axes[1::2]):
        step = emit(ten.FUNCTION_OPS["mul"](emit(ten.IotaOp(shape, axis, I64)), emit(ten.BroadcastOp(stride, shape))))
        index = emit(ten.FUNCTION_OPS["add"](index, step))
    block.add_op(func.ReturnOp(emit(ten.GatherOp(source, [index], [0]))))
    module = ModuleOp([signature.program(block, ports, ["packed"])])
    from mlc.lowering.gpu.pipelines import TO_NVVM  # which a program for a CPU need not import

    pipelines.run(module, [step() for step in TO_NVVM])
    return module
