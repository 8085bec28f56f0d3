import dataclasses
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mlc
from mlc.base import target
from mlc.lowering import pipelines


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
