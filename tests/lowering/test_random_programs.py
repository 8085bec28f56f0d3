import numpy as np
import pytest

import mlc
from mlc import compiler
from mlc.dialects import text, verify
from mlc.lowering import pipelines
from tests.helpers import PLAIN, assert_same
from tests.lowering.random_programs import Generator


def resumed_from_text(module, seed):
    ir = module.ir.clone()
    for step in pipelines.TO_LLVM[: len(pipelines.TO_LLVM) - seed // 3 % 14]:
        pipelines.run(ir, [step()])
        verify.verify(ir)
    return text.parse(text.to_text(ir, resources=True))


ROUTES = [lambda module, _: module.ir, lambda module, _: compiler.lower(module, pipelines.MINIMAL), resumed_from_text]


@pytest.mark.parametrize("seed", [*range(36), *(pytest.param(s, marks=pytest.mark.slow) for s in range(36, 300))])
def test_a_random_program_gives_numpys_answers(seed):
    program = Generator(seed)
    inputs = [x.copy() for x in program.inputs]
    named = [mlc.Spec([f"n{x.ndim - axis}" for axis in range(x.ndim)], x.dtype) for x in inputs]
    unnamed = [mlc.Spec([None] * x.ndim, x.dtype) for x in inputs]
    module = mlc.jit(lambda *values: program(mlc, *values)).trace(*[inputs, named, inputs, unnamed][seed % 4])
    executable = mlc.compile(mlc.Module(ROUTES[seed % 3](module, seed)))
    want = tuple(map(np.asarray, program(PLAIN, *program.inputs)))
    for _ in range(2):  # the second call finds what the first left in the slots
        assert_same(executable(*inputs), want, what="\n".join(program.steps))
    assert_same(inputs, program.inputs)
