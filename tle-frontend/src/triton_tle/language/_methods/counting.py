"""Histograms of small integer keys, and the stable counting sort that follows from them."""

from __future__ import annotations

import triton
import triton.language as tl

from triton_tle._triton.builtins import Kernel, Tensor, builtin
from triton_tle.language._core import cumsum
from triton_tle.language._methods.buckets import log2, places
from triton_tle.language.gpu import alloc, local_ptr


@triton.jit
def histogram(keys: tl.tensor, mask: tl.tensor, weights: tl.tensor, BINS: tl.constexpr) -> tl.tensor:
    if weights is None:
        # One more bin takes what is masked off, since an atomic under a mask costs a branch.
        bins = local_ptr(alloc([BINS + 1], tl.int32, init_value=0, nv_mma_shared_layout=False), (0,))
        tl.atomic_add(bins + tl.where(mask, keys, BINS), 1, sem="relaxed", scope="cta")
    else:
        bins = local_ptr(alloc([BINS], weights.dtype, init_value=0), (0,))
        tl.atomic_add(bins + keys, weights, mask=mask, sem="relaxed", scope="cta")
    return tl.load(bins + tl.arange(0, BINS))


@triton.jit
def rank_by_scan(keys: tl.tensor, mask: tl.tensor, BINS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """For one or two bins, which are counted in the halves of a word."""
    before, total = cumsum(tl.where(mask, tl.where(keys == 0, 1, 1 << 16), 0).to(tl.uint32), 1)
    zeros, ones = tl.max(total & 0xFFFF, 0), tl.max(total >> 16, 0)
    place = tl.where(keys == 0, before & 0xFFFF, zeros + (before >> 16)).to(tl.int32)
    return tl.where(mask, place, -1), tl.where(tl.arange(0, BINS) == 0, zeros, ones).to(tl.int32)


@triton.jit
def rank_by_buckets(
    keys: tl.tensor, mask: tl.tensor, BINS: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The portable form, and the one for many bins."""
    low, high = tl.full([], -BINS, tl.int32), tl.full([], -1, tl.int32)
    place, _wanted = places(~keys, mask, low, high, keys.shape[1], ORDER)
    return tl.where(mask, place, -1), histogram(keys, mask, None, BINS)


@builtin
def _in_order(kernel: Kernel, old: Tensor, bits: int) -> Tensor:
    return kernel.marker("tle.in_order", [old], [old.type], bits=bits)[0]


@triton.jit
def rank_by_votes(
    keys: tl.tensor, mask: tl.tensor, BINS: tl.constexpr, WARPS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Each warp counts its own part of the row, in order, in its own histogram."""
    SIZE: tl.constexpr = keys.shape[1]
    keys, mask = tl.reshape(keys, WARPS, SIZE // WARPS), tl.reshape(mask, WARPS, SIZE // WARPS)
    counters = alloc([WARPS, BINS], tl.int32, init_value=0)
    mine = local_ptr(counters, (tl.arange(0, WARPS)[:, None], keys))
    in_warp = _in_order(tl.atomic_add(mine, 1, mask=mask, sem="relaxed", scope="cta"), log2(BINS))
    in_earlier_warps, counts = cumsum(counters.load(), 0)
    counters.store(in_earlier_warps + cumsum(counts)[0][None, :])
    return tl.reshape(tl.where(mask, in_warp + tl.load(mine, mask, 0), -1), 1, SIZE), counts
