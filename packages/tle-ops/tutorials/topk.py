"""The k largest of each row of 16-bit keys, without sorting.

A histogram of the high bytes, and a scan of it, show which high byte the k-th largest key has. A second
round finds its low byte. The keys above it, and enough of its ties, are then packed into the result.

Run it on a GPU, or on the CPU with `TLE_EMULATE=nvidia python topk.py`.
"""

import torch
import triton
import triton.language as tl

import triton_tle.language as tle


@triton.jit
def topk(rows: tl.tensor, indices: tl.tensor, k: tl.tensor, LENGTH: tl.constexpr) -> None:
    places = tl.arange(0, LENGTH)
    keys = tl.load(rows + tl.program_id(0) * LENGTH + places)
    kth, above = 0, 0  # The bytes of the k-th key found so far, and how many keys are known to exceed it.
    for shift in tl.static_range(8, -1, -8):
        bins = tle.gpu.alloc([256], tl.int32, init_value=0)
        tl.atomic_add(tle.gpu.local_ptr(bins, ((keys >> shift) & 255,)), 1, mask=keys >> (shift + 8) == kth)
        # The scan is exclusive: for each bin, the keys in the bins after it.
        higher, _ = tle.cumsum(bins.load(), reverse=True)
        byte = tl.min(tl.where(above + higher < k, tl.arange(0, 256), 256))
        above += tl.sum(tl.where(tl.arange(0, 256) == byte, higher, 0))
        kth = kth << 8 | byte

    # An exclusive scan of flags gives each flagged key a slot of its own.
    winners, _ = tle.cumsum((keys > kth).to(tl.int32))
    ties, _ = tle.cumsum((keys == kth).to(tl.int32))
    slots = tl.where(keys > kth, winners, above + ties)
    tl.store(indices + tl.program_id(0) * k + slots, places, mask=(keys >= kth) & (slots < k))


device = triton.runtime.driver.active.get_active_torch_device()
rows = torch.randint(0, 1 << 16, (3, 1024), dtype=torch.int32, device=device)
indices = torch.empty(3, 20, dtype=torch.int64, device=device)
topk[(3,)](rows, indices, 20, 1024)
assert torch.equal(rows.gather(1, indices).sort(descending=True).values, rows.topk(20).values)
print(f"The first row's largest keys are at {indices[0].tolist()}. That matches torch.")
