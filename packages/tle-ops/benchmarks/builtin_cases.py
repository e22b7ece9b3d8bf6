"""The cases that time the language's builtins inside a kernel."""

from __future__ import annotations

import functools
import itertools
import runpy
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import builtin_kernels as kernels
import floors
import torch
from contenders import Case, Contender, Contest, case, direct, is_topk, random
from peers import calls as peers

import tle_ops

#: Each turns normal floats into other keys.
KEYS = {
    "normal": lambda x: x,
    "sorted": lambda x: x.sort().values,
    "100 values": lambda x: (x * 16).round() / 10 + 7,
}
#: CUB's keys a thread, and bits a pass.
CUB_TUNINGS = list(itertools.product((8, 16, 32), (4, 5, 6)))
#: Rows, columns and k, and for each some rows and warps of a program.
TOPK = {
    (4096, 4096, 64): [(1, 4), (1, 8)],
    (16384, 256, 8): [(1, 1), (4, 1), (8, 4)],
}
#: Bins, and the type of the keys.
HISTOGRAMS = [(256, torch.int32), (256, torch.uint8), (2048, torch.int32)]
TEMPERATURE, TOP_P, TOP_K = 0.8, 0.9, 50


def _sort(rows: int, columns: int, kind: str) -> Contest:
    keys = KEYS[kind](random(rows, columns))
    values = torch.arange(columns, dtype=torch.int32, device="cuda").repeat(rows, 1)
    expected = functools.cache(partial(keys.sort, stable=True))

    def check(result: Any) -> bool:
        return torch.equal(result[0], expected().values) and torch.equal(result[1].long(), expected().indices)

    return keys, [
        *(
            Contender("TLE", direct(kernels.sort, keys, values, columns // 32 // n), check)
            for n in (4, 8, 16)
        ),
        *(Contender("CUB", partial(peers.cub_sort, keys, values, *each), check) for each in CUB_TUNINGS),
        Contender("torch", direct(keys.sort, stable=True), check),
    ]


def _topk(rows: int, columns: int, k: int) -> Contest:
    check = partial(is_topk, x := random(rows, columns), k, True)
    return x, [
        *(
            Contender(name, direct(kernels.topk, x, k, name != "TLE", *tuning), check)
            for name in ("TLE", "Plain Triton")
            for tuning in TOPK[rows, columns, k]
        ),
        Contender("tle_ops", direct(tle_ops.topk, x, k), check),
        Contender("Read", partial(floors.read, x), None),
    ]


def _histogram(rows: int, columns: int, bins: int, dtype: torch.dtype) -> Contest:
    keys = torch.randint(bins, (rows, columns), device="cuda")
    x, expected = (
        keys.to(dtype),
        keys.new_zeros(rows, bins).scatter_add_(1, keys, torch.ones_like(keys)).int(),
    )
    counters = [
        Contender(name, direct(kernels.histogram, x, bins, name != "TLE", warps), lambda y: y.equal(expected))
        for name in ("TLE", "Plain Triton")
        for warps in (4, 8, 16)
    ]
    return x, [*counters, Contender("Read", partial(floors.read, x), None)]


def _rank(rows: int, columns: int, bins: int) -> Contest:
    x = torch.randint(bins, (rows, columns), dtype=torch.int32, device="cuda")
    order = functools.cache(partial(x.argsort, stable=True))
    return x, [
        *(
            Contender("TLE", direct(kernels.rank, x, bins, warps), lambda y: y.argsort().equal(order()))
            for warps in (4, 8)
        ),
        Contender("torch", direct(x.argsort, stable=True), None),
    ]


def _sampler(rows: int, columns: int) -> Contest:
    tutorial = runpy.run_path(str(Path(__file__).parents[1] / "tutorials/sampler.py"))
    x, uniform = 3 * random(rows, columns), torch.rand(rows, device="cuda")
    expected = functools.cache(partial(tutorial["in_torch"], x, uniform, TEMPERATURE, TOP_P, TOP_K))

    def sample(warps: int) -> torch.Tensor:
        tokens = torch.empty(rows, dtype=torch.int64, device="cuda")
        tutorial["sample"][(rows,)](x, uniform, tokens, columns, TEMPERATURE, TOP_P, TOP_K, num_warps=warps)
        return tokens

    return x, [
        *(Contender("TLE", direct(sample, warps), lambda y: y.equal(expected())) for warps in (4, 8, 16)),
        Contender("tle_ops", direct(tle_ops.topk, x, TOP_K), partial(is_topk, x, TOP_K, True)),
        Contender("Read", partial(floors.read, x), None),
    ]


def cases() -> Iterator[Case]:
    yield from (case("tle.sort", _sort, 2048, 2048, kind) for kind in KEYS)
    yield from (case("tle.topk", _topk, *shape) for shape in TOPK)
    yield from (case("tle.histogram", _histogram, 4096, 4096, *each) for each in HISTOGRAMS)
    yield case("tle.rank", _rank, 2048, 2048, 256)
    yield case("sampler", _sampler, 256, 151936)
