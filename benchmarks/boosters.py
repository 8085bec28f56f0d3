"""XGBoost's and LightGBM's own files beside their libraries: python benchmarks/boosters.py

Each model has 300 trees over 30 features, of which two are categories, and a tenth of the values are missing.
A time is the median of three rounds, in which the two sides take turns.
"""

import statistics
import time
import timeit

import lightgbm
import numpy as np
import xgboost

import mlc

TREES, FEATURES, ROWS = 300, 30, (1, 100, 10_000)


def dataset():
    rng = np.random.default_rng(1)
    x = rng.standard_normal((max(ROWS), FEATURES), np.float32)
    x[:, :2] = rng.integers(0, [50, 10], (len(x), 2))
    margin = rng.standard_normal(50)[x[:, 0].astype(int)] + x[:, 1] % 2 + (x[:, 2:6] * x[:, 6:10]).sum(1)
    x[rng.random(x.shape) < 0.1] = np.nan
    return x, margin + rng.standard_normal(len(x)) > 0


def trained(x, y):
    """For each library, its file and its quickest way to predict."""
    kinds = ["c"] * 2 + ["q"] * (FEATURES - 2)
    matrix = xgboost.DMatrix(x, y, feature_types=kinds, enable_categorical=True)
    first = xgboost.train({"objective": "binary:logistic"}, matrix, TREES)
    data = lightgbm.Dataset(x, y, categorical_feature=[0, 1])
    second = lightgbm.train({"objective": "binary", "verbose": -1}, data, TREES)
    return {
        "XGBoost": (bytes(first.save_raw()), first.inplace_predict),
        "LightGBM": (second.model_to_string().encode(), second.predict),
    }


def milliseconds(predict, rows):
    time.sleep(0.1)  # for the other side's threads to stop spinning
    calls, seconds = timeit.Timer(lambda: predict(rows)).autorange()
    return 1000 * seconds / calls


def main():
    x, y = dataset()
    print("| Library | Rows | Its time | mlc | Library / mlc |\n|---|---|---|---|---|")
    for library, (file, predict) in trained(x, y).items():
        compiled = mlc.compile(mlc.load(file))
        for count in ROWS:
            rows = x[:count].astype(compiled.inputs[0].dtype)
            np.testing.assert_allclose(compiled(rows), predict(rows), atol=1e-5)
            rounds = [(milliseconds(predict, rows), milliseconds(compiled, rows)) for _ in range(3)]
            theirs, ours = map(statistics.median, zip(*rounds, strict=True))
            print(f"| {library} | {count:,} | {theirs:.3g} | {ours:.3g} | {theirs / ours:.3g} |")


if __name__ == "__main__":
    main()
