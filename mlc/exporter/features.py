"""The test that an exported model makes of the x86 CPU that it finds itself on."""

from typing import NamedTuple

from mlc.base.dtypes import I64, U32
from mlc.base.target import Target
from mlc.lowering.dsl import Val
from mlc.runtime.native import Native

BASELINE = '"target-cpu"="x86-64" "target-features"="+sse2"'
"""The attributes of a function that every x86-64 can run."""

_EAX, _EBX, _ECX, _EDX = range(4)
# The registers that the system must save, as bits of XCR0.
_AVX_STATE = 0x6
_AVX512_STATE = 0xE6
_APX_STATE = 1 << 19
_OSXSAVE = 27  # the bit of leaf 1 that says whether XCR0 can be read
_EXTENDED = 0x8000_0000  # the first of the second range of leaves


class Feature(NamedTuple):
    """Where `cpuid` reports a feature, by LLVM's name for it."""

    name: str
    leaf: int
    subleaf: int
    register: int
    bit: int
    state: int


def _features(leaf: int, subleaf: int, register: int, bits: dict[str, int], state: int = 0) -> list[Feature]:
    return [Feature(name, leaf, subleaf, register, bit, state) for name, bit in bits.items()]


# Those whose instructions LLVM chooses for ordinary code, roughly from the oldest to the newest.
FEATURES = (
    *_features(1, 0, _ECX, {"sse3": 0, "ssse3": 9, "sse4.1": 19, "sse4.2": 20, "popcnt": 23}),
    *_features(1, 0, _ECX, {"avx": 28, "fma": 12, "f16c": 29}, _AVX_STATE),
    *_features(7, 0, _EBX, {"avx2": 5}, _AVX_STATE),
    *_features(7, 0, _EBX, {"bmi": 3, "bmi2": 8, "adx": 19}),
    *_features(1, 0, _ECX, {"movbe": 22, "pclmul": 1}),
    *_features(_EXTENDED + 1, 0, _ECX, {"sahf": 0, "lzcnt": 5, "sse4a": 6, "prfchw": 8, "tbm": 21}),
    *_features(_EXTENDED + 1, 0, _ECX, {"xop": 11, "fma4": 16}, _AVX_STATE),
    *_features(7, 0, _EBX, {"avx512f": 16, "avx512dq": 17, "avx512cd": 28}, _AVX512_STATE),
    *_features(7, 0, _EBX, {"avx512bw": 30, "avx512vl": 31, "avx512ifma": 21}, _AVX512_STATE),
    *_features(7, 0, _ECX, {"avx512vbmi": 1, "avx512vbmi2": 6, "avx512vnni": 11}, _AVX512_STATE),
    *_features(7, 0, _ECX, {"avx512bitalg": 12, "avx512vpopcntdq": 14}, _AVX512_STATE),
    *_features(7, 0, _ECX, {"gfni": 8, "vpclmulqdq": 10}),
    *_features(7, 0, _EDX, {"avx512fp16": 23}, _AVX512_STATE),
    *_features(7, 1, _EAX, {"avx512bf16": 5}, _AVX512_STATE),
    *_features(7, 1, _EAX, {"avxvnni": 4, "avxifma": 23}, _AVX_STATE),
    *_features(7, 1, _EDX, {"avxvnniint8": 4, "avxneconvert": 5, "avxvnniint16": 10}, _AVX_STATE),
    *_features(7, 1, _EDX, {"egpr": 21}, _APX_STATE),
    *_features(0x24, 0, _EBX, {"avx10.2": 1}, _AVX512_STATE),  # the low byte is the version
)

# LLVM has no intrinsic for `cpuid`, and llvmlite can assemble inline code only for the host's architecture.
_MACHINE_CODE = {
    "mlc_cpuid": (  # (leaf, subleaf, where to store the four registers)
        "53",  # push rbx
        "49 89 d0",  # mov r8, rdx
        "89 f8",  # mov eax, edi
        "89 f1",  # mov ecx, esi
        "0f a2",  # cpuid
        "41 89 00",  # mov [r8], eax
        "41 89 58 04",  # mov [r8 + 4], ebx
        "41 89 48 08",  # mov [r8 + 8], ecx
        "41 89 50 0c",  # mov [r8 + 12], edx
        "5b",  # pop rbx
        "c3",  # ret
    ),
    "mlc_xcr0": (
        "31 c9",  # xor ecx, ecx
        "0f 01 d0",  # xgetbv
        "c3",  # ret
    ),
}
ROUTINES = tuple(_MACHINE_CODE)


def routines() -> str:
    """The LLVM IR that defines `ROUTINES`."""
    lines: list[str] = []
    for name, instructions in _MACHINE_CODE.items():
        code = bytes.fromhex(" ".join(instructions))
        text = "".join(f"\\{byte:02X}" for byte in code)
        lines.append(f'@{name} = internal constant [{len(code)} x i8] c"{text}", section ".text", align 16\n')
    return "".join(lines)


def needed_by(cpu: Target) -> list[Feature]:
    return [feature for feature in FEATURES if cpu.is_x86 and cpu.has_feature(feature.name)]


def _cpuid(k: Native, leaf: int, subleaf: int) -> list[Val]:
    """The four registers that `cpuid` gives for a leaf. They are zero if this CPU does not have that leaf."""
    registers = k.scratch(4, U32)
    k.call("mlc_cpuid", leaf & _EXTENDED, 0, k.address(registers))
    has_leaf = registers[_EAX] >= leaf
    k.call("mlc_cpuid", leaf, subleaf, k.address(registers))
    return [has_leaf.select(registers[register].astype(I64), 0) for register in range(4)]


def are_present(k: Native, features: list[Feature]) -> list[Val]:
    """For each feature, whether this CPU has it and the system supports it."""
    leaves = dict.fromkeys([(1, 0), *((feature.leaf, feature.subleaf) for feature in features)])
    registers = {leaf: _cpuid(k, *leaf) for leaf in leaves}
    saved = k.var(k.word(0))
    with k.when((registers[1, 0][_ECX] & 1 << _OSXSAVE).ne(0)):
        saved.value = k.call("mlc_xcr0")

    def is_present(feature: Feature) -> Val:
        register = registers[feature.leaf, feature.subleaf][feature.register]
        return (register & 1 << feature.bit).ne(0) & (saved.value & feature.state).eq(feature.state)

    return [is_present(feature) for feature in features]
