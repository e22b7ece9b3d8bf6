"""Passes sums along a chain of programs, each of which is one link.

The sum before a link is the running sum through a link up to one window back, plus the totals of the links
between. So programs seldom wait for more than their neighbours' loads, and floats are always added in
the same order. Each 32 bits of a sum travel in one word with the bit that says they have arrived, so no
fence is needed.
"""

from __future__ import annotations

import triton
import triton.language as tl

import triton_tle.language as tle

_UNROLL = tl.constexpr(16)
_ARRIVED = tl.constexpr(1 << 32)


@triton.jit
def sum_before(
    words: tl.tensor, link: tl.tensor, links: tl.tensor, total: tl.tensor, PLAN: tl.constexpr
) -> tl.tensor:
    """`words`, zeroed, has shape `(2, links, PLAN.words, PLAN.lines)`: the totals, then the running sums."""
    PITCH: tl.constexpr = PLAN.words * PLAN.lines
    own = words + link.to(tl.int64) * PITCH + tl.arange(0, PLAN.lines)
    running = tl.cast(links, tl.int64) * PITCH
    _send(own, total, PLAN)

    back = PLAN.window - tl.arange(0, PLAN.window)[None, :]
    sources = own[:, None] - back * PITCH + tl.where(back == PLAN.window, running, 0)
    exists = tl.broadcast_to(back <= link, PLAN.lines, PLAN.window)
    before = tl.sum(_gather(sources, exists, PLAN), axis=1)
    _send(own + running, before + total, PLAN)
    return before


@triton.jit
def sums_around(
    words: tl.tensor, link: tl.tensor, links: tl.tensor, total: tl.tensor, PLAN: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """As `sum_before` for one line, and also the sum through this link, which is that before the next.

    The window does not slide: its first slot has the running sum, and each link fills one more. The same
    tree adds the slots each time, so its sum cannot fall when a zero gives way to a total that is not less.
    """
    found, used = _window(words, link, links, total, PLAN)
    with_own = tl.where(tl.arange(0, PLAN.window) == used, total, found)
    before, through = tl.split(tl.sum(tl.join(found, with_own), axis=0))
    _close_window(words, link, links, through, PLAN)
    return before, through


@triton.jit
def sum_in_order(
    words: tl.tensor, link: tl.tensor, links: tl.tensor, total: tl.tensor, PLAN: tl.constexpr
) -> tl.tensor:
    """As `sum_before` for one line, with the bits of one program that adds the totals one after another."""
    found, used = _window(words, link, links, total, PLAN)
    slots = tle.gpu.local_ptr(tle.gpu.alloc(found.shape, PLAN.sum, init_value=found), (0,))
    before = tl.full([], 0, PLAN.sum)
    for first in range(0, used, _UNROLL):
        for slot in tl.static_range(_UNROLL):
            before += tl.load(slots + first + slot)
    _close_window(words, link, links, before + total, PLAN)
    return before


@triton.jit
def _window(
    words: tl.tensor, link: tl.tensor, links: tl.tensor, total: tl.tensor, PLAN: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Send `total`. Return the slots of a window that does not slide, and how many are used."""
    own = words + link.to(tl.int64) * PLAN.words
    _send(own, total, PLAN)
    slots, used = tl.arange(0, PLAN.window), link % (PLAN.window - 1) + 1
    back = used - slots
    sources = own - back * PLAN.words + tl.where(slots == 0, tl.cast(links, tl.int64) * PLAN.words, 0)
    return _gather(sources, (back > 0) & (back <= link), PLAN), used


@triton.jit
def _close_window(
    words: tl.tensor, link: tl.tensor, links: tl.tensor, through: tl.tensor, PLAN: tl.constexpr
) -> None:
    if link % (PLAN.window - 1) == PLAN.window - 2:
        _send(words + (link.to(tl.int64) + links) * PLAN.words, through, PLAN)


@triton.jit
def _gather(sources: tl.tensor, exists: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    """Waits for the sums that exist. The others are zero."""
    bits = _receive(sources, exists, PLAN)
    if PLAN.words == 1:
        bits = bits.to(tl.int32)
    else:
        bits = (bits ^ _ARRIVED) | (_receive(sources + PLAN.lines, exists, PLAN) << 32)
    return bits.to(PLAN.sum, bitcast=True)


@triton.jit
def _send(words: tl.tensor, sums: tl.tensor, PLAN: tl.constexpr) -> None:
    """Adds to the zeroed words, because Triton 3.6 cannot compile an exchange for AMD's buffers."""
    bits = sums.to(tl.int32 if PLAN.words == 1 else tl.int64, bitcast=True).to(tl.int64)
    tl.atomic_add(words, bits & (_ARRIVED - 1) | _ARRIVED, sem="relaxed")
    if PLAN.words == 2:
        tl.atomic_add(words + PLAN.lines, (bits >> 32) & (_ARRIVED - 1) | _ARRIVED, sem="relaxed")


@triton.jit
def _receive(words: tl.tensor, exists: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    received = tl.where(exists, 0, _ARRIVED).to(tl.int64)
    missing = tl.full([], 1, tl.int32)
    while missing > 0:
        if PLAN.coherent_volatile:
            received = tl.load(words, mask=received == 0, other=received, volatile=True)
        else:
            # Triton has no atomic load, but adding zero is one. A masked atomic's result is undefined.
            found = tl.atomic_add(words, 0, mask=received == 0, sem="relaxed")
            received = tl.where(received == 0, found, received)
        missing = tl.max((received == 0).to(tl.int32))
    return received
