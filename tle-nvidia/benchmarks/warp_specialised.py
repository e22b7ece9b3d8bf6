"""The two warp-specialised tutorials, against cuBLAS and cuDNN."""

import itertools
import runpy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from contest import Contest
from torch.nn.attention import SDPBackend, sdpa_kernel

TUTORIALS = Path(__file__).parents[2] / "packages/tle-ops/tutorials"
STAGES, BANDS = 4, [4, 8, 16]
#: Every attention problem has this many heads, and this many tokens over its batch.
HEADS, TOKENS, FEATURES = 16, 16384, 128


def tutorial(name: str) -> dict[str, Any]:
    return runpy.run_path(str(TUTORIALS / f"{name}.py"))


def matmul(ours: dict[str, Any], size: int) -> Contest:
    a, b = (torch.randn(size, size, dtype=torch.float16, device="cuda") for _ in range(2))
    c = torch.empty_like(a)
    race = Contest(c, a.float() @ b.float(), tolerance=1e-3)
    race.add("cuBLAS", "", lambda: torch.matmul(a, b, out=c))
    grid = ours["grid"](c)
    for band in BANDS:
        run = race.launcher(ours["product"], grid, *ours["arguments"](a, b, c), STAGES, band)
        race.add("TLE", f"bands of {band}", run)
    return race


def attention(ours: dict[str, Any], length: int, causal: bool) -> Contest:
    q, k, v = torch.randn(3, TOKENS // length, HEADS, length, FEATURES, device="cuda").bfloat16()
    out = torch.empty_like(q)

    def peer(backend: SDPBackend) -> torch.Tensor:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    race = Contest(out, peer(SDPBackend.EFFICIENT_ATTENTION).float(), tolerance=1e-2)
    race.add("cuDNN", "", partial(peer, SDPBackend.CUDNN_ATTENTION))
    race.add("FlashAttention-2", "", partial(peer, SDPBackend.FLASH_ATTENTION))
    grid = (torch.cuda.get_device_properties().multi_processor_count,)
    race.add("TLE", "", race.launcher(ours["forward"], grid, *ours["arguments"](q, k, v, out), causal))
    return race


if __name__ == "__main__":
    kernels = tutorial("matmul")
    for size in (4096, 8192):
        print(f"\nmatmul, {size} cubed")
        matmul(kernels, size).report(2 * size**3, peer="cuBLAS")
    kernels = tutorial("attention")
    for length, causal in itertools.product((4096, 16384), (False, True)):
        print(f"\nattention, {length} tokens, {'causal' if causal else 'not causal'}")
        operations = 4 * HEADS * TOKENS * length * FEATURES / (2 if causal else 1)
        attention(kernels, length, causal).report(operations, peer="cuDNN")
