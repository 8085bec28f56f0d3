"""The loops of sort, argsort and top-k. The algorithm depends on the length of a row.

- A very short row goes through a network in registers, and the vectoriser runs several rows at once.
- A longer one is read once, through whatever was fused into it, into records in scratch memory, and merge-sorted there.
  If only a few are wanted, the worst of the best so far filters the rest of the row.
- A long one is cut into chunks, which threads sort like that. The threads then share each level of merges.

The operand is only ever read, and a row's result is written after that, so the two may be the same memory.
"""

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr, ceildiv, less, minimum
from mlc.base.dtypes import BOOL, I32, I64, is_float
from mlc.base.target import Target
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Index, interleave, is_network_sort
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.ordering.networks import sort_scalars
from mlc.lowering.kernels.ordering.records import Order, Records, first_where
from mlc.lowering.kernels.ordering.runs import Runs

CHUNK_VECTORS = 256  # a chunk's scratch memory then fits the second-level cache
FILTERED_CHUNK = 1 << 17  # elements; the filter must be tightened anew in each chunk
BLOCK = 64  # elements that the filter tests at once


def sort(elements: Elements, op: ten.OrderingOp, out: Buffer, target: Target) -> None:
    if 0 not in elements.sizes.shape(op.result) and 0 not in elements.sizes.shape(op.operands[0]):
        rows = Rows(elements, op, out)
        if is_network_sort(op, elements.sizes):
            rows.sort_in_registers()
        else:
            _MergeSort(rows, target).run()


class Rows:
    """The operand and the result, as rows along the sorted axis."""

    def __init__(self, elements: Elements, op: ten.OrderingOp, out: Buffer) -> None:
        self.elements = elements
        self.k = elements.k
        self.op = op
        self.out = out
        self.order = Order(op)
        axis = op.axis.data
        self.shape = elements.sizes.shape(op.result)
        self.others = (*self.shape[:axis], *self.shape[axis + 1 :])
        self.length = elements.sizes.shape(op.operands[0])[axis]
        self.wanted = self.shape[axis]

    def read(self, row: Index, i: Expr) -> Val:
        index = interleave(row, [self.op.axis.data], (i,))
        return self.elements.at(self.op.operands[0], index).astype(self.order.dtype)

    def write(self, row: Index, i: Expr, value: Val) -> None:
        index = interleave(row, [self.op.axis.data], (i,))
        self.out[algebra.linearize(index, self.shape)] = value.astype(self.op.dtype)

    def sort_in_registers(self) -> None:
        k = self.k
        positions = [algebra.expr(i) for i in range(self.length.bounds[1])]
        with k.grid(self.others) as row:
            words = 2 if self.order.has_positions else 1
            items = [(self.read(row, i), Val.of_index(k, i, I32))[:words] for i in positions]
            for i, item in zip(positions, sort_scalars(self.order.leads, items), strict=True):
                if less(i, self.wanted) != 0:
                    with k.provided(less(i, self.wanted)):
                        self.write(row, i, item[-1])

    def restore_zeros(self, row: Index, records: Records, start: Expr) -> None:
        """Keys put -0 and 0 apart, though they are equal. If the row has both, write them again in its own order."""
        k, order = self.k, self.order
        if order.has_positions or not is_float(order.dtype):
            return
        stop = start + self.length
        at = k.var(Val.of_index(k, first_where(k, start, stop, lambda i: records[i][0] >= 0)))  # after the keys of -1
        around = [records[algebra.maximum(at.value.as_index() + side, start)][0] for side in (-1, 0)]
        with k.when(around[0].eq(-1) & around[1].eq(0)):
            at.value = Val.of_index(k, first_where(k, start, stop, lambda i: records[i][0] >= -1))
            with k.range(0, self.length) as i, k.when((x := self.read(row, i)).eq(0)):
                records[at.value.as_index()] = (order.key(x),)
                at.value += 1


class _MergeSort:
    def __init__(self, rows: Rows, target: Target) -> None:
        self.rows = rows
        self.k = rows.k
        self.order = rows.order
        k = self.k
        length = rows.length
        wanted = rows.wanted
        lanes = min(8 * target.vector_bytes // sum(word.itemsize for word in self.order.words), 64)
        self.lanes = lanes = min(lanes, max(1 << (length.bounds[1] - 1).bit_length(), 8))
        limit = CHUNK_VECTORS * lanes
        # 1 if few enough are wanted for the filter to pay, else 0.
        self.filters = ZERO if wanted == length else k.let(less(4 * wanted + 2 * BLOCK, minimum(length, limit)))
        longest = limit + self.filters * (FILTERED_CHUNK - limit)
        self.is_split = k.let(less(longest, length))
        even = length if self.is_split == 0 else ceildiv(length, algebra.maximum(ceildiv(length, longest), 1))
        self.chunk = k.let(algebra.maximum(minimum(self.whole(even), longest), lanes))
        self.chunks = algebra.ONE if self.is_split == 0 else k.let(ceildiv(length, self.chunk))
        candidates = self.chunk + self.filters * (self.whole(2 * wanted + BLOCK) - self.chunk)
        self.capacity = k.let(algebra.maximum(minimum(candidates, self.chunk), lanes))  # of a chunk's scratch memory
        self.run_length = self.chunk if wanted == length else k.let(minimum(self.whole(wanted), self.chunk))

    def whole(self, count: Expr) -> Expr:
        return ceildiv(count, self.lanes) * self.lanes

    def run(self) -> None:
        k = self.k
        rows = self.rows
        lanes = self.lanes
        count = algebra.product(rows.others) * less(0, rows.wanted)
        shared = None
        if self.is_split != 0:
            shared = Runs(k, self.order, lanes, self.chunks * (self.run_length + lanes), count * self.is_split)
        with k.parallel(0, count * self.chunks) as item:
            number = k.let(item // self.chunks)
            chunk = k.let(item % self.chunks)
            row = algebra.delinearize(number, rows.others)
            first = k.let(chunk * self.chunk)
            size = k.let(minimum(self.chunk, rows.length - first))
            own = Runs(k, self.order, lanes, 2 * self.capacity)
            start = self.sort_chunk(own, row, first, size)
            if self.is_split != 1:
                with k.provided(1 - self.is_split):
                    rows.restore_zeros(row, own.records, start)
                    self.write(row, own.records, start, ZERO, rows.wanted)
            if shared is not None:
                target = 2 * shared.size * number + chunk * (self.run_length + lanes)
                with k.provided(self.is_split):
                    with k.range(0, self.run_length, lanes) as i:  # a short chunk is filled up with last records
                        shared.records[target + i] = own.records.load(start + minimum(i, self.whole(size)), lanes)
                    shared.records[target + self.run_length] = shared.end
        if shared is not None:
            with k.provided(self.is_split):
                self.merge_chunks(shared, count)

    def write(self, row: Index, records: Records, start: Expr, first: Expr, count: Expr) -> None:
        with self.k.parallel(0, count) as i:
            self.rows.write(row, first + i, self.order.result(records[start + first + i]))

    def sort_chunk(self, runs: Runs, row: Index, first: Expr, size: Expr) -> Expr:
        """Sort some elements of a row, and return the offset of a run that begins with the best of them.

        For a top-k, the scratch memory fills with the elements that beat the k-th best so far, and is sorted each time
        it is full.
        """
        k = self.k
        order = self.order
        records = runs.records
        unsorted = runs.size
        taken = k.let(minimum(size, self.capacity))
        with k.parallel(0, taken) as i:
            records[unsorted + i] = order.record(self.rows.read(row, first + i), Val.of_index(k, first + i))
        if self.filters == 0:
            return runs.sort(taken, self.capacity)
        seen, filled, start = (k.var(Val.of_index(k, e)) for e in (taken, taken, ZERO))
        end = Val.of_index(k, size)
        wanted = self.rows.wanted
        is_open = k.var(k.const(1, BOOL))
        block = k.scratch(BLOCK, order.dtype)
        with k.while_(lambda: is_open.value):
            best = runs.sort(filled.value.as_index(), self.capacity)
            start.value, is_open.value = Val.of_index(k, best), seen.value < end
            with k.when(is_open.value):
                with k.range(0, wanted, self.lanes) as i:
                    records[unsorted + i] = records.load(best + i, self.lanes)
                filled.value = Val.of_index(k, wanted)
                worst = order.element(records[best + wanted - 1])
                with k.while_(lambda: (seen.value < end) & (filled.value <= Val.of_index(k, self.capacity - BLOCK))):
                    at = seen.value.min(end - BLOCK)  # the last block overlaps the one before it
                    with k.parallel(0, BLOCK) as i:
                        block[i] = self.rows.read(row, first + at.as_index() + i)
                    better = order.precedes(block.load(0, BLOCK), worst).bits()
                    unseen = k.const(-1, I64) << (seen.value - at)
                    hits = k.var(better & unseen)
                    with k.while_(lambda: hits.value.ne(0)):
                        lane = hits.value.trailing_zeros()
                        record = order.record(block[lane.as_index()], Val.of_index(k, first) + at + lane)
                        records[unsorted + filled.value.as_index()] = record
                        filled.value += 1
                        hits.value &= hits.value - 1
                    seen.value = at + BLOCK
        return start.value.as_index()

    def merge_chunks(self, runs: Runs, count: Expr) -> None:
        """Merge the sorted chunks of each row.

        A thread takes one chunk's worth of the result, wherever that comes from.
        """
        k = self.k
        rows = self.rows
        length = self.run_length
        with runs.levels(length, self.chunks * length) as level, k.parallel(0, count * self.chunks) as item:
            base = 2 * runs.size * (item // self.chunks)
            first = k.let(item % self.chunks * length)
            runs.merge(level, base, first // (2 * level.length), first % (2 * level.length), length)
        if not self.order.has_positions and is_float(self.order.dtype):
            with k.parallel(0, count) as number:
                row = algebra.delinearize(number, rows.others)
                rows.restore_zeros(row, runs.records, 2 * runs.size * number + runs.front)
        pieces = k.let(ceildiv(rows.wanted, length))
        with k.parallel(0, count * pieces) as item:
            number = item // pieces
            first = k.let(item % pieces * length)
            row = algebra.delinearize(number, rows.others)
            start = 2 * runs.size * number + runs.front
            self.write(row, runs.records, start, first, minimum(length, rows.wanted - first))
