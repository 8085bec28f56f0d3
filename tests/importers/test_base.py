"""What the importers share: known values, lists of tensors, and the control flow that carries them."""

import numpy as np
import pytest

import mlc
from mlc.frontend.builder import building
from mlc.importers import flow, values
from mlc.importers.lists import Ragged, Stack
from mlc.importers.registry import Registry, at_node, parser

F32 = np.dtype("float32")
X = np.arange(6, dtype=F32).reshape(3, 2)


def build(function, shape=("n", "m")):
    with building() as builder:
        return builder.finish(function(builder.input("x", shape, F32)))


def test_arithmetic_on_shapes_leaves_no_op():
    def flatten(x):
        rows = values.moved(lambda shape: shape[0], values.shape_of(x))
        return x.reshape(values.integers(values.mapped(lambda a, b: a * b, rows, np.array([2]))))

    module = build(flatten, ("n", 2))
    assert "from_elements" not in str(module)
    np.testing.assert_array_equal(mlc.compile(module)(X), X.ravel())


def test_small_results_of_known_operands_are_folded():
    with mlc.Builder():
        np.testing.assert_array_equal(values.folded(lambda: mlc.square(X), [X, None]), X * X)
        assert not values.is_known(values.folded(lambda: mlc.zeros(10**9), []))


def test_folding_raises_nothing_in_a_branch_that_is_not_taken():
    def bad():
        return [values.folded(lambda: mlc.take(X, np.array(7)), [X])]

    exe = mlc.compile(build(lambda x: flow.cond(x.sum() < 0, bad, lambda: [np.float32(1)])))
    assert exe(X) == 1
    with pytest.raises(mlc.BoundsError):
        exe(-X)


def test_a_stack_takes_its_shape_from_a_loop():
    def doubled(x):
        start = Stack.reserve(x.shape[0], F32)
        return flow.fori_loop(0, x.shape[0], lambda i, carry: [carry[0].set(i, 2 * x[i])], [start])[0].stacked()

    np.testing.assert_array_equal(mlc.compile(build(doubled))(X), 2 * X)
    assert build(doubled, ("n", 2)).outputs[0].shape[1] == 2


def test_a_stack_takes_its_shape_from_the_other_branch():
    def maybe(x):
        blank = Stack.reserve(2, F32)
        return flow.cond(x.sum() < 0, lambda: [blank], lambda: [blank.set(1, x[2])])[0].grown(3).stacked()

    exe = mlc.compile(build(maybe, (3, 2)))
    np.testing.assert_array_equal(exe(X), [[0, 0], [4, 5], [0, 0]])
    np.testing.assert_array_equal(exe(-X), np.zeros((3, 2)))


def test_a_ragged_list_holds_elements_of_different_sizes():
    def prefixes(x):
        def trip(carry):
            return [carry[0] + 1, carry[1].insert(x[: carry[0] + 1].T, 0)]

        items = flow.while_loop(lambda carry: carry[0] < x.shape[0], trip, [np.array(0), Ragged.empty(F32)])[1]
        return items.concatenated(1), items.erase(0).get(0), Ragged.of([x, -x], F32).concatenated(-1, new_axis=True)

    joined, second, stacked = mlc.compile(build(prefixes))(X)
    np.testing.assert_array_equal(joined, np.concatenate([X[:n].T for n in (3, 2, 1)], 1))
    np.testing.assert_array_equal(second, X[:2].T)
    np.testing.assert_array_equal(stacked, np.stack([X, -X], -1))


def test_unsupported_operators_are_listed_in_one_error():
    registry = Registry("Toy")
    registry.add("Add", max)
    with pytest.raises(mlc.UnsupportedError, match=r"m.toy .* Bar \(node 'c'\), Foo \(node 'b' and 1 more\)"):
        registry.require("m.toy", [("Add", "a"), ("Foo", "b"), ("Bar", "c"), ("Foo", "d")])


def test_errors_name_the_node_at_run_time_too():
    def lookup(x):
        with at_node("m.toy", 'a"b\n', "Gather"):
            return x[5]

    module = mlc.parse(build(lookup).text(locations=True))
    with pytest.raises(mlc.BoundsError, match=r"""at m.toy: node 'a"b\\n' \(Gather\)$"""):
        mlc.compile(module)(X)
    with pytest.raises(mlc.DomainError, match=r"(?s)do not fit Add.*node 'n'"), at_node("m.toy", "n", "Add"):
        _ = [][0]


def test_a_missing_parser_is_named_with_its_install_command():
    with pytest.raises(mlc.UnsupportedError, match=r'(?s)m.toy needs .* no_such_parser.*pip install ".\[toy\]"'):
        parser("no_such_parser", "toy", "m.toy")
