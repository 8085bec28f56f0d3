"""What `vjp` gives: the reverse pass as a module of its own, with the values of the forward pass that it reads."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import Block, SSAValue

from mlc.base import algebra
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.frontend.arrays.array import thawed
from mlc.frontend.control.joins import TensorForm
from mlc.frontend.python import exports
from mlc.frontend.python.values import Intrinsic
from mlc.frontend.tracing import trees
from mlc.frontend.tracing.inlining import inlined
from mlc.frontend.tracing.places import placing
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import current, library_code
from mlc.frontend.tracing.tracer import Tracer
from mlc.gradients import editing, nests
from mlc.gradients.derived import Derived, matching
from mlc.gradients.forward import as_tracer
from mlc.gradients.modes import Linearization
from mlc.gradients.nests import Parameters
from mlc.jitting.jitted import Jitted


class Linearized(Derived):
    """Gives the function's result, its reverse pass as a jitted function, and what that must be passed."""

    def derive(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        evaluation = self.evaluate(args, kwargs, self._argnums)
        trace = current()
        forms = [TensorForm(y.sizes, y.dtype, False) for y in evaluation.results]
        with library_code():
            linearization = Linearization(evaluation.stretch, evaluation.results)
            scope = Scope(trace, [form.type for form in forms])
            with trace.discarding_on_error(scope), trace.inside(scope):
                cotangents = linearization.transposed(list(map(TensorForm.take, forms, scope.block.args)))
                trace.add(ctl.YieldOp(list(map(trace.value, cotangents))))
            linearization.erase(*scope.block.ops)
            body, residuals = _closed(scope.block)
        reverse = Jitted(_Transposition(body, evaluation.structure), self._target, (), None)
        return evaluation.value, reverse, thawed(tuple(residuals)), *evaluation.aux


def _closed(block: Block) -> tuple[Block, list[Tracer]]:
    """A copy of a block that takes all it uses from outside as further arguments, and the tensors to pass for those."""
    closed = Block(arg_types=block.arg_types)
    copies: dict[SSAValue, SSAValue] = dict(zip(block.args, closed.args, strict=True))
    residuals: list[Tracer] = []
    for value in editing.used_by(list(block.ops)):
        if isinstance(value.owner, ten.ConstantOp):
            closed.add_op(value.owner.clone(copies))
        elif value not in copies:
            residuals.append(as_tracer(value))
            passed = value if types.is_tensor(value) else current().value(residuals[-1])
            copies[value] = closed.insert_arg(passed.type, len(closed.args))
            if not types.is_tensor(value):
                closed.add_op(scalar := ten.ExtractOp(copies[value], as_index=types.is_index(value)))
                copies[value] = scalar.result
    closed.add_ops([op.clone(copies) for op in block.ops])
    block.drop_all_references()
    return closed, residuals


class _Transposition(Intrinsic):
    """The reverse pass of a `vjp`, as a function of the primals, the residuals and a cotangent.

    The residuals are the values of the forward pass that it reads. The primals only give its result their nesting.
    """

    def __init__(self, body: Block, structure: trees.Structure) -> None:
        self._body = body
        self._structure = structure

    def interpret(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        primals, residuals, cotangent = args

        def complaint(path: trees.Path, expected: str, found: str) -> str:
            return f"{trees.subscripted('the cotangent', path)} is {found}, but stands for {expected} in the result"

        with placing():
            given, structure = nests.results(cotangent)
            given = trees.flatten_like(self._structure, structure.build(given), complaint)
            known = list(map(nests.tracer_of, residuals))
            with library_code():
                cotangents = list(map(_fitted, given, self._body.args))
                results = inlined(self._body, [*cotangents, *known], keeps_places=True)
            return exports.adopted(Parameters(primals).derivative(results))


def _fitted(cotangent: Tracer, parameter: SSAValue) -> Tracer:
    """A cotangent, checked against the type of its parameter. The reverse pass itself checks the dynamic sizes."""
    given = dict(enumerate(cotangent.sizes))
    declared = enumerate(types.static_shape(parameter))
    sizes = tuple(given.get(axis, algebra.ZERO) if size is None else algebra.expr(size) for axis, size in declared)
    return matching(cotangent, sizes, types.dtype_of(parameter), "a cotangent and its result")


class Pullback:
    """The function that `vjp` returns. It takes a cotangent of the result, and gives one for each argument."""

    def __init__(self, reverse: Jitted, primals: tuple[Any, ...], residuals: tuple[Any, ...]) -> None:
        self._reverse = reverse
        self._primals = primals
        self._residuals = residuals

    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        return self._reverse(self._primals, self._residuals, cotangent)
