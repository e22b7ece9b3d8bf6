"""`moe_align_block_size`, with vLLM's arguments and results."""

from __future__ import annotations

from typing import Any, cast

import torch

from tle_ops import _arguments, _device, _library, _shortcuts
from tle_ops._launch import kind_of
from tle_ops._moe.launch import MAX_EXPERTS, Results, prepare
from tle_ops._sizes import ceil_div

_NAME = "moe_align_block_size"
_DTYPES = (*_arguments.SIGNED, *_arguments.UNSIGNED)
#: Slots have 32-bit numbers, and so do the ends of the tiles that cover them.
_MAX_SLOTS = 2**31 - 2**24


def moe_align_block_size(
    topk_ids: torch.Tensor,
    block_size: int,
    num_experts: int,
    expert_map: torch.Tensor | None = None,
    pad_sorted_ids: bool = False,
    ignore_invalid_experts: bool = False,
    *,
    stable: bool | None = None,
) -> Results:
    """Group the positions of the flattened `topk_ids` by expert, and pad each group to whole blocks.

    Return `sorted_token_ids`, in which `topk_ids.numel()` marks padding; `expert_ids`, each block's
    expert, through `expert_map` if given, or -1 if unused; and `num_tokens_post_padded`, the slots in use.
    Ids that name no expert are dropped. With `ignore_invalid_experts` ids are mapped before they are grouped,
    so those that `expert_map` gives -1 are dropped too. With `stable`, the default in torch's deterministic
    mode, each group is in rising order; otherwise that order may differ from call to call.
    """
    flags = pad_sorted_ids, ignore_invalid_experts, stable, torch.are_deterministic_algorithms_enabled()
    key, shortcut = _shortcuts.find(_NAME, (topk_ids, expert_map), (block_size, num_experts, *flags))
    if shortcut:
        return cast(Results, shortcut(topk_ids, expert_map))
    _arguments.dense(_NAME, "topk_ids", topk_ids)
    if expert_map is not None:
        _arguments.dense(_NAME, "expert_map", expert_map)
    _arguments.flag(_NAME, "pad_sorted_ids", pad_sorted_ids)
    _arguments.flag(_NAME, "ignore_invalid_experts", ignore_invalid_experts)
    if stable is not None:
        _arguments.flag(_NAME, "stable", stable)
    block_size = _arguments.integer(_NAME, "block_size", block_size)
    num_experts = _arguments.integer(_NAME, "num_experts", num_experts)
    arguments = topk_ids, block_size, num_experts, expert_map, pad_sorted_ids, ignore_invalid_experts, stable
    return _run(*arguments, key) if _library.is_plain(topk_ids, expert_map) else _operator(*arguments)


def _lengths(dtype: torch.dtype, count: int, block_size: int, num_experts: int, pad: bool) -> tuple[int, int]:
    """Checks the sizes, which may be symbolic, and gives the lengths of the first two results."""
    if dtype not in _DTYPES:
        raise RuntimeError(f"{_NAME}(): topk_ids must hold integers, got {dtype}")
    if block_size < 1:
        raise RuntimeError(f"{_NAME}(): block_size must be positive, got {block_size}")
    if not 1 <= num_experts <= MAX_EXPERTS:
        raise RuntimeError(f"{_NAME}(): num_experts must be from 1 to {MAX_EXPERTS}, got {num_experts}")
    slots = count + min(count, num_experts) * (block_size - 1)
    blocks = ceil_div(slots, block_size)
    if blocks * block_size > _MAX_SLOTS:
        raise RuntimeError(f"{_NAME}(): the result may have at most {_MAX_SLOTS} slots, but needs {slots}")
    return blocks * block_size if pad else slots, blocks


def _allocate(like: torch.Tensor, slots: int, blocks: int) -> Results:
    order = like.new_empty(slots, dtype=torch.int32)
    return order, order.new_empty(blocks), order.new_empty(1)


def _outputs(
    topk_ids: torch.Tensor,
    block_size: int,
    num_experts: int,
    expert_map: torch.Tensor | None = None,
    pad_sorted_ids: bool = False,
    ignore_invalid_experts: bool = False,
    stable: bool | None = None,
) -> Results:
    lengths = _lengths(topk_ids.dtype, topk_ids.numel(), block_size, num_experts, pad_sorted_ids)
    if expert_map is not None:
        _arguments.table(_NAME, "expert_map", expert_map, (num_experts,), topk_ids.device)
    return _allocate(topk_ids, *lengths)


def _run(
    topk_ids: torch.Tensor,
    block_size: int,
    num_experts: int,
    expert_map: torch.Tensor | None = None,
    pad_sorted_ids: bool = False,
    ignore_invalid_experts: bool = False,
    stable: bool | None = None,
    key: _shortcuts.Key = None,
) -> Results:
    count, place = topk_ids.numel(), topk_ids.device
    slots, blocks = _lengths(topk_ids.dtype, count, block_size, num_experts, pad_sorted_ids)
    if expert_map is not None:
        _arguments.table(_NAME, "expert_map", expert_map, (num_experts,), place)
    mapping, ids = (
        _arguments.packed(_NAME, "expert_map", expert_map),
        _arguments.packed(_NAME, "topk_ids", topk_ids),
    )
    if not count:
        results = _allocate(topk_ids, slots, blocks)
        results[2].zero_()
        return results
    if stable is None:
        stable = torch.are_deterministic_algorithms_enabled()
    new_order, new_experts, new_used = (
        _library.allocator((size,), torch.int32, place) for size in (slots, blocks, 1)
    )

    def call(ids: Any, mapping: torch.Tensor | None) -> Results:
        results = new_order(), new_experts(), new_used()
        run(ids, mapping, results)
        return results

    with _device.selected(place):
        problem = count, slots, block_size, num_experts, ignore_invalid_experts, stable
        run = prepare(_device.active_driver(place), place, (kind_of(ids), kind_of(mapping)), *problem)
        return _shortcuts.keep(key if ids is topk_ids and mapping is expert_map else None, call)(ids, mapping)


_operator = _library.register(
    f"{_NAME}(Tensor topk_ids, SymInt block_size, SymInt num_experts, Tensor? expert_map=None, "
    "bool pad_sorted_ids=False, bool ignore_invalid_experts=False, bool? stable=None) "
    "-> (Tensor, Tensor, Tensor)",
    _run,
    _outputs,
    torch.Tag.nondeterministic_bitwise,
)
