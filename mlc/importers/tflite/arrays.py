"""Operators that make, reshape, cut, join and index arrays."""

from typing import Any

from mlc.base import algebra
from mlc.base.dtypes import I64, is_signed
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.operators import blocks, lookups, ranges, slicing
from mlc.importers.tflite.node import OPERATORS, Node, computes, moves
from mlc.importers.values import Value

_ALL = slice(None)
_MASKS = ("beginMask", "endMask", "ellipsisMask", "newAxisMask", "shrinkAxisMask")


@OPERATORS.register("SHAPE")
def shape(node: Node) -> Value:
    return values.shape_of(node.value(0), node.outputs[0].dtype)


@OPERATORS.register("DENSIFY")
def densify(node: Node) -> Value:
    """Pass the operand on, since a sparse constant is made dense as it is read."""
    return node.value(0)


@OPERATORS.register("RANK")
def rank(node: Node) -> Value:
    return values.symbolic(node.value(0).ndim, node.outputs[0].dtype)


@OPERATORS.register("BROADCAST_ARGS")
def broadcast_args(node: Node) -> Value:
    return values.symbolic(fn.broadcast_shapes(node.sizes(0), node.sizes(1)), node.outputs[0].dtype)


@computes("FILL")
def fill(node: Node) -> Tracer:
    return fn.full(node.sizes(0), ops.reshape(node[1], ()))


@computes("RANGE")
def range_(node: Node) -> Tracer:
    ranges.require_direction(*node.operands)
    if is_signed(node.value(0).dtype):
        return fn.arange(*(node.sizes(position)[0] for position in range(3)))
    start, limit, delta = (ops.reshape(x, ()) for x in node.tensors)
    if all(map(values.is_known, node.operands)):
        start, limit, delta = (x.reshape(()) for x in node.operands)
    count = values.folded(lambda: ops.cast(fn.ceil(values.tensor((limit - start) / delta)), I64), node.operands)
    return start + ops.iota((arguments.count(count, "the length of a range"),), 0, node[0].dtype) * delta


@computes("ONE_HOT")
def one_hot(node: Node) -> Tracer:
    return lookups.one_hot(node[0], node.sizes(1)[0], node[2], node[3], node.option("axis"))


@moves("RESHAPE")
def reshape(node: Node) -> Tracer:
    """Reshape to the sizes in the second operand. Old files have them among the options, where [0] means a scalar."""
    x = node[0]
    if node.has(1) and node.value(1).ndim == 1:
        sizes: list[Any] = node.sizes(1)
    else:
        stated = node.option("newShape", None)
        sizes = [] if stated is None or list(stated) == [0] else stated.tolist()
    wanted = [arguments.integer(size, "a size") for size in sizes]
    if not node.has(1) or not isinstance(node.value(1), Tracer):
        return fn.reshape(x, sizes)
    # Which size is the -1 is known only at run time.
    rest = algebra.product(x.sizes) // algebra.maximum(algebra.product(algebra.maximum(n, -n) for n in wanted), 1)
    return ops.reshape(x, [n + algebra.less(n, 0) * (rest + 1) for n in wanted])


@moves("SQUEEZE")
def squeeze(node: Node) -> Tracer:
    axes = node.option("squeezeDims", None)
    return fn.squeeze(node[0], None if axes is None or not len(axes) else tuple(axes))


@moves("EXPAND_DIMS")
def expand_dims(node: Node) -> Tracer:
    return fn.expand_dims(node[0], node.axis(1))


@moves("TRANSPOSE")
def transpose(node: Node) -> Tracer:
    return fn.transpose(node[0], node.ints(1, "the permutation"))


@moves("REVERSE_V2")
def reverse(node: Node) -> Tracer:
    return fn.flip(node[0], node.ints(1, "the axes"))


@moves("REVERSE_SEQUENCE")
def reverse_sequence(node: Node) -> Tracer:
    return lookups.reverse_sequence(node[0], node[1], node.option("seqDim"), node.option("batchDim"))


@moves("BROADCAST_TO")
def broadcast_to(node: Node) -> Tracer:
    return fn.broadcast_to(node[0], node.sizes(1))


@moves("TILE")
def tile(node: Node) -> Tracer:
    return fn.tile(node[0], node.sizes(1))


@moves("CONCATENATION", data=_ALL)
def concatenation(node: Node) -> Tracer:
    return node.activated(fn.concatenate(node.tensors, node.option("axis")))


@moves("PACK", data=_ALL)
def pack(node: Node) -> Tracer:
    return fn.stack(node.tensors, node.option("axis"))


@moves("UNPACK")
def unpack(node: Node) -> Any:
    x = node[0]
    axis = arguments.axis(node.option("axis"), node[0].ndim)
    x = arguments.with_shape(x, ops.resized(x.sizes, axis, len(node.outputs)), "the array and its pieces")
    return fn.unstack(x, axis=axis)


@moves("SPLIT", data=slice(1, 2))
def split(node: Node) -> Any:
    return fn.split(node[1], len(node.outputs), node.axis(0))


@moves("SPLIT_V")
def split_v(node: Node) -> Any:
    return slicing.split_by_sizes(node[0], node.sizes(1), node.axis(2))


@moves("SLICE")
def slice_(node: Node) -> Tracer:
    return slicing.slice_by_size(node[0], node.sizes(1), node.sizes(2))


@moves("STRIDED_SLICE")
def strided_slice(node: Node) -> Tracer:
    begin = node.sizes(1)
    end = node.sizes(2)
    masks = slicing.SliceMasks(*map(node.option, _MASKS))
    if node.option("offset"):
        end = [start + length for start, length in zip(begin, end, strict=True)]
    return node[0][slicing.strided_index(begin, end, node.ints(3, "the strides"), masks)]


@moves("DYNAMIC_UPDATE_SLICE", data=slice(2))
def dynamic_update_slice(node: Node) -> Tracer:
    """Replace a slice of the first operand with the second. The start moves as far as it must for the update to fit."""
    x = node[0]
    update = node[1]
    asked = node.exprs(2)
    room = [whole - part for whole, part in zip(x.sizes, update.sizes, strict=True)]
    starts = [algebra.maximum(algebra.minimum(start, last), 0) for start, last in zip(asked, room, strict=True)]
    return ops.update_window(x, update, starts, [1] * x.ndim)


@computes("PAD", "PADV2")
def pad(node: Node) -> Tracer:
    return fn.pad(node[0], node.pairs(1), constant_values=ops.reshape(node[2], ()) if node.has(2) else 0)


@moves("MIRROR_PAD")
def mirror_pad(node: Node) -> Tracer:
    return fn.pad(node[0], node.pairs(1), "symmetric" if node.option("mode") else "reflect")


@moves("GATHER")
def gather(node: Node) -> Tracer:
    return lookups.gather(node[0], lookups.not_negative(node[1]), node.option("axis"), node.option("batchDims"))


@moves("EMBEDDING_LOOKUP", data=slice(1, 2))
def embedding_lookup(node: Node) -> Tracer:
    return lookups.gather(node[1], lookups.not_negative(node[0]))


@moves("GATHER_ND")
def gather_nd(node: Node) -> Tracer:
    return lookups.gather_nd(node[0], lookups.not_negative(node[1]))


@computes("SCATTER_ND")
def scatter_nd(node: Node) -> Tracer:
    return lookups.scatter_nd(fn.zeros(node.sizes(2), node[1].dtype), lookups.not_negative(node[0]), node[1], "add")


@computes("SPARSE_TO_DENSE")
def sparse_to_dense(node: Node) -> Tracer:
    return lookups.sparse_to_dense(node[0], node.sizes(1), node[2], ops.reshape(node[3], ()))


@computes("WHERE")
def where(node: Node) -> Tracer:
    return fn.argwhere(node[0])


@computes("UNIQUE")
def unique(node: Node) -> tuple[Tracer, Tracer]:
    """The distinct elements in the order of their first appearance, and each element's number among them."""
    found, first, inverse = fn.unique(node[0], return_index=True, return_inverse=True)
    order = fn.argsort(first)
    return found[order], fn.argsort(order)[inverse]


@computes("MATRIX_DIAG")
def matrix_diag(node: Node) -> Tracer:
    return fn.where(fn.eye(node[0].shape[-1], dtype=bool), node[0][..., None], 0)


@computes("MATRIX_SET_DIAG")
def matrix_set_diag(node: Node) -> Tracer:
    positions = ops.iota(node[1].sizes[-1:])
    return node[0].at[..., positions, positions].set(node[1])


@computes("SPACE_TO_BATCH_ND")
def space_to_batch(node: Node) -> Tracer:
    return blocks.space_to_batch(node[0], node.ints(1, "the block's shape"), node.pairs(2))


@moves("BATCH_TO_SPACE_ND")
def batch_to_space(node: Node) -> Tracer:
    return blocks.batch_to_space(node[0], node.ints(1, "the block's shape"), node.pairs(2))


@moves("SPACE_TO_DEPTH")
def space_to_depth(node: Node) -> Tracer:
    return blocks.space_to_depth(node[0], node.option("blockSize"))


@moves("DEPTH_TO_SPACE")
def depth_to_space(node: Node) -> Tracer:
    return blocks.depth_to_space(node[0], node.option("blockSize"))
