"""Lists that grow, shrink and are indexed at run time."""

import bisect
import heapq

import numpy as np

from tests.frontend.plain.oracle import agrees
from tests.helpers import sample

X = sample("float64", 60)
K = sample("int64", 60)
M = sample("float32", 40, 3)


@agrees((K, 0), (K, 99))
def test_a_list_of_scalars(k, floor):
    found = []
    for value in k:
        if value > floor:
            found.append(value)
    return found, len(found), np.array(found), bool(found)


@agrees((K, 5), (K, 0), (K, 61))
def test_a_stack(k, pops):
    stack = list(k)
    total = 0
    for _ in range(pops):
        total += stack.pop()
    stack.extend([total, total + 1])
    return stack[-3:], stack[0]


@agrees((X,))
def test_a_list_of_tuples(x):
    runs, start = [], 0
    for i in range(1, len(x)):
        if x[i] < x[i - 1]:
            runs.append((start, i, x[start]))
            start = i
    return runs, max(stop - first for first, stop, _ in runs), np.array(runs)


@agrees((M, 0.0), (M, 99.0))
def test_a_list_of_rows(m, floor):
    rows = [row * 2 for row in m if row[0] > floor]
    return rows, np.stack(rows), np.vstack(rows), np.concatenate(rows)


@agrees((X, 6))
def test_a_list_of_arrays_of_different_sizes(x, n):
    parts = []
    for i in range(n):
        parts.append(x[: i * i] + i)
    return parts, parts[n - 2], np.concatenate(parts)


@agrees((20,), (0,))
def test_a_table_made_by_repeating(n):
    table = [0] * (n + 2)
    table[1] = 1
    for i in range(2, n + 2):
        table[i] = table[i - 1] + table[i - 2]
    return table


@agrees((4, 5))
def test_a_list_of_lists(rows, columns):
    table = [[0] * 6 for _ in range(5)]
    for i in range(1, rows + 1):
        for j in range(1, columns + 1):
            table[i][j] = table[i - 1][j] + table[i][j - 1] + 1
    return table


@agrees((K, 0), (K, 3))
def test_a_loop_sees_what_is_appended_to_its_list(k, start):
    seen = np.zeros(len(k), bool)
    queue = [start]
    for node in queue:
        for neighbour in (int(k[node]) % len(k), (node * 7 + 1) % len(k)):
            if not seen[neighbour]:
                seen[neighbour] = True
                queue.append(neighbour)
    return queue


@agrees((K, 3), (K, 99))
def test_the_other_methods(k, value):
    items = [int(each) for each in k]
    items.insert(2, 50)
    items.reverse()
    first = items.pop(0)
    items.remove(value)
    items.sort(key=abs)
    return items, first, items.count(value), items.index(50), value in items


@agrees((X,))
def test_heapq_and_bisect(x):
    heap = []
    for position, value in enumerate(x):
        heapq.heappush(heap, (value, position))
    ordered = [heapq.heappop(heap)[0] for _ in range(len(x))]
    return ordered, bisect.bisect_left(ordered, 0.5)


@agrees(([1, 2, 3], 1), ([4] * 50, 49), ([1.5] * 70, 70), ([], 0))
def test_a_list_that_is_passed_is_changed(items, position):
    items[position] += 1
    items.append(items[0])
    return sum(items)


@agrees((X, 2), (X, 3))
def test_a_list_of_arrays_is_indexed_at_run_time(x, k):
    parts = [x[:3], x[3:9], x[9:]]
    parts[k][0] = 99
    return (10, 20, 30)[k]


@agrees((10, 12), (0, 3), (40, 0))
def test_a_table_of_lists(rows, columns):
    return [[0] * columns for _ in range(rows)]
