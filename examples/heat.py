"""Heat spreading over a plate of any size, until it settles. It is traced, saved, loaded, and compiled once."""

import tempfile
from pathlib import Path

import numpy as np

import mlc


@mlc.jit
def settled(plate, tolerance):
    plate = plate.copy()
    inside = plate[1:-1, 1:-1]
    while True:
        mean = (plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]) / 4
        if np.abs(mean - inside).max() < tolerance:
            return plate
        inside[:] = mean


module = settled.trace(mlc.Spec(("rows", "columns"), "float64"), mlc.Spec((), "float64"))

with tempfile.TemporaryDirectory() as folder:
    module.save(Path(folder, "heat.mlc"))
    settle = mlc.compile(mlc.load(Path(folder, "heat.mlc")))

for size in (21, 101):
    plate = np.zeros((size, size))
    plate[0] = 100  # one hot edge, so the centre settles at a quarter of it
    centre = settle(plate, tolerance=1e-6)[size // 2, size // 2]
    print(f"{size} x {size}: the centre is at {centre:.2f}")
    assert abs(centre - 25) < 0.01
