"""mlc works when it is installed outside the checkout, also beside a user's own dialects/ and lowering/."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
USE = """
import sys, dialects, mlc, numpy as np
assert dialects.OWNER == "user" and mlc.__file__.startswith(sys.prefix)
f = mlc.jit(lambda x: np.exp(x).sum())
f.trace(np.zeros(20)).save("sum.mlc")
print(f(np.zeros(20)))
"""


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_works(source, tmp_path):
    clone, scripts, work = tmp_path / "clone", tmp_path / "venv" / "bin", tmp_path / "work"
    shutil.copytree(
        ROOT, clone, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    )
    run(sys.executable, "-m", "venv", scripts.parent, cwd=tmp_path)
    if source == "wheel":
        run(scripts / "pip", "wheel", "--no-deps", clone, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        for command in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
            run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *command, cwd=clone)
        requirement = f"git+{clone.as_uri()}"
    run(scripts / "pip", "install", requirement, cwd=tmp_path)
    shutil.rmtree(clone)
    for package in ("dialects", "lowering"):
        (work / package).mkdir(parents=True)
        (work / package / "__init__.py").write_text('OWNER = "user"\n')

    assert run(scripts / "python", "-c", USE, cwd=work) == "20.0\n"
    run(scripts / "mlc-opt", "sum.mlc", "-p", "lower-to-loops", "-o", "loops.mlir", cwd=work)
    printed = run(scripts / "mlc-run", "loops.mlir", "--trusted", "--input", f"x={[0] * 20}", cwd=work)
    assert printed == "output0: float64[] = 20.0\n"
