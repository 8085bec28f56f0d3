"""Questions about what kind of thing a value is. Most have an answer while tracing."""

from typing import Any

import numpy as np

from mlc.base.dtypes import BOOL, F64, is_complex, is_inexact
from mlc.base.errors import ArgumentError
from mlc.frontend.arrays.dispatch import DEFINITIONS, array_function
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import ArrayLike, array, described
from mlc.frontend.tracing.tracer import Traced, Tracer

__all__ = ["iscomplex", "iscomplexobj", "isreal", "isrealobj"]


@array_function
def isreal(x: ArrayLike) -> Tracer:
    return ops.imag(array(x)) == 0


@array_function
def iscomplex(x: ArrayLike) -> Tracer:
    return ops.imag(array(x)) != 0


@array_function
def iscomplexobj(x: ArrayLike) -> bool:
    return is_complex(described(x).dtype)


@array_function
def isrealobj(x: ArrayLike) -> bool:
    return not iscomplexobj(x)


@array_function
def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    if isinstance(from_, Tracer) and from_.weak:
        raise ArgumentError("can_cast takes a dtype or an array, not a Python scalar")
    return np.can_cast(from_.dtype if isinstance(from_, Tracer) else from_, to, casting)


@array_function
def common_type(*arrays: ArrayLike) -> type[Any]:
    """The widest float type among the arrays, where integers count as float64."""
    dtypes = [described(x).dtype for x in arrays]
    if BOOL in dtypes:
        raise ArgumentError("common_type takes arrays of numbers, not of bools")
    return np.result_type(np.float16, *(dtype if is_inexact(dtype) else F64 for dtype in dtypes)).type


def isscalar(element: Any) -> bool:
    """An array of rank 0 is no scalar, so this looks at a user's value as it is."""
    if isinstance(element, Traced):
        return isinstance(element, Tracer) and not element.ndim
    return np.isscalar(element)


def iterable(y: Any) -> bool:
    return y.ndim > 0 if isinstance(y, Traced) else np.iterable(y)


DEFINITIONS.update(isscalar=isscalar, iterable=iterable)
