"""Control flow, and calls of the function library. Only the results that something reads are traced."""

from functools import partial
from typing import Any, NoReturn

from mlc.base.errors import DomainError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.registry import printable
from mlc.importers.tensorflow import control
from mlc.importers.tensorflow.operators import Site, operator
from mlc.importers.tensorflow.protos import Text
from mlc.importers.values import Value


@operator("PartitionedCall", "StatefulPartitionedCall", folds=False)
def call(*operands: Any, f: str, site: Site) -> dict[int, Any]:
    return dict(zip(site.wanted, site.functions.call(f, operands, site.wanted), strict=True))


@operator("Case", "StatelessCase", folds=False)
def case(index: Value, *operands: Any, branches: list[str], site: Site) -> dict[int, Any]:
    arms = [partial(site.functions.call, name, operands, site.wanted) for name in branches]
    return dict(zip(site.wanted, control.branch(index, arms), strict=True))


@operator("If", "StatelessIf", folds=False)
def if_(predicate: Value, *operands: Any, then_branch: str, else_branch: str, site: Site) -> dict[int, Any]:
    return case(control.truth(predicate), *operands, branches=[else_branch, then_branch], site=site)


@operator("While", "StatelessWhile", folds=False)
def while_(*init: Any, cond: str, body: str, site: Site) -> list[Any]:
    """Trace a loop of two functions. It carries only the variables that change and that a result or the test needs."""
    functions = site.functions
    live = {*site.wanted, *functions.read_arguments(cond, [0])}
    while not (read := functions.read_arguments(body, sorted(live))) <= live:
        live |= read
    changing = [position for position in sorted(live) if not functions.passes_on(body, position)]

    def step(carries: list[Any]) -> list[Any]:
        changed = dict(zip(changing, functions.call(body, carries, changing), strict=True))
        return [changed.get(position) for position in range(len(init))]

    changes = [position in changing for position in range(len(init))]
    return control.loop(lambda carries: functions.call(cond, carries, [0])[0], step, init, changes)


@operator("Assert", folds=False)
def assert_(condition: Tracer, *data: Any) -> tuple[()]:
    message = printable(" ".join(item.text.strip() for item in data if isinstance(item, Text)))
    arguments.require(fn.asarray(condition, bool), f"an assertion failed: {message}".removesuffix(": "))
    return ()


@operator("NoOp", folds=False)
def no_op() -> tuple[()]:
    return ()


@operator("Exit", "LoopCond", "NextIteration", folds=False)
def forward(x: Any) -> Any:
    return x


@operator("Enter", "_SwitchN", reads="frame_name is_constant num_outs")
@operator("Merge", results="output value_index")
@operator("Switch", results="output_false output_true")
def structure(*operands: Any) -> NoReturn:
    """Refuse a stray node of control flow. `frames` and `regions` have taken the others before any rule is called."""
    raise DomainError("this node is not part of a loop or a branch")
