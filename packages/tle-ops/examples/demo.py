"""Picks the 50 likeliest tokens from rows of logits, and checks them against torch."""

from __future__ import annotations

import torch

import tle_ops


def compare(device: torch.device, place: str) -> bool:
    logits = torch.randn(4, 32768, device=device)
    values, indices = tle_ops.topk(logits, 50)
    matches = (
        torch.equal(values, torch.topk(logits, 50).values)
        and torch.equal(values, logits.gather(-1, indices))
        and bool(indices.sort().values.diff().all())
    )
    print(f"Top 50 of {tuple(logits.shape)} logits, on {place}")
    print(f"Best tokens of the first row: {indices[0, :5].tolist()}")
    print("The result matches torch.topk." if matches else "The result DIFFERS from torch.topk.")
    return matches


def main() -> bool:
    torch.manual_seed(0)
    if torch.cuda.is_available():
        return compare(torch.device("cuda"), torch.cuda.get_device_name())
    import tle_emulator

    with tle_emulator.emulate("nvidia"):
        return compare(torch.device("cpu"), "the CPU, emulating an NVIDIA GPU")


if __name__ == "__main__":
    raise SystemExit(0 if main() else 1)
