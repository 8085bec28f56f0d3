"""The `ctl` dialect: structured control flow and run-time checks.

Carries and results may have any type, so the dialect serves every level: tensors first, registers later.
Regions capture the values around them. A region that is not reached has no effect and raises nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from typing import Any, NamedTuple

from xdsl.dialects.builtin import IndexType, StringAttr, UnitAttr, i1
from xdsl.ir import Attribute, Block, BlockArgument, Dialect, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, IsTerminator, MemoryEffect, MemoryWriteEffect, Pure, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from mlc.base import algebra
from mlc.base.abi import MAX_CHECK_VALUES
from mlc.base.algebra import INT_MAX, INT_MIN, Expr, Var
from mlc.base.errors import RUNTIME_ERRORS
from mlc.base.functions import Combiner
from mlc.dialects import types
from mlc.dialects.attributes import NumberAttr, WordAttr, parse_int64
from mlc.dialects.index import ExprParser, ExprsAttr, IndexedOp, Op, Symbols

# What is known about a `ctl.for`, as attributes that hold `MARK`.
PROMISED = "mlc.prange"  # the user says that its iterations are independent
INDEPENDENT = "mlc.independent"  # its iterations may run in any order
REDUCES = "mlc.reduces"  # and its scalar carries are reductions. This one holds their combiner
REPLAYED = "mlc.replayed"  # if that fails, it runs again in order, to raise the error that comes first
RARE = "mlc.rare"  # it runs only if a faster copy cannot. On a branch it means that the first arm is seldom taken
ROLLED = "mlc.rolled"  # LLVM must not unroll it, which would cost compile time and gain nothing
CHECKPOINT = "mlc.checkpoint"  # of a `ctl.switch` with one case: reverse mode runs it again, and records nothing in it
MARK = UnitAttr()


@irdl_op_definition
class YieldOp(Op):
    """Ends a region with its results, or with the next values of a loop's carries: `ctl.yield %a, %b : i32, f32`."""

    name = "ctl.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), Pure())
    assembly_format = "attr-dict ($values^ `:` type($values))?"

    def __init__(self, values: Sequence[SSAValue] = ()) -> None:
        self.setup(values)


@irdl_op_definition
class ConditionOp(Op):
    """Ends the first region of a `ctl.while`: `ctl.condition %go_on`."""

    name = "ctl.condition"
    condition = operand_def(i1)
    traits = traits_def(IsTerminator(), Pure())
    assembly_format = "$condition attr-dict"

    def __init__(self, condition: SSAValue) -> None:
        self.setup([condition])


def terminator(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def yielded(block: Block) -> Sequence[SSAValue]:
    return terminator(block).operands[:]


def verify_block(block: Block, arguments: Sequence[Attribute], results: Sequence[Attribute]) -> None:
    def listed(items: Sequence[Attribute]) -> str:
        return f"({', '.join(map(str, items))})"

    if tuple(block.arg_types) != tuple(arguments):
        raise VerifyException(f"the region takes {listed(block.arg_types)}, expected {listed(arguments)}")
    if not isinstance(block.last_op, YieldOp):
        raise VerifyException("the region must end with ctl.yield")
    if tuple(block.last_op.operand_types) != tuple(results):
        raise VerifyException(f"the region yields {listed(block.last_op.operand_types)}, expected {listed(results)}")


def print_body(printer: Printer, region: Region) -> None:
    """Print a region without its arguments, which the op has shown, and without an empty yield."""
    printer.print_string(" ")
    printer.print_region(region, print_entry_block_args=False, print_block_terminators=bool(yielded(region.block)))


def parse_body(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Region:
    region = parser.parse_region(arguments)
    block = region.blocks[0]
    if block.last_op is None or not block.last_op.has_trait(IsTerminator):
        block.add_op(YieldOp())
    return region


def print_result_types(printer: Printer, op: Operation) -> None:
    if op.results:
        printer.print_string(" -> ")
        printer.print_list(op.result_types, printer.print_attribute)


def parse_result_types(parser: Parser) -> list[Attribute]:
    arrow = parser.parse_optional_punctuation("->")
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type) if arrow else []


def _print_carries(printer: Printer, arguments: Sequence[SSAValue], inits: Sequence[SSAValue]) -> None:
    def print_carry(pair: tuple[SSAValue, SSAValue]) -> None:
        printer.print_ssa_value(pair[0])
        printer.print_string(" = ")
        printer.print_ssa_value(pair[1])
        printer.print_string(" : ")
        printer.print_attribute(pair[1].type)

    with printer.in_parens():
        printer.print_list(zip(arguments, inits, strict=True), print_carry)


def _parse_carries(parser: Parser) -> tuple[list[Parser.Argument], list[SSAValue]]:
    def parse_carry() -> tuple[Parser.Argument, SSAValue]:
        argument = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        init = parser.parse_unresolved_operand()
        parser.parse_punctuation(":")
        carry_type = parser.parse_type()
        return argument.resolve(carry_type), parser.resolve_operand(init, carry_type)

    pairs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_carry)
    return [argument for argument, _ in pairs], [init for _, init in pairs]


class BranchOp(Op):
    """An op that runs exactly one of its regions, and gives what that region yields."""

    outputs = var_result_def()

    def __init__(self, selector: SSAValue, blocks: Sequence[Block]) -> None:
        self.setup([selector], [value.type for value in yielded(blocks[0])], [Region(block) for block in blocks])

    def verify_(self) -> None:
        if not self.regions:
            raise VerifyException("expected at least one case")
        for region in self.regions:
            verify_block(region.block, [], self.result_types)


@irdl_op_definition
class IfOp(BranchOp):
    """`%r = ctl.if %flag -> f32 { ctl.yield %a : f32 } else { ctl.yield %b : f32 }`"""

    name = "ctl.if"
    selector = operand_def(i1)
    then_region = region_def("single_block")
    else_region = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.selector)
        print_result_types(printer, self)
        print_body(printer, self.then_region)
        if self.results or self.else_region.block.first_op is not self.else_region.block.last_op:
            printer.print_string(" else")
            print_body(printer, self.else_region)

    @classmethod
    def parse(cls, parser: Parser) -> IfOp:
        selector = parser.parse_operand(i1)
        results = parse_result_types(parser)
        then = parse_body(parser)
        otherwise = parse_body(parser) if parser.parse_optional_keyword("else") else Region(Block([YieldOp()]))
        return cls.create(operands=[selector], result_types=results, regions=[then, otherwise])


class RaisesWithoutResults(MemoryEffect):
    """A switch that gives nothing still checks its index. One that gives results does so only if they are needed."""

    @classmethod
    def get_effects(cls, op: Operation) -> AbstractSet[EffectInstance]:
        return set() if op.results else MemoryWriteEffect.get_effects(op)


@irdl_op_definition
class SwitchOp(BranchOp):
    """`%r = ctl.switch %i -> f32 case { ... } case { ... }`. The index wraps once if negative; out of range raises."""

    name = "ctl.switch"
    selector = operand_def(IndexType)
    cases = var_region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect(), RaisesWithoutResults())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.selector)
        print_result_types(printer, self)
        for region in self.cases:
            printer.print_string(" case")
            print_body(printer, region)

    @classmethod
    def parse(cls, parser: Parser) -> SwitchOp:
        selector = parser.parse_operand(types.index)
        results = parse_result_types(parser)
        cases: list[Region] = []
        while parser.parse_optional_keyword("case"):
            cases.append(parse_body(parser))
        return cls.create(operands=[selector], result_types=results, regions=cases)


class CountedOp(IndexedOp):
    """A loop whose body's first argument counts from a start to a stop, which it does not reach."""

    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    @property
    def counter(self) -> BlockArgument:
        return self.body.block.args[0]

    def define(self, value: SSAValue, symbols: Symbols) -> Expr:
        return (Var.counter(value, *symbols.read(self)[0]) if value is self.counter else Var(value)).expr

    def print_range(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.counter)
        start, stop = self.exprs.data[0]
        printer.print_string(f" = {self.format(start, printer)} to {self.format(stop, printer)}")

    @staticmethod
    def parse_range(parser: Parser) -> tuple[Parser.Argument, ExprsAttr, Sequence[SSAValue]]:
        counter = parser.parse_argument(expect_type=False).resolve(types.index)
        reader = ExprParser(parser)
        parser.parse_punctuation("=")
        start = reader.expr()
        parser.parse_keyword("to")
        return counter, ExprsAttr(((start, reader.expr()),)), reader.resolve()


@irdl_op_definition
class ForOp(CountedOp):
    """`%r = ctl.for %i = 0 to %n step 2 carry(%sum = %zero : f32) { ... ctl.yield %next : f32 }`"""

    name = "ctl.for"
    inits_and_symbols = var_operand_def()
    outputs = var_result_def()
    step = prop_def(NumberAttr)

    def __init__(
        self, start: Expr | int, stop: Expr | int, inits: Sequence[SSAValue], body: Block, step: int = 1
    ) -> None:
        results = [init.type for init in inits]
        self.setup_indexed([[start, stop]], inits, results, [Region(body)], step=NumberAttr(step))

    @property
    def inits(self) -> Sequence[SSAValue]:
        return self.operands[: len(self.results)]

    @property
    def carries(self) -> Sequence[BlockArgument]:
        return self.body.block.args[1:]

    @property
    def reduction(self) -> Combiner:
        """What the attribute `REDUCES` holds."""
        word = self.attributes[REDUCES]
        if not isinstance(word, WordAttr) or word.data not in ("add", "mul", "min", "max"):
            raise VerifyException(f"{REDUCES} must be add, mul, min or max")
        return Combiner(word.data)

    def verify_(self) -> None:
        if REDUCES in self.attributes:
            _ = self.reduction
        self.verify_exprs(2)
        if self.step.data < 1:
            raise VerifyException(f"the step must be positive, not {self.step.data}")
        if [init.type for init in self.plain_operands] != list(self.result_types):
            raise VerifyException("the results must have the types of the carries")
        verify_block(self.body.block, [types.index, *self.result_types], self.result_types)

    def print(self, printer: Printer) -> None:
        self.print_range(printer)
        if self.step.data != 1:
            printer.print_string(f" step {self.step.data}")
        if self.results:
            printer.print_string(" carry")
            _print_carries(printer, self.carries, self.inits)
        print_body(printer, self.body)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> ForOp:
        counter, exprs, symbols = cls.parse_range(parser)
        step = parse_int64(parser) if parser.parse_optional_keyword("step") else 1
        carries, inits = _parse_carries(parser) if parser.parse_optional_keyword("carry") else ([], [])
        return cls.create(
            operands=[*inits, *symbols],
            result_types=[init.type for init in inits],
            properties={"exprs": exprs, "step": NumberAttr(step)},
            regions=[parse_body(parser, [counter, *carries])],
            attributes=parser.parse_optional_attr_dict(),
        )


@irdl_op_definition
class WhileOp(Op):
    """`%r = ctl.while carry(%a = %init : f32) { ... ctl.condition %go_on } do(%b) { ... ctl.yield %next : f32 }`

    Both regions receive the carries. The results are the carries for which the condition was false.
    """

    name = "ctl.while"
    inits = var_operand_def()
    outputs = var_result_def()
    test = region_def("single_block")
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    def __init__(self, inits: Sequence[SSAValue], test: Block, body: Block) -> None:
        self.setup(inits, [init.type for init in inits], [Region(test), Region(body)])

    @property
    def carries(self) -> Sequence[BlockArgument]:
        return self.body.block.args

    def verify_(self) -> None:
        if not self.operand_types == self.result_types == self.test.block.arg_types:
            raise VerifyException("the results and the condition's arguments must have the types of the carries")
        if not isinstance(self.test.block.last_op, ConditionOp):
            raise VerifyException("the first region must end with ctl.condition")
        verify_block(self.body.block, self.result_types, self.result_types)

    def print(self, printer: Printer) -> None:
        printer.print_string(" carry")
        _print_carries(printer, self.test.block.args, self.inits)
        print_body(printer, self.test)
        printer.print_string(" do")
        printer.print_operands(self.carries)
        print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> WhileOp:
        parser.parse_keyword("carry")
        carries, inits = _parse_carries(parser)
        test = parse_body(parser, carries)
        parser.parse_keyword("do")
        start = parser.pos
        names = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: parser.parse_argument(expect_type=False)
        )
        if len(names) != len(inits):
            parser.raise_error(f"the body needs a name for each of the {len(inits)} carries", start)
        body = parse_body(parser, [name.resolve(init.type) for name, init in zip(names, inits, strict=True)])
        return cls.create(operands=inits, result_types=[init.type for init in inits], regions=[test, body])


LoopOp = ForOp | WhileOp


def carry_arguments(loop: LoopOp, position: int) -> list[BlockArgument]:
    """The block arguments of one carry, in each of the loop's regions."""
    return [region.block.args[position - len(loop.results)] for region in loop.regions]


class Requirement(NamedTuple):
    """low <= value <= high, or an error. In the message {0} is the value, and {1}, {2}, ... are the details."""

    value: Expr
    low: Expr | int
    high: Expr | int
    error: str  # a key of RUNTIME_ERRORS
    message: str
    details: tuple[Expr, ...] = ()

    @property
    def margins(self) -> list[Expr]:
        """The requirement holds if none of these is negative. A bound that is the end of the range has none."""
        above_low = [] if self.low == INT_MIN else [self.value - self.low]
        below_high = [] if self.high == INT_MAX else [self.high - self.value]
        return above_low + below_high

    @property
    def is_proved(self) -> bool:
        above = self.low == INT_MIN or algebra.proves_le(self.low, self.value)
        above = above or (self.is_on_an_index and algebra.proves_le(0, self.value))
        return above and (self.high == INT_MAX or algebra.proves_le(self.value, self.high))

    @property
    def is_on_an_index(self) -> bool:
        """Whether the range is that of an index which may count from the end: from -size to size - 1."""
        return self.low + self.high == -1 and self.high != INT_MAX

    @property
    def is_broken(self) -> bool:
        """Whether the requirement is about constants alone, and is false."""
        value, low, high = (algebra.expr(e).value for e in self[:3])
        return value is not None and low is not None and high is not None and not low <= value <= high


def index_in_range(position: Expr, size: Expr | int, where: str) -> Requirement:
    """The requirement on an index that wraps once when it is negative."""
    message = f"index {{0}} is out of range for {where} of size {{1}}"
    return Requirement(position, -size, size - 1, "bounds", message, (algebra.expr(size),))


def wrapped(position: Expr, size: Expr | int) -> Expr:
    return position + algebra.less(position, 0) * size


@irdl_op_definition
class CheckOp(IndexedOp):
    """Raises unless a value is in a range: `ctl.check %i in [0, %n - 1] bounds "index {0} of {1}" [%n]`."""

    name = "ctl.check"
    symbols = var_operand_def(IndexType)
    error = prop_def(WordAttr)
    message = prop_def(StringAttr)
    traits = traits_def(MemoryWriteEffect())

    def __init__(self, required: Requirement) -> None:
        groups = [required[:3], required.details]
        self.setup_indexed(groups, error=WordAttr(required.error), message=StringAttr(required.message))

    def requirement(self, groups: Sequence[tuple[Expr, ...]]) -> Requirement:
        (value, low, high), details = groups
        return Requirement(value, low, high, self.error.data, self.message.data, details)

    def verify_(self) -> None:
        self.verify_exprs(3, None)
        if self.error.data not in RUNTIME_ERRORS:
            raise VerifyException(f"unknown error '{self.error.data}': choose from {', '.join(RUNTIME_ERRORS)}")
        if len(self.exprs.data[1]) >= MAX_CHECK_VALUES:
            raise VerifyException(f"a message can show at most {MAX_CHECK_VALUES} values")

    def print(self, printer: Printer) -> None:
        (value, low, high), details = ([self.format(e, printer) for e in group] for group in self.exprs.data)
        test = f"== {low}" if low == high else f"in [{low}, {high}]"
        printer.print_string(f" {value} {test} {self.error.data} ")
        printer.print_string_literal(self.message.data)
        if details:
            printer.print_string(f" [{', '.join(details)}]")

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        reader = ExprParser(parser)
        value = reader.expr()
        if parser.parse_optional_keyword("in"):
            bounds = reader.list()
        else:
            for _ in "==":
                parser.parse_punctuation("=", " in '==', or 'in [low, high]'")
            bounds = (reader.expr(),) * 2
        properties: dict[str, Attribute] = {
            "error": WordAttr(parser.parse_identifier()),
            "message": StringAttr(_parse_text(parser)),
        }
        details = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, reader.expr) or []
        properties["exprs"] = ExprsAttr(((value, *bounds), tuple(details)))
        return cls.create(operands=reader.resolve(), properties=properties)


def _parse_text(parser: Parser) -> str:
    """xDSL's own lexer takes a string with an escaped letter that is not ASCII for bytes."""
    escaped = parser.parse_optional_bytes_literal()
    return parser.parse_str_literal() if escaped is None else escaped.decode()


@irdl_op_definition
class SendOp(Op):
    """Hands a word to the Python caller at once, and stops the program if that raises: `ctl.send %word`."""

    name = "ctl.send"
    word = operand_def(IndexType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$word attr-dict"

    def __init__(self, word: SSAValue) -> None:
        self.setup([word])


Control = Dialect("ctl", [IfOp, SwitchOp, ForOp, WhileOp, YieldOp, ConditionOp, CheckOp, SendOp])
