"""xDSL's parser, made fit for text that people write: it knows where each op is, and fails only with an IRError."""

import difflib
import itertools
import math
import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects import func, llvm
from xdsl.dialects.builtin import (
    AnyDenseElement,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    FileLineColLoc,
    IntegerAttr,
    LocationAttr,
    ModuleOp,
    RankedStructure,
    ShapedType,
    StringAttr,
    UnknownLoc,
    i64,
)
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue, TypeAttribute
from xdsl.parser import ForwardDeclaredValue, Parser, ParserState
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Input, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from mlc.base.constants import Constant
from mlc.base.dtypes import DType
from mlc.base.errors import Error, IRError, Place, out_of_memory
from mlc.base.limits import MAX_NESTING, MAX_REGION_DEPTH
from mlc.dialects import signature
from mlc.dialects.attributes import location, place_of
from mlc.dialects.printer import stem
from mlc.dialects.verify import REGIONS_TOO_DEEP, TOO_DEEP, plain_words

_Parsed = TypeVar("_Parsed")

_INTEGER_TYPE = re.compile(r"[su]?i([0-9]+)")
_UNKNOWN_OP = re.compile(r"Operation (.*) is not registered", re.DOTALL)
_ATTRIBUTES_TOO_DEEP = f"{TOO_DEEP}: the limit is {MAX_NESTING} attributes or types"
_MAX_DIGITS = 1000
_MAX_INTEGER_WIDTH = 128
_MAX_BUILTIN_ELEMENTS = 1 << 24  # in all the attributes of a text, since xDSL writes out a splat in memory


class IRSyntaxError(IRError):
    """Text that cannot be read as IR at all."""


class _Lexer(MLIRLexer):
    """xDSL's lexer, which also refuses the tokens that would make its parser hang, or fail without a place."""

    # xDSL has no public way to change either pattern. Its own for a string takes exponential time if that is not
    # closed, and its own for a number needs a point in 1e-5.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]|\\.)*+"')
    _fractional_suffix_regex = re.compile(r"(\.[0-9]*)?[eE][+-]?[0-9]+|\.[0-9]*")

    def lex(self) -> MLIRToken:
        token = super().lex()
        match token.kind:
            case MLIRTokenKind.BYTES_LIT:  # which xDSL makes of a string with an escaped letter that is not ASCII
                return Token(MLIRTokenKind.STRING_LIT, token.span)
            case MLIRTokenKind.FILE_METADATA_BEGIN:
                raise ParseError(token.span, "the resource section must start on a line of its own")
            case MLIRTokenKind.BARE_IDENT | MLIRTokenKind.INTEGER_LIT | MLIRTokenKind.FLOAT_LIT:
                _check_word(token)
            case _:
                pass
        return token


def _check_word(token: MLIRToken) -> None:
    text = token.text
    if not text.isascii():
        raise ParseError(token.span, "unexpected character")
    if text[0].isdigit() and len(text) > _MAX_DIGITS:
        raise ParseError(token.span, "this number is too long")
    if (width := _INTEGER_TYPE.fullmatch(text)) and float(width[1]) > _MAX_INTEGER_WIDTH:
        raise ParseError(token.span, f"an integer type has at most {_MAX_INTEGER_WIDTH} bits")


class ModuleParser(Parser):
    """Gives each op its position in the text as its location. What the text states instead goes into `stated`."""

    def __init__(self, ctx: Context, text: str, name: str, resources: Mapping[str, bytes], first_line: int) -> None:
        super().__init__(ctx, "", name)
        self.source = Input(text, name)
        self.resources = resources
        self.decoded: dict[tuple[str, DType], Constant] = {}
        self.cursor = 0  # the position that `place` was last asked about
        self.line = first_line  # its line
        self.line_start = 0  # and where that begins
        self.depth = self.attribute_depth = 0
        self.stated: dict[Operation, LocationAttr] = {}
        self.argument_names: dict[SSAValue, str] = {}
        self.last_location: LocationAttr | None = None
        self.op_start = 0
        self.builtin_elements = 0
        self.is_in_dense = False  # whether the next type is that of one of MLIR's own `dense` attributes

    def place(self, position: int) -> Place:
        """The line and column of a position. It counts from the last one, as a table of lines could dwarf the text."""
        text = self.source.content
        if passed := text.count("\n", self.cursor, position) - text.count("\n", position, self.cursor):
            self.line = self.line + passed
            self.line_start = text.rfind("\n", 0, position) + 1
        self.cursor = position
        return Place(self.source.name, self.line, position - self.line_start + 1)

    def run(self, implicit_module: bool) -> ModuleOp:
        try:
            self._parser_state = ParserState(_Lexer(self.source))
            if self._current_token.kind == MLIRTokenKind.EOF:
                return ModuleOp([])
            module = self.parse_module(implicit_module)
            if self.pos < len(self.source.content):
                self.raise_error("expected nothing after the module")
            return module
        except ParseError as error:
            raise self._explain(error) from None
        except IRSyntaxError:
            raise
        except RecursionError:  # in brackets or signs, which leave no depth behind
            cause = TOO_DEEP
        except Error as error:
            cause = error.message
        except MemoryError as error:
            raise out_of_memory(error, f"read {self.source.name}") from None
        except DiagnosticException as error:
            cause = plain_words(str(error))
        except OverflowError:
            cause = "a number in this op is out of range"
        except Exception:  # xDSL's constructors refuse ill-formed ops with all kinds of exception
            cause = "this op is malformed"
        raise IRSyntaxError(cause, self.place(self.op_start))

    def parse_operation(self) -> Operation:
        outer = self.op_start
        self.op_start = self.pos
        if self.depth > MAX_REGION_DEPTH + 2:  # inside a module and a function
            self.raise_error(REGIONS_TOO_DEEP)
        place = self.place(self.op_start)
        self.depth += 1
        op = super().parse_operation()
        self.depth -= 1
        if op.regions:  # xDSL forgets a use that comes before the region which defines its name
            waiting = [value for values in self.forward_ssa_references.values() for value in values.values()]
            if any(isinstance(value, ForwardDeclaredValue) and value not in waiting for value in op.operands):
                self.raise_error(f"{op.name} uses a value that only its own region defines", self.op_start)
        if op.location is self.last_location:
            self.stated[op] = op.location
        op.location = location(place)
        if isinstance(op, func.ReturnOp):  # where the function's arguments are still in scope
            named = ((values[0], name) for name, values in self.ssa_values.items() if SSAValue.is_valid_name(name))
            self.argument_names.update(pair for pair in named if isinstance(pair[0], BlockArgument))
        elif isinstance(op, func.FuncOp):
            self._keep_input_names(op)
        elif isinstance(op, llvm.FuncOp):
            _restore_properties(op)
        self.op_start = outer
        self.last_location = None
        return op

    def parse_optional_attribute(self) -> Attribute | None:
        if self.source.content.startswith("dense_resource", self.pos):
            self.raise_error("only ten.constant and loop.constant take a dense_resource")
        return self._nested(super().parse_optional_attribute)

    def parse_dense_int_or_fp_elements_attr(
        self, type: RankedStructure[AnyDenseElement] | None
    ) -> DenseIntOrFPElementsAttr:
        self.is_in_dense = type is None
        return super().parse_dense_int_or_fp_elements_attr(type)

    def parse_optional_type(self) -> TypeAttribute | None:
        start = self.pos
        is_of_dense = self.is_in_dense
        self.is_in_dense = False
        found = self._nested(super().parse_optional_type)
        if is_of_dense and isinstance(found, ShapedType):
            self.builtin_elements += math.prod(found.get_shape())
            if self.builtin_elements > _MAX_BUILTIN_ELEMENTS:
                self.raise_error(f"an attribute of type {found} is too large: use ten.constant", start)
        return found

    def _nested(self, parse: Callable[[], _Parsed]) -> _Parsed:
        """Parse an attribute or a type, within the limit on their nesting."""
        if self.attribute_depth > MAX_NESTING:
            self.raise_error(_ATTRIBUTES_TOO_DEEP)
        start = self.pos
        self.attribute_depth += 1
        try:
            return parse()
        except Error:
            raise
        except (IndexError, TypeError, ValueError):  # from the constructor
            self.raise_error("the parameters of this type or attribute are missing or wrong", start)
        finally:
            self.attribute_depth -= 1

    def parse_comma_separated_list(
        self, delimiter: Parser.Delimiter, parse: Callable[[], _Parsed], context_msg: str = ""
    ) -> list[_Parsed]:
        """The types after an arrow may stand in parentheses or not, where each of xDSL's ops knows one form."""
        is_of_types = parse in (self.parse_type, self.parse_attribute)
        if is_of_types and self.source.content[self.op_start : self.pos].rstrip().endswith("->"):
            delimiter = self.Delimiter.PAREN if self.source.content.startswith("(", self.pos) else self.Delimiter.NONE
        return super().parse_comma_separated_list(delimiter, parse, context_msg)

    def parse_optional_location(self) -> LocationAttr | None:
        start = self.pos
        try:
            found = super().parse_optional_location()
        except RecursionError:
            self.raise_error(_ATTRIBUTES_TOO_DEEP, start)
        steps = ({"(": 1, ")": -1}.get(character, 0) for character in self.source.content[start : self.pos])
        if not isinstance(found, FileLineColLoc) and max(itertools.accumulate(steps, initial=0)) > MAX_NESTING:
            self.raise_error(_ATTRIBUTES_TOO_DEEP, start)
        self.last_location = UnknownLoc() if isinstance(found, UnknownLoc) else found  # never the shared default
        return self.last_location

    def parse_optional_str_literal(self) -> str | None:
        if (token := self._parse_optional_token(MLIRTokenKind.STRING_LIT)) is None:
            return None
        try:
            return StringLiteral.from_span(token.span).bytes_contents.decode(errors="surrogatepass")
        except UnicodeError:
            self.raise_error("this string is not UTF-8", token.span)

    def _keep_input_names(self, function: func.FuncOp) -> None:
        """An input is named after its argument, but a value's name does not keep a suffix such as that of %x_1."""
        if function.is_declaration or not signature.is_public(function) or signature.is_bufferized(function):
            return
        names = [self.argument_names.get(argument, f"input{argument.index}") for argument in function.args]
        given = function.arg_attrs or [DictionaryAttr({})] * len(names)
        if any(stem(name) != name for name in names) and len(given) == len(names):
            function.arg_attrs = ArrayAttr(
                DictionaryAttr({signature.NAME: StringAttr(name), **attributes.data})
                for name, attributes in zip(names, given, strict=True)
            )

    def _explain(self, error: ParseError) -> IRSyntaxError:
        """One of xDSL's errors with a place, and with what its own message lacks."""
        if unknown := _UNKNOWN_OP.fullmatch(error.msg):
            similar = difflib.get_close_matches(unknown[1], [op.name for op in self.ctx.loaded_ops], 1, 0.7)
            start = self.source.content.rfind(unknown[1], self.op_start, self.pos)
            hint = f"Did you mean {similar[0]}?" if similar else ""
            return IRSyntaxError(f"unknown op '{unknown[1]}'", self.place(max(start, self.op_start)), hint)
        message = plain_words(error.msg)
        position = min(error.span.start, len(self.source.content))
        if message.startswith("values used but not defined"):
            name, values = next(iter(self.forward_ssa_references.items()))
            users = [place_of(use.operation) for value in values.values() for use in value.uses]
            place = min(filter(None, users), default=self.place(0))
            hint = "A name can contain '-', so a subtraction needs spaces." if "-" in name else ""
            return IRSyntaxError(f"%{name} is not defined here", place, hint)
        if message.startswith("unexpected character"):
            character = self.source.content[position]
            code = "" if character.isascii() else f" (U+{ord(character):04X})"
            message = f"unexpected character {character!r}{code}"
        elif message.startswith("end of file reached before closing string"):
            message = "this string is not closed"
        elif position == len(self.source.content):
            message = "the text ends too soon" if "block" in message else f"the text ends too soon: {message}"
            position = len(self.source.content.rstrip())
        elif message.startswith("could not parse entire input"):
            message = "expected an op"
        elif message == "in block definition":
            message = "expected an op or '}'"
        return IRSyntaxError(message, self.place(position))


def _restore_properties(function: llvm.FuncOp) -> None:
    """xDSL reads the properties of an llvm.func, such as no_inline, back as attributes, and adds one of its own."""
    for name in function.get_irdl_definition().properties:
        if name in function.attributes and name not in function.properties:
            function.properties[name] = function.attributes.pop(name)
    if function.properties.get("unnamed_addr") == IntegerAttr(0, i64):
        del function.properties["unnamed_addr"]
