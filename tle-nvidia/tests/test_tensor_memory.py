"""Buffers in tensor memory: what they compute, what is refused, and the instructions that they become."""

import re

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

from tle_testing import targets
from tle_testing.errors import refused
from tle_testing.kernels import places
from tle_testing.source import kernel_from, module_from
from triton_tle import _vendors

pytestmark = pytest.mark.target("emulate:nvidia:sm_100")


@pytest.fixture
def target(target):
    if target.compiles:
        vendor = _vendors.find(triton.runtime.driver.active.get_current_target())
        if vendor.limits.tensor_memory is None:
            pytest.skip("this GPU has no tensor memory")
    return target


@triton.jit
def transpose(x, y, M: tl.constexpr, N: tl.constexpr):
    """The load and the store run along different dimensions, so their layouts differ."""
    buffer = tle.gpu.alloc([M, N], x.dtype.element_ty, scope=tle.gpu.tmem)
    buffer.store(tl.load(x + places(M, N)))
    tl.store(y + tl.arange(0, M)[:, None] + tl.arange(0, N)[None, :] * M, buffer.load())


@pytest.mark.parametrize(
    "dtype, shape, warps",
    [
        (torch.float32, (128, 64), 4),
        (torch.float16, (32, 64), 1),
        (torch.bfloat16, (64, 32), 2),
        (torch.int8, (64, 64), 8),
        (torch.float64, (32, 64), 16),
        (torch.int32, (64, 32), 32),
        (torch.float16, (4, 8), 8),
        (torch.bool, (16, 16), 4),
        (torch.int64, (1, 1), 4),
    ],
)
def test_a_load_in_another_layout_gives_every_bit_back(target, dtype, shape, warps):
    x, y = target.bits(*shape, dtype=dtype), target.zeros(*shape[::-1], dtype=dtype)
    transpose[(2,)](x, y, *shape, num_warps=warps)
    target.expect(y, x.T.contiguous())


@triton.jit
def ring(x, y, n):
    slots = tle.gpu.alloc([3, 32, 16], tl.int32, scope=tle.gpu.tmem, init_value=7)
    for step in range(n):
        slot = slots.slot(step % 3)
        slot.store(slot.load() + tl.load(x + step * 512 + places(32, 16)))
    for index in tl.static_range(3):
        tl.store(y + index * 512 + places(32, 16), slots.slot(index).load())


@pytest.mark.parametrize("warps", [2, 8])
def test_a_ring_of_slots(target, warps):
    x, y = target.randint(-99, 99, 6, 32, 16), target.zeros(3, 32, 16)
    ring[(1,)](x, y, 6, num_warps=warps)
    target.expect(y, x[:3] + x[3:] + 7)


@triton.jit
def whole_and_parts(x, y, n):
    first = tl.load(x + tl.arange(0, 64))
    buffer = tle.gpu.alloc([2, 4, 64], tl.int16, scope=tle.gpu.tmem, init_value=first)
    buffer.slot(1).store(tl.load(x + places(4, 64)))
    buffer.slot(0).slot(n).store(-first)
    tl.store(y + places(8, 64), buffer.reshape([8, 64]).load())


def test_slots_and_the_whole_buffer_agree(target):
    x, y = target.randint(-99, 99, 4, 64, dtype=torch.int16), target.zeros(8, 64, dtype=torch.int16)
    whole_and_parts[(1,)](x, y, 2)
    target.expect(y, torch.cat([torch.stack([x[0], x[0], -x[0], x[0]]), x]))


@triton.jit(noinline=True)
def add_into(destination, source):
    destination.store(destination.load() + source.load())


@triton.jit
def fibonacci(x, y, n):
    i = tl.arange(0, 256)
    old = tle.gpu.alloc([256], tl.int32, scope=tle.gpu.tmem, init_value=0)
    new = tle.gpu.alloc([256], tl.int32, scope=tle.gpu.tmem, init_value=tl.load(x + i))
    while n > 0:
        add_into(old, new)
        old, new = new, old
        n -= 1
    if tl.program_id(0) == 1:
        new = old
    shared = tle.gpu.alloc([256], tl.int32, init_value=new.load())
    tl.store(y + tl.program_id(0) * 256 + i, tl.load(tle.gpu.local_ptr(shared, (255 - i,))))


def test_buffers_are_swapped_chosen_and_passed_to_a_helper(target):
    x, y = target.randint(-99, 99, 256), target.zeros(2, 256)
    fibonacci[(2,)](x, y, 5, num_warps=8)
    target.expect(y, torch.stack([8 * x.flip(0), 5 * x.flip(0)]))


@triton.jit
def exits(x, y):
    program, i = tl.program_id(0), places(128, 32)
    if program == 0:
        return
    small = tle.gpu.alloc([128, 32], tl.int32, scope=tle.gpu.tmem, init_value=tl.load(x + i))
    large = tle.gpu.alloc([2, 128, 32], tl.int32, scope=tle.gpu.tmem, init_value=small.load() + 1)
    if program == 1:
        tl.store(y + 4096 + i, large.slot(1).load())
        tle.gpu.dealloc(large)
        return
    if program == 2:
        tle.gpu.dealloc(large)
    if program == 3:
        return
    value = small.load()
    tle.gpu.dealloc(small)
    tl.store(y + program * 4096 + i, value)


def test_every_path_out_frees_everything_once(target):
    x, y = target.randint(1, 99, 128, 32), target.zeros(5, 128, 32)
    exits[(5,)](x, y)
    target.expect(y, torch.stack([0 * x, x + 1, x, 0 * x, x]))


@triton.jit
def finish(y, buffer):
    tl.store(y + tl.program_id(0) * 128 + tl.arange(0, 128), buffer.load())
    tle.gpu.dealloc(buffer)


@triton.jit
def like_exits(y):
    """Triton merges the exits into one, whose buffer then depends on the way in."""
    first = tle.gpu.alloc([128], tl.int32, scope=tle.gpu.tmem, init_value=1)
    if tl.program_id(0) == 0:
        finish(y, first)
        return
    tle.gpu.dealloc(first)
    second = tle.gpu.alloc([128], tl.int32, scope=tle.gpu.tmem, init_value=2)
    third = tle.gpu.alloc([128], tl.int32, scope=tle.gpu.tmem, init_value=3)
    if tl.program_id(0) == 1:
        finish(y, second)
        return
    finish(y, third)


def test_exits_that_differ_only_in_their_buffer(target):
    y = target.zeros(3, 128)
    like_exits[(3,)](y)
    target.expect(y, torch.arange(1, 4)[:, None].repeat(1, 128))


@triton.jit
def in_turn(x, y, n):
    i = tl.arange(0, 1024)
    whole = tle.gpu.alloc([48, 1024], tl.int32, scope=tle.gpu.tmem)
    whole.slot(47).store(tl.load(x + i))
    value = whole.slot(47).load()
    tle.gpu.dealloc(whole)
    for step in range(n):
        left = tle.gpu.alloc([32, 1024], tl.int32, scope=tle.gpu.tmem)
        right = tle.gpu.alloc([32, 1024], tl.int32, scope=tle.gpu.tmem)
        left.slot(step).store(value)
        right.slot(step).store(value + 1)
        value = left.slot(step).load() + right.slot(step).load()
        tle.gpu.dealloc(left)
        tle.gpu.dealloc(right)
    tl.store(y + i, value)


def test_later_buffers_take_the_columns_of_a_freed_one(target):
    x, y = target.randint(-99, 99, 1024), target.zeros(1024)
    in_turn[(1,)](x, y, 2, num_warps=8)
    target.expect(y, 4 * x + 3)


@triton.jit
def beside_a_dot(a, b, y, n, SLOTS: tl.constexpr):
    if tl.program_id(0) == 1:
        return
    i = places(128, 64)
    kept = tle.gpu.alloc([SLOTS, 128, 64], tl.float32, scope=tle.gpu.tmem)
    kept.slot(SLOTS - 1).store(tl.load(y + i))
    for step in range(n):
        product = tl.dot(tl.load(a + step * 4096 + places(128, 32)), tl.load(b + places(32, 64)))
        kept.slot(0).store(product)
        kept.slot(SLOTS - 1).store(kept.slot(SLOTS - 1).load() + kept.slot(0).load())
    tl.store(y + i, kept.slot(SLOTS - 1).load())


@triton.jit
def before_a_dot(a, b, y, n, SLOTS: tl.constexpr):
    i = places(128, 64)
    kept = tle.gpu.alloc([SLOTS, 128, 64], tl.float32, scope=tle.gpu.tmem)
    kept.slot(0).store(tl.load(y + i))
    total = kept.slot(0).load()
    tle.gpu.dealloc(kept)
    for step in range(n):
        total = tl.dot(tl.load(a + step * 4096 + places(128, 32)), tl.load(b + places(32, 64)), total)
    tl.store(y + i, total)


def dot_operands(target):
    a, b = (target.randint(-4, 4, *shape, dtype=torch.float16) for shape in ((3, 128, 32), (32, 64)))
    return a, b, target.randint(-99, 99, 128, 64, dtype=torch.float32)


@pytest.mark.parametrize(
    "kernel, slots, programs, warps",
    [(beside_a_dot, 2, 2, 4), (beside_a_dot, 4, 2, 8), (before_a_dot, 8, 1, 4)],
)
def test_it_shares_the_columns_with_tritons_dot(target, kernel, slots, programs, warps):
    a, b, y = dot_operands(target)
    expected = y + a.float().sum(0) @ b.float()
    compiled = kernel[(programs,)](a, b, y, 3, slots, num_warps=warps)
    target.expect(y, expected)
    if target.compiles:
        assert "mma" in steps(compiled)
        assert steps(compiled, "alloc|relinquish") == ["alloc", "relinquish"]


@triton.jit
def chained_dots(q, k, y, n):
    """Triton keeps the second dot's left factor in tensor memory too."""
    tiles = tle.gpu.alloc([2, 64, 64], tl.float16)
    total = tle.gpu.alloc([128, 64], tl.float32, scope=tle.gpu.tmem, init_value=0)
    sums = tle.gpu.alloc([128], tl.float32, scope=tle.gpu.tmem, init_value=0)
    for step in range(n):
        tile = tiles.slot(step % 2)
        tle.gpu.copy(k + step * 4096 + places(64, 64), tile, [64, 64])
        scores = tl.dot(tl.load(q + places(128, 64)), tile.load())
        sums.store(sums.load() + tl.sum(scores, 1))
        total.store(tl.dot(scores.to(tl.float16), tile.load(), total.load()))
    tl.store(y + places(128, 64), total.load() + sums.load()[:, None])


def test_accumulators_of_dots_on_staged_tiles(target):
    q, k = (target.randint(-1, 2, *shape, dtype=torch.float16) for shape in ((128, 64), (3, 64, 64)))
    y, scores = target.zeros(128, 64, dtype=torch.float32), q.float() @ k.float()
    chained_dots[(1,)](q, k, y, 3, num_warps=8)
    target.expect(y, (scores @ k.float()).sum(0) + scores.sum((0, 2))[:, None], tolerance=0)


@pytest.mark.compiler
def test_the_dots_columns_count_too(target):
    with pytest.raises(triton.OutOfResources, match=r"test_tensor_memory.py:\d+:\d+: kept .* 512 columns"):
        beside_a_dot[(1,)](*dot_operands(target), 3, 8)


def steps(kernel, names=r"[a-z]+(?:::[a-z]+)?"):
    return re.findall(rf"tcgen05\.({names})", kernel.asm["ptx"])


@triton.jit
def two_blocks(x, y):
    i = places(128, 32)
    small = tle.gpu.alloc([128, 32], tl.int32, scope=tle.gpu.tmem)
    large = tle.gpu.alloc([4, 128, 32], tl.int32, scope=tle.gpu.tmem)
    large.slot(3).store(tl.load(x + i))
    value = large.slot(3).load()
    tle.gpu.dealloc(large)
    small.store(tl.load(y + i) + 1)
    tl.store(y + i, small.load() + value)


@pytest.mark.compiler
def test_the_order_of_the_intrinsics_survives_optimisation(target):
    x, y = target.randint(-99, 99, 128, 32), target.zeros(128, 32)
    kernel = two_blocks[(1,)](x, y)
    target.expect(y, x + 1)
    fence, moves = ["fence::before", "fence::after"], ["st", "wait::st", "ld", "wait::ld"]
    assert steps(kernel) == ["alloc", "alloc", "relinquish", *fence, *[*moves, *fence, "dealloc"] * 2]
    calls = re.findall(
        r"call void @llvm\.nvvm\.tcgen05\.((?:de)?alloc)\S*\(ptr addrspace\((\d)\).*, i32 (\d+)",
        kernel.asm["llir"],
    )
    assert calls == [
        ("alloc", "3", "128"),
        ("alloc", "3", "32"),
        ("dealloc", "6", "128"),
        ("dealloc", "6", "32"),
    ]
    assert re.search(r"\bp6:32:32", kernel.asm["llir"])
    assert [block["buffers"] for block in kernel.metadata.tle_tensor_memory] == [["large"], ["small"]]
    # The accesses are all in one layout, so shared memory holds only the two addresses.
    assert kernel.metadata.shared == 16


START = """
i = tl.arange(0, 128)
one = tle.gpu.alloc([128], tl.int32, scope=tle.gpu.tmem, init_value=i)
two = tle.gpu.alloc([2, 128], tl.int32, scope=tle.gpu.tmem, init_value=i)
"""
# The last line is the one to blame.
ERRORS = {
    "tle.gpu.local_ptr(one, (i,))": "tensor memory has no pointers",
    "tle.gpu.copy(x + i, one, [128])": "tensor memory has no pointers",
    "tle.gpu.alloc([4], tl.int32, alias=one)": "tensor memory has no pointers",
    "one.subslice(0, 64)": "tensor memory has no pointers",
    "tle.gpu.alloc([4], tl.int32, scope=tle.gpu.tmem, sync='manual')": "takes no alias",
    "tle.gpu.alloc([4], x.dtype, scope=tle.gpu.tmem)": "keep addresses as tl.int64",
    "tle.gpu.alloc([3, 4], tl.int32, scope=tle.gpu.tmem).load()": "take a slot",
    "two.slot(2)": "from 0 to 1, got 2",
    "tle.gpu.alloc([128], tl.float32, scope=tle.gpu.tmem, init_value=i)": "cast it with .to()",
    "tle.gpu.dealloc(tle.gpu.alloc([4], tl.int32))": "needs a buffer with scope=tle.gpu.tmem",
    "tle.gpu.dealloc(two.slot(0))": "is a slot of [2, 128]",
    "tle.gpu.dealloc(one)\ntl.store(x + i, one.load())": "use after free",
    "part = two.slot(1)\ntle.gpu.dealloc(two)\npart.store(i)": "use after free",
    "if n == 2:\n    tle.gpu.dealloc(one)\none.store(i + 1)": "use after free",
    "tle.gpu.dealloc(two)\ntle.gpu.dealloc(two.reshape([256]))": "double free",
    "for _ in range(n):\n    tle.gpu.dealloc(one)": "double free",
}
# The interpreter follows one path, and knows no GPU.
COMPILER_ERRORS = {
    "kept = tle.gpu.alloc([128], tl.int64, scope=tle.gpu.tmem)\n"
    "kept.store(tle.gpu.local_ptr(tle.gpu.alloc([128], tl.int32)).to(tl.int64))\n"
    "tl.store(kept.load().to(x.dtype), i)": "its buffer cannot be traced",
    "if n == 3:\n    tle.gpu.dealloc(one)\none.store(i + 1)": "one may have been freed",
    "other = tle.gpu.alloc([128], tl.int32, scope=tle.gpu.tmem)\nif n == 2:\n    one = other\n"
    "tle.gpu.dealloc(one)\nother.store(i)": "may have been freed",
    "for _ in range(n):\n    one.store(i)\n    one = tle.gpu.alloc([128], tl.int32, scope=tle.gpu.tmem)": (
        "allocate before the loop"
    ),
}


@pytest.mark.parametrize(
    "body", [*ERRORS, *(pytest.param(body, marks=pytest.mark.compiler) for body in COMPILER_ERRORS)]
)
def test_a_mistake_is_refused_at_its_line(target, tmp_path, body):
    kernel = kernel_from(START + body, "x, n", tmp_path)
    with refused((ERRORS | COMPILER_ERRORS)[body], body.splitlines()[-1].strip()):
        kernel[(1,)](target.zeros(128), 2)


BIG = START + "big = tle.gpu.alloc([{}, 128], tl.int32, scope=tle.gpu.tmem)\ntl.store(x + i, one.load())"


@pytest.mark.compiler
@pytest.mark.parametrize(
    "rows, warps, needed, blamed", [(1024, 4, 1056, "big"), (512, 4, 544, "two"), (256, 1, 1056, "big")]
)
def test_too_many_columns(target, tmp_path, rows, warps, needed, blamed):
    with refused(f"Required: {needed}, limit: 512", f"{blamed} = tle.gpu.alloc(", triton.OutOfResources):
        kernel_from(BIG.format(rows), "x", tmp_path)[(1,)](target.zeros(128), num_warps=warps)


def test_small_buffers_fit_in_what_rounding_leaves(target, tmp_path):
    x = target.zeros(128)
    kernel_from(BIG.format(509), "x", tmp_path)[(1,)](x)
    target.expect(x, torch.arange(128))


@pytest.mark.compiler
def test_a_helper_that_is_not_inlined_cannot_allocate(target, tmp_path):
    line = "tle.gpu.alloc([4], tl.int32, scope=tle.gpu.tmem)"
    text = f"@triton.jit(noinline=True)\ndef helper():\n    {line}\n@triton.jit\ndef kernel():\n    helper()"
    with refused("do that in the kernel", line):
        module_from(text, tmp_path / "kernel.py").kernel[(1,)]()


@pytest.mark.compiler
@pytest.mark.parametrize("gpu", ["sm_90", "sm_120"])
def test_a_gpu_without_it(gpu):
    refusal = refused("this GPU has no tensor memory", "small = tle.gpu.alloc(", RuntimeError)
    with targets.activate(f"compile:nvidia:{gpu}") as target, refusal:
        two_blocks[(1,)](target.zeros(128, 32), target.zeros(128, 32))


@pytest.mark.target("interpreter")
def test_the_interpreter_checks_a_slots_index(target):
    with refused("slot 4 of a buffer of 4", "buffer.slot(0).slot(n)"):
        whole_and_parts[(1,)](target.zeros(256, dtype=torch.int16), target.zeros(512, dtype=torch.int16), 4)
