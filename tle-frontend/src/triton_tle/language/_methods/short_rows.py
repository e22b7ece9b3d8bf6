"""The best few of rows that each lie in one warp, taken out one by one.

What is not `live` must be the worst value. `live` is `None` if all is.
"""

from __future__ import annotations

import triton
import triton.language as tl

from triton_tle.language import gpu
from triton_tle.language._methods.keys import (
    below_best,
    best_along,
    bit_length,
    to_keys,
    to_scores,
    worst_bits,
    wrapping_sub,
)
from triton_tle.language._methods.rows import cells, columns, in_any_row, per_row

_GREATEST = tl.constexpr(3.4028234663852886e38)
#: A row whose range is so many times its best value has some far below the rest.
_FAR = tl.constexpr(64.0)


@triton.jit
def by_words(
    bits: tl.tensor, live: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """An element's *word* has its *grade* above its column, in 32 bits.

    No two are equal, so a step costs one subtraction and one minimum for each. Better values have lower
    grades, but values of 32 bits must share some. If two of the best do, the results are checked, and found
    again if they are wrong.
    """
    LENGTH: tl.constexpr = bits.shape[1]
    STEPS: tl.constexpr = PLAN.room if PLAN.room < LENGTH else LENGTH
    NONE: tl.constexpr = (1 << 32) - 1
    last, irregular = tl.full([], (1 << 32) - LENGTH, tl.uint32), False
    if ORDER.width < 32:
        grades = below_best(bits, ORDER) * LENGTH
    elif ORDER.native is None:
        grades = below_best(bits, ORDER) & last
    else:
        depths, irregular = _depths(to_scores(bits, ORDER), live, ORDER)
        grades = depths & last
    words = (grades if live is None else tl.where(live, grades, last)) | columns(bits).to(tl.uint32)
    firsts = tl.full(bits.shape, NONE, tl.uint32)
    word = per_row(tl.min(words, 1))
    # The least difference in the bits of two words that follow each other.
    closest = tl.zeros_like(word) + NONE
    for place in tl.static_range(STEPS):
        firsts, final = tl.where(columns(bits) == place, word, firsts), word
        if place + 1 < LENGTH:
            # Those that are taken wrap round, to above all others.
            word += per_row(tl.min(wrapping_sub(words, word + 1), 1)) + 1
            closest = tl.minimum(closest, word ^ final)
    # The results pass through buffers, so that their layout and the rows' owe nothing to each other.
    held, listed = (
        gpu.alloc(bits.shape, bits.dtype, init_value=bits),
        gpu.alloc([bits.shape[0], STEPS], tl.int32),
    )
    _list(listed, tl.where(firsts < last, (firsts % LENGTH).to(tl.int32), -1))
    if ORDER.width == 32:
        if ORDER.greatest == 0:  # The worst integers look like elements that are not live.
            irregular = word >= last
        if in_any_row((closest < LENGTH) | irregular):
            best = _listed(held, listed, STEPS, STEPS, ORDER)[0]
            if in_any_row(irregular) | _is_beaten(bits, words > final, best, ORDER):
                _list(listed, _first_indices(bits, live, STEPS, ORDER))
    return _listed(held, listed, k, PLAN.room, ORDER)


@triton.jit
def _list(listed: gpu.buffered_tensor, indices: tl.tensor) -> None:
    tl.store(cells(listed, columns(indices)), indices, mask=columns(indices) < listed.shape[1])


@triton.jit
def _listed(
    held: gpu.buffered_tensor,
    listed: gpu.buffered_tensor,
    k: tl.tensor,
    ROOM: tl.constexpr,
    ORDER: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    places = tl.broadcast_to(tl.arange(0, ROOM)[None, :], held.shape[0], ROOM)
    indices = tl.load(cells(listed, places), mask=places < tl.minimum(k, listed.shape[1]), other=-1)
    return tl.load(cells(held, indices), mask=indices >= 0, other=worst_bits(ORDER)), indices


@triton.jit
def _first_indices(bits: tl.tensor, live: tl.tensor, STEPS: tl.constexpr, ORDER: tl.constexpr) -> tl.tensor:
    """Those of the best, in the first columns."""
    keys, indices = to_keys(bits, ORDER), tl.full(bits.shape, -1, tl.int32)
    left = columns(bits) if live is None else tl.where(live, columns(bits), -1)
    for place in range(STEPS):
        index, keys, left = _take_best(keys, left, ORDER)
        indices = tl.where(columns(bits) == place, index, indices)
    return indices


@triton.jit
def _depths(values: tl.tensor, live: tl.tensor, ORDER: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Each float's distance from its row's best, in 31 bits, and whether that is a NaN or infinity.

    It is in fixed point, where a key would spend nine bits on sign and exponent. Only a row with values
    far below the rest, such as a mask's, keeps floating point.
    """
    top = per_row(best_along(values, 1, ORDER))
    low = per_row(tl.min(values if live is None else tl.where(live, values, _GREATEST), 1))
    # Seen from twice the range above its end, all distances have about one exponent.
    origin = top + (top - low)
    near = (origin <= _GREATEST) & (top - low < _FAR * tl.abs(top))
    origin = tl.where(near, origin, tl.maximum(top, -_GREATEST)) + 0.0  # The sum is never -0.
    nearest = (origin - top).to(tl.uint32, bitcast=True)
    unused = 31 - bit_length(wrapping_sub((origin - low).to(tl.uint32, bitcast=True), nearest) % (1 << 31))
    depths = wrapping_sub((origin - values).to(tl.uint32, bitcast=True), nearest) << unused.to(tl.uint32)
    return depths % (1 << 31), (top <= _GREATEST) == 0


@triton.jit
def _is_beaten(bits: tl.tensor, left: tl.tensor, best: tl.tensor, ORDER: tl.constexpr) -> tl.tensor:
    """Whether one of the `best` comes before a better one, be that one of those that are `left`."""
    keys, ranks = to_keys(best, ORDER), columns(best)
    following = gpu.alloc(keys.shape, keys.dtype)
    tl.store(cells(following, ranks - 1), keys, mask=ranks > 0)
    rivals = tl.max(tl.where(left, to_keys(bits, ORDER), ORDER.worst_key), 1)[:, None]
    tl.store(cells(following, keys.shape[1] - 1 + tl.zeros_like(rivals)), rivals)
    return in_any_row(following.load() > keys)


@triton.jit
def one_by_one(
    bits: tl.tensor, live: tl.tensor, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Take out the best that is left, `room` times, with no buffer. What is not left has the index -1."""
    keys = to_keys(bits, ORDER)
    best = tl.full([bits.shape[0], PLAN.room], ORDER.worst_bits, ORDER.bits)
    indices = tl.full(best.shape, -1, tl.int32)
    left = columns(bits) if live is None else tl.where(live, columns(bits), -1)
    for place in tl.static_range(best.shape[1]):
        index, keys, left = _take_best(keys, left, ORDER)
        value = per_row(tl.sum(tl.where(columns(bits) == index, bits, 0).to(ORDER.distance), 1)).to(
            ORDER.bits
        )
        here = (columns(best) == place) & (index >= 0) & (place < k)
        best, indices = tl.where(here, value, best), tl.where(here, index, indices)
    return best, indices


@triton.jit
def _take_best(
    keys: tl.tensor, left: tl.tensor, ORDER: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Its index or -1, and the arguments without it. `left` has the index of each element, or -1."""
    is_best = keys == per_row(tl.max(keys, 1))
    index = per_row(tl.min(tl.where(is_best, left, -1).to(tl.uint32), 1)).to(tl.int32)
    return index, tl.where(left == index, ORDER.worst_key, keys), tl.where(left == index, -1, left)
