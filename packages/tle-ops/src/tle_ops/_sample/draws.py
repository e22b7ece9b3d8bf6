"""The random number of each row.

Launching `torch.rand` would take a quarter of a small batch's time. So an eager call takes a place in the
generator's Philox stream instead, and the kernel computes the numbers that torch would have.
"""

from __future__ import annotations

import functools
import threading

import torch
import triton
import triton.language as tl

#: Up to this many, `torch.rand` gives each number a thread of its own, and advances its offset by one block.
_MOST_ROWS = 4096
_BLOCK = tl.constexpr(4)
#: In place of a seed and an offset, where the numbers are in a tensor.
GIVEN = 0, -1
_ADVANCING = threading.Lock()


def uniforms(shape: tuple[int, ...], place: torch.device, generator: torch.Generator | None) -> torch.Tensor:
    options = {} if generator is None else {"generator": generator}
    return torch.rand(shape, dtype=torch.float32, device=place, **options)  # type: ignore[call-overload,no-any-return]


def draws(rows: int, place: torch.device, generator: torch.Generator | None) -> tuple[torch.Tensor, int, int]:
    """A tensor, a seed and an offset. A graph must read the offset when it runs, as only torch can."""
    if place.type == "cuda" and rows <= _MOST_ROWS and not torch.cuda.is_current_stream_capturing():
        source = torch.cuda.default_generators[place.index] if generator is None else generator
        if type(source) is torch.Generator and source.device.type == "cuda":
            with _ADVANCING:
                offset = source.get_offset()
                source.set_offset(offset + _BLOCK.value)
            if offset < 1 << 63:
                return _unused(place), source.initial_seed(), offset
    return uniforms((rows,), place, generator), *GIVEN


@functools.cache
def _unused(place: torch.device) -> torch.Tensor:
    """An empty tensor, since `None` would be another kernel to compile."""
    return torch.empty(0, dtype=torch.float32, device=place)


@triton.jit
def uniform_of(given: tl.tensor, seed: tl.tensor, offset: tl.tensor, row: tl.tensor) -> tl.tensor:
    """`given`, unless there is an offset."""
    if offset >= 0:
        block, thread = offset // _BLOCK, row.to(tl.uint32)
        bits = tl.philox(seed, block.to(tl.uint32), (block >> 32).to(tl.uint32), thread, thread * 0)[0]
        given = tl.fma(bits.to(tl.float32), 2.0**-32, 2.0**-33)
        given = tl.where(given < 1, given, 0.0)
    return given
