"""Digests of what a model was read from: its own file, and the parts of other files that it names.

They cover every byte, so a file that has changed is told apart whatever its size and its times say.
"""

import hashlib
import os
from collections.abc import Callable, Generator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from mlc.base.errors import FileError
from mlc.base.workers import readers, share_out

_CHUNK = 1 << 20  # bytes, which are hashed on their own so that threads can share the work


def _digest(read: Callable[[int, int], bytes | memoryview], size: int) -> str:
    def chunk_digest(start: int, _: int) -> bytes:
        return hashlib.sha256(read(start, min(_CHUNK, size - start))).digest()

    return hashlib.sha256(b"".join(share_out(chunk_digest, range(0, size, _CHUNK), readers(size)))).hexdigest()


def of_bytes(data: bytes) -> str:
    return _digest(lambda start, length: memoryview(data)[start : start + length], len(data))


def of_file(path: str | Path, offset: int = 0, length: int | None = None) -> str | None:
    """The digest that `of_bytes` gives for a part of a regular file, or None if that cannot be read. It is streamed."""
    try:
        if not os.path.isfile(path):  # a pipe can be read only once
            return None
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size if length is None else length
            return _digest(lambda start, count: os.pread(file.fileno(), count, offset + start), size)
    except OSError:
        return None


def external_path(location: str, model: Path | None, subject: str) -> Path:
    """The file of external data, with links resolved. It must lie in the model's folder.

    If the model is itself a link, as in Hugging Face's cache, a link in its folder may also lead to the folder where
    the model really lies. That is the layout on the disk, which the model's own content has no say in.
    """
    if model is None:
        raise FileError(f"{subject} cannot be found, as the model has no folder", hint="Load the model by its path.")
    folder = Path(os.path.realpath(model.parent))
    real_folder = Path(os.path.realpath(model)).parent
    stated = folder / location
    path = Path(os.path.realpath(stated))
    is_inside = path.is_relative_to(folder)
    is_named_inside = stated.name != ".." and Path(os.path.realpath(stated.parent)).is_relative_to(folder)
    is_linked_like_the_model = is_named_inside and path.is_relative_to(real_folder)
    if os.path.isabs(location) or not (is_inside or is_linked_like_the_model):
        raise FileError(f"{subject} is outside the model's folder", hint="Copy it there: links are not followed out.")
    return path


class External(NamedTuple):
    """A part of another file that a model has been given."""

    location: str  # as the model states it
    offset: int
    length: int
    digest: str

    def is_unchanged(self, model: Path | None) -> bool:
        try:
            return of_file(external_path(self.location, model, "the data"), self.offset, self.length) == self.digest
        except FileError:
            return False


_noted: ContextVar[set[External] | None] = ContextVar("mlc.external", default=None)


@contextmanager
def noting_external() -> Generator[set[External]]:
    """Yield a set, which collects what is passed to `note_external` meanwhile."""
    token = _noted.set(found := set[External]())
    try:
        yield found
    finally:
        _noted.reset(token)


def note_external(location: str, offset: int, data: bytes) -> None:
    if (found := _noted.get()) is not None:
        found.add(External(location, offset, len(data), of_bytes(data)))
