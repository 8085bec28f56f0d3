"""xDSL's printer, made exact: what it prints parses back to the same program, and then prints the same."""

import re
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.printer import Printer

from mlc.dialects.attributes import IntsAttr, NumberAttr, WordAttr

_NOT_IN_NAMES = re.compile(r"[^\w$.-]", re.ASCII)
_COUNTERS = re.compile(r"(_[0-9]+)+$")
_OWN_DIALECTS = ("ten.", "ctl.", "loop.", "llx.", "gpx.")


def stem(name: str) -> str:
    """A value's name in ASCII, without the suffixes that tell equal names apart."""
    return _COUNTERS.sub("", _NOT_IN_NAMES.sub("_", name))


class ModulePrinter(Printer):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.all_generic = self.print_generic_format
        self.ages: dict[SSAValue, int] = {}  # the order in which values were first printed

    def print_op(self, op: Operation) -> None:
        outer = self.print_generic_format
        self.print_generic_format = self.all_generic or (bool(op.attributes) and _omits_attributes(op))
        if op.name in ("llvm.func", "gpu.func"):  # which xDSL does not know to be a scope of names, as func.func is
            self.enter_scope()
            super().print_op(op)
            self.exit_scope()
        else:
            super().print_op(op)
        self.print_generic_format = outer

    def print_ssa_value(self, value: SSAValue) -> str:
        if value not in self.ages:
            self.ages[value] = len(self.ages)
            if name := stem(value.name_hint or ""):
                count = self.ssa_names[name] = self.ssa_names.get(name, 0) + 1
                self._ssa_values[value] = name if count == 1 else f"{name}_{count - 1}"
            else:
                self._ssa_values[value] = self._get_new_valid_name_id()
        return super().print_ssa_value(value)

    def print_attribute(self, attribute: Attribute) -> None:
        outer = self.print_generic_format
        self.print_generic_format |= isinstance(attribute, IntsAttr | NumberAttr | WordAttr)  # for their brackets
        super().print_attribute(attribute)
        self.print_generic_format = outer

    def print_string_literal(self, string: str) -> None:
        def escaped(character: str) -> str:
            if character.isprintable() and character not in '"\\':
                return character
            return "".join(f"\\{byte:02X}" for byte in character.encode(errors="surrogatepass"))

        plain = string.isprintable() and '"' not in string and "\\" not in string
        self.print_string(f'"{string if plain else "".join(map(escaped, string))}"')


def _omits_attributes(op: Operation) -> bool:
    """Whether the op's own syntax is written by hand, and has no place for an attribute dictionary."""
    return (
        op.name.startswith(_OWN_DIALECTS)
        and op.name != "ctl.for"
        and isinstance(op, IRDLOperation)
        and op.get_irdl_definition().assembly_format is None
    )
