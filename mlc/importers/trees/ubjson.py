"""Universal Binary JSON, as far as XGBoost writes it."""

from typing import Any

import numpy as np

_NUMBERS = {b"i": ">i1", b"U": ">u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def decode(data: bytes) -> Any:
    """The document, in which an array of one type is a NumPy array. Raises ValueError if the data is no document."""
    return _Reader(data).value()


class _Reader:
    """A cursor over the bytes of a document, which reads one value at a time."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def value(self) -> Any:
        marker = self._take(1)
        if marker in _NUMBERS:
            return self._numbers(marker, 1).item()
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == b"S":
            return self._text()
        if marker == b"[":
            return self._array()
        if marker == b"{":
            return self._object()
        raise ValueError(f"byte {self._position - 1} starts no value")

    def _object(self) -> dict[str, Any]:
        members: dict[str, Any] = {}
        while not self._skip(b"}"):
            key = self._text()
            members[key] = self.value()
        return members

    def _array(self) -> Any:
        marker = self._take(1) if self._skip(b"$") else None
        if self._skip(b"#"):
            count = self._count()
            return [self.value() for _ in range(count)] if marker is None else self._numbers(marker, count)
        items: list[Any] = []
        while not self._skip(b"]"):
            items.append(self.value())
        return items

    def _text(self) -> str:
        return self._take(self._count()).decode()

    def _count(self) -> int:
        if not isinstance(count := self.value(), int) or count < 0:
            raise ValueError(f"there is no length before byte {self._position}")
        return count

    def _numbers(self, marker: bytes, count: int) -> Any:
        if marker not in _NUMBERS:
            raise ValueError(f"the array before byte {self._position} is not of numbers")
        dtype = np.dtype(_NUMBERS[marker])
        return np.frombuffer(self._take(count * dtype.itemsize), dtype)

    def _skip(self, marker: bytes) -> bool:
        """Step over the marker if it comes next, and return whether it did."""
        is_next = self._data.startswith(marker, self._position)
        if is_next:
            self._position += 1
        return is_next

    def _take(self, count: int) -> bytes:
        start = self._position
        self._position += count
        if self._position > len(self._data):
            raise ValueError("it is cut short")
        return self._data[start : self._position]
