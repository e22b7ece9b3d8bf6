"""From a value's bits to its key in an `Order`, and to its *score*, the cheapest stand-in for the key."""

from __future__ import annotations

import triton
import triton.language as tl
from triton.language import core  # Triton 3.5 has `sub` and `mul` only here.


@triton.jit
def wrapping_sub(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    """In debug mode, a plain difference asserts that it does not overflow."""
    return core.sub(left, right, sanitize_overflow=False)


@triton.jit
def floor_log2(number: tl.tensor) -> tl.tensor:
    """For a power of two or a number below 2^24. Zero gives a negative result."""
    return (number.to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 127


@triton.jit
def bit_length(number: tl.tensor) -> tl.tensor:
    # Without the bit after the leading one, the conversion cannot round up to the next power of two.
    return tl.maximum(floor_log2(number ^ (number & (number >> 1))) + 1, 0)


@triton.jit
def to_keys(bits: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    keys = bits.to(ORDER.key)
    if ORDER.greatest != 0:
        magnitude = keys & (-1 - ORDER.sign)
        is_nan = keys == ORDER.sign if ORDER.sign_is_nan else magnitude > ORDER.greatest
        keys = tl.where(is_nan, ORDER.nan_key, tl.where(keys < 0, -magnitude, magnitude))
    elif ORDER.low_bits is not None:
        keys &= (1 << ORDER.low_bits) - 1
    elif ORDER.unsigned:
        keys ^= ORDER.sign
    if not ORDER.largest:
        keys ^= -1
    return keys


@triton.jit
def from_keys(keys: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    """The bits of some value that has this key."""
    if not ORDER.largest:
        keys ^= -1
    if ORDER.greatest != 0:
        keys = tl.where(keys < 0, -keys | ORDER.sign, keys)
    elif ORDER.unsigned:
        keys ^= ORDER.sign
    return keys.to(ORDER.bits)


@triton.jit
def worst_bits(ORDER: tl.constexpr) -> tl.tensor:
    return tl.full([], ORDER.worst_bits, ORDER.bits)


@triton.jit
def distance(high: tl.tensor, low: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    """`high - low`, unsigned. If `low` is the greater, it exceeds the distance to any key below `high`."""
    return wrapping_sub(high, low).to(ORDER.distance, bitcast=True)


@triton.jit
def below_best(bits: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    return distance(tl.full([], ORDER.best_key, ORDER.key), to_keys(bits, ORDER), ORDER)


@triton.jit
def to_scores(bits: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    if ORDER.native is None:
        scores = to_keys(bits, ORDER)
    elif ORDER.native.primitive_bitwidth > ORDER.width:
        scores = (bits.to(tl.int32) << 16).to(ORDER.native, bitcast=True)
    else:
        scores = bits.to(ORDER.native, bitcast=True)
    return scores


@triton.jit
def from_scores(scores: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    if ORDER.native is None:
        bits = from_keys(scores, ORDER)
    elif ORDER.native.primitive_bitwidth > ORDER.width:
        bits = (scores.to(tl.int32, bitcast=True) >> 16).to(ORDER.bits)
    else:
        bits = scores.to(ORDER.bits, bitcast=True)
    return bits


@triton.jit
def best_along(scores: tl.tensor, AXIS: tl.constexpr, ORDER: tl.constexpr) -> tl.tensor:
    if ORDER.skips_nan:
        return tl.reduce(scores, AXIS, _greater_number)
    else:
        return tl.reduce(scores, AXIS, _greater_or_nan)


@triton.jit
def _greater_number(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return tl.maximum(left, right)


@triton.jit
def _greater_or_nan(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return tl.maximum(left, right, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def exceeds(bits: tl.tensor, key: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    """Whether each value's key is above `key`, which is not NaN's. A NaN fails every comparison."""
    if not ORDER.skips_nan:
        return (to_scores(bits, ORDER) <= to_scores(from_keys(key, ORDER), ORDER)) == 0
    elif ORDER.native is None:
        return to_keys(bits, ORDER) > key
    else:
        return to_scores(bits, ORDER) >= to_scores(from_keys(key + 1, ORDER), ORDER)


@triton.jit
def is_shared(keys: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    """Whether several floats have this key: the zeros, or the NaNs."""
    rising = keys if ORDER.largest else ~keys
    return (rising == 0) | (rising > ORDER.greatest)
