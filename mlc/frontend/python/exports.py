"""Between the interpreter's values and those that other code takes and gives."""

from __future__ import annotations

import copy
import functools
import hashlib
import io
import pickle
import types
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NoReturn, cast

import numpy as np

from mlc.base import dtypes
from mlc.base.dtypes import Array
from mlc.base.errors import UnsupportedError
from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.arrays.methods import Flat, plain_value
from mlc.frontend.arrays.storage import Copying
from mlc.frontend.python import branching, captures, errors, heap, lists, sequences
from mlc.frontend.python.describing import is_own_object
from mlc.frontend.python.guards import Test
from mlc.frontend.python.origins import is_users_class, is_users_function
from mlc.frontend.python.session import call, session
from mlc.frontend.python.values import (
    ATOMS,
    Deferred,
    Drawing,
    Inlined,
    Intrinsic,
    Method,
    Range,
    RunTime,
    Transient,
    type_of,
)
from mlc.frontend.tracing import trees
from mlc.frontend.tracing.provenance import provenance_of
from mlc.frontend.tracing.tracer import Traced, Tracer

_FUNCTIONS = (types.FunctionType, types.MethodType, types.BuiltinFunctionType, np.ufunc, type_of(np.sum))
_CONSTANTS: tuple[type[Any], ...] = (frozenset, slice, Fraction, Decimal, np.finfo, np.iinfo, type, types.ModuleType)
_INTERPRETERS_OWN = (Traced, RunTime, Transient, Method, Inlined, Intrinsic)
_IMMUTABLE: tuple[type[Any], ...] = (*ATOMS, *_FUNCTIONS, *_CONSTANTS, *_INTERPRETERS_OWN, BaseException)
_FROM_A_LIBRARY = Copying(None, "a library gave a view of an array, which was copied", "Copy the library's result.")
_HINT = "Compute it from constants, or with the functions that docs/numpy.md lists."


def is_known(value: Any) -> bool:
    """Whether all of a value is at hand, so that Python can compute with it."""
    return all(map(_is_known_leaf, branching.leaves(value)))


def _is_known_leaf(value: Any) -> bool:
    if isinstance(value, TracedArray):
        return value.known is not None
    return not isinstance(value, Tracer | RunTime | sequences.Once | Flat)


def is_plain(value: Any) -> bool:
    """Whether a value is known, and has no object or function in it whose methods the interpreter would have to run."""
    return all(
        _is_known_leaf(leaf) and not is_interpreted(leaf) and not holds_traced_state(leaf)
        for leaf in branching.leaves(value)
    )


def holds_traced_state(value: Any) -> bool:
    """Whether it is an object of the user's, whose attributes only the interpreter can read."""
    return id(value) in session().records and is_users_class(type_of(value)) and not isinstance(value, ATOMS)


def can_be_known(value: Any) -> bool:
    """Whether a value depends on nothing but constants and captured state, so that tracing again can make it known."""
    return all(_is_known_leaf(leaf) or _can_be_compiled_in(leaf) for leaf in branching.leaves(value))


def _can_be_compiled_in(value: Any) -> bool:
    """Whether it is a traced value that depends on no loop's variables and on no argument."""
    if not isinstance(value, Traced):
        return False
    state = session()
    provenance = provenance_of(value.read() if isinstance(value, TracedArray) else cast(Tracer, value))
    if provenance.bodies or not state.can_fix(provenance):
        return False
    positions = provenance.inputs | {position for position, _ in provenance.sizes}
    return not any(state.inputs[position].source.is_passed for position in positions)


def is_interpreted(function: Any) -> bool:
    """Whether a callable has to be called through the interpreter."""
    function = function.__func__ if isinstance(function, types.MethodType) else function
    return is_users_function(function) or (isinstance(function, Transient | Inlined | Intrinsic) and callable(function))


def static(value: Any) -> Any:
    """The value with a length for each list in it. It can still hold traced values."""

    def convert(leaf: Any) -> Any:
        leaf = branching.resolved(leaf)
        if isinstance(leaf, RunTime) and not isinstance(leaf, Deferred | Range):
            raise leaf.refusal()
        return leaf

    return _mapped(convert, value)


def _mapped(function: Callable[[Any], Any], value: Any, depth: int = 0) -> Any:
    """Like `trees.mapped`, through captured containers and lists that are kept in columns."""
    kind = type_of(value)
    if not issubclass(kind, tuple | list | dict | slice) or depth > trees.MAX_DEPTH:
        return function(value)
    if heap.growing(heap.filled(value)) is not None:
        value = lists.static_items(value)
    return trees.mapped_once(lambda item: _mapped(function, item, depth + 1), value)


def as_key(value: Any) -> Any:
    """The value as Python hashes and compares it."""

    def convert(leaf: Any) -> Any:
        if (source := heap.source_of(leaf)) is not None:
            captures.guard(source, Test.IS, leaf)
            return leaf
        return Loan().plain(leaf, "a key") if isinstance(leaf, Traced | RunTime) else leaf

    return _mapped(convert, value)


class Loan:
    """Lends the interpreter's values to code that it cannot see into, as plain Python values."""

    def __init__(self, *, may_change: bool = False) -> None:
        self.may_change = may_change
        self._arrays: list[tuple[TracedArray, Array]] = []
        self._copies: list[tuple[Any, Any, bytes]] = []  # an object, the copy that was lent, and its fingerprint
        self._generators: list[Drawing] = []

    def plain(self, value: Any, wanted: str) -> Any:
        """A value as plain Python has it. `wanted` says what needs it, for the refusal if it is not known."""
        return _mapped(lambda leaf: self._plain(leaf, wanted), value)

    def _plain(self, value: Any, wanted: str) -> Any:
        match value := branching.resolved(value):
            case TracedArray():
                elements = plain_value(value, wanted, _HINT)
                lent = elements.copy(order="K") if self.may_change else elements
                self._arrays.append((value, lent))
                return lent
            case Tracer():
                return plain_value(value, wanted, _HINT)
            case Flat():
                return self._plain(value.base, wanted).flat
            case Range():
                return range(*self.plain((value.start, value.stop, value.step), wanted))
            case Deferred():
                args = self.plain(value.args, wanted)
                options = self.plain(value.options, wanted)
                return errors.natively(value.function, *args, **options)
            case RunTime():
                raise value.refusal()
            case Drawing():
                self._generators.append(value)
                return value.lend(wanted)
            case sequences.Once():
                return (self.plain(item, wanted) for item in value)
            case _ if is_interpreted(value) or isinstance(value, Method):
                return self._callback(value, wanted)
            case _:
                return self.protected(value)

    def _callback(self, function: Any, wanted: str) -> Callable[..., Any]:
        """A function on plain values that calls one through the interpreter."""

        def call_back(*args: Any, **options: Any) -> Any:
            return self.plain(call(function, *adopted(args), **adopted(options)), wanted)

        return call_back

    def protected(self, value: Any) -> Any:
        """An object, or a copy if a change to it could not be made again in every call or on the right paths only."""
        if isinstance(value, _IMMUTABLE):
            return value
        record = session().records.get(id(value))
        if is_own_object(value):
            return self._rebuilt(value)
        if record is None or (record.source is None and not record.is_older_than_region):
            return value
        expected = fingerprint(value)
        if expected is None or not all(map(heap.is_unchanged, record.entries.values())):
            self._refuse_change(value)
        if record.source is not None:
            captures.guard(record.source, Test.SATISFIES, functools.partial(_has_fingerprint, expected))
        lent = copy.deepcopy(value)
        self._copies.append((value, lent, fingerprint(lent) or b""))
        return lent

    def _rebuilt(self, value: Any) -> Any:
        """A copy with plain attributes of an object that the function has made."""
        kind = type_of(value)
        lent = types.SimpleNamespace() if kind is types.SimpleNamespace else object.__new__(kind)
        for name, member in heap.record_of(value).fields.items():
            object.__setattr__(lent, name, self.plain(member, "an attribute of an object that a library is given"))
        self._copies.append((value, lent, fingerprint(lent) or b""))
        return lent

    def _refuse_change(self, value: Any) -> NoReturn:
        record = heap.record_of(value)
        name = type(value).__name__
        if record.source is None:
            sequences.require_own(record.birth, f"this {name} object")
        raise changes_state(f"this may change an object of type {name} that outlives the jitted function")

    def settle(self, result: Any) -> Any:
        """End the call: apply its changes to arrays, refuse those to other objects, and adopt its result."""
        for original, lent, before in self._copies:
            if fingerprint(lent) != before:
                self._refuse_change(original)
        for generator in self._generators:
            generator.take_back()
        if self.may_change:
            self._write_back()
        if self._arrays and isinstance(result, np.ndarray | tuple | list | dict):
            return trees.mapped(self._adopted, result)
        return adopted(self._original(result))

    def _write_back(self) -> None:
        """Give each array what the call has written to the copy that was lent."""
        for array, lent in self._arrays:
            before = plain_value(array, "")
            if before.shape != lent.shape:
                raise UnsupportedError("an array cannot change its shape in place", hint="Make a new one.")
            if before.tobytes() != lent.tobytes():
                array.write(lent.copy())

    def _original(self, value: Any) -> Any:
        """The object that a value was lent as a copy of, or else the value itself."""
        return next((original for original, lent, _ in self._copies if lent is value), value)

    def shares(self, result: Any) -> bool:
        """Whether a result holds memory of an array that was lent."""
        return any(self._sharing_with(leaf) for leaf in trees.flatten(result)[0])

    def _sharing_with(self, value: Any) -> list[tuple[TracedArray, Array]]:
        """The arrays whose lent elements a value may hold, each with those elements."""
        if not issubclass(type_of(value), np.ndarray):
            return []
        return [(array, lent) for array, lent in self._arrays if np.may_share_memory(value, lent)]

    def _adopted(self, value: Any) -> Any:
        """Like `adopted`, for a part of the result that may be an array which was lent, or a view of one."""
        sources = self._sharing_with(value)
        for array, lent in sources:
            if lent is value:
                return array
        result = adopted(self._original(value))
        if isinstance(result, TracedArray):
            for array, _ in sources:
                result.cell.may_be(array.cell.lineage, _FROM_A_LIBRARY)
        return result


def changes_state(problem: str) -> UnsupportedError:
    """The refusal of a call whose effect on the world could not be repeated in every call."""
    hint = "It would happen only once, while tracing. Make the call outside, and pass what it gives as an argument."
    return UnsupportedError(problem, hint=hint)


def adopted(value: Any, depth: int = 0) -> Any:
    """What the interpreter has for a value that other code has made."""
    kind = type_of(value)
    if kind is np.ndarray:
        return TracedArray.of(value) if dtypes.is_supported(value.dtype) else value
    if issubclass(kind, _IMMUTABLE) or id(value) in session().records or depth > trees.MAX_DEPTH:
        return value
    if issubclass(kind, tuple | list | dict):
        value = trees.mapped_once(lambda item: adopted(item, depth + 1), value)
    return value if issubclass(kind, tuple) else heap.made(value)


class _Fingerprinter(pickle.Pickler):
    """Pickles classes, functions and modules by their identity, so that local ones do too."""

    def persistent_id(self, obj: Any) -> int | None:
        return id(obj) if isinstance(obj, type | types.FunctionType | types.ModuleType) else None


def fingerprint(value: Any) -> bytes | None:
    """Bytes that change when anything in an object does, or None if it has state that cannot be read."""
    stream = io.BytesIO()
    try:
        _Fingerprinter(stream, pickle.HIGHEST_PROTOCOL).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError, NotImplementedError, RecursionError):
        return None
    return hashlib.sha256(stream.getbuffer()).digest()


def _has_fingerprint(expected: bytes, value: Any) -> bool:
    return fingerprint(value) == expected
