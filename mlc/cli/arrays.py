"""Arrays on the command line: NumPy's files, and literals such as [[1, 2], [3, 4]]."""

import ast
import io
import math
import warnings
import zipfile
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from mlc.base import disk, dtypes
from mlc.base.dtypes import Array, DType, is_float, is_text
from mlc.base.errors import DomainError, FileError
from mlc.base.spec import Port

_WORDS = {"true": True, "false": False, "nan": math.nan, "inf": math.inf, "infinity": math.inf}
_LINE_WIDTH = 100


@contextmanager
def _reading(what: str) -> Generator[None]:
    """Report any exception in the block as a `FileError` about `what`, a file or an entry of one."""
    try:
        yield
    except Exception as error:  # NumPy, zipfile and zlib report damage with a dozen kinds of exception
        cause = "holds Python objects, not numbers" if "allow_pickle" in str(error) else "is damaged or cut short"
        raise FileError(f"{what} {cause}") from None


class Archive(Mapping[str, Array]):
    """The arrays of an .npz file by name. Each is read when it is asked for, so the others may hold anything."""

    def __init__(self, file: Any, path: str) -> None:
        self._file = file
        self._path = path
        self._names = [name.removesuffix(".npy") for name in file.zip.namelist() if name.endswith(".npy")]

    def __getitem__(self, name: str) -> Array:
        with _reading(f"the entry '{name}' of {self._path}"):
            return self._file[name].view()  # which fails for the bytes of an entry that is no array

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def read(path: str) -> Array | Archive:
    """The array in an .npy file, or those in an .npz file. Pickled objects are refused."""
    data = disk.read(path)
    if not data.startswith((b"\x93NUMPY", b"PK")):
        raise FileError(f"{path} is neither an .npy nor an .npz file", hint="Write one with numpy.save.")
    with _reading(path):
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
    return cast(Array, loaded) if isinstance(loaded, np.ndarray) else Archive(loaded, path)


def typed(stored: Array, port: Port) -> Array:
    """An array from a file as the input takes it. NumPy's files keep bfloat16 as pairs of bytes that have no type."""
    return stored.view(port.dtype) if dtypes.is_bfloat16(port.dtype) and stored.dtype == "V2" else stored


def write(path: str, arrays: Mapping[str, Array]) -> None:
    """Write arrays to an .npz file, whole or not at all. Unlike in `numpy.savez`, they may have any names."""
    with disk.replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


def parse(literal: str, port: Port) -> Array:
    """A number or nested lists of numbers, as an array of the input's dtype. Only floats are ever rounded."""
    try:
        with warnings.catch_warnings(action="ignore"):
            source = literal.strip()
            tree = ast.parse(source, mode="eval").body
        is_bare_tuple = isinstance(tree, ast.Tuple) and source[0] not in "(["  # 1,5 could be one number or two
        if "#" in source or is_bare_tuple:
            raise SyntaxError
        elements = _elements(tree, port.dtype)
    except DomainError as error:
        raise DomainError(f"input '{port.name}': {error.message}") from None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        shown = literal if len(literal) <= 60 else literal[:57] + "..."
        hint = "Give an .npy or .npz file, a number, or lists with commas such as [[1, 2.5], [nan, -inf]]."
        raise DomainError(f"input '{port.name}': cannot read {shown!r}", hint=hint) from None
    try:
        array = np.array(elements, port.dtype)
    except ValueError:
        raise DomainError(f"input '{port.name}': the lists differ in length or depth") from None
    if array.size == 0:  # [] cannot show the sizes after its 0
        return array.reshape(*array.shape, *(n if isinstance(n, int) else 0 for n in port.shape[array.ndim :]))
    return array


def _elements(node: ast.expr, dtype: DType) -> Any:
    """The number or the nested lists of numbers that a parsed literal spells, each checked against the dtype."""
    match node:
        case ast.List(items) | ast.Tuple(items):
            return [_elements(item, dtype) for item in items]
        case _ if dtypes.is_complex(dtype):
            return _complex(node, dtype)
        case ast.UnaryOp(ast.USub(), operand):
            number = _number(operand)
            return _convert(-0.0 if number == 0 and is_float(dtype) else -number, dtype)
        case ast.UnaryOp(ast.UAdd(), operand):
            return _convert(_number(operand), dtype)
        case _:
            return _convert(_number(node), dtype)


def _complex(node: ast.expr, dtype: DType) -> complex:
    """Parse a complex number as Python prints one: `1.5`, `2j` or `(1.5-infj)`."""
    try:
        # `unparse` writes a number that is too large as 1e309, which must not be read as infinity.
        number = complex(ast.unparse(node).replace(" ", "").replace("1e309", "?"))
    except ValueError:
        raise SyntaxError from None
    return complex(*(_convert(part, dtypes.part_dtype(dtype)) for part in (number.real, number.imag)))


def _number(node: ast.expr) -> int | float:
    match node:
        case ast.Name(word) if word.lower() in _WORDS:
            return _WORDS[word.lower()]
        case ast.Constant(float(number)) if math.isinf(number):
            raise DomainError("a number is too large for any dtype")
        case ast.Constant(int(number) | float(number)):
            return number
        case _:
            raise SyntaxError


def _convert(number: int | float, dtype: DType) -> Any:
    """A number as an element of the dtype. It must be in range, and for an integer dtype it must be whole."""
    if is_float(dtype):
        with np.errstate(over="ignore"):
            too_long = isinstance(number, int) and number.bit_length() > 1023
            if too_long or (np.isinf(value := dtype.type(number)) and not math.isinf(number)):
                raise DomainError(f"{number} is out of range for {dtype}")
        return value
    low, high = dtypes.limits(dtype)
    if isinstance(number, float) and not (number.is_integer() and abs(number) < 2**53):
        raise DomainError(f"{number} is not a value of {dtype}")
    if not low <= number <= high:
        raise DomainError(f"{number} is out of range for {dtype}")
    return int(number)


def to_literal(array: Array) -> str:
    """An array as nested lists, with the fewest digits that give each element back.

    If that is too wide for one line, the text starts with a newline and each row gets a line of its own.
    """
    if array.size == 0:
        return "[]"
    line = _nested(array, None)
    return line if len(line) <= _LINE_WIDTH or array.ndim < 2 else "\n" + _nested(array, 1)


def _nested(array: Any, indent: int | None) -> str:
    """An array as nested lists: on one line if `indent` is None, else with each row on a line at that indent."""
    if array.ndim == 0:
        return repr(str(array)) if is_text(array.dtype) else str(array[()]).lower()
    separator = ", " if indent is None or array.ndim == 1 else ",\n" + " " * indent
    return f"[{separator.join(_nested(row, indent and indent + 1) for row in array)}]"
