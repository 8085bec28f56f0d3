"""One integer algebra for sizes, addresses, strides and run-time checks.

An `Expr` is a polynomial with integer coefficients over atoms. An atom is a `Var`, which has a range, or a
`Call` of floordiv, mod, min, max, lt or broadcast. Expressions are simplified as they are built, so equal
polynomials compare equal, and the ranges remove what cannot matter: with 0 <= j < n, (i*n + j) // n is i.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from mlc.base.lazy import cached_property

INT_MIN = -(2**63)
INT_MAX = 2**63 - 1
MAX_SIZE = 2**48  # of one axis
MAX_ELEMENTS = 2**60  # of one tensor, so that no offset in bytes overflows

_PROOF_DEPTH = 4
_MAX_REMEMBERED = 1000
_serials = itertools.count()
_NO_VARS: frozenset[Var] = frozenset()


class Var:
    """An unknown integer. `payload` is whatever stands for it outside the algebra, such as an SSA value."""

    weight = 1

    def __init__(
        self, payload: Any, low: int = INT_MIN, high: int = INT_MAX, between: tuple[Expr, Expr] | None = None
    ) -> None:
        self.payload = payload
        self.bounds = (low, high)
        self.between = between  # inclusive symbolic bounds, in older variables
        self.key: tuple[Any, ...] = (0, next(_serials))
        self.vars = frozenset([self])
        self.expr = Expr({(self,): 1})
        self.calls: dict[tuple[str, tuple[Expr, ...]], Expr] = {}  # simplified already, with no newer variable

    @staticmethod
    def counter(payload: Any, start: Expr, stop: Expr) -> Var:
        """The counter of a loop over [start, stop)."""
        low = max(start.bounds[0], INT_MIN)
        return Var(payload, low, max(low, min(stop.bounds[1] - 1, INT_MAX)), (start, stop - 1))

    def __repr__(self) -> str:
        return f"v{self.key[1]}"


class Call:
    """A function that is not a polynomial. Build one with the function of its name, which simplifies."""

    def __init__(self, name: str, args: tuple[Expr, ...], bounds: tuple[int, int]) -> None:
        self.name = name
        self.args = args
        self.bounds = bounds
        self.key: tuple[Any, ...] = (1, name, *(arg.key for arg in args))
        self.vars: frozenset[Var] = _NO_VARS.union(*[arg.vars for arg in args])
        self.weight: int = 1 + sum(arg.weight for arg in args)
        self._hash = hash((name, args))

    @property
    def expr(self) -> Expr:
        return Expr({(self,): 1})

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and self.name == other.name and self.args == other.args


Atom: TypeAlias = Var | Call
Monomial: TypeAlias = tuple[Atom, ...]


class Expr:
    """A sum of products of atoms. Immutable. `==` compares structure, and takes a plain int too."""

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        # The value, if this is a constant.
        self.value: int | None = 0 if not terms else terms.get(()) if len(terms) == 1 else None

    def __add__(self, other: Expr | int) -> Expr:
        return self._plus(expr(other), 1)

    def _plus(self, other: Expr, sign: int) -> Expr:
        if not other.terms:
            return self
        sums = self.terms.copy()
        for monomial, coefficient in other.terms.items():
            if total := sums.get(monomial, 0) + sign * coefficient:
                sums[monomial] = total
            else:
                del sums[monomial]
        return Expr(sums)

    def __mul__(self, other: Expr | int) -> Expr:
        factor = other if isinstance(other, int) else other.value
        if factor is not None:
            return self if factor == 1 else Expr({m: c * factor for m, c in self.terms.items() if factor})
        return _collect(
            (tuple(sorted(m + n, key=_key)), c * d) for m, c in self.terms.items() for n, d in expr(other).terms.items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: Expr | int) -> Expr:
        return self._plus(expr(other), -1)

    def __rsub__(self, other: int) -> Expr:
        return expr(other)._plus(self, -1)

    def __floordiv__(self, other: Expr | int) -> Expr:
        return floordiv(self, other)

    def __mod__(self, other: Expr | int) -> Expr:
        return mod(self, other)

    def __eq__(self, other: object) -> bool:
        return self.terms == other.terms if isinstance(other, Expr) else self.value is not None and self.value == other

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return self.format(repr)

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()) if self.value is None else self.value)

    @cached_property
    def ordered_terms(self) -> list[tuple[Monomial, int]]:
        """Older variables first, the constant last."""
        return sorted(self.terms.items(), key=lambda term: (not term[0], [atom.key for atom in term[0]]))

    @cached_property
    def key(self) -> tuple[Any, ...]:
        """Orders expressions; constants come last."""
        return tuple((not monomial, tuple(atom.key for atom in monomial), c) for monomial, c in self.ordered_terms)

    @cached_property
    def vars(self) -> frozenset[Var]:
        return _NO_VARS.union(*[atom.vars for monomial in self.terms for atom in monomial])

    @cached_property
    def weight(self) -> int:
        """How many atoms it takes to write this out."""
        return sum(atom.weight for monomial in self.terms for atom in monomial)

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """Inclusive bounds, by interval arithmetic on unlimited integers."""
        low = high = 0
        for monomial, coefficient in self.terms.items():
            least = most = coefficient
            for atom in monomial:
                first, last = atom.bounds
                corners = least * first, least * last, most * first, most * last
                least, most = min(corners), max(corners)
            low += least
            high += most
        return low, high

    @cached_property
    def atom(self) -> Atom | None:
        """The atom, if this is nothing else."""
        if len(self.terms) == 1:
            ((monomial, coefficient),) = self.terms.items()
            if coefficient == 1 and len(monomial) == 1:
                return monomial[0]
        return None

    def calls(self) -> Iterator[Call]:
        """The calls that are factors of a term, without those nested in them."""
        return (atom for monomial in self.terms for atom in monomial if isinstance(atom, Call))

    def stride(self, var: Var) -> Expr | None:
        """How much this grows when `var` grows by one, or None if that depends on `var`."""
        terms: dict[Monomial, int] = {}
        for monomial, coefficient in self.terms.items():
            involved = [atom for atom in monomial if var in atom.vars]
            if involved == [var]:
                terms[tuple(atom for atom in monomial if atom is not var)] = coefficient
            elif involved:
                return None
        return Expr(terms)

    def substitute(self, replace: Callable[[Var], Expr | None], done: dict[Call, Expr] | None = None) -> Expr:
        """Replace each variable for which `replace` gives an expression, and simplify again.

        `done` holds what the calls that have been met so far have become. The same ones come up again and again.
        """
        if self.value is not None:
            return self
        if isinstance(var := self.atom, Var):
            replacement = replace(var)
            return self if replacement is None else replacement
        done = {} if done is None else done
        terms: list[tuple[Monomial, int]] = []
        for monomial, coefficient in self.terms.items():
            term: Expr | None = None
            for atom in monomial:
                if isinstance(atom, Var):
                    factor = replace(atom) or atom.expr
                elif (factor := done.get(atom)) is None:
                    factor = done[atom] = _call(atom.name, tuple([arg.substitute(replace, done) for arg in atom.args]))
                term = factor if term is None else term * factor
            terms += [((), coefficient)] if term is None else [(m, c * coefficient) for m, c in term.terms.items()]
        return _collect(terms)

    def format(self, name: Callable[[Var], str]) -> str:
        """The text form, which follows MLIR's affine expressions."""

        def operand(e: Expr) -> str:
            plain = isinstance(e.atom, Var) or (e.value is not None and e.value >= 0)
            return e.format(name) if plain else f"({e.format(name)})"

        def factor(atom: Atom, alone: bool) -> str:
            if isinstance(atom, Var):
                return name(atom)
            if atom.name not in ("floordiv", "mod"):
                return f"{atom.name}({', '.join(arg.format(name) for arg in atom.args)})"
            text = f"{operand(atom.args[0])} {atom.name} {operand(atom.args[1])}"
            return text if alone else f"({text})"

        text = ""
        for monomial, coefficient in self.ordered_terms:
            factors = [factor(atom, len(monomial) == 1 and coefficient == 1) for atom in monomial]
            if abs(coefficient) != 1 or not monomial:
                factors.append(str(abs(coefficient)))
            sign = (" + " if text else "") if coefficient > 0 else (" - " if text else "-")
            text += sign + " * ".join(factors)
        return text or "0"


Shape: TypeAlias = tuple[Expr, ...]


def expr(value: Expr | int) -> Expr:
    return value if isinstance(value, Expr) else _constant(value)


@functools.lru_cache(maxsize=1024, typed=True)
def _constant(value: int) -> Expr:
    """Constants are shared, and with them what each has worked out about itself."""
    return Expr({(): value} if value else {})


ZERO = expr(0)
ONE = expr(1)


def total(terms: Iterable[Expr]) -> Expr:
    return _collect(term for e in terms for term in e.terms.items())


def product(factors: Iterable[Expr | int]) -> Expr:
    return expr(math.prod(factors))


def _key(item: Atom | Expr) -> tuple[Any, ...]:
    return item.key


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Expr:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    return Expr(sums if all(sums.values()) else {m: c for m, c in sums.items() if c})


def proves_le(a: Expr | int, b: Expr | int) -> bool:
    """Whether a <= b for certain. False means only that no proof was found."""
    a, b = expr(a), expr(b)
    return a.bounds[1] <= b.bounds[0] or _proves_nonnegative(b - a, _PROOF_DEPTH)


def _proves_nonnegative(e: Expr, depth: int) -> bool:
    """Whether e >= 0 for certain. `depth` limits how often a min, a max or a counter is replaced by a bound."""
    low, high = e.bounds
    if low >= 0 or high < 0 or depth == 0:
        return low >= 0
    # A min or a max equals one of its arguments, and is bounded by all of them.
    for monomial, coefficient in e.terms.items():
        if len(monomial) == 1 and isinstance(call := monomial[0], Call) and call.name in ("min", "max"):
            rest = e - call.expr * coefficient
            quantifier = any if (call.name == "max") == (coefficient > 0) else all
            if quantifier(_proves_nonnegative(rest + arg * coefficient, depth - 1) for arg in call.args):
                return True
    # What is linear in a loop counter is least at one end of the loop.
    for var in sorted(e.vars, key=_key, reverse=True):
        if var.between is not None and (stride := e.stride(var)) is not None:
            if stride.bounds[0] < 0 < stride.bounds[1]:
                return False
            end = var.between[0 if stride.bounds[0] >= 0 else 1]
            return _proves_nonnegative(e + stride * (end - var.expr), depth - 1)
    return _grows_from_its_least(e)


def _grows_from_its_least(e: Expr) -> bool:
    """Whether a polynomial such as 2*n*n - n has no negative term, once each variable counts from its least value."""
    if any(e.calls()) or all(len(monomial) < 2 for monomial in e.terms):
        return False
    if any(var.bounds[0] < 0 for var in e.vars) or all(var.bounds[0] == 0 for var in e.vars):
        return False
    return all(factor > 0 for factor in e.substitute(lambda var: var.expr + var.bounds[0]).terms.values())


def _split_multiple(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """(q, r) with a == q*b + r, where q takes the terms that b visibly divides."""
    if a == b:
        return ONE, ZERO
    if len(b.terms) != 1:
        return ZERO, a
    ((divisor, scale),) = b.terms.items()
    quotient: dict[Monomial, int] = {}
    for monomial, coefficient in a.terms.items():
        if not monomial and not divisor:
            quotient[()] = coefficient // scale
        elif coefficient % scale == 0 and all(monomial.count(atom) >= divisor.count(atom) for atom in divisor):
            remaining = list(monomial)
            for atom in divisor:
                remaining.remove(atom)
            quotient[tuple(remaining)] = coefficient // scale
    q = _collect(quotient.items())
    return q, a - q * b


def floordiv(a: Expr | int, b: Expr | int) -> Expr:
    """Division that rounds down. A divisor below 1 gives an unspecified value, never a trap."""
    a, b = expr(a), expr(b)
    if b.bounds[1] <= 1:
        return a
    quotient, rest = _split_multiple(a, b)
    if rest == 0 or (proves_le(0, rest) and proves_le(rest + 1, b)):
        return quotient
    addend = rest.terms.get((), 0)
    if isinstance(inner := (rest - addend).atom, Call) and inner.name == "floordiv" and b.value and inner.args[1].value:
        return quotient + floordiv(inner.args[0] + inner.args[1] * addend, inner.args[1] * b)
    corners = [n // max(d, 1) for n in rest.bounds for d in b.bounds]
    return quotient + Call("floordiv", (rest, b), (min(corners), max(corners))).expr


def mod(a: Expr | int, b: Expr | int) -> Expr:
    """The remainder of `floordiv`, which is never negative."""
    a, b = expr(a), expr(b)
    if b.bounds[1] <= 1:
        return ZERO
    rest = _split_multiple(a, b)[1]
    if rest == 0 or (proves_le(0, rest) and proves_le(rest + 1, b)):
        return rest
    return Call("mod", (rest, b), (0, b.bounds[1] - 1)).expr


def ceildiv(a: Expr | int, b: Expr | int) -> Expr:
    return floordiv(expr(a) + b - 1, b)


def minimum(*args: Expr | int) -> Expr:
    return _extremum("min", args)


def maximum(*args: Expr | int) -> Expr:
    return _extremum("max", args)


def _extremum(name: str, args: Sequence[Expr | int]) -> Expr:
    """The "min" or the "max" of the arguments, with nested ones flattened and those that can never win left out."""
    signs = {"min": 1, "max": -1} if name == "min" else {"min": -1, "max": 1}

    def flatten(e: Expr, depth: int = _PROOF_DEPTH) -> list[Expr]:
        """Inside a max, c + max(a, b) is two arguments, and so is c - min(a, b)."""
        inner = next((call for call in e.calls() if e.terms.get((call,)) == signs.get(call.name, 0)), None)
        if inner is None or depth == 0:
            return [e]
        sign = signs[inner.name]
        return [part for arg in inner.args for part in flatten(e + (arg - inner.expr) * sign, depth - 1)]

    def beats(a: Expr, b: Expr) -> bool:
        return proves_le(a, b) if name == "min" else proves_le(b, a)

    kept: list[Expr] = []
    for candidate in (part for arg in args for part in flatten(expr(arg))):
        if not any(beats(other, candidate) for other in kept):
            kept = [*(other for other in kept if not beats(candidate, other)), candidate]
    if len(kept) == 1:
        return kept[0]
    pick = min if name == "min" else max
    bounds = pick(e.bounds[0] for e in kept), pick(e.bounds[1] for e in kept)
    return Call(name, tuple(sorted(kept, key=_key)), bounds).expr


def straightened(e: Expr) -> Expr:
    """The expression without the minima and maxima that provably cancel: max(0, n - 1) + min(n, 1) is n.

    The candidate is what the expression is for large variables. It is taken only if it is shorter, and proved equal.
    """

    def eventually(e: Expr) -> Expr:
        for call in e.calls():
            if call.name in ("min", "max") and (coefficient := e.terms.get((call,))):
                args = sorted(map(eventually, call.args), key=lambda arg: arg.bounds[1])
                return eventually(e + (args[0 if call.name == "min" else -1] - call.expr) * coefficient)
        return e

    line = eventually(e)
    return line if line.weight < e.weight and proves_le(line, e) and proves_le(e, line) else e


def less(a: Expr | int, b: Expr | int) -> Expr:
    """1 if a < b, else 0."""
    if proves_le(b, a):
        return ZERO
    return ONE if proves_le(expr(a) + 1, b) else Call("lt", (expr(a), expr(b)), (0, 1)).expr


def broadcast(*sizes: Expr | int) -> Expr:
    """The size that broadcasting gives: one that is not 1, if there is any. Checking the others is the caller's job."""
    parts: set[Expr] = set()
    for size in map(expr, sizes):
        parts.update(call.args if isinstance(call := size.atom, Call) and call.name == "broadcast" else [size])
    ordered = sorted(parts - {ONE}, key=_key)
    if len(ordered) <= 1 or ordered[-1].value is not None:
        return ordered[-1] if ordered else ONE
    bounds = min(e.bounds[0] for e in ordered), max(e.bounds[1] for e in ordered)
    return Call("broadcast", tuple(ordered), bounds).expr


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "floordiv": floordiv,
    "mod": mod,
    "min": minimum,
    "max": maximum,
    "lt": less,
    "broadcast": broadcast,
}


def _call(name: str, args: tuple[Expr, ...]) -> Expr:
    """Apply one of `FUNCTIONS`, and remember the result, since simplifying takes proofs.

    The newest variable in the arguments holds the result, which so lives no longer than that variable.
    """
    if (newest := max((var for arg in args for var in arg.vars), key=_key, default=None)) is None:
        return FUNCTIONS[name](*args)
    if (known := newest.calls.get((name, args))) is None:
        if len(newest.calls) >= _MAX_REMEMBERED:
            newest.calls.clear()
        known = newest.calls[name, args] = FUNCTIONS[name](*args)
    return known


def linearize(index: Sequence[Expr], shape: Sequence[Expr]) -> Expr:
    """The row-major offset of an element. It undoes `delinearize`, so a reshape of a buffer costs no division."""
    offset = ZERO
    for position, size in zip(index, shape, strict=True):
        if isinstance(call := position.atom, Call) and call.name == "mod" and call.args[1] == size:
            whole = call.args[0]
            if (rest := offset - whole // size).weight < offset.weight:
                offset = rest * size + whole
                continue
        offset = offset * size + position
    return offset


def delinearize(offset: Expr, shape: Sequence[Expr]) -> tuple[Expr, ...]:
    """The index of the element at a row-major offset."""
    index: list[Expr] = []
    for size in reversed(shape[1:]):
        index.append(offset % size)
        offset //= size
    return (offset, *reversed(index)) if shape else ()
