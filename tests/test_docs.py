"""Runs the examples, and the code in the README and in docs/."""

import dataclasses
import doctest
import io
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

import mlc
from mlc.base import target
from mlc.cli import opt, run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OWN_TESTS = ("dask_forest.py", "generate.py")
EXAMPLES = sorted(path for path in ROOT.glob("examples/*.py") if path.name not in OWN_TESTS)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    assert pages
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_example(path, capsys):
    runpy.run_path(str(path), run_name="__main__")  # each asserts its own answer
    assert capsys.readouterr().out


@pytest.mark.slow
def test_generation_with_a_model_from_the_hub(capsys, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    monkeypatch.setattr("sys.argv", ["generate.py", "What is the capital of France?"])
    try:
        runpy.run_path(str(ROOT / "examples/generate.py"), run_name="__main__")
    except (hub.errors.LocalEntryNotFoundError, hub.errors.HfHubHTTPError) as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    assert "The capital of France is Paris" in capsys.readouterr().out


@pages_with("python")
def test_python_blocks(page, tmp_path):
    for name in set(re.findall(r"^import (jax|torch)$", page.read_text(encoding="utf-8"), re.MULTILINE)):
        pytest.importorskip(name)
    (script := tmp_path / f"{page.stem}.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    runpy.run_path(str(script), run_name="__main__")  # from a file, because jit reads the source


@pages_with("mlir")
def test_mlir_blocks(page):
    programs = [block for block in blocks(page, "mlir") if "func.func" in block]
    assert all(mlc.parse(program).outputs for program in programs)


@pages_with("console")
def test_console_blocks(page, monkeypatch, capsys):
    avx2 = dataclasses.replace(target.host(), vector_bytes=32, masked_bytes=4)
    monkeypatch.setattr(target, "host", lambda: avx2)
    monkeypatch.chdir(ROOT)
    for transcript in "".join(blocks(page, "console")).split("$ ")[1:]:
        line, _, shown = transcript.partition("\n")
        output = ""
        for command in line.split(" | "):
            name, *arguments = shlex.split(command)
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(output.encode())))
            {"mlc-opt": opt, "mlc-run": run}[name].main(arguments)
            output = "".join(capsys.readouterr())
        assert doctest.OutputChecker().check_output(shown, output, doctest.ELLIPSIS), f"{line}\n{output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_operator_table_is_current():
    tool = runpy.run_path(str(ROOT / "tools" / "list_operators.py"))
    assert tool["PAGE"].read_text(encoding="utf-8") == tool["page"](), "run python tools/list_operators.py"
