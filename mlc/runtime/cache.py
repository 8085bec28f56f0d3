"""What is kept on disk from one process to the next, and under which key.

A key covers the compiler, the libraries under it, the CPU, and the IR, in whose text a weight is its own hash. It does
not cover where the ops came from, so moving a function or a model file costs nothing. An entry instead refers to the
module's places and constants by position, and takes them from the module that asks for it. It holds only the
constants that passes have derived.
"""

import glob
import hashlib
import itertools
import os
import sys
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Any

import llvmlite  # pyright: ignore[reportMissingTypeStubs]
import numpy as np
import xdsl
from xdsl.dialects.builtin import FileLineColLoc, ModuleOp

from mlc.base import sources, store
from mlc.base import target as targets
from mlc.base.constants import Constant, frozen
from mlc.base.dtypes import Array, as_dtype
from mlc.base.errors import IRError, Place
from mlc.base.spec import Port
from mlc.base.store import Entry, as_blob, log
from mlc.dialects import text
from mlc.dialects.attributes import place_of
from mlc.lowering.llvm.text import Site
from mlc.runtime import engine
from mlc.runtime.binary import Binary


def binary(module: ModuleOp, target: str, generate: Callable[[], Binary]) -> Binary:
    """The module's binary from the cache, or else generated and stored."""
    if not _is_in_use():
        return generate()
    try:
        source = _Source(module)
        # The simulator's image spells its places out.
        key = _key("binary", target, source.text, source.pattern, source.places if "cuda-sim" in target else None)
    except (IRError, RecursionError):  # too deep to print, which need not be too deep to compile
        return generate()
    if (entry := store.read(key)) is not None:
        log.debug("took a program for %s from the cache", target)
        return source.binary(entry)
    generated = generate()
    if all(site.place in source.places for site in generated.sites):
        _write(key, source.entry(generated))
    return generated


def code(generate: Callable[[], tuple[bytes, ...]], *inputs: object) -> tuple[bytes, ...]:
    """The same for files of code that follow from the compiler, the CPU and the `repr` of these inputs alone."""
    if not _is_in_use():
        return generate()
    if (entry := store.read(key := _key("code", *inputs))) is not None:
        return tuple(blob.tobytes() for blob in entry.blobs)
    generated = generate()
    _write(key, Entry(None, list(map(as_blob, generated))))
    return generated


def _is_in_use() -> bool:
    return store.location() is not None and sources.digest() is not None


def _write(key: str, entry: Entry) -> None:
    if sources.are_unchanged():  # else a module that was imported late may be of another version
        store.write(key, entry)


def _key(*inputs: object) -> str:
    everything = (sources.digest(), _versions(), targets.host(), targets.current(), *inputs)
    return hashlib.sha256(repr(everything).encode()).hexdigest()


@cache
def _versions() -> tuple[object, ...]:
    """xDSL takes 20 ms to look its version up, which the name of its metadata's folder also tells."""
    folders = glob.glob("xdsl-*.dist-info", root_dir=os.path.dirname(xdsl.__path__[0]))
    python = sys.version, sys.abiflags, object.__basicsize__
    llvm = llvmlite.__version__, engine.binding.llvm_version_info
    return python, llvm, np.__version__, sorted(folders) or str(xdsl.__version__)


class _Source:
    """What an entry takes from the module."""

    def __init__(self, module: ModuleOp) -> None:
        self.text = text.to_text(module)
        self.places: dict[Place | None, int] = {None: 0}
        located = (place_of(op) if isinstance(op.location, FileLineColLoc) else None for op in module.walk())
        self.pattern = [self.places.setdefault(place, len(self.places)) for place in located]  # which ops share one
        self.data = {constant.digest: constant.stored for _, constant in text.constants(module)}

    def entry(self, binary: Binary) -> Entry:
        derived = {c.digest: c.stored for c in binary.constants if c.digest not in self.data and c.stored is not None}
        header: dict[str, Any] = {field.name: getattr(binary, field.name) for field in fields(binary)}
        header |= {
            "inputs": [(port.name, port.shape, port.dtype.name) for port in binary.inputs],
            "outputs": [(port.name, port.shape, port.dtype.name) for port in binary.outputs],
            "constants": [(c.shape, c.dtype.name, c.digest, c.is_splat) for c in binary.constants],
            "sites": [site._replace(place=self.places[site.place]) for site in binary.sites],
        }
        header["objects"] = [len(code) for code in binary.objects]
        blobs = [b"".join(binary.objects), header.pop("device_code"), *derived.values()]
        return Entry([header, list(derived)], list(map(as_blob, blobs)))

    def binary(self, entry: Entry) -> Binary:
        (header, derived), (code, device_code, *blobs) = entry
        data, places = self.data | dict(zip(derived, blobs, strict=True)), list(self.places)
        ends = itertools.accumulate(header["objects"], initial=0)
        header |= {
            "objects": tuple(code[start:stop].tobytes() for start, stop in itertools.pairwise(ends)),
            "inputs": tuple(_port(*port) for port in header["inputs"]),
            "outputs": tuple(_port(*port) for port in header["outputs"]),
            "constants": tuple(_constant(data, *constant) for constant in header["constants"]),
            "sites": tuple(Site(error, message, places[number]) for error, message, number in header["sites"]),
            "kernel_names": tuple(header["kernel_names"]),
        }
        return Binary(device_code=device_code.tobytes(), **header)


def _port(name: str, shape: list[Any], dtype: str) -> Port:
    return Port(name, tuple(shape), as_dtype(dtype))


def _constant(data: dict[str, Array | None], shape: list[int], dtype: str, digest: str, is_splat: bool) -> Constant:
    """A digest covers the bytes alone, so a weight that was only reshaped is still the module's."""
    stored = data[digest]
    assert stored is not None, "elided constants are refused before the cache is asked"
    array = as_blob(stored).view(dtype).reshape([] if is_splat else shape)
    return Constant.stored_as(tuple(shape), as_dtype(dtype), digest, frozen(array))
