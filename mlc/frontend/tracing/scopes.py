"""The nested blocks of a program that is being traced, and which of them are still open."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.ir import Attribute, Block, SSAValue

from mlc.base.algebra import Expr, Var
from mlc.base.errors import UnsupportedError
from mlc.base.limits import FRAMES_PER_LEVEL, MAX_NESTING, deeper_stack
from mlc.dialects import tensor as ten


class Scope:
    """A block. The values defined in it can be used while it is open, which includes the regions nested in it."""

    def __init__(self, trace: Recording, arguments: Sequence[Attribute] = (), *, is_root: bool = False) -> None:
        self.depth: int = 0 if is_root else trace.scope.depth + 1
        if self.depth > MAX_NESTING:
            raise UnsupportedError(
                f"loops, branches and maps are nested too deeply: the limit is {MAX_NESTING}",
                hint="Every branch is traced, so recursion on run-time values never ends. Write it as a loop.",
            )
        self.trace = trace
        self.block = Block(arg_types=arguments)
        self._is_open = False
        self._host: Scope | None = None  # the scope that has taken over this one's ops
        # The iterations of a map run at once, so they can have no side effect.
        self.in_map: bool = not is_root and trace.scope.in_map
        self.memo: dict[Hashable, Any] = {}  # tracers for constants and the like, so that each is emitted once
        self.extracted: dict[SSAValue, Expr] = {}  # integer scalars that serve as sizes or bounds
        self.counts: dict[SSAValue, Expr] = {}  # how many elements each mask keeps

    @property
    def is_open(self) -> bool:
        return self._is_open if self._host is None else self._host.is_open

    @is_open.setter
    def is_open(self, is_open: bool) -> None:
        self._is_open = is_open

    def merge_into(self, outer: Scope) -> None:
        """Note that this block's ops have moved to an outer one, so its tracers are valid while that is open."""
        self.block = outer.block
        self._host = outer

    def counter(self, start: Expr, stop: Expr) -> Expr:
        """The block's first argument, as the counter of a loop over [start, stop)."""
        argument = self.block.args[0]
        return self.trace.sizes.known.setdefault(argument, Var.counter(argument, start, stop).expr)

    def defines(self, size: Expr) -> bool:
        """Whether the expression depends on a value of this very block."""
        owners = (var.payload.owner for var in size.vars)
        return any(self.block in (owner, owner.parent) for owner in owners)


class Recording:
    """The blocks of one program. `scope` is the one that new ops go into."""

    def __init__(self) -> None:
        self.sizes = ten.Sizes()
        self.root = self.scope = Scope(self, is_root=True)
        self.root.is_open = True
        self.differentiated: set[SSAValue] = set()  # the inputs of the derivatives that are being taken

    @property
    def is_nested(self) -> bool:
        """Whether ops now go into a loop or a branch, which might never run."""
        return self.scope is not self.root

    @contextmanager
    def inside(self, scope: Scope) -> Generator[None]:
        """Record into a block, which may be one around the current block."""
        before = self.scope, scope.is_open
        self.scope = scope
        scope.is_open = True
        try:
            with deeper_stack(FRAMES_PER_LEVEL):
                yield
        finally:
            self.scope, scope.is_open = before

    @contextmanager
    def discarding_on_error(self, *scopes: Scope) -> Generator[None]:
        """Drop the blocks of these scopes if an error is raised inside.

        A builder outlives an error, so blocks that never join it must not stay users of its values.
        """
        try:
            yield
        except BaseException:
            for scope in scopes:
                scope.block.drop_all_references()
            raise

    @contextmanager
    def tentatively(self) -> Generator[None]:
        """Record into a block of its own, whose ops join the current one only if nothing is raised."""
        outer = self.scope
        scope = Scope(self)
        scope.depth = outer.depth
        with self.discarding_on_error(scope), self.inside(scope):
            yield
        for op in list(scope.block.ops):
            op.detach()
            outer.block.add_op(op)
        scope.merge_into(outer)
