"""while_loop, fori_loop and scan.

A carry has one type on every iteration, but which is known only once the body has been traced. So the body is traced on
the assumption that the carries keep the types they start with. If it changes a size, or gives a Python scalar a dtype,
the assumption is widened and the body is traced again. The same happens if it writes an array from outside the loop,
which then becomes a carry too.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from xdsl.ir import Attribute, SSAValue

from mlc.base.algebra import INT_MAX, ONE, ZERO, Expr
from mlc.base.dtypes import U64, DType, is_inexact
from mlc.base.errors import ArgumentError, Error, ShapeError, UnsupportedError
from mlc.dialects import control as ctl
from mlc.dialects import types
from mlc.frontend.arrays.dispatch import calls_back, traced
from mlc.frontend.control.branches import cond, condition, require_callable
from mlc.frontend.control.joins import TensorForm
from mlc.frontend.control.memory import WrittenMemory
from mlc.frontend.control.sites import LoopSite
from mlc.frontend.tracing import arguments, ops, promotion, trees
from mlc.frontend.tracing.promotion import Operand, array, operand
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.frontend.tracing.variables import Journal


@calls_back("cond_fun", "body_fun")
@traced
def while_loop(cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init: Any) -> Any:
    """```
    carry = init
    while cond_fun(carry):
        carry = body_fun(carry)
    return carry
    ```"""
    require_callable(cond_fun, "while_loop's condition")
    require_callable(body_fun, "while_loop's body")
    trace = current()
    carries = _Carries("while_loop", init)
    body, yielded = carries.settle([], lambda scope, carry: body_fun(carry))
    test = Scope(trace, carries.types)
    with trace.discarding_on_error(body, test):
        with trace.inside(body):
            trace.add(ctl.YieldOp(yielded))
        with trace.inside(test), Journal().opened():
            carry = carries.take(test.block.args)
            with (journal := Journal()).opened():
                trace.add(ctl.ConditionOp(condition(cond_fun(carry), "while_loop's condition")))
        if journal.changes:
            raise UnsupportedError("while_loop's condition cannot change anything", hint="Use Python's own while.")
        loop = trace.add(ctl.WhileOp(carries.inits(), test.block, body.block))
    return carries.take(loop.results)


@calls_back("body_fun")
@traced
def fori_loop(
    lower: arguments.IntLike, upper: arguments.IntLike, body_fun: Callable[[Any, Any], Any], init: Any
) -> Any:
    """```
    carry = init
    for i in range(lower, upper):
        carry = body_fun(i, carry)
    return carry
    ```"""
    require_callable(body_fun, "fori_loop's body")
    start, stop = (arguments.integer(bound, "a bound of fori_loop") for bound in (lower, upper))
    keys = [_bound_key(lower), _bound_key(upper)]
    dtype = promotion.promote_keys(keys)
    weak = all(key is int for key in keys)
    if is_inexact(dtype):
        raise ArgumentError(f"no integer dtype holds both bounds of fori_loop, which are {keys[0]} and {keys[1]}")
    for bound, key in zip((start, stop), keys, strict=True):
        if key is int:
            promotion.require_fits(bound, dtype)
        elif key == U64:  # A uint64 saturates when it becomes an index.
            current().check(ctl.Requirement(bound, 0, INT_MAX - 1, "range", "a bound of fori_loop must fit in int64"))

    def iteration(scope: Scope, carry: Any) -> Any:
        return body_fun(Tracer(scope, None, (), dtype, weak, scope.counter(start, stop)), carry)

    trace = current()
    carries = _Carries("fori_loop", init)
    body, yielded = carries.settle([types.index], iteration)
    with trace.discarding_on_error(body):
        with trace.inside(body):
            trace.add(ctl.YieldOp(yielded))
        loop = trace.add(ctl.ForOp(start, stop, carries.inits(), body.block))
    return carries.take(loop.results)


@calls_back("f")
@traced
def scan(
    f: Callable[[Any, Any], Any], init: Any, xs: Any = None, *, length: arguments.IntLike = None, reverse: bool = False
) -> Any:
    """```
    carry, ys = init, []
    for x in xs:
        carry, y = f(carry, x)
        ys.append(y)
    return carry, stack(ys)
    ```

    With `reverse` it runs from the last row to the first, and ys[i] still belongs to xs[i].
    """
    require_callable(f, "scan's body")
    leaves, layout = trees.flatten(xs)
    inputs = [arguments.require_rank(array(x), "scan", 1) for x in leaves]
    trip_count = _scan_length(inputs, length)
    counter = position = ZERO
    ys: Any = None

    def iteration(scope: Scope, carry: Any) -> Any:
        nonlocal counter, position, ys
        counter = scope.counter(ZERO, trip_count)
        position = trip_count - 1 - counter if reverse else counter
        returned = f(carry, layout.build([ops.gather(x, [ops.from_expr(position)], [0]) for x in inputs]))
        structure = trees.flatten(returned)[1]
        if structure.kind is dict or len(structure.keys) != 2:
            hint = "Return (carry, None) if there is nothing to stack."
            raise ArgumentError(f"scan's body must return a pair (carry, y), not {structure.describe()}", hint=hint)
        carry, ys = returned
        return carry

    trace = current()
    carries = _Carries("scan", init)
    body, yielded = carries.settle([types.index], iteration)
    with trace.discarding_on_error(body):
        leaves, structure = trees.flatten(ys)
        with trace.inside(body):
            rows = [array(y) for y in leaves]
            tensor_forms = [
                TensorForm((trip_count, *(None if body.defines(n) else n for n in y.sizes)), y.dtype, False)
                for y in rows
            ]
            stacked = [
                _store_row(tensor_form, y, position, counter) for tensor_form, y in zip(tensor_forms, rows, strict=True)
            ]
            trace.add(ctl.YieldOp([*yielded, *stacked]))
        blanks = [
            tensor_form.put(ops.empty(tuple(n or ZERO for n in tensor_form.sizes), tensor_form.dtype))
            for tensor_form in tensor_forms
        ]
        loop = trace.add(ctl.ForOp(0, trip_count, [*carries.inits(), *blanks], body.block))
    final = carries.take(loop.results[: len(yielded)])
    return final, structure.build(
        [tensor_form.take(y) for tensor_form, y in zip(tensor_forms, loop.results[len(yielded) :], strict=True)]
    )


def _bound_key(bound: Any) -> DType | type:
    return promotion.promotion_key(bound) if isinstance(bound, Tracer) else getattr(bound, "dtype", int)


def _scan_length(inputs: Sequence[Tracer], length: arguments.IntLike) -> Expr:
    lengths = [x.sizes[0] for x in inputs] + ([] if length is None else [arguments.count(length, "scan's length")])
    if not lengths:
        raise ArgumentError("scan needs arrays to run over, or a length")
    return arguments.common_size(lengths, "scan's inputs differ in length: {0} and {1}")


def _store_row(tensor_form: TensorForm, row: Tracer, position: Expr, counter: Expr) -> SSAValue:
    """Add a carry to the current loop, and give its next value: itself with one row replaced."""
    block = current().scope.block
    stack = tensor_form.take(block.insert_arg(tensor_form.type, len(block.args)))
    if None in tensor_form.sizes:  # the first iteration decides the size of a row
        kept = stack
        sizes = (stack.sizes[0], *row.sizes)
        stack = cond(ops.from_expr(counter), lambda: kept, lambda: ops.empty(sizes, row.dtype))
        for first, later in zip(stack.sizes[1:], row.sizes, strict=True):
            arguments.require_equal(first, later, "scan cannot stack results that differ in size: {0} and {1}")
    starts = [position, *[ZERO] * row.ndim]
    return tensor_form.put(ops.update_window(stack, ops.reshape(row, (ONE, *row.sizes)), starts, [1] * stack.ndim))


class _Carries:
    """What a loop passes from one iteration to the next."""

    def __init__(self, loop: str, init: Any) -> None:
        self.loop = loop
        leaves, self.structure = trees.flatten(init)
        self.starts = [operand(leaf) for leaf in leaves]
        self.tensor_forms = [TensorForm.of(x) for x in self.starts]
        self.memory = WrittenMemory()
        self.adopted: set[tuple[int, DType, bool]] = set()  # so that the search for a carry's dtype ends

    @property
    def types(self) -> list[Attribute]:
        return [*(tensor_form.type for tensor_form in self.tensor_forms), *self.memory.types]

    def inits(self) -> list[SSAValue]:
        return self._put(self.starts)

    def take(self, values: Sequence[SSAValue]) -> Any:
        """Let block arguments or loop results be the carries: set the written arrays, and give the user's nest."""
        self.memory.take(values[len(self.tensor_forms) :])
        return self.structure.build(
            [tensor_form.take(value) for tensor_form, value in zip(self.tensor_forms, values, strict=False)]
        )

    def settle(
        self, leading: Sequence[Attribute], iteration: Callable[[Scope, Any], Any]
    ) -> tuple[Scope, list[SSAValue]]:
        """Trace the body until its types hold. Return it, still without a terminator, and the next carries."""
        site = LoopSite.here()
        starts = self.tensor_forms
        kinds = [(len(tensor_form.sizes), tensor_form.dtype, tensor_form.weak) for tensor_form in starts]
        if site.learnt is not None and site.learnt[0] == kinds:
            self.tensor_forms = [
                tensor_form.like(earlier) for tensor_form, earlier in zip(starts, site.learnt[1], strict=True)
            ]
            with suppress(Error):  # the types around the loop have changed, which only a fresh start can tell
                if (settled := self._attempt(site, leading, iteration)) is not None:
                    return settled
            self.tensor_forms = starts
            self.adopted = set()
        while (settled := self._attempt(site, leading, iteration)) is None:
            pass
        site.learnt = kinds, self.tensor_forms
        return settled

    def _attempt(
        self, site: LoopSite, leading: Sequence[Attribute], iteration: Callable[[Scope, Any], Any]
    ) -> tuple[Scope, list[SSAValue]] | None:
        """Trace the body once. If the types do not hold, widen them and give None."""
        trace = current()
        journal = Journal()
        scope = Scope(trace, [*leading, *self.types])
        assumed = self.tensor_forms, len(self.memory)
        with trace.discarding_on_error(scope), trace.inside(scope):
            with journal.opened(), site.attempt():
                returned = iteration(scope, self.take(scope.block.args[len(leading) :]))
                values = [operand(leaf) for leaf in trees.flatten_like(self.structure, returned, self._complaint)]
            self.tensor_forms = [self._widened(position, TensorForm.of(x)) for position, x in enumerate(values)]
            self.memory.add_alone(journal.changes, f"the body of {self.loop}")
            if (self.tensor_forms, len(self.memory)) == assumed:
                with journal.opened():
                    return scope, self._put(values)
        scope.block.drop_all_references()
        return None

    def _put(self, values: Sequence[Operand]) -> list[SSAValue]:
        return [
            *(tensor_form.put(x) for tensor_form, x in zip(self.tensor_forms, values, strict=True)),
            *self.memory.put(),
        ]

    def _widened(self, position: int, found: TensorForm) -> TensorForm:
        """The form to assume next for a carry, given the one that the body returns. It raises if none fits both."""
        tensor_form = self.tensor_forms[position]
        start = self.starts[position]
        if len(found.sizes) != len(tensor_form.sizes):
            message = self._change("rank", position, str(len(tensor_form.sizes)), str(len(found.sizes)))
            raise ShapeError(message, found.place, "Start the carry with the rank that the body gives it.")
        if tensor_form.absorbs(found):
            return tensor_form.joined(found)
        if _can_become(start, found) and (key := (position, found.dtype, found.weak)) not in self.adopted:
            self.adopted.add(key)
            return found
        hint = f"Start the carry as {found.dtype}, or cast what the body returns with astype."
        raise ArgumentError(
            self._change("dtype", position, tensor_form.dtype_name, found.dtype_name), found.place, hint
        )

    def _change(self, aspect: str, position: int, old: str, new: str) -> str:
        name = trees.subscripted("carry", self.structure.paths()[position])
        return f"{self.loop}'s body changes the {aspect} of {name} from {old} to {new}"

    def _complaint(self, path: trees.Path, expected: str, found: str) -> str:
        return f"{self.loop}'s body changes {trees.subscripted('carry', path)} from {expected} to {found}"


def _can_become(start: Operand, tensor_form: TensorForm) -> bool:
    """Whether a carry began as a Python scalar that the form can hold."""
    if promotion.is_weak(start) and tensor_form.absorbs(TensorForm.of(start)):
        return True
    with np.errstate(all="ignore"):
        return not isinstance(start, Tracer) and bool(np.asarray(start).astype(tensor_form.dtype) == start)
