"""`topk`, which checks its arguments as torch does."""

from __future__ import annotations

import functools
import math
import operator
from typing import SupportsIndex

import torch

from tle_ops import _device
from tle_ops._launch import kind_of
from tle_ops._topk.launch import prepare
from tle_ops._topk.order import DTYPES
from tle_ops._topk.rows import Rows, rows_of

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
    if type(k) is not int or type(dim) is not int:
        k, dim = _integer("k", k), _integer("dim", dim)
    if x.layout != torch.strided:
        raise NotImplementedError(f"topk(): x must be dense, got {x.layout}")
    x, place = x.resolve_neg(), x.device
    shape, count, rows = _geometry(x.shape, x.stride(), x.dtype, k, dim)
    if rows is None:
        return topk(x.contiguous(), k, dim, largest, sorted)

    values, indices = x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)
    if size := values.numel():
        with _device.selected(place):
            driver = _device.active_driver(place)
            run = prepare(driver, place, kind_of(x), rows, count, size // count, largest, sorted)
            run(x, values, indices)
    if x.requires_grad and torch.is_grad_enabled():
        values = x.gather(dim, indices)
    return torch.return_types.topk((values, indices))


def _integer(name: str, value: SupportsIndex) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"topk(): {name} must be an integer, got {type(value).__name__}")
    return operator.index(value)


@functools.lru_cache(maxsize=1024)
def _geometry(
    shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype, k: int, dim: int
) -> tuple[tuple[int, ...], int, Rows | None]:
    """The shape of the results, the number of rows, and the rows, unless it takes a copy to address them."""
    sizes = tuple(shape) or (1,)
    if not -len(sizes) <= dim < len(sizes):
        raise IndexError(f"topk(): dim must be from {-len(sizes)} to {len(sizes) - 1}, got {dim}")
    dim %= len(sizes)
    if not 0 <= k <= sizes[dim]:
        raise RuntimeError(f"topk(): k must be from 0 to the size of dimension {dim}, {sizes[dim]}, got {k}")
    if dtype not in DTYPES:
        raise RuntimeError(f"topk(): x must hold integers, or floats of 16 bits or more, got {dtype}")
    before, after = sizes[:dim], sizes[dim + 1 :]
    count = math.prod(before + after)
    if count > _MAX_ROWS:
        raise RuntimeError(f"topk(): x may have at most {_MAX_ROWS} rows, got {count}; split it")
    # Like torch, return a 0-d tensor as it is, even for k = 0.
    return (*before, k, *after) if shape else (), count, rows_of(sizes, strides or (1,), dim)
