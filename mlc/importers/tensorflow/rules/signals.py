"""Complex numbers and Fourier transforms. A transform is along the last one, two or three axes."""

from collections.abc import Callable
from typing import Any

from mlc.base.dtypes import DType
from mlc.base.errors import ShapeError
from mlc.frontend import functions as fn
from mlc.frontend.arrays.dispatch import definition
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.tensorflow.operators import operator
from mlc.importers.values import Value, integers


@operator("Complex")
def join(real: Tracer, imag: Tracer) -> Tracer:
    return ops.complex_(real, imag)


def _of_complex(function: Callable[[Tracer], Tracer]) -> Callable[..., Tracer]:
    def rule(z: Tracer) -> Tracer:
        return function(z)

    return rule


def _transform(name: str, rank: int) -> Callable[..., Tracer]:
    """The rule for the transform "fft", "ifft", "rfft" or "irfft" along the last `rank` axes."""

    def on_complex(z: Tracer, *, Tcomplex: DType | None = None) -> Tracer:
        return definition(f"fft.{name}n")(ops.cast(z, Tcomplex or z.dtype), axes=range(-rank, 0))

    def on_reals(x: Tracer, lengths: Value, *, Treal: DType | None = None, Tcomplex: DType | None = None) -> Tracer:
        sizes: list[Any] = integers(lengths)
        if len(sizes) != rank:
            raise ShapeError(f"a transform along {rank} axes cannot have {len(sizes)} lengths")
        result = definition(f"fft.{name}n")(x, sizes, range(-rank, 0))
        return ops.cast(result, (Tcomplex if name == "rfft" else Treal) or result.dtype)

    return on_reals if "r" in name else on_complex


for _name, _function in {"Real": fn.real, "Imag": fn.imag, "Angle": fn.angle, "ComplexAbs": fn.abs}.items():
    operator(_name)(_of_complex(_function))
for _name in ("fft", "ifft", "rfft", "irfft"):
    for _rank, _suffix in enumerate(("", "2D", "3D"), 1):
        operator(_name.upper() + _suffix)(_transform(_name, _rank))
