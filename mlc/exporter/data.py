"""An exported model's weights and texts, which go straight into the object file.

LLVM would take seconds for each megabyte. It is given a placeholder in a section of its own instead; the data is then
appended to the ELF file, and that section's header is pointed at it.
"""

import struct
from typing import BinaryIO

import numpy as np

from mlc.base.constants import ALIGNMENT
from mlc.base.dtypes import Array
from mlc.base.errors import AllocationError

SYMBOL = "mlc_data"
MAX_BYTES = 2_000_000_000  # code reaches across it with 32-bit offsets

_SECTION = ".rodata.mlc"
PLACEHOLDER = f'@{SYMBOL} = internal externally_initialized constant i8 0, section "{_SECTION}", align {ALIGNMENT}'

_FILE_HEADER = struct.Struct("<40xQ10xHHH")  # where the section headers lie, the size of one, how many, which has names
_SECTION_HEADER = struct.Struct("<I20xQQ")  # where its name lies, where its contents do, and their size
_CONTENTS = 24  # in a section's header


class Data:
    """The arrays and texts of a model, laid out one after another from `SYMBOL`."""

    def __init__(self) -> None:
        self._pieces: list[tuple[int, Array]] = []
        self._size = 0

    def add(self, array: Array, alignment: int = ALIGNMENT) -> int:
        """Append an array, and return its offset from the symbol."""
        offset = self._size + -self._size % alignment
        self._pieces.append((offset, array))
        self._size = offset + array.nbytes
        if self._size > MAX_BYTES:
            hint = "Make the largest ones inputs of the module."
            raise AllocationError(f"an object file holds at most {MAX_BYTES:,} bytes of weights", hint=hint)
        return offset

    def add_text(self, text: str) -> int:
        return self.add(np.frombuffer(text.encode(errors="replace") + b"\0", np.uint8), 1)

    def write_object(self, code: bytes, stream: BinaryIO) -> None:
        """Write the object file `code`, with the data appended in place of its placeholder."""
        patched = bytearray(code) + bytes(-len(code) % ALIGNMENT)
        struct.pack_into("<QQ", patched, _section_header(code) + _CONTENTS, len(patched), self._size)
        stream.write(patched)
        end = 0
        for offset, array in self._pieces:
            stream.write(bytes(offset - end))
            stream.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            end = offset + array.nbytes


def _section_header(code: bytes) -> int:
    """The offset, in an ELF file, of the header of the placeholder's section."""
    table, size, count, with_names = _FILE_HEADER.unpack_from(code)
    names = _SECTION_HEADER.unpack_from(code, table + with_names * size)[1]
    headers = range(table, table + count * size, size)
    name = f"{_SECTION}\0".encode()
    return next(at for at in headers if code.startswith(name, names + _SECTION_HEADER.unpack_from(code, at)[0]))
