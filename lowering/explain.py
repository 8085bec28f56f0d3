"""A report of how each loop of a program runs on this CPU, and of what keeps it from running faster."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from mlc.base import target
from mlc.base.errors import Place
from mlc.dialects import control as ctl
from mlc.dialects import loop, signature
from mlc.dialects import tensor as ten
from mlc.dialects.attributes import place_of
from mlc.dialects.index import Symbols
from mlc.dialects.walking import walk
from mlc.lowering.cpu.parallelize import Parallelize
from mlc.lowering.cpu.vector_plan import VectorPlanner
from mlc.lowering.memory.bufferize import Bufferize
from mlc.lowering.rewriting import ancestors, blocks
from mlc.lowering.tensor import raise_loops
from mlc.lowering.tensor.interchange import InterchangeLoops
from mlc.lowering.tensor.map_masked_loops import MapMaskedLoops


@dataclass
class Explanation:
    """Watches a pipeline. `after` must be called after each pass."""

    module: ModuleOp
    _obstacles: dict[Place | None, str | None] = field(default_factory=dict[Place | None, str | None])
    _ways: dict[Place | None, str] = field(default_factory=dict[Place | None, str])

    def after(self, step: ModulePass) -> None:
        if isinstance(step, MapMaskedLoops):
            self._obstacles.update((place_of(op), None) for op in walk(self.module) if isinstance(op, ten.MapOp))
        elif isinstance(step, InterchangeLoops):
            self._note_obstacles(raise_loops.RaiseLoops())
        elif isinstance(step, Bufferize):
            self._note_copies()
        elif isinstance(step, Parallelize):
            self._note_ways()

    def _note_obstacles(self, step: raise_loops.RaiseLoops) -> None:
        program = signature.entry_function(self.module)
        if isinstance(program, func.FuncOp) and step.applies_to(program):
            for op, verdict in step.verdicts(program):
                self._obstacles.setdefault(place_of(op), verdict.obstacle)
                if verdict.obstacle is None:  # as the pass is about to, since the loops inside are judged by it
                    op.attributes[ctl.INDEPENDENT] = ctl.MARK

    def _note_copies(self) -> None:
        """An independent loop stays in order if its carries cannot stay in their buffers."""
        raised = {place_of(op) for op in walk(self.module) if isinstance(op, loop.OrderFree)}
        for place, obstacle in self._obstacles.items():
            if obstacle is None and place not in raised:
                self._obstacles[place] = "an array that it carries is not written in place"

    def _note_ways(self) -> None:
        tasks = {op.callee.data for op in walk(self.module) if isinstance(op, loop.LaunchOp)}
        planner = VectorPlanner(target.current(), Symbols())
        found: dict[Place | None, tuple[int | None, bool]] = {}
        for function in self.module.ops:
            is_task = signature.symbol_name(function) in tasks
            for op, lanes in _parallel_loops(function, lambda op: planner.plan(op).lanes):
                has_threads = is_task and next(ancestors(op)) is function
                outer_lanes, has_outer_threads = found.get(place_of(op), (1, False))  # a loop may have become several
                found[place_of(op)] = lanes if outer_lanes == 1 else outer_lanes, has_threads or has_outer_threads
        self._ways = {place: _way(lanes, has_threads=has_threads) for place, (lanes, has_threads) in found.items()}

    def __str__(self) -> str:
        ordered = sorted(self._obstacles.items(), key=lambda item: item[0] or Place("", 0))
        merged = "independent, and merged with the loop around it"
        lines = [
            f"{place}: {self._ways.get(place, merged) if obstacle is None else f'in order, because {obstacle}'}"
            for place, obstacle in ordered
        ]
        return "\n".join(lines) or "There is no loop."


def _parallel_loops(
    op: Operation, lanes_of: Callable[[loop.OrderFree], int], *, is_widened: bool = False
) -> Iterator[tuple[loop.OrderFree, int | None]]:
    """Each such loop inside an op, with its lanes, or with None if a loop around it has them."""
    for inner in (inner for block in blocks(op) for inner in block.ops if inner.regions):
        lanes = None if is_widened else 1
        if isinstance(inner, loop.OrderFree):
            lanes = lanes and lanes_of(inner)
            yield inner, lanes
        yield from _parallel_loops(inner, lanes_of, is_widened=lanes != 1)


def _way(lanes: int | None, *, has_threads: bool) -> str:
    if lanes is None:
        return "independent, and in the lanes of a loop around it"
    if lanes > 1:
        return f"{lanes} lanes, and threads" if has_threads else f"{lanes} lanes"
    return "threads" if has_threads else "independent, but neither lanes nor threads would pay here"
