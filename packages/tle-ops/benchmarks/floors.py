"""What memory allows: the time to read a tensor, or to copy it."""

from __future__ import annotations

from collections.abc import Callable

import torch
import triton
import triton.language as tl

_TILE = 4096


@triton.jit
def _maxima(x: tl.tensor, maxima: tl.tensor, length: tl.tensor, TILE: tl.constexpr) -> None:
    places = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(maxima + tl.program_id(0), tl.max(tl.load(x + places, mask=places < length, other=0)))


def read(x: torch.Tensor) -> Callable[[], object]:
    words = x.flatten().view(torch.int32)
    maxima = words.new_empty(triton.cdiv(len(words), _TILE))
    return lambda: _maxima[maxima.shape](words, maxima, len(words), _TILE, num_warps=8)


def copy(x: torch.Tensor) -> Callable[[], object]:
    target = torch.empty_like(x)
    return lambda: target.copy_(x)
