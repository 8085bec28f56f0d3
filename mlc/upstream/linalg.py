"""The `linalg` dialect on tensors. A body of scalars is traced once, on arrays that span the whole iteration space."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap

from mlc.base import algebra, dtypes
from mlc.base.dtypes import BOOL
from mlc.base.errors import UnsupportedError
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.frontend import functions as fn
from mlc.frontend.control.loops import fori_loop
from mlc.frontend.control.mapping import vmap
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators.arithmetic import rounded_away, truncated_quotient
from mlc.importers.registry import Formula
from mlc.upstream.arithmetic import signed, unsigned
from mlc.upstream.interpreter import OPERATORS, Interpreter, dtype_of, rule
from mlc.upstream.spaces import Labelled, Space

_COMBINERS = {
    **dict.fromkeys(("arith.addf", "arith.addi"), Combiner.ADD),
    **dict.fromkeys(("arith.mulf", "arith.muli"), Combiner.MUL),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi"), Combiner.MAX),
    **dict.fromkeys(("arith.minimumf", "arith.minsi"), Combiner.MIN),
    "arith.ori": Combiner.OR,
    "arith.andi": Combiner.AND,
}
_WIDENINGS = ("arith.extf", "arith.extsi")
_ELEMENTWISE: dict[str, Formula[Tracer, Tracer]] = {
    **{name: getattr(fn, name) for name in "add abs ceil erf exp floor log sqrt square tanh".split()},
    "sub": fn.subtract,
    "mul": fn.multiply,
    "div": lambda a, b: a / b if dtypes.is_inexact(a.dtype) else truncated_quotient(a, b),
    "max": fn.maximum,
    "min": fn.minimum,
    "negf": fn.negative,
    "powf": fn.power,
    "reciprocal": lambda x: 1 / x,
    "round": rounded_away,
    "rsqrt": lambda x: 1 / fn.sqrt(x),
    "select": ops.where,
    "copy": lambda x: x,
    "fill": lambda x: x,
}
_CONTRACTIONS = {
    "dot": "k, k -> ",
    "matvec": "m k, k -> m",
    "vecmat": "k, k n -> n",
    "matmul": "m k, k n -> m n",
    "matmul_transpose_a": "k m, k n -> m n",
    "matmul_transpose_b": "m k, n k -> m n",
    "batch_matvec": "b m k, b k -> b m",
    "batch_matmul": "b m k, b k n -> b m n",
    "batch_matmul_transpose_b": "b m k, b n k -> b m n",
    "conv_1d": "w+x, x -> w",
    "conv_2d": "h+y w+x, y x -> h w",
    "conv_1d_nwc_wcf": "n w+x c, x c f -> n w f",
    "conv_1d_ncw_fcw": "n c w+x, f c x -> n f w",
    "conv_2d_nchw_fchw": "n c h+y w+x, f c y x -> n f h w",
    "conv_2d_nhwc_hwcf": "n h+y w+x c, y x c f -> n h w f",
    "conv_2d_nhwc_fhwc": "n h+y w+x c, f y x c -> n h w f",
    "conv_2d_nhwgc_gfhwc": "n h+y w+x g c, g f y x c -> n h w g f",
    "conv_2d_ngchw_gfchw": "n g c h+y w+x, g f c y x -> n g f h w",
    "conv_2d_ngchw_fgchw": "n g c h+y w+x, f g c y x -> n g f h w",
    "depthwise_conv_2d_nhwc_hwc": "n h+y w+x c, y x c -> n h w c",
    "depthwise_conv_2d_nchw_chw": "n c h+y w+x, c y x -> n c h w",
}
"""The indices of the operands and of the result. In `h+y`, h takes the stride and y the dilation."""
_POOLS = {"nchw": "n c h+y w+x, y x -> n c h w", "nhwc": "n h+y w+x c, y x -> n h w c"}


def _structured(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        def on_tensors(interpreter: Interpreter, op: Operation, *operands: Tracer) -> Any:
            if not op.results:
                raise UnsupportedError(f"{op.name} is supported only on tensors, with a result for each of its outs")
            return function(interpreter, op, *operands)

        OPERATORS.add(f"linalg.{name}", on_tensors)
        return function

    return register


def _converted(op: Operation, x: Tracer, like: Tracer) -> Tracer:
    """A named op converts its inputs to its result's element type. Integers are signed unless it says otherwise."""
    if dtypes.is_inexact(x.dtype) or x.dtype == like.dtype:
        return ops.cast(x, like.dtype)
    return ops.cast(unsigned(x) if "unsigned" in str(op.get_attr_or_prop("cast")) else signed(x), like.dtype)


def _elementwise(interpreter: Interpreter, op: Operation, *operands: Tracer) -> Tracer:
    *inputs, output = operands
    alike = [ops.as_shape(x, output.sizes) if x.ndim else x for x in inputs]
    return ops.broadcast(_converted(op, _ELEMENTWISE[op.name.removeprefix("linalg.")](*alike), output), output.sizes)


def _maps(op: Operation, indices: str) -> list[AffineMap]:
    """The indexing maps that a named op states, or else those that its name implies."""
    if (stated := op.get_attr_or_prop("indexing_maps")) is not None:
        return [each.data for each in cast(Any, stated)]
    letters = list(dict.fromkeys(filter(str.isalpha, indices)))
    windows = list(dict.fromkeys(index for index in indices.replace(",", " ").split() if "+" in index))

    def factor(name: str, index: str) -> int:
        stated: Any = op.get_attr_or_prop(name)
        return 1 if stated is None else stated.get_values()[windows.index(index)]

    def affine(index: str) -> AffineExpr:
        first, *second = (AffineDimExpr(letters.index(letter)) for letter in index.split("+"))
        return first * factor("strides", index) + second[0] * factor("dilations", index) if second else first

    operands = indices.replace("->", ",").split(",")
    return [AffineMap(len(letters), 0, tuple(map(affine, operand.split()))) for operand in operands]


def _contraction(interpreter: Interpreter, op: Operation, a: Tracer, b: Tracer, output: Tracer) -> Tracer:
    maps = _maps(op, _CONTRACTIONS[op.name.removeprefix("linalg.")])
    space = Space(maps, [a, b, output])
    factors = [space.read(indexing, _converted(op, x, output)) for indexing, x in zip(maps, (a, b), strict=False)]
    return output + space.contracted(factors[0], factors[1], _result_dims(maps[2], output))


def _pool(interpreter: Interpreter, op: Operation, x: Tracer, window: Tracer, output: Tracer) -> Tracer:
    """The second operand only gives the windows their shape."""
    _, layout, reduction = op.name.split("_")
    kind = Combiner.MAX if reduction == "max" else Combiner.ADD
    maps = _maps(op, _POOLS[layout])
    space = Space(maps, [x, window, output])
    patches = space.spread(space.read(maps[0], _converted(op, x, output)))
    return ops.apply(kind.value, output, space.reduced(patches, kind, _result_dims(maps[2], output)))


for _name in _ELEMENTWISE:
    _structured(_name)(_elementwise)
for _name in _CONTRACTIONS:
    _structured(_name)(_contraction)
for _name in ("nchw_max", "nchw_sum", "nhwc_max", "nhwc_sum"):
    _structured(f"pooling_{_name}")(_pool)


@_structured("quantized_matmul")
def _quantized_matmul(
    interpreter: Interpreter, op: Operation, a: Tracer, b: Tracer, a_zero: Tracer, b_zero: Tracer, output: Tracer
) -> Tracer:
    a, b, a_zero, b_zero = (_converted(op, x, output) for x in (a, b, a_zero, b_zero))
    return output + (a - a_zero) @ (b - b_zero)


@_structured("transpose")
def _transpose(interpreter: Interpreter, op: Any, x: Tracer, output: Tracer) -> Tracer:
    return ops.as_shape(ops.transpose(x, op.permutation.get_values()), output.sizes)


@_structured("broadcast")
def _broadcast(interpreter: Interpreter, op: Any, x: Tracer, output: Tracer) -> Tracer:
    return ops.broadcast(ops.expand(x, op.dimensions.get_values()), output.sizes)


@_structured("reduce")
def _reduce(interpreter: Interpreter, op: Any, x: Tracer, output: Tracer) -> list[Tracer]:
    kept = tuple(AffineDimExpr(axis) for axis in range(x.ndim) if axis not in op.dimensions.get_values())
    return _Generic(interpreter, op, [AffineMap.identity(x.ndim), AffineMap(x.ndim, 0, kept)], [x, output]).results()


@_structured("generic")
def _generic(interpreter: Interpreter, op: Any, *operands: Tracer) -> list[Tracer]:
    return _Generic(interpreter, op, [each.data for each in op.indexing_maps], operands).results()


@rule("linalg.index")
def _index(interpreter: Interpreter, op: Any) -> Tracer:
    return interpreter.positions[-1][int(op.dim.value.data)]


def _result_dims(indexing: AffineMap, output: Tracer) -> list[int]:
    """The dimensions along a result's axes. It may also have axes of size 1, at the index 0."""
    pairs = zip(indexing.results, output.sizes, strict=True)
    long = [e for e, size in pairs if not (e == AffineConstantExpr(0) and size == 1)]
    dims = [e.position for e in long if isinstance(e, AffineDimExpr)]
    if len(set(dims)) != len(long):
        raise UnsupportedError(f"each index of a result must be a dimension of its own, which in {indexing} it is not")
    return dims


class _Generic:
    """Traces one `linalg.generic`.

    Whatever its iterator types say, a dimension is reduced if a result's map leaves it out.
    """

    def __init__(
        self, interpreter: Interpreter, op: Operation, maps: Sequence[AffineMap], operands: Sequence[Tracer]
    ) -> None:
        count = len(operands) - len(op.results)
        self._interpreter = interpreter
        self._body: Block = op.regions[0].block
        self._space = Space(maps, operands)
        self._outputs = operands[count:]
        self._dims = [_result_dims(*pair) for pair in zip(maps[count:], self._outputs, strict=True)]
        self._read = [self._space.read(*pair) for pair in zip(maps, operands, strict=True)]
        self._inputs = self._read[:count]

    def results(self) -> list[Tracer]:
        space = self._space
        steps = [self._accumulation(position) for position in range(len(self._outputs))]
        if all(len(dims) == len(space.sizes) for dims in self._dims):
            found = self._on_arrays(ctl.yielded(self._body))
            found = [space.reduced(x, Combiner.ADD, dims) for x, dims in zip(found, self._dims, strict=True)]
        elif all(step is not None for step in steps):
            found = [self._combined(k, *step) for k, step in enumerate(steps) if step is not None]
        else:
            found = self._in_order()
        return [ops.reshape(x, output.sizes) for x, output in zip(found, self._outputs, strict=True)]

    def _run(
        self, arguments: Sequence[Tracer], positions: Sequence[Tracer], wanted: Sequence[SSAValue]
    ) -> list[Tracer]:
        interpreter = self._interpreter
        interpreter.positions.append(positions)
        interpreter.run(self._body, arguments)
        interpreter.positions.pop()
        return [interpreter.values[value] for value in wanted]

    def _on_arrays(self, wanted: Sequence[SSAValue]) -> list[Tracer]:
        """Some values of the body, at every point. A body that is not plain arithmetic goes through `vmap`."""
        space = self._space
        arguments = [space.spread(operand) for operand in self._read]
        *steps, _ = self._body.ops
        if all(op.dialect_name() in ("arith", "math") or op.name in ("linalg.index", "tensor.extract") for op in steps):
            return self._run(arguments, space.positions, wanted)
        flat = [[ops.flatten(ops.broadcast(x, space.sizes)) for x in group] for group in (arguments, space.positions)]
        return [ops.reshape(x, space.sizes) for x in vmap(partial(self._run, wanted=wanted))(*flat)]

    def _accumulation(self, position: int) -> tuple[Combiner, SSAValue] | None:
        """The combiner and the term, if a result is `combiner(itself, term)`, and is used for nothing else."""
        total = self._body.args[len(self._inputs) + position]
        yielded = ctl.yielded(self._body)[position]
        step = yielded.owner
        if not isinstance(step, Operation) or step.name not in _COMBINERS or total not in step.operands:
            return None
        kind = _COMBINERS[step.name]
        is_plain = self._outputs[position].dtype != BOOL or kind in (Combiner.AND, Combiner.OR)
        term = step.operands[1] if step.operands[0] is total else step.operands[0]
        return (kind, term) if total.has_one_use() and yielded.has_one_use() and is_plain else None

    def _combined(self, position: int, kind: Combiner, term: SSAValue) -> Tracer:
        dims = self._dims[position]
        start = self._read[len(self._inputs) + position].array
        product = term.owner
        if kind == Combiner.ADD and isinstance(product, Operation) and _COMBINERS.get(product.name) == Combiner.MUL:
            a, b = map(self._input, product.operands)
            if a is not None and b is not None:
                return start + self._space.contracted(a, b, dims)
        return ops.apply(kind.value, start, self._space.reduced(self._on_arrays([term])[0], kind, dims))

    def _input(self, value: SSAValue) -> Labelled | None:
        """The input that a value of the body is an element of, perhaps in a wider type."""
        source = value.owner
        if isinstance(source, Operation) and source.name in _WIDENINGS and (narrow := self._input(source.operands[0])):
            wide = narrow.array if source.name == "arith.extf" else signed(narrow.array)
            return Labelled(ops.cast(wide, dtype_of(value.type)), narrow.dims)
        elements = self._body.args[: len(self._inputs)]
        return self._inputs[elements.index(value)] if value in elements else None

    def _in_order(self) -> list[Tracer]:
        """Compute each element of the results by a loop through the reduced dimensions, in order."""
        space = self._space
        kept = sorted(self._dims[0])
        if any(sorted(dims) != kept for dims in self._dims):
            raise UnsupportedError(
                "results that are reduced over different dimensions must each be a plain sum or the like"
            )
        others = [dim for dim in range(len(space.sizes)) if dim not in kept]
        shape = [space.sizes[dim] for dim in kept]
        rows = algebra.product(shape)

        def table(x: Tracer) -> Tracer:
            columns = algebra.product(space.sizes[dim] for dim in others)
            return ops.reshape(ops.transpose(ops.broadcast(x, space.sizes), [*kept, *others]), (rows, columns))

        def fold(inputs: list[Tracer], positions: list[Tracer], starts: list[Tracer]) -> list[Tracer]:
            def take(i: Tracer, totals: list[Tracer]) -> list[Tracer]:
                return self._run([*(x[i] for x in inputs), *totals], [x[i] for x in positions], ctl.yielded(self._body))

            return fori_loop(0, positions[0].shape[0], take, starts)

        inputs = [table(space.spread(operand)) for operand in self._inputs]
        starts = [ops.reshape(space.spread(operand), (rows,)) for operand in self._read[len(inputs) :]]
        found = vmap(fold)(inputs, list(map(table, space.positions)), starts)
        return [
            ops.transpose(ops.reshape(x, shape), [kept.index(dim) for dim in dims])
            for x, dims in zip(found, self._dims, strict=True)
        ]
