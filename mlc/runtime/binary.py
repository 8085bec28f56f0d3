"""What a compilation produces: object code and plain data, with no IR and no address, so that it can be stored."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from mlc.base import abi, target
from mlc.base.constants import Constant
from mlc.base.dtypes import Array
from mlc.base.errors import IRError
from mlc.base.spec import Port
from mlc.dialects import signature
from mlc.dialects.attributes import place_of
from mlc.dialects.constants import ConstantAttr
from mlc.lowering.llvm.text import Site
from mlc.lowering.llvm.units import to_units
from mlc.runtime import cpus, engine


@dataclass(frozen=True)
class Binary:
    objects: tuple[bytes, ...]  # object files for this CPU
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    constants: tuple[Constant, ...]
    sites: tuple[Site, ...]
    slots: int
    worker_slots: int
    is_brief: bool
    uses_threads: bool
    # For a GPU.
    device_code: bytes = b""
    kernel_names: tuple[str, ...] = ()
    kernels_can_fail: bool = False

    def constant_arrays(self) -> list[Array]:
        return [np.ascontiguousarray(constant.array) for constant in self.constants]


def generate(module: ModuleOp) -> Binary:
    """All that runs on the CPU of a module in the llvm dialect."""
    main = signature.entry_function(module)
    inputs, outputs, constants = signature.inputs(main), signature.outputs(main), constants_of(main)
    units, sites = to_units(module, target.host(), cpus.thread_count())
    return Binary(
        engine.object_files(units, target.host(), cpus.thread_count()),
        inputs,
        outputs,
        constants,
        sites,
        slots=count_of(main, abi.SLOTS),
        worker_slots=count_of(main, abi.WORKER_SLOTS),
        is_brief=bool(count_of(main, abi.BRIEF)),
        uses_threads=any(signature.symbol_name(function) == "mlc_launch" for function in module.ops),
    )


def count_of(function: Operation, key: str) -> int:
    if not isa(attribute := function.attributes.get(key), IntegerAttr) or not -1 <= attribute.value.data < 1 << 24:
        raise IRError(f"the entry function needs a count as its {key}", place_of(function))
    return abs(attribute.value.data)  # an i1 that is true reads as -1


def constants_of(main: Operation) -> tuple[Constant, ...]:
    if not isa(constants := main.attributes.get(abi.CONSTANTS), ArrayAttr[ConstantAttr]):
        raise IRError(f"the entry function needs a list as its {abi.CONSTANTS}", place_of(main))
    return tuple(constant.data for constant in constants)
