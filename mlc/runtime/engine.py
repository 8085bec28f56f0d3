"""LLVM IR to machine code, and machine code into this process. The only file that drives llvmlite."""

import ctypes
import re
import struct
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import llvmlite.binding  # pyright: ignore[reportMissingTypeStubs]

from mlc.base import forking
from mlc.base.abi import ENTRY, Unit
from mlc.base.errors import IRError
from mlc.base.target import Target
from mlc.base.workers import share_out

binding: Any = llvmlite.binding  # which has no types

MAX_BLOCKS = 400  # of an entry function that is optimised in full

# LLVM's passes for code that mlc has optimised already. They take a third of the time of its own pipeline.
FEW_PASSES = (
    *("always_inliner", "ipsccp", "sroa", "simplify_cfg", "loop_rotate", "loop_unroll"),
    *("instruction_combine", "jump_threading", "simplify_cfg"),
)

_PROCESS = ctypes.CDLL(None)
_ELF_SYMBOL = struct.Struct("<I2xH16x")  # where its name lies, and its section

_lock = threading.RLock()  # a target machine cannot compile two modules at once
forking.waits_for(_lock, binding.ffi.lib._lock)  # the second is held for each call into LLVM


@cache
def _initialize() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()


@cache
def _machine(target: Target, level: int = 2, thread: int = 0) -> Any:
    """LLVM's target machine. Each thread of a compilation has its own, which `thread` selects."""
    _initialize()
    return binding.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=level, reloc="pic", codemodel="small"
    )


def _unlocked(name: str) -> Any:
    """A function of LLVM without llvmlite's lock. Threads that share no context and no target machine need none."""
    return getattr(binding.ffi.lib, name)._cfn


def _parsed(text: str, machine: Any) -> Any:
    """Parse LLVM IR and verify it. That is never skipped, because LLVM ends the process on IR that is not valid."""
    try:
        module = binding.parse_assembly(text, binding.create_context())
        module.verify()
    except RuntimeError as error:
        raise IRError(f"LLVM refuses this program: {str(error).strip()}") from None
    module.data_layout = str(machine.target_data)
    return module


def _run_passes(module: Any, machine: Any, names: Sequence[str] | None = None, level: int = 2) -> None:
    """Run the named passes, or else LLVM's own for that level of optimisation."""
    options = binding.create_pipeline_tuning_options(speed_level=level)
    options.loop_vectorization = options.loop_interleaving = False  # the vectorize pass has decided
    # llvmlite loses 1.5 KB with each builder, but one cannot serve twice: a run leaves dangling callbacks in it.
    builder = binding.create_pass_builder(machine, options)
    manager = builder.getModulePassManager() if names is None else binding.create_new_module_pass_manager()
    for name in names or ():
        getattr(manager, f"add_{name}_pass")()
    _unlocked("LLVMPY_RunNewModulePassManager")(manager, module, builder)
    binding.newpassmanagers.NewPassManager._dispose(manager)  # which llvmlite forgets, leaking the pipeline
    manager.detach()


def _optimized(text: str, machine: Any, passes: Sequence[str] | None = None) -> Any:
    """Parse LLVM IR and optimise it.

    GVN and InstCombine take time quadratic in a function's blocks, so a long entry function gets neither.
    """
    module = _parsed(text, machine)
    entries = (function for function in module.functions if function.name == ENTRY)
    to_optimize = (function for function in entries if not any(b"optnone" in words for words in function.attributes))
    long_entry = next((function for function in to_optimize if sum(1 for _ in function.blocks) > MAX_BLOCKS), None)
    if long_entry is not None:
        long_entry.add_function_attribute("noinline")
        long_entry.add_function_attribute("optnone")
    _run_passes(module, machine, passes)
    if long_entry is not None:  # llvmlite cannot take an attribute off, and code generation would heed this one
        module = _parsed(re.sub(r"^(attributes #.*) optnone", r"\1", str(module), flags=re.MULTILINE), machine)
        _run_passes(module, machine, ["sccp", "simplify_cfg", "dead_code_elimination"])
    return module


def _emitted(module: Any, machine: Any) -> bytes:
    """The same as `machine.emit_object`, but other threads may use LLVM meanwhile."""
    library = binding.ffi.lib
    with binding.ffi.OutputString() as error:
        buffer = _unlocked("LLVMPY_TargetMachineEmitToMemory")(machine, module, 1, error)
        if not buffer:
            raise IRError(f"LLVM cannot generate code for this program: {error}")
    code = ctypes.string_at(library.LLVMPY_GetBufferStart(buffer), library.LLVMPY_GetBufferSize(buffer))
    library.LLVMPY_DisposeMemoryBuffer(buffer)
    return code


def _optimized_unit(unit: Unit, machine: Any) -> Any:
    return _optimized(unit.text, machine, None if unit.needs_all_passes else FEW_PASSES)


def object_code(text: str, target: Target) -> bytes:
    """Compile LLVM IR to one object file, with all of LLVM's passes."""
    return object_files([Unit(text, needs_all_passes=True)], target, threads=1)[0]


def object_files(units: Sequence[Unit], target: Target, threads: int) -> tuple[bytes, ...]:
    """An object file for each unit, compiled on up to that many threads."""

    def compile_unit(unit: Unit, thread: int) -> bytes:
        machine = _machine(target, thread=thread)
        return _emitted(_optimized_unit(unit, machine), machine)

    with _lock:
        _initialize()
        return tuple(share_out(compile_unit, units, threads))


def quick_object_code(text: str, target: Target) -> bytes:
    """Compile LLVM IR without optimising it, for code that will not run for long."""
    with _lock:
        module = _parsed(text, machine := _machine(target, level=0))
        _run_passes(module, machine, level=0)
        return machine.emit_object(module)


def assembly(text: str, target: Target) -> str:
    with _lock:
        return _machine(target).emit_assembly(_optimized(text, _machine(target)))


def units_assembly(units: Sequence[Unit], target: Target) -> str:
    with _lock:
        machine = _machine(target)
        return "\n".join(machine.emit_assembly(_optimized_unit(unit, machine)) for unit in units)


def _undefined(files: Sequence[bytes]) -> list[str]:
    """The symbols that ELF objects need from elsewhere. llvmlite does not pass on which the linker has missed."""
    symbols = [symbol for code in files for symbol in _symbols(code)]
    defined = {name for name, is_defined in symbols if is_defined}
    return sorted({name for name, _ in symbols} - defined)


def _symbols(code: bytes) -> list[tuple[str, bool]]:
    """The name of each symbol of an ELF object, and whether it is defined there."""
    wanted = (b".symtab", b".strtab")
    tables: dict[bytes, bytes] = {}
    for section in binding.ObjectFileRef.from_data(code).sections():
        if section.name() in wanted:
            tables[section.name()] = section.data()
    symbols, names = (tables.get(name, b"") for name in wanted)
    named = ((start, section) for start, section in _ELF_SYMBOL.iter_unpack(symbols) if start)
    return [(names[start : names.index(0, start)].decode(errors="replace"), bool(section)) for start, section in named]


class Loaded:
    """Object files in memory, for as long as this lives."""

    def __init__(self, files: Sequence[bytes], exports: Iterable[str], imports: Mapping[str, int]) -> None:
        library = binding.JITLibraryBuilder().add_current_process()
        for code in files:
            library.add_object_img(code)
        names = list(exports)
        for name, address in imports.items():
            library.import_symbol(name, address)
        for name in names:
            library.export_symbol(name)
        with _lock:
            _initialize()  # with a full cache, nothing has been compiled
            # The other linker maps each section on its own, and aborts if two land more than 2 GiB apart.
            self._jit = binding.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
            try:
                self._tracker = library.link(self._jit, "mlc")
            except RuntimeError as error:
                missing = [name for name in _undefined(files) if name not in imports and not hasattr(_PROCESS, name)]
                reason = f"this process has no {', '.join(missing)}" if missing else error
                raise IRError(f"the program cannot be linked: {reason}") from None
        self.addresses: dict[str, int] = {name: self._tracker[name] for name in names}
