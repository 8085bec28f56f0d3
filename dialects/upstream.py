"""MLIR's dialects for tensor programs: `tensor`, `scf`, `linalg`, `func.call`, and `arith` and `math` on tensors.

mlc parses and prints them, and `convert-upstream` turns them into `ten` and `ctl`. xDSL has the definitions, which are
imported only for a text that uses them. It lacks some of linalg's named ops, so those are defined here.
"""

import importlib
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, ModuleOp, TensorType
from xdsl.ir import Dialect, Operation
from xdsl.irdl import IRDLOperation, irdl_op_definition, var_operand_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from mlc.dialects import signature, types
from mlc.dialects.index import Op
from mlc.dialects.walking import walk

NAMES = ("tensor", "scf", "linalg")
_FURTHER_NAMED_OPS = """
    abs ceil div erf floor negf powf reciprocal round rsqrt square tanh
    dot matvec vecmat batch_matmul batch_matvec matmul_transpose_a matmul_transpose_b batch_matmul_transpose_b
    conv_1d conv_2d conv_1d_nwc_wcf conv_1d_ncw_fcw depthwise_conv_2d_nhwc_hwc depthwise_conv_2d_nchw_chw
    pooling_nhwc_max pooling_nhwc_sum pooling_nchw_sum
"""


@irdl_op_definition
class NamedOp(IRDLOperation):
    """`linalg.matvec ins(%a, %v : tensor<2x3xf32>, tensor<3xf32>) outs(%y : tensor<2xf32>) -> tensor<2xf32>`"""

    name = "linalg.named"
    inputs_and_output = var_operand_def()
    outputs = var_result_def(TensorType)

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        for keyword, values in (("ins", self.operands[:-1]), ("outs", self.operands[-1:])):
            printer.print_string(f" {keyword}(")
            printer.print_list(values, printer.print_ssa_value)
            printer.print_string(" : ")
            printer.print_list([value.type for value in values], printer.print_attribute)
            printer.print_string(")")
        printer.print_string(" -> ")
        printer.print_list(self.result_types, printer.print_attribute)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes = parser.parse_optional_attr_dict()
        operands: list[Any] = []
        for keyword in ("ins", "outs"):
            parser.parse_keyword(keyword)
            with parser.in_parens():
                start = parser.pos
                names = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
                parser.parse_punctuation(":")
                operand_types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
                operands += parser.resolve_operands(names, operand_types, start)
        parser.parse_punctuation("->")
        return cls.create(operands=operands, result_types=[parser.parse_type()], attributes=attributes)


def _linalg() -> Dialect:
    theirs: Dialect = importlib.import_module("xdsl.dialects.linalg").Linalg
    further = [type(name, (NamedOp,), {"name": f"linalg.{name}"}) for name in _FURTHER_NAMED_OPS.split()]
    return Dialect("linalg", [*theirs.operations, *further], list(theirs.attributes))


def register(context: Context) -> None:
    context.register_dialect("tensor", lambda: importlib.import_module("xdsl.dialects.tensor").Tensor)
    context.register_dialect("scf", lambda: importlib.import_module("xdsl.dialects.scf").Scf)
    context.register_dialect("linalg", _linalg)


def _is_upstream(op: Operation) -> bool:
    dialect = op.dialect_name()
    if dialect in ("arith", "math"):
        return any(map(types.is_tensor, (*op.operands, *op.results)))
    return dialect in NAMES or isinstance(op, func.CallOp)


def needs_converting(module: ModuleOp) -> bool:
    """Whether the module has such an op, or is a program of plain `arith` that takes or returns a scalar."""
    ops = [op for op in walk(module) if not isinstance(op, Op)]
    if any(map(_is_upstream, ops)):
        return True
    programs = [op for op in module.ops if isinstance(op, func.FuncOp) and signature.is_public(op)]
    port_types = [each for op in programs if not signature.is_bufferized(op) for each in _port_types(op)]
    has_scalar_port = any(isinstance(each, IndexType | IntegerType | AnyFloat) for each in port_types)
    return has_scalar_port and not any(isinstance(op, Op) for op in walk(module))


def _port_types(function: func.FuncOp) -> list[Any]:
    return [*function.function_type.inputs, *function.function_type.outputs]
