"""Writes, and the views that see them."""

import numpy as np
import pytest

import mlc
from tests.frontend.plain.oracle import agrees, check
from tests.helpers import lines, sample

pytestmark = pytest.mark.any_target

X = sample("float64", 12)
M = sample("float64", 4, 6)
PICKS = np.array([1, 3, 1, -1])


@agrees((M, X[:6], 2))
def test_every_augmented_assignment(m, row, k):
    m += row
    m[1:] -= m[:-1]
    m[k] *= 2
    m[:, k] /= 4
    m[k, k] **= 2
    m[0] //= 2
    m[1] %= 3
    m[:, :4] @= np.eye(4)[::-1]
    bits = m.astype("int32")
    bits <<= 2
    bits[0] |= 1
    bits[1] &= 6
    bits[2] ^= k
    bits >>= 1
    return bits


@agrees((M, PICKS, 1), (M, PICKS + 3, 1))
def test_index_arrays_and_masks(m, picks, k):
    m[picks] += 1
    m[picks, k] = 7
    m[k:, picks[:2]] = m[k:, :2]
    m[m < 0] *= -2
    m[m[:, 0] > 2] = m[0]
    np.add.at(m, (picks, picks), 1)
    np.maximum.at(m[0], picks, picks)
    np.true_divide.at(m[1], picks, 2)


@agrees((M, PICKS, 5))
def test_functions_and_methods_that_write(m, picks, k):
    np.multiply(m, 2, out=m, where=m > 0)
    np.cumsum(m[0], out=m[1])
    np.copyto(m[2], m[3], where=m[0] > 0)
    np.putmask(m, m < -2, [1.0, 2.0])
    np.place(m, m > 6, [3.0, 4.0])
    np.fill_diagonal(m, k)
    np.put_along_axis(m, picks[:, None], 9, 1)
    m.put(picks, [-1, -2])
    m.T.flat[k] = 11
    m[3].sort()
    m[::2, ::3].fill(k)
    return m.flat[k], m.flat[2:9:3]


VIEWS = lines("""
    m[1:, ::-2]; m.T[1]; m.reshape(2, -1)[1]; m.ravel()[::5]; m.T.ravel(); m.T.reshape(-1); m.flatten(); m[[0, 1]]
    m[None, ..., k]; np.asarray(m); np.array(m); m.astype(float, copy=False); np.flip(m, 0)[k]; np.split(m, 2)[1]
    m[:, ::k][::-1]; m.reshape(6, 4, order="F"); m.view("int64")[k]; +m; np.ascontiguousarray(m[:, 1:])
    m.swapaxes(0, 1)
""")
LAYOUTS = [M.copy, lambda: np.asfortranarray(M), lambda: np.repeat(M, 2, 1)[:, ::2]]


@pytest.mark.parametrize("view", VIEWS)
def test_what_is_a_view_in_numpy_is_one_here(view):
    def write_both_ways(m, k):
        seen = eval(view)
        seen[...] = 3
        m[2] += 1
        return seen.copy()

    check(write_both_ways, *[lambda make=make: (make(), 2) for make in LAYOUTS])


def centre(row):
    row -= row.max()


@agrees((M,))
def test_the_rows_of_a_loop_are_views(m):
    for row in m:
        centre(row[1:])
    for column in m.T:
        column[0] = column[-1]


@agrees(*[(X, X * 2, steps) for steps in (0, 1, 4, 7)])
def test_names_that_trade_arrays(old, new, steps):
    for _ in range(steps):
        new[1:] = old[:-1] + 1
        old, new = new, old
    return old.copy()


@agrees(*[(X, steps) for steps in (0, 1, 5)])
def test_three_names_that_rotate(x, steps):
    before, now, after = x.copy(), x, np.zeros_like(x)
    for _ in range(steps):
        after[1:-1] = now[2:] - before[1:-1]
        before, now, after = now, after, before
    return before + now


@agrees((X, -X, 0), (X, -X, 1))
def test_a_name_for_one_of_two_arrays(a, b, which):
    chosen = a if which else b[::-1]
    chosen[0] = 99
    return a[0] + b[-1]


@agrees((X, 3))
def test_a_view_that_moves_through_a_loop(x, step):
    rest = x
    while len(rest) > step:
        rest[0] += 1
        rest = rest[step:]
    return rest.sum()


def twice():
    x = X.copy()
    return x, x


@agrees(twice, (X, X + 1), twice)
def test_one_array_as_two_arguments(a, b):
    a += 1
    b *= 2
    return a.sum(), a is b


def read_only():
    x = X.copy()
    x.flags.writeable = False
    return (x,)


@agrees((X,), read_only, (X,))
def test_a_read_only_argument_raises(x):
    x[0] = 1


@agrees(read_only)
def test_even_a_write_that_changes_nothing_needs_a_writeable_array(x):
    x[:] = x


@agrees(
    (np.zeros(3, "uint8"), 7), (np.zeros(3, "uint8"), 300), (np.zeros(3, "int8"), 2.7), (np.zeros(3, "int8"), np.nan)
)
def test_a_store_converts_as_numpy_does(x, value):
    x[1] = value


@agrees((np.arange(3),))
def test_an_augmented_assignment_cannot_change_the_dtype(x):
    x /= 2


@agrees((X, 2), (X, -3), (X, 0))
def test_slices_with_a_run_time_step(x, step):
    x[1::step] = 5
    return x[::step] * 2


@agrees((X, PICKS), (X, PICKS + 9))
def test_a_lookup_raises_even_if_nothing_uses_it(x, picks):
    x[picks]


@agrees((X, np.array([0, 12])), (X, np.array([0, -13])), (X, np.array([0, -12])), (X[:0], PICKS[:0]))
def test_a_lookup_raises_for_an_element_that_nothing_uses(x, picks):
    return (x[picks] + 1)[:1]


@agrees((M,))
def test_a_scratch_array_of_each_iteration(m):
    total = 0
    for _ in range(40):
        scratch = np.zeros(m.size)
        for j in range(m.size * 2):
            scratch[j // 2] += m.flat[j // 2]
        total += scratch.sum()
    return total


@agrees((X, -X, 3))
def test_zip_over_names_that_trade_arrays(a, b, steps):
    for _ in range(steps):
        for position, (p, q) in enumerate(zip(a, reversed(b), strict=True)):
            a[position] = p - q
        a, b = b, a


@agrees((X,), (np.int16([[1, 258, -3, 4]]),), (X.astype(">f4"),), (X[:3].astype("float32"),))
def test_views_in_other_widths_and_byte_orders(x):
    swapped = x.view(x.dtype.newbyteorder())
    bits = swapped.view(f"u{x.itemsize}")
    bits.view("uint8")[..., 0] = 7
    big = x.astype(f">i{x.itemsize}")
    return bits.copy(), x.view(">u2").astype("uint16"), big.view("uint8").copy(), x.view("int64") + 0


@agrees(lambda: (X[::2],))
def test_a_view_in_another_width_needs_contiguous_rows(x):
    return x.view("uint8")


@agrees((X, X), (X[:2], np.array([1, -1])))
def test_comparing_with_none_and_averaging_with_no_weight(x, weights):
    return x == None, np.average(x, weights=weights)  # noqa: E711


def test_a_written_argument_keeps_its_byte_order():
    x = X.astype(">f8")
    mlc.jit(centre)(x)
    assert x.dtype == ">f8" and x.tolist() == (X - X.max()).tolist()


def test_arguments_that_partly_overlap_are_refused_and_unchanged():
    x = X.copy()
    with pytest.raises(mlc.UnsupportedError, match=r"(?s)argument a is written, and overlaps argument b.*test_writes"):
        mlc.jit(lambda a, b: np.add(a, b, out=a))(x[1:], x[:-1])
    assert x.tolist() == X.tolist()


def test_after_an_error_each_element_is_old_or_assigned():
    def fill(x, n):
        for i in range(n):
            x[i] = 100 + i

    x = X.copy()
    with pytest.raises(IndexError, match="index 12 is out of range"):
        mlc.jit(fill)(x, 20)
    assert ((x == X) | (x == 100 + np.arange(12))).all()


def test_results_share_memory_with_nothing():
    table = X.copy()

    def f(x, unwritten):
        x[0] = table[0] = 1
        y = x * 2
        return x[1:], unwritten, table, y, y

    arguments = X.copy(), X.copy()
    arrays = [*mlc.jit(f)(*arguments), *arguments, table]
    assert not any(np.shares_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])


def test_a_module_gives_a_write_as_a_result():
    module = mlc.parse(str(mlc.jit(centre).trace(X)))
    x = X.copy()
    assert 'mlc.writes = "row"' in str(module)
    assert mlc.compile(module)(x).tolist() == (X - X.max()).tolist()
    assert x.tolist() == X.tolist()


def test_the_carry_of_an_explicit_loop_is_the_bodys_own():
    def step(i, carry):
        carry[i] = i
        return carry

    x = X.copy()
    result = mlc.jit(lambda x: mlc.fori_loop(0, 3, step, x))(x)
    assert result[:3].tolist() == [0, 1, 2] and x.tolist() == X.tolist()


@agrees((np.ones(1),), (np.ones(2),))
def test_a_constant_index_is_checked_though_nothing_reads_its_element(a):
    a[[-2, 0]]


@agrees((np.arange(131.0), np.ones(131)))
def test_a_swap_and_then_a_new_array(a, b):
    for i in range(len(b)):
        a[::2] += 1.0
        a, b = b, a
        b = a + i
    return a, b


@agrees((0, np.arange(70.0)), (9, np.arange(70.0)))
def test_an_inner_loop_returns_arrays_that_it_has_swapped(p, a):
    c = np.ones(a.shape)
    for i in range(1, len(c)):
        t = 0
        while True:
            t += 1
            if t > 3:
                break
            c, a = a, c
            if a[i - 1] > 1.5 and p > 3:
                return c, a
    c += 1
    return a, c


@agrees((3, np.arange(131.0)), (2, np.ones(131)), (2, np.arange(131.0)[::-1].copy()))
def test_a_write_after_a_loop_that_may_have_returned(k, a):
    for i in range(len(a) - 1, -1, -1):
        a = a + 1.0
        if a[i] - a[-2] > 1.0:
            return a
    v = a[1::-1] if k != 3 else a[1::-1].copy()
    v += k
    return a


@agrees((True, np.ones(3), np.ones(3)), (False, np.ones(3), np.ones(3)))
def test_finally_writes_what_has_been_returned(flag, a, b):
    try:
        if flag:
            return a
        return b
    finally:
        a += 1


@agrees((np.arange(25.0).reshape(5, 5),))
def test_operands_that_disagree_on_their_order_give_a_row_major_result(m):
    c = np.minimum(m.T, m)
    c.reshape(-1)[1] = -1
    return c


@agrees(*((np.arange(4.0 * rows).reshape(rows, 4),) for rows in (2, 3, 4, 5, 1)), ulps=4)
def test_a_rank_follows_a_size_that_has_kept_changing(x):
    return x.squeeze(), np.cov(x)


@agrees((np.arange(4), np.array([0, 9])), (np.arange(4), np.array([0, -1])))
def test_take_checks_an_index_whose_element_is_not_used(x, indices):
    return np.take(x, indices)[0]


@agrees((np.array([0, 1]),), (np.array([0, 2]),), (np.array([0, -1]),))
def test_choose_takes_no_index_outside_its_choices(indices):
    return np.choose(indices, [indices + 1, indices * 7])


@agrees((X[:5], X[5:10], 7), (X[:5], X[5:10], 0))
def test_names_that_trade_arrays_on_some_paths_and_are_viewed_on_others(b, a, n):
    for i in range(n % 8, -2, -2):
        if a[i % len(a)] > 0 and not i > 3:
            b /= 3.0
            b, a = a, b
        elif (i and n) > 1:
            a = a[...]
