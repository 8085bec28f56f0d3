"""Where a function's source comes from, and what works without it."""

import importlib.util
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

import mlc

COUNTDOWN = "def f(n):\n    while n > {floor}:\n        n -= 1\n    return n\n"


def imported(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_a_file_that_is_edited_after_jit_does_not_matter(tmp_path):
    (path := tmp_path / "edited.py").write_text(COUNTDOWN.format(floor=3))
    f = mlc.jit(imported(path).f)
    path.write_text(COUNTDOWN.format(floor=55))
    assert f(100) == 3
    assert mlc.jit(imported(path).f)(100) == 55


def test_source_that_does_not_match_the_code_is_never_used(tmp_path):
    (path := tmp_path / "stale.py").write_text(COUNTDOWN.format(floor=3))
    plain = imported(path).f
    path.write_text(COUNTDOWN.format(floor=55))
    with pytest.raises(mlc.UnsupportedError, match="source of f cannot be read"):
        mlc.jit(plain)(np.array([100]))


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: ("# coding: latin-1\n# größe\n\f" + text.replace("    ", "\t").rstrip()).encode("latin-1"),
    ],
)
def test_a_file_as_an_editor_may_save_it(tmp_path, encode):
    (path := tmp_path / "saved.py").write_bytes(encode(COUNTDOWN.format(floor=3)))
    assert mlc.jit(imported(path).f)(100) == 3


def test_lambdas_on_one_line_are_told_apart():
    up, down = lambda n: n + 1 if n > 0 else 0, lambda n: n - 1 if n > 0 else 0
    assert (mlc.jit(up)(5), mlc.jit(down)(5)) == (6, 4)


def test_without_source_writes_and_captured_state_still_work():
    names = {"np": np, "gain": 2.0}
    exec("def f(x):\n    for k in range(2):\n        x[k:] *= gain\n    return np.zeros(len(x)) + x[0]", names)
    f = mlc.jit(names["f"])
    for gain in (2.0, 3.0, 4.0, 5.0):
        names["gain"], x = gain, np.ones(3)
        assert f(x).tolist() == [gain] * 3 and x.tolist() == [gain, gain**2, gain**2]


def test_without_source_a_branch_says_why_it_cannot_compile():
    names = {}
    exec("def f(n):\n    try:\n        return 1 if n else 2\n    except TypeError:\n        return 3", names)
    with pytest.raises(mlc.UnsupportedError, match=r"(?s)source of f cannot be read.*mlc\.cond"):
        mlc.jit(names["f"])(np.ones(1))


def test_a_generator_sees_and_changes_captured_state():
    table, taken = np.arange(3.0), 0

    def rows(x):
        nonlocal taken
        for k in range(2):
            taken += 1
            yield x * table + k

    f = mlc.jit(lambda x: sum(rows(x)))
    assert f(2.0).tolist() == [1, 5, 9]
    table[0] = 5
    assert f(2.0).tolist() == [21, 5, 9] and taken == 4


def test_a_pickle_carries_the_source(tmp_path):
    (path := tmp_path / "travelling.py").write_text(COUNTDOWN.format(floor=3))
    data = cloudpickle.dumps(mlc.jit(imported(path).f))
    path.unlink()
    script = "import pickle, sys; print(pickle.loads(sys.stdin.buffer.read())(100))"
    assert subprocess.run([sys.executable, "-c", script], input=data, capture_output=True).stdout == b"3\n"
