"""Tests marked `any_target` say what programs mean, so hold on every target.

They run on the CPU, and among the slow tests on the simulator too, unless `simulated=False` says that they are too
large for it. `pytest --target cuda` runs them alone, the slow ones included, on a card.
"""

import os

import pytest

import mlc
import mlc.compiler

os.environ["MLC_CACHE"] = "0"  # here and in subprocesses: a test must reach the compiler, and leave no files
pytest.register_assert_rewrite("tests.helpers")


def pytest_addoption(parser):
    parser.addoption("--target", help="run only the tests that hold on every target, all of them, on this one")


def pytest_configure(config):
    config.addinivalue_line("markers", "any_target(simulated=True): holds on every target")
    if config.getoption("target") and config.getoption("markexpr") == "not slow":
        config.option.markexpr = "any_target"


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("any_target"):
        simulated = [pytest.param("cuda-sim", marks=pytest.mark.slow)] * marker.kwargs.get("simulated", True)
        chosen = metafunc.config.getoption("target")
        metafunc.parametrize("target", [chosen] if chosen else ["cpu", *simulated], indirect=True)


def pytest_collection_modifyitems(items):
    """A test that is slow already would take too long on a second target."""
    items[:] = [item for item in items if len(list(item.iter_markers("slow"))) < 2]


@pytest.fixture(autouse=True)
def target(request, monkeypatch):
    """What `jit` and `compile` take when a test names no target."""
    name = getattr(request, "param", "cpu")
    for function in (mlc.jit, mlc.compile):
        monkeypatch.setitem(function.__kwdefaults__, "target", name)
    return name


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    """Turns the cache on. Gives the folder of its entries, which does not exist yet."""
    monkeypatch.setenv("MLC_CACHE", "1")
    monkeypatch.setenv("MLC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / f"user-{os.geteuid()}"


@pytest.fixture
def compilations(monkeypatch):
    """A list of the modules that go through the passes."""
    modules, lower = [], mlc.compiler.lower
    monkeypatch.setattr(mlc.compiler, "lower", lambda module, *rest: modules.append(module) or lower(module, *rest))
    return modules
