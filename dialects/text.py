"""Modules to text and back, at every stage."""

import io
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects import func, llvm, math
from xdsl.dialects.builtin import ArrayAttr, Builtin, ModuleOp
from xdsl.ir import Attribute, Operation

from mlc.base.constants import Constant
from mlc.base.errors import IRError, Place
from mlc.base.limits import MAX_OPS, deeper_stack
from mlc.dialects import control, gpx, llx, loop, tensor, upstream, upstream_arith
from mlc.dialects.attributes import place_of
from mlc.dialects.constants import ConstantAttr, is_resource
from mlc.dialects.parser import IRSyntaxError, ModuleParser
from mlc.dialects.printer import ModulePrinter
from mlc.dialects.verify import verify

DIALECTS = (
    *(Builtin, func.Func, upstream_arith.Arith, math.Math, llvm.LLVM),
    *(tensor.Tensor, control.Control, loop.Loop, llx.LLVMExtension, gpx.GPU, gpx.GPUExtension),
)

_SECTION_START = re.compile(r"^[ \t]*\{-#", re.MULTILINE)
_SECTION = re.compile(r"\s*\{-#\s*dialect_resources\s*:\s*\{\s*builtin\s*:\s*\{([^{}]*+)\}\s*\}\s*#-\}(?:\s|//.*)*+")
_RESOURCE = re.compile(r'\s*([A-Za-z_][\w$.]*)\s*:\s*"0x([0-9A-Fa-f]{8})([0-9A-Fa-f]*+)"\s*,?\s*')
_ALIGNMENT_PREFIX = "40000000"  # an MLIR resource begins with its alignment, here 64, as a little-endian i32
_WRAPPERS = 3  # the module, its function and the return, which tracing does not count
_NAME = f"(?:{'|'.join([*(dialect.name for dialect in DIALECTS), *upstream.NAMES])})\\.[\\w.]++"
# An op's name in either form, or else a string or a comment, in which none counts.
_OP_NAME = re.compile(rf'(?<![\w$.%@!#^-])({_NAME})(?! *=)|"({_NAME})"\(|"(?:[^"\\\n]|\\.)*+"?|//.*')


def context() -> Context:
    result = Context()
    for dialect in DIALECTS:
        result.load_dialect(dialect)
    upstream.register(result)
    return result


def parse(
    text: str,
    name: str = "<string>",
    *,
    resources: Mapping[str, bytes] | None = None,
    first_line: int = 1,
    ctx: Context | None = None,
    check: bool = True,
    implicit_module: bool = True,
) -> ModuleOp:
    """Parse and verify. `resources` holds the bytes of large constants, where the text does not."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if start := _SECTION_START.search(text):
        text, section = text[: start.start()], text[start.start() :]
        resources = _parse_resources(section, Place(name, first_line + text.count("\n"), 1))
    if len(text) > MAX_OPS:
        _count_ops(text, name, first_line)
    parser = ModuleParser(ctx or context(), text, name, resources or {}, first_line)
    with deeper_stack():
        module = parser.run(implicit_module)
    if check:
        verify(module)  # while every location is still a position in this text, which is what would be at fault
    for op, stated in parser.stated.items():
        op.location = stated
    return module


def _count_ops(text: str, name: str, first_line: int) -> None:
    """Refuse too many ops in seconds, where the parser would take minutes to reach the last."""
    starts = (match.start() for match in _OP_NAME.finditer(text) if match[1] or match[2])
    if (start := next(itertools.islice(starts, MAX_OPS + _WRAPPERS, None), None)) is not None:
        raise IRError(f"the IR has more than {MAX_OPS:,} ops", Place(name, first_line + text.count("\n", 0, start), 1))


def _parse_resources(section: str, place: Place) -> dict[str, bytes]:
    whole = _SECTION.fullmatch(section)
    entries = whole[1].strip() if whole else None
    resources: dict[str, bytes] = {}
    position = 0
    while entries and (entry := _RESOURCE.match(entries, position)) and len(entry[3]) % 2 == 0:
        resources[entry[1]], position = bytes.fromhex(entry[3]), entry.end()
    if entries is None or position < len(entries):
        raise IRSyntaxError("the resource section is malformed or cut short", place)
    return resources


def constants(module: ModuleOp) -> Iterator[tuple[Operation, Constant]]:
    """Every constant array in the module, with the op that holds it."""
    with deeper_stack():
        ops = list(module.walk())
    for op in ops:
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


def to_text(
    module: ModuleOp,
    *,
    locations: bool = False,
    resources: bool = False,
    printer: type[ModulePrinter] = ModulePrinter,
    **printer_options: Any,
) -> str:
    stream = io.StringIO()
    with deeper_stack():
        printer(stream, print_debuginfo=locations, **printer_options).print_op(module)
    stream.write("\n")
    if resources and (large := resources_of(module)):
        entries = (f'      {name}: "0x{_ALIGNMENT_PREFIX}{data.hex().upper()}"' for name, data in large.items())
        stream.write("\n{-#\n  dialect_resources: {\n    builtin: {\n" + ",\n".join(entries) + "\n    }\n  }\n#-}\n")
    return stream.getvalue()
