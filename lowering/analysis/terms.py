"""One element of a tensor as a formula, so that two can be compared under an assumption.

Equal formulas get equal numbers. The simplifications hold for every value, NaN and signed zeros included.
"""

from collections.abc import Hashable, Sequence
from typing import TypeAlias

from xdsl.ir import Block, SSAValue

from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Elementwise

Term: TypeAlias = int
ZERO, TRUE = 0, 1  # ZERO is also False. Neither is ever a float.
_MAX_DEPTH = 32  # ops to look back through


class Terms:
    """For tensors that all broadcast to one shape, and one index in it."""

    def __init__(self) -> None:
        self._keys: list[tuple[Hashable, ...]] = [("zero",), ("true",)]
        self._numbers = {key: number for number, key in enumerate(self._keys)}

    def named(self, *key: Hashable) -> Term:
        if key not in self._numbers:
            self._numbers[key] = len(self._keys)
            self._keys.append(key)
        return self._numbers[key]

    def implied(self, term: Term, value: Term) -> dict[Term, Term]:
        """What follows from a bool's being ZERO or TRUE."""
        facts, pending = dict[Term, Term](), [(term, value)]
        while pending:
            term, value = pending.pop()
            name, *parts = self._keys[term]
            if term not in facts and name in ("ten.not", "ten.and" if value else "ten.or"):
                pending += [(part, value ^ (name == "ten.not")) for part in parts[1:] if isinstance(part, int)]
            facts[term] = value
        return facts

    def run(self, block: Block, arguments: Sequence[Term], facts: dict[Term, Term]) -> dict[SSAValue, Term]:
        """The term of each value of a block, and of those that it ends with."""
        known = dict[SSAValue, Term](zip(block.args, (facts.get(term, term) for term in arguments), strict=True))
        for op in block.ops:
            for value in op.results or op.operands:
                self.of(value, known, facts)
        return known

    def of(self, value: SSAValue, known: dict[SSAValue, Term], facts: dict[Term, Term], depth: int = 0) -> Term:
        if value not in known:
            op, term = value.owner, self.named("value", value)
            if isinstance(op, ten.ConstantOp):
                term = self._constant(op)
            elif isinstance(op, Elementwise | ten.BroadcastOp | ten.AsShapeOp) and depth < _MAX_DEPTH:
                term = self._apply(op, [self.of(operand, known, facts, depth + 1) for operand in op.tensors])
            known[value] = facts.get(term, term)
        return known[value]

    def _constant(self, op: ten.ConstantOp) -> Term:
        data = op.value.data
        if data.is_splat and (op.dtype.kind == "b" or (op.dtype.kind != "f" and not data.stored)):
            return TRUE if data.stored else ZERO
        return self.named("constant", op.dtype, data.digest, None if data.is_splat else data.shape)

    def _apply(self, op: ten.TensorOp, operands: list[Term]) -> Term:
        name, kind = op.name.removeprefix("ten."), op.dtype.kind
        if isinstance(op, ten.ResizeOp):
            return operands[0]
        if name == "where" and operands[0] in (ZERO, TRUE):
            return operands[1 if operands[0] else 2]
        if name == "not" and kind == "b" and operands[0] in (ZERO, TRUE):
            return TRUE - operands[0]
        if name in ("and", "mul", "cast") and kind != "f" and ZERO in operands:
            return ZERO
        if name == "or" and TRUE in operands:
            return TRUE
        for identity, names in ((ZERO, ("add", "or", "xor")), (TRUE, ("and",))):
            if name in names and identity in operands:
                return operands[1 - operands.index(identity)]
        if name == "sub" and operands[1] == ZERO:
            return operands[0]
        return self.named(op.name, op.dtype, *operands)
