"""Print a program as several modules of LLVM IR, which threads can compile side by side.

Each unit also says how hard LLVM should work on it. mlc has already hoisted, shared and vectorised the code of most
kernels, so a few clean-up passes give the speed that all of LLVM's do. A function that reads memory which it also
writes, as the user's own loops do, gains from LLVM's analysis of memory and gets the full pipeline.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import gpu, llvm
from xdsl.dialects.builtin import ModuleOp

from mlc.base import abi
from mlc.base.abi import Site, Unit
from mlc.base.target import Target
from mlc.lowering.llvm.text import Printer

LEAST_LINES = 100  # that repay the fixed cost of a unit

_SYMBOL = re.compile(r'@(?:"[^"]*"|[\w.]+)')


@dataclass(frozen=True)
class _Function:
    lines: Sequence[str]
    declaration: str | None  # for the other units, or None if each that needs the function has a copy
    needs_all_passes: bool


class UnitPrinter(Printer):
    """Keeps the text of each function apart, and lets other units call the kernels."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.functions: dict[str, _Function] = {}

    def function(self, function: llvm.FuncOp) -> None:
        start = len(self.lines)
        super().function(function)
        is_copied = not function.body.blocks or (_is_internal(function) and not function.no_inline)
        declaration = None if is_copied else self.declaration(function)
        printed = _Function(self.lines[start:], declaration, abi.UPDATES_MEMORY in function.attributes)
        self.functions[self.symbols[function.sym_name.data]] = printed

    def header(self, function: llvm.FuncOp) -> str:
        text = super().header(function)
        return text.replace("internal", "hidden", 1) if _is_internal(function) and function.no_inline else text

    def with_copies(self, symbol: str) -> dict[str, bool]:
        """The symbols that a function leads to, and whether its unit must hold their text."""
        found = {symbol: True}
        pending = [symbol]
        while pending:
            for used in _SYMBOL.findall("\n".join(self.functions[pending.pop()].lines)):
                if used in self.functions and used not in found:
                    found[used] = self.functions[used].declaration is None
                    if found[used]:
                        pending.append(used)
        return found

    def unit(self, symbols: Sequence[str]) -> str:
        reached = {used: has_text for symbol in symbols for used, has_text in self.with_copies(symbol).items()}
        lines = [self.lines[0]]
        for symbol, has_text in reached.items():
            function = self.functions[symbol]
            lines += function.lines if has_text or symbol in symbols else [str(function.declaration)]
        return "\n".join([*lines, *self.closing_lines()]) + "\n"


def _is_internal(function: llvm.FuncOp) -> bool:
    return function.linkage.linkage.data == "internal"


def _shares(sizes: dict[str, int], most: int) -> list[list[str]]:
    """Deal the functions out into shares of about equal size, the largest first."""
    count = min(most, len(sizes), max(sum(sizes.values()) // LEAST_LINES, 1))
    shares: list[list[str]] = [[] for _ in range(count)]
    totals = [0] * count
    for symbol in sorted(sizes, key=sizes.__getitem__, reverse=True):
        lightest = totals.index(min(totals))
        shares[lightest].append(symbol)
        totals[lightest] += sizes[symbol]
    return shares


def to_units(module: ModuleOp, target: Target, threads: int) -> tuple[list[Unit], tuple[Site, ...]]:
    """All that runs on the CPU, and the checks in it. The units that take longest come first."""
    return print_units(module, UnitPrinter(target), threads)


def print_units(module: ModuleOp, printer: UnitPrinter, threads: int) -> tuple[list[Unit], tuple[Site, ...]]:
    sites = printer.print([op for op in module.ops if not isinstance(op, gpu.ModuleOp)]).sites
    units: list[Unit] = []
    for needs_all_passes in (True, False):
        sizes = {
            symbol: len(function.lines)
            for symbol, function in printer.functions.items()
            if function.declaration is not None and function.needs_all_passes == needs_all_passes
        }
        units += [Unit(printer.unit(share), needs_all_passes) for share in _shares(sizes, threads)]
    return sorted(units, key=lambda unit: -len(unit.text)), sites
