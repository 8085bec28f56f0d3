"""Moving the elements that a mask keeps to the front of each row."""

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr, minimum
from mlc.base.dtypes import BOOL, I32, I64
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Index
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.kernels.elements import Elements

CHUNK = 2048  # elements, which fit the stack and the first-level cache


def compress(elements: Elements, op: ten.CompressOp, out: Buffer) -> None:
    """Build the loops of a `ten.compress`. A long row is counted first, so that each chunk knows where to write."""
    k = elements.k
    shape = elements.sizes.shape(op.result)
    *outer, length = elements.sizes.shape(op.input)
    size = shape[-1]
    if 0 in shape:
        return

    def pack(row: Index, first: Expr, count: Expr, start: Expr) -> Expr:
        values, keep = (k.scratch(min(length.bounds[1], CHUNK), dtype) for dtype in (op.dtype, BOOL))
        with k.parallel(0, count) as i:
            values[i], keep[i] = (elements.at(operand, (*row, first + i)) for operand in (op.input, op.keep))
        kept = k.var(k.const(0, I32))
        with k.range(0, count) as i:  # without a branch: what is not kept is overwritten
            values[kept.value.as_index()] = values[i]
            kept.value += keep[i].astype(I32)
        with k.parallel(0, minimum(kept.value.as_index(), count, size - start)) as i:
            out[algebra.linearize((*row, start + i), shape)] = values[i]
        return minimum(kept.value.as_index(), size)

    def fill_up(row: Index, kept: Expr) -> None:
        with k.parallel(0, minimum(size - kept, size)) as i:
            out[algebra.linearize((*row, kept + i), shape)] = 0

    if length.bounds[1] <= CHUNK:
        with k.grid(outer) as row:
            fill_up(row, ZERO if length == 0 else pack(row, ZERO, length, ZERO))
        return

    rows = algebra.product(outer)
    chunks = algebra.ceildiv(length, CHUNK)
    counts, starts = k.scratch(rows * chunks, I32), k.scratch(rows * chunks, I64)

    def chunk_of(item: Expr) -> tuple[Index, Expr, Expr]:
        first = item % chunks * CHUNK
        return algebra.delinearize(item // chunks, outer), first, minimum(CHUNK, length - first)

    with k.parallel(0, rows * chunks) as item:
        row, first, count = chunk_of(item)
        (counts[item],) = k.reduce(
            Combiner.ADD, 0, count, lambda i: [elements.at(op.keep, (*row, first + i)).astype(I32)]
        )
    with k.parallel(0, rows) as number:
        total = k.var(k.const(0, I64))
        with k.range(0, chunks) as chunk:
            starts[number * chunks + chunk] = total.value
            total.value += counts[number * chunks + chunk].astype(I64)
        fill_up(algebra.delinearize(number, outer), minimum(total.value.as_index(), size))
    with k.parallel(0, rows * chunks) as item, k.when(counts[item].ne(0) & (starts[item] < Val.of_index(k, size))):
        pack(*chunk_of(item), starts[item].as_index())
