"""Square linear systems in double precision, as both `linalg` and its derivatives solve them.

One matrix is factorised once, however often it is used. The matrices of a stack are factorised where they are needed,
so that the factors of small ones stay in registers.
"""

from collections.abc import Sequence

from mlc.base import algebra
from mlc.frontend.functions import routines
from mlc.frontend.numerics import lu, triangular
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import promote
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer


def adjoint(a: Tracer) -> Tracer:
    return a.mT.conj()


def factorized(a: Tracer) -> list[Tracer]:
    """The LU factors, and the pivots as a column."""
    shape = a.sizes[-2:]
    factors, pivots = routines.on_stacks(lu.factor, [a], [shape, (algebra.minimum(*shape),)])
    return [ops.stop_gradient(factors), pivots[..., None]]


def shared_factors(a: Tracer) -> list[Tracer]:
    """What `factorized` gives for one matrix, and nothing for a stack."""
    if a.ndim > 2:
        return []
    memo = current().scope.memo
    value = current().value(a)
    keys = [("factors", value), ("pivots", value)]
    if keys[0] not in memo:
        memo.update(zip(keys, factorized(a), strict=True))
    return [memo[key] for key in keys]


def _substituted(kind: str, a: Tracer, b: Tracer, factors: Sequence[Tracer]) -> Tracer:
    """Solve a @ x == b as `solved` does, but attach no rule for the derivative."""
    if a.ndim == 2 and b.ndim > 2:  # the right sides stand side by side
        spread = ops.move_axes(b, [b.ndim - 2], [0])
        x = _substituted(kind, a, ops.reshape(spread, (a.sizes[0], algebra.product(spread.sizes[1:]))), factors)
        return ops.move_axes(ops.reshape(x, spread.sizes), [0], [b.ndim - 2])
    if kind in ("lower", "upper"):
        return routines.on_stacks(triangular.solved, promote([a, b]), [b.sizes[-2:]], kind == "lower", False)[0]
    if not factors:
        return routines.on_stacks(lu.solve, promote([a, b]), [b.sizes[-2:], ()])[0]
    packed, sides = promote([factors[0], b])
    return routines.on_stacks(lu.solve_factored, [packed, factors[1], sides], [b.sizes[-2:]], kind == "transposed")[0]


def solved(kind: str, a: Tracer, b: Tracer, factors: Sequence[Tracer] = ()) -> Tracer:
    """The x with a @ x == b. The kind is lower, upper or general, or transposed if the factors are those of a.T."""
    if kind == "general" and not factors:
        factors = shared_factors(a)
    return ops.with_rule(f"solve.{kind}", [_substituted(kind, a, b, factors)], [a, b, *factors])[0]


def solved_if_regular(a: Tracer, b: Tracer) -> tuple[Tracer, Tracer]:
    """The solution of each system, and whether its matrix is regular."""
    if factors := shared_factors(a):
        return solved("general", a, b, factors), (factors[0].diagonal() != 0).all()
    x, is_regular = routines.on_stacks(lu.solve, promote([a, b]), [b.sizes[-2:], ()])
    return ops.with_rule("solve.general", [x], [a, b])[0], is_regular


def signed_logarithm(a: Tracer) -> list[Tracer]:
    """The sign of the determinant, and the logarithm of its magnitude."""
    factors = shared_factors(a)
    results = routines.on_stacks(lu.determinant_of_factors if factors else lu.determinant, factors or [a], [(), ()])
    return ops.with_rule("slogdet", results, [a, *factors])


def adjugate(a: Tracer, factors: Sequence[Tracer]) -> Tracer:
    """The inverse times the determinant, which a singular matrix has too."""
    results = routines.on_stacks(lu.adjugate, factors or factorized(a), [a.sizes[-2:]])
    return ops.with_rule("adjugate", results, [a])[0]


def permutation(pivots: Tracer) -> Tracer:
    """The permutation that a column of pivots describes: for each row of the factors, its row of the matrix."""
    return routines.on_stacks(lu.permutation, [pivots], [pivots.sizes[-2:-1]])[0][..., None]
