"""The order of a dtype's values, as integer keys: the better value has the greater key.

Kernels move values as *bits*, signed integers of the same width, so no payload is ever altered.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import torch
import triton
import triton.language as tl

from tle_ops._arguments import SIGNED, UNSIGNED
from tle_ops._bits import wrapping_sub
from tle_ops._constants import decoder, encode

_INFINITIES = {
    torch.float16: 0x7C00,
    torch.bfloat16: 0x7F80,
    torch.float32: 0x7F80_0000,
    torch.float64: 0x7FF0_0000_0000_0000,
}
DTYPES = (*_INFINITIES, *SIGNED, *UNSIGNED)


@dataclass(frozen=True)
class Order:
    """Passed to kernels as a compile-time constant."""

    width: int
    largest: bool
    unsigned: bool
    #: The bits of infinity, or 0 for integers.
    infinity: int

    @property
    def bits(self) -> tl.dtype:
        return tl.dtype(f"int{self.width}")

    @property
    def key(self) -> tl.dtype:
        return tl.dtype(f"int{max(self.width, 32)}")

    @property
    def distance(self) -> tl.dtype:
        """Holds the difference of any two keys."""
        return tl.dtype(f"uint{max(self.width, 32)}")

    @property
    def sign(self) -> int:
        return -(1 << self.width - 1)

    @property
    def native(self) -> tl.dtype | None:
        """The float type in which the hardware's comparisons follow this order, if there is one."""
        if not (self.infinity and self.largest):
            return None
        return tl.float32 if self.infinity == _INFINITIES[torch.bfloat16] else tl.dtype(f"fp{self.width}")

    @property
    def worst_key(self) -> int:
        return self._limits[0]

    @property
    def best_key(self) -> int:
        return self._limits[1]

    @property
    def _limits(self) -> tuple[int, int]:
        least, greatest = (-self.infinity, self.infinity + 1) if self.infinity else (self.sign, ~self.sign)
        return (least, greatest) if self.largest else (~greatest, ~least)


decode_order = decoder(Order)


@functools.cache
def encoded_order(dtype: torch.dtype, largest: bool) -> str:
    return encode(Order(8 * dtype.itemsize, largest, dtype in UNSIGNED, _INFINITIES.get(dtype, 0)))


@triton.jit
def as_bits(pointer: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    return pointer.to(tl.pointer_type(ORDER.bits))


@triton.jit
def to_keys(bits: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    """Both zeros get one key, and so do all NaNs: the one after infinity's."""
    keys = bits.to(ORDER.key)
    if ORDER.infinity != 0:
        magnitude = keys & (-1 - ORDER.sign)
        keys = tl.where(keys < 0, -magnitude, magnitude)
        keys = tl.where(magnitude > ORDER.infinity, ORDER.infinity + 1, keys)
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
    if ORDER.infinity != 0:
        keys = tl.where(keys < 0, -keys | ORDER.sign, keys)
    elif ORDER.unsigned:
        keys ^= ORDER.sign
    return keys.to(ORDER.bits)


@triton.jit
def worst_bits(ORDER: tl.constexpr) -> tl.tensor:
    return from_keys(tl.full([], ORDER.worst_key, ORDER.key), ORDER)


@triton.jit
def load_or_worst(pointers: tl.tensor, mask: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    # Triton 3.6 garbles a negative constant `other` in vectors of 8 or 16 bits, so it must not see one.
    zero = (tl.program_id(0) < 0).to(ORDER.bits)
    return tl.load(pointers, mask=mask, other=worst_bits(ORDER) | zero)


@triton.jit
def distance(high: tl.tensor, low: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    """`high - low`, unsigned. If `low` is the greater, it exceeds the distance to any key below `high`."""
    return wrapping_sub(high, low).to(ORDER.distance, bitcast=True)


@triton.jit
def to_scores(bits: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    """The cheapest stand-in for keys in `better` and `exceeds`: floats, where they will do."""
    if ORDER.native is None:
        scores = to_keys(bits, ORDER)
    elif ORDER.native.primitive_bitwidth > ORDER.bits.primitive_bitwidth:
        scores = (bits.to(tl.int32) << 16).to(ORDER.native, bitcast=True)
    else:
        scores = bits.to(ORDER.native, bitcast=True)
    return scores


@triton.jit
def scores_to_keys(scores: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    if ORDER.native is None:
        keys = scores
    elif ORDER.native.primitive_bitwidth > ORDER.bits.primitive_bitwidth:
        keys = to_keys(scores.to(tl.int32, bitcast=True) >> 16, ORDER)
    else:
        keys = to_keys(scores.to(ORDER.bits, bitcast=True), ORDER)
    return keys


@triton.jit
def better(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return tl.maximum(left, right, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def fold(scores: tl.tensor, TIMES: tl.constexpr) -> tl.tensor:
    """Halve a matrix's width `TIMES` times, keeping the better of each two neighbours."""
    for _ in tl.static_range(TIMES):
        left, right = tl.split(tl.reshape(scores, scores.shape[0], scores.shape[1] // 2, 2))
        scores = better(left, right)
    return scores


@triton.jit
def exceeds(scores: tl.tensor, floor: tl.tensor) -> tl.tensor:
    """Whether each score is better than `floor`, which must not be NaN. Negated, so that NaN passes."""
    return (scores <= floor) == 0
