"""The kernel DSL: Python that reads as an algorithm, and builds `loop`, `ctl` and `arith` ops as it runs.

    def running_total(k: KernelBuilder, x: Buffer, out: Buffer, n: Expr) -> None:
        total = k.var(k.const(0, x.dtype))
        with k.range(0, n) as i:
            total.value += x[i]
            out[i] = total.value

Sizes and offsets are expressions of the algebra; data are `Val`s. An op without effects is built once, in the
outermost loop where its operands exist.
"""

from mlc.lowering.dsl.kernel import Accumulator, Buffer, KernelBuilder, Variable
from mlc.lowering.dsl.values import Operand, Val

__all__ = ["Accumulator", "Buffer", "KernelBuilder", "Operand", "Val", "Variable"]
