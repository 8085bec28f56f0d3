"""Whether a jitted program does what the plain one does. Each runs in its own copy of the program's module."""

import copy
import dataclasses
import importlib.util
import itertools
import json
import re
import traceback
from pathlib import Path

import numpy as np

import mlc
from tests.differential.plain import oracle

AGREES = "agrees"
ALLOWED = "refused, as the contract allows"
REFUSED = "refused otherwise"
DIFFERS = "differs"
INVALID = "invalid"  # a fault of the generator, or a step too far in shrinking

OVERLAP = "arguments that partly overlap while one is written"
ALLOWED_REFUSALS = {
    OVERLAP: r"is written, and overlaps",
    "a name whose rank or dtype depends on the path": r"type of this value depends on the path",
    "a name that may be unbound": r"may have no value here",
}


@dataclasses.dataclass(frozen=True)
class Verdict:
    kind: str
    reason: str = ""  # the same for failures that are alike
    details: str = ""
    calls: int = 0  # that were compared
    raising_calls: int = 0  # of those, that raise in Python

    @property
    def is_failure(self):
        return self.kind not in (AGREES, ALLOWED)


class Failure(Exception):
    """Has the kind, the reason and the details of a verdict."""


def compare(path, target="cpu"):
    """The verdict on the program in a file. An allowed refusal of one call does not excuse the others."""
    plain = imported(path)
    jitted = imported(path)
    function = mlc.jit(jitted.program, target=target)
    verdict = Verdict(AGREES)
    errors = []
    try:
        for arguments, twins in zip(plain.calls(), jitted.calls(), strict=True):
            watcher = oracle.Watcher(plain, arguments)
            want = _pythons_record(watcher)
            errors.append(want.error is not None)
            got = oracle.record(function, jitted, twins)
            if isinstance(got.error, mlc.UnsupportedError):
                verdict = Verdict(ALLOWED, _allowed_reason(got, jitted, twins), str(got.error))
            else:
                _compare_call(got, want, watcher, twins)
            if got.error is not None:  # the two may have stopped in different states
                vars(jitted).update(copy.deepcopy(oracle.captured(plain)))
    except Failure as failure:
        kind, reason, details = failure.args
        verdict = Verdict(kind, reason, f"in call {len(errors)}: {details}")
    return dataclasses.replace(verdict, calls=len(errors), raising_calls=sum(errors))


def write_verdict(path, target):
    """Compare, and leave the verdict beside the program for the process that asked."""
    Path(path).with_suffix(".json").write_text(json.dumps(dataclasses.astuple(compare(path, target))))


def imported(path):
    spec = importlib.util.spec_from_file_location(Path(path).stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _pythons_record(watcher):
    try:
        want = oracle.record(watcher, watcher.module, watcher.arguments)
    except oracle.Endless:
        raise Failure(INVALID, "endless", f"more than {oracle.MAX_LINES} lines") from None
    if isinstance(want.error, NameError | AttributeError | TypeError):
        raise Failure(INVALID, type(want.error).__name__, str(want.error))
    return want


def _allowed_reason(got, module, arguments):
    """Why a call was refused, if the contract allows that and nothing has changed."""
    if got.printed:
        raise Failure(DIFFERS, "printed before a refusal", got.printed)
    _require_same_state(got.after, got.before, "changed before a refusal")
    message = got.error.message
    for reason, pattern in ALLOWED_REFUSALS.items():
        if re.search(pattern, message) and (reason != OVERLAP or _partly_overlap(module, arguments)):
            return reason
    raise Failure(REFUSED, re.sub(r"(line |\S+:)\d+", "line N", message), str(got.error))


def _partly_overlap(module, arguments):
    arrays = [x for x in (*arguments, *oracle.visible(module, ()).values()) if isinstance(x, np.ndarray)]
    pairs = itertools.combinations(arrays, 2)
    return any(np.shares_memory(a, b) and a.__array_interface__ != b.__array_interface__ for a, b in pairs)


def _compare_call(got, want, watcher, arguments):
    overflows = watcher.has_left_64_bits and isinstance(got.error, OverflowError)
    if not overflows:
        _require_same_error(got.error, want.error)
    if not (want.printed.startswith(got.printed) if overflows else got.printed == want.printed):
        raise Failure(DIFFERS, "printed text", f"{got.printed!r}, not {want.printed!r}")
    if got.error is not None:
        _require_assigned_values(got.after, watcher.history)
        return
    if problem := difference(_with_numpy_items(got.result), _as_result(want.result)):
        raise Failure(DIFFERS, "result", problem)
    _require_same_state(got.after, want.after, "state")
    _require_own_memory(got, arguments)


def _builtin_kind(error):
    return error and next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")


def _require_same_error(got, want):
    is_same = got is None if want is None else isinstance(got, _builtin_kind(want))
    if not is_same:
        names = [type(error).__name__ if error else "no error" for error in (got, want)]
        details = "".join(traceback.format_exception(got, limit=-6)) if got else ""
        raise Failure(DIFFERS, f"{names[0]}, not {names[1]}", f"{details}Python: {want!r}")


def _as_result(value):
    """A result of rank 0 is a NumPy scalar."""
    if isinstance(value, tuple | list):
        return type(value)(map(_as_result, value))
    return np.array(value)[()] if type(value) in (bool, int, float) else value


def _with_numpy_items(result):
    """The numbers in a returned list may stay Python's."""
    if isinstance(result, tuple):
        return tuple(map(_with_numpy_items, result))
    return _as_result(result) if isinstance(result, list) else result


def difference(got, want):
    """How two values differ, or None if they have the same type, dtype, shape and bits. All NaNs are alike."""
    if type(got) is not type(want):
        return f"{type(got).__name__} {got!r}, not {type(want).__name__} {want!r}"
    if isinstance(want, tuple | list) and len(got) == len(want):
        problems = ((position, difference(*pair)) for position, pair in enumerate(zip(got, want, strict=True)))
        return next((f"item {position}: {problem}" for position, problem in problems if problem), None)
    if isinstance(want, tuple | list) or not np.all(_equal_elements(got, want)):
        return f"{got!r}, not {want!r}"
    return None


def _equal_elements(got, want):
    got = np.asarray(got)
    want = np.asarray(want)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return False
    if want.dtype.kind != "f":
        return got == want
    has_same_bits = (got == want) & (np.signbit(got) == np.signbit(want))
    return has_same_bits | (np.isnan(got) & np.isnan(want))


def _require_same_state(got, want, reason):
    if got.keys() != want.keys():
        raise Failure(DIFFERS, reason, f"{list(got)}, not {list(want)}")
    for name in want:
        if problem := difference(got[name], want[name]):
            raise Failure(DIFFERS, reason, f"{name}: {problem}")


def _require_assigned_values(state, history):
    """After an error, each element holds its old value or one that the function assigns to it."""
    for name, value in state.items():
        versions = list(history[name].values())
        is_assigned = False
        for version in versions:
            is_assigned = is_assigned | _equal_elements(value, version)
        if not np.all(is_assigned):
            raise Failure(
                DIFFERS, "state after an error", f"{name}: {value!r}, from {versions[0]!r} to {versions[-1]!r}"
            )


def _arrays_in(result):
    if isinstance(result, tuple | list):
        return [array for item in result for array in _arrays_in(item)]
    return [result] if isinstance(result, np.ndarray) else []


def _require_own_memory(got, arguments):
    """A result shares memory with no argument and no captured array, unless it is an argument itself."""
    for result in _arrays_in(got.result):
        if any(result is argument for argument in arguments):
            continue
        for name, value in got.after.items():
            if isinstance(value, np.ndarray) and np.shares_memory(result, value):
                raise Failure(DIFFERS, "a result shares memory", f"with {name}")
