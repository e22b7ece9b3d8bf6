"""`cumsum`, which checks its arguments as torch does."""

from __future__ import annotations

from typing import Any

import torch

from tle_ops import _arguments, _device, _library
from tle_ops._cumsum.launch import prepare
from tle_ops._launch import kind_of

_DTYPES = (*_arguments.FLOATS, *_arguments.SIGNED, *_arguments.UNSIGNED, torch.bool)


def cumsum(x: torch.Tensor, dim: int, exclusive: bool = False, reverse: bool = False) -> torch.Tensor:
    """Return the running sums of `x` along `dim`, as `torch.cumsum` does.

    With `exclusive`, an element is left out of its own sum. With `reverse`, sums run from the end.
    """
    _arguments.dense("cumsum", "x", x)
    _arguments.flag("cumsum", "exclusive", exclusive)
    _arguments.flag("cumsum", "reverse", reverse)
    dim = _arguments.integer("cumsum", "dim", dim)
    return (_run if _library.is_plain(x) else _operator)(x, dim, exclusive, reverse)


def _outputs(x: torch.Tensor, dim: int, exclusive: bool = False, reverse: bool = False) -> torch.Tensor:
    _arguments.dimension("cumsum", dim, x.ndim)
    if x.dtype not in _DTYPES:
        raise RuntimeError(f"cumsum(): x must hold integers, or floats of 16 bits or more, got {x.dtype}")
    return x.new_empty(x.shape, dtype=x.dtype if x.is_floating_point() else torch.int64)


def _run(x: torch.Tensor, dim: int, exclusive: bool = False, reverse: bool = False) -> torch.Tensor:
    sums, place = _outputs(x, dim), x.device
    _arguments.stored("cumsum", "x", x)
    if x.numel():
        with _device.selected(place):
            driver = _device.active_driver(place)
            problem = x.shape, dim % max(x.ndim, 1), exclusive, reverse
            if not (run := prepare(driver, place, kind_of(x), x.stride(), *problem)):
                return _run(x.contiguous(), dim, exclusive, reverse)
            run(x, sums)
    return sums


class _Cumsum(torch.autograd.Function):
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        _, ctx.dim, ctx.exclusive, ctx.reverse = inputs

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:
        return cumsum(gradients[0], ctx.dim, ctx.exclusive, not ctx.reverse), None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> torch.Tensor:
        return cumsum(tangents[0], ctx.dim, ctx.exclusive, ctx.reverse)


def _batched(
    batch: Any, batch_dims: tuple[int, ...], x: torch.Tensor, dim: int, *flags: bool
) -> tuple[torch.Tensor, int]:
    x, dim = x.movedim(batch_dims[0], 0), 1 + _arguments.dimension("cumsum", dim, x.ndim - 1)
    if x.ndim == 1:
        return _operator(x[:, None], dim, *flags)[:, 0], 0
    return _operator(x, dim, *flags), 0


_operator = _library.register(
    "cumsum(Tensor x, int dim, bool exclusive=False, bool reverse=False) -> Tensor",
    _run,
    _outputs,
    derivatives=_Cumsum,
    batched=_batched,
)
