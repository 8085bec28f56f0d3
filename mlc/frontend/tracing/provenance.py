"""Which inputs of a program a traced value is computed from."""

from xdsl.ir import BlockArgument, Operation, SSAValue

from mlc.dialects import tensor as ten
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer


def inputs_behind(x: Tracer) -> frozenset[int]:
    """The positions of the inputs whose elements reach x. Those that only lend it their sizes do not count."""
    trace = current()
    seen: set[SSAValue] = set()
    pending = [trace.value(x)]
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            if isinstance(op := value.owner, Operation) and not isinstance(op, ten.DimOp):
                pending += [operand for inner in op.walk() for operand in inner.operands]
    return frozenset(x.index for x in seen if isinstance(x, BlockArgument) and x.block is trace.root.block)
