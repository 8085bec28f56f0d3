"""What an op does besides giving its results, stated as xDSL's traits, and the questions that passes ask of those.

An op that can raise an error has no memory effect for that reason: if nothing needs its result, it is not run, and
raises nothing. It just may not run where the program would not have reached it. `ctl.check` is the exception, since
raising is all that it is for. An op without any of these traits may do anything.
"""

from collections.abc import Set as AbstractSet
from functools import cache

from xdsl.dialects import arith
from xdsl.ir import Operation
from xdsl.traits import (
    ConditionallySpeculatable,
    EffectInstance,
    IsTerminator,
    MemoryEffect,
    MemoryEffectKind,
    NoMemoryEffect,
    RecursiveMemoryEffect,
)

from mlc.dialects import types

_HARMLESS = (MemoryEffectKind.READ, MemoryEffectKind.ALLOC)
_PURE_WITHOUT_THE_TRAIT = (arith.ExtSIOp, arith.RemUIOp)  # in xDSL 0.75


class MayRaise(NoMemoryEffect, ConditionallySpeculatable):
    """The results depend on the operands alone, but some operands are an error."""

    @classmethod
    def is_speculatable(cls, op: Operation) -> bool:
        return False


class AllocatesResult(MemoryEffect):
    """The result is fresh memory. Two such ops are never the same, and one whose result is not used may go."""

    @classmethod
    def get_effects(cls, op: Operation) -> AbstractSet[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.ALLOC, op.results[0])}


@cache
def _has_no_effect(kind: type[Operation]) -> bool:
    traits = kind.get_traits_of_type(MemoryEffect)
    return kind in _PURE_WITHOUT_THE_TRAIT or (bool(traits) and all(isinstance(t, NoMemoryEffect) for t in traits))


@cache
def _own_effects(kind: type[Operation]) -> list[MemoryEffect] | None:
    """The traits for what an op does itself, apart from the ops inside it. None if it does not say."""
    traits = kind.get_traits_of_type(MemoryEffect)
    own = [trait for trait in traits if not isinstance(trait, NoMemoryEffect | RecursiveMemoryEffect)]
    return own if traits or kind in _PURE_WITHOUT_THE_TRAIT else None


@cache
def _is_terminator(kind: type[Operation]) -> bool:
    return kind.has_trait(IsTerminator)


def is_pure(op: Operation) -> bool:
    """Whether the results depend on the operands alone, so that an equal op before it can stand in for it."""
    return _has_no_effect(type(op)) and not _is_terminator(type(op))


def is_removable(op: Operation) -> bool:
    """Whether the op can go if nothing needs its results, nor any op inside it."""
    if (traits := _own_effects(type(op))) is None:
        return False
    return all(effect.kind in _HARMLESS for trait in traits for effect in trait.get_effects(op) or ())


def is_arithmetic(op: Operation) -> bool:
    """Whether the op is pure, works on scalars or vectors alone, and checks nothing."""
    is_on_tensors = any(map(types.is_tensor, (*op.operands, *op.results)))
    return is_pure(op) and not is_on_tensors and not op.has_trait(MayRaise)
