"""A module as machine code in this process. The compiler is imported only if the cache does not have that code."""

from __future__ import annotations

import functools
import hashlib
import os
from typing import TYPE_CHECKING

from mlc import progress, stored
from mlc.base import target as targets
from mlc.base.collecting import without_cycle_collection
from mlc.base.errors import ArgumentError, DomainError
from mlc.base.limits import deeper_stack
from mlc.base.store import log
from mlc.modules.module import Module
from mlc.runtime import cache
from mlc.runtime.binary import Binary
from mlc.runtime.program import Program
from mlc.sharing import Shared
from mlc.strided import StridedPrograms

if TYPE_CHECKING:
    from mlc.runtime.cuda.program import DeviceProgram

_programs: Shared[Program | DeviceProgram] = Shared()


def check_target(target: str) -> None:
    if target not in ("cpu", "cuda", "cuda-sim"):
        raise DomainError(f"unknown target {target!r}", hint="Use 'cpu', 'cuda' or 'cuda-sim'.")


def check_module(module: object) -> None:
    if not isinstance(module, Module):
        hint = "Get one from Builder.finish, jit(f).trace, parse or load."
        raise ArgumentError(f"expected a Module, not a {type(module).__name__}", hint=hint)


def shared_program(module: Module, target: str, *, writes_in_place: bool = False) -> Program | DeviceProgram:
    """The module compiled for a target. Equal modules share a program, whether or not there is a cache on disk."""
    digest = hashlib.sha256(module.text(locations=True).encode()).digest()
    key = digest, target, targets.host(), writes_in_place, module.is_trusted
    return _programs.get(key, lambda: new_program(module, target, writes_in_place=writes_in_place))


def new_program(module: Module, target: str = "cpu", *, writes_in_place: bool = False) -> Program | DeviceProgram:
    """Compile a module for a target. With `writes_in_place`, a CPU leaves written arguments' results in the inputs."""
    check_module(module)
    if target == "cpu":
        compile_for_cpu = functools.partial(_cpu_program, writes_in_place=writes_in_place)
        program = compile_for_cpu(module)
        program.for_views = StridedPrograms(module, compile_for_cpu)
        return program
    from mlc.compiler import check_stage
    from mlc.runtime.cuda.backend import backend
    from mlc.runtime.cuda.program import DeviceProgram

    check_stage(module, target)
    gpu = backend(target)  # first, since there may be none
    return DeviceProgram(_binary(module, target), gpu)


def _cpu_program(module: Module, *, writes_in_place: bool) -> Program:
    return Program(_binary(module, "cpu", in_place=writes_in_place and bool(module.writes)))


@deeper_stack()
def _binary(module: Module, target: str, *, in_place: bool = False) -> Binary:
    """The module's machine code, from the cache on disk if that has it. With MLC_DUMP_IR set, it is always compiled."""
    kind = target
    if in_place:
        kind += ", in place"
    if not module.is_trusted:
        kind += ", untrusted"

    def compiled() -> Binary:
        from mlc import compiler

        log.debug("compiling a program for %s", target)
        return compiler.binary(module, target, in_place=in_place)

    with without_cycle_collection(), progress.shown("compiling"):
        if os.environ.get("MLC_DUMP_IR"):
            return compiled()
        binary = cache.binary(module, kind, compiled)
        stored.keep(module)
        return binary
