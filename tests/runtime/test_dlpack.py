"""Arrays that are on the device already, in and out."""

import copy
import threading
from functools import cache

import numpy as np
import pytest

import mlc
from mlc.runtime import simulator
from mlc.runtime.cuda import arrays, strided
from mlc.runtime.cuda.backend import backend
from tests.helpers import DTYPES, assert_same, compilations, dtypes_with_slow, sample
from tests.runtime.drivers import SIM, live_memory, spy
from tests.runtime.foreign import CODES, EXTENSION, Foreign, OldForeign, consume, name_of, read

pytestmark = pytest.mark.usefixtures(spy.__name__)


def compiled(function, *specs, target=SIM):
    return mlc.compile(mlc.jit(function).trace(*specs), target=target)


@cache
def identity(dtype="float32", rank=1):
    return compiled(lambda x: x, mlc.Spec([None] * rank, dtype))


@cache
def add():
    return compiled(lambda x, y: x + y, *[mlc.Spec(("n",), "float32")] * 2)


def result(count=6):
    return identity()(Foreign(np.arange(count, dtype="float32")))


# In


@pytest.mark.parametrize("producer", [Foreign, OldForeign])
@pytest.mark.parametrize("options", [{}, {"null_strides": True}, {"shift": 32, "use_byte_offset": True}])
def test_a_contiguous_input_is_read_where_it_lies(producer, options):
    x, add_ = producer(values := sample("float32", 100), **options), add()
    with simulator.observe() as seen:
        total = add_(x, x)
    assert (seen.bytes_to_device, seen.bytes_on_device, seen.bytes_to_host) == (0, 0, 0)
    loads = [access.addresses[0] for launch in seen.launches for access in launch.accesses if access.addresses]
    assert x.address in loads
    assert x.streams == [backend(SIM).device(0).stream] * 2
    assert len(x.lent) == 2 and x.is_settled
    assert name_of(x.capsules[0]) == (b"used_dltensor" if producer is OldForeign else b"used_dltensor_versioned")
    assert_same(total.numpy(), values + values)


def test_an_input_is_given_back_only_when_the_device_is_done(spy):
    x, held = Foreign(sample("float32", 8)), []
    spy.hooks["cuStreamSynchronize"] = lambda real, stream: held.append(not x.deleted) or real(stream)
    identity()(x)
    assert held and all(held) and x.is_settled


def test_the_producer_is_asked_with_its_device_current(spy):
    class Asked(Foreign):
        def __dlpack__(self, **options):
            depths.append(spy.counts["cuCtxPushCurrent_v2"] - spy.counts["cuCtxPopCurrent_v2"])
            return super().__dlpack__(**options)

    depths = []
    identity()(Asked(sample("float32", 8)))
    assert depths == [1]


@pytest.mark.parametrize("dtype", dtypes_with_slow("bool", "float16"))
def test_every_dtype_goes_in_and_out(dtype):
    values = sample(dtype, 7)
    out = identity(dtype)(Foreign(values[::-1]))
    assert (out.shape, out.dtype) == (values.shape, values.dtype)
    assert_same(out.numpy(), values[::-1])


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_has_its_code(dtype):
    view = arrays.view_of(SIM, x := Foreign(sample(dtype, 3)))
    tensor = consume(mlc.DeviceArray(view.shape, view.dtype, SIM, x.memory).__dlpack__())
    assert view.dtype == dtype and tensor.dtype == (CODES[view.dtype.kind], 8 * view.dtype.itemsize, 1)
    tensor.delete()
    del view


VIEWS = [
    "x.transpose(0, 2, 1)",
    "x[::-1, ::-1, ::-1]",
    "x[1:, :, 1::2]",
    "x[:, 1:2, :]",
    "x[1:2]",
    "np.broadcast_to(x[0, 1], (2, 3, 5))",
    "np.broadcast_to(x[1, 1, 1:2], (2, 3, 5))",
    "np.lib.stride_tricks.sliding_window_view(x[0], 2, axis=1)",
]


def view(expression, dtype):
    """With the array that holds its elements as its base."""
    x = np.arange(60).astype(dtype)
    made = eval(expression, {"np": np, "x": x.reshape(3, 4, 5)})
    return np.ndarray(made.shape, dtype, x, made.ctypes.data - x.ctypes.data, made.strides)


@pytest.mark.parametrize("shift", [0, 4, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("expression", VIEWS)
def test_any_other_layout_is_packed_on_the_device(expression, shift):
    values = view(expression, "float32")
    x, program = Foreign(values, shift=shift), identity("float32", 3)
    with simulator.observe() as seen:
        out = program(x)
    assert seen.bytes_to_device == 0 and seen.bytes_to_host <= 80  # the kernels' header
    assert_same(out.numpy(), values)
    assert len(x.lent) == 1 and x.is_settled


@pytest.mark.parametrize("shift", [0, 1, 2, 4, 8])
@pytest.mark.parametrize("expression", [e for e in VIEWS if e != "x[1:2]"])
def test_a_gather_reads_exactly_the_view(expression, shift):
    values = view(expression, "int64")
    x = Foreign(values, shift=shift)
    source, rank, (first, *axes) = strided.plan(arrays.view_of(SIM, x))
    index = first + sum(np.ix_(*(np.arange(size) * stride for size, stride in zip(axes[::2], axes[1::2], strict=True))))
    assert index.ndim == rank and index.min() >= 0 and index.max() == source.shape[0] - 1
    assert source.address % 16 == 0 and source.download()[index].tobytes() == values.tobytes()
    del source


def test_the_stride_of_an_axis_of_one_does_not_matter():
    x, program = Foreign(sample("float32", 1, 4, 1), strides=(77, 1, 0)), identity("float32", 3)
    with simulator.observe() as seen:
        program(x)
    assert seen.bytes_on_device <= 16 and len(seen.launches) + seen.bytes_on_device // 16 == 1  # the program's own copy


def test_an_empty_array_has_no_address():
    out = identity("float32", 3)(Foreign(np.zeros((2, 0, 3), "float32"), strides=(5, 7, 9)))
    assert_same(out.numpy(), np.zeros((2, 0, 3), "float32"))
    tensor = consume(out.__dlpack__())
    assert (tensor.address, tensor.shape) == (0, (2, 0, 3))
    tensor.delete()


def test_rank_0():
    double = compiled(lambda x: x * 2, mlc.Spec((), "int32"))
    once = double(Foreign(np.array(21, "int32"), shift=4))
    assert once.shape == () and double(once).numpy() == 84


def test_one_device_input_keeps_the_results_there():
    x = sample("float32", 5)
    assert_same(add()(x, Foreign(x)).numpy(), x + x)
    assert type(add()(x, x)) is np.ndarray


def test_a_producer_may_have_no_deleter():
    x = Foreign(values := sample("float32", 5), has_deleter=False)
    assert_same(identity()(x).numpy(), values)


def test_an_array_on_the_host_is_not_borrowed():
    class Pinned:
        def __dlpack_device__(self):
            return 3, 0

        def __array__(self, dtype=None, copy=None):
            return np.ones(3, "float32")

    assert_same(identity()(Pinned()), np.ones(3, "float32"))


def test_a_call_runs_on_the_device_of_its_inputs(spy):
    values, second = sample("float32", 5), backend(SIM).device(1)
    x = Foreign(values, ordinal=1)
    spy.reset()
    out = add()(x, values)
    assert out.__dlpack_device__() == (EXTENSION, 1) and x.streams == [second.stream]
    assert {arguments[-3] for name, arguments in spy.calls if name == "cuLaunchKernel"} == {second.stream}
    assert_same(out.numpy(), values + values)
    with pytest.raises(mlc.ArgumentError, match=r"input 'x' is on GPU 0 .*, but input 'y' is on GPU 1"):
        add()(Foreign(values), out)


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"dtype": (4, 16, 1)}, "input 'x' must be an array of float32, but has dtype bfloat16"),
        ({"dtype": (2, 32, 4)}, "its dtype is float32x4"),
        ({"dtype": (0, 32, 1)}, "input 'x' must be an array of float32, but has dtype int32"),
        ({"shape": (2, 2), "strides": None}, r"input 'x' must have shape \(None,\), not \(2, 2\)"),
        ({"shape": (-4,)}, "malformed"),
        ({"data": 0}, "malformed"),
        ({"version": (2, 0)}, r"it uses DLPack 2\.0"),
        ({"device": (EXTENSION, 1)}, r"its tensor is on \(12, 1\)"),
        ({"claimed": (EXTENSION, 5)}, "there is no GPU 5"),
        ({"claimed": (2, 0)}, "it is on a 'cuda' device, whose memory target 'cuda-sim' cannot read"),
        ({"claimed": (10, 0)}, "it is on DLPack device type 10"),
    ],
)
def test_a_refused_input_is_still_given_back(fields, message):
    x = Foreign(sample("float32", 4), **fields)
    with pytest.raises(mlc.Error, match=message):
        identity()(x)
    assert x.is_settled


def test_a_producer_that_fails_is_quoted():
    class Failing(Foreign):
        def __dlpack__(self, **options):
            raise BufferError("it requires a gradient")

    class Stale(Foreign):
        def __dlpack__(self, **options):
            return self.capsules[0] if self.capsules else super().__dlpack__(**options)

    with pytest.raises(mlc.ArgumentError, match="input 'x': its __dlpack__ failed: it requires a gradient"):
        identity()(Failing(sample("float32", 4)))
    identity()(x := Stale(sample("float32", 4)))
    with pytest.raises(mlc.ArgumentError, match="not an unused DLPack capsule"):
        identity()(x)
    assert len(x.deleted) == 1


def test_each_target_refuses_the_memory_of_the_others():
    on_cpu = compiled(lambda x: x, mlc.Spec((6,), "float32"), target="cpu")
    for x in (result(), Foreign(sample("float32", 6))):
        with pytest.raises(mlc.ArgumentError, match=r"input 'x': it is on a 'cuda-sim' device.*\n.*target='cuda-sim'"):
            on_cpu(x)
        with pytest.raises(mlc.ArgumentError, match="argument x: it is on a 'cuda-sim' device"):
            mlc.jit(lambda x: x)(x)
        with pytest.raises(mlc.ArgumentError, match="whose memory target 'cuda' cannot read"):
            arrays.view_of("cuda", x)


# Out


@pytest.mark.parametrize("max_version, version", [(None, None), ((0, 8), None), ((1, 0), [1, 0]), ((3, 1), [1, 0])])
def test_a_result_is_lent_without_a_copy(max_version, version):
    out = identity("float32", 3)(Foreign(values := sample("float32", 2, 3, 4)))
    with simulator.observe() as seen:
        first, second = (consume(out.__dlpack__(stream=s, max_version=max_version)) for s in (None, 0x1234))
    assert (seen.allocations, seen.bytes_on_device, seen.bytes_to_host) == (0, 0, 0)
    assert first.address == second.address and first.device == out.__dlpack_device__() == (EXTENSION, 0)
    assert (first.shape, first.strides, first.version) == ((2, 3, 4), (12, 4, 1), version) and not first.flags
    assert_same(read(first, "float32"), values)
    first.delete()
    second.delete()


def test_lent_memory_is_freed_after_its_last_user_and_the_whole_device(spy):
    out = result()
    first, second = consume(out.__dlpack__()), consume(out.__dlpack__(max_version=(1, 0)))
    spy.reset()
    del out
    first.delete()
    assert_same(read(second, "float32"), np.arange(6, dtype="float32"))
    assert "cuMemFreeAsync" not in spy.names
    (thread := threading.Thread(target=second.delete)).start()
    thread.join()
    assert [call for call in spy.calls if call[0] in ("cuCtxSynchronize", "cuMemFreeAsync")] == [
        ("cuCtxSynchronize", ()),
        ("cuMemFreeAsync", (second.address, backend(SIM).device(0).stream)),
    ]


def test_only_lent_memory_waits_for_other_streams(spy):
    out = result()
    identity()(out).numpy()
    assert "cuCtxSynchronize" not in spy.names
    out.__dlpack__()
    for use in (out.numpy, out.__dlpack__, lambda: identity()(out)):
        spy.reset()
        use()
        assert spy.counts["cuCtxSynchronize"] == 1


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_capsule_that_is_never_used_frees_its_memory(spy, max_version):
    out = result()
    capsules = [out.__dlpack__(max_version=max_version)]
    spy.reset()
    del out
    assert live_memory(spy) == 0
    with pytest.raises(ZeroDivisionError):
        _ = [capsules.pop(), 1 / 0]  # it dies while the exception is on its way
    assert live_memory(spy) == -1


def test_a_consumer_can_ask_for_a_copy():
    out, values = result(), np.arange(6, dtype="float32")
    original, copied = (consume(out.__dlpack__(max_version=(1, 0), copy=flag)) for flag in (False, True))
    assert original.address != copied.address and (original.flags, copied.flags) == (0, 2)
    assert_same(read(copied, "float32"), values)
    assert_same(np.from_dlpack(out, device="cpu"), values)
    original.delete()
    copied.delete()


def test_what_cannot_be_lent_is_refused():
    out = result()
    for options in ({"dl_device": (2, 0)}, {"dl_device": (EXTENSION, 1)}, {"dl_device": (1, 0), "copy": False}):
        with pytest.raises(BufferError, match="can only be copied, and only to the host"):
            out.__dlpack__(**options)
    for stream in (0, -2, "default"):
        with pytest.raises(mlc.DomainError, match="is not a CUDA stream"):
            out.__dlpack__(stream=stream)
    for use in (np.asarray, copy.copy, mlc.sum):
        with pytest.raises(mlc.ArgumentError, match=r"not copied to the host unasked(.|\n)*numpy\(\)"):
            use(out)


def test_results_own_their_memory_and_outlive_the_executable(spy):
    x = Foreign(values := sample("float32", 9))
    spy.reset()
    twice = compiled(lambda x: (x, x), mlc.Spec((9,), "float32"))
    results = [*twice(x), *twice(x)]
    del twice
    assert repr(results[0]) == "<mlc.DeviceArray float32[9] on cuda-sim:0>"
    assert len({x.address, *(arrays.view_of(SIM, out).address for out in results)}) == 5
    assert_same([out.numpy() for out in results], [values] * 4)
    spy.reset()
    results.clear()
    assert live_memory(spy) == -4


def test_a_small_result_does_not_keep_a_large_buffer():
    identity()(np.zeros(300_000, "float32"))  # which leaves the result's slot large
    x = Foreign(values := sample("float32", 3))
    with simulator.observe() as seen:
        few = identity()(x)
    assert seen.bytes_allocated == 12
    assert_same(few.numpy(), values)


# Through jit


def test_jit_is_keyed_by_dtype_and_shape_wherever_an_array_lies():
    @mlc.jit(target=SIM)
    def scale(x, factor):
        return {"y": x * factor}

    x = Foreign(values := sample("float32", 4))
    for _ in range(2):
        out = scale(x, 2.0)["y"]
        assert_same(scale(out, factor=0.5)["y"].numpy(), values)
        assert_same(scale(values, 3.0), {"y": values * 3})
    assert x.is_settled and compilations(scale) == 1
    assert scale(Foreign(values[:3]), 2.0)["y"].shape == (3,) and compilations(scale) == 2
    assert scale.trace(x, 1.0).inputs[0].shape == (4,)
    with pytest.raises(mlc.ArgumentError, match="argument x: its dtype is complex32"):
        scale(Foreign(values, dtype=(5, 32, 1)), 2.0)


def test_a_repeated_call_borrows_its_argument_once():
    negate = mlc.jit(lambda x: -x, target=SIM, specs=[mlc.Spec(("n",), "float32")])
    negate(x := Foreign(values := sample("float32", 4)))
    before = len(x.lent)
    assert_same(negate(negate(x)).numpy(), values)
    assert len(x.lent) == before + 1


def test_jit_finds_device_arrays_in_a_nest():
    values = sample("float32", 4)
    total = mlc.jit(lambda pair, sign: pair[0] + sign * pair[1]["b"], target=SIM, static_argnames="sign")
    assert_same(total((values, {"b": Foreign(values)}), 2).numpy(), values * 3)
