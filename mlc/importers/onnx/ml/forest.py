"""Decision trees as tables, and one walk that takes every row down every tree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mlc.base.dtypes import F32, I32, I64, U32, Array
from mlc.base.errors import DomainError
from mlc.base.lazy import cached_property
from mlc.frontend import functions as fn
from mlc.frontend.control.loops import fori_loop, while_loop
from mlc.frontend.control.mapping import vmap
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import budget

MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER")
_COMPARISONS = (fn.less_equal, fn.less, fn.greater_equal, fn.greater, fn.equal, fn.not_equal)
MEMBER = MODES.index("BRANCH_MEMBER")

AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")

_MAX_UNROLLED = 12  # levels, which fuse into one kernel
_MAX_CACHED = 32768  # splits, whose tables stay in the cache however they are walked

_Place = tuple[Tracer, Tracer]  # where a walk is: the link to a node, and that node's threshold


@dataclass(frozen=True, eq=False)
class Forest:
    """The splits are numbered from 0, and the leaves follow them. The arrays up to `members` have a row per split."""

    features: Array
    modes: Array  # positions in MODES
    thresholds: Array
    takes_missing: Array  # whether a NaN goes to the true side
    children: Array  # the false side, then the true side
    members: Array  # of the set that a split tests, filled up with NaN
    roots: Array
    leaf_count: int

    def __post_init__(self) -> None:
        count = len(self.features)
        if any(len(column) != count for column in (self.modes, self.thresholds, self.takes_missing, self.children)):
            raise DomainError("the attributes that describe the nodes differ in length")
        require_within(self.features, np.iinfo(I32).max, "a feature")
        require_within(self.modes, len(MODES), "a node's mode")
        require_within(np.append(self.children, self.roots), count + self.leaf_count, "a node")

    @cached_property
    def _widths(self) -> list[int]:
        """How many splits each level has, in all the trees together."""
        splits, widths = len(self.features), list[int]()
        level = self.roots[self.roots < splits]
        while level.size:
            if len(widths) == splits:
                raise DomainError("a tree has a cycle")
            widths.append(level.size)
            level = np.unique(self.children[level])
            level = level[level < splits]
        return widths

    @property
    def depth(self) -> int:
        return len(self._widths)

    def owners(self) -> Array:
        """The tree of each leaf, or -1 for one that no tree reaches. Of trees that share a leaf, it is any."""
        splits = len(self.features)
        owners = np.full(splits + self.leaf_count, -1)
        owners[level := self.roots] = np.arange(len(self.roots))
        for _ in range(self.depth):
            parents = np.unique(level[level < splits])
            owners[level := self.children[parents]] = owners[parents, None]
        return owners[splits:]

    def leaves(self, x: Tracer) -> Tracer:
        """The number of the leaf that each row reaches in each tree, as [rows, trees].

        A small forest takes a row down all its trees side by side, for as many levels as the deepest has. A large one
        takes all the rows down one tree while that is in the cache. It stops each at its leaf, but starts to ask only
        past the level with the most splits, since few walks end sooner.
        """
        splits, roots = len(self.features), self._places(self.roots)
        if self.depth <= _MAX_UNROLLED and splits <= _MAX_CACHED:
            link, threshold = (fn.broadcast_to(part, (x.shape[0], len(self.roots))) for part in roots)
            for _ in range(self.depth):
                link, threshold = self._descend(lambda feature: fn.take_along_axis(x, feature, 1), (link, threshold))
        else:
            levels = int(np.argmax([0, *self._widths]))

            def walk(link: Tracer, threshold: Tracer, row: Tracer) -> Tracer:
                place = fori_loop(0, levels, lambda _, at: self._descend(row.take, at), (link, threshold))
                return while_loop(lambda at: at[0] < splits << self._bits, partial(self._descend, row.take), place)[0]

            link = vmap(vmap(walk, (None, None, 0)), (0, 0, None))(*roots, x).T
        return (link >> self._bits) - splits

    @cached_property
    def _bits(self) -> int:
        return int(self.features.max(initial=0)).bit_length()

    def _links(self, nodes: Array) -> Array:
        """A link is a node's number with its feature in the low bits, which saves a lookup at each level."""
        features = np.append(self.features, np.zeros(self.leaf_count, I64))
        return (nodes.astype(I64) << self._bits | features[nodes]).astype(
            I32 if len(features) << max(self._bits, 1) < 2**31 else I64
        )

    def _places(self, nodes: Array) -> tuple[Array, Array]:
        return self._links(nodes), np.append(self.thresholds, np.zeros(self.leaf_count, self.thresholds.dtype))[nodes]

    @cached_property
    def _child_tables(self) -> tuple[Array, ...]:
        """The places of each node's two children: in one word if they fit, which saves another lookup.

        A leaf is its own child, so a walk that has arrived stays there.
        """
        leaves = len(self.features) + np.arange(self.leaf_count)
        links, thresholds = self._places(np.append(self.children, np.repeat(leaves, 2)))
        if links.dtype == I32 and thresholds.dtype == F32:
            return (thresholds.view(I32).astype(I64) << 32 | links.view(U32),)
        return links, thresholds

    def _descend(self, read: Callable[[Tracer], Tracer], place: _Place) -> _Place:
        """One level down. The clips change nothing, but tell the compiler that the lookups need no checks."""
        link, threshold = place
        nodes = fn.clip(link >> self._bits, 0, len(self.features) + self.leaf_count - 1)
        value = read(fn.clip(link & (1 << self._bits) - 1, 0, int(self.features.max())))
        child = 2 * nodes + self._test(value, threshold, nodes)
        word, *rest = (fn.take(table, child) for table in self._child_tables)
        return (word, rest[0]) if rest else (word.astype(I32), (word >> 32).astype(I32).view(F32))

    def _of(self, column: Array, nodes: Tracer) -> Tracer:
        return fn.take(np.concatenate([column, np.zeros((self.leaf_count, *column.shape[1:]), column.dtype)]), nodes, 0)

    def _test(self, value: Tracer, threshold: Tracer, nodes: Tracer) -> Tracer:
        holds = None
        for mode in map(int, np.unique(self.modes)):
            if mode == MEMBER:
                outcome: Tracer = (value[..., None] == self._of(self.members, nodes)).any(-1)
            else:
                outcome = _COMPARISONS[mode](value, threshold)
            holds = (
                outcome if holds is None else fn.where(self._of(self.modes.astype(I32), nodes) == mode, outcome, holds)
            )
        assert holds is not None
        return holds | (fn.isnan(value) & self._of(self.takes_missing, nodes)) if self.takes_missing.any() else holds

    def scores(self, x: Tracer, votes: tuple[Array, Array, Array], targets: int, aggregate: str) -> Tracer:
        """[rows, targets], from votes that each have a leaf, a target and a weight. A target with no vote scores 0."""
        (leaf, target, weight), reached = votes, self.leaves(x)
        if not len(leaf) == len(target) == len(weight):
            raise DomainError("the attributes that describe the leaves differ in length")
        require_within(target, targets, "a target or a class")
        dtype = np.result_type(x.dtype, weight.dtype)
        if aggregate in ("MIN", "MAX"):
            budget.require_table(self.leaf_count, targets)
            table = np.full((self.leaf_count, targets), np.nan, dtype)
            (np.fmin if aggregate == "MIN" else np.fmax).at(table, (leaf, target), weight)
            best = (fn.nanmin if aggregate == "MIN" else fn.nanmax)(fn.take(table, reached, 0), 1)
            return fn.where(fn.isnan(best), 0, best)
        if targets > 1 and (serves := self._served_targets(leaf, target, targets)) is not None:
            total = fn.take(np.bincount(leaf, weight, self.leaf_count).astype(dtype), reached) @ serves.astype(dtype)
        else:
            budget.require_table(self.leaf_count, targets)
            table = np.bincount(leaf * targets + target, weight, self.leaf_count * targets).astype(dtype)
            total = fn.take(table.reshape(self.leaf_count, targets), reached, 0).sum(1)
        return total / len(self.roots) if aggregate == "AVERAGE" else total

    def _served_targets(self, leaf: Array, target: Array, targets: int) -> Array | None:
        """A mask [trees, targets], if each tree votes for a single target, as in boosting, and shares no node."""
        if len(np.unique(reached := np.append(self.children, self.roots))) < len(reached):
            return None
        budget.require_table(len(self.roots), targets)
        serves = np.zeros((len(self.roots) + 1, targets), bool)
        serves[self.owners()[leaf], target] = True
        return serves[:-1] if (serves[:-1].sum(1) <= 1).all() else None


def require_within(numbers: Array, limit: int, what: str) -> None:
    if (outside := numbers[(numbers < 0) | (numbers >= limit)]).size:
        raise DomainError(f"{what} has the number {outside[0]}, which is not from 0 to {limit - 1}")
