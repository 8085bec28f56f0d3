"""The tokens a second of examples/generate.py, beside the limit that memory sets: python benchmarks/decoding.py

A token reads every weight once, so the limit is the bandwidth over the bytes of the weights. The bandwidth is the
better of NumPy's and mlc's, in a product of a matrix of 512 MiB with a vector. A figure is the median of three runs.
"""

import statistics
import timeit
from pathlib import Path
from runpy import run_path

import numpy as np

import mlc

TOKENS = 128


def seconds(call, calls=1):
    call()
    return statistics.median(timeit.repeat(call, number=calls, repeat=3)) / calls


def bandwidth():
    matrix, vector = np.ones((2**16, 2**11), np.float32), np.ones(2**11, np.float32)
    products = (np.matmul, mlc.jit(np.matmul))
    return matrix.nbytes / min(seconds(lambda product=product: product(matrix, vector), 20) for product in products)


def main():
    example = run_path(str(Path(__file__).parents[1] / "examples" / "generate.py"))
    size = sum(weights.nbytes for weights in example["WEIGHTS"].values())
    prompt = np.arange(1000, 1000 + TOKENS + 1)  # as long as the limit, so that no end of an answer cuts a run short
    rate = TOKENS / seconds(lambda: example["generate"](prompt, len(prompt)))
    limit = bandwidth()
    print(f"bandwidth {limit / 1e9:.1f} GB/s, weights {size / 1e6:.0f} MB")
    print(f"{rate:.0f} tokens a second, of at most {limit / size:.0f}")


if __name__ == "__main__":
    main()
