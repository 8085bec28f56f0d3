"""Index expressions in the IR.

An op keeps its sizes, offsets and bounds in one attribute, as expressions of the algebra over its `index`
operands, and prints them in place: `loop.load %x[%i * 8 + %j]`. In memory a variable's payload is the SSA value
that holds it, so building an op from expressions needs no context. Reading them back goes through `Symbols`,
which looks through the ops that define those values.
"""

from __future__ import annotations

import io
from abc import ABCMeta
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import UNKNOWN_LOC, ArrayAttr, DictionaryAttr, IndexType, IntegerAttr
from xdsl.ir import Attribute, BlockArgument, Data, Operation, OpResult, Region, SSAValue
from xdsl.irdl import IRDLOperation, irdl_attr_definition, prop_def, result_def, traits_def, var_operand_def
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    VariadicOperandVariable,
    irdl_custom_directive,
)
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from mlc.base import algebra, dtypes
from mlc.base.algebra import Expr, Var
from mlc.base.lazy import cached_property
from mlc.dialects import types
from mlc.dialects.printer import ModulePrinter
from mlc.dialects.ranges import Ranges

Groups: TypeAlias = tuple[tuple[Expr, ...], ...]

SIZE_ARGUMENT = "mlc.at_most"  # on a function's index argument or a GPU's id: it is from 0 to this limit
MAX_WEIGHT = 24  # a longer expression is not looked through, which keeps chains of sizes from growing exponentially
_MAX_PARSED_WEIGHT = 1000
_MAX_LOOK_BACK = 20  # values that wait for one another on the stack

_placeholders: dict[int, Var] = {}


def placeholder(position: int) -> Expr:
    """The variable that stands for an op's symbol operand inside its attribute."""
    for missing in range(len(_placeholders), position + 1):  # in order, because age orders the terms
        _placeholders.setdefault(missing, Var(missing))
    return _placeholders[position].expr


def substitute(groups: Groups, replace: Callable[[Var], Expr | None]) -> Groups:
    done: dict[algebra.Call, Expr] = {}
    return tuple([tuple([e.substitute(replace, done) for e in group]) for group in groups])


def bind(groups: Iterable[Iterable[Expr | int]]) -> tuple[ExprsAttr, list[SSAValue]]:
    """Split expressions over SSA values into an attribute and the operands that it refers to."""
    exprs = tuple([tuple([algebra.expr(e) for e in group]) for group in groups])
    used = sorted({var for group in exprs for e in group for var in e.vars}, key=lambda var: var.key)
    if not used:
        return ExprsAttr(exprs), []
    positions = {var: placeholder(position) for position, var in enumerate(used)}
    return ExprsAttr(substitute(exprs, positions.get)), [var.payload for var in used]


def _fits(e: Expr) -> bool:
    """Whether every number in the expression fits in 64 bits."""
    inner = (arg for call in e.calls() for arg in call.args)
    return all(algebra.INT_MIN <= number <= algebra.INT_MAX for number in e.terms.values()) and all(map(_fits, inner))


class ExprParser:
    """Parses the expressions of one op, numbering the SSA values in them as they appear."""

    def __init__(self, parser: AttrParser) -> None:
        self.parser = parser
        self.named: list[UnresolvedOperand] = []
        self.used = 0

    @property
    def operands(self) -> Sequence[UnresolvedOperand]:
        """The values that the expressions use.

        Trailing ones that have cancelled out are dropped, as an op counts them.
        """
        for operand in self.named[self.used :]:
            cast(Parser, self.parser).resolve_operand(operand, types.index)
        return self.named[: self.used]

    def list(self) -> tuple[Expr, ...]:
        return tuple(self.parser.parse_comma_separated_list(self.parser.Delimiter.SQUARE, self.expr))

    def expr(self) -> Expr:
        result = self._sum()
        self.used = max([self.used, *(var.payload + 1 for var in result.vars)])
        return result

    def resolve(self) -> Sequence[SSAValue]:
        return [cast(Parser, self.parser).resolve_operand(operand, types.index) for operand in self.operands]

    def _sum(self) -> Expr:
        start = self.parser.pos
        result = self._term()
        while sign := self.parser.parse_optional_punctuation("+") or self.parser.parse_optional_punctuation("-"):
            result = result + self._term() if sign == "+" else result - self._term()
        if not _fits(result):
            self.parser.raise_error("this index expression does not fit in 64 bits", start)
        return result

    def _term(self) -> Expr:
        first = self.parser.pos
        result = self._factor()
        while result.weight <= _MAX_PARSED_WEIGHT:
            if self.parser.parse_optional_punctuation("*"):
                result *= self._factor()
            elif name := self.parser.parse_optional_keyword_in(("floordiv", "mod")):
                start = self.parser.pos
                divisor = self._factor()
                if divisor.bounds[1] < 1:
                    self.parser.raise_error(f"the divisor of {name} must be positive", start)
                result = algebra.FUNCTIONS[name](result, divisor)
            else:
                return result
        self.parser.raise_error("this index expression is too long", first)

    def _factor(self) -> Expr:
        parser = self.parser
        if parser.parse_optional_punctuation("-"):
            return -self._factor()
        if parser.parse_optional_punctuation("("):
            inner = self._sum()
            parser.parse_punctuation(")")
            return inner
        if (number := parser.parse_optional_integer(allow_boolean=False)) is not None:
            return algebra.expr(number)
        start = parser.pos
        if name := parser.parse_optional_keyword_in(("min", "max", "lt", "broadcast")):
            args = parser.parse_comma_separated_list(parser.Delimiter.PAREN, self._sum)
            if len(args) < 2 or (name == "lt" and len(args) > 2):
                parser.raise_error(f"{name} does not take {len(args)} arguments", start)
            return algebra.FUNCTIONS[name](*args)
        return self._symbol()

    def _symbol(self) -> Expr:
        operand = cast(Parser, self.parser).parse_unresolved_operand("expected an integer or an index value")
        known = [(other.operand_name, other.index) for other in self.named]
        if (key := (operand.operand_name, operand.index)) in known:
            return placeholder(known.index(key))
        self.named.append(operand)
        return placeholder(len(known))


class _GenericExprParser(ExprParser):
    def _symbol(self) -> Expr:
        start = self.parser.pos
        name = self.parser.parse_identifier()
        if not (name[0] == "s" and name[1:].isdigit() and len(name) < 6):
            self.parser.raise_error("expected a symbol such as s0", start)
        return placeholder(int(name[1:]))


@irdl_attr_definition
class ExprsAttr(Data[Groups]):
    """Lists of expressions in s0, s1, ...: the op's symbol operands."""

    name = "ten.exprs"

    @cached_property
    def symbol_count(self) -> int:
        return max([var.payload + 1 for group in self.data for e in group for var in e.vars], default=0)

    @cached_property
    def _last_read(self) -> dict[tuple[Expr, ...], Groups]:
        return {}

    def with_symbols(self, meanings: tuple[Expr, ...]) -> Groups:
        """The expressions for these values of the symbols. A pass asks again and again, so the last answer is kept."""
        if (groups := self._last_read.get(meanings)) is None:
            groups = substitute(self.data, lambda var: meanings[int(var.payload)])
            self._last_read.clear()
            self._last_read[meanings] = groups
        return groups

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Groups:
        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, _GenericExprParser(parser).list))

    def print_parameter(self, printer: Printer) -> None:
        lists = (", ".join(e.format(lambda var: f"s{var.payload}") for e in group) for group in self.data)
        printer.print_string(f"<{', '.join(f'[{text}]' for text in lists)}>")


class _OpClass(ABCMeta):
    """Passes ask `isinstance` of every op. No op is a virtual subclass, so the plain test serves, and is far faster."""

    __instancecheck__ = type.__instancecheck__


class Op(IRDLOperation, metaclass=_OpClass):
    """Base of mlc's ops. `setup` skips IRDL's checks of constructor arguments, which cost more than the op."""

    def setup(
        self,
        operands: Sequence[SSAValue] = (),
        results: Sequence[Attribute] = (),
        regions: Sequence[Region] = (),
        **properties: Attribute,
    ) -> None:
        Operation.__init__(
            self, operands=operands, result_types=results, regions=regions, properties=properties, location=UNKNOWN_LOC
        )

    def define(self, value: SSAValue, symbols: Symbols) -> Expr:
        """What is known of an index value that this op defines, as a result or as a block argument."""
        return Var(value).expr


class IndexedOp(Op):
    """An op with index expressions. Its last operands are their symbols."""

    LABELS: ClassVar[tuple[str, ...]] = ("",)  # the keyword before each list of expressions

    exprs = prop_def(ExprsAttr)

    def setup_indexed(
        self,
        groups: Iterable[Iterable[Expr | int]],
        operands: Sequence[SSAValue] = (),
        results: Sequence[Attribute] = (),
        regions: Sequence[Region] = (),
        **properties: Attribute,
    ) -> None:
        attribute, symbols = bind(groups)
        self.setup([*operands, *symbols], results, regions, exprs=attribute, **properties)

    @property
    def symbol_count(self) -> int:
        return self.exprs.symbol_count

    @property
    def symbol_values(self) -> Sequence[SSAValue]:
        return self.operands[len(self.operands) - self.symbol_count :]

    @property
    def plain_operands(self) -> Sequence[SSAValue]:
        """The operands that are not symbols."""
        return self.operands[: len(self.operands) - self.symbol_count]

    def read(self, meaning: Callable[[SSAValue], Expr]) -> Groups:
        """The expressions, with each symbol replaced by its meaning."""
        attribute = self.exprs
        if not attribute.symbol_count:
            return attribute.data
        return attribute.with_symbols(tuple(map(meaning, tuple(self.operands)[-attribute.symbol_count :])))

    def rebind(self, groups: Iterable[Iterable[Expr | int]]) -> None:
        """Replace the expressions."""
        operands = self.plain_operands
        self.properties["exprs"], symbols = bind(groups)
        self.operands = [*operands, *symbols]

    def format(self, e: Expr, printer: Printer) -> str:
        """The text of one of this op's expressions."""
        values = self.symbol_values
        if len(e.vars) > 1 and isinstance(printer, ModulePrinter):  # terms go by the age of their values
            ordered = sorted(dict.fromkeys(values), key=lambda value: printer.ages.get(value, -1))
            if (positions := [ordered.index(value) for value in values]) != list(range(len(values))):
                e = e.substitute(lambda var: placeholder(positions[int(var.payload)]))
                values = ordered

        def name(var: Var) -> str:
            stream = printer.stream
            printer.stream = io.StringIO()
            try:
                return f"%{printer.print_ssa_value(values[int(var.payload)])}"
            finally:
                printer.stream = stream

        return e.format(name)

    def verify_exprs(self, *lengths: int | None) -> None:
        """Check the symbols, and the length of each list. None allows any length."""
        groups = self.exprs.data
        if self.symbol_count > len(self.operands) or not all(map(types.is_index, self.symbol_values)):
            raise VerifyException("each symbol in an index expression needs an operand of type index")
        if len(groups) != len(lengths):
            raise VerifyException(f"expected {len(lengths)} lists of index expressions, found {len(groups)}")
        for group, length in zip(groups, lengths, strict=True):
            if length is not None and len(group) != length:
                raise VerifyException(f"expected {length} index expressions, found {len(group)}")


@irdl_custom_directive
class Exprs(CustomDirective):
    """`custom<Exprs>($exprs, $symbols)`: each list in square brackets, after its label."""

    attribute: AttributeVariable
    symbols: VariadicOperandVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        reader = ExprParser(parser)
        groups: list[tuple[Expr, ...]] = []
        for label in cast(type[IndexedOp], state.op_type).LABELS:
            if label:
                parser.parse_keyword(label)
            groups.append(reader.list())
        self.attribute.set(state, ExprsAttr(tuple(groups)))
        self.symbols.set(state, reader.operands)

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        assert isinstance(op, IndexedOp)
        for label, group in zip(op.LABELS, op.exprs.data, strict=True):
            prefix = f" {label} " if label else "" if op.plain_operands else " "
            printer.print_string(f"{prefix}[{', '.join(op.format(e, printer) for e in group)}]")
        state.should_emit_space = True
        state.last_was_punctuation = False


class ExprOp(IndexedOp):
    """An op whose result is the value of one expression."""

    TRANSPARENT_WEIGHT: ClassVar[int] = MAX_WEIGHT  # up to which its users see the expression, not just its range
    symbols = var_operand_def(IndexType)
    result = result_def(IndexType)
    traits = traits_def(Pure())

    def __init__(self, value: Expr | int) -> None:
        self.setup_indexed([[value]], results=[types.index])

    def define(self, value: SSAValue, symbols: Symbols) -> Expr:
        ((e,),) = symbols.read(self)
        if e.weight <= self.TRANSPARENT_WEIGHT:
            return e
        low, high = e.bounds
        return Var(value, max(low, algebra.INT_MIN), min(high, algebra.INT_MAX)).expr

    def verify_(self) -> None:
        self.verify_exprs(1)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.format(self.exprs.data[0][0], printer)}")

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        reader = ExprParser(parser)
        exprs = ExprsAttr(((reader.expr(),),))
        return cls.create(operands=reader.resolve(), result_types=[types.index], properties={"exprs": exprs})


class _TooFarError(Exception):
    """Raised with a value that must be learnt first, so that a long chain of values does not overflow the stack."""


class Symbols:
    """Gives the expression that an index value stands for. It remembers its answers, so keep one only for one pass."""

    def __init__(self) -> None:
        self.known: dict[SSAValue, Expr] = {}
        self._ranges = Ranges(lambda index: self(index).bounds)
        self._depth = 0

    def __call__(self, value: SSAValue) -> Expr:
        if (e := self.known.get(value)) is not None:
            return e
        if self._depth:
            return self._learn(value)
        pending = [value]  # a chain of values can be very long, so its far end is learnt first
        while pending:
            try:
                self._learn(pending[-1])
                pending.pop()
            except _TooFarError as error:
                pending.append(error.args[0])
        return self.known[value]

    def _learn(self, value: SSAValue) -> Expr:
        if self._depth >= _MAX_LOOK_BACK:
            raise _TooFarError(value)
        self._depth += 1
        try:
            e = self.known[value] = self._define(value)
            return e
        finally:
            self._depth -= 1

    def read(self, op: IndexedOp) -> Groups:
        """The op's index expressions, with one group for each bracketed list in its syntax, in that order.

        So a slice gives its starts and its sizes. A counted loop has one group: its start and its stop.
        """
        return op.read(self)

    def variable(self, value: SSAValue) -> Var:
        """The variable of a value that is not defined by others, such as a loop's counter."""
        var = self(value).atom
        assert isinstance(var, Var)
        return var

    def _define(self, value: SSAValue) -> Expr:
        owner = value.op if isinstance(value, OpResult) else cast(BlockArgument, value).block.parent_op()
        if isinstance(owner, Op):
            return owner.define(value, self)
        if isinstance(owner, arith.ConstantOp) and isinstance(number := owner.value, IntegerAttr):
            return algebra.expr(number.value.data)
        if isinstance(owner, arith.IndexCastOp):
            source = owner.input.owner
            if isinstance(source, arith.IndexCastOp) and types.dtype_of(owner.input) == dtypes.I64:
                return self(source.input)
            is_bit = types.dtype_of(owner.input) == dtypes.BOOL  # which is extended with its sign
            return Var(value, *((-1, 1) if is_bit else self._ranges(owner.input))).expr
        stated: Mapping[str, Attribute] = {} if owner is None else owner.attributes
        if owner is not None and isa(listed := owner.get_attr_or_prop("arg_attrs"), ArrayAttr[DictionaryAttr]):
            stated = listed.data[cast(BlockArgument, value).index].data
        limit = stated.get(SIZE_ARGUMENT)
        return (Var(value, 0, limit.value.data) if isa(limit, IntegerAttr) else Var(value)).expr
