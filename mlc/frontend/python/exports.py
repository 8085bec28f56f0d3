"""Between the interpreter's values and those that other code takes and gives."""

from __future__ import annotations

import copy
import hashlib
import io
import pickle
import types
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, cast

import numpy as np

from mlc.base import dtypes
from mlc.base.errors import UnsupportedError
from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.arrays.methods import Flat, plain_value
from mlc.frontend.arrays.storage import Copying
from mlc.frontend.python import branching, captures, errors, heap, lists, sequences
from mlc.frontend.python.describing import is_own_object
from mlc.frontend.python.guards import Test
from mlc.frontend.python.origins import is_users_class, is_users_function
from mlc.frontend.python.session import call, session
from mlc.frontend.python.values import ATOMS, Deferred, Inlined, Method, Range, RunTime, Transient
from mlc.frontend.tracing import trees
from mlc.frontend.tracing.provenance import Provenance
from mlc.frontend.tracing.tracer import Traced, Tracer

_IMMUTABLE = (
    *(*ATOMS, frozenset, slice, Fraction, Decimal, type, types.ModuleType, types.FunctionType, types.MethodType),
    *(
        types.BuiltinFunctionType,
        np.ufunc,
        type(np.sum),
        np.finfo,
        np.iinfo,
        Traced,
        RunTime,
        Transient,
        Method,
        Inlined,
    ),
    BaseException,
)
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
    return (
        id(value) in session().records and is_users_class(cast(type[Any], type(value))) and not isinstance(value, ATOMS)
    )


def can_be_known(value: Any) -> bool:
    """Whether a value depends on nothing but constants and captured state."""
    state = session()
    for leaf in branching.leaves(value):
        if isinstance(leaf, Traced) and not _is_known_leaf(leaf):
            provenance = Provenance(leaf.read() if isinstance(leaf, TracedArray) else cast(Tracer, leaf))
            positions = provenance.inputs | {position for position, _ in provenance.sizes}
            if (
                provenance.bodies
                or not state.can_fix(provenance)
                or any(state.inputs[k].source.is_passed for k in positions)
            ):
                return False
        elif not _is_known_leaf(leaf):
            return False
    return True


def is_interpreted(function: Any) -> bool:
    """Whether a callable has to be called through the interpreter."""
    function = function.__func__ if isinstance(function, types.MethodType) else function
    return is_users_function(function) or (isinstance(function, Transient | Inlined) and callable(function))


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
    kind = cast(type[Any], type(value))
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
        self._arrays: list[tuple[TracedArray, np.ndarray[Any, Any]]] = []
        self._copies: list[tuple[Any, Any, bytes]] = []  # an object, the copy that was lent, and its fingerprint

    def plain(self, value: Any, wanted: str) -> Any:
        return _mapped(lambda leaf: self._plain(leaf, wanted), value)

    def _plain(self, value: Any, wanted: str) -> Any:
        match value := branching.resolved(value):
            case TracedArray():
                elements = plain_value(value, wanted, _HINT)
                self._arrays.append((value, lent := elements.copy(order="K") if self.may_change else elements))
                return lent
            case Tracer():
                return plain_value(value, wanted, _HINT)
            case Flat():
                return self._plain(value.base, wanted).flat
            case Range():
                return range(*self.plain((value.start, value.stop, value.step), wanted))
            case Deferred():
                return errors.natively(
                    value.function, *self.plain(value.args, wanted), **self.plain(value.options, wanted)
                )
            case RunTime():
                raise value.refusal()
            case sequences.Once():
                return (self.plain(item, wanted) for item in value)
            case _ if is_interpreted(value) or isinstance(value, Method):
                return lambda *args, **options: self.plain(call(value, *adopted(args), **adopted(options)), wanted)
            case _:
                return self.protected(value)

    def protected(self, value: Any) -> Any:
        """An object, or a copy if a change to it could not be made again in every call or on the right paths only."""
        if isinstance(value, _IMMUTABLE):
            return value
        record = session().records.get(id(value))
        if is_own_object(value):
            return self._rebuilt(value)
        if record is None or (record.source is None and not record.is_older_than_region):
            return value
        print_ = fingerprint(value)
        if print_ is None or not all(map(heap.is_unchanged, record.entries.values())):
            self._refuse_change(value)
        if record.source is not None:
            captures.guard(record.source, Test.SATISFIES, lambda other: fingerprint(other) == print_)
        lent = copy.deepcopy(value)
        self._copies.append((value, lent, fingerprint(lent) or b""))
        return lent

    def _rebuilt(self, value: Any) -> Any:
        """A copy with plain attributes of an object that the function has made."""
        lent: Any = object.__new__(type(value)) if type(value) is not types.SimpleNamespace else types.SimpleNamespace()
        for name, member in heap.record_of(value).fields.items():
            object.__setattr__(lent, name, self.plain(member, "an attribute of an object that a library is given"))
        self._copies.append((value, lent, fingerprint(lent) or b""))
        return lent

    def _refuse_change(self, value: Any) -> None:
        record, name = heap.record_of(value), type(value).__name__
        if record.source is None:
            sequences.require_own(record.birth, f"this {name} object")
        raise changes_state(f"this call may change a {name} object that outlives the jitted function")

    def settle(self, result: Any) -> Any:
        """After the call: make its changes to arrays, refuse those to other objects, and adopt its result."""
        for original, lent, before in self._copies:
            if fingerprint(lent) != before:
                self._refuse_change(original)
        for array, lent in self._arrays if self.may_change else ():
            before = plain_value(array, "")
            if before.shape != lent.shape:
                raise UnsupportedError("an array cannot change its shape in place", hint="Make a new one.")
            if before.tobytes() != lent.tobytes():
                array.write(lent.copy())
        return (
            trees.mapped(self._adopted, result)
            if isinstance(result, np.ndarray | tuple | list | dict) and self._arrays
            else adopted(self._original(result))
        )

    def _original(self, value: Any) -> Any:
        return next((original for original, lent, _ in self._copies if lent is value), value)

    def shares(self, result: Any) -> bool:
        """Whether a result holds memory of an array that was lent."""
        arrays = [leaf for leaf in trees.flatten(result)[0] if isinstance(leaf, np.ndarray)]
        return any(np.may_share_memory(cast(Any, array), lent) for array in arrays for _, lent in self._arrays)

    def _adopted(self, value: Any) -> Any:
        sources = [
            each
            for each in self._arrays
            if isinstance(value, np.ndarray) and np.may_share_memory(cast(Any, value), each[1])
        ]
        if same := [array for array, lent in sources if lent is value]:
            return same[0]
        result = adopted(self._original(value))
        for array, _ in sources if isinstance(result, TracedArray) else ():
            result.cell.may_be(array.cell.lineage, _FROM_A_LIBRARY)
        return result


def changes_state(problem: str) -> UnsupportedError:
    hint = "It would happen only once, while tracing. Make the call outside, and pass what it gives as an argument."
    return UnsupportedError(problem, hint=hint)


def adopted(value: Any, depth: int = 0) -> Any:
    """What the interpreter has for a value that other code has made."""
    kind = cast(type[Any], type(value))
    if kind is np.ndarray:
        return TracedArray.of(value) if dtypes.is_supported(value.dtype) else value
    if issubclass(kind, _IMMUTABLE) or id(value) in session().records or depth > trees.MAX_DEPTH:
        return value
    if issubclass(kind, tuple | list | dict):
        value = trees.mapped_once(lambda item: adopted(item, depth + 1), value)
    return value if issubclass(kind, tuple) else heap.made(value)


class _Fingerprinter(pickle.Pickler):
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
