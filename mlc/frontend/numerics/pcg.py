"""PCG64, which is NumPy's default stream of random bits, and the ways in which NumPy cuts it up."""
# pyright: basic

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlc.base.dtypes import Array

_MULTIPLIER_LOW = 0x4385DF649FCCF645
_MULTIPLIER_HIGH = 0x2360ED051FC65DA4
_HALF = 0xFFFFFFFF
_NO_BITS = np.uint64(0)


def high_product(a: Any, b: Any) -> Any:
    """The upper 64 bits of the product of two uint64."""
    a_low = a & _HALF
    a_high = a >> 32
    b_low = b & _HALF
    b_high = b >> 32
    middle = a_high * b_low + (a_low * b_low >> 32)
    other = a_low * b_high + (middle & _HALF)
    return a_high * b_high + (middle >> 32) + (other >> 32)


@dataclass
class Stream:
    """A state of 128 bits, and what is added to it in each step, as pairs of uint64."""

    low: Any
    high: Any
    increment_low: Any
    increment_high: Any
    has_half: Any  # This says whether `half` holds the upper half of a word, for the next draw of 32 bits.
    half: Any
    narrow: Any = _NO_BITS  # These bits are left over for draws of fewer than 32. They last for one call.
    narrow_count: int = 0

    def step(self) -> None:
        product = self.low * _MULTIPLIER_LOW
        high = high_product(self.low, _MULTIPLIER_LOW) + self.low * _MULTIPLIER_HIGH + self.high * _MULTIPLIER_LOW
        self.low = product + self.increment_low
        self.high = high + self.increment_high + np.uint64(self.low < product)

    def word(self) -> Any:
        """The next 64 random bits."""
        self.step()
        mixed = self.high ^ self.low
        turn = self.high >> 58
        return mixed >> turn | mixed << (-turn & 63)

    def half_word(self) -> Any:
        """The next 32 random bits, as a uint64: the lower half of a new word, and in the next call its upper half."""
        if self.has_half:
            self.has_half = np.uint32(0)
            return np.uint64(self.half)
        word = self.word()
        self.has_half = np.uint32(1)
        self.half = np.uint32(word >> 32)
        return word & _HALF

    def bits(self, width: int) -> Any:
        """A uint64 of 1, 8, 16, 32 or 64 random bits."""
        if width >= 32:
            return self.word() if width == 64 else self.half_word()
        if self.narrow_count == 0:
            self.narrow = self.half_word()
            self.narrow_count = 32
        result = self.narrow & 2**width - 1
        self.narrow >>= width
        self.narrow_count -= width
        return result

    def uniform(self) -> Any:
        return np.float64(np.int64(self.word() >> 11)) * 2.0**-53

    def uniform32(self) -> Any:
        return np.float32(np.int32(self.half_word() >> 8)) * np.float32(2.0**-24)


def seeded(seed: Any) -> tuple[Array, Array]:
    """The state that `np.random.SeedSequence` gives for a uint64: its words are hashed into a pool, and out again."""
    pool = np.zeros(4, np.uint32)
    pool[0], pool[1] = np.uint32(seed & _HALF), np.uint32(seed >> 32)
    key = np.uint32(0x43B0D7E5)
    for i in range(4):
        pool[i], key = _hashed(pool[i], key, 0x931E8875)
    for source in range(4):
        for i in range(4):
            if i != source:
                hashed, key = _hashed(pool[source], key, 0x931E8875)
                mixed = pool[i] * 0xCA01F9DD - hashed * 0x4973F715
                pool[i] = mixed ^ mixed >> 16
    words = np.zeros(4, np.uint64)
    key = np.uint32(0x8B51F9DD)
    for i in range(8):
        hashed, key = _hashed(pool[i % 4], key, 0x58F38DED)
        words[i // 2] |= np.uint64(hashed) << np.uint64(32 * (i % 2))
    increment_low = words[3] << 1 | 1
    increment_high = words[2] << 1 | words[3] >> 63
    low = increment_low + words[1]
    high = increment_high + words[0] + np.uint64(low < increment_low)
    stream = Stream(low, high, increment_low, increment_high, np.uint32(0), np.uint32(0))
    stream.step()
    return np.array([stream.low, stream.high, increment_low, increment_high]), np.zeros(2, np.uint32)


def _hashed(value: Any, key: Any, multiplier: int) -> tuple[Any, Any]:
    following = np.multiply(key, multiplier)  # which wraps without a warning
    product = (value ^ key) * following
    return product ^ product >> 16, following


def draw(*given: Any) -> tuple[Any, ...]:
    """Run a sampler on a stream. Return its sample, and then the parts of the state that change.

    `given` is the six numbers of the state, the sampler's arguments, and the sampler.
    """
    stream = Stream(*given[:6])
    sample = given[-1](stream, *given[6:-1])
    return sample, stream.low, stream.high, stream.has_half, stream.half


def fill(stream: Stream, count: Any, *given: Any) -> Array:
    """A sampler of arrays. `given` is parameters (each one number, or one per sample), a dtype and a sampler."""
    *parameters, dtype, sampler = given
    samples = np.empty(count, dtype)
    for i in range(count):
        samples[i] = sampler(stream, *[each[i] if isinstance(each, np.ndarray) else each for each in parameters])
    return samples
