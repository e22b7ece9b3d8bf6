"""`topk`: checks its arguments as torch does, and reduces every input to three dimensions."""

from __future__ import annotations

import math
import operator
from typing import SupportsIndex

import torch

from tle_ops import _device
from tle_ops._launch import kind_of
from tle_ops._topk.launch import prepare
from tle_ops._topk.order import DTYPES

_MAX_ROWS = 2**31 - 1


def topk(
    x: torch.Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> torch.return_types.topk:
    """Return the `k` largest or smallest values of `x` along `dim`, and their indices, as `torch.topk` does.

    NaN counts as larger than any number. Which of several equal values is returned, and the order
    without `sorted`, may differ from call to call.
    """
    if not isinstance(x, torch.Tensor):
        raise TypeError(f"topk(): x must be a tensor, got {type(x).__name__}")
    if not isinstance(largest, bool) or not isinstance(sorted, bool):
        raise TypeError(f"topk(): largest and sorted must be bools, got {largest!r} and {sorted!r}")
    k, dim = _integer("k", k), _integer("dim", dim)
    shape = tuple(x.shape) or (1,)
    if not -len(shape) <= dim < len(shape):
        raise IndexError(f"topk(): dim must be from {-len(shape)} to {len(shape) - 1}, got {dim}")
    dim %= len(shape)
    if not 0 <= k <= shape[dim]:
        raise RuntimeError(f"topk(): k must be from 0 to the size of dimension {dim}, {shape[dim]}, got {k}")
    if x.dtype not in DTYPES:
        raise RuntimeError(f"topk(): x must hold integers or floats of 16 bits or more, got {x.dtype}")
    if x.layout != torch.strided:
        raise NotImplementedError(f"topk(): x must be dense, got {x.layout}")

    before, after = shape[:dim], shape[dim + 1 :]
    outer, inner = math.prod(before), math.prod(after)
    if outer * inner > _MAX_ROWS:
        raise RuntimeError(f"topk(): x may have at most {_MAX_ROWS} rows, got {outer * inner}; split it")
    # Like torch, return a 0-d tensor as it is, even for k = 0.
    result_shape, k = ((*before, k, *after), k) if x.ndim else ((), 1)
    values, indices = x.new_empty(result_shape), x.new_empty(result_shape, dtype=torch.int64)
    if outer and k and inner:
        rows, place = x.resolve_neg().reshape(outer, shape[dim], inner), x.device
        with _device.selected(place):
            driver = _device.active_driver(place)
            run = prepare(driver, place, kind_of(rows), rows.shape, rows.stride(), k, largest, sorted)
            run(rows, values, indices)
    if x.requires_grad and torch.is_grad_enabled():
        values = x.gather(dim, indices)
    return torch.return_types.topk((values, indices))


def _integer(name: str, value: SupportsIndex) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"topk(): {name} must be an integer, got {type(value).__name__}")
    return operator.index(value)
