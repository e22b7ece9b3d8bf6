"""One rank of `test_sharded.py`. Its arguments are a backend and a device."""

import math
import sys

import torch
import torch.distributed as dist

import tle_ops


def own_part(whole, lengths, dim):
    return whole.split(lengths, dim)[dist.get_rank()] if dist.get_world_size() > 1 else whole


def check(whole, lengths, k, dim=-1):
    """Return this rank's shard and the values."""
    shard = own_part(whole, lengths, dim).clone().requires_grad_()
    values, indices = tle_ops.sharded_topk(shard, k, dim)
    found = min(k, sum(lengths))
    assert values.shape[dim] == k
    (best, unused), (places, padding) = (
        result.split([found, k - found], dim) for result in (values, indices)
    )
    assert (padding == -1).all() and (unused == -math.inf).all()
    for expected in whole.topk(found, dim).values, whole.gather(dim, places):
        torch.testing.assert_close(best, expected, rtol=0, atol=0, equal_nan=True)
    assert (places.sort(dim).values.diff(dim=dim) > 0).all()
    first = indices.contiguous().clone()
    dist.broadcast(first, 0)
    assert torch.equal(indices, first)
    return shard, values


backend, device = sys.argv[1:]
dist.init_process_group(backend)
torch.manual_seed(0)
noise = torch.randn(4, 24)
# On a GPU, torch's own sort puts a NaN with the sign bit set last.
nans = noise[1].log() if device == "cpu" else torch.where(noise[1] < 0, math.nan, noise[1])
ties = torch.stack([noise[0].round(), torch.full((24,), -math.inf), nans, noise[2]])
noise, ties = noise.to(device), ties.to(device)
check(ties, [8, 8, 8], 6)
check(ties.T, [16, 0, 8], 7, dim=0)
check(ties, [8, 8, 8], 30)
check(ties, [8, 8, 8], 0)

shard, values = check(noise, [8, 8, 8], 6)
values.square().sum().backward()
noise.requires_grad_().topk(6).values.square().sum().backward()
assert torch.equal(shard.grad, own_part(noise.grad, 8, 1))


def loss(shard):
    return tle_ops.sharded_topk(shard, 6).values.square().sum()


assert torch.equal(torch.vmap(torch.func.grad(loss))(shard.detach()), shard.grad)
assert torch.equal(*torch.autograd.grad(torch.vmap(loss)(shard).sum(), shard), shard.grad)
print(f"rank {dist.get_rank()} agrees")
dist.destroy_process_group()
