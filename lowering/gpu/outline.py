"""Move the body of each launch into a `gpu.func`, one for all that are equal.

gpx.launch [%blocks, %threads] { ... }      =>      gpu.launch_func @kernels::@kernel0 ...
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import arith, func, gpu
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, SymbolRefAttr, i64
from xdsl.ir import Block, Region
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import Rewriter

from mlc.dialects import control as ctl
from mlc.dialects import gpx, loop, signature, types
from mlc.dialects.index import SIZE_ARGUMENT
from mlc.dialects.walking import walk
from mlc.lowering.cleanup import remove_dead_code, share_subexpressions
from mlc.lowering.dsl import KernelBuilder
from mlc.lowering.dsl.values import index_value
from mlc.lowering.loops.inline_maps import InlineKernel
from mlc.lowering.rewriting import Outliner, captured, functions, identity, rewrite

DEVICE_MODULE = "kernels"
_X = gpu.DimensionAttr(gpu.DimensionEnum.X)


@dataclass
class OutlineLaunch(RewritePattern):
    device: gpu.ModuleOp
    kernels: dict[Hashable, str] = field(default_factory=dict[Hashable, str])

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: gpx.LaunchOp, rewriter: PatternRewriter) -> None:
        k = KernelBuilder.before(op)
        body = op.body.block
        outliner = Outliner()
        blocks, threads = k.symbols.read(op)[0]
        op.rebind([[0, 0]])  # so that only what the body uses counts as captured
        for value in captured(op):
            outliner.pass_in(value, k.symbols(value).bounds if types.is_index(value) else None)
        for argument, kind, count in zip(body.args, (gpu.BlockIdOp, gpu.ThreadIdOp), (blocks, threads), strict=True):
            if argument.first_use is not None:
                outliner.block.add_op(number := kind(_X))
                number.attributes[SIZE_ARGUMENT] = IntegerAttr(min(max(count.bounds[1] - 1, 0), 2**31), i64)
                number.result.name_hint = argument.name_hint
                outliner.inner[argument] = number.result
        outliner.adopt(list(body.ops)[:-1])
        name = self.kernel(outliner.finish("", [], op), min(max(threads.bounds[1], 1), gpx.MAX_THREADS))
        one = k.insert(arith.ConstantOp(IntegerAttr(1, types.index))).result
        grid, block = ([index_value(k, count), one, one] for count in (blocks, threads))
        rewriter.replace(
            op, gpu.LaunchFuncOp(SymbolRefAttr(DEVICE_MODULE, [name]), grid, block, None, outliner.arguments)
        )

    def kernel(self, function: func.FuncOp, most_threads: int) -> str:
        name = f"kernel{len(self.kernels)}"
        if (known := self.kernels.setdefault((identity(function), most_threads), name)) == name:
            Rewriter.replace_op(ctl.terminator(function.body.block), gpu.ReturnOp([]))
            kernel = gpu.FuncOp(name, function.function_type, function.detach_region(0), kernel=True)
            kernel.attributes[gpx.THREAD_LIMIT] = IntegerAttr(most_threads, i64)
            if function.arg_attrs is not None:
                kernel.attributes["arg_attrs"] = function.arg_attrs
            kernel.location = function.location
            self.device.body.block.add_op(kernel)
        return known


def _only_launches(function: func.FuncOp) -> bool:
    """Whether a host function only launches, so may be inlined. One with scratch memory stays, for callers to share."""
    return not any(isinstance(op, loop.ScratchOp | ctl.LoopOp) for op in walk(function))


@dataclass(frozen=True)
class OutlineGPUKernels(ModulePass):
    """Turn each launch into the launch of a function of xDSL's gpu dialect."""

    name = "outline-gpu-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if gpx.device_module(op) is not None:
            return
        device = gpu.ModuleOp.create(properties={"sym_name": StringAttr(DEVICE_MODULE)}, regions=[Region(Block())])
        pattern, hosts = OutlineLaunch(device), functions(op)
        for function in hosts:
            rewrite(function, pattern)
        op.body.block.add_op(device)
        short = {signature.symbol_name(f): f for f in hosts if not signature.is_public(f) and _only_launches(f)}
        for function in hosts:
            if signature.symbol_name(function) not in short:
                rewrite(function, InlineKernel(short))
                share_subexpressions(function)
                remove_dead_code(function)
        for function in short.values():
            Rewriter.erase_op(function)
