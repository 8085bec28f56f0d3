"""Compiled code loads wherever the system finds room for it, and on a CPU with few features."""

import subprocess
import sys

import numpy as np
import pytest

import mlc
from mlc.base import target
from mlc.runtime import engine
from tests.helpers import assert_same

SCATTERED = """
import mmap
import numpy as np
import mlc

def reserve(size):
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=0)

x = np.linspace(0, 1, 100)
mlc.jit(lambda x: np.exp(x))(x)
near = [reserve(mmap.PAGESIZE) for _ in range(3000)]  # these fill every gap
wall, beyond = reserve(8 << 30), [reserve(mmap.PAGESIZE) for _ in range(3000)]
functions = []
for step in range(1, 5):
    near.pop(-3 * step).close()  # room for one section, 8 GiB from the room for the others
    functions.append(mlc.jit(lambda x: np.exp(x) + step))
    np.testing.assert_allclose(functions[-1](x), np.exp(x) + step)
"""


def test_code_and_its_constants_stay_together_in_a_scattered_address_space():
    result = subprocess.run([sys.executable, "-c", SCATTERED], capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(not target.host().is_x86, reason="needs an x86")
def test_float16_on_a_cpu_without_its_conversions(monkeypatch):
    old = target.cpu("x86-64-v2")
    monkeypatch.setattr(target, "host", lambda: old)
    halves = np.arange(1 << 16, dtype="uint16").view("float16")
    finite = np.sort(halves[np.isfinite(halves)].astype("float32"))
    ties = (finite[1:] + finite[:-1]) / 2
    extremes = np.float32([65519.99, 65520, 1e30, np.inf, np.nan, 1e-45, 2.0**-25])
    singles = np.concatenate([finite, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), extremes, -extremes])

    def convert(halves, singles):
        return halves.astype("float32"), singles.astype("float16"), halves * halves[::-1]

    assert "__truncsfhf2" in mlc.emit(mlc.jit(convert).trace(halves, singles), "asm")
    with np.errstate(all="ignore"):
        assert_same(mlc.jit(convert)(halves, singles), convert(halves, singles))


@pytest.mark.skipif(sys.platform != "linux", reason="reads an ELF file")
def test_a_missing_symbol_is_named():
    text = """
        declare void @nowhere()
        declare void @abort()
        define void @main() { call void @nowhere() call void @abort() ret void }
    """
    with pytest.raises(mlc.IRError, match=r"cannot be linked: this process has no nowhere$"):
        engine.Loaded([engine.object_code(text, target.host())], ["main"], {})
