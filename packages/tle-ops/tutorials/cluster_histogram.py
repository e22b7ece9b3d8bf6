"""A histogram of 200,000 bins, which is too large for one program's shared memory but fits in a cluster's.

Each program of a cluster holds a share of the bins, and sends every key that it reads to the program that
holds its bin.

Run it on a Hopper GPU, or on the CPU with `TLE_EMULATE=nvidia python cluster_histogram.py`.
"""

import torch
import triton
import triton.language as tl

import triton_tle.language as tle

BINS = 200_000
MESH = tle.device_mesh({"block_cluster": [("cluster_x", 4)]})


@triton.jit
def histogram(
    keys: tl.tensor,
    counts: tl.tensor,
    length: tl.tensor,
    mesh: tl.constexpr,
    BINS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    HOLDERS: tl.constexpr = mesh.size
    SHARE: tl.constexpr = (BINS + HOLDERS - 1) // HOLDERS
    own = tle.gpu.local_ptr(tle.gpu.alloc([SHARE], tl.int32, nv_mma_shared_layout=False), (0,))
    i = tl.arange(0, TILE)
    for first in range(0, SHARE, TILE):
        tl.store(own + first + i, 0, mask=first + i < SHARE)
    tle.distributed_barrier(mesh)  # No key may reach a bin that its holder has yet to clear.

    for first in range(tl.program_id(0) * TILE, length, tl.num_programs(0) * TILE):
        tile = tl.load(keys + first + i, mask=first + i < length, other=0)
        # `remote` takes one rank, so each key chooses among the pointers to all the shares.
        share = tl.broadcast_to(tle.remote(own, 0), [TILE])
        for rank in tl.static_range(1, HOLDERS):
            share = tl.where(tile >= rank * SHARE, tle.remote(own, rank) - rank * SHARE, share)
        tl.atomic_add(share + tile, 1, mask=first + i < length)
    tle.distributed_barrier(mesh)

    start = tle.shard_id(mesh, "cluster_x") * SHARE
    for first in range(0, SHARE, TILE):
        found = tl.load(own + first + i, mask=first + i < SHARE, other=0)
        tl.atomic_add(counts + start + first + i, found, mask=found > 0, sem="relaxed")


if __name__ == "__main__":
    device = triton.runtime.driver.active.get_active_torch_device()
    keys = torch.randint(0, BINS, (20_000,), dtype=torch.int32, device=device)
    counts = torch.zeros(BINS, dtype=torch.int32, device=device)
    histogram[(2,)](keys, counts, len(keys), MESH, BINS, 1024)  # The grid counts clusters.
    assert torch.equal(counts.long(), torch.bincount(keys, minlength=BINS))
    print(f"The commonest key is {counts.argmax()}, {counts.max()} times. That matches torch.")
