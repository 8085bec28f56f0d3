"""How large a program or a file may be. docs/limits.md states these for users."""

import sys
from collections.abc import Generator
from contextlib import contextmanager, suppress

from mlc.base import forking

MAX_RANK = 64
MAX_OPS = 1_000_000  # of a program, and the nodes of a model once its functions are inlined
MAX_LISTED = 4096  # sizes, axes or bounds in one tensor of a model, each of which takes ops of its own
MAX_NESTING = 256  # of loops, branches and maps, of a model's calls, and of attributes and types
MAX_REGION_DEPTH = 2 * MAX_NESTING  # in IR, where lowering adds loops of its own
MAX_LANES = 256  # of a vector in IR; LLVM takes minutes to split a loop of wider ones

MAX_FILE_BYTES = 16 << 30
MAX_STREAM_BYTES = 2 << 30  # of a pipe or a device, which shows its length only by being read
MAX_PROTO_BYTES = (2 << 30) - 1  # of an ONNX or TensorFlow file, which is one protocol buffer
UNPACKED_BYTES = 512 << 20
UNPACKED_RATIO = 32

MAX_WIDENED_BYTES = 64 << 10  # of a constant that is folded to a wider dtype

FRAMES_PER_LEVEL = 32  # Python frames for tracing one level of nesting, with room for the user's own calls
IR_FRAMES = 16 * MAX_REGION_DEPTH  # enough Python frames for any walk over valid IR


def max_unpacked(held: int) -> int:
    """How many bytes may be made from so many, by unpacking them or by folding constants."""
    return min(UNPACKED_BYTES + UNPACKED_RATIO * held, MAX_FILE_BYTES)


def is_widening(held: int, made: int) -> bool:
    """Whether folding would make a constant of `made` bytes from so few, `held`, that it is better left undone."""
    return made > max(MAX_WIDENED_BYTES, 1.5 * held)


def in_units(count: int) -> str:
    """A number of bytes, for a message."""
    power = max(count.bit_length() - 1, 0) // 10
    if power > 6:
        return "over 1024 EiB"
    return f"{count / 1024**power:.4g} {' KMGTPE'[power]}iB" if power else f"{count} bytes"


@contextmanager
def deeper_stack(frames: int = IR_FRAMES) -> Generator[None]:
    """Raise Python's recursion limit for a while, so that the limits above are the ones that a program meets."""
    _add_frames(frames)
    try:
        yield
    finally:
        with suppress(RecursionError, ValueError):  # the user has set a lower limit meanwhile
            _add_frames(-frames)


def _add_frames(frames: int) -> None:
    """Change the recursion limit by an amount. All threads share it, so each adds and takes away its own part."""
    with _lock:
        if sys.getrecursionlimit() < _AMPLE:
            sys.setrecursionlimit(sys.getrecursionlimit() + frames)


_AMPLE = 2**30
_lock = forking.lock()
