"""Comparison of a peer's results with the NumPy reference."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from harness.spec import Tolerance


class WrongResult(Exception):
    """A peer ran, but did not compute the reference result."""


def as_arrays(result: object) -> list[np.ndarray]:
    parts = cast(Sequence[object], result) if isinstance(result, (tuple, list)) else [result]
    return [np.asarray(part) for part in parts]


def check(tolerance: Tolerance, actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> None:
    """Floats must match in type and within tolerance; integers exactly, in any width."""
    if len(actual) != len(expected):
        raise WrongResult(f"{len(actual)} results, expected {len(expected)}")
    for i, (got, want) in enumerate(zip(actual, expected, strict=False)):
        if tolerance.padded:
            got = got[got >= 0]
        if got.shape != want.shape:
            raise WrongResult(f"result {i} has shape {got.shape}, expected {want.shape}")
        if got.dtype != want.dtype and not got.dtype.kind == want.dtype.kind == "i":
            raise WrongResult(f"result {i} has type {got.dtype}, expected {want.dtype}")
        close = np.isclose(got, want, tolerance.rtol, tolerance.atol) if want.dtype.kind == "f" else got == want
        differing = want.size - np.count_nonzero(close)
        if differing > tolerance.mismatch * want.size:
            worst = np.max(np.abs(got.astype(np.float64) - want))
            raise WrongResult(f"result {i}: {differing} of {want.size} differ, by up to {worst:.3g}")
