"""Gathers the ranks' results and merges them, as an operator, so that any kind of tensor can take part."""

from __future__ import annotations

import math
from typing import Any
from weakref import WeakValueDictionary

import torch
import torch.distributed as dist

from tle_ops import _arguments, _device, _library
from tle_ops._launch import launch
from tle_ops._sizes import ceil_div
from tle_ops._topk.merge import merge_shards

#: The candidates in one program of the merge.
_TILE = 256
_BITS = {dtype.itemsize: dtype for dtype in _arguments.SIGNED}
#: An operator cannot take a process group, so it takes the group's `id`, or 0 for the default one.
_GROUPS: WeakValueDictionary[int, dist.ProcessGroup] = WeakValueDictionary()

_Results = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def exchange(
    values: torch.Tensor,
    indices: torch.Tensor,
    length: int,
    k: int,
    largest: bool,
    group: dist.ProcessGroup | None,
) -> _Results:
    """From the sorted results of this rank's `length` columns, those of all, and each rank's length."""
    if group is not None:
        _GROUPS[id(group)] = group
    run = _run if _library.is_plain(values, indices) else _operator
    values, indices, messages = run(values, indices, length, k, largest, 0 if group is None else id(group))
    return values, indices, messages[:, 0]


def _group(number: int) -> dist.ProcessGroup | None:
    return _GROUPS[number] if number else None


def _outputs(
    own_values: torch.Tensor, own_indices: torch.Tensor, length: int, k: int, largest: bool, group: int
) -> _Results:
    """The values, the indices, and each rank's message as `merge_shards` reads it."""
    shape = (*own_values.shape[:-1], k)
    size = math.prod(shape)
    messages = own_indices.new_empty(dist.get_world_size(_group(group)) if size else 0, 1 + 2 * size)
    return own_values.new_empty(shape), own_indices.new_empty(shape), messages


def _run(
    own_values: torch.Tensor, own_indices: torch.Tensor, length: int, k: int, largest: bool, group: int
) -> _Results:
    values, indices, messages = _outputs(own_values, own_indices, length, k, largest, group)
    if size := values.numel():
        message = indices.new_zeros(1 + 2 * size)
        message[:1].fill_(length)
        lists = message[1:].view(2, *values.shape)[..., :length]
        lists[0], lists[1] = own_values.view(_BITS[values.itemsize]), own_indices
        dist.all_gather(list(messages), message, _group(group))
        tiles, place = ceil_div(k, _TILE), values.device
        with _device.selected(place):
            warps = _device.describe(_device.active_driver(place), place).warps(_TILE)
            grid = size // k * tiles, len(messages)
            launch(merge_shards, grid, warps, messages, values, indices, size, k, tiles, _TILE, largest)
    return values, indices, messages


def _batched(
    batch: Any, batch_dims: tuple[int | None, ...], values: torch.Tensor, indices: torch.Tensor, *others: int
) -> tuple[_Results, tuple[int, int, None]]:
    values = _library.batch_first(values, batch_dims[0], batch.batch_size)
    indices = _library.batch_first(indices, batch_dims[1], batch.batch_size)
    return _operator(values, indices, *others), (0, 0, None)


_operator = _library.register(
    "_exchange(Tensor own_values, Tensor own_indices, SymInt length, SymInt k, bool largest, int group) "
    "-> (Tensor, Tensor, Tensor)",
    _run,
    _outputs,
    batched=_batched,
)
