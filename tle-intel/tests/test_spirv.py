"""What is rewritten only for SPIR-V, run in the emulator as the translator gets it."""

import re

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from intel_kernels import RELEASE
from intel_tools import disassemble, needs_tools

from tle_intel._spir import tools


def as_translated(ir):
    text = tools.prepare(ir, 1024, "-S").decode()
    assert not re.search(r" bfloat|atomicrmw fadd|cmpxchg [^,]*, i16", text)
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


@triton.jit
def arithmetic(source, out):
    each = tl.arange(0, 64)
    a, b = tl.load(source + each), tl.load(source + 64 + each)
    tl.store(out + each, tl.where(a < b, a * b, tl.abs(a) - b))
    tl.store(out + 64 + each, tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL))
    tl.store(out + 128 + each, (a.to(tl.float64) / 3).to(tl.bfloat16) + each.to(tl.bfloat16))


@needs_tools
def test_bfloat16_without_its_type(xe, tmp_path):
    source = torch.randn(2, 64, generator=torch.Generator().manual_seed(0)).bfloat16()
    source[0, :2] = torch.tensor([float("nan"), float("inf")])
    (a, b), native, translated = source, *torch.zeros(2, 3, 64, dtype=torch.bfloat16)
    arithmetic[(1,)](source, native, num_warps=2)
    xe.transform = as_translated
    kernel = arithmetic[(1,)](source, translated, num_warps=2)
    torch.testing.assert_close(translated, native, rtol=0, atol=0, equal_nan=True)
    expected = [torch.where(a < b, a * b, a.abs() - b), a.maximum(b), a / 3 + torch.arange(64)]
    torch.testing.assert_close(translated, torch.stack(expected), equal_nan=True)
    assert "store.ugm" in disassemble(kernel.asm["spv"], tmp_path)


@triton.jit
def ping_pong(out, steps):
    each = tl.arange(0, 64)
    front, back = tle.gpu.alloc([64], tl.int32, init_value=each), tle.gpu.alloc([64], tl.int32)
    for _ in range(steps):
        back.store(tl.load(tle.gpu.local_ptr(front, ((each + 1) % 64,))))
        front, back = back, front
    tl.store(out + each, front.load())


@needs_tools
def test_pointers_that_swap_in_a_loop(xe, tmp_path):
    out = torch.zeros(64, dtype=torch.int32)
    kernel = ping_pong[(1,)](out, 5)
    assert torch.equal(out, torch.arange(64).roll(-5))
    assert "load.slm" in disassemble(kernel.asm["spv"], tmp_path)


@triton.jit(debug=True)
def talk(source):
    value = tl.load(source)
    tl.device_print("value", value)
    tl.device_assert(value > 0, "must be positive")
    tl.device_assert(value < 9, "must be small")


def test_print_and_assert(xe, capsys):
    talk[(1,)](torch.tensor([2.5]), num_warps=1)
    assert capsys.readouterr().out == "pid (0, 0, 0) idx () value: 2.500000\n" * 16
    for value, message in ((-1.0, "must be positive"), (9.0, "must be small")):
        with pytest.raises(Exception, match=message):
            talk[(1,)](torch.tensor([value]), num_warps=1)


@needs_tools
def test_print_and_assert_are_built(xe, tmp_path):
    kernel = talk.warmup(torch.float32, grid=(1,), num_warps=1)
    assert "atomic" in disassemble(kernel.asm["spv"], tmp_path), "printf reserves its place with an atomic"


@triton.jit
def place_of_largest(source, out):
    tl.store(out, tl.argmax(tl.load(source + tl.arange(0, 1024)), 0))


def test_a_reduction_over_more_warps_than_lanes_is_right_or_refused(xe):
    source, out = torch.arange(1024.0).roll(700), torch.zeros(1, dtype=torch.int32)
    try:
        place_of_largest[(1,)](source, out, num_warps=32)
    except triton.OutOfResources as error:
        assert (error.required, error.limit) == (32, 16)
        assert RELEASE < (3, 8)
    else:
        assert out.item() == 699


@needs_tools
def test_a_frozen_struct():
    ir = """target triple = "spir64-unknown-unknown"
define spir_kernel void @k(ptr addrspace(1) %out) {
  %pair = freeze { i32, i32 } { i32 7, i32 8 }
  %last = extractvalue { i32, i32 } %pair, 1
  store i32 %last, ptr addrspace(1) %out, align 4
  ret void
}"""
    assert "store i32 8," in as_translated(ir)


@triton.jit
def double(data):
    tl.store(data, 2 * tl.load(data))


def test_without_the_tools_a_kernel_still_runs_and_says_what_is_missing(xe, monkeypatch):
    monkeypatch.setattr(tools, "_absent", lambda: ["llvm-15", "llvm-spirv-15"])
    data = torch.tensor([21])
    kernel = double[(1,)](data)
    assert data.item() == 42
    assert kernel.metadata.missing == "no SPIR-V was made: install Debian's llvm-15 and llvm-spirv-15"
