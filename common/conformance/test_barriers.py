"""Barriers order the accesses of partitions: mbarriers, named barriers, and copies that arrive."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton.experimental.tle.language.gpu import types
from triton.tools.tensor_descriptor import TensorDescriptor

from tle_testing.concurrency import check_refusal, only_interpreted, only_with_partitions  # noqa: F401
from tle_testing.errors import refused
from tle_testing.kernels import places
from tle_testing.source import kernel_from


@tl.core._aggregate
class Ring:
    slots: types.buffered_tensor
    full: types.barrier
    empty: types.barrier

    @triton.constexpr_function
    def __init__(self, slots, full, empty):
        self.slots, self.full, self.empty = slots, full, empty


@triton.jit
def produce(ring, x, n, COPIES: tl.constexpr):
    for step in range(n):
        stage, phase = step % 2, step // 2
        tle.gpu.barrier_wait(ring.empty[stage], phaseIdx=phase)
        if COPIES:
            tle.gpu.copy(x, ring.slots.slot(stage), [16, 32], [step * 16, 0], barrier=ring.full[stage])
        else:
            ring.slots.slot(stage).store(tl.load(x + step * 512 + places(16, 32)))
            tle.gpu.barrier_arrive(ring.full[stage], phaseIdx=phase)


@triton.jit
def consume(ring, y, n):
    sums = tl.zeros([16, 32], tl.int32)
    for step in range(n):
        tle.gpu.barrier_wait(ring.full[step % 2], phaseIdx=tl.cast(step // 2, tl.int64))
        sums = sums * 2 + ring.slots.slot(step % 2).load()
        tle.gpu.barrier_arrive(ring.empty[step % 2], phaseIdx=0)
    tl.store(y + places(16, 32), sums)


@pytest.mark.parametrize("copies", [False, True])
def test_a_ring_with_two_consumers(target, copies):
    @triton.jit
    def kernel(x, y, n, COPIES: tl.constexpr):
        full = tle.gpu.alloc_barriers(2, expect_bytes=2048 if COPIES else None)
        empty = tle.gpu.alloc_barriers(num_barriers=2, arrive_count=2, init=tle.gpu.READY)
        ring = Ring(tle.gpu.alloc([2, 16, 32], tl.int32), full, empty)
        tle.gpu.warp_specialize(
            [(consume, (ring, y, n)), (consume, (ring, y + 512, n)), (produce, (ring, x, n, COPIES))],
            [4, 1],
            [80, 80],
        )

    x, y = target.randint(0, 100, 80, 32), target.zeros(2, 16, 32)
    kernel[(1,)](TensorDescriptor.from_tensor(x, [16, 32]) if copies else x, y, 5, copies)
    sums = sum(block * 2 ** (4 - step) for step, block in enumerate(x.split(16)))
    target.expect(y, torch.stack([sums, sums]))


@triton.jit
def arrive_twice(barrier):
    tle.gpu.barrier_arrive(barrier, 2, phaseIdx=0)
    return barrier


def test_phases_counts_and_copies_without_partitions(target):
    @triton.jit
    def kernel(x, y, n):
        tle.gpu.barrier_wait(tle.gpu.alloc_barrier(init="ready"), 0)
        barriers = tle.gpu.alloc_barriers(3, arrive_count=3, init="PENDING")
        carried = barriers[n - 3]
        for phase in range(n):
            tle.gpu.barrier_arrive(barriers, phaseIdx=phase)  # The array stands for barriers[0].
            carried = arrive_twice(carried)
            tle.gpu.barrier_wait(carried, phase)
        halves = tle.gpu.alloc([2, 16, 32], tl.int32)
        landed = tle.gpu.alloc_barrier(arrive_count=2, expect_bytes=2048)
        tle.gpu.copy(x, halves.slot(0), [16, 32], [16, 0], barrier=landed)
        tle.gpu.copy(x, halves.slot(1), [16, 32], [0, 0], barrier=landed[0])
        tle.gpu.barrier_wait(landed, 0)
        tl.store(y + places(16, 32), halves.slot(0).load() - halves.slot(1).load())

    x, y = target.randint(0, 100, 32, 32), target.zeros(16, 32)
    kernel[(1,)](TensorDescriptor.from_tensor(x, [16, 32]), y, 3)
    target.expect(y, x[16:] - x[:16])


@triton.jit
def ping(buffer, turns, n):
    for _ in range(n):
        buffer.store(buffer.load() * 2)
        tle.gpu.barrier_arrive(turns[0])
        tle.gpu.barrier_wait(turns[1])


@triton.jit
def pong(buffer, turns, n):
    for _ in range(n):
        tle.gpu.barrier_wait(turns[0])
        buffer.store(buffer.load() + 1)
        tle.gpu.barrier_arrive(turns[1])


@pytest.mark.parametrize("num_warps, worker_warps", [(4, 2), (8, 1)])
def test_named_barriers_count_threads(target, num_warps, worker_warps):
    @triton.jit
    def kernel(x, n, THREADS: tl.constexpr, WARPS: tl.constexpr):
        buffer = tle.gpu.alloc([256], tl.int32, init_value=tl.load(x + tl.arange(0, 256)))
        turns = tle.gpu.alloc_barriers(2, arrive_count=THREADS)
        tle.gpu.warp_specialize([(ping, (buffer, turns, n)), (pong, (buffer, turns, n))], [WARPS], [64])
        tl.store(x + tl.arange(0, 256), buffer.load())

    x = target.randperm(256)
    expected = x * 8 + 7
    kernel[(1,)](x, 3, 32 * (num_warps + worker_warps), worker_warps, num_warps=num_warps)
    target.expect(x, expected)


@triton.jit
def take_turns(buffer, n):
    turns = tle.gpu.alloc_barriers(2, arrive_count=160)
    tle.gpu.warp_specialize([(ping, (buffer, turns, n)), (pong, (buffer, turns, n))], [1], [64])


def test_each_call_of_a_helper_has_its_own_named_barriers(target):
    @triton.jit
    def kernel(x, n):
        buffer = tle.gpu.alloc([256], tl.int32, init_value=tl.load(x + tl.arange(0, 256)))
        take_turns(buffer, n)
        take_turns(buffer, n)
        tl.store(x + tl.arange(0, 256), buffer.load())

    x = target.randperm(256)
    expected = x * 16 + 15
    kernel[(1,)](x, 2)
    target.expect(x, expected)


@triton.jit
def write_half(x, tile, written, HALF: tl.constexpr):
    tile.subslice(HALF * 32, 32).store(tl.load(x + places(32, 32)) + HALF)
    tle.gpu.barrier_arrive(written, phaseIdx=0)


@triton.jit
def write_half_and_send(x, out, tile, written):
    write_half(x, tile, written, 0)
    tle.gpu.barrier_wait(written, 0)
    tle.gpu.copy(tile, out, [32, 64], [0, 0])


def test_a_descriptor_store_sees_the_writes_of_another_partition(target):
    @triton.jit
    def kernel(x, out):
        tile, written = tle.gpu.alloc([32, 64], tl.float16), tle.gpu.alloc_barrier(2)
        tle.gpu.warp_specialize(
            [(write_half_and_send, (x, out, tile, written)), (write_half, (x, tile, written, 1))], [4], [80]
        )

    x, y = target.randint(0, 100, 32, 32, dtype=torch.float16), target.zeros(32, 64, dtype=torch.float16)
    kernel[(1,)](x, TensorDescriptor.from_tensor(y, [32, 64]))
    target.expect(y, torch.cat([x, x + 1], 1))


PRELUDE = """
plain = tle.gpu.alloc_barriers(2, arrive_count=128)
sized = tle.gpu.alloc_barriers(2, expect_bytes=512)
tile = tle.gpu.alloc([4, 32], tl.int32)
"""
ERRORS = {
    "tle.gpu.alloc_barriers(0)": "num_barriers must be a compile-time integer from 1",
    "tle.gpu.alloc_barriers(n)": "num_barriers must be a compile-time integer",
    "tle.gpu.alloc_barriers(2, arrive_count=0)": "arrive_count must be a compile-time integer from 1",
    "tle.gpu.alloc_barrier(arrive_count=1 << 20)": "from 1 to 1048575",
    "tle.gpu.alloc_barrier(expect_bytes=-16)": "expect_bytes must be a compile-time integer from 1",
    "tle.gpu.alloc_barrier(init='done')": "init must be tle.gpu.PENDING or tle.gpu.READY",
    "plain[2]": "index must be from 0 to 1, got 2",
    "plain[-1]": "index must be from 0 to 1, got -1",
    "plain[tl.arange(0, 2)]": "index must be an integer scalar",
    "plain[0][0]": "one barrier, not an array",
    "tle.gpu.barrier_wait(tile, 0)": "barrier_wait needs a barrier from alloc_barriers",
    "tle.gpu.barrier_arrive(n)": "barrier_arrive needs a barrier from alloc_barriers",
    "tle.gpu.barrier_wait(plain, 0.5)": "phaseIdx must be an integer scalar",
    "tle.gpu.barrier_arrive(plain, 1, tl.arange(0, 2))": "phaseIdx must be an integer scalar",
    "tle.gpu.barrier_arrive(plain, n, 0)": "arrive_count must be a compile-time integer",
    "tle.gpu.barrier_arrive(sized, 2, 0)": "2 arrivals are more than a phase of this barrier expects",
    "tle.gpu.barrier_arrive(plain, 2)": "counts each thread once, but arrive_count is 2",
    "tle.gpu.barrier_wait(plain[n - 3])": "needs a compile-time index",
    "tle.gpu.barrier_wait(sized[0])": "cannot have expect_bytes",
    "tle.gpu.barrier_wait(tle.gpu.alloc_barrier(128, tle.gpu.READY))": "cannot start READY",
    "tle.gpu.barrier_wait(tle.gpu.alloc_barrier())": "a multiple of 32 up to 1024, got 1",
    "tle.gpu.barrier_arrive(tle.gpu.alloc_barrier(2048))": "a multiple of 32 up to 1024, got 2048",
    "tle.gpu.copy(x, tile, [4, 32], [0, 0], barrier=plain[0])": "allocate it with expect_bytes=512",
    "tle.gpu.copy(x, tile, [4, 32], [0, 0], barrier=sized)": "got an array of 2",
    "tle.gpu.copy(tile, x, [4, 32], [0, 0], barrier=sized[0])": "only a copy from a descriptor",
    "tle.gpu.copy(y + tl.arange(0, 32), tile, [4, 32], barrier=sized[0])": "only a copy from a descriptor",
    "tle.gpu.copy(x, tile, [4, 32], [0, 0], barrier=tle.gpu.alloc_barrier(expect_bytes=1024))": (
        "moves 512 bytes, but its barrier has expect_bytes=1024"
    ),
    "tle.gpu.copy(x, tle.gpu.alloc([4, 32], tl.float32), [4, 32], [0, 0], barrier=sized[0])": (
        "the descriptor has int32 and the buffer fp32"
    ),
}


@pytest.mark.parametrize("line", ERRORS)
def test_bad_barriers(target, tmp_path, line):
    x = TensorDescriptor.from_tensor(target.zeros(4, 32), [4, 32])
    with refused(ERRORS[line], line):
        kernel_from(PRELUDE + line, "x, y, n", tmp_path)[(1,)](x, target.zeros(64), 3)


def test_a_barrier_is_of_one_kind(target, tmp_path):
    body = PRELUDE + "tle.gpu.barrier_arrive(plain[1], phaseIdx=0)\ntle.gpu.barrier_wait(plain[1])"
    check_refusal(target, tmp_path, "", body, "phaseIdx", "tle.gpu.barrier_")


@pytest.mark.compiler
def test_a_loop_cannot_change_a_constant_index(target, tmp_path):
    body = PRELUDE + "one = plain[0]\nfor _ in range(n):\n    one = plain[1]"
    with refused("carry the barrier's index through the loop", kind=Exception):
        kernel_from(body, "n", tmp_path)[(1,)](3)


FAULTS = {
    "tle.gpu.barrier_wait(sized[1], 0)": "for a phase of barrier 1 of the barriers from",
    "tle.gpu.barrier_wait(tle.gpu.alloc_barrier(160))": "for 160 threads to reach barrier 0",
    "tle.gpu.barrier_wait(tle.gpu.alloc_barrier(64))": "expects 64 threads and has 0, but 128 more arrive",
    "for _ in range(2): tle.gpu.barrier_arrive(plain, 100, 0)": "expects 128 arrivals and has 100",
    "tle.gpu.barrier_arrive(plain[n], 1, 0)": "out of bounds: index 3",
}


@pytest.mark.parametrize("line", FAULTS)
def test_faults_that_show_only_when_the_kernel_runs(target, tmp_path, line):
    only_interpreted(target)
    check_refusal(target, tmp_path, "", PRELUDE + line, FAULTS[line], line)


@triton.jit
def restarting(ring, data, tiles, STEPS: tl.constexpr, WRITES: tl.constexpr):
    for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
        for k in range(STEPS):
            stage, at = k % 2, data + (tile * STEPS + k) * 512 + places(16, 32)
            if WRITES:
                tle.gpu.barrier_wait(ring.empty[stage], phaseIdx=k // 2)
                ring.slots.slot(stage).store(tl.load(at))
                tle.gpu.barrier_arrive(ring.full[stage], phaseIdx=k // 2)
            else:
                tle.gpu.barrier_wait(ring.full[stage], phaseIdx=k // 2)
                tl.store(at, ring.slots.slot(stage).load())
                tle.gpu.barrier_arrive(ring.empty[stage], phaseIdx=k // 2)


@pytest.mark.compiler
@pytest.mark.parametrize("steps", [1, 2, 3, 4, 5])
def test_phases_that_start_again_for_each_tile(target, steps, recwarn):
    """As in FlagGems' `w8a8_block_fp8_bmm`. Only with 4 steps is that right as it stands."""

    @triton.jit
    def kernel(x, y, tiles, STEPS: tl.constexpr):
        full, empty = tle.gpu.alloc_barriers(2), tle.gpu.alloc_barriers(2, init=tle.gpu.READY)
        ring = Ring(tle.gpu.alloc([2, 16, 32], tl.int32), full, empty)
        tle.gpu.warp_specialize(
            [(restarting, (ring, y, tiles, STEPS, False)), (restarting, (ring, x, tiles, STEPS, True))],
            [1],
            [80],
        )

    x = torch.arange(7 * steps * 512, dtype=torch.int32, device=target.device)
    y = torch.zeros_like(x)
    kernel[(2,)](x, y, 7, steps)
    target.expect(y, x)
    assert sum("phaseIdx starts again" in str(each.message) for each in recwarn) == 2 * (steps != 4)
