import dataclasses
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import mlc
from mlc.base import target
from mlc.lowering.cpu import pipelines


def test_the_current_target_belongs_to_one_thread_and_is_restored():
    narrow = dataclasses.replace(target.host(), vector_bytes=8)
    with target.lowering_for(narrow), ThreadPoolExecutor(1) as other:
        assert target.current() is narrow
        assert other.submit(target.current).result() is target.host()
    assert target.current() is target.host()


def test_no_pass_asks_for_the_host():
    sources = list((Path(mlc.__file__).parent / "lowering").resolve().rglob("*.py"))
    assert sources
    assert [source.name for source in sources if "host()" in source.read_text()] == []


@pytest.mark.parametrize(("cpu", "gathers"), [("znver3", False), ("icelake-server", False), ("sapphirerapids", True)])
def test_a_lookup_is_a_gather_only_where_that_is_quick(cpu, gathers):
    module = mlc.jit(lambda table, i: table[i & 255]).trace(mlc.Spec((256,), "float64"), mlc.Spec((1024,), "int32"))
    with target.lowering_for(dataclasses.replace(target.cpu("x86-64-v3"), cpu=cpu)):
        ir = module.ir.clone()
        pipelines.run(ir, [step() for step in pipelines.TO_LLVM])
    assert ("masked.gather" in str(ir)) == gathers


@pytest.mark.parametrize("vector_bytes", [32, 64])
@pytest.mark.parametrize("index_dtype", ["int32", "int64"])
@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
def test_each_way_of_looking_up_a_lane_at_a_time(monkeypatch, dtype, index_dtype, vector_bytes):
    """Offsets are paired from eight lanes on. LLVM splits a vector that is too wide, so any CPU runs both."""
    monkeypatch.setattr(target.Target, "has_fast_gather", False)

    def look_up(table, i):
        return table[i & 255], table[::-1][i & 255]

    table, i = np.arange(256).astype(dtype), np.random.default_rng(0).integers(0, 1 << 20, 1003, dtype=index_dtype)
    module = mlc.jit(look_up).trace(table, i)
    with target.lowering_for(dataclasses.replace(target.host(), vector_bytes=vector_bytes)):
        text, compiled = mlc.emit(module, "llvm"), mlc.compile(module)
    assert "load volatile" in text
    has_pairs = bool(re.search(r"(%\w+) = load volatile i64.*\n.* = trunc i64 \1 ", text))
    assert has_pairs == (vector_bytes // max(table.itemsize, i.itemsize) >= 8)
    np.testing.assert_array_equal(compiled(table, i), look_up(table, i))
