"""What code generation needs to know about a processor. A pass or a kernel asks `current()`."""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache

from llvmlite import binding  # pyright: ignore[reportMissingTypeStubs]

from mlc.base.errors import DomainError

LINE_BYTES = 64  # of a cache


@dataclass(frozen=True)
class Target:
    """A CPU or a GPU to generate code for: LLVM's description of it, and the width of its vectors."""

    triple: str
    cpu: str  # LLVM's name
    features: str
    vector_bytes: int
    masked_bytes: int  # the narrowest element that can be loaded and stored under a mask; 0 if none can

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_linux(self) -> bool:
        return "linux" in self.triple

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and self.vector_bytes < 64 else 32

    def has_feature(self, name: str) -> bool:
        """Whether the CPU has the feature that LLVM knows by this name."""
        return f"+{name}" in self.features.split(",")

    @property
    def has_avx512(self) -> bool:
        return self.has_feature("avx512f")

    @property
    def has_vnni(self) -> bool:
        """Whether one instruction adds four products of an unsigned and a signed byte, at the full vector width."""
        return self.has_feature("avx512vnni" if self.vector_bytes == 64 else "avxvnni")

    @property
    def has_signed_dot(self) -> bool:
        """Whether one instruction adds four products of signed bytes."""
        return self.has_feature("dotprod")

    @property
    def has_ldexp(self) -> bool:
        """Whether one instruction multiplies by a power of two. Elsewhere LLVM calls the C library for each lane."""
        return self.has_avx512

    @property
    def has_fast_gather(self) -> bool:
        """Whether the gather instruction beats a load for each lane.

        It does not on AMD or on Ice Lake, and code for x86-64-v3 may meet either. On Ice Lake it does win a lone gather
        of 32-bit elements, but loses with 64 bits and in tree walks.
        """
        return self.masked_bytes > 0 and not self.cpu.startswith(("znver", "icelake", "x86-64-v3"))


_X86 = "x86_64-unknown-linux-gnu"
_V2 = "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+sahf"
_V3 = f"{_V2},+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe"
_V4 = f"{_V3},+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"
_PORTABLE = {
    "x86-64-v2": (_X86, "x86-64-v2", _V2),
    "x86-64-v3": (_X86, "x86-64-v3", _V3),
    "x86-64-v4": (_X86, "x86-64-v4", _V4),
    "aarch64": ("aarch64-unknown-linux-gnu", "generic", "+neon"),
}
CPUS = ("host", *_PORTABLE)


@cache
def host() -> Target:
    features = str(binding.get_host_cpu_features().flatten())
    return _with_features(str(binding.get_process_triple()), str(binding.get_host_cpu_name()), features)


def cpu(name: str) -> Target:
    """The target for one of the names in `CPUS`. Any other is refused, as LLVM ends the process on an unknown one."""
    if name not in CPUS:
        raise DomainError(f"unknown cpu {name!r}", hint=f"Use one of {', '.join(CPUS)}.")
    return host() if name == "host" else _with_features(*_PORTABLE[name])


def _with_features(triple: str, cpu: str, features: str) -> Target:
    present = set(features.split(","))
    if {"+avx512f", "+avx512bw", "+avx512vl"} <= present:
        return Target(triple, cpu, features, vector_bytes=64, masked_bytes=1)
    if "+avx2" in present:
        return Target(triple, cpu, features, vector_bytes=32, masked_bytes=4)
    return Target(triple, cpu, features, vector_bytes=16, masked_bytes=0)


_current: ContextVar[Target] = ContextVar("target")


def current() -> Target:
    """The CPU that code is being lowered for: this one, except inside `lowering_for`."""
    return _current.get(host())


@contextmanager
def lowering_for(cpu: Target) -> Generator[None]:
    """Make this the CPU that passes lower for, in the calling thread alone."""
    token = _current.set(cpu)
    try:
        yield
    finally:
        _current.reset(token)


GPU_ARCHS = ("sm_80", "sm_86", "sm_87", "sm_89", "sm_90")  # a newer card's driver compiles the PTX of the last


def gpu(arch: str) -> Target:
    """The target for one of `GPU_ARCHS`. Any other is refused, as LLVM ends the process on an unknown one."""
    if arch not in GPU_ARCHS:
        hint = f"Use one of {', '.join(GPU_ARCHS)}. The PTX for {GPU_ARCHS[-1]} also runs on every newer card."
        raise DomainError(f"unknown arch {arch!r}", hint=hint)
    return Target("nvptx64-nvidia-cuda", arch, "+ptx78", vector_bytes=16, masked_bytes=0)


def portable() -> Target:
    """A stand-in for any CPU. It has no special instructions, and LLVM fits its vectors to the real ones."""
    return Target(_X86, "x86-64", "", vector_bytes=32, masked_bytes=0)
