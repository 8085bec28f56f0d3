"""Verification of a whole module, with errors that name the place."""

import graphlib
import math
import re
from collections.abc import Generator
from contextlib import contextmanager

from xdsl.dialects import arith, func, gpu, llvm
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, NoneAttr, TensorType, UnregisteredOp, VectorType, bf16, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import DiagnosticException, VerifyException
from xdsl.utils.hints import isa

from mlc.base.algebra import MAX_ELEMENTS, MAX_SIZE
from mlc.base.dtypes import DTYPES, is_complex
from mlc.base.errors import Error, IRError
from mlc.base.limits import MAX_LANES, MAX_RANK, MAX_REGION_DEPTH, deeper_stack
from mlc.dialects import control as ctl
from mlc.dialects import gpx, loop, signature, types, upstream
from mlc.dialects import tensor as ten
from mlc.dialects.attributes import place_of
from mlc.dialects.calls import CallLikeOp
from mlc.dialects.index import IndexedOp, Symbols

TOO_DEEP = "the IR is nested too deeply"
REGIONS_TOO_DEEP = f"{TOO_DEEP}: the limit is {MAX_REGION_DEPTH} regions"

_MAX_MESSAGE = 500
_SCALARS = frozenset([types.index, bf16, *(types.scalar_type(dtype) for dtype in DTYPES if not is_complex(dtype))])
_ON_REGISTERS = ("llvm", "llx")  # the dialects that know nothing of tensors

_MISSING_SPACE = re.compile(r"^(Expected '[^']+')(?=\w)")  # xDSL joins the token to its context


def plain_words(message: str) -> str:
    """One of xDSL's messages in the form of ours: one line, which starts in lower case and has no full stop."""
    message = " ".join(message.split())
    if len(message) > _MAX_MESSAGE:
        message = message[:_MAX_MESSAGE] + " [...]"
    message = _MISSING_SPACE.sub(r"\1 ", message)
    return re.sub(r"^[A-Z](?![A-Z])", lambda initial: initial[0].lower(), message).rstrip(".!")


@deeper_stack()
def verify(module: ModuleOp) -> None:
    """Run each op's verifier, and check what xDSL does not: that definitions come before uses, types, and calls."""
    with _blaming(module):
        if len(module.regions) != 1 or len(module.body.blocks) != 1 or module.body.block.args:
            raise VerifyException("must be one block, without arguments")
    if upstream.needs_converting(module):
        _verify_upstream(module)
        return
    kernels: dict[str, Operation] = {}
    if (device := gpx.device_module(module)) is not None:
        with _blaming(device):
            device.verify_()
            kernels = _verify_functions(list(device.body.block.ops), {})
    _verify_functions([op for op in module.ops if op is not device], kernels)
    with _blaming(module):
        module.verify_()


def _verify_upstream(module: ModuleOp) -> None:
    """Verify by xDSL's own rules. What mlc cannot take of such a module is refused when it is converted."""
    for op in module.walk(region_first=True):
        with _blaming(op):
            op.verify(verify_nested_ops=False)


def _verify_functions(ops: list[Operation], kernels: dict[str, Operation]) -> dict[str, Operation]:
    functions: dict[str, Operation] = {}
    for op in ops:
        with _blaming(op):
            if op.name not in ("func.func", "llvm.func") and not (op.name == "gpu.func" and gpx.runs_on_device(op)):
                raise VerifyException("only functions can stand at the top of a module")
            op.verify_()
            if functions.setdefault(signature.symbol_name(op), op) is not op:
                raise VerifyException(f"@{signature.symbol_name(op)} is defined twice")
    callees = {function: _FunctionVerifier(function, functions, kernels).run() for function in functions.values()}
    try:
        graphlib.TopologicalSorter(callees).prepare()
    except graphlib.CycleError as error:
        function: Operation = error.args[1][0]
        message = f"@{signature.symbol_name(function)} calls itself, and recursion is not supported"
        raise IRError(message, place_of(function)) from None
    return functions


@contextmanager
def _blaming(op: Operation) -> Generator[None]:
    try:
        yield
    except Error:
        raise
    except DiagnosticException as error:
        raise IRError(f"{op.name}: {plain_words(str(error))}", place_of(op)) from None
    except RecursionError:
        raise IRError(TOO_DEEP, place_of(op)) from None
    except Exception as error:  # some of xDSL's verifiers take for granted what the generic form does not ensure
        raise IRError(f"{op.name}: this op is malformed", place_of(op)) from error


class _FunctionVerifier:
    def __init__(self, function: Operation, functions: dict[str, Operation], kernels: dict[str, Operation]) -> None:
        self.function = function
        self.kernels = kernels
        self.functions = functions
        self.visible: set[SSAValue] = set()
        self.callees: list[Operation] = []

    def run(self) -> list[Operation]:
        """Verify the function, and give those that it calls."""
        function = self.function
        with _blaming(function):
            if isinstance(function, func.FuncOp):
                _verify_function(function)
            elif isinstance(function, llvm.FuncOp):
                _verify_llvm_function(function)
            self.region(function.regions[0])
            if signature.is_public(function):
                signature.inputs(function)
                signature.labels(function)  # which reads the outputs too
        return self.callees

    def region(self, region: Region, depth: int = 0) -> None:
        if depth > MAX_REGION_DEPTH:
            raise VerifyException(REGIONS_TOO_DEEP)
        defined: list[SSAValue] = [argument for block in region.blocks for argument in block.args]
        for argument in defined:
            self.type(argument.type)
        if len(region.blocks) > 1:  # only llvm.func has branches, and LLVM checks their dominance
            defined += [result for block in region.blocks for op in block.ops for result in op.results]
        self.visible.update(defined)
        for block in region.blocks:
            for op in block.ops:
                with _blaming(op):
                    self.op(op, depth)
                self.visible.update(op.results)
                defined += op.results
            if region.parent is self.function:  # any other op knows which terminator it needs
                _verify_terminated(block)
        self.visible.difference_update(defined)

    def op(self, op: Operation, depth: int) -> None:
        for operand in op.operands:
            if operand not in self.visible:
                name = f"%{operand.name_hint}" if operand.name_hint else "a value"
                raise VerifyException(f"{name} is used before its definition, or outside its region")
        for result in op.results:
            self.type(result.type)
        _verify_placement(op)
        for region in op.regions:
            self.region(region, depth + 1)
        op.verify_()
        if isinstance(op, IndexedOp) and len(getattr(op, "symbols", op.symbol_values)) != op.symbol_count:
            raise VerifyException("the index operands do not match the symbols in the expressions")
        if isinstance(op, arith.ConstantOp) and isa(op.value, IntegerAttr) and op.value.value.data.bit_length() > 64:
            raise VerifyException("the value does not fit in 64 bits")
        if isinstance(op, CallLikeOp):
            _verify_call(op, self.functions.get(op.callee.data))
            self.callees.append(self.functions[op.callee.data])
        if isinstance(op, gpu.LaunchFuncOp):
            _verify_launch(op, self.kernels)

    def type(self, value_type: Attribute) -> None:
        if isa(value_type, TensorType):
            _verify_tensor(value_type)
        elif not isinstance(self.function, func.FuncOp | gpu.FuncOp) or value_type.name.startswith(
            ("llvm.", "loop.slot")
        ):
            return  # LLVM has the last word on its own types
        elif isinstance(value_type, loop.BufferType):
            _verify_scalar(value_type.element)
            types.dtype_of(value_type.element)
        elif isa(value_type, VectorType):
            _verify_scalar(value_type.element_type)
            lanes = value_type.get_shape()
            if len(lanes) != 1 or not 0 < lanes[0] <= MAX_LANES or value_type.get_num_scalable_dims():
                raise VerifyException(f"{value_type} is not supported: a vector has from 1 to {MAX_LANES} lanes")
        else:
            _verify_scalar(value_type)


def _verify_function(function: func.FuncOp) -> None:
    blocks = function.body.blocks
    function_type = function.function_type
    if function.sym_visibility is not None and function.sym_visibility.data not in ("public", "private"):
        raise VerifyException(f"a function is public or private, not '{function.sym_visibility.data}'")
    if not blocks and signature.is_public(function):
        raise VerifyException("a public function needs a body")
    if blocks and (len(blocks) > 1 or not any(isinstance(op, func.ReturnOp) for op in reversed(blocks[0].ops))):
        raise VerifyException("the body must be one block that ends with func.return")
    for attributes, values in ((function.arg_attrs, function_type.inputs), (function.res_attrs, function_type.outputs)):
        if attributes is not None and len(attributes) != len(values):
            raise VerifyException("the function has attributes for more or fewer values than it has")


def _verify_llvm_function(function: llvm.FuncOp) -> None:
    if function.visibility_ != IntegerAttr(0, i64) or function.unnamed_addr is not None:
        raise VerifyException("visibility and unnamed_addr are not supported")


def _verify_terminated(block: Block) -> None:
    if block.last_op is None or not block.last_op.has_trait(IsTerminator):
        raise VerifyException("every block must end with a terminator")


def _verify_placement(op: Operation) -> None:
    if isinstance(op, UnregisteredOp):  # which only mlc-opt lets in, and only on request
        return
    dialect = op.dialect_name()
    if op.regions and not isinstance(op, ctl.Op):
        raise VerifyException("cannot stand inside a function")
    if dialect == "builtin":
        raise VerifyException("not supported")
    is_for_host = isinstance(op, gpx.LaunchOp | gpx.ReadOp | gpu.LaunchFuncOp)
    if dialect in ("gpu", "gpx") and is_for_host == gpx.runs_on_device(op):
        raise VerifyException("only the host can run it" if is_for_host else "only a thread of a GPU can run it")
    if dialect in _ON_REGISTERS and any(map(types.is_tensor, (*op.operands, *op.results))):
        raise VerifyException("does not work on tensors: use an op of the ten dialect")
    if op.next_op is not None and (op.successors or op.has_trait(IsTerminator)):
        raise VerifyException("must be the last op of its block")
    if isinstance(op, ctl.YieldOp | ctl.ConditionOp) and not isinstance(op.parent_op(), ctl.Op):
        raise VerifyException("cannot end a function")


def _verify_scalar(value_type: Attribute) -> None:
    if value_type not in _SCALARS:
        raise VerifyException(
            f"{value_type} is not supported: use a tensor of known rank, index, i1, i8 to i64, f16, f32 or f64"
        )


def _verify_tensor(tensor: TensorType) -> None:
    types.dtype_of(tensor)
    shape = types.static_shape(tensor)
    sizes = [size for size in shape if size]
    if len(shape) > MAX_RANK:
        raise VerifyException(f"a tensor has at most {MAX_RANK} axes, not {len(shape)}")
    if max(sizes, default=0) > MAX_SIZE or math.prod(sizes) > MAX_ELEMENTS:
        raise VerifyException(f"{tensor} is too large")
    if not isinstance(tensor.encoding, NoneAttr):
        raise VerifyException(f"{tensor} has an encoding, which mlc does not support")


def _verify_launch(op: gpu.LaunchFuncOp, kernels: dict[str, Operation]) -> None:
    kernel = kernels.get(".".join(name.data for name in op.kernel.nested_references))
    if not isinstance(kernel, gpu.FuncOp):
        raise VerifyException(f"there is no kernel {op.kernel}")
    if kernel.function_type.inputs.data != tuple(argument.type for argument in op.kernelOperands):
        raise VerifyException(f"the launch does not match {op.kernel}, which is {kernel.function_type}")
    flat = (op.gridSizeY, op.gridSizeZ, op.blockSizeY, op.blockSizeZ)
    if len(op.operands) != 6 + len(op.kernelOperands) or op.results or any(Symbols()(size) != 1 for size in flat):
        raise VerifyException("only plain launches with one dimension are supported")


def _verify_call(op: CallLikeOp, callee: Operation | None) -> None:
    if not isinstance(callee, func.FuncOp):
        raise VerifyException(f"there is no function @{op.callee.data}")
    item_range = [types.index, types.index] if isinstance(op, loop.LaunchOp) else []
    arguments = [*item_range, *(argument.type for argument in op.arguments)]
    expected = callee.function_type
    if list(expected.inputs.data) != arguments or expected.outputs.data != op.result_types:
        raise VerifyException(f"the call does not match @{op.callee.data}, which is {expected}")
    if signature.is_public(callee) or (isinstance(op, ten.CallOp) and callee.is_declaration):
        raise VerifyException(f"@{op.callee.data} must be a private function with a body")
