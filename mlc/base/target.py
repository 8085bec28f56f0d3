"""What code generation needs to know about a CPU."""

from dataclasses import dataclass
from functools import cache

from llvmlite import binding  # pyright: ignore[reportMissingTypeStubs]


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str  # LLVM's name
    features: str
    vector_bytes: int
    masked_bytes: int  # the narrowest element that can be loaded and stored under a mask; 0 if none can

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")


@cache
def host() -> Target:
    triple, cpu = str(binding.get_process_triple()), str(binding.get_host_cpu_name())
    features = str(binding.get_host_cpu_features().flatten())
    present = set(features.split(","))
    if {"+avx512f", "+avx512bw", "+avx512vl"} <= present:
        return Target(triple, cpu, features, vector_bytes=64, masked_bytes=1)
    if "+avx2" in present:
        return Target(triple, cpu, features, vector_bytes=32, masked_bytes=4)
    return Target(triple, cpu, features, vector_bytes=16, masked_bytes=0)
