"""What the sanitiser says of kernels whose partitions, pipes, barriers or products are wrongly ordered."""

import re

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from tle_emulator import SanitizerError, emulate
from tle_emulator._session import Session
from tle_emulator._triton import driving

pytest.importorskip("tle_nvidia")
tle = pytest.importorskip("triton.experimental.tle.language")

RACE = "shared-memory race"


def report_of(launch, gpu="nvidia:sm_90", without=None):
    """The error's text, with each quoted line of this file as `<code>`.

    `without` is a pattern for instructions to remove, to make the mistakes that the compiler rules out.
    """
    transform = without and (lambda ir: re.sub(rf"(?m)^  (tail )?call void asm .*{without}.*\n", "", ir))
    with driving(Session(gpu, transform=transform)), pytest.raises(SanitizerError) as caught:
        launch()
    return re.sub(r"\S+\.py:\d+\n +(.*)", r"<\1>", str(caught.value))


def assert_says(report, kind, *parts):
    assert report.startswith(f"{kind}: "), report
    assert [part for part in parts if part not in report] == [], report


@triton.jit
def send(writer, steps, mistake):
    for step in range(steps):
        if mistake == 5:
            slot = writer.acquire(step % 2)
        else:
            slot = writer.acquire(step)
        slot.row.store(tl.arange(0, 128) + step)
        if (mistake != 4) | (step < 2):
            writer.commit(step)
        if mistake == 1:
            slot.row.store(tl.arange(0, 128) - 1)


@triton.jit
def receive(reader, rows, y, steps, mistake):
    sums = tl.zeros([128], tl.int32)
    for step in range(steps):
        if (mistake == 3) & (step == 1):
            sums += rows.slot(1).load()
        slot = reader.wait(step).slot
        sums += slot.row.load()
        reader.release(step)
        if mistake == 2:
            sums -= slot.row.load()
    tl.store(y + tl.arange(0, 128), sums)


@triton.jit(do_not_specialize=["mistake"])
def piped(y, steps, mistake, WRITER_FIRST: tl.constexpr):
    rows = tle.gpu.alloc([2, 128], tl.int32)
    pipe = tle.pipe(capacity=2, name="line", row=rows)
    if WRITER_FIRST:
        tle.gpu.warp_specialize(
            [(send, (pipe.writer(), steps, mistake)), (receive, (pipe.reader(), rows, y, steps, mistake))],
            [2],
            [80],
        )
    else:
        tle.gpu.warp_specialize(
            [(receive, (pipe.reader(), rows, y, steps, mistake)), (send, (pipe.writer(), steps, mistake))],
            [2],
            [80],
        )


#: The default partition runs first, so the two orders give different interleavings.
ORDERS = pytest.mark.parametrize(("gpu", "writer_first"), [("nvidia:sm_90", True), ("nvidia:sm_80", False)])
SLOT = "of field 'row' of pipe 'line' is"


def pipe_report(mistake, gpu, writer_first):
    return report_of(
        lambda: piped[(300,)](torch.zeros(128, dtype=torch.int32), 5, mistake, writer_first), gpu
    )


@ORDERS
def test_a_right_pipe_is_not_reported(gpu, writer_first):
    y = torch.zeros(128, dtype=torch.int32)
    with emulate(gpu):
        piped[(3,)](y, 5, 0, writer_first)
    assert y.tolist() == [5 * i + 10 for i in range(128)]


@ORDERS
@pytest.mark.parametrize(
    ("mistake", "parts"),
    [
        (
            1,
            [
                f"stage 0 {SLOT} written after its commit",
                "the commit is at <writer.commit(step)>",
                "128) - 1)>",
            ],
        ),
        (
            2,
            [
                f"stage 0 {SLOT} read after its release",
                "the release is at <reader.release(step)>",
                "<sums -= ",
            ],
        ),
        (3, [f"stage 1 {SLOT} read before its wait", "<sums += rows.slot(1).load()>"]),
    ],
)
def test_a_slot_that_is_not_held(gpu, writer_first, mistake, parts):
    report = pipe_report(mistake, gpu, writer_first)
    assert_says(report, RACE, "partition 'send'", "partition 'receive'", "buffer 'rows'", *parts)


@ORDERS
def test_a_deadlock_says_where_each_partition_waits(gpu, writer_first):
    report = pipe_report(4, gpu, writer_first)
    assert report.startswith("deadlock: ")
    waits = re.findall(
        r"partition '(\w+)' \(warps? .*\): waits for (.*), which has 0 of 1 arrivals, at <(.*)>", report
    )
    assert sorted(waits) == [
        (
            "receive",
            "phase 1 of the 'full' barrier of stage 0 of pipe 'line'",
            "slot = reader.wait(step).slot",
        ),
        ("send", "phase 1 of the 'empty' barrier of stage 0 of pipe 'line'", "slot = writer.acquire(step)"),
    ]


@ORDERS
def test_a_writer_that_acquires_the_wrong_round(gpu, writer_first):
    report = pipe_report(5, gpu, writer_first)
    assert re.match(f"({RACE}|wrong phase|too many arrivals): ", report), report
    assert "pipe 'line'" in report and "partition 'send'" in report


@triton.jit
def count_up(cells, full, empty, mistake):
    for step in range(3):
        if mistake != 2:
            tle.gpu.barrier_wait(empty, step)
            cells.store(tl.arange(0, 128) + step)
        tle.gpu.barrier_arrive(full, phaseIdx=step)


@triton.jit
def add_up(cells, full, empty, y, mistake):
    for step in range(3):
        tle.gpu.barrier_wait(full, step + (mistake == 1))
        tl.store(y + tl.arange(0, 128), cells.load())
        tle.gpu.barrier_arrive(empty, phaseIdx=step)
        if mistake == 3:
            tle.gpu.barrier_arrive(empty, phaseIdx=step)


@triton.jit
def watch(full, mistake):
    if mistake == 4:
        tle.gpu.barrier_wait(full, 0)


@triton.jit(do_not_specialize=["mistake"])
def phased(y, mistake):
    cells = tle.gpu.alloc([128], tl.int32, init_value=0)
    full = tle.gpu.alloc_barrier()
    empty = tle.gpu.alloc_barrier(init=tle.gpu.READY)
    tle.gpu.warp_specialize(
        [
            (add_up, (cells, full, empty, y, mistake)),
            (count_up, (cells, full, empty, mistake)),
            (watch, (full, mistake)),
        ],
        [2, 2],
        [80, 80],
    )


@pytest.mark.parametrize(
    ("mistake", "kind", "parts"),
    [
        (
            1,
            "wrong phase",
            ["'add_up'", "may pass on a stale phase", "at <tle.gpu.barrier_wait(full, step + "],
        ),
        (2, "too many arrivals", ["barrier 'full'", "a wait is missing", "<tle.gpu.barrier_arrive(full, "]),
        (3, "too many arrivals", ["partition 'add_up'", "barrier 'empty'", "all its arrivals (1)"]),
        (
            4,
            "wrong phase",
            ["partition 'watch'", "could fall two completions behind", "<tle.gpu.barrier_wait(full, 0)>"],
        ),
    ],
)
def test_wrong_phases_and_counts(mistake, kind, parts):
    report = report_of(lambda: phased[(1,)](torch.zeros(128, dtype=torch.int32), mistake))
    assert_says(report, kind, *parts)
    assert "a wait for barrier 'empty' passed" not in report, "a READY barrier's first wait is meant to pass"


@triton.jit
def take_early(cells, full, y):
    tle.gpu.barrier_wait(full, 1)
    tl.store(y + tl.arange(0, 128), cells.load())


@triton.jit
def give(cells, empty):
    tle.gpu.barrier_wait(empty, 0)
    cells.store(tl.arange(0, 128))


@triton.jit
def passes_early(y):
    cells = tle.gpu.alloc([128], tl.int32, init_value=-1)
    full = tle.gpu.alloc_barrier()
    empty = tle.gpu.alloc_barrier(init=tle.gpu.READY)
    tle.gpu.warp_specialize([(take_early, (cells, full, y)), (give, (cells, empty))], [2], [80])


def test_a_race_quotes_the_wait_that_passed_early_and_no_other():
    report = report_of(lambda: passes_early[(1,)](torch.zeros(128, dtype=torch.int32)))
    assert_says(report, RACE, "passed on a stale phase, at <tle.gpu.barrier_wait(full, 1)>")
    assert "barrier 'empty'" not in report


@triton.jit
def signal(cells, turn, mistake):
    cells.store(tl.arange(0, 128))
    if mistake != 1:
        tle.gpu.barrier_arrive(turn)
    if mistake == 2:
        tle.gpu.barrier_arrive(turn)


@triton.jit
def follow(cells, turn, y, mistake):
    if mistake != 3:
        tle.gpu.barrier_wait(turn)
    tl.store(y + tl.arange(0, 128), cells.load())


@triton.jit(do_not_specialize=["mistake"])
def named(y, mistake):
    cells, turn = tle.gpu.alloc([128], tl.int32), tle.gpu.alloc_barrier(256)
    tle.gpu.warp_specialize(
        [(signal, (cells, turn, mistake)), (follow, (cells, turn, y, mistake))], [4], [80]
    )


@pytest.mark.parametrize(
    ("mistake", "kind", "parts"),
    [
        (
            1,
            "deadlock",
            ["'signal' (warps 0, 1, 2, 3): finished", "128 of 256 threads, at <tle.gpu.barrier_wait(turn)>"],
        ),
        (2, "too many arrivals", ["partition 'signal'", "<tle.gpu.barrier_arrive(turn)>"]),
        (3, RACE, ["partition 'signal'", "partition 'follow'", "<cells.store(", "cells.load())>"]),
    ],
)
def test_named_barriers(mistake, kind, parts):
    assert_says(report_of(lambda: named[(1,)](torch.zeros(128, dtype=torch.int32), mistake)), kind, *parts)


@triton.jit
def one_after_another():
    earlier = tle.gpu.alloc_barrier()
    tle.gpu.barrier_arrive(earlier, phaseIdx=0)
    tle.gpu.barrier_wait(earlier, 0)
    later = tle.gpu.alloc_barrier(2)
    tle.gpu.barrier_arrive(later, phaseIdx=0)
    tle.gpu.barrier_wait(later, 0)


def test_a_barrier_is_told_from_an_earlier_one_that_may_have_had_its_bytes():
    assert_says(report_of(one_after_another[(1,)]), "deadlock", "barrier 'later', which has 1 of 2 arrivals")


@triton.jit
def load_tiles(x, writer, steps, MISTAKE: tl.constexpr):
    for step in range(steps):
        tile = writer.acquire(step % 2 if MISTAKE == "wrong round" else step).tile
        if MISTAKE == "early commit":
            writer.commit(step)
        tle.gpu.copy(x, tile, [64, 64], [step * 64, 0])
        if MISTAKE != "early commit":
            writer.commit(step)


@triton.jit
def square_tiles(reader, y, out, steps, MISTAKE: tl.constexpr):
    sums = tl.zeros([64, 64], tl.float32)
    for step in range(steps):
        tile = reader.wait(step).slot.tile
        sums = tle.gpu.wgmma(tile, tile, sums)
        if MISTAKE == "early release":
            reader.release(step)
        sums = tle.gpu.wgmma_wait(0, sums) * 0.5
        if MISTAKE != "early release":
            reader.release(step)
        if MISTAKE == "late store":
            tle.gpu.copy(tile, out, [64, 64], [0, 0])
    tl.store(y + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], sums)


@triton.jit
def multiplied(x, y, out, steps, MISTAKE: tl.constexpr):
    tiles = tle.gpu.alloc([2, 64, 64], tl.float16)
    pipe = tle.pipe(capacity=2, name="factors", tile=tiles)
    tle.gpu.warp_specialize(
        [
            (square_tiles, (pipe.reader(), y, out, steps, MISTAKE)),
            (load_tiles, (x, pipe.writer(), steps, MISTAKE)),
        ],
        [1],
        [40],
    )


def multiply(mistake):
    x, out = (TensorDescriptor.from_tensor(torch.ones(256, 64).half(), [64, 64]) for _ in range(2))
    multiplied[(1,)](x, torch.zeros(64, 64), out, 4, mistake)


@pytest.mark.parametrize(
    ("mistake", "parts"),
    [
        (
            "early release",
            ["pipe 'factors' may still be read by a wgmma after its release", "the TMA load of"],
        ),
        ("late store", ["pipe 'factors' may still be read by a TMA store after its release", "swizzled"]),
    ],
)
def test_an_engine_that_is_still_running(mistake, parts):
    report = report_of(lambda: multiply(mistake))
    assert_says(report, RACE, "partition 'square_tiles'", *parts)


def test_a_copy_after_its_commit():
    report = report_of(lambda: multiply("early commit"))
    written = "field 'tile' of pipe 'factors' is written after its commit"
    assert_says(report, RACE, "at <tle.gpu.copy(x, tile, ", written)


def test_a_writer_that_acquires_an_earlier_round():
    report = report_of(lambda: multiply("wrong round"))
    assert_says(report, "wrong phase", "'full' barrier of stage 0 of pipe 'factors'", "<writer.commit(step)>")


def test_sums_that_are_used_without_their_wait():
    report = report_of(lambda: multiply(""), without="wgmma.wait_group")
    assert_says(report, "result used before its wait", "sums) * 0.5>", "other at <sums = tle.gpu.wgmma(")


def test_a_barrier_that_a_copy_finds_unfenced():
    report = report_of(lambda: multiply(""), without="fence.proxy.async")
    assert_says(report, "missing proxy fence", "the TMA load of", "<pipe = tle.pipe(")


@pytest.mark.parametrize("expected", [9216, 4096])
def test_a_wrong_byte_count(expected):
    """The compiler counts the bytes itself, so the test changes its result."""
    right, wrong = (f"expect_tx.shared.b64 [$0], {size}" for size in (8192, expected))
    session = Session("nvidia:sm_90", transform=lambda ir: ir.replace(right, wrong))
    with driving(session), pytest.raises(SanitizerError) as caught:
        multiply("")
    assert_says(
        str(caught.value),
        "wrong byte count",
        "stage 0 of pipe 'factors'",
        f"expects {expected} bytes and 8192 have landed",
        "waits for phase 0",
    )


@triton.jit
def stored(out):
    tile = tle.gpu.alloc([64, 64], tl.float16)
    tile.store(tl.full([64, 64], 1, tl.float16))
    tle.gpu.copy(tile, out, [64, 64], [0, 0])
    tle.gpu.barrier_wait(tle.gpu.alloc_barrier(init=tle.gpu.READY), 0)


@pytest.mark.parametrize(
    ("without", "kind", "parts"),
    [
        ("fence.proxy.async", "missing proxy fence", ["buffer 'tile'", "the other at <tile.store("]),
        ("bulk.wait_group", RACE, ["the program ends while"]),
    ],
)
def test_a_descriptor_store_needs_a_fence_and_a_wait(without, kind, parts):
    out = TensorDescriptor.from_tensor(torch.ones(64, 64).half(), [64, 64])
    report = report_of(lambda: stored[(1,)](out), without=without)
    assert_says(report, kind, "the TMA store of thread 0", "at <tle.gpu.copy(tile, out", *parts)
