"""Reads a module from a file in any format, which its content decides. What the cache has seen is not read again."""

import importlib
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from mlc import progress, stored
from mlc.base import contents as digests
from mlc.base import disk
from mlc.base.collecting import without_cycle_collection
from mlc.base.errors import ArgumentError, DomainError, FileError, UnsupportedError, out_of_memory
from mlc.base.limits import MAX_FILE_BYTES
from mlc.base.spec import Spec
from mlc.formats import IMPORTERS, PARSERS, PROTOS, is_stablehlo, max_bytes, recognise
from mlc.modules.module import Module
from mlc.modules.summary import Origin
from mlc.runtime import cache

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


def load(
    source: Any,
    *,
    inputs: Sequence[str] | Mapping[str, Spec] | None = None,
    outputs: Sequence[str] | None = None,
    format: str | None = None,
    trusted: bool = False,
) -> Module:
    """Read a module from a path, a file's bytes, StableHLO's text, or a framework's own object for a model.

    Such an object is an ONNX ModelProto, a TensorFlow GraphDef or a PyTorch ExportedProgram.

    `inputs` names the values of a model to feed, or gives their types. `outputs` names the results to keep, in order.
    IR below tensors can touch any memory, so it is refused unless the file is `trusted`.
    """
    if not isinstance(trusted, bool):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise ArgumentError(f"trusted is True or False, not {reprlib.repr(trusted)}")
    if isinstance(source, str) and "\n" in source and "func" in source:
        source = source.encode(errors="surrogatepass")
        if not is_stablehlo(source):
            raise ArgumentError("load takes a path or bytes, and this is IR text", hint="Use mlc.parse(text).")
    fed = None if inputs is None else _specs(inputs)
    kept = None if outputs is None else output_names(outputs)
    if isinstance(source, bytes | bytearray | memoryview):
        data = bytes(cast(bytes, source))
        return _through_cache(_Request("<bytes>", None, fed, kept, format, trusted), lambda: data, data)
    if (kind := type(source).__name__) in PROTOS and hasattr(source, "SerializeToString"):
        if format is not None and IMPORTERS.get(format) != IMPORTERS[PROTOS[kind]]:
            raise DomainError(f"a {kind} cannot be read as format {format!r}")
        return _import(PROTOS[kind], source, _Request(f"<{kind}>", None, fed, kept, format, trusted))
    if kind == "ExportedProgram":
        if format is not None:
            raise DomainError(f"an {kind} cannot be read as format {format!r}")
        return _import("torch", source, _Request(f"<{kind}>", None, fed, kept, format, trusted))
    if not isinstance(source, str | os.PathLike):
        objects = "an ONNX ModelProto, a TensorFlow GraphDef or a PyTorch ExportedProgram"
        raise ArgumentError(f"expected a path, bytes, {objects}, not {kind}")
    name = disk.path_name(source)
    request = _Request(name, Path(name).parent, fed, kept, format, trusted)
    return _through_cache(request, lambda: contents(name, format))


def parse(text: str) -> Module:
    """The module that this IR describes."""
    from mlc.dialects import text as syntax

    if not isinstance(text, str):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise ArgumentError(f"parse takes IR as a str, not {type(text).__name__}", hint="Use mlc.load for a file.")
    if is_stablehlo(data := text.encode(errors="surrogatepass")):
        return read(data, "<string>", format="stablehlo")
    module = syntax.parse(text)
    syntax.require_program(module, "<string>")
    _convert_upstream(module)
    return Module(module)


class _Request(NamedTuple):
    """All but the bytes that decides what module a file gives. A model's other files are in `folder`."""

    name: str
    folder: Path | None
    inputs: dict[str, Spec | None] | None
    outputs: list[str] | None
    format: str | None
    trusted: bool

    def key(self, digest: str) -> str:
        return cache.key("module", digest, self, [cache.installed(package) for package in PARSERS])


def _through_cache(request: _Request, get: Callable[[], bytes], data: bytes | None = None) -> Module:
    """The module for a request: from the cache on disk if that has it, else read from the bytes.

    `get` gives the bytes, which are `data` if they are in memory already.
    """
    if not cache.is_in_use():
        return _read([get()], request)

    def read_noting_origin() -> Module:
        held = [get()]
        key = request.key(digests.of_bytes(held[0]))  # of the very bytes that are parsed
        with digests.noting_external() as external:
            module = _read(held, request)
        return Module(module.ir, is_trusted=module.is_trusted, origin=Origin(key, sorted(external)))

    def read_again(origin: Origin) -> Module:
        if (module := read_noting_origin()).origin != origin:
            raise FileError(f"{request.name} has changed since it was loaded, and its copy in the cache is damaged")
        return module

    digest = _file_digest(request) if data is None else digests.of_bytes(data)
    model = None if request.folder is None else Path(request.name)
    cached = stored.find(request.key(digest), model, read_again) if digest else None
    return cached or read_noting_origin()


def _file_digest(request: _Request) -> str | None:
    disk.require_readable(request.name, lambda start: _limit(start, request.name, request.format))
    return digests.of_file(request.name)


def _limit(start: bytes, path: str, format: str | None) -> int:
    """The most bytes that a file may have, by the format that its first bytes show."""
    return max_bytes(recognise(start, path, format)) if start else MAX_FILE_BYTES


def contents(path: str, format: str | None = None) -> bytes:
    """A file's bytes. One that is too large for its format is not read."""
    return disk.read(path, lambda start: _limit(start, path, format))


def read(
    data: bytes,
    name: str,
    *,
    inputs: Any = None,
    outputs: Any = None,
    format: str | None = None,
    folder: Path | None = None,
    trusted: bool = False,
) -> Module:
    """The verified program in a file's bytes. A model's other files are in `folder`."""
    fed = None if inputs is None else _specs(inputs)
    kept = None if outputs is None else output_names(outputs)
    return _read([data], _Request(name, folder, fed, kept, format, trusted))


def _read(held: list[bytes], request: _Request) -> Module:
    """The module in the bytes that `held` holds, read as IR or by the importer for their format.

    The bytes are taken out of the list, so that they can be freed once a parser has its own copy of the weights.
    """
    data = held.pop()
    name = request.name
    found = recognise(data, name, request.format)
    disk.require_size(len(data), name, max_bytes(found))
    if found not in IMPORTERS:
        return _read_ir(found, data, request)
    source = _importer(found).decode(data, name) if found in PROTOS.values() else data
    from mlc.importers import budget

    with budget.from_file(len(data)):
        del data
        return _import(found, source, request)


def _read_ir(format: str, data: bytes, request: _Request) -> Module:
    """The module in IR text or an .mlc archive, with its upstream ops converted and only the requested outputs."""
    from mlc.dialects import text, trust
    from mlc.modules import archive
    from mlc.modules.outputs import keep_outputs

    name = request.name
    try:
        module = archive.decode(data, name) if format == "mlc" else text.parse(disk.text(data, name), name)
    except MemoryError as error:
        raise out_of_memory(error, f"read {name}") from None
    text.require_program(module, name)
    _convert_upstream(module)
    if not request.trusted:
        trust.require_checked(module)
    if request.inputs is not None:
        raise UnsupportedError(f"inputs= cuts a model file, but {name} is IR, which declares its own inputs")
    kept = module if request.outputs is None else keep_outputs(module, request.outputs)
    return Module(kept, is_trusted=request.trusted)


def _convert_upstream(module: "ModuleOp") -> None:
    from mlc.dialects.upstream import needs_converting

    if needs_converting(module):  # else the front end need not be imported
        importlib.import_module("mlc.upstream").convert(module)


def _importer(format: str) -> Any:
    with without_cycle_collection():
        return importlib.import_module(f"mlc.importers.{IMPORTERS.get(format, format)}")


def _import(format: str, source: Any, request: _Request) -> Module:
    name, folder, inputs, outputs, *_ = request
    with without_cycle_collection(), progress.shown("reading the model"):
        return _importer(format).read(source, name, inputs=inputs, outputs=outputs, folder=folder)


def _specs(inputs: Any) -> dict[str, Spec | None]:
    """The `inputs` of `load` as a type for each name, or None where only the name is given."""
    specs: dict[str, Any] = dict.fromkeys(_names(inputs, "input"))
    if isinstance(inputs, Mapping):
        specs.update(cast(Mapping[str, Any], inputs))
    for name, spec in specs.items():
        if not isinstance(spec, Spec | None):
            raise ArgumentError(f"the type of input '{name}' must be an mlc.Spec, not {reprlib.repr(spec)}")
    return specs


def output_names(names: Any) -> list[str]:
    if not (wanted := _names(names, "output")):
        raise DomainError("outputs must name at least one result")
    return wanted


def _names(names: Any, what: str) -> list[str]:
    """The `inputs` or `outputs` of `load` as a list of distinct names. A single name may stand for a list."""
    listed = list(cast(Iterable[Any], names)) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for position, name in enumerate(listed):
        if not isinstance(name, str):
            raise ArgumentError(f"{what}s is a list of names, and {name!r} is not a name")
        if name in listed[:position]:
            raise DomainError(f"{what} '{name}' is asked for twice")
    return listed
