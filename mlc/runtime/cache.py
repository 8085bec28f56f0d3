"""What is kept on disk from one process to the next, and under which key.

A key covers the compiler, the libraries under it, the CPU, and the IR, in whose text a weight is its own hash. It does
not cover where the ops came from, so moving a function or a model file costs nothing. An entry instead refers to the
module's places and constants by position, and takes them from the module that asks for it. It holds only the
constants that passes have derived.
"""

import glob
import hashlib
import importlib.util
import itertools
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import cache
from typing import Any

import llvmlite  # pyright: ignore[reportMissingTypeStubs]
import numpy as np

from mlc.base import sources, store
from mlc.base import target as targets
from mlc.base.abi import Site, Timed, Unit
from mlc.base.constants import Constant
from mlc.base.dtypes import Array, as_dtype
from mlc.base.errors import IRError, Place
from mlc.base.spec import Port
from mlc.base.store import Entry, as_blob, log
from mlc.modules.module import Module
from mlc.modules.summary import Summary
from mlc.runtime import engine
from mlc.runtime.binary import Binary


def binary(module: Module, target: str, generate: Callable[[], Binary]) -> Binary:
    """The module's binary from the cache, or else generated and stored."""
    if not is_in_use():
        return generate()
    try:
        summary = module.summary
    except (IRError, RecursionError):  # too deep to print, which need not be too deep to compile
        return generate()
    # The simulator's image spells its places out.
    name = key("binary", target, summary.digest, summary.places if "cuda-sim" in target else None)
    if (entry := store.read(name)) is not None and (found := _binary(entry, summary)) is not None:
        log.debug("took a program for %s from the cache", target)
        return found
    generated = generate()
    if {site.place for site in (*generated.sites, *generated.timed)} <= set(summary.places):
        write(name, _entry(generated, summary))
    return generated


def code(generate: Callable[[], tuple[bytes, ...]], *inputs: object) -> tuple[bytes, ...]:
    """Object files from the cache, or else from `generate`. They may depend only on mlc, the CPU and these inputs."""
    if not is_in_use():
        return generate()
    if (entry := store.read(name := key("code", *inputs))) is not None:
        return tuple(blob.tobytes() for blob in entry.blobs)
    generated = generate()
    write(name, Entry(None, list(map(as_blob, generated))))
    return generated


def is_in_use() -> bool:
    return store.location() is not None and sources.digest() is not None


def write(name: str, entry: Entry) -> None:
    if sources.are_unchanged():  # else a module that was imported late may be of another version
        store.write(name, entry)


def key(*inputs: object) -> str:
    """The name of the entry that depends on these inputs, and on the compiler, its libraries and the CPU."""
    everything = (sources.digest(), _versions(), targets.host(), targets.current(), *inputs)
    return hashlib.sha256(repr(everything).encode()).hexdigest()


@cache
def _versions() -> tuple[object, ...]:
    python = sys.version, sys.abiflags, object.__basicsize__
    return python, llvmlite.__version__, engine.binding.llvm_version_info, np.__version__, installed("xdsl")


@cache
def installed(package: str) -> object:
    """What tells one installation of a package from another, found without importing it."""
    if (spec := importlib.util.find_spec(package)) is None or spec.origin is None:
        return None
    folders = glob.glob(f"{package}-*.dist-info", root_dir=os.path.dirname(os.path.dirname(spec.origin)))
    return sorted(folders) or (spec.origin, os.stat(spec.origin).st_mtime_ns)


def described(ports: Sequence[Port]) -> list[Any]:
    """Ports as JSON."""
    return [
        (port.name, port.shape, port.dtype.str if port.dtype.type is np.str_ else port.dtype.name) for port in ports
    ]


def ports(described: Sequence[Any]) -> tuple[Port, ...]:
    """The ports that `described` has made JSON of."""
    return tuple(
        Port(name, tuple(shape), as_dtype(dtype) if dtype[0].isalpha() else np.dtype(dtype))
        for name, shape, dtype in described
    )


def _entry(binary: Binary, summary: Summary) -> Entry:
    """A binary as it is stored. Places become numbers, and the module's own constants are left out."""
    derived = {c.digest: c.stored for c in binary.constants if c.digest not in summary.constants}
    numbers = {place: number for number, place in enumerate(summary.places)}
    header: dict[str, Any] = {field.name: getattr(binary, field.name) for field in fields(binary)}
    header |= {
        "objects": [len(code) for code in binary.objects],
        "inputs": described(binary.inputs),
        "outputs": described(binary.outputs),
        "constants": [(c.shape, c.dtype.name, c.digest, c.is_splat) for c in binary.constants],
        "sites": [(*site[:-1], numbers[site.place]) for site in binary.sites],
        "timed": [(*site[:-1], numbers[site.place]) for site in binary.timed],
    }
    blobs: list[Any] = [b"".join(binary.objects), header.pop("device_code"), *derived.values()]
    return Entry([header, list(derived)], list(map(as_blob, blobs)))


def _binary(entry: Entry, summary: Summary) -> Binary | None:
    """The binary that an entry holds, or None if the module cannot supply the constants that it refers to."""
    (header, derived), (code, device_code, *blobs) = entry
    data = dict(zip(derived, blobs, strict=True))
    borrowed = list({digest: None for _, _, digest, _ in header["constants"] if digest not in data})
    if (arrays := summary.data(borrowed)) is None:
        return None
    data.update(zip(borrowed, arrays, strict=True))
    ends = itertools.accumulate(header["objects"], initial=0)
    header |= {
        "objects": tuple(code[start:stop].tobytes() for start, stop in itertools.pairwise(ends)),
        "inputs": ports(header["inputs"]),
        "outputs": ports(header["outputs"]),
        "constants": tuple(_constant(data, *constant) for constant in header["constants"]),
        "sites": tuple(Site(error, message, summary.places[number]) for error, message, number in header["sites"]),
        "entry_unit": header["entry_unit"] and Unit(*header["entry_unit"]),
        "timed": tuple(_timed(summary.places, *site) for site in header["timed"]),
        "kernel_names": tuple(header["kernel_names"]),
    }
    return Binary(device_code=device_code.tobytes(), **header)


def _timed(places: Sequence[Place | None], name: str, ops: list[str], shapes: list[Any], number: int) -> Timed:
    return Timed(name, tuple(ops), tuple((*shape,) for shape in shapes), places[number])


def _constant(data: Mapping[str, Array], shape: list[int], name: str, digest: str, is_splat: bool) -> Constant:
    """A stored constant.

    Its digest covers the bytes alone, so a weight that was only reshaped is still the module's.
    """
    return Constant.cached_as(tuple(shape), as_dtype(name), digest, as_blob(data[digest]), is_splat=is_splat)
