"""The domain ai.onnx.ml, and class labels that are strings."""

import pickle

import numpy as np
import pytest
from onnx import numpy_helper, parser

import mlc
from mlc.cli import opt, run
from tests.importers.onnx.one_node import Case, assert_as_onnx_runtime, each, evaluated, fixed, normal

ROWS = normal(40, 3).round(1)
GAPS = np.where(normal(40, 3) > 1, np.nan, ROWS)
NAMES = ["cat", 'a "Dög"', "horse"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def reals(*shape):
    return normal(*shape).ravel().tolist()


def trees(prefix, depths, targets, *, modes=MODES[:1], positive=False):
    """Combs of these depths, whose odd nodes and last node are leaves. `targets` gives those of a tree's leaves."""
    rng = np.random.default_rng(1)
    nodes = [(tree, k, k % 2 or k == 2 * depth) for tree, depth in enumerate(depths) for k in range(2 * depth + 1)]
    votes = [(tree, k, target) for tree, k, is_leaf in nodes if is_leaf for target in targets(tree)]
    return {
        "nodes_treeids": [tree for tree, _, _ in nodes],
        "nodes_nodeids": [k for _, k, _ in nodes],
        "nodes_modes": ["LEAF" if is_leaf else str(rng.choice(modes)) for _, _, is_leaf in nodes],
        "nodes_featureids": rng.integers(0, 3, len(nodes)).tolist(),
        "nodes_values": [round(0.1 * k - 2 + rng.random(), 1) for _, k, _ in nodes],
        "nodes_missing_value_tracks_true": rng.integers(0, 2, len(nodes)).tolist(),
        "nodes_truenodeids": [0 if is_leaf else k + 1 for _, k, is_leaf in nodes],
        "nodes_falsenodeids": [0 if is_leaf else k + 2 for _, k, is_leaf in nodes],
        **{f"{prefix}_{name}": [vote[k] for vote in votes] for k, name in enumerate(["treeids", "nodeids", "ids"])},
        f"{prefix}_weights": (rng.random(len(votes)) / 2 if positive else rng.normal(size=len(votes))).tolist(),
    }


def regressor(forest, **attributes):
    return Case("ml.TreeEnsembleRegressor", GAPS, **(forest | attributes))


def classifier(forest, labels, **attributes):
    kind = "classlabels_strings" if isinstance(labels[0], str) else "classlabels_int64s"
    return Case("ml.TreeEnsembleClassifier", GAPS, outputs=2, **forest, **{kind: labels}, **attributes)


def machine(labels, **attributes):
    classes, pairs = len(labels), len(labels) * (len(labels) - 1) // 2
    vectors = {"support_vectors": reals(2 * classes, 3), "coefficients": reals(classes - 1, 2 * classes)}
    options = {"vectors_per_class": [2] * classes, "kernel_params": [0.4, 1.0, 2.0], "rho": reals(pairs)}
    return Case("ml.SVMClassifier", ROWS, outputs=2, classlabels_strings=labels, **vectors, **options, **attributes)


def tensor(values, dtype="float32"):
    return numpy_helper.from_array(np.array(values, dtype))


STUMP = trees("target", [1], lambda tree: [0])
LABELLER = classifier(trees("class", [5, 6], lambda tree: range(3)), NAMES, post_transform="SOFTMAX")
CASES = [
    regressor(trees("target", [0, 3, 4, 4], lambda tree: [0], modes=MODES), n_targets=1, base_values=[0.5]),
    regressor(trees("target", [19, 2], lambda tree: [0, 1]), n_targets=2, aggregate_function="AVERAGE"),
    regressor(trees("target", [3, 2, 2], lambda tree: [tree % 2]), n_targets=3, aggregate_function="MIN"),
    regressor(trees("target", [4], lambda tree: [0], positive=True), n_targets=1, post_transform="PROBIT"),
    LABELLER,
    classifier(trees("class", [4] * 6, lambda tree: [tree % 3]), [7, -1, 3], base_values=reals(3)),
    classifier(trees("class", [8, 9], lambda tree: [0], positive=True), [0, 1]),
    classifier(trees("class", [8, 9], lambda tree: [0]), NAMES[:2], post_transform="LOGISTIC", base_values=[0.3]),
    Case("ml.TreeEnsemble", GAPS.round(), n_targets=2, tree_roots=[0, 2], nodes_modes=tensor([6, 1, 6], "uint8"),
         nodes_featureids=[0, 1, 2], nodes_splits=tensor([0, 0.2, 0]), nodes_missing_value_tracks_true=[0, 1, 1],
         nodes_truenodeids=[0, 1, 3], nodes_trueleafs=[1, 1, 1], nodes_falsenodeids=[1, 2, 4],
         membership_values=tensor([1, 2, -1, np.nan, 0, np.nan]), leaf_targetids=[0, 1, 0, 1, 1],
         nodes_falseleafs=[0, 1, 1], leaf_weights=tensor([1, 2, 4, 8, 16])),
    Case("ml.LinearRegressor", ROWS, targets=2, coefficients=reals(2, 3), intercepts=reals(2)),
    Case("ml.LinearClassifier", ROWS, coefficients=reals(3, 3), intercepts=reals(3), classlabels_strings=NAMES,
         post_transform="SOFTMAX_ZERO", outputs=2),
    Case("ml.LinearClassifier", ROWS, coefficients=reals(3), intercepts=[0.1], classlabels_ints=[4, 2], outputs=2),
    Case("ml.LinearClassifier", ROWS, coefficients=reals(3), intercepts=[0.1], classlabels_ints=[4, 2], outputs=2,
         post_transform="LOGISTIC"),
    Case("ml.SVMRegressor", ROWS, n_supports=4, support_vectors=reals(4, 3), coefficients=reals(4), rho=[0.2],
         kernel_type="SIGMOID", kernel_params=[0.5, 0.1, 0.0]),
    machine(NAMES[:2], kernel_type="POLY"),
    machine(NAMES, kernel_type="RBF", prob_a=reals(3), prob_b=reals(3)),
    Case("ml.Scaler", ROWS.astype("int64"), offset=reals(3), scale=reals(3)),
    Case("ml.Imputer", GAPS, imputed_value_floats=reals(3), replaced_value_float=float("nan")),
    *(Case("ml.Normalizer", ROWS.round(), norm=norm) for norm in ("MAX", "L1", "L2")),
    Case("ml.OneHotEncoder", ROWS.round(), cats_int64s=[1, -1, 0]),
    Case("ml.ArrayFeatureExtractor", ROWS[0], fixed([[2], [0]], "int64")),
    Case("ml.FeatureVectorizer", ROWS, GAPS, inputdimensions=[2, 4]),
    Case("ml.LabelEncoder", GAPS, keys_floats=[0.1, float("nan"), -0.2], values_int64s=[5, 6, 7]),
    Case("ml.LabelEncoder", ROWS.astype("int64"), keys_int64s=[1, -1, 0], values_strings=NAMES),
    Case("ml.CategoryMapper", ROWS.astype("int64"), cats_int64s=[1, 2, 0], cats_strings=NAMES, default_string="?"),
]  # fmt: skip


@each(CASES)
def test_as_onnx_runtime(case, run):
    assert_as_onnx_runtime(case.model, case.feeds, run)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("depths", [[0, 3, 5], [19, 0, 2, 14]], ids=["side by side", "tree by tree"])
def test_thresholds_keep_every_bit_on_the_way_down(dtype, depths):
    forest = trees("target", depths, lambda tree: [0])
    thresholds = np.array(forest.pop("nodes_values"), dtype)
    near = np.concatenate([np.nextafter(thresholds, -9), thresholds, np.nextafter(thresholds, 9)])
    rows = np.random.default_rng(2).choice(near, (999, 3))
    nodes = list(zip(forest["nodes_treeids"], forest["nodes_nodeids"], strict=True))
    leaves = list(zip(forest["target_treeids"], forest["target_nodeids"], strict=True))
    forest["target_weights"] = [float(node << 6 * tree) for tree, node in leaves]  # so the sum names each leaf

    def score(row, tree, node=0):
        if (tree, node) in leaves:
            return node << 6 * tree
        at = nodes.index((tree, node))
        return score(row, tree, node + (1 if row[forest["nodes_featureids"][at]] <= thresholds[at] else 2))

    case = Case(
        "ml.TreeEnsembleRegressor", rows, n_targets=1, nodes_values_as_tensor=tensor(thresholds, dtype), **forest
    )
    want = [[sum(score(row, tree) for tree in range(len(depths)))] for row in rows]
    assert mlc.compile(mlc.load(case.model))(**case.feeds).tolist() == want


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_falsenodeids": [0, 0, 0]}, "a tree has a cycle"),
        ({"nodes_truenodeids": [9, 0, 0]}, "tree 0 has no node 9"),
        ({"nodes_nodeids": [0, 1, 1]}, "the same id"),
        ({"nodes_featureids": [3, 0, 0]}, "index 3 is out of range"),
        ({"nodes_featureids": [-1, 0, 0]}, "a feature has the number -1"),
        ({"nodes_modes": ["BRANCH_ODD", "LEAF", "LEAF"]}, "'BRANCH_ODD' is not a mode"),
        ({"target_ids": [0, 1]}, "a target or a class has the number 1"),
    ],
)
def test_malformed_trees(changes, message):
    with pytest.raises(mlc.Error, match=rf"(?s){message}.*TreeEnsembleRegressor"):
        evaluated(mlc.load(regressor(STUMP, n_targets=1, **changes).model), {"x0": ROWS})


@pytest.mark.parametrize("aggregate", ["SUM", "MAX"])
def test_too_many_targets(aggregate):
    with pytest.raises(mlc.Error, match="by 1073741824 is too large"):
        mlc.load(regressor(STUMP, n_targets=2**30, aggregate_function=aggregate).model)


def test_too_many_support_vectors():
    case = machine(NAMES)
    next(a for a in case.model.graph.node[0].attribute if a.name == "vectors_per_class").ints[0] = 2**30
    with pytest.raises(mlc.Error, match="is too large"):
        mlc.load(case.model)


def test_constant_strings_are_picked_and_moved():
    model = parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>
        graph (int64[n] best) => (string[n] label, int64[n] legs)
        <string[3] classes = {"cat", "hen", "eel"}, int64[1] flat = {-1}> {
            picked = ai.onnx.ml.ArrayFeatureExtractor(classes, best)
            reshaped = Reshape(picked, flat)
            label = Cast <to = 8> (reshaped)
            legs = ai.onnx.ml.LabelEncoder <keys_strings = ["hen", "cat"], values_int64s = [2, 4]> (label)
        }""")
    assert_as_onnx_runtime(model, {"best": np.array([2, 0, 1, 1])}, evaluated)


def test_labels_are_saved_with_the_module(tmp_path):
    module = mlc.load(LABELLER.model)
    assert module.outputs[0].dtype == np.dtype("U7")
    for name in ("m.mlc", "m.mlir"):
        module.save(tmp_path / name)
        assert mlc.structural_equal(mlc.load(tmp_path / name), module)
    assert not mlc.structural_equal(mlc.parse(str(module).replace("horse", "mule")), mlc.parse(str(module)))
    exe = mlc.compile(pickle.loads(pickle.dumps(mlc.load(tmp_path / "m.mlc", outputs=["y0"]))))
    np.testing.assert_array_equal(exe(GAPS), evaluated(module, LABELLER.feeds)[0], strict=True)
    assert exe(GAPS[:0]).shape == (0,)


def test_labels_survive_lowering(tmp_path, capsys):
    case = Case("ml.LabelEncoder", np.array([0]), keys_int64s=[1, 2, 3], values_strings=NAMES)
    (tmp_path / "m.onnx").write_bytes(case.model.SerializeToString())
    assert opt.main([str(tmp_path / "m.onnx"), "-p", "lower-to-llvm", "-o", str(tmp_path / "m.mlir")]) == 0
    assert run.main([str(tmp_path / "m.mlir"), "--trusted", "--input", "x0=[2, 0]"]) == 0
    assert capsys.readouterr().out == """y0: str[2] = ['a "Dög"', '_Unused']\n"""


def test_labels_in_text_are_checked():
    text = 'func.func @main(%i: tensor<{0}>) -> (tensor<{0}> {{mlc.labels = ["a"]}}) {{ func.return %i : tensor<{0}> }}'
    with pytest.raises(mlc.IRError, match="on a result of integers"):
        mlc.parse(text.format("f32"))
    exe = mlc.compile(mlc.parse(text.format("i64")))
    assert exe(0) == "a"
    with pytest.raises(mlc.BoundsError, match="has 1 labels, and none for index -1"):
        exe(-1)
