"""The peers as functions of their input. Each returns a call, and sets up all that it may reuse before.

A peer with several forms returns, for each that suits the input, a function that does so.
"""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import triton
from peers.build import Unavailable, load

Call = Callable[[], Any]
Forms = list[Callable[[], Call]]

_VALUES = {torch.float16: "half", torch.bfloat16: "nv_bfloat16", torch.float32: "float"}
#: The longest row that fits the shared memory of CUB's batched top-k.
_CUB_BATCHED = 8192
#: The largest k of SGLang's top-k kernels, and of FlashInfer's filtered one.
_MOST_K = 2048
#: For rows, columns and k, the kernel that FlashInfer's fused sampler plans for an H100 or H200.
_FUSED_SAMPLERS = {
    (1, 151936, 50): "c8_e16s_cs_lp",
    (16, 151936, 50): "c4_e16s_sp_lp",
    (64, 151936, 50): "c2_e16s_sp_lp",
    (256, 151936, 50): "c1_e16s_sp",
}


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


def _flashinfer_topk(x: torch.Tensor, k: int, algorithm: str) -> Call:
    results = x.new_empty(len(x), k), _ints(len(x), k)
    if algorithm == "cub":
        return _cub(
            results, load("flashinfer_cub", "topk", PEER_VALUE=_VALUES[x.dtype]), x, *results, *x.shape, k
        )
    # The blocks that share a row wait for each other, so all must be resident at once.
    resident = 200 * 1024 * torch.cuda.get_device_properties().multi_processor_count
    if algorithm == "radix" and x[0].nbytes > resident:
        raise Unavailable("needs a row to fit the shared memory of all processors, for its radix algorithm")
    topk = load("flashinfer", algorithm, PEER_VALUE=_VALUES[x.dtype])
    return _returning(results, topk, _ints(1 << 18).zero_(), x, *results, *x.shape, k)


def flashinfer_topk(x: torch.Tensor, k: int) -> Forms:
    suits = {"radix": True, "filtered": k <= _MOST_K, "cub": x.shape[1] <= 1 << 21}
    return [partial(_flashinfer_topk, x, k, algorithm) for algorithm in suits if suits[algorithm]]


def _softmax(logits: torch.Tensor, own: bool) -> Call:
    """FlashInfer's `own`, or torch's."""
    if not own:
        return partial(logits.softmax, 1)
    shares, workspace = torch.empty_like(logits), _ints(1 << 18)
    softmax = load("flashinfer_sampling", "softmax")
    return _returning(shares, softmax, workspace, workspace.nbytes, logits, shares, *logits.shape)


def _by_rejection(logits: torch.Tensor, k: int, p: float, own_softmax: bool, deterministic: bool) -> Call:
    softmax, (tokens, valid) = _softmax(logits, own_softmax), _ints(2, len(logits))
    sample, limits = load("flashinfer_sampling", "joint" if k else "top_p"), (k, p) if k else (p,)

    def call() -> torch.Tensor:
        sample(softmax(), tokens, valid, *logits.shape, *limits, deterministic)
        return tokens

    return call


def flashinfer_by_rejection(logits: torch.Tensor, k: int, p: float) -> Forms:
    """Top-p alone if k is 0, and else the joint order: p is a share of the whole row."""
    return [
        partial(_by_rejection, logits, k, p, *each) for each in itertools.product((False, True), repeat=2)
    ]


def flashinfer_top_k_first(logits: torch.Tensor, k: int, p: float) -> Call:
    """The launches that its Python makes for a small k of a large vocabulary."""
    rows, length = logits.shape
    workspace, values, indices = _ints(1 << 18).zero_(), logits.new_empty(rows, k), _ints(rows, k)
    ranks, valid = _ints(rows, 1), _ints(rows)
    topk, sample = load("flashinfer_sampling", "sorted_topk"), load("flashinfer_sampling", "top_p")

    def call() -> torch.Tensor:
        topk(workspace, logits, values, indices, rows, length, k)
        sample(values.softmax(1), ranks, valid, rows, k, p, True)
        return indices.long().gather(1, ranks.long())[:, 0].int()

    return call


def _fused(logits: torch.Tensor, k: int, p: float, own_softmax: bool) -> Call:
    rows, length = logits.shape
    if (rows, length, k) not in _FUSED_SAMPLERS or torch.cuda.get_device_capability() != (9, 0):
        raise Unavailable("is planned for other shapes or GPUs")
    sample = load("flashinfer_fused", "sample", PEER_VARIANT=_FUSED_SAMPLERS[rows, length, k])
    softmax, tokens = _softmax(logits, own_softmax), _ints(rows)
    workspace = logits.new_empty(rows, 1024), _ints(rows, 1024), _ints(rows)

    def call() -> torch.Tensor:
        sample(softmax(), *workspace, tokens, rows, length, k, p)
        return tokens

    return call


def flashinfer_fused(logits: torch.Tensor, k: int, p: float) -> Forms:
    """A softmax, and then `cake_sampling`, which applies top-k first."""
    return [partial(_fused, logits, k, p, own_softmax) for own_softmax in (False, True)]


def sglang_clusters(size: int, occupancy: int) -> int:
    """How many clusters of that size run at once."""
    if torch.cuda.get_device_capability() < (9, 0):
        return 0
    count = torch.zeros(1, dtype=torch.int32)
    load("sglang_clusters", "clusters")(count, size, occupancy)
    return int(count)


def _sglang_topk(x: torch.Tensor, k: int, form: str) -> Call:
    rows, length = x.shape
    if x.dtype == torch.float16 or x[0].nbytes % 16 or k > _MOST_K:
        raise Unavailable(f"takes aligned rows of float32 or bfloat16, and k up to {_MOST_K}")
    lengths, indices = _ints(rows).fill_(length), _ints(rows, k)
    # The plan, the offsets or the pages, according to the form.
    table = _ints(rows + 1, 2).zero_()
    if form == "short":
        topk = load("sglang_short", "topk")
    elif form == "prefill":
        topk = load("sglang_prefill", "topk", SGL_TOPK_MODE=1, PEER_BFLOAT16=int(x.dtype == torch.bfloat16))
    else:
        settings = {
            "SGL_TOPK_MODE": 1,
            "SGL_TOPK_V2_MAX_C8_OCC2": sglang_clusters(8, 2),
            "SGL_TOPK_V2_MAX_C16_OCC1": sglang_clusters(16, 1),
        }
        load("sglang_topk", "plan", **settings)(lengths, table, rows)
        topk = load("sglang_topk", "topk", **settings)
    return _returning((None, indices), topk, x, lengths, table, indices, rows, length, k)


def sglang_topk(x: torch.Tensor, k: int) -> Forms:
    """In its default, exact mode. A server plans once for all layers, so that is not timed."""
    short = x.dtype == torch.bfloat16 and x.shape[1] <= 16384
    suits = {"decode": x.dtype == torch.float32, "prefill": True, "short": short}
    return [partial(_sglang_topk, x, k, form) for form in suits if suits[form]]


def _deep_select(x: torch.Tensor, k: int, cluster_sizes: tuple[int, ...] = (), waves: bool = False) -> Call:
    """On the first size of cluster that takes all rows at once, or with `waves` on the last, or on none."""
    rows, length = x.shape
    if x.dtype == torch.float16 or x[0].nbytes % 128 or length >= 1 << 23 or k % 8 or k > 4096:
        raise Unavailable(
            "takes aligned rows of under 2^23 float32 or bfloat16, and k of 8, 16 and so on to 4096"
        )
    if torch.cuda.get_device_capability()[0] not in (9, 10):
        raise Unavailable("needs compute capability 9 or 10")
    sizes = [size for size in cluster_sizes if rows <= sglang_clusters(size, 1)]
    size = sizes[:1] or list(cluster_sizes[-1:] if waves else ())
    topk, indices = (
        load("sglang_deep_select", f"topk_{'clusters' if size else _VALUES[x.dtype]}"),
        _ints(rows, k),
    )
    return _returning((None, indices), topk, x, indices, rows, length, k, *size)


def deep_select(x: torch.Tensor, k: int) -> Forms:
    """As SGLang picks its kernel, without and with the option of several waves of clusters."""
    if x.dtype != torch.bfloat16 or k > 1024 or x.shape[1] <= 16384 or len(x) > 512:
        return [partial(_deep_select, x, k)]
    return [partial(_deep_select, x, k, (16, 8, 4, 3, 2), waves) for waves in (False, True)]


def sglang_route(
    logits: torch.Tensor, k: int, groups: int, top_groups: int, bias: torch.Tensor | None, scale: float
) -> Call:
    """Scores are sigmoids where there is a bias, and a softmax otherwise."""
    tokens, experts = logits.shape
    route = load(
        "sglang_route", f"{'softmax' if bias is None else 'sigmoid'}_{experts}_{groups}_{top_groups}_{k}"
    )
    results = logits.new_empty(tokens, k), _ints(tokens, k)
    return _returning(results, route, logits, bias, *results, tokens, scale)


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
