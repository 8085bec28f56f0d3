"""Compile one program in one configuration, call it, and compare what it does with the oracle."""

import contextlib
import dataclasses
import itertools
import os
from unittest import mock

import numpy as np

import mlc
from mlc.base import target as targets
from mlc.dialects import text, verify
from mlc.lowering.cpu import group_rows, pipelines
from mlc.lowering.gpu import pipelines as gpu_pipelines
from mlc.lowering.kernels import roots
from mlc.lowering.tensor import block_rows, split_reductions
from tests.differential import oracle
from tests.differential.bounds import Inexact
from tests.differential.guards import Guards

VECTORS = {
    "host": {},
    "16 bytes, no masks": {"vector_bytes": 16, "masked_bytes": 0},
    "64 bytes, all masks": {"vector_bytes": 64, "masked_bytes": 1},
}
LOW_THRESHOLDS = {
    block_rows: {"BLOCK_BYTES": 0, "LEAST_BYTES": 0, "CACHED_BYTES": 0, "LEAST_ROWS": 2, "LEAST_TASKS": 1},
    split_reductions: {"CACHED_BYTES": 0, "BLOCK_ROWS": 2, "BLOCK_ELEMENTS": 8, "STREAMED_ROWS": 8},
    group_rows: {"MIN_ROWS": 2, "MIN_ROW_BYTES": 1, "MIN_BYTES": 0},
    roots: {"LONG_ROW_BYTES": 16, "STRIP_BYTES": 256},
}


@dataclasses.dataclass(frozen=True)
class Configuration:
    target: str = "cpu"
    pipeline: str = "full"  # or "minimal", or for a GPU "from loops", which starts from the CPU's loops
    threads: int = 1  # read once by a process
    text: str | int | None = None  # print and parse after "each" pass, or after the one that is this many percent in
    vectors: str = "host"  # the registers to plan for
    guard: str | None = "end"
    order: str = "forward"  # of the simulator's threads
    as_if_large: bool = False  # small tensors get the passes' treatment of large ones

    def passes(self):
        if self.pipeline == "minimal":
            return list(pipelines.MINIMAL if self.target == "cpu" else gpu_pipelines.MINIMAL)
        first = pipelines.TO_LOOPS if self.pipeline == "from loops" else ()
        return [step() for step in (*first, *(pipelines.TO_LLVM if self.target == "cpu" else gpu_pipelines.TO_NVVM))]


class OracleError(Exception):
    """The oracle refuses the program, which is a mistake of the generator and not of mlc."""


def check(program, inputs, specs, configuration, *, either_zero=(), may_raise=False):
    """`inputs` has an array for each call. The results numbered in `either_zero` may have zeros of either sign."""
    os.environ.update(MLC_CACHE="0", MLC_NUM_THREADS=str(configuration.threads), MLC_SIM_ORDER=configuration.order)
    calls = list(zip(*inputs, strict=True))
    answers = [_answer(program, arguments, may_raise) for arguments in calls]
    guards = Guards(configuration.guard if configuration.target == "cpu" else None)
    with guards.installed():
        executable = _compiled(traced(program, specs), configuration)
        # Every call comes before the first comparison, so that none can have changed an earlier one's results.
        outcomes = [_outcome(executable, arguments, guards) for arguments in calls]
        for call, (results, answer) in enumerate(zip(outcomes, answers, strict=True)):
            if results is IndexError or answer is IndexError:
                assert results is answer, f"call {call}: only {'NumPy' if answer is IndexError else 'mlc'} raises"
                continue
            for number, (got, want) in enumerate(zip(results, answer, strict=True)):
                compare(got, want, f"call {call}, result {number}", either_zero=number in either_zero)
    return answers


def traced(program, specs):
    with mlc.Builder() as builder:
        return builder.finish(*program(mlc, *(builder.input(f"x{i}", *spec) for i, spec in enumerate(specs))))


def _answer(program, arguments, may_raise):
    try:
        with np.errstate(all="ignore"):
            return program(oracle, *(np.array(x, x.dtype.newbyteorder("="), order="C") for x in arguments))
    except Exception as error:
        if may_raise and isinstance(error, IndexError):
            return IndexError
        raise OracleError(error) from error


def _compiled(module, configuration):
    cpu = dataclasses.replace(targets.host(), **VECTORS[configuration.vectors])
    with targets.lowering_for(cpu), contextlib.ExitStack() as patches:
        for home, thresholds in LOW_THRESHOLDS.items() if configuration.as_if_large else ():
            patches.enter_context(mock.patch.multiple(home, **thresholds))
        if configuration.pipeline != "full" or configuration.text is not None:
            module = mlc.Module(_lowered(module.ir.clone(), configuration))
        return mlc.compile(module, target=configuration.target)


def _lowered(ir, configuration):
    passes, written = configuration.passes(), None
    for number, step in enumerate(passes):
        pipelines.run(ir, [step])
        if configuration.text == "each" or (configuration.text and number == configuration.text * len(passes) // 100):
            previous, written = written, text.to_text(ir, resources=True)
            if written != previous:
                verify.verify(ir)
                ir = text.parse(written, check=False)
    return ir


def _outcome(executable, arguments, guards):
    before = [x.tobytes() for x in arguments]
    copies = {id(x): guards.read_only(x) for x in arguments}  # an array that is passed twice stays one
    arguments = [copies[id(x)] for x in arguments]
    try:
        results = executable(*arguments)
    except mlc.BoundsError:
        results = IndexError
    else:
        results = results if isinstance(results, tuple) else (results,)
        for a, b in (*itertools.combinations(results, 2), *itertools.product(results, arguments)):
            assert not np.may_share_memory(a, b), "a result shares memory with another array"
    assert [x.tobytes() for x in arguments] == before, "an input has changed"
    return results


def compare(got, want, what, *, either_zero=False):
    """Bit for bit, but for the bits of a NaN, unless the oracle gives a bound."""
    found, wanted = f"{got.dtype}{list(got.shape)}", f"{want.dtype}{list(want.shape)}"
    assert found == wanted, f"{what} is {found}, not {wanted}"
    with np.errstate(all="ignore"):
        if isinstance(want, Inexact):
            wrong = want.excludes(got)
        else:
            bits = f"u{got.dtype.itemsize}"
            wrong = (got.view(bits) != np.asarray(want).view(bits)) & ~((got != got) & (want != want))
            wrong &= (got != want) | (not (either_zero and got.dtype.kind == "f"))
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        right = f"{want.middle[at]} ± {want.radius[at]:.3g}" if isinstance(want, Inexact) else want[at]
        raise AssertionError(f"{what}, {found}: {wrong.sum()} wrong. At {list(at)} it is {got[at]}, not {right}")
