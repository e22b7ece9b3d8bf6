"""Gives each buffer that engines use the one arrangement that suits most of those uses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from triton_tle._analysis.liveness import allocations
from triton_tle._analysis.stability import Stability
from triton_tle._ir.module import Module
from triton_tle._ir.ops.shared import Observed
from triton_tle._ir.swizzle import BANKS, Swizzle
from triton_tle._passes.engines.uses import Declined, Use


class Swizzles:
    """The largest use of a buffer decides. A buffer is swizzled only once one is `taken`."""

    def __init__(self, module: Module, stability: Stability, uses: Iterable[Use]) -> None:
        self._buffers, self._accesses = allocations(module), stability.accesses
        by_buffer: dict[int, list[Use]] = defaultdict(list)
        for use in sorted(uses, key=lambda use: -use.shape.rows * use.shape.row_bytes):
            by_buffer[use.access.buffers[0]].append(use)
        self._chosen = {number: self._choose(number, uses) for number, uses in by_buffer.items()}

    def _choose(self, number: int, uses: list[Use]) -> Swizzle:
        pitch, size = uses[0].shape.pitch, self._buffers[number].size
        alike = [use for use in uses if use.shape.pitch == pitch]
        width = next((use.width for use in alike if use.width), min(pitch, BANKS))
        return Swizzle(width, min(max(use.shape.rows for use in alike), (size & -size) // pitch), pitch)

    def check(self, use: Use) -> None:
        (number,) = use.access.buffers
        swizzle = self._chosen[number]
        if self._buffers[number].observed == Observed.ABSOLUTE:
            raise Declined("the kernel computes with the buffer's addresses")
        if self._buffers[number].remote:
            raise Declined("other programs reach the buffer; copy it to one that only this program uses")
        if any(len(op.buffers) > 1 for op in self._accesses[number]):
            raise Declined("an access chooses at run time between this buffer and another")
        if use.shape.pitch != swizzle.pitch or use.shape.rows > swizzle.rows:
            raise Declined("the buffer is also used as a matrix of another shape")
        if use.width not in (None, swizzle.width):
            raise Declined(f"the buffer is also copied in blocks with other rows, of {swizzle.width} bytes")

    def take(self, use: Use) -> int:
        """Return the buffer's number."""
        (number,) = use.access.buffers
        buffer, swizzle = self._buffers[number], self._chosen[number]
        buffer.swizzle, buffer.alignment = swizzle, max(buffer.alignment, swizzle.alignment)
        return number
