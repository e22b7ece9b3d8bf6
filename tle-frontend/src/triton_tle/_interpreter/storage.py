"""Where in host memory a cluster's buffers lie.

A program that is alone gets new bytes from every `alloc`. A cluster is laid out as on a GPU: each program has
a *window*, and a buffer has the same offset in all of them, from when the first program gets to its site.
"""

from __future__ import annotations

import mmap
from collections.abc import Hashable

import numpy as np

from triton_tle._errors import check
from triton_tle._interpreter import programs
from triton_tle._triton import sites
from triton_tle._triton.interpreter import Array, undefined

#: No host address has more.
ADDRESS_BITS = 48
#: Unused bytes before each buffer, so that an overrun does not land in a neighbour and go unnoticed.
_GAP = 4096
#: Twice the largest buffer. Only the pages that are touched take memory.
_WINDOW = 1 << 25


class Storage:
    def __init__(self) -> None:
        #: Those of rank 0.
        self.buffers: list[Array] = []
        self._by_site: dict[Hashable, Array] = {}
        self._used = 0
        self._windows: Array | None = None
        if (size := programs.current().cluster.size) > 1:
            self._windows = np.frombuffer(mmap.mmap(-1, size * _WINDOW), np.uint8).reshape(size, _WINDOW)

    def alloc(self, size: int, alignment: int, width: int) -> int:
        """The address of the running program's buffer, whose elements have `width` bytes."""
        if self._windows is None:
            memory = np.empty((1, _GAP + alignment + size), np.uint8)
            self._place(memory, 0, size, alignment, width)
            return self.buffers[-1].ctypes.data
        if (site := (sites.here(), size, alignment)) not in self._by_site:
            self._used = self._place(self._windows, self._used, size, alignment, width)
            self._by_site[site] = self.buffers[-1]
        return self._by_site[site].ctypes.data + programs.current().rank * _WINDOW

    def of_peer(self, pointers: Array, rank: int) -> Array:
        """The places in the window of `rank` that the running program's `pointers` have in its own."""
        moved: Array = pointers + np.uint64((rank - programs.current().rank) * _WINDOW % (1 << 64))
        return moved

    def of_rank_0(self, pointers: Array) -> Array:
        """Those that lie in a window are moved to the first. The bits above the address stay."""
        if self._windows is None:
            return pointers
        offsets = (pointers & np.uint64((1 << ADDRESS_BITS) - 1)) - np.uint64(self._windows.ctypes.data)
        inside = offsets < self._windows.size
        return np.where(inside, pointers - (offsets - offsets % np.uint64(_WINDOW)), pointers)

    def _place(self, rows: Array, used: int, size: int, alignment: int, width: int) -> int:
        """Put a buffer in each row, after the bytes that are `used`, and return its end."""
        start = used + _GAP + -(rows.ctypes.data + used + _GAP) % alignment
        check(
            start + size <= rows.shape[1],
            f"this kernel's buffers take over {_WINDOW} bytes, more shared memory than any GPU has",
            RuntimeError,
        )
        rows[:, start : start + size] = undefined(size, width)
        self.buffers.append(rows[0, start : start + size])
        return start + size
