"""What is timed: for each case an input, the contenders, and the check of their results."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import builtin_cases
import floors
import plain_topk
import serving_cases
import torch
from contenders import Case, Contender, Contest, case, direct, is_topk, named, random
from logits import gpt2_logits
from peers import calls as peers

import tle_ops

F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32
#: Rows, columns, k and dtype.
TOPK = [
    (64, 1024, 32, F16),
    (64, 8192, 128, F16),
    (128, 32768, 256, F16),
    (4096, 4096, 64, BF16),
    (1024, 32768, 256, F32),
    (16384, 256, 8, F32),
    (64, 131072, 2048, F32),
    (1024, 131072, 2048, F32),
    (256, 151936, 50, F32),
    (1, 151936, 50, F32),
    (1, 16777216, 1024, F32),
]
LARGE_K = (32, 50000, 5000, F32)
TINY = [(65536, 16, 2, F32), (131072, 32, 4, BF16), (65536, 64, 4, F32)]
#: Rows, columns and k.
WINDOWS = [
    (64, 4096, 128),
    (64, 8192, 2048),
    (64, 32768, 2048),
    (64, 131072, 2048),
    (2048, 32768, 2048),
    (256, 131072, 512),
]
#: Shape, dimension and dtype.
SCANS = [
    ((1 << 26,), 0, F32),
    ((10_000_001,), 0, F32),
    ((4096, 8192), 1, F32),
    ((65536, 512), 1, F32),
    ((256, 151936), 1, F32),
    ((1024, 50257), 1, F32),
    ((8192, 8192), 1, BF16),
    ((1 << 20, 33), 1, F32),
    ((1024, 50257), 1, BF16),
    ((1 << 19, 129), 1, BF16),
    ((4096, 8192), 0, F32),
    ((32768, 1024), 0, F32),
]
BINS = [256, 2048, 50257, 1 << 20]
TOKENS = [256, 1024, 4096, 16384, 65536, 163840]
EXPERTS, CHOICES, BLOCK = 256, 8, 64

#: Each turns random rows into awkward ones.
AWKWARD: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "random": lambda x: x,
    "ascending": lambda x: x.sort().values,
    "descending": lambda x: x.sort(descending=True).values,
    "constant": torch.ones_like,
    "99% -inf": lambda x: x.masked_fill(torch.rand(x.shape, device=x.device) < 0.99, -math.inf),
}


def _unsorted(rows: int, columns: int, k: int, dtype: torch.dtype) -> Contest:
    check = partial(is_topk, x := random(rows, columns, dtype), k, False)
    return x, [
        Contender("TLE", direct(tle_ops.topk, x, k, sorted=False), check, True),
        Contender("torch", direct(torch.topk, x, k, sorted=False), check),
        *named("FlashInfer", peers.flashinfer_topk(x, k), check),
        Contender("CUB", partial(peers.cub_topk, x, k), check),
        *named("SGLang", peers.sglang_topk(x, k), check),
        *named("DeepSelect", peers.deep_select(x, k), check),
        Contender("Read", partial(floors.read, x), None),
    ]


def _tiny(rows: int, columns: int, k: int, dtype: torch.dtype) -> Contest:
    check = partial(is_topk, x := random(rows, columns, dtype), k, False)
    return x, [
        Contender("TLE", direct(tle_ops.topk, x, k, sorted=False), check, True),
        Contender("TLE, sorted", direct(tle_ops.topk, x, k), partial(is_topk, x, k, True), True),
        Contender("torch", direct(torch.topk, x, k, sorted=False), check),
        Contender("CUB", partial(peers.cub_topk, x, k), check),
        Contender("Read", partial(floors.read, x), None),
    ]


def _columns(rows: int, columns: int, k: int, dtype: torch.dtype) -> Contest:
    x = random(rows, columns, dtype)

    def check(sorted: bool, result: Any) -> bool:
        return is_topk(x.T, k, sorted, (result[0].T, result[1].T))

    return x, [
        Contender("TLE", direct(tle_ops.topk, x, k, dim=0, sorted=False), partial(check, False), True),
        Contender("TLE, sorted", direct(tle_ops.topk, x, k, dim=0), partial(check, True), True),
        Contender("torch", direct(torch.topk, x, k, dim=0, sorted=False), partial(check, False)),
        Contender("Read", partial(floors.read, x), None),
    ]


def _sorted(rows: int, columns: int, k: int, dtype: torch.dtype) -> Contest:
    check = partial(is_topk, x := random(rows, columns, dtype), k, True)
    settings = plain_topk.settings(columns, k)
    return x, [
        Contender("TLE", direct(tle_ops.topk, x, k), check, True),
        Contender("torch", direct(torch.topk, x, k), check),
        Contender("FlagGems", partial(peers.flag_gems_topk, x, k), check),
        *(Contender("Plain Triton", direct(plain_topk.topk, x, k, *each), check) for each in settings),
    ]


def _awkward(rows: int, columns: int, k: int, dtype: torch.dtype) -> Contest:
    x = random(rows, columns, dtype)
    inputs = {name: change(x) for name, change in AWKWARD.items()}
    return x, [
        Contender(name, direct(tle_ops.topk, rows, k), partial(is_topk, rows, k, True), True)
        for name, rows in inputs.items()
    ]


def _logits(rows: int, k: int) -> Contest:
    logits = gpt2_logits().cuda()
    x = logits[torch.arange(rows) % len(logits) - 1]
    noise = torch.randn_like(x)
    return x, [
        Contender("TLE", direct(tle_ops.topk, x, k), partial(is_topk, x, k, True), True),
        Contender("TLE, random", direct(tle_ops.topk, noise, k), partial(is_topk, noise, k, True), True),
        Contender("torch", direct(torch.topk, x, k), partial(is_topk, x, k, True)),
        *named("FlashInfer", peers.flashinfer_topk(x, k), partial(is_topk, x, k, False)),
    ]


def _windows(rows: int, columns: int, k: int) -> Contest:
    """A window leaves out up to an eighth of the row at either end."""
    x, places = random(rows, columns), torch.arange(columns, device="cuda")
    starts, margins = torch.randint(0, columns // 8, (2, rows), dtype=torch.int32, device="cuda")
    ends = columns - margins
    outside = (places < starts[:, None]) | (places >= ends[:, None])
    check = partial(is_topk, x.masked_fill(outside, -math.inf), k, False)
    return x, [
        Contender("TLE", direct(tle_ops.topk, x, k, sorted=False, starts=starts, ends=ends), check, True),
        Contender("FlagGems", partial(peers.flag_gems_selector, x, k, starts, ends), check),
    ]


def _scan(shape: tuple[int, ...], dim: int, dtype: torch.dtype) -> Contest:
    x = torch.randn(shape, dtype=dtype, device="cuda")

    def check(sums: torch.Tensor) -> bool:
        exact = x.double().cumsum(dim)
        return bool((sums - exact).abs().max() < (1e-4 if dtype == F32 else 0.01) * exact.abs().max())

    stable = Contender("TLE, stable", direct(tle_ops.cumsum, x, dim, stable=True), check, True)
    return x, [
        Contender("TLE", direct(tle_ops.cumsum, x, dim), check, True),
        *([stable] if dim == x.ndim - 1 else []),
        Contender("torch", direct(torch.cumsum, x, dim), check),
        *([Contender("CUB", partial(peers.cub_cumsum, x), check)] if x.ndim == 1 else []),
        Contender("Copy", partial(floors.copy, x), None),
    ]


def _histogram(bins: int, constant: bool) -> Contest:
    x = torch.randint(bins - 1 if constant else 0, bins, (1 << 26,), dtype=torch.int32, device="cuda")
    expected = functools.cache(lambda: torch.bincount(x, minlength=bins))

    def check(counts: torch.Tensor) -> bool:
        return torch.equal(counts.long(), expected())

    others = [Contender("torch", direct(torch.bincount, x, minlength=bins), check)] * (not constant)
    others += [Contender("CUB", partial(peers.cub_bincount, x, bins), check)] * (bins <= 65536)
    ours = Contender("TLE", direct(tle_ops.bincount, x, bins), check, True)
    return x, [ours, *others, Contender("Read", partial(floors.read, x), None)]


def _align(tokens: int) -> Contest:
    ids = random(tokens, EXPERTS).topk(CHOICES).indices.int()

    def check(result: Any) -> bool:
        used = int((-(-torch.bincount(ids.flatten()) // BLOCK)).sum()) * BLOCK
        order, owners = result[0][:used].long(), result[1][: used // BLOCK].repeat_interleave(BLOCK)
        real = order != ids.numel()
        return (
            int(result[2]) == used
            and torch.equal(order[real].sort().values, torch.arange(ids.numel(), device="cuda"))
            and torch.equal(ids.flatten()[order[real]], owners[real])
            and bool((owners.diff() >= 0).all())
        )

    def check_stable(result: Any) -> bool:
        order = result[0][: int(result[2])].long()
        return check(result) and torch.equal(order[order != ids.numel()], ids.flatten().argsort(stable=True))

    align = partial(tle_ops.moe_align_block_size, ids, BLOCK, EXPERTS)
    return ids, [
        Contender("TLE", direct(align), check, True),
        Contender("TLE, stable", direct(align, stable=True), check_stable, True),
        Contender("FlagGems", partial(peers.flag_gems_moe, ids, BLOCK, EXPERTS), check),
        Contender("SGLang", partial(peers.sglang_moe, ids, BLOCK, EXPERTS), check),
    ]


def cases() -> Iterator[Case]:
    for table, build in {"sorted": _sorted, "unsorted": _unsorted, "awkward": _awkward}.items():
        yield from (case(table, build, *shape) for shape in TOPK)
    yield case("unsorted", _unsorted, *LARGE_K)
    yield from (case("tiny", _tiny, *shape) for shape in TINY)
    yield case("dim0", _columns, 4096, 4096, 16, F32)
    yield from (case("logits", _logits, rows, 50, label=f"{rows}, 50257, 50") for rows in (1, 64, 1024))
    yield from (case("windows", _windows, *shape) for shape in WINDOWS)
    for shape, dim, dtype in SCANS:
        label = f"{' x '.join(map(str, shape))}, {dim}, {str(dtype).removeprefix('torch.')}"
        yield case("vector" if len(shape) == 1 else "rows", _scan, shape, dim, dtype, label=label)
    yield from (case("bincount", _histogram, bins, False, label=str(bins)) for bins in BINS)
    yield case("bincount", _histogram, 256, True, label="256, all keys equal")
    yield from (case("moe", _align, tokens) for tokens in TOKENS)
    yield from serving_cases.cases()
    yield from builtin_cases.cases()
