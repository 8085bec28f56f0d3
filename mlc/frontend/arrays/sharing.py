"""Which results of the array functions share memory with an operand, as in NumPy, and how the others are laid out."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from mlc.base.dtypes import DType, is_complex
from mlc.base.errors import DomainError
from mlc.frontend.arrays import layouts, roots, views
from mlc.frontend.arrays.array import TracedArray, frozen
from mlc.frontend.arrays.layouts import Layout
from mlc.frontend.arrays.views import ReadOnly
from mlc.frontend.tracing import arguments, index_checks, promotion, trees
from mlc.frontend.tracing.tracer import Tracer

# These give a view of their first argument.
VIEWS = frozenset(
    """expand_dims flip fliplr flipud matrix_transpose moveaxis real real_if_close reshape ravel rollaxis rot90 squeeze
    swapaxes transpose split array_split hsplit vsplit dsplit unstack trim_zeros""".split()
)
READ_ONLY_VIEWS = frozenset("broadcast_to diagonal linalg.diagonal lib.stride_tricks.sliding_window_view".split())
# These give their argument itself unless they have to convert it. The value is the default of `copy=`.
CONVERSIONS = {
    "asarray": None,
    "asarray_chkfinite": None,
    "ascontiguousarray": None,
    "asfortranarray": None,
    "array": True,
    "astype": True,
}
# These give a view of each argument.
_EACH_A_VIEW = frozenset("atleast_1d atleast_2d atleast_3d broadcast_arrays".split())
# These give their first argument or a view of it in a few cases, and otherwise a new array.
_SOMETIMES_VIEWS = frozenset("diff polyder polyint linalg.matrix_power einsum".split())
MAY_SHARE = VIEWS | READ_ONLY_VIEWS | _EACH_A_VIEW | _SOMETIMES_VIEWS | {*CONVERSIONS, "diag", "imag"}

# The results of these are arrays even at rank 0, where others are scalars.
_CREATORS = frozenset(
    """zeros ones empty full zeros_like ones_like empty_like full_like copy where apply_along_axis piecewise resize
    vectorize""".split()
)
_KEEPING_ORDER = frozenset("zeros_like ones_like empty_like full_like copy where clip round sort operator".split())
_ROW_MAJOR = frozenset("zeros ones empty full eye identity tri matmul dot outer take repeat".split())
_ODDLY_LAID_OUT = frozenset(
    """einsum argwhere linspace logspace geomspace delete insert cov corrcoef apply_along_axis histogram2d histogramdd
    r_.__getitem__ c_.__getitem__""".split()
)


class Call(NamedTuple):
    """A user's call of an array function, whose arguments are still mutable arrays."""

    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    options: dict[str, Any]
    memory: Mapping[str, Any]  # NumPy's options about memory, which the function does not take

    def run(self, position: int | None = None, operand: Tracer | None = None) -> Any:
        """The function's result, with a tracer for the argument at one position."""
        args = [operand if k == position else frozen(value) for k, value in enumerate(self.args)]
        return self.function(*args, **frozen(self.options))


def new_array(x: Tracer) -> Any:
    """A row-major array, or a scalar at rank 0."""
    return TracedArray.holding(x, Layout.dense(x.sizes)) if x.ndim else x


def results(call: Call, *, is_elementwise: bool) -> Any:
    """Run an array function, and give its results as a user's arrays."""
    call = _with_first_by_position(call)
    first = call.args[0] if call.args else None
    if call.name in _EACH_A_VIEW:
        return _views_of_each(call)
    if isinstance(first, TracedArray):
        if call.name in CONVERSIONS:
            return _converted(call, first)
        if call.name in ("reshape", "ravel"):
            return _reshaped(call, first)
        if call.name in VIEWS or (call.name == "imag" and is_complex(first.dtype)):
            return _views(call, 0)
        if call.name in (*READ_ONLY_VIEWS, "imag") or (call.name == "diag" and first.ndim == 2):
            return _read_only_view(call, first)
    if call.name in _SOMETIMES_VIEWS and (found := _sometimes_view(call)) is not None:
        return found
    result = computed(call)
    if call.name in ("take", "take_along_axis"):
        index_checks.prepare(result)
    made = _new_arrays(call, result, keeps_order=is_elementwise or call.name in _KEEPING_ORDER)
    if is_elementwise and isinstance(made, TracedArray):
        made.cell.set_byte_order(made.dtype)
    return made


def computed(call: Call) -> Any:
    """The tensors that a user's call gives, whether they become new arrays or are stored in `out`."""
    result = call.run()
    return roots.as_ufunc(result, *frozen(call.args)) if call.name in ("power", "pow") else result


def _with_first_by_position(call: Call) -> Call:
    """The call with its first argument given by position, if the result may share memory with that."""
    if call.args or call.name not in MAY_SHARE or not call.options:
        return call
    name = call.function.__code__.co_varnames[0]
    options = dict(call.options)
    return call._replace(args=(options.pop(name),), options=options) if name in options else call


def _new_arrays(call: Call, result: Any, *, keeps_order: bool) -> Any:
    """A function's results as new arrays, each with the layout that NumPy would give it if that is known."""
    leaves = trees.flatten((call.args, call.options))[0]
    operands = [(x.layout, x.sizes) for x in leaves if isinstance(x, TracedArray)]
    order = _order(call)
    keeps_scalar = call.name in ("astype", "real", "imag") and isinstance(call.args[0], Tracer)
    gives_arrays = (call.name in _CREATORS or call.name in MAY_SHARE) and not keeps_scalar

    def thaw(x: Any) -> Any:
        if not isinstance(x, Tracer) or not (x.ndim or gives_arrays):
            return x
        if order == "F":
            return TracedArray.holding(x, Layout.column_major(x.sizes))
        if order == "C" or call.name in _ROW_MAJOR or x.ndim < 2:
            return TracedArray.holding(x, Layout.dense(x.sizes))
        layout = layouts.following(operands, x.sizes)
        is_known = layout is not None and (keeps_order or (layout.is_row_major and call.name not in _ODDLY_LAID_OUT))
        return TracedArray.holding(x, layout if is_known else None)

    made = trees.mapped(thaw, result)
    if isinstance(made, TracedArray) and (dtype := _dtype_asked_for(call)) is not None:
        made.cell.set_byte_order(dtype)
    return made


def _dtype_asked_for(call: Call) -> DType | None:
    """The call's `dtype` argument, with its byte order, whether it is given by name or by position."""
    code = call.function.__code__
    parameters = code.co_varnames[: code.co_argcount]
    by_position = dict(zip(parameters, call.args, strict=False))
    given = call.options.get("dtype", by_position.get("dtype"))
    return None if given is None else np.dtype(given)


def _order(call: Call) -> str:
    default = {"ascontiguousarray": "C", "asfortranarray": "F"}.get(call.name, "K")
    order = call.memory.get("order") or default
    return arguments.choice(order.upper() if isinstance(order, str) else order, "order", ("C", "F", "A", "K"))


def _view_or_none(source: TracedArray, base: Tracer, result: Tracer) -> TracedArray | None:
    """The result as a view of the source, whose elements are `base`, or None if it did more than move them."""
    if (steps := views.steps_between(base, result)) is None:
        return None
    found = TracedArray(source.cell, source.path, source.dtype, source.layout, source.writeable)
    for step in steps:
        found = found.viewed(step)
    found.remember(result)
    return found


def _views(call: Call, position: int) -> Any:
    """The results as views of the argument at a position.

    One that cannot be a view is a copy, which notes that NumPy might have given a view.
    """
    source = cast(TracedArray, call.args[position])
    result = call.run(position, base := source.read())

    def view_of(x: Tracer) -> Any:
        view = _view_or_none(source, base, x)
        return source.copied(x, is_sure=False) if view is None else view

    return trees.mapped(view_of, result)


def _sometimes_view(call: Call) -> Any:
    """The result of a function that may give a view of its one array, or None if it has none or several."""
    positions = [k for k, value in enumerate(call.args) if isinstance(value, TracedArray)]
    if len(positions) != 1:
        return None
    source = call.args[positions[0]]
    result = call.run(positions[0], base := source.read())
    if (view := _view_or_none(source, base, result)) is not None and result.ndim:
        return view
    is_diagonal = call.name == "einsum" and len(call.args) == 2 and result.ndim and _only_selects(call.args[0])
    return source.copied(result, is_sure=False) if is_diagonal else _new_arrays(call, result, keeps_order=False)


def _only_selects(subscripts: Any) -> bool:
    """Whether an einsum of one operand sums over nothing, which makes its result a view."""
    given, _, wanted = str(subscripts).partition("->")
    return set(given.strip()) <= set(wanted)


def _read_only_view(call: Call, source: TracedArray) -> TracedArray:
    """The result as a view that cannot be written, and that runs the function again once the source changes."""
    fixed = call._replace(args=(None, *frozen(call.args[1:])), options=frozen(call.options))
    result = fixed.run(0, source.read())
    view = source.viewed(ReadOnly(result.sizes, lambda base: fixed.run(0, base)))
    view.remember(result)
    return view


def _views_of_each(call: Call) -> Any:
    """The results of a function such as `atleast_1d`, each as a view of the argument at its own position."""
    bases = [promotion.array(frozen(value)) for value in call.args]
    returned = call.function(*bases, **call.options)
    found: list[Any] = []
    for source, base, x in zip(call.args, bases, trees.flatten(returned)[0], strict=True):
        if not isinstance(source, TracedArray):
            found.append(TracedArray.holding(x, Layout.dense(x.sizes)))
        elif x is base:
            found.append(source)
        else:
            view = _view_or_none(source, base, x)
            found.append(source.copied(x, is_sure=False) if view is None else view)
    return tuple(found) if isinstance(returned, tuple) else found[0]


def _converted(call: Call, source: TracedArray) -> Any:
    """The result of `asarray` or its like: the source itself unless a copy is asked for or needed."""
    result = call.run(0, base := source.read())
    copy = call.memory.get("copy", CONVERSIONS[call.name])
    order = _order(call)
    fits = source.is_contiguous(order) if order in "CF" else True
    wanted = _dtype_asked_for(call)
    stored = source.stored_dtype
    has_dtype = result.dtype == source.dtype and (wanted is None or stored is None or wanted == stored)
    if not copy and fits and has_dtype:
        return source if result.ndim == source.ndim else _view_or_none(source, base, result)
    if copy is False and call.name != "astype":
        raise DomainError("unable to avoid a copy while creating an array as requested")
    if not copy and fits is None and has_dtype:
        return source.copied(result, is_sure=False)
    return _new_arrays(call, result, keeps_order=True)


def _reshaped(call: Call, source: TracedArray) -> Any:
    """The result of `reshape` or `ravel`: a view where the layout lets NumPy give one, and otherwise a copy."""
    order_position = 2 if call.name == "reshape" else 1
    given = call.args[order_position] if len(call.args) > order_position else call.options.get("order")
    order, source = _reading_order(given or "C", source)
    call = call._replace(args=(source, *call.args[1:order_position]), options={**call.options, "order": order})
    is_view = source.is_contiguous(order) if call.name == "ravel" else True
    if not is_view or call.memory.get("copy"):
        return source.copied(call.run(0, source.read()), is_sure=is_view is not None)
    found = _views(call, 0)
    if call.memory.get("copy") is False and found.cell is not source.cell:
        raise DomainError("unable to avoid a copy while reshaping")
    return found


def _reading_order(order: Any, source: TracedArray) -> tuple[str, TracedArray]:
    """The order, "C" or "F", in which to read an array, and the array to read. "A" and "K" follow the layout."""
    order = arguments.choice(order.upper() if isinstance(order, str) else order, "order", ("C", "F", "A", "K"))
    if order in "CF":
        return order, source
    layout = source.seen_layout()
    if order == "A":
        is_fortran = not layout.is_row_major and source.is_contiguous("F")
        return "F" if is_fortran else "C", source
    units = [axis for axis in range(source.ndim) if axis not in layout.order]
    return "C", source.viewed(views.Window.whole(source.sizes, [*units, *layout.order]))
