"""Drives the simulator through its C functions alone, with kernels written in the DSL."""

import ctypes
import inspect
from contextlib import contextmanager

import numpy as np
from xdsl.dialects import func, gpu
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, IntegerAttr, ModuleOp, StringAttr
from xdsl.ir import Block, Region

from mlc.base import algebra
from mlc.base.abi import Header
from mlc.dialects import gpx, loop
from mlc.dialects.index import SIZE_ARGUMENT
from mlc.lowering.cpu import pipelines
from mlc.lowering.dsl import Buffer, KernelBuilder
from mlc.lowering.dsl.threads import Threads
from mlc.lowering.llvm.convert import ConvertLoopsToLLVM
from mlc.runtime import simulator


class Failure(Exception):
    """Its text is the status's name and the report."""


def call(name, *arguments):
    """Every argument is passed as a word, which C allows for the narrower ones too."""
    words = [ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments]
    return ctypes.CFUNCTYPE(ctypes.c_int)(FUNCTIONS[name])(*words)


def cu(name, *arguments):
    if status := call(name, *arguments):
        texts = [ctypes.string_at(made(f"cuGetError{part}", status, last=True)) for part in ("Name", "String")]
        raise Failure(b": ".join(texts).decode())


def made(name, *arguments, last=False):
    """What a function leaves where its first argument points, or its last."""
    result = ctypes.c_uint64()
    cu(name, *((*arguments, ctypes.byref(result)) if last else (ctypes.byref(result), *arguments)))
    return result.value


FUNCTIONS = simulator.functions()


class Card:
    def __init__(self):
        cu("cuInit", 0)
        self.context = made("cuDevicePrimaryCtxRetain", 0)
        with self.current():
            self.stream = made("cuStreamCreate", 1)
            self.pool = made("cuMemPoolCreate", (ctypes.c_int * 22)(1, 0, 1, 0))

    @contextmanager
    def current(self):
        cu("cuCtxPushCurrent_v2", self.context)
        try:
            yield self
        finally:
            cu("cuCtxPopCurrent_v2", 0)

    def allocate(self, size):
        return made("cuMemAllocFromPoolAsync", size, self.pool, self.stream)

    def free(self, address):
        cu("cuMemFreeAsync", address, self.stream)

    def upload(self, array):
        cu("cuMemcpyHtoDAsync_v2", address := self.allocate(array.nbytes), array.ctypes.data, array.nbytes, self.stream)
        return address

    def download(self, address, count, dtype):
        array = np.empty(count, dtype)
        cu("cuMemcpyDtoHAsync_v2", array.ctypes.data, address, array.nbytes, self.stream)
        return array

    def load(self, module, sites=()):
        return made("cuModuleGetFunction", made("cuModuleLoadDataEx", simulator.image(module, sites), 0, 0, 0), b"test")

    def launch(self, function, blocks, threads, *words, shared=0):
        values = np.array(words, np.uint64)
        pointers = values.ctypes.data + 8 * np.arange(len(words))
        cu("cuLaunchKernel", function, blocks, 1, 1, threads, 1, 1, shared, self.stream, pointers.ctypes.data, 0)

    def compile(self, body, *dtypes, threads=32, sites=()):
        """A function of arrays or device addresses, which gives the arrays as the kernel left them."""
        function = self.load(kernel_module(body, dtypes, threads), sites)

        def run(*arguments, blocks=1, threads=threads):
            arguments = [np.zeros(Header.SIZE, np.int64), *arguments]
            addresses = [a if isinstance(a, int) else self.upload(a) for a in arguments]
            uploaded = [(at, a) for at, a in zip(addresses, arguments, strict=True) if not isinstance(a, int)]
            try:
                self.launch(function, blocks, threads, *addresses)
                run.header, *arrays = [self.download(at, a.shape, a.dtype) for at, a in uploaded]
                return arrays
            finally:
                for address, _ in uploaded:
                    self.free(address)

        return run


class LocatedKernel(KernelBuilder):
    """Gives each op the line of the test that built it."""

    def insert(self, op, depth=None):
        frame = inspect.currentframe()
        while frame is not None and "test_simulator" not in frame.f_code.co_filename:
            frame = frame.f_back
        self.location = FileLineColLoc(StringAttr(frame.f_code.co_filename), IntAttr(frame.f_lineno), IntAttr(0))
        return super().insert(op, depth)


def kernel_module(body, dtypes, threads):
    """A module in the llvm dialect whose one kernel, "test", is `body(k, t, *buffers)`."""
    dtypes = [np.dtype(dtype) for dtype in dtypes]
    k, ids = LocatedKernel(block := Block(arg_types=map(loop.buffer_type, dtypes))), []
    for kind, count in ((gpu.BlockIdOp, 2**31), (gpu.ThreadIdOp, threads)):
        op = k.insert(kind(gpu.DimensionAttr(gpu.DimensionEnum.X)))
        op.attributes[SIZE_ARGUMENT] = IntegerAttr(count - 1, 64)
        ids.append(k.symbols(op.result))
    buffers = [Buffer(k, argument, dtype) for argument, dtype in zip(block.args, dtypes, strict=True)]
    body(k, Threads(k, *ids, algebra.expr(threads)), *buffers)
    k.insert(gpu.ReturnOp([]))
    kernel = gpu.FuncOp("test", (block.arg_types, ()), Region(block), kernel=True)
    kernel.attributes[gpx.THREAD_LIMIT] = IntegerAttr(threads, 64)
    device = gpu.ModuleOp.create(properties={"sym_name": StringAttr("kernels")}, regions=[Region(Block([kernel]))])
    host = func.FuncOp.external("unused", [], [])
    pipelines.run(module := ModuleOp([host, device]), [ConvertLoopsToLLVM()])
    return module
