"""XGBoost's and LightGBM's own files, against the libraries that wrote them."""

import json

import numpy as np
import pytest

import mlc
from mlc.importers.trees import votes

xgboost = pytest.importorskip("xgboost")
lightgbm = pytest.importorskip("lightgbm")

slow = pytest.mark.slow
FEATURES = 6
TYPES = ["c", "c", "q", "q", "q", "q"]


def table(rows, seed=0):
    """Two columns of categories, one with many zeros, and missing values in all but the last."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, FEATURES)).astype(np.float32)
    x[:, 0], x[:, 1] = rng.integers(0, 70, rows), rng.integers(0, 4, rows)
    x[rng.random(rows) < 0.3, 2] = 0
    signal = np.sin(7 * x[:, 0]) + x[:, 1] % 2 + x[:, 2] * x[:, 3] + x[:, 5]
    x[:, :-1][rng.random((rows, FEATURES - 1)) < 0.1] = np.nan
    return x, signal


X, SIGNAL = table(1500)
LABELS = {
    "real": SIGNAL,
    "positive": np.exp(SIGNAL / 3),
    "binary": (SIGNAL > 0.9).astype(int),
    "classes": np.digitize(SIGNAL, [-0.3, 1]),
    "several": np.stack([SIGNAL, SIGNAL**2], 1),
}


def awkward_rows():
    """Rows of the training set, which lie on thresholds, and values that no training set has."""
    odd = [np.nan, -1, -0.5, -0.0, 0.5, 1.9, 31, 32, 64, 1000, 1e30, -1e30, 1e-36, -1e-36, -1e-35, 1e-35]
    rng = np.random.default_rng(1)
    mixed = np.where(rng.random((400, FEATURES)) < 0.4, rng.choice(odd, (400, FEATURES)), X[:400])
    return np.concatenate([X[:200], table(200, seed=2)[0], mixed]).astype(np.float32)


ROWS = awkward_rows()


@pytest.fixture(params=["masks", "walk"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(votes, "_WORDS_PER_STEP", 10**6 if request.param == "masks" else 0)


def matrix(x, **named):
    return xgboost.DMatrix(x, feature_types=TYPES, enable_categorical=True, **named)


def xgboost_model(labels="real", rounds=6, **parameters):
    data = matrix(X, label=LABELS[labels])
    if parameters.get("objective") == "survival:aft":
        data.set_info(label_lower_bound=LABELS[labels], label_upper_bound=LABELS[labels])
    return xgboost.train({"nthread": 1, "max_depth": 7, "verbosity": 0} | parameters, data, rounds)


def check_xgboost(booster, format="json"):
    module = mlc.load(bytes(booster.save_raw(format)), outputs=["prediction", "margin"])
    for found, is_margin in zip(mlc.compile(module)(ROWS), (False, True), strict=True):
        expected = booster.inplace_predict(ROWS, predict_type="margin" if is_margin else "value")
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5, strict=True)


def lightgbm_model(labels="real", rounds=6, **parameters):
    data = lightgbm.Dataset(X, LABELS[labels], categorical_feature=[0, 1], group=[50] * 30)
    settings = {"num_threads": 1, "verbose": -1, "num_leaves": 40, "min_data_in_leaf": 5, "min_data_per_group": 5}
    return lightgbm.train(settings | parameters, data, rounds)


def check_lightgbm(booster, dtype=np.float64):
    inputs = {"x": mlc.Spec((None, FEATURES), dtype)}
    module = mlc.load(booster.model_to_string().encode(), inputs=inputs, outputs=["prediction", "margin"])
    rows = ROWS.astype(dtype)
    for found, is_margin in zip(mlc.compile(module)(rows), (False, True), strict=True):
        expected = booster.predict(rows, raw_score=is_margin)
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12, strict=True)


def test_xgboost_with_categories_and_missing_values(either_way):
    check_xgboost(xgboost_model("classes", objective="multi:softprob", num_class=3), "ubj")


def test_lightgbm_with_categories_and_missing_values(either_way):
    check_lightgbm(lightgbm_model("binary", objective="binary", sigmoid=0.7))


@slow
@pytest.mark.parametrize(
    ("labels", "objective"),
    [
        *(("real", f"reg:{name}") for name in ("squarederror", "pseudohubererror", "absoluteerror")),
        *(("positive", name) for name in ("reg:squaredlogerror", "reg:gamma", "reg:tweedie", "count:poisson")),
        *(("positive", name) for name in ("survival:cox", "survival:aft")),
        *(("binary", name) for name in ("reg:logistic", "binary:logistic", "binary:logitraw", "binary:hinge")),
        *(("binary", f"rank:{name}") for name in ("pairwise", "ndcg", "map")),
    ],
)
def test_xgboost_objective(labels, objective):
    check_xgboost(xgboost_model(labels, objective=objective))


@slow
@pytest.mark.parametrize(
    "parameters",
    [
        {"labels": "classes", "objective": "multi:softmax", "num_class": 3},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]},
        {"labels": "several"},
        {"booster": "dart", "rate_drop": 0.5},
        {"num_parallel_tree": 3, "subsample": 0.7},
        {"max_depth": 20, "min_child_weight": 0},
        {"tree_method": "approx", "max_cat_to_onehot": 100},
        {"gamma": 1e9},
        {"rounds": 0},
    ],
    ids=str,
)
def test_xgboost_kind_of_model(parameters, either_way):
    check_xgboost(xgboost_model(**parameters))


@slow
@pytest.mark.parametrize(
    "parameters",
    [{"booster": "gblinear"}, {"tree_method": "exact", "gamma": 5}, {"multi_strategy": "multi_output_tree"}],
    ids=str,
)
def test_xgboost_without_categories(parameters):
    settings = {"objective": "multi:softprob", "num_class": 3, "nthread": 1} | parameters
    booster = xgboost.train(settings, xgboost.DMatrix(X, LABELS["classes"]), 5)
    found = mlc.compile(mlc.load(bytes(booster.save_raw("json"))))(X)
    np.testing.assert_allclose(found, booster.predict(xgboost.DMatrix(X)), atol=1e-5, strict=True)


@slow
def test_an_estimator_that_stopped_early_predicts_with_its_best_iteration(tmp_path):
    pytest.importorskip("sklearn")
    model = xgboost.XGBRegressor(n_estimators=100, early_stopping_rounds=5, learning_rate=0.9, n_jobs=1)
    model.fit(X[:1000], SIGNAL[:1000], eval_set=[(X[1000:], SIGNAL[1000:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    model.save_model(path := tmp_path / "model.ubj")
    np.testing.assert_allclose(mlc.compile(mlc.load(path))(X), model.predict(X), atol=1e-5)


@slow
@pytest.mark.parametrize(
    "parameters",
    [
        *({"objective": name} for name in ("regression", "regression_l1", "huber", "fair", "quantile", "mape")),
        {"objective": "regression", "reg_sqrt": True},
        *({"labels": "positive", "objective": name} for name in ("poisson", "gamma", "tweedie")),
        *({"labels": "binary", "objective": name} for name in ("cross_entropy", "cross_entropy_lambda")),
        *({"labels": "classes", "objective": name} for name in ("lambdarank", "rank_xendcg")),
        *({"labels": "classes", "objective": name, "num_class": 3} for name in ("multiclass", "multiclassova")),
        {"objective": lambda guess, data: (guess - data.get_label(), np.ones_like(guess))},
    ],
    ids=lambda parameters: str(parameters).partition(" at ")[0],
)
def test_lightgbm_objective(parameters):
    check_lightgbm(lightgbm_model(**parameters))


@slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "parameters",
    [
        {"zero_as_missing": True},
        {"use_missing": False},
        {"linear_tree": True},
        {"linear_tree": True, "labels": "classes", "objective": "multiclass", "num_class": 3},
        {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7, "labels": "binary", "objective": "binary"},
        {"boosting": "dart"},
        {"num_leaves": 300, "min_data_in_leaf": 1},
        {"min_gain_to_split": 1e9},
    ],
    ids=str,
)
def test_lightgbm_kind_of_model(parameters, dtype, either_way):
    check_lightgbm(lightgbm_model(**parameters), dtype)


@slow
def test_lightgbm_through_onnx_has_one_split_for_each_set(either_way):
    onnxmltools = pytest.importorskip("onnxmltools")
    import onnxruntime
    from onnxmltools.convert.common.data_types import FloatTensorType

    types = [("x", FloatTensorType([None, FEATURES]))]
    data = onnxmltools.convert_lightgbm(lightgbm_model(), initial_types=types).SerializeToString()
    [expected] = onnxruntime.InferenceSession(data).run(None, {"x": ROWS})
    np.testing.assert_allclose(mlc.compile(mlc.load(data))(ROWS), expected, atol=1e-5)


def test_a_file_from_an_editor_is_the_same_model():
    text = lightgbm_model(rounds=1).model_to_string()
    assert mlc.load(text.replace("\n", " \r\n").encode("utf-8-sig")).text() == mlc.load(text.encode()).text()
    document = json.loads(xgboost_model(rounds=1).save_raw("json"))
    indented = json.dumps(dict(reversed(document.items())), indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert mlc.load(indented).text() == mlc.load(json.dumps(document).encode()).text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("end of trees", "", "cut short"),
        ("\nleaf_value=", "\nleaf_value=1 ", "tree 0 is malformed: leaf_value has 41 numbers, not 40"),
        ("\nleft_child=", "\nother=", "tree 0 is malformed: it has no 'left_child'"),
        ("max_feature_idx=5", "max_feature_idx=1", "a feature has the number"),
        ("objective=regression", "objective=novel", "the objective 'novel'"),
    ],
)
def test_a_damaged_lightgbm_file_is_refused_with_the_place(old, new, message):
    with pytest.raises(mlc.Error, match=message):
        mlc.load(lightgbm_model(rounds=1).model_to_string().replace(old, new).encode())


@pytest.mark.parametrize("format", ["json", "ubj"])
def test_an_xgboost_file_that_is_cut_short_is_refused(format):
    data = bytes(xgboost_model(rounds=1).save_raw(format))
    for end in range(30, len(data) - 1, 211):
        with pytest.raises(mlc.Error, match="the XGBoost model is malformed"):
            mlc.load(data[:end])


def test_rows_of_another_width_are_refused():
    with pytest.raises(mlc.Error, match="rows of 6 float32 or float64 features"):
        mlc.load(bytes(xgboost_model(rounds=1).save_raw()), inputs={"x": mlc.Spec((None, 5), "float32")})
