"""Modules in the cache on disk, by the file that they were loaded from.

Such a module knows its ports and where its compiled code is. It parses its IR only if something else is asked of it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mlc.base import store
from mlc.base.contents import External
from mlc.base.dtypes import Array
from mlc.base.errors import Place
from mlc.base.lazy import cached_property
from mlc.base.store import Entry, Unchecked, as_blob, log
from mlc.base.workers import readers, share_out
from mlc.modules.module import Module
from mlc.modules.summary import Origin, Summary
from mlc.runtime import cache

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


def keep(module: Module) -> None:
    """Store a module that has been loaded from a file, unless that has been done."""
    if module.origin is None or not cache.is_in_use():
        return
    origin = module.origin
    summary = module.summary
    vars(module)["origin"] = None
    digests = list(summary.constants)
    header = {
        "external": origin.external,
        "inputs": cache.described(module.inputs),
        "outputs": cache.described(module.outputs),
        "writes": module.writes,
        "state": module.state,
        "labels": {name: table.tolist() for name, table in module.label_tables.items()},
        "is_trusted": module.is_trusted,
        "digest": summary.digest,
        "places": summary.places,
        "constants": digests,
    }
    blobs = [module.text(locations=True).encode(errors="surrogateescape"), *(summary.data(digests) or ())]
    cache.write(origin.key, Entry(header, list(map(as_blob, blobs))))


def find(key: str, model: Path | None, read_again: Callable[[Origin], Module]) -> Module | None:
    """The module of the file that has this key and this path, if the other files that it names have not changed.

    `read_again` gives the same module from those files, should the entry turn out to be damaged.
    """
    if (entry := store.read_unchecked(key)) is None:
        return None
    external = [External(*part) for part in entry.header["external"]]
    threads = readers(sum(part.length for part in external))
    if not all(share_out(lambda part, _: part.is_unchanged(model), external, threads)):
        return None
    log.debug("took a module from the cache")
    return _Stored(entry, lambda: read_again(Origin(key, external)))


class _Stored(Module):
    """A module from the cache. Its ports come from the entry's header, and its IR is parsed when it is first used."""

    _entry: Unchecked
    _read_again: Callable[[], Module]

    def __init__(self, entry: Unchecked, read_again: Callable[[], Module]) -> None:
        header: dict[str, Any] = entry.header
        positions = {digest: position for position, digest in enumerate(header["constants"], 1)}

        def data(digests: Sequence[str]) -> list[Array] | None:
            return entry.blobs([positions[digest] for digest in digests])

        places = [place and Place(*place) for place in header["places"]]
        vars(self).update(
            _entry=entry,
            _read_again=read_again,
            inputs=cache.ports(header["inputs"]),
            outputs=cache.ports(header["outputs"]),
            label_tables={name: np.array(table, str) for name, table in header["labels"].items()},
            summary=Summary(header["digest"], places, positions.keys(), data),
            **{name: header[name] for name in ("writes", "state", "is_trusted")},
        )

    @cached_property
    def ir(self) -> ModuleOp:  # pyright: ignore[reportIncompatibleVariableOverride]
        from mlc.dialects import text

        if (blobs := self._entry.blobs()) is None:
            module = self._read_again()
            keep(module)
            return module.ir
        resources: dict[str, Any] = dict(zip(self.summary.constants, blobs[1:], strict=True))
        return text.parse(
            blobs[0].tobytes().decode(errors="surrogateescape"), "<cache>", resources=resources, check=False
        )
