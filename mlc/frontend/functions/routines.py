"""How an algorithm in `numerics/` becomes part of a program.

It is traced into a module of its own, once for each set of static sizes, and that module's ops are copied into each
program that calls it. So array functions can use it wherever they are used themselves.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Block

from mlc.base import algebra
from mlc.base.algebra import Expr, Shape
from mlc.base.spec import Spec
from mlc.dialects import signature
from mlc.frontend.control.mapping import vmap
from mlc.frontend.tracing import ops, trees
from mlc.frontend.tracing.inlining import inlined
from mlc.frontend.tracing.tracer import Tracer

Routine = Callable[..., Any]


def call(routine: Routine, *given: Any) -> list[Tracer]:
    """Copy a routine's ops into the current trace, and return its results.

    Tracers, and tuples of them, are the routine's run-time arguments. Any other argument is compiled into it.
    """
    names: dict[Expr, str] = {}

    def size(e: Expr) -> int | str:
        return names.setdefault(e, f"size{len(names)}") if e.value is None else e.value

    def described(value: Any) -> Any:
        return Spec(tuple(map(size, value.sizes)), value.dtype) if isinstance(value, Tracer) else value

    arrays = [leaf for leaf in trees.flatten(given)[0] if isinstance(leaf, Tracer)]
    return inlined(_body(routine, trees.mapped(described, given)), arrays, keeps_places=False)


@functools.lru_cache(maxsize=256)
def _body(routine: Routine, values: tuple[Any, ...]) -> Block:
    """The routine, traced for these specs and static values."""
    from mlc.frontend.functions import linalg as linalg  # whose definitions the routines use
    from mlc.frontend.python import programs, session  # which import the array functions

    names = [f"argument{position}" for position in range(len(values))]
    static = frozenset(position for position, value in enumerate(values) if not isinstance(value, Spec | tuple))
    module = programs.trace_module(programs.Call(routine, values, names, len(values), static), session.History())
    return signature.entry_function(module.ir).regions[0].block


def on_stacks(routine: Routine, stacks: Sequence[Tracer], shapes: Sequence[Shape], *options: bool) -> list[Tracer]:
    """Call a routine on the matrices in the last two axes, of stacks that broadcast. Its results have `shapes`."""

    def on_one(*matrices: Tracer) -> list[Tracer]:
        results = call(routine, *matrices, *options)
        return [ops.as_shape(result, shape) for result, shape in zip(results, shapes, strict=True)]

    if all(stack.ndim == 2 for stack in stacks):
        return on_one(*stacks)
    batch = ops.common_shape([stack.sizes[:-2] for stack in stacks])
    count = algebra.product(batch)
    flat = [ops.reshape(ops.broadcast(x, (*batch, *x.sizes[-2:])), (count, *x.sizes[-2:])) for x in stacks]
    return [ops.reshape(result, (*batch, *result.sizes[1:])) for result in vmap(on_one)(*flat)]
