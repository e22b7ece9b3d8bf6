"""Work on a part of a tensor that is already in registers.

A partial rotary embedding turns only the first features of each head. Triton cannot slice a tensor, so
plain code loads each part on its own. With tiles, one load and one store serve for all.

Run it on a GPU, or on the CPU with `TLE_EMULATE=nvidia python tiles.py`.
"""

import torch
import triton
import triton.language as tl

import triton_tle.language as tle


@triton.jit
def rotate(
    x: tl.tensor, angles: tl.tensor, HEADS: tl.constexpr, FEATURES: tl.constexpr, PAIRS: tl.constexpr
) -> None:
    token = tl.program_id(0)
    pointers = x + (token * HEADS + tl.arange(0, HEADS)[:, None]) * FEATURES + tl.arange(0, FEATURES)
    heads = tl.load(pointers)
    angle = tl.load(angles + token * PAIRS + tl.arange(0, PAIRS))[None, :]
    # An index counts tiles, not elements: (0, 1) is the second group of PAIRS features.
    real = tle.extract_tile(heads, (0, 0), (HEADS, PAIRS))
    imaginary = tle.extract_tile(heads, (0, 1), (HEADS, PAIRS))
    heads = tle.insert_tile(heads, real * tl.cos(angle) - imaginary * tl.sin(angle), (0, 0))
    heads = tle.insert_tile(heads, real * tl.sin(angle) + imaginary * tl.cos(angle), (0, 1))
    tl.store(pointers, heads)


device = triton.runtime.driver.active.get_active_torch_device()
x, angles = torch.randn(5, 8, 64, device=device), torch.rand(5, 16, device=device)
turned = torch.complex(x[..., :16], x[..., 16:32]) * torch.exp(1j * angles)[:, None]
expected = torch.cat([turned.real, turned.imag, x[..., 32:]], -1)
rotate[(5,)](x, angles, 8, 64, 16)
torch.testing.assert_close(x, expected)
print("The first 32 of 64 features are turned. That matches torch.")
