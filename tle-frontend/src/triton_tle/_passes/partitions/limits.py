"""Refuses partitions that the GPU cannot run, all of which Triton would accept."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

from triton_tle._errors import LimitError, MissingFeatureError
from triton_tle._interface import Concurrency
from triton_tle._ir import source
from triton_tle._ir.effects import Effect
from triton_tle._ir.module import Module, find, walk
from triton_tle._ir.ops import ttg
from triton_tle._ir.ops.partitions import ForkOp
from triton_tle._ir.ops.tle import ConcurrentOp
from triton_tle._ir.types import type_of
from triton_tle._passes.context import Context

#: A thread has a multiple of this many registers, and from the first of these numbers to the second.
_GRANULE, _FEWEST, _MOST = 8, 24, 256
#: What a thread needs besides a dot's sums, at the least.
_BESIDE_SUMS = 16
#: Triton numbers the barriers of the workers from here.
_FIRST_WORKER_BARRIER = 2


class Share(NamedTuple):
    """What one partition gets of its program."""

    warps: int
    first_warp: int
    #: For each thread. 0 where partitions cannot trade them.
    registers: int


def _extra_warps(workers: Sequence[Sequence[int]], offer: Concurrency) -> int:
    """Every `warp_specialize` of a kernel runs on the same whole groups of warps."""
    most = max(map(sum, workers))
    return most + -most % offer.group_warps


def reserved_barriers(module: Module, offer: Concurrency) -> int:
    """Triton has one for each worker, and pads the workers with idle ones whose sizes are powers of two."""
    workers = [op.integers("partitionNumWarps") for op in find(module.root, ttg.WarpSpecialize)]
    return _barriers(workers, offer) if workers else 1


def _barriers(workers: Sequence[Sequence[int]], offer: Concurrency) -> int:
    extra = _extra_warps(workers, offer)
    return _FIRST_WORKER_BARRIER + max(len(warps) + (extra - sum(warps)).bit_count() for warps in workers)


def _padding(fork: ForkOp, forks: Sequence[ForkOp], offer: Concurrency) -> list[int]:
    """The warps of the idle workers that make up the kernel's number."""
    missing = _extra_warps([each.warps for each in forks], offer) - sum(fork.warps)
    return [1 << bit for bit in reversed(range(missing.bit_length())) if missing >> bit & 1]


def idle_groups(fork: ForkOp, forks: Sequence[ForkOp], context: Context) -> list[tuple[int, int]]:
    """The warps and registers of the idle workers that share no group with a busy one.

    Triton would give these fewer registers than `setmaxnreg` accepts, and then fail.
    """
    offer = cast(Concurrency, context.limits.concurrency)
    return [(warps, _FEWEST) for warps in _padding(fork, forks, offer) if warps >= offer.group_warps]


def shares(fork: ForkOp, forks: Sequence[ForkOp], context: Context) -> list[Share]:
    """As Triton will deal them out, the default partition first. It gets the registers that are left."""
    offer, own = cast(Concurrency, context.limits.concurrency), context.warps
    total = own + _extra_warps([each.warps for each in forks], offer)
    sizes = [*fork.warps, *_padding(fork, forks, offer)]
    order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    starts = [own + sum(sizes[i] for i in order[: order.index(index)]) for index in range(len(fork.warps))]
    # A group of warps has one budget, the largest that any of its workers asks for.
    groups = dict.fromkeys(range(own // offer.group_warps, total // offer.group_warps), _FEWEST)
    for index, first in enumerate(starts):
        for warp in range(first, first + fork.warps[index]):
            groups[warp // offer.group_warps] = max(groups[warp // offer.group_warps], fork.registers[index])
    left = 0
    if offer.registers:
        each = (
            context.most_registers or offer.registers // (total * context.scopes.lanes) // _GRANULE * _GRANULE
        )
        left = (each * total - sum(groups.values()) * offer.group_warps) // own // _GRANULE * _GRANULE
    return [
        Share(own, 0, min(left, _MOST)),
        *(
            Share(warps, starts[index], groups[starts[index] // offer.group_warps] if offer.registers else 0)
            for index, warps in enumerate(fork.warps)
        ),
    ]


def check_partitions(module: Module, context: Context) -> None:
    offer, forks = context.limits.concurrency, find(module.root, ForkOp)
    if offer is None:
        rule = (
            f"partitions, barriers, pipes and wgmma need an NVIDIA GPU and a current tle-nvidia, and this "
            f"kernel is compiled for {context.vendor.target.backend}:{context.vendor.target.arch}; "
            'test hasattr(tle.gpu, "warp_specialize"), and launch another kernel where that is false'
        )
        raise MissingFeatureError(source.error(module, find(module.root, ConcurrentOp)[0], rule).message)
    for fork in forks:
        if context.warps % offer.group_warps:
            rule = f"warp_specialize needs a num_warps that is a multiple of {offer.group_warps}"
            raise source.error(module, fork, f"{rule}, got {context.warps}")
        _check_warps(module, context, fork, offer)
    for fork in forks:
        if _barriers([each.warps for each in forks], offer) > offer.named_barriers:
            rule = f"too many workers: each takes one of the GPU's {offer.named_barriers} named barriers"
            raise source.error(module, fork, rule)
        if offer.registers and (left := shares(fork, forks, context)[0].registers) < _FEWEST:
            rule = (
                f"workers with {list(fork.registers)} registers a thread leave the default partition "
                f"{max(left, 0)}, and it needs {_FEWEST} or more; ask for fewer registers or fewer warps"
            )
            advice = source.error(module, fork, rule).message
            needed = offer.registers + (_FEWEST - left) * context.scopes.kernel.threads
            raise LimitError(needed, offer.registers, "registers", advice)


def _check_warps(module: Module, context: Context, fork: ForkOp, offer: Concurrency) -> None:
    lanes, most = context.scopes.lanes, context.limits.threads
    warps = context.warps + _extra_warps([fork.warps], offer)
    if warps * lanes > most:
        rule = f"these partitions take {warps} warps, and a program has {most // lanes} at most"
        raise LimitError(warps * lanes, most, "threads", source.error(module, fork, rule).message)


def check_registers(module: Module, context: Context, op: ttg.WarpSpecialize, given: Sequence[Share]) -> None:
    """A dot on tensor cores keeps all its sums in registers, so the assembler could not spill them."""
    regions = [op.regions[0], *op.terminator(1).regions]
    for region, share in zip(regions, given, strict=False):  # Idle workers come last.
        for dot in (inner for block in region.blocks for top in block.ops for inner in (top, *walk(top))):
            if share.registers and Effect.ASYNCHRONOUS in context.effects(dot) and dot.results:
                sums = type_of(dot.results[0])
                needed = sums.size * sums.bytes // 4 // (share.warps * context.scopes.lanes) + _BESIDE_SUMS
                if sums.shape and needed > share.registers:
                    rule = (
                        f"this dot needs {needed} registers a thread or more, and its partition has "
                        f"{share.registers}; give it more registers or warps, or shrink the dot"
                    )
                    raise LimitError(
                        needed, share.registers, "registers", source.error(module, dot, rule).message
                    )
