"""Lets a kernel take its cluster's size as a number, since Triton's hooks cannot write a mesh as JSON."""

from __future__ import annotations

import triton

import triton_tle.language as tle


@triton.constexpr_function
def cluster_of(programs: int) -> object:
    return tle.device_mesh({"cluster_x": programs}) if programs > 1 else None
