"""Visiting ops in program order. xDSL's own `walk` passes each through three generators for each level of nesting."""

from collections.abc import Iterator

from xdsl.ir import Block, Operation, Region


def walk(root: Operation | Region | Block) -> Iterator[Operation]:
    """An op and all that it holds, or the ops of a region or a block and all that they hold."""
    if isinstance(root, Region):
        pending = _first_ops((root,))
    elif isinstance(root, Block):
        pending = [root.first_op]
    else:
        yield root
        pending = _first_ops(root.regions)
    while pending:
        op = pending.pop()
        while op is not None:
            following = op.next_op
            yield op
            if op.regions:
                pending += [following, *_first_ops(op.regions)]
                break
            op = following


def _first_ops(regions: tuple[Region, ...]) -> list[Operation | None]:
    """The first op of each block, the last block first."""
    return [block.first_op for region in regions for block in region.blocks][::-1]
