"""Joins a program with its runtime, and writes the files."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Collection
from pathlib import Path

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from mlc import compiler, progress
from mlc.base import abi, disk, target
from mlc.base.errors import DomainError, FileError, UnsupportedError
from mlc.base.target import Target
from mlc.dialects import control as ctl
from mlc.dialects import signature
from mlc.dialects.attributes import place_of
from mlc.exporter import data, features, header, native
from mlc.exporter.interface import Interface
from mlc.lowering.llvm.text import Printer
from mlc.modules.module import Module
from mlc.runtime import engine
from mlc.runtime.native import module as native_module


def export(module: Module, path: disk.Path, *, cpu: str = "host") -> None:
    """Write the module for C programs: an object file (.o) or a shared library (.so), and a header (.h) beside it.

    `cpu` is "host", "x86-64-v2", "x86-64-v3", "x86-64-v4" or "aarch64". The C names begin with the file's name.
    """
    name = disk.path_name(path)
    machine = _machine(cpu)
    if (suffix := disk.suffix(name)) not in ("o", "so"):
        raise DomainError(f"cannot export to '{name}': the name must end in .o or .so")
    if not machine.is_linux:
        raise DomainError("only code for Linux can be exported", hint="Name a cpu other than 'host'.")
    stem = os.path.splitext(name)[0]
    linker = _linker(machine) if suffix == "so" else None
    _protect_header(f"{stem}.h")
    with target.lowering_for(machine), progress.shown("exporting"):
        lowered = compiler.lower_for_cpu(module)
        _require_no_python(module)
        model, llvm_ir = _joined(lowered, os.path.basename(stem))
        code = engine.object_code(llvm_ir, machine)
    with disk.replacing(f"{stem}.h") as declarations, disk.replacing(name) as stream:
        declarations.write(header.text(model.interface, machine, module.state).encode())
        if linker is None:
            model.data.write_object(code, stream)
            return
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "model.o").open("wb") as unlinked:
                model.data.write_object(code, unlinked)
            with _link(linker, Path(folder, "model.o")).open("rb") as linked:
                shutil.copyfileobj(linked, stream)


def _machine(cpu: str) -> Target:
    """The target to export for.

    A model tests only an x86 for its features. On Arm, "host" therefore means the code that every one can run.
    """
    machine = target.cpu(cpu)
    return target.cpu("aarch64") if machine.is_linux and machine.triple.startswith("aarch64") else machine


def _require_no_python(module: Module) -> None:
    for op in module.ir.walk():
        if isinstance(op, ctl.SendOp):
            raise UnsupportedError("ctl.send needs Python, so cannot be exported", place_of(op))


def _protect_header(name: str) -> None:
    """Refuse to overwrite a header that mlc did not write, since the user did not name this file."""
    if os.path.isfile(name) and (found := disk.read(name)) and not found.startswith(header.MARK.encode()):
        raise FileError(
            f"cannot write {name}: it exists, and mlc did not write it", hint="Remove it, or use another name."
        )


class _Part(Printer):
    """Prints a part of a module in which only the public functions can be seen from outside."""

    def __init__(self, public: Collection[str] = ()) -> None:
        super().__init__(target.current())
        self.public = public
        self.lines.clear()

    def header(self, function: llvm.FuncOp) -> str:
        text = super().header(function)
        is_hidden = function.linkage.linkage.data != "internal" and function.sym_name.data not in self.public
        return f"internal {text} noinline" if is_hidden else text

    def failure_function(self) -> str:
        return ""


class _Runtime(_Part):
    """Prints the runtime's functions. They run before the CPU has been tested, so they use no optional feature."""

    def header(self, function: llvm.FuncOp) -> str:
        text = super().header(function)
        return f"{text} {features.BASELINE}" if self.target.is_x86 else text

    def hints(self, branch: Operation) -> str:
        """Print no hints, because the program's part of the module has taken the numbers of the metadata."""
        return ""


class _Program(_Part):
    """Prints the functions of the lowered module."""

    def symbol(self, function: Operation) -> str:
        """A function's name in LLVM IR. Kernels are numbered, so that none has a name of the runtime or of C."""
        is_kernel = function.regions[0].first_block is not None and not signature.is_bufferized(function)
        return f"@kernel.{len(self.symbols)}" if is_kernel else super().symbol(function)


def _joined(program: ModuleOp, stem: str) -> tuple[native.Model, str]:
    """The model for a lowered program, and one module of LLVM IR with the program, the runtime and the C functions."""
    main = signature.entry_function(program)
    interface = Interface.of(stem, signature.inputs(main), signature.outputs(main), signature.labels(main))
    printed = _Program().print(list(program.ops))
    model = native.Model(interface, main, printed.sites)
    public = model.public()
    printer = _Runtime(public)
    printer.symbols[data.SYMBOL] = f"@{data.SYMBOL}"
    text = printed.text + printer.print(list(native_module({**native.RUNTIME, **public}).ops)).text
    defined = "|".join([*native.RUNTIME, *features.ROUTINES, abi.ENTRY])
    text = re.sub(rf"^declare \w+ @({defined})\(.*", "", text, flags=re.MULTILINE)
    if model.cpu_errors:
        text += features.routines()
    return model, f'target triple = "{target.current().triple}"\n{data.PLACEHOLDER}\n{text}'


def _linker(machine: Target) -> list[str]:
    """The command of a C compiler that can link for the target.

    The one in CC is tried before the usual ones for the host's architecture, and after the usual one for any other.
    """
    architecture = machine.triple.partition("-")[0]
    chosen = os.environ.get("CC", "").strip()
    is_native = target.host().is_linux and target.host().triple.startswith(architecture)
    usual = ["cc", "gcc", "clang"] if is_native else [f"{architecture}-linux-gnu-gcc"]
    try:
        commands = [shlex.split(command) for command in ([chosen, *usual] if is_native else [*usual, chosen])]
    except ValueError as error:
        raise FileError(f"cannot read CC={chosen}: {str(error).lower()}") from None
    if found := next((command for command in commands if command and shutil.which(command[0])), None):
        return found
    hint = f"Install {usual[0]}, or name one in CC, or export to a name that ends in .o, which needs none."
    raise FileError(f"cannot link a shared library: there is no C compiler for {architecture}", hint=hint)


def _link(linker: list[str], unlinked: Path) -> Path:
    linked = unlinked.with_suffix(".so")
    command = [*linker, "-shared", "-o", str(linked), str(unlinked), "-lm", "-pthread", "-Wl,-z,defs"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode or not linked.exists():
        raise FileError(f"cannot link a shared library: {linker[0]} failed", hint=done.stderr.strip()[-2000:])
    return linked
