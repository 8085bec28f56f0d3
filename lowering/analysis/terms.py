"""One element of a tensor as a formula, so that two can be compared under an assumption.

Equal formulas get equal numbers. The simplifications hold for every value, NaN and signed zeros included.
"""

from collections.abc import Hashable, Sequence
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from mlc.base.dtypes import family, is_float
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.analysis.access import Elementwise

Term: TypeAlias = int
Facts: TypeAlias = dict[Term, Term]  # the value of each bool that is assumed to have one
ZERO = 0  # the term for False, and for the integer 0. It is never a float
TRUE = 1  # the term for True, and for the integer 1
_MAX_DEPTH = 32  # ops to look back through


class Terms:
    """A table that numbers formulas.

    All tensors are taken to broadcast to one shape, and are read at one index of it.
    """

    def __init__(self) -> None:
        self._keys: list[tuple[Hashable, ...]] = [("zero",), ("true",)]
        self._numbers = {key: number for number, key in enumerate(self._keys)}

    def named(self, *key: Hashable) -> Term:
        if key not in self._numbers:
            self._numbers[key] = len(self._keys)
            self._keys.append(key)
        return self._numbers[key]

    def implied(self, term: Term, value: Term) -> Facts:
        """The facts that follow from a bool having this value: a true `and`, say, makes both of its operands true."""
        facts = Facts()
        pending = [(term, value)]
        while pending:
            term, value = pending.pop()
            name, *parts = self._keys[term]
            if term not in facts and name in ("ten.not", "ten.and" if value else "ten.or"):
                pending += [(part, value ^ (name == "ten.not")) for part in parts[1:] if isinstance(part, int)]
            facts[term] = value
        return facts

    def of(self, value: SSAValue, known: dict[SSAValue, Term], facts: Facts, depth: int = 0) -> Term:
        """The formula of a value, simplified under the facts. `known` holds those that have been found already."""
        if value not in known:
            op = value.owner
            term = self.named("value", value)
            if isinstance(op, ten.ConstantOp):
                term = self._constant(op)
            elif isinstance(op, Operation) and (operands := _operands(op)) is not None and depth < _MAX_DEPTH:
                term = self._apply(op, [self.of(operand, known, facts, depth + 1) for operand in operands])
            known[value] = facts.get(term, term)
        return known[value]

    def _constant(self, op: ten.ConstantOp) -> Term:
        data = op.value.data
        if data.is_splat and not is_float(op.dtype) and data.stored is not None:
            number = int(data.stored.item())
            return number if number in (ZERO, TRUE) else self.named("integer", op.dtype, number)
        return self.named("constant", op.dtype, data.digest, None if data.is_splat else data.shape)

    def _is_integer(self, term: Term) -> bool:
        return term in (ZERO, TRUE) or self._keys[term][0] == "integer"

    def _apply(self, op: Operation, operands: list[Term]) -> Term:
        if isinstance(op, ten.ResizeOp | ten.UpdateSliceOp) or _is_plain_extract(op):
            return operands[0]
        if not isinstance(op, Elementwise):
            return self.named(op, None, *operands)
        name = op.name.removeprefix("ten.")
        kind = family(op.dtype)
        if name in ("eq", "ne") and all(map(self._is_integer, operands)):
            return int((operands[0] == operands[1]) == (name == "eq"))
        if name == "gt" and set(operands) <= {ZERO, TRUE}:
            return int(operands[0] > operands[1])
        if name == "where" and operands[0] in (ZERO, TRUE):
            return operands[1 if operands[0] else 2]
        if name == "not" and kind == "b" and operands[0] in (ZERO, TRUE):
            return TRUE - operands[0]
        if name in ("and", "mul", "cast") and kind != "f" and ZERO in operands:
            return ZERO
        if name == "or" and kind == "b" and TRUE in operands:
            return TRUE
        for identity, names in ((ZERO, ("add", "or", "xor")), (TRUE, ("and",) if kind == "b" else ())):
            if name in names and identity in operands:
                return operands[1 - operands.index(identity)]
        if name == "sub" and operands[1] == ZERO:
            return operands[0]
        return self.named(op.name, op.dtype, *operands)


def overwrites_all(op: ten.UpdateSliceOp) -> bool:
    """Whether the types show that the update covers the whole tensor."""
    is_whole = op.update.type == op.result.type and None not in types.static_shape(op.result)
    return is_whole and set(op.steps.data) <= {1}


def _is_plain_extract(op: Operation) -> bool:
    return isinstance(op, ten.ExtractOp) and not types.is_index(op.result)


def _operands(op: Operation) -> Sequence[SSAValue] | None:
    """What an element of the op's result is a function of, or None if that is not the same element of each."""
    if isinstance(op, Elementwise | ten.BroadcastOp | ten.AsShapeOp):
        return op.tensors
    if isinstance(op, ten.UpdateSliceOp):
        return [op.update] if overwrites_all(op) else None
    if isinstance(op, ten.ExtractOp):
        return None if types.rank(op.input) else op.operands[:]
    is_scalar = isinstance(op, ten.SizeOp) or (isinstance(op, ten.FromElementsOp) and not types.rank(op.result))
    return op.operands[:] if is_scalar else None
