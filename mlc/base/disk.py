"""Reading and writing whole files, with errors that name the file."""

import codecs
import contextlib
import io
import os
import stat
from collections.abc import Callable, Generator
from typing import Any, BinaryIO, TypeAlias, cast

from mlc.base.errors import ArgumentError, FileError, IRError, Place, out_of_memory
from mlc.base.limits import MAX_FILE_BYTES, MAX_STREAM_BYTES, in_units

Path: TypeAlias = str | os.PathLike[str]

_START = 1 << 12  # bytes
_CHUNK = 1 << 20  # bytes


def path_name(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"expected a path, not {type(path).__name__}")
    return os.fsdecode(cast(Path, path))


def suffix(path: str) -> str:
    """The file's extension in lower case, without its dot."""
    return os.path.splitext(path)[1][1:].lower()


def read(path: str, limit: Callable[[bytes], int] = lambda start: MAX_FILE_BYTES) -> bytes:
    """The bytes of a file. `limit` gives the most that a regular file may have, from its first few."""
    with _explaining("read", path), open(path, "rb") as file:
        if not stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
            return read_stream(file, path)
        require_size(status.st_size, path, limit(os.pread(file.fileno(), _START, 0)))
        return file.read()


def require_readable(path: str, limit: Callable[[bytes], int]) -> None:
    """Raise what `read` would for a regular file, without reading it."""
    if os.path.isfile(path):
        with _explaining("read", path), open(path, "rb") as file:
            require_size(os.fstat(file.fileno()).st_size, path, limit(file.read(_START)))


def read_stream(stream: BinaryIO, name: str) -> bytes:
    """All of a pipe or a device, which may have no end."""
    data = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        data.write(chunk)
        require_size(data.tell(), name, MAX_STREAM_BYTES)
    return data.getvalue()


def require_size(size: int, name: str, limit: int = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise FileError(f"{name} is too large: the limit is {in_units(limit)}")


@contextlib.contextmanager
def replacing(path: str) -> Generator[BinaryIO]:
    """A stream whose contents replace the file once they are complete. After a failure the file is as it was."""
    with _explaining("write", path):
        existing = os.stat(path) if os.path.exists(path) else None
        if not os.path.basename(path) or (existing and not stat.S_ISREG(existing.st_mode)):
            with open(path, "wb") as file:  # a pipe or a device cannot be replaced, and a folder fails here
                yield file
            return
        target = os.path.realpath(path)  # so that a link keeps pointing at the file
        if existing:
            os.close(os.open(target, os.O_WRONLY))  # replacing would not notice that the file is read-only
        temporary = os.path.join(os.path.dirname(target), f".mlc-{os.urandom(8).hex()}.tmp")
        try:
            with open(temporary, "xb") as file:
                if existing:
                    os.chmod(temporary, stat.S_IMODE(existing.st_mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, target)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
            raise


@contextlib.contextmanager
def _explaining(verb: str, path: str) -> Generator[None]:
    """Turn the system's errors inside into mlc's own, which say "cannot <verb> <path>" and why."""
    shown = path if path.isprintable() and 0 < len(path) <= 300 else repr(path[:60]) + ("..." if len(path) > 60 else "")
    if "\0" in path:
        raise FileError(f"cannot {verb} {shown}: a path cannot contain a null character")
    try:
        yield
    except (FileError, BrokenPipeError):
        raise
    except MemoryError as error:
        raise out_of_memory(error, f"{verb} {shown}") from None
    except OSError as error:
        raise FileError(f"cannot {verb} {shown}: {(error.strerror or str(error)).lower()}") from None


def text(data: bytes, name: str) -> str:
    """The text in a file's bytes, which are UTF-8. Every kind of line end becomes a newline."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1  # that object is the data without a byte order mark
        column = error.start - error.object.rfind(b"\n", 0, error.start)
        found = "UTF-16, not UTF-8" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "not UTF-8"
        hint = "Save it as UTF-8. In PowerShell, write it with `Out-File -Encoding utf8` in place of `>`."
        raise IRError(f"this text is {found}", Place(name, line, column), hint) from None
