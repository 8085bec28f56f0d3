"""A digest of the compiler's own source, so that what one version has stored is never run by another.

The files may change while a process lives, by an upgrade or an edit. They then say nothing about the code that is in
memory, so their sizes and times are noted on import, and there is no digest once any of them differs.
"""

import hashlib
import os
from functools import cache

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_WITHOUT_EFFECT = ("__pycache__", "cli")  # Nothing in these folders affects what is stored.


def _stamps() -> dict[str, tuple[int, int]]:
    """The size and the modification time of each source file, by its path."""
    stamps: dict[str, tuple[int, int]] = {}
    for folder, inner, files in os.walk(_PACKAGE, followlinks=True):
        inner[:] = sorted(set(inner).difference(_WITHOUT_EFFECT))
        for path in (os.path.join(folder, name) for name in sorted(files) if name.endswith(".py")):
            try:
                status = os.stat(path)
            except OSError:  # such as an editor's lock, which is a link to nothing
                continue
            stamps[path] = status.st_size, status.st_mtime_ns
    return stamps


_AS_IMPORTED = _stamps()


def are_unchanged() -> bool:
    return _stamps() == _AS_IMPORTED


@cache
def digest() -> str | None:
    """A hash of mlc's source, or None if the files have changed since they were imported or are not installed."""
    whole = hashlib.sha256()
    try:
        for path in _AS_IMPORTED:
            with open(path, "rb") as file:
                whole.update(os.fsencode(path.removeprefix(_PACKAGE)) + hashlib.sha256(file.read()).digest())
    except OSError:
        return None
    return whole.hexdigest() if os.path.join(_PACKAGE, "__init__.py") in _AS_IMPORTED and are_unchanged() else None
