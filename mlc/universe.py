"""mlc's dialects and passes for `xdsl-opt`, which finds them through an entry point and imports them on demand.

`cse` and `dce` are left out: xDSL has passes of those names, and they know mlc's ops by their traits.
"""

import importlib
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import Universe

_DIALECTS = ("ten", "ctl", "loop", "llx", "gpx")
_PASSES = """
    convert-upstream drop-derivative-marks bool-reduce-to-or broadcast-where batch-maps split-complex check-sizes
    window-carries simplify map-masked-loops order-updates sink-transposes narrow-products scalarize split-reductions
    pack-operands hoist block-rows speculate unswitch-loops privatize-arrays version-loops interchange-loops
    raise-loops fuse outline bufferize convert-tensor-to-loops merge-kernels peel-borders collapse-loops inline-maps
    group-rows block-sums tile-transposes parallelize vectorize prefetch-rows expand-math convert-loops-to-llvm
    scalarize-on-host raise-loops-for-gpu split-reductions-for-gpu fuse-for-gpu serialize-maps convert-tensor-to-gpu
    inline-maps-for-gpu tile-transposes-for-gpu convert-loops-to-gpu outline-gpu-kernels check-overflow time-kernels
    forward-derivative reverse-derivative lower-to-loops lower-to-gpu lower-to-llvm
"""


def _dialect(name: str) -> Dialect:
    return next(dialect for dialect in importlib.import_module("mlc.dialects.text").DIALECTS if dialect.name == name)


def _pass(spelled: str) -> type[ModulePass]:
    from mlc.passes import PASSES, PIPELINES

    if spelled in PASSES:
        return PASSES[spelled]

    @dataclass(frozen=True)
    class Whole(ModulePass):
        name = spelled

        def apply(self, ctx: Context, op: ModuleOp) -> None:
            for step in PIPELINES[spelled].passes:
                step.apply(ctx, op)

    Whole.__doc__ = PIPELINES[spelled].description
    return Whole


UNIVERSE = Universe(
    all_dialects={name: partial(_dialect, name) for name in _DIALECTS},
    all_passes={name: partial(_pass, name) for name in _PASSES.split()},
)
