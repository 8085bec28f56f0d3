"""Describe each place that calls a kernel, for `Executable.profile`.

    loop.call @kernel0(%x, %y) {mlc.timed = {name = "kernel0", ops = ["dot"], results = [tensor<8x8xf32>]}}

The pass runs right after bufferisation, when a kernel still shows what it computes. In LLVM IR such a call stands
between two comments, so it costs nothing. A profile puts calls of a clock in their place, and compiles only that much.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import func, gpu
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FileLineColLoc, ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass

from mlc.base.abi import TIMED, Timed
from mlc.base.errors import Place
from mlc.dialects import attributes, loop, signature, types
from mlc.dialects import tensor as ten
from mlc.dialects.attributes import place_of
from mlc.dialects.walking import walk
from mlc.lowering.analysis.access import Reshaping, is_free, is_root
from mlc.lowering.rewriting import ancestors, functions

OUTSIDE = 0  # the number of all that is not a kernel. The places that call one count from 1

_Timeable = loop.CallOp | loop.LaunchOp | loop.ParallelOp | loop.CopyOp | gpu.LaunchFuncOp
_Plumbing = Reshaping | ten.ViewOp | ten.ConstantOp | ten.KeepRowOp


def timed(entry: Operation) -> tuple[Timed, ...]:
    """The description of each timed call in an entry function of the llvm dialect. The first has the number 1."""

    def read(described: Mapping[str, Attribute]) -> Timed:
        ops, results = cast(ArrayAttr[StringAttr], described["ops"]), cast(ArrayAttr[Attribute], described["results"])
        at = described.get("place")
        place = Place(at.filename.data, at.line.data, at.column.data) if isinstance(at, FileLineColLoc) else None
        name = cast(StringAttr, described["name"]).data
        return Timed(name, tuple(op.data for op in ops), tuple(map(types.static_shape, results)), place)

    return tuple(read(site.data) for site in cast(ArrayAttr[DictionaryAttr], entry.attributes.get(TIMED, ())))


def merge_descriptions(sites: Sequence[Operation], successor: Operation) -> None:
    """Give one op the descriptions of those that it replaces."""
    described = [cast(DictionaryAttr, site.attributes.pop(TIMED)).data for site in sites if TIMED in site.attributes]
    if described:
        lists = {key: [cast(ArrayAttr[Attribute], each[key]) for each in described] for key in ("ops", "results")}
        joined = {key: ArrayAttr(dict.fromkeys(itertools.chain(*parts))) for key, parts in lists.items()}
        successor.attributes[TIMED] = DictionaryAttr({**described[0], **joined})


def describe_launches(call: Operation, inlined: Sequence[Operation]) -> None:
    """Give a call's description to each launch on a GPU among the ops that replace it."""
    if TIMED in call.attributes:
        for launch in (inner for op in inlined for inner in walk(op) if isinstance(inner, gpu.LaunchFuncOp)):
            launch.attributes[TIMED] = call.attributes[TIMED]


def _op_names(body: list[Operation]) -> list[str]:
    """The names that describe a kernel: ops with loops of their own first.

    Views count only if there is nothing else.
    """
    ops = [op for op in body if isinstance(op, ten.TensorOp) and not isinstance(op, _Plumbing)]
    ops = [op for op in ops if not is_free(op)] or ops
    ops.sort(key=lambda op: (not is_root(op), not isinstance(op, ten.ReduceOp)))
    names = (f"reduce {op.kind.value}" if isinstance(op, ten.ReduceOp) else op.name.partition(".")[2] for op in ops)
    return list(dict.fromkeys(names))


def _name(op: Operation, maps: list[Operation]) -> str:
    match op:
        case loop.CallOp() | loop.LaunchOp():
            return op.callee.data
        case gpu.LaunchFuncOp():
            return op.kernel.nested_references.data[0].data
        case loop.ParallelOp():
            return f"map{maps.index(op)}"
        case _:
            return "copy"


def _contents(kernels: Iterable[func.FuncOp], *, has_results: bool) -> dict[str, Attribute]:
    body = [op for kernel in kernels for op in walk(kernel)]
    results = (op.input.type for op in body if isinstance(op, ten.WriteOp) and has_results)
    return {"ops": ArrayAttr(map(StringAttr, _op_names(body))), "results": ArrayAttr(results)}


@dataclass(frozen=True)
class TimeKernels(ModulePass):
    """Describe each place that calls a kernel, so that a profile can time it."""

    name = "time-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels = {signature.symbol_name(function): function for function in functions(op)}
        for program in kernels.values():
            if signature.is_bufferized(program) and TIMED not in program.attributes:
                program.attributes[TIMED] = ArrayAttr([])  # which the conversion to LLVM fills
                self.describe(program, kernels)

    def describe(self, program: func.FuncOp, kernels: Mapping[str, func.FuncOp]) -> None:
        sites = [
            site
            for site in walk(program)
            if isinstance(site, _Timeable) and not any(isinstance(outer, loop.OrderFree) for outer in ancestors(site))
        ]
        maps: list[Operation] = [site for site in sites if isinstance(site, loop.ParallelOp)]
        known: dict[tuple[bool, tuple[str, ...]], dict[str, Attribute]] = {}
        for site in sites:
            callees = tuple(call.callee.data for call in walk(site) if isinstance(call, loop.CallOp))
            if (key := (isinstance(site, loop.CallOp), callees)) not in known:
                known[key] = _contents((kernels[name] for name in callees if name in kernels), has_results=key[0])
            entry = {"name": StringAttr(_name(site, maps)), **known[key]}
            if (place := place_of(site)) is not None:
                entry["place"] = attributes.location(place)
            site.attributes[TIMED] = DictionaryAttr(entry)
