"""The machine's name and its ceilings: the float32 multiply-add rate and the bandwidth of its memory."""

import ctypes
import os
import platform
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import llvmlite.binding  # pyright: ignore[reportMissingTypeStubs]
import numpy as np

llvm: Any = llvmlite.binding

FMA, READ, COPY = "float32 FMA, GFLOP/s", "Memory read, GB/s", "Memory copy (read + written), GB/s"
CHAINS = 12  # independent accumulators: more than latency times ports, fewer than the registers
FMA_TRIPS = 20_000_000
MEMORY_BYTES = 512 << 20  # far more than a cache holds
REPEATS = 7


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{found[1] if found else platform.machine()} ({llvm.get_host_cpu_name()})"


def thread_count() -> int:
    """As many as mlc takes."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(os.environ.get("MLC_NUM_THREADS") or cpus)


def loop(name: str, vector: str, step: str) -> str:
    """LLVM IR of a function that does `step` for each chain `#` in each trip, to make `%new#` of `%old#`."""

    def each(lines: str) -> str:
        return "\n".join(lines.replace("#", str(chain)) for chain in range(CHAINS))

    return f"""
    define void @{name}(ptr %source, ptr %target, i64 %trips) {{
    entry:
      %factor = load {vector}, ptr %source
      {each(f"%start# = load volatile {vector}, ptr %source")}
      br label %loop
    loop:
      %i = phi i64 [0, %entry], [%next, %loop]
      {each(f"%old# = phi {vector} [%start#, %entry], [%new#, %loop]")}
      {each(f"%from# = getelementptr [{CHAINS} x {vector}], ptr %source, i64 %i, i64 #")}
      {each(f"%to# = getelementptr [{CHAINS} x {vector}], ptr %target, i64 %i, i64 #")}
      {each(step)}
      %next = add i64 %i, 1
      %more = icmp ult i64 %next, %trips
      br i1 %more, label %loop, label %exit
    exit:
      {each(f"store volatile {vector} %new#, ptr %target")}
      ret void
    }}"""


def loops(lanes: int) -> str:
    vector = f"<{lanes} x float>"
    steps = {
        "fma": f"%new# = call {vector} @llvm.fmuladd.v{lanes}f32({vector} %factor, {vector} %factor, {vector} %old#)",
        "read": f"%item# = load {vector}, ptr %from#\n%new# = fadd {vector} %old#, %item#",
        "copy": f"%new# = load {vector}, ptr %from#\nstore {vector} %new#, ptr %to#, !nontemporal !0",
    }
    return "\n".join([*(loop(name, vector, step) for name, step in steps.items()), "!0 = !{i32 1}"])


def aligned_ones(size: int) -> np.ndarray:
    array = np.ones(size // 4 + 16, np.float32)
    return array[-array.ctypes.data % 64 // 4 :]


def best_seconds(tasks: list[Callable[[], object]]) -> float:
    """The shortest time to run the tasks side by side. They must release the GIL."""
    times = list[float]()
    with ThreadPoolExecutor(len(tasks)) as pool:
        for _ in range(REPEATS):
            start = time.perf_counter()
            for future in [pool.submit(task) for task in tasks]:
                future.result()
            times.append(time.perf_counter() - start)
    return min(times)


def limits(threads: int) -> dict[str, dict[str, float]]:
    """Each ceiling, on one thread and on `threads`."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    module = llvm.parse_assembly(loops(lanes))
    module.verify()
    host = llvm.Target.from_default_triple()
    machine = host.create_target_machine(cpu=llvm.get_host_cpu_name(), features=features.flatten(), opt=3)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    source, target = aligned_ones(MEMORY_BYTES), aligned_ones(MEMORY_BYTES)
    trip_bytes = 4 * lanes * CHAINS

    def rate(name: str, count: int, per_trip: int) -> float:
        """Billions a second, of something that happens `per_trip` times in a trip."""
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
        function = signature(engine.get_function_address(name))
        share = MEMORY_BYTES // trip_bytes // count
        trips = FMA_TRIPS if name == "fma" else share
        offsets = [thread * share * trip_bytes for thread in range(count)]
        seconds = best_seconds(
            [partial(function, source.ctypes.data + at, target.ctypes.data + at, trips) for at in offsets]
        )
        return per_trip * trips * count / seconds / 1e9

    measures = {FMA: ("fma", 2 * lanes * CHAINS), READ: ("read", trip_bytes), COPY: ("copy", 2 * trip_bytes)}
    return {
        label: {str(count): rate(name, count, per_trip) for count in sorted({1, threads})}
        for label, (name, per_trip) in measures.items()
    }
