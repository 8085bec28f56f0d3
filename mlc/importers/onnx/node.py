"""What a rule sees of a node, and how it is registered.

    @rule("Trilu", values=[1])
    def trilu(node: Node, x: Tracer, k: Value | None = None) -> Tracer:
        upper = node.integer("upper", 1)

A rule takes the node and its operands, with None for one that is left out, and returns a value or a tuple of them. By
then the node has been checked against its schema: the number and the dtypes of its operands, and the names and types
of its attributes. If every operand is known, the rule is evaluated at once. An attribute that the rule neither reads
nor passes to `node.ignore` must be at its default, or the node is refused.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeVar

from mlc.base import dtypes
from mlc.base.dtypes import Array, DType, is_supported
from mlc.base.errors import DomainError, ShapeError, UnsupportedError
from mlc.base.spec import Size
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.registry import Registry
from mlc.importers.values import Symbolic, Value, integers, is_known, known, tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

TYPE_NAMES = (
    "undefined", "float", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool", "float16", "double",
    "uint32", "uint64", "complex64", "complex128", "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
    "float8e5m2fnuz", "uint4", "int4", "float4e2m1", "float8e8m0", "uint2", "int2",
)  # fmt: skip
"""ONNX's names for the element types, indexed by their TensorProto.DataType."""

_ONNX_NAMES = {"float32": "float", "float64": "double"}
_NUMPY_NAMES = {_ONNX_NAMES.get(name, name): name for name in (*map(str, dtypes.DTYPES), dtypes.BFLOAT16)}


@cache
def type_code(dtype: DType) -> int:
    """The TensorProto.DataType of a supported dtype."""
    return TYPE_NAMES.index(_ONNX_NAMES.get(dtype.name, dtype.name))


def dtype_of(code: int, what: str = "a tensor") -> DType:
    """The dtype that a TensorProto.DataType stands for."""
    name = TYPE_NAMES[code] if 0 <= code < len(TYPE_NAMES) else f"number {code}"
    if name not in _NUMPY_NAMES:
        raise UnsupportedError(f"{what} has the element type {name}, which is not supported")
    return dtypes.as_dtype(_NUMPY_NAMES[name])


class Declared(NamedTuple):
    """A type as the file states it."""

    containers: tuple[str, ...] = ()  # from the outside in: "optional", "sequence", "map" and the like
    code: int = 0
    shape: tuple[Size, ...] | None = None


class Subgraph(Protocol):
    """The value of a graph attribute. A call traces it, with the values around its node in scope."""

    @property
    def inputs(self) -> Sequence[Declared]: ...

    @property
    def outputs(self) -> Sequence[Declared]: ...

    @property
    def is_random(self) -> bool:
        """Whether it may draw random numbers, so must be told which iteration it is."""
        ...

    def __call__(self, *operands: Any, iteration: Any = None) -> list[Any]: ...


@dataclass(frozen=True)
class Node:
    """A node as its rule sees it, which records the attributes that the rule reads.

    An attribute that is read without a default must be there. `"axis" in node` tells whether it is.
    """

    operator: str
    opset: int  # of the operator's own domain
    outputs: Sequence[str]  # "" for one that is left out
    attributes: Mapping[str, Any]
    guess: Callable[[int, bool], bool]  # from the number of a question and its usual answer: see `guesses`
    key: Callable[[float | None], Tracer]  # from a node's own seed, that of its random numbers: see `randomness`
    _read: set[str] = field(default_factory=set[str])

    def __contains__(self, name: str) -> bool:
        return name in self.attributes

    @property
    def unread(self) -> list[str]:
        """The attributes that the rule has neither read nor ignored."""
        return [name for name in self.attributes if name not in self._read]

    def ignore(self, *names: str) -> None:
        """State that these attributes cannot change the results of this node, whatever their values."""
        self._read.update(names)

    def wants(self, position: int) -> bool:
        """Whether the node has this optional output. A rule may leave out, or give None for, those that it has not."""
        return position < len(self.outputs) and bool(self.outputs[position])

    def integer(self, name: str, default: int | None = None) -> int:
        return self._get(name, default)

    def real(self, name: str, default: float | None = None) -> float:
        return self._get(name, default)

    def text(self, name: str, default: str | None = None) -> str:
        return self._get(name, default)

    def integers(self, name: str, default: Sequence[int] | None = None) -> list[int]:
        return list(self._get(name, default))

    def reals(self, name: str, default: Sequence[float] | None = None) -> list[float]:
        return list(self._get(name, default))

    def texts(self, name: str, default: Sequence[str] | None = None) -> list[str]:
        return list(self._get(name, default))

    def array(self, name: str, default: Array | None = None) -> Array:
        return self._get(name, default)

    def value(self, name: str) -> Any:
        """An attribute of any type."""
        return self._get(name, None)

    def graph(self, name: str) -> Subgraph:
        return self._get(name, None)

    def declared(self, name: str) -> Declared:
        return self._get(name, None)

    def choice(self, name: str, *choices: str) -> str:
        """A string that must be one of these. The first is the default."""
        if (value := self.text(name, choices[0])) not in choices:
            raise UnsupportedError(f"{name}={value!r} is not supported", hint=f"It can be {', '.join(choices)}.")
        return value

    def require_default(self, name: str, default: Any) -> None:
        """Refuse any other value, for an operator that has no schema to say what the default is."""
        if (value := self._get(name, default)) != default:
            raise UnsupportedError(f"the attribute {name}={value!r} is not supported for this {self.operator}")

    def _get(self, name: str, default: Any) -> Any:
        self._read.add(name)
        if (value := self.attributes.get(name, default)) is None:
            raise DomainError(f"{self.operator} needs the attribute {name!r}")
        return value


class Rule(NamedTuple):
    """How an operator is imported. `rule` describes `values` and `folds`."""

    function: Callable[..., Any] | None  # None if the function body in the operator's schema defines it
    values: Container[int] = ()
    folds: bool = True


ALL = range(2**31)
OPERATORS = Registry[Rule]("ONNX")
"""The rules by operator. One outside the default domain has that domain as a prefix: "ai.onnx.ml.Scaler"."""


def rule(*names: str, values: Container[int] = (), folds: bool = True) -> Callable[[_Function], _Function]:
    """Make a function the rule of these operators.

    Operands arrive as tracers, except at the positions in `values` (or `ALL`), which stay as they are: a `Value`, a
    sequence, or whatever another rule returned. Without `folds`, the rule is traced even if all of them are known.
    """

    def register(function: _Function) -> _Function:
        for name in names:
            OPERATORS.add(name, Rule(function, values, folds))
        return function

    return register


def as_tensor(value: Any, what: str) -> Tracer:
    """A tracer, for a value that must be a tensor of a supported dtype."""
    if not is_known(value) and not isinstance(value, Tracer | Symbolic):
        raise UnsupportedError(f"{what} is not a tensor, and only a tensor is supported there")
    if not is_supported(value.dtype):
        name = "string" if dtypes.is_text(value.dtype) else value.dtype.name
        raise UnsupportedError(f"{what} has the element type {name}, which is not supported")
    return tensor(value)


def axes_of(node: Node, operand: Value | None) -> list[int]:
    """The axes that newer opsets give as an operand, and older ones as an attribute. They may be left out."""
    return node.integers("axes", ()) if operand is None else known(operand, "the axes").reshape(-1).tolist()


def scalar_integer(value: Value) -> Any:
    """The one element of an integer tensor, as an int, traced or not."""
    if isinstance(value, Tracer):
        return value.reshape(())
    if value.size != 1:
        raise ShapeError(f"expected one number, not a tensor of shape {value.shape}")
    return integers(value)[0]
