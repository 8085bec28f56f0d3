"""The public interface, which users reach as attributes of `mlc`."""
# ruff: noqa: F403

from numpy import (
    bool,
    complex64,
    complex128,
    e,
    float16,
    float32,
    float64,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    newaxis,
    pi,
    uint8,
    uint16,
    uint32,
    uint64,
)

from mlc.base.errors import (
    AllocationError,
    ArgumentError,
    AssertError,
    AxisError,
    BoundsError,
    DivisionError,
    DomainError,
    Error,
    FileError,
    IRError,
    LinAlgError,
    RangeError,
    ShapeError,
    UnsupportedError,
)
from mlc.base.spec import Spec
from mlc.base.version import __version__
from mlc.caches import clear_caches
from mlc.compiler import emit
from mlc.executable import Executable, compile
from mlc.exporter.export import export
from mlc.files import load, parse
from mlc.frontend import functions as _functions
from mlc.frontend.builder import Builder
from mlc.frontend.control.branches import cond, switch
from mlc.frontend.control.loops import fori_loop, scan, while_loop
from mlc.frontend.control.mapping import vmap
from mlc.frontend.functions import *
from mlc.frontend.functions import linalg
from mlc.frontend.python.markers import constant, prange
from mlc.gradients.api import checkpoint, custom_vjp, grad, hessian, jacobian, jvp, stop_gradient, value_and_grad, vjp
from mlc.jitting.jitted import jit
from mlc.modules.module import Module, structural_equal
from mlc.runtime.cuda.arrays import DeviceArray

__all__ = [
    "AllocationError",
    "ArgumentError",
    "AssertError",
    "AxisError",
    "BoundsError",
    "Builder",
    "DeviceArray",
    "DivisionError",
    "DomainError",
    "Error",
    "Executable",
    "FileError",
    "IRError",
    "LinAlgError",
    "Module",
    "RangeError",
    "ShapeError",
    "Spec",
    "UnsupportedError",
    "__version__",
    "bfloat16",  # noqa: F405  # pyright: ignore[reportUnsupportedDunderAll]
    "bool",
    "checkpoint",
    "clear_caches",
    "compile",
    "complex64",
    "complex128",
    "cond",
    "constant",
    "custom_vjp",
    "e",
    "emit",
    "export",
    "float16",
    "float32",
    "float64",
    "fori_loop",
    "grad",
    "hessian",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "jacobian",
    "jit",
    "jvp",
    "linalg",
    "load",
    "nan",
    "newaxis",
    "parse",
    "pi",
    "prange",
    "scan",
    "stop_gradient",
    "structural_equal",
    "switch",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
__all__ += _functions.__all__
