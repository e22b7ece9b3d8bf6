"""A dot takes factors from buffers and scans wherever it takes them from global memory."""

import re

import pytest
import torch

from tle_testing.source import kernel_from
from tle_testing.twin import skipping_tritons_own_failures

PRELUDE = """
i, j = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
w = tl.load(x + i * 32 + j)
rows = tle.gpu.alloc([32, 32], w.dtype, init_value=w)
"""
#: How the factor is made, and its value from `x` and from `narrow`, which holds the same as int8.
FACTORS = {
    "gathered": ("tl.load(tle.gpu.local_ptr(rows, (31 - i, j)))", lambda x: x.flip(0)),
    "masked": ("tl.load(tle.gpu.local_ptr(rows, (i + 1, j)), i < 31, 0)", lambda x: x.roll(-1, 0)),
    "negated mask": ("tl.load(tle.gpu.local_ptr(rows, (i, j)), ~(i * 32 + j < n), 0)", lambda x: x),
    "scanned": ("tle.cumsum(tl.load(narrow + i * 32 + j), 1)[0].to(w.dtype)", lambda x: x.cumsum(1) - x),
}
PLACES = {
    "once": "h = tl.dot(h, w).to(w.dtype)",
    "in a branch of a loop": "for step in range(n):\n    if step == 1:\n        h = tl.dot(h, w).to(w.dtype)",
}


def run(target, folder, dtype, factor, place):
    body = f"{PRELUDE}h = {factor}\n{place}\ntl.store(y + i * 32 + j, h)"
    x = target.randint(0, 2, 32, 32, dtype=getattr(torch, dtype))
    x[0] = 0
    y = torch.zeros_like(x)
    kernel, arguments = kernel_from(body, "x, narrow, y, n", folder), (x, x.to(torch.int8), y, 3)
    with skipping_tritons_own_failures(lambda: kernel.warmup(*arguments, grid=(1,))):
        return x, y, kernel[(1,)](*arguments)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("factor", FACTORS)
def test_a_factor(target, tmp_path, dtype, factor, place):
    text, expected = FACTORS[factor]
    x, y, _ = run(target, tmp_path, dtype, text, PLACES[place])
    target.expect(y, expected(x.double()) @ x.double(), 0)


@pytest.mark.compiler
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("factor", ["gathered", "scanned"])
def test_the_factors_are_laid_out_as_from_global_memory(target, tmp_path, dtype, factor):
    widths = [
        set(re.findall(r"kWidth = (\d+)", run(target, tmp_path, dtype, text, PLACES["once"])[2].asm["ttgir"]))
        for text in (FACTORS[factor][0], "tl.load(x + (31 - i) * 32 + j)")
    ]
    assert widths[0] == widths[1]
