"""Compiling a module, and calling the result."""

import functools
import hashlib
import itertools
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from mlc import progress
from mlc.base import target as targets
from mlc.base.collecting import without_cycle_collection
from mlc.base.errors import ArgumentError, DomainError, FileError, IRError
from mlc.base.limits import deeper_stack
from mlc.base.spec import Port
from mlc.base.store import log
from mlc.dialects import loop, signature, text
from mlc.lowering.cpu import pipelines
from mlc.lowering.cpu.parallelize import Parallelize
from mlc.lowering.explain import Explanation
from mlc.lowering.llvm.nvvm import to_nvvm_ir
from mlc.lowering.llvm.text import to_llvm_ir
from mlc.lowering.llvm.units import to_units
from mlc.lowering.tensor.check_overflow import CheckOverflow
from mlc.lowering.time_kernels import timed
from mlc.modules import archive
from mlc.modules.module import Module, label_tables
from mlc.profiling import Profile, Profiler
from mlc.runtime import arguments, binary, cache, engine, labels, timer
from mlc.runtime.binary import Binary
from mlc.runtime.cuda.backend import backend
from mlc.runtime.cuda.program import DeviceProgram
from mlc.runtime.program import Program
from mlc.sharing import Shared
from mlc.state import State, visible_inputs, visible_outputs
from mlc.strided import StridedPrograms

_dumps = itertools.count()


class Executable:
    """A compiled module. Call it with its inputs, by position or by name: one result is an array, several a tuple.

    It keeps the module's state from one call to the next, so that is neither among its inputs nor its results.
    """

    # `__call__` is a slot, so that a call goes straight to native code with no Python frame on the way.
    __slots__ = ("__call__", "__weakref__", "_module", "_profiler", "_program", "_state", "_target")
    __call__: Callable[..., Any]

    def __init__(self, module: Module, target: str = "cpu", seed: int | None = None) -> None:
        program = new_program(module, target)
        self._hold(module, target, State.initial(module, seed) if module.state else None)
        self._link(program)

    def _hold(self, module: Module, target: str, state: State | None = None) -> None:
        self._module, self._target = module, target
        self._state = state
        self._program: Program | DeviceProgram | None = None
        self._profiler: Profiler | None = None

    def _link(self, program: Program | DeviceProgram) -> None:
        self._program, names = program, [port.name for port in self.outputs]
        if self._state is None:
            function = program.function(as_tuple=len(names) != 1)
        else:
            function = self._state.threaded_through(program.function(as_tuple=True), as_tuple=len(names) != 1)
        self.__call__ = labels.looking_up(function, names, label_tables(self._module))

    @staticmethod
    def _deferred(module: Module, target: str, state: State | None = None) -> "Executable":
        """One that compiles when it is first called, so not in a scheduler that only passes it on."""
        executable = Executable.__new__(Executable)
        executable._hold(module, target, state)
        executable.__call__ = executable._first_call
        return executable

    def _first_call(self, /, *positional: Any, **named: Any) -> Any:
        self._link(shared_program(self._module, self._target))
        return self(*positional, **named)

    @property
    def inputs(self) -> tuple[Port, ...]:
        return visible_inputs(self._module)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return visible_outputs(self._module)

    def reset(self) -> None:
        """Restore the state to what it was before the first call."""
        if self._state is not None:
            self._state.reset()

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The results by name, for the inputs by name."""
        if not isinstance(inputs, Mapping):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise ArgumentError(f"run takes a dict of inputs by name, not a {type(inputs).__name__}")
        results = self(*arguments.in_order(self.inputs, (), inputs))
        names = [port.name for port in self.outputs]
        return dict(zip(names, [results] if len(names) == 1 else results, strict=True))

    def profile(self, /, *positional: Any, **named: Any) -> Profile:
        """The time that each kernel takes on these inputs. The first use compiles the module again, with timers.

        The state stays as it is.
        """
        inputs = arguments.in_order(self.inputs, positional, named)
        if self._profiler is None:
            self._profiler = _profiler(self._module, self._target)
        return self._profiler.profile(inputs if self._state is None else self._state.completed(inputs))

    def __copy__(self) -> "Executable":
        """The same machine code, with state of its own that starts from this one's."""
        twin = Executable._deferred(self._module, self._target, self._state and self._state.copy())
        twin._profiler = self._profiler
        if self._program is not None:
            twin._link(self._program)
        return twin

    def __deepcopy__(self, memo: Any) -> "Executable":
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        source = archive.encode(self._module.ir), self._target, self._module.is_trusted  # no code: the CPU may differ
        return (_unpickle, source) if self._state is None else (_unpickle_with_state, (*source, self._state.on_host()))

    def __repr__(self) -> str:
        def listed(ports: Sequence[Port]) -> str:
            return ", ".join(f"{port.name}: {port.dtype}{list(port.shape)}" for port in ports)

        place = "" if self._target == "cpu" else f" on {self._target}"
        return f"<mlc.Executable ({listed(self.inputs)}) -> ({listed(self.outputs)}){place}>"


_executables, _programs = Shared[Executable](), Shared[Program | DeviceProgram]()


def _unpickle(data: bytes, target: str, is_trusted: bool) -> Executable:
    def decode() -> Executable:
        module = Module(archive.decode(data, "<pickle>"), is_trusted=is_trusted)
        return Executable._deferred(module, target)  # pyright: ignore[reportPrivateUsage]

    return _executables.get((hashlib.sha256(data).digest(), target, targets.host(), is_trusted), decode)


def _unpickle_with_state(data: bytes, target: str, is_trusted: bool, arrays: Mapping[str, Any]) -> Executable:
    """Each arrival has state of its own, and shares the module and the machine code with the others."""
    module = _unpickle(data, target, is_trusted)._module  # pyright: ignore[reportPrivateUsage]
    return Executable._deferred(module, target, State(module, arrays))  # pyright: ignore[reportPrivateUsage]


def shared_program(module: Module, target: str, *, writes_in_place: bool = False) -> Program | DeviceProgram:
    """Like `new_program`, but equal modules share a program, whether or not there is a cache on disk."""
    digest = hashlib.sha256(module.text(locations=True).encode()).digest()
    key = digest, target, targets.host(), writes_in_place, module.is_trusted
    return _programs.get(key, lambda: new_program(module, target, writes_in_place=writes_in_place))


@deeper_stack()
def new_program(module: Module, target: str = "cpu", *, writes_in_place: bool = False) -> Program | DeviceProgram:
    """The module as machine code in this process.

    With `writes_in_place`, a CPU leaves the results that are marked as writes in the inputs, and does not give them.
    """
    _check_stage(module, target)
    if target == "cpu":
        compile_for_cpu = functools.partial(_cpu_program, writes_in_place=writes_in_place)
        program = compile_for_cpu(module)
        program.for_views = StridedPrograms(module, compile_for_cpu)
        return program
    with without_cycle_collection(), progress.shown("compiling"):
        gpu = backend(target)  # first, since there may be none
        return DeviceProgram(_binary(module, target, [step() for step in _gpu_pipeline()], gpu.generate), gpu)


def _gpu_pipeline() -> Sequence[type[ModulePass]]:
    """Its passes and kernels are imported only for a program that needs them."""
    from mlc.lowering.gpu.pipelines import TO_NVVM

    return TO_NVVM


@deeper_stack()
def _cpu_program(module: Module, *, writes_in_place: bool) -> Program:
    with without_cycle_collection(), progress.shown("compiling"):
        if writes_in_place and module.writes:
            return Program(_binary(module, "cpu, in place", pipelines.in_place(pipelines.TO_LLVM), binary.generate))
        return Program(_binary(module, "cpu", [step() for step in pipelines.TO_LLVM], binary.generate))


def _binary(
    module: Module, target: str, passes: Sequence[ModulePass], generate: Callable[[ModuleOp], Binary]
) -> Binary:
    def compiled() -> Binary:
        log.debug("compiling a program for %s", target)
        return generate(lower(module, passes))

    text.require_data(module.ir)  # a key is the same without it
    kind = target if module.is_trusted else f"{target}, untrusted"
    return compiled() if os.environ.get("MLC_DUMP_IR") else cache.binary(module.ir, kind, compiled)


@deeper_stack()
def _profiler(module: Module, target: str) -> Profiler:
    with without_cycle_collection(), progress.shown("compiling with timers"):
        ir = lower(module, pipelines.with_timers(pipelines.TO_LLVM if target == "cpu" else _gpu_pipeline()))
        if target == "cpu":
            return Profiler(Program(binary.generate(ir), timer.imports()), timed(ir), wait=0)
        gpu = backend(target)
        program = DeviceProgram(gpu.generate(ir), gpu, timer.imports())
        return Profiler(program, timed(ir), gpu.driver.addresses["cuCtxSynchronize"])


@deeper_stack()
def explain(module: Module, *, writes_in_place: bool = False) -> str:
    """By source line, which loops get lanes or threads on a CPU, and why the others do not."""
    _check_stage(module, "cpu")
    text.require_data(module.ir)
    steps = pipelines.TO_LLVM[: pipelines.TO_LLVM.index(Parallelize) + 1]
    explanation = Explanation(module.ir.clone())
    with without_cycle_collection():
        passes = pipelines.in_place(steps) if writes_in_place else [step() for step in steps]
        pipelines.run(explanation.module, passes, explanation.after)
    return str(explanation)


def lower_for_cpu(module: Module) -> ModuleOp:
    """Like `lower`, but a module that is on its way to a GPU is refused."""
    _check_stage(module, "cpu")
    with without_cycle_collection():
        return lower(module)


def _check_stage(module: Module, target: str) -> None:
    _check_module(module)
    if (kind := _lowered_for(module.ir)) not in (None, "CPU" if target == "cpu" else "GPU"):
        other = "'cpu'" if kind == "CPU" else "'cuda' or 'cuda-sim'"
        hint = f"Compile it for {other}, or start from the module as it was before it was lowered."
        raise IRError(f"this module has been lowered for a {kind}, so cannot run on target {target!r}", hint=hint)


def _lowered_for(ir: ModuleOp) -> str | None:
    names = {op.name for op in ir.walk()}
    if any(name.startswith(("gpu.", "gpx.")) for name in names):
        return "GPU"
    return "CPU" if names & {llvm.FuncOp.name, loop.LaunchOp.name} else None


def compile(module: Module, *, target: str = "cpu", seed: int | None = None) -> Executable:
    """Compile a module, at any stage of lowering, to native code. `seed` fixes the numbers of its random operators."""
    check_target(target)
    return Executable(module, target, None if seed is None else _checked_seed(seed))


def _checked_seed(seed: Any) -> int:
    if isinstance(seed, bool) or not hasattr(seed, "__index__"):
        raise ArgumentError(f"seed must be an int, not {seed!r}")
    if not 0 <= operator.index(seed) < 2**64:
        raise DomainError(f"seed must be from 0 to 2**64 - 1, not {seed}")
    return operator.index(seed)


def check_target(target: str) -> None:
    if target not in ("cpu", "cuda", "cuda-sim"):
        raise DomainError(f"unknown target {target!r}", hint="Use 'cpu', 'cuda' or 'cuda-sim'.")


@deeper_stack()
def emit(module: Module, format: str, *, arch: str | None = None) -> str:
    """The module as LLVM IR ("llvm"), as assembly for this CPU ("asm"), or its kernels as PTX for a GPU ("ptx")."""
    if format not in ("llvm", "asm", "ptx"):
        raise DomainError(f"unknown format {format!r}", hint="Use 'llvm', 'asm' or 'ptx'.")
    if format == "ptx":
        card = targets.gpu(targets.GPU_ARCHS[0] if arch is None else arch)
        with without_cycle_collection(), progress.shown("compiling"):
            return engine.assembly(to_nvvm_ir(lower(module, [step() for step in _gpu_pipeline()]), card).text, card)
    if arch is not None:
        raise DomainError(f"arch={arch!r} names a GPU, and {format!r} is for this CPU")
    with without_cycle_collection(), progress.shown("compiling"):
        ir, machine = lower(module), targets.current()
        if format == "llvm":
            return to_llvm_ir(ir, machine).text
        return engine.units_assembly(to_units(ir, machine, threads=1)[0], machine)


@deeper_stack()
def lower(module: Module, passes: Iterable[ModulePass] | None = None) -> ModuleOp:
    """A copy of the module's IR, in the llvm dialect."""
    _check_module(module)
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


def _check_module(module: object) -> None:
    if not isinstance(module, Module):
        hint = "Get one from Builder.finish, jit(f).trace, parse or load."
        raise ArgumentError(f"expected a Module, not a {type(module).__name__}", hint=hint)


def _dumper(ir: ModuleOp) -> Callable[[ModulePass], None] | None:
    """With MLC_DUMP_IR, each compilation writes every stage into a folder of its own there."""
    if not (setting := os.environ.get("MLC_DUMP_IR")):
        return None
    folder, stages = Path(setting, f"{os.getpid()}-{next(_dumps)}"), itertools.count()

    def dump(name: str) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{next(stages):02}-{name}.mlir").write_text(text.to_text(ir, resources=True), "utf-8")
        except OSError as error:
            raise FileError(f"cannot write to MLC_DUMP_IR={setting}: {error.strerror}") from None

    dump("input")
    return lambda step: dump(step.name)
