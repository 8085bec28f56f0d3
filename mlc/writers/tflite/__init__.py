"""Writing a module as TensorFlow Lite or Circle, which is the same flatbuffer under another identifier.

The tensor passes first tidy the IR. `translator.py` then writes each op through `builder.py`, `finishing.py` drops what
is dead and closes the subgraphs, and `flatbuffer.py` packs the result.
"""

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from mlc.base.errors import UnsupportedError
from mlc.base.limits import deeper_stack
from mlc.dialects import signature
from mlc.dialects.attributes import place_of
from mlc.lowering.cpu import pipelines
from mlc.lowering.tensor.batch_maps import BatchMaps
from mlc.lowering.tensor.drop_derivative_marks import drop_derivative_marks
from mlc.lowering.tensor.legalize import BoolReduceToOr, BroadcastWhere
from mlc.lowering.tensor.simplify import Simplify
from mlc.writers.tflite import control as control  # which register their rules
from mlc.writers.tflite import elementwise as elementwise
from mlc.writers.tflite import finishing, flatbuffer, kernels
from mlc.writers.tflite import indexed as indexed
from mlc.writers.tflite import movement as movement
from mlc.writers.tflite import reductions as reductions
from mlc.writers.tflite.model import Tensor
from mlc.writers.tflite.translator import Translator

_PASSES = (BoolReduceToOr, BroadcastWhere, BatchMaps, Simplify, *pipelines.CLEAN_UP)
_OWN_OPERATORS = ("NON_MAX_SUPPRESSION_V4",)  # that a `ten.with_rule` may name


@deeper_stack()
def encode(module: ModuleOp, format: str) -> bytes:
    """The bytes of a .tflite or a .circle file. State becomes plain inputs and results."""
    function = _prepared(module.clone(), format)
    translator = Translator(format, function)
    main = translator.builder.graph
    names = [port.name for port in signature.inputs(function)]
    main.inputs = [Tensor(*translator.type_of(x), name=name) for x, name in zip(function.args, names, strict=True)]
    main.outputs = [translator.tensor(x) for x in translator.run(function.body.block, main.inputs)]
    finishing.finish(main)
    for tensor, port in zip(main.outputs, signature.outputs(function), strict=True):
        tensor.name = port.name
        while tensor.name in names:  # as that of an argument which is written
            tensor.name += ".written"
    for tensor in (*main.inputs, *main.outputs):
        if tensor.dtype not in kernels.STORED:
            raise translator.builder.refusal(f"it has no tensors of {tensor.dtype}, as {tensor.name!r} is")
    return flatbuffer.encode(main, format)


def _prepared(module: ModuleOp, format: str) -> func.FuncOp:
    function = signature.entry_function(module)
    if not isinstance(function, func.FuncOp) or signature.is_bufferized(function):
        raise UnsupportedError(f"a .{format} file holds tensors, and this module has been lowered further")
    for name in signature.labels(function):
        message = f"a .{format} file cannot hold the result {name!r}, which is strings"
        raise UnsupportedError(message, place_of(function), "Load the model with outputs= for the other results.")
    drop_derivative_marks(function, kept=_OWN_OPERATORS)
    pipelines.run(module, [step() for step in _PASSES])
    return function
