"""Reading and writing whole files, with errors that name the file."""

import contextlib
import os
import stat
from collections.abc import Generator
from typing import Any, BinaryIO, TypeAlias, cast

from mlc.base.errors import ArgumentError, FileError

Path: TypeAlias = str | os.PathLike[str]


def path_name(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"expected a path, not {type(path).__name__}")
    return os.fsdecode(cast(Path, path))


def suffix(path: str) -> str:
    """The file's extension in lower case, without its dot."""
    return os.path.splitext(path)[1][1:].lower()


def read(path: str) -> bytes:
    with _explaining("read", path), open(path, "rb") as file:
        return file.read()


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
    shown = path if path.isprintable() and 0 < len(path) <= 300 else repr(path[:60]) + "..." * (len(path) > 60)
    if "\0" in path:
        raise FileError(f"cannot {verb} {shown}: a path cannot contain a null character")
    try:
        yield
    except (FileError, BrokenPipeError):
        raise
    except OSError as error:
        raise FileError(f"cannot {verb} {shown}: {(error.strerror or str(error)).lower()}") from None
