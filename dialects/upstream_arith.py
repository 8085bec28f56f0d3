"""The comparisons, casts and `select` of MLIR's `arith` dialect, which xDSL defines for scalars alone.

Each class here stands in for xDSL's while a text is parsed. On scalars it makes xDSL's op, and on tensors its own.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, TensorType, i1, i64
from xdsl.ir import Attribute, Block, Dialect, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, opt_prop_def, result_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa


@irdl_op_definition
class OnTensors(IRDLOperation):
    name = "arith.on_tensors"
    inputs = var_operand_def()
    result = result_def(TensorType)
    predicate = opt_prop_def(IntegerAttr)
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)

    ON_SCALARS: ClassVar[type[IRDLOperation]]

    @classmethod
    def create(cls, *, result_types: Sequence[Attribute] = (), **parts: Any) -> Any:
        is_on_tensors = any(isinstance(each, TensorType) for each in result_types)
        return (super() if is_on_tensors else cls.ON_SCALARS).create(result_types=result_types, **parts)


class Cast(OnTensors):
    """`arith.sitofp %x : tensor<4xi32> to tensor<4xf32>`"""

    def verify_(self) -> None:
        _verify_as_scalars(self, 1)

    def print(self, printer: Printer) -> None:
        _print_operands(self, printer)
        printer.print_attribute(self.inputs[0].type)
        printer.print_string(" to ")
        printer.print_attribute(self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        name = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operand = parser.resolve_operand(name, parser.parse_type())
        parser.parse_keyword("to")
        return cls.create(operands=[operand], result_types=[parser.parse_type()], attributes=attributes)


class Comparison(OnTensors):
    """`arith.cmpf olt, %a, %b : tensor<4xf32>`"""

    @classmethod
    def predicates(cls) -> list[str]:
        is_float = cls.ON_SCALARS is arith.CmpfOp
        return arith.CMPF_COMPARISON_OPERATIONS if is_float else arith.CMPI_COMPARISON_OPERATIONS

    def verify_(self) -> None:
        _verify_as_scalars(self, 2)
        if self.predicate is None or self.predicate.value.data not in range(len(self.predicates())):
            raise VerifyException("the predicate is unknown")

    def print(self, printer: Printer) -> None:
        assert self.predicate is not None
        printer.print_string(f" {self.predicates()[self.predicate.value.data]},")
        _print_operands(self, printer)
        printer.print_attribute(self.inputs[0].type)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start = parser.pos
        predicate = parser.parse_identifier()
        if predicate not in cls.predicates():
            parser.raise_error(f"unknown predicate '{predicate}': choose from {', '.join(cls.predicates())}", start)
        properties: dict[str, Attribute] = {"predicate": IntegerAttr(cls.predicates().index(predicate), i64)}
        parser.parse_punctuation(",")
        names = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        if parser.parse_optional_keyword("fastmath"):
            properties["fastmath"] = arith.FastMathFlagsAttr(arith.FastMathFlagsAttr.parse_parameter(parser))
        parser.parse_punctuation(":")
        compared = parser.parse_type()
        operands = parser.resolve_operands(names, [compared, compared], start)
        answer = TensorType(i1, compared.shape) if isa(compared, TensorType) else i1
        return cls.create(operands=operands, result_types=[answer], properties=properties)


class Select(OnTensors):
    """`arith.select %c, %a, %b : tensor<4xi1>, tensor<4xf32>`. The type of a scalar condition is left out."""

    def verify_(self) -> None:
        _verify_as_scalars(self, 3)

    def print(self, printer: Printer) -> None:
        _print_operands(self, printer)
        condition = self.inputs[0].type
        printer.print_list(
            [self.result.type] if condition == i1 else [condition, self.result.type], printer.print_attribute
        )

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start = parser.pos
        names = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        condition = i1
        chosen = parser.parse_type()
        if parser.parse_optional_punctuation(","):
            condition = chosen
            chosen = parser.parse_type()
        operands = parser.resolve_operands(names, [condition, chosen, chosen], start)
        return cls.create(operands=operands, result_types=[chosen], attributes=attributes)


def _print_operands(op: Operation, printer: Printer) -> None:
    printer.print_string(" ")
    printer.print_list(op.operands, printer.print_ssa_value)
    printer.print_op_attributes(op.attributes)
    printer.print_string(" : ")


def _verify_as_scalars(op: OnTensors, count: int) -> None:
    """The operands have the shape of the result, and their elements suit the op on scalars."""
    if len(op.inputs) != count:
        raise VerifyException(f"expected {count} operands, but got {len(op.inputs)}")
    values: list[SSAValue] = [*op.inputs, op.result]
    shapes = [value.type.get_shape() if isa(value.type, TensorType) else None for value in values]
    has_scalar_condition = isinstance(op, Select) and shapes[0] is None
    if len(set(shapes[has_scalar_condition:])) != 1:
        raise VerifyException("the operands and the result must have one shape")
    *operand_types, result_type = (
        value.type.element_type if isa(value.type, TensorType) else value.type for value in values
    )
    scalars = Block(arg_types=operand_types).args
    op.ON_SCALARS.create(operands=scalars, result_types=[result_type], properties=op.properties).verify()


_CASTS = "bitcast extf extsi extui fptosi fptoui index_cast sitofp truncf trunci uitofp".split()
_FORMS: dict[str, type[OnTensors]] = {
    **{f"arith.{name}": Cast for name in _CASTS},
    "arith.cmpf": Comparison,
    "arith.cmpi": Comparison,
    "arith.select": Select,
}


def _stand_in(theirs: type[Operation]) -> type[Operation]:
    if theirs.name not in _FORMS:
        return theirs
    return type(theirs.__name__, (_FORMS[theirs.name],), {"name": theirs.name, "ON_SCALARS": theirs})


Arith = Dialect("arith", [_stand_in(each) for each in arith.Arith.operations], list(arith.Arith.attributes))
