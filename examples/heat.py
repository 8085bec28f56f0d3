"""Heat spreading over a plate of any size, until it settles. It is built, saved, loaded, and compiled once."""

import tempfile
from pathlib import Path

import numpy as np

import mlc


def step(state):
    plate, _ = state
    mean = (plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]) / 4
    return plate.at[1:-1, 1:-1].set(mean), np.abs(mean - plate[1:-1, 1:-1]).max()


with mlc.Builder() as b:
    start = b.input("plate", ("rows", "columns"), "float64")
    tolerance = b.input("tolerance", (), "float64")
    settled, _ = mlc.while_loop(lambda state: state[1] > tolerance, step, (start, np.inf))
    module = b.finish(settled=settled)

with tempfile.TemporaryDirectory() as folder:
    module.save(Path(folder, "heat.mlc"))
    settle = mlc.compile(mlc.load(Path(folder, "heat.mlc")))

for size in (21, 101):
    plate = np.zeros((size, size))
    plate[0] = 100  # one hot edge, so the centre settles at a quarter of it
    centre = settle(plate, tolerance=1e-6)[size // 2, size // 2]
    print(f"{size} x {size}: the centre is at {centre:.2f}")
    assert abs(centre - 25) < 0.01
