"""Taking a module through the passes: to a binary, to text, or to an account of its loops."""

import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from mlc import progress
from mlc.base import target as targets
from mlc.base.collecting import without_cycle_collection
from mlc.base.errors import DomainError, FileError, IRError
from mlc.base.limits import deeper_stack
from mlc.dialects import loop, signature, text
from mlc.lowering.cpu import pipelines
from mlc.lowering.cpu.parallelize import Parallelize
from mlc.lowering.explain import Explanation
from mlc.lowering.llvm.nvvm import to_nvvm_ir
from mlc.lowering.llvm.text import to_llvm_ir
from mlc.lowering.llvm.units import to_units
from mlc.lowering.tensor.check_overflow import CheckOverflow
from mlc.modules.module import Module
from mlc.programs import check_module
from mlc.runtime import codegen, engine
from mlc.runtime.binary import Binary
from mlc.runtime.cuda.backend import backend

_dumps = itertools.count()


def binary(module: Module, target: str, *, in_place: bool) -> Binary:
    """Compile a module to machine code. With `in_place`, the results that are marked as writes stay in the inputs."""
    check_stage(module, target)
    steps = pipelines.TO_LLVM if target == "cpu" else _gpu_pipeline()
    ir = lower(module, pipelines.with_timers(pipelines.in_place(steps) if in_place else [step() for step in steps]))
    return codegen.generate(ir) if target == "cpu" else backend(target).generate(ir)


def _gpu_pipeline() -> Sequence[type[ModulePass]]:
    """The passes for a GPU. They are imported here, so that a program for a CPU does not pay for them."""
    from mlc.lowering.gpu.pipelines import TO_NVVM

    return TO_NVVM


def gpu_passes() -> list[ModulePass]:
    return [step() for step in _gpu_pipeline()]


@deeper_stack()
def explain(module: Module, *, writes_in_place: bool = False) -> str:
    """A report, by source line, of which loops get lanes or threads on a CPU, and why the others do not."""
    check_stage(module, "cpu")
    text.require_data(module.ir)
    steps = pipelines.TO_LLVM[: pipelines.TO_LLVM.index(Parallelize) + 1]
    explanation = Explanation(module.ir.clone())
    with without_cycle_collection():
        passes = pipelines.in_place(steps) if writes_in_place else [step() for step in steps]
        pipelines.run(explanation.module, passes, explanation.after)
    return str(explanation)


def lower_for_cpu(module: Module) -> ModuleOp:
    """A copy of the module's IR, lowered to the llvm dialect for a CPU. One that is on its way to a GPU is refused."""
    check_stage(module, "cpu")
    with without_cycle_collection():
        return lower(module)


def check_stage(module: Module, target: str) -> None:
    """Refuse a module that has been lowered for a CPU if the target is a GPU, and the other way round."""
    check_module(module)
    if (kind := _lowered_for(module.ir)) not in (None, "CPU" if target == "cpu" else "GPU"):
        other = "'cpu'" if kind == "CPU" else "'cuda' or 'cuda-sim'"
        hint = f"Compile it for {other}, or start from the module as it was before it was lowered."
        raise IRError(f"this module has been lowered for a {kind}, so cannot run on target {target!r}", hint=hint)


def _lowered_for(ir: ModuleOp) -> str | None:
    """The kind of device, "CPU" or "GPU", that the module's ops tie it to, or None if it can still run on either."""
    names = {op.name for op in ir.walk()}
    if any(name.startswith(("gpu.", "gpx.")) for name in names):
        return "GPU"
    return "CPU" if names & {llvm.FuncOp.name, loop.LaunchOp.name} else None


@deeper_stack()
def emit(module: Module, format: str, *, arch: str | None = None) -> str:
    """The module as LLVM IR ("llvm"), as assembly for this CPU ("asm"), or its kernels as PTX for a GPU ("ptx")."""
    if format not in ("llvm", "asm", "ptx"):
        raise DomainError(f"unknown format {format!r}", hint="Use 'llvm', 'asm' or 'ptx'.")
    if format == "ptx":
        card = targets.gpu(targets.GPU_ARCHS[0] if arch is None else arch)
        with without_cycle_collection(), progress.shown("compiling"):
            return engine.assembly(to_nvvm_ir(lower(module, gpu_passes()), card).text, card)
    if arch is not None:
        raise DomainError(f"arch={arch!r} names a GPU, and {format!r} is for this CPU")
    with without_cycle_collection(), progress.shown("compiling"):
        ir = lower(module)
        machine = targets.current()
        if format == "llvm":
            return to_llvm_ir(ir, machine).text
        return engine.units_assembly(to_units(ir, machine, threads=1)[0], machine)


@deeper_stack()
def lower(module: Module, passes: Iterable[ModulePass] | None = None) -> ModuleOp:
    """A copy of the module's IR, in the llvm dialect."""
    check_module(module)
    text.require_data(module.ir)
    signature.entry_function(module.ir)
    try:
        ir = module.ir.clone()
        if not module.is_trusted:
            pipelines.run(ir, [CheckOverflow()])
        pipelines.run(ir, progress.counted(passes or [step() for step in pipelines.TO_LLVM]), _dumper(ir))
    except RecursionError:
        raise IRError("the program is nested too deeply to compile") from None
    return ir


def _dumper(ir: ModuleOp) -> Callable[[ModulePass], None] | None:
    """A callback that writes the IR after each pass into a new folder under MLC_DUMP_IR, if that is set."""
    if not (setting := os.environ.get("MLC_DUMP_IR")):
        return None
    folder = Path(setting, f"{os.getpid()}-{next(_dumps)}")
    stages = itertools.count()

    def dump(name: str) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{next(stages):02}-{name}.mlir").write_text(text.to_text(ir, resources=True), "utf-8")
        except OSError as error:
            raise FileError(f"cannot write to MLC_DUMP_IR={setting}: {error.strerror}") from None

    dump("input")
    return lambda step: dump(step.name)
