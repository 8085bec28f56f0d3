"""From the types and attributes of jaxlib's MLIR bindings to Python's own values."""

import re
from typing import Any, cast

import numpy as np

from mlc.base import dtypes
from mlc.base.dtypes import Array, DType
from mlc.base.errors import UnsupportedError
from mlc.base.spec import Spec
from mlc.importers import budget

_DTYPES = {
    "i1": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
}
_STRUCTS = ("DotDimensionNumbers", "GatherDimensionNumbers", "ScatterDimensionNumbers", "ConvDimensionNumbers")
_ENUMS = ("ComparisonDirectionAttr", "ComparisonTypeAttr", "FftTypeAttr", "RngAlgorithmAttr", "TransposeAttr")
_DENSE = re.compile(r'dense<(?:"0x(?P<bytes>\w*)"|(?P<numbers>[^>]*))>')
_NUMBER = re.compile(r"[-+.\w]+")


class Decoder:
    def __init__(self, ir: Any, stablehlo: Any) -> None:
        self._ir = ir
        self._stablehlo = stablehlo

    def type(self, given: Any) -> Spec:
        is_tensor = isinstance(given, self._ir.RankedTensorType)
        if not is_tensor or str(given.element_type) not in _DTYPES:
            raise UnsupportedError(f"the type {given} is not supported")
        shape = [None if given.is_dynamic_dim(axis) else size for axis, size in enumerate(given.shape)]
        return Spec(shape, _DTYPES[str(given.element_type)])

    def attributes(self, op: Any) -> dict[str, Any]:
        """An op's attributes by name. The fields of dimension numbers and of a nested dictionary are among them."""
        if op.name == "stablehlo.constant":
            return {"value": self._constant(op)}
        decoded: dict[str, Any] = {}
        for name in op.attributes:
            value = self.attribute(op.attributes[name])
            decoded |= value if isinstance(value, dict) else {name: value}
        return decoded

    def attribute(self, given: Any) -> Any:
        ir = self._ir
        if isinstance(given, ir.BoolAttr | ir.IntegerAttr | ir.FloatAttr | ir.FlatSymbolRefAttr):
            return given.value
        if isinstance(given, ir.StringAttr):
            return given.value_bytes.decode(errors="replace")
        if isinstance(given, ir.DenseI64ArrayAttr | ir.DenseBoolArrayAttr):
            return list(given)
        if isinstance(given, ir.DenseIntElementsAttr):
            return np.array(list(given), int).reshape(given.type.shape).tolist()
        if isinstance(given, ir.ArrayAttr):
            return [self.attribute(item) for item in given]
        if isinstance(given, ir.DictAttr):
            return {entry.name: self.attribute(entry.attr) for entry in given}
        for struct in _STRUCTS:
            kind: Any = getattr(self._stablehlo, struct)
            if kind.isinstance(given):
                members: dict[str, object] = kind.__dict__
                fields = (name for name, member in members.items() if isinstance(member, property))
                return {name: getattr(kind(given), name) for name in fields}
        for kind in (getattr(self._stablehlo, name) for name in _ENUMS):
            if kind.isinstance(given):
                return kind(given).value
        return str(given)

    def _constant(self, op: Any) -> Array:
        spec = self.type(op.result.type)
        shape = cast(tuple[int, ...], spec.shape)
        elements: Array
        if dtypes.is_bfloat16(spec.dtype) or dtypes.is_complex(spec.dtype):  # for which the bindings give no buffer
            elements = _from_text(op.get_asm(use_local_scope=True), spec.dtype)
        elif not isinstance(value := op.attributes["value"], self._ir.DenseElementsAttr):
            raise _without_data()
        elif value.is_splat:
            elements = np.asarray(value).flat[:1]
        else:
            elements = np.array(value)
        if elements.size == 1:
            return np.broadcast_to(elements.reshape(()), shape)
        budget.current().unpack(elements.nbytes, "a constant")
        return elements.reshape(shape)


def _from_text(text: str, dtype: DType) -> Array:
    """The flat elements of the dense attribute that an op's text holds."""
    if (dense := _DENSE.search(text)) is None:
        raise _without_data()
    if dense["bytes"] is not None:
        return np.frombuffer(bytes.fromhex(dense["bytes"]), dtype)
    part = dtypes.part_dtype(dtype)

    def number(word: str) -> Any:
        is_bits = word.startswith("0x")
        return np.array(int(word, 16), f"u{part.itemsize}").view(part) if is_bits else np.array(float(word), part)

    return np.array([number(word) for word in _NUMBER.findall(dense["numbers"])], part).view(dtype)


def _without_data() -> UnsupportedError:
    hint = "Write the program with its constants as dense<...>, none of them elided, or as portable bytecode."
    return UnsupportedError("this constant does not hold its elements", hint=hint)
