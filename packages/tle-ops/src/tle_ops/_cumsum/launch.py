"""Turns a problem into a launch, once, and then runs it with fresh workspace on each call."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from tle_ops._constants import encode
from tle_ops._cumsum.plan import Lines, plan_scan
from tle_ops._cumsum.scan import scan
from tle_ops._device import describe
from tle_ops._launch import Kind, Launch
from tle_ops._sizes import ceil_div, merged_stride


@functools.lru_cache(maxsize=1024)
def prepare(
    driver: Any,
    place: torch.device,
    kind: Kind,
    strides: tuple[int, ...],
    shape: tuple[int, ...],
    dim: int,
    exclusive: bool,
    reverse: bool,
) -> Callable[[torch.Tensor, torch.Tensor], None] | None:
    """A function of the input and the contiguous output, unless it takes a copy to address the input."""
    shape, strides = tuple(shape) or (1,), strides or (1,)
    outer, length, inner = math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])
    before = merged_stride(shape[:dim], strides[:dim])
    after = merged_stride(shape[dim + 1 :], strides[dim + 1 :])
    if before is None or after is None:
        return None
    if inner == 1:
        batches, lines, source, target = 1, outer, Lines(0, before, strides[dim]), Lines(0, length, 1)
    else:
        batches, lines = outer, inner
        source, target = Lines(before, after, strides[dim]), Lines(length * inner, 1, inner)

    device = describe(driver, place)
    plan = plan_scan((batches, lines, length), source, target, kind.dtype, kind.aligned, device)
    groups = batches * ceil_div(lines, plan.lines)
    tiles = ceil_div(length // plan.vector * plan.vector, plan.length)
    links = ceil_div(tiles, plan.steps) if plan.window else 1
    programs = groups * links
    arguments = source, target, lines, length, groups, links, tiles, exclusive, reverse, encode(plan)
    launch = Launch(scan, programs, device.warps(plan.threads), *arguments)
    words = 1 + 2 * programs * plan.lines * plan.words

    def run(x: torch.Tensor, sums: torch.Tensor) -> None:
        launch(x, sums, x.new_zeros(words, dtype=torch.int64) if plan.window else None)

    return run
