"""The op behind vmap."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import irdl_op_definition, var_operand_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, ZERO, Expr, Shape
from mlc.dialects import control as ctl
from mlc.dialects import types
from mlc.dialects.index import ExprParser, ExprsAttr, Groups
from mlc.dialects.tensor.base import addressable, equal, shaped_type


@irdl_op_definition
class MapOp(ctl.CountedOp):
    """Runs its body for each index, in any order, and stacks what that yields. It is told the shape of each row.

    `%y = ten.map %i to %n rows [3] -> tensor<?x3xf32> { ... ctl.yield %row : tensor<3xf32> }`
    """

    name = "ten.map"
    symbols = var_operand_def(IndexType)
    outputs = var_result_def(TensorType)

    def __init__(self, count: Expr | int, rows: Iterable[Shape], body: Block) -> None:
        groups = ((ZERO, algebra.expr(count)), *rows)
        dtypes = map(types.dtype_of, ctl.yielded(body))
        results = [shaped_type(shape, dtype) for shape, dtype in zip(self.shapes(groups), dtypes, strict=True)]
        self.setup_indexed(groups, results=results, regions=[Region(body)])

    @staticmethod
    def shapes(exprs: Groups) -> list[Shape]:
        """The shape of each result: the count, and then the shape of its rows."""
        (_, count), *rows = exprs
        return [(count, *row) for row in rows]

    def requirements(self, exprs: Groups) -> Iterator[ctl.Requirement]:
        yield ctl.Requirement(exprs[0][1], 0, INT_MAX, "shape", "a size cannot be negative: {0}")
        for shape in self.shapes(exprs):
            yield from addressable(shape)

    @staticmethod
    def row_requirements(yielded: Sequence[Shape], exprs: Groups) -> Iterator[ctl.Requirement]:
        """What must hold at the end of the body."""
        for shape, row in zip(yielded, exprs[1:], strict=True):
            for axis, (found, stated) in enumerate(zip(shape, row, strict=True)):
                yield equal(found, stated, f"the results of a vmap differ in size on axis {axis}: {{0}} and {{1}}")

    def verify_(self) -> None:
        block = self.body.block
        if not self.results or not all(types.is_tensor(result) and types.rank(result) for result in self.results):
            raise VerifyException("expected at least one result, each a tensor with an axis to map over")
        self.verify_exprs(2, *(types.rank(result) - 1 for result in self.results))
        if self.exprs.data[0][0] != 0:
            raise VerifyException("the index must start at 0")
        rows = ctl.yielded(block) if block.last_op else ()
        ctl.verify_block(block, [types.index], [row.type for row in rows])
        if len(rows) != len(self.results):
            raise VerifyException(f"the region yields {len(rows)} rows for {len(self.results)} results")
        for row, result, shape in zip(rows, self.results, self.shapes(self.exprs.data), strict=True):
            dtype, declared = types.dtype_of(result), types.static_shape(result)
            if any(n not in (None, size.value) for n, size in zip(declared, shape, strict=True)):
                raise VerifyException(f"the result is {shaped_type(shape, dtype)}, not {result.type}")
            fits = types.is_tensor(row) and types.dtype_of(row) == dtype and types.rank(row) == len(shape) - 1
            if not fits or any(None not in pair and pair[0] != pair[1] for pair in _row_sizes(row, result)):
                raise VerifyException(f"{row.type} is not a row of {result.type}")

    def print(self, printer: Printer) -> None:
        (_, count), *rows = ([self.format(e, printer) for e in group] for group in self.exprs.data)
        printer.print_string(" ")
        printer.print_ssa_value(self.counter)
        printer.print_string(f" to {count} rows " + ", ".join(f"[{', '.join(row)}]" for row in rows))
        ctl.print_result_types(printer, self)
        ctl.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> MapOp:
        counter = parser.parse_argument(expect_type=False).resolve(types.index)
        reader = ExprParser(parser)
        parser.parse_keyword("to")
        count = reader.expr()
        parser.parse_keyword("rows")
        rows = parser.parse_comma_separated_list(parser.Delimiter.NONE, reader.list)
        return cls.create(
            operands=reader.resolve(),
            result_types=ctl.parse_result_types(parser),
            properties={"exprs": ExprsAttr(((ZERO, count), *rows))},
            regions=[ctl.parse_body(parser, [counter])],
        )


def _row_sizes(row: SSAValue, result: SSAValue) -> Iterator[tuple[int | None, int | None]]:
    return zip(types.static_shape(row), types.static_shape(result)[1:], strict=True)
