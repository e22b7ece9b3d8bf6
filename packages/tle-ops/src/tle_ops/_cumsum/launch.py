"""Turns a problem into a launch, once, and then runs it with fresh workspace on each call."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from tle_ops._constants import encode
from tle_ops._cumsum.plan import Columns, Problem, plan_scan
from tle_ops._cumsum.scan import scan
from tle_ops._device import describe
from tle_ops._launch import Kind, Launch
from tle_ops._sizes import ceil_div, merged_stride


@functools.lru_cache(maxsize=1024)
def prepare(
    driver: Any,
    place: torch.device,
    kind: Kind,
    out: Kind | None,
    dtype: torch.dtype,
    strides: tuple[int, ...],
    shape: tuple[int, ...],
    dim: int,
    exclusive: bool,
    reverse: bool,
    stable: bool,
    in_place: bool,
) -> Callable[[torch.Tensor, torch.Tensor], None] | None:
    """A function of the input and the contiguous output, unless it takes a copy to address the input.

    `out` is `None` for an output that the operator allocates.
    """
    shape, strides = tuple(shape) or (1,), strides or (1,)
    dim %= len(shape)
    outer, length, inner = math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])
    before = merged_stride(shape[:dim], strides[:dim])
    after = merged_stride(shape[dim + 1 :], strides[dim + 1 :])
    if before is None or after is None:
        return None
    columns = Columns(inner, before, after) if inner > 1 else None
    batches, lines = (outer, inner) if columns else (1, outer)
    problem = Problem(
        batches=batches,
        lines=lines,
        length=length,
        are_rows=not columns,
        pitch=before,
        dense=kind.aligned and (out is None or out.aligned) and strides[dim] == 1,
        source=kind.dtype,
        target=dtype,
        stable=stable,
        in_place=in_place,
    )
    device = describe(driver, place)
    plan = plan_scan(problem, device, interpreted=driver is None)
    groups = batches * ceil_div(lines, plan.lines)
    tiles = ceil_div(length // plan.vector * plan.vector, plan.length)
    links = ceil_div(tiles, plan.steps) if plan.window else 1
    programs = groups * links
    sizes = columns, strides[dim], outer, before, length, groups, links, tiles
    launch = Launch(scan, programs, device.warps(plan.threads), *sizes, exclusive, reverse, encode(plan))
    if not plan.window:
        return lambda x, sums: launch(x, sums, None)
    words = 1 + 2 * programs * plan.lines * plan.words
    return lambda x, sums: launch(x, sums, x.new_zeros(words, dtype=torch.int64))
