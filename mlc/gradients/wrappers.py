"""Functions that give what another does, and are differentiated in their own way."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from mlc.base.dtypes import is_inexact
from mlc.base.errors import ArgumentError, UnsupportedError
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.frontend.arrays.array import TracedArray, frozen, thawed
from mlc.frontend.control.branches import branch
from mlc.frontend.python import exports, programs
from mlc.frontend.tracing import ops, trees
from mlc.frontend.tracing.places import placing
from mlc.frontend.tracing.trace import active, current, library_code
from mlc.frontend.tracing.tracer import Traced, Tracer
from mlc.gradients import editing, nests
from mlc.gradients.activity import is_continuous
from mlc.gradients.derived import Held, Wrapper
from mlc.gradients.sites import LinearCall, Site
from mlc.jitting.jitted import Jitted


class _Transparent(Wrapper):
    """A wrapper that gives what its function gives, and differs only in its derivative."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Outside a trace, it is the function itself."""
        if active() is None:
            return self._held.function(*args, **kwargs)
        return Jitted(self, "cpu", (), None)(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)


class Checkpointed(_Transparent):
    """What `checkpoint` makes. While it is differentiated, its ops are the only case of a marked switch."""

    def interpret(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        trace = current()
        if not trace.derivative_order:
            return self._held.call(*args, **kwargs)

        def body() -> Any:
            with library_code(False):
                return frozen(programs.as_arrays(self._held.call(*args, **kwargs)))

        def marked(blocks: list[Any]) -> ctl.SwitchOp:
            switch = ctl.SwitchOp(selector, blocks)
            switch.attributes[ctl.CHECKPOINT] = ctl.MARK
            return switch

        with placing(), library_code():
            selector = trace.add(ten.SizeOp(0)).result
            results = branch("checkpoint", [body], (), marked)
        return exports.adopted(thawed(results))


class CustomVjp(_Transparent):
    """A function with a reverse derivative of the user's own."""

    def __init__(self, function: Any, nondiff_argnums: tuple[int, ...]) -> None:
        super().__init__(function)
        self._fixed = nondiff_argnums
        self._name = f"the custom_vjp {getattr(function, '__name__', type(function).__name__)}"
        self._rules: tuple[Held, Held] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd` takes the function's arguments, and gives its result and residuals.

        `bwd` takes the arguments in `nondiff_argnums`, the residuals and the cotangent of the result. It gives a tuple
        with a cotangent for each other argument, in which None is zero.
        """
        self._rules = Held(fwd), Held(bwd)

    def interpret(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        trace = current()
        with placing():
            if isinstance(self._held.function, FunctionType):
                bound = inspect.signature(self).bind(*args, **kwargs)
                bound.apply_defaults()
                args = exports.adopted(bound.args)
                kwargs = bound.kwargs
            if kwargs:
                raise ArgumentError(f"{self._name} must be passed {', '.join(kwargs)} by position")
            call = _Call(self._name, args, self._fixed)
            if not trace.derivative_order:  # and a module that is differentiated later has no Python to call
                return call.marked(self._name, self._held.call(*call.args), [])
            if self._rules is None:
                raise ArgumentError(f"{self._name} has no derivative yet", hint="Call its defvjp first.")
            return call.with_rules(*self._rules)


class _Call:
    """One call of a `custom_vjp`. It gets copies of its arrays, so that any other use of them is through a closure."""

    def __init__(self, name: str, args: Sequence[Any], fixed: Sequence[int]) -> None:
        trace = current()
        self._name = name
        self._fixed = [args[position] for position in fixed]
        varied = tuple(value for position, value in enumerate(args) if position not in fixed)
        leaves, self._structure = trees.flatten(exports.static(varied))
        self._positions = [k for k, leaf in enumerate(leaves) if _is_continuous(leaf)]
        self._inputs = [editing.copy_of(nests.tracer_of(leaves[k])) for k in self._positions]
        for position, x in zip(self._positions, self._inputs, strict=True):
            leaves[position] = nests.like(leaves[position], x)
        self._arrays = [leaves[k] for k in self._positions if isinstance(leaves[k], TracedArray)]
        copies = iter(exports.adopted(self._structure.build(leaves)))
        self.args = [value if position in fixed else next(copies) for position, value in enumerate(args)]
        self._start = trace.add(ten.SizeOp(0))

    def marked(self, rule: str, returned: Any, residuals: Sequence[Tracer]) -> Any:
        """The results, which depend by a rule on the inputs, on the residuals and on what the function closes over."""
        trace = current()
        if any(array.cell.first_write is not None for array in self._arrays):
            raise UnsupportedError(f"{self._name} cannot write to its arguments", hint="Return the new values.")
        leaves, structure = trees.flatten(programs.as_arrays(returned))
        positions = [k for k, leaf in enumerate(leaves) if _is_continuous(leaf)]
        results = [nests.tracer_of(leaves[k]) for k in positions]
        inputs = set(map(trace.value, self._inputs))
        used = editing.used_by(editing.ops_from(self._start))
        closure = [trace.tensor(x) for x in used if types.is_tensor(x) and is_continuous(x) and x not in inputs]
        marked = ops.with_rule(rule, results, [*self._inputs, *residuals, *closure])
        for position, y in zip(positions, marked, strict=True):
            leaves[position] = nests.like(leaves[position], y)
        self._results = structure, positions, len(leaves)
        return exports.adopted(structure.build(leaves))

    def with_rules(self, forward: Held, backward: Held) -> Any:
        """Call `fwd` in place of the function, and register a rule whose transpose calls `bwd`.

        `fwd` may call the function itself, which this derivative then leaves alone.
        """
        trace = current()
        trace.derivative_order -= 1
        try:
            returned: Any = exports.static(forward.call(*self.args))
        finally:
            trace.derivative_order += 1
        if not nests.is_pair(returned):
            raise ArgumentError(f"the fwd of {self._name} must give a pair: the result and the residuals")
        self._saved, self._saved_structure = trees.flatten(returned[1])
        self._backward = backward
        residuals = [nests.tracer_of(leaf) for leaf in self._saved if isinstance(leaf, Traced)]
        self._residual_count = len(residuals)
        rule = f"{self._name} ({len(trace.rules)})"
        trace.rules[rule] = self._rule
        return self.marked(rule, returned[0], residuals)

    def _rule(self, site: Site) -> Sequence[Tracer]:
        """The derivative rule: a linear call that has only a transpose."""
        count = len(self._inputs)
        end = count + self._residual_count
        if any(tangent is not None for tangent in site.tangents[end:]):
            raise UnsupportedError(
                f"{self._name} closes over a value that is differentiated", hint="Pass that as an argument."
            )
        tangents = [site.tangent(k) for k in range(count)]
        return site.call(
            LinearCall(self._refuse_forward, self._transpose), tangents, site.operands[count:end], site.results
        )

    def _refuse_forward(self, tangents: Sequence[Tracer], residuals: Sequence[Tracer]) -> Sequence[Tracer]:
        raise UnsupportedError(f"{self._name} has no derivative rule for forward mode")

    def _transpose(self, cotangents: Sequence[Tracer], residuals: Sequence[Tracer]) -> list[Tracer | None]:
        """Call `bwd` on the residuals and the cotangents, each in the nesting that the user has given it."""

        def complaint(path: trees.Path, expected: str, found: str) -> str:
            return f"the bwd of {self._name} gives {found} as {trees.subscripted('result', path)}, not {expected}"

        structure, positions, count = self._results
        given = dict(zip(positions, thawed(list(cotangents)), strict=True))
        restored = iter(residuals)
        saved = [nests.like(leaf, next(restored)) if isinstance(leaf, Traced) else leaf for leaf in self._saved]
        arguments = exports.adopted((self._saved_structure.build(saved), structure.build(map(given.get, range(count)))))
        with library_code(False):
            returned = exports.static(self._backward.call(*self._fixed, *arguments))
        if not isinstance(returned, tuple | list):
            raise ArgumentError(complaint((), "a tuple with an item for each argument", "one value"))
        terms = trees.spread(returned, self._structure, complaint)
        return [None if terms[k] is None else nests.tracer_of(terms[k]) for k in self._positions]


def _is_continuous(leaf: Any) -> bool:
    return is_inexact(leaf.dtype) if isinstance(leaf, Traced) else isinstance(leaf, float | complex | np.inexact)
