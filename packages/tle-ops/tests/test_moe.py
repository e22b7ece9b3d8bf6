"""`moe_align_block_size` against a sort in torch."""

import pytest
import torch

import tle_ops
from tle_ops._moe import launch as tuning


def check(ids, block, experts, expert_map=None, pad=False):
    order, owners, used = tle_ops.moe_align_block_size(ids, block, experts, expert_map, pad)
    assert order.dtype == owners.dtype == used.dtype == torch.int32
    ids, order, count = ids.cpu().flatten().long(), order.cpu().long(), ids.numel()
    slots = count + experts * (block - 1) if count >= experts else count * block
    blocks = -(-slots // block)
    assert (len(order), len(owners)) == (blocks * block if pad else slots, blocks)

    kept = ((ids >= 0) & (ids < experts)).nonzero().flatten()
    sizes = torch.bincount(ids[kept], minlength=experts)
    spans = -(-sizes // block)
    assert used.tolist() == [spans.sum() * block]
    names = torch.arange(experts) if expert_map is None else expert_map.cpu()
    assert owners.tolist() == names.repeat_interleave(spans).tolist() + [-1] * int(blocks - spans.sum())

    padding = spans * block - sizes
    filled = torch.arange(len(kept)) + (padding.cumsum(0) - padding).repeat_interleave(sizes)
    assert torch.equal(order[filled].sort().values, kept)
    assert torch.equal(ids[order[filled]], ids[kept].sort().values)
    assert (order.index_fill(0, filled, count) == count).all()


@pytest.fixture(autouse=True)
def small_programs(request, retune):
    if not request.node.get_closest_marker("gpu"):
        retune(tuning, THREADS=64, RECOUNT=1000, MAX_COUNTS=96)


@pytest.mark.parametrize("tokens", [0, 3, 61, 501])
def test_sizes(device, tokens):
    """Each program counts all ids for itself, or, in the last case, they share the counting."""
    check(torch.randint(-1, 32, (tokens, 3), dtype=torch.int32, device=device), 16, 30)


def test_one_expert_takes_all(device):
    for expert in (0, 31):
        check(torch.full((61, 3), expert, dtype=torch.int32, device=device), 16, 32)


def test_expert_map_and_a_block_that_is_no_power_of_two(device):
    ids = torch.randint(0, 5, (50, 4), device=device)
    ids[7] += 2**32
    check(ids[:, ::2], 150, 5, torch.tensor([-1, 0, -1, 1, 2], dtype=torch.int32, device=device), pad=True)


def test_most_experts(device):
    check(torch.randint(0, 4096, (40,), dtype=torch.int16, device=device), 1, 4096)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"topk_ids": torch.ones(3)}, RuntimeError),
        ({"topk_ids": [1]}, TypeError),
        ({"block_size": 0}, RuntimeError),
        ({"block_size": 2**30}, RuntimeError),
        ({"block_size": 4.0}, TypeError),
        ({"num_experts": 0}, RuntimeError),
        ({"num_experts": 4097}, RuntimeError),
        ({"expert_map": torch.arange(3)}, RuntimeError),
    ],
)
def test_bad_arguments(arguments, error):
    with pytest.raises(error, match=r"moe_align_block_size\(\): "):
        tle_ops.moe_align_block_size(
            **{"topk_ids": torch.arange(4), "block_size": 4, "num_experts": 4, **arguments}
        )


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("tokens", "experts", "block"), [(1, 256, 64), (999, 160, 16), (100_001, 8, 128), (30_000, 4096, 48)]
)
def test_large(device, tokens, experts, block):
    check((torch.rand(tokens, 6, device=device) ** 3 * experts).int(), block, experts)
