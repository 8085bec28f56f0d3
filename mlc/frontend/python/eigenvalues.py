"""`eig`, `eigvals` and `roots`. NumPy gives reals if every result is real, so the dtype depends on a branch."""

from typing import Any

import numpy as np

from mlc.frontend.arrays.array import frozen
from mlc.frontend.functions.factorizations import complex_eig, may_give_reals
from mlc.frontend.python import operations, prelude
from mlc.frontend.python.handlers import Handlers, interpreted
from mlc.frontend.python.session import call
from mlc.frontend.tracing.trace import library_code

HANDLERS = Handlers()


def _eigen(a: Any, wants_vectors: bool) -> Any:
    """`eig` if `wants_vectors`, else `eigvals`. Both are computed as complex, and made real where NumPy's would be."""
    matrix = call(np.asarray, a)
    result = operations.with_arrays(complex_eig, matrix, wants_vectors)
    with library_code():
        may_be_real = may_give_reals(frozen(matrix))
    if may_be_real:
        return call(prelude.real_if_possible, result, wants_vectors)
    return result if wants_vectors else result[0]


@HANDLERS.handles(np.linalg.eig, unless_known=True)
def _eig(a: Any) -> Any:
    return _eigen(a, wants_vectors=True)


@HANDLERS.handles(np.linalg.eigvals, unless_known=True)
def _eigvals(a: Any) -> Any:
    return _eigen(a, wants_vectors=False)


HANDLERS.add(np.roots, interpreted(prelude.roots), unless_known=True)
