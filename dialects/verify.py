"""Verification of a whole module, with errors that name the place."""

import math
from collections.abc import Generator
from contextlib import contextmanager

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, NoneAttr, TensorType
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.utils.exceptions import DiagnosticException, VerifyException
from xdsl.utils.hints import isa

from mlc.base.algebra import MAX_ELEMENTS, MAX_SIZE
from mlc.base.errors import IRError
from mlc.base.spec import MAX_RANK
from mlc.dialects import control as ctl
from mlc.dialects import loop, signature, types
from mlc.dialects import tensor as ten
from mlc.dialects.attributes import place_of
from mlc.dialects.calls import CallLikeOp


def verify(module: ModuleOp) -> None:
    """Run each op's verifier, and check what xDSL does not: that definitions come before uses, and calls."""
    functions: dict[str, Operation] = {}
    for op in module.ops:
        with _blaming(op):
            if op.name not in ("func.func", "llvm.func"):
                raise VerifyException("only functions can stand at the top of a module")
            op.verify(verify_nested_ops=False)
            if functions.setdefault(signature.symbol_name(op), op) is not op:
                raise VerifyException(f"@{signature.symbol_name(op)} is defined twice")
    for function in functions.values():
        with _blaming(function):
            _verify_region(function.regions[0], set(), functions)
            if isinstance(function, func.FuncOp):
                _verify_function(function)
            if signature.is_public(function):
                signature.inputs(function)
                signature.outputs(function)


@contextmanager
def _blaming(op: Operation) -> Generator[None]:
    try:
        yield
    except DiagnosticException as error:
        raise IRError(f"{op.name}: {error}", place_of(op)) from None


def _verify_function(function: func.FuncOp) -> None:
    blocks = function.body.blocks
    if not blocks and signature.is_public(function):
        raise VerifyException("a public function needs a body")
    if blocks and (len(blocks) > 1 or not isinstance(blocks[0].last_op, func.ReturnOp)):
        raise VerifyException("the body must be one block that ends with func.return")


def _verify_region(region: Region, visible: set[SSAValue], functions: dict[str, Operation]) -> None:
    defined: list[SSAValue] = []
    if len(region.blocks) > 1:  # only llvm.func has branches, and LLVM checks their dominance
        defined += [result for block in region.blocks for op in block.ops for result in op.results]
    for block in region.blocks:
        defined += block.args
        for argument in block.args:
            _verify_type(argument.type)
    visible.update(defined)
    for op in (op for block in region.blocks for op in block.ops):
        with _blaming(op):
            for operand in op.operands:
                if operand not in visible:
                    name = f"%{operand.name_hint}" if operand.name_hint else "a value"
                    raise VerifyException(f"{name} is used before its definition, or outside its region")
            for result in op.results:
                _verify_type(result.type)
            if op.regions and not isinstance(op, ctl.Op):
                raise VerifyException("cannot stand inside a function")
            for inner in op.regions:
                _verify_region(inner, visible, functions)
            op.verify(verify_nested_ops=False)
            if op.next_op is not None and isinstance(op, ctl.YieldOp | ctl.ConditionOp):
                raise VerifyException("must be the last op of its region")
            if isinstance(op, CallLikeOp):
                _verify_call(op, functions.get(op.callee.data))
        visible.update(op.results)
        defined += op.results
    visible.difference_update(defined)


def _verify_type(value_type: Attribute) -> None:
    if isa(value_type, TensorType):
        types.dtype_of(value_type)
        shape = types.static_shape(value_type)
        sizes = [size for size in shape if size]
        if len(shape) > MAX_RANK or max(sizes, default=0) > MAX_SIZE or math.prod(sizes) > MAX_ELEMENTS:
            raise VerifyException(f"{value_type} is too large")
        if not isinstance(value_type.encoding, NoneAttr):
            raise VerifyException(f"{value_type} has an encoding, which mlc does not support")
    elif isinstance(value_type, loop.BufferType):
        types.dtype_of(value_type.element)


def _verify_call(op: CallLikeOp, callee: Operation | None) -> None:
    if not isinstance(callee, func.FuncOp):
        raise VerifyException(f"there is no function @{op.callee.data}")
    arguments = [types.index] * 2 * isinstance(op, loop.LaunchOp) + [argument.type for argument in op.arguments]
    expected = callee.function_type
    if list(expected.inputs.data) != arguments or expected.outputs.data != op.result_types:
        raise VerifyException(f"the call does not match @{op.callee.data}, which is {expected}")
    if signature.is_public(callee) or (isinstance(op, ten.CallOp) and callee.is_declaration):
        raise VerifyException(f"@{op.callee.data} must be a private function with a body")
