"""Transcendental functions for float32 and float64, as arithmetic on whole vectors.

They call no library and read no table, so the same code serves every target. A rare case takes a branch when any lane
needs it and is merged lane by lane, so a result never depends on its neighbours or on the number of lanes.
"""

from collections.abc import Callable

from xdsl.dialects import math
from xdsl.ir import Operation

from mlc.lowering.dsl import Val
from mlc.lowering.kernels.math import exponentials, hyperbolic, logarithms

EXPANSIONS: dict[type[Operation], Callable[..., Val]] = {
    math.ExpOp: exponentials.exp,
    math.LogOp: logarithms.log,
    math.TanhOp: hyperbolic.tanh,
}
