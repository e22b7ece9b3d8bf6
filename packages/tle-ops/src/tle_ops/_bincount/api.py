"""`bincount`, which checks its arguments as torch does."""

from __future__ import annotations

import warnings
from typing import Any, cast

import torch

from tle_ops import _arguments, _device, _library, _shortcuts
from tle_ops._bincount.launch import prepare, result_dtype
from tle_ops._launch import kind_of

_DTYPES = frozenset((*_arguments.SIGNED, *_arguments.UNSIGNED))
_WEIGHTS = _DTYPES | {*_arguments.FLOATS, torch.bool}


def bincount(x: torch.Tensor, num_bins: int, weights: torch.Tensor | None = None) -> torch.Tensor:
    """Return how often each integer from 0 to `num_bins - 1` occurs in the vector `x`. Others are ignored.

    With `weights`, return the sum of each integer's weights: in float32 if they are, and else in float64.
    """
    settings = num_bins, torch.are_deterministic_algorithms_enabled()
    key, shortcut = _shortcuts.find("bincount", (x, weights), settings)
    if shortcut:
        return cast(torch.Tensor, shortcut(x, weights))
    _arguments.dense("bincount", "x", x)
    num_bins = _arguments.integer("bincount", "num_bins", num_bins)
    if weights is None:
        return _run(x, num_bins, key) if _library.is_plain(x) else _operator(x, num_bins)
    _arguments.dense("bincount", "weights", weights)
    arguments = weights, x, num_bins
    return _run_weighted(*arguments, key) if _library.is_plain(x, weights) else _weighted_operator(*arguments)


def _check(x: torch.Tensor, num_bins: int) -> None:
    if x.ndim != 1 or x.dtype not in _DTYPES:
        raise RuntimeError(
            f"bincount(): x must be a vector of integers, got {x.ndim} dimensions of {x.dtype}"
        )
    if num_bins < 0:
        raise RuntimeError(f"bincount(): num_bins must not be negative, got {num_bins}")


def _outputs(x: torch.Tensor, num_bins: int) -> torch.Tensor:
    _check(x, num_bins)
    return x.new_zeros(num_bins, dtype=torch.int64)


def _run(x: torch.Tensor, num_bins: int, key: _shortcuts.Key = None) -> torch.Tensor:
    _check(x, num_bins)
    _arguments.stored("bincount", "x", x)
    if not num_bins or not (length := x.numel()):
        return _outputs(x, num_bins)
    with _device.selected(place := x.device):
        run = prepare(_device.active_driver(place), place, kind_of(x), length, x.stride(0), num_bins)
        return _shortcuts.keep(key, run)(x, None)


def _check_weighted(weights: torch.Tensor, x: torch.Tensor, num_bins: int) -> None:
    _check(x, num_bins)
    if weights.dtype not in _WEIGHTS or weights.shape != x.shape or weights.device != x.device:
        raise RuntimeError(
            f"bincount(): weights must be integers, or floats of 16 bits or more, of shape {tuple(x.shape)}, "
            f"on {x.device}; got {weights.dtype}, of shape {tuple(weights.shape)}, on {weights.device}"
        )


def _weighted_outputs(weights: torch.Tensor, x: torch.Tensor, num_bins: int) -> torch.Tensor:
    _check_weighted(weights, x, num_bins)
    return x.new_zeros(num_bins, dtype=result_dtype(weights.dtype))


def _run_weighted(
    weights: torch.Tensor, x: torch.Tensor, num_bins: int, key: _shortcuts.Key = None
) -> torch.Tensor:
    _check_weighted(weights, x, num_bins)
    _arguments.stored("bincount", "x", x)
    _arguments.stored("bincount", "weights", weights)
    if not num_bins or not (length := x.numel()):
        return _weighted_outputs(weights, x, num_bins)
    if torch.are_deterministic_algorithms_enabled():
        _require_exact_sums(weights.dtype, length)
        key = None  # Every call must warn.
    problem = kind_of(x), length, x.stride(0), num_bins, kind_of(weights), weights.stride(0)
    with _device.selected(place := x.device):
        return _shortcuts.keep(key, prepare(_device.active_driver(place), place, *problem))(x, weights)


def _require_exact_sums(dtype: torch.dtype, length: int) -> None:
    """Atomics add in no fixed order, which shows unless the sums are integers that float64 holds."""
    if not dtype.is_floating_point and length << 8 * dtype.itemsize <= 1 << 53:
        return
    message = (
        f"bincount() with {dtype} weights does not have a deterministic implementation, "
        "but you set 'torch.use_deterministic_algorithms(True)'"
    )
    if not torch.is_deterministic_algorithms_warn_only_enabled():
        raise RuntimeError(f"{message}; turn that off for this call, or set it with 'warn_only=True'")
    warnings.warn(message, stacklevel=4)


class _Weighted(torch.autograd.Function):
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        _, x, ctx.bins = inputs
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        keys = ctx.saved_tensors[0].long()
        _arguments.stored_if_real("bincount", "the gradient", gradients[0])
        # One more bin has the gradient of the keys that were ignored.
        padded = torch.nn.functional.pad(gradients[0], (0, 1))
        return padded[keys.where((keys >= 0) & (keys < ctx.bins), ctx.bins)], None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> torch.Tensor:
        return bincount(ctx.saved_tensors[0], ctx.bins, tangents[0])


_operator = _library.register("bincount(Tensor x, SymInt num_bins) -> Tensor", _run, _outputs)
# An operator of its own, since it has other tags, and derivatives are those of the first argument.
_weighted_operator = _library.register(
    "weighted_bincount(Tensor weights, Tensor x, SymInt num_bins) -> Tensor",
    _run_weighted,
    _weighted_outputs,
    torch.Tag.nondeterministic_bitwise,
    derivatives=_Weighted,
)
