"""Runs a generated program on whatever Triton is driving in this process."""

from __future__ import annotations

import math
from pathlib import Path

import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

from fuzz.program import ARGUMENTS, PROGRAMS, HostDescriptor, Program
from fuzz.values import INPUT_WORDS, SMALL_COUNT, SMALL_DTYPES
from tle_testing.source import module_from

_UNWRITTEN = 0x5EED5EED


def _torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, name.replace("8e5", "8_e5m2"))
    return dtype


def _describe(x: torch.Tensor, wanted: HostDescriptor) -> TensorDescriptor:
    elements = x[wanted.start :].view(_torch_dtype(wanted.dtype))[: math.prod(wanted.shape)]
    return TensorDescriptor.from_tensor(elements.view(wanted.shape), list(wanted.block))


def _input(seed: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(seed)
    parts = [torch.randint(-(2**31), 2**31, (INPUT_WORDS,), generator=generator).int()]
    for name in SMALL_DTYPES:
        dtype = _torch_dtype(name)
        numbers = torch.randint(-2, 3, (8 * SMALL_COUNT // dtype.itemsize,), generator=generator)
        parts.append(numbers.to(dtype).view(torch.int32))
    return torch.cat(parts)


def launch(program: Program, seed: int, device: str, path: Path, *, warmup: bool = False) -> torch.Tensor:
    """Write the program to `path`, run it unless `warmup`, and return its results on the CPU."""
    out = torch.full((program.results,), _UNWRITTEN, dtype=torch.int32, device=device)
    kernel = module_from(program.text, path).kernel  # type: ignore[no-untyped-call]
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.uint8, device=device))
    x = _input(seed).to(device)
    arguments = x, out, *ARGUMENTS.values(), *(_describe(x, each) for each in program.descriptors)
    kernel.run(*arguments, grid=(PROGRAMS,), warmup=warmup, num_warps=program.warps)
    return out.cpu()
