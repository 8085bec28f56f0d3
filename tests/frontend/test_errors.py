"""Mistakes get an mlc.Error of the fitting built-in kind, which names the cause and the user's line."""

import numpy as np
import pytest

import mlc

pytestmark = pytest.mark.any_target

X = np.ones((2, 3), "float32")
BOXES = np.ones((2, 4), "float32")


def changes_total(carry):
    return carry[0] + 1, {"total": carry[1]["total"] / 2}


# What to do with a traced 2x3 array and a traced Python int, the built-in error, and part of the message.
MISTAKES = [
    (lambda x, n: x + x.T, ValueError, r"could not be broadcast together with shapes \(2, 3\) \(3, 2\)"),
    (lambda x, n: x @ x, ValueError, r"matmul: shapes \(2, 3\) and \(2, 3\) are not aligned"),
    (lambda x, n: x.reshape(4, -1), ValueError, r"cannot reshape an array of shape \(2, 3\) into \(4, -1\)"),
    (lambda x, n: x.reshape(-1, -1), ValueError, "ambiguous"),
    (lambda x, n: x.sum(axis=2), IndexError, "axis 2 is out of bounds for an array of rank 2"),
    (lambda x, n: x.sum(axis=(0, -2)), ValueError, "repeated"),
    (lambda x, n: x.sum(axis=n), TypeError, "(?s)must be known while tracing.*static_argnames"),
    (lambda x, n: x.sum(keepdims=n > 0), TypeError, "cannot be used as a Python bool"),
    (lambda x, n: x[:0].max(), ValueError, "max of no elements"),
    (lambda x, n: x.squeeze(0), ValueError, "cannot squeeze axis 0, which has size 2"),
    (lambda x, n: np.concatenate([x, x.T]), ValueError, "differ in size on axis 1: 3 and 2"),
    (lambda x, n: np.stack([x, x[0]]), ValueError, "differ in rank"),
    (lambda x, n: mlc.stack([]), ValueError, "cannot be empty"),
    (lambda x, n: np.split(x, 2, axis=1), ValueError, "cannot split size 3 into 2"),
    (lambda x, n: np.einsum("ij,ij", x, x.T), ValueError, "'i' has sizes 2 and 3"),
    (lambda x, n: np.einsum("i", x), ValueError, "do not fit an array of rank 2"),
    (lambda x, n: mlc.zeros(-1), ValueError, "cannot be negative"),
    (lambda x, n: mlc.zeros(2.0), TypeError, "a size must be an integer"),
    (lambda x, n: mlc.zeros((2**40, 2**40)), MemoryError, "too large"),
    (lambda x, n: mlc.zeros(10**30), MemoryError, "too large"),
    (lambda x, n: mlc.zeros((1,) * 65), ValueError, "at most 64 axes"),
    (lambda x, n: mlc.arange(0, 5, 0), ValueError, "step cannot be zero"),
    (lambda x, n: mlc.asarray([[1, 2], [3]]), ValueError, "equal lengths"),
    (lambda x, n: mlc.asarray([300], "uint8"), OverflowError, "300 is out of bounds for uint8"),
    (lambda x, n: x[2], IndexError, "index 2 is out of range for axis 0 of size 2"),
    (lambda x, n: x[0, 0, 0], IndexError, "too many indices"),
    (lambda x, n: x[..., ...], IndexError, "only one ellipsis"),
    (lambda x, n: x[1.0], IndexError, "must be an integer"),
    (lambda x, n: x[x], IndexError, "must be an integer"),
    (lambda x, n: x["a"], TypeError, "expected an array"),
    (lambda x, n: x[np.ones(3, bool)], IndexError, "mask of size 3 does not fit axis 0"),
    (lambda x, n: x[::0], ValueError, "cannot be zero"),
    (lambda x, n: x.at[0].set(x), ValueError, r"cannot broadcast shape \(2, 3\) to \(3,\)"),
    (lambda x, n: x.astype(int).at[0].add(0.5), TypeError, "does not fit an array of int64"),
    (lambda x, n: x & x, TypeError, "bitwise_and is not defined for float32 and float32"),
    (lambda x, n: -(x > 0), TypeError, "use ~"),
    (lambda x, n: x.astype(int) ** -1, ValueError, "negative power"),
    (lambda x, n: x + "1", TypeError, "expected an array or a number, not '1'"),
    (lambda x, n: x + None, TypeError, "not None"),
    (lambda x, n: x * 1j // 2, TypeError, "floor_divide is not defined for complex"),
    (lambda x, n: x.astype("nonsense"), TypeError, "not a dtype"),
    (lambda x, n: mlc.sum(), TypeError, "sum: missing a required argument"),
    # What does not compile.
    (lambda x, n: list(x[0, 0]), TypeError, "scalar has no length"),
    (lambda x, n: np.pad(x, 1, print), TypeError, "pad with a function as its mode is not supported"),
    (lambda x, n: np.poly(x), TypeError, "numpy.poly is not supported"),
    (lambda x, n: np.linalg.tensorinv(x), TypeError, "numpy.linalg.tensorinv is not supported"),
    (lambda x, n: mlc.poly(x), AttributeError, "mlc.poly is not supported"),
    (lambda x, n: mlc.arange(2**63, 2**63 + 2), OverflowError, "must fit in int64"),
    # Order and selection.
    (lambda x, n: mlc.top_k(x, 4), ValueError, "cannot take the top 4 of 3 elements"),
    (lambda x, n: mlc.top_k(x, -1), ValueError, "k cannot be negative: -1"),
    (lambda x, n: mlc.top_k(x, 1.5), TypeError, "k must be an integer"),
    (lambda x, n: np.sort(x[0, 0]), IndexError, "axis -1 is out of bounds for an array of rank 0"),
    (lambda x, n: np.sort(x, kind="bubble"), TypeError, "kind='bubble' is not supported"),
    (lambda x, n: mlc.sort(x, descending=n > 0), TypeError, "as a Python bool"),
    (lambda x, n: np.partition(x, [0, 3]), ValueError, "kth is 3, which is out of range for an axis of size 3"),
    (lambda x, n: np.lexsort((x, x.T)), ValueError, "lexsort's keys differ in size on axis 0: 3 and 2"),
    (lambda x, n: np.searchsorted(x, 1), ValueError, "searchsorted needs an array of rank 1, not 2"),
    (lambda x, n: np.searchsorted(x[0], 1, sorter=[0, 1]), ValueError, "its sorter differ in size"),
    (lambda x, n: np.searchsorted(x[0], 1, sorter=x[0]), TypeError, "a sorter must hold integers"),
    (lambda x, n: np.quantile(x, 1.5), ValueError, "quantile needs q from 0 to 1"),
    (lambda x, n: np.quantile(x[:0], 0.5), ValueError, "quantile of no elements"),
    (lambda x, n: np.quantile(x, 0.5, weights=x), TypeError, "does not support weights="),
    (lambda x, n: np.histogram(x, "auto"), TypeError, "bins='auto' is not supported"),
    (lambda x, n: np.histogram(x, 0), ValueError, "cannot have 0 bins"),
    (lambda x, n: np.interp(x, x[0], x[:, 0]), ValueError, "xp and fp differ in size"),
    (lambda x, n: np.bincount(x[0]), TypeError, "counts integers, not float32"),
    (lambda x, n: np.nonzero(x[0, 0]), ValueError, "nonzero needs an array of rank at least 1"),
    (lambda x, n: x[x.T > 0], IndexError, "a mask of size 3 does not fit axis 0 of size 2"),
    (lambda x, n: x[:, x[:, 0] > 0], IndexError, "a mask of size 2 does not fit axis 1 of size 3"),
    (lambda x, n: x[0][x > 0], IndexError, "the array has rank 1, but 2 axes"),
    (lambda x, n: x.repeat(x[0], 1), TypeError, "repeats must be an integer, not float32"),
    (lambda x, n: mlc.non_max_suppression(x, x[:, 0]), ValueError, "a box has 4 coordinates, not 3"),
    (lambda x, n: mlc.non_max_suppression(x[None], x), ValueError, r"\(n, 4\).*not \(1, 2, 3\) and \(2, 3\)"),
    (lambda x, n: mlc.non_max_suppression(BOXES, x[0]), ValueError, "as many boxes as scores: 2 and 3"),
    (lambda x, n: mlc.non_max_suppression(BOXES, x[:, 0], 1.5), ValueError, "iou_threshold must be from 0 to 1"),
    (lambda x, n: mlc.non_max_suppression(BOXES, x[:, 0], x), ValueError, "iou_threshold must be a scalar"),
    (lambda x, n: mlc.non_max_suppression(BOXES, x[:, 0], 0.5, -1), ValueError, "max_output cannot be negative"),
    (lambda x, n: mlc.get_valid_counts(x, score_index=3), IndexError, "index 3 is out of range for axis 1"),
    (lambda x, n: mlc.get_valid_counts(x.astype("uint8")), TypeError, "-1, which uint8 cannot hold"),
    (lambda x, n: mlc.proposal(x, x[None, None], x), ValueError, "cls_prob and what proposal needs for 12 anchors"),
    (lambda x, n: mlc.proposal(x, x, x, ratios=[0]), ValueError, "positive numbers"),
    # vmap.
    (lambda x, n: mlc.vmap(x), TypeError, "what vmap maps must be a function"),
    (lambda x, n: mlc.vmap(np.add)(x, x.T), ValueError, "arguments differ in size: 2 and 3"),
    (lambda x, n: mlc.vmap(np.add)(x, n), ValueError, r"(?s)axis 0 of args\[1\], which has rank 0.*None"),
    (lambda x, n: mlc.vmap(np.add, (0,))(x, x), TypeError, "in_axes is a tuple of 1, but stands for a tuple of 2"),
    (lambda x, n: mlc.vmap(abs, ({"a": 0},))(x), TypeError, r"in_axes\[0\] is a dict.*stands for an array"),
    (lambda x, n: mlc.vmap(abs, None)(x), TypeError, "at least one array to map over"),
    (lambda x, n: mlc.vmap(abs, 0.5)(x), TypeError, "in_axes must be an integer"),
    (lambda x, n: mlc.vmap(abs, out_axes=2)(x), IndexError, "axis 2 is out of bounds"),
    (lambda x, n: mlc.vmap(abs, out_axes=None)(x), TypeError, "must be an integer, not None"),
    # Control flow.
    (lambda x, n: mlc.cond(x > 0, lambda: 1, lambda: 2), ValueError, r"one element, but has shape \(2, 3\)"),
    (lambda x, n: mlc.cond(n, x, x), TypeError, "must be a function"),
    (lambda x, n: mlc.cond(n, lambda: x, lambda: x > 0), TypeError, "dtype of result: float32 and bool"),
    (lambda x, n: mlc.cond(n, lambda: [x], lambda: [x[0]]), ValueError, r"rank of result\[0\]: 2 and 1"),
    (lambda x, n: mlc.cond(n, lambda: (x, x), lambda: x), TypeError, "a tuple of 2 and an array"),
    (lambda x, n: mlc.switch(n, []), ValueError, "cannot be empty"),
    (lambda x, n: mlc.switch(1.5, [lambda: x]), TypeError, "must be an integer scalar"),
    (lambda x, n: mlc.while_loop(lambda v: None, lambda v: v, x), TypeError, "must be one value, not None"),
    (lambda x, n: mlc.while_loop(np.any, lambda v: None, x), TypeError, "changes carry from an array to None"),
    (lambda x, n: mlc.fori_loop(0, 2, lambda i, v: v + x, 0), ValueError, "changes the rank of carry from 0 to 2"),
    (lambda x, n: mlc.fori_loop(0, 2, lambda i, v: v > x[0, 0], 0.5), TypeError, "from Python float to bool"),
    (lambda x, n: mlc.fori_loop(0, 2.5, lambda i, v: v, x), TypeError, "must be an integer"),
    (lambda x, n: mlc.scan(lambda c, row: c, 0, x), TypeError, "must return a pair"),
    (lambda x, n: mlc.scan(lambda c, row: (c, c), 0, (x, x.T)), ValueError, "differ in length: 2 and 3"),
    (lambda x, n: mlc.scan(lambda c, row: (c, c), 0), TypeError, "or a length"),
]


@pytest.mark.parametrize("mistake, builtin, message", MISTAKES, ids=[message for _, _, message in MISTAKES])
def test_mistakes_are_found_while_tracing(mistake, builtin, message):
    with pytest.raises(mlc.Error, match=message) as caught:
        mlc.jit(mistake).trace(X, 1)
    assert isinstance(caught.value, builtin)
    assert caught.value.place[:2] == (__file__, mistake.__code__.co_firstlineno)


RUN_TIME_MISTAKES = [
    (lambda x, n: mlc.zeros(n - 5), mlc.ShapeError, "cannot be negative: -3"),
    (lambda x, n: x.reshape(n + 2, -1), mlc.ShapeError, "cannot reshape"),
    (lambda x, n: x.reshape(n - 2, -1), mlc.ShapeError, "cannot reshape"),
    (lambda x, n: x[:n].squeeze(0), mlc.ShapeError, "cannot squeeze axis 0, which has size 2"),
    (lambda x, n: x[: n - 1].squeeze(), mlc.ShapeError, "squeeze needs axis="),
    (lambda x, n: x[:, :n] @ x.T, mlc.ShapeError, "2 columns and 3 rows"),
    (lambda x, n: x[n:].max(), mlc.ShapeError, "max of no elements"),
    (lambda x, n: mlc.arange(0, 5, n - 2), mlc.DomainError, "step cannot be zero"),
    (lambda x, n: np.unravel_index(n * 3, x.shape), mlc.DomainError, "out of range for size 6"),
    (lambda x, n: mlc.top_k(x, n + 2), mlc.DomainError, "cannot take the top 4 of 3 elements"),
    (lambda x, n: mlc.top_k(x, 1 - n), mlc.DomainError, "k cannot be negative: -1"),
    (lambda x, n: x[x[:, :n] > 0], mlc.BoundsError, "a mask of size 2 does not fit axis 1 of size 3"),
    (lambda x, n: x.at[x > 0].set(x[0]), mlc.ShapeError, "3 .*6"),
    (lambda x, n: np.compress([0, 0, n], x, 0), mlc.BoundsError, "index 2 is out of range"),
    (lambda x, n: x.repeat([1, -n], 0), mlc.DomainError, "repeats cannot be negative: -2"),
    (lambda x, n: x.repeat([1, n], 1), mlc.ShapeError, "repeat has 2 counts for 3 elements"),
    (lambda x, n: x.repeat([2**63 - 1, 2**63 - 1, n + 1], 1), mlc.AllocationError, "too large"),
    (lambda x, n: mlc.bincount([1, -n]), mlc.DomainError, "cannot count a negative number: -2"),
    (lambda x, n: mlc.bincount([n, 2**63 - 1]), mlc.AllocationError, "too large|allocate"),
    (lambda x, n: np.digitize(x, [0, n, 1]), mlc.DomainError, "increasing or decreasing"),
    (lambda x, n: np.histogram(x / (n - 2)), mlc.DomainError, "range must be finite"),
    (lambda x, n: np.percentile(x, 51 * n), mlc.DomainError, "percentile needs q from 0 to 100"),
    (lambda x, n: mlc.non_max_suppression(BOXES, x[:, 0], n), mlc.DomainError, "iou_threshold must be from 0 to 1"),
    (lambda x, n: mlc.non_max_suppression(x[:, :n], x[:, 0]), mlc.ShapeError, "a box has 4 coordinates, not 2"),
    (lambda x, n: mlc.vmap(np.add)(x, x[: n - 1]), mlc.ShapeError, "arguments differ in size: 2 and 1"),
    (lambda x, n: mlc.vmap(mlc.arange)(mlc.arange(n) + 1), mlc.ShapeError, "results of a vmap differ in size"),
]


@pytest.mark.parametrize("mistake, error, message", RUN_TIME_MISTAKES)
def test_mistakes_that_depend_on_values_are_found_by_the_call(mistake, error, message):
    with pytest.raises(error, match=message) as caught:
        mlc.jit(mistake)(X, 2)
    assert caught.value.place[:2] == (__file__, mistake.__code__.co_firstlineno)


def test_a_changed_carry_is_named_with_both_types_and_the_line_that_changes_it():
    start = (0, {"total": np.int32(8)})
    with pytest.raises(mlc.ArgumentError) as caught:
        mlc.jit(lambda: mlc.while_loop(lambda c: c[0] < 3, changes_total, start)).trace()
    cause, place, fix = str(caught.value).splitlines()
    assert cause == 'while_loop\'s body changes the dtype of carry[1]["total"] from int32 to float64'
    assert place.endswith('carry[1]["total"] / 2}')
    assert fix.startswith("Start the carry as float64")


def test_tracers_cannot_leave_their_trace():
    kept = []
    with mlc.Builder() as b:
        kept.append(b.input("x", 2, "int8"))
        mlc.fori_loop(0, 2, lambda i, v: kept.append(v + 1) or v, kept[0])
        with pytest.raises(mlc.ArgumentError, match="escaped from the loop or branch"):
            kept[1] + 1
        b.finish()
    with pytest.raises(mlc.ArgumentError, match="after its builder or jitted function has finished"):
        kept[0] + 1
    x, y = (mlc.Builder().input("x", 2, "int8") for _ in range(2))
    with pytest.raises(mlc.ArgumentError, match="belongs to another builder"):
        x + y


def finished():
    b = mlc.Builder()
    b.finish()
    return b


MISUSES = [
    (lambda: mlc.jit(abs, target="tpu"), "unknown target 'tpu'"),
    (lambda: mlc.jit(3), "jit takes a function"),
    (lambda: mlc.jit(lambda x: x, static_argnames="y"), "'y', which is not a parameter"),
    (lambda: mlc.jit(lambda x: x, specs=[mlc.Spec(1, "int8")] * 2), "there are 2 specs"),
    (lambda: mlc.jit(lambda x: x, specs=[(2, 3)]), "must be an mlc.Spec"),
    (lambda: mlc.jit(lambda x: x)(), "missing a required argument: 'x'"),
    (lambda: mlc.jit(lambda x: x)(X, X), "too many positional"),
    (lambda: mlc.jit(lambda x: x)(2**63), "out of bounds for int64"),
    (lambda: mlc.jit(lambda x: x)(np.ones(2, "timedelta64[s]")), "timedelta64.s. is not supported"),
    (lambda: mlc.jit(lambda x: x)(np.ma.masked_less(X, 0)), "masked arrays"),
    (lambda: mlc.jit(lambda x: x)(mlc.Spec(1, "int8")), "a Spec"),
    (lambda: mlc.jit(lambda x: x, static_argnames="x")([1]), "must be hashable"),
    (lambda: mlc.jit(lambda x: "done").trace(X), "not 'done'"),
    (lambda: mlc.Builder().input("", 1, "int8"), "not empty"),
    (lambda: mlc.Builder().input("x", (2**40, 2**40), "int8"), "too large"),
    (lambda: [b.input("x", 1, "int8") for b in [mlc.Builder()] * 2], "already an input named 'x'"),
    (lambda: mlc.Builder().finish(1, output0=2), "already an output named 'output0'"),
    (lambda: finished().input("x", 1, "int8"), "has finished"),
    (lambda: mlc.take(X, 6), "index 6 is out of range"),
    (lambda: mlc.ones(2**47), "allocate"),
]


@pytest.mark.parametrize("misuse, message", MISUSES, ids=[message for _, message in MISUSES])
def test_misuse_of_jit_and_the_builder(misuse, message):
    with pytest.raises(mlc.Error, match=message) as caught:
        misuse()
    assert caught.value.place[:2] == (__file__, misuse.__code__.co_firstlineno)
