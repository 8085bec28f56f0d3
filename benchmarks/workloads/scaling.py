"""Some of the programs at their usual size and with ten times the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import workloads
from harness.report import SCALING
from harness.spec import Inputs, Rng, Workload, normal
from workloads import gpu_sizes as shaped


@dataclass(frozen=True)
class Growth:
    make_inputs: Callable[[Rng, int], Inputs]  # from a generator and a factor
    work: float = 10.0  # how much more arithmetic ten times the data needs


GROWTH = {
    "viterbi": Growth(lambda rng, n: shaped.markov_chain(rng, 512 * n, 64)),
    "gelu": Growth(lambda rng, n: shaped.floats(rng, n << 22)),
    "softmax": Growth(lambda rng, n: shaped.floats(rng, 2048 * n, 1024)),
    "jacobi": Growth(lambda rng, n: shaped.floats(rng, 512 * n, 512)),
    "sort_1m": Growth(lambda rng, n: shaped.floats(rng, n << 20)),
    "forest": Growth(lambda rng, n: shaped.trees(rng, 10_000 * n)),
    "matmul": Growth(lambda rng, n: (normal(rng, 1024 * n, 1024), normal(rng, 1024, 1024))),
    "attention": Growth(lambda rng, n: tuple(normal(rng, 3, 8, 256 * n, 64)), work=100.0),
}


def scaled(workload: Workload, factor: int) -> Workload:
    def make_inputs(rng: Rng) -> Inputs:
        return GROWTH[workload.name].make_inputs(rng, factor)

    return replace(workload, group=SCALING, make_inputs=make_inputs, suffix=f"_x{factor}")


# By the name of the larger.
PAIRS = {f"{w.name}_x10": (scaled(w, 1), scaled(w, 10)) for w in workloads.WORKLOADS if w.name in GROWTH}
WORKLOADS = [*workloads.call.WORKLOADS, *(workload for pair in PAIRS.values() for workload in pair)]
