"""Replace transcendental functions by polynomials, which work on whole vectors where a C library's functions do not.

    %y = math.exp %x : vector<8xf32>    =>      %y = loop.call @exp_8xfloat32_0(%x)

Each polynomial is built once for each type, and LLVM inlines it. `kernels/math/` has the formulas.
"""

from dataclasses import dataclass, field
from typing import cast

from xdsl.context import Context
from xdsl.dialects import func, gpu, llvm
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from mlc.base import dtypes, target
from mlc.base.algebra import INT_MAX
from mlc.base.dtypes import F32, F64, I32, I64, DType
from mlc.dialects import control as ctl
from mlc.dialects import gpx, llx, loop, types
from mlc.dialects.walking import walk
from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.kernels.math import EXPANSIONS
from mlc.lowering.rewriting import Names, rewrite


@dataclass
class CallPolynomial(RewritePattern):
    module: ModuleOp | gpu.ModuleOp
    names: Names
    built: dict[tuple[str, DType, int], str] = field(default_factory=dict[tuple[str, DType, int], str])

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if type(op) not in EXPANSIONS:
            return
        k = KernelBuilder.before(op)
        dtype = types.dtype_of(op.results[0])
        lanes = types.lanes_of(op.results[0])
        wide = max(dtype, F32, key=lambda d: d.itemsize)
        padded = 1 << (lanes - 1).bit_length()
        arguments = [k.wrap(operand).astype(wide).padded(padded, 1).ssa for operand in op.operands]
        call = k.insert(loop.CallOp(self.function(op, wide, padded), arguments, [arguments[0].type]))
        result = Val(k, wide, call.results[0])
        rewriter.replace(op, [], [(result if padded == lanes else result.shuffle(range(lanes))).astype(dtype).ssa])

    def function(self, op: Operation, dtype: DType, lanes: int) -> str:
        if (key := (op.name, dtype, lanes)) not in self.built:
            value_type = types.register_type(dtype, lanes)
            block = Block(arg_types=[value_type] * len(op.operands))
            k = KernelBuilder(block)
            k.insert(func.ReturnOp(EXPANSIONS[type(op)](k, *map(k.wrap, block.args)).ssa))
            name = self.built[key] = self.names.fresh(f"{op.name.partition('.')[2]}_{lanes}x{dtype}_")
            function = func.FuncOp(name, (block.arg_types, [value_type]), Region(block), "private")
            function.attributes[loop.PLAIN] = UnitAttr()
            self.module.body.block.add_op(function)
        return self.built[key]


def _is_slow_conversion(op: Operation) -> bool:
    """Whether the op saturates a float to an int64 on x86, which takes many steps, and for a vector lane by lane."""
    if not isinstance(op, llx.IntrinsicOp) or op.intrinsic.data != "fptosi.sat":
        return False
    if isinstance(branch := op.parent_op(), ctl.IfOp) and ctl.RARE in branch.attributes:
        return False
    if isinstance(op.parent_op(), llvm.FuncOp) or gpx.runs_on_device(op):
        return False
    return types.dtype_of(op.results[0]) == I64 and target.current().is_x86


class ConvertSmallFloats(RewritePattern):
    """Convert with the plain instruction, and saturate only on a rare path, for floats that are out of its range."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not _is_slow_conversion(op):
            return
        k = KernelBuilder.before(op)
        x = k.wrap(op.operands[0]).astype(F64)
        narrow = I64 if x.lanes == 1 or target.current().has_avx512 else I32
        limit = dtypes.float64_bits(2.0 ** (dtypes.bits(narrow) - 1))
        is_large = (x.view(I64) & INT_MAX) >= limit

        (result,) = k.branch(
            is_large.any(), lambda: [x.intrinsic("fptosi.sat", dtype=I64)], lambda: [x.astype(narrow).astype(I64)]
        )
        cast(Operation, result.ssa.owner).attributes[ctl.RARE] = ctl.MARK
        rewriter.replace(op, [], [result.ssa])


@dataclass(frozen=True)
class ExpandMath(ModulePass):
    """Replace exp, log, sin and the like by polynomials that work on whole vectors."""

    name = "expand-math"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        sides = ((gpx.device_module(op), target.gpu(target.GPU_ARCHS[0])), (op, target.current()))
        for module, processor in sides:  # each side of a GPU program has its own
            with target.lowering_for(processor):
                if module is not None and any(map(_needs_expansion, walk(module))):
                    rewrite(module, CallPolynomial(module, Names(module)), ConvertSmallFloats())


def _needs_expansion(op: Operation) -> bool:
    return type(op) in EXPANSIONS or _is_slow_conversion(op)
