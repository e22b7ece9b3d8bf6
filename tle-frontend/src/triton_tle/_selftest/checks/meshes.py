"""Clusters and cooperative grids."""

from __future__ import annotations

from unittest import SkipTest

import torch
import triton
import triton.language as tl

import triton_tle.language as tle
from triton_tle import _vendors
from triton_tle._selftest.checks.common import expect, integers, output
from triton_tle._semantic.meshes import why_absent
from triton_tle._triton import targets
from triton_tle._triton.builtins import interpreter_is_on


def _skip_without(clusters: bool) -> None:
    target = None if interpreter_is_on() else targets.active()
    if reason := why_absent(target):
        raise SkipTest(reason)
    offer = target and (vendor := _vendors.find(target)) and vendor.limits.meshes
    if clusters and offer and not offer.cluster_sizes:
        raise SkipTest("this GPU has no clusters")


@triton.jit
def _sum_and_swap(x: tl.tensor, y: tl.tensor, mesh: tl.constexpr, pair: tl.constexpr) -> None:
    rank, at = tle.shard_id(mesh, 0), tl.program_id(0) * 256 + tl.arange(0, 256)
    own = tle.gpu.alloc([256], tl.int32, init_value=tl.load(x + at))
    tle.distributed_barrier(mesh)
    if rank >= 2:
        tl.atomic_add(tle.gpu.local_ptr(tle.remote(own, rank - 2)), own.load())
    tle.distributed_barrier(mesh)
    if rank < 2:
        own.store(own.load() * 2)
    tle.distributed_barrier(pair)
    tl.store(y + at, tle.remote(own, rank ^ 1).load())


def cluster(device: torch.device) -> None:
    """The programs of a cluster update and read each other's buffers, and two of them meet alone."""
    _skip_without(clusters=True)
    x, y = integers(0, 999, 3, 4, 256), output(device, 3, 4, 256)
    mesh = tle.device_mesh({"cluster_x": 4})
    _sum_and_swap[(3,)](x.to(device), y, mesh, mesh[:2])
    x[:, :2] = (x[:, :2] + x[:, 2:]) * 2
    expect("the neighbours' buffers", y, x[:, [1, 0, 3, 2]])


@triton.jit
def _rotate(x: tl.tensor, turns: tl.tensor, mesh: tl.constexpr) -> None:
    me, i = tl.program_id(0), tl.arange(0, 256)
    for _ in range(turns):
        taken = tl.load(x + (me + 1) % tl.num_programs(0) * 256 + i)
        tle.distributed_barrier(mesh)
        tl.store(x + me * 256 + i, taken)
        tle.distributed_barrier(mesh)


def grid(device: torch.device) -> None:
    """A barrier of the whole grid orders its programs' accesses to global memory."""
    _skip_without(clusters=False)
    x = integers(0, 999, 4, 256)
    rotated = x.to(device, copy=True)
    _rotate[(4,)](rotated, 7, tle.device_mesh({"block_x": 4}))
    expect("the rotated rows", rotated, x.roll(-7, 0))


CHECKS = [cluster, grid]
