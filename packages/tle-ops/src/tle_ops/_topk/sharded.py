"""Top-k of rows that are split over the ranks of a process group."""

from __future__ import annotations

import torch
import torch.distributed as dist

from tle_ops import _arguments, _device
from tle_ops._sizes import ceil_div
from tle_ops._topk.api import topk
from tle_ops._topk.merge import merge_shards
from tle_ops._topk.order import order_of

#: The candidates in one program of the merge.
_TILE = 256
_BITS = {dtype.itemsize: dtype for dtype in _arguments.SIGNED}


def sharded_topk(
    x: torch.Tensor, k: int, dim: int = -1, largest: bool = True, group: dist.ProcessGroup | None = None
) -> torch.return_types.topk:
    """Return on every rank the same sorted top-k of the ranks' `x`, joined along `dim` in rank order.

    Shards may differ in length, and be shorter than `k`. If all together are, the last indices are -1.
    The gradient of a value flows to the rank that holds it.
    """
    _arguments.dense("sharded_topk", "x", x)
    _arguments.no_tangent("sharded_topk", x)
    k = _arguments.integer("sharded_topk", "k", k)
    dim = _arguments.dimension("sharded_topk", _arguments.integer("sharded_topk", "dim", dim), x.ndim)
    if k < 0 or not x.ndim:
        raise RuntimeError(f"sharded_topk(): needs a dimension and a k from 0 on, got {x.shape} and {k}")
    rows = x.movedim(dim, -1)
    length, bits = rows.shape[-1], _BITS.get(x.itemsize, x.dtype)
    own = topk(rows.detach(), min(k, length), -1, largest)
    values = x.new_empty((*rows.shape[:-1], k))
    indices = torch.empty_like(values, dtype=torch.int64)
    if size := values.numel():
        message = indices.new_zeros(1 + 2 * size)
        message[:1].fill_(length)
        lists = message[1:].view(2, *values.shape)[..., :length]
        lists[0], lists[1] = own.values.view(bits), own.indices
        shards = dist.get_world_size(group)
        messages = message.new_empty(shards, len(message))
        dist.all_gather(list(messages), message, group)
        tiles = ceil_div(k, _TILE)
        with _device.selected(x.device):
            warps = _device.describe(_device.active_driver(x.device), x.device).warps(_TILE)
            merge_shards[(size // k * tiles, shards)](
                messages, values, indices, size, k, tiles, _TILE, order_of(x.dtype, largest), num_warps=warps
            )
        if x.requires_grad and torch.is_grad_enabled() and length:
            places = indices - messages[: dist.get_rank(group), 0].sum()
            held = (places >= 0) & (places < length)
            values = torch.where(held, rows.gather(-1, places * held), values)
    return torch.return_types.topk((values.movedim(-1, dim), indices.movedim(-1, dim)))
