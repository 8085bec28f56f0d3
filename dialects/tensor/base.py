"""What every op with a tensor result has in common.

An op states once how its result's shape follows from its operands' shapes, and what it requires of them. The
same two methods infer its type, verify it, give dynamic sizes their symbolic values, and yield its run-time checks.
"""

from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import result_def, traits_def
from xdsl.utils.exceptions import VerifyException

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, INT_MIN, MAX_ELEMENTS, MAX_SIZE, Expr, Shape, Var
from mlc.base.dtypes import DType, is_complex
from mlc.base.errors import fill_message
from mlc.dialects import types
from mlc.dialects.control import Requirement
from mlc.dialects.effects import MayRaise
from mlc.dialects.index import Groups, IndexedOp, Op, bind


def typed_shape(value: SSAValue) -> Shape:
    """A tensor's shape as far as its type tells it."""
    return tuple([Var(None, 0, MAX_SIZE).expr if n is None else algebra.expr(n) for n in types.static_shape(value)])


def shaped_type(shape: Iterable[Expr], dtype: DType) -> TensorType:
    return types.tensor_type(tuple([size.value for size in shape]), dtype)


class TensorOp(Op):
    """An op with one tensor result and no effect, except that it may raise."""

    result = result_def(TensorType)
    traits = traits_def(MayRaise())

    def infer(
        self,
        operands: Sequence[SSAValue],
        dtype: DType,
        groups: Iterable[Iterable[Expr | int]] | None = None,
        **properties: Attribute,
    ) -> None:
        """Construct the op, with the result type that `shape` gives."""
        exprs: Groups = ()
        symbols: list[SSAValue] = []
        if groups is not None:
            attribute, symbols = bind(groups)
            properties["exprs"], exprs = attribute, attribute.data
        self.properties = properties
        shape = self.shape([typed_shape(operand) for operand in operands if types.is_tensor(operand)], exprs)
        operands = [*operands, *symbols]
        Operation.__init__(self, operands=operands, result_types=[shaped_type(shape, dtype)], properties=properties)

    @property
    def tensors(self) -> list[SSAValue]:
        """The operands that are tensors."""
        return [operand for operand in self.operands if types.is_tensor(operand)]

    @property
    def dtype(self) -> DType:
        return types.dtype_of(self.results[0])

    @property
    def checks_elements(self) -> bool:
        """Whether the values of the operands' elements can be an error, as an index out of range is."""
        return False

    def shape(self, shapes: Sequence[Shape], exprs: Groups) -> Shape:
        """The result's shape, given the shapes of `tensors` and the values of the op's index expressions."""
        return shapes[0]

    def requirements(self, shapes: Sequence[Shape], exprs: Groups) -> Iterable[Requirement]:
        """What must hold of those shapes and expressions. What cannot be proved of it is checked at run time."""
        return ()

    def verify_form(self) -> None:
        """Check dtypes, ranks and attributes: all that `shape` and `requirements` take for granted."""

    def verify_(self) -> None:
        self.verify_form()
        shapes = [typed_shape(operand) for operand in self.tensors]
        exprs = self.exprs.data if isinstance(self, IndexedOp) else ()
        for required in self.requirements(shapes, exprs):
            if required.is_broken:
                values = [str(e) if e.value is not None else "?" for e in (required.value, *required.details)]
                raise VerifyException(fill_message(required.message, values))
        inferred = self.shape(shapes, exprs)
        declared = types.static_shape(self.result)
        sizes_agree = all(n in (None, e.value) for n, e in zip(declared, inferred, strict=False))
        if len(inferred) != len(declared) or not sizes_agree:
            raise VerifyException(f"the result is {shaped_type(inferred, self.dtype)}, not {self.result.type}")

    def expect_dtype(self, dtype: DType, *values: SSAValue) -> None:
        for value in values:
            if types.dtype_of(value) != dtype:
                raise VerifyException(f"expected elements of type {types.element_type(dtype)}, found {value.type}")

    def expect_real(self, *values: SSAValue) -> None:
        for value in values:
            if is_complex(types.dtype_of(value)):
                raise VerifyException(f"not defined for elements of type {types.element_type(types.dtype_of(value))}")

    def expect_rank(self, rank: int, *values: SSAValue) -> None:
        for value in values:
            if types.rank(value) != rank:
                raise VerifyException(f"expected a tensor of rank {rank}, found {value.type}")

    def expect_axes(self, axes: Sequence[int], rank: int) -> None:
        if not all(0 <= axis < rank for axis in axes):
            raise VerifyException(f"axes {list(axes)} are out of range for rank {rank}")
        if list(axes) != sorted(set(axes)):
            raise VerifyException(f"axes {list(axes)} must increase")


def equal(a: Expr, b: Expr, message: str) -> Requirement:
    return Requirement(a, b, b, "shape", message, (b,))


def same_shapes(shapes: Sequence[Shape], what: str, but: int | None = None) -> Iterator[Requirement]:
    for shape in shapes[1:]:
        for axis, (a, b) in enumerate(zip(shapes[0], shape, strict=True)):
            if axis != but and a != b:
                yield equal(a, b, f"{what} differ in size on axis {axis}: {{0}} and {{1}}")


def broadcastable(shape: Shape, target: Shape) -> Iterator[Requirement]:
    for size, wanted in zip(reversed(shape), reversed(target), strict=False):
        if size != wanted and size != 1:
            stretched = size + (wanted - 1) * (1 - algebra.less(size, 1) - algebra.less(1, size))
            yield Requirement(stretched, wanted, wanted, "shape", "cannot broadcast size {0} to {1}", (wanted,))


def addressable(shape: Shape) -> Iterator[Requirement]:
    """The requirements that no size is negative, and that neither a size nor the element count passes its limit."""
    count = algebra.ONE
    for size in sorted(shape, key=lambda size: size.value is None):
        if size.bounds[0] < 0:
            yield Requirement(size, 0, INT_MAX, "shape", "a size cannot be negative: {0}")
        if (size.value or 0) > MAX_SIZE or size.bounds[1] > MAX_ELEMENTS:  # a multiple of a size needs no check
            most = MAX_SIZE if size.value else MAX_ELEMENTS
            yield Requirement(size, INT_MIN, most, "memory", f"size {{0}} is too large: the limit is {most}")
        if count.bounds[1] * min(size.bounds[1], MAX_ELEMENTS) > MAX_ELEMENTS:
            limit = algebra.floordiv(MAX_ELEMENTS, algebra.maximum(count, 1))
            yield Requirement(size, INT_MIN, limit, "memory", "an array of {1} x {0} elements is too large", (count,))
        count *= size
