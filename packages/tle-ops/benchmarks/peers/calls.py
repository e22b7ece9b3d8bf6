"""The peers as functions of their input. Each returns a call, and sets up all that it may reuse before."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import torch
import triton
from peers.build import Unavailable, load

Call = Callable[[], Any]

_VALUES = {torch.float16: "half", torch.bfloat16: "nv_bfloat16", torch.float32: "float"}
#: The longest row that fits the shared memory of CUB's batched top-k.
_CUB_BATCHED = 8192


def _ints(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.int32, device="cuda")


def _returning(results: object, function: Callable[..., None], *arguments: object) -> Call:
    def call() -> object:
        function(*arguments)
        return results

    return call


def _cub(results: object, function: Callable[..., None], *arguments: object) -> Call:
    size = torch.zeros(1, dtype=torch.int64)
    function(None, size, *arguments)
    return _returning(results, function, _ints(int(size) // 4 + 1), size, *arguments)


def cub_topk(x: torch.Tensor, k: int) -> Call:
    rows, length = x.shape
    if rows > 1 and length > _CUB_BATCHED:
        raise Unavailable("takes one row, or short ones")
    sizes = {"PEER_LENGTH": length, "PEER_K": k, "PEER_BATCHED": int(rows > 1)}
    results = x.new_empty(rows, k), _ints(rows, k)
    return _cub(results, load("cub_topk", "topk", PEER_VALUE=_VALUES[x.dtype], **sizes), x, *results, rows)


def cub_cumsum(x: torch.Tensor) -> Call:
    sums = torch.empty_like(x)
    return _cub(sums, load("cub", "cumsum"), x, sums, len(x))


def cub_bincount(x: torch.Tensor, bins: int) -> Call:
    counts = _ints(bins)
    return _cub(counts, load("cub", "bincount"), x, counts, len(x), bins)


def cub_sort(keys: torch.Tensor, values: torch.Tensor, items: int, bits: int) -> Call:
    rows, length = keys.shape
    sort = load("cub_sort", "sort", PEER_LENGTH=length, PEER_THREADS=length // items, PEER_BITS=bits)
    results = torch.empty_like(keys), torch.empty_like(values)
    return _returning(results, sort, keys, values, *results, rows)


def flashinfer_topk(x: torch.Tensor, k: int) -> Call:
    # The blocks that share a row wait for each other, so all must be resident at once.
    if x[0].nbytes > 200 * 1024 * torch.cuda.get_device_properties().multi_processor_count:
        raise Unavailable("needs a row to fit the shared memory of all processors")
    results = x.new_empty(len(x), k), _ints(len(x), k)
    topk = load("flashinfer", "topk", PEER_VALUE=_VALUES[x.dtype])
    return _returning(results, topk, _ints(1 << 18).zero_(), x, *results, *x.shape, k)


def sglang_clusters(size: int, occupancy: int) -> int:
    count = torch.zeros(1, dtype=torch.int32)
    load("sglang_clusters", "clusters")(count, size, occupancy)
    return int(count)


def sglang_topk(x: torch.Tensor, k: int) -> Call:
    """In its default, exact mode. A server plans once for all layers, so that is not timed."""
    rows, length = x.shape
    if x.dtype != torch.float32 or length % 4:
        raise Unavailable("is built for aligned rows of float32")
    settings = {
        "SGL_TOPK_MODE": 1,
        "SGL_TOPK_V2_MAX_C8_OCC2": sglang_clusters(8, 2),
        "SGL_TOPK_V2_MAX_C16_OCC1": sglang_clusters(16, 1),
    }
    lengths, steps, indices = _ints(rows).fill_(length), _ints(rows + 1, 2).zero_(), _ints(rows, k)
    load("sglang_topk", "plan", **settings)(lengths, steps, rows)
    topk = load("sglang_topk", "topk", **settings)
    return _returning((None, indices), topk, x, lengths, steps, indices, rows, length, k)


def sglang_moe(ids: torch.Tensor, block: int, experts: int) -> Call:
    """For more than 1024 ids; below that, SGLang picks another kernel."""
    slots = ids.numel() + (experts + 1) * (block - 1)
    blocks = triton.cdiv(slots, block)
    results = _ints(slots), _ints(blocks), _ints(1)
    sizes = ids.numel(), slots, blocks, experts, block
    return _returning(results, load("sglang_moe", "align"), ids, *results, _ints(experts + 2), *sizes)


def _flag_gems(module: str, function: str, kernel: str, *arguments: object) -> Call:
    """FlagGems falls back silently, so the first call must launch only kernels whose names start so."""
    try:
        entry = getattr(importlib.import_module(f"flag_gems.{module}"), function)
    except ImportError as error:
        raise Unavailable(str(error)) from error
    names: list[str] = []

    def record(metadata: Any) -> None:
        names.append(metadata.get()["name"])

    triton.knobs.runtime.launch_enter_hook.add(record)
    try:
        entry(*arguments)
    finally:
        triton.knobs.runtime.launch_enter_hook.remove(record)
    if not names or not all(name.startswith(kernel) for name in names):
        raise Unavailable(f"ran {names} in place of {kernel}")
    return lambda: entry(*arguments)


def flag_gems_topk(x: torch.Tensor, k: int) -> Call:
    if x.shape[1] > 65535:
        raise Unavailable("uses its TLE kernel for rows of up to 65535")
    return _flag_gems("ops.topk", "topk", "topk_kernel_radix_tle", x, k)


def flag_gems_selector(x: torch.Tensor, k: int, starts: torch.Tensor, ends: torch.Tensor) -> Call:
    name = "tle_bucket_sort_topk"
    call = _flag_gems("fused.DSA.bin_topk", name, f"kernel_{name}", x, starts, ends, k)
    return lambda: (None, call())


def flag_gems_moe(ids: torch.Tensor, block: int, experts: int) -> Call:
    name = "moe_align_block_size"
    return _flag_gems(f"fused.{name}", name, f"{name}_tle", ids, block, experts)
