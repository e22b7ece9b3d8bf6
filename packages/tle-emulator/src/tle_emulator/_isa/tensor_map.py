"""The emulator's layout of NVIDIA's opaque tensor descriptor; `sm90.cpp` reads it."""

import struct
from collections.abc import Sequence

# The byte offset of each field that `tensormap.replace` can name.
FIELDS = {
    "global_address": 0,
    "global_stride": 8,
    "global_dim": 40,
    "box_dim": 60,
    "element_stride": 80,
    "rank": 100,
    "elemtype": 104,
    "swizzle_mode": 108,
    "fill_mode": 112,
    "interleave_layout": 116,
}
_LAYOUT = struct.Struct("<Q4Q5I5I5I5I8x")


def pack(
    address: int,
    shape: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    element: int,
    swizzle: int,
    nan_fill: bool,
) -> bytes:
    def innermost_first(values: Sequence[int]) -> list[int]:
        return [*reversed(values), *[1] * (5 - len(values))]

    axes = [*innermost_first(strides)[1:], *innermost_first(shape), *innermost_first(box), *[1] * 5]
    return _LAYOUT.pack(address, *axes, len(shape) - 1, element, swizzle, nan_fill, 0)
