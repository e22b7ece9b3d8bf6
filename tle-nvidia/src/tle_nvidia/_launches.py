"""Makes Triton's own launcher start a kernel in clusters, or as a cooperative grid.

The kernel is compiled for one block, so that Triton's layouts and `program_id` stay as they are. Only then
does its metadata get the `num_ctas` by which the launcher multiplies the grid.
"""

from __future__ import annotations

import re
from typing import Any

from triton_tle.plugin import Stage

_LLVM_ENTRY = re.compile(r"^define [^\n]*ptx_kernel[^\n]*\{\n(?:[\w.]+:[^\n]*\n)?", re.MULTILINE)
_PTX_THREADS = re.compile(r"^\.(?:reqntid|maxntid) ", re.MULTILINE)
_WORKERS_ARRIVE = """\
  %tle.thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %tle.works = icmp uge i32 %tle.thread, {threads}
  call void asm sideeffect "@$0 barrier.cluster.arrive.relaxed; // tle", "b"(i1 %tle.works)
"""


def _insert(pattern: re.Pattern[str], before: str, after: str, text: str) -> str:
    edited, count = pattern.subn(lambda found: before + found[0] + after, text)
    if count != 1:
        raise RuntimeError(
            f"this Triton's kernel has {count} matches of {pattern.pattern}, where TLE needs one"
        )
    return edited


def launching_meshes(stock: Stage, threads: int) -> Stage:
    """Around the `llir` stage. `threads` are those of the default partition."""

    def to_llvm(module: Any, metadata: dict[str, Any]) -> Any:
        text = stock(module, metadata)
        if not (mesh := metadata.get("tle_mesh")):
            return text
        metadata["num_ctas"] = mesh["cluster"]
        metadata["launch_cooperative_grid"] |= mesh["grid"]
        meets_at_entry = any(barrier["reason"] == "entry" for barrier in metadata["tle_mesh_barriers"])
        if meets_at_entry and metadata.get("tle_partitions"):
            # That barrier counts the workers too, which Triton sends to wait for work before any op runs.
            return _insert(_LLVM_ENTRY, "", _WORKERS_ARRIVE.format(threads=threads), text)
        return text

    return to_llvm


def demanding_clusters(stock: Stage) -> Stage:
    """Around the `ptx` stage. The driver then refuses a launcher that knows nothing of clusters."""

    def to_ptx(text: Any, metadata: dict[str, Any]) -> Any:
        ptx = stock(text, metadata)
        clustered = metadata.get("tle_mesh", {}).get("cluster", 1) > 1
        return _insert(_PTX_THREADS, ".explicitcluster\n", "", ptx) if clustered else ptx

    return to_ptx
