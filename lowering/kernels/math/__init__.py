"""Transcendental functions for float32 and float64, as arithmetic on whole vectors.

They call no library and read no table, so the same code serves every target. A rare case takes a branch when any lane
needs it and is merged lane by lane, so a result never depends on its neighbours or on the number of lanes.
"""

from collections.abc import Callable

from xdsl.dialects import llvm, math
from xdsl.ir import Operation

from mlc.lowering.dsl import Val
from mlc.lowering.kernels.math import angles, exponentials, hyperbolic, logarithms, powers, remainder, trigonometric

EXPANSIONS: dict[type[Operation], Callable[..., Val]] = {
    math.ExpOp: exponentials.exp,
    math.Exp2Op: exponentials.exp2,
    math.ExpM1Op: exponentials.expm1,
    math.ErfOp: exponentials.erf,
    math.LogOp: logarithms.log,
    math.Log2Op: logarithms.log2,
    math.Log10Op: logarithms.log10,
    math.Log1pOp: logarithms.log1p,
    math.SinOp: trigonometric.sin,
    math.CosOp: trigonometric.cos,
    math.TanOp: trigonometric.tan,
    math.AsinOp: angles.asin,
    math.AcosOp: angles.acos,
    math.AtanOp: angles.atan,
    math.Atan2Op: angles.atan2,
    math.SinhOp: hyperbolic.sinh,
    math.CoshOp: hyperbolic.cosh,
    math.TanhOp: hyperbolic.tanh,
    math.AsinhOp: hyperbolic.asinh,
    math.AcoshOp: hyperbolic.acosh,
    math.AtanhOp: hyperbolic.atanh,
    math.CbrtOp: powers.cbrt,
    math.PowFOp: powers.power,
    llvm.FRemOp: remainder.fmod,
}
