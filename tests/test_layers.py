"""A layer imports only those below it."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CORE = ["base", "dialects", "reference"]
# What each subpackage may import besides itself. The rest of mlc may import anything.
ALLOWED = {
    "base": [],
    "dialects": CORE[:1],
    "reference": CORE[:2],
    "lowering": CORE,
    "runtime": [*CORE, "lowering", "modules"],
    "modules": CORE,
    "frontend": [*CORE, "modules"],
    "importers": ["base", "modules", "frontend"],
}
FORMATS = ["onnx", "tensorflow", "tflite", "stablehlo", "torch"]
FOLDERS = {layer: ROOT / (layer if layer in ("dialects", "lowering") else f"mlc/{layer}") for layer in ALLOWED}


def imports(source, package):
    """The full name of everything that the source imports, in functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) - node.level + 1] if node.level else []
            yield from (".".join(filter(None, [*parents, node.module, alias.name])) for alias in node.names)


def imports_of(layer):
    for path in sorted(FOLDERS[layer].rglob("*.py")):
        package = ["mlc", layer, *path.relative_to(FOLDERS[layer]).parts[:-1]]
        yield from ((str(path.relative_to(ROOT)), name) for name in imports(path.read_text(encoding="utf-8"), package))


def test_every_form_of_import_is_seen():
    source = "import mlc.a\nfrom mlc import b\nfrom . import c\ndef f():\n    from ..d import e"
    assert list(imports(source, ["mlc", "x"])) == ["mlc.a", "mlc.b", "mlc.x.c", "mlc.d.e"]


@pytest.mark.parametrize("layer", [layer for layer, folder in FOLDERS.items() if folder.exists()])
def test_import_order(layer):
    found = [(path, name) for path, name in imports_of(layer) if name.partition(".")[0] == "mlc"]
    allowed = [["mlc", other] for other in (layer, *ALLOWED[layer])]
    assert [(path, name) for path, name in found if name.split(".")[:2] not in allowed] == []


def test_every_subpackage_has_a_layer():
    assert {path.parent.name for path in ROOT.glob("mlc/*/__init__.py")} <= {
        *ALLOWED,
        "cli",
        "exporter",
        "gradients",
        "jitting",
        "report",
        "upstream",
        "writers",
    }


def test_base_needs_no_xdsl():
    assert [(path, name) for path, name in imports_of("base") if name.startswith("xdsl")] == []


@pytest.mark.parametrize("layer", [*CORE, "lowering", "runtime", "frontend"])
def test_only_declared_dependencies(layer):
    known = {"mlc", "numpy", "xdsl", "llvmlite", "ml_dtypes", *sys.stdlib_module_names}
    assert [(path, name) for path, name in imports_of(layer) if name.partition(".")[0] not in known] == []


@pytest.mark.slow
@pytest.mark.parametrize("importer", FORMATS)
def test_a_format_imports_no_other(importer):
    others = tuple(f"mlc.importers.{other}." for other in FORMATS if other != importer)
    found = [(path, name) for path, name in imports_of("importers") if f"/{importer}/" in path or path.count("/") < 3]
    assert [(path, name) for path, name in found if f"{name}.".startswith(others)] == []


def test_parsers_are_imported_only_to_read_a_file():
    importers = "; ".join(f"import mlc.importers.{name}" for name in FORMATS)
    code = f"import sys, mlc.cli.opt, mlc.cli.run; {importers}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    parsers = {
        "onnx",
        "tensorboard",
        "tensorflow",
        "circle_schema",
        "flatbuffers",
        "google.protobuf",
        "jaxlib",
        "torch",
    }
    assert parsers.isdisjoint(loaded)


def modules_after(code):
    command = [sys.executable, "-c", f"import sys; {code}; print(*sys.modules)"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def test_the_compiler_is_imported_when_it_is_first_used():
    assert {"numpy", "xdsl", "llvmlite"}.isdisjoint(modules_after("import mlc"))
    loaded = modules_after("import mlc; assert mlc.jit(lambda x: x + 1)(1) == 2")
    assert [name for name in loaded if name.startswith(("mlc.lowering.gpu", "mlc.lowering.kernels.gpu"))] == []


@pytest.mark.parametrize(
    "code",
    [
        "from mlc import *; assert callable(jit) and callable(exp)",
        "import mlc; assert {'jit', 'linalg'} <= set(dir(mlc))",
        "import mlc.jitting.jitted, mlc; assert callable(mlc.jit)",
    ],
)
def test_any_first_use_finds_the_public_names(code):
    assert "mlc.api" in modules_after(code)


def test_no_public_name_is_that_of_a_submodule():
    import mlc

    assert {path.stem for path in (ROOT / "mlc").iterdir()}.isdisjoint(mlc.__all__)
