"""What a traced value is computed from, and the value itself where that is nothing but constants."""

from xdsl.ir import BlockArgument, Operation, SSAValue

from mlc.base.dtypes import Array
from mlc.dialects import tensor as ten
from mlc.frontend.tracing.dependencies import Provenance, UnknownValueError
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer


def provenance_of(x: Tracer) -> Provenance:
    trace = current()
    return Provenance(trace.value(x), trace)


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


def value_of(x: Tracer, wanted: str, hint: str = "") -> Array:
    """The elements of a traced value, for Python to use as `wanted`.

    If they depend on something that jit can treat as fixed, such as a size or a captured array, the function is traced
    again with that fixed, and this call does not return.
    """
    trace = current()
    provenance = provenance_of(x)
    if provenance.is_constant:
        return provenance.evaluate()
    error = UnknownValueError(f"{x!r} has no value until the program runs, so cannot be used as {wanted}", hint=hint)
    trace.host.reveal(provenance, error)
    raise error
