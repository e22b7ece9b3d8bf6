"""`moe_align_block_size` against a sort in torch."""

import pytest
import torch

import tle_ops
from tle_ops._moe import launch as tuning


def check(ids, block, experts, expert_map=None, pad=False, ignore=False, stable=None):
    results = tle_ops.moe_align_block_size(ids, block, experts, expert_map, pad, ignore, stable=stable)
    order, owners, used = results
    assert order.dtype == owners.dtype == used.dtype == torch.int32
    ids, order, count = ids.cpu().flatten().long(), order.cpu().long(), ids.numel()
    slots = count + experts * (block - 1) if count >= experts else count * block
    blocks = -(-slots // block)
    assert (len(order), len(owners)) == (blocks * block if pad else slots, blocks)

    if ignore and expert_map is not None:
        ids = torch.where(
            (ids >= 0) & (ids < experts), expert_map.cpu().long()[ids.clamp(0, experts - 1)], -1
        )
        expert_map = None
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
    if stable or torch.are_deterministic_algorithms_enabled():
        assert torch.equal(order[filled], kept[ids[kept].argsort(stable=True)])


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


@pytest.mark.parametrize("tokens", [61, 501])
def test_invalid_experts_are_ignored_and_groups_follow_the_map(device, tokens):
    expert_map = torch.tensor([-1, 2, -1, 0, 1, 2**32, 0], device=device)
    check(torch.randint(-1, 9, (tokens, 3), dtype=torch.int8, device=device), 4, 7, expert_map, ignore=True)


def test_without_a_map_no_expert_is_invalid(device):
    check(torch.randint(-1, 32, (61, 3), dtype=torch.int32, device=device), 16, 30, ignore=True)


@pytest.mark.parametrize("tokens", [61, 501])
def test_stable_groups_are_in_token_order(device, tokens):
    """In the second case a program places several tiles."""
    check(torch.randint(-1, 32, (tokens, 3), dtype=torch.int32, device=device), 16, 30, stable=True)


def test_deterministic_mode_is_stable(device):
    torch.use_deterministic_algorithms(True)
    try:
        check(torch.randint(0, 3, (501, 3), dtype=torch.int32, device=device), 16, 30)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("one_target")
def test_options_under_compile_and_vmap(device):
    ids, expert_map = torch.randint(0, 5, (2, 9), device=device), torch.arange(-2, 3, device=device)

    def align(ids):
        return tle_ops.moe_align_block_size(ids, 4, 5, expert_map, ignore_invalid_experts=True, stable=True)

    expected = align(ids[1])
    torch.testing.assert_close(torch.compile(align, fullgraph=True, backend="aot_eager")(ids[1]), expected)
    torch.testing.assert_close([each[1] for each in torch.vmap(align)(ids)], expected)


@pytest.mark.parametrize("stable", [False, True])
def test_most_experts(device, stable):
    check(torch.randint(0, 4096, (40,), dtype=torch.int16, device=device), 1, 4096, stable=stable)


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
        ({"ignore_invalid_experts": 1}, TypeError),
        ({"stable": 1}, TypeError),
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
@pytest.mark.parametrize(("ignore", "stable"), [(False, False), (False, True), (True, True)])
def test_large(device, tokens, experts, block, ignore, stable):
    ids = (torch.rand(tokens, 6, device=device) ** 3 * experts).int()
    expert_map = (torch.randperm(experts, device=device) - experts // 2).clamp(min=-1) if ignore else None
    check(ids, block, experts, expert_map, ignore=ignore, stable=stable)
