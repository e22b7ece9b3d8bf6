"""`wgmma`: products of buffers, which run until a `wgmma_wait` covers them."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton.experimental.tle.language.gpu import types
from triton.tools.tensor_descriptor import TensorDescriptor

from tle_testing.concurrency import check_refusal, only_with_partitions  # noqa: F401
from tle_testing.kernels import places


@triton.jit
def buffer_of(x, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tle.gpu.alloc([ROWS, COLUMNS], x.dtype.element_ty, init_value=tl.load(x + places(ROWS, COLUMNS)))


@triton.jit
def twice_the_product(a, b, c, TRANS_A: tl.constexpr, TRANS_B: tl.constexpr, REGISTERS: tl.constexpr):
    """Of [64, 32] and [32, 16], after transposing."""
    left = buffer_of(a, 32 if TRANS_A else 64, 64 if TRANS_A else 32)
    right = buffer_of(b, 16 if TRANS_B else 32, 32 if TRANS_B else 16)
    factor = left.load() if REGISTERS else left
    acc = tle.gpu.wgmma(factor, right, out_dtype=c.dtype.element_ty, trans_a=TRANS_A, trans_b=TRANS_B)
    acc = tle.gpu.wgmma(factor, right, acc, None, None, c.dtype.element_ty, TRANS_A, TRANS_B)
    tl.store(c + places(64, 16), tle.gpu.wgmma_wait(0, acc))


def run_product(target, left, right, result, trans_a=False, trans_b=False, registers=False):
    scale = 0.25 if left.is_floating_point else 30
    a, b = (target.randint(-4, 5, *shape).cpu() * scale for shape in ((64, 32), (32, 16)))
    c = target.zeros(64, 16, dtype=result)
    given = [
        (x.T if transposed else x).contiguous().to(dtype).to(target.device)
        for x, transposed, dtype in ((a, trans_a, left), (b, trans_b, right))
    ]
    twice_the_product[(1,)](*given, c, trans_a, trans_b, registers)
    target.expect(c, 2 * a.double() @ b.double(), 0)


DTYPES = [
    "float16 float16 float32",
    "float16 float16 float16",
    "bfloat16 bfloat16 float32",
    "float32 float32 float32",
    "int8 int8 int32",
    "float8_e5m2 float8_e5m2 float32",
    "float8_e4m3fn float8_e5m2 float32",
]


@pytest.mark.parametrize("dtypes", DTYPES)
def test_every_dtype(target, dtypes):
    if "e4m3" in dtypes and target.compiles and triton.runtime.driver.active.get_current_target().arch < 89:
        pytest.skip("Triton has no float8e4nv before sm_89")
    run_product(target, *(getattr(torch, name) for name in dtypes.split()), trans_b=True)


@pytest.mark.parametrize(
    "dtype, trans_a, trans_b, registers",
    [
        (torch.bfloat16, False, False, False),
        (torch.bfloat16, True, False, False),
        (torch.float16, True, True, False),
        (torch.float16, False, False, True),
        (torch.bfloat16, True, True, True),
        (torch.float32, True, False, False),
        (torch.float8_e5m2, False, False, False),
        (torch.float8_e5m2, True, True, False),
    ],
)
def test_transposed_factors_and_a_in_registers(target, dtype, trans_a, trans_b, registers):
    run_product(target, dtype, dtype, torch.float32, trans_a, trans_b, registers)


def test_waits_count_the_newest_products_and_precision_is_kept(target):
    @triton.jit
    def kernel(a, b, c):
        left, right = buffer_of(a, 64, 16), buffer_of(b, 16, 16)
        first = tle.gpu.wgmma(left, right, input_precision="ieee")
        second = tle.gpu.wgmma(left, right, tl.full([64, 16], 1, tl.float32), "ieee", trans_b=True)
        tl.store(c + places(64, 16), tle.gpu.wgmma_wait(1, first))
        tl.store(c + 1024 + places(64, 16), tle.gpu.wgmma_wait(second))
        tle.gpu.wgmma_wait(0)

    a, b, c = target.randn(64, 16), target.randn(16, 16), target.zeros(2, 64, 16, dtype=torch.float32)
    kernel[(1,)](a, b, c)
    target.expect(c, torch.stack([a.double() @ b.double(), a.double() @ b.double().T + 1]), 1e-5)


@triton.jit
def load_factors(a, b, writer, steps):
    for step in range(steps):
        slot = writer.acquire(step)
        tle.gpu.copy(a, slot.a, [64, 32], [0, step * 32])
        tle.gpu.copy(b, slot.b, [32, 32], [step * 32, 0])
        writer.commit(step)


@triton.jit
def multiply_factors(c, reader, steps):
    acc = tl.zeros([64, 32], tl.float32)
    for step in range(steps):
        slot = reader.wait(step).slot
        acc = tle.gpu.wgmma_wait(1, tle.gpu.wgmma(slot.a, slot.b, acc))
        if step > 0:
            reader.release(step - 1)
    tl.store(c + places(64, 32), tle.gpu.wgmma_wait(0, acc))


def test_a_worker_keeps_one_product_running_across_its_loop(target):
    @triton.jit
    def kernel(a, b, c, steps):
        left, right = tle.gpu.alloc([3, 64, 32], tl.float16), tle.gpu.alloc([3, 32, 32], tl.float16)
        pipe = tle.pipe(capacity=3, a=left, b=right)
        tle.gpu.warp_specialize(
            [(load_factors, (a, b, pipe.writer(), steps)), (multiply_factors, (c, pipe.reader(), steps))],
            [4],
            [168],
        )

    a, b = (target.randint(-3, 4, *shape, dtype=torch.float16) for shape in ((64, 224), (224, 32)))
    c = target.zeros(64, 32, dtype=torch.float32)
    kernel[(1,)](TensorDescriptor.from_tensor(a, [64, 32]), TensorDescriptor.from_tensor(b, [32, 32]), c, 7)
    target.expect(c, a.float() @ b.float(), 0)


@tl.core.builtin
def columns_of(buffer, first, count, _semantic=None):
    """A view, made through FlagTree's private constructors as FlagGems makes its own."""
    builder, kind = _semantic.builder, buffer.type
    arguments = buffer.dtype, [int(buffer.shape[0]), int(count)], kind.storage, kind.layout, _semantic
    wanted = types.buffered_tensor_type(*arguments, alloc_shape=kind.alloc_shape)
    handle = builder.create_memdesc_subslice(wanted.to_ir(builder), buffer.handle, [0, int(first)])
    return types.buffered_tensor(handle, *arguments, alloc_shape=kind.alloc_shape)


def test_views_from_flagtrees_private_calls_are_factors_and_store_targets(target):
    @triton.jit
    def kernel(a, b, c):
        both = tle.gpu.alloc([64, 128], tl.float16)
        tl.store(tle.gpu.local_ptr(columns_of(both, 0, 64)), tl.load(a + places(64, 64)))
        tl.store(tle.gpu.local_ptr(columns_of(both, 64, 64)), tl.load(b + places(64, 64)))
        acc = tle.gpu.wgmma(columns_of(both, 0, 64), columns_of(both, 64, 64))
        tl.store(c + places(64, 64), tle.gpu.wgmma_wait(0, acc))

    a, b = target.randint(-3, 4, 2, 64, 64, dtype=torch.float16)
    c = target.zeros(64, 64, dtype=torch.float32)
    kernel[(1,)](a, b, c)
    target.expect(c, a.float() @ b.float(), 0)


PRELUDE = """
a = tle.gpu.alloc([64, 32], tl.float16, init_value=0)
b = tle.gpu.alloc([32, 16], tl.float16, init_value=0)
narrow = tle.gpu.alloc([64, 16], tl.int8, init_value=0)
"""
ERRORS = {
    "tle.gpu.wgmma(n, b)": "a must be a buffer or a tensor",
    "tle.gpu.wgmma(a, b.load())": "b must be a buffer",
    "tle.gpu.wgmma(a, tle.gpu.alloc([32, 16], tl.float16, nv_mma_shared_layout=False))": (
        "b must have an nv_mma_shared_layout"
    ),
    "tle.gpu.wgmma(a, b.reshape([1, 32, 16]))": "b must have rank 2",
    "tle.gpu.wgmma(a, b, trans_b=True)": "a is [64, 32] and b is [16, 32]",
    "tle.gpu.wgmma(a, b, trans_a=n > 0)": "trans_a must be a compile-time bool",
    "tle.gpu.wgmma(a.subslice(0, 32, 0), b)": "M must be a multiple of 64",
    "tle.gpu.wgmma(a, b.subslice(0, 4))": "N must be a multiple of 8",
    "tle.gpu.wgmma(a.subslice(0, 8), b.subslice(0, 8, 0))": "K must be at least 16",
    "tle.gpu.wgmma(narrow, narrow, trans_b=True)": "K must be at least 32 for int8",
    "tle.gpu.wgmma(a.load().to(tl.float32), b)": "got fp32 and fp16",
    "tle.gpu.wgmma(a, b, out_dtype=tl.bfloat16)": "out_dtype must be tl.float32 or tl.float16",
    "tle.gpu.wgmma(a, b, tl.zeros([64, 32], tl.float32))": "acc must be a tensor of shape [64, 16]",
    "tle.gpu.wgmma(a, b, tl.zeros([64, 16], tl.float16))": "and dtype fp32",
    "tle.gpu.wgmma(a, b, max_num_imprecise_acc=n)": "max_num_imprecise_acc must be None or a compile-time",
    "tle.gpu.wgmma_wait(-1)": "pendings must be a compile-time integer, 0 or more",
    "tle.gpu.wgmma_wait(n, tle.gpu.wgmma(a, b))": "pendings must be a compile-time integer",
    "tle.gpu.wgmma_wait(0, a)": "acc must be the tensor that wgmma returned",
    "tl.store(y, tl.sum(tle.gpu.wgmma(a, b) + 1))": "wgmma_wait",
    "tl.store(y, tl.sum(tle.gpu.wgmma_wait(1, tle.gpu.wgmma(a, b)) + 1))": "wgmma_wait",
}


@pytest.mark.parametrize("line", ERRORS)
def test_bad_products(target, tmp_path, line):
    check_refusal(target, tmp_path, "", PRELUDE + line, ERRORS[line], line)


def test_a_factor_in_registers_lasts_through_a_loop_with_a_wait_and_another_product(target):
    """As attention's queries do. ptxas 12.8 gives their registers away in such a loop, if it is let."""

    @triton.jit
    def kernel(a, b, c, flag, n):
        kept, right = tl.load(a + places(128, 32)), buffer_of(b, 32, 32)
        first, second = tl.zeros([128, 32], tl.float32), tl.zeros([128, 32], tl.float32)
        for step in range(1, n):
            first = tle.gpu.wgmma_wait(tle.gpu.wgmma(kept, right, first))
            while tl.load(flag, volatile=True) > 0:
                pass
            fresh = tl.load(a + step * 4096 + places(128, 32))
            second = tle.gpu.wgmma_wait(tle.gpu.wgmma(fresh, right, second))
        tl.store(c + places(128, 32), first - second)

    a, b = (target.randint(-3, 4, *shape, dtype=torch.float16) for shape in ((4, 128, 32), (32, 32)))
    c = target.zeros(128, 32, dtype=torch.float32)
    kernel[(1,)](a, b, c, target.zeros(1), 4)
    target.expect(c, (3 * a[0] - a[1:].sum(0)).float() @ b.float(), 0)
