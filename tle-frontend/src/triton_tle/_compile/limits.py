"""Refuses a kernel that needs more than its target has, with advice."""

from __future__ import annotations

from triton_tle._errors import KernelError, LimitError, rounding_advice
from triton_tle._interface import Backend
from triton_tle._triton.stages import Metadata, Options


def check_options(vendor: Backend, options: Options) -> None:
    limit, lanes = vendor.limits.threads, vendor.target.warp_size
    if options.num_warps * lanes > limit:
        advice = f"A warp has {lanes} lanes here, so use num_warps={limit // lanes} at most."
        raise LimitError(options.num_warps * lanes, limit, "threads", advice)
    if options.num_ctas != 1:
        raise KernelError(
            f"TLE takes clusters from a tle.device_mesh: use num_ctas=1, not {options.num_ctas}"
        )
    if reason := vendor.refusal(options):
        raise KernelError(reason)


def check_shared_memory(vendor: Backend, metadata: Metadata) -> None:
    """What Triton's own scratch memory adds is known only once it has lowered the kernel."""
    total, limit = metadata["shared"], vendor.limits.shared_bytes
    if total <= limit:
        return
    arena, staged = metadata.get("tle_buffers", ()), metadata.get("tle_tiles", ())
    ours = max((b["offset"] + b["size"] for b in arena), default=0) + sum(b["size"] for b in staged)
    advice = (
        f"TLE's buffers take {ours} bytes and Triton's own scratch memory {total - ours}. "
        "Shrink the buffers, the block sizes or num_stages."
    )
    advice += rounding_advice((buffer["name"], buffer["rounding"]) for buffer in (*arena, *staged))
    raise LimitError(total, limit, "shared memory", advice)


def check_columns(vendor: Backend, metadata: Metadata) -> None:
    """Likewise for what Triton's dots take of tensor memory."""
    blocks = metadata.get("tle_tensor_memory")
    memory, lowering = vendor.limits.tensor_memory, vendor.lowering.tensor_memory
    if blocks and memory and lowering and (total := lowering.host_columns(metadata)) > memory.columns:
        advice = (
            f"{blocks[0]['location']}: {blocks[0]['buffers'][0]} and TLE's other buffers take "
            f"{sum(block['columns'] for block in blocks)} columns, and tl.dot the rest; "
            "shrink the buffers or the dots, or free a buffer before the dots with tle.gpu.dealloc"
        )
        raise LimitError(total, memory.columns, "columns of tensor memory", advice)
