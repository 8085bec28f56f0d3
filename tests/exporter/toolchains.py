"""Builds C programs around exported models, and runs them: natively, or under qemu-user."""

import io
import math
import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest

import mlc
from mlc.base import target
from mlc.dialects import signature
from mlc.exporter.interface import Interface

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
MACHINE = platform.machine()


def require(*programs):
    if sys.platform != "linux":
        pytest.skip("exported models run on Linux")
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {' and '.join(missing)}, which .ci/run installs on Debian")


def architecture(cpu):
    return target.cpu(cpu).triple.partition("-")[0]


def compiler(cpu):
    name = "gcc" if architecture(cpu) == MACHINE else f"{architecture(cpu)}-linux-gnu-gcc"
    require(name)
    return name


def emulator(cpu):
    """What goes before a program's name. Nehalem traps on whatever is newer than x86-64-v2."""
    if architecture(cpu) != MACHINE:
        require(name := f"qemu-{architecture(cpu)}")
        return [name, "-L", f"/usr/{architecture(cpu)}-linux-gnu"]
    if lacking := set(target.cpu(cpu).features.split(",")) - set(target.host().features.split(",")):
        pytest.skip(f"this CPU lacks {', '.join(sorted(lacking))}")
    return ["qemu-x86_64", "-cpu", "Nehalem"] if cpu == "x86-64-v2" and shutil.which("qemu-x86_64") else []


def succeed(command, folder, **options):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, timeout=300, **options)
    assert done.returncode == 0, (done.returncode, done.stderr.decode(errors="replace"))
    return done.stdout


def build(folder, source, *arguments, cpu="host"):
    """Gives the command that runs the program."""
    prefix, gcc = emulator(cpu), compiler(cpu)
    (folder / "main.c").write_text(source, encoding="utf-8")
    succeed([gcc, "-std=gnu99", *STRICT, "main.c", *arguments, "-lm", "-pthread", "-o", "main"], folder)
    return [*prefix, folder / "main"]


_PIPE = r"""
#include <stdio.h>
#include <stdlib.h>
#include "model.h"

void take(void *into, size_t bytes) { if (fread(into, 1, bytes, stdin) != bytes) abort(); }
void *take_array(void) { size_t bytes; take(&bytes, 8); void *data = malloc(bytes); take(data, bytes); return data; }
void give(const void *data, size_t bytes, const int64_t *shape, int rank) {
    for (int axis = 0; axis < rank; axis++) { fwrite(shape + axis, 8, 1, stdout); bytes *= shape[axis]; }
    fwrite(data, 1, bytes, stdout);
}

int main(void) {
    model_inputs in;
    model_results out;
    model_context *context = model_new(2);
    READ
    if (putchar(model_run(context, &in, &out))) fputs(model_error(context), stdout);
    else { WRITE }
    model_free(context);
    return 0;
}
"""


class Piped:
    """A module in a C program that reads the inputs from a pipe, and writes the results to another."""

    def __init__(self, module, cpu, folder):
        emulator(cpu), compiler(cpu)  # which skip before the work is done
        mlc.export(module, folder / "model.o", cpu=cpu)
        main = signature.entry_function(module.ir)
        self.interface = interface = Interface.of("model", signature.inputs(main), signature.outputs(main), {})
        read, write = [], []
        for port, data, sizes in (vars(given).values() for given in interface.inputs):
            read += [f"take(&in.{size.name}, 8);" for size in sizes.values()]
            read += [f"in.{data.name} = take_array();" if port.shape else f"take(&in.{data.name}, {_bytes(port)});"]
        for port, data, shape, _ in (vars(result).values() for result in interface.results):
            address, sizes = (f"out.{data.name}", f"out.{shape.name}") if shape else (f"&out.{data.name}", "NULL")
            write.append(f"give({address}, {_bytes(port)}, {sizes}, {len(port.shape)});")
        source = _PIPE.replace("READ", "\n".join(read)).replace("WRITE", "\n".join(write))
        self.folder, self.command = folder, build(folder, source, "model.o", cpu=cpu)

    def __call__(self, *arrays):
        """The results, or else the status and the text of the error."""
        sent = b""
        for given, array in zip(self.interface.inputs, arrays, strict=True):
            sizes = [*(array.shape[axis] for axis in given.sizes), *[array.nbytes] * bool(array.ndim)]
            sent += np.array(sizes, "int64").tobytes() + array.tobytes()
        stream, results = io.BytesIO(succeed(self.command, self.folder, input=sent)), []
        if status := stream.read(1)[0]:
            return status, stream.read().decode()
        for port in (result.port for result in self.interface.results):
            shape = np.frombuffer(stream.read(8 * len(port.shape)), "int64").tolist()
            results.append(np.frombuffer(stream.read(math.prod(shape) * _bytes(port)), port.dtype).reshape(shape))
        return results


def _bytes(port):
    return port.dtype.itemsize
