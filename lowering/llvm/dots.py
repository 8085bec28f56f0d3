"""The dot products of narrow integers as LLVM IR: the CPU's own instruction where it has one, and else their meaning.

Each is exact. x86 without VNNI adds pairs of products of bytes in 16 bits, so it gets only those that are sure to fit.
"""

from collections.abc import Callable
from typing import NamedTuple

from mlc.base.target import Target


class _Groups(NamedTuple):
    """How a word is read as narrow integers."""

    bits: int
    first_extension: str


_GROUPS = {
    "dot.u8s8": _Groups(8, "zext"),
    "dot.u8s7": _Groups(8, "zext"),
    "dot.s8s8": _Groups(8, "sext"),
    "dot.s16s16": _Groups(16, "sext"),
}


class _X86(NamedTuple):
    """The instructions for vectors of one length."""

    feature: str
    of_bytes: str  # adds pairs of products in 16 bits
    of_shorts: str  # adds pairs of products in 32 bits


_X86_BY_LANES = {
    4: _X86("ssse3", "ssse3.pmadd.ub.sw.128", "sse2.pmadd.wd"),
    8: _X86("avx2", "avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
    16: _X86("avx512bw", "avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
}


class DotProduct:
    """Prints one dot product. `step` prints an instruction, and returns the name of its result."""

    def __init__(self, name: str, lanes: int, target: Target, step: Callable[[str], str]) -> None:
        self.name = name
        self.lanes = lanes
        self.target = target
        self.step = step
        self.groups = _GROUPS[name]
        self.words = f"<{lanes} x i32>"
        self.narrow = f"<{lanes * 32 // self.groups.bits} x i{self.groups.bits}>"

    def instruction(self, sums: str, first: str, second: str) -> str:
        """The last instruction, given the names of the operands."""
        a, b = (f"{self.narrow} {self.step(f'bitcast {self.words} {x} to {self.narrow}')}" for x in (first, second))
        if (accumulating := self._accumulating_intrinsic()) is not None:
            return f"call {self.words} @llvm.{accumulating}({self.words} {sums}, {a}, {b})"
        return f"add {self.words} {sums}, {self._on_x86(a, b) or self._spelled_out(a, b)}"

    def _accumulating_intrinsic(self) -> str | None:
        target = self.target
        bits = 32 * self.lanes
        if self.name == "dot.s8s8" and target.has_signed_dot and bits == 128:
            return "aarch64.neon.sdot.v4i32.v16i8"
        if self.name.startswith("dot.u8") and target.has_vnni and bits in (128, 256, 512):
            return f"x86.avx512.vpdpbusd.{bits}" if bits <= 8 * target.vector_bytes else None
        return None

    def _on_x86(self, a: str, b: str) -> str | None:
        x86 = _X86_BY_LANES.get(self.lanes)
        if x86 is None or not self.target.has_feature(x86.feature) or self.name not in ("dot.u8s7", "dot.s16s16"):
            return None
        if self.name == "dot.u8s7":
            shorts = f"<{2 * self.lanes} x i16>"
            pairs = self.step(f"call {shorts} @llvm.x86.{x86.of_bytes}({a}, {b})")
            a = f"{shorts} {pairs}"
            b = f"{shorts} splat (i16 1)"
        return self.step(f"call {self.words} @llvm.x86.{x86.of_shorts}({a}, {b})")

    def _spelled_out(self, a: str, b: str) -> str:
        group = 32 // self.groups.bits
        wide = f"<{self.lanes * group} x i32>"
        left = self.step(f"{self.groups.first_extension} {a} to {wide}")
        right = self.step(f"sext {b} to {wide}")
        products = self.step(f"mul {wide} {left}, {right}")

        def members(position: int) -> str:
            picks = ", ".join(f"i32 {lane * group + position}" for lane in range(self.lanes))
            return self.step(f"shufflevector {wide} {products}, {wide} poison, {self.words} <{picks}>")

        total = members(0)
        for position in range(1, group):
            total = self.step(f"add {self.words} {total}, {members(position)}")
        return total
