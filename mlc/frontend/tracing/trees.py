"""Nests of tuples, lists, dicts and None, as flat lists of their leaves."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias, cast

from mlc.base.errors import ArgumentError

Path: TypeAlias = tuple[Hashable, ...]

MAX_DEPTH = 100


class Structure(NamedTuple):
    """A nest without its leaves."""

    kind: type[Any] | None  # None for a leaf
    keys: tuple[Hashable, ...] = ()
    children: tuple[Structure, ...] = ()

    def build(self, leaves: Iterable[Any]) -> Any:
        """The nest of this structure that has these leaves, which undoes `flatten`."""
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        items = [child._build(leaves) for child in self.children]
        if self.kind is dict:
            return dict(zip(self.keys, items, strict=True))
        if self.kind is tuple:
            return tuple(items)
        return items if self.kind is list else self.kind(*items)

    @property
    def is_flat(self) -> bool:
        """Whether it is one container of leaves."""
        return all(child.kind is None for child in self.children)

    def paths(self) -> list[Path]:
        """The keys that lead to each leaf."""
        if self.kind is None:
            return [()]
        return [(key, *path) for key, child in zip(self.keys, self.children, strict=True) for path in child.paths()]

    def describe(self) -> str:
        if self.kind is None:
            return "an array"
        if self.kind is dict:
            return f"a dict with keys {list(self.keys)}"
        return "None" if self.kind is type(None) else f"a {self.kind.__name__} of {len(self.keys)}"


LEAF = Structure(None)


def flatten(nest: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []

    def visit(node: Any, depth: int) -> Structure:
        kind, items = _open(node)
        if kind is None:
            leaves.append(node)
            return LEAF
        _require_shallow(depth)
        return Structure(kind, tuple(items), tuple([visit(item, depth + 1) for item in items.values()]))

    return leaves, visit(nest, 0)


def mapped(function: Callable[[Any], Any], nest: Any, depth: int = 0) -> Any:
    """The nest with a function applied to each leaf, and to the parts of each slice. What does not change is shared."""
    kind = cast(type[Any], type(nest))
    if not issubclass(kind, tuple | list | dict | slice):
        return function(nest)
    _require_shallow(depth)
    return mapped_once(lambda item: mapped(function, item, depth + 1), nest)


def mapped_once(function: Callable[[Any], Any], nest: Any) -> Any:
    """Apply a function to each item of one tuple, list, dict or slice, without going further inside."""
    kind = cast(type[Any], type(nest))
    old = (nest.start, nest.stop, nest.step) if kind is slice else nest.values() if issubclass(kind, dict) else nest
    new = [function(item) for item in old]
    if all(map(operator.is_, new, old)):
        return nest
    if issubclass(kind, dict):
        return dict(zip(nest, new, strict=True))
    if kind is slice or hasattr(kind, "_fields"):
        return kind(*new)
    return new if issubclass(kind, list) else tuple(new)


def _require_shallow(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ArgumentError(f"tuples, lists and dicts are nested more than {MAX_DEPTH} deep, or contain themselves")


def flatten_like(
    structure: Structure, nest: Any, complaint: Callable[[Path, str, str], str], *, opaque_leaves: bool = False
) -> list[Any]:
    """The leaves in the order of `structure`, which the nest must have. A list can stand for a tuple.

    `complaint` makes the error's message from a path, what was expected there, and what was found. With
    `opaque_leaves`, whatever stands where the structure has a leaf is one.
    """

    def visit(expected: Structure, node: Any, path: Path) -> list[Any]:
        kind, items = _open(node)
        if expected.kind is None and (kind is None or opaque_leaves):
            return [node]
        if _family(kind) is not _family(expected.kind) or items.keys() != set(expected.keys):
            raise ArgumentError(complaint(path, expected.describe(), flatten(node)[1].describe()))
        children = zip(expected.keys, expected.children, strict=True)
        return [leaf for key, child in children for leaf in visit(child, items[key], (*path, key))]

    return visit(structure, nest, ())


def spread(prefix: Any, structure: Structure, complaint: Callable[[Path, str, str], str]) -> list[Any]:
    """One item of `prefix` for each leaf of `structure`, as vmap's `in_axes` gives an axis for each array.

    `prefix` follows the structure only down to some depth. An item there, which may be None, stands for all leaves
    below it.
    """

    def visit(expected: Structure, node: Any, path: Path) -> list[Any]:
        kind, items = _open(node)
        if kind is None or node is None:
            return [node] * len(expected.paths())
        if _family(kind) is not _family(expected.kind) or items.keys() != set(expected.keys):
            raise ArgumentError(complaint(path, expected.describe(), flatten(node)[1].describe()))
        children = zip(expected.keys, expected.children, strict=True)
        return [item for key, child in children for item in visit(child, items[key], (*path, key))]

    return visit(structure, prefix, ())


def subscripted(root: str, path: Path) -> str:
    """A path as Python would spell it: `carry[1]["total"]`."""
    return root + "".join(f'["{key}"]' if isinstance(key, str) else f"[{key!r}]" for key in path)


def _open(node: Any) -> tuple[type[Any] | None, dict[Hashable, Any]]:
    """The kind of container that a node is, and its items."""
    kind = cast(type[Any], type(node))
    if issubclass(kind, dict):
        return dict, node
    if issubclass(kind, tuple | list):
        plain = tuple if issubclass(kind, tuple) else list
        return cast(type[Any], kind if hasattr(node, "_fields") else plain), dict(enumerate[Any](node))
    return kind if node is None else None, {}


def _family(kind: type[Any] | None) -> type[Any] | None:
    """The kind of a container, with all tuples and lists counted as one kind."""
    return tuple if kind is not None and issubclass(kind, tuple | list) else kind
