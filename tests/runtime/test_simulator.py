"""Kernels on the simulator: each planted fault is caught, and its correct twin passes."""

import numpy as np
import pytest

import mlc
from mlc import compiler
from mlc.base.abi import Header, Site
from mlc.base.algebra import ZERO, expr, less
from mlc.base.dtypes import F32, I8, I32, I64
from mlc.base.errors import DomainError
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import loop, types
from mlc.lowering.dsl import Val
from mlc.lowering.gpu import pipelines as gpu_pipelines
from mlc.runtime import simulator
from tests.helpers import assert_same
from tests.runtime.simulated import Card, Failure, kernel_module

ORDERS = ["forward", "reverse", 1, 2]


@pytest.fixture
def card(monkeypatch):
    monkeypatch.delenv("MLC_SIM_ORDER", raising=False)
    with Card().current() as current:
        yield current


def i32(*values):
    return np.array(values, np.int32)


def zeros(count, dtype=np.int32):
    return np.zeros(count, dtype)


def number(k, e):
    return Val.of_index(k, e, I32)


# Memory


def test_global_bounds(card):
    def body(k, t, at, x):
        x[at[0].as_index() + t.block * 32 + t.thread] = 7

    run = card.compile(body, I32, I8)
    assert (run(i32(0), zeros(64, I8), blocks=2)[1] == 7).all()
    with pytest.raises(Failure) as caught:
        run(i32(0), zeros(63, I8), blocks=2)
    first, second = str(caught.value).splitlines()
    assert first.startswith("CUDA_ERROR_ILLEGAL_ADDRESS: out of bounds in test, block 1, thread 31: store of 1 bytes")
    assert first.endswith("at offset 63 of an allocation of 63 bytes, ending 1 bytes past its end")
    assert "test_simulator.py" in second and second.endswith("t.thread] = 7")
    with pytest.raises(Failure, match=r"thread 0: .* 1 bytes before an allocation of 64 bytes"):
        run(i32(-1), zeros(64, I8))
    with pytest.raises(Failure, match="at offset 2147483647 of an allocation of 64 bytes"):
        run(i32(2**31 - 1), zeros(64, I8))
    assert run(i32(1), zeros(33, I8))[1].sum() == 7 * 32  # a fault is not sticky


def test_addresses_that_are_not_live(card):
    def body(k, t, x, out):
        out[0] = x.load(0, 4)

    run, host = card.compile(body, I32, I32), i32(1, 2, 3, 4)
    address = card.upload(host)
    assert_same(run(address, zeros(4))[0], host)
    with pytest.raises(Failure, match="ending 1 bytes past its end"):
        run(zeros(15, I8), zeros(4))
    with pytest.raises(Failure, match="host address on the device"):
        run(host.ctypes.data, zeros(4))
    for wild in (0, address + (1 << 50), address + (1 << 60), address - (1 << 60)):
        with pytest.raises(Failure, match="invalid address"):
            run(wild, zeros(4))
    card.free(address)
    with pytest.raises(Failure, match=r"use after free .* a freed allocation of 16 bytes"):
        run(address, zeros(4))


@pytest.mark.parametrize("space", ["shared", "local"])
def test_kernel_memory_bounds(card, space):
    def body(k, t, at, out):
        first, second = (t.shared(16, I8) if space == "shared" else k.scratch(16, I8) for _ in range(2))
        second[0] = 5
        first[at[0].as_index()] = 1
        out[0] = first[at[1].as_index()] + second[0]

    run = card.compile(body, I32, I8, threads=1)
    assert run(i32(15, 15), zeros(1, I8))[1] == 6
    with pytest.raises(Failure, match=f"out of bounds .* store .* at offset 16 of 16 bytes of {space} memory"):
        run(i32(16, 0), zeros(1, I8))
    with pytest.raises(Failure, match=f"out of bounds .* load .* 1 bytes before 16 bytes of {space} memory"):
        run(i32(0, -1), zeros(1, I8))


def test_each_thread_has_its_own_local_memory(card):
    def body(k, t, out):
        own = k.scratch(2, I32)
        own[1] = number(k, t.thread)
        t.barrier()
        out[t.thread] = own[1]

    assert_same(card.compile(body, I32, threads=40)(zeros(40))[0], np.arange(40, dtype=I32))


def test_alignment_is_what_the_op_states(card):
    def wide(k, t, x):
        x[0] = x.load(4, 4)

    def loose(k, t, x):
        x[1] = x.load(5, 4)

    address = card.upload(zeros(16))
    run_wide, run_loose = card.compile(wide, I32), card.compile(loose, I32)
    run_wide(address + 16)
    run_loose(address + 4)
    with pytest.raises(Failure, match=r"MISALIGNED_ADDRESS: misaligned .* load of 16 bytes .* not aligned to 16"):
        run_wide(address + 8)
    with pytest.raises(Failure, match="not aligned to 4"):
        run_loose(address + 2)


def test_only_active_lanes_are_checked(card):
    def body(k, t, counts, x, out):
        masks, vector = [k.step(I32, 4) < counts[n] for n in range(4)], types.register_type(I32, 4)
        offsets = (k.step(I32, 4) * 2).ssa
        loaded = k.insert(loop.MaskedLoadOp(x.ssa, expr(2), masks[0].ssa, vector)).result
        gathered = k.insert(loop.GatherOp(x.ssa, ZERO, offsets, masks[1].ssa, vector)).result
        k.insert(loop.MaskedStoreOp(out.ssa, expr(6), loaded, masks[2].ssa))
        k.insert(loop.ScatterOp(out.ssa, expr(3), offsets, masks[3].ssa, gathered))

    run, x = card.compile(body, I32, I32, I32, threads=1), i32(1, 2, 3, 4, 5)
    assert_same(run(i32(2, 3, 3, 2), x, zeros(9) - 1)[2], i32(-1, -1, -1, 1, -1, 3, 3, 4, 0))
    for position, report in enumerate(["load .* offset 20", "load .* offset 24", "store .* 36", "store .* 36"]):
        with pytest.raises(Failure, match=f"out of bounds .* {report} of an allocation"):
            run(3 + (np.arange(4) == position).astype(I32), x, zeros(9))


def test_copies_in_a_kernel(card):
    def body(k, t, count, x, out):
        k.insert(loop.CopyOp(x.ssa, (staged := t.shared(4, I32)).ssa, count[0].as_index()))
        k.insert(loop.CopyOp(staged.ssa, out.ssa, count[0].as_index()))

    run = card.compile(body, I32, I32, I32, threads=1)
    assert_same(run(i32(3), i32(1, 2, 3), zeros(4))[2], i32(1, 2, 3, 0))
    assert run(i32(0), 0, 0) == [0]
    with pytest.raises(Failure, match=r"store of 20 bytes .* shared memory"):
        run(i32(5), zeros(5), zeros(5))
    with pytest.raises(Failure, match=r"out of bounds .* load"):
        run(i32(-1), zeros(5), zeros(5))


def test_fresh_memory_is_poisoned(card):
    def body(k, t, x, out):
        for place, buffer in enumerate((x, t.shared(4, F32), k.scratch(4, F32))):
            with k.provided(less(0, t.block)):  # the block before has written there
                out[place * 4] = buffer.load(0, 4)
            if buffer is not x:
                buffer[0] = k.const(1, F32).spread(4)

    (out,) = card.compile(body, F32, F32, threads=1)(card.allocate(16), zeros(12, F32), blocks=2)
    assert all(np.isnan(out.view(dtype)).all() for dtype in ("f2", "f4", "f8"))
    assert (out.view(I32) > 2**30).all()


def test_uninitialised_index_is_caught(card):
    def body(k, t, at, x):
        x[at[0].as_index()] = 1

    with pytest.raises(Failure, match="ILLEGAL_ADDRESS"):
        card.compile(body, I64, I32)(card.allocate(8), zeros(4))


def test_division_never_traps(card):
    def body(k, t, x, y):
        x[t.thread] = x[t.thread] / y[t.thread]

    quotients, _ = card.compile(body, I32, I32, threads=5)(i32(-7, 7, 7, -(2**31), 1), i32(2, -1, 1, -1, 0))
    assert_same(quotients[:3], i32(-3, -7, 7))


# Barriers and races


def mirror(has_barrier):
    def body(k, t, out):
        shared = t.shared(64, I32)
        shared[t.thread] = number(k, t.thread)
        if has_barrier:
            t.barrier()
        out[t.thread] = shared[63 - t.thread]

    return body


def test_missing_barrier(card):
    good, bad = (card.compile(mirror(has_barrier), I32, threads=64) for has_barrier in (True, False))
    want, wrong = np.arange(64, dtype=I32)[::-1], set()
    for order in ORDERS:
        with simulator.observe(order):
            assert_same(good(zeros(64))[0], want)
            with pytest.raises(Failure, match=r"(?s)race in test.* shared memory\n.*No barrier separates it"):
                bad(zeros(64))
        with simulator.observe(order, races=False):
            wrong.add(tuple(np.flatnonzero(bad(zeros(64))[0] != want)))
    assert wrong == {tuple(range(32)), tuple(range(32, 64))}


def test_race_names_both_accesses(card):
    with pytest.raises(Failure) as caught:
        card.compile(mirror(False), I32, threads=64)(zeros(64))
    access, line, rival, rival_line = str(caught.value).splitlines()
    assert "block 0, thread 32: store of 4 bytes" in access and "at offset 128 of 256 bytes" in access
    assert line.endswith("shared[t.thread] = number(k, t.thread)")
    assert rival.endswith("thread 31's load") and rival_line.endswith("shared[63 - t.thread]")


TOUCHES = {
    "read": lambda k, t, shared, out: out.__setitem__(t.thread, shared.load(0, 4).lane(1)),
    "write": lambda k, t, shared, out: shared.__setitem__(1, number(k, t.thread)),
    "flag": lambda k, t, shared, out: shared.__setitem__(1, 9),
    "atomic": lambda k, t, shared, out: t.atomic("add", shared, 1, k.const(1, I32)),
    "neighbour": lambda k, t, shared, out: shared.__setitem__(2, 9),
}


@pytest.mark.parametrize(
    ("first", "second", "is_race"),
    [
        *((name, name, name == "write") for name in ("read", "write", "flag", "atomic")),
        *(("read", "write", True), ("read", "atomic", True), ("flag", "atomic", True), ("write", "neighbour", False)),
    ],
)
def test_which_accesses_race(card, first, second, is_race):
    def body(k, t, waits, out):
        shared = t.shared(4, I32)
        with k.provided(less(t.thread, 1)):
            TOUCHES[first](k, t, shared, out)
        with k.when(waits[0].ne(0)):
            t.barrier()
        with k.provided(less(0, t.thread)):
            TOUCHES[second](k, t, shared, out)

    run = card.compile(body, I32, I32, threads=2)
    for order in ORDERS[:2]:
        with simulator.observe(order):
            run(i32(1), zeros(2), blocks=2)
            if is_race:
                with pytest.raises(Failure, match="race"):
                    run(i32(0), zeros(2))
            else:
                run(i32(0), zeros(2))


def test_a_shuffle_is_no_barrier(card):
    def body(k, t, out):
        shared = t.shared(1, I32)
        moved = t.shuffle(shared[0], 0)
        with k.provided(less(t.thread, 1)):  # itself the first reader
            shared[0] = moved

    with pytest.raises(Failure, match=r"(?s)race in test, block 0, thread 0: store.*thread 31's load"):
        card.compile(body, I32)(zeros(1))


def test_order_of_blocks_and_threads(card, monkeypatch):
    def body(k, t, counter, out):
        out[t.atomic("add", counter, 0, k.const(1, I32)).as_index()] = number(k, t.block * 70 + t.thread)

    def sequence():
        return run(zeros(1), zeros(840), blocks=12)[1].tolist()

    run, sequences = card.compile(body, I32, I32, threads=70), []
    for order in ORDERS:
        with simulator.observe(order):
            sequences.append(sequence())
        monkeypatch.setenv("MLC_SIM_ORDER", str(order))
        assert sequence() == sequences[-1]
    assert sequences[0] == sequences[1][::-1] == sorted(sequences[2]) == sorted(sequences[3]) == list(range(840))
    assert len({tuple(item // 70 for item in s) for s in sequences}) == 4
    assert len({tuple(item for item in s if item < 32) for s in sequences}) == 4
    monkeypatch.setenv("MLC_SIM_ORDER", "backward")
    with pytest.raises(DomainError, match="MLC_SIM_ORDER is 'backward'"):
        simulator.functions()


def test_a_warp_runs_ahead_through_its_shuffles(card):
    def body(k, t, counter, out):
        t.shuffle(t.atomic("add", counter, 0, k.const(1, I32)), 0)
        out[t.thread] = counter[0]

    assert card.compile(body, I32, I32, threads=64)(zeros(1), zeros(64))[1].tolist() == [32] * 32 + [64] * 32


def test_divergent_barriers(card):
    def body(k, t, limits):
        with k.when(number(k, t.thread) < limits[0]):
            t.barrier()  # first
        with k.when(number(k, t.thread) >= limits[1]):
            t.barrier()  # second

    run = card.compile(body, I32, threads=64)
    run(i32(64, 0))
    with pytest.raises(
        Failure, match=r"divergent barrier in test, block 0:\nthreads 0-62: .*\n.*\nthread 63: finished"
    ):
        run(i32(63, 64))
    with pytest.raises(Failure, match=r"threads 0-31: waiting .*\n.* # first\nthreads 32-63: waiting .*\n.* # second"):
        run(i32(32, 32))


@pytest.mark.parametrize("op", ["shuffle", "ballot", "mma"])
def test_partial_warp(card, op):
    def body(k, t, limit):
        with k.when(number(k, t.thread) < limit[0]):
            half = k.const(1, np.dtype("f2"))
            operands = {"shuffle": (limit[0], 0), "ballot": (limit[0] > 0,)}
            getattr(t, op)(*operands.get(op, (half.spread(8), half.spread(4), k.const(0, F32).spread(4))))

    run = card.compile(body, I32, threads=64)
    run(i32(32))
    with pytest.raises(
        Failure, match=rf"divergent warp .*\nthreads 32-62: waiting at this {op}\n.*\nthread 63: finished"
    ):
        run(i32(63))
    with pytest.raises(Failure, match="threads 48-63: not in the block"):
        run(i32(64), threads=48)


def test_a_failed_check_is_not_a_divergence(card):
    def body(k, t, at, out):
        k.check(ctl.index_in_range(position := at[t.thread].as_index(), 8, "x"))
        moved = t.shuffle(number(k, position), 5)
        out[t.thread] = t.combine(Combiner.MAX, [moved])[0]

    run, at = card.compile(body, I32, I32, threads=64, sites=[Site("shape", "the host's", None)] * 3), zeros(64) + 2
    assert (run(at, zeros(64))[1] == 2).all() and not run.header.any()
    at[5] = 99
    for order in ORDERS:
        with simulator.observe(order):
            out = run(at, zeros(64))[1]
        assert run.header[Header.FAILURES : Header.ERROR + 3].tolist() == [1, 4, 99, 8]
        assert out[5] == 0
    assert run(at, zeros(64))[1][0] > 2**30  # thread 0 goes on, with garbage from thread 5


def test_waiting_for_a_later_block_is_reported(card):
    def body(k, t, flag):
        with k.provided(less(t.block, 1)), k.while_(lambda: t.atomic("or", flag, 0, k.const(0, I32)).eq(0)):
            pass
        flag[0] = 1

    run = card.compile(body, I32, threads=1)
    with simulator.observe("reverse"):
        assert run(zeros(1), blocks=2) == [1]
    with pytest.raises(Failure, match="LAUNCH_TIMEOUT: endless wait in test, block 0"):
        run(zeros(1), blocks=2)


# Warp ops and atomics


def test_shuffle_and_ballot(card):
    def body(k, t, x, lanes, moved, votes):
        moved[t.thread] = t.shuffle(x[t.thread], lanes[t.thread])
        votes[t.thread] = t.ballot(x[t.thread] > 0)

    random = np.random.default_rng(0)
    x, lanes = random.normal(size=96), random.integers(-99, 99, 96, I32)
    run = card.compile(body, "f8", I32, "f8", "u4", threads=96)
    for order in ORDERS:
        with simulator.observe(order):
            moved, votes = run(x, lanes, x * 0, zeros(96, "u4"))[2:]
        assert_same(moved, x[np.arange(96) // 32 * 32 + lanes % 32])
        assert_same(votes, np.packbits(x > 0, bitorder="little").view("<u4").repeat(32))


@pytest.mark.parametrize("space", ["global", "shared"])
@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "f4", "f8"])
def test_atomics(card, dtype, space):
    rules = {"add": np.add, "min": np.minimum, "max": np.maximum, "and": np.bitwise_and, "or": np.bitwise_or}
    rules |= {"xchg": lambda old, new: new, "cas": lambda old, new: new if old == 5 else old}
    kinds = list(rules) if dtype[0] == "i" else ["add"]

    def body(k, t, x, cells, olds):
        memory = cells if space == "global" else t.shared(len(kinds), x.dtype)
        for n, kind in enumerate(kinds):
            memory[n] = 5
            t.barrier()
            olds[n * 6 + t.thread] = t.atomic(kind, memory, n, *[k.const(5, x.dtype)] * (kind == "cas"), x[t.thread])
            t.barrier()
            cells[n] = memory[n]

    x = np.array([5, 7, -3, 100, -100, 6], dtype)
    _, cells, olds = card.compile(body, *[dtype] * 3, threads=6)(x, zeros(len(kinds), dtype), np.tile(x, len(kinds)))
    for kind, cell, seen in zip(kinds, cells, olds.reshape(-1, 6), strict=True):
        history = [x.dtype.type(5)]
        for value in x:
            history.append(rules[kind](history[-1], value))
        assert [*seen, cell] == history, kind


def test_atomics_are_checked(card):
    run = card.compile(lambda k, t, x: t.atomic("add", x, t.thread, k.const(1, I32)), I32)
    with pytest.raises(Failure, match=r"out of bounds .* thread 31: atomic of 4 bytes"):
        run(zeros(31))
    with pytest.raises(Failure, match="misaligned"):
        run(card.allocate(256) + 2)


# The figures of the PTX manual, as pictures: which lane holds each element, and as which of its elements.
QUAD = np.arange(32).reshape(8, 4).repeat(2, axis=1)  # an 8 x 8 tile: a row is four lanes with two elements each
PAIR = np.tile([0, 1], (8, 4))
A_LANES, A_ELEMENTS = np.block([[QUAD, QUAD], [QUAD, QUAD]]), np.block([[PAIR, PAIR + 4], [PAIR + 2, PAIR + 6]])
B_LANES, B_ELEMENTS = np.vstack([QUAD.T, QUAD.T]), np.vstack([PAIR.T, PAIR.T + 2])
C_LANES, C_ELEMENTS = np.vstack([QUAD, QUAD]), np.vstack([PAIR, PAIR + 2])


def test_mma_layout(card):
    def body(k, t, a, b, c):
        c[t.thread * 4] = t.mma(a.load(t.thread * 8, 8), b.load(t.thread * 4, 4), c.load(t.thread * 4, 4))

    random = np.random.default_rng(0)
    a, b, c = (random.integers(-999, 999, (2, 32, n)).astype(t) for n, t in ((8, "f2"), (4, "f2"), (4, "f4")))
    got = card.compile(body, "f2", "f2", "f4", threads=64)(a, b, c)[2]
    product = a[:, A_LANES, A_ELEMENTS].astype("f8") @ b[:, B_LANES, B_ELEMENTS].astype("f8")
    assert_same(got[:, C_LANES, C_ELEMENTS], (product + c[:, C_LANES, C_ELEMENTS]).astype("f4"))


# Observation


def test_work_is_counted_for_each_thread(card):
    def body(k, t, trips, out):
        with k.range(0, trips[t.block * 32 + t.thread].as_index()):
            out[0] = out.load(0, 4) + 1
        t.barrier()

    run, one = card.compile(body, I32, I32), (np.arange(64) == 40).astype(I32)
    with simulator.observe() as seen:
        for trips in (one * 0, one * 100, one * 200, one * 0 + 200):
            run(trips, zeros(4), blocks=2)
    idle, some, more, everyone = seen.launches
    assert more.work - some.work == some.work - idle.work >= 100 * 3 * 4
    assert everyone.work == more.work and everyone.total_work == 64 * more.work
    assert more.total_work == 63 * idle.work + more.work
    assert seen.span == idle.work + some.work + 2 * more.work
    assert (idle.kernel, idle.grid, idle.block) == ("test", 2, 32)


def test_accesses_are_described(card):
    def body(k, t, x, out):
        shared = t.shared(128, I32)
        shared[t.thread * 4] = x.load(t.thread * 4, 4)
        out[t.thread * 32] = shared[t.thread * 4]

    with simulator.observe("reverse") as seen:
        card.compile(body, I32, I32)(zeros(128), zeros(1024), blocks=3)
    accesses = seen.launches[0].accesses
    assert [(a.action, a.space, a.width, a.count) for a in accesses] == [
        *(("load", "global", 16, 96), ("store", "shared", 16, 96)),
        *(("load", "shared", 4, 96), ("store", "global", 4, 96)),
    ]
    assert [(a.sectors, a.is_coalesced) for a in accesses if a.space == "global"] == [(16, True), (32, False)]


def test_image_can_be_passed_as_a_c_string():
    assert b"\0" not in simulator.image(kernel_module(mirror(True), [I32], 64))


# Whole programs


def test_a_barrier_taken_out_of_a_compiled_program_is_reported():
    def total(x):
        return x.sum()

    x = np.arange(2048, dtype=I32)
    ir = compiler.lower(mlc.jit(total).trace(x), [step() for step in gpu_pipelines.TO_GPU])
    assert mlc.compile(mlc.Module(ir), target="cuda-sim")(x) == x.sum()
    for barrier in [op for op in ir.walk() if op.name == "gpu.barrier"]:
        barrier.parent.erase_op(barrier)
    with pytest.raises(mlc.Error, match=r"race in kernel0, .*\n.*test_simulator.py:\d+: return x.sum\(\)"):
        mlc.compile(mlc.Module(ir), target="cuda-sim")(x)
