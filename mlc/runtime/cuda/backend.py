"""What a GPU target runs on: a driver and its devices. The two targets differ in nothing else."""

import ctypes
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from mlc.base import target as targets
from mlc.base.errors import ArgumentError
from mlc.dialects import signature
from mlc.lowering.llvm import nvvm
from mlc.runtime import cache, codegen, engine, library
from mlc.runtime.binary import Binary
from mlc.runtime.cuda import driver, native
from mlc.runtime.cuda.device import Device
from mlc.runtime.cuda.dlpack import DeviceType

# The DLPack devices whose memory each target takes. Its own arrays report the first.
DEVICE_TYPES = {"cuda": (DeviceType.CUDA, DeviceType.CUDA_MANAGED), "cuda-sim": (DeviceType.EXTENSION,)}

_backends: dict[str, "Backend"] = {}
_starting = threading.Lock()


class Backend:
    """A driver, real or simulated, with the native code that calls it and the devices that have been opened."""

    def __init__(self, target: str, functions: Mapping[str, int]) -> None:
        self.target = target
        self.driver = driver.Driver(functions)
        self.support = library.build_cached(native.DEFINITIONS, self.driver.addresses)
        word = ctypes.c_int64
        self.run: Callable[[int], int] = ctypes.CFUNCTYPE(word, word)(self.support["mlc_gpu_run"])
        self.trim: Callable[[int, int], int] = ctypes.CFUNCTYPE(word, word, word)(self.support["mlc_gpu_trim"])
        self.reraise: Callable[[], int] = ctypes.PYFUNCTYPE(word)(self.support["mlc_reraise"])
        self.devices: dict[int, Device] = {}
        self._opening = threading.Lock()

    def device(self, ordinal: int) -> Device:
        """The device of this number. It is opened on first use, since a context takes hundreds of megabytes."""
        self.driver.refuse_after_fork()
        if ordinal not in self.devices:
            if not 0 <= ordinal < self.driver.device_count:
                raise ArgumentError(f"there is no GPU {ordinal}: the driver has {self.driver.device_count}")
            with self._opening:
                if ordinal not in self.devices:
                    self.devices[ordinal] = Device(self.driver, ordinal)
        return self.devices[ordinal]

    def generate(self, module: ModuleOp) -> Binary:
        """The host's code and the kernels of a module in the llvm dialect. They suit every card."""
        host = codegen.generate(module)
        printed = nvvm.to_nvvm_ir(module, targets.gpu(targets.GPU_ARCHS[0]), host.sites)
        code = printed.text.encode()
        if self.target == "cuda-sim":
            from mlc.runtime import simulator

            code = simulator.image(module, host.sites)
        names = tuple(map(signature.symbol_name, nvvm.kernels(module)))
        can_fail = printed.sites != host.sites
        return replace(host, sites=printed.sites, device_code=code, kernel_names=names, kernels_can_fail=can_fail)

    def image(self, device_code: bytes, arch: str) -> bytes:
        """The kernels, as the driver loads them."""
        if self.target == "cuda-sim":
            return device_code
        card = targets.gpu(arch)
        return cache.code(lambda: (engine.assembly(device_code.decode(), card).encode(),), device_code, card)[0]


def backend(target: str) -> Backend:
    if target not in _backends:
        with _starting:
            if target not in _backends:
                _backends[target] = Backend(target, _functions(target))
    return _backends[target]


def opened_devices() -> list[Device]:
    """The devices that this process has opened and can still use. A child of `fork` has none."""
    usable = [each for each in list(_backends.values()) if not each.driver.is_inherited]
    return [device for each in usable for device in list(each.devices.values())]


def _functions(target: str) -> Mapping[str, int]:
    if target == "cuda-sim":
        from mlc.runtime import simulator

        return simulator.functions()
    return driver.installed_functions()
