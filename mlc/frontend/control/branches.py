"""cond and switch. Every branch is traced, and only the chosen one runs."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Block, SSAValue

from mlc.base import algebra
from mlc.base.dtypes import BOOL, I64
from mlc.base.errors import ArgumentError, ShapeError
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.frontend.arrays.dispatch import calls_back, traced
from mlc.frontend.control.joins import TensorForm
from mlc.frontend.control.memory import WrittenMemory
from mlc.frontend.tracing import arguments, ops, trees
from mlc.frontend.tracing.promotion import ArrayLike, Operand, array, operand, truth
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, format_shape
from mlc.frontend.tracing.variables import Journal


@calls_back("true_fun", "false_fun")
@traced
def cond(pred: ArrayLike, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any) -> Any:
    """`true_fun(*operands) if pred else false_fun(*operands)`"""
    flag = condition(pred, "cond's predicate")
    return branch("cond", [true_fun, false_fun], operands, lambda blocks: ctl.IfOp(flag, blocks))


@calls_back("branches")
@traced
def switch(index: ArrayLike, branches: Sequence[Callable[..., Any]], *operands: Any) -> Any:
    """`branches[index](*operands)`. A negative index counts from the end, and one out of range raises."""
    functions = arguments.sequence(branches, "switch's branches")
    chosen = array(index)
    position = arguments.integer(ops.cast(chosen, I64) if chosen.dtype == BOOL else chosen, "switch's index")
    selector = current().index(position)
    return branch("switch", functions, operands, lambda blocks: ctl.SwitchOp(selector, blocks))


def condition(value: ArrayLike, what: str) -> SSAValue:
    """The truth of an array of one element, as an i1."""
    if value is None or isinstance(value, tuple):
        raise ArgumentError(f"{what} must be one value, not {trees.flatten(value)[1].describe()}")
    trace = current()
    flag = truth(value)
    if algebra.product(flag.sizes).value not in (None, 1):
        hint = "Reduce it with any() or all(), or choose element by element with mlc.where."
        raise ShapeError(f"{what} must have one element, but has shape {format_shape(flag.sizes)}", hint=hint)
    return trace.add(ten.ExtractOp(trace.value(ops.reshape(flag, ())))).result


def require_callable(function: Any, what: str) -> None:
    if not callable(function):
        raise ArgumentError(f"{what} must be a function, not {type(function).__name__}")


def traced_if_array(leaf: Any) -> Any:
    """What a body gets for an operand. A NumPy array is traced, so that it can be indexed, and the rest stay."""
    return array(leaf) if hasattr(leaf, "__array__") and not isinstance(leaf, Tracer) else leaf


def branch(
    name: str,
    functions: Sequence[Callable[..., Any]],
    operands: tuple[Any, ...],
    build: Callable[[list[Block]], ctl.BranchOp],
) -> Any:
    """Trace each function into a block, add the op that `build` makes of the blocks, and give its results.

    The functions must return the same nest. The arrays that any of them writes become further results of the op.
    """

    def complaint(path: trees.Path, expected: str, found: str) -> str:
        return f"{name}'s branches differ in {trees.subscripted('result', path)}: {expected} and {found}"

    trace = current()
    leaves, layout = trees.flatten(operands)
    leaves = [traced_if_array(x) for x in leaves]
    scopes = [Scope(trace) for _ in functions]
    journals = [Journal() for _ in functions]
    memory = WrittenMemory()
    structure: trees.Structure | None = None
    results: list[list[Operand]] = []
    with trace.discarding_on_error(*scopes):
        for scope, journal, function in zip(scopes, journals, functions, strict=True):
            require_callable(function, f"each of {name}'s branches")
            with trace.inside(scope), journal.opened():
                returned = function(*layout.build(leaves))
                structure = structure or trees.flatten(returned)[1]
                results.append([operand(leaf) for leaf in trees.flatten_like(structure, returned, complaint)])
            memory.add_alone(journal.changes, f"a branch of {name}")
        assert structure is not None
        columns = zip(structure.paths(), zip(*results, strict=True), strict=True)
        tensor_forms = [_join(name, trees.subscripted("result", path), column, scopes[0]) for path, column in columns]
        for scope, journal, values in zip(scopes, journals, results, strict=True):
            with trace.inside(scope), journal.opened():
                yielded = [tensor_form.put(x) for tensor_form, x in zip(tensor_forms, values, strict=True)]
                trace.add(ctl.YieldOp([*yielded, *memory.put()]))
    op = trace.add(build([scope.block for scope in scopes]))
    memory.take(op.results[len(tensor_forms) :])
    return structure.build(
        [tensor_form.take(result) for tensor_form, result in zip(tensor_forms, op.results, strict=False)]
    )


def _join(name: str, what: str, values: Sequence[Operand], first: Scope) -> TensorForm:
    """The one form that a result has in all branches, given its value in each. It raises if there is none."""
    tensor_form, *others = map(TensorForm.of, values)
    tensor_form = tensor_form.outside(first)
    for other in others:
        if len(tensor_form.sizes) != len(other.sizes):
            message = f"{name}'s branches differ in the rank of {what}: {len(tensor_form.sizes)} and {len(other.sizes)}"
            raise ShapeError(message, hint="Sizes may differ, but not ranks: reshape or broadcast one of them.")
        if not (tensor_form.absorbs(other) or other.absorbs(tensor_form)):
            message = (
                f"{name}'s branches differ in the dtype of {what}: {tensor_form.dtype_name} and {other.dtype_name}"
            )
            raise ArgumentError(message, hint="Cast one of them with astype.")
        tensor_form = tensor_form.joined(other) if tensor_form.absorbs(other) else other.joined(tensor_form)
    return tensor_form
