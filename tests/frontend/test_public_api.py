"""The public interface is kept for good, so any change to it must show in public_api.txt.

After a change that is meant, write that file again with `python -m tests.frontend.test_public_api`.
"""

import inspect
import re
from pathlib import Path

import mlc

SNAPSHOT = Path(__file__).with_name("public_api.txt")
DOCS = Path(__file__).parents[2] / "docs"
METHODS = {
    "Builder": (mlc.Builder, "input constant finish"),
    "DeviceArray": (mlc.DeviceArray, "shape dtype numpy"),
    "Executable": (mlc.Executable, "inputs outputs profile reset run"),
    "Module": (mlc.Module, "inputs outputs state text save"),
    "jit(f)": (type(mlc.jit(abs)), "trace"),
}


def describe(name, value):
    if inspect.isclass(value) and issubclass(value, mlc.Error):
        return f"{name}: {', '.join(base.__name__ for base in value.__bases__)}"
    if not (inspect.isfunction(value) or value in (mlc.Builder, mlc.Spec)):
        return name
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()]
    return f"{name}{inspect.Signature(parameters)}"


def surface():
    entries = {name: getattr(mlc, name) for name in mlc.__all__}
    entries |= {f"linalg.{name}": getattr(mlc.linalg, name) for name in mlc.linalg.__all__}
    for owner, (kind, names) in METHODS.items():
        entries |= {f"{owner}.{name}": getattr(kind, name) for name in names.split()}
    return [describe(name, entries[name]) for name in sorted(entries)]


def test_names_and_signatures_are_those_of_the_snapshot():
    assert surface() == SNAPSHOT.read_text(encoding="utf-8").splitlines()
    assert len(set(mlc.__all__)) == len(mlc.__all__)


def test_every_public_name_is_documented():
    text = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("api.md", "numpy.md"))
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text))))
    assert sorted({*mlc.__all__, *mlc.linalg.__all__} - words) == []


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(surface()) + "\n", encoding="utf-8")
