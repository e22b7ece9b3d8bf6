"""`cumsum`, which checks its arguments as torch does."""

from __future__ import annotations

from typing import Any, cast

import torch

from tle_ops import _arguments, _device, _library, _shortcuts
from tle_ops._cumsum.launch import prepare
from tle_ops._launch import kind_of

_RESULTS = frozenset((*_arguments.FLOATS, *_arguments.SIGNED, *_arguments.UNSIGNED))
#: The inputs' dtypes, each with that of its sums unless another is asked for.
_DEFAULTS = {dtype: dtype if dtype.is_floating_point else torch.int64 for dtype in (*_RESULTS, torch.bool)}


def cumsum(
    x: torch.Tensor,
    dim: int,
    exclusive: bool = False,
    reverse: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: torch.Tensor | None = None,
    stable: bool | None = None,
) -> torch.Tensor:
    """Return the running sums of `x` along `dim`, as `torch.cumsum` does.

    With `exclusive`, an element is left out of its own sum. With `reverse`, sums run from the end.
    `x` is first cast to `dtype`, or to that of `out`. With `stable`, the default in torch's deterministic
    mode, the sums along the last dimension do not depend on the other rows.
    """
    settings = dim, exclusive, reverse, dtype, stable, torch.are_deterministic_algorithms_enabled()
    key, shortcut = _shortcuts.find("cumsum", (x,), settings, () if out is None else (out,))
    if shortcut:
        return cast(torch.Tensor, shortcut(x, out))
    _arguments.dense("cumsum", "x", x)
    _arguments.flag("cumsum", "exclusive", exclusive)
    _arguments.flag("cumsum", "reverse", reverse)
    dim = _arguments.integer("cumsum", "dim", dim)
    if stable is not None:
        _arguments.flag("cumsum", "stable", stable)
    if dtype is not None and not isinstance(dtype, torch.dtype):
        raise TypeError(f"cumsum(): dtype must be a torch.dtype, got {type(dtype).__name__}")
    if out is None:
        arguments = x, dim, exclusive, reverse, dtype, stable
        return _run(*arguments, None, key) if _library.is_plain(x) else _operator(*arguments)

    _arguments.dense("cumsum", "out", out)
    dtype = dtype or out.dtype
    _arguments.output("cumsum", "out", out, x.shape, dtype, x.device)
    _arguments.stored_if_real("cumsum", "out", out)
    if _library.is_plain(x, out) and _can_write(x, out):
        return _run(x, dim, exclusive, reverse, dtype, stable, out, key)
    return out.copy_(cumsum(x, dim, exclusive, reverse, dtype=dtype, stable=stable))


def _can_write(x: torch.Tensor, out: torch.Tensor) -> bool:
    """Whether the kernel may store to `out`. If torch forbids that, `copy_` raises its error."""
    if not out.is_contiguous() or _library.is_frozen(out):
        return False
    if x.data_ptr() == out.data_ptr():
        return x.dtype == out.dtype and x.is_contiguous()
    return not _arguments.overlap(x, out)


def _checked(source: torch.dtype, rank: int, dim: int, dtype: torch.dtype | None) -> torch.dtype:
    """The dtype of the sums."""
    if not -rank <= dim < rank:
        _arguments.dimension("cumsum", dim, rank)
    if source not in _DEFAULTS:
        raise RuntimeError(f"cumsum(): x must hold integers, or floats of 16 bits or more, got {source}")
    if dtype is not None and dtype not in _RESULTS:
        raise RuntimeError(f"cumsum(): the sums must be integers, or floats of 16 bits or more, got {dtype}")
    return dtype or _DEFAULTS[source]


def _outputs(
    x: torch.Tensor,
    dim: int,
    exclusive: bool = False,
    reverse: bool = False,
    dtype: torch.dtype | None = None,
    stable: bool | None = None,
) -> torch.Tensor:
    return x.new_empty(x.shape, dtype=_checked(x.dtype, x.ndim, dim, dtype))


def _run(
    x: torch.Tensor,
    dim: int,
    exclusive: bool = False,
    reverse: bool = False,
    dtype: torch.dtype | None = None,
    stable: bool | None = None,
    out: torch.Tensor | None = None,
    key: _shortcuts.Key = None,
) -> torch.Tensor:
    shape, place = tuple(x.shape), x.device
    dtype = _checked(x.dtype, len(shape), dim, dtype)
    _arguments.stored("cumsum", "x", x)
    if stable is None:
        stable = torch.are_deterministic_algorithms_enabled()
    allocate = _library.allocator(shape, dtype, place)

    def call(x: torch.Tensor, out: torch.Tensor | None) -> torch.Tensor:
        if out is None:
            out = allocate()
        else:
            torch.autograd.graph.increment_version(out)
        if run:
            run(x, out)
        return out

    with _device.selected(place):
        run, in_place = None, out is not None and out.data_ptr() == x.data_ptr()
        if 0 not in shape:
            problem = kind_of(out), dtype, x.stride(), shape, dim, exclusive, reverse, stable, in_place
            if not (run := prepare(_device.active_driver(place), place, kind_of(x), *problem)):
                return _run(x.contiguous(), dim, exclusive, reverse, dtype, stable, out)
        return _shortcuts.keep(None if in_place else key, call)(x, out)


class _Cumsum(torch.autograd.Function):
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        x, ctx.dim, ctx.exclusive, ctx.reverse, _, ctx.stable = inputs
        ctx.source, ctx.target = x.dtype, output.dtype
        if not output.is_floating_point():
            ctx.mark_non_differentiable(output)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        sums = cumsum(
            gradients[0], ctx.dim, ctx.exclusive, not ctx.reverse, dtype=ctx.source, stable=ctx.stable
        )
        return sums, None, None, None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> torch.Tensor | None:
        if not ctx.target.is_floating_point:
            return None
        return cumsum(tangents[0], ctx.dim, ctx.exclusive, ctx.reverse, dtype=ctx.target, stable=ctx.stable)


def _batched(
    batch: Any, batch_dims: tuple[int, ...], x: torch.Tensor, dim: int, *options: object
) -> tuple[torch.Tensor, int]:
    x, dim = x.movedim(batch_dims[0], 0), 1 + _arguments.dimension("cumsum", dim, x.ndim - 1)
    if x.ndim == 1:
        return _operator(x[:, None], dim, *options)[:, 0], 0
    return _operator(x, dim, *options), 0


_operator = _library.register(
    "cumsum(Tensor x, int dim, bool exclusive=False, bool reverse=False, ScalarType? dtype=None, "
    "bool? stable=None) -> Tensor",
    _run,
    _outputs,
    derivatives=_Cumsum,
    batched=_batched,
)
