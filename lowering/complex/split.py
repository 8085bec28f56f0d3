"""Replace each tensor of complex numbers by two tensors of reals.

    %c = ten.mul %a, %b : tensor<4xcomplex<f32>>   =>   %xx = ten.mul %a_x, %b_x : tensor<4xf32>
                                                        %yy = ten.mul %a_y, %b_y : tensor<4xf32>
                                                        %c_x = ten.sub %xx, %yy : tensor<4xf32>
                                                        ...

The parts then lie in separate buffers, which is how vectors want them. Only a program's inputs and results keep NumPy's
layout, as tensors of reals with a last axis of size 2.

Each rewritten op ends in a `ten.complex` of its parts, and its users look through that. So ops can be rewritten one
at a time, in program order, after which no `ten.complex` has a user.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatchmethod
from typing import cast

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base.algebra import ONE, ZERO
from mlc.base.constants import Constant
from mlc.base.dtypes import BOOL, is_complex, part_dtype
from mlc.dialects import control as ctl
from mlc.dialects import signature, types
from mlc.dialects import tensor as ten
from mlc.dialects.index import ExprsAttr
from mlc.dialects.walking import walk
from mlc.lowering.complex.functions import FUNCTIONS
from mlc.lowering.complex.parts import Formula, Pair, Real
from mlc.lowering.rewriting import TensorPass, blocks, erase, take_regions


def _is_complex(value: SSAValue) -> bool:
    return types.is_tensor(value) and is_complex(types.dtype_of(value))


def _part_type(value: SSAValue) -> TensorType:
    return types.tensor_type(types.static_shape(value), part_dtype(types.dtype_of(value)))


def _parts(value: SSAValue) -> Sequence[SSAValue]:
    """The two parts of a complex value that has been rewritten. Any other value stands for itself."""
    return cast(ten.ComplexOp, value.owner).operands if _is_complex(value) else [value]


def _all_parts(values: Sequence[SSAValue]) -> list[SSAValue]:
    return [part for value in values for part in _parts(value)]


class _Splitter:
    def __init__(self, function: func.FuncOp, ops: Sequence[Operation]) -> None:
        """`ops` are those that take or give a complex value, in program order."""
        self.function = function
        self.sizes = ten.Sizes()
        self.joins: list[ten.ComplexOp] = []
        self.position = next(op for op in function.body.ops if not isinstance(op, ten.DimOp))  # new ops go before it
        self.split_inputs()
        for op in ops:
            self.position = op
            self.split(op)
        for join in self.joins:
            erase(join)

    def add(self, op: Operation) -> SSAValue:
        op.location = self.position.location
        Rewriter.insert_op(op, InsertPoint.before(self.position))
        return op.results[0]

    def join(self, real: SSAValue, imaginary: SSAValue) -> SSAValue:
        """A `ten.complex`, whose second part says that it has the sizes of the first."""
        shape = self.sizes.shape(real)
        if self.sizes.shape(imaginary) != shape:
            imaginary = self.add(ten.AsShapeOp(imaginary, shape, types.static_shape(real)))
        self.joins.append(ten.ComplexOp(real, imaginary))
        return self.add(self.joins[-1])

    def replace(self, op: ten.TensorOp, *parts: SSAValue) -> None:
        op.result.replace_all_uses_with(self.join(*parts) if len(parts) == 2 else parts[0])
        erase(op)

    def formula(self, like: SSAValue) -> Formula:
        return Formula(self.add, self.sizes.shape(like), like)

    def pairs(self, values: Sequence[SSAValue]) -> list[Pair]:
        formula = self.formula(_parts(values[0])[0])
        return [Pair(*(Real(formula, part) for part in _parts(value))) for value in values]

    # Inputs and results

    def split_inputs(self) -> None:
        """Split each complex input.

        All get their new types first, because a size of one may be named after another's.
        """
        users = {argument: list(argument.uses) for argument in self.function.args if _is_complex(argument)}
        retyped = [Rewriter.replace_value_with_new_type(old, types.interleaved_type(old.type)) for old in users]
        signature.interleave(self.function)
        for pairs, uses in zip(retyped, users.values(), strict=True):
            joined = self.join(self.column(pairs, 0), self.column(pairs, 1))
            for use in uses:
                if not isinstance(use.operation, ten.DimOp):  # which the parts' own sizes may be made of
                    use.operation.operands[use.index] = joined

    def column(self, pairs: SSAValue, part: int) -> SSAValue:
        """`pairs[..., part]`"""
        *shape, _ = self.sizes.shape(pairs)
        starts = [*[ZERO] * len(shape), part]
        narrow = self.add(ten.SliceOp(pairs, starts, [*shape, ONE], [1] * len(starts)))
        return self.add(ten.ReshapeOp(narrow, shape, types.static_shape(pairs)[:-1]))

    # Ops

    @singledispatchmethod
    def split(self, op: Operation) -> None:
        """An op that moves or adds elements does the same to each part."""
        assert isinstance(op, ten.TensorOp), op.name
        copies: list[SSAValue] = []
        for part in range(2):
            operands = [_parts(value)[part] if _is_complex(value) else value for value in op.operands]
            copy = type(op).create(
                operands=operands, result_types=[_part_type(op.result)], properties=dict(op.properties)
            )
            copies.append(self.add(copy))
        self.replace(op, *copies)

    @split.register
    def constant(self, op: ten.ConstantOp) -> None:
        array = op.value.data.array
        self.replace(op, *(self.add(ten.ConstantOp(Constant.of(part))) for part in (np.real(array), np.imag(array))))

    @split.register
    def joined(self, op: ten.ComplexOp) -> None:
        self.replace(op, *op.operands)

    @split.register
    def part(self, op: ten.PartOp) -> None:
        self.replace(op, _parts(op.input)[op.PART])

    @split.register
    def dim(self, op: ten.DimOp) -> None:
        op.operands[0] = _parts(op.input)[0]

    @split.register
    def scalar_function(self, op: ten.FunctionOp) -> None:
        result = FUNCTIONS[op.FUNCTION.name](*self.pairs(op.inputs))
        self.replace(op, *([result.value] if isinstance(result, Real) else [part.value for part in result]))

    @split.register
    def convert(self, op: ten.CastOp) -> None:
        """A cast to a real number drops the imaginary part, and one to bool means "not zero"."""
        if op.dtype == BOOL:
            [z] = self.pairs([op.input])
            self.replace(op, (~z.is_zero).value)
            return
        parts = [self.add(ten.CastOp(part, part_dtype(op.dtype))) for part in _parts(op.input)]
        if not is_complex(op.dtype):
            self.replace(op, parts[0])
        elif len(parts) == 1:
            self.replace(op, parts[0], self.formula(parts[0]).tensor(0).value)
        else:
            self.replace(op, *parts)

    @split.register
    def dot(self, op: ten.DotOp) -> None:
        def product(a: SSAValue, b: SSAValue) -> SSAValue:
            return self.add(ten.DotOp.create(operands=[a, b], result_types=[_part_type(op.result)]))

        a, b = _parts(op.lhs)
        c, d = _parts(op.rhs)
        real = self.add(ten.FUNCTION_OPS["sub"](product(a, c), product(b, d)))
        imaginary = self.add(ten.FUNCTION_OPS["add"](product(a, d), product(b, c)))
        self.replace(op, real, imaginary)

    @split.register
    def transform(self, op: ten.DftOp) -> None:
        real, imaginary = _parts(op.input)
        both = self.add(ten.ButterfliesOp(real, imaginary, op.axis.data))
        _, *shape = self.sizes.shape(both)
        halves = [ten.SliceOp(both, [part, *[0] * len(shape)], [1, *shape], [1] * (len(shape) + 1)) for part in (0, 1)]
        self.replace(
            op, *(self.add(ten.ReshapeOp(self.add(half), shape, types.static_shape(op.result))) for half in halves)
        )

    # Control flow

    @split.register
    def end_region(self, op: ctl.YieldOp) -> None:
        op.operands = _all_parts(op.operands)

    @split.register
    def control(self, op: ctl.LoopOp | ctl.BranchOp | ten.MapOp) -> None:
        """Each complex carry or result becomes two."""
        result_types: list[Attribute] = []
        for result in op.results:
            result_types += [_part_type(result)] * 2 if _is_complex(result) else [result.type]
        properties = dict(op.properties)
        if isinstance(op, ten.MapOp):
            count, *rows = op.exprs.data
            doubled = ([row] * (2 if _is_complex(result) else 1) for row, result in zip(rows, op.results, strict=True))
            properties["exprs"] = ExprsAttr((count, *(row for each in doubled for row in each)))
        operands = _all_parts(op.operands)
        new = type(op).create(
            operands=operands,
            result_types=result_types,
            properties=properties,
            attributes=op.attributes,
            regions=take_regions(op),
        )
        self.add(new)
        results = iter(new.results)
        for old in op.results:
            old.replace_all_uses_with(self.join(next(results), next(results)) if _is_complex(old) else next(results))
        erase(op)
        for block in blocks(new):
            self.position = cast(Operation, block.first_op)
            for argument in filter(_is_complex, block.args):
                parts = [block.insert_arg(_part_type(argument), argument.index) for _ in range(2)]
                argument.replace_all_uses_with(self.join(*parts))
                block.erase_arg(argument)

    @split.register
    def end_function(self, op: func.ReturnOp) -> None:
        op.operands = [self.interleaved(value) if _is_complex(value) else value for value in op.operands]

    def interleaved(self, value: SSAValue) -> SSAValue:
        shape = [*self.sizes.shape(_parts(value)[0]), ONE]
        columns = [self.add(ten.ReshapeOp(part, shape)) for part in _parts(value)]
        joined = self.add(ten.ConcatOp(columns, len(shape) - 1))
        like = (*types.static_shape(value), 2)
        return joined if types.static_shape(joined) == like else self.add(ten.AsShapeOp(joined, [*shape[:-1], 2], like))


@dataclass(frozen=True)
class SplitComplex(TensorPass):
    """Turn each tensor of complex numbers into a tensor of real parts and one of imaginary parts."""

    name = "split-complex"

    def run(self, function: func.FuncOp) -> None:
        ops = [op for op in walk(function.body) if any(map(_is_complex, (*op.operands, *op.results)))]
        if ops or any(map(_is_complex, function.args)):
            _Splitter(function, ops)
