"""One or more problems for every operator of FlagGems that has a TLE kernel for NVIDIA."""

import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

#: Tokens in a page of the attention cache.
PAGE = 64


@dataclass
class Problem:
    run: Callable[[], Any]
    #: The part of a result that any right kernel gives alike. Many operators leave an order open.
    essence: Callable[[Any], torch.Tensor] = lambda result: result
    tolerance: float = 0


def _operator(module: str, name: str = "") -> Any:
    return getattr(importlib.import_module(f"flag_gems{module}"), name or module.rpartition(".")[2])


def _first(results: Any) -> torch.Tensor:
    return torch.as_tensor(results[0])


def _integers(high: int, *shape: int) -> torch.Tensor:
    return torch.randint(high, shape, dtype=torch.int32)


def _choices(rows: int, among: int, k: int) -> torch.Tensor:
    return torch.rand(rows, among).topk(k).indices.int()


def topk(rows: int, columns: int, k: int) -> Problem:
    return Problem(partial(_operator("", "topk"), torch.randn(rows, columns), k), _first)


def _selection(scores: torch.Tensor, run: Callable[[], Any], out: torch.Tensor | None = None) -> Problem:
    return Problem(run, lambda found: scores.gather(1, (found if out is None else out).long()).sort().values)


def bucket_sort_topk(rows: int, columns: int, k: int) -> Problem:
    scores, starts = torch.randn(rows, columns), _integers(1, rows)
    select = _operator(".fused.DSA.bin_topk", "bucket_sort_topk")
    return _selection(scores, partial(select, scores, starts, starts + columns, k))


def top_k_per_row_prefill(rows: int, columns: int, k: int) -> Problem:
    scores, starts, out = torch.randn(rows, columns), _integers(1, rows), _integers(1, rows, k)
    arguments = scores, starts, starts + columns, out, rows, columns, 1, k
    return _selection(scores, partial(_operator(".fused.top_k_per_row_prefill"), *arguments), out)


def top_k_per_row_decode(rows: int, columns: int, k: int) -> Problem:
    scores, out = torch.randn(rows, columns), _integers(1, rows, k)
    arguments = scores, 1, _integers(1, rows) + columns, out, rows, columns, 1, k
    return _selection(scores, partial(_operator(".fused.top_k_per_row_decode"), *arguments), out)


def fft(rows: int, length: int) -> Problem:
    x = torch.randn(rows, length, dtype=torch.complex64)
    return Problem(partial(_operator(".ops.fft"), x), torch.view_as_real, 1e-5)


def linalg_solve_triangular(size: int, dtype: str) -> Problem:
    a, b = torch.randn(2, size, size, dtype=getattr(torch, dtype))
    a = a.tril() / size + torch.eye(size)
    return Problem(partial(_operator(".ops.linalg_solve_triangular"), a, b, upper=False), tolerance=1e-3)


def mm(size: int) -> Problem:
    return Problem(partial(_operator("", "mm"), *torch.randn(2, size, size).half()), tolerance=1e-3)


def w8a8_block_fp8_bmm(batch: int, m: int, n: int, k: int) -> Problem:
    x, y = (torch.randn(batch, rows, k).to(torch.float8_e4m3fn) for rows in (m, n))
    scales = torch.rand(batch, m, k // 128), torch.rand(batch, n // 128, k // 128)
    product = _operator(".runtime.backend._nvidia.hopper.ops.w8a8_block_fp8_bmm")
    return Problem(partial(product, x, y, *scales), tolerance=5e-3)


def moe_align_block_size(tokens: int, experts: int) -> Problem:
    block, routes = 32, _choices(tokens, experts, 8)

    def essence(result: Any) -> torch.Tensor:
        """Each place's expert, and the tokens in order within each expert."""
        order, owners, padded = result
        owners = owners[: padded // block].repeat_interleave(block).long()
        return torch.sort(owners * (routes.numel() + 1) + order[:padded]).values

    return Problem(partial(_operator(".fused.moe_align_block_size"), routes, block, experts), essence)


def sparse_mla(queries: int, keys: int, k: int) -> Problem:
    q, kv = torch.randn(1, queries, 128, 576).bfloat16(), torch.randn(1, keys, 1, 576).bfloat16()
    # The operator is causal, and its TLE kernel stops early: a query's earlier keys must come first.
    chosen = (torch.rand(queries, keys) + 1).tril().topk(k).indices.int().view(1, queries, 1, k)
    attend = _operator(".fused.DSA.sparse_mla", "triton_sparse_mla_fwd_interface")
    return Problem(partial(attend, q, kv, chosen), _first, 1e-2)


def flash_mla_sparse_fwd(queries: int, keys: int, k: int) -> Problem:
    q, kv = torch.randn(queries, 128, 576).bfloat16(), torch.randn(keys, 1, 576).bfloat16()
    attend = _operator("", "flash_mla_sparse_fwd")
    return Problem(partial(attend, q, kv, _choices(queries, keys, k)[:, None], 576**-0.5), _first, 1e-2)


def _quantised_cache(pages: int) -> torch.Tensor:
    """MODEL1's: each token's float8 and bfloat16 features, and after a page of those their scales."""
    features = torch.randn(pages, PAGE, 448).to(torch.float8_e4m3fn), torch.randn(pages, PAGE, 64).bfloat16()
    tokens = torch.cat([part.view(torch.uint8) for part in features], dim=-1).flatten(1)
    exponents = (125 + _integers(3, pages, PAGE * 8)).to(torch.uint8)
    return torch.cat([tokens, exponents], dim=-1).view(pages, PAGE, 1, -1)


def flash_mla_with_kvcache(form: str, batch: int, keys: int) -> Problem:
    module, pages = ".fused.flash_mla_with_kvcache", batch * keys // PAGE
    q = torch.randn(batch, 1, 128, 512 if form == "MODEL1" else 576).bfloat16()
    attend, schedule = _operator(module), _operator(module, "get_mla_metadata")()[0]
    if form == "dense":
        cache, table = torch.randn(pages, PAGE, 1, 576).bfloat16(), torch.randperm(pages).int()
        run = partial(attend, q, cache, table.view(batch, -1), _integers(1, batch) + keys, 512, schedule)
    else:
        sparse = {"is_fp8_kvcache": True, "indices": _integers(pages * PAGE, batch, 1, keys)}
        run = partial(attend, q, _quantised_cache(pages), None, None, 512, schedule, **sparse)
    return Problem(run, _first, 1e-2)


def _all() -> Iterator["partial[Problem]"]:
    # With a k of 256, the plain kernel takes minutes to compile.
    yield partial(topk, rows=128, columns=32768, k=32)
    for select in (bucket_sort_topk, top_k_per_row_prefill, top_k_per_row_decode):
        yield partial(select, rows=64, columns=131072, k=2048)
    yield partial(fft, rows=4096, length=1024)
    for dtype in ("float32", "float64"):
        yield partial(linalg_solve_triangular, size=256, dtype=dtype)
    yield partial(sparse_mla, queries=4096, keys=4096, k=2048)
    yield partial(flash_mla_sparse_fwd, queries=4096, keys=8192, k=2048)
    for form in ("dense", "MODEL1"):
        for batch, keys in ((8, 512), (128, 2048)):
            yield partial(flash_mla_with_kvcache, form=form, batch=batch, keys=keys)
    for m, k in ((4, 4096), (128, 4096), (4096, 4096), (1024, 1536)):
        yield partial(w8a8_block_fp8_bmm, batch=8, m=m, n=1024, k=k)
    for tokens in (256, 1024, 2048, 4096, 16384, 65536, 163840):
        yield partial(moe_align_block_size, tokens=tokens, experts=512)
    for tokens in (256, 163840):
        yield partial(moe_align_block_size, tokens=tokens, experts=64)
    for size in (1024, 4096):
        yield partial(mm, size=size)


def _name(case: "partial[Problem]") -> str:
    return f"{case.func.__name__}: " + ", ".join(f"{key} {value}" for key, value in case.keywords.items())


CASES = {_name(case): case for case in _all()}
