"""`np.random.Generator` while tracing. Its state is two small arrays, which each draw reads and writes.

For a generator from outside, those are views of its own memory. So it moves on as it would in Python.
"""

import ctypes
import functools
import inspect
import math
from typing import Any

import numpy as np

from mlc.base.dtypes import F32, F64, U32, U64, Array, is_integer
from mlc.base.errors import ArgumentError, UnsupportedError
from mlc.frontend.arrays.array import MAX_KNOWN, TracedArray, frozen, thawed
from mlc.frontend.arrays.methods import plain_value
from mlc.frontend.functions import routines
from mlc.frontend.functions.sampling import Sampler
from mlc.frontend.numerics import pcg
from mlc.frontend.python import captures, exports, libraries, sequences
from mlc.frontend.python.guards import Source, Step, Test
from mlc.frontend.python.handlers import Handlers
from mlc.frontend.python.session import call, session
from mlc.frontend.python.values import Drawing
from mlc.frontend.tracing import arguments, ops, variables
from mlc.frontend.tracing.dependencies import UnknownValueError
from mlc.frontend.tracing.places import placing
from mlc.frontend.tracing.promotion import array
from mlc.frontend.tracing.trace import current, library_code
from mlc.frontend.tracing.tracer import Traced, Tracer

HANDLERS = Handlers()

_METHODS = frozenset(name for name in vars(Sampler) if not name.startswith("_"))
_HINT = "docs/numpy.md lists the methods that compile."


def _view(owner: Any, address: int, kind: Any) -> Array:
    """An array over the memory of a ctypes type at an address. It keeps the memory's owner alive."""
    memory = kind.from_address(address)
    memory.owner = owner
    return np.asarray(memory)


def _words(bits: Any) -> Array:
    """A view of PCG64's state and increment, as four uint64. Its C struct starts with their address."""
    address = ctypes.c_void_p.from_address(bits.ctypes.state_address).value or 0
    return _view(bits, address, ctypes.c_uint64 * 4).view(U64)


def _spare(bits: Any) -> Array:
    """A view of the next two uint32 of PCG64's struct: whether 32 bits are left from the last draw, and those bits."""
    address = bits.ctypes.state_address + ctypes.sizeof(ctypes.c_void_p)
    return _view(bits, address, ctypes.c_uint32 * 2).view(U32)


def is_compiled(value: Any) -> bool:
    """Whether the value is a `np.random.Generator` on PCG64, the only stream that mlc compiles."""
    return type(value) is np.random.Generator and type(value.bit_generator) is np.random.PCG64


def captured(source: Source, generator: Any) -> "Generator":
    """Capture a generator from outside. Its state becomes two inputs, and each call holds its lock."""
    if session().plan.is_module:
        hint = "Pass a seed, and call np.random.default_rng(seed) in the function."
        raise UnsupportedError("a module cannot draw from a Generator outside it", hint=hint)
    captures.guard(source, Test.HAS_TYPE, np.random.Generator)
    bits = source.attribute("bit_generator")
    captures.guard(bits, Test.HAS_TYPE, np.random.PCG64)
    state = [captures.capture(bits.then(Step.CALL, view), view(generator.bit_generator)) for view in (_words, _spare)]
    lock = bits.attribute("lock")
    session().objects.append(lock)
    session().locks.append(lock)
    return Generator(state, source=source)


@HANDLERS.handles(np.random.default_rng)
def _default_rng(seed: Any = None) -> Any:
    """`np.random.default_rng`. The program itself seeds the generator if the seed is a run-time integer."""
    if isinstance(seed, Generator):
        return seed
    if not isinstance(seed, Traced) or seed.ndim or exports.is_known(seed):
        made = libraries.call_library(np.random.default_rng, (seed,), {})
        if not is_compiled(made) or not isinstance(seed, int | np.integer | Traced | list | tuple):
            return made
        return Generator([TracedArray.of(view(made.bit_generator).copy()) for view in (_words, _spare)], own=made)
    with placing(), library_code():
        number = array(frozen(seed))
        if not is_integer(number.dtype):
            raise ArgumentError(f"a seed is an integer, not {number.dtype}")
        arguments.require(number >= 0, "a seed cannot be negative")
        return Generator(thawed(routines.call(pcg.seeded, ops.cast(number, U64))))


class Generator(Drawing):
    """What stands for a `np.random.Generator` while tracing.

    If the seed is known, `own` is NumPy's generator for it, which makes the draws that can be made while tracing.
    """

    def __init__(self, state: list[Any], source: Source | None = None, own: Any = None) -> None:
        self.python_type = np.random.Generator
        self.birth = variables.now() if source is None else -1
        self.source = source
        self._state = state
        self._own = own
        self.has_known_seed = own is not None

    def lend(self, wanted: str) -> Any:
        if self._own is None:
            raise UnsupportedError(
                f"this Generator's state is known only at run time, so it cannot be {wanted}", hint=_HINT
            )
        sequences.require_own(self.birth, "this Generator")
        for view, part in zip((_words, _spare), self._state, strict=True):
            view(self._own.bit_generator)[:] = plain_value(part, wanted, _HINT)
        return self._own

    def take_back(self) -> None:
        for view, part in zip((_words, _spare), self._state, strict=True):
            part.write(view(self._own.bit_generator).copy())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.random.Generator, name):
            raise AttributeError(f"'Generator' object has no attribute {name!r}")
        if name == "bit_generator":
            raise UnsupportedError("a Generator's bit_generator cannot be used inside jit", hint=_HINT)
        return functools.partial(_method, self, name)

    def is_at_hand(self) -> bool:
        """Whether NumPy can draw now: the seed and the state are known, and no loop or branch is open."""
        return self._own is not None and not current().is_nested and exports.is_known(self._state)

    def sampled(self, name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Tracer:
        """Trace a draw by the sampler's method of this name, and advance the state."""
        words, spare = self._state
        with library_code():
            sampler = Sampler([*array(frozen(words)), *array(frozen(spare))])
            sample = getattr(sampler, name)(*frozen(args), **frozen(options))
        low, high, _, _, has_half, half = sampler.state
        words[0], words[1], spare[0], spare[1] = low, high, has_half, half
        return sample


def _method(generator: Generator, name: str, /, *args: Any, **options: Any) -> Any:
    """Call a method of a generator.

    NumPy makes a small draw whose state and arguments are known. Any other is compiled. If mlc cannot compile it and
    the seed is known, NumPy makes it after all.
    """
    by_numpy = functools.partial(libraries.call_library, generator, args, options, method=name)
    is_small = _count(name, args, options) <= MAX_KNOWN
    if is_small and generator.is_at_hand() and exports.is_known((args, options)):
        return by_numpy()
    try:
        return _compiled(generator, name, args, options)
    except UnsupportedError as refusal:
        if isinstance(refusal, UnknownValueError) or not generator.has_known_seed:
            raise
        return by_numpy()


def _compiled(generator: Generator, name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if name == "shuffle":
        return _shuffle(generator, *args, **options)
    if name not in _METHODS:
        raise UnsupportedError(f"Generator.{name} is not supported", hint=_HINT)
    return _draw(generator, name, args, options)


def _bound(name: str, args: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a generator's method by name. NumPy takes the sampler's parameters, and then `out`."""
    names = [*list(inspect.signature(getattr(Sampler, name)).parameters)[1:], "out"]
    if len(args) > len(names) or any(key in names[: len(args)] or key not in names for key in options):
        raise ArgumentError(f"these are not the arguments of Generator.{name}")
    return dict(zip(names, args, strict=False)) | options


def _count(name: str, args: tuple[Any, ...], options: dict[str, Any]) -> int:
    """How many samples a call asks for. A size that is known only at run time counts as 1."""
    size = _bound(name, args, options).get("size") if name in _METHODS else None
    return math.prod(n for n in (size if isinstance(size, tuple | list) else [size]) if type(n) is int)  # pyright: ignore


def _draw(generator: Generator, name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Trace a draw, and give it as NumPy would: as an array, a NumPy scalar or a Python number."""
    given = _bound(name, args, options)
    if name == "multivariate_normal" and given.get("method") != "cholesky" and "cov" in given:
        wanted = "the covariance of multivariate_normal, unless method='cholesky'"
        given["cov"] = exports.Loan().plain(given["cov"], wanted)
    out = given.pop("out", None)
    if out is not None:
        return _draw_into(out, generator, name, given)
    sample = generator.sampled(name, (), given)
    if given.get("size") is not None or sample.ndim:
        return TracedArray.holding(sample, None) if not sample.ndim else thawed(sample)
    is_numpy_integer = name == "integers" and given.get("dtype") not in (int, bool)
    is_array_element = name == "choice" and np.ndim(given["a"]) > 0
    if is_numpy_integer or is_array_element:
        return sample
    python_dtype = F64 if sample.dtype == F32 else sample.dtype
    return ops.cast(sample, python_dtype).with_weak(True)


def _draw_into(out: Any, generator: Generator, name: str, given: dict[str, Any]) -> Any:
    """Trace a draw that fills `out`, which only `random` and the `standard_` methods take."""
    if not isinstance(out, TracedArray) or not (name == "random" or name.startswith("standard_")):
        raise ArgumentError(f"this is no out= for Generator.{name}")
    if out.ndim > 1 and not call(getattr, call(getattr, out, "flags"), "c_contiguous"):
        raise UnsupportedError("random numbers go only into an out= that is in row-major order")
    size = out.shape if given.get("size") is None else given["size"]
    sample = generator.sampled(name, (), {**given, "size": size})
    if sample.dtype != out.dtype:
        raise ArgumentError(f"out= must be of {sample.dtype}, not {out.dtype}")
    with library_code():
        out.write(arguments.with_shape(sample, out.sizes, "size and out="))
    return out


def _shuffle(generator: Generator, x: Any, axis: int = 0) -> None:
    if not isinstance(x, TracedArray):
        raise UnsupportedError("Generator.shuffle takes an array here", hint="Shuffle np.array of a list.")
    if not x.ndim:
        raise ArgumentError("an array of rank 0 cannot be shuffled")
    x.require_writeable()
    x.write(generator.sampled("permutation", (x, axis), {}))
