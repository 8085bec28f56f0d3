"""Memory in use is the same after many calls and compilations: what malloc has given out, and what is mapped."""

import platform

import pytest

from tests.runtime.children import in_child

pytestmark = [pytest.mark.slow, pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="asks glibc's malloc")]

MEASURING = """
    import ctypes, gc, sys
    os.environ["MLC_CACHE"] = "0"
    class Usage(ctypes.Structure):
        _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped f g allocated i j".split()]
    usage = ctypes.CDLL(None).mallinfo2
    usage.restype = Usage
    def in_use():
        gc.collect()
        code = sum(" r-xp " in line and len(line.split()) == 5 for line in open("/proc/self/maps"))
        return np.array([usage().mapped + usage().allocated, sys.getallocatedblocks(), code])
    def growth(work, warm_up, count):
        for i in range(warm_up): work(i)
        before = in_use()
        for i in range(warm_up, warm_up + count): work(i)
        print(*in_use() - before)
"""


def test_100_000_calls_leak_nothing():
    code = """
        f = mlc.jit(lambda x, i: (x[x > 3], x[i]), specs=[mlc.Spec(("n",), "int64"), mlc.Spec((), "int64")])
        small, large = np.arange(50), np.arange(5000)
        def call(i):
            try: f(large if i % 2 else small[::2] if i % 4 else small, 9 if i % 10 else 10**6)
            except IndexError: pass
        growth(call, 1000, 100_000)
    """
    size, objects, _ = map(int, in_child(code, 2, MEASURING).split())
    assert size < 100_000 and objects < 1000  # less than a byte for each call


@pytest.fixture(scope="module")
def compilations():
    """The growth over 1,000 compilations, then the bytes that as many of llvmlite's pass builders lose alone."""
    code = """
        from mlc.base.algebra import _constant
        from mlc.base.target import host
        from mlc.dialects.types import tensor_type
        from mlc.lowering.dsl.emitter import _number_attribute
        from mlc.runtime.engine import _machine, binding
        caches = tensor_type, _constant, _number_attribute
        assert all(cache.cache_info().maxsize for cache in caches)  # so what they hold is no leak
        def compile_and_call(i):
            assert mlc.jit(lambda x: x + i)(np.ones(17 + i, "int32"))[0] == 1 + i
            for cache in caches: cache.cache_clear()
        growth(compile_and_call, 100, 1000)
        options = binding.create_pipeline_tuning_options()
        growth(lambda i: binding.create_pass_builder(_machine(host()), options), 100, 1000)
    """
    return [int(figure) for figure in in_child(code, 1, MEASURING).split()[:4]]


def test_1_000_compilations_leak_nothing_of_mlc_s_own(compilations):
    size, objects, code_regions, lost_by_llvmlite = compilations
    assert size - lost_by_llvmlite < 500_000 and objects < 2000 and code_regions < 5


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="llvmlite never frees 1.5 KB of each pass builder")
def test_1_000_compilations_leak_nothing(compilations):
    assert compilations[0] < 500_000
