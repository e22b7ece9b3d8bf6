"""The MACA LLVM IR that kernels get. Each kernel is also run."""

import re

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton.language.extra import libdevice

from tle_testing.errors import refused
from tle_testing.kernels import run_swap_of_halves
from tle_testing.llvm import assert_parses

pytestmark = [pytest.mark.compiler, pytest.mark.target("emulate:metax")]


def complete(kernel):
    """The kernel's IR, which must hold nothing of AMD's and be LLVM 19's but for the calling convention."""
    ir = kernel.asm["llir"]
    assert 'target triple = "mxc-metax-macahca"' in ir and ir.count("define metaxgpu_kernel") == 1
    assert not re.search(r"amd|gfx|ocml|ockl|oclc|agent|workgroup|\basm\b", re.sub(r"!DIFile.*", "", ir))
    assert_parses(ir.replace("metaxgpu_kernel ", ""), 19)
    return ir


@pytest.mark.parametrize("masked", [False, True])
def test_aligned_accesses_are_vectors_with_one_barrier_between(target, masked):
    compiled = run_swap_of_halves(target, masked)
    steps = re.findall(
        r"(?:load|store) <4 x i32>(?=.*addrspace\(3\))|call void @llvm.mxc.barrier", complete(compiled)
    )
    assert steps == ["store <4 x i32>", "call void @llvm.mxc.barrier", "load <4 x i32>"]


def test_atomics_and_a_scan(target):
    @triton.jit
    def kernel(x, y):
        counts = tle.gpu.alloc([256], tl.float32, init_value=0)
        tl.atomic_add(tle.gpu.local_ptr(counts, (tl.load(x + tl.arange(0, 1024)),)), 1.0)
        tl.store(y + tl.arange(0, 256), tle.cumsum(counts.load())[0])

    x, y = target.randint(0, 256, 1024), target.zeros(256, dtype=torch.float32)
    compiled = kernel[(1,)](x, y)
    counts = x.bincount(minlength=256)
    target.expect(y, counts.cumsum(0) - counts)
    ir = complete(compiled)
    assert re.search(r'atomicrmw fadd ptr addrspace\(3\) .* syncscope\("block"\)', ir)
    assert ir.count("call i32 @llvm.mxc.bsm.bpermute") >= 6


@pytest.mark.parametrize(
    "dtype, instruction",
    [
        (torch.float16, "f32.16x16x16f16"),
        (torch.bfloat16, "f32.16x16x2bf16"),
        (torch.float32, "f32.16x16x4f32"),
        (torch.int8, "i32.16x16x16i8"),
    ],
)
def test_a_dot_on_a_buffer_uses_the_matrix_unit(target, dtype, instruction):
    @triton.jit
    def kernel(a, b, c):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        left = tle.gpu.alloc([64, 64], a.dtype.element_ty, init_value=tl.load(a + at))
        tl.store(c + at, tl.dot(left.load(), tl.load(b + at)))

    a, b = (target.randint(-4, 5, 64, 64, dtype=dtype) for _ in range(2))
    c = target.zeros(64, 64, dtype=torch.float32)
    compiled = kernel[(1,)](a, b, c)
    target.expect(c, a.float() @ b.float())
    assert f"@llvm.mxc.mma.{instruction}(" in complete(compiled)


@triton.jit(noinline=True)
def largest(x):
    return tl.max(tl.load(x + tl.arange(0, 512)))


def test_a_plain_kernel_with_math_calls_print_and_assert(target, capfd):
    @triton.jit
    def kernel(x, y):
        value = tl.load(x + tl.program_id(1))
        tl.device_assert(value == value, "a number")
        tl.device_print("value", value)
        narrow = (value.to(tl.float16) * 0.1).to(tl.float32)
        tl.store(y + tl.program_id(1), libdevice.tanh(value) * 0.3 + narrow + largest(x) * tl.num_programs(1))

    x, y = target.randn(512), target.zeros(3, dtype=torch.float32)
    x[2] = 1.5
    compiled = kernel[(1, 3)](x, y, debug=True)
    target.expect(y, x[:3].tanh() * 0.3 + x[:3] * 0.1 + x.max() * 3, 1e-3)
    assert "pid (0, 2, 0) idx () value: 1.500000" in capfd.readouterr().out
    called = set(re.findall(r"(?m)^declare .*?@([\w.]+)", complete(compiled)))
    assert {
        "mc_math_func_tanhf",
        "llvm.mxc.vprintf",
        "llvm.mxc.assertfail",
        "llvm.mxc.dispatch.ptr",
    } <= called


def test_what_has_no_translation_is_refused_at_its_line(target):
    if target.device != "cpu":
        pytest.skip("only the offline target translates")

    @triton.jit
    def kernel(y):
        tl.store(y, libdevice.erfinv(tl.load(y)))

    line = kernel.fn.__code__.co_firstlineno + 2
    with refused(f"test_llvm_ir.py:{line}: the offline target for MetaX has no translation of __ocml_erfinv"):
        kernel[(1,)](target.zeros(1, dtype=torch.float32))
