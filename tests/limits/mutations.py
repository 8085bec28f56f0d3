"""Seeded ways to damage a file: as bytes, and as the structure that it encodes, so that it still decodes."""

import copy
import io
import json
import math
import re
import struct
import zipfile
from collections import defaultdict
from functools import cache

import flatbuffers
import numpy as np
import onnx
from circle_schema.v0_10 import circle
from google.protobuf import text_format
from google.protobuf.descriptor import FieldDescriptor
from tensorboard.compat.proto.graph_pb2 import GraphDef

from mlc.dialects import text
from mlc.importers import onnx as onnx_importer
from mlc.importers import tensorflow, tflite
from tests.dialects import samples

SMALL = (0, 0, 1, 1, -1, -1, 2, 3, -2, 4, 5, 7)
LARGE = (64, 65, 255, 1000, 50_000, 10**6, 10**9, 2**31 - 1, -(2**31), 2**32, 2**40, 2**48, 2**63 - 1, -(2**63))
REALS = (0.0, -0.0, -1.0, 0.5, 1e-30, 1e4, 1e9, 1e30, math.inf, -math.inf, math.nan)
WORDS = ("", " ", "x", "é", "\0", "a\nb", "a:1", "a:b:c", "a:99", "^", "../x", "{0}", '"', "n" * 300)

_NUMBER = re.compile(r"(?<![\w%.#])\d+(?![\d.])|(?<=[\d?]x)\d+|\?")
_OPERAND = re.compile(r"%\w++(?! =|:)")
_DTYPE = re.compile(r"(?<![%a-wyz_])(u?i|f)\d+\b")
_OP = re.compile(r"(?<![!#])\b[a-z]+\.\w+")


def integer(rng, old):
    return rng.choice(rng.choice([SMALL, LARGE, (old + 1, old - 1, -old, 2 * old)]))


def of_bytes(data, rng):
    at, length = rng.randrange(len(data)), rng.choice([1, 1, 2, 4, 8, 40])
    match rng.randrange(8):
        case 0:
            return data[: at + 1]
        case 1:
            return data[:at] + data[at + length :] or data
        case 2:
            return data[: at + length] + data[at:]
        case 3:
            return data[:at] + rng.randbytes(length) + data[at + length :]
        case 4 | 5:
            at -= at % 4
            return data[:at] + (integer(rng, data[at]) % 2**32).to_bytes(4, "little") + data[at + 4 :]
        case _:
            return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]


def of_tokens(data, rng):
    return samples.mutate(data.decode(), rng).encode()


def of_ir(data, rng):
    """Most changes to a token are ill-typed. Those to an operand, a number, a dtype or an op's name often are not."""
    source, kind = data.decode(), rng.choice([_NUMBER, _NUMBER, _OPERAND, _OPERAND, _DTYPE, _OP, None])
    if kind is None or not (found := list(kind.finditer(source))):
        return of_tokens(data, rng)
    chosen = found[position := rng.randrange(len(found))]
    new = rng.choice(found[max(position - 8, 0) : position + 1])[0]
    if kind is _NUMBER:
        new = "?" if rng.random() < 0.1 else str(integer(rng, 0 if chosen[0] == "?" else int(chosen[0])))
    elif kind is _DTYPE:
        new = rng.choice(["i1", "i8", "i16", "i32", "i64", "ui8", "ui64", "f16", "f32", "f64", "index"])
    elif kind is _OP:
        new = rng.choice(_similar_ops().get(chosen[0], [new]))
    if kind is _DTYPE or (kind is _NUMBER and rng.random() < 0.6):
        return kind.sub(lambda match: new if match[0] == chosen[0] else match[0], source).encode()
    return (source[: chosen.start()] + new + source[chosen.end() :]).encode()


@cache
def _similar_ops():
    """For each op, those with the same base class, which are mostly written alike."""
    ops = [op for dialect in text.DIALECTS for op in dialect.operations]
    return {op.name: [other.name for other in ops if other.__base__ is op.__base__] for op in ops}


def of_archive(data, rng):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    name = rng.choice(list(entries))
    match rng.randrange(8):
        case 0:
            entries[rng.choice(["weights/", "weights/x", "../" + name, name.upper()])] = entries.pop(name)
        case 1 | 2:
            entries[name] = of_bytes(entries[name] or b" ", rng)
        case 3:
            version = rng.choice([*SMALL, *LARGE, *REALS, *WORDS, None, [], {}])
            entries["manifest.json"] = json.dumps({"format": "mlc", "version": version}).encode()
        case _:
            entries["module.mlir"] = of_ir(entries["module.mlir"], rng)
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]))
    return stream.getvalue()


def _of_buffer(data, rng):
    """The bytes of a tensor, which may be sizes or axes, with another number in them."""
    width = rng.choice([4, 8]) if len(data) % 8 == 0 else 4
    if len(data) < width or rng.random() < 0.1:
        return of_bytes(data or b"\0", rng)
    at = rng.randrange(len(data) // width) * width
    number = integer(rng, int.from_bytes(data[at : at + width], "little", signed=True))
    return data[:at] + (number % 256**width).to_bytes(width, "little") + data[at + width :]


def _of_value(old, alike, rng):
    if isinstance(old, bool):
        return not old
    if isinstance(old, int):
        return integer(rng, old)
    if isinstance(old, float):
        return rng.choice(REALS)
    if rng.random() < 0.7 and (isinstance(old, str) or old.isalpha()):
        return rng.choice(alike)
    return rng.choice(WORDS) if isinstance(old, str) else _of_buffer(old, rng)


def _of_list(items, changed, rng):
    """`changed` gives another value for an item."""
    here, there = rng.randrange(len(items)), rng.randrange(len(items))
    match rng.randrange(10):
        case 0:
            del items[here]
        case 1:
            items.insert(there, items[here])
        case 2:
            items[here], items[there] = items[there], items[here]
        case 3:
            items *= rng.choice([0, 2, 70] if isinstance(items[0], int) else [0, 2])
        case _:
            items[here] = changed(items[here])
    return items


def _fields(message, found):
    """The messages in which each field is set."""
    for field, value in sorted(message.ListFields(), key=lambda item: item[0].number):
        found[field].append(message)
        if field.message_type and field.message_type.GetOptions().map_entry:
            value = [value[key] for key in sorted(value)]
        for inner in value if field.is_repeated else [value]:
            if hasattr(inner, "ListFields"):
                _fields(inner, found)
    return found


def _of_message(root, operators, rng):
    found = _fields(root, defaultdict(list))
    weights = [(1 if field.message_type else 3) * math.sqrt(len(owners)) for field, owners in found.items()]
    (field,) = rng.choices(list(found), weights)
    owner, values = rng.choice(found[field]), [getattr(message, field.name) for message in found[field]]
    if rng.random() < 0.05:  # one that need not be set
        field = rng.choice([other for other in owner.DESCRIPTOR.fields if not other.message_type] or [field])
        values = [getattr(owner, field.name)]
    value = getattr(owner, field.name)
    if field.name in ("op", "op_type"):
        setattr(owner, field.name, rng.choice([rng.choice(sorted(operators)).rpartition(".")[2], rng.choice(values)]))
    elif field.message_type and field.message_type.GetOptions().map_entry:
        moved = copy.deepcopy(value[key := rng.choice(sorted(value))])
        del value[key]
        if rng.random() < 0.5 and hasattr(moved, "ListFields"):
            value[rng.choice(sorted(key for other in values for key in other))].CopyFrom(moved)
    elif field.is_repeated:
        blank = "" if field.cpp_type == FieldDescriptor.CPPTYPE_STRING else 0
        alike = copy.deepcopy([item for items in values for item in items]) or [blank]
        changed = (lambda old: rng.choice(alike)) if field.message_type else (lambda old: _of_value(old, alike, rng))
        items = _of_list(copy.deepcopy(list(value)) or [blank], changed, rng)
        del value[:]
        value.extend(items)
    elif field.message_type:
        value.CopyFrom(rng.choice([type(value)(), copy.deepcopy(rng.choice(values))]))
    elif field.enum_type or field.name in ("elem_type", "data_type"):
        setattr(owner, field.name, rng.randrange(24))
    else:
        setattr(owner, field.name, _of_value(value, values, rng))
    return root


def of_onnx(data, rng):
    model = _of_message(onnx.ModelProto.FromString(data), onnx_importer.OPERATORS, rng)
    return model.SerializeToString(deterministic=True)


def of_graph_def(data, rng):
    return _of_message(GraphDef.FromString(data), tensorflow.OPERATORS, rng).SerializeToString(deterministic=True)


def of_graph_text(data, rng):
    if rng.random() < 0.4:
        return of_tokens(data, rng)
    return text_format.MessageToBytes(_of_message(text_format.Parse(data, GraphDef()), tensorflow.OPERATORS, rng))


def _tables(table, found):
    """The tables of a flatbuffer in which each field is set."""
    for name, value in vars(table).items():
        if isinstance(value, int | float) or (value is not None and np.size(value)):
            found[type(table).__name__, name].append(table)
        for inner in value if isinstance(value, list) else [value]:
            if hasattr(inner, "Pack"):
                _tables(inner, found)
    return found


@cache
def _operator_codes():
    return [code for name, code in vars(circle.BuiltinOperator.BuiltinOperator).items() if name in tflite.OPERATORS]


def of_flatbuffer(data, rng):
    model = circle.Model.ModelT.InitFromPackedBuf(data)
    found = _tables(model, defaultdict(list))
    telling = ("shape", "data", "inputs", "outputs", "type", "builtinCode")
    (key,) = rng.choices(list(found), [6 if name in telling or "Options" in kind else 1 for kind, name in found])
    table, name = rng.choice(found[key]), key[1]
    old, alike = getattr(table, name), [getattr(other, name) for other in found[key]]
    if name == "builtinCode":
        new = rng.choice(_operator_codes())
        table.deprecatedBuiltinCode = min(new, 127)
    elif name in ("data", "customOptions"):
        new = np.frombuffer(_of_buffer(old.tobytes(), rng), np.uint8)
    elif isinstance(old, np.ndarray):
        new = _of_list(old.tolist(), lambda item: _of_value(item, [], rng), rng)
    elif isinstance(old, list):
        new = _of_list(old, lambda item: rng.choice(old), rng)
    else:
        new = rng.choice([None, *alike]) if hasattr(old, "Pack") else _of_value(old, alike, rng)
    setattr(table, name, new)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), data[4:8])
    return bytes(builder.Output())


def mutated(data, structured, rng):
    """The file after one to three changes, which four times in five are to its structure."""
    change, result = of_bytes if rng.random() < 0.2 else structured, data
    for _ in range(rng.choice([1, 1, 1, 1, 1, 2, 3])):
        result = _changed(result, change, rng)
    return result if result != data else of_bytes(data, rng)


def _changed(data, change, rng):
    for _ in range(10):
        try:
            if (result := change(data, rng)) != data:
                return result
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, struct.error, text_format.Error):
            continue  # the field cannot hold that value, or an earlier change has left nothing to decode
    return data
