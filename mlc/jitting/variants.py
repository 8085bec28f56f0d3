"""One compilation of a jitted function: whether it serves a call, and the call itself."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, cast

import numpy as np

from mlc.base.dtypes import is_same
from mlc.base.errors import Error, RangeError
from mlc.base.spec import Size
from mlc.frontend.python import captures, effects
from mlc.frontend.python.forms import Array, Composite, Fixed, Form, Outcome, Scalar
from mlc.frontend.python.guards import Input
from mlc.frontend.python.programs import Call, Program
from mlc.frontend.python.values import type_of
from mlc.frontend.tracing import promotion
from mlc.jitting import written
from mlc.jitting.guards import Checker
from mlc.runtime import program, sending
from mlc.runtime.cuda.arrays import DeviceArray, view_of
from mlc.runtime.cuda.program import DeviceProgram
from mlc.runtime.entry import Results
from mlc.runtime.guards import DECLINED


def _pack(*values: Any) -> tuple[Any, ...]:
    return values


def _decline(*values: Any, **named: Any) -> Any:
    return DECLINED


class _Expected(NamedTuple):
    """The type and the layout that an input must have for a compilation to serve a call."""

    kind: type[Any]
    shape: tuple[Size, ...]
    dtype: np.dtype[Any]
    is_declared: bool
    layout: Any  # None if any will do
    is_swapped: bool  # whether its byte order is not the machine's

    @staticmethod
    def of(given: Input, *, has_layout: bool) -> _Expected:
        layout = captures.layout_of(given.example) if has_layout and given.kind is np.ndarray else None
        is_swapped = captures.is_swapped(given.example)
        return _Expected(given.kind, given.spec.shape, given.spec.dtype, given.is_declared, layout, is_swapped)

    @property
    def is_ordinary(self) -> bool:
        """Whether the native entry can check this input: a scalar, or a contiguous array in native byte order."""
        return self.kind is not list and self.layout in (None, "C") and not self.is_swapped

    def admitted(self, value: Any, target: str, sizes: dict[str, int]) -> Any:
        """The value as the program takes it, or DECLINED. `sizes` collects the value of each named size."""
        if self.kind is np.ndarray:
            return self._admitted_array(value, target, sizes)
        if type(value) is not self.kind:
            return DECLINED
        try:
            array = np.array(value, self.dtype)
        except OverflowError:
            return DECLINED if self.kind is int else _out_of_range()
        return array if self._fits(array.shape, array.dtype, sizes) else DECLINED

    def _admitted_array(self, value: Any, target: str, sizes: dict[str, int]) -> Any:
        try:
            view = view_of(target, value)
        except Error:  # Tracing meets this error again, and reports it with the argument's name.
            return DECLINED
        if view is None and type(value) not in (np.ndarray, np.memmap):
            if not self.is_declared:
                return DECLINED
            promotion.require_plain(value)
        value = view or value
        if self.layout is not None and captures.layout_of(value) != self.layout:
            return DECLINED
        if captures.is_swapped(value) != self.is_swapped:
            return DECLINED
        return value if self.is_declared or self._fits(value.shape, value.dtype, sizes) else DECLINED

    def _fits(self, shape: tuple[int, ...], dtype: np.dtype[Any], sizes: dict[str, int]) -> bool:
        """Whether an array has this type. A named size takes the value that it is first seen with."""
        if not is_same(dtype, self.dtype) or len(shape) != len(self.shape):
            return False
        if shape == self.shape:
            return True
        for expected, size in zip(self.shape, shape, strict=True):
            required = sizes.setdefault(expected, size) if isinstance(expected, str) else expected
            if size != required:
                return False
        return True


def _out_of_range() -> Any:
    raise RangeError("a list holds a Python integer that is out of bounds for int64")


class Variant:
    """A compiled program, with the checks that tell whether it serves a call and the forms of its results."""

    def __init__(self, call: Call, traced: Program, compiled: program.Program | DeviceProgram, target: str) -> None:
        self._parameters = call.names, call.by_position
        self._compiled = compiled
        self._target = target
        self._inputs = [_Expected.of(each, has_layout=traced.depends_on_layout) for each in traced.inputs]
        self._written = list(traced.written)
        self._arrays = [k for k, each in enumerate(traced.inputs) if each.kind is np.ndarray]
        self._objects = traced.objects
        self._locks = traced.locks
        self._effects = traced.effects
        self._stores = traced.stores
        self._result = traced.result
        wanted = [*(each.source for each in traced.inputs), *traced.objects]
        self._checker = Checker(len(call.values), traced.guards, wanted)
        self._find = self._checker.function(_pack, _decline)
        if isinstance(compiled, program.Program):
            self._run = compiled.converting(Results.TUPLE, has_scalars=True)

    def _found(self, call: Call) -> tuple[list[Any], Sequence[Any]] | None:
        """The inputs and the captured objects of a call, or None if this compilation does not serve it."""
        if (call.names, call.by_position) != self._parameters:
            return None
        found = self._find(*call.values)
        if found is DECLINED:
            return None
        sizes: dict[str, int] = {}
        inputs = [each.admitted(value, self._target, sizes) for each, value in zip(self._inputs, found, strict=False)]
        if any(value is DECLINED for value in inputs) or not written.can_write(inputs, self._written):
            return None
        return inputs, found[len(inputs) :]

    def serves(self, call: Call) -> bool:
        return self._found(call) is not None

    def attempt(self, call: Call) -> Any:
        """The call's result, or DECLINED if this compilation is not for it."""
        if (found := self._found(call)) is None:
            return DECLINED
        run = self._on_cpu if isinstance(self._compiled, program.Program) else self._on_gpu
        return self._finished(run, *found)

    def _on_cpu(self, *inputs: Any) -> Sequence[Any]:
        """Run the program on the CPU. A written input that had to be converted is copied back."""
        outputs, prepared = self._run(inputs)
        for position in self._written:
            written.copy_back(prepared[position], inputs[position])
        return outputs

    def _on_gpu(self, *inputs: Any) -> Sequence[Any]:
        """Run the program on a GPU. Its last results are the written inputs' contents, which are copied back."""
        outputs = cast(DeviceProgram, self._compiled).run(inputs)
        count = len(outputs) - len(self._written)
        for position, contents in zip(self._written, outputs[count:], strict=True):
            written.copy_back(contents, inputs[position])
        return [_for_python(x, is_needed) for x, is_needed in zip(outputs[:count], self._needs_host, strict=True)]

    @functools.cached_property
    def _needs_host(self) -> list[bool]:
        """For each result on a GPU, whether Python reads it to build the call's value."""
        return [*_read_by_python(self._stores, is_returned=False), *_read_by_python(self._result, is_returned=True)]

    def _finished(self, run: Callable[..., Any], inputs: Sequence[Any], found: Sequence[Any]) -> Any:
        """Run the program with its effects, leave its changes in the captured objects, and build its result."""
        objects = dict(zip(self._objects, found, strict=True))
        if self._locks:
            run = functools.partial(_holding, [objects[source] for source in self._locks], run)
        if self._effects:
            outputs = _with_effects(effects.receiver(self._effects, objects), run, inputs)
        else:
            outputs = run(*inputs)
        if outputs is DECLINED:
            return DECLINED
        tensors = iter(outputs)
        self._stores.build(Outcome(tensors, objects))
        return self._result.build(Outcome(tensors, objects, has_python_scalars=False))

    @property
    def has_shortcut(self) -> bool:
        """Whether native code alone can recognize the calls that this compilation serves."""
        names, by_position = self._parameters
        is_on_cpu = isinstance(self._compiled, program.Program)
        has_keywords = len(names) != by_position
        return is_on_cpu and not has_keywords and all(each.is_ordinary for each in self._inputs)

    def shortcut(self, otherwise: Callable[..., Any]) -> Callable[..., Any]:
        """A native function that serves this variant's calls on contiguous arrays, and passes on the others."""
        compiled = cast(program.Program, self._compiled)
        kinds = [each.kind for each in self._inputs]
        needs_python = self._effects or self._objects or cast(Composite, self._stores).members
        results = None if needs_python else _native_results(self._result)
        if results is None:
            run = self._finishing(compiled.bind(kinds, _decline, Results.TUPLE, has_scalars=True))
        elif self._checker.passes_arguments_on and not self._written:  # The program's own entry checks all.
            return compiled.bind(kinds, otherwise, results, has_scalars=True)
        else:
            run = compiled.bind(kinds, _decline, results, has_scalars=True)
        return self._checker.function(run, otherwise, self._written, self._arrays)

    def _finishing(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """A function of the inputs and then the objects, which runs the program and lets Python finish the call."""
        count = len(self._inputs)

        def run_and_finish(*found: Any) -> Any:
            return self._finished(run, found[:count], found[count:])

        return run_and_finish


def _holding(locks: Sequence[Any], run: Callable[..., Any], *inputs: Any) -> Any:
    """Run the program with these locks held. All calls take them in one order, so that none can deadlock."""
    with ExitStack() as stack:
        for lock in sorted(set(locks), key=id):
            stack.enter_context(lock)
        return run(*inputs)


def _with_effects(receiver: Generator[None, int, None], run: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """Run the program while a receiver takes what it sends. An exception that it raises gets the user's traceback."""
    next(receiver)
    try:
        with sending.to(receiver.send):
            return run(*inputs)
    except effects.Raised as raised:
        error = raised.args[0]
        traceback = raised.args[0].__traceback__
    raise error.with_traceback(traceback)


def _native_results(form: Form) -> Results | None:
    """How native code can give a result of this form, if it can."""

    def is_tensor(member: Form) -> bool:
        return isinstance(member, Array | Scalar)

    if isinstance(form, Fixed) and form.value.value is None:
        return Results.NONE
    if isinstance(form, Composite) and form.shape is tuple and all(map(is_tensor, form.members)):
        return Results.TUPLE
    return Results.ONE if is_tensor(form) else None


def _read_by_python(form: Form, *, is_returned: bool) -> list[bool]:
    """For each tensor of a form, whether building its value reads the elements, as it does a tag or a length."""
    if isinstance(form, Array) or (isinstance(form, Scalar) and is_returned):
        return [False] * len(form.tensor_forms)
    children = form.children if form.tensor_forms else []
    flags = [flag for child in children for flag in _read_by_python(child, is_returned=is_returned)]
    return [True] * (len(form.tensor_forms) - len(flags)) + flags


def _for_python(result: Any, is_needed: bool) -> Any:
    """A GPU's result, on the host if Python needs it there. A NumPy array of rank 0 becomes a scalar."""
    found: Any = result.numpy() if is_needed and isinstance(result, DeviceArray) else result
    is_scalar = issubclass(type_of(found), np.ndarray) and not found.ndim
    return found[()] if is_scalar else found
