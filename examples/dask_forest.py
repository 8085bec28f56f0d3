"""Scores a partitioned data set with a compiled forest on a Dask cluster: pip install "dask[distributed]".

The executable travels with the tasks. Each worker compiles it once, for its own CPU. A forest from scikit-learn or
XGBoost goes the same way, as `mlc.compile(mlc.load("forest.onnx"))`.
"""

import logging.handlers

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import mlc

TREES, DEPTH, FEATURES = 50, 6, 16
SPLITS = 2**DEPTH - 1  # of a complete tree, stored by level: the children of node i are 2i + 1 and 2i + 2

rng = np.random.default_rng(0)
feature = rng.integers(0, FEATURES, (TREES, SPLITS))
threshold = rng.standard_normal((TREES, SPLITS), dtype=np.float32)
leaf = rng.standard_normal((TREES, SPLITS + 1), dtype=np.float32)


def forest(rows):
    tree, node = np.arange(TREES), np.zeros((len(rows), TREES), "int64")
    for _ in range(DEPTH):
        value = np.take_along_axis(rows, feature[tree, node], axis=1)
        node = 2 * node + np.where(value < threshold[tree, node], 1, 2)
    return leaf[tree, node - SPLITS].mean(axis=1)


def record_compilations():
    """mlc logs each program that it compiles, or takes from the cache on disk."""
    logging.getLogger("mlc").setLevel(logging.DEBUG)
    logging.getLogger("mlc").addHandler(logging.handlers.BufferingHandler(capacity=1000))


def count_compilations():
    return sum("a program" in record.getMessage() for record in logging.getLogger("mlc").handlers[0].buffer)


if __name__ == "__main__":
    score = mlc.compile(mlc.jit(forest).trace(mlc.Spec(("n", FEATURES), "float32")))  # for a partition of any length
    rows = da.random.default_rng(1).standard_normal((100_000, FEATURES), dtype=np.float32, chunks=(6000, FEATURES))

    # Dask's own threads keep the cores busy. The scheduler serves no dashboard, and listens on this machine alone.
    workers = {"n_workers": 2, "threads_per_worker": 2, "env": {"MLC_NUM_THREADS": "1"}}
    private = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(host="127.0.0.1", **workers, **private) as cluster, Client(cluster) as client:
        client.run(record_compilations)
        for _ in range(2):  # the second job finds the workers ready
            scores = rows.map_blocks(score, drop_axis=1, meta=np.float32([])).compute()
        compilations = list(client.run(count_compilations).values())
        expected = forest(rows.compute())

    print(f"{len(scores)} rows in {rows.npartitions} partitions, twice; compilations by each worker: {compilations}")
    assert np.allclose(scores, expected, atol=1e-6) and max(compilations) == 1
