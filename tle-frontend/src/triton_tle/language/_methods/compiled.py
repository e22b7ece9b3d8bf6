"""Chooses the method for each builtin, and calls it from the kernel that is being compiled."""

from __future__ import annotations

from typing import cast

from triton_tle import _vendors
from triton_tle._interface import Target
from triton_tle._order import Choice, Order, Pair, Source
from triton_tle._semantic.checks import shape_of
from triton_tle._shapes import ceil_power
from triton_tle._triton import partitions
from triton_tle._triton.builtins import Kernel, Tensor
from triton_tle.language._methods import buckets, counting, plans, rows, topk
from triton_tle.language._methods.keys import below_best
from triton_tle.language._methods.select.driver import select
from triton_tle.language._methods.select.plan import plan_select

#: Each warp's own histogram must be cleared and scanned, which pays only for so many counters an element.
_COUNTERS_PER_ELEMENT = 4
_MOST_COUNTERS = 8192


class Compiled:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel, target = kernel, cast(Target, kernel.target)
        kernel.marker("tle.collective", [], [])
        # Without a vendor, the compiler refuses the kernel later, and says what to install.
        self._vendor = _vendors.find(target)
        self._warps = partitions.warps(kernel)
        self._threads = self._warps * (self._vendor.target if self._vendor else target).warp_size

    def keys(self, bits: Tensor, order: Order) -> Tensor:
        return self._kernel.call(below_best, bits, order)

    def places(self, bits: Tensor, order: Order) -> Tensor:
        return self._kernel.call(buckets.sorted_places, bits, order)

    def move(self, bits: Tensor, places: Tensor) -> Tensor:
        return self._kernel.call(rows.move, bits, places)

    def topk(self, bits: Tensor, mask: Tensor | None, choice: Choice) -> Pair:
        count, length = shape_of(bits)
        plan = plans.plan_topk(
            count,
            length,
            choice.room,
            self._threads,
            choice.sorted,
            choice.order.width,
            self._threads // self._warps,
        )
        return self._pair(topk.topk, bits, mask, choice.k, plan, choice.order)

    def select(self, source: Source, choice: Choice) -> Pair:
        memory = self._vendor.limits.shared_bytes if self._vendor else 0
        plan = plan_select(source, choice, self._threads, memory, self._kernel.option("maxnreg"))
        stride = self._kernel.tensor(1) if source.stride is None else source.stride
        return self._pair(select, source.pointer, source.length, stride, choice.k, plan, choice.order)

    def rank(self, keys: Tensor, mask: Tensor, bins: int) -> Pair:
        bins, length = ceil_power(bins), shape_of(keys)[1]
        if bins <= 2:
            return self._pair(counting.rank_by_scan, keys, mask, bins)
        few = self._warps * bins <= min(_COUNTERS_PER_ELEMENT * length, _MOST_COUNTERS)
        if few and length >= self._threads and self._vendor and self._vendor.lowering.votes:
            return self._pair(counting.rank_by_votes, keys, mask, bins, self._warps)
        return self._pair(counting.rank_by_buckets, keys, mask, bins, Order("int32", largest=True))

    def histogram(self, keys: Tensor, mask: Tensor, weights: Tensor | None, bins: int) -> Tensor:
        return self._kernel.call(counting.histogram, keys, mask, weights, ceil_power(bins))

    def _pair(self, method: object, *arguments: object) -> Pair:
        first, second = self._kernel.call(method, *arguments)
        return first, second
