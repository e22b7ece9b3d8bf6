"""What is settled at compile time, what the remarks say of it, and blocks that pass through control flow."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from intel_kernels import RELEASE, aligned, block_pointers, matrix, paths, store_block
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def fixed(out, source, start, SHAPE: tl.constexpr, PITCH: tl.constexpr, X: tl.constexpr, WIDTH: tl.constexpr):
    base = tl.multiple_of(source + start, 64)
    store_block(
        out, tl.make_tensor_descriptor(base, [SHAPE[0], SHAPE[1]], [PITCH, 1], [4, WIDTH]).load([0, X])
    )


@pytest.mark.parametrize(
    ("dtype", "shape", "pitch", "x", "width", "path"),
    [
        (torch.float16, (3, 32), 32, 24, 16, ("block",)),
        (torch.float16, (3, 30), 32, 24, 16, ("ordinary", "width")),
        (torch.float16, (3, 32), 24, 24, 16, ("ordinary", "pitch")),
        (torch.float16, (3, 32), 32, 23, 16, ("ordinary", "x offset")),
        (torch.float16, (0, 32), 32, 24, 16, ("ordinary", "height")),
        (torch.float16, (3, 32), 32, 24, 8, ("ordinary", "tile size")),
        (torch.float64, (3, 32), 32, 24, 16, ("ordinary", "element type")),
    ],
)
def test_constants_decide_without_a_guard(xe, dtype, shape, pitch, x, width, path):
    source, out = aligned(256, dtype), torch.ones(4, width, dtype=dtype)
    kernel = fixed[(1,)](out, source, 64, shape, pitch, x, width, num_warps=1)
    padded = torch.zeros(4, 64, dtype=dtype)
    padded[: shape[0], : shape[1]] = source.as_strided(shape, (pitch, 1), source.storage_offset() + 64)
    assert torch.equal(out, padded[:, x : x + width])
    assert paths(kernel) == [path]
    assert ("LSC2DBlockRead" in kernel.asm["llir"]) == (path == ("block",))
    assert "scf.if" not in kernel.asm["ttgir"]


@triton.jit
def sum_blocks(out, source, rows, columns):
    blocks = tl.make_tensor_descriptor(source, [rows, columns], [columns, 1], [2, 16])
    total = tl.zeros((2, 16), tl.float16)
    for x in range(0, columns, 16):
        total += blocks.load([0, x])
    store_block(out, total)


def test_a_remark_names_the_line_and_only_the_rules_that_are_not_proven(xe, monkeypatch, capfd):
    monkeypatch.setenv("MLIR_ENABLE_DIAGNOSTICS", "remarks")
    monkeypatch.setattr(triton.knobs.compilation, "always_compile", True)
    source, out = matrix(2, 64, torch.float16), torch.zeros(2, 16, dtype=torch.float16)
    sum_blocks[(1,)](out, source, 2, 64, num_warps=1)
    assert torch.equal(out, source.view(2, 4, 16).sum(1))
    (remark,) = (line for line in capfd.readouterr().err.splitlines() if "block read" in line)
    assert remark.startswith(f"{__file__}:{sum_blocks.fn.__code__.co_firstlineno + 5}:")
    assert remark.endswith(
        ": remark: block read (1 x plain 16b 2r16x1c), or ordinary loads if a run-time check fails: "
        "base alignment, width, height, pitch"
    )


@triton.jit
def strided(out, source, step, VOLATILE: tl.constexpr):
    pointer = tl.make_block_ptr(source, (4, 32), (64, step), (0, 0), (4, 16), (1, 0))
    store_block(out, tl.load(pointer, volatile=VOLATILE))


@block_pointers
@pytest.mark.parametrize(("step", "volatile", "rule"), [(2, False, "last stride"), (1, True, "volatile")])
def test_block_pointers_that_are_never_read_as_blocks(xe, step, volatile, rule):
    source, out = matrix(4, 64, torch.int32), torch.zeros(4, 16, dtype=torch.int32)
    kernel = strided[(1,)](out, source, step, volatile, num_warps=1)
    assert paths(kernel) == [("ordinary", rule)] or (volatile and RELEASE == (3, 8))
    assert "LSC2DBlockRead" not in kernel.asm["llir"]
    assert torch.equal(out, source[:, ::step][:, :16])


@triton.jit(do_not_specialize=["steps", "swap"])
def wander(out, a, b, steps, swap):
    here = tl.make_block_ptr(a, (16, 32), (32, 1), (0, 0), (2, 16), (1, 0))
    there = tl.make_block_ptr(b, (9, 20), (48, 1), (1, 4), (2, 16), (1, 0))
    result = tl.make_block_ptr(out, (2, 16), (16, 1), (-steps, 0), (2, 16), (1, 0))
    total = tl.zeros((2, 16), tl.int32)
    for step in range(steps):
        if step == swap:
            here, there = there, tl.advance(here, (1, 0))
        for _ in range(2):
            total += tl.load(here, boundary_check=(0, 1))
            here = tl.advance(here, (1, 3))
        result = tl.advance(result, (1, 0))
    tl.store(result, total + tl.load(there, boundary_check=(0, 1)))


def padded_block(source, y, x):
    return torch.nn.functional.pad(source, (0, 64, 0, 64))[y : y + 2, x : x + 16]


@block_pointers
def test_block_pointers_are_followed_through_loops_and_branches(reads_blocks):
    a, b = matrix(16, 32, torch.int32), matrix(9, 20, torch.int32, spare=16)

    def launch(swap):
        out, total, here, there = torch.zeros(2, 16, dtype=torch.int32), 0, [a, 0, 0], [b, 1, 4]
        for step in range(4):
            if step == swap:
                here, there = there, [here[0], here[1] + 1, here[2]]
            for _ in range(2):
                total, here = total + padded_block(*here), [here[0], here[1] + 1, here[2] + 3]
        wander[(1,)](out, a, b, 4, swap, num_warps=1)
        assert torch.equal(out, total + padded_block(*there))

    for swap in (0, 2, 9):
        launch(swap)
    assert reads_blocks(launch, [2]) == [True]


@triton.jit(noinline=True)
def add_block(out, blocks):
    place = out + tl.arange(0, 2)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(place, tl.load(place) + blocks.load([1, 8]))


@triton.jit(do_not_specialize=["steps"])
def choose(out, given, other, steps):
    blocks, total, step = given, tl.zeros((2, 16), tl.float32), 0
    while step < steps:
        total += blocks.load([step, 8])
        if step == 1:
            blocks = tl.make_tensor_descriptor(other, [3, 20], [48, 1], [2, 16])
        step += 1
    store_block(out, total + blocks.load([0, 12]))
    tl.debug_barrier()
    add_block(out, given)


def test_descriptors_are_followed_from_the_host_through_loops_branches_and_calls(reads_blocks):
    given, other = matrix(8, 32, torch.float32), matrix(3, 20, torch.float32, spare=16)

    def launch(steps):
        out, sources = torch.zeros(2, 16), [given, given, other, other, other]
        kernel = choose[(1,)](out, TensorDescriptor.from_tensor(given, [2, 16]), other, steps, num_warps=1)
        total = sum(padded_block(sources[step], step, 8) for step in range(steps))
        assert torch.equal(out, total + padded_block(sources[steps], 0, 12) + padded_block(given, 1, 8))
        return kernel

    for steps in (0, 1, 4):
        assert [path[0] for path in paths(launch(steps))] == ["guarded"] * 3
    assert reads_blocks(launch, [0, 4]) == [True, True]


@triton.jit
def from_host(out, blocks):
    store_block(out, blocks.load([2, 8]))


def test_a_host_descriptor_chooses_its_padding_and_rounding_at_run_time(reads_blocks):
    source, out = matrix(3, 20, torch.float32).add_(2**-20), torch.zeros(2, 16)

    def launch(options):
        from_host[(1,)](out, TensorDescriptor(source, [3, 20], [32, 1], [2, 16], **options), num_warps=1)
        return out.clone()

    expected = padded_block(source, 2, 8)
    assert torch.equal(launch({}), expected)
    with_nan = expected.masked_fill(expected == 0, float("nan"))
    torch.testing.assert_close(launch({"padding": "nan"}), with_nan, rtol=0, atol=0, equal_nan=True)
    assert reads_blocks(launch, [{}, {"padding": "nan"}]) == [True, True]
    if "round_f32_to_tf32" in TensorDescriptor.__dataclass_fields__:
        assert not torch.equal(launch({"round_f32_to_tf32": True}), expected)
        assert reads_blocks(launch, [{"round_f32_to_tf32": True}]) == [False]


@triton.jit
def staged(out, blocks):
    buffer = tle.gpu.alloc([4, 32], tl.float32)
    tle.gpu.copy(blocks, buffer, [4, 32], [1, 4])
    store_block(out, tl.trans(buffer.load()))


def test_a_copy_into_a_buffer_reads_blocks(reads_blocks):
    source, out = matrix(8, 48, torch.float32), torch.zeros(32, 4)

    def launch(_):
        staged[(1,)](out, TensorDescriptor.from_tensor(source, [4, 32]), num_warps=2)

    launch(None)
    assert torch.equal(out, source[1:5, 4:36].T)
    assert reads_blocks(launch, [None]) == [True]


@triton.jit
def of_a_buffer(out):
    buffer = tle.gpu.alloc([128], tl.int32, init_value=tl.arange(0, 128))
    pointer = tl.make_block_ptr(tle.gpu.local_ptr(buffer, (0,)), (4, 32), (32, 1), (0, 8), (4, 16), (1, 0))
    store_block(out, tl.load(pointer))


@block_pointers
def test_shared_memory_is_never_read_as_a_block(xe):
    out = torch.zeros(4, 16, dtype=torch.int32)
    assert paths(of_a_buffer[(1,)](out, num_warps=1)) == [("ordinary", "global memory")]
    assert torch.equal(out, torch.arange(128).view(4, 32)[:, 8:24])
