"""`select`, which gives the indices that sparse attention attends to."""

from __future__ import annotations

import functools
import operator
from typing import Any, cast

import torch

from tle_ops import _arguments, _device, _library, _shortcuts
from tle_ops._launch import LARGE_STORAGE, Kind, Launch, kind_of
from tle_ops._select.kernel import select_indices
from tle_ops._sizes import ceil_power
from tle_ops._topk.plan import most_selected, plan_program

_NAME = "select"
_INDICES = (torch.int32, torch.int64)


def select(
    scores: torch.Tensor,
    k: int,
    *,
    starts: torch.Tensor | None = None,
    ends: torch.Tensor | None = None,
    out: torch.Tensor | None = None,
    relative: bool = False,
    page_table: torch.Tensor | None = None,
    page_size: int = 1,
    stable: bool = False,
    next_n: int = 1,
) -> torch.Tensor:
    """Return the int32 indices of the `k` largest scores in each row, padded with -1. None is of a NaN.

    `starts` and `ends` limit each row to a window. Indices count from the row's start, or with `relative`
    from the window's. With a `page_table`, index `i` becomes `table[row, i // page_size] * page_size +
    i % page_size`. With `next_n`, so many rows share an end, and each sees one more score than the last.

    Ties go to the lower index, and the indices are in rising order, so results are `stable` in any case.
    """
    settings, outs = (k, relative, page_size, stable, next_n), () if out is None else (out,)
    key, shortcut = _shortcuts.find(_NAME, (scores, starts, ends, page_table), settings, outs)
    if shortcut:
        return cast(torch.Tensor, shortcut((scores, starts, ends, page_table), out))
    _arguments.dense(_NAME, "scores", scores)
    for name, value in ("starts", starts), ("ends", ends), ("page_table", page_table):
        if value is not None:
            _arguments.dense(_NAME, name, value)
    _arguments.flag(_NAME, "relative", relative)
    _arguments.flag(_NAME, "stable", stable)
    k, page_size = _arguments.integer(_NAME, "k", k), _arguments.integer(_NAME, "page_size", page_size)
    next_n = _arguments.integer(_NAME, "next_n", next_n)
    arguments = scores, k, starts, ends, relative, page_table, page_size, next_n
    plain = _library.is_plain(scores, starts, ends, page_table)
    if out is not None:
        _arguments.output(_NAME, "out", out, (*scores.shape[:1], k), torch.int32, scores.device)
        in_rows = plain and out.ndim == 2 and out.stride(1) == 1 and out.stride(0) >= k
        if in_rows and _library.is_writable(out, scores, starts, ends, page_table):
            _arguments.stored(_NAME, "out", out)
            return _run(*arguments, out, key)
    elif plain:
        return _run(*arguments, None, key)
    indices = _run(*arguments) if plain else _operator(scores.detach(), *arguments[1:])
    return indices if out is None else out.copy_(indices)


def _check(
    scores: torch.Tensor,
    k: int,
    starts: torch.Tensor | None,
    ends: torch.Tensor | None,
    page_table: torch.Tensor | None,
    page_size: int,
    next_n: int,
) -> None:
    shape, place = scores.shape, scores.device
    _arguments.matrix(_NAME, "scores", shape, scores.dtype)
    rows, width = shape
    if k < 0 or page_size < 1 or next_n < 1 or rows % next_n:
        raise RuntimeError(
            f"{_NAME}(): k must not be negative, page_size must be positive, and next_n must divide the "
            f"{rows} rows; got {k}, {page_size} and {next_n}"
        )
    for name, value, count in ("starts", starts, rows), ("ends", ends, rows // next_n):
        if value is not None and (
            value.numel() != count or value.dtype not in _INDICES or value.device != place
        ):
            _arguments.table(_NAME, name, value, (count,), place)
    if page_table is not None:
        pages = page_table.shape[-1] if page_table.ndim else 0
        _arguments.table(_NAME, "page_table", page_table, (rows, pages), place)
        if ends is None and (starts is None or not pages) and pages * page_size < width:
            raise RuntimeError(
                f"{_NAME}(): page_table must cover a row of {width}, but has {pages} pages of {page_size}"
            )


def _outputs(
    scores: torch.Tensor,
    k: int,
    starts: torch.Tensor | None = None,
    ends: torch.Tensor | None = None,
    relative: bool = False,
    page_table: torch.Tensor | None = None,
    page_size: int = 1,
    next_n: int = 1,
) -> torch.Tensor:
    _check(scores, k, starts, ends, page_table, page_size, next_n)
    return scores.new_empty(size=(scores.shape[0], k), dtype=torch.int32)


def _run(
    scores: torch.Tensor,
    k: int,
    starts: torch.Tensor | None = None,
    ends: torch.Tensor | None = None,
    relative: bool = False,
    page_table: torch.Tensor | None = None,
    page_size: int = 1,
    next_n: int = 1,
    out: torch.Tensor | None = None,
    key: _shortcuts.Key = None,
) -> torch.Tensor:
    _check(scores, k, starts, ends, page_table, page_size, next_n)
    _arguments.stored(_NAME, "scores", scores)
    (rows, width), place, given = scores.shape, scores.device, (scores, starts, ends, page_table)
    if not rows * width * k:
        return (scores.new_empty(rows, k, dtype=torch.int32) if out is None else out).fill_(-1)
    scores = scores if scores.stride(1) == 1 else scores.contiguous()
    starts, ends = _arguments.packed(_NAME, "starts", starts), _arguments.packed(_NAME, "ends", ends)
    table: tuple[int | None, int | None] = None, None
    if page_table is not None:
        _arguments.stored(_NAME, "page_table", page_table)
        page_table = page_table if page_table.stride(1) == 1 else page_table.contiguous()
        table = page_table.stride(0), min(page_table.shape[1] * page_size, width)
    inputs, allocate = (scores, starts, ends, page_table), _library.allocator((rows, k), torch.int32, place)

    def call(inputs: tuple[torch.Tensor | None, ...], indices: torch.Tensor | None) -> torch.Tensor:
        if indices is None:
            indices = allocate()
        else:
            torch.autograd.graph.increment_version(indices)
        if most < k:
            indices[:, most:].fill_(-1)
        launch(*inputs, indices)
        return indices

    with _device.selected(place):
        result = Kind(torch.int32, True, 4 * rows * k < LARGE_STORAGE) if out is None else kind_of(out)
        kinds = *map(kind_of, inputs), result
        sizes = width, scores.stride(0), k if out is None else out.stride(0), *table
        launch, most = prepare(
            _device.active_driver(place), place, kinds, rows, sizes, k, next_n, relative, page_size
        )
        return _shortcuts.keep(key if all(map(operator.is_, inputs, given)) else None, call)(inputs, out)


@functools.lru_cache(maxsize=1024)
def prepare(
    driver: Any,
    place: torch.device,
    kinds: tuple[Kind, ...],
    rows: int,
    sizes: tuple[int, ...],
    k: int,
    next_n: int,
    relative: bool,
    page_size: int,
) -> tuple[Launch, int]:
    """The launch, and how many of a row's k places it fills."""
    device, width, itemsize = _device.describe(driver, place), sizes[0], kinds[0].dtype.itemsize
    most = most_selected(width, itemsize, device)
    if min(k, width) > most:
        raise RuntimeError(f"{_NAME}(): k may be {most} at most on this device, got {k}; use topk")
    k = min(k, most)
    stage = plan_program(rows, width, k, itemsize, device)
    constants = next_n, relative, page_size, ceil_power(k), stage.expected, stage.programs
    return Launch(
        select_indices, rows, device.warps(stage.threads), *sizes, k, *constants, **stage.options
    ), k


_operator = _library.register(
    f"{_NAME}(Tensor scores, SymInt k, Tensor? starts=None, Tensor? ends=None, bool relative=False, "
    "Tensor? page_table=None, SymInt page_size=1, SymInt next_n=1) -> Tensor",
    _run,
    _outputs,
)
