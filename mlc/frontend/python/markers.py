"""Functions that tell jit something about a program, and do next to nothing outside it."""

from typing import Any

import numpy as np

from mlc.base import constants
from mlc.frontend.tracing import promotion
from mlc.frontend.tracing.tracer import Traced


def constant(value: Any) -> Any:
    """An array that jit compiles in, so that it can be folded and packed, instead of reading it in every call.

    Inside a jitted function, it has the elements that it had when the function was first traced. Outside, it gives a
    read-only copy, which every function that captures it compiles in.
    """
    if isinstance(value, Traced):
        return value
    copy = constants.frozen(promotion.concrete(value))
    return copy if isinstance(value, np.ndarray | list | tuple) else value


def prange(*bounds: Any) -> range:
    """`range`, with your word that the iterations of the loop over it are independent of one another."""
    return range(*bounds)
