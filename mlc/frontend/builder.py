"""Building a module input by input."""

import re
from collections.abc import Generator, Iterable, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Self, cast

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from mlc.base import algebra
from mlc.base.algebra import MAX_SIZE, Expr, Var
from mlc.base.errors import ArgumentError, DomainError
from mlc.base.spec import Port, Size, Spec
from mlc.dialects import signature, types
from mlc.dialects import state as pairing
from mlc.dialects import tensor as ten
from mlc.dialects.tensor.base import addressable
from mlc.frontend.arrays.array import frozen, thawed
from mlc.frontend.tracing import index_checks, promotion, trees
from mlc.frontend.tracing.labels import Labelled
from mlc.frontend.tracing.places import current_location, placing
from mlc.frontend.tracing.promotion import ArrayLike
from mlc.frontend.tracing.trace import Trace, library_code, recording, state
from mlc.frontend.tracing.tracer import Tracer
from mlc.modules.module import Module
from mlc.reference.ops import enforce


class Builder:
    """Records array functions into a module.

    Inside `with`, every mlc call records into it. Outside, a call records into the builder of its operands.
    """

    def __init__(self) -> None:
        self._trace = Trace()
        self._inputs: dict[str, Port] = {}
        self._named_sizes: dict[str, Expr] = {}
        self._entered: list[ExitStack] = []

    def __enter__(self) -> Self:
        self._require_open()
        self._entered.append(ExitStack())
        self._entered[-1].enter_context(recording(self._trace))
        return self

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().close()

    def input(self, name: str, shape: Size | Iterable[Size], dtype: Any) -> Any:
        """Add an input. A size is an int, None, or a name; sizes with the same name are equal."""
        with placing():
            self._require_open()
            spec = Spec(shape, dtype)
            block = self._trace.root.block
            _require_new_name(name, self._inputs, "input")
            static = tuple(size if isinstance(size, int) else None for size in spec.shape)
            for required in addressable(tuple(algebra.expr(size or 1) for size in static)):
                enforce(required)
        argument = block.insert_arg(types.tensor_type(static, spec.dtype), len(block.args))
        argument.name_hint = _identifier(name)
        self._inputs[name] = Port(name, spec.shape, spec.dtype)
        sizes = self._trace.sizes.shapes[argument] = tuple(
            algebra.expr(size) if isinstance(size, int) else self._dynamic_size(ten.DimOp(argument, axis), size)
            for axis, size in enumerate(spec.shape)
        )
        return self._for_caller(Tracer(self._trace.root, argument, sizes, spec.dtype))

    def constant(self, value: ArrayLike, dtype: Any = None) -> Any:
        """A copy of an array, as part of the program."""
        with placing(), recording(self._trace):
            self._require_open()
            return self._for_caller(promotion.array(frozen(value), promotion.optional_dtype(dtype)))

    def _for_caller(self, x: Tracer) -> Any:
        """The tracer as the caller expects it: immutable for mlc's own code, and a writable array for a user."""
        with recording(self._trace):
            return x if state.in_library else thawed(x)

    def finish(self, /, *results: Any, **named: Any) -> Module:
        """The module with these results, which may be nested in tuples, lists and dicts. It ends the builder's use."""
        return self.finish_with_writes(results, named, {})

    @property
    def input_names(self) -> list[str]:
        """Internal. The names of the inputs, in order."""
        return list(self._inputs)

    def finish_with_state(
        self, named: Mapping[str, Any], following: Mapping[str, Tracer], written: Mapping[int, Tracer] | None = None
    ) -> Module:
        """Internal. Finish a module that has state.

        `following` maps the name of each input that is state to its value for the next call.
        """
        results = dict(named)
        paired = dict[str, str]()
        for target, value in following.items():
            name = f"{target}.next"
            while name in results:
                name += ".next"
            results[name] = value
            paired[name] = target
        module = self.finish_with_writes((), results, written or {})
        if paired:
            pairing.mark(cast(func.FuncOp, signature.entry_function(module.ir)), paired)
        return module

    def finish_with_writes(self, results: Any, named: Mapping[str, Any], written: Mapping[int, Tracer]) -> Module:
        """Internal. Finish a module that may write its inputs.

        `written` maps an input's position to its new contents, which become a further result that is marked as a write.
        """
        trace = self._trace
        with placing(), recording(trace):
            self._require_open()
            if trace.is_nested:
                raise DomainError("a builder cannot finish inside a loop or a branch")
            leaves = trees.flatten(frozen(results))[0]
            outputs = {f"output{position}": leaf for position, leaf in enumerate(leaves)}
            leaves, structure = trees.flatten(frozen(named))
            for path, leaf in zip(structure.paths(), leaves, strict=True):
                name = ".".join(map(str, path))
                _require_new_name(name, outputs, "output")
                outputs[name] = leaf
            writes: dict[str, str] = {}
            for position, contents in written.items():
                name = target = list(self._inputs)[position]
                while name in outputs:
                    name += ".written"
                outputs[name] = contents
                writes[name] = target
            tables = {name: leaf.labels for name, leaf in outputs.items() if isinstance(leaf, Labelled)}
            arrays = [frozen(leaf.indices) if isinstance(leaf, Labelled) else leaf for leaf in outputs.values()]
            trace.add(func.ReturnOp(*[trace.value(promotion.array(leaf)) for leaf in arrays]))
        index_checks.settle(trace)
        trace.close()
        function = signature.program(trace.root.block, list(self._inputs.values()), list(outputs), tables, writes)
        function.location = current_location()
        return Module(ModuleOp([function]), is_trusted=trace.is_trusted)

    def _require_open(self) -> None:
        if not self._trace.root.is_open:
            raise DomainError("this builder has finished", hint="Make a new Builder for each module.")

    def _dynamic_size(self, dim: ten.DimOp, name: str | None) -> Expr:
        """Add the op that reads an input's dynamic size, and give its variable. Sizes of one name share the first."""
        dim.location = current_location()
        self._trace.root.block.add_op(dim)
        size = self._trace.sizes.known[dim.result] = Var(dim.result, 0, MAX_SIZE).expr
        if name is None:
            return size
        dim.result.name_hint = _identifier(name)
        return self._named_sizes.setdefault(name, size)


@contextmanager
def building() -> Generator[Builder]:
    """An open builder for mlc's own code, which works on immutable tracers."""
    with library_code(), Builder() as builder:
        yield builder


def _require_new_name(name: Any, taken: Iterable[str], what: str) -> None:
    if not isinstance(name, str) or not name:
        raise ArgumentError(f"the name of an {what} must be a string that is not empty, not {name!r}")
    if name in taken:
        raise DomainError(f"there is already an {what} named {name!r}")


def _identifier(name: str) -> str:
    """The nearest name that an SSA value can have. xDSL would drop a number that follows an underscore."""
    word = re.sub(r"[^A-Za-z0-9_]", "_", name)
    word = re.sub(r"_+(?=\d)", "", word)
    return re.sub(r"^(?![A-Za-z])", "v", word)
