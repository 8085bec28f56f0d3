"""Compiled code loads wherever the system finds room for it."""

import subprocess
import sys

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
