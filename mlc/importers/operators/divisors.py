"""TensorFlow and LiteRT raise an error for an integer that is divided by zero, where mlc's own functions give 0."""

import numpy as np

from mlc.frontend.tracing import arguments
from mlc.importers.values import Value, is_known, tensor


def require_nonzero(divisor: Value) -> None:
    if not is_known(divisor) or not np.all(np.asarray(divisor)):
        arguments.require(tensor(divisor) != 0, "division by zero")
