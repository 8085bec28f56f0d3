"""What the page holds: each pass's IR, its changes, and the links to the source."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest

import mlc
from mlc.cli import opt
from mlc.passes import PIPELINES
from tests.report.pages import data_of, page_of, traced

HALVE = str(Path(__file__).parents[2] / "examples/halve.mlir")


def text_of(stage, without):
    return [text for change, text, _ in stage["rows"] if change != without]


def instructions(lines):
    """Without labels, which are numbered by unit."""
    return [line.split() for line in lines if re.match(r"\s+[a-z]", line) and ".L" not in line]


@pytest.fixture
def written(tmp_path):
    def run(*arguments):
        assert opt.main([*map(str, arguments), "--html", str(tmp_path / "page.html")]) == 0
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    return run


def test_each_stage_is_the_ir_after_its_pass(written, capsys):
    stages = data_of(written(HALVE))["stages"]
    names = [step.name for step in PIPELINES["lower-to-llvm"].passes]
    assert [stage["name"] for stage in stages] == ["input", *names, "assembly"]
    assert all(stage["seconds"] > 0 for stage in stages[1:]) and not capsys.readouterr().out
    for count in (names.index("fuse") + 1, len(names)):
        assert opt.main([HALVE, "-p", ",".join(names[:count])]) == 0
        assert text_of(stages[count], without="-") == capsys.readouterr().out.splitlines()


def test_undoing_the_changes_of_a_pass_gives_the_stage_before(written):
    def unnamed(lines):
        return [re.sub(r"[%^][\w$.-]+", "", line).strip() for line in lines]

    stages = data_of(written(HALVE))["stages"][:-1]
    for before, after in itertools.pairwise(stages):
        assert unnamed(text_of(after, without="+")) == unnamed(text_of(before, without="-")), after["name"]
    assert any(stage["added"] for stage in stages) and any(
        not stage["added"] + stage["removed"] for stage in stages[1:]
    )


def test_only_the_op_that_goes_is_marked(written, tmp_path):
    source = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %0 = ten.sin %x : tensor<4xf32>
      %1 = ten.cos %x : tensor<4xf32>
      func.return %1 : tensor<4xf32> }"""
    (tmp_path / "dead.mlir").write_text(source, encoding="utf-8")
    stages = data_of(written(tmp_path / "dead.mlir", "-p", "dce"))["stages"]
    assert [(change, text.split()[2]) for change, text, _ in stages[-1]["rows"] if change != " "] == [("-", "ten.sin")]


def test_a_source_line_leads_to_its_ops_and_its_instructions():
    module = traced()
    data = data_of(page_of(module))
    (root,) = (row["source"] for row in data["source"] if "np.sqrt" in row["text"])
    for stage, instruction in (("input", "ten.sqrt"), ("vectorize", "math.sqrt"), ("assembly", "sqrt")):
        assert {source for _, text, source in data["by_name"][stage]["rows"] if instruction in text} == {root}
    shown = instructions(text_of(data["by_name"]["assembly"], without="-"))
    assert sorted(shown) == sorted(instructions(mlc.emit(module, "asm").splitlines()))


def test_a_gpu_program_ends_in_its_kernels(written):
    assert any(".entry" in text for _, text, _ in data_of(written(HALVE, "-t", "ptx"))["by_name"]["ptx"]["rows"])


def test_upstream_ops_are_shown_before_they_are_converted(written):
    source = Path(HALVE).parents[1] / "tests/report/upstream.mlir"
    stages = data_of(written(source))["stages"]
    assert stages[1]["name"] == "convert-upstream" and any("arith.mulf" in text for text in text_of(stages[0], "-"))


def test_only_functions_of_nearby_python_files_are_quoted(written, tmp_path, monkeypatch):
    project, elsewhere = tmp_path / "project", tmp_path / "elsewhere"
    for folder in (project, elsewhere):
        folder.mkdir()
        for name in ("code.py", "keys.txt"):
            (folder / name).write_text(f"KEY = 'secret'\ndef f(x):\n    return '{folder.name} {name}'\n", "utf-8")
    places = [f'loc("{path}":{line}:1)' for path in tmp_path.glob("*/*") for line in (1, 3)]
    ops = "".join(f"%{k + 1} = ten.sin %{k} : tensor<f32> {place}\n" for k, place in enumerate(places))
    program = f"func.func @main(%0: tensor<f32>) -> tensor<f32> {{\n{ops}func.return %8 : tensor<f32>\n}}"
    (project / "m.mlir").write_text(program, encoding="utf-8")
    monkeypatch.chdir(project)

    def quoted(page):
        return [
            row["text"].strip() for row in data_of(page)["source"] if row["text"].strip().startswith(("ret", "KEY"))
        ]

    assert quoted(written("m.mlir")) == ["return 'project code.py'"]
    assert quoted(page_of(mlc.load("m.mlir"))) == []


def test_a_module_that_cannot_be_compiled_shows_its_repr():
    weights = np.arange(999.0)
    assert mlc.parse(str(mlc.jit(lambda x: x + mlc.constant(weights)).trace(weights)))._repr_html_() is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--html", "other.mlir"], "must end in .html"), (["--html", "page.html", "-o", "out.mlir"], "only the page")],
)
def test_a_mistake_writes_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert opt.main([HALVE, *arguments]) == 1
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
