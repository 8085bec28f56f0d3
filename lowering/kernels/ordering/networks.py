"""Sorting networks: a fixed pattern of exchanges, with no branch and no memory."""

from collections.abc import Callable, Sequence

from mlc.lowering.dsl import Val
from mlc.lowering.kernels.ordering.records import Record, choose, in_order


def sort_scalars(precedes: Callable[[Record, Record], Val], items: Sequence[Record]) -> list[Record]:
    """Sort a few records by odd-even transposition. Only neighbours change places, so the sort is stable."""
    items = list(items)
    for turn in range(len(items)):
        for i in range(turn % 2, len(items) - 1, 2):
            a, b = items[i : i + 2]
            swaps = precedes(b, a)
            items[i : i + 2] = choose(swaps, b, a), choose(swaps, a, b)
    return items


def sort_lanes(record: Record) -> Record:
    """Batcher's bitonic sort of a vector of records."""
    bits = _bits(record)
    network = _Network(record, bits[::-1])  # the bits that are used most start out choosing between registers
    for top in bits:
        network.exchange((2 << top) - 1)
        for bit in reversed(range(top)):
            network.exchange(1 << bit)
    return network.result()


def sort_bitonic_lanes(record: Record) -> Record:
    """Sort a vector whose lanes rise and then fall. That takes only the last round of `sort_lanes`."""
    network = _Network(record, _bits(record))
    for bit in reversed(_bits(record)):
        network.exchange(1 << bit)
    return network.result()


def _bits(record: Record) -> list[int]:
    return list(range(record[0].lanes.bit_length() - 1))


class _Network:
    """Keeps the records as two half-vectors, so that a step is one minimum and one maximum of whole registers.

    Nothing is put back in its place between steps. `layout` says which bit of a record's number each bit of its lane
    stands for; the last chooses the half. A step trades that one for another, which takes about one shuffle for
    each register.
    """

    def __init__(self, record: Record, layout: list[int]) -> None:
        self.layout = layout
        self.half = record[0].lanes // 2
        self.numbers = [self._number(lane) for lane in range(2 * self.half)]  # of the record in each lane
        self.low, self.high = (
            tuple(word.shuffle(range(start, start + self.half)) for word in record) for start in (0, self.half)
        )

    def _number(self, lane: int) -> int:
        return sum((lane >> place & 1) << bit for place, bit in enumerate(self.layout))

    def _pick(self, numbers: Sequence[int]) -> Record:
        lanes = [self.numbers.index(number) for number in numbers]
        return tuple(low.shuffle(lanes, high) for low, high in zip(self.low, self.high, strict=True))

    def exchange(self, partner: int) -> None:
        """Put each record in order with the one whose number differs from its own in these bits."""
        place = self.layout.index(partner.bit_length() - 1)
        self.layout[place], self.layout[-1] = self.layout[-1], self.layout[place]
        lower = [self._number(lane) for lane in range(self.half)]
        upper = [number ^ partner for number in lower]
        self.low, self.high = in_order(self._pick(lower), self._pick(upper))
        self.numbers = lower + upper

    def result(self) -> Record:
        return self._pick(range(2 * self.half))
