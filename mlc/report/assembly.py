"""Machine code whose instructions know their source lines.

Each LLVM instruction gets debug information, with the number that `Sources` has for its op's place as its line. LLVM
carries that through its passes, and prints it as `.loc` directives. It does not change the code.
"""

import itertools
import re
import time
from collections.abc import Iterator

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from mlc.base import target
from mlc.dialects import gpx
from mlc.dialects.attributes import place_of
from mlc.lowering.llvm.nvvm import to_nvvm_ir
from mlc.lowering.llvm.units import UnitPrinter, print_units
from mlc.report.listings import Change, Line, Row
from mlc.report.page import Stage
from mlc.report.sources import Sources
from mlc.runtime import engine

_COMPILE_UNIT = """
!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!0}
!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = distinct !DICompileUnit(language: DW_LANG_C, file: !2, emissionKind: LineTablesOnly)
!2 = !DIFile(filename: "program", directory: "")
!3 = !DISubroutineType(types: !{})
"""
_FIRST_SCOPE = 1000  # the numbers below are those of the compile unit, and of the printer's own hints
_LOCATION = re.compile(r"\s*\.loc\s+\d+ (\d+)")
_BOOKKEEPING = re.compile(r"\s*(\.(cfi_|file|type|size|text|ident)|\.L(tmp|func_)\w+:$|$)")
_SECTION = re.compile(r'\s*\.(section\s+"?(?P<name>[\w.-]+)|text)')


class _LocatingPrinter(UnitPrinter):
    def __init__(self, sources: Sources) -> None:
        super().__init__(target.current())
        self._sources = sources
        self._scopes: list[str] = []
        self._scope: int | None = None  # of the function that is being printed

    def metadata(self, function: llvm.FuncOp) -> str:
        """A function without a place, such as a polynomial, takes that of each call that it is inlined into."""
        if all(place_of(op) is None for block in function.body.blocks for op in block.ops):
            self._scope = None
            return ""
        self._scope = _FIRST_SCOPE + len(self._scopes)
        fields = 'name: "f", file: !2, type: !3, spFlags: DISPFlagDefinition, unit: !1'
        self._scopes.append(f"!{self._scope} = distinct !DISubprogram({fields})")
        return f" !dbg !{self._scope}"

    def instruction(self, op: Operation) -> str | None:
        text = super().instruction(op)
        if text is None or self._scope is None:
            return text
        return f"{text}, !dbg !DILocation(line: {self._sources.number(place_of(op))}, scope: !{self._scope})"

    def closing_lines(self) -> list[str]:
        return [*super().closing_lines(), _COMPILE_UNIT, *self._scopes]


def stages(module: ModuleOp, sources: Sources) -> Iterator[Stage]:
    """The assembly of a module in the llvm dialect, and the PTX of its kernels if it is for a GPU."""
    start = time.perf_counter()
    units, _ = print_units(module, _LocatingPrinter(sources), threads=1)
    code = engine.units_assembly(units, target.current())
    yield Stage("assembly", "What LLVM makes of the program.", time.perf_counter() - start, list(_rows(code)))
    if gpx.device_module(module) is not None:
        start = time.perf_counter()
        card = target.gpu(target.GPU_ARCHS[0])
        lines = engine.assembly(to_nvvm_ir(module, card).text, card).expandtabs().split("\n")
        rows = list(zip(itertools.repeat(Change.KEPT), (Line(text, 0) for text in lines)))
        yield Stage("ptx", f"What LLVM makes of the kernels for {card.cpu}.", time.perf_counter() - start, rows)


def _rows(code: str) -> Iterator[Row]:
    """The code and its data, without the debug information, which becomes each line's source."""
    source = 0
    is_shown = True
    for text in code.split("\n"):
        if section := _SECTION.match(text):
            is_shown = not (section["name"] or "").startswith((".debug", ".note"))
            source = 0
        if location := _LOCATION.match(text):
            source = int(location[1])
        elif is_shown and not _BOOKKEEPING.match(text):
            is_instruction = text.startswith("\t") and not text.startswith("\t.")
            yield Change.KEPT, Line(text.expandtabs(), source if is_instruction else 0)
