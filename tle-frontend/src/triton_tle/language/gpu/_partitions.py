"""Warp specialisation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from triton_tle._semantic import partitions
from triton_tle._triton.builtins import Kernel, forwarding_builtin


@forwarding_builtin
def warp_specialize(
    kernel: Kernel,
    functions_and_args: Sequence[tuple[Any, tuple[Any, ...]]],
    worker_num_warps: Sequence[int],
    worker_num_regs: Sequence[int],
) -> Any:
    """Run `(function, arguments)` pairs at the same time, wait for all, and return the first one's result.

    The first runs on the launch's `num_warps`. Each of the others is a worker, which adds warps of its own
    and asks for a number of registers a thread. A worker takes no tensors, and returns nothing.
    """
    return partitions.warp_specialize(kernel, functions_and_args, worker_num_warps, worker_num_regs)
