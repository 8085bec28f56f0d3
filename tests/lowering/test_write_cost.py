"""A write costs what it writes. The tests count the elements that one iteration of a loop can store or copy."""

import random

import numpy as np
import pytest

import mlc
from mlc.dialects import control as ctl
from mlc.dialects import loop, signature
from mlc.dialects.index import Symbols
from mlc.lowering.analysis.cost import trip_count
from mlc.lowering.cpu import pipelines
from mlc.lowering.rewriting import blocks, functions
from tests.helpers import assert_same, lines, sample

SIZE = 200
FEW_ROWS = 12 * SIZE  # elements; a copy of the matrix would be over sixteen times as many


def lowered(function, *arguments):
    ir = mlc.jit(function).trace(*arguments).ir.clone()
    pipelines.run(ir, pipelines.in_place(pipelines.TO_LOOPS))
    return ir


def stores(ops, kernels, symbols):
    """The most elements that the ops can store."""
    total = 0
    for op in ops:
        inner = sum(stores(block.ops, kernels, symbols) for block in blocks(op))
        if isinstance(op, loop.StoreOp):
            total += 1
        elif isinstance(op, loop.CopyOp):
            total += symbols.read(op)[0][0].bounds[1]
        elif isinstance(op, loop.CallOp):
            total += stores(kernels[op.callee.data].body.block.ops, kernels, symbols)
        else:
            total += inner * (trip_count(op, symbols).bounds[1] if isinstance(op, ctl.CountedOp) else 1)
    return total


def stores_of_an_iteration(ir):
    kernels = {signature.symbol_name(function): function for function in functions(ir)}
    (outer,) = (op for op in signature.entry_function(ir).body.block.ops if isinstance(op, ctl.LoopOp | loop.ReduceOp))
    return stores(outer.body.block.ops, kernels, Symbols())


def copies(ir):
    return sum(isinstance(op, loop.CopyOp) for op in ir.walk())


WRITES = lines("""
    a[k] = a[k - 1] * 2; a[k + 1 :, k] //= a[k, k] | 1; a[:, k] = a[k]; a[k, k] += a[0, k]; a[k, 1:] += a[k, :-1]
    a[k], a[j] = a[j].copy(), a[k].copy(); a[k, j], a[j, k] = a[j, k], a[k, j]; a[[k, j]] = a[[j, k]]; a.T[k][::2] = 1
    a[k][a[k] > 0] = 0; a[:k, j] -= a[:k, :k].sum(1); a.reshape(-1)[k : k + 9] *= -1; np.add.at(a, (picks, j), 1)
    row = a[k] + 0; row = row + a[:, j]; a[j] = row; np.negative(a[k], out=a[j]); a[k, ::step] = 3
    a[k, :3] = a[j, 2:5] if a[k, j] > 0 else 0; a[k, k:] = a[:k, k] @ a[:k, k:] % 5; a.flat[k * j] = k
""")
PROGRAM = """
import numpy as np

def f(a, picks, step):
    row = np.zeros(len(a), int)
    for k in range(1, len(a) - 1):
        j = picks[k % 4]
{}
    return row
"""


def program(statements, folder):
    body = "\n".join(f"        {statement}" for statement in statements)
    (path := folder / "writes.py").write_text(text := PROGRAM.format(body))
    exec(compile(text, str(path), "exec"), names := {"__name__": "writes"})
    return names["f"]


def arguments():
    return sample("int64", SIZE, SIZE), np.array([3, 0, 7, 3]), 2


@pytest.mark.parametrize("statement", WRITES)
def test_one_write(statement, tmp_path):
    ir = lowered(program([statement, "a[0, 0] = k"], tmp_path), *arguments())
    assert 0 < stores_of_an_iteration(ir) <= FEW_ROWS


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 60))])
def test_random_writes(seed, tmp_path):
    statements = random.Random(seed).choices(WRITES, k=5)
    statements[2] = f"if a[k, j] > 0: {statements[2]}"
    function = program(statements, tmp_path)
    assert stores_of_an_iteration(lowered(function, *arguments())) <= 2 * FEW_ROWS, statements
    ours, theirs = arguments(), arguments()
    assert_same((mlc.jit(function)(*ours), ours), (function(*theirs), theirs))


def test_the_count_sees_a_copy(tmp_path):
    ir = lowered(
        program(["before = a.copy()", "a[k] = 0", "row += before[j]", "a[j] = (before @ row) % 3"], tmp_path),
        *arguments(),
    )
    assert stores_of_an_iteration(ir) >= SIZE * SIZE


def test_a_nest_of_element_writes_has_no_kernel_and_no_copy():
    def relax(u):
        for i in range(1, len(u) - 1):
            for j in range(1, len(u) - 1):
                if u[i, j] > 0:
                    u[i, j] = (u[i - 1, j] + u[i, j - 1]) / 2

    ir = lowered(relax, mlc.Spec(("n", "n"), "float64"))
    assert not any(isinstance(op, loop.CallOp | loop.CopyOp | loop.ReserveOp | loop.DataOp) for op in ir.walk())


def test_names_that_trade_arrays_copy_nothing():
    def diffuse(u, new, steps):
        for _ in range(steps):
            new[1:-1] = u[2:] + u[:-2]
            u, new = new, u

    assert copies(lowered(diffuse, np.ones(SIZE), np.ones(SIZE), 9)) == 0


def test_appending_copies_only_when_the_list_is_full():
    def positive(x):
        return np.array([value for value in x if value > 0])

    ir = lowered(positive, mlc.Spec("n", "float64"))
    (outer,) = (op for op in ir.walk() if isinstance(op, ctl.ForOp))
    (growing,) = (op for op in outer.walk() if isinstance(op, loop.CallOp | loop.CopyOp))
    (swap,) = (op for op in outer.walk() if isinstance(op, loop.SwapOp))
    assert swap.parent is growing.parent and isinstance(growing.parent_op().parent_op(), ctl.IfOp)
