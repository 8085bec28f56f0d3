"""Programs as people write them for NumPy or Numba, with no thought of mlc."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Program(NamedTuple):
    group: str
    size: int
    inputs: Callable  # of a generator and a size
    tolerance: float


PROGRAMS = {}


def program(group, size, inputs, tolerance=1e-8):
    def register(function):
        PROGRAMS[function.__name__] = Program(group, size, inputs, tolerance)
        return function

    return register


def sparse_rows(rng, n, per_row):
    starts = np.concatenate([[0], np.cumsum(rng.integers(0, 2 * per_row, n))])
    return starts, rng.integers(0, n, starts[-1]), rng.random(starts[-1])


# Loops over single elements


@program("loops", 1500, lambda rng, n: (rng.integers(0, 4, n, np.uint8), rng.integers(0, 4, n + 7, np.uint8)))
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int32)
    table[:, 0] = np.arange(len(a) + 1)
    table[0, :] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[-1, -1]


@program("loops", 200, lambda rng, n: (rng.random((n, n)), 1e-3, 60))
def gauss_seidel(u, tolerance, most_sweeps):
    rows, columns = u.shape
    for sweep in range(most_sweeps):
        change = 0.0
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                new = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
                change = max(change, abs(new - u[i, j]))
                u[i, j] = new
        if change < tolerance:
            return sweep
    return -1


@program("loops", 50_000, lambda rng, n: (rng.random(n),))
def shell_sort(x):
    gap = len(x) // 2
    while gap:
        for i in range(gap, len(x)):
            value, j = x[i], i
            while j >= gap and x[j - gap] > value:
                x[j] = x[j - gap]
                j -= gap
            x[j] = value
        gap //= 2


def find_root(parent, i):
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@program("loops", 200_000, lambda rng, n: (rng.integers(0, n, (n, 2)), n))
def components(edges, n):
    parent = np.arange(n)
    count = n
    for k in range(edges.shape[0]):
        a, b = find_root(parent, edges[k, 0]), find_root(parent, edges[k, 1])
        if a == b:
            continue
        parent[max(a, b)] = min(a, b)
        count -= 1
    return count, parent


def heap_push(keys, items, size, key, item):
    i = size
    while i > 0 and keys[(i - 1) // 2] > key:
        keys[i], items[i] = keys[(i - 1) // 2], items[(i - 1) // 2]
        i = (i - 1) // 2
    keys[i], items[i] = key, item
    return size + 1


def heap_drop_first(keys, items, size):
    size -= 1
    key, item, i = keys[size], items[size], 0
    while True:
        child = 2 * i + 1
        if child + 1 < size and keys[child + 1] < keys[child]:
            child += 1
        if child >= size or keys[child] >= key:
            break
        keys[i], items[i] = keys[child], items[child]
        i = child
    keys[i], items[i] = key, item
    return size


@program("loops", 50_000, lambda rng, n: (*sparse_rows(rng, n, 6), 1))
def dijkstra(starts, targets, lengths, source):
    distance = np.full(len(starts) - 1, np.inf)
    keys, items = np.empty(len(targets) + 1), np.empty(len(targets) + 1, dtype=np.int64)
    distance[source] = 0.0
    size = heap_push(keys, items, 0, 0.0, source)
    while size > 0:
        d, node = keys[0], items[0]
        size = heap_drop_first(keys, items, size)
        if d > distance[node]:
            continue
        for edge in range(starts[node], starts[node + 1]):
            if d + lengths[edge] < distance[targets[edge]]:
                distance[targets[edge]] = d + lengths[edge]
                size = heap_push(keys, items, size, d + lengths[edge], targets[edge])
    return distance


@program("loops", 700, lambda rng, n: (rng.random((n, 16)),))
def pairwise(points):
    n, dimensions = points.shape
    result = np.empty((n, n))
    for i in range(n):
        for j in range(n):
            total = 0.0
            for k in range(dimensions):
                total += (points[i, k] - points[j, k]) ** 2
            result[i, j] = math.sqrt(total)
    return result


@program("loops", 300, lambda rng, n: (rng.integers(1, 200, n), rng.integers(1, 1000, n), 40 * n))
def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1, dtype=np.int64)
    for weight, value in zip(weights, values):  # noqa: B905
        for room in range(capacity, weight - 1, -1):
            if best[room - weight] + value > best[room]:
                best[room] = best[room - weight] + value
    return best[capacity]


@program("loops", 1_000_000, lambda rng, n: (rng.standard_normal(n).cumsum(), 0.5))
def peaks(signal, prominence):
    found = []
    lowest = signal[0]
    for i, value in enumerate(signal[1:-1], 1):
        lowest = min(lowest, value)
        if signal[i - 1] < value >= signal[i + 1] and value - lowest > prominence:
            found.append(i)
            lowest = value
    return np.array(found)


@program("loops", 500, lambda rng, n: (rng.integers(0, 256, (n, n + 5), np.uint8), rng.random((5, 5))))
def filter_image(image, kernel):
    height, width = image.shape
    reach = kernel.shape[0] // 2
    result = np.zeros((height, width), np.float64)
    for y in range(reach, height - reach):
        for x in range(reach, width - reach):
            for dy in range(-reach, reach + 1):
                for dx in range(-reach, reach + 1):
                    result[y, x] += image[y + dy, x + dx] * kernel[dy + reach, dx + reach]
    return result


@program("loops", 400, lambda rng, n: (np.linspace(-2, 1, n), np.linspace(-1.2, 1.2, n), 100))
def escape_time(xs, ys, limit):
    counts = np.zeros((len(ys), len(xs)), dtype=np.int32)
    for i in range(len(ys)):
        for j in range(len(xs)):
            x = y = 0.0
            for k in range(limit):
                x, y = x * x - y * y + xs[j], 2 * x * y + ys[i]
                if x * x + y * y > 4:
                    counts[i, j] = k
                    break
            else:
                counts[i, j] = limit
    return counts


# Loops over rows and slices


@program("slices", 30_000, lambda rng, n: (*sparse_rows(rng, n, 12), rng.random(n)))
def sparse_product(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for row in range(len(y)):
        part = slice(starts[row], starts[row + 1])
        y[row] = values[part] @ x[columns[part]]
    return y


@program("slices", 5_000_000, lambda rng, n: (n,))
def sieve(n):
    is_prime = np.ones(n + 1, dtype=np.bool_)
    is_prime[:2] = False
    for i in range(2, int(n**0.5) + 1):
        if is_prime[i]:
            is_prime[i * i :: i] = False
    return np.nonzero(is_prime)[0]


@program("slices", 300, lambda rng, n: (rng.standard_normal((n, n)),))
def lu_in_place(a):
    order = np.arange(len(a))
    for k in range(len(a) - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            row = a[k].copy()
            a[k] = a[pivot]
            a[pivot] = row
            order[k], order[pivot] = order[pivot], order[k]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return order


@program("slices", 500, lambda rng, n: (rng.random((n, 3)) * 8, 8.0, 2.5))
def pair_forces(positions, box, cutoff):
    forces = np.zeros_like(positions)
    energy = 0.0
    for i in range(len(positions)):
        for j in range(i + 1, len(positions)):
            d = positions[i] - positions[j]
            d -= box * np.rint(d / box)
            r2 = np.sum(d * d) + 0.5
            if r2 > cutoff**2:
                continue
            inverse6 = 1 / r2**3
            energy += 4 * inverse6 * (inverse6 - 1)
            push = 24 * inverse6 * (2 * inverse6 - 1) / r2 * d
            forces[i] += push
            forces[j] -= push
    return forces, energy


@program("slices", 300, lambda rng, n: (rng.random((n, n)), 0.2, 50))
def heat(u, rate, steps):
    new = u.copy()
    for _ in range(steps):
        new[1:-1, 1:-1] = u[1:-1, 1:-1] + rate * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
        new[:, 0] = new[:, 1]
        u, new = new, u
    return u


@program("slices", 250, lambda rng, n: (*rng.random((3, n, n + 3)), 50))
def acoustics(p, vx, vy, steps):
    for t in range(steps):
        vx[1:, :] -= 0.4 * (p[1:, :] - p[:-1, :])
        vy[:, 1:] -= 0.4 * (p[:, 1:] - p[:, :-1])
        p[:-1, :-1] -= 0.4 * (vx[1:, :-1] - vx[:-1, :-1] + vy[:-1, 1:] - vy[:-1, :-1])
        p[5, 5] += np.sin(0.3 * t)


@program("slices", 200, lambda rng, n: (rng.random((n, n)),))
def all_shortest_paths(d):
    for k in range(len(d)):
        np.minimum(d, d[:, k : k + 1] + d[k : k + 1, :], d)


@program("slices", 5000, lambda rng, n: (rng.standard_normal((n, 24)), rng.integers(0, 2, n), 0.05))
def online_logistic(x, labels, rate):
    w = np.zeros(x.shape[1])
    bias = 0.0
    for epoch in range(3):
        for row, label in zip(x, labels):  # noqa: B905
            error = 1 / (1 + np.exp(-(row @ w + bias))) - label
            w -= rate / (1 + epoch) * error * row
            bias -= rate * error
    return w, bias


@program("slices", 4000, lambda rng, n: (rng.standard_normal((n, 4)) + 3 * rng.integers(0, 2, (n, 4)), 6))
def cluster(points, k):
    centres = points[:k].copy()
    for _ in range(20):
        labels = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)
        before = centres.copy()
        for c in range(k):
            members = points[labels == c]
            if len(members) > 0:
                centres[c] = members.sum(axis=0) / len(members)
        if np.allclose(before, centres):
            break
    return centres, labels


def pendulum(state, damping):
    angle, speed = state
    return np.array([speed, -np.sin(angle) - damping * speed])


@program("slices", 300, lambda rng, n: (np.array([3.0, 0.0]), 0.01, float(n), 1e-7), tolerance=1e-5)
def adaptive_steps(y, damping, end, tolerance):
    t, h, steps = 0.0, 0.1, 0
    while t < end:
        h = min(h, end - t)
        k1 = pendulum(y, damping)
        k2 = pendulum(y + h / 2 * k1, damping)
        k3 = pendulum(y + 3 * h / 4 * k2, damping)
        candidate = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        error = np.abs(h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * pendulum(candidate, damping)) / 72).max()
        if error <= tolerance:
            t, y, steps = t + h, candidate, steps + 1
            h *= 1.05
        else:
            h /= 2
    return y, steps
