"""Adding operators to a subgraph. One that does nothing, repeats another or only moves a constant is left out."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.algebra import ONE, Expr, Shape, Var
from mlc.base.dtypes import BOOL, I32, I64, U32, DType
from mlc.base.errors import Place, UnsupportedError
from mlc.writers.tflite import kernels
from mlc.writers.tflite.model import Operator, Subgraph, Tensor

COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
_WITH_ACTIVATION = ("ADD", "SUB", "MUL", "DIV")
_FOLDED: dict[str, Any] = {"ADD": np.add, "MUL": np.multiply, "MINIMUM": np.minimum, "MAXIMUM": np.maximum}
_MAX_SHARED = 64  # elements of a constant that is looked up by its contents
_DTYPE_HINT = "LiteRT computes in float32, int32 and in part int64. Trace the function with arrays of those dtypes."


class Builder:
    """Adds operators to the current subgraph.

    An inner subgraph may use the tensors around it, which become its inputs when the model is finished.
    """

    def __init__(self, format: str) -> None:
        self.graph = Subgraph()
        self.variables: dict[Var, Tensor] = {}  # the scalar that holds each variable of the index expressions
        self.subject: tuple[str, Place | None] = ("", None)  # the op that is being written
        self._format = format
        self._known = ChainMap[Hashable, Any]()

    @contextmanager
    def subgraph(self, inputs: Sequence[Tensor]) -> Generator[Subgraph]:
        outer = self.graph, self._known, self.subject
        self.graph = Subgraph(list(inputs))
        self._known = self._known.new_child()
        yield self.graph
        self.graph, self._known, self.subject = outer

    def add(self, operator: Operator, outputs: Iterable[tuple[Shape, DType]]) -> list[Tensor]:
        operator.outputs = [Tensor(tuple(shape), dtype, producer=operator) for shape, dtype in outputs]
        if operator.refusal is None and (reason := kernels.obstacle(operator)) is not None:
            operator.refusal = self.refusal(reason, "" if "axes" in reason else _DTYPE_HINT)
        self.graph.operators.append(operator)
        return operator.outputs

    def emit(
        self, type: str, inputs: Sequence[Tensor], shape: Shape, dtype: DType | None = None, **options: Any
    ) -> Tensor:
        """An operator with one result, whose dtype is by default that of the first input."""
        return self.emit_all(type, inputs, [(tuple(shape), inputs[0].dtype if dtype is None else dtype)], **options)[0]

    def emit_all(
        self, type: str, inputs: Sequence[Tensor], outputs: Sequence[tuple[Shape, DType]], **options: Any
    ) -> list[Tensor]:
        key = (type, *inputs, *outputs, repr(options))
        if key not in self._known:
            self._known[key] = self.add(Operator(type, list(inputs), options=options), outputs)
        return self._known[key]

    def refusal(self, reason: str, hint: str = "") -> UnsupportedError:
        name, place = self.subject
        return UnsupportedError(f"a .{self._format} file cannot hold {name}: {reason}", place, hint)

    def refused(self, reason: str, inputs: Sequence[Tensor], shape: Shape, dtype: DType, type: str = "") -> Tensor:
        """A result that the format cannot compute. The `type` lets a pattern around it still recognise it."""
        return self.add(Operator(type, list(inputs), refusal=self.refusal(reason)), [(shape, dtype)])[0]

    def require(self, holds: Tensor) -> None:
        """Fail at run time unless a bool holds. The format has no assertion, so this reads past the end of a table."""
        position = self.cast(self.elementwise("LOGICAL_NOT", holds), I32)
        self.add(Operator("GATHER", [self.integers([0]), position], options={"axis": 0}, has_effect=True), [((), I32)])

    def constant(self, value: Any, dtype: DType | None = None) -> Tensor:
        data = np.asarray(value, dtype)
        tensor = Tensor(tuple(map(algebra.expr, data.shape)), data.dtype, data)
        is_small = data.size <= _MAX_SHARED
        return self._known.setdefault((data.shape, data.dtype, data.tobytes()), tensor) if is_small else tensor

    def integers(self, items: Sequence[Expr | int]) -> Tensor:
        """A vector of sizes, positions or axes."""
        exprs = [algebra.expr(item) for item in items]
        if all(e.value is not None for e in exprs):
            return self.constant([e.value for e in exprs], I32)
        return self.pack([self.index(e, I32) for e in exprs], 0)

    def pack(self, pieces: Sequence[Tensor], axis: int) -> Tensor:
        shape = (*pieces[0].shape[:axis], algebra.expr(len(pieces)), *pieces[0].shape[axis:])
        if len(pieces) == 1:
            return self.reshape(pieces[0], shape)
        return self.emit("PACK", pieces, shape, axis=axis, valuesCount=len(pieces))

    def elementwise(self, type: str, *operands: Tensor | float) -> Tensor:
        """The operands broadcast. A Python number takes the dtype of the last tensor among them."""
        dtype = [x for x in operands if isinstance(x, Tensor)][-1].dtype
        tensors = [x if isinstance(x, Tensor) else self.constant(x, dtype) for x in operands]
        if type in _FOLDED and all(x.number is not None for x in tensors):
            return self.constant(_FOLDED[type](*(x.data for x in tensors)))
        rank = max(x.rank for x in tensors)
        shape = tuple(
            algebra.broadcast(*(x.shape[axis] for x in tensors if x.rank >= -axis)) for axis in range(-rank, 0)
        )
        options = {"fusedActivationFunction": 0} if type in _WITH_ACTIVATION else {}
        return self.emit(type, tensors, shape, BOOL if type in COMPARISONS else dtype, **options)

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        if x.dtype == dtype:
            return x
        if x.data is not None:
            return self.constant(x.data.astype(dtype))
        if x.kind == "CAST" and _is_exact(x.operands[0].dtype, x.dtype):
            return self.cast(x.operands[0], dtype)
        return self.emit("CAST", [x], x.shape, dtype)

    def transpose(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        shape = tuple(x.shape[axis] for axis in axes)
        long_axes = [axis for axis in axes if x.shape[axis] != 1]
        if long_axes == sorted(long_axes):
            return self.reshape(x, shape)
        if x.data is not None:
            return self.constant(x.data.transpose(axes))
        return self.emit("TRANSPOSE", [x, self.integers(axes)], shape)

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        """A shape that is computed at run time keeps LiteRT from planning its memory, so that is the last resort."""
        shape = tuple(shape)
        while x.shape != shape and x.kind in ("RESHAPE", "SQUEEZE", "EXPAND_DIMS"):
            x = x.operands[0]
        if x.shape == shape:
            return x
        stated = [-1 if size.value is None else size.value for size in shape]
        if x.data is not None:
            return self.constant(x.data.reshape(stated))
        if (reduced := self._without_kept_axes(x)) is not None and reduced.shape == shape:
            return reduced
        if stated.count(-1) <= 1 and 0 not in stated:
            return self.emit("RESHAPE", [x, self.integers(stated)], shape)
        if _without_ones(x.shape) == _without_ones(shape):
            return self._with_other_ones(x, shape)
        return self.emit("RESHAPE", [x, self.integers(shape)], shape)

    def _without_kept_axes(self, x: Tensor) -> Tensor | None:
        """For a reduction that keeps its axes, the same reduction that drops them. For any other tensor, None."""
        if x.producer is None or not x.producer.options.get("keepDims"):
            return None
        axes = x.operands[1].data
        shape = tuple(size for axis, size in enumerate(x.shape) if axes is not None and axis not in axes)
        return self.emit(x.producer.type, x.operands, shape, keepDims=False)

    def _with_other_ones(self, x: Tensor, shape: Shape) -> Tensor:
        if ones := [axis for axis, size in enumerate(x.shape) if size == 1]:
            x = self.emit("SQUEEZE", [x], _without_ones(x.shape), squeezeDims=ones)
        for axis, size in enumerate(shape):
            if size == 1:
                x = self.emit("EXPAND_DIMS", [x, self.constant(axis, I32)], (*x.shape[:axis], ONE, *x.shape[axis:]))
        return x

    def broadcast(self, x: Tensor, shape: Shape) -> Tensor:
        if _without_ones(x.shape) == _without_ones(shape):
            return self.reshape(x, shape)
        count = algebra.product(shape).value
        if x.data is not None and count is not None and count <= 16 * _MAX_SHARED:
            return self.constant(np.broadcast_to(x.data, [size.value or 0 for size in shape]))
        if all(size == 1 for size in x.shape):
            return self.emit("FILL", [self.integers(shape), self.reshape(x, ())], shape, x.dtype)
        return self.emit("BROADCAST_TO", [x, self.integers(shape)], shape)

    def gather(self, x: Tensor, indices: Tensor, axis: int, batch_rank: int = 0) -> Tensor:
        """The elements at some indices along an axis. The indices must not be negative."""
        shape = (*x.shape[:axis], *indices.shape[batch_rank:], *x.shape[axis + 1 :])
        return self.emit("GATHER", [x, self.narrowed(indices)], shape, axis=axis, batchDims=batch_rank)

    def narrowed(self, indices: Tensor) -> Tensor:
        """Indices as int32, unless they may not fit."""
        source = indices.operands[0] if indices.kind == "CAST" else indices
        fits = _is_exact(source.dtype, I32) or (indices.data is not None and abs(indices.data).max(initial=0) < 2**31)
        return self.cast(indices, I32 if fits else I64)

    def iota(self, size: Expr) -> Tensor:
        if size.value is not None:
            return self.constant(np.arange(size.value), I32)
        return self.emit("RANGE", [self.index(bound, I32) for bound in (algebra.ZERO, size, ONE)], (size,))

    def index(self, e: Expr, dtype: DType) -> Tensor:
        """The scalar value of an expression. Only a size or a position may be asked for as int32."""
        if e.value is not None:
            return self.constant(e.value, dtype)
        low, high = dtypes.limits(I32)
        fits = dtype == I32 or (low <= e.bounds[0] and e.bounds[1] <= high)
        is_narrow = fits and self.is_of_int32(e)
        return self.cast(self._evaluated(e, I32 if is_narrow else I64), dtype)

    def is_of_int32(self, e: Expr) -> bool:
        """Whether every variable and every number in an expression is an int32."""
        numbers_fit = all(abs(number) < 2**31 for number in e.terms.values())
        calls_fit = all(self.is_of_int32(argument) for call in e.calls() for argument in call.args)
        return numbers_fit and calls_fit and all(self.variables[var].dtype == I32 for var in e.vars)

    def _evaluated(self, e: Expr, dtype: DType) -> Tensor:
        terms: list[Tensor] = []
        for monomial, coefficient in e.ordered_terms:
            factors = [self._atom(atom, dtype) for atom in monomial]
            if coefficient != 1 or not factors:
                factors.append(self.constant(coefficient, dtype))
            terms.append(self.folded("MUL", factors))
        return self.folded("ADD", terms) if terms else self.constant(0, dtype)

    def _atom(self, atom: algebra.Atom, dtype: DType) -> Tensor:
        if isinstance(atom, Var):
            return self.cast(self.variables[atom], dtype)
        functions: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
            "min": functools.partial(self.elementwise, "MINIMUM"),
            "max": functools.partial(self.elementwise, "MAXIMUM"),
            "mod": functools.partial(self.elementwise, "FLOOR_MOD"),
            "floordiv": self._divide_sizes,
            "lt": lambda a, b: self.cast(self.elementwise("LESS", a, b), dtype),
            "broadcast": lambda a, b: self.elementwise("SELECT_V2", self.elementwise("EQUAL", a, 1), b, a),
        }
        return functools.reduce(functions[atom.name], [self._evaluated(argument, dtype) for argument in atom.args])

    def _divide_sizes(self, a: Tensor, b: Tensor) -> Tensor:
        """A division by a variable is done in int32. If the numbers do not fit, it fails as a division by 0."""
        if a.dtype == I32 or b.number is not None:
            return self.floor_divide(a, b)
        narrow = [self.emit("CAST", [x], (), I32) for x in (a, b)]
        fit = [
            self.elementwise("EQUAL", self.emit("CAST", [low], (), I64), x)
            for low, x in zip(narrow, (a, b), strict=True)
        ]
        divisor = self.elementwise("SELECT_V2", self.folded("LOGICAL_AND", fit), narrow[1], 0)
        return self.cast(self.elementwise("FLOOR_DIV", narrow[0], divisor), I64)

    def folded(self, type: str, operands: Sequence[Tensor]) -> Tensor:
        """An operator of two operands, applied from left to right."""
        return functools.reduce(functools.partial(self.elementwise, type), operands)

    def floor_divide(self, a: Tensor, b: Tensor) -> Tensor:
        """No kernel divides int64. By a positive constant that is a shift, and then an exact division by an odd number.

        An exact division is a product with the divisor's inverse modulo 2**64.
        """
        divisor = b.number
        if a.dtype != I64 or divisor is None or divisor <= 0:
            return self.elementwise("FLOOR_DIV", a, b)
        shift = (divisor & -divisor).bit_length() - 1
        for done in range(0, shift, 31):
            a = self._shifted_right(a, min(shift - done, 31))
        if (odd := divisor >> shift) == 1:
            return a
        multiple = self.elementwise("SUB", a, self.elementwise("FLOOR_MOD", a, odd))
        return self.elementwise("MUL", multiple, self.constant(np.uint64(pow(odd, -1, 2**64)).astype(I64)))

    def _shifted_right(self, x: Tensor, count: int) -> Tensor:
        """An int64 shifted right. The format cannot shift one, so this works on its two halves."""
        halves = self.emit("BITCAST", [x], (*x.shape, algebra.expr(2)), I32)
        low, high = (self.gather(halves, self.constant(position, I32), x.rank) for position in range(2))
        low = self.elementwise("RIGHT_SHIFT", self.emit("BITCAST", [low], low.shape, U32), count)
        return self.elementwise(
            "ADD", self.elementwise("MUL", self.cast(high, I64), 1 << 32 - count), self.cast(low, I64)
        )


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _is_exact(source: DType, target: DType) -> bool:
    """Whether a cast keeps every value. NumPy would say so of int64 to float64 too."""
    return np.can_cast(source, target) and dtypes.is_float(source) == dtypes.is_float(target)
