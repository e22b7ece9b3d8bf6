"""The time that a call takes on the GPU and on the host, and the memory that it borrows."""

from __future__ import annotations

import functools
import statistics
import time
from collections.abc import Callable

import torch

#: A flush of the cache takes longer than this on any card.
_FLUSH_MICROSECONDS = 40
#: What queueing a flush and two events may cost the host.
_OVERHEAD_MICROSECONDS = 40


@functools.cache
def _cache_sized() -> torch.Tensor:
    return torch.empty(1 << 26, dtype=torch.int32, device="cuda")


def host_microseconds(call: Callable[[], object], calls: int = 100) -> float:
    """The median time to queue the work."""
    torch.cuda.synchronize()
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def device_microseconds(call: Callable[[], object], host: float, calls: int = 10) -> list[float]:
    """Each call starts with a cold cache, as in `triton.testing.do_bench`.

    Unlike there, enough flushes go first to keep the host ahead, so that none of its time is counted.
    """
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(calls)]
    for start, end in events:
        for _ in range(1 + int((1.5 * host + _OVERHEAD_MICROSECONDS) / _FLUSH_MICROSECONDS)):
            _cache_sized().zero_()
        start.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return [1000 * start.elapsed_time(end) for start, end in events]


def workspace_bytes(call: Callable[[], object]) -> int:
    """The peak of what the call allocates, without its results."""
    torch.cuda.reset_peak_memory_stats()
    _results = call()
    memory = torch.cuda.memory_stats()
    return int(memory["requested_bytes.all.peak"] - memory["requested_bytes.all.current"])
