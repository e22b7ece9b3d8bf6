"""What a target offers. Intel's Triton describes a GPU by a dictionary, the offline target by a name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from triton_tle.plugin import Limits, Target

#: The size of a sub-group. Block reads and DPAS are defined for no other.
LANES = 16

#: What the offline target compiles for.
DEVICES = {"pvc": {"local_mem_size": 128 * 1024, "max_work_group_size": 1024}}


class Xe(NamedTuple):
    """A target as TLE uses it. Intel's Triton names 32 lanes, and lets each kernel choose."""

    backend: str
    arch: Any
    warp_size: int = LANES


def is_offline(target: Target) -> bool:
    return isinstance(target.arch, str)


def _properties(target: Target) -> Mapping[str, Any]:
    arch: Any = target.arch
    return DEVICES.get(arch, {}) if is_offline(target) else arch if isinstance(arch, Mapping) else {}


def is_xe(target: Target) -> bool:
    properties = _properties(target)
    sizes = [target.warp_size] if is_offline(target) else properties.get("sub_group_sizes") or ()
    return target.backend == "xpu" and bool(properties) and LANES in sizes


def has_block_reads(target: Target) -> bool:
    """For a device of Intel's Triton, whose releases name the property in two ways."""
    return any(_properties(target).get(key) for key in ("has_2d_block_io", "has_subgroup_2d_block_io"))


def limits(target: Target) -> Limits:
    """A device that does not say gets what every Xe GPU has."""
    properties = _properties(target)
    threads = properties.get("max_work_group_size") or 256
    return Limits(
        shared_bytes=properties.get("local_mem_size") or 64 * 1024,
        threads=min(threads, LANES * (properties.get("max_num_sub_groups") or threads)),
        vector_bytes=16,
    )
