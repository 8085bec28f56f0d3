"""The CUDA runtime, on the simulator."""

import ctypes
import gc
import os
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mlc
from mlc import compiler
from mlc.cli import run as mlc_run
from mlc.lowering.cpu import pipelines
from mlc.lowering.gpu import pipelines as gpu_pipelines
from mlc.modules.module import Module
from mlc.runtime import simulator
from mlc.runtime.cuda import api, backend, driver, native
from mlc.runtime.cuda.api import Status
from mlc.runtime.cuda.device import Device
from tests.helpers import assert_same
from tests.runtime.drivers import SIM, live_memory, spy
from tests.runtime.foreign import Foreign

pytestmark = pytest.mark.usefixtures(spy.__name__)

VECTOR, INDICES = mlc.Spec(("n",), "float32"), mlc.Spec(("m",), "int64")
X, TABLE = np.arange(8, dtype="float32"), np.arange(100, dtype="float32") ** 2


def compiled(function, *specs, target=SIM):
    return mlc.compile(mlc.jit(function).trace(*specs), target=target)


def lookup(i):
    return mlc.asarray(TABLE)[i]


def halve(x):
    return mlc.while_loop(lambda v: v[0] > 1, lambda v: v / 2, x)


# Calls


def test_inputs_are_converted_and_refused_as_on_the_cpu():
    scale = compiled(lambda x, y, s: (x * s + y, s + 1), VECTOR, VECTOR, mlc.Spec((), "float32"))
    assert repr(scale).endswith(" on cuda-sim>")
    assert_same(scale(X[::-1], s=2, y=X.astype(">f4")), (X[::-1] * 2 + X, np.float32(3)))
    assert_same(scale.run({"x": [], "y": [], "s": 0.5}), {"output0": X[:0], "output1": np.float32(1.5)})
    with pytest.raises(mlc.ShapeError, match="size 'n' is 3 in input 'y', but 8 in input 'x'"):
        scale(X, X[:3], 1)
    with pytest.raises(mlc.ArgumentError, match="input 'x' must be an array of float32, but has dtype float64"):
        scale(X.astype("float64"), X, 1)
    with pytest.raises(mlc.ArgumentError, match="missing input 's'"):
        scale(X, X)


def test_an_error_in_a_kernel_is_the_error_on_the_cpu():
    module, errors = mlc.jit(lookup).trace(INDICES), []
    for target in ("cpu", SIM):
        program = mlc.compile(module, target=target)
        for _ in range(2):
            with pytest.raises(mlc.BoundsError) as caught:
                program([1, 100, 2])
            errors.append(str(caught.value))
            assert_same(program([3, -1]), TABLE[[3, -1]])
    assert len(set(errors)) == 1 and "index 100 is out of range" in errors[0] and __file__ in errors[0]


def test_a_loop_stops_at_an_error_in_a_kernel():
    def spin(x, i):
        return mlc.while_loop(lambda v: ~(v[0] < 0), lambda v: v[i], x)

    with pytest.raises(mlc.BoundsError, match="index 8"):
        compiled(spin, mlc.Spec((8,), "float32"), mlc.Spec((8,), "int64"))(X, np.arange(1, 9))


def test_the_first_error_wins_although_the_host_runs_ahead():
    def both(x, i, n):
        return mlc.fori_loop(0, n, lambda turn, v: v[i] + v[turn * 100], x)

    program = compiled(both, mlc.Spec((8,), "float32"), mlc.Spec((8,), "int64"), mlc.Spec((), "int64"))
    with pytest.raises(mlc.BoundsError, match="index 8 "):
        program(X, np.arange(1, 9), 2)
    with pytest.raises(mlc.BoundsError, match="index 100 "):
        program(X, np.arange(8), 2)


def test_a_read_takes_one_synchronization(spy):
    program, counts = compiled(halve, mlc.Spec((8,), "float32")), []
    program(X)
    for start in (2, 64):
        spy.reset()
        assert_same(program(X + start), (X + start) / start)
        counts.append(spy.counts)
    extra = counts[1] - counts[0]
    assert extra["cuStreamSynchronize"] == extra["cuMemcpyDtoHAsync_v2"] == 5
    assert set(extra) == {"cuStreamSynchronize", "cuMemcpyDtoHAsync_v2", "cuLaunchKernel"}


def test_a_warm_call_on_device_arrays_asks_little_of_the_driver(spy):
    program = compiled(lambda x: x + 1, VECTOR)
    once = program(Foreign(X))
    spy.reset()
    twice = program(once)
    assert spy.names == [
        *("cuCtxPushCurrent_v2", "cuMemAllocFromPoolAsync", "cuLaunchKernel"),
        *("cuStreamSynchronize", "cuCtxPopCurrent_v2"),
    ]
    assert_same(twice.numpy(), X + 2)


def test_a_grid_may_be_empty_and_has_a_limit(spy):
    program, word = compiled(lambda x: x + 1, VECTOR), ctypes.c_int64
    program(X)
    ((_, (frame,)),) = program._program._installed.values()
    launch = ctypes.CFUNCTYPE(*[word] * 7)(backend.backend(SIM).support["mlc_gpu_launch"])
    spy.reset()
    spy.hooks["cuLaunchKernel"] = lambda real, *arguments: 0
    assert [launch(frame.address, 0, blocks, 32, 0, 0) for blocks in (-1, 0, 2**31 - 1, 2**31)] == [0, 0, 0, 1]
    assert [arguments[1:8] for _, arguments in spy.calls] == [(2**31 - 1, 1, 1, 32, 1, 1, 0)]
    assert frame.error().message == "a kernel needs 2147483648 blocks, and a GPU launches at most 2147483647"


def test_a_fault_is_reported_in_full():
    overstated = Foreign(X, shape=(4000,))
    with pytest.raises(mlc.Error, match=r"cuLaunchKernel failed with CUDA_ERROR_ILLEGAL_ADDRESS: (.|\n)*past its end"):
        compiled(lambda x: x + 1, VECTOR)(overstated)


# Memory


def test_weights_are_uploaded_once_for_each_device(spy):
    program, uploads = compiled(lookup, INDICES), []
    for ordinal in (0, 0, 1, 1, 0):
        indices = Foreign(np.arange(3), ordinal=ordinal)
        with simulator.observe() as seen:
            assert_same(program(indices).numpy(), TABLE[:3])
        uploads.append(seen.bytes_to_device)
    assert uploads == [TABLE.nbytes, 0, TABLE.nbytes, 0, 0] and spy.counts["cuModuleLoadDataEx"] == 2


def test_slots_grow_by_doubling_and_are_kept(spy):
    def grow(x, n):
        return mlc.fori_loop(0, n, lambda i, v: mlc.concat([v, x]), x)

    program = compiled(grow, VECTOR, mlc.Spec((), "int64"))
    assert_same(program(X[:3], 64), np.tile(X[:3], 65))
    sizes = [arguments[1] for name, arguments in spy.calls if name == "cuMemAllocFromPoolAsync"]
    assert len(sizes) < 24 and all(size > 0 and size % 4 == 0 for size in sizes)
    program(X[:3], 65)
    spy.reset()
    program(X[:3], 64)
    assert spy.counts["cuMemAllocFromPoolAsync"] == spy.counts["cuMemFreeAsync"] == 0


def test_a_large_slot_is_not_kept(spy):
    program = compiled(lambda x: x[0], VECTOR)
    program(X)
    spy.reset()
    assert program(np.ones(native.MAX_KEPT // 4 + 1, "float32")) == 1
    assert live_memory(spy) == -1  # the small buffer that it replaced has gone too


def test_a_dead_executable_frees_everything(spy):
    compiled(lookup, INDICES)([1])  # so that the device has a mailbox
    spy.reset()
    program = compiled(lookup, INDICES)
    program([1, 2])
    assert live_memory(spy) == 3
    del program
    assert live_memory(spy) == 0 and spy.counts["cuModuleUnload"] == 1


def test_an_executable_in_a_cycle_leaves_its_mailbox_usable():
    module = mlc.jit(lookup).trace(INDICES)
    cycle = [mlc.compile(module, target=SIM)]
    cycle[0]([1])
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert_same(mlc.compile(module, target=SIM)([2]), TABLE[[2]])


def test_no_memory_is_an_error_that_passes():
    program = compiled(lambda n: mlc.arange(n), mlc.Spec((), "int64"))
    program(1)
    for count in (1000, 1 << 50):
        with simulator.observe(memory=4096), pytest.raises(mlc.AllocationError) as caught:
            program(count)
        assert caught.value.message == f"cannot allocate {8 * count} bytes on GPU 0 (mlc simulator)"
    assert caught.value.place.file == __file__ and caught.value.hint.startswith("Drop the arrays")
    with simulator.observe(memory=4096):
        for count in (300, 500):  # twice the first is too much
            assert_same(program(count), np.arange(count))


@pytest.mark.parametrize("after", range(3), ids=["weights", "input", "result"])
def test_the_pool_is_trimmed_before_giving_up(spy, after):
    module = mlc.jit(lookup).trace(INDICES)
    mlc.compile(module, target=SIM)([1])
    program = mlc.compile(module, target=SIM)
    spy.fail("cuMemAllocFromPoolAsync", Status.OUT_OF_MEMORY, after=after, times=2)
    with pytest.raises(mlc.AllocationError, match=r"cannot allocate \d+ bytes on GPU 0"):
        program([5])
    spy.reset()
    spy.fail("cuMemAllocFromPoolAsync", Status.OUT_OF_MEMORY)
    assert_same(program([5]), TABLE[[5]])
    retry = spy.names.index("cuMemPoolTrimTo")
    assert spy.names[retry - 1 : retry + 2] == ["cuStreamSynchronize", "cuMemPoolTrimTo", "cuMemAllocFromPoolAsync"]


# A driver that fails


def test_no_driver(monkeypatch):
    monkeypatch.setattr(driver, "LIBRARY", "libcuda-that-is-not-installed.so.1")
    monkeypatch.delitem(backend._backends, "cuda", raising=False)
    with pytest.raises(mlc.Error, match=r"needs NVIDIA's driver(.|\n)*Install .* target='cuda-sim'"):
        compiled(lambda x: x, VECTOR, target="cuda")


def test_a_library_without_the_functions_is_too_old(monkeypatch):
    monkeypatch.setattr(driver, "LIBRARY", None)  # this process itself
    with pytest.raises(mlc.Error, match="the CUDA driver is too old: it has no cu"):
        driver.Driver({name: address for name, address in driver.installed_functions().items() if "Pool" not in name})


def capability(major, minor):
    return {(api.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0): major, (76, 0): minor}


@pytest.mark.parametrize(
    "name, answers, message",
    [
        ("cuDriverGetVersion", {(): 11040}, r"supports CUDA 11\.4, and mlc needs 11\.8\nInstall"),
        ("cuDeviceGetCount", {(): 0}, "there is no CUDA device\nCheck nvidia-smi"),
        ("cuDeviceGetAttribute", capability(7, 5), r"GPU 0 \(mlc simulator\) is sm_75, and mlc needs sm_80"),
        ("cuDeviceGetAttribute", {(115, 0): 0}, "does not support memory pools"),
    ],
)
def test_an_unfit_machine_is_named(spy, name, answers, message):
    spy.answer(name, answers)
    with pytest.raises(mlc.Error, match=message):
        Device(driver.Driver(spy.addresses), 0)


@pytest.mark.parametrize(
    "status, hint",
    [(100, "CUDA_VISIBLE_DEVICES"), (3, "'spawn'"), (34, "stub"), (803, "reboot"), (12345, "status 12345")],
)
def test_a_driver_that_does_not_start_says_what_to_do(spy, status, hint):
    spy.fail("cuInit", status)
    with pytest.raises(mlc.Error, match=f"cuInit failed with (.|\n)*{hint}"):
        driver.Driver(spy.addresses)


@pytest.mark.parametrize("major, minor, arch", [(8, 0, 80), (8, 6, 86), (8, 8, 87), (9, 0, 90), (12, 1, 90)])
def test_the_arch_is_the_newest_that_the_card_runs(spy, major, minor, arch):
    spy.answer("cuDeviceGetAttribute", capability(major, minor))
    assert Device(driver.Driver(spy.addresses), 0).arch == f"sm_{arch}"


def test_a_real_driver_is_given_ptx_and_its_complaint_is_passed_on(spy, monkeypatch):
    def refuse(real, module, image, count, options, values):
        images.append(ctypes.string_at(image).decode())
        settings = dict(
            zip(
                (ctypes.c_int * count).from_address(options),
                (ctypes.c_size_t * count).from_address(values),
                strict=True,
            )
        )
        assert settings[api.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES] > 100
        ctypes.memmove(settings[api.CU_JIT_ERROR_LOG_BUFFER], b"ptxas: line 7", 13)
        return 218

    images, module = [], mlc.jit(lambda x: x + 1).trace(VECTOR)
    monkeypatch.setitem(backend._backends, "cuda", backend.backend(SIM))
    monkeypatch.setattr(backend.backend(SIM), "target", "cuda")
    spy.hooks["cuModuleLoadDataEx"] = refuse
    with pytest.raises(mlc.Error, match=r"cuModuleLoadDataEx failed with .*\nptxas: line 7"):
        mlc.compile(module, target="cuda")(X)
    assert images == [mlc.emit(module, "ptx", arch="sm_90")]


def fails_by_name(spy, action, name, after):
    """The failure is raised, or is a warning if it happens while something is freed."""
    spy.reset()
    spy.fail(name, after=after)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            action()
            reports = []
        except mlc.Error as error:
            reports = [str(error)]
    reports += [str(warning.message) for warning in caught]
    assert [f"{name} failed with CUDA_ERROR_INVALID_VALUE" in report for report in reports] == [True], (name, after)
    assert spy.counts["cuCtxPushCurrent_v2"] - spy.counts["cuCtxPopCurrent_v2"] == (name == "cuCtxPushCurrent_v2")
    spy.reset()


@pytest.mark.parametrize("every", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["ends", "every"])
def test_a_failure_of_any_call_is_reported(spy, every):
    """`every` fails each call in turn, and otherwise the first and the last of each function."""
    program = compiled(lambda x, i: (halve(x + lookup(i)), x), VECTOR, mlc.Spec(("n",), "int64"))
    device = backend.backend(SIM).device(0)
    indices, expected, covered = Foreign(np.ones(8, "int64"), shift=8), ((X + 2) / 2, X + 1), set()

    def start():
        Device(driver.Driver(spy.addresses), 0)

    def load_and_unload():
        try:
            device.idle_mailboxes.clear()
            program(X, np.ones(8, "int64"))
        finally:
            program._program._installed.clear()

    def call():
        results = program(X + 1, indices)
        results[0].__dlpack__(copy=True)
        assert_same(tuple(result.numpy() for result in results), expected)

    def retry():
        spy.fail("cuMemAllocFromPoolAsync", Status.OUT_OF_MEMORY)
        call()

    for action in (start, load_and_unload, call, retry):
        action()
        spy.reset()
        action()
        for name, count in spy.counts.items():
            if (action is not retry or name == "cuMemPoolTrimTo") and (every or action is call or name not in covered):
                covered.add(name)
                for after in range(count) if every else {0, count - 1}:
                    fails_by_name(spy, action, name, after)
                    if action is not start and (every or action is not load_and_unload):
                        action()  # it still works
    assert set(api.SIGNATURES) - covered == {"cuGetErrorName", "cuGetErrorString"}


# Targets, threads and processes


@pytest.mark.parametrize(
    "passes, right, wrong",
    [(pipelines.TO_LLVM, "cpu", SIM), (gpu_pipelines.TO_GPU, SIM, "cpu"), (gpu_pipelines.TO_NVVM, SIM, "cpu")],
    ids=["llvm", "gpu", "nvvm"],
)
def test_a_lowered_module_runs_on_its_own_kind_of_target(passes, right, wrong):
    module = Module(compiler.lower(mlc.jit(lambda x: x + 1).trace(VECTOR), [step() for step in passes]))
    assert_same(mlc.compile(mlc.parse(str(module)), target=right)(X), X + 1)
    with pytest.raises(mlc.IRError, match=f"has been lowered for a .PU, so cannot run on target '{wrong}'\nCompile it"):
        mlc.compile(module, target=wrong)


def test_an_executable_pickles_with_its_target(spy):
    program = pickle.loads(pickle.dumps(compiled(lambda x: x + 1, VECTOR)))
    assert_same(program(X), X + 1)
    assert spy.counts["cuLaunchKernel"] == 1


def test_mlc_run_takes_a_target(spy, tmp_path, capsys):
    mlc.jit(lambda x: x + 1).trace(VECTOR).save(path := tmp_path / "program.mlir")
    assert not mlc_run.main([str(path), "--input", "x=[1,2]", "--target", SIM])
    assert "[2.0, 3.0]" in capsys.readouterr().out and spy.counts["cuLaunchKernel"] == 1


def test_each_thread_gets_its_own_results_and_errors(spy):
    def work(number):
        for _ in range(10):
            assert_same(program([number] * (number + 1)), TABLE[[number] * (number + 1)])
            with pytest.raises(mlc.BoundsError, match=f"index {100 + number} "):
                program([100 + number])

    program = compiled(lookup, INDICES)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert spy.counts["cuModuleLoadDataEx"] == 1
    assert spy.counts["cuCtxPushCurrent_v2"] == spy.counts["cuCtxPopCurrent_v2"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_call_after_fork_raises(spy):
    program = compiled(lambda x: x + 1, VECTOR)
    held = [program(Foreign(X))]
    if (child := os.fork()) == 0:
        is_right = False
        try:
            spy.reset()
            for use in (lambda: program(X), lambda: program(held[0]), held[0].numpy, held[0].__dlpack__):
                with pytest.raises(mlc.Error, match=r"forked (.|\n)*'spawn'"):
                    use()
            del use
            held.clear()
            is_right = spy.calls == []
        finally:
            os._exit(not is_right)
    assert os.waitpid(child, 0)[1] == 0
    assert_same(program(held[0]).numpy(), X + 2)


@pytest.mark.slow
def test_a_process_ends_quietly_with_everything_alive():
    code = """
import mlc, numpy as np
from tests.runtime.foreign import Foreign, consume
f = mlc.jit(lambda x: x + 1, target="cuda-sim")
y = f(Foreign(np.ones(3)))
capsule, tensor, on_host = y.__dlpack__(), consume(y.__dlpack__()), np.from_dlpack(y, device="cpu")
"""
    root = os.path.dirname(os.path.dirname(mlc.__file__))
    ended = subprocess.run([sys.executable, "-W", "error", "-c", code], capture_output=True, text=True, cwd=root)
    assert (ended.returncode, ended.stderr) == (0, "")
