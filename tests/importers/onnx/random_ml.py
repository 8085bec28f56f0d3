"""Random nodes of the domain ai.onnx.ml. `random_nodes` says how they are drawn."""

from tests.importers.onnx.random_nodes import NON_FINITE, generates, ints
from tests.importers.onnx.test_ml import MODES, trees

TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")


def reals(draw, *shape):
    return (draw.finite(shape) / 2).ravel().tolist()


def rows(draw, specials=NON_FINITE):
    return draw.data([draw.between(1, 9), 3], draw.pick("float32", "float32", "float64", "int64"), specials)


@generates("ml.Scaler")
def scaler(draw):
    count = draw.pick(1, 3)
    return draw.node(rows(draw), offset=reals(draw, count), scale=reals(draw, count))


@generates("ml.Binarizer")
def binarizer(draw):
    return draw.node(rows(draw), **draw.some(threshold=0.5))


@generates("ml.Normalizer")
def normalizer(draw):
    return draw.node(rows(draw), norm=draw.pick("MAX", "L1", "L2"))


@generates("ml.Imputer")
def imputer(draw):
    x, count = rows(draw), draw.pick(1, 3)
    if x.dtype.kind == "i":
        return draw.node(x, imputed_value_int64s=draw.between(0, 9, count), replaced_value_int64=draw.between(0, 3))
    return draw.node(x, imputed_value_floats=reals(draw, count), replaced_value_float=draw.pick(0.5, *NON_FINITE))


@generates("ml.OneHotEncoder")
def one_hot_encoder(draw):
    return draw.node(rows(draw), cats_int64s=draw.rng.permutation([-1, 0, 1, 2]).tolist())


@generates("ml.ArrayFeatureExtractor")
def extractor(draw):
    return draw.node(rows(draw), ints(draw.between(0, 2, draw.between(1, 4))))


@generates("ml.FeatureVectorizer")
def vectorizer(draw):
    x = rows(draw)
    return draw.node(x, -x, inputdimensions=draw.between(1, 4, 2))


@generates("ml.LabelEncoder")
def label_encoder(draw):
    defaults = draw.some(default_int64=9, default_float=2.5, default_string="?")
    return draw.node(draw.data([9]), keys_floats=[0.5, 0.0, *NON_FINITE], values_int64s=[3, 4, 5, 6, 7], **defaults)


@generates("ml.LinearRegressor")
def linear_regressor(draw):
    count = draw.between(1, 3)
    options = {"coefficients": reals(draw, count, 3), "intercepts": reals(draw, count)}
    return draw.node(rows(draw), targets=count, post_transform=draw.pick(*TRANSFORMS), **options)


@generates("ml.LinearClassifier")
def linear_classifier(draw):
    count = draw.between(1, 3)
    options = {"coefficients": reals(draw, count, 3), "intercepts": reals(draw, count), "multi_class": draw.flip()}
    labels = [4, 2, 7][: max(count, 2)]
    return draw.node(rows(draw), outputs=2, classlabels_ints=labels, post_transform=draw.pick(*TRANSFORMS), **options)


@generates("ml.SVMRegressor", "ml.SVMClassifier")
def machine(draw):
    x, classes = rows(draw), draw.between(2, 3)
    options = {"kernel_type": draw.pick("LINEAR", "POLY", "RBF", "SIGMOID"), "kernel_params": [0.1, 0.5, 2.0]}
    options |= {"support_vectors": reals(draw, 2 * classes, 3)}
    if draw.operator == "ml.SVMRegressor":
        options |= {"n_supports": 2 * classes, "one_class": draw.flip(), "post_transform": draw.pick(*TRANSFORMS)}
        return draw.node(x, coefficients=reals(draw, 2 * classes), rho=[0.2], **options)
    pairs = classes * (classes - 1) // 2
    options |= {"coefficients": reals(draw, classes - 1, 2 * classes), "rho": (draw.rng.random(pairs) - 0.5).tolist()}
    options |= {"post_transform": draw.pick(*TRANSFORMS), "classlabels_ints": [4, 2, 7][:classes]}
    return draw.node(x, outputs=2, vectors_per_class=[2] * classes, **options)


@generates("ml.TreeEnsembleRegressor", "ml.TreeEnsembleClassifier")
def forest(draw):
    depths, count = draw.between(0, 6, draw.between(1, 4)), draw.between(1, 3)
    is_regressor = draw.operator.endswith("Regressor")
    shape = {"modes": draw.pick(MODES, MODES[:1]), "positive": draw.flip()}
    options = trees("target" if is_regressor else "class", depths, lambda tree: range(count), **shape)
    bases = count if is_regressor or count > 2 else draw.between(1, 2)
    options |= draw.some(base_values=reals(draw, bases), nodes_hitrates=[1.0] * len(options["nodes_modes"]))
    options["post_transform"] = draw.pick(*TRANSFORMS)
    if is_regressor:
        aggregate = draw.pick("SUM", "AVERAGE", "MIN", "MAX")
        return draw.node(rows(draw), n_targets=count, aggregate_function=aggregate, **options)
    return draw.node(rows(draw), outputs=2, classlabels_int64s=[4, 2, 7][: max(count, 2)], **options)
