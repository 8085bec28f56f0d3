"""`grad` and its relatives, with JAX's meanings. Each gives a jitted function, which is inlined inside `jit`."""

import functools
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

from mlc.base.errors import ArgumentError
from mlc.executable import Executable
from mlc.frontend.arrays.dispatch import traced
from mlc.frontend.python.values import type_of
from mlc.frontend.tracing import ops, trace, trees
from mlc.frontend.tracing.places import placing
from mlc.frontend.tracing.tracer import Tracer
from mlc.gradients import derived
from mlc.gradients.derived import Derived
from mlc.gradients.pullbacks import Linearized, Pullback
from mlc.gradients.wrappers import Checkpointed, CustomVjp
from mlc.jitting.jitted import Jitted
from mlc.modules.module import Module

Argnums = int | Sequence[int]


def grad(f: Any, argnums: Argnums = 0, *, has_aux: bool = False) -> Jitted:
    """The gradient of a function that gives one real number, by the arguments at these positions.

    It has the form of its argument. With `has_aux`, `f` gives a pair, whose second part is passed on.
    """
    return _jitted(derived.Gradient, f, _positions(argnums), bool(has_aux))


def value_and_grad(f: Any, argnums: Argnums = 0, *, has_aux: bool = False) -> Jitted:
    """A function that gives both what `f` does and its gradient."""
    return _jitted(derived.ValueAndGradient, f, _positions(argnums), bool(has_aux))


def jacobian(f: Any, argnums: Argnums = 0, *, has_aux: bool = False) -> Jitted:
    """The gradient of each element of each result. Its axes are those of the result, then those of the argument."""
    return _jitted(derived.Jacobian, f, _positions(argnums), bool(has_aux))


def hessian(f: Any, argnums: Argnums = 0, *, has_aux: bool = False) -> Jitted:
    """The Jacobian of the Jacobian."""
    return jacobian(jacobian(f, argnums, has_aux=has_aux), argnums, has_aux=has_aux)


def jvp(f: Any, primals: Sequence[Any], tangents: Sequence[Any], *, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)`, and how that changes as the arguments move along the tangents."""
    with placing():
        if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
            raise ArgumentError("jvp takes the primals and the tangents as tuples, with an item for each argument")
    return _jitted(derived.Pushforward, f, (), bool(has_aux))(tuple(primals), tuple(tangents))


def vjp(f: Any, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)`, and a function from a cotangent of that to a tuple with a cotangent for each argument."""
    positions = tuple(range(len(primals)))
    result, transposition, residuals, *aux = _jitted(Linearized, f, positions, bool(has_aux))(*primals)
    return result, Pullback(transposition, primals, residuals), *aux


def stop_gradient(x: Any) -> Any:
    """The same values, which derivatives treat as constants."""
    return x if trace.active() is None else _stopped(x)


@functools.partial(traced, name="stop_gradient")
def _stopped(x: Any) -> Any:
    return trees.mapped(lambda leaf: ops.stop_gradient(leaf) if isinstance(leaf, Tracer) else leaf, x)


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, of which reverse mode records only the arguments. It runs again when its values are needed."""
    return Checkpointed(_function(f))


def custom_vjp(f: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> CustomVjp:
    """The same function, whose reverse derivative you then give with its `defvjp(fwd, bwd)`."""
    return CustomVjp(_function(f), tuple(nondiff_argnums))


def _function(f: Any) -> Any:
    """The argument, checked to be something that can be differentiated."""
    with placing():
        if not callable(f) and not isinstance(f, Module):
            raise ArgumentError(f"expected a function, a Module or an Executable, not {type(f).__name__}")
    return f


def _positions(argnums: Any) -> int | tuple[int, ...]:
    """`argnums`, checked, in a form that can be hashed."""
    is_several = issubclass(type_of(argnums), tuple | list | range)
    with placing():
        if any(type(position) is not int for position in (argnums if is_several else [argnums])):
            raise ArgumentError(f"argnums must be an int or a tuple of them, not {argnums!r}")
    return tuple(argnums) if is_several else argnums


def _jitted(kind: type[Derived], f: Any, argnums: int | tuple[int, ...], has_aux: bool) -> Jitted:
    """The derivative as a jitted function. Recent ones are kept, so `grad(f)(x)` in a Python loop compiles once."""
    is_told_by_identity = isinstance(f, MethodType) or type_of(f).__hash__ is object.__hash__
    is_lasting = trace.active() is None and is_told_by_identity
    return (recent if is_lasting else _new)(kind, _function(f), argnums, has_aux)


def _new(kind: type[Derived], f: Any, argnums: int | tuple[int, ...], has_aux: bool) -> Jitted:
    """A derivative has the target of `f`. If it takes the arguments of `f`, it has its static names and specs too."""
    target, static_argnames, specs = f.options if isinstance(f, Jitted) else ("cpu", (), None)
    if isinstance(f, Executable):
        target = f._target  # pyright: ignore[reportPrivateUsage]
    function = kind(f, argnums, has_aux, target)
    if not kind.takes_arguments_of_f:
        return Jitted(function, target, (), None)
    return Jitted(function, target, static_argnames, specs)


recent = functools.lru_cache(maxsize=32, typed=True)(_new)
