"""Make a program report which kernel it is in, for `Executable.profile`.

The program takes the address of a timer as one more input, and each place that calls a kernel gets a number:

    loop.call @mlc_tick(%timer, %three)
    loop.call @kernel0(%x, %y)
    loop.call @mlc_tick(%timer, %zero)

The pass runs right after bufferisation, when a kernel still shows what it computes. It leaves the kernels alone, so
they become the same code as without it.
"""

from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects import func, gpu
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FileLineColLoc, ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base.dtypes import I64
from mlc.base.errors import IRError, Place
from mlc.dialects import attributes, loop, signature, types
from mlc.dialects import tensor as ten
from mlc.dialects.attributes import place_of
from mlc.dialects.walking import walk
from mlc.lowering.analysis.access import Relabelling, is_free, is_root
from mlc.lowering.dsl import Buffer, Kernel
from mlc.lowering.rewriting import ancestors, functions

TICK = "mlc_tick"  # (timer, number): the time from now on belongs to that number
OUTSIDE = 0  # the number of all that is not a kernel
TIMED = "mlc.timed"  # the module's list of what the numbers from 1 stand for

_Timeable = loop.CallOp | loop.LaunchOp | loop.ParallelOp | loop.CopyOp | gpu.LaunchFuncOp
_Plumbing = Relabelling | ten.ViewOp | ten.ConstantOp | ten.KeepRowOp


class Timed(NamedTuple):
    """One place that calls a kernel."""

    name: str
    ops: tuple[str, ...]
    shapes: tuple[types.StaticShape, ...]
    place: Place | None


def timed(module: ModuleOp) -> list[Timed]:
    """What the pass has recorded. It outlasts the passes that follow."""

    def read(entry: dict[str, Attribute]) -> Timed:
        ops, results = cast(ArrayAttr[StringAttr], entry["ops"]), cast(ArrayAttr[Attribute], entry["results"])
        at = entry.get("place")
        place = Place(at.filename.data, at.line.data, at.column.data) if isinstance(at, FileLineColLoc) else None
        name = cast(StringAttr, entry["name"]).data
        return Timed(name, tuple(op.data for op in ops), tuple(map(types.static_shape, results)), place)

    return [read(dict(entry.data)) for entry in cast(ArrayAttr[DictionaryAttr], module.attributes[TIMED])]


def _op_names(body: list[Operation]) -> list[str]:
    """Each once: ops with loops of their own, then the rest in order. Movement counts only if there is no other."""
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


def _describe(op: Operation, name: str, kernels: dict[str, func.FuncOp]) -> DictionaryAttr:
    callees = [call.callee.data for call in walk(op) if isinstance(call, loop.CallOp)]
    body = [inner for callee in callees if callee in kernels for inner in kernels[callee].walk()]
    writes = [write for write in body if isinstance(write, ten.WriteOp) and isinstance(op, loop.CallOp)]
    entry: dict[str, Attribute] = {
        "name": StringAttr(name),
        "ops": ArrayAttr(map(StringAttr, _op_names(body))),
        "results": ArrayAttr(write.input.type for write in writes),
    }
    if (place := place_of(op)) is not None:
        entry["place"] = attributes.location(place)
    return DictionaryAttr(entry)


def _add_timer(program: func.FuncOp) -> Buffer:
    block, inputs = program.body.block, cast(ArrayAttr[Attribute], program.attributes[signature.INPUTS])
    port = DictionaryAttr({signature.NAME: StringAttr("mlc.timer"), "type": types.tensor_type((), I64)})
    program.attributes[signature.INPUTS] = ArrayAttr([*inputs, port])
    argument = block.insert_arg(loop.buffer_type(I64), len(block.args))
    argument.name_hint = "timer"
    program.update_function_type()
    return Buffer(Kernel.before(cast(Operation, block.first_op)), argument)


@dataclass(frozen=True)
class TimeKernels(ModulePass):
    """Tell a timer, which becomes the last input, when each kernel starts and ends."""

    name = "time-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if TIMED in op.attributes:
            return
        program = signature.entry_function(op)
        if not isinstance(program, func.FuncOp):
            hint = "Start from the module as it was before it was lowered."
            raise IRError("a program in the llvm dialect cannot be profiled", place_of(program), hint)
        if signature.INPUTS not in program.attributes:
            raise IRError("there are no kernels to time yet: run fuse, outline and bufferize first", place_of(program))
        sites = [
            site
            for site in walk(program)
            if isinstance(site, _Timeable) and not any(isinstance(outer, loop.OrderFree) for outer in ancestors(site))
        ]
        kernels = {signature.symbol_name(function): function for function in functions(op)}
        maps: list[Operation] = [site for site in sites if isinstance(site, loop.ParallelOp)]
        op.attributes[TIMED] = ArrayAttr(_describe(site, _name(site, maps), kernels) for site in sites)
        timer = _add_timer(program)
        k, address = timer.k, timer[0].ssa
        for number, site in enumerate(sites, 1):
            for value, point in ((number, InsertPoint.before(site)), (OUTSIDE, InsertPoint.after(site))):
                tick = loop.CallOp(TICK, [address, k.const(value, I64).ssa])
                tick.location = site.location
                Rewriter.insert_op(tick, point)
        op.body.block.add_op(func.FuncOp.external(TICK, [types.scalar_type(I64)] * 2, []))
