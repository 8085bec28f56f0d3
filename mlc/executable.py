"""Compiling a module, and calling the result."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mlc.base import target as targets
from mlc.base.errors import ArgumentError, DomainError
from mlc.base.spec import Port, in_order
from mlc.modules.compiled import Compiled
from mlc.modules.module import Module
from mlc.programs import check_target, new_program, shared_program
from mlc.runtime import labels
from mlc.sharing import Shared
from mlc.state import State, visible_inputs, visible_outputs

if TYPE_CHECKING:
    from mlc.profiling import Profile, Profiler
    from mlc.runtime.cuda.program import DeviceProgram
    from mlc.runtime.program import Program


class Executable(Compiled):
    """A compiled module. Call it with its inputs, by position or by name: one result is an array, several a tuple.

    It keeps the module's state from one call to the next, so that is neither among its inputs nor its results.
    """

    # `__call__` is a slot, so that a call goes straight to native code with no Python frame on the way.
    __slots__ = (
        "__call__",
        "__weakref__",
        "_input_names",
        "_output_names",
        "_profiler",
        "_program",
        "_state",
        "_target",
    )
    __call__: Callable[..., Any]

    def __init__(self, module: Module, target: str = "cpu", seed: int | None = None) -> None:
        program = new_program(module, target)
        self._hold(module, target, State.initial(module, seed) if module.state else None)
        self._link(program)

    def _hold(self, module: Module, target: str, state: State | None = None) -> None:
        """Set the fields that need no machine code."""
        self._module = module
        self._target = target
        self._state = state
        self._input_names = dict.fromkeys(port.name for port in self.inputs)
        self._output_names = [port.name for port in self.outputs]
        self._program: Program | DeviceProgram | None = None
        self._profiler: Profiler | None = None

    def _link(self, program: Program | DeviceProgram) -> None:
        """Make calls go to this program, through the state and the tables of labels where the module has them."""
        self._program = program
        names = self._output_names
        if self._state is None:
            function = program.function(as_tuple=len(names) != 1)
        else:
            function = self._state.threaded_through(program.function(as_tuple=True), as_tuple=len(names) != 1)
        self.__call__ = labels.looking_up(function, names, self._module.label_tables)

    @staticmethod
    def _deferred(module: Module, target: str, state: State | None = None) -> Executable:
        """An executable that compiles at its first call, so that a scheduler which only passes it on never does."""
        executable = Executable.__new__(Executable)
        executable._hold(module, target, state)
        executable.__call__ = executable._first_call
        return executable

    def _first_call(self, /, *positional: Any, **named: Any) -> Any:
        self._link(shared_program(self._module, self._target))
        return self(*positional, **named)

    @property
    def inputs(self) -> tuple[Port, ...]:
        return visible_inputs(self._module)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return visible_outputs(self._module)

    def reset(self) -> None:
        """Restore the state to what it was before the first call."""
        if self._state is not None:
            self._state.reset()

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The results by name, for the inputs by name."""
        if not isinstance(inputs, (dict, Mapping)):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise ArgumentError(f"run takes a dict of inputs by name, not a {type(inputs).__name__}")
        names = self._input_names
        is_complete = names.keys() == inputs.keys()
        results = self(*(map(inputs.__getitem__, names) if is_complete else in_order(self.inputs, (), inputs)))
        if len(self._output_names) == 1:
            return {self._output_names[0]: results}
        return dict(zip(self._output_names, results, strict=True))

    def profile(self, /, *positional: Any, **named: Any) -> Profile:
        """The time that each kernel takes on these inputs. The first use compiles the code between the kernels again.

        The state stays as it is.
        """
        from mlc.profiling import Profiler

        inputs = in_order(self.inputs, positional, named)
        if self._profiler is None:
            self._profiler = Profiler(self._program or shared_program(self._module, self._target), self._target)
        return self._profiler.profile(inputs if self._state is None else self._state.completed(inputs))

    def __copy__(self) -> Executable:
        """The same machine code, with state of its own that starts from this one's."""
        twin = Executable._deferred(self._module, self._target, self._state and self._state.copy())
        twin._profiler = self._profiler
        if self._program is not None:
            twin._link(self._program)
        return twin

    def __deepcopy__(self, memo: Any) -> Executable:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        from mlc.modules import archive

        source = archive.encode(self._module.ir), self._target, self._module.is_trusted  # no code: the CPU may differ
        return (_unpickle, source) if self._state is None else (_unpickle_with_state, (*source, self._state.on_host()))

    def __repr__(self) -> str:
        def listed(ports: Sequence[Port]) -> str:
            return ", ".join(f"{port.name}: {port.dtype}{list(port.shape)}" for port in ports)

        place = "" if self._target == "cpu" else f" on {self._target}"
        return f"<mlc.Executable ({listed(self.inputs)}) -> ({listed(self.outputs)}){place}>"


_executables = Shared[Executable]()


def _unpickle(data: bytes, target: str, is_trusted: bool) -> Executable:
    """The executable for a pickled module. Equal pickles share one, which compiles at its first call."""

    def decode() -> Executable:
        from mlc.modules import archive

        module = Module(archive.decode(data, "<pickle>"), is_trusted=is_trusted)
        return Executable._deferred(module, target)  # pyright: ignore[reportPrivateUsage]

    return _executables.get((hashlib.sha256(data).digest(), target, targets.host(), is_trusted), decode)


def _unpickle_with_state(data: bytes, target: str, is_trusted: bool, arrays: Mapping[str, Any]) -> Executable:
    """A new executable with this state. It shares the module and the machine code with those of equal pickles."""
    module = _unpickle(data, target, is_trusted)._module  # pyright: ignore[reportPrivateUsage]
    return Executable._deferred(module, target, State(module, arrays))  # pyright: ignore[reportPrivateUsage]


def compile(module: Module, *, target: str = "cpu", seed: int | None = None) -> Executable:
    """Compile a module, at any stage of lowering, to native code. `seed` fixes the numbers of its random operators."""
    check_target(target)
    return Executable(module, target, None if seed is None else _checked_seed(seed))


def _checked_seed(seed: Any) -> int:
    if isinstance(seed, bool) or not hasattr(seed, "__index__"):
        raise ArgumentError(f"seed must be an int, not {seed!r}")
    if not 0 <= operator.index(seed) < 2**64:
        raise DomainError(f"seed must be from 0 to 2**64 - 1, not {seed}")
    return operator.index(seed)
