"""Samples each row's next token from its logits, with a temperature, top-k and top-p, in one launch.

`tle.select` reads the row once and returns its k best logits in order. All the rest is arithmetic on those.

Run it on a GPU, or on the CPU with `TLE_EMULATE=nvidia python sampler.py`.
"""

import torch
import triton
import triton.language as tl

import triton_tle.language as tle


@triton.jit
def sample(
    logits: tl.tensor,
    uniform: tl.tensor,
    tokens: tl.tensor,
    vocabulary: tl.tensor,
    temperature: tl.tensor,
    top_p: tl.tensor,
    TOP_K: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    best, candidates = tle.select(logits + row * vocabulary, vocabulary, TOP_K)
    # The results are padded to a power of two with -inf, which gets no weight.
    best = best.to(tl.float32)
    weights = tl.exp((best - tl.max(best)) / temperature)
    before, total = tle.cumsum(weights)
    # Top-p keeps the shortest run of the best that has this share of the weight.
    kept = (before < top_p * total) & (weights > 0)
    point = tl.load(uniform + row) * tl.sum(tl.where(kept, weights, 0))
    places = tl.arange(0, weights.shape[0])
    drawn = tl.max(tl.where(kept & (before <= point), places, 0))
    tl.store(tokens + row + 0 * places, candidates, mask=places == drawn)


def in_torch(
    logits: torch.Tensor, uniform: torch.Tensor, temperature: float, top_p: float, top_k: int
) -> torch.Tensor:
    best, candidates = logits.topk(top_k)
    weights = (best.double() / temperature).softmax(1)
    weights[weights.cumsum(1) - weights >= top_p] = 0
    drawn = torch.searchsorted(weights.cumsum(1), uniform[:, None] * weights.sum(1, keepdim=True), right=True)
    return candidates.gather(1, drawn)[:, 0]


if __name__ == "__main__":
    device = triton.runtime.driver.active.get_active_torch_device()
    torch.manual_seed(0)
    logits, uniform = 3 * torch.randn(4, 50257, device=device), torch.rand(4, device=device)
    tokens = torch.empty(4, dtype=torch.int64, device=device)
    sample[(4,)](logits, uniform, tokens, 50257, 0.8, 0.9, 50, num_warps=8)
    assert torch.equal(tokens, in_torch(logits, uniform, 0.8, 0.9, 50))
    print(f"The next tokens are {tokens.tolist()}. That matches torch.")
