"""What a file from elsewhere may hold: the ops whose every access to memory is checked.

Those are the public ops of `ten` and `ctl`, and the scalar arithmetic that is defined for all operands. The internal
tensor ops take their sizes on trust, and everything below tensors computes its own addresses.
"""

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

from mlc.base.errors import IRError
from mlc.dialects import control as ctl
from mlc.dialects import signature
from mlc.dialects import tensor as ten
from mlc.dialects.attributes import place_of

_ARITHMETIC = """
    constant select index_cast bitcast cmpi cmpf addi subi muli andi ori xori minsi maxsi minui maxui
    addf subf mulf divf negf extsi extui trunci extf truncf sitofp uitofp
"""
_CHECKED_OPS = frozenset(
    [
        *(op.name for op in (func.FuncOp, func.ReturnOp, *ctl.Control.operations)),
        *(op.name for op in ten.Tensor.operations if op not in ten.INTERNAL_OPS),
        *(f"arith.{name}" for name in _ARITHMETIC.split()),
    ]
)
_HARMLESS = (ctl.PROMISED, ctl.CHECKPOINT, ten.TAPE)  # attributes
_HINT = "It can touch any memory. If you trust the file, pass trusted=True to mlc.load, or --trusted to mlc-run."


def require_checked(module: ModuleOp) -> None:
    """Refuse a module that could touch memory which is not its own. One that passes has its sizes checked anew."""
    for function in module.ops:
        function.attributes.pop(signature.SIZES_CHECKED, None)
        for op in function.walk():
            if (unchecked := _unchecked_part(op)) is not None:
                problem = f"this file holds lowered IR, which is not checked: {unchecked}"
                raise IRError(problem, place_of(op), hint=_HINT)


def _unchecked_part(op: Operation) -> str | None:
    if op.name not in _CHECKED_OPS:
        return op.name
    if any(map(_is_promise, op.properties.values())):
        return f"the flags of {op.name}"
    claims = (name for name in op.attributes if name.startswith(("mlc.", "loop.", "gpx.")) and name not in _HARMLESS)
    return next((f"the attribute {name}" for name in claims), None)


def _is_promise(attribute: Attribute) -> bool:
    """Whether it lets LLVM assume something of a value, such as that it has not overflowed."""
    return isinstance(attribute, arith.FastMathFlagsAttr | arith.IntegerOverflowAttr) and bool(attribute.data)
