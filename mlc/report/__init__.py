"""One web page that shows a program after every pass, down to its assembly.

`listings.py` prints the IR and finds what each pass has changed, `assembly.py` ties machine code to source lines,
`sources.py` quotes those lines, and `page.py` packs it all into the template.
"""

import html
import time
from collections.abc import Iterator, Sequence

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from mlc import compiler, progress
from mlc.base.collecting import without_cycle_collection
from mlc.base.limits import deeper_stack
from mlc.dialects import text
from mlc.lowering import pipelines
from mlc.lowering.tensor.check_overflow import CheckOverflow
from mlc.modules.module import Module
from mlc.report import assembly, listings, page
from mlc.report.page import Stage
from mlc.report.sources import Sources

_FRAME = '<iframe sandbox="allow-scripts" title="mlc" style="width:100%; height:40rem; border:0" srcdoc="{}"></iframe>'


@deeper_stack()
def report(module: ModuleOp, passes: Sequence[ModulePass], sources: Sources, *, title: str) -> str:
    """The page for a module and these passes. It ends with the assembly if they reach the llvm dialect."""
    text.require_data(module)
    with without_cycle_collection(), progress.shown("making the page"):
        stages = list(_stages(module.clone(), passes, sources))
    return page.render(title, stages, sources)


def for_notebook(module: Module) -> str:
    """The page for the passes of a CPU, in a frame, so that it and the notebook cannot touch each other."""
    compiler.check_stage(module, "cpu")
    checks = [] if module.is_trusted else [CheckOverflow()]
    passes = [*checks, *pipelines.PIPELINES["lower-to-llvm"].passes]
    whole = report(module.ir, passes, Sources(reads_python=module.is_trusted), title=repr(module))
    return _FRAME.format(html.escape(whole))


def _stages(ir: ModuleOp, passes: Sequence[ModulePass], sources: Sources) -> Iterator[Stage]:
    before = listings.of_module(ir, sources)
    yield Stage("input", "The program as it was given.", None, listings.compared(before, before))
    for step in progress.counted(passes):
        start = time.perf_counter()
        pipelines.run(ir, [step])
        seconds = time.perf_counter() - start
        after = listings.of_module(ir, sources)
        yield Stage(step.name, pipelines.summary(type(step)), seconds, listings.compared(before, after), is_pass=True)
        before = after
    if any(isinstance(op, llvm.FuncOp) for op in ir.ops):
        yield from assembly.stages(ir, sources)
