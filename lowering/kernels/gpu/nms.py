"""Non-maximum suppression on a GPU: bit masks of overlaps, a band of boxes at a time.

For each band, one launch spreads the overlap tests over the device, 32 to a thread. A test against the band's own boxes
gives a bit of a mask, and one against the boxes that earlier bands kept strikes the box out. In a second launch a block
for each image then makes the greedy choice, a warp's 32 boxes at a time.

So memory grows with the number of boxes and not with its square, and a box that was dropped is not tested against
later bands. Once `limit` boxes are kept, the remaining launches test nothing.
"""

from mlc.base import algebra
from mlc.base.algebra import Expr, ceildiv, less, maximum, minimum
from mlc.base.dtypes import BOOL, I32, I64, U32
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.gpx import MAX_THREADS, WARP
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.dsl.threads import BLOCK, Threads, each, launch
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.nms import Box

BAND = MAX_THREADS  # boxes; the greedy choice has a thread for each, and needs few registers


def nms(elements: Elements, op: ten.NmsOp, out: Buffer) -> None:
    if 0 not in elements.sizes.shape(op.result):
        bands = _Bands(elements, op)
        bands.read_boxes()
        with elements.k.range(0, bands.length, BAND) as start:
            bands.test_overlaps(start)
            bands.choose(start, out)


class _Bands:
    """The scratch memory of one `ten.nms`, and the launches that fill it."""

    def __init__(self, elements: Elements, op: ten.NmsOp) -> None:
        self.elements = elements
        self.op = op
        self.k = (k := elements.k)
        self.shape = elements.sizes.shape(op.result)
        self.dtype = types.dtype_of(op.boxes)
        self.images = k.let(algebra.product(self.shape[:-1]))
        self.length = self.shape[-1]
        self.limit = k.let(maximum(minimum(elements.sizes.read(op)[0][0], self.length), 0))
        self.words = k.let(minimum(ceildiv(self.length, WARP), BAND // WARP))  # of a box's mask
        self.band = self.words * WARP
        self.fields = [k.scratch(self.images * self.length, self.dtype) for _ in Box._fields]
        self.is_struck = k.scratch(self.images * self.length, I32)
        self.masks = k.scratch(self.images * self.words * self.band, U32)
        self.kept = k.scratch(self.images * self.limit, I64)  # positions
        self.counts = k.scratch(self.images, I64)  # of those

    def box(self, image: Expr, i: Expr) -> Box:
        return Box(*(field[image * self.length + i] for field in self.fields))

    def mask_offset(self, image: Expr, word: Expr, i: Expr) -> Expr:
        """The offset of the word that says which of 32 boxes of the band overlap its box i."""
        return (image * self.words + word) * self.band + i

    def read_boxes(self) -> None:
        """Store each box's sides and area, and clear the marks and the counts."""
        k = self.k
        with each(k, self.images * self.length) as (_, item):
            box = Box.at(self.elements, self.op, algebra.delinearize(item, self.shape))
            for field, value in zip(self.fields, box, strict=True):
                field[item] = value
            self.is_struck[item] = 0
            with k.provided(less(item, self.images)):
                self.counts[item] = 0

    def test_overlaps(self, start: Expr) -> None:
        """A block tests some of the band's boxes against 32 others: at first the band's own, then the kept ones."""
        k = self.k
        threads = self.k.let(minimum(self.band, BLOCK))
        size = k.let(minimum(self.length - start, BAND))
        own = k.let(ceildiv(size, WARP))
        grid = (self.images, k.let(own + ceildiv(minimum(start, self.limit), WARP)), k.let(ceildiv(size, threads)))
        with launch(k, algebra.product(grid), threads) as t:
            image, word, part = map(k.let, algebra.delinearize(t.block, grid))
            i = k.let(part * threads + t.thread)
            count = self.counts[image].as_index()
            is_own = k.let(less(word, own))
            first = k.let((word - (1 - is_own) * own) * WARP)
            end = k.let(is_own * minimum(size, (part + 1) * threads) + (1 - is_own) * count)
            with k.provided(less(count, self.limit) * less(first, end)):
                others = [t.shared(WARP, self.dtype) for _ in Box._fields]
                with k.provided(less(t.thread, WARP)):
                    number = k.let(minimum(first + t.thread, end - 1))  # the last one fills the word up
                    (position,) = k.branch(
                        Val.of_index(k, is_own).ne(0),
                        lambda: [Val.of_index(k, start + number)],
                        lambda: [self.kept[image * self.limit + number]],
                    )
                    for field, value in zip(others, self.box(image, position.as_index()), strict=True):
                        field[t.thread] = value
                t.barrier()
                with k.provided(less(i, size) * (1 - is_own * less(i, first))):
                    bits = self.overlaps(self.box(image, start + i), others)
                    with k.provided(is_own):
                        self.masks[self.mask_offset(image, word, i)] = bits
                    with k.provided(1 - is_own), k.when(bits.ne(0)):
                        t.atomic("or", self.is_struck, image * self.length + start + i, k.const(1, I32))

    def overlaps(self, box: Box, others: list[Buffer]) -> Val:
        """A bit for each of 32 other boxes, which is set if this box overlaps it by more than the threshold."""
        k = self.k
        threshold = self.elements.at(self.op.threshold, ())
        bits = k.var(k.const(0, U32))
        with k.range(0, WARP) as j:
            is_hit = box.overlap(Box(*(field[j] for field in others))) > threshold
            bits.value |= is_hit.astype(U32) << Val.of_index(k, j, U32)
        return bits.value

    def choose(self, start: Expr, out: Buffer) -> None:
        """Make the greedy choice in one band, with a thread for each box.

        The warps take turns. Each tells the later ones which of its boxes it keeps.
        """
        k = self.k
        size = self.k.let(minimum(self.length - start, BAND))
        words = k.let(ceildiv(size, WARP))
        limit = Val.of_index(k, self.limit)
        with launch(k, self.images, minimum(words * WARP, BAND)) as t:
            image = t.block
            i = k.let(minimum(t.thread, size - 1))
            chosen = t.shared(BAND // WARP, U32)
            exists = less(t.thread, size)
            before = (k.const(1, U32) << Val.of_index(k, t.lane, U32)) - 1
            is_alive = k.var(self.is_struck[image * self.length + start + i].eq(0) & Val.of_index(k, exists).ne(0))
            count = k.var(self.counts[image])
            turn = k.var(k.const(0, I64))
            rank = k.var(limit)
            mask = k.var(self.masks[self.mask_offset(image, algebra.ZERO, i)])
            with k.while_(lambda: (turn.value < Val.of_index(k, words)) & (count.value < limit)):
                word = turn.value.as_index()
                following = self.masks[self.mask_offset(image, minimum(word + 1, t.warp), i)]  # on its way meanwhile
                with k.when(turn.value.eq(Val.of_index(k, t.warp))):
                    keeps, bits = _choose_in_warp(t, is_alive.value, mask.value & before)
                    rank.value = keeps.select(count.value + _count(bits & before), limit)
                    with k.provided(less(t.lane, 1)):
                        chosen[word] = bits
                t.barrier()
                bits = chosen[word]
                is_alive.value &= (mask.value & bits).eq(0)
                count.value += _count(bits)
                turn.value += 1
                mask.value = following
            with k.provided(exists):
                out[image * self.length + start + i] = rank.value < limit
            with k.when(rank.value < limit):
                self.kept[image * self.limit + rank.value.as_index()] = Val.of_index(k, start + i)
            with k.provided(less(t.thread, 1)), k.when(turn.value > 0):
                self.counts[image] = count.value


def _choose_in_warp(t: Threads, is_alive: Val, overlapping: Val) -> tuple[Val, Val]:
    """Whether this lane's box is kept, and all the lanes' answers. Each round settles at least one more lane."""
    k = t.k
    bits = k.var(t.ballot(is_alive))
    is_changing = k.var(k.const(1, BOOL))
    with k.while_(lambda: is_changing.value):
        voted = t.ballot(is_alive & (overlapping & bits.value).eq(0))
        bits.value, is_changing.value = voted, voted.ne(bits.value)
    return is_alive & (overlapping & bits.value).eq(0), bits.value


def _count(bits: Val) -> Val:
    return bits.intrinsic("ctpop").astype(I64)
