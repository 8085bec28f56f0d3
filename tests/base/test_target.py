import dataclasses
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mlc
from mlc.base import target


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
