"""`topk`, which checks its arguments as torch does."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch

from tle_ops import _arguments, _device, _library, _shortcuts
from tle_ops._launch import kind_of
from tle_ops._topk.launch import Window, prepare
from tle_ops._topk.order import DTYPES
from tle_ops._topk.rows import Rows, rows_of

_MAX_ROWS = 2**31 - 1

_Results = tuple[torch.Tensor, torch.Tensor]


def topk(
    x: torch.Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    starts: torch.Tensor | None = None,
    ends: torch.Tensor | None = None,
    out: _Results | None = None,
) -> torch.return_types.topk:
    """Return the `k` largest or smallest values of `x` along `dim`, and their indices, as `torch.topk` does.

    NaN counts as larger than any number, and ties go to the lower index.

    `starts` and `ends` have the shape of `x` without `dim`, and limit each row to the indices from its
    start to before its end. If that leaves fewer than `k`, the row's last results have the index -1.

    `out` is a pair of tensors to fill, with the results' shapes and dtypes.
    """
    pair = out if type(out) is tuple else ()
    key, shortcut = _shortcuts.find("topk", (x, starts, ends), (k, dim, largest, sorted, out is None), pair)
    if shortcut:
        return torch.return_types.topk(shortcut(x, (starts, ends), out))
    _arguments.dense("topk", "x", x)
    if starts is not None:
        _arguments.dense("topk", "starts", starts)
    if ends is not None:
        _arguments.dense("topk", "ends", ends)
    _arguments.flag("topk", "largest", largest)
    _arguments.flag("topk", "sorted", sorted)
    k, dim = _arguments.integer("topk", "k", k), _arguments.integer("topk", "dim", dim)
    plain, arguments = _library.is_plain(x, starts, ends), (x, k, dim, largest, sorted, starts, ends)
    if out is None:
        return torch.return_types.topk(_run(*arguments, None, key) if plain else _operator(*arguments))
    if not isinstance(out, (tuple, list)) or len(out) != 2:
        raise TypeError(f"topk(): out must be a pair of tensors, got {type(out).__name__}")
    (values, indices), shape = out, _shape(x.shape, x.dtype, k, dim)
    _arguments.output("topk", "out[0]", values, shape, x.dtype, x.device)
    _arguments.output("topk", "out[1]", indices, shape, torch.int64, x.device)
    if plain and all(each.is_contiguous() and _library.is_writable(each, x, starts, ends) for each in out):
        for name, each in ("out[0]", values), ("out[1]", indices):
            _arguments.stored("topk", name, each)
        _run(*arguments, (values, indices), key if pair else None)
    else:
        for each, result in zip(out, (_run if plain else _operator)(*arguments), strict=True):
            each.copy_(result)
    return torch.return_types.topk((values, indices))


def _shape(shape: tuple[int, ...], dtype: torch.dtype, k: int, dim: int) -> tuple[int, ...]:
    """That of the results."""
    sizes, dim = tuple(shape) or (1,), _arguments.dimension("topk", dim, len(shape))
    if not 0 <= k <= sizes[dim]:
        raise RuntimeError(f"topk(): k must be from 0 to the size of dimension {dim}, {sizes[dim]}, got {k}")
    if dtype not in DTYPES:
        raise RuntimeError(f"topk(): x must hold integers, or floats of 16 bits or more, got {dtype}")
    # Like torch, return a 0-d tensor as it is, even for k = 0.
    return (*sizes[:dim], k, *sizes[dim + 1 :]) if shape else ()


def _check_limits(x: torch.Tensor, dim: int, name: str, limits: torch.Tensor | None) -> None:
    if limits is not None:
        dim %= max(x.ndim, 1)
        _arguments.table("topk", name, limits, (*x.shape[:dim], *x.shape[dim + 1 :]), x.device)


def _window(x: torch.Tensor, dim: int, name: str, limits: torch.Tensor | None) -> torch.Tensor | None:
    if limits is None:
        return None
    _check_limits(x, dim, name, limits)
    _arguments.stored("topk", name, limits)
    return limits.contiguous()


def _outputs(
    x: torch.Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    starts: torch.Tensor | None = None,
    ends: torch.Tensor | None = None,
) -> _Results:
    shape = _shape(x.shape, x.dtype, k, dim)
    _check_limits(x, dim, "starts", starts)
    _check_limits(x, dim, "ends", ends)
    return x.new_empty(size=shape), x.new_empty(size=shape, dtype=torch.int64)


@functools.lru_cache(maxsize=1024)
def _geometry(
    shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype, k: int, dim: int
) -> tuple[tuple[int, ...], int, Rows | None]:
    """The shape of the results, the number of rows, and the rows, unless it takes a copy to address them."""
    results, sizes = _shape(shape, dtype, k, dim), tuple(shape) or (1,)
    dim %= len(sizes)
    count = math.prod(sizes[:dim] + sizes[dim + 1 :])
    if count > _MAX_ROWS:
        raise RuntimeError(f"topk(): x may have at most {_MAX_ROWS} rows, got {count}; split it")
    return results, count, rows_of(sizes, strides or (1,), dim)


def _run(
    x: torch.Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    starts: torch.Tensor | None = None,
    ends: torch.Tensor | None = None,
    out: _Results | None = None,
    key: _shortcuts.Key = None,
) -> _Results:
    dtype, place = x.dtype, x.device
    shape, count, rows = _geometry(x.shape, x.stride(), dtype, k, dim)
    _arguments.stored("topk", "x", x)
    if rows is None:
        return _run(x.contiguous(), k, dim, largest, sorted, starts, ends, out)
    window, size = (_window(x, dim, "starts", starts), _window(x, dim, "ends", ends)), math.prod(shape)
    new_values, new_indices = (_library.allocator(shape, each, place) for each in (dtype, torch.int64))

    def call(x: torch.Tensor, window: Window, out: _Results | None) -> _Results:
        if out is None:
            out = new_values(), new_indices()
        else:
            torch.autograd.graph.increment_version(out)
        if size:
            run(x, window, *out)
        return out

    with _device.selected(place):
        if size:
            kinds = kind_of(x), tuple(map(kind_of, window)), out and tuple(map(kind_of, out))
            run = prepare(
                _device.active_driver(place), place, *kinds, rows, count, size // count, largest, sorted
            )
        copied = window[0] is not starts or window[1] is not ends
        return _shortcuts.keep(None if copied else key, call)(x, window, out)


class _Topk(torch.autograd.Function):
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: _Results) -> None:
        ctx.shape, ctx.dim = inputs[0].shape, inputs[2]
        ctx.save_for_backward(output[1])
        ctx.save_for_forward(output[1])

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (indices,) = ctx.saved_tensors
        _arguments.stored_if_real("topk", "the gradient", gradients[0])
        gradient = gradients[0].masked_fill(indices < 0, 0)
        return gradient.new_zeros(ctx.shape).scatter_add(ctx.dim, indices.clamp(min=0), gradient), *[None] * 6

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> tuple[torch.Tensor, None]:
        (indices,) = ctx.saved_tensors
        return tangents[0].gather(ctx.dim, indices.clamp(min=0)).masked_fill(indices < 0, 0), None


def _batched(
    batch: Any,
    batch_dims: tuple[int | None, ...],
    x: torch.Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *window: torch.Tensor | None,
) -> tuple[_Results, tuple[int, int]]:
    x = _library.batch_first(x, batch_dims[0], batch.batch_size)
    window = tuple(
        None if limits is None else _library.batch_first(limits, at, batch.batch_size)
        for limits, at in zip(window, batch_dims[5:], strict=True)
    )
    _shape(x.shape[1:], x.dtype, k, dim)
    if x.ndim == 1:
        values, indices = _operator(x[:, None], 1, 1, largest, sorted, *window)
        return (values[:, 0], indices[:, 0]), (0, 0)
    return _operator(x, k, 1 + dim % (x.ndim - 1), largest, sorted, *window), (0, 0)


_operator = _library.register(
    "topk(Tensor x, SymInt k, int dim=-1, bool largest=True, bool sorted=True, Tensor? starts=None, "
    "Tensor? ends=None) -> (Tensor, Tensor)",
    _run,
    _outputs,
    derivatives=_Topk,
    batched=_batched,
)
