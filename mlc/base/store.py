"""The cache's folder: entries by key, private to the user, bounded in size, and shared by processes without a lock.

An entry is one file, which appears by a rename and is never changed:

    length of the header | header, in JSON | CRC-32 of the key and all before | each blob, aligned

The header has the size and the CRC-32 of each blob. Whatever goes wrong here, the caller sees only a missing entry. A
large entry is mapped, so that processes share its weights and none is copied.

Listing the folder at each write would make a miss slow. A writer instead appends to a ledger one byte for each block
that it writes, and only when the ledger's length passes the limit does it list the folder and drop the oldest entries.
"""

import io
import json
import logging
import mmap
import os
import re
import stat
import sys
import zlib
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from mlc.base.constants import ALIGNMENT, aligned_empty
from mlc.base.dtypes import U8, Array
from mlc.base.errors import DomainError
from mlc.base.workers import readers, share_out

MAX_BYTES = 8 << 30
_MIN_MAPPED = 4 << 20  # bytes of an entry; each mapping keeps a file open
_KEPT = 0.75  # of the limit, after the oldest entries have been dropped
_BLOCK = 4096
_LENGTH = 8  # bytes
_CHECKSUM = 4  # bytes
_LEDGER = "ledger"
_OURS = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]+\.tmp)?")
_PLAIN_FILE = os.O_NOFOLLOW | os.O_NONBLOCK  # so that a link is not followed, and a pipe not waited for

log = logging.getLogger("mlc")


class Entry(NamedTuple):
    header: Any
    blobs: Sequence[Array]  # of bytes


def location() -> str | None:
    """The folder of this user's entries, or None if there is to be no cache."""
    if (switch := os.environ.get("MLC_CACHE", "").strip()) not in ("", "0", "1"):
        raise DomainError(f"MLC_CACHE must be 0 or 1, not {switch!r}", hint="MLC_CACHE_DIR names the cache's folder.")
    root = os.path.expanduser(os.environ.get("MLC_CACHE_DIR", "")) or _default_root()
    return None if switch == "0" or root is None else os.path.join(root, f"user-{os.geteuid()}")


def _default_root() -> str | None:
    usual = os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")
    caches = next(filter(os.path.isabs, (os.environ.get("XDG_CACHE_HOME", ""), usual)), None)
    return caches and os.path.join(caches, "mlc")


class Unchecked:
    """An entry whose blobs are checked only when they are asked for, since a large one takes time."""

    def __init__(self, key: str, data: Array) -> None:
        """Find the header and the blobs in a file's bytes. It raises OSError if the header or the layout is damaged."""
        end = _LENGTH + int.from_bytes(data[:_LENGTH].tobytes(), "little")
        if _header_checksum(key, data[:end]) != data[end : end + _CHECKSUM].tobytes():
            raise OSError("the entry is damaged")
        self.header, sizes, self._checksums = json.loads(data[_LENGTH:end].tobytes())
        end += _CHECKSUM
        self._blobs: list[Array] = []
        padding = [data[:0]]
        for size in sizes:
            start = end + -end % ALIGNMENT
            padding.append(data[end:start])
            end = start + size
            self._blobs.append(data[start:end])
        if end != len(data) or np.concatenate(padding).any():
            raise OSError("the entry is damaged")

    def blobs(self, positions: Sequence[int] | None = None) -> list[Array] | None:
        """The blobs at these positions, or all, as aligned read-only arrays. It is None if one of them is damaged."""
        chosen = range(len(self._blobs)) if positions is None else positions
        blobs = [self._blobs[position] for position in chosen]
        return blobs if _checksums(blobs) == [self._checksums[position] for position in chosen] else None


def read(key: str) -> Entry | None:
    """The entry under a key, which is a SHA-256 in hexadecimal, or None if it is missing or damaged."""
    if (found := read_unchecked(key)) is None or (blobs := found.blobs()) is None:
        return None
    return Entry(found.header, blobs)


def read_unchecked(key: str) -> Unchecked | None:
    """The entry under a key with its blobs not yet checked, or None if it is missing or cannot be read."""
    if (path := location()) is None:
        return None
    try:
        with _opened(path) as folder, open(key, "rb", opener=lambda name, flags: _open(name, flags, folder)) as file:
            size = _private(file.fileno(), stat.S_IFREG).st_size
            if not _LENGTH + _CHECKSUM <= size <= MAX_BYTES:
                raise OSError("the entry is damaged")
            found = Unchecked(key, _contents(file, size))
            with suppress(OSError):
                os.utime(file.fileno())  # The modification time tells the least recently used entries.
            return found
    except FileNotFoundError:
        return None
    except (OSError, MemoryError, ValueError) as error:
        log.debug("cannot read from the cache in %s: %s", path, error)
        return None


def _contents(file: io.BufferedReader, size: int) -> Array:
    if size >= _MIN_MAPPED:
        return np.frombuffer(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ), U8)
    data = aligned_empty((size,), U8)
    if file.readinto(data.data) != size:
        raise OSError("the entry is damaged")
    data.flags.writeable = False
    return data


def write(key: str, entry: Entry) -> None:
    """Store an entry under a key, dropping old ones to make room. If the disk refuses, that is only logged."""
    if (path := location()) is None:
        return
    try:
        if sum(map(len, entry.blobs)) > MAX_BYTES * _KEPT:
            raise OSError("the entry is too large")
        parts = _packed(key, entry)
        _make_folder(os.path.abspath(path))
        with _opened(path) as folder:
            _make_room(folder, _blocks(sum(map(len, parts))))
            _publish(folder, key, parts)
    except OSError as error:
        log.debug("cannot write to the cache in %s: %s", path, error)


def as_blob(data: bytes | Array) -> Array:
    return np.frombuffer(data, U8) if isinstance(data, bytes) else np.ascontiguousarray(data).reshape(-1).view(U8)


# The format


def _packed(key: str, entry: Entry) -> list[Array]:
    """The pieces of an entry's file, in order."""
    header = json.dumps([entry.header, list(map(len, entry.blobs)), _checksums(entry.blobs)]).encode()
    start = as_blob(len(header).to_bytes(_LENGTH, "little") + header)
    parts = [start, as_blob(_header_checksum(key, start))]
    end = len(start) + _CHECKSUM
    for blob in entry.blobs:
        padding = np.zeros(-end % ALIGNMENT, U8)
        parts += [padding, blob]
        end += len(padding) + len(blob)
    return parts


def _header_checksum(key: str, start: Array) -> bytes:
    return zlib.crc32(start.data, zlib.crc32(key.encode())).to_bytes(_CHECKSUM, "little")


def _checksums(blobs: Sequence[Array]) -> list[int]:
    return share_out(lambda blob, _: zlib.crc32(blob.data), blobs, readers(sum(map(len, blobs))))


# The folder


def _make_folder(path: str) -> None:
    """Make a private folder, but not inside another user's: under sudo, that user could not remove it."""
    if not os.path.isdir(path):
        _make_folder(parent := os.path.dirname(path))
        if os.stat(parent).st_uid not in (0, os.geteuid()):
            raise PermissionError(f"{parent} belongs to another user")
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)


@contextmanager
def _opened(path: str) -> Generator[int]:
    """Yield a descriptor of the folder, which must be private.

    Files are found through the descriptor, so the folder that is used is the one that was checked.
    """
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        _private(folder, stat.S_IFDIR)
        yield folder
    finally:
        os.close(folder)


def _open(name: str, flags: int, folder: int) -> int:
    return os.open(name, flags | _PLAIN_FILE, 0o600, dir_fd=folder)


def _private(descriptor: int, kind: int) -> os.stat_result:
    """The status of a file or a folder, which must be of this kind, the user's own, and writable by nobody else.

    An entry is code that this process will run.
    """
    status = os.fstat(descriptor)
    if stat.S_IFMT(status.st_mode) != kind or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError("it is not private to this user")
    return status


def _publish(folder: int, key: str, parts: Sequence[Array]) -> None:
    """Write an entry under a temporary name, and rename it to its key.

    There is no fsync: what a power cut leaves of the file fails its checksum.
    """
    temporary = f"{key}.{os.urandom(8).hex()}.tmp"
    try:
        with open(temporary, "xb", opener=lambda name, flags: _open(name, flags, folder)) as file:
            file.writelines(part.data for part in parts)
        os.replace(temporary, key, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary, dir_fd=folder)
        raise


# Its size


def _blocks(size: int) -> int:
    return max(-(-size // _BLOCK), 1)


def _make_room(folder: int, blocks: int) -> None:
    """Add a write of so many blocks to the ledger. If that is new or passes the limit, drop the oldest entries."""
    with open(_LEDGER, "ab", buffering=0, opener=lambda name, flags: _open(name, flags, folder)) as ledger:
        is_new = _private(ledger.fileno(), stat.S_IFREG).st_size == 0
        ledger.write(bytes(blocks))
        if is_new or ledger.tell() > MAX_BYTES // _BLOCK:
            allowed = int(MAX_BYTES * _KEPT) // _BLOCK - blocks
            remaining = _drop_oldest(folder, allowed)
            ledger.truncate(remaining + blocks)


def _drop_oldest(folder: int, allowed: int) -> int:
    """Delete the oldest files until the rest fit, and return their blocks. A killed writer's file ages like any."""
    found: list[tuple[int, int, str]] = []
    for name in filter(_OURS.fullmatch, os.listdir(folder)):
        with suppress(FileNotFoundError):  # another process is doing the same
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            found.append((status.st_mtime_ns, _blocks(status.st_size), name))
    used = sum(blocks for _, blocks, _ in found)
    for _, blocks, name in sorted(found):
        if used <= allowed:
            break
        with suppress(OSError):
            os.unlink(name, dir_fd=folder)
        used -= blocks
    return used
