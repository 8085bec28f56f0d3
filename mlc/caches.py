"""Giving back the memory that mlc keeps in order to be quick."""

import gc

from mlc import sharing
from mlc.gradients import api as gradients
from mlc.jitting import jitted
from mlc.runtime import program
from mlc.runtime.cuda import program as device_program


def clear_caches() -> None:
    """Free compiled code that is not in use, idle buffers and the GPU's pool.

    A jitted function compiles again at its next call. An `Executable` keeps its code and its state. Calls that are in
    progress in other threads go on, and the cache on disk stays.
    """
    jitted.forget_compilations()
    sharing.forget_recent()
    gradients.recent.cache_clear()
    gc.collect()  # a compilation and its native function refer to each other
    program.free_idle_memory()
    device_program.free_idle_memory()
