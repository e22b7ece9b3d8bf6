"""A histogram in shared memory.

An atomic on global memory is slow when many threads want the same few addresses. So each program counts
its part of the keys in a buffer of its own, and adds that to the result once, at the end.

Run it on a GPU, or on the CPU with `TLE_EMULATE=nvidia python histogram.py`.
"""

import torch
import triton
import triton.language as tl

import triton_tle.language as tle


@triton.jit
def histogram(
    keys: tl.tensor, counts: tl.tensor, length: tl.tensor, BINS: tl.constexpr, TILE: tl.constexpr
) -> None:
    own = tle.gpu.alloc([BINS], tl.int32, init_value=0)
    for first in range(tl.program_id(0) * TILE, length, tl.num_programs(0) * TILE):
        places = first + tl.arange(0, TILE)
        tile = tl.load(keys + places, mask=places < length, other=0)
        # `local_ptr` turns indices into pointers, which Triton's loads, stores and atomics all take.
        tl.atomic_add(tle.gpu.local_ptr(own, (tile,)), 1, mask=places < length)
    # The compiler puts one barrier before the loop and one after it. The adds need none between them.
    tl.atomic_add(counts + tl.arange(0, BINS), own.load())


device = triton.runtime.driver.active.get_active_torch_device()
keys = torch.randint(0, 256, (10_000,), dtype=torch.int32, device=device)
counts = torch.zeros(256, dtype=torch.int32, device=device)
histogram[(4,)](keys, counts, len(keys), 256, 1024)
assert torch.equal(counts.long(), torch.bincount(keys, minlength=256))
print(f"The commonest key is {counts.argmax()}, {counts.max()} times. That matches torch.")
