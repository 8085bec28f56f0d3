"""From MLIR's own dialects to `ten` and `ctl`.

    %y = linalg.matmul ins(%a, %b : ...) outs(%c : ...)        =>        %p = ten.dot %a, %b
                                                                         %y = ten.add %c, %p

The entry function is traced anew, op by op, with its calls inlined. A scalar or an index becomes a tensor of rank 0, so
one rule serves an op on scalars, on tensors, and in the body of a `linalg.generic`.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.passes import ModulePass

from mlc.base.errors import IRError
from mlc.base.limits import deeper_stack
from mlc.dialects import signature, upstream
from mlc.dialects.attributes import place_of
from mlc.dialects.verify import verify
from mlc.frontend.builder import building
from mlc.frontend.tracing.places import location, placing
from mlc.upstream import arithmetic as arithmetic  # which register their rules
from mlc.upstream import control as control
from mlc.upstream import linalg as linalg
from mlc.upstream import tensors as tensors
from mlc.upstream.interpreter import OPERATORS, Interpreter, as_tensor_type

__all__ = ["OPERATORS", "ConvertUpstream", "convert"]


@deeper_stack()
def convert(module: ModuleOp) -> None:
    """Replace all the functions of a module by one, if it has upstream ops."""
    if not upstream.needs_converting(module):
        return
    entry = _entry(module)
    with location(place_of(entry)), placing(), building() as builder:
        ports = _with_tensor_ports(entry)
        arguments = [builder.input(*port) for port in signature.inputs(ports)]
        results = Interpreter(module).run(entry.body.block, arguments)
        names = [port.name for port in signature.outputs(ports)]
        converted = signature.entry_function(builder.finish(**dict(zip(names, results, strict=True))).ir)
    assert isinstance(converted, func.FuncOp)
    converted.sym_name = entry.sym_name
    converted.res_attrs = _marks(entry, converted)
    converted.detach()
    for op in list(module.ops):
        op.detach()
    module.body.block.add_op(converted)
    verify(module)


def _entry(module: ModuleOp) -> func.FuncOp:
    """@main, or else the only public function that no other calls. In MLIR a function is public by default."""
    for op in module.ops:
        if not isinstance(op, func.FuncOp):
            raise IRError(f"{op.name}: only functions can stand at the top of a module", place_of(op))
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp) and not op.is_declaration}
    called = {op.callee.string_value() for op in module.walk() if isinstance(op, func.CallOp)}
    roots = [op for name, op in functions.items() if name not in called and signature.is_public(op)]
    if "main" not in functions and len(roots) != 1:
        raise IRError("a program needs one public function, or one named @main", place_of(module.body.block.first_op))
    return functions.get("main") or roots[0]


def _with_tensor_ports(function: func.FuncOp) -> func.FuncOp:
    """A function without ops, whose inputs and results have the same names, and are all tensors."""
    sides = function.function_type.inputs, function.function_type.outputs
    inputs, outputs = ([as_tensor_type(each) for each in side] for side in sides)
    twin = func.FuncOp("ports", (inputs, outputs), arg_attrs=function.arg_attrs, res_attrs=function.res_attrs)
    twin.location = function.location
    for argument, own in zip(twin.args, function.args, strict=True):
        argument.name_hint = own.name_hint
    return twin


def _marks(entry: func.FuncOp, converted: func.FuncOp) -> ArrayAttr[DictionaryAttr] | None:
    """The attributes of the results, with what the old function has said of them, such as that one is state."""
    if entry.res_attrs is None or converted.res_attrs is None:
        return converted.res_attrs
    kept = (signature.LABELS, signature.WRITES, signature.STATE)
    pairs = zip(entry.res_attrs, converted.res_attrs, strict=True)
    return ArrayAttr(
        DictionaryAttr({**new.data, **{k: v for k, v in old.data.items() if k in kept}}) for old, new in pairs
    )


@dataclass(frozen=True)
class ConvertUpstream(ModulePass):
    """Turn calls and the ops of arith, math, tensor, scf and linalg into one function of ten and ctl."""

    name = "convert-upstream"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        convert(op)
