"""Samplers of integers and of orders. Each takes the same draws from the stream as NumPy's, and in the same order."""
# pyright: basic

import math
from typing import Any

import numpy as np

from mlc.base.dtypes import Array
from mlc.frontend.numerics.pcg import Stream, high_product

_EMPTY = -1  # This marks a free entry of a hash table.


def up_to(stream: Stream, most: Any, width: int = 64) -> Any:
    """A uint64 from 0 to `most`, for a dtype of so many bits."""
    if most == 0:
        return np.uint64(0)
    if width == 64 and most < 2**32:
        return _scaled(stream, most, 32)
    return _scaled(stream, most, width)


def _scaled(stream: Stream, most: Any, width: int) -> Any:
    """A uint64 from 0 to `most`, by Lemire's method on draws of `width` bits.

    It is the upper half of a draw times `most + 1`. The few draws that would bias it show in the lower half, and are
    rejected.
    """
    ones = np.uint64(2**width - 1)
    count = most + 1
    while True:
        bits = stream.bits(width)
        if most == ones:
            return bits
        rest = bits * count & ones
        if rest >= count or rest >= (ones - most) % count:
            return high_product(bits, count) if width == 64 else bits * count >> width


def permutation(stream: Stream, count: Any) -> Array:
    """Fisher and Yates's shuffle. It masks its draws, and rejects those that are too large."""
    order = np.arange(count)
    for i in range(count - 1, 0, -1):
        mask = np.uint64(i)
        for shift in (1, 2, 4, 8, 16, 32):
            mask |= mask >> shift
        other = i + 1
        while other > i:
            other = int((stream.half_word() if i < 2**32 else stream.word()) & mask)
        order[i], order[other] = order[other], order[i]
    return order


def _shuffle_end(stream: Stream, items: Array, first: Any) -> None:
    """Swap each item, from the last down to position `first`, with a random one at or before it."""
    for i in range(len(items) - 1, first - 1, -1):
        other = np.int64(up_to(stream, np.uint64(i)))
        items[i], items[other] = items[other], items[i]


def distinct(stream: Stream, population: Any, count: Any, is_shuffled: bool) -> Array:
    """`count` distinct integers below `population`.

    A large part of a large population is the end of a shuffle. Any other sample is drawn by Floyd's algorithm.
    """
    if population > 10_000 and count > population // (50 if is_shuffled else 20):
        everyone = np.arange(population)
        _shuffle_end(stream, everyone, max(population - count, 1))
        return everyone[population - count :].copy()
    chosen = np.zeros(count, np.int64)
    table = np.full(2 * count + 1, _EMPTY)
    for k in range(count):
        newest = population - count + k
        pick = np.int64(up_to(stream, np.uint64(newest)))
        chosen[k] = pick if table[_place(table, pick)] == _EMPTY else newest
        table[_place(table, chosen[k])] = chosen[k]
    if is_shuffled:
        _shuffle_end(stream, chosen, 1)
    return chosen


def _place(table: Array, key: Any) -> Any:
    """The index of a key in a hash table with linear probing, or that of the free entry where it belongs."""
    place = key % len(table)
    while table[place] != _EMPTY and table[place] != key:
        place = (place + 1) % len(table)
    return place


def distinct_by_chances(stream: Stream, chances: Array, count: Any) -> Array:
    """`count` distinct indices, drawn with these probabilities.

    Each round draws as many as are missing, from those that no earlier round has chosen.
    """
    left = chances.copy()
    chosen = np.zeros(count, np.int64)
    found = 0
    while found < count:
        totals = np.cumsum(left)
        totals /= totals[-1]
        for _ in range(count - found):
            pick = np.searchsorted(totals, stream.uniform(), "right")
            if left[pick] > 0:
                left[pick], chosen[found] = 0, pick
                found += 1
    return chosen


def poisson(stream: Stream, mean: Any) -> Any:
    """A Poisson sample. For a small mean, it counts how many uniform factors keep their product above exp(-mean)."""
    if mean >= 10:
        return _large_poisson(stream, mean)
    count = np.int64(0)
    product = np.float64(1)
    least = np.exp(-mean)
    while mean > 0:
        product *= stream.uniform()
        if product <= least:
            break
        count += 1
    return count


def _large_poisson(stream: Stream, mean: Any) -> Any:
    """A Poisson sample for a mean of at least 10, by Hörmann's transformed rejection."""
    b = 0.931 + 2.53 * np.sqrt(mean)
    a = -0.059 + 0.02483 * b
    inverse_alpha = 1.1239 + 1.1328 / (b - 3.4)
    squeeze = 0.9277 - 3.6224 / (b - 2)
    while True:
        u = stream.uniform() - 0.5
        v = stream.uniform()
        margin = 0.5 - abs(u)
        k = np.floor((2 * a / margin + b) * u + mean + 0.43)
        if margin >= 0.07 and v <= squeeze:
            return k.astype(np.int64)
        if k < 0 or (margin < 0.013 and v > margin):
            continue
        hat = np.log(v) + np.log(inverse_alpha) - np.log(a / (margin * margin) + b)
        if hat <= -mean + k * np.log(mean) - _log_factorial(k):
            return k.astype(np.int64)


def _log_factorial(k: Any) -> Any:
    """log(k!), by Stirling's series. A small k is first stepped up to where that series is accurate."""
    x = k + 1
    product = np.float64(1)
    while x < 16:
        x, product = x + 1, product * x
    return (x - 0.5) * np.log(x) - x + 0.5 * math.log(math.tau) + _stirling(x) - np.log(product)


def binomial(stream: Stream, n: Any, p: Any) -> Any:
    """A binomial sample. It counts the rarer of the two outcomes."""
    if n == 0 or p == 0:
        return np.int64(0)
    rare = p if p <= 0.5 else 1 - p
    count = _inverted_binomial(stream, n, rare) if rare * n <= 30 else _large_binomial(stream, n, rare)
    return count if p <= 0.5 else n - count


def _inverted_binomial(stream: Stream, n: Any, p: Any) -> Any:
    """A binomial sample for a small n * p, by inverting the distribution function."""
    q = 1 - p
    most = min(np.float64(n), n * p + 10 * np.sqrt(n * p * q + 1))
    while True:
        count = np.int64(0)
        chance = np.exp(n * np.log1p(-p))
        u = stream.uniform()
        while u > chance and count <= most:
            count += 1
            u -= chance
            chance = (n - count + 1) * p * chance / (count * q)
        if count <= most:
            return count


def _large_binomial(stream: Stream, n: Any, p: Any) -> Any:
    """A binomial sample for a large n * p, by Kachitvichyanukul and Schmeiser's BTPE.

    That draws from a triangle, two parallelograms and two exponential tails, and rejects what is above the density.
    """
    q = 1 - p
    peak = n * p + p
    mode = np.floor(peak)
    middle = mode + 0.5
    radius = np.floor(2.195 * np.sqrt(n * p * q) - 4.6 * q) + 0.5
    left = middle - radius
    right = middle + radius
    height = 0.134 + 20.5 / (15.3 + mode)
    left_slope = (peak - left) / (peak - left * p)
    right_slope = (right - peak) / (right * q)
    left_rate, right_rate = left_slope * (1 + left_slope / 2), right_slope * (1 + right_slope / 2)
    inner_area = radius * (1 + 2 * height)
    with_left_tail = inner_area + height / left_rate
    while True:
        u = stream.uniform() * (with_left_tail + height / right_rate)
        v = stream.uniform()
        if u <= radius:
            return np.floor(middle - radius * v + u).astype(np.int64)
        if u <= inner_area:
            x = left + (u - radius) / height
            v = v * height + 1 - abs(mode - x + 0.5) / radius
            is_inside = v <= 1
        elif u <= with_left_tail:
            x = left + np.log(v) / left_rate
            is_inside = x >= 0
            v = v * (u - inner_area) * left_rate
        else:
            x = right - np.log(v) / right_rate
            is_inside = np.floor(x) <= n
            v = v * (u - with_left_tail) * right_rate
        if is_inside and _is_below_binomial(v, np.floor(x), mode, n, p):
            return np.floor(x).astype(np.int64)


def _is_below_binomial(v: Any, y: Any, mode: Any, n: Any, p: Any) -> Any:
    """Whether v is at most the chance of y over that of the mode."""
    q = 1 - p
    distance = abs(y - mode)
    variance = n * p * q
    if distance <= 20 or distance >= variance / 2 - 1:
        ratio = np.float64(1)
        for i in range(int(min(y, mode)) + 1, int(max(y, mode)) + 1):
            factor = p / q * (n + 1) / i - p / q
            ratio = ratio * factor if mode < y else ratio / factor
        return v <= ratio
    slack = distance / variance * ((distance * (distance / 3 + 0.625) + 1 / 6) / variance + 0.5)
    normal = -distance * distance / (2 * variance)
    logarithm = np.log(v)
    if abs(logarithm - normal) > slack:
        return logarithm < normal
    bound = (mode + 0.5) * np.log((mode + 1) / (y + 1)) + (n - mode + 0.5) * np.log((n + 1 - mode) / (n - y + 1))
    bound += (y - mode) * np.log((n - y + 1) * p / ((y + 1) * q))
    return logarithm <= bound + _stirling(mode + 1) + _stirling(n + 1 - mode) + _stirling(y + 1) + _stirling(n - y + 1)


def _stirling(x: Any) -> Any:
    """The correction to add to Stirling's formula for log(x!)."""
    square = x * x
    return (13860 - (462 - (132 - (99 - 140 / square) / square) / square) / square) / x / 166320
