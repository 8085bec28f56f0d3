"""Copying the ops of a finished program into the trace."""

from collections.abc import Sequence

from xdsl.ir import Block, SSAValue

from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer


def inlined(body: Block, arguments: Sequence[Tracer], *, keeps_places: bool) -> list[Tracer]:
    """Copy a function's body into the trace, applied to these arguments, and give its results.

    With `keeps_places` each op keeps its own place. Otherwise errors name the line that is being traced.
    """
    trace = current()
    copies: dict[SSAValue, SSAValue] = {}
    for parameter, x in zip(body.args, arguments, strict=True):
        copies[parameter] = trace.value(x)
        if copies[parameter].type != parameter.type:  # The parameter has a `?` for a size that is known here.
            retyped = ten.AsShapeOp(trace.value(x), x.sizes, types.static_shape(parameter))
            copies[parameter] = trace.add(retyped).result
    *steps, end = body.ops
    for op in steps:
        copy = trace.add(op.clone(copies))
        if keeps_places:
            copy.location = op.location
        else:
            for inner in copy.walk():
                inner.location = copy.location
    return [trace.tensor(copies[result]) for result in end.operands]
