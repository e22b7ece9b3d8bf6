"""Real logits: GPT-2's, for the first tokens of this package's licence."""

from __future__ import annotations

from pathlib import Path

import torch
from peers.build import CACHE

_MODEL = "openai-community/gpt2"
_TOKENS = 64


def gpt2_logits() -> torch.Tensor:
    saved = CACHE / "gpt2-logits.pt"
    if not saved.exists():
        from transformers import AutoModelForCausalLM, AutoTokenizer

        text = " ".join((Path(__file__).parents[1] / "LICENSE").read_text().split())
        tokens = AutoTokenizer.from_pretrained(_MODEL)(text, return_tensors="pt").input_ids[:, :_TOKENS]
        with torch.no_grad():
            logits = AutoModelForCausalLM.from_pretrained(_MODEL)(tokens).logits[0].clone()
        CACHE.mkdir(parents=True, exist_ok=True)
        torch.save(logits, saved)
    return torch.load(saved)
