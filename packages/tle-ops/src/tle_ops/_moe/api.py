"""`moe_align_block_size`, with vLLM's arguments and results."""

from __future__ import annotations

import torch

from tle_ops import _arguments, _device, _library
from tle_ops._launch import kind_of
from tle_ops._moe.launch import MAX_EXPERTS, prepare
from tle_ops._sizes import ceil_div

_NAME = "moe_align_block_size"
_DTYPES = (*_arguments.SIGNED, *_arguments.UNSIGNED)
#: Slots have 32-bit numbers, and so do the ends of the tiles that cover them.
_MAX_SLOTS = 2**31 - 2**24

_Results = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def moe_align_block_size(
    topk_ids: torch.Tensor,
    block_size: int,
    num_experts: int,
    expert_map: torch.Tensor | None = None,
    pad_sorted_ids: bool = False,
) -> _Results:
    """Group the positions of the flattened `topk_ids` by expert, and pad each group to whole blocks.

    Return `sorted_token_ids`, in which `topk_ids.numel()` marks padding; `expert_ids`, each block's
    expert, through `expert_map` if given, or -1 if unused; and `num_tokens_post_padded`, the slots in use.
    Ids that name no expert are dropped. The order within a group may differ from call to call.
    """
    _arguments.dense(_NAME, "topk_ids", topk_ids)
    if expert_map is not None:
        _arguments.dense(_NAME, "expert_map", expert_map)
    _arguments.flag(_NAME, "pad_sorted_ids", pad_sorted_ids)
    block_size = _arguments.integer(_NAME, "block_size", block_size)
    num_experts = _arguments.integer(_NAME, "num_experts", num_experts)
    run = _run if _library.is_plain(topk_ids, expert_map) else _operator
    return run(topk_ids, block_size, num_experts, expert_map, pad_sorted_ids)


def _outputs(
    topk_ids: torch.Tensor,
    block_size: int,
    num_experts: int,
    expert_map: torch.Tensor | None = None,
    pad_sorted_ids: bool = False,
) -> _Results:
    if topk_ids.dtype not in _DTYPES:
        raise RuntimeError(f"{_NAME}(): topk_ids must hold integers, got {topk_ids.dtype}")
    if block_size < 1:
        raise RuntimeError(f"{_NAME}(): block_size must be positive, got {block_size}")
    if not 1 <= num_experts <= MAX_EXPERTS:
        raise RuntimeError(f"{_NAME}(): num_experts must be from 1 to {MAX_EXPERTS}, got {num_experts}")
    if expert_map is not None:
        _arguments.table(_NAME, "expert_map", expert_map, (num_experts,), topk_ids.device)
    count = topk_ids.numel()
    slots = count + min(count, num_experts) * (block_size - 1)
    blocks = ceil_div(slots, block_size)
    if blocks * block_size > _MAX_SLOTS:
        raise RuntimeError(f"{_NAME}(): the result may have at most {_MAX_SLOTS} slots, but needs {slots}")
    return (
        topk_ids.new_empty(blocks * block_size if pad_sorted_ids else slots, dtype=torch.int32),
        topk_ids.new_empty(blocks, dtype=torch.int32),
        topk_ids.new_empty(1, dtype=torch.int32),
    )


def _run(
    topk_ids: torch.Tensor,
    block_size: int,
    num_experts: int,
    expert_map: torch.Tensor | None = None,
    pad_sorted_ids: bool = False,
) -> _Results:
    results, place = _outputs(topk_ids, block_size, num_experts, expert_map, pad_sorted_ids), topk_ids.device
    if not (count := topk_ids.numel()):
        results[2].zero_()
        return results
    _arguments.stored(_NAME, "topk_ids", topk_ids)
    topk_ids = topk_ids.contiguous()
    if expert_map is not None:
        _arguments.stored(_NAME, "expert_map", expert_map)
        expert_map = expert_map.contiguous()
    kinds = kind_of(topk_ids), kind_of(expert_map)
    with _device.selected(place):
        driver = _device.active_driver(place)
        run = prepare(driver, place, kinds, count, results[0].numel(), block_size, num_experts)
        run(topk_ids, expert_map, *results)
    return results


_operator = _library.register(
    f"{_NAME}(Tensor topk_ids, SymInt block_size, SymInt num_experts, Tensor? expert_map=None, "
    "bool pad_sorted_ids=False) -> (Tensor, Tensor, Tensor)",
    _run,
    _outputs,
    torch.Tag.nondeterministic_bitwise,
)
