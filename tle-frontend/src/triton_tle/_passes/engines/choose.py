"""Decides which dots and copies go to an engine, and reports why the others do not."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple, cast

from triton_tle._analysis.flow import Flow
from triton_tle._analysis.stability import Stability
from triton_tle._interface import Concurrency
from triton_tle._ir import source
from triton_tle._ir.builder import replace
from triton_tle._ir.module import Module, find, walk
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.shared import StoreOp
from triton_tle._ir.ops.signals import HeldOp
from triton_tle._passes.context import Context
from triton_tle._passes.engines import copies, uses
from triton_tle._passes.engines.dots import Dots
from triton_tle._passes.engines.swizzles import Swizzles
from triton_tle._passes.engines.uses import Declined, Use


class _Plan(NamedTuple):
    what: str
    op: Op
    #: The accesses that it cannot do without, and one that it may.
    needed: Use
    optional: Use | None
    #: Rewrites the op, given the optional access if that is allowed too.
    rewrite: Callable[[Swizzles, Use | None], None]


def use_engines(module: Module, context: Context) -> None:
    stability = Stability(module)
    dots = Dots(module, stability)
    copies.clear_masked_slots(module, stability)
    if cast(Concurrency, context.limits.concurrency).engines:
        plans = list(_plans(module, context, stability, dots))
        wanted = (use for plan in plans for use in (plan.needed, plan.optional) if use)
        swizzles = Swizzles(module, stability, wanted)
        for plan in plans:
            with _reporting(module, context, plan.what, plan.op):
                swizzles.check(plan.needed)
                context.note_engine(plan.what, source.position(module, plan.op))
                plan.rewrite(swizzles, _if_allowed(swizzles, plan.optional))
    dots.finish()
    copies.mark_thread_copies(module, stability, context.vector_bytes)
    for hold in find(module.root, HeldOp):
        replace(hold)


def _if_allowed(swizzles: Swizzles, use: Use | None) -> Use | None:
    with suppress(Declined):
        if use:
            swizzles.check(use)
        return use
    return None


@contextmanager
def _reporting(module: Module, context: Context, what: str, op: Op) -> Iterator[None]:
    try:
        yield
    except Declined as reason:
        context.note_engine(what, source.position(module, op), str(reason))


def _plans(module: Module, context: Context, stability: Stability, dots: Dots) -> Iterator[_Plan]:
    group, flow = cast(Concurrency, context.limits.concurrency).group_warps, Flow(module)
    for op in walk(module.root):
        if isinstance(op, tt.Dot) and any(uses.loaded(value)[0] for value in op.operands[: op.FACTORS]):
            with _reporting(module, context, "wgmma", op):
                uses.check_dot(op, context.scopes.of(op).warps, group)
                left, right = None, uses.factor(op, 1, stability)
                with suppress(Declined):  # It goes through registers.
                    left = uses.factor(op, 0, stability)
                yield _Plan("wgmma", op, right, left, partial(dots.start, op, right))
        elif isinstance(op, StoreOp) and (block := uses.source_of(op)):
            with _reporting(module, context, "TMA load", op):
                uses.check_descriptor(block.operands[0], flow, module)
                use, arrival = uses.inbound(op, block, stability)
                yield _Plan("TMA load", op, use, None, partial(copies.load, module, use, block, arrival))
        elif isinstance(op, tt.DescriptorStore) and (load := uses.target_of(op)):
            with _reporting(module, context, "TMA store", op):
                uses.check_descriptor(op.operands[0], flow, module)
                use = uses.outbound(op, load, stability)
                yield _Plan("TMA store", op, use, None, partial(copies.store, use, op))
