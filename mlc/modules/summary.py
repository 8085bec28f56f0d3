"""What the cache on disk needs to know of a module, which a module that comes from that cache knows without its IR."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from mlc.base.contents import External
from mlc.base.dtypes import Array
from mlc.base.errors import Place

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


class Summary(NamedTuple):
    """A module's digest, places and constants, which are all that the cache needs of its IR."""

    digest: str  # of the text, in which a weight is its own hash, and of which ops share a place
    places: Sequence[Place | None]  # each once, after None
    constants: Collection[str]  # their digests
    data: Callable[[Sequence[str]], Sequence[Array] | None]  # of some of those. None if it has been damaged

    @staticmethod
    def of(module: ModuleOp) -> Summary:
        from xdsl.dialects.builtin import FileLineColLoc

        from mlc.dialects import text
        from mlc.dialects.attributes import place_of
        from mlc.dialects.walking import walk

        text.require_data(module)  # the text is the same without it
        places: dict[Place | None, int] = {None: 0}
        located = (place_of(op) if isinstance(op.location, FileLineColLoc) else None for op in walk(module))
        pattern = [places.setdefault(place, len(places)) for place in located]
        arrays = {c.digest: c.stored for _, c in text.constants(module) if c.stored is not None}
        digest = hashlib.sha256(repr((text.to_text(module), pattern)).encode()).hexdigest()

        def data(digests: Sequence[str]) -> list[Array]:
            return [arrays[name] for name in digests]

        return Summary(digest, list(places), arrays.keys(), data)


class Origin(NamedTuple):
    """What a module was loaded from."""

    key: str  # which covers the file's bytes, its name and the options
    external: Sequence[External]
