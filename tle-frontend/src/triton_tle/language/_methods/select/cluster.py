"""Shares a row among the programs of a cluster. Each sifts a part, and the first gets all the candidates."""

from __future__ import annotations

import triton
import triton.language as tl

from triton_tle._triton.builtins import Kernel, builtin
from triton_tle.language._meshes import distributed_barrier, remote
from triton_tle.language._methods.select.candidates import Candidates, keep_best
from triton_tle.language._methods.select.row import Row
from triton_tle.language._methods.select.sift import Part, Sifted
from triton_tle.language.gpu import alloc, local_ptr

#: Parts are multiples of this many elements, which keeps them on the body's cache lines.
_GRAIN = tl.constexpr(128)
_VECTOR = tl.constexpr(4)


@triton.jit
def part_of(row: Row, PLAN: tl.constexpr) -> Part:
    rank = tl.program_id(0) % PLAN.programs
    if PLAN.programs == 1:
        begin, end = tl.zeros_like(row.body), row.body
    else:
        size = ((row.body - 1) // (PLAN.programs * _GRAIN) + 1) * _GRAIN
        begin = tl.minimum(size * rank, row.body)
        end = begin + tl.minimum(size, row.body - begin)
    return Part(begin, end, rank == 0, rank == PLAN.programs - 1)


@triton.jit
def collect(listed: Candidates, own: Sifted, k: tl.tensor, PLAN: tl.constexpr, ORDER: tl.constexpr) -> Sifted:
    """Join the lists in the first program, and leave the others empty. All learn how many have passed."""
    rank, low = tl.program_id(0) % PLAN.programs, own.low
    report = local_ptr(alloc([1], tl.int32, init_value=own.passed << 16 | own.count), (0,))
    _publish()
    peers, reports = tl.arange(0, PLAN.peers), _reports(report, PLAN)
    counts = reports & 0xFFFF
    before, total = tl.sum(tl.where(peers < rank, counts, 0)), tl.sum(counts)
    # Of all the lists end to end, this many have been given a slot, and so many of those have lost it again.
    placed, dropped = tl.minimum(total, PLAN.capacity), tl.zeros_like(total)
    if rank > 0:
        _send(listed, 0, tl.minimum(placed - before, own.count), before, PLAN)
    while placed < total:
        distributed_barrier()
        if rank == 0:
            _kept, low = keep_best(listed, placed - dropped, low, k, PLAN, ORDER)
        distributed_barrier()
        begin, dropped = tl.maximum(placed - before, 0), placed - k
        placed = tl.minimum(total, dropped + PLAN.capacity)
        _send(listed, begin, tl.minimum(placed - before, own.count), before - dropped, PLAN)
    distributed_barrier()
    return Sifted(tl.where(rank == 0, total - dropped, 0), tl.sum(reports >> 16), low)


@triton.jit
def _send(listed: Candidates, begin: tl.tensor, end: tl.tensor, shift: tl.tensor, PLAN: tl.constexpr) -> None:
    """Copy these slots to those of the first program that are `shift` further on."""
    # Whole vectors of the targets go first, and then the slots on either side of those.
    inner = tl.minimum((begin + shift + _VECTOR - 1) & -_VECTOR, end + shift)
    outer = (end + shift) // _VECTOR * _VECTOR
    for first in range(inner, outer, _VECTOR * PLAN.threads):
        targets = first // _VECTOR * _VECTOR + tl.arange(0, _VECTOR * PLAN.threads)
        _copy(listed, targets, shift, targets < outer)
    sides = tl.arange(0, 2 * _VECTOR)
    targets = tl.where(sides < _VECTOR, begin + shift, tl.maximum(outer, inner) - _VECTOR) + sides
    _copy(listed, targets, shift, targets < tl.where(sides < _VECTOR, inner, end + shift))


@triton.jit
def _copy(listed: Candidates, targets: tl.tensor, shift: tl.tensor, mask: tl.tensor) -> None:
    keys, indices = (
        tl.load(listed.keys + targets - shift, mask),
        tl.load(listed.indices + targets - shift, mask),
    )
    tl.store(remote(listed.keys, 0) + targets, keys, mask)
    tl.store(remote(listed.indices, 0) + targets, indices, mask)


@builtin
def _publish(kernel: Kernel) -> None:
    """A `distributed_barrier` that orders only each program's accesses to its own shared memory."""
    kernel.marker("tle.mesh_barrier", [], [], grid=0, local=1)


@triton.jit
def _reports(own: tl.tensor, PLAN: tl.constexpr) -> tl.tensor:
    """Each program's. Only the first warp reads them from there, since remote loads queue up."""
    peers = tl.arange(0, PLAN.threads)
    pointers = remote(own, 0) + tl.zeros_like(peers)
    for peer in tl.static_range(1, tl.constexpr(PLAN.programs)):
        pointers = tl.where(peers == peer, remote(own, peer), pointers)
    copies = local_ptr(alloc([PLAN.peers], tl.int32), (0,))
    tl.store(copies + peers, tl.load(pointers, mask=peers < PLAN.programs, other=0), mask=peers < PLAN.peers)
    return tl.load(copies + tl.arange(0, PLAN.peers))
