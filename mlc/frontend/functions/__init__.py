"""NumPy's functions, decomposed into `ten` ops. The names in a module's `__all__` are exported from `mlc`.

To add one, define it under `@array_function` with NumPy's name and parameters, and list it in `__all__`. A module
without `__all__` defines functions that have NumPy's spelling only.
"""
# ruff: noqa: F403

from mlc.frontend.functions import (
    applying,
    arithmetic,
    contractions,
    convolution,
    creation,
    detection,
    differences,
    filtering,
    floats,
    fourier,  # noqa: F401  # pyright: ignore[reportUnusedImport]
    histograms,
    index_arrays,
    integers,
    joining,
    kinds,
    logic,
    lookups,
    networks,
    numerics,
    ordering,
    packing,
    padding,
    polynomials,
    pooling,
    products,
    quantiles,
    reductions,
    resizing,
    scipy_linalg,  # noqa: F401  # pyright: ignore[reportUnusedImport]
    searching,
    sets,
    shaping,
    special,
    statistics,
    subscripts,  # noqa: F401  # pyright: ignore[reportUnusedImport]
    tapers,
    ufunc_methods,  # noqa: F401  # pyright: ignore[reportUnusedImport]
    vectorizing,
)
from mlc.frontend.functions.applying import *
from mlc.frontend.functions.arithmetic import *
from mlc.frontend.functions.contractions import *
from mlc.frontend.functions.convolution import *
from mlc.frontend.functions.creation import *
from mlc.frontend.functions.detection import *
from mlc.frontend.functions.differences import *
from mlc.frontend.functions.filtering import *
from mlc.frontend.functions.floats import *
from mlc.frontend.functions.histograms import *
from mlc.frontend.functions.index_arrays import *
from mlc.frontend.functions.integers import *
from mlc.frontend.functions.joining import *
from mlc.frontend.functions.kinds import *
from mlc.frontend.functions.logic import *
from mlc.frontend.functions.lookups import *
from mlc.frontend.functions.networks import *
from mlc.frontend.functions.numerics import *
from mlc.frontend.functions.ordering import *
from mlc.frontend.functions.packing import *
from mlc.frontend.functions.padding import *
from mlc.frontend.functions.polynomials import *
from mlc.frontend.functions.pooling import *
from mlc.frontend.functions.products import *
from mlc.frontend.functions.quantiles import *
from mlc.frontend.functions.reductions import *
from mlc.frontend.functions.resizing import *
from mlc.frontend.functions.searching import *
from mlc.frontend.functions.sets import *
from mlc.frontend.functions.shaping import *
from mlc.frontend.functions.special import *
from mlc.frontend.functions.statistics import *
from mlc.frontend.functions.tapers import *
from mlc.frontend.functions.vectorizing import *

__all__: list[str] = []
__all__ += applying.__all__
__all__ += arithmetic.__all__
__all__ += contractions.__all__
__all__ += convolution.__all__
__all__ += creation.__all__
__all__ += detection.__all__
__all__ += differences.__all__
__all__ += filtering.__all__
__all__ += floats.__all__
__all__ += histograms.__all__
__all__ += index_arrays.__all__
__all__ += integers.__all__
__all__ += joining.__all__
__all__ += kinds.__all__
__all__ += logic.__all__
__all__ += lookups.__all__
__all__ += networks.__all__
__all__ += numerics.__all__
__all__ += ordering.__all__
__all__ += packing.__all__
__all__ += padding.__all__
__all__ += polynomials.__all__
__all__ += pooling.__all__
__all__ += products.__all__
__all__ += quantiles.__all__
__all__ += reductions.__all__
__all__ += resizing.__all__
__all__ += searching.__all__
__all__ += sets.__all__
__all__ += shaping.__all__
__all__ += special.__all__
__all__ += statistics.__all__
__all__ += tapers.__all__
__all__ += vectorizing.__all__
