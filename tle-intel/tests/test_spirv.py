"""What is rewritten only for SPIR-V, run in the emulator as the translator gets it."""

import re

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from intel_tools import disassemble, needs_tools

from tle_intel._spir import tools


def as_translated(ir):
    text = tools.prepare(ir, 1024, "-S").decode()
    assert not re.search(r"bfloat|atomicrmw fadd|cmpxchg [^,]*, i16", text)
    return text


@triton.jit
def accumulate(values, keys, out, swapped):
    each, bins = tl.arange(0, 64), tl.arange(0, 8)
    sums = tle.gpu.alloc([8], out.dtype.element_ty, init_value=1)
    tl.atomic_add(tle.gpu.local_ptr(sums, (tl.load(keys + each),)), tl.load(values + each))
    tl.atomic_add(out + bins, sums.load())
    tl.atomic_add(out + each % 8, tl.load(values + each))
    shorts = tle.gpu.alloc([8], tl.int16, init_value=bins.to(tl.int16))
    tl.atomic_cas(tle.gpu.local_ptr(shorts), (bins % 3).to(tl.int16), (bins - 9).to(tl.int16))
    tl.store(swapped + bins, shorts.load())


@needs_tools
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_atomics_on_floats_and_halves_of_words(xe, tmp_path, dtype):
    values, keys = (
        torch.arange(64).remainder(5).sub(1).to(dtype),
        torch.arange(64).square().remainder(8).int(),
    )
    out, swapped = torch.zeros(8, dtype=dtype), torch.zeros(8, dtype=torch.int16)
    # The swap of a whole word would look like a race with the neighbouring element.
    xe.transform, xe.sanitize = as_translated, False
    kernel = accumulate[(1,)](values, keys, out, swapped, num_warps=2)
    assert torch.equal(out, (values.view(8, 8).sum(0) + 1).index_add(0, keys, values))
    assert swapped.tolist() == [-9, -8, -7, 3, 4, 5, 6, 7]
    assert "atomic_icas.slm" in disassemble(kernel.asm["spv"], tmp_path)


@triton.jit(debug=True)
def talk(source):
    value = tl.load(source)
    tl.device_print("value", value)
    tl.device_assert(value > 0, "must be positive")


def test_print_and_assert(xe, capsys):
    talk[(1,)](torch.tensor([2.5]), num_warps=1)
    assert capsys.readouterr().out == "pid (0, 0, 0) idx () value: 2.500000\n" * 16
    with pytest.raises(Exception, match="must be positive"):
        talk[(1,)](torch.tensor([-1.0]), num_warps=1)


@needs_tools
def test_print_and_assert_are_built(xe, tmp_path):
    kernel = talk.warmup(torch.float32, grid=(1,), num_warps=1)
    assert "atomic" in disassemble(kernel.asm["spv"], tmp_path), "printf reserves its place with an atomic"


@triton.jit
def double(data):
    tl.store(data, 2 * tl.load(data))


def test_without_the_tools_a_kernel_still_runs_and_says_what_is_missing(xe, monkeypatch):
    monkeypatch.setattr(tools, "missing", lambda: ("llvm-15", "llvm-spirv-15"))
    data = torch.tensor([21])
    kernel = double[(1,)](data)
    assert data.item() == 42
    assert kernel.metadata.missing == "no SPIR-V was made: install Debian's llvm-15 and llvm-spirv-15"
