"""Running rewrite patterns, and small edits that many of them make."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from xdsl.context import Context
from xdsl.dialects import arith, func, gpu
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp, UnknownLoc, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base.algebra import INT_MAX
from mlc.dialects import control as ctl
from mlc.dialects import llx, loop, signature
from mlc.dialects import tensor as ten
from mlc.dialects.equivalence import fingerprint
from mlc.dialects.index import SIZE_ARGUMENT
from mlc.dialects.walking import walk

_Op = TypeVar("_Op", bound=Operation)


def rewrite(root: Operation, *patterns: RewritePattern, repeat: bool = False) -> None:
    """Apply the first pattern that matches to each op inside `root`, in program order.

    With `repeat`, new and changed ops are visited again. Unlike with xDSL's walker, a new op gets the location of the
    op that was matched, an error comes out without the printed module attached, and a pattern may move whole regions.
    """
    pending = deque(walk(root.regions[0]))
    if not pending:
        return
    queued = set(pending)
    op = pending[0]

    def revisit(changed: Operation) -> None:
        if repeat and changed not in queued:
            queued.add(changed)
            pending.appendleft(changed)

    def inserted(new: Operation) -> None:
        if isinstance(new.location, UnknownLoc):
            new.location = op.location
        revisit(new)

    rewriter = PatternRewriter(op)
    rewriter.operation_insertion_handler.append(inserted)
    rewriter.operation_modification_handler.append(revisit)
    while pending:
        queued.remove(op := pending.popleft())
        if op.parent is None:  # erased meanwhile
            continue
        rewriter.has_done_action = False
        rewriter.insertion_point = InsertPoint(op.parent, op)
        for pattern in patterns:
            pattern.match_and_rewrite(op, rewriter)
            if rewriter.has_done_action:
                break


@dataclass(frozen=True)
class FunctionPass(ModulePass):
    """A pass that takes one function at a time."""

    name: ClassVar[str]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            if self.applies_to(function):
                self.run(function)

    def applies_to(self, function: func.FuncOp) -> bool:
        return True

    def run(self, function: func.FuncOp) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class TensorPass(FunctionPass):
    """A pass on programs whose tensors have no buffers yet. It leaves later stages alone."""

    def applies_to(self, function: func.FuncOp) -> bool:
        return signature.is_public(function) and not signature.is_bufferized(function)


@dataclass(frozen=True)
class KernelPass(FunctionPass):
    """A pass on the functions that hold order-free loops."""

    def applies_to(self, function: func.FuncOp) -> bool:
        return any(isinstance(op, loop.ParallelOp | loop.ReduceOp) for op in walk(function))


def functions(module: ModuleOp) -> list[func.FuncOp]:
    return [op for op in module.ops if isinstance(op, func.FuncOp) and not op.is_declaration]


def blocks(op: Operation) -> Iterator[Block]:
    return (region.block for region in op.regions)


def captured(op: Operation) -> list[SSAValue]:
    """The values that the op and the ops inside it use but do not define, in order of first use."""
    inside: set[SSAValue] = set()
    used: dict[SSAValue, None] = {}
    for inner in walk(op):
        used.update((operand, None) for operand in inner.operands if operand not in inside)
        inside.update(inner.results)
        inside.update(argument for block in blocks(inner) for argument in block.args)
    return list(used)


def ancestor_in(block: Block, op: Operation) -> Operation | None:
    """The op of `block` that is `op` or holds it."""
    current: Operation | None = op
    while current is not None and current.parent is not block:
        current = current.parent_op()
    return current


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around this one, innermost first, up to its function."""
    while not isinstance(op, func.FuncOp) and (parent := op.parent_op()) is not None:
        yield (op := parent)


def insert_before(op: _Op, anchor: Operation) -> _Op:
    """Insert an op before another, and give it that one's location."""
    op.location = anchor.location
    Rewriter.insert_op(op, InsertPoint.before(anchor))
    return op


def take_regions(op: Operation) -> list[Region]:
    """Detach all regions of an op, so that a new op can have them."""
    return [op.detach_region(0) for _ in range(len(op.regions))]


def take_branch(op: Operation, number: int, rewriter: PatternRewriter) -> None:
    """Replace a branch by one of its regions."""
    block = op.regions[number].block
    results = ctl.yielded(block)
    rewriter.erase(ctl.terminator(block))
    rewriter.inline_block(block, InsertPoint.before(op))
    rewriter.replace(op, [], results)


def erase(op: Operation) -> None:
    """Erase an op whose remaining users are about to be erased too."""
    op.detach()
    op.drop_all_references()


class Outliner:
    """Builds a private function around ops that used values of another one."""

    def __init__(self) -> None:
        self.block = Block()
        self.arguments: list[SSAValue] = []  # what the caller passes
        self.inner: dict[SSAValue, SSAValue] = {}
        self._limits: list[int | None] = []

    def parameter(self, like: SSAValue, bounds: tuple[int, int] | None = None) -> SSAValue:
        """Add a parameter like this value. An index that cannot be negative keeps its upper bound."""
        parameter = self.block.insert_arg(like.type, len(self.block.args))
        parameter.name_hint = like.name_hint
        self._limits.append(min(bounds[1], INT_MAX) if bounds is not None and bounds[0] >= 0 else None)
        return parameter

    def pass_in(self, value: SSAValue, bounds: tuple[int, int] | None = None) -> SSAValue:
        """The value as the function sees it. That is a parameter, except that constants and splats are copied in."""
        if value not in self.inner:
            if isinstance(op := value.owner, arith.ConstantOp | llx.SplatOp):
                self.block.add_op(copy := op.clone({operand: self.pass_in(operand) for operand in op.operands}))
                self.inner[value] = copy.results[0]
            else:
                self.arguments.append(value)
                self.inner[value] = self.parameter(value, bounds)
        return self.inner[value]

    def adopt(self, ops: Iterable[Operation]) -> None:
        """Move ops into the function."""
        for op in ops:
            op.detach()
            self.block.add_op(op)
            for inner in walk(op):
                if any(operand in self.inner for operand in inner.operands):
                    inner.operands = [self.inner.get(operand, operand) for operand in inner.operands]

    def finish(self, name: str, results: Sequence[SSAValue], like: Operation) -> func.FuncOp:
        """The function, which returns these results and has the location of `like`."""
        self.block.add_op(end := func.ReturnOp(*results))
        function_type = (self.block.arg_types, [result.type for result in results])
        function = func.FuncOp(name, function_type, Region(self.block), "private")
        function.location = end.location = like.location
        if any(limit is not None for limit in self._limits):
            function.arg_attrs = ArrayAttr(
                DictionaryAttr({} if limit is None else {SIZE_ARGUMENT: IntegerAttr(limit, i64)})
                for limit in self._limits
            )
        return function


def identity(function: func.FuncOp) -> Hashable:
    """A key that is equal for functions that can replace each other, down to the lines that their errors name."""
    blamed = tuple(
        op.location for op in walk(function) if isinstance(op, ten.GatherScatterOp | ctl.CheckOp | ctl.SwitchOp)
    )
    return fingerprint(function), function.arg_attrs, blamed


class Names:
    """Hands out function names that a module does not have yet."""

    def __init__(self, module: ModuleOp | gpu.ModuleOp) -> None:
        self.taken = {signature.symbol_name(op) for op in module.body.ops}
        self.counts: dict[str, int] = {}

    def fresh(self, stem: str) -> str:
        while True:
            number = self.counts[stem] = self.counts.get(stem, -1) + 1
            if (name := f"{stem}{number}") not in self.taken:
                self.taken.add(name)
                return name
