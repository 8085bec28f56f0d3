"""Batching a map changes neither its results nor its errors."""

import random

import numpy as np
import pytest

import mlc
from mlc.dialects import signature, text, types, verify
from mlc.lowering.cpu import pipelines
from mlc.lowering.tensor.batch_maps import BatchMaps
from mlc.lowering.tensor.legalize import BoolReduceToOr, BroadcastWhere
from mlc.reference import evaluate as interpret
from tests.helpers import assert_same, evaluate, lines, sample

# The mapped arguments are x [3, 4], v [4], s [], cube [2, 3, 4], and the integers i [2] and j []. The others, in
# capitals, are the same for every index.
BODIES = {
    "elementwise": """
        x; W; s; x * x - W; x + v; v + s; S - s; x > W; x.astype("int8"); v.view("uint32"); j ** 2; 2 ** abs(i)
        xp.where(x > 0, v, s); xp.where(W > 0, s, S); xp.where(s > 0, W, V); xp.where(V > 0, x[:, :1], V); W * 2 + s
    """,
    "movement": """
        xp.broadcast_to(v, (2, 3, v.size)); xp.broadcast_to(s, x.shape); x.reshape(-1); cube.reshape(2, -1); x.T
        cube.transpose(2, 0, 1); x[1:, ::-2]; x[-1]; xp.concatenate([x, W, x], 1); xp.stack([v, V]); xp.roll(x, 1, 1)
        xp.pad(v, (1, 2)); put(x, (slice(1), slice(None, None, 2)), s); put(W, 1, v); put(x, J, V); v * v.size
        xp.arange(v.size) + j; xp.zeros_like(x); xp.stack([s, S, s])
    """,
    "lookups": """
        W[i]; W[:, i]; W[j]; W[i, I]; W[j, i]; x[I]; x[J]; x[:, I]; cube[:, I, I]; x[i]; x[:, j]; cube[:, i, I]
        put(x, i, V); put(W, I, v); put(W, (i, I), s); put(cube, (slice(None), I), S); add(V, i, s); add(x, I, v)
    """,
    "collectives": """
        x.sum(); x.sum(0); cube.max((0, 2)); x.argmax(); cube.argmin(1); (x > 0).any(1); (x > 3).all(); v.prod()
        xp.cumsum(x, 0); xp.cumsum(cube, 2); xp.cumsum(W, 1) + s
    """,
    "products": """
        W @ v; v @ W.T; x @ V; V @ x.T; x @ W.T; W @ x.T; x @ x.T; x @ v; v @ v; V @ v; cube @ W.T; W @ cube.mT
        cube @ CUBE.mT; CUBE @ cube.mT; CUBE @ v; cube @ cube.mT; CUBE @ x.T
    """,
    "orders": """
        xp.sort(v); xp.sort(cube, 1); xp.argsort(x, 0, stable=True); xp.argsort(x * W, stable=True); xp.sort(W) + s
    """,
}
ROWS = {"x": (3, 4), "v": (4,), "s": (), "cube": (2, 3, 4)}
WHOLE = {
    **{
        name: sample("float32", *shape, seed=1)
        for name, shape in zip(["W", "V", "S", "CUBE"], ROWS.values(), strict=True)
    },
    **{"I": np.array([2, -3]), "J": np.array(-2)},
}


def inputs(count):
    floats = {name: sample("float32", count, *shape) for name, shape in ROWS.items()}
    return {**floats, "i": sample("int64", count, 2) % 6 - 3, "j": sample("int32", count) % 3, **WHOLE}


def put(x, index, value):
    x = x.copy()
    x[index] = value
    return x


def add(x, index, value):
    x = x.copy()
    np.add.at(x, index, value)
    return x


NAMES = list(inputs(0))


def body_of(xp, expressions):
    def body(*values):
        names = dict(zip(NAMES, values, strict=True), put=put, add=add)
        return tuple(evaluate(expression, xp, names) for expression in expressions)

    return body


AXES = tuple(None if name in WHOLE else 0 for name in inputs(0))


def specs(arrays, sizes):
    """With "named" sizes, those that are equal in the sample are known to be. With "unnamed" ones nothing is known."""
    if sizes == "static":
        return arrays
    return [mlc.Spec([f"n{n}" if sizes == "named" else None for n in x.shape], x.dtype) for x in arrays]


def batched(module):
    ir = module.ir.clone()
    pipelines.run(ir, [BoolReduceToOr(), BroadcastWhere(), BatchMaps()])
    verify.verify(ir)
    return text.parse(text.to_text(ir, resources=True))


def names(ir):
    return [op.name for op in ir.walk()]


def outcome(ir, arrays):
    """The results, or the class of the error."""
    try:
        return interpret(signature.entry_function(ir).body.block, arrays)
    except mlc.Error as error:
        return type(error)


def check_batching(module, *cases):
    """That no map is left, and nothing else has changed."""
    after = batched(module)
    assert "ten.map" in names(module.ir) and "ten.map" not in names(after)
    for arrays in cases:
        got, want = outcome(after, arrays), outcome(module.ir, arrays)
        if isinstance(want, type):
            assert got is want
        else:
            assert_same(got, want, signed_zeros=False)
    return after


def trace(function, *arguments):
    return mlc.jit(lambda *values: function(*values)).trace(*arguments)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", ["static", "named", "unnamed"])
@pytest.mark.parametrize("group", BODIES)
def test_each_rule_keeps_the_meaning(group, sizes):
    mapped = mlc.vmap(body_of(mlc, lines(BODIES[group])), AXES)
    cases = [list(inputs(count).values()) for count in (5, 1, 0)]
    for chosen in [[case] for case in cases] if sizes == "static" else [cases]:
        module = trace(mapped, *specs(chosen[0], sizes))
        assert not isinstance(outcome(module.ir, chosen[0]), type)
        check_batching(module, *chosen)


@pytest.mark.parametrize("sizes", ["static", pytest.param("named", marks=pytest.mark.slow)])
@pytest.mark.parametrize("group", BODIES)
def test_compiled_batches_agree_with_numpy(group, sizes):
    expressions, arrays = lines(BODIES[group]), list(inputs(19).values())
    executable = mlc.compile(trace(mlc.vmap(body_of(mlc, expressions), AXES), *specs(arrays, sizes)))
    rows = [[x if axis is None else x[k] for x, axis in zip(arrays, AXES, strict=True)] for k in range(19)]
    wanted = list(map(np.stack, zip(*(body_of(np, expressions)(*row) for row in rows), strict=True)))
    for expression, got, want in zip(expressions, executable(*arrays), wanted, strict=True):
        assert_same(got, want, signed_zeros=False, what=expression)
    if sizes == "named":
        assert_same(list(executable(*inputs(0).values())), [want[:0] for want in wanted])


STEPS = lines("""
    a + b; xp.maximum(a, b[::-1]); xp.where(a > b, a, S); xp.cumsum(a, 1) % 5; a @ W[:2].T @ W[:2] % 3
    W[:, :2] @ (a[:, :2].T @ b) % 3
    a - a.max(1, keepdims=True); xp.sort(a, 0); xp.take_along_axis(a, xp.argsort(b), 1); put(a, I, b[0]); add(a, i, v)
    a.T.reshape(a.shape); xp.concatenate([a[1:], b[:1]]); a[:, i].sum() + b; a[i[0]] - b
    xp.top_k(a, 2)[0].sum(1)[:, None] - b
    xp.vmap(lambda r: r - v)(a); xp.vmap(lambda r, c: r[I].sum() * c + W[J], (0, 0))(a, b)
    xp.vmap(lambda c: xp.vmap(lambda e: e + c.max())(c), 1, out_axes=1)(a); xp.cond(S > 0, lambda: a + 1, lambda: b)
""")


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(s, marks=pytest.mark.slow) for s in range(4, 200))])
def test_a_random_body_keeps_its_meaning(seed):
    rng = random.Random(seed)
    steps = [(rng.choice(STEPS), rng.randrange(n), rng.randrange(n)) for n in range(2, 9)]

    def body(*values):
        known = dict(zip(NAMES, values, strict=True), put=put, add=add)
        made = [known["x"], known["W"]]
        for step, a, b in steps:
            made.append(evaluate(step, mlc, {**known, "a": made[a], "b": made[b]}))
        return tuple(made[-3:])

    cases = [list(inputs(count).values()) for count in ((5, 0) if seed % 2 else (5,))]
    module = trace(mlc.vmap(body, AXES), *specs(cases[0], "named" if seed % 2 else "static"))
    check_batching(module, *cases)
    executable = mlc.compile(module)
    for arrays in cases:
        assert_same(list(executable(*arrays)), outcome(module.ir, arrays), signed_zeros=False)


SELECTIONS = """
func.func @main(%x: tensor<?x6x4xf32>, %keep: tensor<?x6xi1>, %all: tensor<6xi1>, %t: tensor<f32>)
    -> (tensor<?x4xi64>, tensor<?x2xi8>, tensor<?x6xi1>, tensor<?x1xf32>) {
  %n = ten.dim %x axis 0 : tensor<?x6x4xf32>
  %a, %b, %c, %d = ten.map %i to %n rows [4], [2], [6], [1]
      -> tensor<?x4xi64>, tensor<?x2xi8>, tensor<?x6xi1>, tensor<?x1xf32> {
    %j = ten.from_elements %i : (index) -> tensor<i64>
    %boxes = ten.gather %x[%j] axes [0] : tensor<?x6x4xf32>, tensor<i64> -> tensor<6x4xf32>
    %mask = ten.gather %keep[%j] axes [0] : tensor<?x6xi1>, tensor<i64> -> tensor<6xi1>
    %positions = ten.iota [6] axis 0 : tensor<6xi64>
    %chosen = ten.compress %positions if %mask size [4] : tensor<6xi64>, tensor<6xi1> -> tensor<?xi64>
    %bytes = ten.cast %mask : tensor<6xi1> -> tensor<6xi8>
    %some = ten.compress %bytes if %all size [2] : tensor<6xi8>, tensor<6xi1> -> tensor<2xi8>
    %kept = ten.nms %boxes above %t limit [4] : tensor<6x4xf32>, tensor<f32> -> tensor<6xi1>
    %own = ten.from_elements %i : (index) -> tensor<1xf32>
    ctl.yield %chosen, %some, %kept, %own : tensor<?xi64>, tensor<2xi8>, tensor<6xi1>, tensor<1xf32>
  }
  func.return %a, %b, %c, %d : tensor<?x4xi64>, tensor<?x2xi8>, tensor<?x6xi1>, tensor<?x1xf32>
}
"""


def test_compress_and_nms_with_loose_types():
    def case(count, masks):
        return [sample("float32", count, 6, 4), sample("bool", masks, 6), np.arange(6) > 2, np.array(0.1, "float32")]

    module = mlc.parse(SELECTIONS)
    check_batching(module, case(9, 9), case(3, 5), case(0, 2), case(3, 2))
    assert_same(list(mlc.compile(module)(*case(9, 11))), outcome(module.ir, case(9, 11)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("v + V[J + 9]", IndexError),
        ("v[I + 9]", IndexError),
        ("W[i, I + 9]", IndexError),
        ("W[j, J + 9]", IndexError),
        ("V[j + 9]", IndexError),
        ("v + add(V, I + 9, S)", IndexError),
        ("add(v, I + 9, S)", IndexError),
        ("put(v, J + 9, S)", IndexError),
        ("j + I ** J", ValueError),
        ("i ** J", ValueError),
        ("xp.top_k(v, J + 9)[0].sum()", ValueError),
        ("v[4:].max()", ValueError),
        ("(x.T @ v).sum()", ValueError),
        ("s + xp.fori_loop(0, 2, lambda k, total: total + V[k + 9], S)", IndexError),
    ],
)
def test_only_a_map_with_rows_raises(expression, error):
    full, empty = list(inputs(5).values()), list(inputs(0).values())
    module = trace(mlc.vmap(body_of(mlc, [expression]), AXES), *specs(full, "named"))
    check_batching(module, full, empty)
    executable = mlc.compile(module)
    assert len(executable(*empty)) == 0
    with pytest.raises(error):
        executable(*full)


def test_an_error_speaks_of_one_row():
    joined = mlc.jit(
        lambda a, b: mlc.vmap(lambda p, q: mlc.concat([p, q], axis=1))(a, b), specs=[mlc.Spec((2, None, 1), "int8")] * 2
    )
    with pytest.raises(ValueError, match="on axis 0: 3 and 4"):
        joined(sample("int8", 2, 3, 1), sample("int8", 2, 4, 1))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_rows_are_not_gathered(axis):
    x = sample("float32", 2, 3, 4)
    after = check_batching(trace(mlc.vmap(lambda row: -row, axis), *specs([x], "unnamed")), [x])
    assert "ten.gather" not in names(after) and names(after).count("ten.transpose") == bool(axis)


@pytest.mark.parametrize("expression", ["W @ v", "v @ W.T", "x @ W.T", "W @ x.T"])
def test_an_invariant_matrix_gives_one_product(expression):
    after = batched(trace(mlc.vmap(body_of(mlc, [expression]), AXES), *inputs(50).values()))
    (product,) = (op for op in after.walk() if op.name == "ten.dot")
    assert types.rank(product.lhs) == 2 and types.static_shape(product.lhs)[0] % 50 == 0
    assert "ten.broadcast" not in names(after)


def test_invariant_work_is_done_once():
    after = batched(trace(mlc.vmap(body_of(mlc, ["xp.exp(W)[i]"]), AXES), *inputs(50).values()))
    (lookup,) = (op for op in after.walk() if op.name == "ten.gather")
    assert lookup.input.owner.name == "ten.exp" and types.static_shape(lookup.input) == (3, 4)


@pytest.mark.parametrize(
    "expression",
    lines("""
        xp.cond(s > 0, lambda: v, lambda: V); xp.fori_loop(0, 3, lambda _, w: w * v, V); put(V, j, s); v[:j].sum()
        v[v > 0].sum(); xp.non_max_suppression(x, x[:, 0], iou_threshold=abs(s) / 8).sum()
    """),
)
def test_other_maps_are_left_alone(expression):
    module = trace(mlc.vmap(body_of(mlc, [expression]), AXES), *inputs(5).values())
    assert names(batched(module)).count("ten.map") == 1


def nearest(queries, points):
    return mlc.vmap(lambda q: mlc.top_k(((points - q) ** 2).sum(1), 2)[1])(queries)


def closest(queries, points):
    return mlc.vmap(lambda q: ((points - q) ** 2).sum(1).argmin())(queries)


def network(queries, weights):
    return mlc.vmap(lambda q: mlc.tanh(weights @ q) @ weights)(queries)


@pytest.mark.parametrize(
    ("function", "queries", "others", "is_batched"),
    [
        (nearest, 100, 100, True),
        (nearest, 50_000, 50_000, False),
        (nearest, "n", "m", False),
        (closest, 50_000, 50_000, True),  # the distances are fused away
        (network, 1_000_000, 512, True),
        (network, "n", 512, True),
    ],
)
def test_a_table_of_all_pairs_is_not_stored(function, queries, others, is_batched):
    module = trace(function, mlc.Spec((queries, 3), "float32"), mlc.Spec((others, 3), "float32"))
    assert ("ten.map" not in names(batched(module))) == is_batched


COPIES = """
func.func @main(%row: tensor<?xf32>, %count: tensor<i64>) -> tensor<?x3xf32> {
  %n = ten.extract %count[] : tensor<i64> -> index
  %y = ten.map %i to %n rows [3] -> tensor<?x3xf32> { ctl.yield %row : tensor<?xf32> }
  func.return %y : tensor<?x3xf32>
}
"""


def test_the_count_and_the_rows_are_still_checked():
    module = mlc.parse(COPIES)
    check_batching(module, *([sample("float32", size), np.array(count)] for size in (1, 3) for count in (-1, 0, 2)))
    executable = mlc.compile(module)
    assert executable(sample("float32", 1), 0).shape == (0, 3)
    with pytest.raises(ValueError, match="cannot be negative: -1"):
        executable(sample("float32", 3), -1)
    with pytest.raises(ValueError, match="differ in size on axis 0: 1 and 3"):
        executable(sample("float32", 1), 2)
