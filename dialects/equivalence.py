"""When two pieces of IR are the same program.

xDSL's own test ignores result types, so it would take a cast to i8 and a cast to i32 for the same op.
"""

from collections.abc import Hashable, Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from mlc.base.algebra import Expr
from mlc.dialects import signature, state
from mlc.dialects.index import IndexedOp, placeholder

_NAMES = frozenset(["sym_name", "arg_attrs", "res_attrs"])


def fingerprint(root: Operation) -> tuple[Hashable, ...]:
    """Equal for two functions exactly when they differ in nothing but names and locations."""
    numbers: dict[SSAValue | Block, int] = {}
    symbols: dict[SSAValue, Expr] = {}

    def number(item: SSAValue | Block) -> int:
        return numbers.setdefault(item, len(numbers))

    def symbol(value: SSAValue) -> Expr:
        return symbols[value]

    def define(value: SSAValue) -> Hashable:
        if value.type.name == "index":
            symbols[value] = placeholder(len(symbols))
        return number(value), value.type

    def describe(op: Operation) -> Iterator[Hashable]:
        ignored = _NAMES if op is root else ("exprs",)
        yield op.name, frozenset(item for item in op.properties.items() if item[0] not in ignored)
        yield frozenset(op.attributes.items()), tuple(map(number, op.successors))
        # An op may list its symbols in any order, so compare what its expressions mean.
        yield op.read(symbol) if isinstance(op, IndexedOp) else None
        yield tuple(map(number, op.plain_operands if isinstance(op, IndexedOp) else op.operands))
        for region in op.regions:
            for block in region.blocks:
                yield "block", number(block), *map(define, block.args)
                for inner in block.ops:
                    yield from describe(inner)
            yield "end"
        yield tuple(map(define, op.results))

    return tuple(describe(root))


def structurally_equal(a: ModuleOp, b: ModuleOp) -> bool:
    def equal_sizes(function: Operation) -> list[int | None]:
        """For each size of each input, the first with the same name."""
        ports = signature.inputs(function) if signature.is_public(function) else ()
        sizes = [size for port in ports for size in port.shape]
        return [sizes.index(size) if isinstance(size, str) else position for position, size in enumerate(sizes)]

    def labels(function: Operation) -> list[tuple[str, ...] | None]:
        tables = signature.labels(function) if signature.is_public(function) else {}
        return [tables.get(port.name) for port in signature.outputs(function)] if tables else []

    def paired(function: Operation) -> list[tuple[int, int]]:
        """The positions of each result that is state, and of its input."""
        if not signature.is_public(function) or not (pairs := state.pairs(function)):
            return []
        inputs, outputs = ([port.name for port in ports(function)] for ports in (signature.inputs, signature.outputs))
        return [(outputs.index(result), inputs.index(target)) for result, target in pairs.items()]

    def describe(module: ModuleOp) -> list[Hashable]:
        return [(fingerprint(op), *equal_sizes(op), *labels(op), *paired(op)) for op in module.ops]

    return describe(a) == describe(b)
