"""Say what went wrong in a launch, from the state in which it stopped."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from mlc.base.errors import Error, Place
from mlc.dialects.gpx import MAX_THREADS, WARP
from mlc.runtime.simulator import layout
from mlc.runtime.simulator.accesses import MAX_ATOMICS
from mlc.runtime.simulator.layout import Fault, State, Thread, Wait, records, state
from mlc.runtime.simulator.memory import DeviceMemory, against, window_of
from mlc.runtime.simulator.printer import Description
from mlc.runtime.simulator.status import Refusal, Status

_MOST_RUNS = 4  # of thread numbers in a list


def refusal(kernel: Description, memory: DeviceMemory) -> Refusal:
    """The error for the fault that has stopped a launch, with the thread, the address and the user's line."""
    fault = Fault(state[State.FAULT])
    thread = int(state[State.THREAD])
    block = f"in {kernel.name}, block {state[State.BLOCK]}"
    if fault == Fault.FRAMES:
        return Refusal(Status.OUT_OF_MEMORY, f"out of memory: the host cannot hold the threads of {kernel.name}")
    if fault == Fault.BARRIER:
        waits = _waits(kernel, range(state[State.THREADS]))
        return Refusal(Status.LAUNCH_FAILED, f"divergent barrier {block}:\n{waits}")
    if fault == Fault.WARP:
        waits = _waits(kernel, range(thread, thread + WARP))
        return Refusal(Status.LAUNCH_FAILED, f"divergent warp {block}: all {WARP} lanes must take part\n{waits}")

    point = kernel.points[int(state[State.POINT])]
    address = int(state[State.ADDRESS]) % 2**64
    width = int(state[State.WIDTH])
    kind, where = _describe(kernel, memory, address, width)
    status = Status.ILLEGAL_ADDRESS
    more = ""
    if fault == Fault.RACE:
        stamp = int(state[State.RIVAL])
        kind = "race"
        status = Status.LAUNCH_FAILED
        where = _describe(kernel, memory, address, 0)[1]
        rival = kernel.points[stamp >> layout.THREAD_BITS & (1 << layout.POINT_BITS) - 1]
        more = _at(f"No barrier separates it from thread {stamp % MAX_THREADS}'s {rival.action}", rival.place)
    elif fault == Fault.SPIN:
        kind = "endless wait"
        status = Status.LAUNCH_TIMEOUT
        more = f"It has run {MAX_ATOMICS} atomics in a row. A thread cannot wait for one that may not have started."
    elif address % point.alignment and kind == "out of bounds":
        kind = "misaligned"
        status = Status.MISALIGNED_ADDRESS
        where = f"{where}, is not aligned to {point.alignment}"
    report = f"{kind} {block}, thread {thread}: {point.action} of {width} bytes at {address:#x}, {where}"
    return Refusal(status, str(Error(report, point.place, more)))


def _at(text: str, place: Place | None) -> str:
    return str(Error(text, place))


def _describe(kernel: Description, memory: DeviceMemory, address: int, width: int) -> tuple[str, str]:
    if (window := window_of(address)) is None or window >= len(kernel.regions):
        return memory.describe(address, width)
    space, size, _ = kernel.regions[window]
    return "out of bounds", against(
        address - layout.window_start(window), width, size, f"{size} bytes of {space} memory"
    )


def _waits(kernel: Description, threads: range) -> str:
    """A line for each thing that some of these threads are doing."""
    groups: dict[int | None, list[int]] = defaultdict(list)
    for thread in threads:
        groups[int(records[thread, Thread.WAIT]) if thread < state[State.THREADS] else None].append(thread)
    lines: list[str] = []
    for wait, members in groups.items():
        if wait is None or wait == Wait.FINISHED:
            lines.append(f"{_listed(members)}: {'not in the block' if wait is None else 'finished'}")
        else:
            point = kernel.points[wait >> layout.WAIT_BITS]
            lines.append(_at(f"{_listed(members)}: waiting at this {point.action}", point.place))
    return "\n".join(lines)


def _listed(threads: Sequence[int]) -> str:
    """A list of threads in words, such as "threads 0-15, 32"."""
    runs = [[thread for _, thread in run] for _, run in itertools.groupby(enumerate(threads), lambda p: p[1] - p[0])]
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    shown = texts if len(texts) <= _MOST_RUNS else [*texts[:_MOST_RUNS], "..."]
    return f"{'threads' if len(threads) > 1 else 'thread'} {', '.join(shown)}"
