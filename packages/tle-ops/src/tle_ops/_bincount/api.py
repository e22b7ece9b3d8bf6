"""`bincount`, which checks its arguments as torch does."""

from __future__ import annotations

import torch

from tle_ops import _arguments, _device, _library
from tle_ops._bincount.launch import prepare
from tle_ops._launch import kind_of

_DTYPES = (*_arguments.SIGNED, *_arguments.UNSIGNED)


def bincount(x: torch.Tensor, num_bins: int) -> torch.Tensor:
    """Return how often each integer from 0 to `num_bins - 1` occurs in the vector `x`. Others are ignored."""
    _arguments.dense("bincount", "x", x)
    num_bins = _arguments.integer("bincount", "num_bins", num_bins)
    return (_run if _library.is_plain(x) else _operator)(x, num_bins)


def _outputs(x: torch.Tensor, num_bins: int) -> torch.Tensor:
    if x.ndim != 1 or x.dtype not in _DTYPES:
        raise RuntimeError(
            f"bincount(): x must be a vector of integers, got {x.ndim} dimensions of {x.dtype}"
        )
    if num_bins < 0:
        raise RuntimeError(f"bincount(): num_bins must not be negative, got {num_bins}")
    return x.new_zeros(num_bins, dtype=torch.int64)


def _run(x: torch.Tensor, num_bins: int) -> torch.Tensor:
    counts, place = _outputs(x, num_bins), x.device
    _arguments.stored("bincount", "x", x)
    if num_bins and (length := x.numel()):
        with _device.selected(place):
            prepare(_device.active_driver(place), place, kind_of(x), length, x.stride(0), num_bins)(x, counts)
    return counts


_operator = _library.register("bincount(Tensor x, SymInt num_bins) -> Tensor", _run, _outputs)
