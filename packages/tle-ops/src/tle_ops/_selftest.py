"""The operators' part of `tle selftest`, which finds `CHECKS` through the `tle.selftests` entry point.

The sizes are those at which the operators plan their largest programs, or programs that wait for each other.
Inputs and expected results are made on the CPU.
"""

from __future__ import annotations

import torch

import tle_ops


def _expect(what: str, actual: torch.Tensor, expected: torch.Tensor) -> None:
    torch.testing.assert_close(
        actual.cpu(), expected, rtol=0, atol=0, check_dtype=False, msg=lambda text: f"{what}: {text}"
    )


def _check_topk(device: torch.device, x: torch.Tensor, k: int) -> None:
    values, indices = (result.cpu() for result in tle_ops.topk(x.to(device), k))
    _expect("the values", values, x.topk(k).values)
    _expect("the values at the indices", x.gather(-1, indices), values)
    if not indices.sort().values.diff().all():
        raise AssertionError("an index occurs twice")


def topk(device: torch.device) -> None:
    """`topk` finds the 8 best of long rows, with several programs for each if it can."""
    _check_topk(device, torch.randn(2, 50_000), 8)


def topk_largest(device: torch.device) -> None:
    """`topk` finds the 1024 best of a vocabulary's logits, in the largest program that it plans."""
    _check_topk(device, torch.randn(1, 128_256), 1024)


def bincount(device: torch.device) -> None:
    """`bincount` counts in shared memory, in the largest program that it plans."""
    x = torch.randint(0, 256, (100_000,), dtype=torch.int32)
    _expect("the counts", tle_ops.bincount(x.to(device), 256), x.bincount(minlength=256))


def cumsum(device: torch.device) -> None:
    """`cumsum` scans a long vector with a chain of programs that wait for each other's sums."""
    # A stale cache line needs programs that run at once. The emulator has no caches, and is slower.
    x = torch.randint(-3, 4, (1 << (17 if device.type == "cpu" else 23),)).float()
    for _ in range(3):
        _expect("the sums", tle_ops.cumsum(x.to(device), 0), x.cumsum(0))


def moe_align_block_size(device: torch.device) -> None:
    """`moe_align_block_size` groups tokens by expert, in whole blocks."""
    ids, block = torch.randint(0, 30, (3000,), dtype=torch.int32), 16
    results = tle_ops.moe_align_block_size(ids.view(-1, 3).to(device), block, 30)
    order, owners, used = (result.cpu() for result in results)
    blocks = -(-ids.bincount(minlength=30) // block)
    total = int(blocks.sum())
    _expect("the slots in use", used, torch.tensor([total * block]))
    _expect("the blocks' experts", owners[:total], torch.arange(30).repeat_interleave(blocks))
    slots = (order != len(ids)).nonzero().flatten()
    _expect("the tokens", order[slots].sort().values, torch.arange(len(ids)))
    _expect("the tokens' experts", ids[order[slots]], owners[slots // block])


CHECKS = [topk, topk_largest, bincount, cumsum, moe_align_block_size]
