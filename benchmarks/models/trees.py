"""Classifiers that scikit-learn trains with its default settings, 100 trees each, and skl2onnx converts."""

from typing import Any

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

from harness.spec import SEED, Rng
from models import Sample

ROWS = 10_000  # to train on, and as many others to predict
FEATURES = 28
TIE = 1e-4  # rounding decides the label of a row whose probability is this close to a half


def sample(classifier: Any) -> Sample:
    x, y = make_classification(3 * ROWS, FEATURES, n_informative=14, random_state=SEED)
    training, unseen = np.split(x.astype(np.float32), [ROWS])
    classifier.fit(training, y[:ROWS])
    rows = unseen[abs(classifier.predict_proba(unseen)[:, 1] - 0.5) > TIE][:ROWS]
    # ZipMap would have ONNX Runtime build a Python dict for each row.
    model = to_onnx(classifier, rows, options={"zipmap": False}, target_opset={"": 20, "ai.onnx.ml": 3})
    results = {"label": classifier.predict(rows), "probabilities": classifier.predict_proba(rows).astype(np.float32)}
    return Sample(model.SerializeToString(), {"X": rows}, results)


def random_forest(rng: Rng) -> Sample:
    return sample(RandomForestClassifier(random_state=SEED))


def boosted_trees(rng: Rng) -> Sample:
    return sample(GradientBoostingClassifier(random_state=SEED))
