"""A program's entry function, and the names and types of its inputs and results.

At the tensor level they are the function's own type, with `mlc.name` and `mlc.shape` on its arguments and
results. Once tensors have become buffers that type no longer tells them, and the function keeps them in its
`mlc.inputs` and `mlc.outputs` attributes. A result with `mlc.labels` holds indices into that list of strings.
One with `mlc.writes` holds what the program has written to the input of that name, and one with `mlc.state` what
that input is in the next call.
"""

from collections.abc import Container, Mapping, Sequence
from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    TensorType,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.utils.hints import isa

from mlc.base.dtypes import F32, F64, complex_dtype, is_complex, is_integer
from mlc.base.errors import IRError
from mlc.base.spec import Port, Size
from mlc.dialects import types
from mlc.dialects.attributes import place_of

NAME = "mlc.name"
SHAPE = "mlc.shape"
INPUTS = "mlc.inputs"
OUTPUTS = "mlc.outputs"
LABELS = "mlc.labels"
WRITES = "mlc.writes"
STATE = "mlc.state"

INTERLEAVED = "mlc.interleaved"  # on a tensor of reals whose last axis holds the two parts of a complex number
SIZES_CHECKED = "mlc.sizes_checked"  # on a function that has the run-time checks which its ops need


def is_bufferized(op: Operation) -> bool:
    """Whether this is a program whose tensors have become buffers, so that its ports are recorded in attributes."""
    return INPUTS in op.attributes


def is_public(op: Operation) -> bool:
    """Whether this is a program, as opposed to a kernel or a helper."""
    return is_bufferized(op) or (
        isinstance(op, func.FuncOp) and (op.sym_visibility is None or op.sym_visibility.data != "private")
    )


def symbol_name(op: Operation) -> str:
    return cast(StringAttr, op.get_attr_or_prop("sym_name")).data


def entry_function(module: ModuleOp) -> Operation:
    """The only public function, or the one named main."""
    public = [op for op in module.ops if is_public(op)]
    if len(public) > 1:
        public = [op for op in public if symbol_name(op) == "main"]
    if not public:
        raise IRError("a program needs one public function, or one named @main", place_of(module.body.block.first_op))
    return public[0]


def program(
    body: Block,
    inputs: Sequence[Port],
    output_names: Sequence[str],
    tables: Mapping[str, Sequence[str]] | None = None,
    written: Mapping[str, str] | None = None,
) -> func.FuncOp:
    """The entry function around a block that ends with func.return."""
    assert body.last_op is not None
    results = [
        DictionaryAttr(_describe(name, (), (tables or {}).get(name), (written or {}).get(name)))
        for name in output_names
    ]
    return func.FuncOp(
        "main",
        (body.arg_types, body.last_op.operand_types),
        Region(body),
        arg_attrs=input_attributes(inputs) if inputs else None,
        res_attrs=ArrayAttr(results) if results else None,
    )


def input_attributes(ports: Sequence[Port]) -> ArrayAttr[DictionaryAttr]:
    """The names of a function's arguments and of their sizes."""
    return ArrayAttr(DictionaryAttr(_describe(port.name, port.shape)) for port in ports)


def inputs(function: Operation) -> tuple[Port, ...]:
    if not isinstance(function, func.FuncOp) or is_bufferized(function):
        return _recorded(function, INPUTS)
    defaults = [argument.name_hint or f"input{argument.index}" for argument in function.args]
    if len(set(defaults)) < len(defaults):
        defaults = [f"input{argument.index}" for argument in function.args]
    return _ports(function, function.function_type.inputs.data, function.arg_attrs, defaults)


def outputs(function: Operation) -> tuple[Port, ...]:
    if not isinstance(function, func.FuncOp) or OUTPUTS in function.attributes:
        return _recorded(function, OUTPUTS)
    results = function.function_type.outputs.data
    return _ports(function, results, function.res_attrs, [f"output{position}" for position in range(len(results))])


def labels(function: Operation) -> dict[str, tuple[str, ...]]:
    """The table of each result that has one, by the result's name."""
    ports = outputs(function)
    tables = dict[str, tuple[str, ...]]()
    described = function.attributes.get(OUTPUTS) or function.properties.get("res_attrs")
    for port, entry in zip(ports, cast(ArrayAttr[DictionaryAttr], described or ()), strict=False):
        if (table := entry.data.get(LABELS)) is not None:
            if not isa(table, ArrayAttr[StringAttr]) or not table.data or not is_integer(port.dtype):
                raise IRError(f"{LABELS} must be a list of strings, on a result of integers", place_of(function))
            tables[port.name] = tuple(label.data for label in table)
    return tables


def writes(function: Operation) -> dict[str, str]:
    """For each result that is the new contents of an input, by name, that input's name."""
    described = function.attributes.get(OUTPUTS) or function.properties.get("res_attrs")
    given = {port.name: port for port in inputs(function)}
    found = dict[str, str]()
    for port, entry in zip(outputs(function), cast(ArrayAttr[DictionaryAttr], described or ()), strict=False):
        if (name := entry.data.get(WRITES)) is not None:
            target = given.get(name.data) if isinstance(name, StringAttr) else None
            if target is None or (target.dtype, len(target.shape)) != (port.dtype, len(port.shape)):
                raise IRError(f"{WRITES} must name an input of the result's dtype and rank", place_of(function))
            found[port.name] = target.name
    return found


def has_writes(function: func.FuncOp) -> bool:
    return any(WRITES in entry.data for entry in function.res_attrs or ())


def interleave(function: func.FuncOp) -> None:
    """Give each complex input and result the type that it has in memory. To a caller it stays complex."""

    def marked(port_types: Sequence[Attribute], entries: Sequence[DictionaryAttr]) -> ArrayAttr[DictionaryAttr]:
        marks = ({INTERLEAVED: UnitAttr()} if is_complex(types.dtype_of(each)) else {} for each in port_types)
        given = [entry.data for entry in entries] or [{}] * len(port_types)
        return ArrayAttr(DictionaryAttr({**entry, **mark}) for entry, mark in zip(given, marks, strict=True))

    inputs, outputs = function.function_type.inputs.data, function.function_type.outputs.data
    function.arg_attrs = marked(inputs, tuple(function.arg_attrs or ()))
    function.res_attrs = marked(outputs, tuple(function.res_attrs or ()))
    function.function_type = FunctionType.from_lists(
        *([*map(types.interleaved_type, side)] for side in (inputs, outputs))
    )


def has_interleaved_inputs(function: func.FuncOp) -> bool:
    return any(INTERLEAVED in entry.data for entry in function.arg_attrs or ())


def record(function: func.FuncOp, without: Container[int] = ()) -> None:
    """Move the inputs and results into attributes, so that the function's type is free to change.

    The results at the positions in `without` are left out.
    """
    kept = [port for position, port in enumerate(outputs(function)) if position not in without]
    described: dict[str, tuple[Sequence[Port], dict[str, tuple[str, ...]], dict[str, str]]] = {
        INPUTS: (inputs(function), {}, {}),
        OUTPUTS: (kept, labels(function), writes(function)),
    }
    results = zip(outputs(function), function.res_attrs or (), strict=False)
    paired = {port.name: {STATE: entry.data[STATE]} for port, entry in results if STATE in entry.data}
    for key, (ports, tables, written) in described.items():
        entries = [_describe(port.name, port.shape, tables.get(port.name), written.get(port.name)) for port in ports]
        if key == OUTPUTS:
            entries = [entry | paired.get(port.name, {}) for port, entry in zip(ports, entries, strict=True)]
        typed = ({**entry, "type": _type_of(port)} for port, entry in zip(ports, entries, strict=True))
        function.attributes[key] = ArrayAttr(map(DictionaryAttr, typed))
    function.arg_attrs = function.res_attrs = None


def _type_of(port: Port) -> Attribute:
    return types.tensor_type(tuple(size if isinstance(size, int) else None for size in port.shape), port.dtype)


def _describe(
    name: str, shape: Sequence[Size], table: Sequence[str] | None = None, written: str | None = None
) -> dict[str, Attribute]:
    attributes: dict[str, Attribute] = {NAME: StringAttr(name)}
    if any(isinstance(size, str) for size in shape):
        sizes = (IntegerAttr(size, i64) if isinstance(size, int) else StringAttr(size or "") for size in shape)
        attributes[SHAPE] = ArrayAttr(sizes)
    if table is not None:
        attributes[LABELS] = ArrayAttr(map(StringAttr, table))
    if written is not None:
        attributes[WRITES] = StringAttr(written)
    return attributes


def _recorded(function: Operation, key: str) -> tuple[Port, ...]:
    entries = function.attributes.get(key)
    if not isa(entries, ArrayAttr[DictionaryAttr]) or not all({"type", NAME} <= set(e.data) for e in entries):
        raise IRError(f"{key} must be a list of dictionaries, each with a type and an {NAME}", place_of(function))
    return _ports(function, [entry.data["type"] for entry in entries], entries, [""] * len(entries))


def _ports(
    function: Operation,
    port_types: Sequence[Attribute],
    attributes: ArrayAttr[DictionaryAttr] | None,
    default_names: Sequence[str],
) -> tuple[Port, ...]:
    def refuse(message: str) -> IRError:
        return IRError(message, place_of(function))

    if attributes is not None and len(attributes) != len(port_types):
        raise refuse("the function has attributes for more or fewer values than it has")
    ports: dict[str, Port] = {}
    for position, port_type in enumerate(port_types):
        described = attributes.data[position].data if attributes else dict[str, Attribute]()
        name = described.get(NAME, StringAttr(default_names[position]))
        if not isinstance(name, StringAttr):
            raise refuse(f"{NAME} must be a string, not {name}")
        if name.data in ports:
            raise refuse(f"the name '{name.data}' is used twice")
        if not isa(port_type, TensorType):
            raise refuse(f"a program takes and returns tensors, but '{name.data}' is {port_type}")
        shape: tuple[Size, ...] = types.static_shape(port_type)
        dtype = types.dtype_of(port_type)
        if INTERLEAVED in described:
            if shape[-1:] != (2,) or dtype not in (F32, F64):
                raise refuse(f"{INTERLEAVED} needs f32 or f64 and a last axis of size 2, not {port_type}")
            shape = shape[:-1]
            dtype = complex_dtype(dtype)
        if (named := described.get(SHAPE)) is not None:
            if not isa(named, ArrayAttr[StringAttr | IntegerAttr]):
                raise refuse(f"{SHAPE} must be a list of sizes and names, not {named}")
            sizes = tuple(size.data or None if isinstance(size, StringAttr) else size.value.data for size in named)
            if tuple(size if isinstance(size, int) else None for size in sizes) != shape:
                raise refuse(f"{SHAPE} = {named} does not fit {port_type}: give a name for each '?'")
            shape = sizes
        ports[name.data] = Port(name.data, shape, dtype)
    return tuple(ports.values())
