"""The .mlc format: a zip archive of a manifest, the IR as text, and the raw bytes of each large constant.

Nothing in it is code or a pickle. Equal modules give equal bytes, because the archive holds no dates.
"""

import io
import json
import zipfile
from typing import Any, BinaryIO

from xdsl.dialects.builtin import ModuleOp

from mlc.base.errors import AllocationError, FileError
from mlc.base.limits import in_units, max_unpacked
from mlc.base.version import __version__
from mlc.dialects import text

FORMAT_VERSION = 1
MAGIC = b"PK\x03\x04"

_MANIFEST = "manifest.json"
_PROGRAM = "module.mlir"
_WEIGHTS = "weights/"
_MAX_MANIFEST = 1 << 20  # bytes


def write(module: ModuleOp, stream: BinaryIO) -> None:
    text.require_data(module)
    manifest = {"format": "mlc", "version": FORMAT_VERSION, "written_by": f"mlc {__version__}"}
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(_entry(_MANIFEST), json.dumps(manifest) + "\n")
        archive.writestr(_entry(_PROGRAM), text.to_text(module, locations=True), zipfile.ZIP_DEFLATED)
        for name, data in text.resources_of(module).items():
            archive.writestr(_entry(_WEIGHTS + name), data)  # weights hardly compress, and should load fast


def encode(module: ModuleOp) -> bytes:
    stream = io.BytesIO()
    write(module, stream)
    return stream.getvalue()


def decode(data: bytes, name: str) -> ModuleOp:
    """The module in an archive's bytes. `name` is what errors call the file."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_manifest(_manifest(archive), name)
            _check_size(archive, len(data), name)
            program = _unpack(archive, _PROGRAM).decode()
            entries = [entry for entry in archive.namelist() if entry.startswith(_WEIGHTS)]
            weights = {entry.removeprefix(_WEIGHTS): _unpack(archive, entry) for entry in entries}
    except (FileError, MemoryError):
        raise
    except _MethodError:
        raise FileError(f"{name} is compressed by another method than deflate, so is damaged or was repacked") from None
    except Exception:  # zipfile, zlib and json report damage with a dozen kinds of exception
        cause = "is damaged or cut short" if data.startswith(MAGIC) else "is not an .mlc file"
        raise FileError(f"{name} {cause}") from None
    module = text.parse(program, f"{name}/{_PROGRAM}", resources=weights)
    text.require_program(module, name)
    for _, constant in text.constants(module):
        if constant.stored is None:
            raise FileError(f"{name} is damaged: it lacks the data of constant {constant.digest}")
    return module


class _MethodError(Exception):
    """An entry is compressed by a method such as bzip2 or LZMA, whose output zipfile cannot put a bound on."""


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    """The bytes of an entry. Unlike with `archive.read`, no more is inflated than the size that the entry states."""
    if (entry := archive.getinfo(name)).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _MethodError
    with archive.open(entry) as stream:
        return stream.read(entry.file_size)


def _manifest(archive: zipfile.ZipFile) -> Any:
    is_there = _MANIFEST in archive.namelist() and archive.getinfo(_MANIFEST).file_size <= _MAX_MANIFEST
    return json.loads(_unpack(archive, _MANIFEST)) if is_there else None


def _check_size(archive: zipfile.ZipFile, held: int, name: str) -> None:
    size = sum(entry.file_size for entry in archive.infolist())
    limit = max_unpacked(held)
    if size > limit:
        raise AllocationError(f"{name} unpacks to {in_units(size)}, and the limit for its size is {in_units(limit)}")


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o644 << 16
    return entry


def _check_manifest(manifest: Any, name: str) -> None:
    match manifest:
        case {"format": "mlc", "version": int(version)} if version > FORMAT_VERSION:
            raise FileError(
                f"{name} has format version {version}, and mlc {__version__} reads up to version {FORMAT_VERSION}",
                hint="Upgrade mlc to open it.",
            )
        case {"format": "mlc", "version": int(version)} if version >= 1:
            return
        case _:
            raise FileError(f"{name} is a zip archive, but not an .mlc file: it has no valid {_MANIFEST}")
