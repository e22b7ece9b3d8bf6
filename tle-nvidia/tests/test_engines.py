"""What a warp-specialised kernel gets on Hopper, and on other GPUs. Each kernel is also run."""

import linecache
import re

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from conformance import test_barriers
from triton.tools.tensor_descriptor import TensorDescriptor

from tle_testing import targets
from tle_testing.kernels import places
from tle_testing.source import kernel_from

pytestmark = [pytest.mark.compiler, pytest.mark.target("emulate:nvidia")]


@pytest.fixture
def hopper(target):
    if triton.runtime.driver.active.get_current_target().arch != 90:
        pytest.skip("these instructions are Hopper's")
    return target


def found(kernel, pattern):
    """Apart from the mbarrier that doubles Triton's own barrier between partitions."""
    return re.findall(pattern, re.sub(r"mbarrier\.[^;]*\[global_smem\+", "", kernel.asm["ptx"]))


def engines(kernel):
    """For each op that an engine could do: the engine, the user's line, and the reason if it does not."""

    def line(location):
        file, number, _ = location.rsplit(":", 2)
        return linecache.getline(file, int(number)).strip()

    return [(note["what"], line(note["location"]), note["declined"]) for note in kernel.metadata.tle_engines]


@triton.jit
def produce(a, b, writer, steps):
    for step in range(steps):
        slot = writer.acquire(step)
        tle.gpu.copy(a, slot.a, [64, 32], [0, step * 32])
        tle.gpu.copy(b + step * 1024 + places(32, 32), slot.b, [32, 32])
        writer.commit(step)


@triton.jit
def consume(c, reader, steps, DOUBLED: tl.constexpr):
    acc = tl.zeros([64, 32], tl.float32)
    for step in range(steps):
        slot = reader.wait(step).slot
        left = slot.a.load() * 2 if DOUBLED else slot.a
        acc = tle.gpu.wgmma_wait(0, tle.gpu.wgmma(left, slot.b, acc))
        reader.release(step)
    result = tle.gpu.alloc([64, 32], tl.float32, init_value=acc)
    tle.gpu.copy(result, c, [64, 32], [0, 0])


@triton.jit
def matmul(a, b, c, steps, DOUBLED: tl.constexpr):
    left, right = tle.gpu.alloc([2, 64, 32], tl.float16), tle.gpu.alloc([2, 32, 32], tl.float16)
    pipe = tle.pipe(capacity=2, a=left, b=right)
    tle.gpu.warp_specialize(
        [(consume, (c, pipe.reader(), steps, DOUBLED)), (produce, (a, b, pipe.writer(), steps))], [4], [56]
    )


def run_matmul(target, doubled=False):
    a, b = (target.randint(-3, 4, *shape, dtype=torch.float16) for shape in ((64, 160), (160, 32)))
    c = target.zeros(64, 32, dtype=torch.float32)
    blocks = [TensorDescriptor.from_tensor(matrix, [64, 32]) for matrix in (a, c)]
    kernel = matmul[(1,)](blocks[0], b, blocks[1], 5, doubled)
    target.expect(c, a.float() @ b.float() * (1 + doubled), 0)
    return kernel


def test_each_copy_and_product_goes_to_its_engine(hopper):
    kernel = run_matmul(hopper)
    assert sorted(engines(kernel)) == [
        ("TMA load", "tle.gpu.copy(a, slot.a, [64, 32], [0, step * 32])", ""),
        ("TMA store", "tle.gpu.copy(result, c, [64, 32], [0, 0])", ""),
        ("cp.async", "tle.gpu.copy(b + step * 1024 + places(32, 32), slot.b, [32, 32])", ""),
        ("wgmma", "acc = tle.gpu.wgmma_wait(0, tle.gpu.wgmma(left, slot.b, acc))", ""),
    ]
    assert found(kernel, r"cp\.async\.bulk\.tensor\.2d\.shared::cluster\.global\.mbarrier")
    assert found(kernel, r"cp\.async\.bulk\.tensor\.2d\.global\.shared::cta")
    assert found(kernel, r"cp\.async\.cg\.shared\.global.*, 16;")
    assert not found(kernel, r"ld\.global|st\.global|ldmatrix|mma\.sync")


def test_the_pipes_mbarriers_wait_for_both_kinds_of_copy(hopper):
    kernel = run_matmul(hopper)
    assert {"init", "arrive", "try_wait", "expect_tx"} <= set(found(kernel, r"\smbarrier\.(\w+)"))
    assert found(kernel, r"mbarrier\.expect_tx.*, 4096;") and found(kernel, r"cp\.async\.mbarrier\.arrive")
    assert not found(kernel, r"cp\.async\.wait_")


def test_a_worker_gives_its_registers_to_the_default_partition(hopper):
    kernel = run_matmul(hopper)
    default, worker = kernel.metadata.tle_partitions[0]["partitions"]
    assert (default["registers"], worker["registers"]) == (256, 56)
    assert {"256", "56"} <= set(found(kernel, r"setmaxnreg\.\w+\.sync\.aligned\.u32\s+(\d+)"))


@pytest.mark.parametrize("in_registers", [False, True])
def test_the_left_factor_is_a_descriptor_or_registers(hopper, in_registers):
    kernel = run_matmul(hopper, doubled=in_registers)
    lefts = found(kernel, r"wgmma\.mma_async\.sync\.aligned\.m64n32k16\.f32\.f16\.f16 \{.*?\}, (\{|%rd)")
    assert set(lefts) == {"{" if in_registers else "%rd"}
    assert [declined for what, _, declined in engines(kernel) if what == "wgmma"] == [""]


@pytest.mark.parametrize("gpu, product", [("sm_80", r"mma\.sync"), ("sm_100", r"tcgen05\.mma|mma\.sync")])
def test_other_gpus_give_the_same_result_without_wgmma(gpu, product):
    with targets.activate(f"emulate:nvidia:{gpu}") as target:
        kernel = run_matmul(target)
    assert found(kernel, product) and not found(kernel, r"\swgmma\.")
    assert [what for what, _, _ in engines(kernel)] == ["cp.async"]
    assert found(kernel, r"mbarrier\.arrive")
    assert bool(found(kernel, "setmaxnreg")) == (gpu == "sm_100")


def test_barriers_without_a_phase_are_named_barriers(target):
    @triton.jit
    def kernel(x, n):
        buffer = tle.gpu.alloc([256], tl.int32, init_value=tl.load(x + tl.arange(0, 256)))
        turns = tle.gpu.alloc_barriers(2, arrive_count=192)
        tle.gpu.warp_specialize(
            [(test_barriers.ping, (buffer, turns, n)), (test_barriers.pong, (buffer, turns, n))], [2], [64]
        )
        tl.store(x + tl.arange(0, 256), buffer.load())

    x = target.randperm(256)
    expected = x * 4 + 3
    compiled = kernel[(1,)](x, 2)
    target.expect(x, expected)
    numbers = {barrier["name"]: barrier["id"] for barrier in compiled.metadata.tle_named_barriers}
    assert sorted(numbers) == ["turns[0]", "turns[1]"] and sorted(numbers.values()) == [14, 15]
    used = set(found(compiled, r"bar\.(arrive|sync) (1[45]), 192"))
    assert used == {(kind, number) for kind in ("arrive", "sync") for number in ("14", "15")}
    assert not found(compiled, r"\smbarrier\.")


def test_a_tma_store_of_another_partitions_writes_is_fenced_by_each_writer(hopper):
    @triton.jit
    def kernel(x, out):
        tile, written = tle.gpu.alloc([32, 64], tl.float16), tle.gpu.alloc_barrier(2)
        tle.gpu.warp_specialize(
            [
                (test_barriers.write_half_and_send, (x, out, tile, written)),
                (test_barriers.write_half, (x, tile, written, 1)),
            ],
            [4],
            [80],
        )

    x, y = hopper.randint(0, 100, 32, 32, dtype=torch.float16), hopper.zeros(32, 64, dtype=torch.float16)
    compiled = kernel[(1,)](x, TensorDescriptor.from_tensor(y, [32, 64]))
    hopper.expect(y, torch.cat([x, x + 1], 1))
    assert [(what, declined) for what, _, declined in engines(compiled)] == [("TMA store", "")]
    steps = found(compiled, r"fence\.proxy\.async|mbarrier\.arrive")
    assert steps == ["fence.proxy.async", "mbarrier.arrive"] * 2


PRODUCT = """
rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :]
left = tle.gpu.alloc([64, 32], tl.float32, init_value=tl.load(a + rows * 32 + columns))
right = tle.gpu.alloc([32, 32], tl.float32, init_value=tl.load(b + tl.trans(columns) * 32 + columns))
acc = {}
tl.store(c + rows * 32 + columns, tle.gpu.wgmma_wait(0, acc))
"""


@pytest.mark.parametrize(
    "call, warps, reason",
    [
        ("tle.gpu.wgmma(left, right, trans_b=True)", 2, "it needs a multiple of 4 warps"),
        ("tle.gpu.wgmma(left, right, input_precision='ieee', trans_b=True)", 4, 'is not "tf32"'),
        ("tle.gpu.wgmma(left, right)", 4, "store the transpose"),
    ],
)
def test_a_product_that_falls_back_says_why(hopper, tmp_path, monkeypatch, call, warps, reason):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))  # A cached kernel names an earlier run's file.
    a, b = (hopper.randint(-3, 4, rows, 32, dtype=torch.float32) for rows in (64, 32))
    c = hopper.zeros(64, 32, dtype=torch.float32)
    kernel = kernel_from(PRODUCT.format(call), "a, b, c", tmp_path)[(1,)](a, b, c, num_warps=warps)
    hopper.expect(c, a @ (b.T if "trans_b" in call else b), 0)
    ((what, line, declined),) = engines(kernel)
    assert (what, line) == ("wgmma", f"acc = {call}") and reason in declined


def test_a_copy_that_falls_back_says_why_and_still_arrives(hopper):
    @triton.jit
    def kernel(x, y):
        tile, landed = tle.gpu.alloc([4, 32], tl.int32), tle.gpu.alloc_barrier(expect_bytes=512)
        tle.gpu.copy(x, tile, [4, 32], [4, 0], barrier=landed)
        tle.gpu.barrier_wait(landed, 0)
        tl.store(y + places(4, 32), tile.load())

    x, y = hopper.randint(0, 100, 8, 32), hopper.zeros(4, 32)
    compiled = kernel[(1,)](TensorDescriptor.from_tensor(x, [4, 32]), y)
    hopper.expect(y, x[4:])
    assert engines(compiled) == [
        (
            "TMA load",
            "tle.gpu.copy(x, tile, [4, 32], [4, 0], barrier=landed)",
            "the view has fewer than 8 rows",
        )
    ]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64", "bfloat16", "float64"])
def test_tma_moves_every_type_both_ways(hopper, dtype):
    @triton.jit
    def kernel(source, destination):
        tile = tle.gpu.alloc([16, 64], source.dtype)
        landed = tle.gpu.alloc_barrier(expect_bytes=tile.type.nbytes)
        tle.gpu.copy(source, tile, [16, 64], [16, 0], barrier=landed)
        tle.gpu.barrier_wait(landed, 0)
        tile.store(tile.load() + places(16, 64) % 7)
        tle.gpu.copy(tile, destination, [16, 64], [0, 0])

    x = hopper.randint(0, 100, 32, 64, dtype=getattr(torch, dtype))
    y = torch.zeros_like(x[16:])
    compiled = kernel[(1,)](*(TensorDescriptor.from_tensor(matrix, [16, 64]) for matrix in (x, y)))
    hopper.expect(y, (x[16:].cpu() + torch.arange(1024).view(16, 64) % 7).to(x.dtype), 0)
    assert [(what, why) for what, _, why in engines(compiled)] == [("TMA load", ""), ("TMA store", "")]


@triton.jit
def take_rows(x, writer, steps):
    for step in range(steps):
        row = x + step * 512 + tl.arange(0, 512)
        writer.acquire(step).row.store(tl.load(row))
        writer.commit(step)
        tl.store(row, -1)


@triton.jit
def keep_rows(y, reader, steps):
    for step in range(steps):
        tl.store(y + step * 512 + tl.arange(0, 512), reader.wait(step).slot.row.load())
        reader.release(step)


def test_a_writer_may_overwrite_what_it_has_loaded(target):
    @triton.jit
    def kernel(x, y, steps):
        pipe = tle.pipe(capacity=2, row=tle.gpu.alloc([2, 512], tl.int32))
        tle.gpu.warp_specialize(
            [(keep_rows, (y, pipe.reader(), steps)), (take_rows, (x, pipe.writer(), steps))], [4], [64]
        )

    x, y = target.randint(0, 100, 9, 512), target.zeros(9, 512)
    rows = x.clone()
    compiled = kernel[(1,)](x, y, 9)
    target.expect(y, rows)
    assert len(found(compiled, r"cp\.async\.wait_all")) == len(found(compiled, r"cp\.async\.cg")) > 0


def test_a_descriptor_that_is_made_again_is_not_left_to_a_running_copy(hopper):
    @triton.jit
    def kernel(x, y, steps):
        tiles = tle.gpu.alloc([2, 16, 32], tl.int32)
        landed = tle.gpu.alloc_barrier(arrive_count=2, expect_bytes=2048)
        for step in range(steps):
            source = tl.make_tensor_descriptor(x + step * 512, [16, 32], [32, 1], [16, 32])
            tle.gpu.copy(source, tiles.slot(step), [16, 32], [0, 0], barrier=landed)
        tle.gpu.barrier_wait(landed, 0)
        tl.store(y + places(32, 32), tiles.reshape([32, 32]).load())

    x, y = hopper.randint(0, 100, 32, 32), hopper.zeros(32, 32)
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=hopper.device))
    ((_, _, reason),) = engines(kernel[(1,)](x, y, 2))
    hopper.expect(y, x)
    assert "may be made again" in reason
