"""Writes to the lists, arrays and objects inside a list that changes at run time."""

import dataclasses

import numpy as np
import pytest

import mlc
from tests.frontend.plain.oracle import agrees, check
from tests.helpers import sample
from tests.lowering.test_carry_cost import usual_stores
from tests.lowering.test_write_cost import lowered

K = sample("int64", 60)
WORDS = [(K[:n], K[7 : 7 + m]) for n, m in ((40, 50), (3, 4), (0, 5), (45, 0), (52, 37))]


@agrees(*WORDS)
def test_longest_common_subsequence(a, b):
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            if a[i - 1] == b[j - 1]:
                table[i][j] = table[i - 1][j - 1] + 1
            else:
                table[i][j] = max(table[i - 1][j], table[i][j - 1])
    return table


@agrees((5, 7), (0, 0), (40, 3))
def test_rows_by_name(n, m):
    table = [[1] * m for _ in range(n)]
    for i in range(1, n):
        row, above = table[i], table[i - 1]
        for j in range(1, m):
            row[j] = row[j - 1] + above[j]
    return table


@agrees((5, 7))
def test_a_loop_over_the_rows_and_a_change_of_type(n, m):
    table = [[0] * m for _ in range(n)]
    for i, row in enumerate(table):
        row[i] += 0.5
        row[-1] = i
    return table


@agrees((3, 4), (0, 1))
def test_three_levels(n, m):
    cube = [[[0] * m for _ in range(m)] for _ in range(n)]
    for k in range(n * m):
        cube[k % n][k % m][k // n] += k
    return cube


@agrees((abs(K) % 9, 9))
def test_adjacency_lists(edges, count):
    neighbours = [[] for _ in range(count)]
    for k in range(1, len(edges)):
        neighbours[edges[k - 1]].append(edges[k])
    return neighbours


@agrees((6, 4))
def test_arrays_in_a_list(n, m):
    rows = [np.zeros((2, m)) for _ in range(n)]
    ragged = [np.ones(k) for k in range(1, n + 1)]
    for k in range(n):
        rows[k][1, k % m] = k
        rows[-1 - k][0] += 2
        ragged[k][k // 2] = k
        row = ragged[k]
        row *= 3
    return rows, ragged


@dataclasses.dataclass
class Point:
    x: float
    y: float

    def scale(self, factor):
        self.x *= factor
        self.y *= factor


@agrees((70,))
def test_objects_in_a_list(n):
    points = [Point(float(i), 1.0) for i in range(n)]
    for point in points:
        point.scale(point.x)
    points[3].y = -1.0
    return [(point.x, point.y) for point in points]


def shared_rows(n):
    table = [[0] * n] * n
    table[n - 1][0] = 1
    return table


def appended_twice(n):
    table = []
    for _ in range(n):
        row = [0] * n
        table.append(row)
        table.append(row)
    table[n][0] = 1
    return table


def one_row_again_and_again(n):
    row = [0] * n
    table = [row for _ in range(n)]
    table[n - 1][0] = 1
    return table


def another_name_for_the_row(n):
    row = [0] * n
    table = [[0] * n for _ in range(n)]
    table[0] = row
    table[n - n][1] = 1
    return row


def a_shallow_copy(n):
    table = [[0] * n for _ in range(n)]
    other = table[:]
    table[1][1] = 1
    return other


def a_row_that_has_moved(n):
    table = [[k] * n for k in range(n)]
    row = table[0]
    table.reverse()
    row[0] = -1
    return table


def a_row_that_moves_later_in_the_loop(n):
    table = [[k] * n for k in range(n)]
    row = table[0]
    for k in range(n):
        row[k] = -1
        table[0] = [7] * n
    return table


def two_names_that_may_be_one_row(n):
    table = [[0] * n for _ in range(n)]
    first, second = table[n // 2], table[2]
    first[0] = 1
    return second


def inner_rows_that_are_shared(n):
    plane = [[0] * n for _ in range(n)]
    cube = [list(plane) for _ in range(n)]
    cube[n - 1][0][0] = 1
    return cube


def a_row_stored_in_another_plane(n):
    cube = [[[0] * n for _ in range(n)] for _ in range(n)]
    cube[1][0] = cube[0][0]
    cube[1][0][0] = 1
    return cube


def one_array_twice_in_an_item(n):
    pairs = []
    for _ in range(n):
        row = np.zeros(3)
        pairs.append((row, row))
    pairs[n - 1][0][0] = 1
    return pairs


ALIASING = [
    *(shared_rows, appended_twice, one_row_again_and_again, another_name_for_the_row, a_shallow_copy),
    *(a_row_that_has_moved, a_row_that_moves_later_in_the_loop, two_names_that_may_be_one_row),
    *(inner_rows_that_are_shared, a_row_stored_in_another_plane, one_array_twice_in_an_item),
]


@pytest.mark.parametrize("function", ALIASING)
def test_a_write_that_python_would_show_elsewhere_too_is_refused(function):
    with pytest.raises(mlc.UnsupportedError, match="holds copies of its items"):
        mlc.jit(function)(4)


def test_the_rows_of_an_argument_stay_the_callers_own():
    def f(table, k):
        for i in k:
            table[i][0] += 1

    rows = [[0, 0] for _ in range(300)]
    table = list(rows)
    with pytest.raises(mlc.UnsupportedError):
        mlc.jit(f)(table, abs(K))
    assert not any(map(any, rows))
    check(f, ([[0, 0] for _ in range(5)], abs(K) % 5))


def test_a_write_to_a_table_costs_one_element():
    def f(k):
        table = [[0] * 100 for _ in range(600)]
        for i in k:
            table[i][i] += table[i - 1][i]
        return table[5][5]

    ir = lowered(f, K)
    first, _ = (op for op in ir.body.block.first_op.body.block.ops if op.name == "ctl.for")
    first.detach()
    assert usual_stores(ir) <= 4
