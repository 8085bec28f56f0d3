"""What reading one model may cost.

A small file can describe a great deal: a sparse constant with a huge shape, one buffer behind many tensors, functions
that each call the next twice. So importers say what they are about to make, and are stopped at a limit.
"""

from collections.abc import Callable, Generator, Hashable, Iterable
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from mlc.base import limits
from mlc.base.errors import AllocationError, UnsupportedError, out_of_memory
from mlc.base.lazy import cached_property
from mlc.base.limits import MAX_NESTING, MAX_OPS, in_units

_Graph = TypeVar("_Graph", bound=Hashable)


class Budget:
    """Counts the constant bytes, the nodes and the nesting that reading one model has used, against their limits."""

    def __init__(self, source: Any, file: str) -> None:
        self._source = source
        self._file = file
        self._other_files: dict[Hashable, int] = {}
        self._unpacked = 0  # bytes
        self._folded = 0  # bytes
        self._nodes = 0
        self._depth = 0

    def add_file(self, identity: Hashable, size: int) -> None:
        """Count a file of external data as a part of the model."""
        self._other_files[identity] = size

    def unpack(self, size: int, what: str) -> None:
        """Charge for a constant of this many bytes before it is made, and raise if that passes the limit."""
        self._unpacked += size
        if not self._allows(self._unpacked):
            raise AllocationError(
                f"{what} is too large: it takes {in_units(size)}, and the constants of {self._file} "
                f"may unpack to {in_units(self._allowance)} in all"
            )

    def may_fold(self, size: int) -> bool:
        """Whether a constant of so many bytes may be computed now. If so, it is counted."""
        if allowed := self._allows(self._folded + size):
            self._folded += size
        return allowed

    @contextmanager
    def inside(self, nodes: int) -> Generator[None]:
        """Charge for a graph or a function of so many nodes, and for one more level of nesting while it is traced."""
        self._nodes += nodes
        require_size(self._file, self._nodes, self._depth)
        self._depth += 1
        try:
            with limits.deeper_stack(limits.FRAMES_PER_LEVEL):
                yield
        finally:
            self._depth -= 1

    def _allows(self, size: int) -> bool:
        return size <= limits.UNPACKED_BYTES or size <= self._allowance

    @property
    def _allowance(self) -> int:
        return limits.max_unpacked(self._size + sum(self._other_files.values()))

    @cached_property
    def _size(self) -> int:
        if (size := _file_size.get()) is not None:
            return size
        try:
            return len(self._source) if isinstance(self._source, bytes) else self._source.ByteSize()
        except Exception:  # protobuf cannot measure a message of over 2 GiB, and its errors differ by version
            return limits.MAX_PROTO_BYTES


_current: ContextVar[Budget] = ContextVar("mlc.budget")
current = _current.get


_file_size: ContextVar[int | None] = ContextVar("mlc.file_size", default=None)


@contextmanager
def from_file(size: int) -> Generator[None]:
    """State the size of the file that a proto came from, since measuring the proto would take as long as writing it."""
    token = _file_size.set(size)
    try:
        yield
    finally:
        _file_size.reset(token)


@contextmanager
def reading(source: Any, file: str) -> Generator[None]:
    """Give the model in these bytes, or in this proto, a budget of its own."""
    token = _current.set(Budget(source, file))
    try:
        with limits.deeper_stack():
            yield
    except RecursionError:  # in the file's own structure, before any of it is traced
        raise too_deep(file) from None
    except MemoryError as error:
        raise out_of_memory(error, f"read {file}") from None
    finally:
        _current.reset(token)


def too_deep(file: str) -> UnsupportedError:
    return UnsupportedError(f"the loops, branches or calls of {file} are nested too deeply: the limit is {MAX_NESTING}")


def require_table(rows: int, columns: int) -> None:
    """Charge for a table before it is made from a node's attributes, a few of which can ask for any size."""
    current().unpack(8 * rows * columns, f"a table of {rows} by {columns}")


def require_size(file: str, nodes: int, depth: int = 0) -> None:
    if depth > MAX_NESTING:
        raise too_deep(file)
    if nodes > MAX_OPS:
        raise UnsupportedError(f"{file} has more than {MAX_OPS:,} nodes once its functions are inlined")


def require_inlinable(file: str, main: _Graph, describe: Callable[[_Graph], tuple[int, Iterable[_Graph]]]) -> None:
    """Refuse calls that would take too long to inline, without inlining them. A cycle is left for the caller.

    `describe` gives the number of a graph's own nodes, and the graph behind each of its calls.
    """
    totals: dict[_Graph, int] = {}

    def total(graph: _Graph, depth: int) -> int:
        if graph not in totals:
            totals[graph] = 0  # so that a cycle ends here
            nodes, callees = describe(graph)
            require_size(file, nodes, depth)
            totals[graph] = nodes + sum(total(callee, depth + 1) for callee in callees)
            require_size(file, totals[graph])
        return totals[graph]

    total(main, 0)
