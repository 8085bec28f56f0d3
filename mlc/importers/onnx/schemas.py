"""What the onnx package knows of an operator at some opset: its operands, its attributes, perhaps a function body."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, defs, helper
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError

from mlc.base.dtypes import is_bfloat16, is_supported
from mlc.base.errors import ArgumentError, DomainError, UnsupportedError
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx.node import TYPE_NAMES, type_code
from mlc.importers.values import Symbolic, is_known

OLDEST_OPSET = 7  # before it, broadcasting had other rules
NEWEST_OPSETS = {"": 29, "ai.onnx.ml": 5}  # that the rules were written for


class Schema:
    """The onnx package's definition of one operator at one opset."""

    def __init__(self, schema: Any, opset: int) -> None:
        self._schema = schema
        self._opset = opset
        self.since = schema.since_version
        self._formals = [
            (formal.name, formal.type_str, formal.types, formal.is_homogeneous) for formal in schema.inputs
        ]
        self._result_types = [formal.type_str for formal in schema.outputs]
        self._optional = [formal.option == defs.OpSchema.FormalParameterOption.Optional for formal in schema.inputs]
        self._attributes = {name: int(attribute.type) for name, attribute in schema.attributes.items()}

    @property
    def has_body(self) -> bool:
        return self._schema.has_function or self._schema.has_context_dependent_function

    def check(self, node: NodeProto, operands: Sequence[Any]) -> None:
        """Refuse a node whose operands, number of outputs or attributes the schema does not allow."""
        schema = self._schema
        operator = f"{node.op_type} of opset {self._opset}"
        for what, count, low, high in (
            ("inputs", len(operands), schema.min_input, schema.max_input),
            ("outputs", len(node.output), schema.min_output, schema.max_output),
        ):
            if not low <= count <= high:
                wanted = low if low == high else f"at least {low}" if count < low else f"at most {high}"
                raise DomainError(f"the number of {what} of {operator} is {wanted}, not {count}")
        for attribute in node.attribute:
            if attribute.name not in self._attributes and not attribute.name.startswith("_"):
                raise DomainError(f"{operator} has no attribute {attribute.name!r}")
            if attribute.type != self._attributes.get(attribute.name, attribute.type):
                wanted = schema.attributes[attribute.name].type.name
                raise DomainError(f"the attribute {attribute.name!r} of {operator} must have the type {wanted}")
        self._check_operands(operator, operands)

    def conformed(self, results: Sequence[Any], operands: Sequence[Any]) -> Sequence[Any]:
        """The results, with each cast to bfloat16 if the schema gives it the type of an operand that is bfloat16.

        NumPy's rules would have widened such a result.
        """
        pairs = zip(self._formals, operands, strict=False)
        narrow = {formal[1]: x.dtype for formal, x in pairs if x is not None and _is_plain(x) and is_bfloat16(x.dtype)}
        if not narrow:
            return results
        dtypes = [narrow.get(self._result_types[min(k, len(self._result_types) - 1)]) for k in range(len(results))]
        return [x if dtype is None or x is None else x.astype(dtype) for x, dtype in zip(results, dtypes, strict=True)]

    def is_default(self, attribute: AttributeProto) -> bool:
        """Whether a node means the same without this attribute."""
        if attribute.name not in self._attributes:  # a tool's own note, whose name begins with an underscore
            return True
        default = self._schema.attributes[attribute.name].default_value
        value = helper.get_attribute_value(attribute)
        return value == (helper.get_attribute_value(default) if default.type else [])

    def _check_operands(self, operator: str, operands: Sequence[Any]) -> None:
        bound: dict[str, Any] = {}
        for position, operand in enumerate(operands):
            position = min(position, len(self._formals) - 1)
            name, variable, allowed, is_homogeneous = self._formals[position]
            if operand is None and not self._optional[position]:
                raise DomainError(f"{operator} needs its input {name}")
            if operand is None or not _is_plain(operand):
                continue
            if f"tensor({TYPE_NAMES[type_code(operand.dtype)]})" not in allowed:
                raise ArgumentError(f"the input {name} of {operator} cannot be a tensor of {operand.dtype}")
            if is_homogeneous and bound.setdefault(variable, operand.dtype) != operand.dtype:
                raise ArgumentError(f"the inputs of {operator} differ in dtype: {bound[variable]} and {operand.dtype}")

    def body(self, node: NodeProto, operands: Sequence[Any]) -> FunctionProto:
        """The function that defines the node, with the schema's defaults for its attributes."""
        schema = self._schema
        if schema.has_context_dependent_function:
            version = self._latest(schema.context_dependent_function_opset_versions)
            types = [_type_of(operand).SerializeToString() for operand in operands]
            try:
                data = schema.get_context_dependent_function_with_opset_version(
                    version, node.SerializeToString(), types
                )
            except (RuntimeError, InferenceError, ValidationError) as error:
                raise DomainError(f"the operands or attributes do not fit {node.op_type}: {error}") from None
        else:
            data = schema.get_function_with_opset_version(self._latest(schema.function_opset_versions))
        function = FunctionProto.FromString(data)
        if not function.node:
            raise UnsupportedError(f"the onnx package has no definition of {node.op_type} for these attributes")
        function.attribute_proto.extend(a.default_value for a in schema.attributes.values() if a.default_value.type)
        return function

    def _latest(self, versions: Sequence[int]) -> int:
        return max((version for version in versions if version <= self._opset), default=min(versions))


@cache
def find(domain: str, operator: str, opset: int) -> Schema | None:
    try:
        return Schema(defs.get_schema(operator, min(max(opset, 0), 2**31 - 1), domain), opset)
    except (defs.SchemaError, TypeError):
        return None


def require_version(domain: str, operator: str, opset: int) -> None:
    """Refuse an operator whose definition at this opset is older or newer than those that its rule implements."""
    if domain not in NEWEST_OPSETS:
        return
    installed = defs.onnx_ml_opset_version() if domain else defs.onnx_opset_version()
    if opset > max(installed, NEWEST_OPSETS[domain]):
        hint = "Export the model with an older opset, or upgrade the onnx package."
        raise UnsupportedError(f"opset {opset} of {domain or 'ai.onnx'} is too new", hint=hint)
    if (schema := find(domain, operator, opset)) is None:
        return
    later = find(domain, operator, OLDEST_OPSET) if not domain and opset < OLDEST_OPSET else None
    is_too_old = later is not None and later.since != schema.since
    is_too_new = schema.since > NEWEST_OPSETS[domain]
    if is_too_old or is_too_new:
        hint = "onnx.version_converter changes the opset of a model."
        raise UnsupportedError(f"{operator} as opset {opset} defines it is not supported", hint=hint)


def _is_plain(operand: Any) -> bool:
    """Whether an operand is a tensor of a supported dtype."""
    return (is_known(operand) or isinstance(operand, Tracer | Symbolic)) and is_supported(operand.dtype)


def _type_of(operand: Any) -> TypeProto:
    if not _is_plain(operand):
        return TypeProto()
    shape = [size.value for size in operand.sizes] if isinstance(operand, Tracer) else operand.shape
    return helper.make_tensor_type_proto(type_code(operand.dtype), shape)
