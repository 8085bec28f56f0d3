"""Modules to text and back, at every stage."""

import bisect
import io
import re
from collections.abc import Iterator, Mapping
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects import arith, func, llvm, math
from xdsl.dialects.builtin import ArrayAttr, Builtin, ModuleOp, UnknownLoc
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError

from mlc.base.constants import Constant
from mlc.base.errors import Error, IRError, Place
from mlc.dialects import control, llx, loop, tensor
from mlc.dialects.attributes import location, place_of
from mlc.dialects.constants import ConstantAttr, is_resource
from mlc.dialects.verify import verify

DIALECTS = (
    *(Builtin, func.Func, arith.Arith, math.Math, llvm.LLVM),
    *(tensor.Tensor, control.Control, loop.Loop, llx.LLVMExtension),
)

_SECTION_START = re.compile(r"^\{-#", re.MULTILINE)
_SECTION = re.compile(r"\{-#\s*dialect_resources\s*:\s*\{\s*builtin\s*:\s*\{([^{}]*)\}\s*\}\s*#-\}(?:\s|//.*)*")
_RESOURCE = re.compile(r'\s*([A-Za-z_][\w$.]*)\s*:\s*"0x([0-9A-Fa-f]{8})([0-9A-Fa-f]*)"\s*,?\s*')
_ALIGNMENT_PREFIX = "40000000"  # an MLIR resource begins with its alignment, here 64, as a little-endian i32


def context() -> Context:
    result = Context()
    for dialect in DIALECTS:
        result.load_dialect(dialect)
    return result


def decode(data: bytes, name: str) -> str:
    """The text of a file, which is UTF-8 unless a byte order mark says UTF-16."""
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8")
    except UnicodeDecodeError as error:
        raise IRError(
            "this is not IR: it is not UTF-8 text", Place(name, data.count(b"\n", 0, error.start) + 1)
        ) from None


class _Parser(Parser):
    """Gives each op its position in the text as its location, unless it states one."""

    def __init__(self, ctx: Context, text: str, name: str, resources: Mapping[str, bytes], first_line: int) -> None:
        self.resources = resources
        self.file = name
        self.first_line = first_line
        self.line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self.op_start = 0
        self.arguments = (ctx, text, name)

    def place(self, position: int) -> Place:
        line = bisect.bisect_right(self.line_starts, position) - 1
        return Place(self.file, self.first_line + line, position - self.line_starts[line] + 1)

    def parse_operation(self) -> Operation:
        self.op_start = start = self.pos
        op = super().parse_operation()
        if isinstance(op.location, UnknownLoc):
            op.location = location(self.place(start))
        return op

    def run(self) -> ModuleOp:
        try:
            super().__init__(*self.arguments)  # which reads the first token, so can fail
            return self.parse_module()
        except ParseError as error:
            raise self._explain(error) from None
        except RecursionError:
            raise IRError("the IR is nested too deeply", self.place(self.op_start)) from None
        except Exception as error:  # xDSL's constructors refuse ill-formed ops with all kinds of exception
            cause = error.message if isinstance(error, Error) else str(error).strip().partition("\n")[0]
            raise IRError(cause or "this op is malformed", self.place(self.op_start)) from None

    def _explain(self, error: ParseError) -> IRError:
        if error.msg.startswith("values used but not defined"):
            name, values = next(iter(self.forward_ssa_references.items()))
            users = [place_of(use.operation) for value in values.values() for use in value.uses]
            return IRError(f"%{name} is not defined here", min(filter(None, users), default=self.place(0)))
        message = "expected an op" if error.msg.startswith("Could not parse entire input") else error.msg
        return IRError(message, self.place(error.span.start))


def parse(
    text: str,
    name: str = "<string>",
    *,
    resources: Mapping[str, bytes] | None = None,
    first_line: int = 1,
    ctx: Context | None = None,
    check: bool = True,
) -> ModuleOp:
    """Parse and verify. `resources` holds the bytes of large constants, where the text does not."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if start := _SECTION_START.search(text):
        text, section = text[: start.start()], text[start.start() :]
        resources = _parse_resources(section, Place(name, first_line + text.count("\n"), 1))
    module = _Parser(ctx or context(), text, name, resources or {}, first_line).run()
    if check:
        verify(module)
    return module


def _parse_resources(section: str, place: Place) -> dict[str, bytes]:
    whole = _SECTION.fullmatch(section)
    entries = whole[1].strip() if whole else None
    resources: dict[str, bytes] = {}
    position = 0
    while entries and (entry := _RESOURCE.match(entries, position)) and len(entry[3]) % 2 == 0:
        resources[entry[1]], position = bytes.fromhex(entry[3]), entry.end()
    if entries is None or position < len(entries):
        raise IRError("the resource section is malformed or cut short", place)
    return resources


def constants(module: ModuleOp) -> Iterator[tuple[Operation, Constant]]:
    """Every constant array in the module, with the op that holds it."""
    for op in module.walk():
        for attribute in (*op.properties.values(), *op.attributes.values()):
            items = cast(ArrayAttr[Attribute], attribute).data if isinstance(attribute, ArrayAttr) else (attribute,)
            yield from ((op, item.data) for item in items if isinstance(item, ConstantAttr))


def require_program(module: ModuleOp, name: str) -> None:
    if not module.ops:
        raise IRError("there is no function here", Place(name, 1, 1))


def require_data(module: ModuleOp) -> None:
    for op, constant in constants(module):
        if constant.stored is None:
            raise IRError(
                f"the data of constant {constant.digest} is missing: this text elides large constants",
                place_of(op),
                hint="str(module) leaves them out. Use module.save(path), or the output of mlc-opt.",
            )


def resources_of(module: ModuleOp) -> dict[str, bytes]:
    """The bytes of each large constant, little-endian, by the name that the text gives it."""
    large = {c.digest: c.stored for _, c in constants(module) if is_resource(c) and c.stored is not None}
    return {name: array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes() for name, array in large.items()}


def to_text(module: ModuleOp, *, locations: bool = False, resources: bool = False, **printer_options: Any) -> str:
    stream = io.StringIO()
    Printer(stream, print_debuginfo=locations, **printer_options).print_op(module)
    stream.write("\n")
    if resources and (large := resources_of(module)):
        entries = (f'      {name}: "0x{_ALIGNMENT_PREFIX}{data.hex().upper()}"' for name, data in large.items())
        stream.write("\n{-#\n  dialect_resources: {\n    builtin: {\n" + ",\n".join(entries) + "\n    }\n  }\n#-}\n")
    return stream.getvalue()
