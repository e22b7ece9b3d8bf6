"""Sends the launches of kernels that may use meshes to `meshes.py`, and leaves all others to Triton."""

from __future__ import annotations

from triton_tle._triton import takeover


def install() -> None:
    takeover.install({"shard_id", "remote", "distributed_barrier", "select"}, _launch)


def _launch(launch: takeover.Launch) -> None:
    """Imported late, because that hooks into every access of Triton's interpreter."""
    from triton_tle._interpreter.meshes import REFERENCE

    REFERENCE.launch(launch)
