"""Small attributes that several dialects share, and source locations."""

from collections.abc import Generator
from contextlib import contextmanager

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr
from xdsl.ir import Data, Operation
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from mlc.base.algebra import INT_MAX, INT_MIN
from mlc.base.errors import Place


def parse_int64(parser: AttrParser) -> int:
    start = parser.pos
    number = parser.parse_integer(allow_boolean=False)
    if not INT_MIN <= number <= INT_MAX:
        parser.raise_error("this integer does not fit in 64 bits", start)
    return number


@irdl_attr_definition
class IntsAttr(Data[tuple[int, ...]]):
    """A list of axes or steps: `[0, 2]`."""

    name = "ten.ints"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, ...]:
        with _perhaps_bracketed(parser):
            return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_int64(parser)))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(bracketed(printer, str(list(self.data))))


@irdl_attr_definition
class NumberAttr(Data[int]):
    """An axis or a count, with no type after it."""

    name = "ten.number"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with _perhaps_bracketed(parser):
            return parse_int64(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(bracketed(printer, str(self.data)))


@irdl_attr_definition
class WordAttr(Data[str]):
    """A keyword that selects a variant of an op. The op's verifier knows the choices."""

    name = "ten.word"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with _perhaps_bracketed(parser):
            return parser.parse_identifier()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(bracketed(printer, self.data))


@contextmanager
def _perhaps_bracketed(parser: AttrParser) -> Generator[None]:
    is_generic = parser.parse_optional_punctuation("<")
    yield
    if is_generic:
        parser.parse_punctuation(">")


def bracketed(printer: Printer, text: str) -> str:
    """MLIR's generic form wants an attribute's parameter in angle brackets; an op's own syntax does without."""
    return f"<{text}>" if printer.print_generic_format else text


def location(place: Place) -> FileLineColLoc:
    return FileLineColLoc(StringAttr(place.file), IntAttr(place.line), IntAttr(place.column))


def place_of(op: Operation | None) -> Place | None:
    """Where an op came from, or failing that the nearest op around it."""
    while op is not None:
        if isinstance(at := op.location, FileLineColLoc):
            return Place(at.filename.data, at.line.data, at.column.data)
        op = op.parent_op()
    return None
