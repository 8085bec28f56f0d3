"""Move each fusion into a function, so that equal kernels are compiled once.

    %y = ten.fusion { ... %x ... }      =>      %y = ten.call @kernel0(%x)
                                                func.func private @kernel0(%x) { ... }

A kernel takes the variables that its sizes follow from, and states its parameters' shapes in terms of them.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base.algebra import INT_MAX, MAX_SIZE, Expr, Var
from mlc.dialects import control as ctl
from mlc.dialects import signature, types
from mlc.dialects import tensor as ten
from mlc.lowering.rewriting import Names, Outliner, captured, functions, identity, rewrite
from mlc.lowering.tensor.name_sizes import NamedSizes


def _rounded(bounds: tuple[int, int]) -> tuple[int, int]:
    """Drop an upper bound that is too large to matter, since it would only tell equal kernels apart."""
    low, high = bounds
    return low, INT_MAX if high > MAX_SIZE else high


@dataclass
class OutlineFusion(RewritePattern):
    module: ModuleOp
    names: Names
    sizes: ten.Sizes = field(default_factory=ten.Sizes)
    kernels: dict[Hashable, str] = field(default_factory=dict[Hashable, str])
    named: dict[Block | None, NamedSizes] = field(default_factory=dict[Block | None, NamedSizes])

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.FusionOp, rewriter: PatternRewriter) -> None:
        shapes = [self.sizes.shape(result) for result in op.results]
        outliner = Outliner()
        named = self.named.setdefault(op.parent, NamedSizes(self.sizes))
        self.pass_in_captures(op, outliner, named if named.apply_to(op) else self.sizes)
        outliner.adopt(list(op.body.block.ops))
        end = ctl.terminator(outliner.block)
        results = end.operands[:]
        outliner.block.erase_op(end)
        kernel = outliner.finish("kernel", results, op)
        if (name := self.kernels.get(key := identity(kernel))) is None:
            name = self.kernels[key] = self.names.fresh("kernel")
            kernel.sym_name = StringAttr(name)
            self.module.body.block.add_op(kernel)
        call = ten.CallOp(name, outliner.arguments, op.result_types, shapes)
        self.sizes.shapes.update(zip(call.results, shapes, strict=True))
        rewriter.replace(op, call)

    def pass_in_captures(self, op: ten.FusionOp, outliner: Outliner, sizes: ten.Sizes) -> None:
        """Pass the variables that sizes follow from, and restate each size inside, so that equal ones stay equal."""
        variables: dict[Var, Expr] = {}

        def inside(e: Expr) -> Expr:
            for var in sorted(e.vars - variables.keys(), key=lambda var: var.key):
                variables[var] = Var(outliner.pass_in(var.payload, _rounded(var.bounds))).expr
            return e.substitute(variables.get)

        restated: dict[SSAValue, SSAValue] = {}
        for value in captured(op):
            restatement: ten.SizeOp | ten.AsShapeOp | None = None
            if types.is_index(value):
                size = inside(self.sizes(value))
                if isinstance(var := size.atom, Var):
                    restated[value] = var.payload
                else:
                    restatement = ten.SizeOp(size)
            else:
                parameter = outliner.pass_in(value)
                if types.is_tensor(value) and None in (like := types.static_shape(value)):
                    restatement = ten.AsShapeOp(parameter, map(inside, sizes.shape(value)), like)
            if restatement is not None:
                restatement.location = op.location
                outliner.block.add_op(restatement)
                restated[value] = restatement.result
        outliner.inner.update(restated)


@dataclass(frozen=True)
class Outline(ModulePass):
    """Turn each fusion into the call of a kernel function, one for all that are equal."""

    name = "outline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pattern = OutlineFusion(op, Names(op))
        for function in functions(op):
            if signature.is_public(function):
                rewrite(function, pattern)
