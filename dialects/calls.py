"""The form shared by ops that call a function by name."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import prop_def, var_operand_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from mlc.base.algebra import Expr
from mlc.dialects.index import ExprParser, ExprsAttr, IndexedOp


class CallLikeOp(IndexedOp):
    """`@callee(%arguments) [expressions]... : (types) -> types`

    The module's verifier matches it with its callee, because a lookup for each call would take quadratic time.
    """

    arguments_and_symbols = var_operand_def()
    outputs = var_result_def()
    callee = prop_def(StringAttr)

    @property
    def arguments(self) -> Sequence[SSAValue]:
        return self.plain_operands

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.callee)
        printer.print_operands(self.arguments)
        for group in self.exprs.data:
            printer.print_string(f" [{', '.join(self.format(e, printer) for e in group)}]")
        printer.print_string(" : ")
        printer.print_function_type([argument.type for argument in self.arguments], self.result_types)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        callee = parser.parse_symbol_name()
        names = parser.parse_op_args_list()
        reader = ExprParser(parser)
        groups: list[tuple[Expr, ...]] = []
        while (group := parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, reader.expr)) is not None:
            groups.append(tuple(group))
        parser.parse_punctuation(":")
        start = parser.pos
        signature = parser.parse_function_type()
        return cls.create(
            operands=[*parser.resolve_operands(names, signature.inputs.data, start), *reader.resolve()],
            result_types=signature.outputs.data,
            properties={"callee": callee, "exprs": ExprsAttr(tuple(groups))},
        )
