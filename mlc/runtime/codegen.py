"""From a module in the llvm dialect to a binary."""

import re

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from mlc.base import abi, target
from mlc.base.constants import Constant
from mlc.base.errors import IRError
from mlc.dialects import signature
from mlc.dialects.attributes import place_of
from mlc.dialects.constants import ConstantAttr
from mlc.lowering.llvm.units import to_units
from mlc.lowering.time_kernels import timed
from mlc.runtime import cpus, engine
from mlc.runtime.binary import Binary

_ENTRY_DEFINITION = re.compile(rf"^define .*@{abi.ENTRY}\(", re.MULTILINE)


def generate(module: ModuleOp) -> Binary:
    """Compile all that runs on the CPU of a module in the llvm dialect."""
    main = signature.entry_function(module)
    inputs = signature.inputs(main)
    outputs = signature.outputs(main)
    constants = constants_of(main)
    units, sites = to_units(module, target.host(), cpus.thread_count())
    entry = next(position for position, unit in enumerate(units) if _ENTRY_DEFINITION.search(unit.text))
    return Binary(
        engine.object_files(units, target.host(), cpus.thread_count()),
        inputs,
        outputs,
        constants,
        sites,
        slots=count_of(main, abi.SLOTS),
        worker_slots=count_of(main, abi.WORKER_SLOTS),
        keeps_gil=bool(count_of(main, abi.KEEPS_GIL)),
        uses_threads=any(signature.symbol_name(function) == "mlc_launch" for function in module.ops),
        entry_object=entry,
        entry_unit=units[entry] if abi.TIMED in main.attributes else None,
        timed=timed(main),
    )


def count_of(function: Operation, key: str) -> int:
    if not isa(attribute := function.attributes.get(key), IntegerAttr) or not -1 <= attribute.value.data < 1 << 24:
        raise IRError(f"the entry function needs a count as its {key}", place_of(function))
    return abs(attribute.value.data)  # an i1 that is true reads as -1


def constants_of(main: Operation) -> tuple[Constant, ...]:
    if not isa(constants := main.attributes.get(abi.CONSTANTS), ArrayAttr[ConstantAttr]):
        raise IRError(f"the entry function needs a list as its {abi.CONSTANTS}", place_of(main))
    return tuple(constant.data for constant in constants)
