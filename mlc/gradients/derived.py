"""The functions that `grad`, `jacobian` and `jvp` make, as the interpreter calls them."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, cast

from mlc.base import algebra
from mlc.base.algebra import Shape
from mlc.base.dtypes import DType, is_float, is_inexact
from mlc.base.errors import ArgumentError
from mlc.frontend.control.mapping import vmap
from mlc.frontend.python import captures, exports
from mlc.frontend.python.guards import Source
from mlc.frontend.python.session import call
from mlc.frontend.python.values import Intrinsic
from mlc.frontend.tracing import arguments, ops, promotion, trace, trees
from mlc.frontend.tracing.places import placing
from mlc.frontend.tracing.trace import current, library_code
from mlc.frontend.tracing.tracer import Tracer, format_shape
from mlc.gradients import nests
from mlc.gradients.modes import Linearization, Stretch
from mlc.gradients.nests import Parameters
from mlc.modules.compiled import Compiled
from mlc.modules.module import Module


class Held:
    """A user's function, kept to be interpreted later.

    If it was made outside the trace that calls it, it is captured as a global would be, so that what it holds is
    current.
    """

    def __init__(self, function: Any) -> None:
        self.function = function
        self._host = None if (active := trace.active()) is None else active.host

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        is_own = self._host is current().host
        with library_code(False):
            function = self.function if is_own else captures.capture(Source.of(self.function), self.function)
            return call(function, *args, **kwargs)


class Wrapper(Intrinsic):
    """A function that mlc makes from one of the user's. It takes over that one's name and signature."""

    def __init__(self, function: Any) -> None:
        if not isinstance(function, Module | Compiled):
            functools.update_wrapper(self, function, updated=())
        self._held = Held(function)


class Evaluation(NamedTuple):
    """A call that has been traced, and is ready to be differentiated."""

    parameters: Parameters
    stretch: Stretch
    results: list[Tracer]
    structure: trees.Structure
    aux: tuple[Any, ...]  # empty, or the second part of what the function gave

    @property
    def value(self) -> Any:
        return nests.built(self.structure, self.results)


class Derived(Wrapper):
    """A derivative of a function. `api.py` puts it in a `Jitted`, so it is only ever called while tracing."""

    takes_arguments_of_f: ClassVar[bool] = True

    def __init__(self, function: Any, argnums: int | tuple[int, ...], has_aux: bool, target: str) -> None:
        super().__init__(function)
        self._argnums = argnums
        self._has_aux = has_aux
        self._target = target

    def interpret(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        with placing():
            return exports.adopted(self.derive(args, kwargs))

    def derive(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """What a call of the derivative gives."""
        raise NotImplementedError

    def evaluate(self, args: Sequence[Any], kwargs: Mapping[str, Any], argnums: int | tuple[int, ...]) -> Evaluation:
        """Call the function on copies of its arguments."""
        is_single = isinstance(argnums, int)
        positions = _positions((argnums,) if is_single else argnums, len(args))
        parameters = Parameters(args[positions[0]] if is_single else tuple(args[k] for k in positions))
        with library_code():
            stretch = Stretch(parameters.tensors)
        varied = parameters.replaced(stretch.inputs)
        replaced = dict(zip(positions, [varied] if is_single else varied, strict=True))
        given = [replaced[k] if k in replaced else nests.private_copy(value) for k, value in enumerate(args)]
        with stretch.being_traced():
            returned = self._held.call(*given, **nests.private_copy(dict(kwargs)))
            if self._has_aux and not nests.is_pair(returned):
                raise ArgumentError("with has_aux, the function must give a pair: its result, and anything else")
            result, *aux = cast(Sequence[Any], returned if self._has_aux else (returned,))
            return Evaluation(parameters, stretch, *nests.results(result), tuple(aux))

    def with_aux(self, value: Any, evaluation: Evaluation) -> Any:
        return (value, *evaluation.aux) if self._has_aux else value


def _positions(argnums: Sequence[int], count: int) -> list[int]:
    """The positions that `argnums` names among `count` arguments, none of them negative."""
    for position in argnums:
        if not -count <= position < count:
            raise ArgumentError(f"argnums has {position}, but the call passes {count} arguments by position")
    positions = [position % count for position in argnums]
    if len(set(positions)) < len(positions):
        raise ArgumentError(f"argnums names an argument twice: {tuple(argnums)}")
    return positions


def _require_real(results: Sequence[Tracer], what: str) -> None:
    for y in results:
        if not is_float(y.dtype):
            raise ArgumentError(f"{what} needs a function that gives floats, not {y.dtype}", hint="See vjp and jvp.")


class ValueAndGradient(Derived):
    """What `value_and_grad` makes: the function runs once, and then its reverse pass from the cotangent 1."""

    def derive(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        evaluation = self.evaluate(args, kwargs, self._argnums)
        hint = "Sum it, pass the rest on with has_aux, or use jacobian."
        if evaluation.structure.kind is not None:
            raise ArgumentError(
                f"grad needs a function that gives one number, not {evaluation.structure.describe()}", hint=hint
            )
        [y] = evaluation.results
        if y.ndim:
            raise ArgumentError(
                f"grad needs a function that gives one number, not an array of shape {format_shape(y.sizes)}", hint=hint
            )
        _require_real([y], "grad")
        with library_code():
            linearization = Linearization(evaluation.stretch, [y])
            gradient = linearization.transposed([ops.scalar(1, y.dtype)])
            linearization.erase()
        return self.arranged(evaluation, evaluation.parameters.derivative(gradient))

    def arranged(self, evaluation: Evaluation, gradient: Any) -> Any:
        """What the call returns, given the gradient."""
        return self.with_aux(evaluation.value, evaluation), gradient


class Gradient(ValueAndGradient):
    """What `grad` makes."""

    def arranged(self, evaluation: Evaluation, gradient: Any) -> Any:
        return self.with_aux(gradient, evaluation)


class Jacobian(Derived):
    """The function runs once, and its reverse pass once for each element of its results."""

    def derive(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        evaluation = self.evaluate(args, kwargs, self._argnums)
        _require_real(evaluation.results, "jacobian")
        with library_code():
            linearization = Linearization(evaluation.stretch, evaluation.results)
            blocks = [_rows(linearization, evaluation.results, k) for k in range(len(evaluation.results))]
            linearization.erase()
        return self.with_aux(evaluation.structure.build(map(evaluation.parameters.derivative, blocks)), evaluation)


def _rows(linearization: Linearization, results: Sequence[Tracer], position: int) -> list[Tracer]:
    """The derivatives of one result by each input."""
    y = results[position]

    def pulled_back(cotangent: Tracer) -> list[Tracer]:
        return linearization.transposed([cotangent if k == position else None for k in range(len(results))])

    if not y.ndim:
        return pulled_back(ops.scalar(1, y.dtype))
    count = algebra.product(y.sizes)

    def row(element: Tracer) -> list[Tracer]:
        is_element = ops.iota((count,)) == element
        return pulled_back(ops.reshape(ops.cast(is_element, y.dtype), y.sizes))

    return [ops.reshape(rows, (*y.sizes, *rows.sizes[1:])) for rows in vmap(row)(ops.iota((count,)))]


class Pushforward(Derived):
    """Forward mode, for `jvp`. Its two arguments are the tuple of the primals and that of the tangents."""

    takes_arguments_of_f = False

    def __init__(self, function: Any, argnums: int | tuple[int, ...], has_aux: bool, target: str) -> None:
        super().__init__(function, argnums, has_aux, target)
        vars(self).pop("__wrapped__", None)

    def derive(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        primals, tangents = args
        expected = Parameters(primals).tensors
        given = Parameters(tangents).tensors
        if len(expected) != len(given) or len(primals) != len(tangents):
            raise ArgumentError(
                f"jvp has {len(expected)} arrays among the primals, and {len(given)} among the tangents"
            )
        with library_code():
            pairs = zip(expected, given, strict=True)
            directions = [matching(d, x.sizes, x.dtype, "a tangent and its primal") for x, d in pairs]
        evaluation = self.evaluate(primals, {}, tuple(range(len(primals))))
        with library_code():
            changes = evaluation.stretch.tangents(directions, evaluation.results)
        return evaluation.value, nests.built(evaluation.structure, changes), *evaluation.aux


def matching(change: Tracer, sizes: Shape, dtype: DType, what: str) -> Tracer:
    """A tangent or a cotangent, checked to have the shape of its value and converted to that value's dtype."""
    if is_inexact(dtype) and promotion.promote_keys([dtype, change.dtype]).kind != dtype.kind:
        raise ArgumentError(f"{what} differ in dtype: {change.dtype} and {dtype}")
    return ops.cast(arguments.with_shape(change, sizes, what), dtype)
