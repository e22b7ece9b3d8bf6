"""Runs a generated program on whatever Triton is driving in this process."""

from __future__ import annotations

from pathlib import Path

import torch

from fuzz.program import ARGUMENTS, PROGRAMS, Program
from fuzz.values import INPUT_WORDS
from tle_testing.source import module_from

_UNWRITTEN = 0x5EED5EED


def launch(program: Program, seed: int, device: str, path: Path) -> torch.Tensor:
    """Write the program to `path`, run it, and return its results on the CPU."""
    generator = torch.Generator().manual_seed(seed)
    x = torch.randint(-(2**31), 2**31, (INPUT_WORDS,), generator=generator).int().to(device)
    out = torch.full((program.results,), _UNWRITTEN, dtype=torch.int32, device=device)
    kernel = module_from(program.text, path).kernel  # type: ignore[no-untyped-call]
    kernel[(PROGRAMS,)](x, out, *ARGUMENTS.values(), num_warps=program.warps)
    return out.cpu()
