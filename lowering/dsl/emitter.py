"""Where ops go, and how equal ones are shared."""

from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import UNKNOWN_LOC, FloatAttr, IntegerAttr, LocationAttr, VectorType, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation

from mlc.base import dtypes
from mlc.base.algebra import Expr
from mlc.base.dtypes import DType, is_float
from mlc.dialects import llx, types
from mlc.dialects.index import Symbols

T = TypeVar("T")
OpT = TypeVar("OpT", bound=Operation)

CASTS: dict[type[Operation], str] = {
    arith.TruncIOp: "trunc",
    arith.ExtUIOp: "zext",
    arith.ExtSIOp: "sext",
    arith.TruncFOp: "fptrunc",
    arith.ExtFOp: "fpext",
    arith.FPToSIOp: "fptosi",
    arith.FPToUIOp: "fptoui",
    arith.SIToFPOp: "sitofp",
    arith.UIToFPOp: "uitofp",
    arith.BitcastOp: "bitcast",
}
PREDICATES: dict[type[Operation], Sequence[str]] = {
    arith.CmpiOp: llx.INTEGER_PREDICATES,
    arith.CmpfOp: llx.FLOAT_PREDICATES,
}


@dataclass
class Scope:
    """A place to put ops: before an op, or at the end of a block."""

    block: Block
    before: Operation | None = None
    guarded: bool = False  # nothing but constants may move out of it


class _Entry(NamedTuple):
    """Something that has been built, and can be used for as long as its scope is open."""

    made: Any
    depth: int
    scope: Scope


class Emitter:
    """Inserts ops into a stack of nested scopes.

    A pure op is built once, in the outermost scope that has its operands.
    """

    def __init__(self, block: Block, before: Operation | None = None, symbols: Symbols | None = None) -> None:
        self.scopes = [Scope(block, before)]
        self.symbols = symbols or Symbols()
        self.location: LocationAttr = UNKNOWN_LOC if before is None else before.location
        self._known: dict[Hashable, _Entry] = {}
        self._depths: dict[SSAValue, int] = {}

    @property
    def depth(self) -> int:
        return len(self.scopes) - 1

    def insert(self, op: OpT, depth: int | None = None) -> OpT:
        depth = self.depth if depth is None else depth
        scope = self.scopes[depth]
        op.location = self.location
        if scope.before is None:
            scope.block.add_op(op)
        else:
            scope.block.insert_op_before(op, scope.before)
        for result in op.results:
            self._depths[result] = depth
        return op

    def enter(self, block: Block, before: Operation | None = None, *, guarded: bool = False) -> None:
        self.scopes.append(Scope(block, before, guarded))
        self._depths.update((argument, self.depth) for argument in block.args)

    @contextmanager
    def inside(self, block: Block, before: Operation | None = None, *, guarded: bool = False) -> Generator[None]:
        self.enter(block, before, guarded=guarded)
        try:
            yield
        finally:
            self.scopes.pop()

    def outermost(self, values: Iterable[SSAValue] = (), exprs: Iterable[Expr] = ()) -> int:
        """The depth of the outermost scope that sees all of these, short of leaving a guard."""
        depth = self.depth
        if self.scopes[depth].guarded:
            return depth
        needed = max([self._depths.get(value, 0) for value in values], default=0)
        for e in exprs:
            needed = max([needed, *(self._depths.get(var.payload, 0) for var in e.vars)])
        while depth > needed and not self.scopes[depth].guarded:
            depth -= 1
        return depth

    @contextmanager
    def hoisted(self, depth: int) -> Generator[None]:
        """Build in an enclosing scope, before the loops that are still open."""
        suspended = self.scopes
        self.scopes = self.scopes[: depth + 1]
        try:
            yield
        finally:
            self.scopes = suspended

    def _entry(self, key: Hashable) -> _Entry | None:
        entry = self._known.get(key)
        is_open = entry is not None and entry.depth < len(self.scopes) and self.scopes[entry.depth] is entry.scope
        return entry if is_open else None

    def has(self, key: Hashable) -> bool:
        return self._entry(key) is not None

    def recall(self, key: Hashable) -> Any:
        """What is remembered for a key that `has` finds."""
        return self._known[key].made

    def shared(self, key: Hashable, depth: int, make: Callable[[], T]) -> T:
        """The value that an open scope remembers for this key.

        If none does, call `make`, and remember that at `depth`.
        """
        if (entry := self._entry(key)) is not None:
            return entry.made
        made = make()
        self._known[key] = _Entry(made, depth, self.scopes[depth])
        return made

    def pure(
        self, key: Hashable, make: Callable[[], Operation], values: Sequence[SSAValue] = (), exprs: Sequence[Expr] = ()
    ) -> SSAValue:
        """The result of an op that depends on nothing but its key, values and expressions."""
        depth = self.outermost(values, exprs)
        return self.shared((key, *values, *exprs), depth, lambda: self.insert(make(), depth).results[0])

    def constant(self, value: float, dtype: DType) -> SSAValue:
        scalar_type = types.scalar_type(dtype)
        bits = float(value).hex() if is_float(dtype) else int(value) % (1 << dtypes.bits(dtype))

        def make() -> SSAValue:
            properties = {"value": _number_attribute(value, bits, dtype)}
            op = arith.ConstantOp.create(result_types=[scalar_type], properties=properties, location=self.location)
            return self.insert(op, 0).results[0]

        return self.shared((id(scalar_type), bits), 0, make)

    def instruction(
        self, kind: type[IRDLOperation], operands: Sequence[SSAValue], result: Attribute, predicate: str = ""
    ) -> SSAValue:
        """An `arith` or `math` op, or its stand-in from `llx` where xDSL's refuses vectors."""

        def make() -> Operation:
            if type(operands[0].type) is VectorType:
                if kind in PREDICATES:
                    return llx.CompareOp(predicate, *operands)
                if kind in CASTS:
                    return llx.CastOp(CASTS[kind], operands[0], result)
                if kind is arith.SelectOp:
                    return llx.SelectOp(*operands)
            properties = _properties(kind, predicate)
            return kind.create(operands=operands, result_types=[result], properties=properties, location=self.location)

        return self.pure((kind, predicate, id(result)), make, operands)


@lru_cache(maxsize=1024)
def _number_attribute(value: float, bits: str | int, dtype: DType) -> Attribute:
    """Building one is slow, so they are kept. `bits` tells the two zeros apart."""
    scalar_type: Any = types.scalar_type(dtype)
    if not is_float(dtype):
        return IntegerAttr(int(value), scalar_type, truncate_bits=True)
    with np.errstate(over="ignore"):
        return FloatAttr(float(dtype.type(value)), scalar_type)


@cache
def _properties(kind: type[IRDLOperation], predicate: str) -> dict[str, Attribute]:
    definitions = kind.get_irdl_definition().properties.items()
    properties = {name: d.default_value for name, d in definitions if d.default_value is not None}
    if predicate:
        properties["predicate"] = IntegerAttr(PREDICATES[kind].index(predicate), i64)
    return properties
